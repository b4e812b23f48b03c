// Draws a segment, which is a cut or the diagonal of a box, by dragging or with the keyboard.

import { convertSegmentToBox } from "../geometry.js";
import { splitPart } from "../state/corrections.js";
import { selectedParts, selectNewBox, tool } from "../state/selection.js";
import { useLayoutEffect, useState } from "../vendor/libraries.js";
import { addArea } from "./compartments.js";

const MIN_LENGTH_PX = 8;
const KEY_STEP_PX = 8;
const KEY_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ACTIONS = {
  add: (segment) => selectNewBox(convertSegmentToBox(segment)),
  area: (segment) => addArea(convertSegmentToBox(segment)),
  cut: (line) => splitPart(selectedParts.value[0], { line }),
};

export const isDrawingTool = (name) => Object.hasOwn(ACTIONS, name);

/** Returns the current `segment` as [x1, y1, x2, y2] in image pixels, and the event `handlers` for the stage. */
export function useDrawing(stage, viewport) {
  const [segment, setSegment] = useState(null);
  const isActive = isDrawingTool(tool.value);
  useLayoutEffect(() => {
    setSegment(null);
    if (isActive) stage.current.focus();
  }, [tool.value]);

  function finishSegment(finalSegment) {
    setSegment(null);
    const sides = convertSegmentToBox(finalSegment).slice(2);
    const isLongEnough = Math.max(...sides) * viewport.scale >= MIN_LENGTH_PX;
    if (isLongEnough && (tool.value === "cut" || Math.min(...sides) >= 2)) ACTIONS[tool.value](finalSegment);
  }

  function createCenteredSegment() {
    const center = viewport.size.map((side, axis) => (side / 2 - viewport.offset[axis]) / viewport.scale);
    return [-3, 3].flatMap((steps) => center.map((value) => value + (steps * KEY_STEP_PX) / viewport.scale));
  }

  const handlers = {
    onPointerDown(event) {
      if (!event.isPrimary || event.button || event.target.closest("button")) return;
      stage.current.setPointerCapture(event.pointerId);
      setSegment([...viewport.getImagePoint(event), ...viewport.getImagePoint(event)]);
    },
    onPointerMove(event) {
      if (event.isPrimary && event.buttons)
        setSegment((last) => last && [last[0], last[1], ...viewport.getImagePoint(event)]);
    },
    onPointerUp: (event) =>
      event.isPrimary && segment && finishSegment([segment[0], segment[1], ...viewport.getImagePoint(event)]),
    onPointerCancel: () => setSegment(null),
    onKeyDown(event) {
      const direction = KEY_DIRECTIONS[event.key];
      if (!direction && !(event.key === "Enter" && segment)) return;
      event.preventDefault();
      if (!direction) return finishSegment(segment);
      const move = (value, index) =>
        value + (event.shiftKey && index < 2 ? 0 : (direction[index % 2] * KEY_STEP_PX) / viewport.scale);
      setSegment((last) => (last ?? createCenteredSegment()).map(move));
    },
  };
  return { segment, handlers: isActive ? handlers : {} };
}
