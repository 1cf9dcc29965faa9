// A proof's page: its verdicts, their evidence, and the graph.

const CLAIMS = {
  proven: "It builds from the listed inputs, with no network and an empty store.",
  confirmed: "The proof's build was repeated, with no network and an empty store.",
  "not-reproduced": "It builds with no network, but does not install the files that the proof lists.",
  altered: "These are not as proven, so nothing was built.",
};
const GAPS = {
  "cache-gap": "a source is not in the cache",
  "build-download": "the build downloads what its recipe does not declare",
};

function verdict(entry, it) {
  const { inside, podman } = it.isolation ?? {};
  const differences = it.differences ?? it.unconfirmed;
  return card(it.spec ? `${it.spec} with ${it.toolchain}` : "Verdict", badge(it.outcome),
    it.cause ? cause(entry, joined(it.package, GAPS[it.kind] ?? it.category), it) : h("p", null, CLAIMS[it.outcome]),
    cellFacts(it, {
      Address: it.url,
      Sources: it.sources != null && count(it.sources, "archive"),
      Checkouts: it.checkouts?.join(", "),
      "Taken on trust": it.externals?.join(", "),
      "Seen inside": inside && `only ${inside.interfaces.join(" and ")}, ${count(inside.routes.length, "route")}`,
      [podman?.backend ? "The host's record" : "Podman's record"]: podman && `network ${podman.mode}`,
      Installed: it.files != null && count(it.files, "file"),
      "Files that differ": differences && (differences.length || "none"),
      Proof: code(it.proof),
      Bundle: code(it.bundle),
    }),
    remarks(differences?.slice(0, 200).map(({ name, reason }) => `${name}: ${reason}`)));
}

async function proofPage(entry) {
  const [first] = entry.results;
  const drawn = await graphCard(entry, { ...first, graph: entry.graphs.find((name) => name.endsWith(first?.toolchain)) ?? entry.graphs[0] });
  const transcript = Object.keys(entry.logs).findLast((name) => /-\w+\.log$/.test(name) && !/(logs|arrays)\//.test(name));
  return [
    heading(entry, "Offline proof", first?.log ?? transcript ?? Object.keys(entry.logs)[0]),
    columns([entry.results.map((it) => verdict(entry, it)), logList(entry)], drawn.narrow),
    drawn.wide,
  ];
}
