// The selected parts and the active tool. A selection holds boxes, so that it outlives a new result.

import { requestJson } from "../api.js";
import { findPartByBox } from "../geometry.js";
import { batch, computed, signal } from "../vendor/libraries.js";
import { withErrorToast } from "./feedback.js";
import { options } from "./options.js";
import { currentScene } from "./results.js";
import { canTeach } from "./server.js";
import { currentSource, sendWithPhotos } from "./sources.js";

const DOUBTFUL_CONFIDENCE = 0.7;

/** `boxes[0]` is the part that the inspector shows. With `isNew`, it is a drawn box that is no part yet. */
export const selection = signal(null);
/** The boxes of the part that was tapped, and of those that resemble it. */
const similarBoxes = signal([]);
/** null, "pick", "join", "add", "cut" or "area". */
export const tool = signal(null);
export const typedName = signal("");

const findParts = (boxes) => [
  ...new Set(boxes.flatMap((box) => findPartByBox(currentScene.value?.parts ?? [], box) ?? [])),
];

export const selectedParts = computed(() =>
  selection.value && !selection.value.isNew ? findParts(selection.value.boxes) : [],
);
export const similarParts = computed(() => findParts(similarBoxes.value));

export const isDoubtful = (part) => Boolean(part.name) && !part.corrected && part.confidence < DOUBTFUL_CONFIDENCE;

/** Returns the unknown parts of `scene` by group, the largest group first. */
export const listUnknownGroups = (scene) =>
  [
    ...Map.groupBy(
      scene.parts.filter((part) => !part.name),
      (part) => part.group,
    ).values(),
  ].sort((first, second) => second.length - first.length);

function setSelection(value, similar = []) {
  batch(() => ([selection.value, similarBoxes.value, tool.value, typedName.value] = [value, similar, null, ""]));
}

export const clearSelection = () => setSelection(null);
export const selectNewBox = (box) => setSelection({ boxes: [box], isNew: true });

export function selectParts(parts) {
  const boxes = parts.map((part) => part.box);
  setSelection({ boxes }, boxes);
}

const loadSimilarBoxes = withErrorToast(async ({ box }) => {
  const photo = currentSource.value;
  const send = () => requestJson("POST", `photos/${photo.id}/similar`, { body: { box }, query: options.value });
  const boxes = await sendWithPhotos([photo], send);
  if (selection.value?.boxes[0] === box) similarBoxes.value = [box, ...boxes];
});

/** Selects an unknown part with its group. A named part is selected alone, since one wrong name implies no other. */
export function selectPart(part) {
  const group = currentScene.value.parts.filter((other) => !part.name && !other.name && other.group === part.group);
  selectParts([...new Set([part, ...group])]);
  if (part.name && canTeach.value) loadSimilarBoxes(part);
}

export function togglePart(part) {
  const parts = selectedParts.value;
  const toggled = parts.includes(part) ? parts.filter((other) => other !== part) : [...parts, part];
  if (toggled.length) selection.value = { boxes: toggled.map(({ box }) => box) };
}

export function includeSimilarParts(isIncluded) {
  selection.value = { boxes: [selection.value.boxes[0], ...(isIncluded ? similarBoxes.value : [])] };
}

export function toggleTool(name) {
  if (["add", "area"].includes(name) && tool.value !== name) clearSelection();
  tool.value = tool.value === name ? null : name;
}

computed(() => currentSource.value?.id).subscribe(clearSelection);
