"""Multi-object tracking: detection in keyframes, when the view has changed, and registration in between."""

import itertools
from dataclasses import replace

import numpy as np

from partsight.counting import Total
from partsight.embedding.embedder import Embedder
from partsight.enrollment.enrollment import ImageCalibrator
from partsight.geometry.plane import Plane
from partsight.geometry.pyramid import ImagePyramid
from partsight.inference.pipeline import Pipeline
from partsight.inference.postprocessing import Detection
from partsight.live.evidence import Evidence
from partsight.live.homography import is_inside, transform_points
from partsight.live.naming import classify_pooled_views
from partsight.live.registration import PROBE_COUNT, FrameComparison, Keyframe, ReducedFrame, Status
from partsight.live.scales import TrackedScaleSegmenter
from partsight.live.sources import Frame
from partsight.live.total_counter import MotionProblem, TotalCounter
from partsight.live.tracks import Track, TrackEmbeddingCache, match_tracks, move_tracks
from partsight.recognizer import Recognizer
from partsight.results import Part, Scene

_MIN_DETECTION_INTERVAL_S, _MAX_DETECTION_INTERVAL_S = 0.15, 0.49
_MAX_DISPLACEMENT_FRACTION = 0.125  # of the image width or height, between two detections
_MAX_STEP_FRACTION = 0.4  # of the view in one frame; beyond it, a part may be whole in fewer than two frames
_MAX_MISS_COUNT = 3
_MIN_GAP_S, _MIN_GAP_FRAMES = 0.5, 5
_MAX_EXTRAPOLATION_RATIO = 3  # of a frame interval to the one before
_CUT_OFF_WARNING_TEXT = "cut by the edge"  # normal in a moving view, so not a warning of the total


