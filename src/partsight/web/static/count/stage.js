// The photo or the live view with its overlay, and what a tap on it does.

import { Button } from "../controls.js";
import { formatCount } from "../format.js";
import { findPartAt } from "../geometry.js";
import { cameraState, liveProblem, video } from "../state/camera.js";
import { joinParts } from "../state/corrections.js";
import { withErrorToast } from "../state/feedback.js";
import { currentScene, sceneLoader } from "../state/results.js";
import { clearSelection, selectedParts, selection, selectPart, togglePart, tool } from "../state/selection.js";
import { canTeach } from "../state/server.js";
import { createStoredSignal } from "../state/signals.js";
import { currentSource, freezeCamera, getImageUrl, isLive, showLiveView } from "../state/sources.js";
import { html, useEffect, useLayoutEffect, useRef } from "../vendor/libraries.js";
import { isDrawingTool, useDrawing } from "./drawing.js";
import { Overlay } from "./overlay.js";
import { useViewport } from "./viewport.js";

const TAP_TOLERANCE_PX = 18;
const KEYBOARD_HINT = "Arrows move it, Shift and arrows resize it, and Enter ends.";
const HINTS = {
  add: "Drag a box around the part.",
  area: "Drag a box around the compartments.",
  cut: "Drag a line between the two parts.",
  join: "Tap the other piece.",
  pick: "Tap parts to select or deselect them.",
};

export const isOverlayShown = createStoredSignal("overlay", true);

function activatePart(part, event) {
  const [first] = selectedParts.value;
  if (tool.value === "join") return part && first && part !== first && joinParts([first, part]);
  if (tool.value === "pick" || (event.shiftKey && first && canTeach.value)) return part && togglePart(part);
  return part ? selectPart(part) : clearSelection();
}

/** Freezes the live view, and selects the part at `relativePoint`, which is in fractions of the frame. */
async function inspectLivePart(relativePoint) {
  await freezeCamera();
  await sceneLoader.waitUntilIdle();
  const { parts, width, height } = currentScene.value ?? {};
  const part = parts && findPartAt(parts, [relativePoint[0] * width, relativePoint[1] * height], width / 30);
  if (part) selectPart(part);
}

function LiveVideo({ style }) {
  const container = useRef(null);
  useLayoutEffect(() => {
    container.current.append(video);
    video.play().catch(() => {}); // rejected only if the camera is paused again first
  }, []);
  return html`<div id="picture" ref=${container} style=${style} />`;
}

function Placeholder() {
  const source = currentSource.value;
  const content =
    cameraState.value === "ended" && !source
      ? html`<h2>The camera stopped</h2>
          <p>It was unplugged, or another program took it.</p>
          <${Button} class="primary" onClick=${showLiveView}>Restart camera<//>`
      : source?.total
        ? html`<h2>${formatCount(source.total.total, "part")}</h2>
            <p>in the video ${source.name}. A part that leaves the view and returns counts once.</p>`
        : html`<img src="/static/icon.svg" alt="" width="64" height="64" />
            <h2>Show it some parts</h2>
            <p>
              Spread them out and look straight down. Start the camera, or take, choose or drop photos or a video.
            </p>`;
  return html`<div class="notice">${content}</div>`;
}

export function Stage() {
  const stage = useRef(null);
  const wasDrawing = useRef(false);
  const [scene, source] = [currentScene.value, currentSource.value];
  const hasPicture = isLive.value || (source && !source.total);
  const imageSize = scene ? [scene.width, scene.height] : [4, 3];
  const isDragReserved = (event) => isDrawingTool(tool.peek()) || Boolean(event.target.closest(".handle, button"));
  const viewport = useViewport(stage, imageSize, source?.id, isDragReserved);
  const { segment, handlers } = useDrawing(stage, viewport);

  const firstPart = selectedParts.value[0];
  useEffect(() => void (firstPart && viewport.revealPoint(firstPart.center)), [selection.value?.boxes[0]]);
  useEffect(() => {
    const handleKey = ({ key, target }) => {
      if (key !== "Escape" || target.closest("dialog")) return;
      if (tool.value) return void (tool.value = null);
      stage.current.querySelector(".part.selected")?.focus();
      clearSelection();
    };
    document.addEventListener("keydown", handleKey);
    return () => document.removeEventListener("keydown", handleKey);
  }, []);

  const handleClick = withErrorToast((event) => {
    if (!scene || wasDrawing.current || event.target.closest(".handle, button")) return;
    const point = viewport.getImagePoint(event);
    const part = findPartAt(scene.parts, point, TAP_TOLERANCE_PX / viewport.scale);
    if (!isLive.value) return activatePart(part, event);
    return part && inspectLivePart([point[0] / scene.width, point[1] / scene.height]);
  });
  const [left, top] = viewport.offset;
  const [width, height] = imageSize.map((side) => side * viewport.scale);
  const style = scene ? { left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${height}px` } : {};
  const hint = liveProblem.value && isLive.value ? liveProblem.value : HINTS[tool.value];
  return html`
    <section
      id="stage"
      ref=${stage}
      class=${isDrawingTool(tool.value) ? "drawing" : ""}
      tabindex="-1"
      aria-label="The view"
      onPointerDownCapture=${() => (wasDrawing.current = isDrawingTool(tool.value))}
      onClick=${handleClick}
      ...${handlers}
    >
      ${!hasPicture && html`<${Placeholder} />`} ${isLive.value && html`<${LiveVideo} style=${style} />`}
      ${hasPicture && source && html`<img id="picture" key=${source.id} src=${getImageUrl(source)} alt=${source.name} draggable=${false} style=${style} />`}
      ${
        scene &&
        html`
          <${Overlay}
            scene=${scene}
            viewport=${viewport}
            segment=${segment}
            isShown=${isOverlayShown.value}
            onActivate=${activatePart}
          />
          <div id="zoom-controls">
            <${Button} class="fine-pointer" aria-label="Zoom in" onClick=${() => viewport.zoomBy(2)}>+<//>
            ${viewport.isZoomed && html`<${Button} onClick=${viewport.resetZoom}>Fit<//>`}
          </div>
        `
      }
      ${hint && html`<p id="hint" role="status">${hint} ${isDrawingTool(tool.value) && html`<span class="fine-pointer">${KEYBOARD_HINT}</span>`}</p>`}
    </section>
  `;
}
