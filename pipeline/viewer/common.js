// Whatever comes from the folder enters the page as textContent or as a field's value, never as markup.

export const find = (selector, inside = document) => inside.querySelector(selector);
export const copy = (name) => find(`#${name}`).content.firstElementChild.cloneNode(true);
const token = new URLSearchParams(location.search).get("token");
const latest = {}; // the last request of each kind, so that a slow answer doesn't replace a newer one

// A byte of a file name that isn't UTF-8 arrives as a lone surrogate, and goes back as that byte.
export function address(path, fields = {}) {
  const encode = (letter) => letter.isWellFormed() ? encodeURIComponent(letter) : `%${letter.charCodeAt(0).toString(16).slice(2)}`;
  return `${path}?${Object.entries({ ...fields, token }).map(([name, value]) => `${name}=${[...String(value)].map(encode).join("")}`).join("&")}`;
}

export async function ask(path, fields, options) {
  const response = await fetch(address(`api/${path}`, fields), options).catch(() => {
    throw new Error("The viewer has stopped. Start `pipeline view` again, and open the address that it prints.");
  });
  const answer = await response.json().catch(() => ({ error: "Something went wrong. The terminal says what." }));
  if (!response.ok) throw Object.assign(new Error(answer.error), { isConflict: response.status === 409 });
  return answer;
}

export async function newest(kind, path, fields) {
  const request = (latest[kind] = ask(path, fields));
  const answer = await request.catch((error) => say(find("#note"), error.message));
  return latest[kind] === request ? answer : undefined;
}

export function say(element, text) {
  element.textContent = text ?? "";
  element.hidden = !text;
}

export function clock(seconds, digits = 1) {
  const rounded = Number(seconds.toFixed(digits));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

export function seconds(text) {
  const written = text.trim().replace(",", ".");
  if (!/^(\d+:){0,2}(\d+\.?\d*|\.\d+)$/.test(written)) throw new Error(`"${text}" is not a time. Write 75.5 or 1:15.5.`);
  return written.split(":").reduce((total, part) => 60 * total + Number(part), 0);
}

export const span = (start, end) => `${clock(start)}–${clock(end)}`;
export const percent = (share) => (share == null ? "" : `${Math.round(100 * share)}%`);
export const same = (first, second) => JSON.stringify(first) === JSON.stringify(second);
