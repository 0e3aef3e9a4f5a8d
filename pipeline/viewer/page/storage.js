// Keeps the unsaved draft and the list of what can be undone through a reload of this tab.

import { token } from "./api.js";
import { state, update } from "./state.js";

const FIELDS = ["draft", "undoable"];

const stored = {}; // each field's value as it was last stored

export function restoreWork() {
  for (const field of FIELDS) {
    try {
      const entry = JSON.parse(sessionStorage.getItem(field));
      // With another token, this may be another folder's viewer on the same port.
      if (entry?.token === token) update({ [field]: entry.value });
    } catch {
      // The browser forbids storage, so a reload starts afresh.
    }
  }
}

export function storeWork() {
  for (const field of FIELDS.filter((each) => state[each] !== stored[each])) {
    stored[field] = state[field];
    try {
      sessionStorage.removeItem(field); // so that an older value doesn't outlast a failure
      sessionStorage.setItem(field, JSON.stringify({ token, value: state[field] }));
    } catch {
      // Storage is forbidden or full. The browser still asks before it drops a draft.
    }
  }
}
