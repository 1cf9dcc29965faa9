// The page of a skill's run or test: its shards, its plan, and estimated against measured memory.

const PLOT = { left: 58, top: 10, width: 380, height: 250 };

/** Round values from zero up to at least `most` MiB. */
function ticks(most) {
  const unit = most > 2048 ? 1024 : 1;
  const rough = most / unit / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough) * power * unit;
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

function plot(entry, title, field) {
  const point = (job, kind, label) => ({ x: job.estimated[field], y: job.measured?.[field], kind, label });
  const own = entry.shards.flatMap((shard, index) => shard.attempts.map((it, attempt) =>
    point(it, it.failure ? "bad" : "live", `Shard ${index + 1}, attempt ${attempt + 1}`)));
  const others = entry.measurements.map((job) => point(job, "idle", "Another job"))
    .filter(({ x, y }) => !own.some((it) => it.x === x && it.y === y));
  const points = [...others, ...own].filter(({ y }) => y > 0);
  if (points.length === 0) return null;

  const scale = ticks(1.05 * Math.max(...points.flatMap(({ x, y }) => [x, y])));
  const [most, bottom, right] = [scale.at(-1), PLOT.top + PLOT.height, PLOT.left + PLOT.width];
  const across = (value) => PLOT.left + (PLOT.width * value) / most;
  const up = (value) => bottom - (PLOT.height * value) / most;
  const text = (x, y, anchor, label) => svg("text", { x, y, "text-anchor": anchor }, label);
  const key = (kind, label) => points.some((it) => it.kind === kind) && h("span", { class: `key ${kind}` }, label);
  return card(title, quiet("measured against estimated"), h("figure", { class: "plot column" },
    svg("svg", { viewBox: `0 0 ${right + 26} ${bottom + 40}`, role: "group", "aria-label": title },
      scale.map((value) => [
        svg("line", { x1: PLOT.left, x2: right, y1: up(value), y2: up(value) }),
        text(PLOT.left - 8, up(value) + 4, "end", value ? mebibytes(value) : "0"),
        text(across(value), bottom + 17, "middle", value ? mebibytes(value) : "0"),
      ]),
      svg("line", { class: "equal", x1: PLOT.left, y1: bottom, x2: right, y2: PLOT.top }),
      text(PLOT.left + 6, PLOT.top + 16, "start", "↑ measured"),
      text(right, bottom + 35, "end", "estimated →"),
      points.map(({ x, y, kind, label }) =>
        svg("circle", { class: kind, cx: across(x), cy: up(y), r: kind === "idle" ? 4 : 6, role: "img" },
          svg("title", null, `${label}: estimated ${mebibytes(x)}, measured ${mebibytes(y)}`)))),
    h("figcaption", { class: "caption row" },
      key("live", "these shards"), key("bad", "failed attempts"), key("idle", "other jobs"),
      h("span", { class: "end" }, "Above the line, the skill's formula was too low."))));
}

function shard(entry, it, index) {
  const last = it.attempts.at(-1);
  const [estimated, measured] = [last?.estimated.host_memory_mib, last?.measured?.host_memory_mib];
  return h("li", null,
    h("div", { class: "row" },
      h("h3", null, `Shard ${index + 1}`),
      badge(it.state),
      quiet(`${number(it.completed)} of ${count(it.events, "event")}`),
      logLink(entry, last?.log, { class: "end" })),
    bar(it.state, it.completed, it.events, `Events of shard ${index + 1}`),
    h("p", { class: "caption" }, joined(
      `events ${it.event_ids}`,
      it.missing && `missing ${it.missing}`,
      last && `${last.device.toUpperCase()}, ${count(last.threads, "thread")}`,
      last?.measured && duration(last.measured.seconds),
      measured ? `${mebibytes(measured)} at the peak` : null,
      estimated ? `${mebibytes(estimated)} estimated` : null)),
    it.attempts.map(({ failure, log }, attempt) =>
      failure && cause(entry, `Attempt ${attempt + 1} · ${words(failure.error_class)}`, { ...failure, log })),
    remarks([
      ...it.changes.map((change) => `Retried with ${change}`),
      ...(it.resumes > 0 ? [`Resumed after ${count(it.resumes, "interruption")}`] : []),
    ]));
}

