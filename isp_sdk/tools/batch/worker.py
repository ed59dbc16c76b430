"""A local worker: a process of its own, so that a crash in a decoder costs one file.

It takes pickles on standard input and answers on standard output, and ends when its input does.
"""

import os
import pickle
import sys
import threading
from importlib import import_module
from queue import SimpleQueue
from typing import Any


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not reach the coordinator
    import_module("isp_sdk.tools.batch.job")  # while the coordinator is still planning
    inbox: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(sys.stdin.buffer))
        except EOFError:
            os._exit(0)
        except BaseException as error:
            print(f"error: a worker can't load its job ({error}).", file=sys.stderr)
            os._exit(1)

    def answer(message: object) -> None:
        try:
            pickle.dump(message, answers)
            answers.flush()
        except BrokenPipeError:
            os._exit(0)

    def admit(size: int) -> None:
        answer(size)
        inbox.get()

    threading.Thread(target=listen, daemon=True).start()
    job = inbox.get()
    while True:
        answer(job.run(inbox.get(), admit))


if __name__ == "__main__":
    serve()
