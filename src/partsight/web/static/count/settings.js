// Settings that apply to every photo of this tab.

import { options, updateOptions } from "../state/options.js";
import { currentScene } from "../state/results.js";
import { about } from "../state/server.js";
import { html } from "../vendor/libraries.js";

const SheetSettings = () => html`
  <p>
    To measure, print the marker sheet (<a href="/api/sheet" target="_blank">A4</a> or${" "}
    <a href="/api/sheet?paper=letter" target="_blank">Letter</a>), and lay the parts on it.
  </p>
  <label class="row">
    <span class="name">True length of its 100 mm bar</span>
    <input
      id="bar-length"
      type="number"
      min="20"
      max="500"
      step="any"
      required
      defaultValue=${options.value.bar_length_mm}
      onChange=${({ target }) => target.reportValidity() && updateOptions({ bar_length_mm: target.valueAsNumber })}
    />
    mm
  </label>
`;

export const Settings = () => html`
  <section id="settings" class="card" aria-label="Settings">
    <h2>Settings</h2>
    <label class="check">
      <input
        type="checkbox"
        checked=${options.value.assume_taught}
        onChange=${({ target }) => updateOptions({ assume_taught: target.checked })}
      />
      Every part here is taught: give each its likeliest name
    </label>
    ${currentScene.value?.parts.some((part) => part.mm) && html`<p class="success">✓ Measuring in millimeters.</p>`}
    ${!about.value.has_workspace && html`<${SheetSettings} />`}
  </section>
`;
