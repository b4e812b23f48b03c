// The server's settings, and the status that it pushes.

import { openSocket, requestJson } from "../api.js";
import { computed, signal } from "../vendor/libraries.js";

const RETRY_MS = 1000;
const HEARTBEAT_TIMEOUT_MS = 25_000;

export const about = signal(null);
export const status = signal(null);
export const isOnline = signal(true);
export const canTeach = computed(() => about.value?.role === "teach");
const connectionCount = signal(0);

/** Changes with the catalog, and with each connection, since the server may have restarted with other settings. */
export const catalogKey = computed(
  () => `${connectionCount.value}:${status.value?.identity}:${status.value?.revision}`,
);

export async function refreshStatus() {
  status.value = await requestJson("GET", "status");
}

/** Resolves when the socket closes or its heartbeat stops. */
function receiveStatus() {
  const { promise, resolve } = Promise.withResolvers();
  const socket = openSocket("events");
  let timer = setTimeout(resolve, HEARTBEAT_TIMEOUT_MS);
  socket.onclose = resolve;
  socket.onmessage = ({ data }) => {
    status.value = JSON.parse(data);
    clearTimeout(timer);
    timer = setTimeout(resolve, HEARTBEAT_TIMEOUT_MS);
  };
  return promise.then(() => socket.close());
}

/** Resolves once `about` and `status` are known, and from then on reconnects whenever needed. */
function connectToServer() {
  const { promise, resolve } = Promise.withResolvers();
  const connect = async () => {
    try {
      [about.value] = await Promise.all([requestJson("GET", "about"), refreshStatus()]);
      connectionCount.value += 1;
      isOnline.value = true;
      resolve();
      await receiveStatus();
    } catch {
      // `isOnline` reports the failure.
    }
    isOnline.value = false;
    setTimeout(connect, RETRY_MS);
  };
  connect();
  return promise;
}

await connectToServer();
