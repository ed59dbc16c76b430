"""Files that hold a frame each: their order, and the frames that are missing between them."""

import logging
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import groupby, pairwise, starmap
from pathlib import Path
from statistics import median_low

from isp_sdk.io.dng.cinema import read_timing, time_code_steps
from isp_sdk.io.kit.recording import indexed_recording

_log = logging.getLogger(__name__)

Name = list[str | Fraction]
"""A file's stem, as text and numbers in turn."""

_SIGN = r"(?:(?<![^_= ])-)?"  # elsewhere a hyphen joins words
_DECIMAL = r"(?<!\d)(?<!\d[.,])\d+[.,]\d+(?![.,]?\d)"  # not a part of 2024.05.06
_WHOLE_NUMBERS = re.compile(rf"({_SIGN}\d+)", re.ASCII)
_DECIMALS = re.compile(rf"({_SIGN}(?:{_DECIMAL}|\d+)(?:e-0\d)?)", re.ASCII)
_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?")
# In names that end in HHMMSS, 120059 is followed by 120100: the leap, and the digits that restart.
_CLOCK = ((40, 100), (4000, 10_000), (4040, 10_000))
_JITTER = 0.25  # of a step, in names that are times
_LONGEST_HOLD = 250  # frames; a longer gap is a new take


class Gaps:
    """The frames that were dropped between files, for the last picture to stand in for."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._files, self._missing = files, missing_frames(files)
        self._met: list[int] = []

    def before(self, place: int) -> int:
        if missing := self._missing[place]:
            self._met.append(place)
        return missing if missing <= _LONGEST_HOLD else 0

    def notes(self) -> Iterator[str]:
        """On the gaps that were asked for."""
        held = [place for place in self._met if self._missing[place] <= _LONGEST_HOLD]
        if held:
            more = f", and {len(held) - 1} more gaps follow" if held[1:] else ""
            yield (
                f"{self._files[held[0]]}: {self._missing[held[0]]} frames are missing before "
                f"it{more}. The last frame is held in place of those dropped."
            )
        for place in sorted(set(self._met) - set(held)):
            yield (
                f"{self._files[place]}: {self._missing[place]:,} frames are missing before it. "
                "That is too many to hold the last frame for, so it is taken for a cut."
            )


def in_order(files: Sequence[Path]) -> list[Path]:
    """frame9 before frame10, and t_0.05 before t_0.1."""
    by_counter = sorted(sorted(files), key=partial(_parts, numbers=_WHOLE_NUMBERS))
    by_decimal = sorted(by_counter, key=partial(_parts, numbers=_DECIMALS))
    if (numbers := _numbers_in(files)) is None and by_counter != by_decimal:
        _log.info(
            "%s: the numbers in its names are taken as decimals, so that 1.15 comes before 1.2. "
            "For another order, name the files.",
            files[0].parent,
        )
    return by_counter if numbers is _WHOLE_NUMBERS else by_decimal


def missing_frames(files: Sequence[Path]) -> list[int]:
    """How many were dropped before each file, by time codes, a kit's index or their names."""
    missing = []
    for _, group in groupby(files, key=lambda path: path.parent):
        take = list(group)
        kit = indexed_recording(take[0])
        steps = kit.steps_between(take) if kit else time_code_steps(list(map(read_timing, take)))
        missing += [0, *(_gaps(list(map(Fraction, steps))) if steps else _gaps_in_names(take))]
    return missing


def _numbers_in(files: Sequence[Path]) -> re.Pattern[str] | None:
    """Whether what follows a dot is a fraction or a counter; None if the names don't tell."""
    decimals = (found for path in files for found in re.findall(_DECIMAL, path.stem))
    digits = {re.split("[.,]", found)[1] for found in decimals}
    shortest = min(map(len, digits), default=0)
    longer = [own for own in digits if len(own) > shortest]
    if any(own.startswith("0") for own in longer):
        return _DECIMALS
    return _WHOLE_NUMBERS if any(own.endswith("0") for own in longer) else None


def _parts(path: Path, numbers: re.Pattern[str]) -> Name:
    parts = numbers.split(path.stem.casefold())
    return [Fraction(part.replace(",", ".")) if i % 2 else part for i, part in enumerate(parts)]


def _gaps_in_names(files: Sequence[Path]) -> list[int]:
    numbers = _numbers_in(files) or _DECIMALS
    changes = list(starmap(_change, pairwise(_parts(path, numbers) for path in files)))
    steps = [second - first for first, second in changes]
    usual = _usual(steps)
    return [
        0 if any(step - usual == carry and second % end < usual for carry, end in _CLOCK) else gap
        for gap, step, (_, second) in zip(_gaps(steps), steps, changes, strict=True)
    ]


def _change(earlier: Name, later: Name) -> tuple[Fraction, Fraction]:
    """The one number that rises from a name to the next; zeros if they differ in any other way."""
    if len(earlier) == len(later):
        match [pair for pair in zip(earlier, later, strict=True) if pair[0] != pair[1]]:
            case [(Fraction() as first, Fraction() as second)]:
                if first < second and not _DATE.fullmatch(str(first)):
                    return first, second
    return Fraction(), Fraction()


def _usual(steps: Sequence[Fraction]) -> Fraction:
    """A counter's 1, however many are dropped. Or any other, as in every second frame."""
    rises = [step for step in steps if step] or [Fraction(1)]
    return min(rises) if min(rises) == 1 else median_low(rises)


def _gaps(steps: Sequence[Fraction]) -> list[int]:
    """Only a regular sequence has any. A step of 0 is one that is not known."""
    usual = _usual(steps)
    spans = [step / usual or Fraction(1) for step in steps]
    regular = all(round(span) >= 1 and abs(span - round(span)) <= _JITTER for span in spans)
    return [round(span) - 1 if regular else 0 for span in spans]
