// The pages of spack-agent: a session, a verification and a proof.

const distinct = (items) => [...new Set(items)];
const compilers = (cell) => distinct(Object.values(cell.compilers ?? {})).join(", ");

/** The table of outcomes. `rows` pair a label with cells, and `chosen` is among `all`. */
function grid(entry, rows, all, chosen) {
  const toolchains = entry.toolchains ?? distinct(all.map((cell) => cell.toolchain));
  const remark = (cell) => (cell.category ? words(cell.category) : cell.building?.join(", ") || compilers(cell));
  const shown = (cell) => h("td", { class: cell && tone(cell.outcome) }, cell &&
    h("a", { class: "cell", href: link(entry.path, { cell: all.indexOf(cell) }), "aria-current": cell === chosen && "true" },
      h("strong", null, marked(cell.outcome)),
      h("small", null, cell.seconds ? duration(cell.seconds) : null),
      h("small", { title: remark(cell) }, remark(cell))));
  return all.length > 0 && card("Toolchains", null, h("div", { class: "scrolls" }, h("table", { class: "grid" },
    h("thead", null, h("tr", null, h("td"), toolchains.map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", null, rows.map(([label, cells]) => h("tr", null,
      h("th", { scope: "row" }, label),
      toolchains.map((name) => shown(cells.find((cell) => cell.toolchain === name)))))))));
}

