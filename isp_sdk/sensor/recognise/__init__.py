"""Reads from the samples what metadata leaves out or gets wrong."""

from dataclasses import replace

from isp_sdk.core.frame import Frame
from isp_sdk.core.metadata import Metadata
from isp_sdk.sensor.recognise.cells import recognise_quads
from isp_sdk.sensor.recognise.clipping import recognise_clipping
from isp_sdk.sensor.recognise.edges import recognise_junk_edges
from isp_sdk.sensor.recognise.events import recognise_events
from isp_sdk.sensor.recognise.focus import recognise_focus_pixels

__all__ = ["recognise", "recognise_quads"]

# Each rests on those before it: all go by the true colours, and focus pixels pass for events.
_SEARCHES = (
    recognise_quads,
    recognise_focus_pixels,
    recognise_events,
    recognise_junk_edges,
    recognise_clipping,
)


def recognise(frame: Frame) -> Metadata:
    """The frame's metadata, with its true pattern, event sites, flaws and white level."""
    for search in _SEARCHES:
        frame = replace(frame, metadata=search(frame))
    return frame.metadata
