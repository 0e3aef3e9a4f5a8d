// The list of videos, sentences to review or hits. It is a grid of cards, or a side bar beside an open video.

import { counted, formatNumber } from "../format.js";
import { loadList } from "../loading.js";
import { go, search, showList } from "../navigation.js";
import { html, useLayoutEffect } from "../vendor/htm-preact.js";
import { DayPicker, DayTimeline } from "./day.js";
import { Item } from "./item.js";
import { Icon, memo, submitting, useKeptInView } from "./parts.js";

const COUNTS = {
  videos: (total) => counted(total, "video"),
  doubts: (total) => `${counted(total, "sentence")}, the least confident first`,
  conflicts: (total) => `${counted(total, "video")} with a sentence that was changed in two ways`,
  days: (total) => counted(total, "recording"),
  search: (total) => counted(total, "moment"),
};

export const Browse = memo(({ route, status, listing }) => {
  const scroller = useKeptInView("[aria-current=true]", [route.item, Boolean(route.video), listing.isLoading, listing.openAt]);
  useLayoutEffect(() => {
    if (listing.isLoading) scroller.current.scrollTop = 0;
  }, [listing.isLoading]);

  return html`
    <section class="browse" aria-label="Videos and moments">
      <div class="list-head">
        <${Tabs} route=${route} status=${status} />
        ${route.list === "videos" && html`
          <input class="named" type="search" placeholder="Filter by name" aria-label="Filter videos by name"
            value=${route.named}
            onInput=${({ target }) => go({ page: 1, named: target.value }, { replaces: true })} />
        `}
        ${route.list === "days" && listing.day && html`<${DayPicker} listing=${listing} />`}
        ${route.list === "search" && html`<${SearchTerms} route=${route} />`}
        <div class="count-row">
          <p class="count" role="status">${countText(route, listing)}</p>
          ${route.list === "search" && (route.weak || listing.mayBeWeak) && html`
            <label class="weak-toggle">
              <input type="checkbox" checked=${route.weak}
                onChange=${({ target }) => go({ page: 1, weak: target.checked })} />
              Show weak matches
            </label>
          `}
        </div>
      </div>
      <div class="list-body" ref=${scroller}>
        ${listing.error && html`
          <div class="problem" role="alert"><p>${listing.error}</p><button onClick=${loadList}>Try again</button></div>
        `}
        ${route.list === "days" && listing.cameras && html`<${DayTimeline} listing=${listing} route=${route} />`}
        ${!listing.isLoading && !listing.error && !listing.total && html`<p class="empty">${emptyText(route)}</p>`}
        ${listing.isLoading && route.list === "search" && html`<p class="empty slow">The first search takes longer, since it loads a model.</p>`}
        <ol class="items">
          ${listing.items.map((item) => html`<${Item} key=${item.id} item=${item} isOpen=${item.id === route.item} />`)}
        </ol>
      </div>
      ${listing.pages > 1 && html`<${Pager} page=${listing.page} pages=${listing.pages} />`}
    </section>
  `;
});

function countText(route, listing) {
  if (listing.isLoading) return route.list === "search" ? "Searching…" : "Loading…";
  return listing.error ? "" : COUNTS[route.list](listing.total);
}

function emptyText({ list, named, query, picture }) {
  if (list === "videos") return named ? "No video has that name." : "This folder has no captions yet.";
  if (list === "search") return query.trim() || picture ? "Nothing matches well." : "No moment meets these conditions.";
  if (list === "days") return "Nothing was recorded at this time.";
  return list === "doubts" ? "Every sentence is reviewed." : "No conflict is left.";
}

function Tabs({ route, status }) {
  const tabs = [
    { list: "videos", label: "Videos", isOffered: true },
    { list: "days", label: "Days", isOffered: status?.hasDays },
    { list: "doubts", label: "To review", isOffered: true, count: status?.doubts },
    { list: "conflicts", label: "Conflicts", isOffered: status?.conflicts > 0, count: status?.conflicts },
    { list: "search", label: "Results", isOffered: route.query || route.picture || route.where.length > 0 },
  ];
  return html`
    <nav class="tabs" aria-label="Lists">
      ${tabs.filter(({ list, isOffered }) => isOffered || list === route.list).map(({ list, label, count }) => html`
        <button key=${list} data-list=${list} aria-current=${list === route.list ? "page" : undefined}
          onClick=${() => showList(list)}>
          ${label}${count !== undefined && html`<span class="badge">${formatNumber(count)}</span>`}
        </button>
      `)}
    </nav>
  `;
}

function SearchTerms({ route: { picture, where } }) {
  if (!picture && !where.length) return null;
  const remove = (label, changes) => html`
    <button class="quiet square" aria-label=${`Remove ${label}`} onClick=${() => search(changes)}><${Icon} name="close" /></button>
  `;
  return html`
    <ul class="terms" aria-label="Searching by">
      ${picture && html`
        <li><img src=${picture.dataUrl}
          alt="" /><span>${picture.name}</span>${remove("the picture", { picture: null })}</li>
      `}
      ${where.map((condition) => html`
        <li key=${condition}>
          <span title=${condition}>${condition}</span>
          ${remove(condition, { where: where.filter((each) => each !== condition) })}
        </li>
      `)}
    </ul>
  `;
}

function Pager({ page, pages }) {
  return html`
    <form class="pager" onSubmit=${submitting((fields) => go({ page: Number(fields.page.value) }))}>
      <button type="button" name="previous" disabled=${page === 1}
        onClick=${() => go({ page: page - 1 })}>Previous</button>
      <label>
        Page <input key=${page} name="page" type="number" min="1" max=${pages} required
          defaultValue=${page} /> of ${formatNumber(pages)}
      </label>
      <button type="button" name="next" disabled=${page === pages} onClick=${() => go({ page: page + 1 })}>Next</button>
    </form>
  `;
}
