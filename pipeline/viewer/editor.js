// The open video's sentences, and every way to change them. A change is a list of {old, new}, saved as one.

import { ask, clock, copy, find, newest, percent, same, say, seconds, span } from "./common.js?token={token}";
import { jump, load, now, player } from "./player.js?token={token}";

export const saved = new EventTarget();
export let caption = null;
let chosen = null; // the key of the sentence that the buttons and keys act on
const undoable = [];
const CUE_LABELS = { speech: "Said", screen_text: "On screen" };

const rows = () => [...find("#sentences").children];
const current = () => caption?.sentences.find(({ key }) => key === chosen);
// A player may land a moment before the time that it was sent to.
const sentenceAt = (time) => caption.span && caption.sentences.findLast(({ start, end }) => start <= time + 0.01 && time <= end);
const fields = () => [...(find(".editor form")?.elements ?? [])].filter((field) => field.matches("input, textarea"));
const editable = ({ sentences, answers, paragraph, speech, screen_text }) => [sentences, answers, paragraph, speech, screen_text];
const cuesDuring = (sentence, track) => caption[track].filter(({ start, end }) => sentence.start <= (start + end) / 2 && (start + end) / 2 < sentence.end);
export const isEditing = () => fields().some((field) => field.value !== field.defaultValue);
export const mayDropEdit = () => !isEditing() || confirm("Drop the edit that you haven't saved?");

export async function open(video, { key, time } = {}) {
  const answer = await newest("video", "caption", { video });
  if (!answer) return;
  if (video !== caption?.video) load(answer);
  show(answer);
  say(find("#refusal"), "");
  const wanted = answer.sentences.find((each) => each.key === key) ?? (time === undefined ? null : sentenceAt(time));
  choose(wanted ?? answer.sentences[0]);
  if (wanted || time !== undefined) jump(time ?? wanted.start);
}

export async function refresh() {
  const answer = caption && (await newest("refresh", "caption", { video: caption.video }));
  const isNews = answer && answer.video === caption?.video && !same(editable(answer), editable(caption));
  if (isNews && !find(".editor, #conflicts .unsaved")) show(answer);
}

export function close() {
  player.pause();
  caption = null;
  find("#watch").hidden = true;
}

function show(answer) {
  caption = answer;
  find("#watch").hidden = false;
  find("#title").textContent = caption.video;
  find("#provenance").textContent = caption.provenance;
  find("#paragraph").textContent = caption.summary || caption.paragraph.text;
  find("#chapters").replaceChildren(...caption.chapters.map(chapterButton));
  find("#sentences").replaceChildren(...caption.sentences.map(sentenceRow));
  find("#conflicts").replaceChildren(...caption.conflicts.map(standingConflict).filter(Boolean));
  choose(current() ?? sentenceAt(now()) ?? caption.sentences[0]);
  light();
}

function chapterButton([title, start]) {
  const onclick = () => (choose(caption.sentences.find(({ end }) => end > start + 0.01)), jump(start));
  return Object.assign(document.createElement("button"), { textContent: `${clock(start, 0)} ${title}`, onclick });
}

function sentenceRow(said) {
  const row = copy("sentence");
  const during = (track) => cuesDuring(said, track).map(({ text }) => text);
  const answers = Object.entries(caption.answers[said.key] ?? {}).map(([question, [answer, yes]]) => `${question} ${answer}${yes === null ? "" : ` (${percent(yes)} yes)`}`);
  row.dataset.key = said.key;
  find(".when", row).textContent = caption.span ? span(said.start, said.end) : "";
  find(".text", row).textContent = said.text;
  say(find("q", row), during("speech").join(" "));
  say(find(".shown", row), during("screen_text").map((words) => `On screen: ${words.replaceAll("\n", " · ")}`).join("\n"));
  say(find(".answers", row), answers.join("\n"));
  find(".figure", row).textContent = said.rejected ? "rejected" : said.author === "person" ? "corrected" : said.checked ? "confirmed" : percent(said.confidence);
  find(".jump", row).onclick = () => (choose(said), jump(said.start));
  return row;
}

function choose(said) {
  chosen = said?.key;
  const box = find("#sentences");
  for (const row of rows()) row.classList.toggle("chosen", row.dataset.key === chosen);
  const row = find(".chosen", box);
  if (row) box.scrollTop = row.offsetTop - box.clientHeight / 3;
  for (const button of document.querySelectorAll("[data-action]")) {
    const { action } = button.dataset;
    const needsPlayer = action === "start" || action === "end";
    button.disabled = action === "undo" ? !undoable.length : !["add", "paragraph"].includes(action) && (!said || (needsPlayer && player.hidden));
  }
}

