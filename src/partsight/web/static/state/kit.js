// This tab's kit list.

import { createFormData, requestJson } from "../api.js";
import { signal } from "../vendor/libraries.js";
import { runTask } from "./feedback.js";
import { about } from "./server.js";
import { createStoredSignal } from "./signals.js";

export const kit = createStoredSignal("kit", null);
export const refusedList = signal(null);

/** Describes which columns of a list were read, and which of its lines were merged or skipped. */
const formatReport = ({ columns, merged, skipped }) => [
  ...columns.map(({ name, quantity }) => `Names from “${name}”, quantities from “${quantity}”.`),
  ...merged.map(({ name, lines }) => `Lines ${lines.join(", ")} are added up as ${name}.`),
  ...skipped.map(({ line, reason }) => `Line ${line} is left out: ${reason}.`),
];

export function clearKit() {
  [kit.value, refusedList.value] = [null, null];
}

async function replaceKit(name, readList, file = null) {
  clearKit(); // a refused list must not leave the previous list's verdict on screen
  try {
    kit.value = { name, by_region: {}, notes: [], ...(await runTask(`Reading ${name}…`, readList)) };
  } catch (error) {
    refusedList.value = { file, message: error.message };
    throw error;
  }
}

/** `columns` may hold `name_column`, `quantity_column` and `sheet`. */
export function loadKitFile(file, columns = {}) {
  const readList = async () => {
    const body = createFormData({ file, report: true, by_region: true, ...columns }, about.value.most_bytes);
    const report = await requestJson("POST", "kit/list", { body });
    return { quantities: report.quantities, by_region: report.by_region, notes: formatReport(report) };
  };
  return replaceKit(file.name, readList, file);
}

export const loadInvenTreeBom = ({ id, name }) =>
  replaceKit(name, async () => ({ quantities: await requestJson("GET", `inventree/boms/${id}`) }));
