//! The source against the order of modules in `docs/architecture.md`.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

use crate::lab::contents;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
/// None of these imports another.
const PEERS: [&str; 3] = ["skill", "spack", "harness"];

fn captured<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    let found = pattern.captures_iter(text);
    found.map(|it| it.get(1).unwrap().as_str()).collect()
}

/// From the top down.
fn modules() -> Vec<&'static str> {
    let page = include_str!("../../docs/architecture.md");
    captured(r"(?m)^\| `(\w+)` \|", page)
}

/// The first name of each path in `a::b` or in `{a::{b, c}, d}`.
fn first_names(paths: &str) -> Vec<&str> {
    let (mut starts, mut depth) = (vec![0], 0);
    for (at, character) in paths.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (0, _) => break,
            (1, '{' | ',') => starts.push(at + 1),
            _ => {}
        }
    }
    let ends_name = |it: char| !it.is_alphanumeric() && !"_*".contains(it);
    let name = |start: usize| paths[start..].trim_start().split(ends_name).next();
    starts.into_iter().filter_map(name).collect()
}

/// The modules that a file below `src/` names, and may not.
fn forbidden_imports(file: &Path, text: &str, modules: &[&'static str]) -> BTreeSet<&'static str> {
    let path = file.with_extension("");
    let own = path.iter().next().unwrap().to_str().unwrap();
    let depth = path.iter().filter(|part| *part != "mod").count();
    let level = modules.iter().position(|it| *it == own).unwrap();
    let peers = PEERS
        .iter()
        .filter(|it| PEERS.contains(&own) && **it != own);

    let lines = text.lines().filter(|it| !it.trim_start().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join("\n");
    let mut named = Vec::new();
    // `super::*` is left out: that is how a test module sees its own file.
    for root in ["crate::".to_owned(), "super::".repeat(depth)] {
        for (at, _) in code.match_indices(&root) {
            let first = first_names(&code[at + root.len()..]).into_iter();
            named.extend(first.filter(|name| *name != "*" || root == "crate::"));
        }
    }
    let forbidden = modules[..level].iter().chain(peers).copied();
    forbidden
        .filter(|module| named.contains(module) || named.contains(&"*"))
        .collect()
}

#[test]
fn imports_point_down() {
    let modules = modules();
    let declared = captured(r"mod (\w+);", include_str!("../../src/lib.rs"));
    assert_eq!(modules, declared);

    let (mut faults, mut seen) = (Vec::new(), BTreeSet::new());
    for (path, bytes) in contents(SOURCE.as_ref()) {
        let file = path.strip_prefix(SOURCE).unwrap();
        let is_module = !file.starts_with("bin") && !file.starts_with("lib.rs");
        if is_module && file.extension().is_some_and(|it| it == "rs") {
            let found = forbidden_imports(file, str::from_utf8(&bytes).unwrap(), &modules);
            faults.extend(found.iter().map(|it| format!("{}: {it}", file.display())));
            seen.insert(file.iter().next().unwrap().to_owned());
        }
    }
    assert_eq!(faults, [""; 0]);
    assert_eq!(seen.len(), modules.len());
}

#[test]
fn an_import_that_points_up_or_across_is_found_in_any_spelling() {
    for (file, text, expected) in [
        ("diagnosis/a.rs", "use crate::runner::Job;", &["runner"][..]),
        ("diagnosis/a.rs", "let x = crate::web::f();", &["web"]),
        (
            "diagnosis/a.rs",
            "use crate::{files::{a, web},\n cli};",
            &["cli"],
        ),
        ("diagnosis/a.rs", "use super::super::skill;", &["skill"]),
        (
            "diagnosis/mod.rs",
            "use super::{cli, web::a};",
            &["cli", "web"],
        ),
        ("progress.rs", "use super::files::tree;", &["files"]),
        ("skill/a.rs", "use crate::{harness, runner};", &["harness"]),
        ("web/a.rs", "use crate::*;", &["cli"]),
        ("diagnosis/a.rs", "use super::web; use crate::files;", &[]),
        ("diagnosis/a.rs", "/// See [`crate::cli`].", &[]),
    ] {
        let found = forbidden_imports(file.as_ref(), text, &modules());
        assert_eq!(Vec::from_iter(found), expected, "{file}: {text}");
    }
}
