"""Reads from the samples what metadata leaves out or gets wrong."""

from dataclasses import replace

from isp_sdk.core.frame import Frame
from isp_sdk.core.metadata import Metadata
from isp_sdk.sensor.recognise.cells import recognise_quads
from isp_sdk.sensor.recognise.events import recognise_events
from isp_sdk.sensor.recognise.focus import recognise_focus_pixels

__all__ = ["recognise", "recognise_quads"]


def recognise(frame: Frame) -> Metadata:
    """The frame's metadata, with the sensor's true layout: cells, focus pixels and event sites."""
    for step in (recognise_quads, recognise_focus_pixels, recognise_events):
        frame = replace(frame, metadata=step(frame))
    return frame.metadata
