// The frame of the page: navigation, Undo, messages and dropped files.

import { CatalogPage } from "./catalog/page.js";
import { Button, Dialog } from "./controls.js";
import { CountPage } from "./count/page.js";
import { ShareButton } from "./share.js";
import { cameraState, stopCamera } from "./state/camera.js";
import { catalogLoader, catalogParts, pendingEditCount, undoableEdit, undoEdit } from "./state/catalog.js";
import { isCorrecting } from "./state/corrections.js";
import { question, tasks, toast, withErrorToast } from "./state/feedback.js";
import { isReportCurrent, reportLoader, sceneLoader } from "./state/results.js";
import { about, canTeach, isOnline } from "./state/server.js";
import { openFiles } from "./state/sources.js";
import { computed, effect, html, render, signal } from "./vendor/libraries.js";

const hash = signal(location.hash);
const isCatalogShown = computed(() => hash.value === "#catalog");
const isBusy = computed(
  () =>
    Boolean(tasks.value.length || pendingEditCount.value) ||
    isCorrecting.value ||
    !catalogLoader.isCurrent.value ||
    (cameraState.value !== "live" && !isReportCurrent.value),
);

function Header() {
  const edit = undoableEdit.value;
  return html`
    <header>
      <h1><img src="/static/icon.svg" alt="" width="26" height="26" /><span>partsight</span></h1>
      <nav aria-label="Pages">
        <a href="#count" aria-current=${isCatalogShown.value ? undefined : "page"}>Count</a>
        <a href="#catalog" aria-current=${isCatalogShown.value ? "page" : undefined}>Catalog</a>
      </nav>
      ${canTeach.value && about.value.needs_token && html`<${ShareButton} />`}
      ${
        canTeach.value &&
        html`<${Button}
          id="undo"
          title=${edit?.summary}
          disabled=${!edit || pendingEditCount.value > 0}
          onClick=${() => undoEdit(edit)}
          >Undo<//
        >`
      }
    </header>
  `;
}

function ConnectionBanner() {
  const advice = about.value.needs_token
    ? "If partsight was restarted, scan the QR code again."
    : "Is partsight serve still running? Your photos and corrections are kept.";
  const error = [catalogLoader, sceneLoader, reportLoader].find((loader) => loader.error.value)?.error.value;
  const text = isOnline.value ? error && `The page is out of date: ${error.message}` : `No connection. ${advice}`;
  return text && html`<p id="connection" role="alert">${text}</p>`;
}

function Progress() {
  const task = tasks.value.at(-1)?.value;
  if (!isBusy.value || question.value || !isOnline.value) return null;
  const label = task?.label ?? "Updating…";
  return html`
    <div id="progress" class="row" role="status">
      <span>${label}</span>
      <progress key=${task?.fraction === undefined} aria-label=${label} value=${task?.fraction} />
      ${task?.onCancel && html`<${Button} class="text-button" onClick=${task.onCancel}>Cancel<//>`}
    </div>
  `;
}

function Toast() {
  const { text, kind } = toast.value ?? {};
  return html`
    <div id="toast" class="row ${kind}" role="alert" hidden=${!text}>
      <span>${text}</span>
      ${kind === "error" && html`<${Button} class="text-button" aria-label="Dismiss" onClick=${() => (toast.value = null)}>✕<//>`}
    </div>
  `;
}

function Question() {
  if (!question.value) return null;
  const { text, choices, resolve } = question.value;
  return html`
    <${Dialog} key=${text} title=${text} onClose=${() => resolve(null)}>
      <div class="row wrap">
        ${choices.map(([label, value], index) => html`<${Button} class=${index ? "" : "primary"} onClick=${() => resolve(value)}>${label}<//>`)}
      </div>
    <//>
  `;
}

const NameList = () =>
  html`<datalist id="names">${[...catalogParts.value.keys()].map((name) => html`<option value=${name} />`)}</datalist>`;

const App = () => html`
  <${Header} />
  <${ConnectionBanner} />
  <${isCatalogShown.value ? CatalogPage : CountPage} />
  <div id="messages"><${Toast} /><${Progress} /></div>
  <${Question} />
  <${NameList} />
`;

addEventListener("hashchange", () => {
  hash.value = location.hash;
  if (isCatalogShown.value) stopCamera();
});
addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
addEventListener(
  "drop",
  withErrorToast((event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    location.hash = "count";
    return openFiles([...event.dataTransfer.files]);
  }),
);
render(html`<${App} />`, document.body);
effect(() => void (document.body.dataset.busy = isBusy.value));
