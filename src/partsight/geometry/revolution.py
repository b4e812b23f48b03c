"""Explains a silhouette as that of a solid of revolution that lies on its side, such as a screw or a pin.

Its profile gives the height of its axis. A circular end face is seen as an ellipse that protrudes beyond the true end,
so each end is fitted with a set of chamfers, domes and points.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from partsight.geometry.silhouette import Hypotheses, Silhouette, SolidModel, create_axes, create_unit_vectors

_STATION_COUNT = 96
_MIN_ELONGATION = 1.2
_END_NORMALS = create_unit_vectors(np.radians(np.linspace(-75, 75, 21)))
_END_PROJECTION = np.linalg.pinv(_END_NORMALS)
_END_ZONE_FRACTION = 0.35  # of the length
_END_CANDIDATE_COUNT = 20
_PRIOR, _SCREW_PRIOR = 0.3, 30  # relative to the sum for all prisms
_HEAD_RATIOS = (1.25, 2.6)  # of a screw's head diameter to its shank's
_RIM_FRACTION = 0.93
_MAX_SHANK_VARIATION = 0.15
_GIVEN_HEIGHT_RATIOS = (0.4, 1.4)  # to the diameter. Workspaces of earlier releases give the height of the axis.


def _create_end_shapes() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (5, S) radii and depths of the circles of S end shapes, in units of the radius, and (S,) log priors."""
    face_priors = {0: 0.08, 0.2: 0.05, 0.35: 0.07, 0.5: 0.08, 0.65: 0.12, 0.8: 0.2, 0.9: 0.2, 1: 0.2}
    all_depths, arc = np.array([0.1, 0.2, 0.35, 0.55, 0.8, 1.1, 1.6, 2.3, 3.2]), np.linspace(0, np.pi / 2, 5)
    radii, depths, priors = [], [], []
    for (face, face_prior), exponent in itertools.product(face_priors.items(), (1, 2)):  # a fillet, and a chamfer
        depth_priors = np.exp(-0.5 * (np.log(all_depths / max(1 - face, 0.1)) / 0.7) ** 2)
        radii += [face + (1 - face) * np.sin(arc) ** exponent] * len(all_depths)
        depths += list(all_depths[:, None] * (1 - np.cos(arc) ** exponent))
        priors += list(face_prior / 2 * depth_priors / depth_priors.sum())
    return np.transpose(radii).copy(), np.transpose(depths).copy(), np.log(priors)


_END_RADII, _END_DEPTHS, _END_LOG_PRIORS = _create_end_shapes()
_END_SETBACKS = _END_DEPTHS[..., None] * _END_NORMALS[:, 0]


class Screw(NamedTuple):
    """Dimensions from the profile, in millimeters."""

    shank_diameter: float
    tip_diameter: float  # half a diameter from the end
    shoulder_distance: float  # from the tip to where the diameter is midway between the shank's and the head's
    rim_distance: float  # from the tip to the widest part of the head


class _EndFit(NamedTuple):
    positions: np.ndarray  # of the end face's center, along the silhouette's axis
    residuals: np.ndarray
    log_priors: np.ndarray


