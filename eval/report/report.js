const ROWS_WHEN_FOLDED = 8;
const byId = (id) => document.getElementById(id);
const [list, search, order, count, dialog] = ["videos", "search", "order", "count", "enlarged"].map(byId);

// Search ignores case, accents and the shape of apostrophes.
const plain = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replace(/[‘’]/g, "'").toLowerCase();

function searchedText(element) {
  const shown = [...element.querySelectorAll(".searched")].map((part) => part.textContent);
  const extra = [...element.querySelectorAll("[data-search]")].map((part) => part.dataset.search);
  return plain(element.matches("p") ? element.textContent : [...shown, ...extra].join(" "));
}

// A long list of sentences or cues shows only its first rows, or those that match the search, until it is unfolded.
class Fold {
  constructor(element) {
    this.element = element;
    this.rows = [...element.children].map((row) => ({ element: row, text: searchedText(row) }));
    this.isOpen = false;
    this.words = [];
    this.button = Object.assign(document.createElement("button"), { className: "more" });
    this.button.addEventListener("click", () => {
      this.setOpen(!this.isOpen);
      if (!this.isOpen) this.button.scrollIntoView({ block: "nearest" });
    });
    element.after(this.button);
  }

  setOpen(isOpen) {
    this.isOpen = isOpen;
    this.show(this.words);
  }

  show(words) {
    this.words = words;
    const hasAll = this.rows.filter((row) => words.length && words.every((word) => row.text.includes(word)));
    const matching = hasAll.length ? hasAll : this.rows.filter((row) => words.some((word) => row.text.includes(word)));
    const shown = new Set((matching.length ? matching : this.rows).slice(0, ROWS_WHEN_FOLDED));
    for (const row of this.rows) row.element.hidden = !this.isOpen && !shown.has(row);
    const matches = matching.length ? ` (${matching.length} found)` : "";
    this.button.textContent = this.isOpen ? "Show fewer" : `Show all ${this.rows.length}${matches}`;
  }
}

const cards = [...list.children].map((element) => ({
  element,
  name: element.dataset.id,
  cider: Number(element.dataset.cider),
  confidence: Number(element.dataset.confidence),
  text: searchedText(element),
  folds: [...element.querySelectorAll(".moments, .speech, .screen")]
    .filter((each) => each.children.length > ROWS_WHEN_FOLDED)
    .map((each) => new Fold(each)),
}));

// Ordering and searching

const orders = {
  best: (a, b) => b.cider - a.cider,
  worst: (a, b) => a.cider - b.cider,
  doubtful: (a, b) => a.confidence - b.confidence,
  name: (a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }),
};

function sort() {
  list.append(...cards.sort(orders[order.value]).map((card) => card.element));
}

function filter() {
  const words = plain(search.value).split(/\s+/).filter(Boolean);
  for (const card of cards) {
    card.element.hidden = !words.every((word) => card.text.includes(word));
    if (!card.element.hidden) card.folds.forEach((fold) => fold.show(words));
  }
  const found = cards.filter((card) => !card.element.hidden);
  count.value = words.length ? `${found.length} of ${cards.length}` : "";
  byId("nothing").hidden = found.length > 0;
  highlight(found, words);
}

function highlight(found, words) {
  const matches = (text) => words.some((word) => plain(text).includes(word));
  const marks = new Highlight();
  for (const { element } of found) {
    for (const fact of element.querySelectorAll("li:not([hidden]) .fact")) {
      fact.classList.toggle("found", matches(fact.dataset.search));
    }
    for (const details of element.querySelectorAll("details")) details.open = matches(details.textContent);
    for (const part of words.length ? element.querySelectorAll(".searched") : []) {
      const texts = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
      while (texts.nextNode()) {
        const text = texts.currentNode;
        if (text.parentElement.closest("[hidden]") || !matches(text.data)) continue;
        for (const { 0: word, index } of text.data.matchAll(/\S+/g)) {
          const range = { startContainer: text, startOffset: index, endContainer: text, endOffset: index + word.length };
          if (matches(word)) marks.add(new StaticRange(range));
        }
      }
    }
  }
  CSS.highlights.set("found", marks);
}

// The order and the search are kept in the address, so that Back and a reload return to them.
function restore() {
  const kept = new URLSearchParams(location.hash.slice(1));
  search.value = kept.get("q") ?? "";
  order.value = kept.get("order");
  order.selectedIndex = Math.max(0, order.selectedIndex);
  sort();
  filter();
}

function keep() {
  history.replaceState(null, "", `#${new URLSearchParams({ order: order.value, q: search.value })}`);
}

order.addEventListener("change", sort);
search.addEventListener("input", filter);
order.addEventListener("change", keep);
search.addEventListener("input", keep);
addEventListener("hashchange", restore);

// The timeline. A sentence and its bar share a number, and pointing at either lights both.

function barAndSentence(target) {
  const number = target.closest("[data-sentence]")?.dataset.sentence;
  return number === undefined ? [] : target.closest("article").querySelectorAll(`[data-sentence="${number}"]`);
}

function light(event, on) {
  const [bar, sentence] = barAndSentence(event.target);
  if (!bar) return;
  const lamp = bar.closest("article").querySelector(".light");
  sentence.classList.toggle("lit", on);
  lamp.className = `light ${bar.className}`;
  lamp.style.cssText = bar.style.cssText;
  lamp.hidden = !on;
}

function goToSentence(bar) {
  const [, sentence] = barAndSentence(bar);
  const fold = cards.flatMap((card) => card.folds).find((each) => each.element.contains(sentence));
  if (sentence.hidden) fold.setOpen(true);
  sentence.querySelector(".sentence").focus();
}

for (const name of ["mouseover", "focusin"]) list.addEventListener(name, (event) => light(event, true));
for (const name of ["mouseout", "focusout"]) list.addEventListener(name, (event) => light(event, false));

// An enlarged frame. The arrows step through the other frames of its video.

const enlarged = { frames: [], at: 0 };

function enlarge(frame) {
  enlarged.frames = [...frame.closest(".moments, .picks").querySelectorAll("figure")];
  enlarged.at = enlarged.frames.indexOf(frame);
  step(0);
  dialog.showModal();
}

function step(by) {
  const { frames } = enlarged;
  enlarged.at = Math.min(frames.length - 1, Math.max(0, enlarged.at + by));
  const frame = frames[enlarged.at];
  const picture = frame.querySelector("img");
  const name = frame.closest("article").dataset.id;
  byId("picture").replaceChildren(picture.cloneNode());
  byId("whereabouts").textContent = `${name} at ${picture.alt}, frame ${enlarged.at + 1} of ${frames.length}`;
  byId("caption").textContent = frame.closest("li")?.querySelector(".sentence").textContent ?? "";
}

list.addEventListener("click", ({ target }) => {
  if (target.closest("figure")) enlarge(target.closest("figure"));
  if (target.closest(".stretches i")) goToSentence(target);
});
list.addEventListener("keydown", (event) => {
  if (!event.target.matches("figure") || !["Enter", " "].includes(event.key)) return;
  event.preventDefault();
  enlarge(event.target);
});
dialog.addEventListener("keydown", ({ key }) => step({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0));
dialog.addEventListener("click", ({ target }) => {
  if (target === dialog || target.id === "close") dialog.close();
});
byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));

restore();
