// Moving between lists, videos and sentences.

import { HOME, readRoute, writeRoute } from "./address.js";
import { chosenSentence, sentenceAt } from "./captions.js";
import { dropDraft } from "./drafts.js";
import { listRequest, loadCaption, loadList } from "./loading.js";
import * as player from "./player.js";
import { isSame, NO_LISTING, state, update, updatePart } from "./state.js";

const NO_VIDEO = { video: HOME.video, item: HOME.item, sentence: HOME.sentence, time: HOME.time };

/** Change some fields of the route, and load what it then names. */
export function go(changes, { replaces = false } = {}) {
  const route = { ...state.route, ...changes };
  writeRoute(route, { replaces });
  return show(route, { movesPlayer: "video" in changes });
}

/** Show what the address names, as when the page has just loaded. */
export function followAddress() {
  const route = readRoute();
  if (state.draft && state.draft.video !== route.video) update({ draft: null });
  update({ route, typedQuery: appliedQuery(route) });
  return Promise.all([loadList(), showVideo({ plays: false })]);
}

export function followBackButton() {
  if (dropDraft()) show(readRoute(), { movesPlayer: true });
  else writeRoute(state.route, { replaces: false });
}

/** Return what the search box shows. Above any other list than the hits, a query would seem to filter it. */
function appliedQuery({ list, query }) {
  return list === "search" ? query : "";
}

function show(route, { movesPlayer }) {
  const before = state.route;
  const loads = [];
  update({ route });
  if (appliedQuery(route) !== appliedQuery(before)) update({ typedQuery: appliedQuery(route) });
  if (!isSame(listRequest(route), listRequest(before))) {
    // Under a filter that is being typed, the old items stay until the new ones come, so that nothing flickers.
    const keptItems = route.named === before.named ? [] : state.listing.items;
    update({ listing: { ...NO_LISTING, items: keptItems } });
    loads.push(loadList());
  }
  if (movesPlayer) loads.push(showVideo({ plays: true }));
  return Promise.all(loads);
}

async function showVideo({ plays }) {
  const { video } = state.route;
  if (state.caption?.video !== video) {
    player.unload();
    update({ caption: null, captionError: "", zoom: 1, drag: null });
    if (!video) return;
    await loadCaption();
    if (state.caption?.video !== video) return;
    player.load(state.caption);
  }
  const { caption, route } = state;
  const named = chosenSentence(state);
  // A sentence's start isn't kept as a time, since an edit may move it.
  const hasTime = route.time !== HOME.time && route.time !== named?.start;
  const sentence = named ?? (hasTime ? sentenceAt(caption, route.time) : caption.sentences[0]);
  setRoute({ sentence: sentence?.key ?? "", time: hasTime ? route.time : HOME.time });
  player.seek(hasTime ? route.time : (named?.start ?? caption.span?.[0] ?? 0));
  if (plays && (named || hasTime)) player.play();
}

function setRoute(changes) {
  updatePart("route", changes);
  writeRoute(state.route, { replaces: true });
}

/** Make a sentence the one that the buttons and keys act on. It stays so while the video plays on. */
export function choose(sentence) {
  setRoute({ sentence: sentence?.key ?? "", time: HOME.time });
}

export function playSentence(sentence) {
  choose(sentence);
  player.seek(sentence.start);
  player.play();
}

export function replayChosen() {
  playSentence(chosenSentence(state));
}

export function stepSentence(step) {
  const { sentences } = state.caption;
  const chosen = chosenSentence(state);
  const next = chosen ? sentences[sentences.indexOf(chosen) + step] : sentences[0];
  if (next && dropDraft()) playSentence(next);
}

export async function openItem(item, time = item.timestamp?.[0]) {
  if (!dropDraft()) return;
  updatePart("listing", { openAt: state.listing.items.findIndex(({ id }) => id === item.id) });
  await go({ video: item.video, item: item.id, sentence: item.key ?? "", time: time ?? HOME.time });
}

export function isOpenItemListed() {
  return state.listing.items.some(({ id }) => id === state.route.item);
}

/** Open the next or the previous item of the list, turning the page if need be. */
export async function stepItem(step) {
  const { items, openAt, page, pages, isLoading } = state.listing;
  if (isLoading) return;
  // When the open item has left the list, the next one has taken its place.
  const hasLeft = openAt >= 0 && state.route.video && !isOpenItemListed();
  const place = hasLeft && step > 0 ? openAt : openAt + step;
  if (items[place]) return openItem(items[place]);
  if (page + step < 1 || page + step > pages || !dropDraft()) return;
  await go({ page: page + step });
  const first = state.listing.items.at(step > 0 ? 0 : -1);
  if (first) await openItem(first);
}

export function closeVideo() {
  if (dropDraft()) go({ ...NO_VIDEO, item: state.route.item });
}

/** Show a list from its top. The open video stays, but is no item of it, so that `n` skips nothing. */
export function showList(list, changes = {}) {
  updatePart("listing", { openAt: NO_LISTING.openAt });
  return go({ list, page: 1, item: HOME.item, ...changes });
}

/** Search with these changes to the query, the picture or the conditions. With none of the three, list the videos. */
export async function search(changes) {
  const wanted = { ...state.route, ...changes };
  const isEmpty = !wanted.query.trim() && !wanted.picture && !wanted.where.length;
  const isRepeated = state.route.list === "search" && isSame(wanted, { ...state.route, page: 1 });
  update({ menu: null });
  if (isRepeated) await loadList();
  else await showList(isEmpty ? "videos" : "search", changes);
}