/** The card for cells that share one cause. */
function cellCause(entry, cells) {
  const [cell] = cells;
  const where = cell.package && !cell.spec.startsWith(cell.package) ? ` in ${cell.package}` : "";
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

const tokens = (usage) => `${number(usage.input_tokens)} tokens in, ${number(usage.output_tokens)} out`;
const credits = (usage) => usage.credits != null && usage.credits.toFixed(2);

function cost({ planner, usage }) {
  if (!planner || planner === "rules") return "no model call";
  if (!usage?.requests) return "1 model call";
  return joined(count(usage.requests, "request"), tokens(usage), credits(usage) && `${credits(usage)} credits`);
}

function attempt(entry, it) {
  const isAbandoned = tone(it.outcome) === "live" && entry.state !== "running";
  const outcome = isAbandoned ? "interrupted" : it.outcome;
  const seconds = sum(it.cells, (cell) => cell.seconds);
  const file = (log, label) => log && h("a", { href: link(entry.path, { log }) }, label);
  const causes = [...Map.groupBy(it.cells, (cell) => cell.cause).values()].map((cells) => cellCause(entry, cells)).filter(Boolean);
  return h("li", { class: tone(outcome) },
    h("span", { class: "step" }, it.step),
    h("div", { class: "row" },
      h("h3", null, it.planner ? `Plan by ${it.planner}` : "The recipe as it was"),
      badge(outcome),
      h("span", { class: "quiet end" }, joined(cost(it), seconds && duration(seconds)))),
    it.summary && h("p", { class: "prose" }, prose(it.summary)),
    it.diff_text && diff(it.diff_text),
    remarks([
      ...it.undone_because.map((why) => `Undone: ${why}`),
      ...it.weakenings.map((what) => `Allowed by agent.allow_weakening: ${what}`),
      ...it.open_points.map((point) => `To settle: ${point}`),
      it.built_with_one_job && "Built with one job",
      it.rolled_back_to && `Rolled back, as it got less far than step ${it.rolled_back_to}`,
      it.replaced_script && `Replaced the script of step ${it.replaced_script}`,
      it.dag_unchanged && "The edit left the DAG hash unchanged",
    ].filter(Boolean)),
    causes.length > 0 ? causes : it.cause && cause(entry, it.category, { ...it, outcome: "failed" }),
    h("div", { class: "row" }, file(it.log, "Transcript"), file(it.diff, "Whole diff"), file(it.script_file, "Script")));
}

async function sessionPage(entry, query) {
  const built = entry.attempts.filter((it) => it.cells.length > 0);
  const all = built.flatMap((it) => it.cells);
  const chosen = all[query.get("cell")] ?? built.at(-1)?.cells[0];
  const label = chosen && `step ${built.find((it) => it.cells.includes(chosen)).step} with ${chosen.toolchain}`;
  const drawn = await graphCard(entry, chosen, label);
  const last = entry.attempts.findLast((it) => it.log);
  return [
    heading(entry, "Repair session", last?.cells.find((cell) => cell.cause)?.log ?? last?.log, entry.reason),
    figures({
      Attempts: entry.attempts.length,
      "Model calls": entry.model_calls,
      Tokens: number(entry.usage.input_tokens + entry.usage.output_tokens),
      Credits: credits(entry.usage),
      "Time in jobs": duration(sum(all, (cell) => cell.seconds)),
    }),
    columns([
      entry.context && card("Request", null, h("p", { class: "prose" }, entry.context)),
      entry.to_review.length > 0 && card("To review", null, remarks(entry.to_review)),
      card("Attempts", null, h("ol", { class: "timeline" }, entry.attempts.map((it) => attempt(entry, it)))),
      logList(entry),
    ], [
      grid(entry, built.map((it) => [`Step ${it.step}`, it.cells]), all, chosen),
      drawn.narrow,
      chosen?.dag_hash && card("Build", quiet(label), cellFacts(chosen), remarks(chosen.warnings)),
    ]),
    drawn.wide,
  ];
}

async function verificationPage(entry, query) {
  const all = entry.results;
  const first = (outcome) => all.find((cell) => cell.outcome === outcome);
  const chosen = all[query.get("cell")] ?? first("failed") ?? first("error") ?? first("running") ?? all[0];
  const specs = distinct(all.map((cell) => cell.spec));
  const drawn = await graphCard(entry, chosen);
  const total = (outcome) => all.filter((cell) => cell.outcome === outcome).length;
  const findings = entry.findings?.map((it) => `${it.file}:${it.line}: ${it.message} [${it.rule}]`);
  return [
    heading(entry, "Verification", chosen?.log),
    figures({
      ...(total("concretized") ? { "Concretized, not built": total("concretized") } : { Passed: total("passed") }),
      Failed: total("failed"),
      Skipped: total("skipped"),
      Errors: total("error"),
      Unfinished: total("running") + total("waiting") + total("interrupted") || null,
    }),
    grid(entry, specs.map((spec) => [spec, all.filter((cell) => cell.spec === spec)]), all, chosen),
    columns([
      chosen && card(`${chosen.spec} with ${chosen.toolchain}`, badge(chosen.outcome),
        cellCause(entry, [chosen]), cellFacts(chosen), remarks(chosen.warnings)),
      findings?.length > 0 && card("Review", null, remarks(findings)),
      logList(entry),
    ], [
      drawn.narrow,
      entry.packages && card("Checkouts", null, facts({
        Recipes: entry.packages,
        "Their commit": code(entry.packages_commit),
        Spack: entry.spack_version,
        "Spack's commit": code(entry.spack_commit),
      })),
    ]),
    drawn.wide,
  ];
}

const CLAIMS = {
  proven: "It builds from the listed inputs, with no network and an empty store.",
  confirmed: "The proof's build was repeated, with no network and an empty store.",
  "not-reproduced": "It builds with no network, but does not install the files that the proof lists.",
  altered: "These are not as proven, so nothing was built.",
};
const GAPS = {
  "cache-gap": "a source is not in the cache",
  "build-download": "the build downloads what its recipe does not declare",
};

function verdict(entry, it) {
  const { inside, podman } = it.isolation ?? {};
  const differences = it.differences ?? it.unconfirmed;
  return card(it.spec ? `${it.spec} with ${it.toolchain}` : "Verdict", badge(it.outcome),
    it.cause ? cause(entry, joined(it.package, GAPS[it.kind] ?? it.category), it) : h("p", null, CLAIMS[it.outcome]),
    cellFacts(it, {
      Address: it.url,
      Sources: it.sources != null && count(it.sources, "archive"),
      Checkouts: it.checkouts?.join(", "),
      "Taken on trust": it.externals?.join(", "),
      "Seen inside": inside && `only ${inside.interfaces.join(" and ")}, ${count(inside.routes.length, "route")}`,
      "Podman's record": podman && `network ${podman.mode}`,
      Installed: it.files != null && count(it.files, "file"),
      "Files that differ": differences && (differences.length || "none"),
      Proof: code(it.proof),
      Bundle: code(it.bundle),
    }),
    remarks(differences?.slice(0, 200).map(({ name, reason }) => `${name}: ${reason}`)));
}

async function proofPage(entry) {
  const [first] = entry.results;
  const drawn = await graphCard(entry, { ...first, graph: entry.graphs.find((name) => name.endsWith(first?.toolchain)) ?? entry.graphs[0] });
  const transcript = Object.keys(entry.logs).findLast((name) => /-\w+\.log$/.test(name) && !/(logs|arrays)\//.test(name));
  return [
    heading(entry, "Offline proof", first?.log ?? transcript ?? Object.keys(entry.logs)[0]),
    columns([entry.results.map((it) => verdict(entry, it)), logList(entry)], drawn.narrow),
    drawn.wide,
  ];
}
