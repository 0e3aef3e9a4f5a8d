// The open video's sentences, with the buttons that act on the chosen one.

import { chosenSentence, CUE_LABELS, cuesDuring, describeRow, reviewOf, sentenceAt } from "../captions.js";
import { keepVersion } from "../edits.js";
import { counted, formatPercent, formatSpan } from "../format.js";
import { playSentence } from "../navigation.js";
import { html, useLayoutEffect } from "../vendor/htm-preact.js";
import { classes, CommandButton, memo, singleClick, useKeptInView } from "./parts.js";

const BUTTONS = ["confirm", "reject", "edit", "split", "start", "end", "add", "delete"];
const SINGULARS = { people: "person", vehicles: "vehicle", animals: "animal" };

export function Sentences({ state }) {
  const { caption, playback, route } = state;
  const chosen = chosenSentence(state);
  const playing = caption.reachable ? sentenceAt(caption, playback.time) : undefined;
  return html`
    <div class="toolbar" role="toolbar" aria-label="For the chosen sentence">
      <p class="target">
        ${chosen
          ? html`<b>${caption.sentences.indexOf(chosen) + 1} of ${caption.sentences.length}</b> ${chosen.text}`
          : counted(caption.sentences.length, "sentence")}
      </p>
      ${BUTTONS.map((name) => html`<${CommandButton} state=${state} name=${name}
        kind=${name === "confirm" ? "primary" : ""} />`)}
    </div>
    <${List} caption=${caption} chosen=${route.sentence} playing=${playing?.key} />
  `;
}

const List = memo(({ caption, chosen, playing }) => {
  const list = useKeptInView(".playing", [playing]);
  // This comes second, so that the chosen sentence wins where both have changed.
  useLayoutEffect(() => {
    const row = list.current.querySelector(".chosen");
    const isFocusFree = document.activeElement === document.body || document.activeElement.closest(".sentence");
    row?.scrollIntoView({ block: "nearest" });
    if (isFocusFree) row?.querySelector("button").focus({ preventScroll: true });
  }, [chosen]);

  return html`
    <div class="sentences" ref=${list}>
      ${caption.conflicts.map((conflict) => html`<${Conflict} caption=${caption} conflict=${conflict} />`)}
      ${caption.sentences.length === 0 && html`<p class="empty">This video has no sentence.</p>`}
      <ol>
        ${caption.sentences.map((sentence) => html`
          <${Row} key=${sentence.key} caption=${caption} sentence=${sentence} isChosen=${sentence.key === chosen}
            isPlaying=${sentence.key === playing} />
        `)}
      </ol>
    </div>
  `;
});

const Row = memo(({ caption, sentence, isChosen, isPlaying }) => {
  const review = reviewOf(sentence);
  const facts = factsOf(caption, sentence);
  return html`
    <li class=${classes({ sentence: true, chosen: isChosen, playing: isPlaying, rejected: sentence.rejected })}
      aria-current=${String(isChosen)}>
      <button onClick=${singleClick(() => playSentence(sentence))}>
        <span class="heading">
          <span class="when">${caption.span && formatSpan(sentence.start, sentence.end)}</span>
          ${review && html`<span class=${`mark tag ${review}`}>${review}</span>`}
          ${!review && sentence.confidence !== null && html`
            <span class="mark" title="The model's confidence">${formatPercent(sentence.confidence)}</span>
          `}
        </span>
        <span class="text" dir="auto">${sentence.text}</span>
        ${Object.entries(CUE_LABELS).map(([track, label]) => {
          const words = cuesDuring(caption, sentence, track).map(({ text }) => text.replaceAll("\n", " · ")).join(" ");
          return words && html`<span class=${`cue ${track}`}><b>${label}</b> <span dir="auto">${words}</span></span>`;
        })}
        ${facts.length > 0 && html`<span class="facts">${facts}</span>`}
      </button>
    </li>
  `;
});

/** Draw a sentence's counts, answers and cells. */
function factsOf(caption, sentence) {
  const facts = [];
  for (const [name, value] of Object.entries(caption.objects[sentence.key] ?? {})) {
    const text = name in SINGULARS ? counted(value, SINGULARS[name], name) : `${value} ${name}`;
    if (value > 0) facts.push(html`<span class="tag count">${text}</span>`);
  }
  const answers = caption.answers[sentence.key] ?? {};
  for (const [question, [answer, probability]] of Object.entries(answers)) {
    const likelihood = probability === null ? "" : ` (${formatPercent(probability)} yes)`;
    facts.push(html`<span class="tag answer">${question} <b>${answer}</b>${likelihood}</span>`);
  }
  for (const [column, value] of sentence.cells) {
    if (value && !Object.hasOwn(answers, column)) facts.push(html`<span class="tag answer">${column} <b>${value}</b></span>`);
  }
  return facts;
}

/** Two people's versions of one row, which both stand until one is kept. */
function Conflict({ caption, conflict: [track, ...keys] }) {
  const rows = keys.map((key) => caption[track].find((row) => row.key === key));
  if (!rows.every(Boolean)) return null;
  return html`
    <div class="conflict" role="alert">
      <p>This sentence was changed in two ways. Which one is right?</p>
      ${rows.map((row, index) => html`
        <button onClick=${singleClick(() => keepVersion(track, row, rows[1 - index]))}><b>Keep</b> <span>${describeRow(row)}</span></button>
      `)}
    </div>
  `;
}
