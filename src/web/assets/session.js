// A session's page: what an update changed and why, each attempt, and attempts against toolchains.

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
  const file = (log, label) => log && h("a", { href: here(entry, { log }) }, label);
  const causes = [...Map.groupBy(it.cells, (cell) => cell.cause).values()].map((cells) => cellCause(entry, cells)).filter(Boolean);
  return h("li", { class: tone(outcome) },
    h("span", { class: "step" }, it.step),
    h("div", { class: "row" },
      h("h3", null, it.is_update ? "The new version" : it.planner ? `Plan by ${it.planner}` : "The recipe as it was"),
      badge(outcome),
      h("span", { class: "quiet end" }, joined(cost(it), seconds && duration(seconds)))),
    it.summary && h("p", { class: "prose" }, prose(it.summary)),
    it.diff_text && diff(it.diff_text),
    remarks([
      ...it.undone_because.map((why) => `Undone: ${why}`),
      ...it.weakenings.map((what) => `Allowed by agent.allow_weakening: ${what}`),
      ...it.open_points.map((point) => `To settle: ${point}`),
      it.built_with_one_job && "Built with one job",
      it.rolled_back_to && `Rolled back, as it got no further than step ${it.rolled_back_to}`,
      it.replaced_script && `Replaced the script of step ${it.replaced_script}`,
      it.dag_unchanged && "The edit left the DAG hash unchanged",
    ].filter(Boolean)),
    causes.length > 0 ? causes : it.cause && cause(entry, it.category, { ...it, outcome: "failed" }),
    h("div", { class: "row" }, file(it.log, "Transcript"), file(it.diff, "Whole diff"), file(it.script_file, "Script")));
}

const capital = (text) => text[0].toUpperCase() + text.slice(1);

/** What an update wrote into the recipe, each line with its reason. */
const revisionCard = ({ revision, patch_remarks: patches, previous_remarks: earlier }) => revision &&
  card("Changes", quiet([revision.previous, revision.version].filter(Boolean).join(" → ")),
    h("ul", { class: "changes" }, revision.changes.map((it) => h("li", null,
      code(it.written),
      h("p", null, h("span", { class: "tag idle" }, words(it.kind)), " ", prose(it.why), it.file && quiet(` (${it.file})`))))),
    remarks([
      ...patches.map(capital),
      ...revision.prerequisites.map((it) =>
        `First ${it.has_recipe ? "update" : "write a recipe for"} ${it.package}${it.versions && `@${it.versions}`}: ${it.why}`),
      ...revision.open_points.map((point) => `To settle: ${point}`),
      ...(earlier ?? []),
    ]));

const timeline = (entry) => card("Attempts", null, h("ol", { class: "timeline" }, entry.attempts.map((it) => attempt(entry, it))));

/** Says which session this is. */
function whichSession({ path, revision }) {
  const kind = revision ? "update" : "repair";
  if (path === "sessions/current") return `The current ${kind} session`;
  if (path === "sessions/previous") return `The previous ${kind} session`;
  if (path.startsWith("updates/")) return "Update";
  return `The ${kind} session of a campaign's package`;
}

async function sessionPage(entry) {
  const { query } = entry;
  const rows = entry.attempts.filter((it) => it.cells.length > 0).map((it) => ({ key: it.step, label: `Step ${it.step}`, cells: it.cells }));
  const all = rows.flatMap((row) => row.cells);
  const isNamed = query.step || query.cell;
  const named = rows.find((row) => Number(row.key) === Number(query.step))?.cells.find((it) => it.toolchain === (query.toolchain ?? it.toolchain));
  const chosen = isNamed ? named ?? own(all, query.cell) : rows.at(-1)?.cells[0];
  const step = rows.find((row) => row.cells.includes(chosen))?.key ?? query.step;
  const label = `step ${step ?? query.cell} with ${chosen?.toolchain ?? query.toolchain ?? "any toolchain"}`;
  const address = (row, cell) => here(entry, { step: row?.key, toolchain: cell?.toolchain, cell: null });
  const drawn = await graphCard(entry, chosen, { label });
  const last = entry.attempts.findLast((it) => it.log);
  const [campaign, name] = entry.path.split("/packages/");
  return [
    name && h("a", { id: "back", href: link(campaign, { package: name }) }, "← The campaign"),
    entry.path === "sessions/previous" && h("p", { class: "banner warn" },
      "This is the previous session. A later run has replaced it with ", h("a", { href: link("sessions/current") }, "the current one"), "."),
    entry.edits === "put-back" && h("p", { class: "banner warn" }, "The recipe has been put back, so it does not have these changes."),
    heading(entry, whichSession(entry), (isNamed && chosen?.log) || (last?.cells.find((cell) => cell.cause)?.log ?? last?.log), entry.reason),
    figures({
      Attempts: entry.attempts.length,
      "Model calls": entry.model_calls,
      Tokens: number(entry.usage.input_tokens + entry.usage.output_tokens),
      Credits: credits(entry.usage),
      "Time in jobs": duration(sum(all, (cell) => cell.seconds)),
    }),
    columns([
      entry.context && card("Request", null, h("p", { class: "prose" }, entry.context)),
      revisionCard(entry),
      entry.to_review.length > 0 && card("To review", null, remarks(entry.to_review)),
      timeline(entry),
      logList(entry),
    ], [
      rows.length > 0 && card("Toolchains", null, grid(entry.toolchains, rows, chosen, address)),
      (isNamed || chosen?.dag_hash) && panel(label, isNamed && address(), !chosen ? absent(entry, label) :
        card("Build", quiet(label), isNamed && cellCause(entry, [chosen]), cellFacts(chosen), remarks(chosen.warnings))),
      drawn.narrow,
    ]),
    drawn.wide,
  ];
}
