// The whole page: the header, the list, the open video, and the status bar.

import { COMMAND_GROUPS } from "../commands.js";
import { searchByPicture } from "../pictures.js";
import { skipUndo } from "../saving.js";
import { update } from "../state.js";
import { html, useLayoutEffect, useRef } from "../vendor/htm-preact.js";
import { Browse } from "./browse.js";
import { Header } from "./header.js";
import { classes, CommandButton, Icon, keyName, singleClick } from "./parts.js";
import { Watch } from "./watch.js";

// The note comes and goes by itself. It stands under the rest, so that no button moves from under the pointer.
export function App({ state }) {
  const { route, status, statusError, listing, typedQuery, menu, isPictureOverPage } = state;
  const note = statusError || status?.note;
  return html`
    <div class=${classes({ app: true, watching: route.video })} aria-busy=${String(state.isSaving)}
      onDragOver=${offerDrop} onDragLeave=${withdrawDrop} onDrop=${drop}>
      <${Header} route=${route} status=${status} typedQuery=${typedQuery} showsFilters=${menu === "filters"}
        isPictureOverPage=${isPictureOverPage} />
      <main>
        <${Browse} route=${route} status=${status} listing=${listing} />
        ${route.video && html`<${Watch} state=${state} />`}
      </main>
      ${note && html`<p class="note" role="status">${note}</p>`}
      <${StatusBar} state=${state} />
      ${menu === "keys" && html`<${Keys} />`}
    </div>
  `;
}

// A picture may be dropped anywhere, since a near miss would make the browser leave the page to show it.
function offerDrop(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  update({ isPictureOverPage: true });
}

function withdrawDrop(event) {
  if (!event.relatedTarget) update({ isPictureOverPage: false });
}

function drop(event) {
  const [file] = event.dataTransfer.files;
  if (!file) return;
  event.preventDefault();
  update({ isPictureOverPage: false });
  searchByPicture(file);
}

function StatusBar({ state }) {
  const { notice, undoable, isSaving } = state;
  const lastEdit = undoable.at(-1); // which outlasts a reload, unlike the notice
  const text = notice?.text ?? (lastEdit && `Last edit: ${lastEdit.description}`);
  return html`
    <footer class=${classes({ "status-bar": true, failed: notice?.isError && !isSaving })}>
      <p class="notice" role="status">${isSaving ? "Saving…" : text}</p>
      ${lastEdit && html`<${CommandButton} state=${state} name="undo" />`}
      ${notice?.offersSkip && html`<button class="skip" onClick=${singleClick(skipUndo)}>Skip this undo</button>`}
      <button class="quiet keys" onClick=${() => update({ menu: "keys" })}>Keys<kbd>?</kbd></button>
    </footer>
  `;
}

function Keys() {
  const dialog = useRef();
  useLayoutEffect(() => dialog.current.showModal(), []);
  const close = () => update({ menu: null });
  const closeOnBackdrop = (event) => event.target === dialog.current && close();
  return html`
    <dialog ref=${dialog} aria-labelledby="keys-title" onClose=${close} onClick=${closeOnBackdrop}>
      <header>
        <h2 id="keys-title">Keys</h2>
        <button class="quiet square" aria-label="Close" onClick=${close}><${Icon} name="close" /></button>
      </header>
      <div class="key-groups">
        ${Object.entries(COMMAND_GROUPS).map(([title, commands]) => html`
          <section>
            <h3>${title}</h3>
            <dl>
              ${Object.values(commands).map(({ key, label }) => html`<dt><kbd>${keyName(key)}</kbd></dt><dd>${label}</dd>`)}
            </dl>
          </section>
        `)}
      </div>
    </dialog>
  `;
}
