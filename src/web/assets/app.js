// The frame: the list of entries, the page that the address names, polling, and the keys.

const POLL_MS = 1000;
/** How long an answer may take before the page says that it waits. */
const SLOW_MS = 5000;
/** Each collection's title, its page, and what loads a further entry that the page shows. */
const COLLECTIONS = {
  sessions: ["Sessions", sessionPage],
  updates: ["Updates", sessionPage],
  campaigns: ["Campaigns", campaignPage, chosenPackage],
  verifications: ["Verifications", verificationPage],
  proofs: ["Proofs", proofPage],
  runs: ["Runs", runPage],
  tests: ["Tests", runPage],
};
const FIRST_STEPS = {
  "spack-agent": ["run", "update", "verify"],
  "pkg-assistant": ["plan", "test", "run"],
};
const SESSIONS = { "sessions/current": "current", "sessions/previous": "previous" };

let turn = 0;
let hasAnswered = false;
/** The chat page. It is kept, with what was typed in it, while other pages are looked at. */
let chatView;

/** The entries by collection, each as a title and its links. */
function sections(overview, current) {
  const item = (it) => h("a", {
    class: `entry ${tone(it.state)}`, href: link(it.path), title: it.title, "data-key": it.path, "aria-current": it.path === current && "page",
  }, h("span", null, SESSIONS[it.path] && h("em", { class: SESSIONS[it.path] }, SESSIONS[it.path]), it.title), h("small", null, joined(words(it.state), moment(it.started))));
  const of = (name) => overview.entries.filter((it) => it.path.startsWith(`${name}/`));
  return [
    ...Object.entries(COLLECTIONS).map(([name, [title]]) => [title, of(name).map(item)]),
    ["Agent", overview.chat ? [item({ path: "chat", title: "Chat", state: "asks before it edits" })] : []],
  ].filter(([, links]) => links.length > 0);
}

function drawList(overview, current) {
  const earlier = $("nav [aria-current]");
  morph($("nav"), h("nav", null, sections(overview, current).map(([title, links]) => [h("h2", { "data-key": title }, title), links])));
  const now = $("nav [aria-current]");
  // On a narrow screen the list is one line, which scrolls sideways.
  if (now && now !== earlier) $("nav").scrollLeft += now.getBoundingClientRect().left - 100;
  $("#version").textContent = overview.version;
}

function overviewPage(overview) {
  const [a, b, c] = FIRST_STEPS[overview.program].map((command) => code(`${overview.program} ${command}`));
  if (overview.entries.length === 0) return message("Nothing yet", h("p", null, a, ", ", b, " and ", c, " appear here as they work."));
  return [h("h1", null, "Overview"), sections(overview).map(([title, links]) => card(title, null, h("div", { class: "entries" }, links)))];
}

async function showChat(isOvertaken) {
  if (shown.place === "chat") return shown.view.poll();
  // Asked first, so that a chat that cannot be opened says why, and stays still.
  await ask("chat", { after: 2 ** 32 - 1 });
  if (isOvertaken()) return;
  mount("chat", (chatView ??= new ChatView()));
  // Whoever came by `j` or `k` may go on by them, which the box would take for text.
  if (!$("nav a:focus-visible")) chatView.frame.focus();
  await chatView.poll();
  chatView.scroller.scrollTop = chatView.scroller.scrollHeight;
}

function showLog(entry, name, owner) {
  const place = `${entry.path} ${entry.started} ${name}`;
  if (!own(entry.logs, name)) throw new Refusal({ message: `there is no log ${name}` });
  if (shown.place !== place) {
    mount(place, new LogView(entry, name), owner);
    shown.view.frame.focus();
  }
  shown.view.update(entry, name);
  return shown.view.poll();
}

