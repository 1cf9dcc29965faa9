// A verification's page: specs against toolchains, and the chosen cell beside them.

/** How the cell fared at the base of `--compare`. */
function baseline(entry, { change, base }) {
  return change && h("div", { class: `baseline ${tone(change)}` },
    h("div", { class: "row" }, changeTag({ change }), h("span", null, CHANGES[change])),
    base && h("div", { class: "row" },
      quiet(`The base, ${base.spec} with ${base.toolchain}: ${words(base.outcome)}`), logLink(entry, base.log, { class: "end" })),
    code(base?.cause));
}

const isNewFailure = (cell) => cell.outcome === "failed" && cell.change === "new";

async function verificationPage(entry) {
  const { results: all, query } = entry;
  const toolchains = entry.toolchains ?? distinct(all.map((cell) => cell.toolchain));
  const hasText = textFilter(query);
  const inScope = all.filter((it) => (!query.only || it.toolchain === query.only) && hasText(it.spec, it.cause, it.category, it.package));
  const matching = inScope.filter((it) => !query.outcome || [it.outcome, it.change].includes(query.outcome));
  const bySpec = Map.groupBy(all, (cell) => cell.spec);
  const specs = distinct(matching.map((cell) => cell.spec));

  const isNamed = query.spec || query.cell;
  const first = (state) => matching.find((cell) => [cell.outcome, cell.change].includes(state));
  const named = bySpec.get(query.spec)?.find((it) => it.toolchain === (query.toolchain ?? it.toolchain)) ?? own(all, query.cell);
  const chosen = isNamed ? named : first("regressed") ?? matching.find(isNewFailure) ?? first("failed") ?? first("error") ?? first("running") ?? matching[0];
  const naming = (cell) => ({ spec: cell?.spec, toolchain: cell?.toolchain, cell: null });
  const { rows, pager, page } = paged(entry, specs, specs.indexOf(named?.spec));
  // A log's address names the cell, so that the way back leads to it.
  const pinned = { ...entry, query: { ...query, ...naming(chosen), page: isNamed ? query.page : page } };

  const row = (spec) => {
    const cells = bySpec.get(spec);
    const parts = spec.split(/(?=[+~%])/).map((part) => [part, h("wbr")]);
    const of = cells[0].dependent_of?.match(/^[\w.-]+/)?.[0];
    return { key: spec, cells, label: [parts, of && h("small", null, `depends on ${of}`)] };
  };
  const wanted = toolchains.filter((name) => !query.only || name === query.only);
  const address = (_, cell) => here(entry, { ...naming(cell), page: null });
  const isLong = bySpec.size > FEW_ROWS;
  const drawn = await graphCard(entry, chosen, { isBeside: isLong });
  const total = (state) => all.filter((cell) => cell.outcome === state || cell.change === state).length;
  const isCompared = entry.compared_with || all.some((cell) => cell.change);
  const isExcused = entry.state === "failed" && all.every((cell) => cell.outcome !== "failed" || cell.change === "same");
  const findings = entry.findings?.map((it) => `${it.file}:${it.line}: ${it.message} [${it.rule}]`);
  const name = chosen ? `${chosen.spec} with ${chosen.toolchain}` : `cell ${[query.spec ?? query.cell, query.toolchain].filter(Boolean).join(" with ")}`;
  return [
    heading(pinned, "Verification", chosen?.log, entry.compared_with && `compared with ${entry.compared_with}${isExcused ? ", where each failure is the same" : ""}`),
    figures({
      ...(isCompared && { Regressed: total("regressed"), "New failures": all.filter(isNewFailure).length || null, Fixed: total("fixed") }),
      ...(total("concretized") ? { "Concretized, not built": total("concretized") } : { Passed: total("passed") }),
      Failed: total("failed"),
      Skipped: total("skipped"),
      Errors: total("error"),
      Unfinished: total("running") + total("waiting") + total("interrupted") || null,
    }),
    split(
      all.length > 0 && card("Toolchains", pager,
        (isLong || matching.length < all.length) && filters(entry, inScope.flatMap((it) => [it.outcome, it.change]), toolchains),
        rows.length > 0 ? grid(wanted, rows.map(row), chosen, address) : quiet("No cell matches.")),
      (chosen || isNamed) && panel(name, isNamed && here(entry, { ...naming(null), page }), !chosen ? absent(entry, name) : [
        card(name, badge(chosen.outcome),
          cellCause(pinned, [chosen]),
          baseline(pinned, chosen),
          cellFacts(chosen, { "Depends on": chosen.dependent_of, Time: chosen.seconds ? duration(chosen.seconds) : null }),
          remarks(chosen.warnings),
          !chosen.cause && logLink(pinned, chosen.log)),
        drawn.narrow,
      ]),
      entry.warnings?.length > 0 && card("Not covered", null, remarks(entry.warnings)),
      findings?.length > 0 && card("Review", null, remarks(findings)),
      entry.packages && card("Checkouts", null, facts({
        Recipes: entry.packages,
        "Their commit": code(entry.packages_commit),
        Spack: entry.spack_version,
        "Spack's commit": code(entry.spack_commit),
      })),
      logList(pinned, chosen?.log?.replace(/[^/]*$/, ""))),
    drawn.wide,
  ];
}
