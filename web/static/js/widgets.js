// Small pieces that look the same on every page.

import { fill, h, svg } from "./dom.js";

const ICONS = new URL("../icons.svg", import.meta.url);

export const icon = (name) => svg("svg.icon", { "aria-hidden": true }, svg("use", { href: `${ICONS}#${name}` }));

/** `tone` is "accent", "ok", "warn" or "danger"; without one it is grey. */
export const badge = (text, tone) => h("span.badge", { class: tone }, text);

export const plural = (count, noun, nouns = `${noun}s`) => `${count.toLocaleString()} ${count === 1 ? noun : nouns}`;

/** Says that there is nothing, and what to do about it. */
export const empty = (title, advice, action) =>
  h(".empty", title && h("strong", title), advice && h("p.muted", advice), action);

/** A refusal, shown where its answer would have been. */
export const problem = (error) => h("p.notice.danger", { role: "alert" }, error.message);

export const loading = () => h("p.loading", "Loading…");

/** A link in a `menu` that the page follows by itself. It can still be opened in another tab. */
export function menuLink({ href, isCurrent, follow }, ...content) {
  const onclick = (event) => takeClick(event) && follow();
  return h("li", h("a", { href, onclick, "aria-current": isCurrent ? "true" : null }, content));
}

/** Keeps the browser from following a clicked link, unless another tab or window was asked for. */
export function takeClick(event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return false;
  event.preventDefault();
  return true;
}

/** Names and values side by side. A row with no value is left out. */
export function facts(rows) {
  const given = rows.filter(([, value]) => value != null && value !== false && value !== "");
  return h(
    "dl.facts",
    given.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

/** Runs `action` with the control marked busy and deaf to a second press. Unlike `disabled`, this keeps the focus. */
export async function whileBusy(control, action) {
  if (control.ariaDisabled === "true") return;
  control.ariaDisabled = true;
  try {
    await action();
  } finally {
    control.ariaDisabled = null;
  }
}

/** `style` is any of "primary", "quiet", "danger" and "small". */
export function button(label, action, style) {
  return h("button", { class: style, onclick: (event) => whileBusy(event.currentTarget, action) }, label);
}

export function iconButton(name, label, action) {
  return Object.assign(button(icon(name), action, "quiet icon-only"), { title: label, ariaLabel: label });
}

/** `text` may be a function, for text that is still changing. */
export function copyButton(text, label = "Copy") {
  const control = iconButton("copy", label, async () => {
    await copy(typeof text === "function" ? text() : text, control);
    fill(control, icon("check"));
    setTimeout(() => fill(control, icon("copy")), 1500);
  });
  return control;
}

async function copy(text, control) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Plain HTTP on a company's network has no clipboard API.
  const source = h("textarea.visually-hidden", { value: text });
  control.after(source);
  source.select();
  document.execCommand("copy");
  source.remove();
  control.focus();
}

/** Text to paste elsewhere, such as an address or a token. */
export const copyable = (text, label) => h(".row", h("pre.grow", text), copyButton(text, label));

export function download(name, text, type) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}
