"""The batch's report, which is also its memory: one JSON line for each file.

Lines are appended as files finish, so a killed run loses none. The plan and the index live in a
temporary database, so memory does not grow with the number of files.
"""

import json
import os
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from isp_sdk.errors import ConfigError
from isp_sdk.io.atomic import replacing, writing

VERSION = 1
REPORT_NAME = "isp-batch.jsonl"
SCRATCH_NAME = ".isp-batch"

Record = dict[str, Any]


def stamp(path: Path) -> list[int] | None:
    """Size and modification time: what tells that a file has changed."""
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def _any_spelling(path: Path) -> bytes:
    """The same through links and in any letter case, as some disks treat names."""
    return os.fsencode(os.path.realpath(path).casefold())


class Ledger:
    def __init__(self, output: Path) -> None:
        self.path, self._output = output / REPORT_NAME, output
        self._db = sqlite3.connect("")
        self._db.executescript(
            "CREATE TABLE lines (output BLOB PRIMARY KEY, line TEXT);"
            "CREATE TABLE plan (output BLOB PRIMARY KEY, source BLOB, identity BLOB UNIQUE, due);"
            "CREATE TABLE inputs (identity BLOB PRIMARY KEY);"
        )

    def plan(self, pairs: Iterable[tuple[Path, Path]]) -> int:
        """Takes each input with its output's name, and refuses any that would replace another."""
        for source, name in pairs:
            target = self._output / name
            identity = os.fsencode(
                str(target) if sys.platform == "linux" else str(target).casefold()
            )
            for (other,) in self._db.execute(
                "SELECT source FROM plan WHERE identity = ?", (identity,)
            ):
                raise ConfigError(
                    f"{os.fsdecode(other)} and {source} would both be written to {target}. "
                    "Rename one, or pick one kind with --match."
                )
            self._db.execute(
                "INSERT INTO plan VALUES (?, ?, ?, 1)", (bytes(name), bytes(source), identity)
            )
            self._db.execute("REPLACE INTO inputs VALUES (?)", (_any_spelling(source),))
        for (name,) in self._db.execute("SELECT output FROM plan"):
            target = self._output / os.fsdecode(name)
            if self._db.execute(
                "SELECT 1 FROM inputs WHERE identity = ?", (_any_spelling(target),)
            ).fetchone():
                raise ConfigError(f"{target} is an input, and would be replaced. Give another -o.")
        return int(self._db.execute("SELECT count(*) FROM plan").fetchone()[0])

    def recall(self, fingerprint: str) -> int:
        """Reads the earlier report, and counts the planned files that are missing or stale."""
        with writing(self.path), suppress(FileNotFoundError), self.path.open("rb") as stream:
            for line in stream:
                with suppress(ValueError, KeyError, TypeError):  # a kill may have torn the last
                    record = json.loads(line)
                    if record["version"] > VERSION:
                        raise ConfigError("a newer release wrote this report. Upgrade isp-sdk.")
                    if record["status"] == "done" or os.path.lexists(record["input"]):
                        self._index(record)  # a bad file that was removed is no failure now
        self.compact()
        for name, source, line in self._db.execute(
            "SELECT output, source, line FROM plan JOIN lines USING (output)"
        ):
            current = {
                "status": "done",
                "input": os.fsdecode(source),
                "settings": fingerprint,
                "input_stamp": stamp(Path(os.fsdecode(source))),
                "output_stamp": stamp(self._output / os.fsdecode(name)),
            }
            if current.items() <= json.loads(line).items():
                self._db.execute("UPDATE plan SET due = 0 WHERE output = ?", (name,))
        return int(self._db.execute("SELECT total(due) FROM plan").fetchone()[0])

    def due(self) -> Iterator[tuple[Path, Path]]:
        for source, name in self._db.execute(
            "SELECT source, output FROM plan WHERE due ORDER BY output"
        ):
            yield Path(os.fsdecode(source)), self._output / os.fsdecode(name)

    def add(self, record: Record) -> None:
        line = self._index({"version": VERSION, **record})
        with writing(self.path), self.path.open("a") as stream:
            stream.write(line)

    def compact(self) -> None:
        """Keeps only each file's latest line."""
        with replacing(self.path, self._output / SCRATCH_NAME) as stream:
            for (line,) in self._db.execute("SELECT line FROM lines ORDER BY output"):
                stream.write(line.encode())

    def close(self) -> None:
        self._db.close()

    def _index(self, record: Record) -> str:
        line = json.dumps(record) + "\n"
        self._db.execute("REPLACE INTO lines VALUES (?, ?)", (bytes(Path(record["output"])), line))
        return line
