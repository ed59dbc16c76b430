"""Hands out a batch's files, and is the only one to record results and move them into place."""

import inspect
import logging
import math
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from filelock import FileLock, Timeout

from isp_sdk.api.develop import Developer
from isp_sdk.api.inputs import files_behind
from isp_sdk.api.pipeline import Pipeline
from isp_sdk.core.arguments import check_path, check_type, whole_number, wrong_argument
from isp_sdk.core.errors import CancelledError, ConfigError, OutputError, suggest
from isp_sdk.io.atomic import destination, move_into_place, real_path, writing
from isp_sdk.io.reading import read
from isp_sdk.io.writing import Depth, check_output
from isp_sdk.pipeline.stage import Device
from isp_sdk.pipeline.tiles import TilePool
from isp_sdk.tools.batch.bursts import Bursts, Grouping
from isp_sdk.tools.batch.cluster import ClusterWorkers
from isp_sdk.tools.batch.history import Record, stamp
from isp_sdk.tools.batch.job import Job, Outcome, Task
from isp_sdk.tools.batch.ledger import SCRATCH_NAME, Due, Ledger
from isp_sdk.tools.batch.local import LocalWorkers
from isp_sdk.tools.batch.provenance import Provenance
from isp_sdk.tools.batch.walk import captures

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class BatchSummary:
    """How many files a batch developed, found up to date and failed on, and where its report is.

    >>> BatchSummary(done=3, up_to_date=1, failed=0, report=Path("report.jsonl")).done
    3
    """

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
    burst: Grouping | None = None,
    overwrite: bool = False,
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

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as shoot, tempfile.TemporaryDirectory() as output:
    ...     _ = Path(shoot, "cut-off.dng").write_bytes(b"II")
    ...     run_batch(shoot, output, threads=1).failed
    1
    """
    listed = _folder_list(folders)
    check_path("output", output)
    check_type("pipeline", pipeline, Pipeline | str | PathLike | None, "a Pipeline, name or path")
    check_type("overrides", overrides, Mapping | None, "a dict of settings and their values")
    check_type("to", to, str | None, "an extension, such as 'jpg'")
    check_type("match", match, str | None, "a pattern, such as '*.dat'")
    check_type("scheduler", scheduler, str | None, "a Dask scheduler's address")
    if burst not in (None, *get_args(Grouping)):
        raise wrong_argument("burst", burst, "'file' or 'folder'")
    _check_read_options(read_options)
    if overwrite not in (True, False, None):  # the text "no" would count as yes
        raise wrong_argument("overwrite", overwrite, "True or False")
    if not (isinstance(memory_gib, Real) and 0 <= float(memory_gib) < math.inf):
        raise wrong_argument("memory_gib", memory_gib, "a number of GiB, such as 4")
    if not (progress is None or callable(progress)):
        raise wrong_argument("progress", progress, "a function that takes the fraction done")
    quality = whole_number("quality", quality)
    if overrides and isinstance(pipeline, Pipeline):
        raise ConfigError(
            "Overrides go with a pipeline's name or file. Give them to Pipeline.load."
        )
    roots, output = [real_path(folder) for folder in listed], real_path(output)
    pool = TilePool.of(threads, cancel)
    developer = Developer.of(pipeline, overrides or {}, read_options or {}, device)
    suffix = "." + (to or developer.usual_extension).lower().lstrip(".")
    depth = check_output(Path(f"*{suffix}"), depth, quality)
    developer.check_format(suffix)
    provenance = Provenance(developer, {"to": suffix[1:], "depth": depth, "quality": quality})
    job = Job(developer, suffix, depth, quality, output / SCRATCH_NAME, provenance)

    with _temporary_space(), closing(Ledger(output)) as ledger:
        bursts = Bursts(burst, provenance)
        pairs = bursts.grouped(captures(roots, output, suffix, match))
        total = ledger.plan(pairs, chain(files_behind(developer), bursts.later_files()))
        if not total:
            raise ConfigError(
                f"{', '.join(map(str, roots))}: no raw files found. Name them with --match."
            )
        developer.check_count(total)
        with _sole_use(job.scratch):
            due, failed = ledger.recall(bursts.fingerprint, overwrite), 0
            workers = (
                ClusterWorkers(job, scheduler)
                if scheduler
                else LocalWorkers(job, pool.threads, int(memory_gib * 2**30), due)
            )
            with closing(workers):
                results = _outcomes(workers, ledger.due(), due, bursts, overwrite, pool.cancel)
                for count, (file, before, outcome) in enumerate(results, 1):
                    record = {
                        "input": str(file.source),
                        "output": file.target.relative_to(output).as_posix(),
                        "settings": bursts.fingerprint(file.source),
                        "input_stamp": before,
                    }
                    failed += not _settle(ledger, record, file, outcome)
                    if progress:
                        progress(count / due)
            ledger.compact()
    return BatchSummary(due - failed, total - due, failed, ledger.path)


def _folder_list(folders: Any) -> list[str | PathLike[str]]:
    several = isinstance(folders, Iterable) and not isinstance(folders, str | bytes | PathLike)
    listed = list(folders) if several else [folders]
    if not listed:
        raise wrong_argument("folders", folders, "a folder, or a list of them")
    for folder in listed:
        check_path("A folder", folder)
    return listed


def _check_read_options(options: Mapping[str, Any] | None) -> None:
    """A wrong keyword is the call's fault, and would otherwise fail every file."""
    check_type("read_options", options, Mapping | None, "a dict of `read`'s keywords")
    known = list(inspect.signature(read).parameters)[1:]
    for name in options or {}:
        if name not in known:
            raise ConfigError(f"`read` has no option '{name}'. {suggest(str(name), known)}")