const planCard = ({ plan, warnings, skipped_events: skipped, input_path: input }) =>
  card("The plan", null,
    facts({
      Input: input,
      Batch: plan.batch,
      Device: plan.device.toUpperCase(),
      Shards: plan.shards > plan.at_once ? `${plan.shards}, of which ${plan.at_once} at once` : plan.shards,
      "Each gets": `${count(plan.threads, "thread")} and ${size(plan.memory_each)}`,
      Estimate: `${mebibytes(plan.estimate.host_memory_mib)} a shard, ${duration(plan.estimate.seconds)} in all`,
    }),
    remarks([
      ...plan.explanation,
      ...warnings,
      ...Object.entries(skipped).map(([why, ids]) => `${count(ids.length, "event")} left out: ${why}`),
    ]));

/** How a run was laid out that followed no plan. */
function layoutCard({ shards, batch, departures }) {
  const first = shards.map((it) => it.attempts[0]).filter(Boolean);
  const each = (it) => `${count(it.threads, "thread")}${it.memory_limit ? ` and ${size(it.memory_limit)}` : ""}`;
  return card("How it ran", null,
    facts({
      Batch: batch,
      Device: distinct(first.map((it) => it.device.toUpperCase())).join(", "),
      Shards: shards.length,
      "Each got": distinct(first.map(each)).join("; "),
    }),
    departures.length > 0 && quiet(`It did not follow the workspace's last plan, which has ${departures.join(", ")}.`));
}

/** The run that a command found in the workspace, and has left as it was. */
const earlierCard = ({ state, input, output, shards, shards_done: done }) =>
  card("The run before", badge(state), facts({ Input: input, Output: output, Shards: `${done} of ${shards}` }));

function runPage(entry) {
  const { shards } = entry;
  const [done, total] = [sum(shards, (it) => it.completed), sum(shards, (it) => it.events)];
  const attempts = shards.flatMap((it) => it.attempts);
  const peak = Math.max(0, ...attempts.map((it) => it.measured?.host_memory_mib ?? 0));
  const latest = (state) => shards.find((it) => it.state === state)?.attempts.at(-1)?.log;
  const log = [latest("failed"), latest("running"), entry.log].find((name) => entry.logs[name]);
  const top = heading(entry, entry.path.startsWith("tests/") ? "Test of one event" : "Run", log);
  const why = entry.cause && cause(entry, words(entry.state), { cause: entry.cause, hint: entry.hint, outcome: entry.state });
  if (shards.length === 0) {
    const asked = entry.input && card("No shard has begun", null, facts({ Input: entry.input }));
    return [top, why, asked, entry.earlier && earlierCard(entry.earlier), entry.state === "planned" && entry.plan && planCard(entry.plan)];
  }
  return [
    top,
    why,
    figures({
      Events: `${number(done)} of ${number(total)}`,
      Shards: `${shards.filter((it) => it.state === "complete").length} of ${shards.length}`,
      Retries: sum(shards, (it) => it.retries),
      Resumed: sum(shards, (it) => it.resumes) || null,
      "Peak memory": peak ? mebibytes(peak) : null,
      Time: entry.finished && duration((new Date(entry.finished) - new Date(entry.started)) / 1000),
    }),
    columns([
      card("Progress", h("span", { class: "quiet end" }, `${Math.floor((100 * done) / (total || 1))}%`),
        bar(entry.state, done, total, "All events"),
        facts({ Input: entry.input, Output: entry.output }),
        h("ol", { class: "shards" }, shards.map((it, index) => shard(entry, it, index)))),
      logList(entry),
    ], [
      plot(entry, "Memory", "host_memory_mib") ?? card("Memory", null, quiet("No job has ended with a measured peak.")),
      plot(entry, "GPU memory", "gpu_memory_mib"),
      entry.plan && entry.departures.length === 0 ? planCard(entry.plan) : layoutCard(entry),
    ]),
  ];
}
