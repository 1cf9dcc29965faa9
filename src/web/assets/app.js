// The frame: the list of entries, the page that the address names, polling, and the keys.

const POLL_MS = 1000;
const COLLECTIONS = {
  sessions: ["Sessions", sessionPage],
  verifications: ["Verifications", verificationPage],
  proofs: ["Proofs", proofPage],
  runs: ["Runs", runPage],
  tests: ["Tests", runPage],
};
const FIRST_STEPS = {
  "spack-agent": ["run", "verify", "prove"],
  "pkg-assistant": ["plan", "test", "run"],
};

/** What `main` holds: `place` names it, `stamp` is what it was drawn from, and `view` polls itself. */
let shown = {};
let turn = 0;
/** The chat page. It is kept, with what was typed in it, while other pages are looked at. */
let chatView;

function route() {
  const [path, query] = location.hash.slice(2).split("?");
  return { path: decodeURIComponent(path), query: new URLSearchParams(query) };
}

function drawList(overview, current) {
  const item = (it) => h("a", { class: tone(it.state), href: link(it.path), title: it.title, "aria-current": it.path === current && "page" },
    h("span", null, it.title), h("small", null, joined(words(it.state), moment(it.started))));
  const chat = overview.chat && [h("h2", null, "Agent"), item({ path: "chat", title: "Chat", state: "asks before it edits" })];
  morph($("nav"), h("nav", null, Object.entries(COLLECTIONS).map(([name, [title]]) => {
    const entries = overview.entries.filter((it) => it.path.startsWith(`${name}/`));
    return entries.length > 0 && [h("h2", null, title), entries.map(item)];
  }), chat));
  $("#version").textContent = overview.version;
}

function draw(place, stamp, ...children) {
  const fresh = h("main", null, h("div", { class: "page" }, children));
  if (shown.place === place) morph($("main"), fresh);
  else {
    const wasInside = $("main").contains(document.activeElement);
    $("main").replaceChildren(...fresh.childNodes);
    scrollTo(0, 0);
    if (wasInside) $("main").focus({ preventScroll: true });
  }
  shown = { place, stamp };
}

function mount(place, view) {
  shown = { place, view };
  $("main").replaceChildren(view.element);
  view.frame.focus();
}

function notify(text, kind = "") {
  morph($("#notice"), h("p", null, text));
  $("#notice").className = kind;
}

async function show(isOvertaken) {
  const overview = await ask("overview");
  if (isOvertaken()) return;
  const first = overview.entries[0]?.path ?? (overview.chat && "chat");
  if (!route().path && first) history.replaceState(null, "", link(first));
  const { path, query } = route();
  drawList(overview, path);
  notify(overview.written ? `Report of ${moment(overview.written)}` : "");
  if (!path) {
    const [a, b, c] = FIRST_STEPS[overview.program].map((command) => code(`${overview.program} ${command}`));
    return draw("", null, message("Nothing yet", h("p", null, a, ", ", b, " and ", c, " appear here as they work.")));
  }

  if (path === "chat" && overview.chat) {
    document.title = `Chat · ${overview.program}`;
    if (shown.place === path) return shown.view.poll();
    // Asked first, so that a chat that cannot be opened says why, and stays still.
    await ask("chat", { after: 2 ** 32 - 1 });
    if (isOvertaken()) return;
    mount(path, (chatView ??= new ChatView()));
    await chatView.poll();
    return void (chatView.scroller.scrollTop = chatView.scroller.scrollHeight);
  }

  const entry = { ...(await ask(path)), path };
  if (isOvertaken()) return;
  document.title = `${entry.title}: ${words(entry.state)} · ${overview.program}`;
  const log = query.get("log");
  if (log) {
    const place = `${path} ${entry.started} ${log}`;
    if (!entry.logs[log]) throw new Refusal({ message: `there is no log ${log}` });
    if (shown.place !== place) mount(place, new LogView(entry, log));
    shown.view.update(entry, log);
    return shown.view.poll();
  }
  const stamp = JSON.stringify([entry, location.hash, innerWidth]);
  if (shown.stamp === stamp) return;
  const page = await COLLECTIONS[path.split("/")[0]][1](entry, query);
  if (!isOvertaken()) draw(path, stamp, page);
}

async function refresh() {
  takeToken();
  const own = ++turn;
  try {
    await show(() => own !== turn);
  } catch (error) {
    if (own !== turn) return;
    if (error instanceof Refusal) {
      const title = error.status === 401 ? "This dashboard needs its token" : "This cannot be shown";
      draw("refusal", null, message(title, h("p", null, `Error: ${error.message}`), error.hint && quiet(prose(`Hint: ${error.hint}`))));
    } else {
      notify("No answer from the server; trying again.", "bad");
      if (!/fetch|network|load/i.test(error.message)) reportError(error);
    }
  }
}

function step(by) {
  const links = [...document.querySelectorAll("nav a")];
  const next = links[links.findIndex((it) => it.hash.split("?")[0] === location.hash.split("?")[0]) + by];
  next?.focus();
  next?.click();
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

const KEYS = { j: () => step(1), k: () => step(-1), l: () => $("#main-log")?.click(), t: actions.theme, "?": actions.keys };
const LOG_KEYS = { c: actions.cause, Home: actions.start, End: actions.end, w: actions.wrap, Escape: () => $("#back").click() };

addEventListener("click", ({ target, detail }) => {
  const element = target.closest("[data-action]");
  // The chat swaps buttons under the pointer, so a double click could approve a diff unread.
  if (detail > 1 && target.closest(".chat")) return;
  if (element) actions[element.dataset.action](element);
});

addEventListener("keydown", (event) => {
  const isTaken = event.ctrlKey || event.metaKey || event.altKey || event.target.matches("textarea") || $("dialog").open;
  const action = KEYS[event.key] ?? (shown.view instanceof LogView && LOG_KEYS[event.key]);
  if (isTaken || !action) return;
  event.preventDefault();
  action();
});

addEventListener("hashchange", refresh);
if (memory.get("theme")) document.documentElement.dataset.theme = memory.get("theme");

await refresh();
while (!answers) {
  await new Promise((resume) => setTimeout(resume, POLL_MS));
  if (!document.hidden) await refresh();
}
