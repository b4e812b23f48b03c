// One part of the catalog, with its examples.

import { Button, ExternalLink, Form, Warning } from "../controls.js";
import { formatCount, normalizeName } from "../format.js";
import { catalogParts, pendingEditCount, sendEdit } from "../state/catalog.js";
import { showToast } from "../state/feedback.js";
import { canTeach, status } from "../state/server.js";
import { computed, html, useState } from "../vendor/libraries.js";
import { confirmMerge, Editor, findDraft, setDraft } from "./editor.js";

const INITIAL_EXAMPLE_COUNT = 8;

const catalogIdentity = computed(() => status.value.identity);

function Example({ part, id }) {
  const removeExample = () => sendEdit("DELETE", `examples/${id}`).then(() => showToast("Removed the example"));
  return html`
    <figure>
      <img
        loading="lazy"
        src="/api/examples/${id}?catalog=${catalogIdentity.value}"
        alt="Example ${id} of ${part.name}"
        width="72"
        height="72"
      />
      ${canTeach.value && html`<${Button} class="corner-button" aria-label="Remove example ${id}" onClick=${removeExample}>✕<//>`}
      ${part.odd_examples.includes(id) && html`<figcaption>⚠ odd</figcaption>`}
    </figure>
  `;
}

function Examples({ part }) {
  const [isExpanded, setExpanded] = useState(false);
  const ids = [...new Set([...part.odd_examples, ...part.examples])];
  const shownIds = isExpanded ? ids : ids.slice(0, INITIAL_EXAMPLE_COUNT);
  return html`
    <div class="examples">${shownIds.map((id) => html`<${Example} key=${id} part=${part} id=${id} />`)}</div>
    ${shownIds.length < ids.length && html`<${Button} class="text-button" onClick=${() => setExpanded(true)}>Show all ${ids.length}<//>`}
  `;
}

function MergeForm({ part, onClose }) {
  const mergePart = async ({ target }) => {
    const targetName = normalizeName(target);
    if (targetName === part.name || !catalogParts.value.has(targetName))
      throw new Error(`There is no other part called “${targetName}”.`);
    if (!(await confirmMerge(part.name, targetName))) return;
    await sendEdit("POST", "parts/rename", {
      body: { name: part.name, new_name: targetName, merge: true, revision: part.revision },
    });
    showToast(`Merged ${part.name} into ${targetName}`);
  };
  return html`
    <${Form} class="row" onSubmit=${mergePart}>
      <input
        name="target"
        list="names"
        required
        autocomplete="off"
        aria-label="Merge into"
        placeholder="Merge into"
        defaultValue=${part.same_as[0] ?? part.close_to[0] ?? ""}
      />
      <button class="primary">Merge</button>
      <${Button} class="text-button" onClick=${onClose}>Cancel<//>
    <//>
  `;
}

function Actions({ part }) {
  const [isMerging, setMerging] = useState(false);
  const { name, revision } = part;
  const deletePart = () =>
    sendEdit("DELETE", "parts", { query: { name, revision } }).then(() => showToast(`Deleted ${name}`));
  if (findDraft(name)) return html`<${Editor} part=${part} />`;
  if (isMerging) return html`<${MergeForm} part=${part} onClose=${() => setMerging(false)} />`;
  return html`
    <div class="row">
      <${Button} class="chip" onClick=${() => setDraft(name, {})}>Edit<//>
      <${Button} class="chip" onClick=${() => setMerging(true)}>Merge…<//>
      <${Button} class="chip" disabled=${pendingEditCount.value > 0} onClick=${deletePart}>Delete<//>
    </div>
  `;
}

export const PartCard = ({ part }) => html`
  <article class="card" aria-label=${part.name}>
    <div class="row">
      <h2 class="name">${part.name}</h2>
      <p>${formatCount(part.examples.length, "example")}</p>
    </div>
    <p class="description">${part.description}</p>
    <p><${ExternalLink} url=${part.link} /></p>
    ${part.aliases.length > 0 && html`<p>In a BOM: ${part.aliases.join("; ")}</p>`}
    ${part.height_mm !== null && html`<p>Height: ${part.height_mm} mm</p>`}
    ${part.same_as.length > 0 && html`<${Warning}>Cannot be told from ${part.same_as.join(", ")}. Teach what differs, or merge them.<//>`}
    ${part.close_to.length > 0 && html`<${Warning}>May be confused with ${part.close_to.join(", ")}. More examples help.<//>`}
    <${Examples} part=${part} />
    ${canTeach.value && html`<${Actions} part=${part} />`}
  </article>
`;
