// Dragging on the timeline. The state's `drag` is { view, boundary, time }: the span that the timeline shows, which
// stays still meanwhile, the boundary that is held (null for the playhead), and where it is now.

import { keptSentences, SHORTEST_SECONDS } from "./captions.js";
import { saveNow } from "./edits.js";
import { clamp, formatTime, quoted } from "./format.js";
import * as player from "./player.js";
import { state, update, updatePart } from "./state.js";

export const TOUCHING_SECONDS = 0.05; // two sentences that are this near share a boundary
const SHORTEST_VIEW_SECONDS = 4;

/** Return the span that the timeline shows. Zoomed in, it follows the playhead by half a view at a time. */
export function timelineView({ caption, playback, zoom, drag }) {
  if (drag) return drag.view;
  const [first, last] = caption.span;
  const length = (last - first) / zoom;
  const halves = Math.floor((playback.time - first - length / 4) / (length / 2));
  const start = clamp(first + (halves * length) / 2, first, last - length);
  return [start, start + length];
}

export function canZoomIn({ caption, zoom }) {
  return Boolean(caption?.span) && (caption.span[1] - caption.span[0]) / (2 * zoom) >= SHORTEST_VIEW_SECONDS;
}

/** Return each boundary as { time, before, after }, with the sentences that end and start there. */
export function boundariesOf(sentences) {
  const boundaries = [];
  let openEnds = []; // the ends that a later sentence may still start at
  for (const sentence of sentences) {
    openEnds = openEnds.filter(({ time, after }) => !after && time >= sentence.start - TOUCHING_SECONDS);
    const shared = openEnds.find(({ time }) => time <= sentence.start + TOUCHING_SECONDS);
    if (shared) Object.assign(shared, { time: sentence.start, after: sentence });
    else boundaries.push({ time: sentence.start, before: null, after: sentence });
    const end = { time: sentence.end, before: sentence, after: null };
    boundaries.push(end);
    openEnds.push(end);
  }
  return boundaries;
}

/** Return the earliest and the latest time for a boundary. It stops at the sentence on the other side of a gap. */
function rangeOf({ time, before, after }, caption) {
  const [first, last] = caption.span;
  const sentences = keptSentences(caption);
  const previous = sentences.findLast(({ end }) => end <= time);
  const next = sentences.find(({ start }) => start >= time);
  return [
    before ? before.start + SHORTEST_SECONDS : (previous?.end ?? first),
    after ? after.end - SHORTEST_SECONDS : (next?.start ?? last),
  ];
}

/** Return the changes that moving a boundary to this time makes. */
export function changesOfMove({ before, after }, time) {
  const changes = [];
  if (before) changes.push({ track: "sentences", old: before, new: { ...before, end: time } });
  if (after) changes.push({ track: "sentences", old: after, new: { ...after, start: time } });
  return changes;
}

export function beginDrag(boundary) {
  if (boundary) player.pause();
  update({ drag: { view: timelineView(state), boundary, time: boundary?.time ?? player.now() } });
}

/** Move what is held to this share of the timeline's width. The player follows, to show the frame there. */
export function dragTo(share) {
  const { view, boundary } = state.drag;
  const [earliest, latest] = boundary ? rangeOf(boundary, state.caption) : state.caption.span;
  const pointed = view[0] + clamp(share, 0, 1) * (view[1] - view[0]);
  const time = clamp(Number(pointed.toFixed(2)), earliest, latest);
  updatePart("drag", { time });
  player.seek(time);
}

export async function finishDrag() {
  const { boundary, time } = state.drag;
  if (boundary && time !== boundary.time) {
    const edge = boundary.before ? `end of ${quoted(boundary.before.text)}` : `start of ${quoted(boundary.after.text)}`;
    await saveNow(`Moved the ${edge} to ${formatTime(time)}`, changesOfMove(boundary, time));
  }
  cancelDrag();
}

export function cancelDrag() {
  update({ drag: null });
}
