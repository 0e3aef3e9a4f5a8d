// Every command, with its key. The buttons, the keyboard and the list of keys all come from this table.

import { chosenSentence } from "./captions.js";
import * as drafts from "./drafts.js";
import { cancelDrag, canZoomIn } from "./dragging.js";
import * as edits from "./edits.js";
import { closeVideo, replayChosen, stepItem, stepSentence } from "./navigation.js";
import * as player from "./player.js";
import { undo } from "./saving.js";
import { state, update } from "./state.js";

const always = () => true;
const hasVideo = ({ caption }) => Boolean(caption);
const canPlay = ({ caption }) => Boolean(caption?.reachable);
const hasTracks = (state) => canPlay(state) && Boolean(state.caption.tracks);
const canEdit = (state) => hasVideo(state) && !state.isSaving && !state.drag;
const canEditChosen = (state) => canEdit(state) && Boolean(chosenSentence(state));
const canPlayChosen = (state) => canPlay(state) && Boolean(chosenSentence(state));
const canRetimeChosen = (state) => canEditChosen(state) && canPlay(state);
const canUndo = ({ undoable, isSaving }) => undoable.length > 0 && !isSaving;

const seekBy = (seconds) => () => player.seek(player.now() + seconds);
const zoomBy = (factor) => () => update({ zoom: state.zoom * factor });

function focusSearch() {
  const box = document.querySelector("#query");
  if (!box.checkVisibility()) closeVideo(); // a small screen shows the video in its place
  queueMicrotask(() => {
    box.focus();
    box.select();
  });
}

/** Leave whatever was entered last. */
function escape() {
  if (state.menu) update({ menu: null });
  else if (state.drag) cancelDrag();
  else if (state.draft) drafts.dropDraft();
  else if (state.route.video) closeVideo();
}

function undoLast() {
  if (drafts.dropDraft()) undo();
}

// A command `repeats` if its key may be held down.
const command = (key, label, isOn, run, { repeats = false } = {}) => ({ key, label, isOn, run, repeats });

export const COMMAND_GROUPS = {
  Review: {
    confirm: command("c", "Confirm", canEditChosen, edits.confirmChosen),
    reject: command("r", "Reject", canEditChosen, edits.rejectChosen),
    edit: command("e", "Edit", canEditChosen, drafts.beginEdit),
    split: command("s", "Split", canEditChosen, drafts.beginSplit),
    start: command("[", "Start here", canRetimeChosen, () => edits.moveChosenEdge("start")),
    end: command("]", "End here", canRetimeChosen, () => edits.moveChosenEdge("end")),
    add: command("a", "Add", canEdit, drafts.beginAdd),
    delete: command("d", "Delete", canEditChosen, edits.deleteChosen),
    paragraph: command("g", "Edit the paragraph", canEdit, drafts.beginParagraph),
    zone: command("z", "Draw a zone", (state) => canEdit(state) && hasTracks(state), drafts.beginZone),
    undo: command("u", "Undo", canUndo, undoLast),
  },
  Play: {
    play: command(" ", "Play or pause", canPlay, player.togglePlaying),
    replay: command("b", "Play the sentence again", canPlayChosen, replayChosen),
    back: command("ArrowLeft", "Back 5 s", canPlay, seekBy(-5), { repeats: true }),
    forward: command("ArrowRight", "Forward 5 s", canPlay, seekBy(5), { repeats: true }),
    nudgeBack: command(",", "Back 0.1 s", canPlay, seekBy(-0.1), { repeats: true }),
    nudgeForward: command(".", "Forward 0.1 s", canPlay, seekBy(0.1), { repeats: true }),
    speed: command("x", "Change the speed", canPlay, player.changeSpeed),
    sound: command("m", "Sound on or off", canPlay, player.toggleSound),
    tracks: command("t", "Show or hide tracks", hasTracks, () => update({ showsTracks: !state.showsTracks })),
    fullScreen: command("f", "Full screen", canPlay, player.toggleFullScreen),
    zoomIn: command("+", "Zoom the timeline in", canZoomIn, zoomBy(2)),
    zoomOut: command("-", "Zoom the timeline out", ({ zoom }) => zoom > 1, zoomBy(0.5)),
  },
  Move: {
    nextSentence: command("j", "Next sentence", hasVideo, () => stepSentence(1)),
    previousSentence: command("k", "Previous sentence", hasVideo, () => stepSentence(-1)),
    nextItem: command("n", "Next in the list", always, () => stepItem(1)),
    previousItem: command("p", "Previous in the list", always, () => stepItem(-1)),
    search: command("/", "Search", always, focusSearch),
    escape: command("Escape", "Cancel, or close", always, escape),
    keys: command("?", "List the keys", always, () => update({ menu: state.menu === "keys" ? null : "keys" })),
  },
};

export const COMMANDS = Object.assign({}, ...Object.values(COMMAND_GROUPS));

export function runCommand({ isOn, run }) {
  if (isOn(state)) run();
}

function commandFor(event) {
  const isTyping = event.target.matches("input:not([type=checkbox]), textarea, select");
  if (event.isComposing) return null;
  if (event.key === "Escape") return isTyping && !state.menu ? null : COMMANDS.escape;
  if (isTyping || (state.menu && event.key !== "?")) return null;
  if (event.key === " " && (!state.route.video || event.target.matches("input"))) return null;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isAltGraph = event.getModifierState("AltGraph") || (event.ctrlKey && event.altKey); // which may type [ or ]
  if ((event.ctrlKey || event.metaKey) && !isAltGraph) return key === "z" && !event.shiftKey ? COMMANDS.undo : null;
  if (event.altKey && key.length > 1) return null; // Alt and an arrow is the browser's Back
  return Object.values(COMMANDS).find((each) => each.key === key);
}

export function handleKeyDown(event) {
  // A held Enter would press a button such as Confirm again and again.
  if (event.key === "Enter" && event.repeat && event.target.matches("button")) event.preventDefault();
  const found = !event.defaultPrevented && commandFor(event);
  if (!found) return;
  event.preventDefault();
  if (!event.repeat || found.repeats) runCommand(found);
}

// A browser presses the focused button when Space is released. Here Space only plays and pauses, and Enter presses.
export function handleKeyUp(event) {
  if (event.key === " " && commandFor(event)) event.preventDefault();
}
