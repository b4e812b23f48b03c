"""Video sources, multi-object tracking, totals, line counting and MQTT."""

from partsight.live.counting import CountingLine
from partsight.live.sources import Frame, open_source
from partsight.live.tracker import Tracker
from partsight.live.video import count_video

__all__ = ["CountingLine", "Frame", "Tracker", "count_video", "open_source"]
