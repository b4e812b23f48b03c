// Outlines in image pixels, and labels and handles in stage pixels, so that these keep their size.

import { getClassTag } from "../format.js";
import { convertSegmentToBox, getCorners } from "../geometry.js";
import { currentAreas, report, setAreas } from "../state/results.js";
import { isDoubtful, selectedParts, selection, tool } from "../state/selection.js";
import { currentSource, isLive } from "../state/sources.js";
import { html, useMemo, useState } from "../vendor/libraries.js";
import { computeLabelBox, layOutLabels } from "./labels.js";

const formatPoints = (points) => points.join(" ");
const Box = ({ box, kind }) => html`<polygon class=${kind} points=${formatPoints(getCorners(box))} />`;

const Label = ({ text, box: [x, y, width, height], color, kind = "" }) => html`
  <g class="label ${kind}" color=${color}>
    <rect x=${x} y=${y} width=${width} height=${height} rx="5" />
    <text x=${x + width / 2} y=${y + height / 2}>${text}</text>
  </g>
`;

function renderOutlines(parts, selected, onActivate) {
  return parts.map((part) => {
    const points = formatPoints(part.outline);
    const handleKey = (event) => {
      if (!["Enter", " "].includes(event.key)) return;
      event.preventDefault();
      onActivate(part, event);
    };
    const classes = ["part", (!part.name || isDoubtful(part)) && "uncertain", selected.has(part) && "selected"];
    return html`
      <g
        class=${classes.filter(Boolean).join(" ")}
        color=${getClassTag(part.name).color}
        role="button"
        aria-label=${part.name ?? "unknown part"}
        tabindex=${isLive.value ? undefined : 0}
        onKeyDown=${handleKey}
      >
        <polygon class="halo" points=${points} />
        <polygon points=${points} />
      </g>
    `;
  });
}

const PartLabels = ({ parts, viewport }) =>
  layOutLabels(parts, viewport).map(({ part, center: [x, y], partBox, text, box }) => {
    const { color } = getClassTag(part.name);
    const radius = Math.min(Math.max(Math.min(partBox[2], partBox[3]) / 6, 1.5), 4);
    return text
      ? html`<${Label} text=${text} box=${box} color=${color} />`
      : html`<circle class="dot" cx=${x} cy=${y} r=${radius} fill=${color} />`;
  });

function Regions({ viewport }) {
  const { regions = {}, region_totals: totals = {}, region_kits: kits = {} } = report.value ?? {};
  return regions[currentSource.value?.id]?.map(({ name, polygon }) => {
    const points = polygon.map(viewport.convertToStage);
    const [[left, top], [right]] = points;
    const count = totals[name]?.total ?? "";
    const texts = [`${name}: ${count}`, String(count)];
    const text = texts.find((candidate) => computeLabelBox(candidate, [0, 0])[2] < right - left);
    const kind = kits[name]?.passed === false ? "region failed" : "region";
    return html`
      <polygon class=${kind} points=${formatPoints(points)} />
      ${text && html`<${Label} kind=${kind} text=${text} box=${[left + 2, top + 2, ...computeLabelBox(text, [0, 0]).slice(2)]} />`}
    `;
  });
}

function AreaHandles({ area, viewport, onChange }) {
  const [draggedCorners, setDraggedCorners] = useState(null);
  const points = (draggedCorners ?? area.corners).map(viewport.convertToStage);
  const renderHandle = ([x, y], index) => {
    const moveCorner = (event) => area.corners.with(index, viewport.getImagePoint(event));
    const finishDrag = (event) => {
      if (draggedCorners && event.type === "pointerup") onChange({ ...area, corners: moveCorner(event) });
      setDraggedCorners(null);
    };
    return html`
      <circle
        class="handle"
        cx=${x}
        cy=${y}
        r="6"
        onPointerDown=${(event) => event.target.setPointerCapture(event.pointerId)}
        onPointerMove=${(event) => event.target.hasPointerCapture(event.pointerId) && setDraggedCorners(moveCorner(event))}
        onPointerUp=${finishDrag}
        onPointerCancel=${finishDrag}
      />
    `;
  };
  return html`<polygon class="region" points=${formatPoints(points)} />${!tool.value && points.map(renderHandle)}`;
}

export function Overlay({ scene, viewport, segment, isShown, onActivate }) {
  const selected = selectedParts.value;
  const parts = useMemo(() => (isShown ? scene.parts : selected), [scene, selected, isShown]);
  const outlines = useMemo(() => renderOutlines(parts, new Set(selected), onActivate), [parts, selected]);
  const areas = currentAreas.value;
  const drawnBox = segment
    ? tool.value !== "cut" && convertSegmentToBox(segment)
    : selection.value?.isNew && selection.value.boxes[0];
  return html`
    <svg id="overlay" role="group" aria-label="Parts">
      <g id="image-space" transform="translate(${viewport.offset.join(" ")}) scale(${viewport.scale})">
        ${
          isShown &&
          html`
            ${scene.boundary && html`<polygon class="boundary" points=${formatPoints(scene.boundary)} />`}
            ${scene.outside_boxes?.map((box) => html`<${Box} kind="outside" box=${box} />`)}
          `
        }
        <g>${outlines}</g>
        ${drawnBox && html`<${Box} kind="drawn" box=${drawnBox} />`}
        ${segment && tool.value === "cut" && html`<polyline class="drawn" points=${segment.join(" ")} />`}
      </g>
      ${
        isShown &&
        html`
          <g id="labels" aria-hidden="true"><${PartLabels} parts=${parts} viewport=${viewport} /></g>
          <g id="regions" aria-hidden="true">
            <${Regions} viewport=${viewport} />
            ${areas.map((area, index) => html`<${AreaHandles} area=${area} viewport=${viewport} onChange=${(changed) => setAreas(areas.with(index, changed))} />`)}
          </g>
        `
      }
    </svg>
  `;
}
