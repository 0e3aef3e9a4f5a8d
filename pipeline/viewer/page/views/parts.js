// Small pieces that several views use.

import { COMMANDS, runCommand } from "../commands.js";
import { Component, html, useLayoutEffect, useRef } from "../vendor/htm-preact.js";

const DOUBLE_TAP_MILLISECONDS = 400;
const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", Escape: "Esc" };

// Outlines on a grid of 20 by 20.
const ICONS = {
  back: "M12.5 4 6.5 10l6 6",
  forward: "M7.5 4l6 6-6 6",
  up: "M4 12.5l6-6 6 6",
  down: "M4 7.5l6 6 6-6",
  close: "M5 5l10 10M15 5 5 15",
  search: "M14 8.5a5.5 5.5 0 1 1-11 0 5.5 5.5 0 0 1 11 0zM12.6 12.6 17 17",
  filter: "M3 5h14M5.5 10h9M8 15h4",
  picture: "M3 4h14v12H3zM3 14l4.5-4.5 3 3 2-2L17 15M13 7.5h.01",
  film: "M3 4h14v12H3zM6.5 4v12M13.5 4v12M3 10h3.5M13.5 10H17",
  play: "M6 4l10 6-10 6z",
  pause: "M7 4v12M13 4v12",
  sound: "M3 8v4h3l4 3.5v-11L6 8zM13 7.5a3.5 3.5 0 0 1 0 5M15 5a7 7 0 0 1 0 10",
  muted: "M3 8v4h3l4 3.5v-11L6 8zM13.5 8l4 4M17.5 8l-4 4",
  fullScreen: "M3 7.5V3h4.5M12.5 3H17v4.5M17 12.5V17h-4.5M7.5 17H3v-4.5",
  plus: "M10 4.5v11M4.5 10h11",
  minus: "M4.5 10h11",
  tracks: "M4 3h12v14H4zM12 8a2 2 0 1 1-4 0 2 2 0 0 1 4 0zM6.5 17a3.5 4.5 0 0 1 7 0",
  zone: "M4 7l8-4 5 6-3 8-10-2z",
  details: "M17.5 10a7.5 7.5 0 1 1-15 0 7.5 7.5 0 0 1 15 0zM10 9.5V14M10 6.5h.01",
  edit: "M3.5 16.5l1-4 9-9 3 3-9 9zM11.5 5.5l3 3",
};

export function Icon({ name }) {
  return html`<svg class="icon" viewBox="0 0 20 20" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;
}

export const keyName = (key) => KEY_NAMES[key] ?? key;

export function classes(conditions) {
  return Object.keys(conditions).filter((name) => conditions[name]).join(" ");
}

let lastTap = -Infinity;

/** Wrap a click handler so that it ignores the second half of a double click, or of a double tap. */
export function singleClick(handler) {
  return (event) => {
    const isSecondTap = event.pointerType === "touch" && event.timeStamp - lastTap < DOUBLE_TAP_MILLISECONDS;
    if (event.pointerType === "touch") lastTap = event.timeStamp;
    if (event.detail <= 1 && !isSecondTap) handler(event);
  };
}

/** A command's button, with its label and key. It keeps the focus while it is off, which a disabled one would lose. */
export function CommandButton({ state, name, kind = "" }) {
  const command = COMMANDS[name];
  return html`
    <button type="button" class=${kind} data-command=${name} aria-disabled=${String(!command.isOn(state))}
      onClick=${singleClick(() => runCommand(command))}>
      ${command.label}<kbd>${keyName(command.key)}</kbd>
    </button>
  `;
}

/** A command's button, with an icon or a few characters. */
export function IconButton({ state, name, icon, text, isPressed }) {
  const command = COMMANDS[name];
  return html`
    <button type="button" class="quiet square" data-command=${name} aria-label=${command.label}
      title=${`${command.label} (${keyName(command.key)})`} aria-disabled=${String(!command.isOn(state))}
      aria-pressed=${isPressed === undefined ? undefined : String(isPressed)} onClick=${() => runCommand(command)}>
      ${text ?? html`<${Icon} name=${icon} />`}
    </button>
  `;
}

/** Wrap a view so that it is drawn again only when a prop has changed. Long lists needn't follow the playhead. */
export function memo(view) {
  return class extends Component {
    shouldComponentUpdate(props) {
      return Object.keys(props).some((name) => props[name] !== this.props[name]);
    }

    render(props) {
      return view(props);
    }
  };
}

/** Return a ref for a list. Its element that matches `selector` is scrolled into view when a dependency changes. */
export function useKeptInView(selector, dependencies) {
  const list = useRef();
  useLayoutEffect(() => {
    list.current?.querySelector(selector)?.scrollIntoView({ block: "nearest" });
  }, dependencies);
  return list;
}

/** Wrap a form's handler so that the browser doesn't submit it too. */
export function submitting(handler) {
  return (event) => {
    event.preventDefault();
    handler(event.target.elements);
  };
}

/** As a mousedown handler, this leaves the focus in the field that has it, so that Enter still saves. */
export function keepFocus(event) {
  event.preventDefault();
}
