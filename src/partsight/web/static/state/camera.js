// The live camera. A frame is sent only after the reply to the previous one, so a slow link builds no backlog.

import { openSocket } from "../api.js";
import { batch, signal } from "../vendor/libraries.js";
import { showToast } from "./feedback.js";
import { options } from "./options.js";

const FRAME_SIDE_PX = 960;
const RETRY_MS = 1000;
const ERROR_MESSAGES = {
  NotAllowedError: "The camera was refused. Allow it in the browser's settings for this site, or use a photo.",
  NotFoundError: "No camera was found. Use a photo instead.",
  NotReadableError: "Another program is using the camera.",
};

/** "off", "live", "paused", or "ended" if the device stopped. */
export const cameraState = signal("off");
export const liveScene = signal(null);
export const liveProblem = signal(null);
export const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });

let currentSocket = null;

function setLiveResult(scene, problem = null) {
  batch(() => ([liveScene.value, liveProblem.value] = [scene, problem]));
}

/** Returns the current frame as a JPEG file with sides of at most `maxSide` pixels. */
export function captureJpeg(maxSide = Infinity, quality = 0.95) {
  const { videoWidth, videoHeight } = video;
  const scale = Math.min(maxSide / Math.max(videoWidth, videoHeight), 1);
  const canvas = document.createElement("canvas");
  Object.assign(canvas, { width: videoWidth * scale, height: videoHeight * scale });
  canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
  // toBlob waits for the page to be idle, which is rare while the overlay is redrawn.
  const encoded = atob(canvas.toDataURL("image/jpeg", quality).split(",")[1]);
  const bytes = new Uint8Array(encoded.length).map((_, index) => encoded.charCodeAt(index));
  return new File([bytes], "camera.jpg", { type: "image/jpeg" });
}

function disconnectSocket() {
  currentSocket?.close();
  currentSocket = null;
}

function connectSocket() {
  disconnectSocket();
  const socket = (currentSocket = openSocket(`live?${new URLSearchParams({ measure: true, ...options.value })}`));
  const isCurrent = () => currentSocket === socket;
  let hasNewFrame = false;
  let isReplyPending = true;
  const sendFrame = () => {
    if (isReplyPending || !hasNewFrame || socket.readyState !== WebSocket.OPEN) return;
    [isReplyPending, hasNewFrame] = [true, false];
    socket.send(captureJpeg(FRAME_SIDE_PX, 0.85));
  };
  const handleFrame = () => {
    if (!isCurrent()) return;
    video.requestVideoFrameCallback(handleFrame);
    hasNewFrame = true;
    sendFrame();
  };
  socket.onopen = () => {
    isReplyPending = false;
    handleFrame();
  };
  socket.onmessage = ({ data }) => {
    isReplyPending = false;
    sendFrame();
    const result = JSON.parse(data);
    if (isCurrent()) setLiveResult(result.detail ? null : result, result.detail);
  };
  socket.onclose = () => {
    if (!isCurrent()) return;
    setLiveResult(null, "The server is unreachable or busy. Reconnecting…");
    setTimeout(() => isCurrent() && connectSocket(), RETRY_MS);
  };
}

async function openStream() {
  if (!navigator.mediaDevices) throw new Error("A live camera needs HTTPS: start partsight serve with --lan.");
  const constraints = { facingMode: "environment", width: { ideal: 1920 }, height: { ideal: 1440 } };
  const stream = await navigator.mediaDevices.getUserMedia({ video: constraints }).catch((error) => {
    throw new Error(ERROR_MESSAGES[error.name] ?? `The camera cannot start (${error.message}).`);
  });
  const [track] = stream.getVideoTracks();
  track.onended = () => {
    stopCamera("ended");
    showToast("The camera stopped. Check it, and press Restart camera.", "error");
  };
  track.onmute = () => setLiveResult(null, "The camera sends no pictures. Another program may be using it.");
  return stream;
}

export async function startCamera() {
  video.srcObject ??= await openStream();
  await video.play();
  setLiveResult(null);
  cameraState.value = "live";
  connectSocket();
}

export function pauseCamera() {
  disconnectSocket();
  video.pause();
  cameraState.value = "paused";
}

export function stopCamera(state = "off") {
  disconnectSocket();
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = null;
  setLiveResult(null);
  cameraState.value = state;
}

options.subscribe(() => currentSocket && connectSocket());
