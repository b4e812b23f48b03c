// The Catalog page: search, the parts, tuning and the history.

import { Button } from "../controls.js";
import { formatCount } from "../format.js";
import { PullButton } from "../inventree.js";
import { catalogParts, edits, pendingEditCount, undoEdit } from "../state/catalog.js";
import { about, canTeach } from "../state/server.js";
import { createStoredSignal } from "../state/signals.js";
import { html, useState } from "../vendor/libraries.js";
import { drafts, OrphanedDrafts } from "./editor.js";
import { PartCard } from "./part-card.js";
import { Tuning } from "./tuning.js";

const PAGE_SIZE = 24;
const MAX_SHOWN_EDITS = 20;

const searchText = createStoredSignal("search", "");

function searchParts(text) {
  const words = text.normalize().toLowerCase().split(/\s+/);
  return [...catalogParts.value.values()].filter((part) => {
    const partText = [part.name, part.description, ...part.aliases].join(" ").toLowerCase();
    return words.every((word) => partText.includes(word));
  });
}

function History() {
  const renderEdit = (edit) => html`
    <li key=${edit.token}>
      <span class="name">${edit.summary}</span>
      <${Button}
        class="text-button"
        aria-label="Undo: ${edit.summary}"
        disabled=${pendingEditCount.value > 0}
        onClick=${() => undoEdit(edit)}
        >Undo<//
      >
    </li>
  `;
  return html`
    <details id="history" class="card">
      <summary>Recent edits, from every tab and the command line</summary>
      <ul class="list">
        ${edits.value.slice(0, MAX_SHOWN_EDITS).map(renderEdit)}
      </ul>
    </details>
  `;
}

export function CatalogPage() {
  const [shownCount, setShownCount] = useState(PAGE_SIZE);
  const partCount = catalogParts.value.size;
  const matches = searchParts(searchText.value);
  const shownParts = matches.filter(
    (part, index) => index < shownCount || drafts.value.some(({ name }) => name === part.name),
  );
  const handleSearch = ({ target }) => {
    searchText.value = target.value;
    setShownCount(PAGE_SIZE);
  };
  return html`
    <main id="catalog">
      <div class="row wrap">
        <h2 class="name">
          ${about.value.catalog}: ${partCount ? formatCount(partCount, "part") : "nothing is taught yet"}
        </h2>
        <${PullButton} />
        ${canTeach.value && partCount > 0 && html`<a href="/api/catalog" download>Download</a>`}
        <a href="/docs">API</a>
      </div>
      ${canTeach.value && html`<div class="cards"><${Tuning} /><${History} /></div>`}
      <input
        id="search"
        type="search"
        aria-label="Search"
        placeholder="Search the parts"
        value=${searchText.value}
        onInput=${handleSearch}
      />
      <${OrphanedDrafts} />
      ${partCount > 0 && !matches.length && html`<p>No part matches.</p>`}
      <div class="cards">${shownParts.map((part) => html`<${PartCard} key=${part.name} part=${part} />`)}</div>
      ${
        matches.length > shownParts.length &&
        html`<${Button} onClick=${() => setShownCount(2 * shownCount)}
          >Show more (${matches.length - shownParts.length})<//
        >`
      }
    </main>
  `;
}
