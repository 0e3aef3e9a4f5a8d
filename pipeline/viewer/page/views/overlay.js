// What is drawn on a still camera's video: the tracks, the zones, and the zone that is being drawn.
// Coordinates are shares of the picture, from its top left corner.

import { setDraftValue } from "../drafts.js";
import { clamp } from "../format.js";
import { state as latest } from "../state.js";
import { html, useRef } from "../vendor/htm-preact.js";
import { classes, keepFocus } from "./parts.js";

const GLIDE_SECONDS = 1; // at most, on either side of the change from one position to the next
const LEAST_DRAG = 0.02;

const percent = (share) => `${(100 * share).toFixed(2)}%`;
const points = (corners) => corners.map((corner) => corner.join(",")).join(" ");
const foot = ([left, , right, bottom]) => [(left + right) / 2, bottom];

export function Overlay({ state }) {
  const { caption, playback, draft, showsTracks } = state;
  const isDrawing = draft?.kind === "zone";
  const drawn = isDrawing ? draft.values.corners : [];
  const zones = showsTracks || isDrawing ? caption.zones.shapes : [];
  const present = showsTracks ? positionsAt(caption.tracks, playback.time) : [];
  const drawing = useDrawing();
  return html`
    <div class=${classes({ overlay: true, drawing: isDrawing })} ...${isDrawing ? drawing : {}}>
      <svg viewBox="0 0 1 1" preserveAspectRatio="none" aria-hidden="true">
        ${zones.map(({ outline }) => html`<polygon class="zone" points=${points(outline)} />`)}
        ${present.map(({ track, trail }) => html`<polyline class=${`trail ${track.group}`} points=${points(trail)} />`)}
        ${drawn.length > 1 && html`<polygon class="zone drawn" points=${points(drawn)} />`}
      </svg>
      ${zones.map(({ name, outline }) => {
        const [x, y] = outline.reduce((highest, corner) => (corner[1] < highest[1] ? corner : highest));
        return html`<span class="zone-name" style=${{ left: percent(x), top: percent(y) }}>${name}</span>`;
      })}
      ${present.map(({ track, box: [left, top, right, bottom] }) => html`
        <div class=${`box ${track.group}`}
          style=${{ left: percent(left), top: percent(top), width: percent(right - left), height: percent(bottom - top) }}>
          <span>${track.label}</span>
        </div>
      `)}
      ${drawn.map(([x, y]) => html`<span class="corner" style=${{ left: percent(x), top: percent(y) }} />`)}
    </div>
  `;
}

/** Return, for each track that is there at this time, its box and the points on the floor that it has passed. */
function positionsAt(tracks, time) {
  const present = tracks.filter(({ start, end, path }) => start <= time && time <= end && path.length);
  return present.map((track) => {
    const box = boxAt(track.path, time);
    const passed = track.path.filter(([start, end]) => (start + end) / 2 <= time);
    return { track, box, trail: [...passed.map(([, , ...each]) => foot(each)), foot(box)] };
  });
}

/** The detector saw one frame in each of a path's spans. Between two of them, the box glides. */
function boxAt(path, time) {
  const keyframes = path.flatMap(([start, end, ...box]) => {
    const glide = Math.min(GLIDE_SECONDS, (end - start) / 2);
    return [{ time: start + glide, box }, { time: end - glide, box }];
  });
  const before = keyframes.findLast((each) => each.time <= time) ?? keyframes[0];
  const after = keyframes.find((each) => each.time > time) ?? before;
  const share = after.time > before.time ? (time - before.time) / (after.time - before.time) : 0;
  return before.box.map((value, index) => value + share * (after.box[index] - value));
}

/** Return the handlers by which a drag draws a rectangle, and a click adds a corner to a polygon. */
function useDrawing() {
  const press = useRef(null);

  function pointOf(event) {
    const { left, top, width, height } = event.currentTarget.getBoundingClientRect();
    const shares = [(event.clientX - left) / width, (event.clientY - top) / height];
    return shares.map((share) => Number(clamp(share, 0, 1).toFixed(3)));
  }

  return {
    onPointerDown(event) {
      if (event.button !== 0) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      press.current = { point: pointOf(event), isDrag: false };
    },
    onMouseDown: keepFocus,
    onPointerMove(event) {
      if (!press.current) return;
      const [[x1, y1], [x2, y2]] = [press.current.point, pointOf(event)];
      press.current.isDrag ||= Math.min(Math.abs(x2 - x1), Math.abs(y2 - y1)) > LEAST_DRAG;
      if (press.current.isDrag) setDraftValue("corners", [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]);
    },
    onPointerUp(event) {
      const isClick = press.current && !press.current.isDrag;
      if (isClick) setDraftValue("corners", [...latest.draft.values.corners, pointOf(event)]);
      press.current = null;
    },
    onPointerCancel() {
      press.current = null;
    },
  };
}
