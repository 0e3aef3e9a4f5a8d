// The video as it is, or where the browser lacks its format, in pieces that are converted as they are needed.

import { address, find, say } from "./common.js?token={token}";

export const player = find("#player");
const Source = window.MediaSource ?? window.ManagedMediaSource;
const TYPES = { mp4: 'video/mp4; codecs="avc1.42c01f, mp4a.40.2"', webm: 'video/webm; codecs="vp8, opus"' };
const PIECES_AHEAD = 2;

let playing = null; // its caption
let converted = null; // the source that the pieces go to
let waitingJump = null; // the time to go to once the video has loaded

export const now = () => waitingJump ?? player.currentTime;

export function load(caption) {
  [playing, converted, waitingJump] = [caption, null, null];
  player.hidden = !caption.reachable;
  say(find("#trouble"), caption.reachable ? "" : "This video is not where it was captioned. Start the viewer with --videos to play it.");
  if (caption.reachable) player.src = address("video", { video: caption.video });
  else player.pause();
}

export function jump(time) {
  waitingJump = player.readyState === player.HAVE_NOTHING ? time : null;
  if (player.hidden || waitingJump !== null) return;
  player.currentTime = time;
  player.play().catch(() => {}); // the browser may want a click first
}

const next = (target, ...names) => new Promise((resolve) => {
  const heard = new AbortController();
  for (const name of names) target.addEventListener(name, () => resolve(heard.abort()), { signal: heard.signal });
});

async function convert() {
  const kind = Object.keys(TYPES).find((each) => Source?.isTypeSupported(TYPES[each]));
  if (converted || !kind || !playing.span) return say(find("#trouble"), "This video can't be played here.");
  const { video, span: [start, end], pieceSeconds } = playing;
  const source = (converted = new Source());
  waitingJump ??= Math.max(start, player.currentTime) || null;
  player.disableRemotePlayback = true;
  player.src = URL.createObjectURL(source);
  say(find("#trouble"), "Your browser lacks this format, so it is converted as it plays.");
  await next(source, "sourceopen");
  source.duration = end;
  const buffer = source.addSourceBuffer(TYPES[kind]);
  const last = Math.max(0, Math.ceil((end - start - 0.05) / pieceSeconds) - 1);
  const held = new Set();
  const covers = (time) => Array.from({ length: buffer.buffered.length }).some((_, at) => buffer.buffered.start(at) <= time && time <= buffer.buffered.end(at));
  const isDropped = (number) => number < last && !covers(start + (number + 0.5) * pieceSeconds); // to make room
  while (converted === source) {
    const current = Math.min(last, Math.max(0, Math.floor((now() - start) / pieceSeconds)));
    const wanted = Array.from({ length: PIECES_AHEAD + 1 }, (_, ahead) => current + ahead);
    const number = wanted.find((each) => each <= last && !held.has(each));
    if (number === undefined) {
      if (wanted.includes(last) && source.readyState === "open") source.endOfStream();
      await next(player, "timeupdate", "seeking", "emptied");
      if (converted === source) for (const each of [...held].filter(isDropped)) held.delete(each);
      continue;
    }
    const response = await fetch(address("piece", { video, number, kind }));
    const data = await (response.ok ? response.arrayBuffer() : response.json());
    if (converted !== source) return;
    if (!response.ok) return say(find("#trouble"), `This video ${data.error}.`);
    buffer.timestampOffset = start + number * pieceSeconds;
    buffer.appendBuffer(data);
    await next(buffer, "updateend");
    held.add(number);
  }
}

player.addEventListener("error", convert);
player.addEventListener("loadedmetadata", () => {
  if (!player.videoWidth) convert(); // it knows the sound's format, and not the picture's
  else if (waitingJump !== null) jump(waitingJump);
});
