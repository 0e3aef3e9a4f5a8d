// A day's timeline: for each camera, when it recorded, and when something was described.

import { formatTimeOfDay } from "../format.js";
import { openItem, showList } from "../navigation.js";
import { html } from "../vendor/htm-preact.js";
import { Icon, singleClick } from "./parts.js";

const HOUR = 3600;
const percent = (share) => `${(100 * share).toFixed(3)}%`;

export function DayPicker({ listing: { day, earlier, later } }) {
  const show = (chosen) => chosen && showList("days", { day: chosen, hour: -1 });
  return html`
    <div class="day-picker">
      <button class="quiet square" aria-label="The day before that has recordings" disabled=${!earlier}
        onClick=${() => show(earlier)}>
        <${Icon} name="back" />
      </button>
      <input type="date" aria-label="Day" value=${day} onChange=${({ target }) => show(target.value)} />
      <button class="quiet square" aria-label="The next day that has recordings" disabled=${!later}
        onClick=${() => show(later)}>
        <${Icon} name="forward" />
      </button>
    </div>
  `;
}

/** Times are seconds since midnight. It shows the whole day, or the hour that was clicked. */
export function DayTimeline({ listing: { day, cameras }, route }) {
  if (!cameras.length) return null;
  const isZoomed = route.hour >= 0;
  const [from, length, steps] = isZoomed ? [route.hour * HOUR, HOUR, 12] : [0, 24 * HOUR, 24];
  const placed = (start, end) => ({ left: percent((start - from) / length), width: percent((end - start) / length) });
  const ticks = Array.from({ length: steps }, (_, index) => formatTimeOfDay(from + (index * length) / steps));

  function open(recording, event) {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    const share = event.detail ? (event.clientX - left) / width : 0; // a key has no place
    const into = Math.max(from - recording.start, share * (recording.end - recording.start));
    openItem(recording, recording.time + into);
  }

  return html`
    <div class="day" role="group" aria-label=${`Recordings of ${day}`}>
      <div class="hours">
        ${ticks.map((tick, hour) => html`
          <button disabled=${isZoomed} title=${isZoomed ? undefined : `Show the hour from ${tick.slice(0, 5)}`}
            onClick=${() => showList("days", { day, hour })}>${tick.slice(0, isZoomed ? 5 : 2)}</button>
        `)}
      </div>
      ${cameras.map(({ camera, recordings, events }) => html`
        <span class="camera" title=${camera}>${camera || "No camera name"}</span>
        <div class="row">
          ${recordings.map((recording) => {
            const label = `${recording.video}, ${formatTimeOfDay(recording.start)}–${formatTimeOfDay(recording.end)}`;
            return html`
              <button key=${recording.id} class="recording" style=${placed(recording.start, recording.end)}
                title=${label}
                aria-label=${label} aria-current=${String(recording.video === route.video)} tabindex="-1"
                onClick=${singleClick((event) => open(recording, event))} />
            `;
          })}
          ${events.map(([start, end]) => html`<span class="event" style=${placed(start, end)} />`)}
        </div>
      `)}
      <p class="legend">
        <span><i />recorded</span><span class="described"><i />has a sentence</span>
        ${isZoomed ? html`<button onClick=${() => showList("days", { day, hour: -1 })}>Whole day</button>` : html`<span>Click an hour to enlarge it.</span>`}
      </p>
    </div>
  `;
}
