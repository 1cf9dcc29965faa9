//! Reads a crate or a workspace: the programs that `cargo install` would give, and what they need.

use std::collections::{BTreeMap, BTreeSet};

use toml::Value;

use super::tree::{Tree, base_name, depth, join};
use super::{Bounds, Gate, Program, Survey, at, native};

/// Each edition of the language, and the first compiler that knows it.
const EDITIONS: [(&str, &str); 3] = [("2018", "1.31"), ("2021", "1.56"), ("2024", "1.85")];
const MANIFEST: &str = "Cargo.toml";
const MAX_MEMBERS: usize = 500;

/// One `Cargo.toml`.
struct Crate {
    dir: String,
    file: Value,
}

impl Crate {
    fn open(tree: &Tree, dir: &str) -> Option<Self> {
        let file = Value::Table(tree.text(&join(dir, MANIFEST)).parse().ok()?);
        let dir = dir.to_owned();
        Some(Self { dir, file })
    }

    fn name(&self) -> &str {
        (at(&self.file, "package.name").and_then(Value::as_str)).unwrap_or_default()
    }

    /// The crates of its workspace, with those that are built by default first.
    fn members(&self, tree: &Tree) -> Vec<Self> {
        let dirs = tree.main_files().filter(|it| base_name(it) == MANIFEST);
        let dirs: Vec<_> = dirs.map(|it| join(it, "..")).collect();
        let lists = ["workspace.default-members", "workspace.members"].into_iter();
        let mut members: Vec<&String> = Vec::new();
        for pattern in lists.flat_map(|it| strings(at(&self.file, it))) {
            let pattern = join(&self.dir, pattern);
            let matches = |dir: &&String| match pattern.split_once('*') {
                Some((start, end)) => {
                    dir.starts_with(start) && dir.ends_with(end) && depth(dir) == depth(&pattern)
                }
                None => **dir == pattern,
            };
            let new = dirs.iter().filter(matches);
            members.extend(new.filter(|it| !members.contains(it)).collect::<Vec<_>>());
        }
        let members = members.into_iter().take(MAX_MEMBERS);
        members.filter_map(|dir| Self::open(tree, dir)).collect()
    }

    /// The features and optional dependencies that `default` turns on.
    fn default_features(&self) -> BTreeSet<&str> {
        let (mut on, mut pending) = (BTreeSet::new(), vec!["default"]);
        while let Some(entry) = pending.pop() {
            // `x/y` turns x on too. `x?/y` does not, and so keeps its question mark.
            let name = entry.split('/').next().unwrap_or(entry);
            let name = name.trim_start_matches("dep:");
            if on.insert(name) {
                pending.extend(strings(
                    self.file.get("features").and_then(|it| it.get(name)),
                ));
            }
        }
        on
    }

    /// Its programs, each with the features that it takes beyond the default ones.
    fn programs(&self, tree: &Tree) -> Vec<Program> {
        let (on, mut paths) = (self.default_features(), Vec::new());
        let mut programs = Vec::new();
        let declared = self.file.get("bin").and_then(Value::as_array);
        for bin in declared.into_iter().flatten() {
            let text = |key| bin.get(key).and_then(Value::as_str);
            paths.extend(text("path").map(|it| join("", it)));
            let features = strings(bin.get("required-features")).filter(|it| !on.contains(it));
            programs.extend(text("name").map(|name| Program {
                features: features.map(str::to_owned).collect(),
                ..Program::new(name, &self.dir)
            }));
        }
        let is_found = at(&self.file, "package.autobins") != Some(&Value::Boolean(false));
        let sources = join(&self.dir, "src") + "/";
        let sources = tree.files().filter_map(|it| it.strip_prefix(&sources));
        for file in sources.filter(|_| is_found && self.file.get("package").is_some()) {
            let name = match file.split('/').collect::<Vec<_>>()[..] {
                ["main.rs"] => Some(self.name()),
                ["bin", file] => file.strip_suffix(".rs"),
                ["bin", dir, "main.rs"] => Some(dir),
                _ => None,
            };
            let is_new = |name: &&str| {
                !paths.contains(&format!("src/{file}"))
                    && programs.iter().all(|it| it.name != *name)
            };
            let new = name.filter(is_new).map(|it| Program::new(it, &self.dir));
            programs.extend(new);
        }
        programs
    }

    /// The crates that a default build on Linux uses directly.
    fn dependencies(&self) -> Vec<&str> {
        let targets = self.file.get("target").and_then(Value::as_table);
        let is_here = |target: &str| {
            ["linux", "unix"].iter().any(|it| target.contains(it)) != target.contains("not(")
        };
        let targets = targets.into_iter().flatten().filter(|it| is_here(it.0));
        let on = self.default_features();
        let mut names = Vec::new();
        for holder in [&self.file].into_iter().chain(targets.map(|it| it.1)) {
            let lists = ["dependencies", "build-dependencies"].into_iter();
            for (key, entry) in lists.filter_map(|it| holder.get(it)?.as_table()).flatten() {
                if entry.get("optional") != Some(&Value::Boolean(true)) || on.contains(key.as_str())
                {
                    names.push(entry.get("package").and_then(Value::as_str).unwrap_or(key));
                }
            }
        }
        names
    }
}

fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
    let items = list.and_then(Value::as_array).into_iter().flatten();
    items.filter_map(Value::as_str)
}

pub fn read(tree: &Tree, survey: &mut Survey) {
    let Some(own) = Crate::open(tree, &survey.dir) else {
        let note = format!("{} is not valid TOML", survey.file);
        return survey.unread.push(note);
    };
    let above = workspace_above(tree, &own);
    let workspace = above.as_ref().unwrap_or(&own);
    let members = workspace.members(tree);
    let chosen = match &above {
        None if own.programs(tree).is_empty() => main_member(tree, &own, &members).unwrap_or(&own),
        _ => &own,
    };
    let text = |of: &Crate, key: &str| {
        let tables = [(of, "package"), (workspace, "workspace.package")].into_iter();
        let mut values = tables.filter_map(|(it, table)| at(&it.file, table)?.get(key)?.as_str());
        values.next().map(str::to_owned)
    };
    let about = |key: &str| text(&own, key).or_else(|| text(chosen, key));
    survey.name = about("name");
    survey.version = about("version");
    survey.description = about("description");
    survey.homepage = about("homepage").or_else(|| about("repository"));
    survey.licence = about("license");
    let edition = text(chosen, "edition");
    let first = EDITIONS.iter().find(|it| Some(it.0) == edition.as_deref());
    let floor = text(chosen, "rust-version").or(first.map(|it| it.1.to_owned()));
    (survey.tools).push(("rust", Bounds::at_least(&floor.unwrap_or_default())));
    // rustc links with the C compiler. Many recipes leave that to the system's.
    survey.add_language("c", &Gate::Maybe);

    survey.programs = chosen.programs(tree);
    if survey.programs.iter().any(|it| it.features.is_empty()) {
        survey.programs.retain(|it| it.features.is_empty());
    }
    let lock = join(&workspace.dir, "Cargo.lock");
    survey.is_locked = tree.has(&lock);
    let uses = chosen.dependencies();
    let is_vendored = tree.text(&join(&workspace.dir, ".cargo/config.toml"));
    if !uses.is_empty() && !is_vendored.contains("replace-with") {
        survey.downloads.push(Gate::Always);
    }
    let lock = tree.text(&lock).parse().map(Value::Table).ok();
    add_native(survey, uses, &members, lock.as_ref());
}

/// The workspace that a crate lies in, from which it may inherit.
fn workspace_above(tree: &Tree, own: &Crate) -> Option<Crate> {
    if own.dir.is_empty() || own.file.get("workspace").is_some() {
        return None;
    }
    let dirs = own.dir.rmatch_indices('/').map(|(at, _)| &own.dir[..at]);
    let mut crates = dirs.chain([""]).filter_map(|dir| Crate::open(tree, dir));
    crates.find(|it| it.file.get("workspace").is_some())
}

/// The member that is the project's program: the one named after it, or else the likeliest.
fn main_member<'a>(tree: &Tree, root: &Crate, members: &'a [Crate]) -> Option<&'a Crate> {
    let page = ["package.repository", "workspace.package.repository"];
    let page = page.iter().find_map(|it| at(&root.file, it)?.as_str());
    let page = page.unwrap_or_default().trim_end_matches('/');
    let projects = [root.name(), base_name(page).trim_end_matches(".git")];
    let rank = |member: &'a Crate| {
        let programs = member.programs(tree);
        let is_named = programs
            .iter()
            .any(|it| projects.contains(&it.name.as_str()));
        let is_private = at(&member.file, "package.publish") == Some(&Value::Boolean(false));
        let is_cli = member.name().ends_with("-cli") || base_name(&member.dir) == "cli";
        (!programs.is_empty() && member.name() != "xtask")
            .then_some(((!is_named, is_private, !is_cli), member))
    };
    let best = members.iter().filter_map(rank).min_by_key(|it| it.0);
    best.map(|(_, member)| member)
}

/// Adds what the crates behind `pending` need of the system. A member's manifest tells what it
/// uses by default, which the lock file does not.
fn add_native<'a>(
    survey: &mut Survey,
    mut pending: Vec<&'a str>,
    members: &'a [Crate],
    lock: Option<&'a Value>,
) {
    let mut locked: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let packages = lock.and_then(|it| it.get("package")?.as_array());
    for package in packages.into_iter().flatten() {
        let name = package.get("name").and_then(Value::as_str);
        let uses = strings(package.get("dependencies")).filter_map(|it| it.split(' ').next());
        (locked.entry(name.unwrap_or_default()).or_default()).extend(uses);
    }
    let mut seen = BTreeSet::new();
    while let Some(name) = pending.pop() {
        if seen.insert(name) {
            let uses = match members.iter().find(|it| it.name() == name) {
                Some(member) => member.dependencies(),
                None => locked.get(name).cloned().unwrap_or_default(),
            };
            native::add(survey, name, &uses);
            pending.extend(uses);
        }
    }
}
