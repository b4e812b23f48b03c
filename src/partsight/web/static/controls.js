// Components that both pages use.

import { getClassTag } from "./format.js";
import { withErrorToast } from "./state/feedback.js";
import { html, useLayoutEffect, useRef } from "./vendor/libraries.js";

/** A button whose `onClick` may be asynchronous, and may throw an error to show. */
export const Button = ({ onClick, children, ...attributes }) =>
  html`<button type="button" onClick=${withErrorToast(() => onClick())} ...${attributes}>${children}</button>`;

export function Form({ onSubmit, children, ...attributes }) {
  const handleSubmit = withErrorToast((event) => {
    event.preventDefault();
    return onSubmit(Object.fromEntries(new FormData(event.target)));
  });
  return html`<form onSubmit=${handleSubmit} ...${attributes}>${children}</form>`;
}

export function FileButton({ id, accept, multiple = false, onFiles, children, ...attributes }) {
  const input = useRef(null);
  const handleChange = withErrorToast(({ target }) => {
    const files = [...target.files];
    target.value = ""; // so that choosing the same file again is a change
    return files.length && onFiles(files);
  });
  return html`
    <${Button} onClick=${() => input.current.click()} ...${attributes}>${children}<//>
    <input id=${id} ref=${input} type="file" accept=${accept} multiple=${multiple} hidden onChange=${handleChange} />
  `;
}

export function Dialog({ title, onClose, children }) {
  const dialog = useRef(null);
  useLayoutEffect(() => dialog.current.showModal(), []);
  return html`
    <dialog ref=${dialog} class="card" aria-label=${title} onClose=${onClose}>
      <div class="row space-between">
        <h2>${title}</h2>
        <${Button} class="text-button" aria-label="Close" onClick=${onClose}>✕<//>
      </div>
      ${children}
    </dialog>
  `;
}

export function Badge({ name }) {
  const { text, color } = getClassTag(name);
  return html`<span class="badge" style=${{ background: color }} aria-hidden="true">${text}</span>`;
}

export const ExternalLink = ({ url }) =>
  /^https?:\/\//i.test(url ?? "") && html`<a href=${url} target="_blank" rel="noopener noreferrer">${url}</a>`;

export const Warning = ({ children }) => html`<p class="alert">⚠ ${children}</p>`;
