// Whatever comes from the folder enters the page as textContent or as a field's value, never as markup.

const find = (selector, inside = document) => inside.querySelector(selector);
const copy = (name) => find(`#${name}`).content.firstElementChild.cloneNode(true);
const token = new URLSearchParams(location.search).get("token");
const player = find("#player");
const pager = find("#pager").elements;
const NOUNS = { videos: "videos", doubts: "sentences, the least confident first", search: "moments, the best first" };
const NOTHING = {
  videos: "No video has that name.",
  doubts: "No sentence has a confidence: the model gave none, or all are corrected.",
  search: "Nothing was found.",
};

let list = { name: "videos", page: 1, query: "" };
let caption = null;
let waitingJump = null; // the time to go to once the video has loaded
const latest = {}; // the last request of each kind, so that a slow answer doesn't replace a newer one

// A byte of a file name that isn't UTF-8 arrives as a lone surrogate, and goes back as that byte.
function address(path, fields = {}) {
  const encode = (letter) => letter.isWellFormed() ? encodeURIComponent(letter) : `%${letter.charCodeAt(0).toString(16).slice(2)}`;
  return `${path}?${Object.entries({ ...fields, token }).map(([name, value]) => `${name}=${[...String(value)].map(encode).join("")}`).join("&")}`;
}

