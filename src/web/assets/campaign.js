// A campaign's page: its progress and budgets, its failures by group, and its packages.

/** How many groups, and how many names in each, are shown unasked. */
const FEW_GROUPS = 3;
const FEW_NAMES = 10;
const STOPS = {
  interrupted: "it was interrupted",
  time: "its time ran out",
  disk: "it has used its disk space",
  tokens: "it has used its tokens",
};

const groupKey = (group) => `${group.state}-${group.signature}`;

/** The packages that pass the address's filters, the outcomes to offer, and the package to show. */
function sift({ packages, groups, query }) {
  const hasText = textFilter(query);
  const group = groups.find((it) => groupKey(it) === query.group);
  const members = new Set(group && [...group.packages, ...group.blocked]);
  const cell = (it) => it.cells?.find(({ toolchain }) => toolchain === query.only);
  // A package that failed with one toolchain may have passed with the one that is asked for.
  const outcome = (it) => (query.only && it.state === "failed" ? cell(it).outcome : it.state);
  const inScope = packages.filter((it) => (!query.only || cell(it)) && (!query.group || members.has(it.package))
    && hasText(it.package, it.version, it.cause, it.branch, ...(it.blocked_by ?? [])));
  const matching = inScope.filter((it) => !query.outcome || outcome(it) === query.outcome);
  const first = (state) => matching.find((it) => it.state === state);
  const chosen = query.package ? packages.find((it) => it.package === query.package) : first("failed") ?? first("verified") ?? matching[0];
  return { matching, outcomes: inScope.map(outcome), chosen };
}

/** The chosen package's own entry, whose links stay on the campaign's page. */
async function chosenPackage(entry) {
  const { chosen } = sift(entry);
  if (!chosen) return null;
  try {
    const query = { ...entry.query, package: chosen.package };
    return { ...(await load(chosen.path)), title: entry.title, page: entry.path, query };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { error };
  }
}

/** One bar, in which each state has its share. */
function shares(totals, all) {
  let x = 0;
  return svg("svg", { class: "shares", viewBox: `0 0 ${all || 1} 1`, preserveAspectRatio: "none", "aria-hidden": "true" },
    Object.entries(totals).map(([state, width]) => svg("rect", { class: tone(state), x: (x += width) - width, width, height: 1 })));
}

function progressCard(entry, totals) {
  const { packages, budgets, ending, began } = entry;
  const done = packages.length - totals.running - totals.waiting;
  const budget = (label, spent, limit, format) => (spent || limit) && h("div", null,
    quiet(`${label} `), [spent != null && format(spent), limit && `${spent == null ? "at most" : "of"} ${format(limit)}`].filter(Boolean).join(" "),
    limit && spent != null && bar(spent < limit ? "running" : "stopped", spent, limit, `${label} spent`));
  const seconds = ending?.seconds ?? (entry.state === "running" && began ? ((answers ? new Date(answers.overview.written) : new Date()) - new Date(began)) / 1000 : null);
  const running = packages.filter((it) => it.state === "running");
  return card("Progress", h("span", { class: "quiet end" }, `${number(done)} of ${count(packages.length, "package")}`),
    shares(totals, packages.length),
    running.length > 0 && names(entry, "Running:", running.map((it) => it.package), { outcome: "running" }),
    h("div", { class: "budgets" },
      budget("Time", seconds, budgets.seconds, duration),
      budget("Disk", ending?.disk, budgets.disk, size),
      budget("Tokens", entry.tokens_counted ?? sum(packages, (it) => it.tokens), budgets.tokens, number)));
}

/** Some packages' names. Those of the campaign are links, and `filter` shows them all. */
function names(entry, label, list, filter) {
  const name = (it) => (entry.names.has(it) ? h("a", { href: here(entry, { package: it, page: null }) }, it) : h("span", null, it));
  return list.length > 0 && h("p", { class: "names" }, label && quiet(label), list.slice(0, filter ? FEW_NAMES : Infinity).map(name),
    filter && list.length > FEW_NAMES && h("a", { href: here(entry, { ...NO_FILTER, ...filter }) }, `and ${number(list.length - FEW_NAMES)} more`));
}

function groupsCard(entry) {
  const { groups, query } = entry;
  const shown = (group) => {
    const [key, total] = [groupKey(group), group.packages.length];
    const isOn = key === query.group;
    const title = group.state === "blocked" ? `${count(total, "package")} to update first` : `${count(total, "package")} ${group.state === "error" ? "could not be judged" : "failed"}`;
    return h("li", { class: `cause ${tone(group.state)}`, "data-key": key },
      h("div", { class: "row" },
        h("strong", null, joined(title, group.category && words(group.category))),
        h("a", { class: "end", href: here(entry, { ...NO_FILTER, package: null, group: isOn ? null : key }), "aria-current": isOn && "true" }, isOn ? "Show all" : "Only these")),
      code(group.text),
      names(entry, null, group.packages, { group: key }),
      group.blocked.length > 0 && h("div", { class: "behind" },
        names(entry, `${number(group.blocked.length)} blocked by ${total === 1 ? "it" : "them"}:`, group.blocked, { group: key, outcome: "blocked" })));
  };
  const listed = query.group ? groups.filter((it) => groupKey(it) === query.group) : groups.slice(0, query.groups === "all" ? Infinity : FEW_GROUPS);
  const toggle = !query.group && groups.length > FEW_GROUPS &&
    h("a", { class: "end", href: here(entry, { groups: query.groups ? null : "all" }) }, query.groups ? "Only the largest" : `All ${number(groups.length)} groups`);
  return listed.length > 0 && card("Failures by cause", toggle, h("ul", { class: "groups" }, listed.map(shown)));
}

const versions = ({ previous, version }) => version && [previous, version].filter(Boolean).join(" → ");

