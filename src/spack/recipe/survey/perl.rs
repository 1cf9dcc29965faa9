//! Reads a Perl distribution's `META.json`, or the older `META.yml`, or else its scripts.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{AT_RUN_TIME, Bounds, Gate, Need, Survey, Tree, language_of, perl_script};
use crate::diagnosis::{Missing, dotted_perl};
use perl_script::Requirement;

const OPERATORS: [char; 4] = ['<', '>', '=', '!'];
/// What a `Build.PL` may load to do its work.
const INSTALLERS: [&str; 2] = ["Module::Build", "Module::Build::Tiny"];

/// A version range for each module.
type Modules = BTreeMap<String, Option<String>>;

/// What both files say. Every scalar is text, since 1.10 and 1.1 are different versions to Spack.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Meta {
    name: Option<String>,
    version: Option<String>,
    #[serde(rename = "abstract")]
    summary: Option<String>,
    license: Value,
    resources: Value,
    /// By phase, and then by how much they are needed.
    prereqs: BTreeMap<String, BTreeMap<String, Modules>>,
    requires: Option<Modules>,
    configure_requires: Option<Modules>,
    build_requires: Option<Modules>,
    recommends: Option<Modules>,
}

pub fn read(tree: &Tree, survey: &mut Survey) {
    let requirements = if survey.file.contains("META.") {
        read_meta(tree, survey)
    } else {
        perl_script::read(tree, survey)
    };
    perl_script::complete(tree, survey);
    let mut endings = tree.main_files().filter_map(|it| it.rsplit('.').next());
    if endings.any(|it| it == "xs") {
        survey.languages.insert("c");
        (survey.languages).extend(tree.main_files().filter_map(language_of));
    }

    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_:".contains(c);
    for (module, range, kind) in requirements {
        if !module.chars().all(is_allowed) {
            continue;
        }
        let versions = match range.trim_start() {
            range if module == "perl" => of_perl(range),
            range if range.starts_with(OPERATORS) => Bounds::parse(range),
            version => Bounds::at_least(version),
        };
        let gate = kind.map_or(Gate::Never, |_| Gate::Always);
        survey.needs.push(Need {
            versions,
            kind,
            ..Need::new(Missing::PerlModule(module), gate)
        });
    }
    add_installer(tree, survey);
}

/// Adds `Module::Build` where the build runs it and does not say so, as when it came with Perl.
fn add_installer(tree: &Tree, survey: &mut Survey) {
    let makefile = tree.text(&survey.path("Makefile.PL"));
    let is_run = makefile.is_empty() || makefile.contains("Module::Build::Compat->");
    let script = tree.text(&survey.path("Build.PL"));
    let mut loaded = script.split([' ', ';', '\n', '-', '(']);
    let Some(name) = loaded.find(|it| INSTALLERS.contains(it)) else {
        return;
    };
    let thing = Missing::PerlModule(name.to_owned());
    let is_listed = |it: &Need| it.thing == thing && it.gate == Gate::Always;
    if is_run && !survey.needs.iter().any(is_listed) {
        survey.needs.push(Need {
            kind: Some("build"),
            ..Need::new(thing, Gate::Always)
        });
    }
}

/// Puts what the file says of the distribution into the survey, and gives what it requires.
fn read_meta(tree: &Tree, survey: &mut Survey) -> Vec<Requirement> {
    // JSON is YAML too, and only this reader gives a number as it was written.
    let text = tree.text(&survey.file).replace('\t', " ");
    let Ok(meta) = serde_saphyr::from_str::<Meta>(&text) else {
        let note = format!("{} cannot be read", survey.file);
        survey.unread.push(note);
        return Vec::new();
    };
    survey.name = meta.name;
    survey.version = meta.version;
    survey.description = meta.summary.filter(|it| it != "unknown");
    let (homepage, repository) = (&meta.resources["homepage"], &meta.resources["repository"]);
    let pages = [homepage, &repository["web"], &repository["url"], repository];
    let mut pages = pages.into_iter().filter_map(Value::as_str);
    let page = pages.find(|it| it.starts_with("http"));
    survey.homepage = page.map(|it| it.trim_end_matches(".git").to_owned());
    let licences = (meta.license.as_array().into_iter().flatten()).chain([&meta.license]);
    let licences: Vec<_> = licences.filter_map(Value::as_str).collect();
    survey.licence = Some(licences.join(" | ")).filter(|it| !it.is_empty() && it != "unknown");

    let names = |modules: &Modules| -> Vec<_> {
        let names = modules.keys().cloned();
        names.map(Missing::PerlModule).collect()
    };
    // The older format has no phase for tests, so their modules are among these.
    (survey.for_tests).extend(meta.build_requires.iter().flat_map(names));
    let mut lists = vec![
        (Some(AT_RUN_TIME), meta.requires),
        (Some("build"), meta.configure_requires),
        (None, meta.build_requires),
        (None, meta.recommends),
    ];
    for (phase, relations) in meta.prereqs.into_iter().rev() {
        for (relation, modules) in relations {
            let kind = match (phase.as_str(), relation.as_str()) {
                ("runtime", "requires") => Some(AT_RUN_TIME),
                ("configure" | "build", "requires") => Some("build"),
                ("test", "requires") => {
                    survey.for_tests.extend(names(&modules));
                    None
                }
                _ => None,
            };
            lists.push((kind, Some(modules)));
        }
    }
    let each = |(kind, modules): (_, Option<Modules>)| {
        let modules = modules.into_iter().flatten();
        modules.map(move |(module, range)| (module, range.unwrap_or_default(), kind))
    };
    lists.into_iter().flat_map(each).collect()
}

/// A range of Perl itself, such as `5.008001` or `>= 5.010, < 6`.
fn of_perl(range: &str) -> Bounds {
    let comparison = |text: &str| {
        let version = text.trim().trim_start_matches(OPERATORS);
        let operator = text
            .trim()
            .strip_suffix(version)
            .filter(|it| !it.is_empty());
        format!(
            "{}{}",
            operator.unwrap_or(">="),
            dotted_perl(version.trim())
        )
    };
    let comparisons: Vec<_> = range.split(',').map(comparison).collect();
    Bounds::parse(&comparisons.join(","))
}
