// Pan and zoom by drag, pinch, wheel and double tap.

import { select, useLayoutEffect, useMemo, useState, zoom, zoomIdentity } from "../vendor/libraries.js";

const MAX_ZOOM = 40;
const MAX_TAP_MOVEMENT_PX = 6;

/**
 * Fits an image of `imageSize` into the element `stage.current`, and resets the zoom when `imageKey` changes.
 * `isDragReserved` tells whether a mouse or touch event belongs to a tool.
 *
 * Returns the stage's `size`, and `scale` and `offset` such that stage point = `offset` + `scale` * image point.
 */
export function useViewport(stage, imageSize, imageKey, isDragReserved) {
  const [size, setSize] = useState([1, 1]);
  const [transform, setTransform] = useState(zoomIdentity);
  const behavior = useMemo(
    () =>
      zoom()
        .scaleExtent([1, MAX_ZOOM])
        .clickDistance(MAX_TAP_MOVEMENT_PX)
        .touchable(true)
        .filter((event) => event.type === "wheel" || !(event.button || isDragReserved(event)))
        .on("zoom", (event) => setTransform(event.transform)),
    [],
  );
  const fitScale = Math.min(size[0] / imageSize[0], size[1] / imageSize[1]);
  const margin = size.map((side, axis) => (side - imageSize[axis] * fitScale) / 2);
  const resetZoom = () => void select(stage.current).call(behavior.transform, zoomIdentity);

  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setSize([contentRect.width, contentRect.height]));
    observer.observe(stage.current);
    select(stage.current).call(behavior);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    behavior.translateExtent([margin, size.map((side, axis) => side - margin[axis])]);
    select(stage.current).call(behavior.translateBy, 0, 0);
  }, [...size, ...margin]);
  useLayoutEffect(resetZoom, [imageKey]);

  const [scale, offset] = [fitScale * transform.k, transform.apply(margin)];
  const convertToStage = (point) => point.map((value, axis) => offset[axis] + scale * value);
  return {
    size,
    scale,
    offset,
    isZoomed: transform.k > 1,
    convertToStage,
    resetZoom,
    zoomBy: (factor) => select(stage.current).call(behavior.scaleBy, factor),
    /** Returns the image point under a pointer event, limited to the image. */
    getImagePoint({ clientX, clientY }) {
      const { left, top } = stage.current.getBoundingClientRect();
      const point = [clientX - left, clientY - top].map((value, axis) => (value - offset[axis]) / scale);
      return point.map((value, axis) => Math.min(Math.max(value, 0), imageSize[axis]));
    },
    /** Pans to an image point if it is out of view. */
    revealPoint(point) {
      if (convertToStage(point).every((value, axis) => value >= 0 && value <= size[axis])) return;
      select(stage.current).call(behavior.translateTo, ...point.map((value, axis) => margin[axis] + fitScale * value));
    },
  };
}
