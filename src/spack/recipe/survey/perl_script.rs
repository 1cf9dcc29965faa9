//! Reads the literals of a `Makefile.PL`, a `Build.PL` or a `cpanfile`, for a Perl distribution
//! that has no `META` file.

use std::sync::LazyLock;

use regex::Regex;

use super::{AT_RUN_TIME, Survey, Tree, capture};
use crate::text::built_in;

/// A module that is required, its version, and the dependency's type. One for tests has none.
pub type Requirement = (String, String, Option<&'static str>);

/// A table such as `PREREQ_PM => { ... }`.
static TABLE: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"(?i)\b(PREREQ_PM|(?:\w+_)?requires)["']?\s*=>\s*\{([^{}]*)\}"#));
static ENTRY: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"([A-Za-z][\w:]*)["']?\s*(?:=>|,)\s*["']?(v?[\d._]*)"#));
/// A statement such as `requires 'Moo' => 2;`. An indented one is under some condition.
static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    let module = r#"["']([A-Za-z][\w:]*)["'](?:\s*(?:=>|,)\s*["']?(v?[\d._]*))?"#;
    built_in(&format!(r"(?m)^((?:\w+_)?requires)[ \t(]+{module}"))
});
static OWN_VERSION: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r#"\$(?:\w+::)*VERSION\s*=\s*(?:qv\()?["']?v?(\d[\d._]*)["')]*\s*;"#)
});
static NAME_SECTION: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"=head1 +NAME\s+\S+ +-+ +([^\n]+)"));

/// The code of the files that describe the distribution, without comments.
fn code(tree: &Tree, survey: &Survey) -> String {
    let files = [survey.file.clone(), survey.path("cpanfile")];
    let text = files.map(|it| tree.text(&it)).join("\n");
    let lines = text.lines().filter_map(|it| it.split('#').next());
    lines.collect::<Vec<_>>().join("\n")
}

/// The string that is given for one of `keys`, as an argument or in a statement of its own.
fn literal(code: &str, keys: &str) -> Option<String> {
    let key = format!(r#"(?im)(?:\b(?:{keys})["']?\s*=>|^(?:{keys}))\s*"#);
    let pattern = built_in(&format!(r#"{key}(?:'([^'\n]+)'|"([^"$\n]+)"|(\d[\d.]*))"#));
    let found = pattern.captures(code)?;
    Some(found.iter().skip(1).flatten().next()?.as_str().to_owned())
}

fn kind(key: &str) -> Option<&'static str> {
    match key.to_lowercase().as_str() {
        "prereq_pm" | "requires" => Some(AT_RUN_TIME),
        "configure_requires" | "build_requires" => Some("build"),
        _ => None,
    }
}

/// Puts what the scripts say of the distribution into the survey, and gives what they require.
pub fn read(tree: &Tree, survey: &mut Survey) -> Vec<Requirement> {
    let code = code(tree, survey);
    let name = literal(&code, "distname|dist_name").or_else(|| literal(&code, "name|module_name"));
    survey.name = name.map(|it| it.replace("::", "-"));
    let main = literal(&code, "version_from|dist_version_from|all_from");
    let main = main.map(|it| survey.path(&it));
    let main = main.or_else(|| main_module(tree, survey.name.as_deref()?));
    let own = main.as_ref().map(|it| tree.text(it)).unwrap_or_default();
    // `version` is also the name of a module that may be required.
    survey.version = literal(&TABLE.replace_all(&code, ""), "version|dist_version");
    if survey.version.is_none() {
        survey.version = capture(&OWN_VERSION, &own).map(str::to_owned);
        survey.version_file = main;
    }
    survey.description = literal(&code, "abstract|dist_abstract");
    survey.licence = literal(&code, "license");
    survey.homepage = literal(&code, "homepage");
    let note = format!("{} is a program, so it may require more", survey.file);
    survey.unread.push(note);

    let floor = literal(&code, "min_perl_version|perl_version");
    let mut all = Vec::from_iter(floor.map(|it| ("perl".to_owned(), it, Some(AT_RUN_TIME))));
    for table in TABLE.captures_iter(&code) {
        let entries = ENTRY.captures_iter(&table[2]);
        all.extend(entries.map(|it| (it[1].to_owned(), it[2].to_owned(), kind(&table[1]))));
    }
    for found in STATEMENT.captures_iter(&code) {
        let version = found.get(3).map_or("", |it| it.as_str());
        all.push((found[2].to_owned(), version.to_owned(), kind(&found[1])));
    }
    all
}

/// The file of the module that a distribution is named after.
fn main_module(tree: &Tree, name: &str) -> Option<String> {
    let last = name.rsplit('-').next()?;
    let files = [name.replace('-', "/"), last.to_owned()].map(|it| format!("{it}.pm"));
    let mut places = (files.iter()).flat_map(|it| [format!("lib/{it}"), it.clone()]);
    places.find(|it| tree.has(it))
}

/// Takes from the main module's documentation what nothing else has said.
pub fn complete(tree: &Tree, survey: &mut Survey) {
    let Some(module) = (survey.name.as_deref()).and_then(|it| main_module(tree, it)) else {
        return;
    };
    let text = tree.text(&module) + &tree.text(&module.replace(".pm", ".pod"));
    if survey.description.is_none() {
        survey.description = capture(&NAME_SECTION, &text).map(str::to_owned);
    }
    if survey.licence.is_none() && super::bare_words(&text).contains("same terms as perl") {
        (survey.licence, survey.licence_file) = (Some("perl".into()), Some(module));
    }
}
