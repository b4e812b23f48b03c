// The details of the selected parts, and their corrections.

import { Button, ExternalLink, Form } from "../controls.js";
import { formatCount, formatSize, normalizeName } from "../format.js";
import { catalogParts } from "../state/catalog.js";
import { addPart, isCorrecting, joinParts, nameParts, removeParts, splitPart } from "../state/corrections.js";
import { currentScene } from "../state/results.js";
import {
  clearSelection,
  includeSimilarParts,
  selectedParts,
  selection,
  similarParts,
  togglePart,
  toggleTool,
  tool,
  typedName,
} from "../state/selection.js";
import { canTeach } from "../state/server.js";
import { html, useLayoutEffect, useRef } from "../vendor/libraries.js";
import { Crop, NameButtons, rankNames } from "./suggestions.js";

const MAX_SUGGESTIONS = 12;
const MAX_SIMILAR_CROPS = 40;

function Details({ part }) {
  const info = catalogParts.value.get(part.name);
  const details = {
    About: info?.description,
    Link: info?.link && html`<${ExternalLink} url=${info.link} />`,
    Size: part.mm ? formatSize(part.mm) : `${part.box[2]} × ${part.box[3]} pixels`,
    "Standard size": part.mm?.standard_size,
    Confidence: part.corrected ? "corrected by hand" : part.name && `${Math.round(part.confidence * 100)}%`,
    "Could be": part.candidates.join(" or "),
  };
  const rows = Object.entries(details).filter(([, value]) => value);
  return html`<dl>
    ${rows.map(
      ([term, value]) =>
        html`<dt>${term}</dt>
          <dd>${value}</dd>`,
    )}
  </dl>`;
}

function NameForm({ parts }) {
  const input = useRef(null);
  const { boxes, isNew } = selection.value;
  // On a touch screen, the keyboard would hide the selection before the user has seen it.
  const shouldFocus = !parts[0]?.name && matchMedia("(pointer: fine)").matches && tool.peek() !== "pick";
  useLayoutEffect(() => void (shouldFocus && input.current.focus({ preventScroll: true })), [boxes[0]]);
  const submitName = (name) => (isNew ? addPart(boxes[0], name || null) : name && nameParts(parts, name));
  const namesInPhoto = currentScene.value.parts.flatMap((part) => part.name ?? []);
  const names = [...new Set([...rankNames(parts), ...namesInPhoto])].slice(0, MAX_SUGGESTIONS);
  const label = parts[0]?.name ? "The right name" : "What is it called?";
  return html`
    <${Form} class="row" onSubmit=${() => submitName(normalizeName(typedName.value))}>
      <input
        id="name"
        ref=${input}
        value=${typedName.value}
        onInput=${({ target }) => (typedName.value = target.value)}
        aria-label=${label}
        placeholder=${label}
        list="names"
        maxlength="200"
        required=${!isNew}
        autocomplete="off"
        autocapitalize="off"
        enterkeyhint="done"
      />
      <button class="primary" disabled=${isCorrecting.value}>${isNew ? "Add" : "Teach"}</button>
    <//>
    <${NameButtons} names=${names} onChoose=${submitName} />
  `;
}

function SimilarParts({ parts }) {
  const similar = similarParts.value;
  if (similar.length < 2) return null;
  const renderPart = (part) => html`
    <${Button} aria-label="Select this part" aria-pressed=${parts.includes(part)} onClick=${() => togglePart(part)}>
      <${Crop} box=${part.box} />
    <//>
  `;
  return html`
    <div id="similar" class="row">
      <label class="check">
        <input
          type="checkbox"
          checked=${parts.length > 1}
          onChange=${({ target }) => includeSimilarParts(target.checked)}
        />
        Similar
      </label>
      <div class="row">${similar.slice(0, MAX_SIMILAR_CROPS).map(renderPart)}</div>
    </div>
  `;
}

function Corrections({ parts }) {
  const renderTool = (name, label) =>
    html`<${Button} class="chip" aria-pressed=${tool.value === name} onClick=${() => toggleTool(name)}>${label}<//>`;
  const renderAction = (label, onClick) =>
    html`<${Button} class="chip" disabled=${isCorrecting.value} onClick=${onClick}>${label}<//>`;
  const isPicking = tool.value === "pick";
  return html`
    <div class="row wrap actions">
      ${renderAction(parts.length > 1 ? `Remove ${parts.length}` : "Remove", () => removeParts(parts))}
      ${renderAction("Split in 2", () => splitPart(parts[0], { count: 2 }))} ${renderTool("cut", "Cut…")}
      ${isPicking && parts.length > 1 ? renderAction(`Join ${parts.length}`, () => joinParts(parts)) : renderTool("join", "Join…")}
      ${renderTool("pick", "Select…")}
    </div>
  `;
}

export function Inspector() {
  const parts = selectedParts.value;
  const [part] = parts;
  if (!part && !selection.value?.isNew) return null;
  const isUniform = parts.every(({ name }) => name === part.name);
  const title = part ? (isUniform ? (part.name ?? "Unknown") : "Several kinds") : "A missed part";
  return html`
    <section id="inspector" class="card" aria-label="Selected parts">
      <div class="row">
        <${Crop} box=${part?.box ?? selection.value.boxes[0]} outline=${part?.outline} />
        <h2 class="name">${title}${parts.length > 1 && ` × ${parts.length}`}</h2>
        <${Button} class="text-button" aria-label="Close" onClick=${clearSelection}>✕<//>
      </div>
      ${canTeach.value && html`<${SimilarParts} parts=${parts} /><${NameForm} parts=${parts} />${part && html`<${Corrections} parts=${parts} />`}`}
      ${part && html`<${Details} part=${part} />`}
    </section>
  `;
}
