// The lists and the keys. All that is open stands in the address, so that Back and a reload return to it.

import { address, clock, copy, find, newest, percent, same, say, span } from "./common.js?token={token}";
import * as editor from "./editor.js?token={token}";
import { player } from "./player.js?token={token}";

const pager = find("#pager").elements;
const NOUNS = {
  videos: "videos",
  doubts: "sentences left to review, the least confident first",
  conflicts: "videos have a sentence that was changed in two ways",
  search: "moments, the best first",
};
const NOTHING = { videos: "No video has that name.", doubts: "Every sentence is reviewed.", conflicts: "No conflict is left.", search: "Nothing matches well." };

let state = {};
let items = [];
let listing = null;
let lastOpen = 0; // where the open item stands in the list, or stood
let edition = null;
let followed = null; // what the last save led to
let busy = Promise.resolve(); // keys that are typed ahead wait for the save before them

// A field is JSON, which can hold a file name that isn't UTF-8.
function stateInAddress() {
  const read = (text) => { try { return JSON.parse(text); } catch { return text; } };
  const kept = Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].map(([name, text]) => [name, read(text)]));
  return { page: 1, query: "", where: "", named: "", weak: false, ...kept, list: kept.list in NOUNS ? kept.list : "videos" };
}

function go(changes, how = "pushState") {
  const fields = Object.entries({ ...state, ...changes }).filter(([, value]) => value !== undefined && value !== "");
  history[how](null, "", `#${new URLSearchParams(fields.map(([name, value]) => [name, JSON.stringify(value)]))}`);
  return show("video" in changes);
}

async function show(reopens) {
  const before = state;
  state = stateInAddress();
  const differs = (...names) => names.some((name) => state[name] !== before[name]);
  if (differs("query")) find("#search input").value = state.query;
  if (differs("where")) find("[name=where]").value = state.where;
  if (differs("named")) find("#named").value = state.named;
  if (differs("list", "query", "where")) showItems([]);
  if (differs("list", "page", "query", "where", "named", "weak")) showList().then(() => (find("#items").scrollTop = 0));
  markOpenItem();
  if (state.video === undefined) editor.close();
  else if (reopens || differs("video", "key", "time")) {
    await editor.open(state.video, state);
    find("#watch").scrollIntoView({ block: "nearest" });
  }
}

// It ends only once the list is up to date, even if a later request has overtaken its own.
async function showList() {
  listing = loadList();
  for (let awaited; awaited !== listing; ) await (awaited = listing);
}

async function loadList() {
  const { list, page, query, where, named, weak } = state;
  for (const tab of document.querySelectorAll("nav button")) tab.ariaCurrent = tab.dataset.list === list;
  find("[data-list=search]").hidden = !query && !where;
  find("#named").hidden = list !== "videos";
  [find("#weak").hidden, find("#weak input").checked] = [list !== "search", weak];
  if (list === "search") say(find("#count"), "Searching…");
  const answer = await newest("list", list, { page, weak, where, q: list === "search" ? query : named });
  if (!answer) return;
  pager.page.value = answer.page;
  find("#pages").textContent = answer.pages.toLocaleString("en");
  find("#pager").hidden = answer.pages === 1;
  [pager.previous.disabled, pager.next.disabled] = [answer.page === 1, answer.page === answer.pages];
  say(find("#count"), answer.total ? `${answer.total.toLocaleString("en")} ${NOUNS[list]}` : NOTHING[list]);
  showItems(answer.items);
}

function showItems(next) {
  if (!same(items, next)) find("#items").replaceChildren(...(items = next).map(listItem)); // which loses the focus
  markOpenItem();
}

const placeOf = ({ video, key, timestamp }) => ({ video, key, time: timestamp?.[0] });
const openAt = () => items.findIndex((item) => Object.entries(placeOf(item)).every(([name, value]) => state[name] === value));
const openItem = (item) => item && editor.mayDropEdit() && go(placeOf(item));

function markOpenItem() {
  const open = openAt();
  if (open >= 0) lastOpen = open;
  [...find("#items").children].forEach((row, at) => (row.ariaCurrent = at === open));
}

