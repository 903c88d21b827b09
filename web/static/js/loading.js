// A part of a page that is fetched: its loading and error states, and refreshing it.

import { fill, h } from "./dom.js";
import { onRefusal } from "./rest.js";
import { firstAttempt, onChange } from "./socket.js";
import { button, empty, loading } from "./widgets.js";

/**
 * Fills `element` with what the async `render` returns: now, and again when one of the socket's `topics` changes.
 * Returns a function that does so on demand. One fetch runs at a time, and the last wish is always met.
 */
export function load(element, render, topics = []) {
  let running;
  let wanted = false;

  async function run() {
    try {
      await firstAttempt;
      while (wanted) {
        wanted = false;
        const content = await render().catch(onRefusal((error) => failure(error, refresh)));
        if (content) keepingFocus(element, () => fill(element, content));
      }
    } finally {
      running = null;
    }
  }

  function refresh() {
    wanted = true;
    return (running ??= run());
  }

  fill(element, loading());
  onChange(topics, refresh);
  refresh();
  return refresh;
}

function failure(error, retry) {
  return empty("This could not be loaded", error.message, error.status !== 403 && button("Try again", retry));
}

/**
 * Like `load`, for a list that comes in pages. `fetchPage(cursor)` resolves to an answer with `next_cursor` and the
 * list under `key`; `draw(items)` gets all that have been fetched.
 */
export function loadPages(element, { key, fetchPage, draw, topics }) {
  function view(items, cursor) {
    async function more() {
      const page = await fetchPage(cursor);
      keepingFocus(element, () => fill(element, view([...items, ...page[key]], page.next_cursor)));
    }
    return [draw(items), cursor && h(".table-more", button("Show older", more, "quiet small"))];
  }
  return load(element, () => fetchPage().then((page) => view(page[key], page.next_cursor)), topics);
}

/** Someone using the keyboard stays on the control in the same place when the content is drawn anew. */
export function keepingFocus(element, redraw) {
  const controls = () => [...element.querySelectorAll("a, button, input, select, summary, textarea, [tabindex]")];
  const position = controls().indexOf(document.activeElement);
  redraw();
  if (position >= 0) (controls()[position] ?? controls().at(-1))?.focus({ preventScroll: true });
}

/** Calls `search` once typing in `element`, a field or a form, pauses. */
export function onTyping(element, search) {
  let timer;
  element.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, 200);
  });
}
