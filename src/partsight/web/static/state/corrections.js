// Corrections of the current photo. The server stores and applies them; the page only shows the new result.

import { formatCount } from "../format.js";
import { cameraState } from "./camera.js";
import { catalogParts, sendEdit, sendWithNameCheck } from "./catalog.js";
import { showToast, withErrorToast } from "./feedback.js";
import { options } from "./options.js";
import { currentScene, sceneLoader } from "./results.js";
import { clearSelection, listUnknownGroups, selection, selectParts } from "./selection.js";
import { currentSource, sendWithPhotos } from "./sources.js";
import { signal } from "../vendor/libraries.js";

/** True from a correction's request until its result is shown. Meanwhile the boxes on screen are outdated. */
export const isCorrecting = signal(false);

/** Resolves to the correction as it was stored, or to null if it was canceled. */
async function correctPhoto(correction) {
  if (isCorrecting.value) return null;
  const [photo, startSelection] = [currentSource.value, selection.value];
  const send = async (body) => {
    await sendWithPhotos([photo], () =>
      sendEdit("POST", `photos/${photo.id}/corrections`, { body, query: options.value }),
    );
    return body;
  };
  isCorrecting.value = true;
  try {
    const stored = await sendWithNameCheck(send, correction, (name) => [
      `“${correction.name}” resembles a name of the part “${name}”. Is it the same part?`,
      [
        [`Yes, use “${name}”`, { name }],
        ["No, it is another part", { allow_similar: true }],
      ],
    ]);
    await sceneLoader.waitUntilIdle();
    if (stored && selection.value === startSelection) clearSelection();
    return stored;
  } finally {
    isCorrecting.value = false;
  }
}

const createAction = (createCorrection, message) =>
  withErrorToast(async (...parameters) => (await correctPhoto(createCorrection(...parameters))) && showToast(message));
const getBoxes = (parts) => parts.map((part) => part.box);

export const removeParts = createAction((parts) => ({ action: "remove", boxes: getBoxes(parts) }), "Removed");
export const joinParts = createAction((parts) => ({ action: "join", boxes: getBoxes(parts) }), "Joined");
export const splitPart = createAction(({ box }, method) => ({ action: "split", box, ...method }), "Split");
export const addPart = createAction((box, name = null) => ({ action: "add", box, name }), "Added the part");
export const acceptCount = createAction(() => ({ action: "accept" }), "Accepted the count");
export const clearCorrections = createAction(() => ({ action: "clear" }), "Removed this photo's corrections");

/** After an unknown group is named in the inspector, the next one is selected. */
export const nameParts = withErrorToast(async (parts, name) => {
  const shouldAdvance = Boolean(selection.value) && !parts[0].name && cameraState.value !== "paused";
  const stored = await correctPhoto({ action: "name", boxes: getBoxes(parts), name });
  if (!stored) return;
  const twins = catalogParts.value.get(stored.name)?.same_as.join(" or ");
  if (twins)
    showToast(
      `In other photos, ${stored.name} cannot be told from ${twins}. If they are one part, merge them in Catalog.`,
      "error",
    );
  else showToast(`Named ${formatCount(parts.length, "part")} ${stored.name}`);
  const [nextGroup] = currentScene.value ? listUnknownGroups(currentScene.value) : [];
  if (shouldAdvance && nextGroup && !selection.value) selectParts(nextGroup);
});
