// The QR codes of a server on the local network. The teacher's is hidden at first, as the page may be on a projector.

import { requestJson } from "./api.js";
import { Button, Dialog } from "./controls.js";
import { html, useState } from "./vendor/libraries.js";

const TEXTS = {
  look: { title: "Scan to look and count", otherRole: "teach", switchLabel: "Show the teacher's code" },
  teach: {
    title: "Scan to teach (keep it off the projector)",
    otherRole: "look",
    switchLabel: "Show the students' code",
  },
};

function ShareDialog({ links, onClose }) {
  const [role, setRole] = useState("look");
  const { title, otherRole, switchLabel } = TEXTS[role];
  const link = links.find((candidate) => candidate.role === role);
  return html`
    <${Dialog} title=${title} onClose=${onClose}>
      <img class="qr-code" src=${link.qr_code} alt="QR code" />
      <p>${link.url}</p>
      <${Button} onClick=${() => setRole(otherRole)}>${switchLabel}<//>
    <//>
  `;
}

export function ShareButton() {
  const [links, setLinks] = useState(null);
  return html`
    <${Button} onClick=${async () => setLinks(await requestJson("GET", "links"))}>Share<//>
    ${links && html`<${ShareDialog} links=${links} onClose=${() => setLinks(null)} />`}
  `;
}
