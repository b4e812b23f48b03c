// Dialogs for InvenTree: pulling parts, choosing a BOM and writing a stock count.

import { requestJson } from "./api.js";
import { Button, Dialog, Form, Warning } from "./controls.js";
import { formatCount } from "./format.js";
import { recordEdit, sendEdit } from "./state/catalog.js";
import { loadInvenTreeBom } from "./state/kit.js";
import { options } from "./state/options.js";
import { about, canTeach } from "./state/server.js";
import { photos, sendWithPhotos, sources } from "./state/sources.js";
import { html, useEffect, useState } from "./vendor/libraries.js";

/** Returns `run`, which shows the progress and the error of a request in `status`. A toast would lie behind a dialog. */
function useRequestStatus() {
  const [{ isPending, error }, setState] = useState({});
  const run = async (work) => {
    setState({ isPending: true });
    setState(
      await work().then(
        () => ({}),
        (cause) => ({ error: cause }),
      ),
    );
  };
  const status = isPending
    ? html`<progress aria-label="Waiting for InvenTree" />`
    : error && html`<${Warning}>${error.message}<//>`;
  return { run, isPending, status };
}

function PartSearch({ run, filter = () => true, renderPart }) {
  const [parts, setParts] = useState(null);
  const search = (query) =>
    run(async () => setParts((await requestJson("GET", "inventree/parts", { query })).filter(filter)));
  useEffect(() => void search({}), []);
  return html`
    <${Form} class="row" onSubmit=${search}>
      <input type="search" name="text" aria-label="Name or IPN" placeholder="Name or IPN" />
      <button>Search</button>
    <//>
    <ul class="list scrolling">
      ${parts?.map((part) => html`<li key=${part.id}>${renderPart(part, html`<span class="name">${part.name}<small>${part.ipn} ${part.description}</small></span>`)}</li>`)}
    </ul>
    ${parts?.length === 0 && html`<p>Nothing matches.</p>`}
  `;
}

function PullForm() {
  const { run, isPending, status } = useRequestStatus();
  const [ids, setIds] = useState([]);
  const [outcome, setOutcome] = useState(null);
  const toggleId = (id) => setIds(ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id]);
  const pullParts = async () => {
    const result = await sendEdit("POST", "inventree/pull", { body: { ids } });
    if (result.edit) recordEdit(result.edit);
    setOutcome(result);
  };
  if (outcome) {
    return html`<p class="success">✓ Pulled ${outcome.names.join(", ")}.</p>
      ${outcome.notes.map((note) => html`<p>${note}</p>`)}`;
  }
  const renderPart = ({ id }, label) =>
    html`<label class="check"
      ><input type="checkbox" checked=${ids.includes(id)} onChange=${() => toggleId(id)} />${label}</label
    >`;
  return html`
    <${PartSearch} run=${run} renderPart=${renderPart} />
    ${status}
    <${Button} class="primary" disabled=${!ids.length || isPending} onClick=${() => run(pullParts)}
      >Pull ${formatCount(ids.length, "part")}<//
    >
  `;
}

function BomForm({ onClose }) {
  const { run, status } = useRequestStatus();
  const renderPart = (part, label) =>
    html`<${Button} class="list-button" onClick=${() => run(() => loadInvenTreeBom(part).then(onClose))}>${label}<//>`;
  return html`<${PartSearch} run=${run} filter=${(part) => part.assembly} renderPart=${renderPart} />${status}`;
}

const StockTable = ({ rows }) => html`
  <table>
    <thead>
      <tr>
        <th>Part</th>
        <th>Recorded</th>
        <th>Counted</th>
      </tr>
    </thead>
    <tbody>
      ${rows.map(
        ({ name, recorded, counted, problem }) => html`
          <tr>
            <td>${name}${problem && html`<small class="alert">Not written: ${problem}</small>`}</td>
            <td>${recorded ?? "–"}</td>
            <td>${counted}</td>
          </tr>
        `,
      )}
    </tbody>
  </table>
`;

function StockForm() {
  const { run, isPending, status } = useRequestStatus();
  const [locations, setLocations] = useState([]);
  const [{ plan, writtenRows }, setOutcome] = useState({});
  useEffect(() => void run(async () => setLocations(await requestJson("GET", "inventree/locations"))), []);
  const compareStock = async (location) => {
    setOutcome({});
    const body = { photos: photos.value.map(({ id }) => id), location: Number(location), options: options.value };
    setOutcome({ plan: await sendWithPhotos(photos.value, () => requestJson("POST", "inventree/stock", { body })) });
  };
  const writeStock = async () => {
    setOutcome({});
    setOutcome({ writtenRows: await requestJson("POST", `inventree/stock/${plan.id}`) });
  };
  if (photos.value.length !== sources.value.length || !photos.value.length) {
    return html`<p>A stock count needs photos that you can check. Freeze the camera, or remove the videos.</p>`;
  }
  const writableCount = plan?.rows.filter((row) => row.writable).length;
  return html`
    <${Form} class="row" onSubmit=${({ location }) => run(() => compareStock(location))}>
      <select name="location" aria-label="Location" required onChange=${() => setOutcome({})}>
        <option value="">Choose a location</option>
        ${locations.map(({ id, path }) => html`<option value=${id}>${path}</option>`)}
      </select>
      <button disabled=${isPending}>Compare</button>
    <//>
    ${status}
    ${
      plan &&
      html`
        ${plan.warnings.map((warning) => html`<${Warning}>${warning}<//>`)}
        <${StockTable} rows=${plan.rows} />
        <${Button} class="primary" disabled=${!writableCount} onClick=${() => run(writeStock)}
          >Write ${formatCount(writableCount, "count")} to InvenTree<//
        >
      `
    }
    ${
      writtenRows &&
      html`<p class="success">✓ Wrote ${formatCount(writtenRows.length, "count")}.</p>
        <${StockTable} rows=${writtenRows} />`
    }
  `;
}

const createDialogButton = (label, title, Content) =>
  function DialogButton() {
    const [isOpen, setOpen] = useState(false);
    const close = () => setOpen(false);
    if (!(canTeach.value && about.value.has_inventree)) return null;
    return html`
      <${Button} class="text-button" onClick=${() => setOpen(true)}>${label}<//>
      ${isOpen && html`<${Dialog} title=${title} onClose=${close}><${Content} onClose=${close} /><//>`}
    `;
  };

export const PullButton = createDialogButton("Pull from InvenTree…", "Pull parts from InvenTree", PullForm);
export const BomButton = createDialogButton("InvenTree BOM…", "Choose an assembly", BomForm);
export const StockButton = createDialogButton("Count stock…", "Stock count in InvenTree", StockForm);
