// Compartments and grids that the user drags on the photo, and the count of each.

import { Button, Warning } from "../controls.js";
import { formatCount } from "../format.js";
import { getCorners } from "../geometry.js";
import { currentAreas, currentScene, report, setAreas } from "../state/results.js";
import { toggleTool, tool } from "../state/selection.js";
import { currentSource, isLive } from "../state/sources.js";
import { html } from "../vendor/libraries.js";
import { downloadBlob, sortEntries } from "./counts.js";
import { listKitProblems } from "./kit.js";

const MAX_GRID_SIDE = 30;

export function addArea(box) {
  const names = new Set(currentAreas.value.map((area) => area.name));
  let number = 1;
  while (names.has(String(number))) number += 1;
  setAreas([
    ...currentAreas.value,
    { name: names.size ? String(number) : "", corners: getCorners(box), rows: 1, columns: 1 },
  ]);
  tool.value = null;
}

function AreaRow({ area, index }) {
  const updateArea = (changes) =>
    setAreas(currentAreas.value.with(index, { ...currentAreas.value[index], ...changes }));
  const renderSide = (key, label) => html`
    <input
      type="number"
      aria-label=${label}
      title=${label}
      min="1"
      max=${MAX_GRID_SIDE}
      required
      defaultValue=${area[key]}
      onInput=${({ target }) => target.checkValidity() && updateArea({ [key]: target.valueAsNumber })}
    />
  `;
  return html`
    <div class="row area">
      <input
        aria-label="Compartment name"
        placeholder="Name"
        maxlength="100"
        value=${area.name}
        onInput=${({ target }) => updateArea({ name: target.value })}
      />
      ${renderSide("rows", "Rows")}×${renderSide("columns", "Columns")}
      <${Button}
        class="text-button"
        aria-label="Remove the compartment"
        onClick=${() => setAreas(currentAreas.value.toSpliced(index, 1))}
        >✕<//
      >
    </div>
  `;
}

function RegionRow({ name, total, check }) {
  const contents = [...sortEntries(total.counts), ...(total.unknown ? [["unknown", total.unknown]] : [])];
  const problems = check ? listKitProblems(check).map((problem) => problem.join(": ")) : [];
  return html`
    <li>
      <span class="name">
        <span>${name}</span>
        <small>${contents.map(([partName, count]) => `${count} ${partName}`).join(", ")}</small>
        <small class="alert">${problems.join("; ")}</small>
      </span>
      <b>${total.total}</b>
    </li>
  `;
}

export function Compartments() {
  if (!currentScene.value || isLive.value) return null;
  const {
    regions = {},
    region_totals: totals = {},
    region_kits: kits = {},
    outside_count: outsideCount,
    region_problem: problem,
  } = report.value ?? {};
  const downloadRegions = () =>
    downloadBlob(new Blob([JSON.stringify(regions[currentSource.value.id])]), "regions.json");
  const hasRegions = Object.keys(totals).length > 0;
  return html`
    <section id="compartments" class="card" aria-label="Compartments">
      <div class="row">
        <h2 class="name">Compartments</h2>
        <${Button} class="chip" aria-pressed=${tool.value === "area"} onClick=${() => toggleTool("area")}>Draw…<//>
      </div>
      <p>
        ${currentAreas.value.length ? "Set rows × columns for a grid, and drag the corners to fit." : "Drag a box or a grid to count each compartment."}
      </p>
      ${currentAreas.value.map((area, index) => html`<${AreaRow} key=${`${currentSource.value.id}:${area.corners}`} area=${area} index=${index} />`)}
      ${problem && html`<${Warning}>${problem}<//>`}
      <ul class="list">
        ${sortEntries(totals).map(([name, total]) => html`<${RegionRow} name=${name} total=${total} check=${kits[name]} />`)}
      </ul>
      ${hasRegions && outsideCount > 0 && html`<p>${formatCount(outsideCount, "part")} in no compartment.</p>`}
      ${regions[currentSource.value.id]?.length > 0 && html`<${Button} class="text-button" onClick=${downloadRegions}>Download for count --region<//>`}
    </section>
  `;
}
