"""Finds stages by their type. Built-in ones register through entry points, as any other does."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from isp_sdk.core.errors import ConfigError, suggest
from isp_sdk.pipeline.stage import Stage


@cache
def _entries() -> dict[str, EntryPoint]:
    """A plugin can't take a built-in's name."""
    found = sorted(
        entry_points(group="isp_sdk.stages"), key=lambda e: e.value.startswith("isp_sdk.")
    )
    return {entry.name: entry for entry in found}


def stage_types() -> list[str]:
    return sorted(_entries())


def stage_class(stage_type: str) -> type[Stage]:
    """Imports this stage alone, so a broken plugin only fails the pipelines that use it."""
    if stage_type not in _entries():
        raise ConfigError(f"there is no stage '{stage_type}'. {suggest(stage_type, _entries())}")
    entry = _entries()[stage_type]
    try:
        loaded = entry.load()
    except Exception as error:
        raise ConfigError(
            f"the stage '{stage_type}' ({entry.value}) fails to load: {error}. "
            "Reinstall its package."
        ) from error
    if not (isinstance(loaded, type) and issubclass(loaded, Stage) and hasattr(loaded, "domains")):
        raise ConfigError(f"{entry.value} must be a subclass of Stage that declares its domains.")
    return loaded