class Tracker:
    def __init__(
        self,
        recognizer: Recognizer,
        source_name: str | None = None,
        calibrator: ImageCalibrator | None = None,
        *,
        assume_taught: bool | None = None,
    ) -> None:
        """`source_name` becomes each scene's `photo`. The last two arguments override those of `recognizer`."""
        self._recognizer, self._source_name = recognizer, source_name
        self._calibrator = calibrator or recognizer.calibrate_image
        self._assume_taught = assume_taught
        self._track_ids = itertools.count(1)
        self.tracks: list[Track] = []
        self.ended_tracks: list[Track] = []
        """The tracks that ended in the last frame."""
        self.gap_seconds: float | None = None
        """The duration of the gap before the last frame, or None without a gap. A gap ends every track."""
        self.motion_problems: list[MotionProblem] = []
        """Those of the last frame."""
        self._counter = TotalCounter()
        self._total: Total | None = None
        self._keyframe: Keyframe | None = None
        self._keyframe_tracks: list[Track] = []
        self._keyframe_count, self._keyframe_time = 0, -np.inf
        self._keyframe_warnings: list[str] = []
        self._homography, self._step = np.eye(3), np.eye(3)  # from the keyframe, and from the previous frame
        self._registered_step = np.eye(3)  # the last step that was measured, which predicts the next
        self._image_size = np.zeros(2)
        self._time: float | None = None
        self._last_interval = self._mean_interval = np.inf
        self._plane: Plane | None = None
        self._embedder: Embedder | None = None

    @property
    def has_gap(self) -> bool:
        """Whether frames were missing before the last frame."""
        return bool(self.gap_seconds)

    def get_total(self) -> Total:
        """Return the distinct parts up to the last keyframe. A part that left the view and returned counts once."""
        if self._total is None:
            self._total = self._counter.get_total(self.tracks, self._recognizer.get_pipeline().config.grouping)
        return self._total

    def reset_total(self) -> None:
        """Restart the total with the parts that are in view at the next frame."""
        self._counter, self._total, self._keyframe_time = TotalCounter(), None, -np.inf
        for track in self.tracks:
            track.evidence = Evidence()

    def _end_tracks(self, tracks: list[Track]) -> None:
        self.ended_tracks = self.ended_tracks + tracks
        self._counter.part_map.add_tracks(tracks)
        self.tracks = [track for track in self.tracks if track not in tracks]

    def _record_problem(self, problem: MotionProblem) -> None:
        self.motion_problems.append(problem)
        self._counter.motion_problems[problem] += 1
        self._total = None

    def record_gap(self) -> None:
        """End every track, for a frame that could not be processed."""
        self.gap_seconds = 0 if self.tracks else None
        if self.tracks:
            self._record_problem(MotionProblem.GAP)
        self._end_tracks(self.tracks)
        self._keyframe_time = -np.inf

    def _detect_gap(self, frame: Frame, image_size: np.ndarray, elapsed_s: float) -> None:
        is_late = elapsed_s > max(_MIN_GAP_S, _MIN_GAP_FRAMES * self._mean_interval)
        is_resized = bool((image_size != self._image_size).any())
        self.gap_seconds, self.ended_tracks, self.motion_problems, self._image_size = None, [], [], image_size
        if is_resized:
            self._keyframe, self._homography = None, np.eye(3)
        if self._time is not None and (frame.after_gap or is_late or is_resized):
            self.gap_seconds, self._registered_step, self._keyframe_time = elapsed_s, np.eye(3), -np.inf
            self._record_problem(MotionProblem.GAP)
            self._end_tracks(self.tracks)
        if elapsed_s:
            is_first = np.isinf(self._mean_interval)
            self._mean_interval = elapsed_s if is_first else 0.8 * self._mean_interval + 0.2 * elapsed_s

    def _register_frame(self, keyframe: Keyframe, frame: ReducedFrame, elapsed_s: float) -> Status:
        """Move the tracks to `frame`. Those of the keyframe that have ended still guide the registration."""
        ratio, previous = min(elapsed_s / self._last_interval, _MAX_EXTRAPOLATION_RATIO), self._homography
        predicted = (np.eye(3) + ratio * (self._registered_step - np.eye(3))) @ previous
        deviations = [track.deviation + ratio * track.deviation_step for track in self._keyframe_tracks]
        motion = keyframe.register_frame(frame, predicted, previous, np.reshape(deviations, (-1, 2)))
        move_tracks(self._keyframe_tracks, motion, elapsed_s)
        step = motion.homography @ np.linalg.inv(previous)
        self._homography, self._step, self._last_interval = motion.homography, step / step[2, 2], elapsed_s
        center = self._image_size / 2
        self._counter.add_registration(motion.status)
        if motion.status is Status.REGISTERED:
            self._registered_step = self._step
        if motion.status is Status.LOST:
            self._record_problem(MotionProblem.LOST)
        elif (abs(transform_points(step, center) - center) > _MAX_STEP_FRACTION * self._image_size).any():
            self._record_problem(MotionProblem.FAST)
        return motion.status

    def _is_detection_due(self, keyframe: Keyframe, frame: ReducedFrame, time: float) -> bool:
        corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * self._image_size
        displacements = abs(transform_points(self._homography, corners) - corners)
        if (displacements > _MAX_DISPLACEMENT_FRACTION * self._image_size).any():
            return True
        age_s = time - self._keyframe_time
        if not 0 <= age_s < _MAX_DETECTION_INTERVAL_S:
            return True
        # Without a motion estimate, a part could cross much of the view within the minimum interval.
        is_checked = age_s >= _MIN_DETECTION_INTERVAL_S or not self.tracks
        return is_checked and keyframe.has_changed(frame, self._homography)

    def _get_pipeline(self) -> Pipeline:
        pipeline = self._recognizer.get_pipeline(assume_taught=self._assume_taught)
        segmenter = TrackedScaleSegmenter(pipeline.segmenter, self.tracks, self._keyframe_count)
        return replace(pipeline, segmenter=segmenter)

    def _start_track(self, part: Part, detection: Detection, time: float) -> Track:
        """The new track's past is inferred from the motion of the surface."""
        track = Track(next(self._track_ids), part, detection, time, self._keyframe_count)
        track.velocity = (transform_points(self._step, track.center) - track.center) / self._last_interval
        if not is_inside(origin := transform_points(np.linalg.inv(self._homography), track.center), self._image_size):
            track.origin = origin
        self.tracks.append(track)
        return track

    def _add_keyframe(self, frame: Frame, reduced: ReducedFrame) -> None:
        image, pipeline = self._calibrator(frame.pixels, self._source_name), self._get_pipeline()
        cache = TrackEmbeddingCache(self.tracks, frame.time)
        if pipeline.embedder is not self._embedder:  # embeddings of different networks are not comparable
            cache.clear()
        result = pipeline.process_image(image, self._source_name, cache)
        parts, self._keyframe_warnings = result.scene.parts, result.scene.warnings
        self._embedder, self._plane = pipeline.embedder, image.plane
        self._keyframe_count, self._keyframe_time, self._total = self._keyframe_count + 1, frame.time, None

        comparison = FrameComparison(self._keyframe.frame if self._keyframe else reduced, reduced, self._homography)
        self._counter.start_keyframe(parts, self._homography, self._image_size, comparison)
        for track in self.tracks:
            track.rebase(self._homography)
        matches, detected_tracks = match_tracks(self.tracks, parts), []
        warnings = [warning for warning in self._keyframe_warnings if _CUT_OFF_WARNING_TEXT not in warning]
        for index, (part, detection) in enumerate(zip(parts, result.detections, strict=True)):
            if index in matches:
                was_embedded = detection.instance not in cache.hits
                matches[index].add_detection(
                    part, detection, frame.time, self._keyframe_count, was_embedded=was_embedded
                )
            detected_tracks.append(track := matches.get(index) or self._start_track(part, detection, frame.time))
            track.evidence.add_detection(part, detection.embedding, detection.instance.shape.sigmas[0], warnings)
        self._counter.finish_keyframe(self.tracks, warnings, self._image_size)
        classify_pooled_views(pipeline, image, detected_tracks, result.detections)

        # A young track is allowed fewer misses.
        self._end_tracks([one for one in self.tracks if one.miss_count > min(one.detection_count - 1, _MAX_MISS_COUNT)])
        self._keyframe_tracks, self._homography = list(self.tracks), np.eye(3)
        self._keyframe = Keyframe(reduced, np.reshape([track.probes for track in self.tracks], (-1, PROBE_COUNT, 2)))

    def update(self, frame: Frame, *, look: bool = False) -> Scene:
        """Return the tracked parts in `frame`. With `look`, run detection on this frame even if it is not due."""
        image = ImagePyramid(frame.pixels)
        reduced, elapsed_s = ReducedFrame(image), 0 if self._time is None else max(frame.time - self._time, 1e-4)
        self._detect_gap(frame, np.array([image.width, image.height], float), elapsed_s)
        self._time, keyframe = frame.time, self._keyframe
        is_lost = keyframe is None or self._register_frame(keyframe, reduced, elapsed_s) is Status.LOST
        if look or is_lost or frame.is_last or (keyframe and self._is_detection_due(keyframe, reduced, frame.time)):
            self._add_keyframe(frame, reduced)
        is_in_view = is_inside(np.reshape([track.center for track in self.tracks], (-1, 2)), self._image_size)
        self._end_tracks(list(itertools.compress(self.tracks, ~is_in_view)))
        warnings = list(self._keyframe_warnings)
        if self.gap_seconds is not None:
            warnings.append(f"The stream has a gap of {self.gap_seconds:.1f} s. Parts may have passed unseen.")
        parts = [track.get_current_part(self._plane) for track in self.tracks if not track.miss_count]
        return Scene(self._source_name, image.width, image.height, parts, warnings, frame.time)
