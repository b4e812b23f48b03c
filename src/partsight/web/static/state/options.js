// This tab's settings for every photo, named as in the API.

import { createStoredSignal } from "./signals.js";

export const options = createStoredSignal("options", { assume_taught: false, bar_length_mm: 100 });

export function updateOptions(changes) {
  options.value = { ...options.value, ...changes };
}