async function show(isOvertaken) {
  const overview = await ask("overview");
  if (isOvertaken()) return;
  hasAnswered = true;
  const first = (overview.entries.find((it) => it.state === "running") ?? overview.entries[0])?.path ?? (overview.chat && "chat");
  if (!route().path && first) history.replaceState(null, "", link(first));
  const { path, query } = route();
  const [collection, id, ...below] = path.split("/");
  drawList(overview, id ? `${collection}/${id}` : path);
  notify(overview.written ? `Report of ${moment(overview.written)}` : "");
  if (!path || path === "overview") {
    document.title = overview.program;
    return draw("overview", null, overviewPage(overview));
  }
  if (path === "chat" && overview.chat) {
    document.title = `Chat · ${overview.program}`;
    return showChat(isOvertaken);
  }

  const isPackage = below.length === 2 && below[0] === "packages";
  const [, page, loadFurther] = own(COLLECTIONS, isPackage ? "sessions" : collection) ?? [];
  if (!page || !id || (below.length > 0 && !isPackage)) throw new Refusal({ message: `there is no page ${path}` });
  const entry = { ...(await load(path)), query };
  const further = await loadFurther?.(entry);
  if (isOvertaken()) return;
  document.title = `${joined(SESSIONS[path], entry.title)}: ${words(entry.state)} · ${overview.program}`;
  if (query.log) return showLog(further?.logs ? further : entry, query.log, path);
  // The minute is for what counts time.
  const stamp = [entry.edition, further?.edition, location.hash, innerWidth, new Date().getMinutes()].join();
  if (shown.stamp === stamp) return;
  const children = await page(entry, further);
  if (!isOvertaken()) draw(path, stamp, children);
}

function showFailure(error) {
  if (error instanceof Silence) {
    notify(`${error.message}; trying again.`, "bad");
    if (!shown.place) draw("silence", null, message(error.message, h("p", null, "Is ", code("serve"), " still running? This page goes on asking.")));
    return;
  }
  const needsToken = error.status === 401;
  if (needsToken) notify("");
  if (needsToken && !hasAnswered && shown.address !== location.hash) awaitToken();
  if (!(error instanceof Refusal)) reportError(error);
  draw("refusal", null, message(needsToken ? "This dashboard needs its token" : "This cannot be shown",
    h("p", null, `Error: ${error.message}`),
    error.hint && quiet(prose(`Hint: ${error.hint}`)),
    needsToken ? tokenBox() : h("a", { href: link("overview") }, "All entries")));
}

async function refresh() {
  takeToken();
  const mine = ++turn;
  const isOvertaken = () => mine !== turn;
  const timer = setTimeout(() => isOvertaken() || notify("Waiting for the server.", "warn"), SLOW_MS);
  await show(isOvertaken).catch((error) => isOvertaken() || showFailure(error));
  clearTimeout(timer);
}

function step(by) {
  const links = [...document.querySelectorAll("nav a")];
  const at = links.findLastIndex((it) => `${location.hash.split("?")[0]}/`.startsWith(`${it.hash}/`));
  links[at + by]?.focus({ focusVisible: true });
  links[at + by]?.click();
}

Object.assign(actions, {
  skip: () => $("main").focus(),
  keys: () => ($("dialog").open ? $("dialog").close() : $("dialog").showModal()),
  theme() {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    memory.set("theme", (dataset.theme = isDark ? "light" : "dark"));
  },
  cause: () => shown.view.go(),
  start: () => shown.view.go({ from: 0 }),
  end: () => shown.view.go({ before: END }),
  wrap: () => shown.view.wrap(),
});

const KEYS = {
  j: () => step(1),
  k: () => step(-1),
  l: () => $("#main-log")?.click(),
  d: () => $(".detail")?.focus(),
  t: actions.theme,
  "/": () => $("#filter, textarea")?.focus(),
  "?": actions.keys,
  Escape: () => $("#back, #close")?.click(),
};
const LOG_KEYS = { c: actions.cause, Home: actions.start, End: actions.end, w: actions.wrap };

addEventListener("click", ({ target, detail }) => {
  const element = target.closest("[data-action]");
  // The chat swaps buttons under the pointer, so a double click could approve a diff unread.
  if (detail > 1 && target.closest(".chat")) return;
  if (element) actions[element.dataset.action](element);
});

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || $("dialog").open) return;
  const leaveBox = () => ($(".pick[tabindex='0']") ?? $("main")).focus({ preventScroll: true });
  const action = event.target.matches("textarea, input:not([type=range])")
    ? event.key === "Escape" && leaveBox
    : KEYS[event.key] ?? (shown.view instanceof LogView && LOG_KEYS[event.key]);
  if (!action) return;
  event.preventDefault();
  action();
});

addEventListener("hashchange", refresh);
addEventListener("resize", () => answers && refresh());
if (memory.get("theme")) document.documentElement.dataset.theme = memory.get("theme");

await refresh();
while (!answers) {
  await new Promise((resume) => setTimeout(resume, POLL_MS));
  if (!document.hidden) await refresh();
}
