// Toasts, questions and the progress of slow work.

import { signal } from "../vendor/libraries.js";

const TOAST_MS = { info: 2500, error: 12_000 };

export const toast = signal(null);
export const question = signal(null);
export const tasks = signal([]);

let toastTimer;

export function showToast(text, kind = "info") {
  toast.value = { text, kind };
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.value = null), TOAST_MS[kind]);
}

export const withErrorToast =
  (handler) =>
  async (...parameters) => {
    try {
      return await handler(...parameters);
    } catch (error) {
      if (error.name !== "AbortError") showToast(error.message, "error");
    }
  };

/** `choices` are [label, value]. Resolves to the chosen value, or to null if the user cancels. */
export async function askQuestion(text, choices) {
  const { promise, resolve } = Promise.withResolvers();
  question.value = { text, choices, resolve };
  return promise.finally(() => (question.value = null));
}

/** Shows a progress bar while `work` runs. `work` may call its argument to update `label` and `fraction`. */
export async function runTask(label, work, onCancel = null) {
  const task = signal({ label, fraction: undefined, onCancel });
  tasks.value = [...tasks.value, task];
  try {
    return await work((changes) => (task.value = { ...task.value, ...changes }));
  } finally {
    tasks.value = tasks.value.filter((other) => other !== task);
  }
}
