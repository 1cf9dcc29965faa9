//! Declares the C library's functions that a source calls without a declaration.
//!
//! C takes an undeclared function to return an int, which cuts a pointer short. So the error is
//! never relaxed: the function gets its header, or the feature macro under which that declares it.
//! The header goes into the file. As a flag it would also reach assembler files, and the probes of
//! Autoconf and CMake, whose own `char strdup();` would then fail.

use std::slice::from_ref;
use std::sync::LazyLock;

use regex::Regex;

use super::inclusion::Preamble;
use super::{Case, Decision, Edit, NO_PLACE, prototypes};
use crate::diagnosis::Category;
use crate::repair::add_new;
use crate::spack::recipe::survey::Tree;
use crate::spack::recipe::{Recipe, layout};
use crate::text::built_in;

const TABLE: &str = include_str!("declarations.tsv");

/// The file, the line and the function, as gcc and clang name them.
static UNDECLARED: LazyLock<Regex> = LazyLock::new(|| {
    let words =
        "implicit declaration of|implicitly declaring library|call to undeclared(?: library)?";
    built_in(&format!(
        r"([^\s:]+):(\d+):[\d:]* error: (?:{words}) function ['‘](\w+)"
    ))
});

/// A function's header, and its feature macro unless it is ISO C.
fn declaration(function: &str) -> Option<(&'static str, Option<&'static str>)> {
    TABLE.lines().find_map(|line| {
        let mut columns = line.split('\t');
        let (header, feature, functions) = (columns.next()?, columns.next()?, columns.next()?);
        let is_listed = functions.split(' ').any(|it| it == function);
        is_listed.then_some((header, (feature != "-").then_some(feature)))
    })
}

pub fn declare(case: &Case, recipe: &Recipe) -> Option<Decision<Edit>> {
    let diagnosis = case.diagnosis;
    let first = UNDECLARED.captures(&diagnosis.cause);
    let first = first.filter(|_| diagnosis.category == Category::Compile)?;
    if declaration(&first[3]).is_none() {
        let line = first[2].parse().unwrap_or(usize::MAX);
        let callers = sources(case.tree, &first[1], &first[3]);
        return Some(prototypes::declare(case, recipe, &first[3], &callers, line));
    }
    let lacks = |flag: &str| !recipe.text().contains(&format!("\"{flag}\""));
    let (mut functions, mut means) = (Vec::new(), Vec::new());
    let mut text = recipe.text().to_owned();
    // Those that the log shows further down would each cost a build.
    for found in std::iter::once(first).chain(UNDECLARED.captures_iter(&diagnosis.excerpt)) {
        let Some((header, feature)) = declaration(&found[3]) else {
            continue;
        };
        add_new(&mut functions, [found[3].to_owned()]);
        let sources = sources(case.tree, &found[1], &found[3]);
        let is_defined = |feature: &str| {
            let definition = built_in(&format!(r"(?m)^\s*#\s*define\s+{feature}\b"));
            sources.iter().any(|(_, code)| definition.is_match(code))
        };
        let flag = feature
            .filter(|it| !is_defined(it))
            .map(|it| format!("-D{it}"));
        let flag = flag.filter(|flag| lacks(flag));
        // An older compiler only warns, and builds the wrong program. So every compiler gets it.
        if let Some(flag) = flag.clone().filter(|flag| !means.contains(flag)) {
            let edited = Recipe::parse(&text).with_flags("cflags", case.versions, from_ref(&flag));
            let Some(edited) = edited else {
                return Some(Err(NO_PLACE.into()));
            };
            text = edited;
            means.push(flag);
        }
        for (file, code) in &sources {
            let preamble = Preamble::of(code, found[2].parse().unwrap_or(usize::MAX));
            // Under a condition it may be included already, and lack only the macro.
            let is_hidden = flag.is_some() && code.contains(&format!("<{header}>"));
            let filter = preamble.filter(file, header);
            let Some(arguments) = filter.filter(|_| !is_hidden && !preamble.has(header)) else {
                continue;
            };
            let statement = layout::statement(case.versions, "filter_file(", &arguments);
            let words = |text: &str| text.split_whitespace().collect::<String>();
            if !words(&text).contains(&words(&statement)) {
                let Some(edited) = Recipe::parse(&text).with_patching(&statement) else {
                    return Some(Err(NO_PLACE.into()));
                };
                text = edited;
                means.push(format!("<{header}> in {file}"));
            }
        }
    }
    let functions = functions.join(", ");
    if means.is_empty() {
        return Some(Err(format!(
            "no header or macro that a rule can add declares {functions}; it needs a patch"
        )));
    }
    let summary = format!("declare {functions} with {}", means.join(" and "));
    Some(Edit::new(Some(text), summary))
}

/// The files that call `function` and whose paths end most like the `named` one, with their texts.
fn sources<'a>(tree: &'a Tree, named: &str, function: &str) -> Vec<(&'a str, String)> {
    let likeness = |file: &str| {
        let pairs = file.rsplit('/').zip(named.rsplit('/'));
        pairs.take_while(|(one, other)| one == other).count()
    };
    let best = tree.files().map(likeness).max().filter(|it| *it > 0);
    let files = tree.files().filter(|file| Some(likeness(file)) == best);
    let texts = files.map(|file| (file, tree.text(file)));
    texts.filter(|(_, text)| text.contains(function)).collect()
}
