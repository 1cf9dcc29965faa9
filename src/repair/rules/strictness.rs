//! Lets old code through a newer compiler, with flags for that compiler alone.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::{Case, Decision, Edit};
use crate::diagnosis::Category;
use crate::repair::guard::leniency;
use crate::spack::recipe::Recipe;
use crate::spack::recipe::survey::language_of;
use crate::text::built_in;

static CASES: LazyLock<Vec<(Regex, Strictness)>> = LazyLock::new(|| {
    let mut file: BTreeMap<String, Vec<Strictness>> =
        toml::from_str(include_str!("strictness.toml")).expect("a valid table");
    let cases = file.remove("case").into_iter().flatten();
    cases.map(|case| (built_in(&case.pattern), case)).collect()
});

/// One `[[case]]` of `strictness.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Strictness {
    pattern: String,
    flags: Vec<String>,
    language: Option<String>,
    /// Compiler package → its first major version that refuses the code. Any other compiler gets
    /// the flags from the version that failed, so a new toolchain needs no entry.
    #[serde(default)]
    since: BTreeMap<String, u32>,
    /// For doubtful flags: the pattern which shows that the fault is real, so that none is given.
    unless: Option<String>,
}

/// The case that a line of the log shows, and its flags.
fn recognise(line: &str) -> Option<(&'static Strictness, Vec<String>)> {
    CASES.iter().find_map(|(pattern, case)| {
        let found = pattern.captures(line)?;
        let group = found.get(1).map_or("", |it| it.as_str());
        Some((
            case,
            case.flags
                .iter()
                .map(|flag| flag.replace("$1", group))
                .collect(),
        ))
    })
}

pub fn relax(case: &Case, recipe: &Recipe) -> Option<Decision<Edit>> {
    let diagnosis = case.diagnosis;
    if !matches!(diagnosis.category, Category::Compile | Category::Link) {
        return None;
    }
    let (strictness, mut flags) = recognise(&diagnosis.cause)?;
    let of_file = diagnosis.cause.split(':').next().and_then(language_of);
    let of_header = if case.compilers.contains_key("cxx") {
        "cxx"
    } else {
        "c"
    };
    let language = strictness
        .language
        .as_deref()
        .or(of_file)
        .unwrap_or(of_header);
    let (compiler, version) = case.compilers.get(language)?.split_once('@')?;
    let major: u32 = version.split('.').next()?.parse().ok()?;
    let since = strictness
        .since
        .get(compiler)
        .map_or(major, |since| major.min(*since));
    if of_file.is_some_and(|it| it != language) {
        return None;
    }

    let is_harmful = |flag: &String| {
        let is_real = |sign: &String| {
            let sign = built_in(sign);
            sign.is_match(&diagnosis.cause) || sign.is_match(&diagnosis.excerpt)
        };
        leniency::is_unsound(flag)
            || leniency::is_doubtful(flag) && strictness.unless.as_ref().is_none_or(is_real)
    };
    if let Some(flag) = flags.iter().find(|flag| is_harmful(flag)) {
        return Some(Err(format!(
            "{flag} would build a program that may be wrong; the source needs a patch"
        )));
    }

    // Errors of the same case that the log shows further down would each cost a build.
    let others = diagnosis.excerpt.lines().filter_map(recognise);
    for flag in others
        .filter(|(it, _)| it.pattern == strictness.pattern)
        .flat_map(|(_, flags)| flags)
    {
        if !flags.contains(&flag) && !is_harmful(&flag) {
            flags.push(flag);
        }
    }
    let (condition, shown) = (format!("%{language}={compiler}@{since}:"), flags.join(" "));
    let condition = (case.versions).map_or(condition.clone(), |it| format!("{it} {condition}"));
    let blocks = recipe.text().split(&condition).skip(1);
    let mut blocks = blocks.map(|rest| rest.split(" if ").next().unwrap_or(rest));
    if blocks.any(|block| {
        flags
            .iter()
            .all(|flag| block.contains(&format!("\"{flag}\"")))
    }) {
        return Some(Err(format!("the recipe already gives {compiler} {shown}")));
    }
    let kind = if language == "fortran" {
        "fflags".into()
    } else {
        format!("{language}flags")
    };
    let summary = format!("give {compiler} {since} and later {shown}");
    let text = recipe.with_flags(&kind, Some(&condition), &flags);
    Some(Edit::new(text, summary))
}
