"""What a stage is given while it prepares, and what it gives back."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from isp_sdk.core.frame import Domain, Frame, Samples
from isp_sdk.core.framing import Placement, Shape
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.kernels.bands import as_bands, joined
from isp_sdk.kernels.progress import report_progress
from isp_sdk.pipeline.memory import Memory

Device = Literal["auto", "cpu", "cuda"]

SMOOTHING = 0.85
"""In a stream, how much of the last frame's value an automatic setting usually keeps."""


class Statistics(NamedTuple):
    """The whole scene on a fixed grid, which neither a crop nor the number of threads changes."""

    means: Samples
    """(rows, columns, 3): each cell's mean colour without its event sites, as the input is now."""
    placement: Placement
    """Where the cells lie in the captured frame."""


@dataclass(frozen=True, kw_only=True)
class Source:
    """A stage's input, before any of it is computed.

    >>> from isp_sdk import Stage
    >>> class Report(Stage):
    ...     domains = {Domain.RAW_RGB: Domain.RAW_RGB}
    ...     def prepare(self, source):
    ...         corner = source.read(Rect(0, 0, 1, 1)).tolist()
    ...         return Step(source.metadata, applied={"shape": source.shape, "corner": corner})
    >>> Report()(Frame.from_array(np.ones((2, 4, 3)))).metadata.applied
    {'report': {'shape': (2, 4), 'corner': [[[1.0, 1.0, 1.0]]]}}
    """

    domain: Domain
    metadata: Metadata
    shape: Shape
    """The input's height and width in pixels, before any crop that is still to be cut."""
    read: Callable[..., Samples]
    """Computes a region of the input, on this thread. It may be called from `apply` as well.

    With `repaired=False`, it may leave out the steps that say `repairs`.
    """
    overview: Callable[[], Samples]
    """A reduced copy of the whole input. A mosaic keeps its pattern."""
    probe: Callable[[], Samples]
    """Unreduced squares from all over the input, side by side, with the pattern unbroken."""
    statistics: Callable[[], Statistics]
    """Cheaper than `overview`: all stages share one pass over the mosaic."""
    measured: Callable[[], Frame]
    """A copy of the whole input from before the steps that keep statistics, so it is quick."""
    others: Callable[[], Sequence["Source"]] = tuple
    """A burst's other frames, each as this stage's input would be. Only `prepare` may ask."""
    previous: Mapping[str, Any] = field(default_factory=dict)
    """In a stream, what this stage applied to the frame before; otherwise empty."""
    memory: Memory | None = None
    """In a stream, the arrays that this stage keeps from one frame to the next."""
    device: Device = "cpu"
    threads: int = 1
    """How many an `apply` that takes the whole frame may use, since no tile runs beside it."""

    def smoothed(self, name: str, value: ArrayLike, keep: float = SMOOTHING) -> NDArray[np.float64]:
        """`value`, moved towards what the stage applied as `name` to a stream's last frame."""
        last = np.asarray(self.previous.get(name, value))
        return np.asarray(value + keep * (last - value), np.float64)

    @staticmethod
    def progress(fraction: float) -> None:
        """For a long `apply`: says how much of its tile is done. Raises if the run is cancelled."""
        report_progress(fraction)


@dataclass(frozen=True)
class Step:
    """A stage with its values resolved for one frame. Sizes are in pixels.

    >>> Step(Metadata(), lambda samples, region: samples * 2).is_pointwise
    True
    """

    metadata: Metadata
    apply: Callable[[NDArray[Any], Rect], Samples | Iterator[Samples]] | None = None
    """Takes the samples of a region and gives that region, whole or as bands of rows.

    It may work in place. A built-in must not on raw codes, which are the caller's own.
    """
    applied: Mapping[str, Any] = field(default_factory=dict)
    halo: int = 0
    """How far inside a region its edge can spoil the result, except at the frame's own edge."""
    alignment: int = 1
    largest_tile: int = 4096
    reduction: int = 1
    """How many times smaller its result is, on each side."""
    _: KW_ONLY
    whole_frame: bool = False
    """Whether `apply` must have the whole frame in one call."""
    in_strips: bool = False
    """Whether `apply` gets a tile in strips of rows, as it makes copies of what it is given."""
    refills_holes: bool = False
    """Whether it sees to the event sites itself, so that inpainting just before is wasted."""
    repairs: bool = False
    """Whether it only replaces single samples that are missing or wrong."""
    resample: Callable[[Samples, Rect, Rect], Samples] | None = None
    """In place of `apply`, for another geometry: (samples, their region, the region wanted)."""
    shape: Shape | None = None
    """Of what `resample` makes of the whole input. By default, the input's."""
    input_region: Callable[[Rect], Rect] | None = None
    """What `resample` needs for a wanted region. By default, the whole input."""
    values: Any = None
    """What the stage worked out for this frame, which its `graph` takes as well."""
    on_cuda: bool = False
    """Whether it works on CUDA, so that it pays to join it and its neighbours in one graph."""

    @property
    def is_pointwise(self) -> bool:
        """Whether each pixel depends on itself alone, and it takes any band of rows."""
        local = (self.halo, self.alignment, self.reduction) == (0, 1, 1)
        return local and not (self.resample or self.whole_frame or self.in_strips)

    @property
    def takes_whole_input(self) -> bool:
        """Whether any part of its result needs all of its input."""
        return self.whole_frame or bool(self.resample and not self.input_region)

    def preceded_by(self, first: "Step") -> "Step":
        """Both as one, for a `first` that keeps the size."""

        def apply(samples: NDArray[Any], region: Rect) -> Samples | Iterator[Samples]:
            assert first.apply and self.apply
            return self.apply(joined(as_bands(first.apply(samples, region)), len(samples)), region)

        return replace(
            self,
            apply=apply,
            halo=first.halo + self.halo,
            alignment=math.lcm(first.alignment, self.alignment),
            largest_tile=min(first.largest_tile, self.largest_tile),
        )

    def bounds_from(self, bounds: Rect) -> Rect:
        """Its result's, given its input's."""
        return Rect(0, 0, *self.shape) if self.shape else bounds.reduced(self.reduction)

    def region_for(self, wanted: Rect, bounds: Rect) -> Rect:
        """The part of its input, which has these bounds, that a part of its result needs."""
        if self.takes_whole_input:
            return bounds
        if self.resample and self.input_region:
            return self.input_region(wanted).held_within(bounds)
        inner = wanted.enlarged(self.reduction).aligned(self.alignment)
        return inner.grown(self.halo).aligned(self.alignment).intersection(bounds)

    def metadata_after(self, source: Source, gives: Domain) -> Metadata:
        """What follows from its domain and geometry, so that no stage has to say it."""
        before, after, bounds = source.metadata, self.metadata, Rect(0, 0, *source.shape)
        if not gives.is_mosaic:
            after = replace(after, cfa=None, events_filled=False)
        if not gives.is_raw:
            after = replace(after, levels=None)
        if after.cfa != before.cfa and before.captured_cfa is None:
            after = replace(after, captured_cfa=before.cfa)
        shape = self.bounds_from(bounds).shape
        if self.reduction > 1:
            placement = after.placement.within(Rect(0, 0, *shape).enlarged(self.reduction), shape)
            crop = after.crop and after.crop.reduced(self.reduction)
            return replace(after, placement=placement, crop=crop)
        if self.resample and after.placement is before.placement:
            after = replace(
                after, placement=after.placement.within(bounds, shape)._replace(exact=False)
            )
        if self.resample and after.crop and after.crop is before.crop:
            after = replace(after, crop=after.crop.scaled(source.shape, shape))
        return after