function listItem(item) {
  const [row, { video, sentence, timestamp, duration, score, confidence, still }] = [copy("item"), item];
  find(".name", row).textContent = video;
  find(".text", row).textContent = sentence;
  find(".when", row).textContent = timestamp ? span(...timestamp) : duration ? clock(duration) : "";
  find(".figure", row).textContent = score?.toFixed(3) ?? percent(confidence);
  if (still && timestamp) {
    const time = ((timestamp[0] + timestamp[1]) / 2).toFixed(3);
    Object.assign(find("img", row), { hidden: false, src: address("still", { video, time }) });
  }
  find("button", row).onclick = () => openItem(item);
  return row;
}

async function showStatus() {
  const answer = await newest("status", "status");
  if (!answer) return;
  document.title = `${answer.folder} · videoprose`;
  find("#folder").textContent = answer.folder;
  say(find("#note"), answer.note);
  find("[name=where]").hidden = !answer.filters.length;
  if (edition !== answer.edition) find("#filters").replaceChildren(...answer.filters.map((each) => new Option(each)));
  for (const list of ["doubts", "conflicts"]) find(`[data-list=${list}] span`).textContent = answer[list].toLocaleString("en");
  find("[data-list=conflicts]").hidden = !answer.conflicts && state.list !== "conflicts";
  if (edition !== null && edition !== answer.edition) (editor.refresh(), state.list === "search" || showList());
  edition = answer.edition;
}

// In the list of what is left, a sentence that is dealt with gives way to the next.
async function afterSave({ detail: { video, key, isUndo } }) {
  showStatus();
  await showList();
  if (isUndo) await go({ video, key, time: undefined }, video === state.video ? "replaceState" : "pushState");
  else if (state.list === "doubts" && key === state.key && !items.some((each) => each.key === state.key && each.video === video)) {
    await openItem(items[Math.min(lastOpen, items.length - 1)]);
  }
}

function act(name) {
  busy = busy.then(async () => {
    const isSaved = await editor.actions[name]();
    if (isSaved && ["confirm", "reject"].includes(name) && state.list !== "doubts") editor.step(1);
    await followed;
  });
}

editor.saved.addEventListener("saved", (event) => (followed = afterSave(event)));

const KEYS = {
  j: () => editor.step(1),
  k: () => editor.step(-1),
  n: () => openItem(items[openAt() + 1]),
  p: () => openItem(items[openAt() - 1]),
  " ": () => (player.paused ? player.play().catch(() => {}) : player.pause()),
  "/": () => find("#search input").select(),
};
for (const button of document.querySelectorAll("[data-action]")) {
  button.onclick = () => act(button.dataset.action);
  KEYS[find("kbd", button).textContent] = () => editor.caption && act(button.dataset.action);
}

addEventListener("keydown", (event) => {
  const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z";
  const isChord = event.metaKey || (event.ctrlKey && !event.altKey); // with both, it may be AltGr typing [
  const press = isUndo ? KEYS.u : !isChord && !event.repeat && KEYS[event.key.toLowerCase()];
  if (!press || event.target.closest("input, textarea, .editor") || (event.key === " " && event.target.matches("video, :focus-visible"))) return;
  event.preventDefault();
  press();
});

for (const tab of document.querySelectorAll("nav button")) tab.onclick = () => go({ list: tab.dataset.list, page: 1 });
find("#search").onsubmit = (event) => {
  event.preventDefault();
  const { q, where } = event.target.elements;
  if (!q.value.trim() && !where.value.trim()) return;
  go({ list: "search", page: 1, query: q.value, where: where.value });
  document.activeElement.blur();
  find("#browse").scrollIntoView({ block: "nearest" });
};
find("#pager").onsubmit = (event) => {
  event.preventDefault();
  go({ page: Number(pager.page.value) });
};
find("#named").oninput = ({ target }) => go({ page: 1, named: target.value }, "replaceState");
find("#weak input").onchange = ({ target }) => go({ page: 1, weak: target.checked });
pager.previous.onclick = () => go({ page: Number(pager.page.value) - 1 });
pager.next.onclick = () => go({ page: Number(pager.page.value) + 1 });
addEventListener("popstate", () => (editor.mayDropEdit() ? show() : go({})));
show();
showStatus();
setInterval(showStatus, 3000);
