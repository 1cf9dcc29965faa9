//! The keys that a configuration may have, and what a wrong one was probably meant to be.

pub const TABLES: [&str; 4] = ["workspace", "goal", "agent", "runner"];

pub const KEYS: [&str; 43] = [
    "workspace.source_repository",
    "workspace.writable_repository",
    "workspace.spack_repository",
    "workspace.recipe_path",
    "workspace.host_spack_executable",
    "goal.spec",
    "goal.context",
    "goal.url",
    "goal.build_local_source",
    "goal.expect_files",
    "goal.expect_commands",
    "goal.test",
    "agent.kind",
    "agent.model",
    "agent.agent_timeout_seconds",
    "agent.writable_packages",
    "agent.allow_weakening",
    "agent.allow_tools",
    "agent.deny_tools",
    "agent.allow_all_paths",
    "agent.allow_all_urls",
    "agent.base_url",
    "agent.api_key_env",
    "agent.wire_api",
    "agent.max_requests",
    "agent.allow_hosts",
    "agent.command",
    "agent.profile",
    "runner.backend",
    "runner.toolchain",
    "runner.poll_seconds",
    "runner.max_iterations",
    "runner.solve_timeout_seconds",
    "runner.cpus",
    "runner.memory",
    "runner.network",
    "runner.gpus",
    "runner.download_volume",
    "runner.base_image",
    "runner.spack_ref",
    "runner.spack_checkout",
    "runner.packages_checkout",
    "runner.spack_config",
];

/// The table and the name of a known key.
pub fn split(key: &str) -> (&str, &str) {
    key.split_once('.').unwrap_or(("", key))
}

/// What to do about a key that `table` does not have. The top level is the table `""`.
pub fn advice(table: &str, name: &str) -> String {
    let here = || KEYS.into_iter().map(split).filter(|key| key.0 == table);
    // A table's own keys come first, so that they win a tie.
    let candidates = here().chain(KEYS.into_iter().map(split));
    let bare = name.rsplit('.').next().unwrap_or(name);
    match nearest(bare, candidates, |key| key.1) {
        Some((home, known)) if home == table => format!("did you mean {known}?"),
        Some((home, known)) => format!("{known} belongs under [{home}]"),
        None if table.is_empty() => table_advice(name),
        None => {
            let names: Vec<_> = here().map(|key| key.1).collect();
            format!("the keys of [{table}] are {}", names.join(", "))
        }
    }
}

pub fn table_advice(name: &str) -> String {
    match nearest(name, TABLES, |table| table) {
        Some(table) => format!("did you mean [{table}]?"),
        None => format!("the tables are [{}]", TABLES.join("], [")),
    }
}

/// The first of the candidates that are most like `written`, if any is like it at all.
pub fn nearest<T: Copy>(
    written: &str,
    candidates: impl IntoIterator<Item = T>,
    name: impl Fn(T) -> &'static str,
) -> Option<T> {
    let written: String = written.chars().take(64).collect();
    let written = written.to_lowercase().replace(['-', ' '], "_");
    let likeness = |known: &str| {
        let spelling = strsim::normalized_damerau_levenshtein(&written, known);
        // `timeout` is far from `agent_timeout_seconds` by spelling alone.
        let is_part = written.len() > 2 && (known.contains(&written) || written.contains(known));
        if is_part {
            spelling.midpoint(1.0)
        } else {
            spelling
        }
    };
    candidates
        .into_iter()
        .map(|candidate| (likeness(name(candidate)), candidate))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map(|(_, candidate)| candidate)
}
