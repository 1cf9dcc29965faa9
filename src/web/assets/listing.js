// A list that may be long: its filters, its pages, and the panel for the item that is chosen.

const ROWS_A_PAGE = 100;
/** A shorter list needs no filter. */
const FEW_ROWS = 8;
const NO_FILTER = { text: null, outcome: null, only: null, group: null, page: null };

const tally = (values) => [...Map.groupBy(values.filter(Boolean), (it) => it)].map(([value, all]) => [value, all.length]);

/** Whether an item's `texts` hold each word of the address's text filter. */
function textFilter({ text }) {
  const wanted = text?.toLowerCase().split(/\s+/).filter(Boolean) ?? [];
  return (...texts) => wanted.every((word) => texts.some((it) => it?.toLowerCase().includes(word)));
}

/** The filters by text, outcome and toolchain. `outcomes` has one for each item that counts. */
function filters(entry, outcomes, toolchains) {
  const chip = (key, value, kind, ...label) => {
    const isOn = entry.query[key] === value;
    const href = here(entry, { [key]: isOn ? null : value, page: null });
    return h("a", { class: `chip ${kind}`, href, "data-key": `${key} ${value}`, "aria-current": isOn && "true" }, label);
  };
  const rank = ([outcome]) => ["bad", "warn", "live", "good", "idle"].indexOf(tone(outcome));
  const counts = tally(outcomes).sort((a, b) => rank(a) - rank(b) || a[0].localeCompare(b[0]));
  const isOn = ["text", "outcome", "only", "group"].some((key) => entry.query[key]);
  return h("div", { class: "filters row", role: "search", "data-key": "filters" },
    h("input", { type: "search", id: "filter", value: entry.query.text ?? "", "aria-label": "Filter by text", placeholder: "Filter by name or cause" }),
    counts.map(([outcome, total]) => chip("outcome", outcome, tone(outcome), `${words(outcome)} `, h("b", null, number(total)))),
    toolchains.length > 1 && toolchains.map((name) => chip("only", name, "idle", name)),
    isOn && h("a", { href: here(entry, NO_FILTER), "data-key": "clear" }, "Show all"));
}

/** The page of `rows` that the address names, or else the one with the row at `index`. */
function paged(entry, rows, index) {
  const last = Math.max(1, Math.ceil(rows.length / ROWS_A_PAGE));
  const page = Math.min(last, Math.max(1, Math.floor(entry.query.page) || Math.floor(index / ROWS_A_PAGE) + 1));
  const [from, to] = [(page - 1) * ROWS_A_PAGE, Math.min(rows.length, page * ROWS_A_PAGE)];
  const turn = (to, label) =>
    h("a", { class: "button", href: here(entry, { page: Math.min(last, Math.max(1, to)) }), "aria-disabled": String(to < 1 || to > last) }, label);
  const pager = last > 1 && h("div", { class: "row end pager" },
    quiet(`${number(from + 1)}–${number(to)} of ${number(rows.length)}`), turn(page - 1, "Previous"), turn(page + 1, "Next"));
  return { rows: rows.slice(from, to), pager, page: last > 1 ? page : null };
}

/** The panel for the chosen item. With an address to `close` it by, it stays on the screen. */
const panel = (key, close, ...children) =>
  h("section", { class: `detail column ${close ? "pinned" : ""}`, "data-key": `detail ${key}`, "aria-label": key, tabindex: -1 },
    close && h("a", { class: "button", id: "close", href: close, "aria-keyshortcuts": "Escape" }, "Close"),
    children);

const split = (list, detail, ...rest) =>
  h("div", { class: "split", "data-key": "split" },
    h("div", { class: "column list" }, list), detail, h("div", { class: "column rest" }, rest));

/** Makes a list one stop for Tab: at the chosen item, or else at the first. */
function roving(list) {
  const stops = [...list.querySelectorAll(".pick")];
  const entrance = stops.find((it) => it.hasAttribute("aria-current")) ?? stops[0];
  for (const stop of stops) stop.tabIndex = stop === entrance ? 0 : -1;
  return list;
}

// The arrow keys move within a list, and Enter chooses.
addEventListener("keydown", (event) => {
  const [down, across] = { ArrowDown: [1, 0], ArrowUp: [-1, 0], ArrowRight: [0, 1], ArrowLeft: [0, -1] }[event.key] ?? [];
  const row = event.target.matches(".pick") && event.target.closest("tr, li");
  if (down === undefined || !row || event.altKey) return;
  event.preventDefault();
  const picks = (within) => [...(within?.querySelectorAll(".pick") ?? [])];
  const next = picks(down ? row[`${down > 0 ? "next" : "previous"}ElementSibling`] : row);
  next[Math.min(next.length - 1, picks(row).indexOf(event.target) + across)]?.focus();
});

addEventListener("input", ({ target }) => {
  if (target.id !== "filter") return;
  const { path, query } = route();
  location.replace(link(path, { ...query, text: target.value, page: null }));
});
