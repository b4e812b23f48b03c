// The server's results for the open sources: a scene for each photo, and one report for all of them.

import { requestJson } from "../api.js";
import { computed, signal } from "../vendor/libraries.js";
import { liveScene } from "./camera.js";
import { kit } from "./kit.js";
import { options } from "./options.js";
import { catalogKey, status } from "./server.js";
import { createLoader, createStoredSignal } from "./signals.js";
import { currentSource, isLive, photos, sendWithPhotos, sources } from "./sources.js";

/** The scene of each photo, by its id. */
export const scenes = signal(new Map());
export const report = signal(null);
/** The compartments that the user drew, by the photo's digest. */
const areasByDigest = createStoredSignal("areas", {});

export const currentScene = computed(() =>
  isLive.value ? liveScene.value : scenes.value.get(currentSource.value?.id),
);
export const currentAreas = computed(() => areasByDigest.value[currentSource.value?.digest] ?? []);
export const hasView = computed(() => Boolean(sources.value.length || (isLive.value && liveScene.value)));

export function setAreas(areas) {
  areasByDigest.value = { ...areasByDigest.value, [currentSource.value.digest]: areas };
}

export function listVideoWarnings({ total, revision }) {
  const isOutdated = revision !== status.value.revision;
  return [...total.warnings, ...(isOutdated ? ["It was counted before the catalog changed. Open it again."] : [])];
}

const sceneKey = computed(() => JSON.stringify([catalogKey.value, options.value]));

export const sceneLoader = createLoader(
  () => [sceneKey.value, photos.value],
  async (isOutdated) => {
    const key = sceneKey.value;
    const currentFirst = new Set([...photos.value.filter((photo) => photo === currentSource.value), ...photos.value]);
    for (const photo of currentFirst) {
      if (isOutdated()) return;
      if (scenes.value.get(photo.id)?.key === key) continue;
      const loadScene = () => isOutdated() || requestJson("GET", `photos/${photo.id}`, { query: options.value });
      const scene = await sendWithPhotos([photo], loadScene);
      if (isOutdated()) return;
      const openScenes = [...scenes.value].filter(([id]) => photos.value.some((other) => other.id === id));
      scenes.value = new Map([...openScenes, [photo.id, { ...scene, key }]]);
    }
  },
);

const countRequest = computed(() => ({
  photos: photos.value.map(({ id, digest }) => ({ id, areas: areasByDigest.value[digest] ?? [] })),
  subtotals:
    isLive.value && liveScene.value
      ? [liveScene.value.in_view]
      : sources.value
          .filter((source) => source.total)
          .map((source) => ({ ...source.total, name: source.name, warnings: listVideoWarnings(source) })),
  options: options.value,
  kit: kit.value && { quantities: kit.value.quantities, by_region: kit.value.by_region },
}));

export const reportLoader = createLoader(
  () => [catalogKey.value, hasView.value, countRequest.value],
  async (isOutdated) => {
    await sceneLoader.waitUntilIdle();
    if (isOutdated()) return;
    const body = countRequest.value;
    const loadReport = () => requestJson("POST", "count", { body });
    report.value = hasView.value ? await sendWithPhotos(photos.value, loadReport) : null;
  },
);

export const isReportCurrent = computed(() => sceneLoader.isCurrent.value && reportLoader.isCurrent.value);
