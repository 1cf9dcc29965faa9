//! Reads an R package's `DESCRIPTION`.

use std::sync::LazyLock;

use regex::Regex;

use super::fields::Fields;
use super::{AT_RUN_TIME, Bounds, Gate, Need, Survey, Tree, language_of};
use crate::diagnosis::Missing;
use crate::text::built_in;

static PACKAGE: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"([A-Za-z][A-Za-z0-9.]*)\s*(?:\(([^)]*)\))?"));
/// The zero in `R (>= 2.01)`. Spack finds no solution where one recipe has it and another does not.
static PADDING: LazyLock<Regex> = LazyLock::new(|| built_in(r"\.0+([0-9])"));

pub fn read(tree: &Tree, survey: &mut Survey) {
    let fields = Fields::parse(&tree.text(&survey.file));
    survey.name = fields.get("Package");
    if survey.name.is_none() {
        let note = format!("{} names no R package", survey.file);
        return survey.unread.push(note);
    }
    survey.version = fields.get("Version");
    survey.description = fields.get("Title");
    survey.details = fields.get("Description");
    // R takes a bare GPL for either of its versions.
    let versioned = |it: String| {
        if it == "GPL" {
            "GPL-2 | GPL-3".into()
        } else {
            it
        }
    };
    survey.licence = fields.get("License").map(versioned);
    // Bioconductor's older releases have only the mark of its git server.
    let from_git = fields.get("git_url").and(fields.get("biocViews"));
    survey.registry = (fields.get("Repository")).or(from_git.map(|_| "Bioconductor".into()));
    survey.system_requirements = fields.get("SystemRequirements");
    let urls = fields.get("URL").unwrap_or_default();
    survey.homepage = (urls.split([',', ' ']).find(|it| !it.is_empty())).map(str::to_owned);

    // R compiles what lies directly in this directory.
    let sources = survey.path("src") + "/";
    let sources = tree.files().filter_map(|it| it.strip_prefix(&sources));
    let sources = sources.filter(|it| !it.contains('/'));
    survey.languages.extend(sources.filter_map(language_of));

    for (key, gate) in [
        ("Depends", Gate::Always),
        ("Imports", Gate::Always),
        ("LinkingTo", Gate::Always),
        ("Suggests", Gate::Never),
        ("Enhances", Gate::Never),
    ] {
        for found in fields.all(key).flat_map(|it| PACKAGE.captures_iter(it)) {
            let mut range = found.get(2).map_or("", |it| it.as_str()).to_owned();
            if &found[1] == "R" {
                range = PADDING.replace_all(&range, ".$1").into_owned();
            }
            survey.needs.push(Need {
                versions: Bounds::parse(&range),
                kind: Some(AT_RUN_TIME),
                ..Need::new(Missing::RPackage(found[1].to_owned()), gate.clone())
            });
        }
    }
}
