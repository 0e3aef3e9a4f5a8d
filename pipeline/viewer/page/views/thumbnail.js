// A frame of a video, fetched once it is on the screen.
//
// The server decodes each one, and a browser opens only six connections to it. So thumbnails wait in a queue, and leave
// the other connections to saving and playing.

import { address } from "../api.js";
import { html, useEffect, useRef } from "../vendor/htm-preact.js";
import { Icon } from "./parts.js";

const MOST_AT_ONCE = 2;

const waiting = new Set(); // images that are on the screen
let loadingCount = 0;

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) waiting.add(target);
      else waiting.delete(target);
    }
    loadWaiting();
  },
  { rootMargin: "200px" },
);

function forget(image) {
  waiting.delete(image);
  observer.unobserve(image);
}

function loadWaiting() {
  for (const image of waiting) {
    if (loadingCount >= MOST_AT_ONCE) return;
    forget(image);
    load(image);
  }
}

async function load(image) {
  loadingCount += 1;
  image.src = image.dataset.source;
  try {
    await image.decode();
    image.classList.add("loaded");
  } catch {
    // The icon stays in its place.
  }
  loadingCount -= 1;
  loadWaiting();
}

/** `time` is null for a video that has no frames at hand. */
export function Thumbnail({ video, time, label }) {
  const source = time === null ? null : address("still", { video, time: time.toFixed(3) });
  const image = useRef();
  useEffect(() => {
    const element = image.current;
    if (!source || !element) return undefined;
    observer.observe(element);
    return () => forget(element);
  }, [source]);
  return html`
    <span class="thumbnail">
      <${Icon} name="film" />
      ${source && html`<img ref=${image} alt="" data-source=${source} />`}
      ${label && html`<span class="duration">${label}</span>`}
    </span>
  `;
}
