// One card of the list: a video, or a moment of one.

import { CUE_LABELS } from "../captions.js";
import { formatClockTime, formatPercent, formatSpan, formatTime } from "../format.js";
import { openItem } from "../navigation.js";
import { html } from "../vendor/htm-preact.js";
import { classes, memo, singleClick } from "./parts.js";
import { Thumbnail } from "./thumbnail.js";

export const Item = memo(({ item, isOpen }) => {
  const { video, sentence, timestamp, duration, confidence, recorded, matched = {} } = item;
  return html`
    <li class=${classes({ item: true, weak: item.isWeak })} aria-current=${String(isOpen)}>
      <button onClick=${singleClick(() => openItem(item))}>
        <${Thumbnail} video=${video} time=${item.still}
          label=${duration > 0 && formatTime(duration, duration < 1 ? 1 : 0)} />
        <span class="about">
          <span class="name" title=${video}>${video}</span>
          <span class="facts">
            ${timestamp && html`<span class="when">${formatSpan(...timestamp)}</span>`}
            ${recorded && html`<span class="recorded">${formatClockTime(recorded)}</span>`}
            ${typeof confidence === "number" && html`<span class="confidence"
              title="The model's confidence">${formatPercent(confidence)}</span>`}
            ${item.isWeak && html`<span class="tag warning">weak match</span>`}
          </span>
          ${sentence && html`<span class="text"
            dir="auto">${matched.sentence ? marked(matched.sentence) : sentence}</span>`}
          ${Object.entries(CUE_LABELS).map(([track, label]) => matched[track] && html`
            <span class=${`cue ${track}`}><b>${label}</b> <span dir="auto">${marked(matched[track])}</span></span>
          `)}
        </span>
      </button>
    </li>
  `;
});

/** Draw a text that comes in pieces, of which every second one matched the query. */
function marked(pieces) {
  return pieces.map((piece, index) => (index % 2 ? html`<mark>${piece}</mark>` : piece));
}
