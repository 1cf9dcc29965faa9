//! Writes a first recipe from a project's source, with no model and without running any of it.

mod about;
pub mod address;
mod choices;
pub mod facts;
mod libraries;
mod modules;
mod programs;

use super::catalog::Catalog;
use super::layout::{self, attribute, bracketed, quoted};
use super::repository::{Api, Repository};
use super::survey::{Survey, System, Tree, base_name, licence, makefile};
pub use super::update::needs::Lacking;
use crate::files::Digest;
use crate::spack::recipe::request;
use crate::spack::spec::{Spec, is_in};
use choices::Choices;

const HEADER: &str = "# Copyright Spack Project Developers. See COPYRIGHT file for details.\n#\n\
    # SPDX-License-Identifier: (Apache-2.0 OR MIT)\n";
const MAX_SANITY_CHECKS: usize = 4;

pub struct Subject<'a> {
    pub spec: &'a Spec,
    /// What will be built: the unpacked archive, or the local source.
    pub tree: &'a Tree,
    /// The archive's URL and checksum. Without one, only a local source can be built.
    pub archive: Option<(&'a str, Digest)>,
    /// The repository that the recipe is for.
    pub repository: &'a Repository,
    pub catalog: &'a Catalog<'a>,
    /// Files that the user expects under the prefix.
    pub expected: &'a [String],
    /// The Perl modules that are not named after their distribution, each with that.
    pub distributions: &'a [(String, String)],
}

#[derive(Debug)]
pub struct Draft {
    pub text: String,
    pub system: System,
    /// What the source does not tell, for the user to settle.
    pub open_points: Vec<String>,
    /// What a default build needs, and Spack does not have.
    pub lacking: Vec<Lacking>,
}

/// The draft, or why there can be none.
pub fn draft(subject: &Subject) -> Result<Draft, String> {
    let Subject { spec, tree, .. } = *subject;
    let name = spec.name();
    let systems = request::systems_in(spec, tree);
    let mut survey = Survey::of(tree, &systems).ok_or_else(|| {
        let files: Vec<_> = systems.iter().flat_map(|it| it.files()).copied().collect();
        match files[..] {
            [] => "the rules do not know the build system that the spec asks for".to_owned(),
            _ => format!("the source has none of {}", files.join(", ")),
        }
    })?;
    programs::choose(&mut survey, name)?;
    survey.ask_for_distributions(subject.distributions);
    tracing::debug!(system = ?survey.system, dir = survey.dir, "drafting a recipe");
    let is_module = survey.system.prefix().is_some();
    if is_module {
        modules::drop_developers_extras(&mut survey, &spec.switches());
        libraries::add(tree, subject.catalog, &mut survey);
    }
    let mut choices = Choices::make(&survey, subject.catalog, name, &spec.switches());
    let mut open =
        vec!["no maintainer is named; add `maintainers(...)` if you will be one".to_owned()];

    let version = version(subject, &survey, &mut open)?;
    let licence = licence(tree, &survey)
        .inspect_err(|why| open.push(format!("the licence is left out: {why}")));
    let (required, lacking) = if is_module {
        modules::dependencies(subject, &survey, &version, &mut choices)
    } else {
        Default::default()
    };
    let (location, version) = address::paragraphs(subject, &survey, &version, &mut open);
    // The URL for a local source needs it.
    let has_os = location.contains("{os.getcwd()}");
    let language = |it: &&str| format!("    depends_on(\"{it}\", type=\"build\")\n");
    let mut paragraphs = vec![
        about::docstring(tree, name, &survey, &mut open),
        location,
        licence.map_or(String::new(), |it| bracketed(4, "license(", &[quoted(&it)])),
        version,
        choices.variants.concat(),
        survey.languages.iter().map(language).collect(),
        choices.dependencies.concat(),
    ];
    paragraphs.extend(required);
    paragraphs.extend([dir(&survey), sanity_checks(subject, &survey, &mut open)]);
    paragraphs.extend(methods(subject, &survey, &choices, &mut open));
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    for point in choices.open_points.into_iter().chain(survey.unread) {
        if !open.contains(&point) {
            open.push(point);
        }
    }
    Ok(Draft {
        text: preamble(subject, survey.system, has_os) + &paragraphs.join("\n"),
        system: survey.system,
        open_points: open,
        lacking,
    })
}

