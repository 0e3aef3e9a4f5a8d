// Pure functions on a caption, as the server sends it, and on changes to it.
//
// A change is { track, old, new }: a row as it was found, and as it should be. Without `old` the row is added, and
// without `new` it is removed. The tracks are "sentences", "speech", "screen_text" and "paragraph".

import { formatSpan, formatTime } from "./format.js";

export const SHORTEST_SECONDS = 0.1; // of a sentence
export const CUE_LABELS = { speech: "Said", screen_text: "On screen" };
export const SEEK_ERROR_SECONDS = 0.01; // a player may land just before the time that it was sent to
export const ROUNDING_SECONDS = 0.001; // times are stored to the millisecond

export function chosenSentence({ caption, route }) {
  return caption?.sentences.find(({ key }) => key === route.sentence);
}

export function sentenceAt(caption, time) {
  if (!caption.span) return undefined;
  return caption.sentences.findLast(({ start, end }) => start <= time + SEEK_ERROR_SECONDS && time <= end);
}

/** Return the sentences that take up their time. A rejected one is left out of the outputs, so others may cover it. */
export function keptSentences(caption) {
  return caption.sentences.filter(({ rejected }) => !rejected);
}

/** Return the cues of speech or of on-screen text whose middle lies in a sentence. */
export function cuesDuring(caption, sentence, track) {
  return caption[track].filter(({ start, end }) => {
    const middle = (start + end) / 2;
    return sentence.start <= middle && middle < sentence.end;
  });
}

/** Return "rejected", "corrected", "confirmed", or "" for a sentence that nobody has reviewed. */
export function reviewOf(sentence) {
  if (sentence.rejected) return "rejected";
  if (sentence.author === "person") return "corrected";
  return sentence.checked ? "confirmed" : "";
}

/** Throw if a change would leave a row with next to no length. */
export function checkLength({ old, new: row }) {
  if (!row || (row.start === old?.start && row.end === old?.end)) return;
  if (row.end - row.start >= SHORTEST_SECONDS - ROUNDING_SECONDS) return;
  const times = `from ${formatTime(row.start, 2)} to ${formatTime(row.end, 2)}`;
  throw new Error(`A sentence must last at least ${SHORTEST_SECONDS} s, and this one would run ${times}.`);
}

/** Return the caption with saved changes in it. Its paragraph and answers follow when it is next loaded. */
export function withChanges(caption, changes) {
  const changed = { ...caption };
  for (const { track, old, new: row } of changes) {
    if (track === "paragraph") continue;
    const rows = [...changed[track]];
    const place = rows.findIndex(({ key }) => key === (old ?? row).key);
    if (place < 0) rows.push(row);
    else rows[place] = row;
    changed[track] = rows.filter(Boolean).sort((first, second) => first.start - second.start);
  }
  return changed;
}

/** Return the change that takes a saved one back. */
export function reversed({ track, old, new: row }) {
  // Removing a person's paragraph lets it follow the sentences again, which writing the automatic one back would not.
  const wasAutomatic = track === "paragraph" && old.author !== "person";
  return { track, old: row, new: wasAutomatic ? null : old };
}

/** Return a change as if it had been made to a newer caption. Fields that it didn't touch keep their newer values. */
export function rebased(change, caption) {
  const { track, old, new: mine } = change;
  if (!old) return change;
  const theirs = [caption[track]].flat().find(({ key }) => key === old.key) ?? null;
  if (!theirs || !mine) return { track, old: theirs, new: mine };
  const row = { ...theirs };
  for (const field of ["text", "start", "end", "checked", "rejected"]) {
    if (mine[field] !== old[field]) row[field] = mine[field];
  }
  const oldCells = new Map(old.cells);
  const typedCells = mine.cells.filter(([name, value]) => oldCells.get(name) !== value);
  row.cells = [...new Map([...theirs.cells, ...typedCells])];
  return { track, old: theirs, new: row };
}

/** Write all that a person can set in a row, so that two versions of it can be told apart. */
export function describeRow(row) {
  if (!row) return "(deleted)";
  const parts = [row.end > row.start ? `${row.text} (${formatSpan(row.start, row.end)})` : row.text];
  if (row.checked) parts.push("confirmed");
  if (row.rejected) parts.push("rejected");
  for (const [name, value] of row.cells ?? []) parts.push(`${name} ${value}`);
  return parts.join(" · ");
}