// The choice stays put while the video plays on, or a key would act on another sentence than was meant.
function light() {
  const playing = player.hidden ? null : sentenceAt(now());
  for (const row of rows()) row.ariaCurrent = Boolean(playing) && row.dataset.key === playing.key;
}

// Undoing the first edit of a paragraph removes that edit, so that the paragraph follows the sentences again.
const isAutomaticParagraph = ({ track, old }) => track === "paragraph" && old.author !== "person";

async function save(edits, { video } = caption, isUndo = false) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(edits) };
  try {
    const answer = await ask("corrections", { video }, options);
    const undo = answer.changed.map((change) => ({ ...change, old: change.new, new: isAutomaticParagraph(change) ? null : change.old }));
    if (!isUndo && undo.length) undoable.push({ video, edits: undo });
    say(find("#refusal"), "");
    if (video === caption?.video) show(withChanges(answer.changed));
    saved.dispatchEvent(new CustomEvent("saved", { detail: { video, key: (edits[0].old ?? edits[0].new).key, isUndo } }));
    return true;
  } catch (error) {
    if (error.isConflict && video === caption?.video) await showConflict(edits);
    else say(find(".editor .error") ?? find("#refusal"), error.message);
    return false;
  }
}

// A save answers with only the rows that it changed. The paragraph and the answers follow with the next refresh.
function withChanges(changes) {
  const changed = { ...caption };
  for (const { track, old, new: row } of changes.filter(({ track }) => track !== "paragraph")) {
    const rows = old && changed[track].some(({ key }) => key === old.key) ? changed[track].map((each) => (each.key === old.key ? row : each)) : [...changed[track].filter(({ key }) => key !== row?.key), row];
    changed[track] = rows.filter(Boolean).sort((a, b) => a.start - b.start);
  }
  return changed;
}

function conflict(title, ...choices) {
  const box = copy("conflict");
  find("p", box).textContent = title;
  box.querySelectorAll("button").forEach((button, at) => {
    [find("b", button).textContent, find("span", button).textContent, button.onclick] = choices[at];
  });
  return box;
}

function standingConflict([track, ...keys]) {
  const rows = keys.map((key) => caption[track].find((each) => each.key === key));
  if (!rows.every(Boolean)) return null;
  const inFull = (row) => [`${row.text} (${span(row.start, row.end)})`, row.checked && "confirmed", row.rejected && "rejected", ...row.cells.map((cell) => cell.join(": "))].filter(Boolean).join(", ");
  const label = (row) => (rows[0].text === rows[1].text ? inFull(row) : row.text);
  return conflict("This sentence was changed in two ways.", ...rows.map((row, at) => ["Keep", label(row), () => save([{ track, old: rows[1 - at] }])]));
}

async function showConflict(edits) {
  show(await ask("caption", { video: caption.video }));
  const theirs = ({ track = "sentences", old }) => old && [caption[track]].flat().find((each) => each.key === old.key);
  const words = (sentences) => sentences.filter(Boolean).map((each) => `${each.text} (${span(each.start, each.end)})`).join(" ") || "(deleted)";
  const rebased = edits.map((edit) => ({ ...edit, old: theirs(edit) }));
  const box = conflict(
    "This sentence was changed elsewhere meanwhile, so your change is not saved yet.",
    ["Keep theirs", words(rebased.map((edit) => edit.old)), () => show(caption)],
    ["Save mine", words(edits.map((edit) => edit.new)), () => save(rebased)],
  );
  box.classList.add("unsaved");
  find("#conflicts").append(box);
}

// Each line becomes a sentence. Two part at the player's time if that lies inside, and otherwise by their lengths.
function split(lines, start, end) {
  const total = lines.join("").length;
  const bounds = lines.map((_, at) => start + ((end - start) * lines.slice(0, at).join("").length) / total);
  if (lines.length === 2 && !player.hidden && player.paused && start + 0.2 < now() && now() < end - 0.2) bounds[1] = now();
  return lines.map((text, at) => ({ text, start: bounds[at], end: bounds[at + 1] ?? end }));
}

function brokenInTheMiddle(text) {
  const places = [/(?<=[.!?]) /g, /(?<=[,;]) | (?=and |then |while )/g, / /g].map((gap) => [...text.matchAll(gap)]).find((some) => some.length);
  const [at] = (places ?? []).map(({ index }) => index).sort((a, b) => Math.abs(2 * a - text.length) - Math.abs(2 * b - text.length));
  return at ? `${text.slice(0, at)}\n${text.slice(at + 1)}` : text;
}

function newEditor() {
  show(caption);
  player.pause();
  const editor = copy("editor");
  const form = find("form", editor);
  form.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape") show(caption);
    if (event.key === "Enter" && event.target.matches("textarea") && !event.shiftKey) {
      event.preventDefault();
      form.requestSubmit();
    }
  };
  form.elements.cancel.onclick = () => show(caption);
  return [editor, form];
}

