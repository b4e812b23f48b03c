// Edits a part's fields. A draft holds each typed value with the value that it replaces, which reveals a conflict.

import { Button, Form } from "../controls.js";
import { normalizeName } from "../format.js";
import { catalogLoader, catalogParts, pendingEditCount, sendEdit, sendWithNameCheck } from "../state/catalog.js";
import { askQuestion, showToast } from "../state/feedback.js";
import { createStoredSignal } from "../state/signals.js";
import { html } from "../vendor/libraries.js";

const FIELDS = {
  name: {
    label: "Name",
    attributes: { required: true, maxlength: 200 },
    parse: (text) => ({ new_name: normalizeName(text) }),
  },
  description: { label: "Description", parse: (text) => ({ description: text.trim() }) },
  link: {
    label: "Link",
    attributes: { type: "url", placeholder: "https://" },
    parse: (text) => ({ link: text.trim() }),
  },
  aliases: {
    label: "Names in a BOM, separated by ;",
    parse: (text) => ({ aliases: text.split(";").map(normalizeName).filter(Boolean) }),
  },
  height_mm: {
    label: "Height as it lies, in mm",
    attributes: { type: "number", min: 0, step: "any", placeholder: "estimated from the outline" },
    parse: (text) => (text ? { height_mm: Number(text) } : { clear_height: true }),
  },
};

/** Each is {name, fields}, and `fields` maps a key of `FIELDS` to {text, baseText}. */
export const drafts = createStoredSignal("drafts", []);

export const findDraft = (name) => drafts.value.find((draft) => draft.name === name);
const formatField = (part, key) => [part[key] ?? ""].flat().join("; ");

/** Without `fields`, discards the draft. */
export function setDraft(name, fields) {
  drafts.value = [...drafts.value.filter((draft) => draft.name !== name), ...(fields ? [{ name, fields }] : [])];
}

export const confirmMerge = (name, targetName) =>
  askQuestion(`Merge “${name}” into “${targetName}”? They become one part, with the examples of both.`, [
    ["Merge", true],
  ]);

async function savePart(part, changes) {
  const body = Object.assign(
    { name: part.name, revision: part.revision },
    ...changes.map(([key, { text }]) => FIELDS[key].parse(text)),
  );
  if (body.new_name === part.name) delete body.new_name;
  if (catalogParts.value.has(body.new_name) && !(body.merge = await confirmMerge(part.name, body.new_name))) return;
  const listChoices = (existingName) => [
    `A name that you typed resembles one of the part “${existingName}”. Is it the same part?`,
    [
      [`Yes, merge into “${existingName}”`, { new_name: existingName, merge: true, allow_similar: true }],
      ["No, it is another part", { allow_similar: true }],
    ],
  ];
  const send = (checkedBody) => sendEdit("POST", "parts/describe", { body: checkedBody });
  if (changes.length && !(await sendWithNameCheck(send, body, listChoices))) return;
  setDraft(part.name, null);
  showToast("Saved");
}

export function Editor({ part }) {
  const { fields } = findDraft(part.name);
  const updateField = (key, field) => setDraft(part.name, { ...findDraft(part.name).fields, [key]: field });
  const changes = Object.entries(fields).filter(
    ([key, field]) => field && field.text !== field.baseText && field.text !== formatField(part, key),
  );
  const conflictKeys = changes.filter(([key, field]) => field.baseText !== formatField(part, key)).map(([key]) => key);
  const renderField = ([key, { label, attributes }]) => {
    const storedText = formatField(part, key);
    const field = fields[key]?.text === fields[key]?.baseText ? null : fields[key];
    const handleInput = ({ target }) =>
      updateField(key, { text: target.value, baseText: field?.baseText ?? storedText });
    return html`
      <label
        >${label}<input name=${key} value=${field?.text ?? storedText} onInput=${handleInput} ...${attributes}
      /></label>
      ${
        conflictKeys.includes(key) &&
        !pendingEditCount.value &&
        html`<div class="conflict row wrap" role="alert">
          <p class="alert name">Someone else changed this to “${storedText}”.</p>
          <${Button} class="chip" onClick=${() => updateField(key, { ...field, baseText: storedText })}>Keep mine<//>
          <${Button} class="chip" onClick=${() => updateField(key, undefined)}>Use theirs<//>
        </div>`
      }
    `;
  };
  return html`
    <${Form} class="stack" onSubmit=${() => savePart(part, changes)}>
      ${Object.entries(FIELDS).map(renderField)}
      <div class="row">
        <button class="primary" disabled=${conflictKeys.length > 0 || pendingEditCount.value > 0}>Save</button>
        <${Button} onClick=${() => setDraft(part.name, null)}>Cancel<//>
      </div>
    <//>
  `;
}

/** Shows what was typed for parts that have since been renamed or deleted. */
export function OrphanedDrafts() {
  if (!catalogLoader.isCurrent.value || pendingEditCount.value) return null;
  return drafts.value.map(({ name, fields }) => {
    const typedFields = Object.entries(fields).filter(([, field]) => field);
    if (catalogParts.value.has(name) || !typedFields.length) return null;
    return html`
      <section class="card conflict" role="alert">
        <p class="alert">“${name}” was renamed or deleted while you were editing it. You had typed:</p>
        <dl>
          ${typedFields.map(
            ([key, { text }]) =>
              html`<dt>${FIELDS[key].label}</dt>
                <dd>${text}</dd>`,
          )}
        </dl>
        <${Button} class="text-button" onClick=${() => setDraft(name, null)}>Discard<//>
      </section>
    `;
  });
}
