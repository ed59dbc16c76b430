"""Closes the loop of cpp/loop.cpp on the simulated sensor of camera_loop.py, through a pipe.

python examples/camera_loop_cpp.py build/hosts/loop camera.onnx - live.y4m
"""

import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence

from camera_loop import LIGHTS, SimulatedSensor


def answers(command: Sequence[str], lights: Iterable[tuple[float, float]]) -> Iterator[list[float]]:
    """After each frame: the seconds and the analogue gain asked for, and the three gains."""
    sensor = SimulatedSensor()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as loop:
        for light in lights:
            sensor.capture(*light)
            loop.stdin.write(sensor.buffer.tobytes())
            loop.stdin.flush()
            answer = [float(number) for number in loop.stdout.readline().split()]
            sensor.ask(*answer[:2])
            yield answer


if __name__ == "__main__":
    print("light   time, ms   gain   red gain   blue gain")
    for (light, _), answer in zip(LIGHTS, answers(sys.argv[1:], LIGHTS), strict=True):
        seconds, gain, red, _, blue = answer
        print(f"{light:5.3f} {1000 * seconds:10.2f} {gain:6.2f} {red:10.2f} {blue:11.2f}")
