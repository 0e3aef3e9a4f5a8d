// The menu that builds a condition from the folder's fields, so that nobody needs the syntax.

import { update } from "../state.js";
import { html, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.js";
import { submitting } from "./parts.js";

const EQUALITY = { "=": "is", "!=": "is not" };
const ORDER = { ">=": "at least", "<=": "at most", ">": "over", "<": "under", ...EQUALITY };
const TIME = { ">=": "from", "<=": "until" };
const COMPARISONS = { choice: EQUALITY, text: EQUALITY, number: ORDER, date: { "=": "on", ...TIME }, time: TIME };

export function FilterMenu({ fields, onAdd }) {
  const [name, setName] = useState(fields[0].name);
  const field = fields.find((each) => each.name === name) ?? fields[0];
  const first = useRef();
  useLayoutEffect(() => first.current.focus(), []);

  function addBuilt({ comparison, value }) {
    const needsQuotes = /\sand\s|&&/i.test(value.value);
    onAdd(`${field.name}${comparison.value}${needsQuotes ? `"${value.value}"` : value.value.trim()}`);
  }

  return html`
    <div class="backdrop" onClick=${() => update({ menu: null })} />
    <div class="menu" role="group" aria-label="Filters">
      <form class="built" onSubmit=${submitting(addBuilt)}>
        <label class="wide">Only moments where
          <select ref=${first} name="field" value=${field.name} onChange=${({ target }) => setName(target.value)}>
            ${fields.map((each) => html`<option value=${each.name}>${each.name}</option>`)}
          </select>
        </label>
        <select key=${`comparison ${field.name}`} name="comparison" aria-label="Comparison">
          ${Object.entries(COMPARISONS[field.kind]).map(([sign, words]) => html`<option value=${sign}>${words}</option>`)}
        </select>
        <${ValueField} key=${field.name} field=${field} />
        <button class="primary">Add</button>
      </form>
      <form class="typed" onSubmit=${submitting(({ condition }) => onAdd(condition.value.trim()))}>
        <label>Or type a condition
          <input name="condition" required pattern=".*\\S.*" autocomplete="off"
            placeholder="length>=4 and checked=no" />
        </label>
        <button>Add</button>
      </form>
    </div>
  `;
}

function ValueField({ field }) {
  if (field.kind === "choice") {
    return html`
      <select name="value" aria-label="Value">${field.options.map((each) => html`<option value=${each}>${each}</option>`)}</select>
    `;
  }
  const type = field.kind === "date" || field.kind === "time" ? field.kind : "text";
  return html`
    <input name="value" type=${type} required autocomplete="off" aria-label="Value" placeholder=${field.hint}
      inputmode=${field.kind === "number" ? "decimal" : undefined} />
  `;
}
