"""The state of one tracked part, and the association of detections with tracks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partsight.geometry import match_boxes
from partsight.geometry.plane import Plane
from partsight.geometry.shape import compute_box_iou
from partsight.inference.postprocessing import Detection
from partsight.live.evidence import Evidence
from partsight.live.homography import transform_points
from partsight.live.hulls import MIN_OVERLAP, VERTEX_COUNT, compute_hull, compute_overlaps, stack_hulls
from partsight.live.registration import PROBE_COUNT, Motion
from partsight.results import Box, Part
from partsight.segmentation.instances import Instance

_MIN_EMBEDDING_COUNT = 2  # embeddings of the fully visible part that are computed before one is reused
_MIN_UNKNOWN_EMBEDDING_COUNT = 8
_EMBEDDING_TTL_S = 2.0
_MAX_AREA_CHANGE = 0.15
_MIN_REUSE_IOU = 0.5
_PROBE_INSET = 0.1  # of the distance to the center, so that a probe's window shows more of the part
_VELOCITY_TIME_CONSTANT_S = 0.05


class Track:
    """`hull` and `probes` are in the pixels of the last keyframe, and `center` in those of the last frame."""

    def __init__(self, track_id: int, part: Part, detection: Detection, time: float, keyframe: int) -> None:
        self.id, self.evidence, self.first_keyframe = track_id, Evidence(), keyframe
        self.origin = np.array(part.center, float)
        """The first center or, if the part entered the view, where it was at the keyframe before."""
        self.velocity = np.zeros(2)
        self.deviation, self.deviation_step = np.zeros(2), np.zeros(2)
        """The motion relative to the surface, since the keyframe and since the previous frame."""
        self.is_tracked = True
        self.detection_count = 0
        self._embedding_count, self._embedding_time, self._area = 0, time, detection.instance.shape.area
        self.embedding = detection.embedding
        self.add_detection(part, detection, time, keyframe, was_embedded=True)

    def add_detection(
        self, part: Part, detection: Detection, time: float, keyframe: int, *, was_embedded: bool
    ) -> None:
        self.part, self._outline, self.last_keyframe = part, np.array(part.outline), keyframe
        self.center = self.keyframe_center = np.array(part.center, float)
        hull = compute_hull(part)
        self.probes = hull[:: VERTEX_COUNT // PROBE_COUNT] * (1 - _PROBE_INSET) + self.center * _PROBE_INSET
        if not (part.cut_off and self.evidence.whole_count):
            self.hull, self.length = hull, detection.instance.shape.length
        self.detection_count, self.miss_count = self.detection_count + 1, 0
        if was_embedded:
            self._embedding_count = 0 if part.cut_off else self._embedding_count + 1
            self.embedding, self._embedding_time, self._area = detection.embedding, time, detection.instance.shape.area

    def rebase(self, homography: np.ndarray) -> None:
        """Move the track to a new keyframe, in which it counts as missed until `add_detection`."""
        self.hull, self.probes = (
            transform_points(homography, one) + self.deviation for one in (self.hull, self.probes)
        )
        self.keyframe_center, self.deviation, self.miss_count = self.center, np.zeros(2), self.miss_count + 1

    def can_reuse_embedding(self, instance: Instance, time: float) -> bool:
        """Return whether the cached embedding is valid for `instance`. It expires, since the part may be swapped."""
        is_unchanged = abs(instance.shape.area / self._area - 1) < _MAX_AREA_CHANGE and not instance.cut_off
        return (
            is_unchanged
            and self._embedding_count >= (_MIN_EMBEDDING_COUNT if self.part.name else _MIN_UNKNOWN_EMBEDDING_COUNT)
            and time - self._embedding_time < _EMBEDDING_TTL_S
        )

    def invalidate_embedding(self) -> None:
        self._embedding_count = 0

    @property
    def name(self) -> str | None:
        return self.evidence.name

    @property
    def displacement(self) -> np.ndarray:
        """The motion since the last detection."""
        return self.center - self.part.center

    @property
    def box(self) -> Box:
        (x, y, width, height), (dx, dy) = self.part.box, self.displacement.tolist()
        return x + dx, y + dy, width, height

    def get_current_part(self, plane: Plane | None) -> Part:
        """Return the last detected part, translated to its current position."""
        part, mm, mm_velocity = self.part, self.part.mm, None
        (x, y), (dx, dy) = self.center.round(1).tolist(), self.velocity.round(1).tolist()
        if plane and mm:
            points = np.array([part.center, self.center, self.center + self.velocity / 100])
            detected_mm, current_mm, future_mm = plane.to_mm(points, plane.get_part_height(part.name))
            x_mm, y_mm = (np.add((mm.x, mm.y), current_mm) - detected_mm).tolist()
            mm = replace(mm, x=round(x_mm, 2), y=round(y_mm, 2))
            mm_velocity = tuple(((future_mm - current_mm) * 100).round(1).tolist())
        left, top, _, _ = self.box
        box, outline = (round(left), round(top), *part.box[2:]), (self._outline + self.displacement).round(1).tolist()
        return replace(
            part, box=box, outline=outline, center=(x, y), mm=mm, id=self.id, velocity=(dx, dy), mm_velocity=mm_velocity
        )


def move_tracks(tracks: Sequence[Track], motion: Motion, elapsed_s: float) -> None:
    """Update the centers and velocities of the keyframe's `tracks`."""
    states = [(track.keyframe_center, track.center, track.velocity, track.deviation) for track in tracks]
    keyframe_centers, previous_centers, velocities, previous_deviations = np.reshape(states, (-1, 4, 2)).swapaxes(0, 1)
    deviations = np.where(motion.is_tracked[:, None], motion.deviations, previous_deviations)
    centers = transform_points(motion.homography, keyframe_centers) + deviations
    velocities += (centers - previous_centers - velocities * elapsed_s) / (elapsed_s + _VELOCITY_TIME_CONSTANT_S)
    updates = zip(centers, velocities, deviations, deviations - previous_deviations, motion.is_tracked, strict=True)
    for track, update in zip(tracks, updates, strict=True):
        track.center, track.velocity, track.deviation, track.deviation_step, track.is_tracked = update