def _outcomes(
    workers: LocalWorkers | ClusterWorkers,
    files: Iterator[Due],
    count: int,
    bursts: Bursts,
    overwrite: bool,
    cancel: threading.Event,
) -> Iterator[tuple[Due, list[int] | None, Outcome]]:
    """Each file with its input's stamp from before it was read. Only a window is in flight."""
    flying: dict[Future[Outcome], tuple[Due, list[int] | None]] = {}
    while count:
        for file in islice(files, workers.window - len(flying)):
            before = stamp(file.source)
            if obstacle := _obstacle(file, overwrite):
                count -= 1
                yield file, before, Outcome(error=obstacle)
            else:
                task = Task(file.source, file.target, threads=1, burst=bursts.files_of(file.source))
                flying[workers.submit(task, count - len(flying))] = file, before
        finished, _ = wait(flying, _POLL_SECONDS, FIRST_COMPLETED)
        for future in finished:
            (file, before), count = flying.pop(future), count - 1
            error = "cancelled" if future.cancelled() else future.exception()
            lost = Outcome(
                error=f"{file.source}: its worker was lost ({error}). Run the batch again."
            )
            yield file, before, lost if error else future.result()
        if count and cancel.is_set():
            raise CancelledError("The batch was cancelled. Run it again to go on.")


def _obstacle(file: Due, overwrite: bool) -> str | None:
    """Why a picture could not be put in place, so that it is not developed in vain."""
    if file.refusal and not overwrite:
        return f"{file.refusal} It is kept. Move it, give another -o, or allow it with --overwrite."
    try:
        with writing(file.target):
            destination(file.target)
    except OutputError as error:
        return str(error)
    return None


def _settle(ledger: Ledger, record: Record, file: Due, outcome: Outcome) -> bool:
    """The line comes before the move, so a result that is in place is always on record."""
    error, earlier = outcome.error, {"earlier": file.earlier} if file.earlier else {}
    if outcome.written and stamp(file.target) not in (file.target_stamp, None):
        error = f"{file.target} changed while the batch ran, so it is kept. Run the batch again."
        outcome.written.unlink(missing_ok=True)
    elif outcome.written:
        done = {"status": "done", **record, "output_stamp": stamp(outcome.written)}
        done |= outcome.facts or {}
        ledger.add(done | earlier)
        try:
            move_into_place(outcome.written, file.target)
        except OutputError as refusal:
            error = str(refusal)
        else:
            ledger.amend(done)
            return True
    _log.error("%s", error)
    ledger.add({"status": "failed", **record, "error": error, **earlier})
    return False


@contextmanager
def _temporary_space() -> Iterator[None]:
    """A large batch's index spills into the system's temporary folder, which can fill up too."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OutputError(
            f"The batch's index can't be kept in the temporary folder ({error}). "
            "Free some space there, or set TMPDIR."
        ) from error


@contextmanager
def _sole_use(scratch: Path) -> Iterator[None]:
    """The system's lock ends with the process that holds it, so a kill leaves none behind."""
    with ExitStack() as stack:
        with writing(scratch.parent):
            scratch.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(scratch / "lock", timeout=1))
            except Timeout as error:
                raise ConfigError("another batch is writing here. Wait for it.") from error
            stack.callback(_remove, scratch)
            _remove_unfinished(scratch)
        yield


def _remove_unfinished(scratch: Path) -> None:
    for leftover in scratch.glob("*.partial"):
        leftover.unlink()


def _remove(scratch: Path) -> None:
    """The folder stays if it holds anything that is not the batch's."""
    with suppress(OSError):
        _remove_unfinished(scratch)
        (scratch / "lock").unlink()
        scratch.rmdir()
