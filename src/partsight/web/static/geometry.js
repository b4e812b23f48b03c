// A box is [x, y, width, height], and a point is [x, y].

export function computeIntersectionArea([x1, y1, width1, height1], [x2, y2, width2, height2]) {
  const width = Math.min(x1 + width1, x2 + width2) - Math.max(x1, x2);
  const height = Math.min(y1 + height1, y2 + height2) - Math.max(y1, y2);
  return width > 0 && height > 0 ? width * height : 0;
}

const computeArea = (box) => box[2] * box[3];

function computeIou(first, second) {
  const intersection = computeIntersectionArea(first, second);
  return intersection && intersection / (computeArea(first) + computeArea(second) - intersection);
}

/** Returns the item with the lowest `getCost`, if that is below `maxCost`. */
function findMinimum(items, getCost, maxCost = Infinity) {
  let best;
  for (const item of items) {
    const cost = getCost(item);
    if (cost < maxCost) [best, maxCost] = [item, cost];
  }
  return best;
}

/** Returns the part that had `box` in an earlier result. Boxes shift slightly when the catalog changes. */
export const findPartByBox = (parts, box) => findMinimum(parts, (part) => 1 - computeIou(part.box, box), 0.3);

function isInsidePolygon([x, y], polygon) {
  const crossings = polygon.filter(([x1, y1], index) => {
    const [x2, y2] = polygon.at(index - 1);
    return y1 > y !== y2 > y && x < x1 + ((x2 - x1) * (y - y1)) / (y2 - y1);
  });
  return crossings.length % 2 === 1;
}

/** Returns the smallest part that contains `point`, or else the nearest within `maxDistance`. */
export function findPartAt(parts, point, maxDistance) {
  const computeDistance = ([x, y]) => Math.hypot(x - point[0], y - point[1]);
  const containing = parts.filter((part) => isInsidePolygon(point, part.outline));
  return (
    findMinimum(containing, (part) => computeArea(part.box)) ??
    findMinimum(parts, (part) => Math.min(...[part.center, ...part.outline].map(computeDistance)), maxDistance)
  );
}

export const convertSegmentToBox = ([x1, y1, x2, y2]) => [
  Math.min(x1, x2),
  Math.min(y1, y2),
  Math.abs(x2 - x1),
  Math.abs(y2 - y1),
];

export const getCorners = ([x, y, width, height]) => [
  [x, y],
  [x + width, y],
  [x + width, y + height],
  [x, y + height],
];
