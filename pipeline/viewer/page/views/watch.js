// The open video: its player and timeline, what is known of it, and its sentences.

import { formatTime, formatTimeOfDay, secondOfDay } from "../format.js";
import { closeVideo, go } from "../navigation.js";
import * as player from "../player.js";
import { update } from "../state.js";
import { html } from "../vendor/htm-preact.js";
import { Details } from "./details.js";
import { Editor } from "./editor.js";
import { Overlay } from "./overlay.js";
import { classes, Icon, IconButton, singleClick } from "./parts.js";
import { Sentences } from "./sentences.js";
import { Timeline } from "./timeline.js";

export function Watch({ state }) {
  const { route, caption, draft, showsDetails } = state;
  return html`
    <section class=${classes({ watch: true, "shows-details": showsDetails, drafting: draft })}
      aria-label="The open video">
      <header class="title-bar">
        <button class="quiet square close" aria-label="Back to the list" title="Back to the list (Esc)"
          onClick=${singleClick(closeVideo)}><${Icon} name="back" /></button>
        <h2 title=${route.video}>${route.video}</h2>
        <button class="quiet square details-toggle" aria-label="Details" aria-pressed=${String(showsDetails)}
          onClick=${() => update({ showsDetails: !showsDetails })}><${Icon} name="details" /></button>
        <${IconButton} state=${state} name="previousItem" icon="up" />
        <${IconButton} state=${state} name="nextItem" icon="down" />
      </header>
      <div class="stage">
        <${Screen} state=${state} />
        <${Controls} state=${state} />
        ${caption?.span && html`<${Timeline} state=${state} />`}
      </div>
      <div class="details">${caption && html`<${Details} state=${state} />`}</div>
      <div class="panel">
        ${caption && (draft ? html`<${Editor} key=${draft.initial} state=${state} />` : html`<${Sentences} state=${state} />`)}
      </div>
    </section>
  `;
}

function attachPlayer(holder) {
  holder?.append(player.element);
}

/** Return why the video doesn't play, with a way to try again if there is one. */
function troubleOf({ route, caption, captionError, playback }) {
  if (captionError && !caption) {
    return { text: captionError, retry: () => go({ video: route.video }, { replaces: true }) };
  }
  if (caption && !caption.reachable) {
    return { text: "This video is not where it was captioned. To play it, start the viewer with --videos." };
  }
  return playback.trouble ? { text: playback.trouble, retry: player.retry } : null;
}

function Screen({ state }) {
  const { caption, playback } = state;
  const trouble = troubleOf(state);
  return html`
    <div class="screen">
      <div class="frame" style=${{ "--aspect": String(playback.aspect) }}>
        <div class="picture" ref=${attachPlayer} onClick=${singleClick(player.togglePlaying)} />
        ${caption?.tracks && caption.reachable && html`<${Overlay} state=${state} />`}
      </div>
      ${trouble && html`
        <div class="trouble" role="alert">
          <p>${trouble.text}</p>
          ${trouble.retry && html`<button onClick=${trouble.retry}>Try again</button>`}
        </div>
      `}
    </div>
  `;
}

function Controls({ state }) {
  const { caption, playback, isMuted, speed, showsTracks } = state;
  return html`
    <div class="controls">
      <${IconButton} state=${state} name="play" icon=${playback.isPaused ? "play" : "pause"} />
      <span class="time">
        ${formatTime(playback.time)}${caption?.span && html`<span class="length"> / ${formatTime(caption.span[1])}</span>`}
      </span>
      ${caption?.clock && caption.span && html`
        <span class="tag clock" title="The time of day">
          ${formatTimeOfDay(secondOfDay(caption.clock.time) + playback.time - caption.span[0])}
        </span>
      `}
      ${playback.isConverted && html`
        <span class="tag converted"
          title="Your browser lacks this format, so it is converted as it plays.">converted</span>
      `}
      <span class="gap" />
      ${caption?.tracks && html`
        <${IconButton} state=${state} name="tracks" icon="tracks" isPressed=${showsTracks} />
        <${IconButton} state=${state} name="zone" icon="zone" />
      `}
      <${IconButton} state=${state} name="zoomOut" icon="minus" />
      <${IconButton} state=${state} name="zoomIn" icon="plus" />
      <${IconButton} state=${state} name="speed" text=${`${speed}×`} />
      <${IconButton} state=${state} name="sound" icon=${isMuted ? "muted" : "sound"} />
      <${IconButton} state=${state} name="fullScreen" icon="fullScreen" />
    </div>
  `;
}
