//! Holds the graph of an environment's root to the one that it was to get.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::PHASE;
use super::spec_file::{Edge, SpecFile, SpecNode};
use crate::diagnosis::Category;
use crate::spack::environment::root::Aim;
use crate::spack::phase::{PhaseResult, Run};
use crate::spack::toolchain::externals::{Externals, LANGUAGES};
use crate::spack::{DagHash, Error, scripts};
use crate::text;

/// What comes with a toolchain, and so is not a recipe's choice.
const OF_THE_TOOLCHAIN: [&str; 5] = [
    "compiler-wrapper",
    "gcc-runtime",
    "glibc",
    "intel-oneapi-runtime",
    "musl",
];

/// Why the root is not to be verified with this toolchain.
pub fn skip(run: &Run<'_>) -> Option<String> {
    match &run.request.root?.aim {
        Aim::Skipped(reason) => Some(reason.clone()),
        _ => None,
    }
}

/// The image's libraries that the concretizer may still take. In a shared graph that is settled.
pub fn libraries(run: &Run<'_>) -> Externals {
    match run.request.root.map(|it| &it.aim) {
        Some(Aim::Shared(_)) => Externals::new(),
        _ => run.tools.offered_and_held_back().1,
    }
}

/// Fails a root that cannot have its graph, and warns of all that differs from a lock.
pub fn hold(run: &mut Run<'_>) -> PhaseResult<()> {
    let Some(root) = run.request.root else {
        return Ok(());
    };
    let wanted = match &root.aim {
        Aim::Alone | Aim::Skipped(_) => return Ok(()),
        Aim::Impossible(cause) => {
            let hint = "correct the environment, and concretize it again if it has a lock";
            let halt = run.stated(PHASE, Category::Concretization, cause);
            return Err(halt.amended(|it| it.hint = Some(hint.into())));
        }
        Aim::Shared(graph) | Aim::Locked(graph) => graph,
    };
    let unusable = |reason: String| Error::report(PHASE, "spec.json", reason);
    let wanted: SpecFile = serde_json::from_str(wanted).map_err(|it| unusable(it.to_string()))?;
    let got = scripts::report::<SpecFile>(run.work.path(), "spec.json", PHASE)?;
    let got = got.ok_or_else(|| unusable("it is gone".into()))?;
    let found = differences(&wanted, &got).into_iter();
    let mut found = found.map(|it| text::redact(&text::plain(&it)));
    if matches!(root.aim, Aim::Shared(_)) {
        return found
            .next()
            .map_or(Ok(()), |it| Err(Error::NotShared(it).into()));
    }
    let unlike = found.map(|it| format!("unlike in the lock, {it}"));
    for warning in root.notes.iter().cloned().chain(unlike) {
        run.warn(warning);
    }
    Ok(())
}

/// How the graph that was `got` differs from the one that was `wanted`, a clause for each thing.
fn differences(wanted: &SpecFile, got: &SpecFile) -> BTreeSet<String> {
    let (mut found, mut seen) = (BTreeSet::new(), BTreeSet::new());
    let mut pairs = Vec::from_iter(wanted.spec.nodes.first().zip(got.spec.nodes.first()));
    while let Some((old, new)) = pairs.pop() {
        if !seen.insert((&old.hash, &new.hash)) {
            continue;
        }
        found.extend(between(old, new));
        if old.external.is_some() || new.external.is_some() {
            continue;
        }
        let (before, now) = (below(wanted, old), below(got, new));
        for (role, was) in &before {
            match (now.get(role), role) {
                (Some(is), Role::Dependency(_)) => pairs.push((was, is)),
                (None, Role::Dependency(name)) => {
                    found.insert(format!("{} does not depend on {name}", new.name));
                }
                (Some(is), Role::Compiler(_)) if named(is) != named(was) => {
                    found.insert(format!("{} compiles in place of {}", named(is), named(was)));
                }
                _ => {}
            }
        }
        for (role, is) in &now {
            if matches!(role, Role::Dependency(_)) && !before.contains_key(role) {
                found.insert(format!("{} depends on {}", new.name, named(is)));
            }
        }
    }
    found
}

