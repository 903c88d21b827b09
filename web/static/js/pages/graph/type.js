// An entity type: what it is, its properties, and what an admin can change about them.

import { callTool } from "../../calls.js";
import { confirmThen, dialog } from "../../dialogs.js";
import { h } from "../../dom.js";
import { field, toggle } from "../../fields.js";
import { isAdmin } from "../../page.js";
import { patch, remove } from "../../rest.js";
import { table } from "../../table.js";
import { badge, button, facts, plural } from "../../widgets.js";

// Marking a property draws the card anew, which must not fold it.
let unfolded = false;

const path = (type) => `graph/types/${encodeURIComponent(type.name)}`;

export async function typeView(name) {
  const type = await callTool("type_info", { type_name: name });
  const relations = type.relations.map(({ from, name, to }) => `${from} ${name} ${to}`);
  const about = facts([
    ["Also called", type.synonyms.join(", ")],
    ["Relations", relations.join(" · ")],
  ]);
  const actions = [
    button("Edit", () => edit(type), "small"),
    button("Delete", () => deleteType(type), "quiet small danger"),
  ];
  return h(
    ".card",
    h(".card-head", h("h2.entity-name", type.name), isAdmin && h(".row", actions)),
    h(
      ".card-body.stack.tight",
      h("p", { class: type.description ? null : "muted" }, type.description || "No description."),
      about,
    ),
    type.properties.length > 0 &&
      h(
        "details.type-properties",
        { open: unfolded, ontoggle: ({ target }) => (unfolded = target.open) },
        h("summary", plural(type.properties.length, "property", "properties")),
        propertiesTable(type),
      ),
  );
}

function propertiesTable(type) {
  const common = ({ values = [], has_other_values }) => [...values, ...(has_other_values ? ["…"] : [])].join(", ");
  const columns = [
    { label: "Property", cell: ({ name }) => name },
    { label: "Type", cell: (property) => h("span.mono.small", property.type) },
    { label: "Common values", cell: (property) => h("span.clip.muted.common-values", common(property)) },
    { label: "Sensitive", cell: (property) => sensitivity(type, property) },
  ];
  return table(`Properties of ${type.name}`, columns, type.properties);
}

function sensitivity(type, { name, sensitive }) {
  if (!isAdmin) return sensitive && badge("Kept from models");
  const change = (on) => patch(path(type), { sensitive: { [name]: on } });
  return toggle(h("span.visually-hidden", `${name} is sensitive`), { checked: sensitive, change });
}

function edit(type) {
  const description = h("textarea", { name: "description", rows: 3, maxlength: 2000, value: type.description });
  const synonyms = h("input", { name: "synonyms", value: type.synonyms.join(", ") });
  dialog({
    title: `Edit ${type.name}`,
    body: [
      field("Description", description, "A model reads this to choose the right type."),
      field("Synonyms", synonyms, "Other words that people use for it in chat, with commas between them."),
    ],
    submit: (given) =>
      patch(path(type), { ...given, synonyms: given.synonyms.split(",").filter((word) => word.trim()) }),
  });
}

function deleteType(type) {
  const loss = `${plural(type.count, "entity goes", "entities go")} with it, and their relationships.`;
  confirmThen(`Delete ${type.name}?`, `${loss} You can restore it under Deleted.`, "Delete", () => remove(path(type)));
}
