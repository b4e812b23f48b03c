// The kit list, and what is missing or extra.

import { Button, FileButton, Form, Warning } from "../controls.js";
import { BomButton } from "../inventree.js";
import { clearKit, kit, loadKitFile, refusedList } from "../state/kit.js";
import { hasView, isReportCurrent, report } from "../state/results.js";
import { isOnline } from "../state/server.js";
import { html } from "../vendor/libraries.js";

const sumValues = (counts) => Object.values(counts).reduce((sum, count) => sum + count, 0);

/** Returns [name, problem] for each difference in a kit check. */
export const listKitProblems = ({ missing, extra, untaught, unknown }) => [
  ...Object.entries(missing).map(([name, count]) => [name, `${count} missing`]),
  ...Object.entries(extra).map(([name, count]) => [name, `${count} extra`]),
  ...Object.keys(untaught).map((name) => [name, "not taught"]),
  ...(unknown ? [["unknown", `${unknown} not recognized`]] : []),
];

function getVerdict() {
  const check = report.value?.kit;
  if (!hasView.value) return ["Kit: waiting for a view", ""];
  if (!isReportCurrent.value || !isOnline.value) return ["Kit: checking…", ""];
  if (!check) return ["✗ Kit not checked", "alert"];
  if (check.passed) return ["✓ Kit complete", "success"];
  const differences = ["missing", "extra"].flatMap((key) =>
    sumValues(check[key]) ? `${sumValues(check[key])} ${key}` : [],
  );
  return [`✗ Kit: ${differences.join(", ") || (check.doubtful ? "count in doubt" : "not confirmed")}`, "alert"];
}

export function KitVerdict() {
  if (!kit.value) return null;
  const [text, kind] = getVerdict();
  return html`<${Button}
    id="verdict"
    class="text-button ${kind}"
    onClick=${() => document.getElementById("kit").scrollIntoView()}
    >${text}<//
  >`;
}

function ColumnForm({ file }) {
  const fields = { name_column: "Name column", quantity_column: "Quantity column", sheet: "Worksheet" };
  return html`
    <details>
      <summary>Choose the columns</summary>
      <${Form} class="stack" onSubmit=${(columns) => loadKitFile(file, columns)}>
        ${Object.entries(fields).map(([name, label]) => html`<label>${label}<input name=${name} /></label>`)}
        <button>Read again</button>
      <//>
    </details>
  `;
}

export function KitCheck() {
  const { kit: check, kit_problem: problem } = (kit.value && hasView.value && report.value) || {};
  const refused = refusedList.value;
  return html`
    <section id="kit" class="card" aria-label="Kit check">
      <div class="row wrap">
        <h2 class="name">Kit check</h2>
        <${BomButton} />
        <${FileButton}
          id="kit-file"
          class="text-button"
          accept=".csv,.tsv,.txt,.xlsx,.ods"
          onFiles=${([file]) => loadKitFile(file)}
          >Load a list…<//
        >
      </div>
      ${refused && html`<${Warning}>${refused.message}<//>${refused.file && html`<${ColumnForm} file=${refused.file} />`}`}
      ${!kit.value && !refused && html`<p>Load or drop a list or a BOM to see what is missing or extra.</p>`}
      ${
        kit.value &&
        html`
          <div class="row space-between">
            <p>${kit.value.name}</p>
            <${Button} class="text-button" onClick=${clearKit}>Remove the list<//>
          </div>
          ${problem && html`<${Warning}>${problem}<//>`}
          ${Object.keys(kit.value.by_region).length > 0 && !Object.keys(report.value?.region_totals ?? {}).length && html`<p>The list has compartments. Draw them to check each one.</p>`}
          <ul class="list">
            ${check && listKitProblems(check).map(([name, text]) => html`<li class="alert"><span class="name">${name}</span><b>${text}</b></li>`)}
          </ul>
          ${kit.value.notes.map((note) => html`<small>${note}</small>`)}
        `
      }
    </section>
  `;
}
