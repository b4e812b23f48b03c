// The total that stays in view, and the list of counts with its warnings.

import { sendRequest } from "../api.js";
import { Badge, Button, Warning } from "../controls.js";
import { compareNames, formatCount } from "../format.js";
import { StockButton } from "../inventree.js";
import { catalogParts } from "../state/catalog.js";
import { acceptCount, clearCorrections, isCorrecting } from "../state/corrections.js";
import { currentScene, hasView, isReportCurrent, report } from "../state/results.js";
import { selectParts } from "../state/selection.js";
import { canTeach } from "../state/server.js";
import { isLive, sources } from "../state/sources.js";
import { html } from "../vendor/libraries.js";
import { KitVerdict } from "./kit.js";

export function downloadBlob(blob, fileName) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function downloadCsv() {
  const response = await sendRequest("POST", "counts.csv", { body: report.value.total });
  downloadBlob(await response.blob(), "counts.csv");
}

export const sortEntries = (counts) => Object.entries(counts).sort(([first], [second]) => compareNames(first, second));

export function Summary() {
  const total = hasView.value && report.value?.total;
  const outsideCount = currentScene.value?.outside_boxes?.length;
  const notes = total && [
    sources.value.length > 1 && `in ${sources.value.length} files`,
    total.unknown > 0 && total.unknown < total.total && `${total.unknown} unknown`,
    outsideCount > 0 && `${outsideCount} outside`,
  ];
  return html`
    <section id="summary" class=${isReportCurrent.value || isLive.value ? "" : "outdated"} role="status">
      <h2 id="total">${total ? formatCount(total.total, "part") : hasView.value ? "Counting…" : "Nothing in view"}</h2>
      <span>${notes && notes.filter(Boolean).join(" · ")}</span>
      ${total?.warnings?.length > 0 && html`<${Button} class="text-button alert" onClick=${() => document.getElementById("counts").scrollIntoView()}>⚠ In doubt<//>`}
      <${KitVerdict} />
    </section>
  `;
}

function CountRow({ name, count }) {
  const parts = isLive.value ? [] : (currentScene.value?.parts.filter((part) => part.name === name) ?? []);
  return html`
    <li>
      <${Button} class="list-button" disabled=${!parts.length} onClick=${() => selectParts(parts)}>
        <${Badge} name=${name} />
        <span class="name"
          ><span>${name ?? "unknown"}</span><small>${catalogParts.value.get(name)?.description}</small></span
        >
        <b>${count}</b>
      <//>
    </li>
  `;
}

function PhotoStatus() {
  const scene = currentScene.value;
  if (!scene || isLive.value) return null;
  const outsideCount = scene.outside_boxes.length;
  const renderAction = (label, onClick, kind) =>
    canTeach.value && html`<${Button} class=${kind} disabled=${isCorrecting.value} onClick=${onClick}>${label}<//>`;
  return html`
    ${outsideCount > 0 && html`<${Warning}>Not counted: ${formatCount(outsideCount, "part")} outside the blue boundary.<//>`}
    ${scene.measuring_problem && html`<${Warning}>${scene.measuring_problem}<//>`}
    ${scene.warnings.length > 0 && renderAction("I have checked this photo: accept", acceptCount, "")}
    ${
      scene.corrected &&
      html`<div class="row space-between">
        <p class=${scene.accepted ? "success" : ""}>
          ${scene.accepted ? "✓ This photo's count was accepted." : "This photo has corrections."}
        </p>
        ${renderAction("Reset", clearCorrections, "text-button")}
      </div>`
    }
  `;
}

export function Counts() {
  if (!hasView.value || !report.value) return null;
  const { total, unknown_sizes: sizes } = report.value;
  const warnings = (sources.value.length === 1 && currentScene.value?.warnings) || total.warnings;
  const sizeTexts = sortEntries(sizes).map(([size, count]) => `${count} of ${size}`);
  return html`
    <section id="counts" class="card" aria-label="Counts">
      <div class="row wrap">
        <h2 class="name">Counts</h2>
        <${StockButton} />
        <${Button} class="text-button" disabled=${!isReportCurrent.value && !isLive.value} onClick=${downloadCsv}
          >Download CSV<//
        >
      </div>
      ${warnings.map((warning) => html`<${Warning}>${warning}<//>`)}
      <${PhotoStatus} />
      <ul class="list">
        ${sortEntries(total.counts).map(([name, count]) => html`<${CountRow} key=${name} name=${name} count=${count} />`)}
        ${total.unknown > 0 && html`<${CountRow} name=${null} count=${total.unknown} />`}
      </ul>
      ${sizeTexts.length > 0 && html`<p>Unknown parts by size: ${sizeTexts.join(", ")}.</p>`}
    </section>
  `;
}
