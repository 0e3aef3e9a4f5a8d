// Requests to the server (routes.py).

export const token = new URLSearchParams(location.search).get("token");

const UNREACHABLE = "The viewer doesn't answer. If it has stopped, start it again and open the address that it prints.";

/** Return the address of a route. A field whose value is a list is repeated. */
export function address(path, fields = {}) {
  const pairs = Object.entries({ ...fields, token }).flatMap(([name, values]) =>
    [values].flat().map((value) => `${name}=${[...String(value)].map(encodeCharacter).join("")}`),
  );
  return `${path}?${pairs.join("&")}`;
}

// A byte of a file name that isn't UTF-8 arrives as a lone surrogate, and goes back as that byte.
function encodeCharacter(character) {
  if (character.isWellFormed()) return encodeURIComponent(character);
  return `%${character.charCodeAt(0).toString(16).slice(2)}`;
}

/** Fetch a route. A failure becomes an Error whose message can be shown. */
export async function request(path, fields, options) {
  const response = await fetch(address(path, fields), options).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ error: "Something went wrong. The terminal says what." }));
  throw Object.assign(new Error(answer.error), { isConflict: response.status === 409 });
}

export async function get(path, fields) {
  const response = await request(`api/${path}`, fields);
  return response.json();
}

export async function post(path, fields, body) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await request(`api/${path}`, fields, options);
  return response.json();
}
