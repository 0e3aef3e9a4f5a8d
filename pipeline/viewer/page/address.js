// The route says what is open. It is kept in the address, so that Back and a reload return to it.

const LISTS = ["videos", "doubts", "conflicts", "days", "search"];

export const HOME = {
  list: "videos",
  page: 1,
  named: "", // filters the videos by name
  day: "", // as 2026-03-14. Empty for the latest
  hour: -1, // of that day, if only one is shown
  query: "",
  where: [], // conditions
  weak: false, // whether weak matches are listed
  picture: null, // to search by: { name, dataUrl }. It is too long for an address, so the history entry holds it
  video: "",
  item: "", // the id of the open item of the list
  sentence: "", // the key of the chosen sentence
  time: -1, // where to start playing, if not at that sentence
};

/** Return the route in the address. A field that is missing or mistyped has its default. */
export function readRoute() {
  const route = { ...HOME };
  for (const [name, text] of new URLSearchParams(location.hash.slice(1))) {
    const value = parsed(text);
    if (value?.constructor === HOME[name]?.constructor && name in HOME) route[name] = value;
  }
  if (!LISTS.includes(route.list)) route.list = HOME.list;
  route.picture = history.state?.picture ?? null;
  return route;
}

export function writeRoute({ picture, ...route }, { replaces }) {
  // A field is JSON, which can hold a file name that isn't UTF-8.
  const fields = Object.entries(route).map(([name, value]) => [name, JSON.stringify(value)]);
  const chosen = fields.filter(([name, text]) => text !== JSON.stringify(HOME[name]));
  const address = `#${new URLSearchParams(chosen)}`;
  if (replaces) history.replaceState({ picture }, "", address);
  else history.pushState({ picture }, "", address);
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
