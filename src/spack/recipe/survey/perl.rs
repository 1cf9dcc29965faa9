//! Reads a Perl distribution's `META.json`, or the older `META.yml`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{AT_RUN_TIME, Bounds, Gate, Need, Survey, Tree};
use crate::diagnosis::Missing;

const OPERATORS: [char; 4] = ['<', '>', '=', '!'];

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
    // JSON is YAML too, and only this reader gives a number as it was written.
    let text = tree.text(&survey.file).replace('\t', " ");
    let Ok(meta) = serde_saphyr::from_str::<Meta>(&text) else {
        let note = format!("{} cannot be read", survey.file);
        return survey.unread.push(note);
    };
    survey.name = meta.name;
    survey.version = meta.version;
    survey.description = meta.summary;
    survey.homepage = meta.resources["homepage"].as_str().map(str::to_owned);
    let licences = (meta.license.as_array().into_iter().flatten()).chain([&meta.license]);
    let licences: Vec<_> = licences.filter_map(Value::as_str).collect();
    survey.licence = Some(licences.join(" | "));
    let mut endings = tree.main_files().filter_map(|it| it.rsplit('.').next());
    (survey.languages).extend(endings.any(|it| it == "xs").then_some("c"));

    let mut lists = vec![
        (Some(AT_RUN_TIME), meta.requires),
        (Some("build"), meta.configure_requires),
        // The older format has no phase for tests, so their modules are among these.
        (None, meta.build_requires),
        (None, meta.recommends),
    ];
    for (phase, relations) in meta.prereqs.into_iter().rev() {
        for (relation, modules) in relations {
            let kind = match (phase.as_str(), relation.as_str()) {
                ("runtime", "requires") => Some(AT_RUN_TIME),
                ("configure" | "build", "requires") => Some("build"),
                _ => None,
            };
            lists.push((kind, Some(modules)));
        }
    }
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_:".contains(c);
    for (kind, modules) in lists {
        let modules = modules.into_iter().flatten();
        for (module, range) in modules.filter(|it| it.0.chars().all(is_allowed)) {
            let range = range.unwrap_or_default();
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
    }
}

/// A range of Perl itself, such as `5.008001` or `>= 5.010, < 6`.
fn of_perl(range: &str) -> Bounds {
    let comparison = |text: &str| {
        let version = text.trim().trim_start_matches(OPERATORS);
        let operator = text
            .trim()
            .strip_suffix(version)
            .filter(|it| !it.is_empty());
        format!("{}{}", operator.unwrap_or(">="), dotted(version.trim()))
    };
    let comparisons: Vec<_> = range.split(',').map(comparison).collect();
    Bounds::parse(&comparisons.join(","))
}

/// `5.8.1` for `5.008001`, in which each three decimals are one number.
fn dotted(version: &str) -> String {
    let digits = version.replace('_', "");
    let Some((whole, decimals)) = digits.split_once('.') else {
        return digits;
    };
    let numbers = format!("{decimals:0<6}").parse::<u32>().ok();
    match numbers.filter(|_| !whole.starts_with('v') && decimals.len() <= 6) {
        Some(numbers) => format!("{whole}.{}.{}", numbers / 1000, numbers % 1000),
        None => digits,
    }
}
