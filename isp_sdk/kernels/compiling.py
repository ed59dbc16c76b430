"""Compiles kernels for this CPU on first use, and keeps them until their source changes."""

import hashlib
import logging
import pickle
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import numpy as np
from numba.core import caching, compiler, serialize, types

from isp_sdk.kernels import store
from isp_sdk.kernels.sources import fingerprint

_Function = TypeVar("_Function", bound=Callable[..., Any])

_SLOW_TO_COMPILE = ("isp_sdk.network", "isp_sdk.filters.block_filter")
_CODE_SETTINGS = ("OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")
_TOOLCHAIN = (
    sys.implementation.cache_tag,
    getattr(sys, "abiflags", ""),
    numba.__version__,
    llvmlite.__version__,
    llvmlite.binding.llvm_version_info,
    np.__version__,
    [getattr(numba.config, name, None) for name in _CODE_SETTINGS],
)

tally: Counter[str] = Counter()
"""How many kernels this process has `loaded`, `compiled`, and compiled but left `unsaved`."""

_log = logging.getLogger(__name__)


class _CompileNotice:
    """Explains the wait on first use, and says if it will come again."""

    given = False
    warned = False

    @classmethod
    def before_compiling(cls) -> None:
        if cls.given:
            return
        cls.given = True
        if reason := store.obstacle():
            cls.not_saved(reason)
        elif not cls.warned:
            _log.info("compiling for this CPU, once; that can take a minute.")

    @classmethod
    def not_saved(cls, reason: str) -> None:
        if not cls.warned:
            cls.warned = True
            _log.warning(
                f"compiling for this CPU on every run, because {reason}. "
                "Set ISP_SDK_CACHE to a folder that can be written, or that `isp warm` has filled."
            )


class _KernelCache(caching.NullCache):
    """Takes the place of numba's cache, which watches one source file and checks nothing."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._name = f"{function.__module__}.{function.__name__}"
        self._sources = fingerprint(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        payload = self._sources and store.load(self._name, self._key(signature, context))
        if not payload:
            if self._name.startswith(_SLOW_TO_COMPILE):
                _CompileNotice.before_compiling()
            return None
        # Setting up numba's compiler takes longer than loading every kernel. Only code that
        # calls its runtime needs that.
        if b"NRT_" in payload:
            context.refresh()
        tally["loaded"] += 1
        return _restored(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        tally["compiled"] += 1
        if not self._sources or result.library.has_dynamic_globals:  # this process's addresses
            tally["unsaved"] += 1
            return
        key = self._key(signature, result.target_context)
        if reason := store.save(self._name, key, serialize.dumps(result._reduce())):
            tally["unsaved"] += 1
            _CompileNotice.not_saved(reason)

    def _key(self, signature: Any, context: Any) -> str:
        arguments, _ = numba.core.sigutils.normalize_signature(signature)
        captured = [cell.cell_contents for cell in self._function.__closure__ or ()]
        facts = (
            self._sources,
            self._name,
            self._function.__code__.co_firstlineno,
            serialize.dumps(captured),
            [_described(argument) for argument in arguments],
            context.codegen().magic_tuple(),  # the CPU and its features
            _TOOLCHAIN,
        )
        return hashlib.sha256(repr(facts).encode()).hexdigest()


def _restored(context: Any, library: tuple[str, str, Any], function: Any, *rest: Any) -> Any:
    """Numba would also parse the kernel's LLVM bitcode, which only a caller's compilation needs."""
    name, kind, (machine_code, bitcode) = library
    entry_point = f'@"{function.llvm_cpython_wrapper_name}" = global i8 0'
    outline = llvmlite.binding.parse_assembly(entry_point).as_bitcode()
    library = name, kind, (machine_code, outline)
    result = compiler.CompileResult._rebuild(context, library, function, *rest)
    result.library._get_module_for_linking = cache(lambda: llvmlite.binding.parse_bitcode(bitcode))
    return result


def _described(kind: Any) -> object:
    """A type's name leaves out a named tuple's fields, whose order is compiled in."""
    if not isinstance(kind, types.BaseTuple):
        return str(kind)
    home = getattr(kind, "instance_class", tuple).__module__
    return str(kind), home, getattr(kind, "fields", ()), [_described(part) for part in kind]


def kernel(function: _Function) -> _Function:
    """Compiles once for this CPU, and runs without the GIL or reference counting."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(**options, _nrt=False)(function)
    compiled._cache = _KernelCache(function)
    return cast(_Function, compiled)


def helper(function: _Function) -> _Function:
    """A function that only kernels call."""
    options = {"forceinline": True, "error_model": "numpy", "no_cpython_wrapper": True}
    return cast(_Function, numba.njit(**options, no_cfunc_wrapper=True, _nrt=False)(function))
