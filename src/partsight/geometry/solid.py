"""Estimates the true size of a part from its silhouette, by weighing the solids that may have cast it."""

import math
from dataclasses import dataclass

import numpy as np

from partsight.geometry.prisms import propose_prisms
from partsight.geometry.revolution import AxialProfile, Screw, propose_revolutions
from partsight.geometry.silhouette import Hypotheses, Silhouette, SolidModel

_COVERAGE, _COVERAGE_FACTOR = 0.95, 2
_MIN_RELATIVE_WEIGHT = 0.01  # of the hypothesis that is reported, to the likeliest
_EDGE_BIAS_PX = 0.7  # standard deviation of a size, from blur and shadows at its two edges
_TIP_DEPTH_PX, _TIP_SIGMA_PX = 6, 5  # blur erases the end of a point that is narrower than a right angle


@dataclass(frozen=True)
class SolidEstimate:
    """Lengths are millimeters."""

    model: SolidModel
    length: float
    width: float
    angle: float  # radians
    center_height: float
    uncertainty: float
    """Half the width of the 95% interval of `length` and `width`."""
    noise_uncertainty: float
    """The part of `uncertainty` that remains if the solid's shape is known."""
    screw: Screw | None


def _compute_weighted_quantile(values: np.ndarray, quantile: float, weights: np.ndarray) -> float:
    order = values.argsort()  # `np.quantile` with weights takes ten times as long
    cumulative = weights[order].cumsum()
    return float(values[order[cumulative.searchsorted(quantile * cumulative[-1])]])


def estimate_solid(
    silhouette: Silhouette, height: float | None, camera_uncertainty: float, scale_uncertainty: float
) -> SolidEstimate:
    """Return the solid of median size, with an uncertainty that covers the other solids and the calibration.

    Args:
        silhouette: The part's outline on the plane.
        height: The part's height, or None to estimate it.
        camera_uncertainty: The relative standard deviation of the camera's height.
        scale_uncertainty: The relative standard deviation of the plane's scale.
    """
    profile = AxialProfile(silhouette)
    proposals = [*propose_prisms(silhouette, height), *propose_revolutions(profile, height)]
    hypotheses = Hypotheses(*map(np.concatenate, zip(*proposals, strict=True)))
    weights = np.exp(hypotheses.log_weight - hypotheses.log_weight.max())
    sizes = np.column_stack([hypotheses.length, hypotheses.width]).clip(0)
    median_size = [_compute_weighted_quantile(values, 0.5, weights) for values in sizes.T]
    model = SolidModel(int(np.bincount(hypotheses.model, weights).argmax()))
    model_weights = weights * (hypotheses.model == model)
    distances = np.abs(sizes - median_size).sum(axis=1)
    index = np.where(model_weights > _MIN_RELATIVE_WEIGHT * model_weights.max(), distances, np.inf).argmin()
    length, width = sizes[index].tolist()
    parallax = float(np.abs(np.subtract(silhouette.size, sizes[index])).max())
    tip_depth = _TIP_DEPTH_PX * silhouette.mm_per_pixel
    pointedness = max(1 - profile.compute_end_radius(tip_depth) / tip_depth, 0)
    sigma = math.hypot(
        _TIP_SIGMA_PX * pointedness * silhouette.mm_per_pixel,
        _EDGE_BIAS_PX * silhouette.mm_per_pixel,
        hypotheses.residual[index],
        camera_uncertainty * parallax,
        scale_uncertainty * length,
    )
    shape_uncertainty = _compute_weighted_quantile(np.abs(sizes - sizes[index]).max(axis=1), _COVERAGE, weights)
    return SolidEstimate(
        model,
        length,
        width,
        float(hypotheses.angle[index]),
        float(hypotheses.center_height[index]),
        math.hypot(shape_uncertainty, _COVERAGE_FACTOR * sigma),
        _COVERAGE_FACTOR * sigma,
        profile.screw if model == SolidModel.REVOLUTION else None,
    )
