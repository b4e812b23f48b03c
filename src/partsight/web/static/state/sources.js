// The photos and videos that this tab counts. The server holds each photo; the tab keeps its file to upload it again.

import { createFormData, readJsonLines, requestJson, sendRequest } from "../api.js";
import { batch, computed, signal } from "../vendor/libraries.js";
import { cameraState, captureJpeg, pauseCamera, startCamera, stopCamera } from "./camera.js";
import { runTask, showToast } from "./feedback.js";
import { loadKitFile } from "./kit.js";
import { options } from "./options.js";
import { about, status } from "./server.js";
import { createStoredSignal } from "./signals.js";

const isKitList = (file) => /\.(csv|tsv|txt|xlsx?|ods)$/i.test(file.name);
const isVideo = (file) => file.type.startsWith("video/") || /\.(mp4|m4v|mov|mkv|webm|avi)$/i.test(file.name);

/** Each has `id`, `name` and `digest`. A video also has `total`, and the `revision` that it was counted with. */
export const savedSources = createStoredSignal("sources", []);
/** A still of the camera. It hides `savedSources`, so that inspecting a part never adds to their total. */
export const frozenFrame = signal(null);
export const currentSourceId = createStoredSignal("current-source", null);

export const isLive = computed(() => cameraState.value === "live");
export const sources = computed(() =>
  isLive.value ? [] : frozenFrame.value ? [frozenFrame.value] : savedSources.value,
);
export const photos = computed(() => sources.value.filter((source) => !source.total));
export const currentSource = computed(
  () => sources.value.find((source) => source.id === currentSourceId.value) ?? sources.value[0],
);

const filesById = new Map();

export const getImageUrl = (photo, size = "preview") => `/api/photos/${photo.id}/image?size=${size}`;

async function uploadPhoto(file) {
  const body = createFormData({ photo: file }, about.value.most_bytes);
  const photo = await requestJson("POST", "photos", { body, query: options.value });
  filesById.set(photo.id, file);
  return photo;
}

function countVideo(file) {
  const controller = new AbortController();
  const countParts = async (updateTask) => {
    const { revision } = status.value;
    const body = createFormData({ video: file }, about.value.most_video_bytes);
    const query = { assume_taught: options.value.assume_taught };
    const response = await sendRequest("POST", "videos", { body, query, signal: controller.signal });
    for await (const event of readJsonLines(response)) {
      if (event.detail) throw new Error(event.detail);
      const id = `${file.name}:${file.size}`;
      if ("total" in event) return { id, digest: id, name: file.name, total: event, revision };
      updateTask({ label: `Counting ${file.name}…`, fraction: event.progress });
    }
    throw new Error(`${file.name}: the server stopped before the end of the video`);
  };
  return runTask(`Uploading ${file.name}…`, countParts, () => controller.abort());
}

export function closeCamera() {
  batch(() => {
    stopCamera();
    frozenFrame.value = null;
  });
}

/** Adds `source` to `previousSources`, unless that would count its parts twice. */
function saveSource(source, previousSources) {
  const duplicate = previousSources.find(({ digest }) => digest === source.digest);
  if (duplicate) throw new Error(`${source.name}: is the same picture as ${duplicate.name}, so it is counted once`);
  if (previousSources.length >= about.value.most_photos) {
    throw new Error(`${source.name}: one total holds at most ${about.value.most_photos} photos`);
  }
  savedSources.value = [...previousSources, source];
}

/** Opens photos, videos and kit lists. Unless `append` is set, the first valid photo or video replaces the open ones. */
export async function openFiles(files, { append = false } = {}) {
  const problems = [];
  let openedCount = 0;
  const openFile = async (file) => {
    if (isKitList(file)) return loadKitFile(file);
    const source = await (isVideo(file) ? countVideo(file) : uploadPhoto(file));
    batch(() => {
      saveSource(source, append || openedCount ? savedSources.value : []);
      if (openedCount++) return;
      currentSourceId.value = source.id;
      closeCamera();
    });
  };
  await runTask("", async (updateTask) => {
    for (const [index, file] of files.entries()) {
      const position = files.length > 1 ? ` (${index + 1} of ${files.length})` : "";
      updateTask({ label: `Opening ${file.name}${position}…`, fraction: position ? index / files.length : undefined });
      await openFile(file).catch((error) => error.name === "AbortError" || problems.push(error.message));
    }
  });
  const openIds = new Set([...savedSources.value, frozenFrame.value].map((source) => source?.id));
  for (const id of filesById.keys()) if (!openIds.has(id)) filesById.delete(id);
  if (problems.length) throw new Error([...new Set(problems)].join("\n"));
}

export function removeSource({ id }) {
  savedSources.value = savedSources.value.filter((source) => source.id !== id);
}

export async function freezeCamera() {
  const file = captureJpeg();
  const photo = await runTask("Opening the frame…", () => uploadPhoto(file));
  batch(() => {
    frozenFrame.value = photo;
    if (isLive.value) pauseCamera();
  });
}

export async function showLiveView() {
  await startCamera();
  if (!savedSources.value.some(({ id }) => id === frozenFrame.value?.id)) filesById.delete(frozenFrame.value?.id);
  frozenFrame.value = null;
}

export function saveFrozenFrame() {
  saveSource(frozenFrame.value, savedSources.value);
  currentSourceId.value = frozenFrame.value.id;
  closeCamera();
}

/** Calls `send`. If the server has lost `requiredPhotos`, as after a restart, uploads them and calls it again. */
export async function sendWithPhotos(requiredPhotos, send) {
  try {
    return await send();
  } catch (error) {
    if (error.status !== 404) throw error;
    for (const photo of requiredPhotos) await restorePhoto(photo);
    return send();
  }
}

async function restorePhoto(photo) {
  if (filesById.has(photo.id)) return uploadPhoto(filesById.get(photo.id));
  await sendRequest("GET", `photos/${photo.id}`, { query: options.value }).catch((error) => {
    if (error.status !== 404) throw error;
    removeSource(photo); // the page was reloaded too, so the file is gone
    showToast(`The server no longer has ${photo.name}. Open it again; its corrections are kept.`, "error");
  });
}
