// Times and numbers as text, and back.

const SECONDS_IN_A_DAY = 86_400;

const twoDigits = (number) => String(number).padStart(2, "0");

/** Write seconds as 1:05.5 or 1:01:05.5. */
export function formatTime(seconds, digits = 1) {
  const rounded = Number(Math.max(0, seconds).toFixed(digits));
  const hours = Math.floor(rounded / 3600);
  const minutes = Math.floor(rounded / 60) % 60;
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return hours ? `${hours}:${twoDigits(minutes)}:${rest}` : `${minutes}:${rest}`;
}

/** Write a time to the millisecond, without zeros that say nothing. */
export function formatExactTime(seconds) {
  return formatTime(seconds, 3).replace(/0{1,2}$/, "");
}

/** Write a span with as many decimals as it takes to tell its start from its end. */
export function formatSpan(start, end) {
  const digits = [1, 2, 3].find((each) => formatTime(start, each) !== formatTime(end, each));
  return digits ? `${formatTime(start, digits)}–${formatTime(end, digits)}` : formatTime(start);
}

/** Write seconds since midnight as 14:05:09. */
export function formatTimeOfDay(seconds) {
  const whole = Math.floor(seconds + SECONDS_IN_A_DAY); // a recording may begin the day before
  return [Math.floor(whole / 3600) % 24, Math.floor(whole / 60) % 60, whole % 60].map(twoDigits).join(":");
}

// A clock time comes in ISO 8601. It is shown as the camera's clock read, which a Date would shift to this time zone.
export const formatClockTime = (text) => text.slice(0, 19).replace("T", " ");
export const secondOfDay = (text) => parseTime(text.slice(11, 19));

export function parseTime(text) {
  const written = text.trim().replace(",", ".");
  if (!/^(\d+:){0,2}(\d+\.?\d*|\.\d+)$/.test(written)) {
    throw new Error(`“${text}” is not a time. Write 75.5 or 1:15.5.`);
  }
  return written.split(":").reduce((total, part) => 60 * total + Number(part), 0);
}

export const formatNumber = (number) => number.toLocaleString("en");
export const formatPercent = (share) => `${Math.round(100 * share)}%`;

export function counted(number, singular, plural = `${singular}s`) {
  return `${formatNumber(number)} ${number === 1 ? singular : plural}`;
}

/** Quote the first words of a text. */
export function quoted(text, longest = 48) {
  const characters = [...text];
  return characters.length > longest ? `“${characters.slice(0, longest).join("").trimEnd()}…”` : `“${text}”`;
}

export const clamp = (number, lowest, highest) => Math.min(Math.max(number, lowest), highest);
