//! Declares a function that one file of a project defines, and another calls without a declaration.

use std::sync::LazyLock;

use regex::Regex;

use super::inclusion::{Preamble, without_comments};
use super::{Case, Decision, Edit};
use crate::spack::recipe::survey::Tree;
use crate::spack::recipe::{Recipe, layout};
use crate::text::built_in;

/// A type that means the same in every file.
const PLAIN: &str = r"(?:(?:const|unsigned|signed|void|char|short|int|long|float|double)\b[\s*]*)+";

static PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| built_in(&format!(r"^\s*(?:{PLAIN}\w*(?:\[\])?|\.\.\.)\s*$")));

/// Gives `callers`, which call `function` on `line`, its header or else its prototype.
pub fn declare(
    case: &Case,
    recipe: &Recipe,
    function: &str,
    callers: &[(&str, String)],
    line: usize,
) -> Decision<Edit> {
    let beyond = || {
        format!("{function} is not declared, and is no function of the C library; it needs a patch")
    };
    let [(file, code)] = callers else {
        return Err(beyond());
    };
    let include = header(case.tree, function).map(|it| format!("#include \"{}\"", path(file, it)));
    let addition = include.or_else(|| prototype(case.tree, function));
    let addition = addition
        .filter(|it| !code.contains(it))
        .ok_or_else(beyond)?;
    let arguments = Preamble::of(code, line).filter_below(file, &addition);
    // Another version may declare it otherwise.
    let own = (case.attempted.version.as_ref()).map(|it| format!("@{it}"));
    let when = case.versions.or(own.as_deref());
    let statement = layout::statement(when, "filter_file(", &arguments.ok_or_else(beyond)?);
    let fits = statement.lines().all(|it| it.len() <= layout::LINE_LENGTH);
    if !fits {
        return Err(beyond());
    }
    let summary = format!("declare {function} with `{addition}` in {file}");
    Edit::new(recipe.with_patching(&statement), summary).map(Edit::on_trial)
}

/// What `read` finds in the main files with this ending, if it finds it in exactly one.
fn only<'a, T>(
    tree: &'a Tree,
    ending: &str,
    read: impl Fn(&str) -> Option<T>,
) -> Option<(&'a str, T)> {
    let files = tree.main_files().filter(|it| it.ends_with(ending));
    let mut found = files.filter_map(|it| Some((it, read(&without_comments(&tree.text(it)))?)));
    found.next().filter(|_| found.next().is_none())
}

/// The project's one header that declares the function.
fn header<'a>(tree: &'a Tree, function: &str) -> Option<&'a str> {
    let declaration = Regex::new(&format!(r"(?m)^\w[\w\s*]*\b{function}\s*\([^;{{]*;")).ok()?;
    let (file, ()) = only(tree, ".h", |text| declaration.is_match(text).then_some(()))?;
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "_./+-".contains(it);
    file.chars().all(is_plain).then_some(file)
}

/// The prototype of the function's one definition, if that needs none of the project's types.
fn prototype(tree: &Tree, function: &str) -> Option<String> {
    let head = format!(r"(?m)(static\s+)?^({PLAIN}{function}\s*\(([^)]*)\))\s*\{{");
    let head = Regex::new(&head).ok()?;
    let read = |text: &str| {
        let found = head.captures(text).filter(|it| it.get(1).is_none())?;
        let words: Vec<_> = found[2].split_whitespace().collect();
        let is_plain = found[3].is_empty() || found[3].split(',').all(|it| PARAMETER.is_match(it));
        is_plain.then(|| format!("{};", words.join(" ")))
    };
    Some(only(tree, ".c", read)?.1)
}

/// The path by which the file `from` includes the file `to`.
fn path(from: &str, to: &str) -> String {
    let [from, to] = [from, to].map(|it| it.split('/').collect::<Vec<_>>());
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    "../".repeat((from.len() - 1).saturating_sub(shared)) + &to[shared..].join("/")
}
