import { byId } from "../../dom.js";
import { projectId, userName } from "../../page.js";

const DRAFT = `draft ${projectId} ${userName}`;

/** Enter sends and Shift+Enter breaks the line, except while a character is being composed. */
export function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

export class Composer {
  #box = byId("message");

  /** What has been typed outlasts a reload, or a look at another page in the same tab. */
  constructor(ask, stop) {
    this.#box.value ||= sessionStorage.getItem(DRAFT) ?? "";
    addEventListener("pagehide", () => sessionStorage.setItem(DRAFT, this.#box.value));
    this.#box.addEventListener("keydown", submitOnEnter);
    byId("stop").addEventListener("click", stop);
    byId("composer").addEventListener("submit", (event) => {
      event.preventDefault();
      if (ask(this.#box.value)) this.#box.value = "";
      this.focus();
    });
  }

  focus() {
    this.#box.focus();
  }

  showBusy(busy) {
    if (!busy && document.activeElement === byId("stop")) this.focus();
    byId("stop").hidden = !busy;
    byId("send").hidden = busy;
  }

  /** Puts back a message that was refused, ahead of anything typed since. */
  restore(text) {
    this.#box.value = [text, this.#box.value].filter(Boolean).join("\n");
  }
}
