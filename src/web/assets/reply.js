// A model's Markdown as elements. Nothing in it becomes a link, a picture or markup.

const LIST_ITEM = /^(\s*)(?:[-*+]|(\d{1,9})[.)]) +(.*)/;
const FENCE = /^\s*```[^`]*$/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
/** How deep lists and quotations may nest before the rest is left as text. */
const DEEPEST = 8;

/** A line's code and emphasis. */
const inline = (text) => text.split(/(`[^`\n]+`|(?<![\w)])\*\*[^*\n]+\*\*)/).map((it, at) =>
  (at % 2 && it.startsWith("**") ? h("strong", null, prose(it.slice(2, -2))) : prose(it)));

/** A table row's cells. A bar that is escaped, or in code, divides nothing. */
function columnsOf(line) {
  const cells = [""];
  for (const piece of line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(\\\||`[^`]*`|\|)/)) {
    if (piece === "|") cells.push("");
    else cells[cells.length - 1] += piece.replaceAll("\\|", "|");
  }
  return cells.map((it) => it.trim());
}

const isTable = (head, rule) =>
  rule?.includes("|") && columnsOf(rule).every((it) => /^:?-+:?$/.test(it)) && columnsOf(rule).length === columnsOf(head).length;

function table([head, rule, ...rows]) {
  const side = (at) => (rule[at]?.endsWith(":") ? (rule[at].startsWith(":") ? "center" : "right") : null);
  const row = (tag, cells) => h("tr", null, cells.map((text, at) => h(tag, { class: side(at) }, inline(text))));
  return h("div", { class: "scrolls" }, h("table", { class: "written" },
    h("thead", null, row("th", head)), h("tbody", null, rows.map((cells) => row("td", cells)))));
}

function blocks(lines, depth) {
  const found = [];
  let at = 0;
  /** Takes the next line, and those after it that `belong`. */
  const take = (belongs) => {
    const from = at++;
    while (at < lines.length && belongs(lines[at], at)) at++;
    return lines.slice(from, at);
  };
  const opens = (line, index) => !line.trim() || [FENCE, HEADING, LIST_ITEM, /^> /].some((it) => it.test(line)) || isTable(line, lines[index + 1]);
  while (at < lines.length) {
    const line = lines[at];
    const [title, item] = [line.match(HEADING), depth < DEEPEST && line.match(LIST_ITEM)];
    if (!line.trim()) at++;
    else if (FENCE.test(line)) {
      found.push(h("pre", { class: "block" }, take((it) => !FENCE.test(it)).slice(1).join("\n").trimEnd()));
      at++;
    } else if (title) {
      found.push(h(title[1].length < 3 ? "h3" : "h4", { class: "prose" }, inline(title[2].trim().replace(/ #+$/, ""))));
      at++;
    } else if (isTable(line, lines[at + 1])) {
      found.push(table(take((it) => it.includes("|")).map(columnsOf)));
    } else if (/^ {0,3}([-*_])\1{2,}\s*$/.test(line)) {
      found.push(h("hr"));
      at++;
    } else if (item) {
      const [, indent, place, first] = item;
      const margin = new RegExp(`^\\s{0,${line.length - first.length}}`);
      const more = take((it) => it.startsWith(`${indent} `)).slice(1).map((it) => it.replace(margin, ""));
      const tag = place ? "ol" : "ul";
      if (found.at(-1)?.localName !== tag) found.push(h(tag, { class: "written" }));
      found.at(-1).append(h("li", { value: place }, blocks([first, ...more], depth + 1)));
    } else if (line.startsWith("> ") && depth < DEEPEST) {
      found.push(h("blockquote", null, blocks(take((it) => it.startsWith(">")).map((it) => it.replace(/^> ?/, "")), depth + 1)));
    } else {
      found.push(h("p", { class: "prose" }, inline(take((it, index) => !opens(it, index)).join("\n").trim())));
    }
  }
  return found;
}

const reply = (text) => blocks(text.split(/\r?\n/), 0);
