// Keeps the unsaved draft and the list of what can be undone through a reload of this tab.

import { token } from "./api.js";
import { state, update } from "./state.js";

const MOST_UNDOABLE = 200;
const KEY = "work";

let stored = {};

export function restoreWork() {
  try {
    const work = JSON.parse(sessionStorage.getItem(KEY));
    // With another token, this may be another folder's viewer on the same port.
    if (work?.token === token) update({ draft: work.draft, undoable: work.undoable });
  } catch {
    // The browser forbids storage, so a reload starts afresh.
  }
}

export function storeWork() {
  const { draft, undoable } = state;
  if (draft === stored.draft && undoable === stored.undoable) return;
  stored = { draft, undoable };
  try {
    sessionStorage.setItem(KEY, JSON.stringify({ token, draft, undoable: undoable.slice(-MOST_UNDOABLE) }));
  } catch {
    // Storage is forbidden or full. The browser still asks before it drops a draft.
  }
}
