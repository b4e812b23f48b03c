// Signals that outlive a reload, and signals that follow the server.

import { computed, effect, signal, untracked } from "../vendor/libraries.js";

const RETRY_MS = 2000;

/** Returns a signal that is kept in this tab's session storage. */
export function createStoredSignal(key, initialValue) {
  const stored = signal(JSON.parse(sessionStorage.getItem(`partsight:${key}`)) ?? initialValue);
  effect(() => sessionStorage.setItem(`partsight:${key}`, JSON.stringify(stored.value)));
  return stored;
}

/**
 * Calls `load` whenever `getKey` changes, one call at a time, and again after a failure. `load` receives a function
 * that tells whether the key has changed meanwhile, in which case it may return early.
 *
 * Returns the signals `isCurrent` and `error`, and `waitUntilIdle`.
 */
export function createLoader(getKey, load) {
  const key = computed(() => JSON.stringify(getKey()));
  const [loadedKey, error] = [signal(null), signal(null)];
  let running = null;

  async function loadUntilCurrent() {
    while (loadedKey.value !== key.value) {
      const startKey = key.value;
      let isOutdated = false;
      const unsubscribe = key.subscribe((value) => (isOutdated ||= value !== startKey));
      loadedKey.value = null;
      await load(() => isOutdated).finally(unsubscribe);
      error.value = null;
      if (!isOutdated) loadedKey.value = startKey;
    }
    running = null;
  }

  function startLoading() {
    running ??= Promise.resolve()
      .then(loadUntilCurrent)
      .catch((cause) => {
        [running, error.value] = [null, cause];
        setTimeout(startLoading, RETRY_MS);
      });
    return running;
  }

  effect(() => key.value && void untracked(startLoading));
  return { isCurrent: computed(() => loadedKey.value === key.value), error, waitUntilIdle: startLoading };
}
