// The page's state. It is replaced and never changed in place, so a view can tell by identity what is new.

import { HOME } from "./address.js";

export const NO_LISTING = { items: [], total: 0, page: 1, pages: 1, isLoading: true, error: "", openAt: -1 };
export const NO_PLAYBACK = { time: 0, isPaused: true, aspect: 16 / 9, isConverted: false, trouble: "" };

export let state = {
  route: HOME, // what is open: see address.js
  typedQuery: "", // in the search box, and not yet submitted
  menu: null, // "filters" or "keys", while one is open
  isPictureOverPage: false, // while a file is dragged over the page

  status: null, // the folder's name, counts and fields
  statusError: "",
  listing: NO_LISTING, // a page of videos or moments. `openAt` is where the open item stands, or last stood
  caption: null, // of the open video, once it has loaded
  captionError: "",

  playback: NO_PLAYBACK, // what the player last reported
  isMuted: false,
  speed: 1,
  zoom: 1, // of the timeline
  showsTracks: true,
  showsDetails: false, // on a small screen, in place of the sentences

  draft: null, // an edit that isn't saved yet: see drafts.js
  drag: null, // on the timeline: see dragging.js
  isSaving: false,
  undoable: [], // the saves of this tab, oldest first: see saving.js
  notice: null, // what was just done, or why it wasn't: { text, isError, offersSkip }
};

let listener = () => {};
let isListenerDue = false;

export function onChange(newListener) {
  listener = newListener;
}

/** Replace some fields of the state. Several updates in a row are drawn once. */
export function update(changes) {
  state = { ...state, ...changes };
  if (isListenerDue) return;
  isListenerDue = true;
  queueMicrotask(() => {
    isListenerDue = false;
    listener();
  });
}

/** Replace some fields of one of the state's objects, unless that has gone meanwhile. */
export function updatePart(name, changes) {
  if (state[name]) update({ [name]: { ...state[name], ...changes } });
}

export function showError(text) {
  update({ notice: { text, isError: true } });
}

export function isSame(first, second) {
  return JSON.stringify(first) === JSON.stringify(second);
}
