// The log viewer. It holds a few pages, and fetches more as they come near.

const PAGES_HELD = 12;
const NEAR = 900;
const END = Number.MAX_SAFE_INTEGER;

function sheet(page) {
  const row = (text, index) => h("div", {
    class: index === page.cause ? "line bad" : "line",
    "data-number": page.first_line && page.first_line + index,
  }, text);
  const rest = page.rest === null ? null : filled(row(page.rest, page.lines.length), { "data-rest": "" }, []);
  return Object.assign(h("div", null, page.lines.map(row), rest), { page });
}

class LogView {
  constructor(entry, name) {
    Object.assign(this, { path: `${entry.path}/logs/${name}`, queue: Promise.resolve(), size: 0 });
    const button = (action, label, key, more) =>
      h("button", { "data-action": action, "aria-keyshortcuts": key, ...more }, label);
    this.sheets = h("div", { class: "sheets" });
    this.frame = h("div", { class: "log", tabindex: 0, role: "region", "aria-label": name }, this.sheets);
    this.extent = quiet();
    this.slider = h("input", { type: "range", max: 1000, "aria-label": "Position in the log", hidden: !!answers });
    this.wrapping = button("wrap", "Wrap", "w");
    this.following = button("end", "End", "End");
    this.toCause = button("cause", "Cause", "c");
    this.back = h("a", { id: "back" }, `← ${entry.title}`);
    this.element = h("div", { class: "page full" },
      h("header", { class: "row" },
        this.back,
        h("h1", null, name),
        this.extent,
        h("div", { class: "row end" }, this.slider, this.toCause, button("start", "Start", "Home"), this.following, this.wrapping)),
      this.frame);
    this.frame.addEventListener("scroll", () => this.inTurn(() => this.fill()));
    this.slider.addEventListener("change", () => {
      const part = this.slider.value / this.slider.max;
      this.go(part === 1 ? { before: END } : { from: Math.floor(part * this.size) });
    });
    this.wrap(memory.get("wrap") !== "false");
    this.update(entry, name);
  }

  update(entry, name) {
    this.back.href = here(entry, { log: null });
    this.toCause.hidden = !entry.logs[name]?.cause;
    this.following.textContent = entry.state === "running" ? "Follow" : "End";
  }

  wrap(isOn = !this.frame.classList.contains("wraps")) {
    this.frame.classList.toggle("wraps", isOn);
    this.wrapping.setAttribute("aria-pressed", isOn);
    memory.set("wrap", isOn);
  }

  /** Runs `work` after all earlier work, so that pages never arrive out of order. */
  inTurn(work) {
    const done = this.queue.then(() => this.element.isConnected && work());
    this.queue = done.catch((error) => (this.extent.textContent = error.message));
    return this.queue;
  }

  get below() {
    return this.frame.scrollHeight - this.frame.scrollTop - this.frame.clientHeight;
  }

  /** Shows the page that `query` names. With none, that of the cause, or else the end. */
  go(query) {
    return this.inTurn(() => this.open(query));
  }

  async open(query) {
    const answer = await ask(this.path, query);
    const pages = answer.pages ?? [answer];
    this.sheets.replaceChildren(...pages.flatMap((page, index) => {
      const skipped = page.start - (pages[index - 1]?.end ?? page.start);
      return [skipped > 0 && h("p", { class: "gap" }, `${size(skipped)} left out of this report`), sheet(page)];
    }).filter(Boolean));
    this.note(pages.at(-1));
    const causal = !query && $(".line.bad", this.sheets);
    if (causal) this.frame.scrollTop = causal.offsetTop - this.frame.clientHeight / 2 + Math.min(causal.offsetHeight, this.frame.clientHeight) / 2;
    else this.frame.scrollTop = query?.from === undefined ? this.frame.scrollHeight : 0;
    await this.fill();
  }

  note(page) {
    this.size = page.size;
    this.extent.textContent = size(page.size);
    this.sheets.style.setProperty("--gutter", `${Math.max(8, String(page.first_line).length + 3)}ch`);
  }

  /** Adds pages at whichever end is near. */
  async fill() {
    if (answers || !this.sheets.firstChild) return;
    while (this.frame.scrollTop < NEAR && this.sheets.firstChild.page.start > 0) await this.extendUp();
    const hasMore = ({ end, size, rest }) => end < size && rest === null;
    while (this.below < NEAR && hasMore(this.sheets.lastChild.page) && (await this.extendDown()));

    const top = this.frame.scrollTop;
    const seen = [...this.sheets.children].findLast((it) => it.offsetTop <= top) ?? this.sheets.firstChild;
    const offset = seen.page.start + (seen.page.end - seen.page.start) * ((top - seen.offsetTop) / (seen.offsetHeight || 1));
    if (!this.slider.matches(":active")) this.slider.value = this.below < 4 ? 1000 : (1000 * offset) / (this.size || 1);
  }

  get isFull() {
    return this.sheets.children.length > PAGES_HELD && this.frame.scrollHeight > 10 * this.frame.clientHeight + 4 * NEAR;
  }

  async extendUp() {
    const added = sheet(await ask(this.path, { before: this.sheets.firstChild.page.start }));
    this.sheets.prepend(added);
    this.frame.scrollTop += added.offsetHeight;
    if (this.isFull && this.below - this.sheets.lastChild.offsetHeight > NEAR) this.sheets.lastChild.remove();
  }

  /** Adds the next page, and says whether it got any further. */
  async extendDown() {
    const last = this.sheets.lastChild;
    const page = await ask(this.path, { from: last.page.end });
    if (page.start < last.page.end && page.size < this.size) return void (await this.open());
    this.note(page);
    if (page.end <= last.page.end && page.rest === last.page.rest) return false;
    $("[data-rest]", last)?.remove();
    if (last.page.start === last.page.end) last.remove();
    this.sheets.append(sheet(page));
    const first = this.sheets.firstChild;
    if (this.isFull && this.frame.scrollTop - first.offsetHeight > NEAR) {
      const top = this.frame.scrollTop - first.offsetHeight;
      first.remove();
      this.frame.scrollTop = top;
    }
    return true;
  }

  /** Takes in what was written since, and stays at the end if that is in view. */
  poll() {
    return this.inTurn(async () => {
      if (!this.sheets.firstChild) return this.open();
      if (this.below > NEAR) return;
      const isFollowing = this.below < 4;
      const hasGrown = await this.extendDown();
      if (!hasGrown || !isFollowing) return;
      // A build may print faster than anyone could page through.
      if (this.size - this.sheets.lastChild.page.end > 2 ** 18) return this.open({ before: END });
      while (this.sheets.lastChild.page.end < this.size && this.sheets.lastChild.page.rest === null && (await this.extendDown()));
      this.frame.scrollTop = this.frame.scrollHeight;
    });
  }
}
