"""A second pass on one instance, where the image has detail that the first pass did not resolve."""

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape, compute_box_iou, measure_mask
from partsight.segmentation.network import SegmentationNetwork

_REFINEMENT_LENGTH_PX, _RESOLVED_LENGTH_PX = 90, 70  # in the network's input
_CONTEXT_FRACTION = 0.35
_MIN_IOU = 0.6


def refine_mask(network: SegmentationNetwork, image: ImagePyramid, shape: Shape) -> Shape:
    """Returns a finer mask of the same part, or `shape` if there is no more detail or no mask matches it."""
    x, y, width, height = shape.box
    length = max(width, height)
    if shape.scale_factor <= 1.1 or length > _RESOLVED_LENGTH_PX * shape.scale_factor:
        return shape
    scale_factor, margin = length / _REFINEMENT_LENGTH_PX, _CONTEXT_FRACTION * length
    pixels, reduction = image.select_level(scale_factor)
    edges = x - margin, y - margin, x + width + margin, y + height + margin
    left, top, right, bottom = (max(int(edge / reduction), 0) for edge in edges)
    window = ImagePyramid(pixels[top : bottom + 1, left : right + 1])
    candidates = []
    for instance in network.segment_at_scale(window, scale_factor / reduction).instances:
        origin = (instance.shape.origin[0] + left) * reduction, (instance.shape.origin[1] + top) * reduction
        candidates.append(measure_mask(instance.shape.mask, origin, instance.shape.scale_factor * reduction))
    ious = compute_box_iou([shape.box], [candidate.box for candidate in candidates])[0]
    return candidates[ious.argmax()] if ious.max(initial=0) > _MIN_IOU else shape
