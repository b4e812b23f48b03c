// The buttons below the picture, and the thumbnails of the photos that add up to the total.

import { Button, FileButton } from "../controls.js";
import { cameraState } from "../state/camera.js";
import { currentScene, listVideoWarnings, scenes } from "../state/results.js";
import { toggleTool, tool } from "../state/selection.js";
import { canTeach } from "../state/server.js";
import {
  closeCamera,
  currentSource,
  currentSourceId,
  freezeCamera,
  frozenFrame,
  getImageUrl,
  isLive,
  openFiles,
  removeSource,
  saveFrozenFrame,
  showLiveView,
  sources,
} from "../state/sources.js";
import { html } from "../vendor/libraries.js";
import { isOverlayShown } from "./stage.js";

const FILE_TYPES = "image/*,video/*,.heic,.heif,.mkv";

function CameraButtons() {
  if (isLive.value) {
    return html`<${Button} class="primary" onClick=${freezeCamera}>Freeze<//
      ><${Button} onClick=${closeCamera}>Stop<//>`;
  }
  const labels = { off: "Camera", paused: "Back to live", ended: "Restart camera" };
  return html`<${Button} class=${sources.value.length && !frozenFrame.value ? "" : "primary"} onClick=${showLiveView}
    >${labels[cameraState.value]}<//
  >`;
}

export const Toolbar = () => html`
  <div id="toolbar" class="row">
    <${CameraButtons} />
    <${FileButton} id="photo-files" accept=${FILE_TYPES} multiple onFiles=${(files) => openFiles(files)}>Photos…<//>
    ${
      canTeach.value &&
      currentScene.value &&
      !isLive.value &&
      html`<${Button} aria-pressed=${tool.value === "add"} onClick=${() => toggleTool("add")}>Add part<//>`
    }
    ${
      currentScene.value &&
      html`<label class="check switch">
        <input
          type="checkbox"
          role="switch"
          checked=${isOverlayShown.value}
          onChange=${({ target }) => (isOverlayShown.value = target.checked)}
        />
        Overlay
      </label>`
    }
  </div>
`;

function Thumbnail({ source }) {
  const scene = scenes.value.get(source.id);
  const warnings = source.total ? listVideoWarnings(source) : scene?.warnings;
  return html`
    <li>
      <${Button}
        class="thumbnail"
        aria-label="Show ${source.name}"
        title=${source.name}
        aria-current=${source === currentSource.value}
        onClick=${() => (currentSourceId.value = source.id)}
      >
        ${source.total ? html`<span>Video</span>` : scene && html`<img src=${getImageUrl(source, "thumbnail")} alt="" />`}
        <b>${warnings?.length > 0 && "⚠ "}${source.total?.total ?? scene?.parts.length ?? "…"}</b>
      <//>
      <${Button} class="corner-button" aria-label="Remove ${source.name}" onClick=${() => removeSource(source)}>✕<//>
    </li>
  `;
}

export function Thumbnails() {
  if (frozenFrame.value && !isLive.value) {
    return html`<${Button} onClick=${saveFrozenFrame}>Keep this frame and add it to the total<//>`;
  }
  if (!sources.value.length) return null;
  return html`
    <ul id="thumbnails" aria-label="Photos in the total">
      ${sources.value.map((source) => html`<${Thumbnail} key=${source.id} source=${source} />`)}
      <li>
        <${FileButton}
          id="more-files"
          class="thumbnail"
          accept=${FILE_TYPES}
          multiple
          aria-label="Add photos to the total"
          onFiles=${(files) => openFiles(files, { append: true })}
          >+ Add<//
        >
      </li>
    </ul>
  `;
}
