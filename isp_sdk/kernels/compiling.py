"""Compiles kernels for this CPU on first use, and keeps them until their source changes."""

import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core import event

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _CompileNotice(event.Listener):
    """Explains the wait on first use."""

    given = False

    def on_start(self, compilation: Any) -> None:
        if not self.given and compilation.data["dispatcher"].py_func.__module__.startswith(
            ("isp_sdk.network", "isp_sdk.filters.block_filter")
        ):
            self.given = True
            logging.getLogger(__name__).info(
                "compiling for this CPU, once; that can take a minute."
            )

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def kernel(function: _Function) -> _Function:
    """Compiles once for this CPU, and runs without the GIL or reference counting."""
    compiled = numba.njit(nogil=True, error_model="numpy", _nrt=False)(function)
    # Numba caches beside the source or, if that is read-only, in the user's cache folder.
    with suppress(RuntimeError):  # neither can be written, so each process compiles
        compiled.enable_caching()
        # Numba watches the kernel's own file alone, and would run stale helpers after a `git pull`.
        with suppress(AttributeError):
            compiled._cache._cache_file._source_stamp = _source_stamp(function.__module__)
    return cast(_Function, compiled)


def helper(function: _Function) -> _Function:
    """A function that only kernels call."""
    options = {"forceinline": True, "error_model": "numpy", "no_cpython_wrapper": True}
    return cast(_Function, numba.njit(**options, no_cfunc_wrapper=True, _nrt=False)(function))


@cache
def _source_stamp(name: str) -> list[tuple[float, int]]:
    """Of a module, and of all that it draws code from within its own package."""
    found, prefix = [name], name.partition(".")[0] + "."
    for module in found:
        for value in list(vars(sys.modules[module]).values()):
            origin = value.__name__ if isinstance(value, ModuleType) else _home(value)
            if origin.startswith(prefix) and origin not in found:
                found.append(origin)
    files = (Path(str(sys.modules[module].__file__)).stat() for module in found)
    return sorted((file.st_mtime, file.st_size) for file in files)


def _home(value: object) -> str:
    return str(getattr(value, "__module__", ""))
