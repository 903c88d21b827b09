import { fill, h } from "./dom.js";
import { get, onRefusal } from "./rest.js";

/** Fills `element` with questions that this project can answer. A click passes one to `ask`. */
export async function showExamples(element, ask, most) {
  // The page works without them, and says elsewhere that it is offline.
  const { examples } = await get("examples").catch(onRefusal(() => ({ examples: [] })));
  fill(
    element,
    examples.slice(0, most).map((text) => h("button.example", { onclick: () => ask(text) }, text)),
  );
}
