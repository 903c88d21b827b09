import { fill, h } from "../../dom.js";
import { choice, field, select } from "../../fields.js";
import { uploadTable } from "../../table-upload.js";
import { toast } from "../../toasts.js";
import { dropZone } from "../../upload.js";
import { plural } from "../../widgets.js";

const DETECT = ["", "Detect"];

/** The server's advice names flags of the command line. */
export const withoutFlags = (text) =>
  text.replace(
    /([Pp])ass --[\w-]+( or --[\w-]+| \d+)?/,
    (_, p) => `${p === "P" ? "Use" : "use"} the options for reading`,
  );

/** `target()` gives the datasource to load into, and `show(datasource, table)` is called with what was loaded. */
export function uploadZone(target, show) {
  const options = optionsForm();
  const leftOut = h(".stack.tight");

  async function take(file, progress) {
    const source = target();
    const fields = Object.fromEntries(new FormData(options));
    const { tables, notes } = await uploadTable(`datasources/${source.id}/files`, file, { fields, progress }).catch(
      (error) => {
        throw Object.assign(error, { message: withoutFlags(error.message) });
      },
    );
    const [first] = tables;
    const loaded =
      tables.length > 1 ? plural(tables.length, "table") : `${first.name}: ${plural(first.row_count, "row")}`;
    toast(`Loaded ${loaded}.`);
    fill(
      leftOut,
      notes.map((note) => h("p.notice", withoutFlags(note))),
    );
    await show(source.name, first.name);
  }

  const hint = "CSV, Excel, JSON, Parquet, SQLite, DuckDB or logs, gzipped or not";
  return h(
    ".stack.tight",
    dropZone({ label: "Drop files to load them as tables", hint, take }),
    h("details", h("summary.muted.small", "Options for reading"), options),
    leftOut,
  );
}

function optionsForm() {
  const text = (name, placeholder) => h("input", { name, placeholder });
  const count = (name, placeholder) => h("input", { name, placeholder, type: "number", min: 0 });
  const header = [DETECT, ["true", "Names the columns"], ["false", "Is data"]];
  return h(
    "form.card-body.stack",
    { onsubmit: (event) => event.preventDefault() },
    h(
      ".columns",
      field("Table name", text("table", "As the file")),
      field("Date format", text("date_format", "Detect")),
      field("Decimal mark", select([DETECT, [".", "Point"], [",", "Comma"]], { name: "decimal" })),
      field("Delimiter", text("delimiter", "Detect")),
      field("Encoding", text("encoding", "Detect")),
      field("First row", select(header, { name: "header" })),
      field("Lines to skip", count("skip", "Detect")),
      field("Footer rows to skip", count("skip_footer", "0")),
      field("Sheet", text("sheet", "All")),
      field("Path to JSON records", text("records", "Detect")),
      field("Columns to keep as text", text("text_columns", "zip, version")),
    ),
    choice("Replace tables of the same names without asking", { name: "replace", value: "true" }),
  );
}