def _is_replaced(track: Track, part: Part) -> bool:
    """Whether `part` is another part at the location of `track`."""
    is_comparable = track.evidence.whole_count > 0 and not part.cut_off and None not in (track.name, part.name)
    return is_comparable and not track.is_tracked and track.name != part.name


def match_tracks(tracks: Sequence[Track], parts: Sequence[Part]) -> dict[int, Track]:
    """Return a mapping from the index of each of `parts` that continues a track to that track."""
    is_cut_off = np.logical_or.outer([not one.evidence.whole_count for one in tracks], [part.cut_off for part in parts])
    hulls = stack_hulls([track.hull for track in tracks]), stack_hulls(list(map(compute_hull, parts)))
    pairs = match_boxes(compute_overlaps(*hulls, is_cut_off), MIN_OVERLAP)
    return {column: tracks[row] for row, column in pairs if not _is_replaced(tracks[row], parts[column])}


class TrackEmbeddingCache:
    """The `EmbeddingCache` for the frame at `time`: an instance that continues a track reuses the track's embedding."""

    def __init__(self, tracks: Sequence[Track], time: float) -> None:
        self._tracks, self._time = tracks, time
        self.hits: dict[Instance, np.ndarray] = {}
        """The result of the last `get_embeddings` call."""

    def get_embeddings(self, instances: Sequence[Instance]) -> dict[Instance, np.ndarray]:
        iou = compute_box_iou([track.box for track in self._tracks], [instance.shape.box for instance in instances])
        matches = {column: self._tracks[row] for row, column in match_boxes(iou, _MIN_REUSE_IOU)}
        self.hits = {
            instances[index]: track.embedding
            for index, track in matches.items()
            if track.can_reuse_embedding(instances[index], self._time)
        }
        return self.hits

    def clear(self) -> None:
        for track in self._tracks:
            track.invalidate_embedding()
