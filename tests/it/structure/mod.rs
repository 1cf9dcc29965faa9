//! The source against the layout in `docs/architecture.md`.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::lab::contents;
use imports::{Crate, Names};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
/// Within each of these groups, no module imports another.
const PEERS: [&[&str]; 2] = [&["web", "mcp"], &["skill", "spack", "harness"]];

static PRODUCT: LazyLock<Crate> = LazyLock::new(|| {
    let all = contents(SOURCE.as_ref());
    let files = all.iter().filter_map(|(path, bytes)| {
        let file = path.strip_prefix(SOURCE).unwrap();
        let is_module = !file.starts_with("bin") && file.extension()? == "rs";
        is_module.then(|| (file, str::from_utf8(bytes).unwrap()))
    });
    Crate::of(files)
});

fn captured<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    let found = pattern.captures_iter(text);
    found.map(|it| it.get(1).unwrap().as_str()).collect()
}

/// The page's rows for the children of `parent`, such as `spack/`, from the top down.
fn documented(parent: &str) -> Vec<&'static str> {
    let page = include_str!("../../../docs/architecture.md");
    captured(&format!(r"(?m)^\| `{parent}(\w+)` \|"), page)
}

fn children(parent: &[&str]) -> BTreeSet<&'static str> {
    let split = PRODUCT.modules.keys().filter_map(|it| it.split_last());
    let own = split.filter(|(name, above)| *above == parent && *name != "tests");
    own.map(|(name, _)| name.as_str()).collect()
}

fn is_test(module: &Names) -> bool {
    module.iter().any(|name| name == "tests")
}

/// The imports among the children of `parent` that point up `order`, or across to a peer.
fn against(order: &[&str], parent: &[String], source: &Crate) -> BTreeSet<String> {
    let child = |module: &Names| {
        let name = module.strip_prefix(parent)?.first()?;
        order.iter().position(|it| it == name)
    };
    let fault = |(user, used): (&Names, Names)| {
        let (from, to) = (child(user)?, child(&used)?);
        let has_both = |it: &&[&str]| it.contains(&order[from]) && it.contains(&order[to]);
        let is_fault = to < from || to > from && PEERS.iter().any(has_both);
        is_fault.then(|| format!("{} uses {}", user.join("::"), order[to]))
    };
    source.uses().into_iter().filter_map(fault).collect()
}

/// The modules that import themselves by way of their siblings. Each stands for all below it.
fn in_a_circle(source: &Crate) -> Vec<String> {
    let mut siblings = BTreeMap::<Names, BTreeSet<Names>>::new();
    for (user, used) in source.uses() {
        let fork = user.iter().zip(&used).position(|(a, b)| a != b);
        if let Some(fork) = fork.filter(|_| !is_test(user)) {
            let imported = siblings.entry(user[..=fork].to_vec()).or_default();
            imported.insert(used[..=fork].to_vec());
        }
    }
    let comes_back = |start: &&Names| {
        let (mut open, mut reached) = (vec![*start], BTreeSet::new());
        while let Some(module) = open.pop() {
            let next = siblings.get(module).into_iter().flatten();
            open.extend(next.filter(|it| reached.insert(*it)));
        }
        reached.contains(start)
    };
    let found = siblings.keys().filter(comes_back);
    found.map(|it| it.join("::")).collect()
}

/// A crate with the product's top modules, all empty, and these files.
fn made_up(files: &[(&str, &str)]) -> Crate {
    let empty = documented("").into_iter().map(|name| (name, ""));
    let all = empty.chain(files.iter().copied());
    Crate::of(all.map(|(file, text)| (Path::new(file), text)))
}

#[test]
fn imports_point_down() {
    let order = documented("");
    assert_eq!(BTreeSet::from_iter(order.clone()), children(&[]));
    assert_eq!(against(&order, &[], &PRODUCT), BTreeSet::new());
}

#[test]
fn imports_inside_spack_point_down() {
    let order = documented("spack/");
    assert_eq!(BTreeSet::from_iter(order.clone()), children(&["spack"]));
    let faults = against(&order, &["spack".into()], &PRODUCT);
    assert_eq!(faults, BTreeSet::new());
}

#[test]
fn no_siblings_import_each_other() {
    assert_eq!(in_a_circle(&PRODUCT), [""; 0]);
}

#[test]
fn only_the_runner_and_the_configuration_name_a_backend() {
    let variant = Regex::new(r"\bBackend::[A-Z][a-z{*]").unwrap();
    let modules = PRODUCT.modules.iter();
    let naming = modules.filter(|(name, it)| !is_test(name) && variant.is_match(&it.code));
    let (allowed, others): (Vec<_>, Vec<_>) =
        (naming.map(|(name, _)| name)).partition(|name| name[0] == "runner" || name[0] == "config");
    assert!(!allowed.is_empty(), "the pattern no longer finds a backend");
    assert!(others.is_empty(), "{others:?}");
}

#[test]
fn an_import_that_points_up_or_across_is_found_in_any_spelling() {
    for (file, text, expected) in [
        ("text/a.rs", "use crate::runner::Job;", &["runner"][..]),
        ("text/a.rs", "let x = crate::web::f();", &["web"]),
        (
            "text/a.rs",
            "use crate::{files::{a, web},\n cli};",
            &["cli"],
        ),
        ("text/a.rs", "use super::super::skill;", &["skill"]),
        ("text/mod.rs", "use super::{cli, web::a};", &["cli", "web"]),
        (
            "text/mod.rs",
            "mod tests { use super::super::cli; }",
            &["cli"],
        ),
        ("progress.rs", "use super::files::tree;", &["files"]),
        ("skill/a.rs", "use crate::{harness, runner};", &["harness"]),
        ("web/a.rs", "use crate::*;", &["cli", "mcp"]),
        ("text/a.rs", "use super::web; use crate::files;", &[]),
        ("text/a.rs", "/// See [`crate::cli`].", &[]),
        ("text/a.rs", r#"const A: &str = "crate::cli";"#, &[]),
    ] {
        let faults = against(&documented(""), &[], &made_up(&[(file, text)]));
        let found: Vec<_> = faults
            .iter()
            .filter_map(|it| it.rsplit(' ').next())
            .collect();
        assert_eq!(found, expected, "{file}: {text}");
    }
}

#[test]
fn a_circle_is_found_also_through_a_parents_exports() {
    let parent = "pub use a::A; pub use b::B as Renamed; pub use c::*;\npub struct Own;";
    for (a, b, c, expected) in [
        ("use super::b::B;", "use super::a::A;", "", "git::a git::b"),
        (
            "use super::Renamed;",
            "crate::git::A::f()",
            "",
            "git::a git::b",
        ),
        (
            "use super::b;",
            "use super::C;",
            "use super::A;",
            "git::a git::b git::c",
        ),
        ("use super::{Own, b};", "use super::{C, Own};", "", ""),
        ("use super::b;", "mod tests { use crate::git::A; }", "", ""),
    ] {
        let c = format!("{c}\npub struct C;");
        let source = made_up(&[
            ("git/mod.rs", parent),
            ("git/a.rs", a),
            ("git/b/mod.rs", ""),
            ("git/b/inner.rs", &b.replace("super::", "super::super::")),
            ("git/c.rs", &c),
        ]);
        assert_eq!(in_a_circle(&source).join(" "), expected, "{a} {b} {c}");
    }
}