/// How two nodes of one package differ, apart from their dependencies.
fn between(old: &SpecNode, new: &SpecNode) -> Vec<String> {
    let described = |node: &SpecNode| match node.external {
        Some(_) => format!("the external {}", named(node)),
        None => format!("a build of {}", named(node)),
    };
    if described(old) != described(new) {
        return vec![format!(
            "{} is used in place of {}",
            described(new),
            described(old)
        )];
    }
    let [was, is] = [old, new].map(settings);
    let lost = was
        .difference(&is)
        .map(|it| format!("{} does not have {it}", new.name));
    let gained = is
        .difference(&was)
        .map(|it| format!("{} has {it}", new.name));
    lost.chain(gained)
        .filter(|_| old.external.is_none())
        .collect()
}

/// A node's variants and flags, as a spec writes them.
fn settings(node: &SpecNode) -> BTreeSet<String> {
    let written = |(name, value): (&String, &Value)| match value {
        Value::Bool(is_on) => Some(format!("{}{name}", if *is_on { '+' } else { '~' })),
        Value::Array(values) => {
            let values: BTreeSet<_> = values.iter().filter_map(Value::as_str).collect();
            (!values.is_empty()).then(|| format!("{name}={}", Vec::from_iter(values).join(",")))
        }
        other => Some(format!("{name}={}", other.as_str()?)),
    };
    // The patches are those of today's recipe.
    let chosen = node
        .parameters
        .iter()
        .filter(|(name, _)| *name != "patches");
    chosen.filter_map(written).collect()
}

fn named(node: &SpecNode) -> String {
    format!("{}@{}", node.name, node.version)
}

/// What one node is to another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Role<'a> {
    /// Of this language.
    Compiler(&'a str),
    /// By its name.
    Dependency(&'a str),
}

/// A node's compilers and dependencies, but for those of its tests, which only a root gets.
fn below<'a>(file: &'a SpecFile, node: &'a SpecNode) -> BTreeMap<Role<'a>, &'a SpecNode> {
    let find = |hash: &DagHash| file.spec.nodes.iter().find(|it| it.hash == *hash);
    let role = |edge: &'a Edge| {
        let other = find(&edge.hash).filter(|it| !OF_THE_TOOLCHAIN.contains(&it.name.as_str()))?;
        let mut virtuals = edge.parameters.virtuals.iter();
        Some(match virtuals.find(|it| LANGUAGES.contains(&it.as_str())) {
            Some(language) => (Role::Compiler(language), other),
            None => (Role::Dependency(&other.name), other),
        })
    };
    let edges = node.dependencies.iter();
    let edges = edges.filter(|it| it.parameters.deptypes != ["test"]);
    edges.filter_map(role).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `app`, with a compiler and one library. `mark` makes its hashes.
    fn graph(mark: char, compiler: &str, library: Value) -> SpecFile {
        let hash = |name: char| format!("{name}{}", mark.to_string().repeat(31));
        let mut library = library;
        library["hash"] = json!(hash('l'));
        serde_json::from_value(json!({"spec": {"nodes": [
            {"name": "app", "version": "1", "hash": hash('a'), "dependencies": [
                {"hash": hash('c'), "parameters": {"virtuals": ["c"]}}, {"hash": hash('l')}]},
            {"name": "gcc", "version": compiler, "hash": hash('c'), "external": {}},
            library,
        ]}}))
        .unwrap()
    }

    #[test]
    fn each_difference_from_a_lock_is_named_and_a_new_hash_alone_is_none() {
        let zlib = |parameters| json!({"name": "zlib", "version": "1", "parameters": parameters});
        let locked = graph('a', "12", zlib(json!({"pic": true, "patches": ["x"]})));
        let external = json!({"name": "zlib", "version": "2", "external": {}});
        for (compiler, library, expected) in [
            ("12", zlib(json!({"pic": true, "cflags": []})), &[][..]),
            (
                "14",
                zlib(json!({"pic": true})),
                &["gcc@14 compiles in place of gcc@12"],
            ),
            (
                "12",
                zlib(json!({"libs": ["b", "a"]})),
                &["zlib does not have +pic", "zlib has libs=a,b"],
            ),
            (
                "12",
                external,
                &["the external zlib@2 is used in place of a build of zlib@1"],
            ),
            (
                "12",
                json!({"name": "zlib-ng", "version": "2"}),
                &["app depends on zlib-ng@2", "app does not depend on zlib"],
            ),
        ] {
            let found = differences(&locked, &graph('b', compiler, library));
            assert_eq!(Vec::from_iter(found), expected);
        }
    }
}
