"""The sharp picture at one instant of the exposure, from the frame's events."""

from contextlib import suppress
from functools import cache, reduce
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, field_validator

from isp_sdk.color.camera import CameraColor
from isp_sdk.color.spaces import rgb_to_xyz
from isp_sdk.core.cfa import CFA
from isp_sdk.core.errors import ConfigError, InputError
from isp_sdk.core.event_stream import EventStream
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.framing import Placement
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.deblur.evidence import probe_regions, verdict_on
from isp_sdk.filters.deblur.frame import BlurredFrame
from isp_sdk.filters.deblur.sites import SiteEvents
from isp_sdk.io.events.exposure import Exposure, events_of, exposure_of, on_own_clock, sites_of
from isp_sdk.io.events.grid import on_frame_grid, pitch_of
from isp_sdk.io.events.mix_ups import corrections
from isp_sdk.io.events.reading import opened
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.parameters import split_numbers

Microseconds = Annotated[int, Field(gt=-(2**62), lt=2**62)]

_DOUBTED = 0.3  # the trust below which a mix-up is looked for
_CLEAR = 0.75  # and what its correction must earn


class Deblur(Stage):
    """Removes motion blur with the frame's event stream. Where nothing moved, nothing changes."""

    domains: ClassVar = {Domain.CAMERA_RGB: Domain.CAMERA_RGB}
    needs: ClassVar = {"white_balance"}
    keeps_statistics: ClassVar = True
    controls: ClassVar = {"time", "threshold"}

    time: float = Field(0.5, ge=0, le=1, description="The instant, as a share of the exposure.")
    threshold: Literal["auto"] | Annotated[float, Field(ge=0.01, le=2)] = Field(
        "auto", description="The change of log light that one event stands for; auto estimates it."
    )
    frame: Literal["auto"] | NonNegativeInt = Field(
        "auto", description="Which of the stream's exposures this is, from 0; auto is its only one."
    )
    exposure: Literal["auto"] | tuple[Microseconds, Microseconds] = Field(
        "auto", description="START,END in the stream's microseconds; auto is the stream's own."
    )
    clock: Literal["auto", "file", "metavision"] = Field(
        "auto",
        description="Whether exposure is as a Prophesee file stores times, or as Metavision's "
        "tools show them; auto is the one on which it lies within the recording.",
    )
    readout: Literal["auto"] | Microseconds = Field(
        "auto",
        description="A rolling shutter's delay from the first row to the last, in microseconds; "
        "auto is the stream's, or 0.",
    )
    ticks: Literal["auto"] | tuple[Microseconds, Annotated[float, Field(ge=1, le=1e6)]] = Field(
        "auto",
        description="FIRST,STEP: the time of a kit's first frame of events and from each to the "
        "next, in microseconds; auto is its index's.",
    )

    _pairs_as_text = field_validator("exposure", "ticks", mode="before")(split_numbers)

    @field_validator("exposure")
    @classmethod
    def _ends_after_it_starts(cls, value: Any) -> Any:
        if value != "auto" and value[1] <= value[0]:
            raise ValueError("should be a start and a later end")
        return value

    def inspect(self, frame: Frame) -> Metadata:
        if "event_stream" not in frame.metadata.side_inputs:
            raise InputError(
                "deblurring needs its events. Give them with --event-stream (in Python, "
                "event_stream=), or use hybridevs.yaml."
            )
        return frame.metadata

    def prepare(self, source: Source) -> Step:
        metadata = source.metadata
        if metadata.placement != Placement():
            raise ConfigError(
                "deblur needs each pixel in its own place. Put it before any stage that bins, "
                "warps or resizes."
            )
        with opened(metadata.side_inputs["event_stream"]) as stream:
            if self.exposure == "auto":
                times = exposure_of(stream, None if self.frame == "auto" else self.frame)
            elif (times := on_own_clock(stream, self.exposure, self.clock)) != self.exposure:
                metadata = metadata.noting(
                    f"deblur.exposure is taken on Metavision's clock, whose 0 is at "
                    f"{stream.metavision_zero_us:,} µs of the file's. deblur.clock says otherwise."
                )
            exposure = Exposure(
                *times, stream.readout_us if self.readout == "auto" else self.readout
            )
            if stream.around:
                stream = stream.around(exposure.span, None if self.ticks == "auto" else self.ticks)
            events, notes = _checked(stream, exposure, source)
        metadata = reduce(Metadata.noting, (*stream.notes, *notes), metadata)
        applied: dict[str, Any] = {
            "time": self.time,
            "exposure": times,
            "readout": exposure.readout,
            "events": len(events.signed_times),
            "hot_sites": events.hot,
        }
        if not len(events.signed_times):
            return Step(metadata, applied=applied | {"threshold": self.threshold})

        def apply(samples: Samples, region: Rect) -> Samples:
            frame = BlurredFrame(
                samples, events, _luminance(metadata), metadata.average_noise or (0, 0)
            )
            # Only now are there pixels to estimate it from.
            known = None if self.threshold == "auto" else self.threshold
            response, length = frame.estimated_response(known), exposure.end - exposure.start
            applied.update(
                threshold=response.threshold,
                imbalance=response.imbalance,
                latency=round(response.latency * length),
                refractory=round(response.refractory * length),
            )
            frame.sharpen(self.time, response, source.threads)
            return samples

        return Step(metadata, apply, applied, whole_frame=True)


