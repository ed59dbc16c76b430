"""What a caller knows of one shot: how it was exposed, and the events that go with it."""

from numbers import Real
from typing import Any

from isp_sdk.core.arguments import wrong_argument

EXPOSURE_TIMES = (1e-9, 86_400.0)
ANALOGUE_GAINS = (0.01, 100_000.0)


def shot_facts(
    exposure_time: float | None = None,
    analogue_gain: float | None = None,
    event_stream: object = None,
) -> dict[str, Any]:
    """Those that are given, checked, as fields of `Metadata`.

    >>> shot_facts(analogue_gain=4)
    {'analogue_gain': 4.0}
    """
    facts: dict[str, Any] = {}
    for name, value, (low, high), unit in (
        ("exposure_time", exposure_time, EXPOSURE_TIMES, "seconds"),
        ("analogue_gain", analogue_gain, ANALOGUE_GAINS, "a factor"),
    ):
        if value is not None:
            if not (isinstance(value, Real) and low <= float(value) <= high):
                raise wrong_argument(name, value, f"{unit}, from {low:g} to {high:g}")
            facts[name] = float(value)
    if event_stream is not None:
        facts["side_inputs"] = {"event_stream": event_stream}
    return facts
