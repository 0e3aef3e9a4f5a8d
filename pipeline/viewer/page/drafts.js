// A draft is an edit that is being typed or drawn, and isn't saved yet:
//
//   kind      "edit", "add", "split", "paragraph" or "zone"
//   video     whose it is
//   old       the row as it was when the draft began, or when saving met a conflict
//   values    what the form's fields hold, by name; `initial` is what they held at first
//   extras    the fields for answers, a person's own columns, speech and on-screen text
//   error     why it couldn't be saved
//   newer     the rows as they were when saving met a conflict

import { chosenSentence, CUE_LABELS, cuesDuring, keptSentences, rebased, SHORTEST_SECONDS } from "./captions.js";
import { formatExactTime, formatTime, parseTime, quoted } from "./format.js";
import { loadCaption } from "./loading.js";
import * as player from "./player.js";
import { saveChanges, saveZone } from "./saving.js";
import { isSame, state, update, updatePart } from "./state.js";

const NEW_SENTENCE_SECONDS = 5;
const LEAST_ROOM_SECONDS = 1; // for a new sentence to start at the player's time
// Where to split a text, from the best kind of place to the worst.
const BREAKS = [/(?<=[.!?]) /g, /(?<=[,;]) | (?=and |then |while )/g, / /g];

export function hasUnsavedDraft() {
  const { draft } = state;
  return Boolean(draft) && !isSame(draft.values, draft.initial);
}

/** Close the draft, after asking if that loses anything. Returns whether it is closed. */
export function dropDraft() {
  if (hasUnsavedDraft() && !confirm("Drop the edit that you haven't saved?")) return false;
  cancelDraft();
  return true;
}

export function cancelDraft() {
  if (state.draft) update({ draft: null });
}

export function setDraftValue(name, value) {
  // What is typed while the draft is being saved would be lost without a word, so it isn't taken.
  const values = state.isSaving ? state.draft.values : { ...state.draft.values, [name]: value };
  updatePart("draft", { values, error: "" });
}

function begin(kind, old, values, extras = []) {
  if (!dropDraft()) return;
  player.pause();
  const draft = { kind, video: state.caption.video, old, values, initial: values, extras, error: "", newer: null };
  update({ draft, showsDetails: false });
}

export function beginEdit() {
  const sentence = chosenSentence(state);
  const { values, extras } = formOf(sentence);
  begin("edit", sentence, values, extras);
}

function formOf(sentence) {
  const extras = [...cellFields(sentence), ...cueFields(sentence)];
  const values = { text: sentence.text, start: formatExactTime(sentence.start), end: formatExactTime(sentence.end) };
  for (const { name, value } of extras) values[name] = value;
  return { values, extras };
}

function cellFields(sentence) {
  const { sentences, answers } = state.caption;
  const columns = sentences.flatMap(({ cells }) => cells.map(([column]) => [column, ""]));
  const shownAnswers = Object.entries(answers[sentence.key] ?? {}).map(([question, [answer]]) => [question, answer]);
  const cells = new Map([...shownAnswers, ...columns, ...shownAnswers, ...sentence.cells]);
  return [...cells].map(([column, value]) => ({ name: `cell:${column}`, label: column, value, column }));
}

function cueFields(sentence) {
  return Object.entries(CUE_LABELS).flatMap(([track, label]) =>
    cuesDuring(state.caption, sentence, track).map((cue) => ({
      name: `${track}:${cue.key}`,
      label: `${label} at ${formatTime(cue.start)}`,
      value: cue.text,
      track,
      cue,
    })),
  );
}

/** Begin a sentence at the player's time, up to the next one. At the video's end, it takes the last seconds. */
export function beginAdd() {
  const [first, last] = state.caption.span ?? [0, 1];
  const hasRoom = last - player.now() >= LEAST_ROOM_SECONDS;
  const sentences = keptSentences(state.caption);
  const justEnding = sentences.find(({ end }) => Math.abs(end - player.now()) < SHORTEST_SECONDS);
  const start = hasRoom ? (justEnding?.end ?? player.now()) : Math.max(first, last - NEW_SENTENCE_SECONDS);
  const next = hasRoom ? sentences.find((each) => each.start >= start + SHORTEST_SECONDS) : undefined;
  const end = Math.min(start + NEW_SENTENCE_SECONDS, next?.start ?? last);
  begin("add", null, { text: "", start: formatExactTime(start), end: formatExactTime(end) });
}

/** Begin to split the chosen sentence: where the player is paused inside it, and otherwise by its parts' lengths. */
export function beginSplit() {
  const sentence = chosenSentence(state);
  const { start, end } = sentence;
  const [text, second] = halves(sentence.text);
  const time = player.now();
  const margin = 2 * SHORTEST_SECONDS;
  const isPausedInside = !player.isPlaying() && start + margin < time && time < end - margin;
  const share = second ? text.length / (text.length + second.length) : 0.5;
  const at = isPausedInside ? time : start + share * (end - start);
  begin("split", sentence, { text, second, at: formatExactTime(Number(at.toFixed(2))) });
}

