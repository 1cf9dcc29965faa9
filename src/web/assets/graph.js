// The dependency graph, in layers from the root down.

const BOX = { height: 38, gap: 16, margin: 22, drop: 34, letter: 6.9 };
const FEW = 16;

/** Gives each node its depth, and the set of all that it depends on. */
function measure(nodes) {
  const below = (node) => (node.below ??= new Set(node.edges.flatMap(({ to }) => [to, ...below(to)])));
  nodes.forEach(below);
  // A node has more below it than any of its dependencies has.
  for (const node of nodes.toSorted((a, b) => b.below.size - a.below.size)) {
    for (const { to } of node.edges) to.depth = Math.max(to.depth, node.depth + 1);
  }
}

/** Puts each node under the middle of those that need it. A layer that is too wide takes more rows. Gives the rows. */
function arrange(nodes, room) {
  const all = [];
  const middle = (node) => {
    const above = nodes.filter((other) => other.edges.some(({ to, isImplied }) => to === node && !isImplied));
    return sum(above, (other) => other.x) / (above.length || 1);
  };
  for (let depth = 0; nodes.some((node) => node.depth === depth); depth++) {
    const layer = nodes.filter((node) => node.depth === depth).map((node) => [middle(node), node]);
    const rows = [[]];
    const width = (row) => sum(row, (node) => node.width + BOX.gap);
    for (const [, node] of layer.sort(([a], [b]) => a - b)) {
      if (rows.at(-1).length > 0 && width([...rows.at(-1), node]) > room) rows.push([]);
      rows.at(-1).push(node);
    }
    for (const row of rows) {
      // Edges of a large graph need room to pass between the boxes.
      const spare = nodes.length > FEW ? Math.min(60, Math.max(0, room - width(row)) / row.length) : 0;
      let x = -(width(row) + spare * row.length) / 2;
      for (const node of row) {
        Object.assign(node, { x: x + (node.width + BOX.gap + spare) / 2, y: 4 + all.length * (BOX.height + BOX.drop), row: all.length });
        x += node.width + BOX.gap + spare;
      }
      all.push(row);
    }
  }
  return all;
}

/** Gives each edge a `way`: a gap beside the boxes of each row between its ends. */
function findWays(rows) {
  const gaps = rows.map((row) => {
    const sides = row.flatMap(({ x, width }) => [x - width / 2, x + width / 2]);
    const bounds = [sides[0] - BOX.margin, ...sides, sides.at(-1) + BOX.margin];
    // Edges to one node share a lane.
    return Array.from({ length: row.length + 1 }, (_, at) => ({ left: bounds[2 * at], right: bounds[2 * at + 1], lanes: new Set(), y: row[0].y }));
  });
  for (const from of rows.flat()) {
    for (const edge of from.edges) {
      let x = from.x;
      edge.way = gaps.slice(from.row + 1, edge.to.row).map((choice) => {
        const middle = (gap) => (gap.left + gap.right) / 2;
        const detour = (gap) => Math.abs(middle(gap) - x) + 1.1 * Math.abs(middle(gap) - edge.to.x);
        const best = choice.reduce((a, b) => (detour(b) < detour(a) ? b : a));
        best.lanes.add(edge.to);
        x = middle(best);
        return best;
      });
    }
  }
}

/** An edge's path. It bends only between rows, where there is no box, and passes each row upright. */
function course(from, { to, way }) {
  let [x, y] = [from.x, from.y + BOX.height];
  const bendTo = (next, top) => `C${x} ${y + BOX.drop * 0.6} ${next} ${top - BOX.drop * 0.6} ${next} ${top}`;
  let path = `M${x} ${y}`;
  for (const gap of way) {
    const lanes = [...gap.lanes].sort((a, b) => a.x - b.x);
    const lane = gap.left + 2 + ((gap.right - gap.left - 4) * (lanes.indexOf(to) + 1)) / (lanes.length + 1);
    path += `${bendTo(lane, gap.y)}v${BOX.height}`;
    [x, y] = [lane, gap.y + BOX.height];
  }
  return path + bendTo(to.x, to.y);
}

