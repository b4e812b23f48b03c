"""Explains a silhouette as that of an upright prism: a disc, a nut, a box, or any other extruded outline.

A prism shows its top edge on the side that faces away from the camera, and its bottom edge on the other. So each
height implies one base, and the likeliest height is that which leaves a regular base. The bases are compared by their
support functions: the distance of the tangent line in each direction.
"""

import math

import cv2
import numpy as np

from partsight.geometry.silhouette import (
    Hypotheses,
    Silhouette,
    SolidModel,
    compute_orientation,
    create_axes,
    create_unit_vectors,
)

_DIRECTIONS = np.linspace(0, 2 * np.pi, 96, endpoint=False)
_NORMALS = create_unit_vectors(_DIRECTIONS)
_ASPECTS = np.linspace(0, 1.1, 34) ** 1.5  # height over width
_MAX_ORIENTATION_COUNT = 7  # a base turns little from one height to the next
_MAX_HEIGHT_FRACTION = 0.5  # of the camera's height
_CONVEXITY_STRIDES = (2, 4, 8)  # in steps of `_DIRECTIONS`
_IRREGULARITY = 0.022  # a regular model whose residual exceeds this fraction of the size is worse than none
_BLURRED_CORNER_RADIUS_PX, _ROUNDED_CORNER_PRIOR = 2.5, 0.1
_MAX_CORNER_FRACTION, _ROUND_POLYGON_PENALTY = 0.35, 10  # a polygon that is rounded more is left to the cylinder
_PROTRUSION_SIGMAS = 4
_RAISED_PRIOR = 0.1  # that the outline is only at the given height, as that of a board on legs is

# For each model: its prior, and the mixture of (weight, mean, sigma) that is the prior of its aspect.
_PRIORS = {
    SolidModel.CYLINDER: (0.3, ((0.85, 0.08, 0.035), (0.15, 0.3, 0.4))),
    SolidModel.HEXAGONAL_PRISM: (0.15, ((0.8, 0.47, 0.1), (0.2, 0.4, 0.4))),
    SolidModel.BOX: (0.1, ((0.4, 0, 0.06), (0.6, 0.2, 0.4))),
    SolidModel.GENERAL_PRISM: (0.45, ((0.3, 0, 0.08), (0.7, 0.2, 0.35))),
}


def _compute_height_prior(model: SolidModel, aspects: np.ndarray) -> np.ndarray:
    """Return the probability of each of the increasing `aspects`."""
    prior = np.zeros(len(aspects))
    for weight, mean, sigma in _PRIORS[model][1]:
        masses = np.exp(-0.5 * ((aspects - mean) / sigma) ** 2) * np.gradient(aspects)
        prior += weight * masses / masses.sum()
    return prior


def _compute_corner_log_prior(radii_px: np.ndarray) -> np.ndarray:
    """Favor sharp corners, as blur leaves them: rounding would otherwise explain the bevel that a height causes."""
    return np.log(_ROUNDED_CORNER_PRIOR + np.exp(-0.5 * (radii_px.clip(0) / _BLURRED_CORNER_RADIUS_PX) ** 2))


def _compute_regular_basis(model: SolidModel, angles: np.ndarray) -> np.ndarray:
    """Return (..., K) support functions, at `angles` from the axis, whose sums are the model's rounded polygons."""
    match model:
        case SolidModel.HEXAGONAL_PRISM:
            sides = [sum(np.abs(np.cos(angles - index * np.pi / 3)) for index in range(3))]
        case SolidModel.BOX:
            sides = [np.abs(np.cos(angles)), np.abs(np.sin(angles))]
        case _:
            sides = []
    return np.stack([np.cos(angles), np.sin(angles), np.ones_like(angles), *sides], axis=-1)