function halves(text) {
  const places = BREAKS.map((pattern) => [...text.matchAll(pattern)]).find((found) => found.length);
  if (!places) return [text, ""];
  const offCentre = ({ index }) => Math.abs(2 * index - text.length);
  const [{ index }] = places.sort((first, second) => offCentre(first) - offCentre(second));
  return [text.slice(0, index), text.slice(index + 1)];
}

export function beginParagraph() {
  const { paragraph } = state.caption;
  begin("paragraph", paragraph, { text: paragraph.text });
}

export function beginZone() {
  begin("zone", null, { name: "", corners: [] });
}

/** Return the changes that a draft of a caption stands for. Throws if a time is mistyped. */
export function changesOf(draft) {
  const { kind, old, values, initial } = draft;
  const { text } = values;
  const track = "sentences";
  // A time that wasn't touched stays exactly as it is, whatever writing it has rounded away.
  const timeOf = (name) => (old && values[name] === initial[name] ? old[name] : parseTime(values[name]));
  if (kind === "paragraph") return [{ track: "paragraph", old, new: { ...old, text } }];
  if (kind === "add") return [{ track, old: null, new: { text, start: timeOf("start"), end: timeOf("end") } }];
  if (kind === "split") {
    const at = parseTime(values.at);
    return [
      { track, old, new: { ...old, text, end: at } },
      { track, old: null, new: { text: values.second, start: at, end: old.end } },
    ];
  }
  const typed = draft.extras.filter(({ name }) => values[name] !== initial[name]);
  const typedCells = typed.filter(({ cue }) => !cue).map(({ name, column }) => [column, values[name]]);
  const cells = [...new Map([...old.cells, ...typedCells])];
  const changes = [{ track, old, new: { ...old, text, start: timeOf("start"), end: timeOf("end"), cells } }];
  for (const field of typed.filter(({ cue }) => cue)) {
    const words = values[field.name];
    changes.push({ track: field.track, old: field.cue, new: words.trim() ? { ...field.cue, text: words } : null });
  }
  return changes;
}

/** Return the changes that saving would send: after a conflict, laid over the newer rows. */
export function changesToSave(draft) {
  const changes = changesOf(draft);
  return draft.newer ? changes.map((change) => rebased(change, draft.newer)) : changes;
}

function describe({ kind, old, values }) {
  if (kind === "paragraph") return values.text.trim() ? "Wrote the paragraph" : "Restored the automatic paragraph";
  if (kind === "split") return `Split ${quoted(old.text)}${state.caption.span ? ` at ${values.at}` : ""}`;
  return `${kind === "add" ? "Added" : "Edited"} ${quoted(values.text)}`;
}

/** Save the draft. If that fails it stays open, with the reason, or with the version that it conflicts with. */
export async function saveDraft() {
  const { draft, isSaving } = state;
  if (!draft || isSaving) return;
  try {
    if (draft.kind === "zone") await saveDrawnZone(draft.values);
    else await saveChanges(describe(draft), changesToSave(draft));
  } catch (error) {
    if (error.isConflict) await showConflict();
    else updatePart("draft", { error: error.message });
  }
}

function saveDrawnZone({ name, corners }) {
  if (corners.length < 3) {
    throw new Error("Draw the zone on the video first: drag a rectangle, or click three or more corners.");
  }
  return saveZone(`Added the zone ${quoted(name.trim())}`, [{ old: null, new: { name, corners } }]);
}

async function showConflict() {
  await loadCaption();
  if (!state.caption || !state.draft) return;
  const { sentences, speech, screen_text, paragraph } = state.caption;
  const theirs = sentences.find(({ key }) => key === state.draft.old?.key);
  if (theirs) updatePart("draft", state.draft.kind === "edit" ? mergedForm(state.draft, theirs) : { old: theirs });
  updatePart("draft", { newer: { sentences, speech, screen_text, paragraph }, error: "" });
}

/** Return the form for a newer sentence, with what was typed laid over it. It then shows what saving would store. */
function mergedForm(draft, theirs) {
  const form = formOf(theirs);
  const typed = Object.entries(draft.values).filter(([name, value]) => value !== draft.initial[name]);
  const values = { ...form.values, ...Object.fromEntries(typed) };
  // Speech that was retyped stays in the form, even if it is no longer during the sentence.
  const onlyMine = draft.extras.filter(({ name }) => name in values && !(name in form.values));
  return { old: theirs, initial: form.values, values, extras: [...form.extras, ...onlyMine] };
}
