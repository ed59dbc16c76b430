import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from scenes import BAYER, HYBRID, ROOT, capture, photo

import isp_sdk
from isp_sdk import Domain, Step, stages
from isp_sdk.tools.batch.local import _Budget

BIN = Path(sys.executable).parent
FAST = ["--set", "demosaic.model=bmtnet-fast"]


def shoot(count, first=0):
    for index in range(first, count):
        frame = capture(HYBRID if index % 2 else BAYER, np.roll(photo(200, 300), index, axis=1))
        isp_sdk.write(frame, f"shoot/day {index % 3}/{index}.DNG")


def contents(folder):
    return {
        str(p.relative_to(folder)): p.read_bytes()
        for p in Path(folder).rglob("*")
        if p.is_file() and p.suffix != ".jsonl"
    }


def times(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*.png")}


def report(folder):
    return [json.loads(line) for line in Path(folder, "isp-batch.jsonl").read_text().splitlines()]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_it_mirrors_goes_on_and_redoes_only_what_is_stale(isp):
    shoot(4)
    Path("shoot/bad.dng").write_text("cut")
    Path("shoot/._1.DNG").write_text("a resource fork")
    Path("shoot/notes.txt").write_text("sunny")
    shutil.copy(ROOT / "models/inpainter.quad.onnx", "mine.onnx")

    def run(*more, status=1):
        return isp(
            "batch",
            "shoot",
            "-o",
            "shoot/out",
            "--threads",
            1,
            "--set",
            "event_inpaint.model=mine.onnx",
            *more,
            status=status,
        )

    first = run()
    assert "4 done, 0 up to date, 1 failed" in first.stdout
    assert sorted(contents("shoot/out")) == [
        "day 0/0.png",
        "day 0/3.png",
        "day 1/1.png",
        "day 2/2.png",
    ]
    isp("run", "shoot/day 1/1.DNG")
    assert Path("1.png").read_bytes() == contents("shoot/out")["day 1/1.png"]

    again = run()
    assert "0 done, 4 up to date, 1 failed" in again.stdout
    assert "bad.dng" in again.stderr
    assert [(r["version"], r["status"]) for r in report("shoot/out")] == [(1, "failed")] + [
        (1, "done")
    ] * 4

    shutil.copy("shoot/day 0/0.DNG", "shoot/bad.dng")
    shutil.copy("shoot/day 0/0.DNG", "shoot/day 1/1.DNG")
    Path("shoot/out/day 2/2.png").unlink()
    with Path("shoot/out/isp-batch.jsonl").open("a") as torn:
        torn.write('{"version": 1, "outp')
    assert "3 done, 2 up to date" in run(status=0).stdout
    with Path("mine.onnx").open("ab") as model:
        model.write(b"\x32\x01x")  # a doc_string
    assert "5 done" in run(status=0).stdout
    Path("shoot/worse.dng").touch()
    assert "5 done" in run("--set", "tone.exposure=1").stdout
    Path("shoot/worse.dng").unlink()
    run("--set", "tone.exposure=1", status=0)
    assert {record["status"] for record in report("shoot/out")} == {"done"}


def test_refusals_come_before_any_work(isp):
    shoot(1)
    assert (
        "would be replaced" in isp("batch", "shoot", "-o", "shoot", "--to", "dng", status=2).stderr
    )
    assert "can't be listed" in isp("batch", "shot", "-o", "out", status=2).stderr
    assert "no raw files" in isp("batch", "shoot", "-o", "out", "--match", "*.nef", status=2).stderr
    Path("shoot/day 0/0.nef").touch()
    assert "both be written" in isp("batch", "shoot", "-o", "out", status=2).stderr
    assert not Path("out").exists()
    Path("out").mkdir()
    Path("out/isp-batch.jsonl").write_text('{"version": 2}\n')
    assert "Upgrade" in isp("batch", "shoot", "-o", "out", "--match", "*.dng", status=2).stderr
    assert Path("out/isp-batch.jsonl").read_text() == '{"version": 2}\n'


def test_several_folders_keep_their_names_and_odd_names_survive(isp):
    shoot(2)
    Path("shoot/day 0/0.DNG").rename(os.fsdecode(b'shoot/day 0/caf\xe9 "1"\n.dng'))
    for outcome in ("2 done", "2 up to date"):
        assert (
            outcome
            in isp("batch", "shoot/day 0", "shoot/day 1", "-o", "out", "--threads", 1).stdout
        )
    assert sorted(contents("out")) == [os.fsdecode(b'day 0/caf\xe9 "1"\n.png'), "day 1/1.png"]


def test_killed_twenty_times_it_ends_as_an_undisturbed_run_does(isp):
    command = [
        BIN / "isp",
        "batch",
        "shoot",
        "-o",
        "out",
        "--threads",
        "1",
        "--memory",
        "0.5",
        *FAST,
    ]
    random, finished, count, start_ups = np.random.default_rng(0), {}, 0, []
    for kill in range(1, 21):
        shoot(len(finished) + 20, first=count)  # so that work is left, however quick the machine
        count, started = len(finished) + 20, time.monotonic()
        with subprocess.Popen(command) as process:
            if kill % 4:
                wait_for(lambda seen=finished: len(times("out")) > len(seen))
                start_ups.append(time.monotonic() - started)
                time.sleep(random.uniform(0, 0.05))
            else:  # during start-up and planning
                time.sleep(random.uniform(0, min(start_ups)))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        earlier, finished = finished, times("out")
        assert earlier.items() <= finished.items()
    isp("batch", "shoot", "-o", "out", *FAST)
    # No picture was written twice, so each was already whole when it first appeared.
    assert finished.items() <= times("out").items()
    isp("batch", "shoot", "-o", "calm", *FAST)
    assert contents("out") == contents("calm")
    assert len(report("out")) == count


class Crash(isp_sdk.Stage):
    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC}

    def prepare(self, source):
        if source.metadata.source.endswith("1.DNG"):
            os.kill(os.getpid(), signal.SIGKILL)
        return Step(source.metadata)