/// The paragraphs that end the class, which each build system has its own of.
fn methods(
    subject: &Subject,
    survey: &Survey,
    choices: &Choices,
    open: &mut Vec<String>,
) -> Vec<String> {
    match (survey.system, survey.system.arguments_method()) {
        (System::Makefile, _) => {
            let hook = makefile::compiler_hook(subject.tree, |it| survey.languages.contains(it));
            let installation = makefile::installation(subject.tree, survey);
            if installation.is_none() {
                open.push(
                    "the Makefile does not show what to install, or how to set a prefix".into(),
                );
            }
            hook.into_iter().chain(installation).collect()
        }
        (System::Cargo, _) => programs::cargo_methods(survey),
        (System::Go, _) => programs::go_methods(subject.tree, survey, subject.spec.name()),
        (System::Perl, _) => modules::perl_methods(subject.tree),
        (_, Some(method)) if !choices.arguments.is_empty() => {
            let list = layout::exploded(8, "return [", &choices.arguments);
            vec![format!("    def {method}(self):\n{list}")]
        }
        _ => Vec::new(),
    }
}

/// Everything down to the `class` line.
fn preamble(subject: &Subject, system: System, has_os: bool) -> String {
    let Repository { namespace, api, .. } = subject.repository;
    let (base, module) = (
        format!("{}Package", system.class()),
        system.class().to_lowercase(),
    );
    let import = format!("from spack_repo.builtin.build_systems.{module} import {base}\n");
    let paragraphs = [
        (namespace == "builtin").then_some(HEADER),
        has_os.then_some("import os\n"),
        (*api == Api::V2).then_some(&import),
        Some("from spack.package import *\n"),
    ];
    let paragraphs: Vec<_> = paragraphs.into_iter().flatten().collect();
    let class = class_name(subject.spec.name());
    format!("{}\n\nclass {class}({base}):\n", paragraphs.join("\n"))
}

fn class_name(package: &str) -> String {
    let words = package
        .split(['-', '_'])
        .filter_map(|word| word.split_at_checked(1));
    let words: Vec<_> = words
        .map(|(first, rest)| first.to_uppercase() + &rest.to_lowercase())
        .collect();
    let name = words.concat();
    let is_illegal = name.starts_with(|c: char| c.is_ascii_digit())
        || ["None", "True", "False"].contains(&name.as_str());
    format!("{}{name}", if is_illegal { "_" } else { "" })
}

fn version(subject: &Subject, survey: &Survey, open: &mut Vec<String>) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let is_version = |it: &&str| !it.is_empty() && it.chars().all(is_allowed);
    let (url, asked) = (
        subject.archive.map(|it| it.0),
        request::version(subject.spec),
    );
    let declared = survey.version.as_deref().map(|it| match survey.system {
        System::Perl => it.trim_start_matches('v'),
        _ => it,
    });
    // A file's name alone does not tell where a version such as 3.0-5 or 2.9.post1 ends.
    let is_in_name = |it: &str| url.is_some_and(|url| request::file_name(url).contains(it));
    let is_module = survey.system.prefix().is_some();
    let confirmed = declared.filter(|it| asked == Some(it) || is_module && is_in_name(it));
    let own = confirmed.or(url.and_then(request::version_in)).or(declared);
    match (asked, own.filter(is_version)) {
        // `@1.2` is met by 1.2.3, unless it is written `@=1.2`.
        (Some(asked), Some(own)) if is_in(own, asked) && !request::is_exact(subject.spec) => {
            Ok(own.into())
        }
        (Some(asked), Some(own)) if asked != own => {
            open.push(format!(
                "the spec asks for version {asked}, but the source calls itself {own}"
            ));
            Ok(asked.into())
        }
        (Some(version), _) | (None, Some(version)) => Ok(version.into()),
        (None, None) => Err(format!(
            "the source does not tell its version; put it in goal.spec, as in {}@1.0",
            subject.spec.name()
        )),
    }
}

fn dir(survey: &Survey) -> String {
    if survey.dir.is_empty() {
        return String::new();
    }
    attribute(survey.system.dir_attribute(), &quoted(&survey.dir))
}

/// The `sanity_check_is_file` line. It lists only what is certain, as no rule may remove a check.
fn sanity_checks(subject: &Subject, survey: &Survey, open: &mut Vec<String>) -> String {
    // What the user expects may also be a directory.
    let is_file = |path: &&String| path.starts_with("bin/") || base_name(path).contains('.');
    let all = survey
        .installs
        .iter()
        .chain(subject.expected.iter().filter(is_file));
    let mut files: Vec<_> = all
        .filter(|it| about::prose(it, 80) == **it)
        .map(|it| quoted(it))
        .collect();
    files.sort();
    files.dedup();
    files.truncate(MAX_SANITY_CHECKS);
    if files.is_empty() {
        // The inspection loads a module, and upstream's recipes for those have no such line.
        if survey.system.prefix().is_none() {
            let point = "no file is known to be installed; name one in `sanity_check_is_file`";
            open.push(point.into());
        }
        return String::new();
    }
    bracketed(4, "sanity_check_is_file = [", &files)
}

#[cfg(test)]
mod module_tests;
#[cfg(test)]
mod tests;
