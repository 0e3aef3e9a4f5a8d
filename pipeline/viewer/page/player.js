// The video element. It is told what to do from here, and reports what it does to the state's `playback`.

import { address } from "./api.js";
import { chosenSentence, SEEK_ERROR_SECONDS } from "./captions.js";
import { canConvert, playConverted } from "./conversion.js";
import { clamp } from "./format.js";
import { NO_PLAYBACK, state, update, updatePart } from "./state.js";

const REPORT_MILLISECONDS = 66; // while it plays: often enough for the playhead and the boxes to glide
const LAST_FRAME_SECONDS = 0.05; // before a sentence's end. The frame at its very end belongs to what follows
const SPEEDS = [1, 1.5, 2, 4, 0.5];

export const element = Object.assign(document.createElement("video"), { playsInline: true, preload: "auto" });

let loaded = null; // the caption whose video it holds
let conversion = null; // an AbortController, while that is converted
let waitingTime = null; // where to go once the video has loaded
let wantsToPlay = false; // likewise
let reporter = null;

// A sound track may run on a little after the last frame.
export const now = () => waitingTime ?? Math.min(element.currentTime, loaded?.span?.[1] ?? Infinity);
export const isPlaying = () => (waitingTime === null ? !element.paused : wantsToPlay);

export function load(caption) {
  unload();
  waitingTime = caption.span?.[0] ?? 0;
  if (!caption.reachable) return;
  loaded = caption;
  element.src = address("video", { video: caption.video });
}

export function unload() {
  conversion?.abort();
  [loaded, conversion, waitingTime, wantsToPlay] = [null, null, null, false];
  element.removeAttribute("src");
  element.load();
  update({ playback: { ...NO_PLAYBACK, aspect: state.playback.aspect } });
}

/** Load the video again after a failure, and carry on from where it was. */
export function retry() {
  const time = now();
  load(state.caption);
  seek(time);
  play();
}

export function seek(time) {
  const [start, end] = state.caption?.span ?? [0, Infinity];
  if (waitingTime === null) element.currentTime = clamp(time, start, end);
  else waitingTime = clamp(time, start, end);
  report();
}

export function play() {
  wantsToPlay = loaded !== null;
  // A browser may refuse until the page has been clicked. The button then still offers Play.
  if (waitingTime === null) element.play().catch(report);
  report();
}

export function pause() {
  wantsToPlay = false;
  element.pause();
  report();
}

export function togglePlaying() {
  if (isPlaying()) pause();
  else play();
}

export function toggleSound() {
  element.muted = !element.muted;
  update({ isMuted: element.muted });
}

export function changeSpeed() {
  const speed = SPEEDS[(SPEEDS.indexOf(state.speed) + 1) % SPEEDS.length];
  element.defaultPlaybackRate = speed; // which the next video starts with
  element.playbackRate = speed;
  update({ speed });
}

export function toggleFullScreen() {
  if (document.fullscreenElement) document.exitFullscreen();
  else if (document.fullscreenEnabled) element.closest(".stage").requestFullscreen();
  else element.webkitEnterFullscreen?.(); // an iPhone enlarges only the video itself
}

/** In To review, pause when playing reaches the chosen sentence's end, so that it isn't judged by what follows. */
function reportPlaying() {
  const sentence = state.route.list === "doubts" && chosenSentence(state);
  const stop = sentence && sentence.end - LAST_FRAME_SECONDS;
  if (!sentence || state.playback.time >= stop || now() < stop) return report();
  pause();
  seek(stop + SEEK_ERROR_SECONDS); // just past the stop, so that Play carries on
}

function report() {
  updatePart("playback", { time: now(), isPaused: !isPlaying() });
  clearTimeout(reporter);
  if (!element.paused) reporter = setTimeout(reportPlaying, REPORT_MILLISECONDS);
}

function showTrouble(trouble) {
  updatePart("playback", { trouble });
}

function convert() {
  if (conversion || !canConvert(loaded)) return showTrouble("This video can't be played here.");
  if (waitingTime === null) [waitingTime, wantsToPlay] = [element.currentTime, !element.paused];
  conversion = new AbortController();
  updatePart("playback", { isConverted: true });
  playConverted(element, loaded, { now, showTrouble, signal: conversion.signal });
}

element.addEventListener("error", () => {
  if (!loaded || !element.error) return;
  if (element.error.code === MediaError.MEDIA_ERR_NETWORK) showTrouble("The video stopped loading.");
  else convert();
});

element.addEventListener("loadedmetadata", () => {
  if (!loaded) return;
  if (!element.videoWidth && !conversion) return convert(); // it knows the sound's format, and not the picture's
  const time = now();
  waitingTime = null;
  seek(time);
  if (wantsToPlay) play();
});

element.addEventListener("resize", () => {
  if (element.videoWidth) updatePart("playback", { aspect: element.videoWidth / element.videoHeight });
});

for (const name of ["play", "pause", "seeked", "ended"]) element.addEventListener(name, report);