def test_a_worker_that_dies_costs_one_file(isp):
    shoot(4)
    pipeline = isp_sdk.Pipeline([stages.BlackLevel(), Crash()])
    summary = isp_sdk.run_batch("shoot", "out", pipeline, threads=1, memory_gib=0.5)
    assert (summary.done, summary.failed) == (3, 1)
    assert "1.DNG: its worker died" in report("out")[2]["error"]


def test_cancelling_and_a_second_batch_on_the_same_folder(isp):
    shoot(12)
    cancel = threading.Event()

    def intrude(fraction):
        if not cancel.is_set():
            assert "another batch" in isp("batch", "shoot", "-o", "out", status=2).stderr
        cancel.set()

    with pytest.raises(isp_sdk.CancelledError):
        isp_sdk.run_batch("shoot", "out", threads=1, progress=intrude, cancel=cancel)
    kept = len(contents("out"))
    assert 0 < kept == isp_sdk.run_batch("shoot", "out", threads=1).up_to_date < 12


def test_the_memory_budget_admits_what_fits_and_a_giant_alone():
    budget, inside, crowds = _Budget(10), [], []

    def work(size):
        with budget.holding(size):
            inside.append(size)
            crowds.append(list(inside))
            time.sleep(0.02)
            inside.remove(size)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, [4, 4, 4, 50, 4, 4, 4]))
    assert all(sum(crowd) <= 10 or crowd == [50] for crowd in crowds)
    assert [4, 4] in crowds


def test_a_dask_cluster_that_loses_a_worker(isp):
    shoot(40)
    isp("batch", "shoot", "-o", "calm", *FAST)
    with ExitStack() as stack:

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        start(BIN / "dask", "scheduler", *local, "--port", "0", "--scheduler-file", "dask.json")
        wait_for(lambda: Path("dask.json").exists() and Path("dask.json").read_text().endswith("}"))
        address = json.loads(Path("dask.json").read_text())["address"]
        worker = [BIN / "dask", "worker", address, *local, "--nthreads", "1", "--no-nanny"]
        doomed = start(*worker)
        batch = start(BIN / "isp", "batch", "shoot", "-o", "out", "--scheduler", address, *FAST)
        wait_for(lambda: len(times("out")) >= 3)
        doomed.kill()
        finished = times("out")
        start(*worker)
        assert batch.wait(120) == 0
    assert len(finished) < 40
    assert finished.items() <= times("out").items()
    assert contents("out") == contents("calm")


def test_the_batch_example(isp):
    shoot(2)
    result = subprocess.run(
        [sys.executable, ROOT / "examples/batch_a_shoot.py", "shoot", "out"],
        capture_output=True,
        text=True,
    )
    assert result.stdout.splitlines() == ["50%", "100%", "2 done, 0 up to date, 0 failed"]
    assert sorted(contents("out")) == ["day 0/0.jpg", "day 1/1.jpg"]
