//! Says which version of each package a build has used, where it is from, and what it provides.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem;
use regex::Regex;
use serde_json::Value;

use super::Remains;
use crate::files::{background, untrusted};
use crate::runner::Mount;
use crate::spack::concretize::graph::{Graph, Node};
use crate::text::built_in;

/// The directories whose names a dependent's build looks for.
const PROVIDED: [&str; 9] = [
    "bin",
    "include",
    "lib",
    "lib64",
    "lib/pkgconfig",
    "lib64/pkgconfig",
    "share/pkgconfig",
    "lib/cmake",
    "lib64/cmake",
];
const MOST_NAMES: usize = 10;
const LARGEST_SETTINGS: u64 = 1 << 20;
const LARGEST_LIBRARY: u64 = 256 << 20;

/// A symbol of C's or Fortran's that a linker or the loader lacks.
static UNDEFINED: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"undefined (?:reference to (?:symbol )?[`'‘]|symbol: )(\w+)(?:['’@,\s]|$)")
});

/// The failed package, its own dependencies, the rest of the graph, and the tools outside it.
///
/// `shown` are the mounts of the prefixes that the agent sees.
pub fn describe(remains: &Remains, shown: &[Mount]) -> String {
    let mut text = String::new();
    if let Some((graph, subject)) = remains.graph.as_ref().zip(remains.node()) {
        let line = |node| line(remains, graph, subject, node, shown);
        let others = graph.nodes().iter().rev().filter(|it| *it != subject);
        let (direct, rest): (Vec<_>, _) =
            others.partition(|it| subject.dependencies.contains(&it.hash));
        text += &line(subject);
        for (heading, nodes) in [("It depends on", direct), ("Also in the graph", rest)] {
            if !nodes.is_empty() {
                let _ = write!(text, "\n{heading}:\n");
                text.extend(nodes.into_iter().map(line));
            }
        }
    }
    let unused = offered(remains).join(" ");
    if !unused.is_empty() {
        let _ = write!(
            text,
            "\nInstalled outside Spack, and taken for any depends_on() that they satisfy: {unused}"
        );
    }
    text.trim_start().into()
}

fn line(remains: &Remains, graph: &Graph, subject: &Node, node: &Node, shown: &[Mount]) -> String {
    let layout = &remains.layout;
    let mut line = node.to_string();
    let languages = graph.compilers_of(subject).filter(|(_, by)| *by == node);
    let languages: Vec<_> = languages.map(|(language, _)| language).collect();
    if !languages.is_empty() {
        let _ = write!(line, ", the compiler for {}", languages.join(" and "));
    }
    if node.prefix.is_none() {
        let prefix = node.external_prefix.as_deref();
        let in_a_tree = |it: &Mount| prefix.is_some_and(|prefix| prefix.starts_with(&it.target));
        let owner = match layout.trees.iter().any(in_a_tree) {
            true => "the site's, which you cannot see",
            false if layout.backend.uses_images() => "the image's",
            false => "this machine's",
        };
        let place = prefix.map_or("a module".into(), Path::to_string_lossy);
        return format!("{line}: an external, {owner}, in {place}\n");
    }
    let is_direct = subject.dependencies.contains(&node.hash);
    if node == subject || is_direct {
        for (name, is_on) in &node.variants {
            let _ = write!(line, "{}{name}", if *is_on { '+' } else { '~' });
        }
    }
    let prefix = node.prefix_in(layout);
    let Some(mount) = shown.iter().find(|it| it.target == prefix) else {
        return format!("{line}: to be built by Spack\n");
    };
    let dir = mount.host_path();
    let origin = if dir.join(".spack/binary_distribution").exists() {
        "from a build cache"
    } else {
        "built by Spack"
    };
    let _ = writeln!(line, ": {origin}, in {}", prefix.display());
    if (node == subject || is_direct) && !node.is_plumbing() {
        line.extend(PROVIDED.iter().filter_map(|name| listing(&dir, name)));
    }
    line
}

/// The names in a directory of a prefix, without the longer names of a shared library.
fn listing(prefix: &Path, dir: &str) -> Option<String> {
    let entries = fs::read_dir(untrusted::resolve(prefix, dir).ok()??).ok()?;
    let names = entries
        .flatten()
        .filter_map(|it| it.file_name().into_string().ok());
    let is_listed = |name: &String| PROVIDED.contains(&&*format!("{dir}/{name}"));
    let names: BTreeSet<_> = names
        .filter(|it| !it.contains(".so.") && !is_listed(it))
        .collect();
    let mut shown: Vec<_> = names.iter().take(MOST_NAMES).cloned().collect();
    if names.len() > MOST_NAMES {
        shown.push(format!("and {} more", names.len() - MOST_NAMES));
    }
    (!shown.is_empty()).then(|| format!("    {dir}/: {}\n", shown.join(" ")))
}

/// The libraries in these prefixes that know the symbol which the `cause` lacks.
pub fn with_symbol<'a>(cause: &str, prefixes: impl Iterator<Item = &'a Mount>) -> Option<String> {
    let symbol = UNDEFINED.captures(cause)?.get(1)?.as_str();
    let entry = format!("\0{symbol}\0");
    let mut found = BTreeSet::new();
    for prefix in prefixes {
        let dirs = ["lib", "lib64"].into_iter();
        for (dir, name) in
            dirs.filter_map(|it| Some((untrusted::resolve(&prefix.host_path(), it).ok()??, it)))
        {
            for library in fs::read_dir(&dir).into_iter().flatten().flatten() {
                background::check().ok()?;
                let bytes = untrusted::read(&dir, library.file_name(), LARGEST_LIBRARY);
                if memmem::find(&bytes.ok().flatten().unwrap_or_default(), entry.as_bytes())
                    .is_some()
                {
                    found.insert(prefix.target.join(name).join(library.file_name()));
                }
            }
        }
    }
    let mut text = format!("Built libraries that define or use {symbol}:");
    for library in found.iter().take(MOST_NAMES) {
        let _ = write!(text, "\n{}", library.display());
    }
    Some(text + if found.is_empty() { " none" } else { "" })
}

/// The externals that Spack was offered and the graph does not have, each as `name@version`.
fn offered(remains: &Remains) -> Vec<String> {
    let scripts = remains.work.scripts().host_path();
    let scope = untrusted::read(&scripts, "base/packages.yaml", LARGEST_SETTINGS);
    let scope = scope.ok().flatten().unwrap_or_default();
    let scope: Value = serde_json::from_slice(&scope).unwrap_or_default();
    let packages = scope["packages"].as_object().into_iter().flatten();
    let externals = packages.filter_map(|(_, it)| it["externals"].as_array());
    let specs =
        (externals.flatten()).filter_map(|it| it["spec"].as_str()?.split([' ', '+', '~']).next());
    let nodes = remains.graph.iter().flat_map(Graph::nodes);
    let used: BTreeSet<_> = nodes.map(ToString::to_string).collect();
    specs
        .filter(|it| !used.contains(*it))
        .map(str::to_owned)
        .collect()
}
