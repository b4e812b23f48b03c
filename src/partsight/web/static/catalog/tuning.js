// Starts, cancels and undoes tuning. Everything shown comes from the status that the server pushes.

import { Button, Form } from "../controls.js";
import { catalogParts, sendEdit } from "../state/catalog.js";
import { status } from "../state/server.js";
import { html } from "../vendor/libraries.js";

function describeState({ state, percent, message, tuned, accepted }) {
  return {
    idle: tuned ? "This catalog uses tuned networks." : "Tuning adapts the networks to your parts and surface.",
    running: `Tuning, ${percent}%: ${message}. You can go on counting.`,
    done: accepted
      ? "Tuning helped, so the catalog now uses the tuned networks."
      : "Tuning did not improve recognition, so nothing has changed.",
    failed: `Tuning failed, so nothing has changed: ${message}`,
    cancelled: "Tuning was canceled.",
  }[state];
}

export function Tuning() {
  const { tuning } = status.value;
  const runningControls = html`
    <div class="row">
      <progress max="100" value=${tuning.percent} aria-label="Tuning" />
      <${Button} onClick=${() => sendEdit("DELETE", "tuning")}>Cancel<//>
    </div>
  `;
  const idleControls = html`
    <${Form} class="row wrap" onSubmit=${(query) => sendEdit("POST", "tuning", { query })}>
      <select name="minutes" aria-label="How long to tune">
        ${[2, 5, 10].map((minutes) => html`<option value=${minutes} defaultSelected=${minutes === 5}>${minutes} minutes</option>`)}
      </select>
      <button disabled=${!catalogParts.value.size}>Tune</button>
      ${tuning.tuned && html`<${Button} class="text-button" onClick=${() => sendEdit("POST", "tuning/undo")}>Undo tuning<//>`}
    <//>
  `;
  return html`
    <section id="tuning" class="card" aria-label="Tuning">
      <p role="status">${describeState(tuning)}</p>
      ${
        tuning.state === "done" &&
        html`<details>
          <summary>Details</summary>
          <p>${tuning.message}</p>
        </details>`
      }
      ${tuning.state === "running" ? runningControls : idleControls}
    </section>
  `;
}
