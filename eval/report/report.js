const [list, search, order, count] = ["videos", "search", "order", "count"].map((id) => document.getElementById(id));

const plain = (text) => text.normalize("NFC").toLowerCase();
const cards = [...list.children].map((element) => ({
  element,
  name: element.dataset.id,
  cider: Number(element.dataset.cider),
  confidence: Number(element.dataset.confidence),
  text: plain([...element.querySelectorAll(".searched")].map((part) => part.textContent).join(" ")),
}));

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
  const words = plain(search.value).split(/\s+/);
  for (const card of cards) card.element.hidden = !words.every((word) => card.text.includes(word));
  count.value = search.value && `${cards.filter((card) => !card.element.hidden).length} of ${cards.length}`;
}

// A sentence and its bar on the timeline share a number, and either lights both.
function light(event, on) {
  const number = event.target.closest("[data-sentence]")?.dataset.sentence;
  if (number === undefined) return;
  const card = event.target.closest("article");
  const [bar, sentence] = card.querySelectorAll(`[data-sentence="${number}"]`);
  const lamp = card.querySelector(".light");
  sentence.classList.toggle("lit", on);
  lamp.className = `light ${bar.className}`;
  lamp.style.cssText = bar.style.cssText;
  lamp.hidden = !on;
}

for (const name of ["mouseover", "focusin"]) list.addEventListener(name, (event) => light(event, true));
for (const name of ["mouseout", "focusout"]) list.addEventListener(name, (event) => light(event, false));

// The order and the search are kept in the address, so that Back and a reload return to them.
function show() {
  const kept = new URLSearchParams(location.hash.slice(1));
  search.value = kept.get("q") ?? "";
  order.value = kept.get("order");
  order.selectedIndex = Math.max(0, order.selectedIndex);
  sort();
  filter();
}

const keep = () => history.replaceState(null, "", `#${new URLSearchParams({ order: order.value, q: search.value })}`);
order.addEventListener("change", () => (keep(), sort()));
search.addEventListener("input", () => (keep(), filter()));
addEventListener("hashchange", show);
show();
