"""What one stage's graph hands to the next."""

from dataclasses import replace

from isp_sdk.api.graphs.tiling import Reach
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep


def source_after(source: GraphSource, step: GraphStep, gives: Domain, reach: Reach) -> GraphSource:
    """The next stage's source, with what follows from this one's domain and size."""
    metadata, bounds = step.metadata or source.metadata, Rect(0, 0, *source.shape)
    if source.domain.is_mosaic and not gives.is_mosaic:
        metadata = replace(metadata, cfa=None, captured_cfa=source.metadata.cfa)
    shape = bounds.reduced(reach.reduction).shape
    if reach.whole_frame:
        shape = step.samples.shape[2], step.samples.shape[3]
    elif reach.reduction > 1:
        placement = metadata.placement.within(Rect(0, 0, *shape).enlarged(reach.reduction), shape)
        crop = metadata.crop and metadata.crop.reduced(reach.reduction)
        metadata = replace(metadata, placement=placement, crop=crop)
    gains = source.gains if step.gains is None else step.gains
    return replace(
        source, samples=step.samples, domain=gives, metadata=metadata, shape=shape, gains=gains
    )