function graph(outline, cell, room) {
  const nodes = outline.nodes.map((node) => {
    const letters = Math.max(node.name.length, String(node.version).length);
    return { ...node, depth: 0, width: Math.max(64, letters * BOX.letter + 22) };
  });
  const byHash = new Map(nodes.map((node) => [node.hash, node]));
  for (const node of nodes) {
    node.edges = node.dependencies.map((edge) => ({ ...edge, to: byHash.get(edge.hash) })).filter(({ to }) => to);
  }
  measure(nodes);
  for (const { edges } of nodes) {
    for (const edge of edges) edge.isImplied = edges.some(({ to }) => to.below.has(edge.to));
  }
  const rows = arrange(nodes, room - 2 * BOX.margin);
  findWays(rows);
  const height = rows.at(-1)[0].y + BOX.height + 4;
  const width = 2 * Math.max(...nodes.map((node) => Math.abs(node.x) + node.width / 2 + BOX.margin));

  const curve = (from, edge) => svg("path", {
    d: course(from, edge),
    class: `${edge.isImplied ? "implied" : ""} ${edge.types.every((type) => type === "build") ? "build" : ""}`,
    "data-ends": `${from.hash} ${edge.to.hash}`,
  });
  const culprit = nodes.find((node) => node.name === cell.package) ?? nodes[0];
  const box = (node) => {
    const name = `${node.name}@${node.version}`;
    const hasFailed = cell.outcome === "failed" && node === culprit;
    const isBuilt = cell.built?.includes(name) || (node === nodes[0] && cell.outcome === "passed");
    const state = (hasFailed && "failed") || (isBuilt && "built") || (node.external && "external");
    const label = joined(`${name} ${node.variants.join("")}`.trim(), `/${node.hash.slice(0, 7)}`, state);
    const kind = { failed: "bad", built: "good" }[state] ?? state;
    return svg("g", { class: kind, tabindex: node === nodes[0] ? 0 : -1, role: "img", "aria-label": label, "data-node": node.hash },
      svg("rect", { x: node.x - node.width / 2, y: node.y, width: node.width, height: BOX.height, rx: 8 }),
      svg("text", { x: node.x, y: node.y + 16 }, node.name),
      svg("text", { x: node.x, y: node.y + 30 }, node.version));
  };
  return h("figure", { class: "column" },
    h("div", { class: "graph scrolls" },
      svg("svg", { viewBox: `${-width / 2} 0 ${width} ${height}`, width, height, role: "group" },
        nodes.map((node) => node.edges.map((edge) => curve(node, edge))),
        nodes.toSorted((a, b) => a.y - b.y || a.x - b.x).map(box))),
    h("figcaption", { class: "caption" },
      "Green: built here. Dashed: external, or only for building. Point for all edges."));
}

function highlight({ target }) {
  const node = target.closest?.("[data-node]");
  const figure = node?.closest("figure");
  if (!figure) return;
  figure.querySelectorAll(".near").forEach((part) => part.classList.remove("near"));
  for (const edge of figure.querySelectorAll(`[data-ends~="${CSS.escape(node.dataset.node)}"]`)) {
    edge.classList.add("near");
  }
  node.classList.add("near");
  $("figcaption", figure).textContent = node.getAttribute("aria-label");
}
addEventListener("pointerover", highlight);
addEventListener("focusin", highlight);

// A graph is one stop for Tab, and the arrow keys move within it.
addEventListener("keydown", (event) => {
  const side = { ArrowRight: "next", ArrowDown: "next", ArrowLeft: "previous", ArrowUp: "previous" }[event.key];
  if (!side || !event.target.matches("[data-node]")) return;
  event.preventDefault();
  const neighbour = event.target[`${side}ElementSibling`];
  if (neighbour?.matches("[data-node]")) neighbour.focus();
});

const outlines = new Map();

/** The card with a cell's graph: `wide` if it needs the page's width and may have it, else `narrow`. */
async function graphCard(entry, cell, { label, isBeside } = {}) {
  if (!cell?.graph) return {};
  const path = `${entry.path}/graphs/${cell.graph}`;
  // A spec file does not change, so it is fetched once.
  const key = `${entry.started} ${path} ${cell.dag_hash}`;
  try {
    if (!outlines.has(key)) outlines.set(key, await ask(path));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { narrow: card("Dependencies", null, quiet(`The graph cannot be shown: ${error.message}`)) };
  }
  const outline = outlines.get(key);
  if (outline.nodes.length === 0) return {};
  const isWide = outline.nodes.length > FEW && !isBeside;
  const drawn = card("Dependencies", quiet(joined(label, count(outline.nodes.length, "package"))),
    graph(outline, cell, cardWidth(isWide ? 1 : 0.43)));
  return isWide ? { wide: drawn } : { narrow: drawn };
}
