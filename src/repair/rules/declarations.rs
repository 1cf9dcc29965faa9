//! Declares the C library's functions that a source calls without a declaration.
//!
//! C takes an undeclared function to return an int, which cuts a pointer short. So the error is
//! never relaxed: the function gets its header, or the feature macro under which that declares it.

use std::sync::LazyLock;

use regex::Regex;

use super::{Case, Decision, Edit, NO_PLACE};
use crate::logs::{Category, built_in};
use crate::spack::draft::base_name;
use crate::spack::recipe::Recipe;

const TABLE: &str = include_str!("declarations.tsv");

/// The file and the function, as gcc and clang name them.
static UNDECLARED: LazyLock<Regex> = LazyLock::new(|| {
    let words =
        "implicit declaration of|implicitly declaring library|call to undeclared(?: library)?";
    built_in(&format!(
        r"([^\s:]+):[\d:]+ error: (?:{words}) function ['‘](\w+)"
    ))
});
static FEATURE_MACRO: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?m)^\s*#\s*define\s+(_[A-Z_]+_SOURCE)\b"));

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
    if declaration(&first[2]).is_none() {
        return Some(Err(format!(
            "{} is not declared, and is no function of the C library; it needs a patch",
            &first[2]
        )));
    }
    let (mut functions, mut headers, mut features) = (Vec::new(), Vec::new(), Vec::new());
    // Those that the log shows further down would each cost a build.
    for found in std::iter::once(first).chain(UNDECLARED.captures_iter(&diagnosis.excerpt)) {
        let Some((header, feature)) = declaration(&found[2]) else {
            continue;
        };
        let mut files = case.tree.files();
        let file = files.find(|file| base_name(file) == base_name(&found[1]));
        let text = file.map(|file| case.tree.text(file)).unwrap_or_default();
        let is_hidden = feature.is_some() && text.contains(&format!("<{header}>"));
        if !is_hidden && !headers.contains(&header) {
            headers.push(header);
        }
        features.extend(feature.map(str::to_owned));
        if !functions.contains(&found[2].to_owned()) {
            functions.push(found[2].to_owned());
        }
    }
    if !headers.is_empty() {
        // A header that comes first is read before the sources can define their own macros.
        let is_c = |file: &&str| matches!(file.rsplit('.').next(), Some("c" | "h"));
        for file in case.tree.main_files().filter(is_c) {
            let text = case.tree.text(file);
            features.extend(
                FEATURE_MACRO
                    .captures_iter(&text)
                    .map(|it| it[1].to_owned()),
            );
        }
    }
    let is_wide = |it: &String| matches!(it.as_str(), "_GNU_SOURCE" | "_XOPEN_SOURCE");
    let feature = match &features[..] {
        [] => None,
        all if all.iter().any(is_wide) => Some("-D_GNU_SOURCE"),
        _ => Some("-D_DEFAULT_SOURCE"),
    };

    let is_new = |word: &&str| !recipe.text().contains(&format!("\"{word}\""));
    let mut flags: Vec<_> = feature
        .filter(is_new)
        .into_iter()
        .map(String::from)
        .collect();
    for header in headers.into_iter().filter(is_new) {
        flags.extend(["-include".to_owned(), header.to_owned()]);
    }
    let functions = functions.join(", ");
    if flags.is_empty() {
        return Some(Err(format!(
            "the recipe's flags should declare {functions} already"
        )));
    }
    // An older compiler only warns, and builds the wrong program. So every compiler gets them.
    let summary = format!("declare {functions} with {}", flags.join(" "));
    let text = recipe.with_flags("cflags", None, &flags);
    Some(
        text.map(|text| Edit { text, summary })
            .ok_or(NO_PLACE.into()),
    )
}
