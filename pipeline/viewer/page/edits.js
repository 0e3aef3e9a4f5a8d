// The edits that take one key or one click, and need no draft.

import { chosenSentence } from "./captions.js";
import { dropDraft } from "./drafts.js";
import { formatTime, quoted } from "./format.js";
import { loadCaption } from "./loading.js";
import * as player from "./player.js";
import { saveChanges, saveZone } from "./saving.js";
import { showError, state } from "./state.js";

/** Save changes at once. If they are refused, the status bar says why. */
export async function saveNow(description, changes, options) {
  if (!dropDraft()) return;
  try {
    await saveChanges(description, changes, options);
  } catch (error) {
    if (error.isConflict) await loadCaption();
    const advice = error.isConflict ? " It is shown as it is now." : "";
    showError(`Not saved: ${error.message}${advice}`);
  }
}

function changeChosen(verb, fields, { detail = "", movesOn = false } = {}) {
  const old = chosenSentence(state);
  const change = { track: "sentences", old, new: fields && { ...old, ...fields } };
  return saveNow(`${verb} ${quoted(old.text)}${detail}`, [change], { movesOn });
}

export const confirmChosen = () => changeChosen("Confirmed", { checked: true, rejected: false }, { movesOn: true });
export const rejectChosen = () => changeChosen("Rejected", { checked: false, rejected: true }, { movesOn: true });
export const deleteChosen = () => changeChosen("Deleted", null);

/** Move the chosen sentence's "start" or "end" to the player's time. */
export function moveChosenEdge(edge) {
  const time = player.now();
  return changeChosen(`Moved the ${edge} of`, { [edge]: time }, { detail: ` to ${formatTime(time)}` });
}

/** Of two versions of a row that both stand, remove the other. */
export function keepVersion(track, kept, other) {
  return saveNow(`Kept ${quoted(kept.text)}`, [{ track, old: other, new: null }]);
}

export async function deleteZone({ name, corners }) {
  if (!dropDraft()) return;
  try {
    await saveZone(`Deleted the zone ${quoted(name)}`, [{ old: { name, corners }, new: null }]);
  } catch (error) {
    showError(`Not saved: ${error.message}`);
  }
}