function packageRow(entry, it, isChosen) {
  const remark = it.state === "blocked" ? `blocked by ${it.blocked_by.join(", ")}` : it.cause ?? it.branch;
  const cells = it.cells?.filter((cell) => !entry.query.only || cell.toolchain === entry.query.only);
  return h("li", { "data-key": it.package },
    h("a", { class: `package pick ${tone(it.state)}`, href: here(entry, { package: it.package, page: null }), "aria-current": isChosen && "true" },
      h("span", null, h("strong", null, it.package), quiet(versions(it))),
      badge(it.state),
      h("small", null, remark),
      h("small", null, cells?.map((cell) => h("span", { class: tone(cell.outcome), title: cell.outcome }, `${MARKS[tone(cell.outcome)]} ${cell.toolchain}`)))));
}

/** A pull request's address is a server's text, so only a web address becomes a link. */
const webLink = (url) => (/^https?:\/\//.test(url) ? h("a", { href: url, rel: "noreferrer" }, url) : url);

/** A package's cells. Those of its session have the names of their logs. */
function cellsOf({ member, attempts = [] }) {
  const tried = attempts.flatMap((attempt) => attempt.cells);
  if (!member?.cells.length) return attempts.findLast((attempt) => attempt.cells.length > 0)?.cells ?? [];
  const isSame = (a, b) => ["toolchain", "outcome", "dag_hash"].every((key) => a[key] === b[key]);
  return member.cells.map((cell) => tried.findLast((it) => isSame(it, cell)) ?? cell);
}

function packageCards(campaign, it, further) {
  if (further.error) return card(it.package, badge(it.state), failure(further.error));
  const member = further.member ?? { stacked_on: [], to_review: [] };
  const cells = cellsOf(further);
  const failed = cells.find((cell) => cell.cause && tone(cell.outcome) === "bad");
  const behind = campaign.packages.filter((other) => other.blocked_by?.includes(it.package)).map((other) => other.package);
  const cellRow = (cell) => h("li", { class: "row" },
    h("strong", null, cell.toolchain), badge(cell.outcome),
    quiet(cell.building?.join(", ") || (cell.seconds ? duration(cell.seconds) : null)),
    logLink(further, cell.log, { class: "end" }));
  return [
    card(joined(it.package, versions(it)), badge(it.state),
      member.cause && cause(further, joined(words(it.state), member.cause.category && words(member.cause.category)),
        { outcome: it.state, cause: member.cause.text, hint: member.cause.hint, log: failed?.log }),
      names(campaign, "Blocked by:", it.blocked_by ?? []),
      names(campaign, "It blocks:", behind, { text: it.package, outcome: "blocked" }),
      facts({
        Branch: code(member.branch?.name),
        Commit: code(member.branch?.commit.slice(0, 12)),
        "On top of": member.stacked_on.join(", "),
        "Needed by": member.needed_by,
        "Pull request": member.pull_request && (webLink(member.pull_request.url) ?? member.pull_request.error),
        Time: member.seconds ? duration(member.seconds) : null,
        Model: it.tokens ? tokens(member.usage) : null,
      }),
      cells.length > 0 && h("ul", { class: "outcomes" }, cells.map(cellRow)),
      remarks(member.to_review.map((what) => `To review: ${what}`)),
      further.attempts.length > 0 && h("a", { href: link(further.path) }, `The session: ${count(further.attempts.length, "attempt")}, with graphs`)),
    revisionCard(further),
    further.diff_text && card("Diff", h("a", { class: "end", href: here(further, { log: further.diff }) }, "Whole diff"), diff(further.diff_text)),
    logList(further),
  ];
}

function campaignPage(stored, further) {
  const entry = { ...stored, names: new Set(stored.packages.map((it) => it.package)) };
  const { packages, query, ending } = entry;
  const { matching, outcomes, chosen } = sift(entry);
  const { rows, pager, page } = paged(entry, matching, query.package ? matching.indexOf(chosen) : 0);
  if (further?.query && !query.package) further = { ...further, query: { ...further.query, page } };
  const states = ["verified", "unchanged", "failed", "error", "unreadable", "blocked", "running", "waiting"];
  const totals = { ...Object.fromEntries(states.map((state) => [state, 0])), ...Object.fromEntries(tally(packages.map((it) => it.state))) };
  const cells = cellsOf(further ?? {});
  const log = (cells.find((cell) => cell.cause) ?? cells[0])?.log;
  const name = chosen?.package ?? query.package;
  const rest = entry.state !== "running" && totals.waiting > 0 && "the same command goes on with the rest";
  return [
    heading({ ...entry, query: further?.query ?? query }, `${capital(entry.kind)} campaign`, further?.logs?.[log] && log, joined(STOPS[ending?.stop], rest)),
    figures({
      Verified: totals.verified,
      Unchanged: totals.unchanged || null,
      Failed: totals.failed,
      Blocked: totals.blocked,
      Errors: totals.error + totals.unreadable,
      Unfinished: totals.running + totals.waiting || null,
    }),
    progressCard(entry, totals),
    split([
      groupsCard(entry),
      card("Packages", pager,
        filters(entry, outcomes, entry.toolchains),
        rows.length > 0 ? roving(h("ul", { class: "packages" }, rows.map((it) => packageRow(entry, it, it === chosen)))) : quiet("No package matches.")),
    ],
    name && panel(name, query.package && here(entry, { package: null, page }), chosen ? packageCards(entry, chosen, further) : absent(entry, `package ${name}`)),
    card("Checkout", null, facts({
      Recipes: entry.repository,
      "Branches start at": code(entry.base),
      "Passed over": entry.passed_over ? `${count(entry.passed_over, "package")} with nothing to do` : null,
    }))),
  ];
}
