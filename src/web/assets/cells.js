// Cells, as verifications, sessions and campaigns show them: the grid, a cause and the facts.

const distinct = (items) => [...new Set(items)];
const compilers = (cell) => distinct(Object.values(cell.compilers ?? {})).join(", ");
const CHANGES = {
  regressed: "At the base it passes, or gets further.",
  fixed: "At the base it does not pass.",
  same: "At the base it ends in the same way.",
  new: "The base does not have it, or never gets this far.",
};

const changeTag = (cell) => cell.change && h("span", { class: `tag ${tone(cell.change)}`, title: CHANGES[cell.change] }, cell.change);

/** The table of outcomes. A row has a `key`, a `label` and `cells`, and `address` gives a cell's. */
function grid(toolchains, rows, chosen, address) {
  const remark = (cell) => (cell.category ? words(cell.category) : cell.building?.join(", ") || compilers(cell));
  const shown = (row, cell) => h("td", { class: cell && tone(cell.outcome) }, cell &&
    h("a", { class: "cell pick", href: address(row, cell), "aria-current": cell === chosen && "true", "data-toolchain": cell.toolchain },
      h("strong", null, marked(cell.outcome)),
      h("small", null, cell.seconds && !cell.change ? duration(cell.seconds) : null),
      h("small", { title: remark(cell) }, changeTag(cell), remark(cell))));
  const isStacked = innerWidth <= 560 || cardWidth(0.5) < 130 + 115 * toolchains.length;
  return roving(h("table", { class: `grid ${isStacked ? "stacked" : `of-${toolchains.length}`}` },
    h("thead", null, h("tr", null, h("td"), toolchains.map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", null, rows.map((row) => h("tr", { "data-key": row.key },
      h("th", { scope: "row" }, row.label),
      toolchains.map((name) => shown(row, row.cells.find((cell) => cell.toolchain === name))))))));
}

/** The card for cells that share one cause. */
function cellCause(entry, cells) {
  const [cell] = cells;
  const where = cell.package && !cell.spec.match(/^[\w.-]*/)[0].split(".").includes(cell.package) ? ` in ${cell.package}` : "";
  const what = cell.stage ? `${cell.stage.replace("solve", "concretize")} failed${where}` : words(cell.outcome);
  return cell.cause && cause(entry, joined(cells.map((it) => it.toolchain).join(", "), what, cell.category && words(cell.category)), cell);
}

const cellFacts = (cell, more) => facts({
  Building: cell.building?.join(", "),
  Compilers: compilers(cell),
  "DAG hash": code(cell.dag_hash),
  Built: cell.built?.join(", "),
  "From a binary cache": cell.from_binary_cache?.join(", "),
  Checked: cell.checks?.join(", "),
  Tests: cell.tests && (cell.tests.map((kind) => `${kind} tests passed`).join(", ") || "none"),
  ...more,
});

/** What stands in the panel when the address names something that the entry does not have. */
const absent = (entry, what) => card(`No ${what}`, null, quiet(`The address names it, and ${entry.title} has none${entry.state === "running" ? " yet" : ""}.`));
