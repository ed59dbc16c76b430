"""The one family of exceptions that the SDK raises on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class IspError(Exception):
    """Base class. The message names the file, the cause and the remedy."""


class ConfigError(IspError):
    """A wrong call, pipeline or model: no input could succeed with it."""


class InputError(IspError):
    """One capture can't be read, or does not fit the pipeline."""


class OutputError(IspError):
    """A result can't be written. Any earlier file of that name is unharmed."""


class CancelledError(IspError):
    """The caller set the `cancel` event."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The remedy for a misspelt name: the nearest choice, or all of them."""
    names = sorted(choices)
    if nearest := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "Remove it."


@contextmanager
def about(source: object) -> Iterator[None]:
    """Puts a capture's name on the input errors raised inside, the system's included."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error.__cause__
    except OSError as error:
        raise InputError(
            f"{source}: can't be read ({error.strerror}). Check the name and its permissions."
        ) from error


def damaged(cause: str) -> InputError:
    return InputError(f"{cause}, so the file is damaged or cut short. Copy or capture it again.")


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turns a missing optional dependency into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"This needs {error.name}. Install isp-sdk with its [{extra}] extra."
        ) from error
