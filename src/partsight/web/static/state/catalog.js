// The catalog as the server last reported it, edits, and this tab's undo stack.

import { requestJson } from "../api.js";
import { compareNames } from "../format.js";
import { batch, computed, signal } from "../vendor/libraries.js";
import { askQuestion, runTask, showToast } from "./feedback.js";
import { canTeach, catalogKey, refreshStatus, status } from "./server.js";
import { createLoader, createStoredSignal } from "./signals.js";

/** The parts by name, in natural order. */
export const catalogParts = signal(new Map());
export const edits = signal([]);
export const pendingEditCount = signal(0);
const ownTokens = createStoredSignal("edit-tokens", []);

/** The latest edit of this tab that exists in the server's catalog. */
export const undoableEdit = computed(() => edits.value.find((edit) => ownTokens.value.includes(edit.token)));

export const catalogLoader = createLoader(
  () => catalogKey.value,
  async () => {
    const [parts, history] = await Promise.all([
      requestJson("GET", "parts"),
      canTeach.value ? requestJson("GET", "edits") : [],
    ]);
    parts.sort((first, second) => compareNames(first.name, second.name));
    batch(() => {
      catalogParts.value = new Map(parts.map((part) => [part.name, part]));
      edits.value = history;
    });
  },
);

export function recordEdit({ token }) {
  ownTokens.value = [...ownTokens.value, token];
}

/** Sends a request that changes the catalog, and resolves once the page shows the catalog's new state. */
export async function sendEdit(method, path, options = {}) {
  const headers = { "Catalog-Identity": status.value.identity };
  pendingEditCount.value += 1;
  try {
    const result = await runTask("Saving…", () => requestJson(method, path, { ...options, headers }));
    if (result.token) recordEdit(result);
    return result;
  } finally {
    // If this fails, the status arrives when the socket reconnects.
    await refreshStatus().then(catalogLoader.waitUntilIdle, () => {});
    pendingEditCount.value -= 1;
  }
}

/**
 * Calls `send` with `body`. If a name resembles an existing one, asks the user, and repeats with the changes to `body`
 * that they chose. `listChoices` maps the existing name to [label, changes]. Resolves to null if the user cancels.
 */
export async function sendWithNameCheck(send, body, listChoices) {
  try {
    return await send(body);
  } catch (error) {
    if (!error.existingName) throw error;
    const changes = await askQuestion(...listChoices(error.existingName));
    return changes && sendWithNameCheck(send, { ...body, ...changes }, listChoices);
  }
}

export async function undoEdit({ edit, token }) {
  const { summary } = await sendEdit("POST", `undo/${edit}`, { query: { token } });
  showToast(`Undid: ${summary}`);
}
