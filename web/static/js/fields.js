// Labelled controls, and submitting a form of them.

import { h, newId } from "./dom.js";
import { onRefusal } from "./rest.js";
import { problem, whileBusy } from "./widgets.js";

export function field(label, control, hint) {
  control.id ||= newId();
  return h(".field", h("label", { for: control.id }, label), control, hintFor(control, hint));
}

/** `options` are values, or `[value, label]` pairs. */
export function select(options, attributes = {}) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h(
    "select",
    attributes,
    pairs.map(([value, label]) => h("option", { value }, label)),
  );
}

/** A checkbox, or with `type: "radio"` a radio button. */
export function choice(label, attributes = {}, hint) {
  const input = h("input", { type: "checkbox", id: newId(), ...attributes });
  return h(".choice", input, h(".grow", h("label", { for: input.id }, label), hintFor(input, hint)));
}

/** A switch that takes effect at once, and flips back if `change(on)` is refused. */
export function toggle(label, { checked, disabled, hint, change }) {
  async function onchange({ target }) {
    const wanted = target.checked;
    try {
      await change(wanted);
    } catch (error) {
      target.checked = !wanted;
      throw error;
    }
  }
  return choice(h("strong", label), { role: "switch", checked, disabled, onchange }, hint);
}

function hintFor(control, hint) {
  if (!hint) return null;
  control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h("span.hint", { id: `${control.id}-hint` }, hint);
}

/** Calls `submit` with the form's named fields. A refusal is shown above the form's last child, its buttons. */
export function onSubmit(form, submit) {
  let shown;
  const send = async () => submit(Object.fromEntries(new FormData(form)));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    whileBusy(event.submitter ?? form, () => {
      shown?.remove();
      return send().catch(onRefusal((error) => form.lastElementChild.before((shown = problem(error)))));
    });
  });
}
