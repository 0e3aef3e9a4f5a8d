// Brings the folder's status, the list and the open caption from the server into the state.

import { get, post } from "./api.js";
import { sentenceAt } from "./captions.js";
import { isSame, state, update, updatePart } from "./state.js";

const POLL_MILLISECONDS = 3000;

/** Wrap a loader so that only its latest call counts. Earlier calls end when that one does. */
function latestOnly(fetchAnswer, show, showFailure) {
  let latest = null;
  return () => {
    const call = fetchAnswer().then(
      (answer) => (call === latest ? show(answer) : latest),
      (error) => (call === latest ? showFailure(error.message) : latest),
    );
    latest = call;
    return call;
  };
}

/** Return what decides the list's items: the request for them. */
export function listRequest({ list, page, named, day, hour, query, where, weak, picture }) {
  const fieldsByList = { videos: { q: named }, days: { day, hour }, search: { q: query, where, weak } };
  return { list, fields: { page, ...fieldsByList[list] }, picture: list === "search" ? picture : null };
}

function fetchList() {
  const { list, fields, picture } = listRequest(state.route);
  if (picture) return post("search", fields, { picture: picture.dataUrl.split(",")[1] });
  return get(list, fields);
}

function showList(answer) {
  const place = answer.items.findIndex(({ id }) => id === state.route.item);
  const openAt = place < 0 ? state.listing.openAt : place;
  update({ listing: { ...answer, isLoading: false, error: "", openAt } });
}

export const loadList = latestOnly(fetchList, showList, (error) => updatePart("listing", { isLoading: false, error }));

function showCaption(caption) {
  if (caption.video !== state.route.video || isSame(caption, state.caption)) return;
  // The chosen sentence may have been removed elsewhere.
  const isChoiceGone = state.caption && !caption.sentences.some(({ key }) => key === state.route.sentence);
  if (isChoiceGone) updatePart("route", { sentence: sentenceAt(caption, state.playback.time)?.key ?? "" });
  update({ caption, captionError: "" });
}

export const loadCaption = latestOnly(
  () => get("caption", { video: state.route.video }),
  showCaption,
  (captionError) => update({ captionError }),
);

function showStatus(status) {
  const hasChanged = state.status && state.status.edition !== status.edition;
  if (state.statusError || !isSame(status, state.status)) update({ status, statusError: "" });
  if (!hasChanged) return;
  if (state.caption) loadCaption();
  if (state.route.list !== "search") loadList(); // hits stay in their order while someone works through them
}

export const loadStatus = latestOnly(
  () => get("status"),
  showStatus,
  (statusError) => update({ statusError }),
);

/** Keep the page up to date with what runs, other tabs and saved files do to the folder. */
export async function watchFolder() {
  await loadStatus();
  setTimeout(watchFolder, POLL_MILLISECONDS);
}
