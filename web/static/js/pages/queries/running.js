// A form for a query's parameters, and the result of running it.

import { dialog } from "../../dialogs.js";
import { fill, h } from "../../dom.js";
import { onRefusal } from "../../rest.js";
import { resultView } from "../../results/rows.js";
import { schemaForm } from "../../schema-form.js";
import { button, icon, problem } from "../../widgets.js";

const JSON_TYPES = { integer: "integer", number: "number", boolean: "boolean" };

/** `run(params)` resolves to a result object. A query with nothing to fill in runs at once. */
export function runDialog({ name, parameters }, { title = name, run }) {
  const asked = parameters.filter((parameter) => !parameter.from);
  const form = schemaForm(schemaOf(asked));
  const outcome = h(".stack", { "aria-live": "polite" });

  const result = async () => resultView(await run(form.read()), { name });

  async function show() {
    if (start.form.reportValidity()) fill(outcome, await result().catch(onRefusal(problem)));
  }

  const start = button([icon("play"), "Run"], show, "primary");
  form.element.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.target.tagName !== "INPUT") return;
    event.preventDefault();
    start.click();
  });
  dialog({ title, body: [asked.length > 0 && form.element, h(".row", start), outcome], wide: true });
  if (!asked.length) start.click();
}

function schemaOf(parameters) {
  return {
    properties: Object.fromEntries(parameters.map((parameter) => [parameter.name, propertyOf(parameter)])),
    required: parameters.filter((one) => one.required && one.default == null).map(({ name }) => name),
  };
}

function propertyOf({ type, description, allowed, min, max, default: preset }) {
  const isList = type.endsWith("[]");
  const bounds = [min != null && `At least ${min}.`, max != null && `At most ${max}.`];
  const choices = isList && allowed && `Any of: ${allowed.join(", ")}.`;
  return {
    type: isList ? "array" : (JSON_TYPES[type] ?? "string"),
    format: type,
    enum: isList ? undefined : allowed,
    default: preset,
    description: [description, ...bounds, choices].filter(Boolean).join(" "),
  };
}
