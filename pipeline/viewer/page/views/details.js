// What is known of the whole video: its paragraph and chapters, and a still camera's counts and zones.

import { dropDraft } from "../drafts.js";
import { deleteZone } from "../edits.js";
import { counted, formatClockTime, formatTime } from "../format.js";
import { choose } from "../navigation.js";
import * as player from "../player.js";
import { html } from "../vendor/htm-preact.js";
import { CommandButton, Icon, IconButton, singleClick } from "./parts.js";

export function Details({ state }) {
  const { caption } = state;
  return html`
    ${caption.tracks && html`<${StillCamera} state=${state} />`}
    <section>
      <header>
        <h3>${caption.summary ? "Summary" : "Paragraph"}</h3>
        <${IconButton} state=${state} name="paragraph" icon="edit" />
      </header>
      <p class="paragraph" dir="auto">${caption.summary || caption.paragraph.text}</p>
    </section>
    ${caption.chapters.length > 0 && html`
      <section>
        <header><h3>Chapters</h3></header>
        <div class="chapters">
          ${caption.chapters.map(([title, start]) => html`
            <button onClick=${() => playChapter(caption, start)}><span class="when">${formatTime(start, 0)}</span> ${title}</button>
          `)}
        </div>
      </section>
    `}
    <p class="provenance">${originOf(caption)}</p>
  `;
}

function originOf({ camera, clock, provenance }) {
  const parts = camera ? [`Camera ${camera}`] : [];
  if (clock) {
    const source = clock.source === "metadata" ? "metadata" : "name";
    parts.push(`recorded ${formatClockTime(clock.time)}, by the file's ${source}${clock.note && ` (${clock.note})`}`);
  }
  return [...parts, provenance].join(" · ");
}

function playChapter(caption, start) {
  if (!dropDraft()) return;
  choose(caption.sentences.find(({ end }) => end > start + 0.01));
  player.seek(start);
  player.play();
}

function StillCamera({ state }) {
  const { counts, zones } = state.caption;
  return html`
    <section>
      <header><h3>Still camera</h3><${CommandButton} state=${state} name="zone" kind="quiet" /></header>
      <ul class="counts">
        ${counts.length === 0 && html`<li>No person, vehicle or animal was tracked.</li>`}
        ${counts.map(({ group, tracks, atOnce }) => html`
          <li class=${group}><i /><b>${group}</b> <span>${counted(tracks, "track")}, at most ${atOnce} at once</span></li>
        `)}
        ${zones.shapes.map((zone) => html`
          <li key=${zone.name} class="zone">
            <i /><b>${zone.name}</b> <span>${zone.seconds !== null && `occupied for ${zone.seconds} s`}</span>
            <button class="quiet square" aria-label=${`Delete the zone ${zone.name}`} title="Delete this zone"
              onClick=${singleClick(() => state.isSaving || deleteZone(zone))}><${Icon} name="close" /></button>
          </li>
        `)}
      </ul>
      ${zones.error && html`<p class="problem" role="alert">${zones.error}</p>`}
      ${zones.areStale && html`
        <div class="stale" role="status">
          <p>The sentences' counts, the table and the filters don't reflect these zones yet. To count again, run:</p>
          <code>${zones.command}</code>
        </div>
      `}
    </section>
  `;
}