@dataclass(frozen=True)
class AxialProfile:
    """The silhouette in the frame of its major axis, whose origin is the centroid."""

    silhouette: Silhouette

    @cached_property
    def points(self) -> np.ndarray:
        return np.asarray((self.silhouette.points - self.silhouette.centroid) @ create_axes(self.silhouette.angle))

    @cached_property
    def stations(self) -> np.ndarray:
        """Evenly spaced positions along the axis."""
        return np.linspace(self.points[:, 0].min(), self.points[:, 0].max(), 2 * _STATION_COUNT + 1)[1::2]

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest lateral coordinate at each station."""
        (x, y), (next_x, next_y) = self.points.T, np.roll(self.points, -1, axis=0).T
        stations = self.stations[:, None]
        is_crossed = (x <= stations) != (next_x <= stations)
        rows, own = np.nonzero(is_crossed)
        crossings = y[own] + (next_y - y)[own] * (self.stations[rows] - x[own]) / (next_x - x)[own]
        starts = rows.searchsorted(np.arange(_STATION_COUNT))
        return np.minimum.reduceat(crossings, starts), np.maximum.reduceat(crossings, starts)

    def compute_view_slope(self, position: float) -> np.ndarray:
        """Return the shift, along and across the axis, of a point at `position` for each millimeter of height."""
        silhouette = self.silhouette
        return np.asarray(
            (silhouette.centroid @ create_axes(silhouette.angle) + (position, 0)) / silhouette.camera_height
        )

    @cached_property
    def radii(self) -> np.ndarray:
        """At each station, still magnified by the height of the axis."""
        return np.asarray((self._edges[1] - self._edges[0]) / 2 / math.hypot(1, self.compute_view_slope(0)[1]))

    @cached_property
    def asymmetry(self) -> float:
        """The RMS distance of the midline from a straight line, without the ends."""
        inner = slice(_STATION_COUNT // 8, -_STATION_COUNT // 8)
        stations, midline = self.stations[inner], np.mean(self._edges, axis=0)[inner]
        return float(np.std(midline - np.polyval(np.polyfit(stations, midline, 1), stations)))

    @cached_property
    def _resting_line(self) -> tuple[float, float]:
        """The slope and intercept of the axis's height: the tangent of the profile above the center of mass."""
        center = np.average(self.stations, weights=self.radii**2)
        slopes = np.linspace(-0.4, 0.4, 161)
        intercepts = (self.radii - slopes[:, None] * self.stations).max(axis=1)
        index = (intercepts + slopes * center).argmin()
        return float(slopes[index]), float(intercepts[index])

    def compute_axis_heights(self, positions: np.ndarray | float) -> np.ndarray:
        magnified_heights = np.maximum(np.polyval(self._resting_line, positions), 0)
        return np.asarray(magnified_heights / (1 + magnified_heights / self.silhouette.camera_height))

    def locate_axis_points(self, positions: np.ndarray) -> np.ndarray:
        """Return the (N, 3) points of the axis that are seen at (N,) `positions`."""
        silhouette, heights = self.silhouette, self.compute_axis_heights(positions)[:, None]
        seen = silhouette.centroid + positions[:, None] * create_unit_vectors(silhouette.angle)
        return np.hstack([seen * silhouette.compute_inverse_magnification(heights), heights])

    def compute_diameter(self, index: int, radius: float) -> float:
        """Remove the magnification from a `radius` near the station `index`."""
        height = self.compute_axis_heights(self.stations[index])
        return float(2 * radius * self.silhouette.compute_inverse_magnification(height))

    def compute_end_radius(self, depth: float) -> float:
        """Return the radius at `depth` from the more pointed end."""
        positions = self.points[:, 0].min() + depth, self.points[:, 0].max() - depth
        return float(np.interp(positions, self.stations, self.radii).min())

    @cached_property
    def ends(self) -> dict[int, _EndFit]:
        """The likeliest shapes of each end, by its sign along the axis."""
        return {sign: self._fit_end(sign) for sign in (1, -1)}

    def _fit_end(self, sign: int) -> _EndFit:
        points, slope = self.points * (sign, 1), sign * self._resting_line[0]
        end, (length, width) = points[:, 0].max(), self.silhouette.size
        zone = points[points[:, 0] >= end - min(_END_ZONE_FRACTION * length, width)]
        view_slope = self.compute_view_slope(sign * end) * (sign, 1)
        radius = np.ptp(zone[:, 1]) / 2 / math.hypot(1, view_slope[1])
        # The support function of a unit circle that is perpendicular to the axis.
        circle = np.hypot(_END_NORMALS[:, 1], _END_NORMALS @ (view_slope - (slope, 0)))
        circles: np.ndarray = _END_RADII[..., None] * circle - _END_SETBACKS
        shapes: np.ndarray = radius * circles.max(axis=0)
        differences = (zone @ _END_NORMALS.T).max(axis=0) - shapes
        centers = differences @ _END_PROJECTION.T
        residuals = np.sqrt(np.mean((differences - centers @ _END_NORMALS.T) ** 2, axis=1))
        scores = _END_LOG_PRIORS + self.silhouette.compute_log_likelihood(residuals) / 2
        best = np.argsort(-scores)[:_END_CANDIDATE_COUNT]
        return _EndFit(sign * centers[best, 0], residuals[best], _END_LOG_PRIORS[best])

    @cached_property
    def screw(self) -> Screw | None:
        """The screw's dimensions, if the profile has a head at one end of a shank of constant diameter."""
        head_index = int(self.radii.argmax())
        sign = 1 if head_index > _STATION_COUNT / 2 else -1
        indices = np.arange(_STATION_COUNT)[::sign]  # from the tip
        radii, head_radius = self.radii[indices], self.radii[head_index]
        middle_radius = (np.median(radii[_STATION_COUNT // 6 : _STATION_COUNT // 2]) + head_radius) / 2
        shoulder = int((radii > middle_radius).argmax())
        shank = radii[shoulder // 3 : shoulder * 4 // 5]
        if shoulder < 0.4 * _STATION_COUNT:
            return None
        root_radius, crest_radius = np.quantile(shank, (0.25, 0.85))
        is_uniform = root_radius > (1 - _MAX_SHANK_VARIATION) * crest_radius - self.silhouette.edge_sigma
        if not (is_uniform and _HEAD_RATIOS[0] < head_radius / crest_radius < _HEAD_RATIOS[1]):
            return None
        tip, step = self.ends[-sign].positions[0], abs(self.stations[1] - self.stations[0])
        around_shoulder = slice(shoulder - 1, shoulder + 1)
        position = float(np.interp(middle_radius, radii[around_shoulder], self.stations[indices][around_shoulder]))
        # The ellipse of the head's underside reaches past the shoulder.
        ellipse_slope = abs(self.compute_view_slope(position)[0] - self._resting_line[0])
        position += sign * ellipse_slope * math.sqrt(head_radius**2 - middle_radius**2)
        rim = self.stations[self.radii > _RIM_FRACTION * head_radius].mean()
        points = self.locate_axis_points(np.array([tip, position, rim]))
        tip_radius = radii[: round((abs(tip - self.stations[indices[0]]) + crest_radius) / step) + 1].max()
        return Screw(
            self.compute_diameter(int(indices[shoulder // 2]), crest_radius),
            self.compute_diameter(int(indices[0]), tip_radius),
            *np.linalg.norm(points[1:] - points[0], axis=1).tolist(),
        )


def propose_revolutions(profile: AxialProfile, height: float | None) -> list[Hypotheses]:
    """Return lying solids with each pair of likely ends, unless the shape or the given `height` rules them out."""
    silhouette = profile.silhouette
    length, width = silhouette.size
    if length < _MIN_ELONGATION * width or not (
        height is None or _GIVEN_HEIGHT_RATIOS[0] < height / width < _GIVEN_HEIGHT_RATIOS[1]
    ):
        return []
    front, back = profile.ends[1], profile.ends[-1]
    axes = profile.locate_axis_points(front.positions)[:, None] - profile.locate_axis_points(back.positions)
    residuals = np.sqrt((np.add.outer(front.residuals**2, back.residuals**2) + profile.asymmetry**2) / 2)
    log_priors = np.add.outer(front.log_priors, back.log_priors) + math.log(_SCREW_PRIOR if profile.screw else _PRIOR)
    widest_index = int(profile.radii.argmax())
    return [
        Hypotheses.from_arrays(
            model=SolidModel.REVOLUTION,
            log_weight=log_priors + silhouette.compute_log_likelihood(residuals),
            residual=residuals,
            length=np.linalg.norm(axes, axis=2),
            width=profile.compute_diameter(widest_index, profile.radii[widest_index]),
            angle=np.arctan2(axes[..., 1], axes[..., 0]),
            center_height=profile.compute_axis_heights(0),
        )
    ]
