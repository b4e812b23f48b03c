// What the user should look at in the current photo: doubtful parts first, then the groups of unknown ones.

import { Button } from "../controls.js";
import { formatCount } from "../format.js";
import { nameParts } from "../state/corrections.js";
import { currentScene } from "../state/results.js";
import { isDoubtful, listUnknownGroups, selectParts } from "../state/selection.js";
import { canTeach } from "../state/server.js";
import { isLive } from "../state/sources.js";
import { html, useState } from "../vendor/libraries.js";
import { Crop, NameButtons, rankNames } from "./suggestions.js";

const PAGE_SIZE = 6;
const MAX_SUGGESTIONS = 3;

function ReviewItem({ parts }) {
  const [{ name, confidence, group, box, outline, mm }] = parts;
  const names = [...new Set([name ?? [], rankNames(parts)].flat())].slice(0, MAX_SUGGESTIONS);
  const title = name
    ? `${name}? ${Math.round(confidence * 100)}% sure`
    : `?${group} · ${formatCount(parts.length, "unknown part")}`;
  const size = parts.every((part) => part.mm?.standard_size === mm?.standard_size) && mm?.standard_size;
  return html`
    <li>
      <${Button} class="list-button" onClick=${() => selectParts(parts)}>
        <${Crop} box=${box} outline=${outline} />
        <span class="name">${title}<small>${size}</small></span>
      <//>
      ${canTeach.value && html`<${NameButtons} names=${names} onChoose=${(choice) => nameParts(parts, choice)} />`}
    </li>
  `;
}

export function Review() {
  const [shownCount, setShownCount] = useState(PAGE_SIZE);
  const scene = currentScene.value;
  if (!scene || isLive.value) return null;
  const doubtfulParts = scene.parts.filter(isDoubtful).sort((first, second) => first.confidence - second.confidence);
  const groups = listUnknownGroups(scene);
  const ambiguousGroups = groups.filter((parts) => parts.some((part) => part.candidates.length));
  const items = [...new Set([...ambiguousGroups, ...doubtfulParts.map((part) => [part]), ...groups])];
  if (!items.length) return null;
  return html`
    <section id="review" class="card" aria-label="To check">
      <h2>To check</h2>
      <ul class="list">
        ${items.slice(0, shownCount).map((parts) => html`<${ReviewItem} key=${String(parts[0].box)} parts=${parts} />`)}
      </ul>
      ${
        items.length > shownCount &&
        html`<${Button} class="text-button" onClick=${() => setShownCount(shownCount + 4 * PAGE_SIZE)}
          >Show more (${items.length - shownCount})<//
        >`
      }
    </section>
  `;
}
