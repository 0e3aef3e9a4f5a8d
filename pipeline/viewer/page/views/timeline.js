// The timeline under the player. Dragging on it seeks, and dragging a sentence's boundary moves that.

import { reviewOf, ROUNDING_SECONDS, sentenceAt, withChanges } from "../captions.js";
import { changesOf } from "../drafts.js";
import {
  beginDrag, boundariesOf, cancelDrag, changesOfMove, dragTo, finishDrag, timelineView, TOUCHING_SECONDS,
} from "../dragging.js";
import { formatSpan, formatTime } from "../format.js";
import { choose } from "../navigation.js";
import { state as latest } from "../state.js";
import { html, useMemo, useRef } from "../vendor/htm-preact.js";
import { classes, memo } from "./parts.js";

const TICK_SECONDS = [0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400];
const MOST_TICKS = 7;
const MOST_HANDLES = 40; // more would cover the sentences, so only the chosen one then has any
const LEAST_DRAG_PIXELS = 3; // a click on a boundary doesn't move it

const percent = (share) => `${(100 * share).toFixed(3)}%`;
const leftOf = (time, from, to) => percent((time - from) / (to - from));
const placed = ({ start, end }, from, to) => ({ left: leftOf(start, from, to), width: percent((end - start) / (to - from)) });
const within = (rows, from, to) => rows.filter(({ start, end }) => start <= to && end >= from);

export function Timeline({ state }) {
  const { caption, route, playback, drag, draft } = state;
  const [from, to] = timelineView(state);
  const press = useRef(null); // where the pointer went down, until it has moved far enough to be a drag
  const boundaries = useMemo(() => boundariesOf(caption.sentences), [caption.sentences]);
  const { sentences } = drag?.boundary ? withChanges(caption, changesOfMove(drag.boundary, drag.time)) : caption;

  function follow(event) {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    dragTo((event.clientX - left) / width);
  }

  function onPointerDown(event) {
    if (event.button !== 0 || latest.isSaving) return;
    const boundary = boundaries[event.target.dataset.boundary] ?? null;
    const key = event.target.closest(".block")?.dataset.key;
    event.currentTarget.setPointerCapture(event.pointerId);
    press.current = { x: event.clientX, isOnSentences: Boolean(event.target.closest(".lane")), key };
    beginDrag(boundary);
    if (!boundary) follow(event);
  }

  function onPointerMove(event) {
    if (!latest.drag || latest.isSaving) return;
    if (press.current && Math.abs(event.clientX - press.current.x) < LEAST_DRAG_PIXELS) return;
    press.current = null;
    follow(event);
  }

  function onPointerUp() {
    if (!latest.drag || latest.isSaving) return;
    if (press.current?.isOnSentences && !draft) {
      const clicked = caption.sentences.find(({ key }) => key === press.current.key) ?? sentenceAt(caption, latest.drag.time);
      if (clicked) choose(clicked);
    }
    finishDrag();
  }

  return html`
    <div class="timeline" onPointerDown=${onPointerDown} onPointerMove=${onPointerMove} onPointerUp=${onPointerUp}
      onPointerCancel=${cancelDrag}>
      <${Ruler} from=${from} to=${to} />
      <div class="lane">
        <${Blocks} sentences=${sentences} chosen=${route.sentence} from=${from} to=${to} />
        ${draft && html`<${DraftBlocks} draft=${draft} from=${from} to=${to} />`}
        ${!draft && !drag?.boundary && html`<${Handles} boundaries=${boundaries} chosen=${route.sentence} from=${from}
          to=${to} />`}
      </div>
      ${caption.tracks?.length > 0 && html`<${TrackLane} tracks=${caption.tracks} from=${from} to=${to} />`}
      <div class="playhead" style=${{ left: leftOf(playback.time, from, to) }} />
    </div>
  `;
}

const Ruler = memo(({ from, to }) => {
  const step = TICK_SECONDS.find((each) => (to - from) / each <= MOST_TICKS) ?? (to - from) / MOST_TICKS;
  const ticks = [];
  for (let time = Math.ceil(from / step) * step; time < to - step / 2; time += step) ticks.push(time);
  return html`
    <div class="ruler" aria-hidden="true">
      ${ticks.map((time) => html`<span style=${{ left: leftOf(time, from, to) }}>${formatTime(time, step < 1 ? 1 : 0)}</span>`)}
    </div>
  `;
});

/** Return { sentence, level, group } for each. Sentences that overlap share a group, and each has its own level. */
function stacked(sentences) {
  let group = { ends: [] }; // where the last sentence on each level ends
  return sentences.map((sentence) => {
    const isFree = (end) => end <= sentence.start + TOUCHING_SECONDS;
    if (group.ends.every(isFree)) group = { ends: [] };
    const freeLevel = group.ends.findIndex(isFree);
    const level = freeLevel < 0 ? group.ends.length : freeLevel;
    group.ends[level] = sentence.end;
    return { sentence, level, group };
  });
}

const Blocks = memo(({ sentences, chosen, from, to }) =>
  stacked(within(sentences, from, to)).map(({ sentence, level, group }) => html`
    <div key=${sentence.key} data-key=${sentence.key}
      class=${classes({ block: true, chosen: sentence.key === chosen, [reviewOf(sentence)]: true })}
      style=${{ ...placed(sentence, from, to), "--level": String(level), "--levels": String(group.ends.length) }}
      title=${`${formatSpan(sentence.start, sentence.end)} ${sentence.text}`}>
      <span>${sentence.text}</span>
    </div>
  `),
);

/** Show the spans that saving the draft would give. */
function DraftBlocks({ draft, from, to }) {
  if (draft.kind === "zone") return null;
  try {
    const rows = changesOf(draft).filter(({ track }) => track === "sentences").map((change) => change.new);
    return rows.map((row) => html`<div class="block proposed"
      style=${placed(row, from, to)}><span>${row.text}</span></div>`);
  } catch {
    return null; // a time is half typed
  }
}

const Handles = memo(({ boundaries, chosen, from, to }) => {
  const isInView = ({ time }) => from - ROUNDING_SECONDS <= time && time <= to + ROUNDING_SECONDS;
  const inView = [...boundaries.entries()].filter(([, boundary]) => isInView(boundary));
  const isOfChosen = ({ before, after }) => before?.key === chosen || after?.key === chosen;
  const shown = inView.length > MOST_HANDLES ? inView.filter(([, boundary]) => isOfChosen(boundary)) : inView;
  return shown.map(([index, boundary]) => html`
    <div key=${index} class=${classes({ handle: true, chosen: isOfChosen(boundary) })} data-boundary=${index}
      style=${{ left: leftOf(boundary.time, from, to) }}
        title=${`Drag to move this boundary from ${formatTime(boundary.time)}`} />
  `);
});

const TrackLane = memo(({ tracks, from, to }) => html`
  <div class="track-lane">
    ${within(tracks, from, to).map((track) => html`
      <div class=${track.group} style=${placed(track, from, to)}
        title=${`${track.label}, ${formatSpan(track.start, track.end)}`} />
    `)}
  </div>
`);
