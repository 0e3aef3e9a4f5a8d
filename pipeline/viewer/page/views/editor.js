// The form for a draft. It takes the place of the sentences, and its buttons and messages never scroll away.

import { describeRow } from "../captions.js";
import { cancelDraft, changesOf, changesToSave, saveDraft, setDraftValue } from "../drafts.js";
import { formatExactTime, formatSpan } from "../format.js";
import * as player from "../player.js";
import { html, useLayoutEffect, useRef } from "../vendor/htm-preact.js";
import { keepFocus, singleClick, submitting } from "./parts.js";

const FORMS = {
  edit: { title: "Edit the sentence", Fields: SentenceFields },
  add: { title: "Add a sentence", Fields: SentenceFields },
  split: { title: "Split the sentence", Fields: SplitFields },
  paragraph: { title: "Edit the paragraph", Fields: ParagraphFields },
  zone: { title: "Draw a zone", Fields: ZoneFields },
};

export function Editor({ state }) {
  const { draft, isSaving } = state;
  const { title, Fields } = FORMS[draft.kind];
  const form = useRef();
  useLayoutEffect(() => form.current.querySelector("textarea, input").focus(), []);
  useLayoutEffect(() => form.current.querySelector(".conflict")?.scrollIntoView({ block: "nearest" }), [draft.newer]);
  return html`
    <form class="editor" ref=${form} aria-label=${title} onSubmit=${submitting(saveDraft)} onKeyDown=${handleKey}>
      <div class="fields">
        <h3>${title}</h3>
        ${draft.newer && html`<${Conflict} draft=${draft} />`}
        <${Fields} state=${state} />
      </div>
      <footer>
        ${draft.error && html`<p class="problem" role="alert">${draft.error}</p>`}
        <button type="button" name="save" class="primary" aria-disabled=${String(isSaving)}
          onClick=${singleClick(saveDraft)}>
          ${draft.newer ? "Save mine" : "Save"}<kbd>Enter</kbd>
        </button>
        <button type="button" name="cancel"
          onClick=${singleClick(cancelDraft)}>${draft.newer ? "Keep theirs" : "Cancel"}<kbd>Esc</kbd></button>
      </footer>
    </form>
  `;
}

function handleKey(event) {
  if (event.isComposing) return;
  const isSave = event.key === "Enter" && !event.shiftKey && !event.target.matches("button");
  if (!isSave && event.key !== "Escape") return;
  event.preventDefault();
  if (!isSave) cancelDraft();
  else if (!event.repeat) saveDraft();
}

/** Return the draft's changes, or none while a time is half typed. */
function changesSoFar(findChanges, draft) {
  try {
    return findChanges(draft);
  } catch {
    return [];
  }
}

function Conflict({ draft }) {
  const changes = changesSoFar(changesToSave, draft);
  const theirs = changes.map(({ old }) => old).filter(Boolean);
  return html`
    <div class="conflict" role="alert">
      <p>Not saved yet: this was changed elsewhere while you edited it.</p>
      <p class="theirs"><b>Theirs</b> <span>${theirs.map(describeRow).join(" / ") || describeRow(null)}</span></p>
      <p class="mine"><b>Mine</b> <span>${changes.map((change) => describeRow(change.new)).join(" / ")}</span></p>
    </div>
  `;
}

const bound = (draft, name) => ({
  name,
  value: draft.values[name],
  onInput: ({ target }) => setDraftValue(name, target.value),
});

function TextField({ draft, name, label, rows = 2 }) {
  return html`<label><span>${label}</span><textarea dir="auto" rows=${rows} ...${bound(draft, name)} /></label>`;
}

function TimeField({ state, name, label }) {
  return html`
    <div class="time-field">
      <label><span>${label}</span><input inputmode="decimal"
        autocomplete="off" ...${bound(state.draft, name)} /></label>
      <button type="button" title="Use the player's time" disabled=${!state.caption.reachable} onMouseDown=${keepFocus}
        onClick=${() => setDraftValue(name, formatExactTime(player.now()))}>Now</button>
    </div>
  `;
}

function SentenceFields({ state }) {
  const { draft, caption, status } = state;
  return html`
    <${TextField} draft=${draft} name="text" label="Sentence" rows=${3} />
    ${caption.span && html`
      <div class="times">
        <${TimeField} state=${state} name="start" label="From" />
        <${TimeField} state=${state} name="end" label="To" />
      </div>
    `}
    ${draft.extras.map(({ name, label, column }) => {
      const field = status?.fields.find((each) => each.name === column);
      if (field?.kind !== "choice") return html`<${TextField} draft=${draft} name=${name} label=${label}
        rows=${column ? 1 : 2} />`;
      const options = new Set([...field.options, draft.initial[name], ""]);
      const { onInput, ...props } = bound(draft, name);
      return html`
        <label><span>${label}</span>
          <select ...${props} onChange=${onInput}>
            ${[...options].map((option) => html`<option value=${option}>${option || "(no answer)"}</option>`)}
          </select>
        </label>
      `;
    })}
  `;
}

function SplitFields({ state }) {
  const { draft, caption } = state;
  const parts = caption.span ? changesSoFar(changesOf, draft).map((change) => change.new) : [];
  const label = (name, part) => (part ? `${name}: ${formatSpan(part.start, part.end)} (${(part.end - part.start).toFixed(1)} s)` : name);
  return html`
    <${TextField} draft=${draft} name="text" label=${label("First part", parts[0])} />
    ${caption.span && html`<${TimeField} state=${state} name="at" label="Split at" />`}
    <${TextField} draft=${draft} name="second" label=${label("Second part", parts[1])} />
  `;
}

function ParagraphFields({ state }) {
  return html`
    <${TextField} draft=${state.draft} name="text" label="Paragraph" rows=${8} />
    <p class="hint">Empty it to get the automatic paragraph back.</p>
  `;
}

function ZoneFields({ state }) {
  const { draft, caption } = state;
  return html`
    <p class="hint">
      Drag a rectangle on the video, or click a polygon's corners. Draw on the floor: someone is in a zone when their feet are.
    </p>
    <div class="time-field">
      <label><span>Name</span><input autocomplete="off" maxlength="60"
        placeholder="door" ...${bound(draft, "name")} /></label>
      <button type="button" disabled=${!draft.values.corners.length} onMouseDown=${keepFocus}
        onClick=${() => setDraftValue("corners", [])}>Draw again</button>
    </div>
    <p class="hint">
      It is saved in <code>${caption.zones.file}</code>. Zones hold for all of the folder's videos, so the next run tracks them all.
    </p>
  `;
}