def _fit_regular_bases(model: SolidModel, supports: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fit `model` to (N, D) `supports`. Return (N,) RMS residuals, (N,) angles, (N, 2) sizes and (N,) corner radii."""
    if model != SolidModel.CYLINDER:
        # The harmonic of a polygon's order is least in the directions of its edges' normals.
        order = 6 if model == SolidModel.HEXAGONAL_PRISM else 4
        phases = np.angle(supports @ np.exp(1j * order * _DIRECTIONS))
        angles = (phases if order == 6 else phases + np.pi) / order
    basis = _compute_regular_basis(model, _DIRECTIONS - angles[:, None])
    gram_matrices: np.ndarray = basis.mT @ basis
    projections: np.ndarray = basis.mT @ supports[..., None]
    coefficients: np.ndarray = np.linalg.solve(gram_matrices, projections)
    residuals = np.sqrt(np.mean((supports - (basis @ coefficients)[..., 0]) ** 2, axis=1))
    sizes = 2 * _compute_regular_basis(model, np.array([0, np.pi / 2]))[:, 2:] @ coefficients[:, 2:]
    return residuals, angles, sizes[..., 0], coefficients[:, 2, 0]


def _compute_convexity_violations(supports: np.ndarray) -> np.ndarray:
    """Return by how much each of (N, D) `supports` fails to be that of any shape, as when a height is too large."""
    violations = []
    for stride in _CONVEXITY_STRIDES:
        neighbors = np.roll(supports, stride, axis=1) + np.roll(supports, -stride, axis=1)
        violations.append((supports - neighbors / (2 * math.cos(_DIRECTIONS[stride]))).max(axis=1))
    return np.asarray(np.max(violations, axis=0).clip(0))


def _compute_hull_depths(points: np.ndarray, hull: np.ndarray) -> np.ndarray:
    """Return the distance of up to 100 of the (N, 2) `points` from their convex `hull`."""
    return np.array([cv2.pointPolygonTest(hull, point, True) for point in points[:: len(points) // 100 + 1].tolist()])


def _compute_base_supports(points: np.ndarray, normals: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return (N, D) support functions along (D, 2) or (N, D, 2) `normals`, for (N, 2) scales of the top and bottom."""
    supports: np.ndarray = (normals @ points.T).max(axis=-1)
    factors: np.ndarray = np.where(supports > 0, scales[:, :1], scales[:, 1:])
    return supports * factors


def _compute_base_sizes(points: np.ndarray, angles: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the (N, 2) extents of the bases along and across (N,) `angles`."""
    normals = create_unit_vectors(angles[:, None] + np.arange(4) * np.pi / 2)
    return np.asarray(_compute_base_supports(points, normals, scales).reshape(-1, 2, 2).sum(axis=1))


def _compute_base_orientations(points: np.ndarray, scales: np.ndarray) -> np.ndarray:
    tangents = np.roll(points, -2, axis=0) - np.roll(points, 2, axis=0)
    radial_components = np.vecdot(points, tangents @ create_axes(math.pi / 2))
    is_top = radial_components * radial_components.sum() > 0  # the sum has the sign of the winding direction
    stride = math.ceil(len(scales) / _MAX_ORIENTATION_COUNT)
    angles = [compute_orientation(points * np.where(is_top, *pair)[:, None]) for pair in scales[::stride]]
    return np.repeat(angles, stride)[: len(scales)]


def propose_prisms(silhouette: Silhouette, height: float | None) -> list[Hypotheses]:
    """Return prisms of each model: of the given `height`, or else of every height at which they would rest stably."""
    points, width = silhouette.points, min(silhouette.size)
    if height is None:
        tops = _ASPECTS * min(width, _MAX_HEIGHT_FRACTION * silhouette.camera_height)
        levels = np.column_stack([tops, np.zeros_like(tops)])
    else:
        levels = np.array([(height, 0), (height, height)])
    scales = silhouette.compute_inverse_magnification(levels)
    hull = cv2.convexHull(points.astype(np.float32))[:, 0]
    supports, base_angles = _compute_base_supports(hull, _NORMALS, scales), _compute_base_orientations(points, scales)
    base_sizes = _compute_base_sizes(hull, base_angles, scales)
    base_widths = base_sizes.min(axis=1).clip(0.3 * width)
    proposals, hull_depths = [], _compute_hull_depths(points, hull)
    roughness, median_depth = hull_depths.std(), np.median(hull_depths)
    for model, (model_prior, _) in _PRIORS.items():
        if model == SolidModel.GENERAL_PRISM:
            residuals, angles, sizes = _compute_convexity_violations(supports), base_angles, base_sizes
            irregularity = max(_IRREGULARITY * sum(silhouette.size) / 2, 2 * silhouette.edge_sigma)
            log_likelihoods = silhouette.compute_log_likelihood(irregularity)
            log_likelihoods = log_likelihoods + silhouette.compute_log_likelihood(residuals / 2) / 2
        else:
            residuals, angles, sizes, radii = _fit_regular_bases(model, supports, base_angles)
            # A support function sees only the convex hull, which rests on the outline's bumps.
            residuals, sizes = np.hypot(residuals, roughness), sizes - 2 * median_depth
            log_likelihoods = silhouette.compute_log_likelihood(residuals)
            if model != SolidModel.CYLINDER:
                log_likelihoods -= _ROUND_POLYGON_PENALTY * (radii > _MAX_CORNER_FRACTION * sizes.max(axis=1))
            if model == SolidModel.BOX:
                log_likelihoods += _compute_corner_log_prior(radii / silhouette.mm_per_pixel)
            # The fit averages noise out, but a protrusion beyond the noise belongs to the size.
            excess, tolerance = (
                _compute_base_sizes(hull, angles, scales) - sizes,
                _PROTRUSION_SIGMAS * np.hypot(residuals, silhouette.edge_sigma)[:, None],
            )
            sizes += excess - excess.clip(-tolerance, tolerance)
            angles = angles + np.pi / 2 * (sizes[:, 1] > sizes[:, 0])
            sizes = -np.sort(-sizes, axis=1)
        if height is None:
            priors = _compute_height_prior(model, levels[:, 0] / np.minimum.accumulate(base_widths))
        else:
            priors = np.array([1 - _RAISED_PRIOR, _RAISED_PRIOR])
        proposals.append(
            Hypotheses.from_arrays(
                model=model,
                log_weight=log_likelihoods + np.log(model_prior * priors + 1e-30),
                residual=residuals,
                length=sizes[:, 0],
                width=sizes[:, 1],
                angle=angles,
                center_height=levels.mean(axis=1),
            )
        )
    return proposals