function addField(form, label, value) {
  const row = copy("field");
  find("span", row).textContent = label;
  find("textarea", row).defaultValue = value;
  find(".fields", form).append(row);
  return find("textarea", row);
}

const isChanged = ({ field }) => field.value !== field.defaultValue;

// Adds a field for each answer and each of a person's own columns. Returns a function that gives the row's cells.
function addCellFields(form, sentence) {
  const answers = Object.entries(caption.answers[sentence.key] ?? {}).map(([question, [answer]]) => [question, answer]);
  const columns = caption.sentences.flatMap(({ cells }) => cells.map(([name]) => [name, ""]));
  const cells = [...new Map([...columns, ...answers, ...sentence.cells])].map(([name, value]) => ({ name, field: addField(form, name, value) }));
  return () => [...new Map([...sentence.cells, ...cells.filter(isChanged).map(({ name, field }) => [name, field.value])])];
}

// Adds a field for each cue of speech and of on-screen text. Returns a function that gives their changes.
function addCueFields(form, sentence) {
  const cues = Object.entries(CUE_LABELS).flatMap(([track, label]) => cuesDuring(sentence, track).map((old) => ({ track, old, field: addField(form, label, old.text) })));
  return () => cues.filter(isChanged).map(({ track, old, field }) => ({ track, old, new: field.value.trim() ? { ...old, text: field.value } : null }));
}

function editParagraph() {
  if (!mayDropEdit()) return;
  const [editor, form] = newEditor();
  const [old, { text }] = [caption.paragraph, form.elements];
  Object.assign(text, { defaultValue: old.text, required: false, ariaLabel: "Paragraph" });
  for (const time of form.querySelectorAll(".times input")) time.disabled = true;
  find(".times", editor).hidden = true;
  find(".actions .aside", editor).textContent = "Empty it to get the automatic paragraph back.";
  form.onsubmit = (event) => {
    event.preventDefault();
    save([{ track: "paragraph", old, new: { ...old, text: text.value } }]);
  };
  find("#sentences").prepend(editor);
  text.focus();
}

function edit(old, splits = false) {
  if (!mayDropEdit()) return;
  const [editor, form] = newEditor();
  const { text, start, end } = form.elements;
  const [cells, cueChanges] = old ? [addCellFields(form, old), addCueFields(form, old)] : [() => [], () => []];
  const from = player.hidden ? (caption.span?.[0] ?? 0) : now();
  text.defaultValue = old?.text ?? "";
  start.defaultValue = clock(old?.start ?? from, 3);
  end.defaultValue = clock(old?.end ?? (caption.span ? Math.min(from + 5, caption.span[1]) : 1), 3);
  find(".times", editor).hidden = !caption.span;
  if (splits) text.value = brokenInTheMiddle(old.text);
  form.onsubmit = (event) => {
    event.preventDefault();
    const lines = old?.text.includes("\n") && !splits ? [text.value] : text.value.split("\n").filter((line) => line.trim());
    try {
      const [first = { text: "" }, ...rest] = split(lines, seconds(start.value), seconds(end.value));
      save([{ old, new: { ...old, ...first, cells: cells() } }, ...rest.map((each) => ({ new: each })), ...cueChanges()]);
    } catch (error) {
      say(find(".error", editor), error.message);
    }
  };
  for (const button of form.querySelectorAll("[data-now]")) {
    button.disabled = player.hidden;
    button.onclick = () => (form.elements[button.dataset.now].value = clock(now(), 3));
  }
  if (old) rows().find((row) => row.dataset.key === old.key).replaceWith(editor);
  else find("#sentences").append(editor);
  text.focus();
}

const change = (changes) => current() && mayDropEdit() && save([{ old: current(), new: changes && { ...current(), ...changes } }]);

export function step(by) {
  const said = caption?.sentences[caption.sentences.indexOf(current()) + by];
  if (said) (choose(said), jump(said.start));
  return Boolean(said);
}

export const actions = {
  confirm: () => change({ checked: true, rejected: false }),
  reject: () => change({ checked: false, rejected: true }),
  edit: () => current() && edit(current()),
  split: () => current() && edit(current(), true),
  add: () => edit(null),
  paragraph: editParagraph,
  delete: () => change(null),
  start: () => player.hidden || change({ start: now() }),
  end: () => player.hidden || change({ end: now() }),
  undo: () => {
    const last = mayDropEdit() && undoable.pop();
    return last && save(last.edits, last, true);
  },
};

player.addEventListener("timeupdate", () => caption && light());
addEventListener("beforeunload", (event) => void (isEditing() && event.preventDefault()));
