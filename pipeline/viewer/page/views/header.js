// The search box, with the picture and the conditions that it searches by.

import { search } from "../navigation.js";
import { searchByPicture } from "../pictures.js";
import { update } from "../state.js";
import { html, useRef } from "../vendor/htm-preact.js";
import { FilterMenu } from "./filters.js";
import { classes, Icon, memo, submitting } from "./parts.js";

export const Header = memo(({ route, status, typedQuery, showsFilters, isPictureOverPage }) => {
  const fileInput = useRef();

  function submit({ query }) {
    search({ query: typedQuery, picture: typedQuery.trim() ? null : route.picture });
    query.blur(); // so that the keys work, and a phone puts its keyboard away
  }

  function choosePicture({ target }) {
    if (target.files.length) searchByPicture(target.files[0]);
    target.value = "";
  }

  return html`
    <header class="top">
      <h1><b>videoprose</b> <span>${status?.folder}</span></h1>
      <form class=${classes({ search: true, "drop-target": isPictureOverPage })} role="search"
        onSubmit=${submitting(submit)}>
        <button class="quiet square" aria-label="Search"><${Icon} name="search" /></button>
        <input id="query" name="query" type="search" autocomplete="off" aria-label="Find a moment" value=${typedQuery}
          placeholder=${isPictureOverPage ? "Drop the picture to search by it" : "Search, or drop a picture"}
          onInput=${({ target }) => update({ typedQuery: target.value })} onPaste=${pastePicture}
          onKeyDown=${({ key, target }) => key === "Escape" && target.blur()} />
        <button type="button" class="quiet square" aria-label="Search by a picture" title="Search by a picture"
          onClick=${() => fileInput.current.click()}><${Icon} name="picture" /></button>
        <input ref=${fileInput} type="file" accept="image/*" hidden onChange=${choosePicture} />
      </form>
      <div class="filter-anchor">
        <button class="filter" aria-label="Filter" aria-expanded=${String(showsFilters)}
          onClick=${() => update({ menu: showsFilters ? null : "filters" })}>
          <${Icon} name="filter" /><span>Filter</span>
        </button>
        ${showsFilters && status && html`<${FilterMenu} fields=${status.fields}
          onAdd=${(text) => addCondition(route, typedQuery, text)} />`}
      </div>
    </header>
  `;
});

function addCondition(route, typedQuery, condition) {
  const others = route.where.filter((each) => each !== condition);
  search({ query: typedQuery, picture: typedQuery.trim() ? null : route.picture, where: [...others, condition] });
}

function pastePicture(event) {
  const [file] = event.clipboardData.files;
  if (!file) return;
  event.preventDefault();
  searchByPicture(file);
}
