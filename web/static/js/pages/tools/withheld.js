// An outside tool whose definition has changed, and the difference that an admin must accept.

import { h } from "../../dom.js";
import { exact } from "../../exact.js";
import { post } from "../../rest.js";
import { toast } from "../../toasts.js";
import { badge, button } from "../../widgets.js";

const MARKS = { "+": "ins", "-": "del" };

export function withheldCard({ name, digest, difference }) {
  async function accept() {
    await post(`tools/${name}/accept`, { digest });
    toast(`${name} is back in use.`);
  }

  return h(
    "section.card.waiting",
    h(".card-head", h(".row", h("h2.mono", name), badge("Withheld"))),
    h(
      ".card-body.stack.tight",
      h("p", "Its server has changed this tool's definition. Nobody can use it until an admin accepts the change."),
      difference && h("pre.difference", difference.map(line)),
    ),
    difference &&
      h(
        ".card-foot",
        button("Accept the change", accept, "primary"),
        h("span.muted.small", "Its allow rules lapse, except those in the settings file."),
      ),
  );
}

const line = (text) => (text.startsWith("@@") ? h("span.muted", "⋯") : h(MARKS[text[0]] ?? "span", exact(text)));