async function ask(path, fields, options) {
  const response = await fetch(address(`api/${path}`, fields), options).catch(() => {
    throw new Error("The viewer has stopped. Start `pipeline view` again, and open the address that it prints.");
  });
  const answer = await response.json().catch(() => ({ error: "Something went wrong. The terminal says what." }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

async function newest(kind, path, fields) {
  const request = (latest[kind] = ask(path, fields));
  const answer = await request.catch((error) => say(find("#note"), error.message));
  return latest[kind] === request ? answer : undefined;
}

function say(element, text) {
  element.textContent = text ?? "";
  element.hidden = !text;
}

function clock(seconds, digits = 1) {
  const rounded = Number(seconds.toFixed(digits));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(digits).padStart(digits + 3, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

function seconds(text) {
  const written = text.trim().replace(",", ".");
  if (!/^(\d+:){0,2}(\d+\.?\d*|\.\d+)$/.test(written)) throw new Error(`"${text}" is not a time. Write 75.5 or 1:15.5.`);
  return written.split(":").reduce((total, part) => 60 * total + Number(part), 0);
}

const span = (start, end) => `${clock(start)}–${clock(end)}`;
const percent = (share) => (share == null ? "" : `${Math.round(100 * share)}%`);

// The lists

async function showList(changes = {}) {
  list = { ...list, ...changes };
  const { name } = list;
  for (const tab of document.querySelectorAll("nav button")) {
    tab.ariaCurrent = tab.dataset.list === name;
    tab.hidden &&= tab.dataset.list !== name;
  }
  find("#named").hidden = name !== "videos";
  if (name === "search") say(find("#count"), "Searching…");
  const answer = await newest("list", name, { page: list.page, q: name === "search" ? list.query : find("#named").value });
  if (!answer) return;
  list.page = pager.page.value = answer.page;
  find("#pages").textContent = answer.pages.toLocaleString("en");
  find("#pager").hidden = answer.pages === 1;
  [pager.previous.disabled, pager.next.disabled] = [answer.page === 1, answer.page === answer.pages];
  say(find("#count"), answer.total ? `${answer.total.toLocaleString("en")} ${NOUNS[name]}` : NOTHING[name]);
  find("#items").replaceChildren(...answer.items.map(listItem));
  if ("page" in changes) find("#items").scrollTop = 0;
}

function listItem({ video, sentence, timestamp, duration, score, confidence, still }) {
  const item = copy("item");
  find(".name", item).textContent = video;
  find(".text", item).textContent = sentence;
  find(".when", item).textContent = timestamp ? span(...timestamp) : duration ? clock(duration) : "";
  find(".figure", item).textContent = score?.toFixed(3) ?? percent(confidence);
  if (still && timestamp) {
    const time = ((timestamp[0] + timestamp[1]) / 2).toFixed(3);
    Object.assign(find("img", item), { hidden: false, src: address("still", { video, time }) });
  }
  find("button", item).onclick = () => {
    for (const other of find("#items").children) other.ariaCurrent = other === item;
    openVideo(video, timestamp?.[0]);
  };
  return item;
}

// The player

async function openVideo(video, start) {
  if (!mayDropEdit()) return;
  const answer = await newest("video", "caption", { video });
  if (!answer) return;
  if (video !== caption?.video) {
    find("#title").textContent = video;
    find("#still").hidden = true;
    waitingJump = null;
    player.hidden = !answer.reachable;
    say(find("#trouble"), answer.reachable ? "" : "This video is not where it was captioned. Start the viewer with --videos to play it.");
    if (answer.reachable) player.src = address("video", { video });
    else player.pause();
  }
  find("#watch").hidden = false;
  showCaption(answer);
  find("#watch").scrollIntoView({ block: "nearest" });
  if (start !== undefined) jump(start);
}

function jump(time) {
  const isLoading = !player.hidden && player.readyState === player.HAVE_NOTHING;
  waitingJump = isLoading ? time : null;
  if (player.hidden) {
    if (caption.reachable) showStill(time);
  } else if (!isLoading) {
    player.currentTime = time;
    player.play().catch(() => {}); // the browser may want a click first
  }
  follow(time);
}

function showStill(time) {
  const said = caption.sentences[sentenceAt(time)];
  const middle = said ? (said.start + said.end) / 2 : time;
  Object.assign(find("#still"), { hidden: false, src: address("still", { video: caption.video, time: middle.toFixed(3) }) });
}

function cannotPlay() {
  player.pause();
  player.hidden = true;
  say(find("#trouble"), "Your browser can't play this format, so a frame of each sentence is shown.");
  jump(waitingJump ?? player.currentTime);
}

// A player may land a moment before the time that it was sent to.
const sentenceAt = (time) => caption.sentences.findLastIndex(({ start, end }) => start <= time + 0.01 && time <= end);

function follow(time) {
  const [box, current] = [find("#sentences"), caption.timed ? sentenceAt(time) : -1];
  [...box.children].forEach((row, number) => {
    const arrives = number === current && row.ariaCurrent !== "true";
    row.ariaCurrent = number === current;
    if (arrives && !find(".editor")) box.scrollTo({ top: row.offsetTop - box.clientHeight / 3, behavior: "smooth" });
  });
}

function showCaption(answer) {
  caption = answer;
  find("#provenance").textContent = caption.provenance;
  find("#sentences").replaceChildren(...caption.sentences.map(sentenceRow));
  if (!player.hidden) follow(player.currentTime);
}

function sentenceRow(said, number) {
  const row = copy("sentence");
  const heard = caption.speech.filter(([, start, end]) => said.start <= (start + end) / 2 && (start + end) / 2 < said.end);
  find(".when", row).textContent = caption.timed ? span(said.start, said.end) : "";
  find(".text", row).textContent = said.text;
  say(find("q", row), heard.map(([words]) => words).join(" "));
  find(".figure", row).textContent = said.corrected ? "corrected" : percent(said.confidence);
  find(".jump", row).onclick = () => jump(said.start);
  find(".edit", row).onclick = () => edit(number);
  return row;
}

// Corrections

const isEditing = () => [...(find(".editor form")?.elements ?? [])].some((field) => field.type !== "button" && field.type !== "submit" && field.value !== field.defaultValue);
const mayDropEdit = () => !isEditing() || confirm("Drop the edit that you haven't saved?");

// A number past the last sentence adds one.
function edit(number) {
  if (!mayDropEdit()) return;
  showCaption(caption);
  const [editor, old, { video }] = [copy("editor"), caption.sentences[number], caption];
  const form = find("form", editor);
  const fields = form.elements;
  const now = player.hidden ? 0 : player.currentTime;
  fields.text.defaultValue = old?.text ?? "";
  fields.start.defaultValue = clock(old?.start ?? now, 3);
  fields.end.defaultValue = clock(old?.end ?? (caption.timed ? Math.min(now + 5, player.duration || Infinity) : 1), 3);
  find(".times", editor).hidden = !caption.timed;
  fields.delete.hidden = !old;

  async function save(written) {
    fields.save.disabled = fields.delete.disabled = true;
    try {
      const body = JSON.stringify({ old, new: written() });
      const headers = { "Content-Type": "application/json" };
      const answer = await ask("corrections", { video }, { method: "POST", headers, body });
      if (editor.isConnected) showCaption(answer);
      showList();
    } catch (error) {
      say(editor.isConnected ? find(".error", editor) : find("#note"), error.message);
    }
    fields.save.disabled = fields.delete.disabled = false;
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    save(() => ({ text: fields.text.value, start: seconds(fields.start.value), end: seconds(fields.end.value) }));
  };
  form.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape") showCaption(caption);
    if (event.key === "Enter" && event.target === fields.text) {
      event.preventDefault();
      fields.save.click();
    }
  };
  fields.cancel.onclick = () => showCaption(caption);
  fields.delete.onclick = () => confirm("Delete this sentence?") && save(() => null);
  for (const button of form.querySelectorAll("[data-now]")) {
    button.disabled = player.hidden;
    button.onclick = () => (fields[button.dataset.now].value = clock(player.currentTime, 3));
  }
  if (old) find("#sentences").children[number].replaceWith(editor);
  else find("#sentences").append(editor);
  fields.text.focus();
}

async function showStatus() {
  const answer = await newest("status", "status");
  if (!answer) return;
  document.title = `${answer.folder} · videoprose`;
  find("#folder").textContent = answer.folder;
  say(find("#note"), answer.note);
}

for (const tab of document.querySelectorAll("nav button")) tab.onclick = () => showList({ name: tab.dataset.list, page: 1 });
find("#search").onsubmit = (event) => {
  event.preventDefault();
  showList({ name: "search", page: 1, query: event.target.elements.q.value });
  find("#browse").scrollIntoView({ block: "nearest" });
};
find("#pager").onsubmit = (event) => {
  event.preventDefault();
  showList({ page: pager.page.value });
};
find("#named").oninput = () => showList({ page: 1 });
pager.previous.onclick = () => showList({ page: list.page - 1 });
pager.next.onclick = () => showList({ page: list.page + 1 });
find("#add").onclick = () => edit(caption.sentences.length);
player.ontimeupdate = () => player.hidden || follow(waitingJump ?? player.currentTime);
player.onerror = cannotPlay;
player.onloadedmetadata = () => {
  if (!player.videoWidth) cannotPlay(); // it knows the sound's format, and not the picture's
  else if (waitingJump !== null) jump(waitingJump);
};
window.onbeforeunload = (event) => void (isEditing() && event.preventDefault());
showList();
showStatus();
setInterval(showStatus, 5000);
