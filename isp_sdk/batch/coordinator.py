"""Hands out a batch's files, and is the only one to record results and move them into place."""

import logging
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from isp_sdk.batch.cluster import ClusterWorkers
from isp_sdk.batch.job import Job, Outcome, Task
from isp_sdk.batch.ledger import SCRATCH_NAME, Ledger, stamp
from isp_sdk.batch.local import LocalWorkers
from isp_sdk.batch.walk import captures
from isp_sdk.develop import Developer
from isp_sdk.errors import CancelledError, ConfigError, OutputError
from isp_sdk.io.atomic import writing
from isp_sdk.io.writing import Depth, check_output
from isp_sdk.pipeline.stage import Device
from isp_sdk.pipeline.tiles import Crew
from isp_sdk.sdk import Pipeline

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class BatchSummary:
    done: int
    up_to_date: int
    failed: int
    report: Path


def run_batch(
    folders: str | PathLike[str] | Sequence[str | PathLike[str]],
    output: str | PathLike[str],
    pipeline: Pipeline | str | PathLike[str] | None = None,
    overrides: Mapping[str, object] | None = None,
    *,
    to: str | None = None,
    depth: Depth | None = None,
    quality: int = 95,
    match: str | None = None,
    read_options: Mapping[str, Any] | None = None,
    threads: int | None = None,
    device: Device = "auto",
    memory_gib: float = 4,
    scheduler: str | None = None,
    progress: Callable[[float], None] | None = None,
    cancel: threading.Event | None = None,
) -> BatchSummary:
    """Develops whatever is missing or stale. A file that fails is logged, and the rest go on.

    `read_options` are `read`'s keywords. The others are as for `isp batch`.
    """
    if overrides and isinstance(pipeline, Pipeline):
        raise ConfigError(
            "Overrides go with a pipeline's name or file. Give them to Pipeline.load."
        )
    listed = [folders] if isinstance(folders, str | PathLike) else folders
    roots, output = [Path(folder).resolve() for folder in listed], Path(output).resolve()
    crew = Crew.of(threads, cancel)
    developer = Developer.of(pipeline, overrides or {}, read_options or {}, device)
    suffix = "." + (to or developer.usual_extension).lower().lstrip(".")
    depth = check_output(Path(f"*{suffix}"), depth, quality)
    job = Job(developer, suffix, depth, quality, output / SCRATCH_NAME)

    with closing(Ledger(output)) as ledger:
        total = ledger.plan(captures(roots, output, suffix, match))
        if not total:
            raise ConfigError(
                f"{', '.join(map(str, roots))}: no raw files found. Name them with --match."
            )
        with _sole_use(job.scratch):
            fingerprint, failed = job.fingerprint(), 0
            due = ledger.recall(fingerprint)
            workers = (
                ClusterWorkers(job, scheduler)
                if scheduler
                else LocalWorkers(job, crew.threads, int(memory_gib * 2**30))
            )
            with closing(workers):
                results = _outcomes(workers, ledger.due(), due, crew.cancel)
                for count, (task, before, outcome) in enumerate(results, 1):
                    record = {
                        "input": str(task.source),
                        "output": task.target.relative_to(output).as_posix(),
                        "settings": fingerprint,
                        "input_stamp": before,
                    }
                    failed += not _settle(ledger, record, task, outcome)
                    if progress:
                        progress(count / due)
            ledger.compact()
    return BatchSummary(due - failed, total - due, failed, ledger.path)


def _outcomes(
    workers: LocalWorkers | ClusterWorkers,
    files: Iterator[tuple[Path, Path]],
    count: int,
    cancel: threading.Event,
) -> Iterator[tuple[Task, list[int] | None, Outcome]]:
    """Each task with its input's stamp from before it was read. Only a window is in flight."""
    flying: dict[Future[Outcome], tuple[Task, list[int] | None]] = {}
    while count:
        for source, target in islice(files, workers.window - len(flying)):
            task, before = Task(source, target, threads=1), stamp(source)
            flying[workers.submit(task, count)] = task, before
        finished, _ = wait(flying, _POLL_SECONDS, FIRST_COMPLETED)
        for future in finished:
            (task, before), count = flying.pop(future), count - 1
            error = "cancelled" if future.cancelled() else future.exception()
            lost = Outcome(
                error=f"{task.source}: its worker was lost ({error}). Run the batch again."
            )
            yield task, before, lost if error else future.result()
        if count and cancel.is_set():
            raise CancelledError("The batch was cancelled. Run it again to go on.")


def _settle(ledger: Ledger, record: dict[str, Any], task: Task, outcome: Outcome) -> bool:
    """The line comes before the move, so a result that is in place is always on record."""
    error = outcome.error
    if outcome.written:
        facts = {"seconds": round(outcome.seconds, 3), "notes": outcome.notes}
        ledger.add({"status": "done", **record, "output_stamp": stamp(outcome.written), **facts})
        try:
            with writing(task.target):
                task.target.parent.mkdir(parents=True, exist_ok=True)
                outcome.written.replace(task.target)
            return True
        except OutputError as refusal:
            error = str(refusal)
    ledger.add({"status": "failed", **record, "error": error})
    _log.error("%s", error)
    return False


@contextmanager
def _sole_use(scratch: Path) -> Iterator[None]:
    """SQLite's lock works on every platform, and ends with the process that holds it."""
    with writing(scratch.parent):
        scratch.mkdir(parents=True, exist_ok=True)
        (scratch / "lock").touch()
    with closing(sqlite3.connect(scratch / "lock", timeout=1)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            raise ConfigError(
                f"{scratch.parent}: another batch is writing here. Wait for it."
            ) from error
        try:
            for leftover in scratch.glob("*.partial"):
                leftover.unlink()
            yield
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
