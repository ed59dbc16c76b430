"""Gives a stage what it says that it needs, or notes what is wrong with the chain."""

import math
from collections.abc import Iterator
from dataclasses import replace

from isp_sdk.core.cfa import CFA
from isp_sdk.core.frame import Domain, Samples
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.demosaicing.linear import block_shape, fill_linearly
from isp_sdk.filters.demosaicing.wiener import MAX_REACH
from isp_sdk.pipeline.stage import Stage
from isp_sdk.pipeline.step import Source, Step


def steps_to_meet(name: str, stage: Stage, domain: Domain, metadata: Metadata) -> Iterator[Step]:
    """They run just before the stage. Each has the metadata so far."""
    needs = stage.needs
    if "filled_holes" in needs and metadata.cfa and _has_holes(domain, metadata):
        yield _filling(metadata.cfa, metadata := replace(metadata, events_filled=True))
    if "white_balance" in needs and not (metadata.balanced or _is_neutral(metadata)):
        note = f"'{name}' does best on balanced samples. Put white_balance before it."
        yield Step(metadata := metadata.noting(note))
    if "no_gain" in needs and metadata.has_gain:
        note = f"'{name}' does best on the sensor's own scale. Put it before any gain."
        yield Step(metadata := metadata.noting(note))
    if "crop" in needs and metadata.crop and not domain.is_mosaic:
        yield _cutting(metadata.crop, metadata)


def noting_holes(name: str, step: Step, source: Source, gives: Domain) -> Step:
    """A demosaicer may have been trained on empty holes, so they are never filled unasked."""
    if gives.is_mosaic or step.refills_holes or not _has_holes(source.domain, source.metadata):
        return step
    note = f"'{name}' gets its event pixels unfilled. Put event_inpaint before it."
    return replace(step, metadata=step.metadata.noting(note))


def _has_holes(domain: Domain, metadata: Metadata) -> bool:
    has_sites = bool(metadata.cfa and metadata.cfa.events)
    return domain is Domain.MOSAIC and has_sites and not metadata.events_filled


def _is_neutral(metadata: Metadata) -> bool:
    return metadata.rendered or (metadata.neutral is not None and len(set(metadata.neutral)) == 1)


def _filling(cfa: CFA, metadata: Metadata) -> Step:
    def apply(samples: Samples, region: Rect) -> Samples:
        fill_linearly(samples, cfa.shifted(region.top, region.left))
        return samples

    block = math.lcm(*block_shape(cfa))
    return Step(metadata, apply, halo=MAX_REACH + block, alignment=block, repairs=True)


def _cutting(crop: Rect, metadata: Metadata) -> Step:
    return Step(
        metadata.cut(),
        resample=lambda samples, region, wanted: samples,
        shape=crop.shape,
        input_region=lambda wanted: wanted.moved(crop.top, crop.left),
    )
