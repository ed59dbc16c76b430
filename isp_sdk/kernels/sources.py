"""A fingerprint of the source that a kernel is compiled from.

Numba inlines helpers and freezes constants, so a kernel depends on every module that its own
module imports. Paths and times are left out, so copies of an install share compiled kernels.
"""

import hashlib
import re
import sys
import time
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

_SDK = __name__.partition(".")[0]
_STARTED = time.time()
# Parsing every module with `ast` would add a tenth of a second to each start.
_IMPORT = re.compile(r"^[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*\)|.+)", re.MULTILINE)


class _Source(NamedTuple):
    digest: str
    imports: frozenset[str]
    edited: bool
    """Since this process started, so the code in memory may be older than the file."""


@cache
def fingerprint(module: str) -> str | None:
    """Of a module and all that it imports, at any depth, from its own package and from the SDK.

    None if the files can't vouch for the code that was imported.
    """
    packages, names = (module.partition(".")[0], _SDK), [module]
    sources: dict[str, _Source] = {}
    for name in names:
        if source := _source(name):
            sources[name] = source
            names += [
                n for n in source.imports if n.partition(".")[0] in packages and n not in names
            ]
    if module not in sources or any(source.edited for source in sources.values()):
        return None
    listing = sorted((name, source.digest) for name, source in sources.items())
    return hashlib.sha256(repr(listing).encode()).hexdigest()


@cache
def _source(module: str) -> _Source | None:
    """None for a name that is not a module with a source file."""
    if not (path := _file_of(module)):
        return None
    content = path.read_bytes()
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    imports = set()
    for origin, listed in _IMPORT.findall(re.sub("#.*", "", content.decode(errors="replace"))):
        names = re.findall(r"[\w.]+", listed)
        if not origin:
            imports.update(names)
        elif package or not origin.startswith("."):
            origin = resolve_name(origin, package)
            imports.update([origin, *(f"{origin}.{name}" for name in names)])
    edited = _STARTED < path.stat().st_mtime <= time.time()
    return _Source(hashlib.sha256(content).hexdigest(), frozenset(imports), edited)


@cache
def _file_of(module: str) -> Path | None:
    parent, _, name = module.rpartition(".")
    if not parent:
        file = getattr(sys.modules.get(module), "__file__", None) or ""
        return Path(file) if file.endswith(".py") and Path(file).is_file() else None
    candidates = (
        path
        for folder in _folders_of(parent)
        for path in (folder / name / "__init__.py", folder / f"{name}.py")
    )
    return next((path for path in candidates if path.is_file()), None)


@cache
def _folders_of(package: str) -> list[Path]:
    """Found on disk, so that the result does not depend on what has been imported so far."""
    top, *below = package.split(".")
    folders = (Path(root, *below) for root in getattr(sys.modules.get(top), "__path__", []))
    return [folder for folder in folders if folder.is_dir()]
