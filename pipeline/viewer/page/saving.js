// Sends changes to the server, says what was done, and takes it back.
//
// One save runs at a time, and it lasts until the page shows what comes next. Commands that edit are off meanwhile, so
// none can act on a sentence that nobody has seen.

import { post } from "./api.js";
import { checkLength, reversed, withChanges } from "./captions.js";
import { loadCaption, loadList, loadStatus } from "./loading.js";
import { choose, go, isOpenItemListed, openItem, stepSentence } from "./navigation.js";
import { state, update } from "./state.js";

const MOST_UNDOABLE = 1000;

/** Run a function as the one save. Its errors go to the caller. */
async function whileSaving(work) {
  update({ isSaving: true });
  try {
    await work();
  } finally {
    update({ isSaving: false });
  }
}

/** Post changes to a caption ("corrections") or to the zones ("zones"). Returns them as they were stored. */
async function send(path, video, changes) {
  const { changed } = await post(path, { video }, changes);
  if (state.caption?.video === video) {
    if (path === "corrections") update({ caption: withChanges(state.caption, changed) });
    const loading = loadCaption(); // which takes long for a long video, so an ordinary edit doesn't wait
    if (path === "zones") await loading;
  }
  loadStatus();
  return changed;
}

function record(description, path, route, changed) {
  if (!changed.length) return update({ notice: { text: "Nothing has changed." } });
  const entry = { description, path, route, changes: changed.map(reversed) };
  update({ notice: { text: description }, undoable: [...state.undoable, entry].slice(-MOST_UNDOABLE) });
}

/** Save changes to the open caption, and close the draft. With `movesOn`, go to the next sentence. */
export function saveChanges(description, changes, { movesOn = false } = {}) {
  const { route, caption, listing } = state;
  const itemToReview = route.list === "doubts" && listing.items.find(({ id }) => id === route.item);
  return whileSaving(async () => {
    if (caption.span) changes.forEach(checkLength); // without one, times are shares of the video
    const changed = await send("corrections", route.video, changes);
    update({ draft: null });
    record(description, "corrections", route, changed);
    const hasStayed = () => state.route.video === route.video && state.route.item === route.item;
    if (hasStayed() && state.route.sentence === route.sentence) {
      chooseAfter(changed, caption, movesOn && itemToReview?.key !== route.sentence);
    }
    const loading = loadList();
    if (!itemToReview) return;
    // In the list of what is left to review, an item that has been dealt with gives way to the next.
    await loading;
    const { items, openAt } = state.listing;
    const next = items[openAt] ?? items.at(-1);
    if (hasStayed() && state.route.list === "doubts" && !isOpenItemListed() && next) await openItem(next);
  });
}

/** Choose the sentence that was added, or the neighbour of one that was removed or dealt with. */
function chooseAfter(changed, captionBefore, movesOn) {
  if (!state.caption) return;
  const { sentences } = state.caption;
  const isChosen = ({ key }) => key === state.route.sentence;
  const ofSentences = changed.filter(({ track }) => track === "sentences");
  const neighbour = sentences[captionBefore.sentences.findIndex(isChosen)] ?? sentences.at(-1);
  if (ofSentences.length === 1 && !ofSentences[0].old) choose(ofSentences[0].new);
  else if (!sentences.some(isChosen)) choose(neighbour);
  else if (movesOn) stepSentence(1);
}

/** Add a zone, or remove one. */
export function saveZone(description, change) {
  const { route } = state;
  return whileSaving(async () => {
    const changed = await send("zones", route.video, change);
    update({ draft: null });
    record(description, "zones", route, changed);
  });
}

/** Take the last save back, and return to where it was made. If that fails, it stays the next to be undone. */
export function undo() {
  const last = state.undoable.at(-1);
  return whileSaving(async () => {
    try {
      await send(last.path, last.route.video, last.changes);
    } catch (error) {
      update({ notice: { text: `Not undone: ${error.message}`, isError: true, offersSkip: error.isConflict } });
      return;
    }
    update({ undoable: state.undoable.slice(0, -1), notice: { text: `Undone: ${last.description}` } });
    await go(last.route, { replaces: last.route.video === state.route.video });
    await loadList();
  });
}

/** Give up on undoing the last save, so that the ones before it can be reached. */
export function skipUndo() {
  const { description } = state.undoable.at(-1);
  update({ undoable: state.undoable.slice(0, -1), notice: { text: `Left as it is: ${description}` } });
}
