"""Loads a package's names on first use, so that importing it does not wait for numba."""

from collections.abc import Callable
from importlib import import_module


def lazy_names(package: str, names_by_module: dict[str, list[str]]) -> Callable[[str], object]:
    """A module's `__getattr__`."""
    homes = {name: module for module, names in names_by_module.items() for name in names}

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return load
