"""Turns a missing optional dependency into advice."""

from collections.abc import Iterator
from contextlib import contextmanager

from isp_sdk.errors import ConfigError


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"This command needs {error.name}. Install isp-sdk with its [{extra}] extra."
        ) from error