def _checked(
    stream: EventStream, exposure: Exposure, source: Source
) -> tuple[SiteEvents, list[str]]:
    """The exposure's events, without a mix-up that the frame shows beyond doubt, and notes."""
    shape, cfa = source.shape, source.metadata.captured_cfa

    def taken(stream: EventStream) -> SiteEvents:
        pieces = events_of(on_frame_grid(stream, shape, cfa), exposure, shape)
        tick = stream.tick_us / (exposure.end - exposure.start)
        filters = _filters(cfa, pitch_of(stream, shape)) if stream.filtered else None
        return SiteEvents.of(pieces, sites_of(pieces, shape, cfa), tick, filters)

    if not len((events := taken(stream)).signed_times):
        return events, ["no event lies within its exposure, so nothing is deblurred."]
    weights = _luminance(source.metadata)
    light_in = cache(lambda region: source.read(region) @ weights)
    # Each region costs a run of the earlier stages, and the busiest mostly settles it.
    regions = probe_regions(events)
    trust, flickers = verdict_on(events, regions[-1:], light_in)
    if trust != 1 and len(regions) > 1:
        trust, flickers = verdict_on(events, regions, light_in)
    notes = ["its light flickers. The picture keeps the light's mean."] if flickers else []
    if trust is None or trust >= _DOUBTED:
        return events, notes
    fitting = []
    for fault, corrected in corrections(stream, stream.size or (shape[1], shape[0])):
        with suppress(InputError):  # they have left the event sites
            other = taken(corrected)
            if (verdict_on(other, probe_regions(other), light_in).trust or 0) >= _CLEAR:
                fitting.append((fault, other))
    if len(fitting) == 1:
        return fitting[0][1], [*notes, f"its events {fitting[0][0]}, which is corrected."]
    return events, [
        *notes,
        "its events explain little of its blur, and the frame is kept wherever they don't. "
        "Check that the stream and the exposure are this capture's.",
    ]


def _filters(cfa: CFA | None, pitch: int) -> NDArray[np.uint8] | None:
    """A Bayer frame from such a sensor was made from quads in the same order."""
    if cfa is None:
        return None
    cell = pitch if cfa.family == "bayer" else 1
    return cfa.colours(*cfa.shape).repeat(cell, axis=0).repeat(cell, axis=1)


def _luminance(metadata: Metadata) -> Samples:
    """The weights of the camera's balanced colours, which add up to 1."""
    weights = rgb_to_xyz("srgb")[1]
    if metadata.calibrations:
        camera = CameraColor(metadata.calibrations, metadata.analog_balance)
        with np.errstate(all="ignore"):
            own = weights @ camera.balanced_to_rgb(np.array(metadata.neutral or (1, 1, 1)), "srgb")
        weights = own if np.abs(own).max() < 2 and own[1] > 0.3 else weights
    return np.asarray(weights / weights.sum(), np.float32)
