// The Count page: the summary and the picture stay in view, and the panel beside them scrolls.

import { selectedParts, selection } from "../state/selection.js";
import { html, useLayoutEffect, useRef } from "../vendor/libraries.js";
import { Compartments } from "./compartments.js";
import { Counts, Summary } from "./counts.js";
import { Inspector } from "./inspector.js";
import { KitCheck } from "./kit.js";
import { Review } from "./review.js";
import { Settings } from "./settings.js";
import { Stage } from "./stage.js";
import { Thumbnails, Toolbar } from "./toolbar.js";

function Panel() {
  const panel = useRef(null);
  const firstBox = selection.value?.boxes[0];
  useLayoutEffect(() => void (firstBox && panel.current.scrollTo(0, 0)), [firstBox]);
  const hasInspector = selection.value?.isNew || selectedParts.value.length > 0;
  return html`
    <aside ref=${panel}>
      ${hasInspector ? html`<${Inspector} />` : html`<${Thumbnails} />`}
      <${Review} />
      <${Counts} />
      <${KitCheck} />
      <${Compartments} />
      <${Settings} />
    </aside>
  `;
}

export const CountPage = () => html`
  <main id="count">
    <${Summary} />
    <${Stage} />
    <${Toolbar} />
    <${Panel} />
  </main>
`;
