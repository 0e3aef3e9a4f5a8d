// Plays a video whose format the browser lacks, from pieces that the server converts as they are needed.

import { request } from "./api.js";
import { clamp } from "./format.js";

const Source = window.MediaSource ?? window.ManagedMediaSource;
const TYPES = { mp4: 'video/mp4; codecs="avc1.42c01f, mp4a.40.2"', webm: 'video/webm; codecs="vp8, opus"' };
const KIND = Object.keys(TYPES).find((kind) => Source?.isTypeSupported(TYPES[kind]));
const PIECES_AHEAD = 2;
const SHORTEST_PIECE_SECONDS = 0.05;
const FIRST_RETRY_MILLISECONDS = 1000;
const LONGEST_RETRY_MILLISECONDS = 30_000;

export function canConvert(caption) {
  return Boolean(KIND && caption.span);
}

/** Feed the element the pieces around the time that `now` returns, until `signal` aborts. A failed one is retried. */
export async function playConverted(element, caption, { now, showTrouble, signal }) {
  const { video, pieceSeconds } = caption;
  const [start, end] = caption.span;
  const last = Math.max(0, Math.ceil((end - start - SHORTEST_PIECE_SECONDS) / pieceSeconds) - 1);
  const source = new Source();
  element.disableRemotePlayback = true; // which ManagedMediaSource requires
  element.src = URL.createObjectURL(source);
  await nextEvent(source, ["sourceopen"]);
  if (signal.aborted) return;
  URL.revokeObjectURL(element.src);
  source.duration = end;
  const buffer = source.addSourceBuffer(TYPES[KIND]);
  const held = new Set();

  async function append(number) {
    const response = await request("piece", { video, number, kind: KIND }, { signal });
    const data = await response.arrayBuffer();
    buffer.timestampOffset = start + number * pieceSeconds;
    buffer.appendBuffer(data);
    await nextEvent(buffer, ["updateend"]);
    held.add(number);
  }

  // The browser drops pieces to make room.
  function forgetDropped() {
    for (const number of held) {
      if (number < last && !covers(buffer.buffered, start + (number + 0.5) * pieceSeconds)) held.delete(number);
    }
  }

  let retryMilliseconds = FIRST_RETRY_MILLISECONDS;
  while (!signal.aborted) {
    const current = clamp(Math.floor((now() - start) / pieceSeconds), 0, last);
    const wanted = Array.from({ length: PIECES_AHEAD + 1 }, (_, ahead) => current + ahead);
    const missing = wanted.find((number) => number <= last && !held.has(number));
    if (missing === undefined) {
      if (wanted.includes(last) && source.readyState === "open") source.endOfStream();
      await nextEvent(element, ["timeupdate", "seeking", "emptied"]);
      if (!signal.aborted) forgetDropped();
      continue;
    }
    try {
      await append(missing);
      retryMilliseconds = FIRST_RETRY_MILLISECONDS;
      if (!signal.aborted && !element.error) showTrouble("");
    } catch (error) {
      if (signal.aborted || element.error) return;
      showTrouble(`A part of this video didn't load, and is being tried again. ${error.message}`);
      await nextEvent(element, ["seeking", "emptied"], retryMilliseconds);
      retryMilliseconds = Math.min(2 * retryMilliseconds, LONGEST_RETRY_MILLISECONDS);
    }
  }
}

function covers(ranges, time) {
  for (let index = 0; index < ranges.length; index++) {
    if (ranges.start(index) <= time && time <= ranges.end(index)) return true;
  }
  return false;
}

/** Wait for the first of these events, or for at most `milliseconds` if that is given. */
function nextEvent(target, names, milliseconds) {
  return new Promise((resolve) => {
    const listening = new AbortController();
    const finish = () => {
      listening.abort();
      resolve();
    };
    for (const name of names) target.addEventListener(name, finish, { signal: listening.signal });
    if (milliseconds) setTimeout(finish, milliseconds);
  });
}
