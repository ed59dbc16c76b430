"""Lets long arithmetic tell the runner how far it is, and be stopped, without knowing of it."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


def report_progress(fraction: float) -> None:
    """Raises if the work has been cancelled."""
    if report := listener.get():
        report(fraction)
