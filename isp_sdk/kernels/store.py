"""Compiled kernels on disk: one checksummed file each, named by all that it was compiled from.

A file is written whole and never changed, so processes and installs can share a folder without
locks. One that is damaged or unreadable counts as missing.
"""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path

from numba.misc.appdirs import user_cache_dir

_VERSIONS_KEPT = 40  # of each kernel, over all argument types, CPUs and releases
_CHECKSUM_BYTES = 32


def folders() -> list[Path]:
    """`ISP_SDK_CACHE`, if it is set.

    Otherwise one that serves every user of this install, and one for every install of this user.
    """
    if chosen := os.environ.get("ISP_SDK_CACHE"):
        return [Path(os.path.expanduser(chosen))]  # noqa: PTH111 (Path's raises without a home)
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "isp-sdk")]
    return [Path(__file__).parent / "__pycache__", Path(user_cache_dir("isp-sdk", False))]


def load(kernel: str, key: str) -> bytes | None:
    for folder in folders():
        with suppress(OSError):
            content = (folder / _file_name(kernel, key)).read_bytes()
            payload = content[_CHECKSUM_BYTES:]
            if content[:_CHECKSUM_BYTES] == _checksum(key, payload):
                return payload
    return None


def save(kernel: str, key: str, payload: bytes) -> str | None:
    """Returns the reason if no folder took it."""
    failures = []
    for folder in folders():
        try:
            _write(folder / _file_name(kernel, key), _checksum(key, payload) + payload)
            _remove_oldest(folder, kernel)
        except OSError as error:
            failures.append(f"{folder} can't be written ({error.strerror})")
    return failures[-1] if len(failures) == len(folders()) else None


def obstacle() -> str | None:
    """Why kernels can't be saved, if so."""
    key = secrets.token_hex(16)
    reason = save("probe", key, bytes(4096))
    for folder in folders():
        with suppress(OSError):
            (folder / _file_name("probe", key)).unlink()
    return reason


def _file_name(kernel: str, key: str) -> str:
    return f"{kernel}-{key[:32]}.kernel"


def _checksum(key: str, payload: bytes) -> bytes:
    """It covers the key, so that a sound file under another's name is refused too."""
    return hashlib.sha256(key.encode() + payload).digest()


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{secrets.token_hex(8)}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _remove_oldest(folder: Path, kernel: str) -> None:
    with suppress(OSError):  # another process may be doing the same
        versions = sorted(folder.glob(f"{kernel}-*.kernel*"), key=lambda path: path.stat().st_mtime)
        for path in versions[:-_VERSIONS_KEPT]:
            path.unlink()
