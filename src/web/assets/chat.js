// The chat: the conversation's records, the question that waits, and a box to write in.

const BUSY_POLL_MS = 200;
/** How long a note stays at least. */
const READING_MS = 3000;
const EXAMPLES = ["Which skills are there?", "What hardware does this machine have?"];
const RESULTS = { ok: "good", not_met: "bad", error: "bad", refused: "warn", cancelled: "warn" };
const ENDINGS = {
  cancelled: "Stopped.",
  interrupted: "The process ended during this turn.",
  probable_infinite_loop: "Stopped, since the agent kept repeating itself.",
  step_limit: "Stopped at the limit of steps.",
};

function toolCall(call, later) {
  const result = later.find((it) => it.type === "tool/result" && it.id === call.id && it.agent === call.agent);
  const kind = result ? RESULTS[result.status] : "live";
  return h("details", { class: `call ${kind}` },
    h("summary", null,
      h("strong", null, `${MARKS[kind]} ${call.agent.split("/").slice(1).concat(call.name).join(" › ")}`),
      result?.summary.split("\n")[0].replace(/^error: /, "")),
    h("pre", { class: "block" }, call.arguments),
    result?.summary.includes("\n") && result.summary !== result.content && h("pre", { class: "block" }, result.summary),
    result && h("pre", { class: "block" }, result.content));
}

function record(it, index, all) {
  const isMain = !it.agent.includes("/");
  if (it.type === "tool/call") return toolCall(it, all.slice(index));
  if (it.type === "tool/approval") {
    return card(it.preview.title, h("span", { class: `badge ${it.answer === "approved" ? "good" : "warn"}` }, words(it.answer)), diff(it.preview.diff));
  }
  if (!isMain) return null;
  if (it.type === "turn/start") return h("p", { class: "said prose" }, it.text);
  if (it.type === "model/reply") return reply(it.text);
  if (it.type !== "turn/end") return null;
  return [reply(it.draft ?? ""), ENDINGS[it.ending] ? quiet(ENDINGS[it.ending]) : it.error && failure(it.error)];
}

const question = ({ id, title, diff: text }) =>
  h("section", { class: "card question", "aria-label": "Approval" },
    h("h2", null, title),
    diff(text),
    h("div", { class: "row" },
      h("button", { class: "primary", "data-action": "approve", "data-id": id }, "Approve"),
      h("button", { "data-action": "decline", "data-id": id }, "Decline"),
      quiet("Nothing is written until you approve.")));

class ChatView {
  constructor() {
    Object.assign(this, { records: [], queue: Promise.resolve() });
    this.about = quiet();
    this.history = h("div", { class: "column", role: "log" });
    this.present = h("div", { class: "column" });
    this.asked = h("div", { "aria-live": "polite" });
    this.status = h("div", { class: "sent", role: "alert" });
    this.scroller = h("div", { class: "thread column" }, this.history, this.present, this.asked);
    this.frame = h("textarea", { rows: 2, "aria-label": "Message", placeholder: "Write a message. Enter sends it, and Shift+Enter adds a line." });
    this.sender = h("button", { class: "primary", "data-action": "send" }, "Send");
    this.stopper = h("button", { "data-action": "stop", hidden: true }, "Stop");
    this.renewer = h("button", { class: "end", "data-action": "renew" }, "New chat");
    this.element = h("div", { class: "page full chat" },
      h("header", { class: "row" }, h("h1", null, "Chat"), this.about, this.renewer),
      this.scroller,
      this.status,
      h("div", { class: "composer" }, this.frame, this.sender, this.stopper));
    this.frame.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.send();
    });
  }

  /** Sends a request, and says whether it was taken. Until then, and if not, the page says so. */
  async post(path, what, body = {}) {
    this.tell(h("p", { class: "working" }, `Sending ${what}`));
    const error = await ask(`chat/${path}`, null, body).then(() => null, (it) => it);
    const lost = { message: `The server did not answer, so ${what} may not have arrived.`, hint: "try again when it is back" };
    this.tell(error && failure(error instanceof Silence ? lost : error), error instanceof Silence);
    await this.poll().catch(() => {});
    return !error;
  }

  /** Shows a note above the box. One about a `silence` goes when the server answers again. */
  tell(note, isSilence) {
    this.status.replaceChildren(note ?? "");
    this.staleAt = isSilence ? Date.now() + READING_MS : Infinity;
  }

  async send(example) {
    const text = example ?? this.frame.value;
    if (this.sender.hidden || !text.trim()) return;
    if (!example) this.frame.value = "";
    this.scroller.scrollTop = this.scroller.scrollHeight;
    if (!(await this.post("messages", "your message", { text }))) this.frame.value ||= text;
  }

  async decide({ dataset }, approved) {
    if (await this.post(`approvals/${dataset.id}`, "your answer", { approved })) this.frame.focus();
  }

  poll() {
    const done = this.queue.then(() => this.element.isConnected && this.fetch());
    this.queue = done.catch(() => {});
    return done;
  }

  async fetch() {
    const state = await ask("chat", { after: this.records.at(-1)?.sequence ?? 0 });
    if (Date.now() > this.staleAt) this.tell();
    const isAnother = this.session !== state.session;
    this.session = state.session;
    // Workers may report out of order, so a turn that has ended is read again whole.
    const hasEnded = this.isBusy && !state.busy;
    this.isBusy = state.busy;
    if ((isAnother || hasEnded) && this.records.splice(0).length > 0) return this.fetch();
    this.records.push(...state.records);
    this.draw(state, this.records.length === 0 || state.records.length > 0);
    clearTimeout(this.timer);
    if (state.busy && !state.approval) this.timer = setTimeout(() => this.poll().catch(() => {}), BUSY_POLL_MS);
  }

  draw({ provider, usage, busy, draft, activity, approval, error }, hasNews) {
    const { scrollHeight, scrollTop, clientHeight } = this.scroller;
    this.about.textContent = joined(provider, usage.requests && count(usage.requests, "request"), usage.requests && tokens(usage));
    [this.sender.hidden, this.stopper.hidden, this.renewer.disabled] = [busy, !busy, busy];
    if (hasNews) {
      morph(this.history, h("div", null, this.records.length > 0 ? this.records.map(record) : message("Ask in plain words",
        h("p", null, "The agent can plan, test, run, check and diagnose. It asks before it changes a file."),
        h("div", { class: "row" }, EXAMPLES.map((text) => h("button", { "data-action": "example" }, text))))));
    }
    morph(this.present, h("div", null,
      reply(draft),
      busy && !approval && h("p", { class: "working" }, activity ?? "Working"),
      error && failure(error)));
    // New buttons for each question, so that focus on the last one's cannot answer this one.
    if (this.approval !== approval?.id) this.asked.replaceChildren(...(approval ? [question(approval)] : []));
    this.approval = approval?.id;
    if (scrollHeight - scrollTop - clientHeight < 40) this.scroller.scrollTop = this.scroller.scrollHeight;
  }
}

Object.assign(actions, {
  send: () => shown.view.send(),
  example: (button) => shown.view.send(button.textContent),
  stop: () => shown.view.post("cancel", "the request to stop"),
  renew: () => shown.view.post("new", "the request for a new chat"),
  approve: (button) => shown.view.decide(button, true),
  decline: (button) => shown.view.decide(button, false),
});
