// What several pages are made of.

const TONES = {
  good: ["passed", "verified", "proven", "confirmed", "complete", "fixed", "unchanged"],
  bad: ["failed", "stuck", "error", "undone", "agent-failed", "altered", "not-reproduced", "unreadable",
    "refused", "incomplete", "regressed"],
  warn: ["skipped", "interrupted", "accepted", "unconfirmed", "outdated", "disputed", "blocked", "stopped", "finished"],
  live: ["running", "planning", "verifying"],
};
const MARKS = { good: "✓", bad: "✕", warn: "–", live: "●", idle: "○" };

const tone = (state) => Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "idle";
const words = (name) => String(name).replace(/[-_]/g, " ");
const marked = (state) => `${MARKS[tone(state)]} ${words(state)}`;
const badge = (state) => h("span", { class: `badge ${tone(state)}` }, marked(state));
const quiet = (...children) => h("span", { class: "quiet" }, children);
const code = (text) => text && h("code", null, text);

/** A message, with what stands between backticks as code. */
const prose = (text) => text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? code(part) : part));

const card = (title, aside, ...children) =>
  h("section", { class: "card", "data-key": title }, h("div", { class: "row" }, h("h2", null, title), aside), children);

/** The room in a card that has this `share` of the page wherever that has two columns. */
const cardWidth = (share) =>
  (Math.min($("main").clientWidth, 1560) - (innerWidth > 760 ? 56 : 16)) * (innerWidth > 1180 ? share : 1) - 40;

const columns = (left, right) =>
  h("div", { class: "columns" }, h("div", { class: "column" }, left), h("div", { class: "column" }, right));

/** An entry's heading, with a link to `log`, the one that matters most. */
function heading(entry, kind, log, remark) {
  const label = entry.state === "running" ? "Follow the log" : "Open the log";
  return h("header", null,
    h("div", { class: "row" },
      h("h1", null, entry.title),
      badge(entry.state),
      log && h("a", { class: "button end", id: "main-log", href: here(entry, { log }) }, label)),
    h("p", { class: "quiet prose" }, joined(kind, entry.started && `started ${moment(entry.started)}`, remark)));
}

const figures = (pairs) =>
  h("dl", { class: "figures" }, present(pairs).map(([label, value]) =>
    h("div", { class: "card" }, h("dt", null, label), h("dd", null, value))));

const facts = (pairs) => present(pairs).length > 0 &&
  h("dl", { class: "facts" }, present(pairs).map(([label, value]) => [h("dt", null, label), h("dd", null, value)]));

const bar = (state, done, total, label) =>
  h("progress", { class: tone(state), value: done, max: total || 1, "aria-label": label });

const remarks = (list) =>
  list?.length > 0 && h("ul", { class: "remarks" }, list.filter(Boolean).map((text) => h("li", null, prose(text))));

function logLink(entry, log, attributes) {
  const listed = entry.logs[log];
  const label = listed?.cause ? `Log, line ${number(listed.cause.line)}` : "Log";
  return listed && h("a", { href: here(entry, { log }), ...attributes }, label);
}

/** Why something did not pass. */
const cause = (entry, label, found) =>
  h("div", { class: `cause ${tone(found.outcome ?? "failed")}` },
    h("div", { class: "row" }, h("strong", null, label), logLink(entry, found.log, { class: "end" })),
    code(found.cause),
    found.hint && h("p", { class: "quiet" }, prose(`Hint: ${found.hint}`)));

const failure = ({ message, hint }) =>
  h("div", { class: "cause bad" }, h("strong", { class: "prose" }, message), hint && quiet(prose(`Hint: ${hint}`)));

function diff(text) {
  const lines = text.replace(/\n$/, "").split("\n");
  const isHeader = (at) => ["--- ", "+++ ", "@@ "].every((mark, offset) => lines[at + offset]?.startsWith(mark));
  const shown = lines.map((line, at) => {
    if (isHeader(at - 1)) return null;
    if (!isHeader(at)) return h("span", { class: { "+": "good", "-": "bad", "@": "hunk" }[line[0]] }, line);
    const name = [lines[at + 1], line].map((side) => side.slice(4)).find((side) => side !== "/dev/null");
    return h("span", { class: "file" }, name?.replace(/^[ab]\//, ""));
  });
  return h("pre", { class: "diff", tabindex: 0, "aria-label": "Diff" }, h("div", null, shown));
}

/** More files than this are not listed whole. */
const MOST_FILES = 200;

/** The entry's files. Of very many, only those in the directory `chosen`. */
function logList(entry, chosen) {
  const names = Object.keys(entry.logs);
  const isAll = names.length <= MOST_FILES || !entry.results;
  const logs = names.filter((name) => isAll || (chosen && name.startsWith(chosen))).map((name) => [name, entry.logs[name]]);
  return logs.length > 0 && h("details", { class: "card" },
    h("summary", null, `${isAll ? "All files" : "This cell's files"} (${logs.length})`),
    h("ul", { class: "files" }, logs.map(([log, { bytes }]) =>
      h("li", null, h("a", { href: here(entry, { log }) }, log), quiet(size(bytes))))));
}

const message = (title, ...children) => h("div", { class: "card empty" }, h("h2", null, title), children);
