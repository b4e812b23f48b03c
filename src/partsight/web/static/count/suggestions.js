// The names that are one tap away, and the crop that shows which part they are for.

import { Button } from "../controls.js";
import { isCorrecting } from "../state/corrections.js";
import { currentScene } from "../state/results.js";
import { currentSource, getImageUrl } from "../state/sources.js";
import { html } from "../vendor/libraries.js";

const MIN_MEAN_PROBABILITY = 0.02;

/** Returns the plausible names of `parts`, the likeliest first. */
export function rankNames(parts) {
  const scores = new Map();
  const addScore = (name, score) => scores.set(name, (scores.get(name) ?? 0) + score / parts.length);
  for (const part of parts) {
    for (const [name, probability] of part.probabilities) addScore(name, probability);
    for (const name of part.candidates) addScore(name, 1);
  }
  const names = [...scores.keys()].filter((name) => scores.get(name) >= MIN_MEAN_PROBABILITY);
  return names.sort((first, second) => scores.get(second) - scores.get(first));
}

export const NameButtons = ({ names, onChoose }) =>
  names.length > 0 &&
  html`<div class="row suggestions">
    ${names.map((name) => html`<${Button} key=${name} class="chip" disabled=${isCorrecting.value} onClick=${() => onChoose(name)}>${name}<//>`)}
  </div>`;

export function Crop({ box: [x, y, width, height], outline }) {
  const side = 1.25 * Math.max(width, height);
  const scene = currentScene.value;
  return html`
    <svg class="crop" viewBox="${x + (width - side) / 2} ${y + (height - side) / 2} ${side} ${side}" aria-hidden="true">
      <image
        href=${getImageUrl(currentSource.value)}
        width=${scene.width}
        height=${scene.height}
        preserveAspectRatio="none"
      />
      ${outline && html`<polygon points=${outline.join(" ")} />`}
    </svg>
  `;
}
