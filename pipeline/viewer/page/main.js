// Starts the page.
//
// All that it shows is in one object (state.js). The modules in this folder change that object, and after each change
// the functions in views/ draw the whole page from it. Text from the folder is only ever a text node or a field's
// value, and never markup. In a template, htm drops the white space around a line break.

import { handleKeyDown, handleKeyUp } from "./commands.js";
import { hasUnsavedDraft } from "./drafts.js";
import { watchFolder } from "./loading.js";
import { followAddress, followBackButton } from "./navigation.js";
import { onChange, state } from "./state.js";
import { restoreWork, storeWork } from "./storage.js";
import { html, render } from "./vendor/htm-preact.js";
import { App } from "./views/app.js";

onChange(() => {
  document.title = state.status ? `${state.status.folder} · videoprose` : "videoprose";
  render(html`<${App} state=${state} />`, document.body);
  storeWork();
});

addEventListener("keydown", handleKeyDown);
addEventListener("keyup", handleKeyUp);
addEventListener("popstate", followBackButton);
addEventListener("beforeunload", (event) => {
  if (hasUnsavedDraft()) event.preventDefault();
});

restoreWork();
followAddress();
watchFolder();
