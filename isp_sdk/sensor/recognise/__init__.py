"""Reads from the samples what metadata leaves out or gets wrong."""

from isp_sdk.core.frame import Frame
from isp_sdk.core.metadata import Metadata
from isp_sdk.sensor.recognise.cells import Cells
from isp_sdk.sensor.recognise.events import EventSites
from isp_sdk.sensor.recognise.exposures import Exposures
from isp_sdk.sensor.recognise.policy import Findings

__all__ = ["Findings", "recognise", "recognise_pattern", "recognise_quads"]


def recognise(frame: Frame) -> Metadata:
    """The frame's metadata, with its true pattern, event sites, flaws and white level."""
    return Findings().after(frame)[0]


def recognise_quads(frame: Frame) -> Metadata:
    """With the true colours, which may be cells under a 2×2 tag, and the exposures of quads."""
    return Findings().after(frame, [Exposures(), Cells()])[0]


def recognise_pattern(frame: Frame) -> Metadata:
    """With the true colours, and the event sites that are stated, found or assumed."""
    return Findings().after(frame, [Exposures(), Cells(), EventSites()])[0]
