// Chooses for each part the most informative label that hides no other: its name, its class number, or a dot.

import { getClassTag } from "../format.js";
import { computeIntersectionArea } from "../geometry.js";

const FONT = "600 12px system-ui, sans-serif"; // as in style.css
const LABEL_HEIGHT_PX = 18;
const MAX_TEXT_LENGTH = 24;
const MIN_LABELED_LENGTH_PX = 22;
const MIN_CROWD_SIZE = 30;
const MAX_COVERED_FRACTION = 0.35;

const context = Object.assign(document.createElement("canvas").getContext("2d"), { font: FONT });

/** Returns the box of a label with `text` whose center is [x, y]. */
export function computeLabelBox(text, [x, y]) {
  const width = Math.max(context.measureText(text).width + 8, LABEL_HEIGHT_PX);
  return [x - width / 2, y - LABEL_HEIGHT_PX / 2, width, LABEL_HEIGHT_PX];
}

function listTexts({ name, group, mm }) {
  const tag = name ? getClassTag(name).text : `?${group ?? ""}`;
  const text = name ?? (mm?.standard_size ? `? ${mm.standard_size}` : tag);
  return [text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH - 1)}…` : text, tag];
}

/** Returns `part`, `center` and, unless it is a dot, `text` and `box` for each visible part, in stage pixels. */
export function layOutLabels(parts, { size, scale, convertToStage }) {
  const stageBox = [0, 0, ...size];
  const items = parts
    .map((part) => ({
      part,
      center: convertToStage(part.center),
      partBox: [...convertToStage(part.box.slice(0, 2)), part.box[2] * scale, part.box[3] * scale],
    }))
    .filter(({ partBox }) => computeIntersectionArea(partBox, stageBox));
  const labelBoxes = [];
  const isFree = (box) =>
    computeIntersectionArea(box, stageBox) > 0.99 * box[2] * box[3] &&
    !labelBoxes.some((other) => computeIntersectionArea(box, other));

  function findLabel(item) {
    const [, top, width, height] = item.partBox;
    if (Math.max(width, height) < MIN_LABELED_LENGTH_PX) return null;
    const coversOther = (box, getBox) =>
      items.some((other) => other !== item && computeIntersectionArea(box, getBox(other)));
    for (const text of listTexts(item.part)) {
      const inside = computeLabelBox(text, item.center);
      const fitsInside = inside[2] <= width && inside[2] * inside[3] <= MAX_COVERED_FRACTION * width * height;
      if (fitsInside && isFree(inside) && !coversOther(inside, ({ center }) => [center[0] - 4, center[1] - 4, 8, 8])) {
        return { text, box: inside };
      }
      const below = computeLabelBox(text, [item.center[0], top + height + LABEL_HEIGHT_PX / 2 + 1]);
      const margin = LABEL_HEIGHT_PX / 2; // a label that is as near to another part would be ambiguous
      const clearance = [below[0] - margin, below[1], below[2] + 2 * margin, below[3] + margin];
      if (isFree(below) && !coversOther(clearance, ({ partBox }) => partBox)) return { text, box: below };
    }
    return null;
  }

  const labeledItems = items.map((item) => {
    const label = findLabel(item);
    if (label) labelBoxes.push(label.box);
    return { ...item, ...label };
  });
  const isCrowd = items.length > MIN_CROWD_SIZE && labelBoxes.length < items.length / 2;
  return isCrowd ? items : labeledItems;
}
