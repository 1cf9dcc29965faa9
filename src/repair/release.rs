//! Which release a goal means, and which of the user's archives is that release.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::{Error, Result};
use crate::files::{self, At};
use crate::runner::Runner;
use crate::spack::install::{downloads, release};
use crate::spack::newer::{self, Status};
use crate::spack::recipe::survey::{self, Tree};
use crate::spack::recipe::{Directive, Recipe};
use crate::spack::spec::{Version, VersionList, is_in};
use crate::spack::{self, Builder, Spec, WorkDir};
use crate::text::built_in;

/// The range that holds every version.
pub const ANY: &str = ":";

/// What Spack puts before the name of a project, in the name of its package.
const PREFIXES: [&str; 4] = ["py-", "r-", "perl-", "ruby-"];

/// The versions that a spec asks for, if the recipe is sure to have none of them. It is not sure of
/// versions that it computes or inherits.
pub fn lacking<'a>(spec: &'a Spec, recipe: &Recipe) -> Option<&'a str> {
    let declared: Option<Vec<_>> = recipe.named("version").map(Directive::version).collect();
    let is_plain = declared.is_some_and(|it| !it.is_empty()) && recipe.syntax_error.is_none();
    unwritten(spec, recipe).filter(|_| is_plain)
}

/// The releases that a spec asks for, if the recipe's text has none of them. A spec that names a
/// branch, or a source of its own, asks for none.
pub fn unwritten<'a>(spec: &'a Spec, recipe: &Recipe) -> Option<&'a str> {
    let versions = spec.versions()?;
    let is_source = |part: &&str| part.starts_with("dev_path=") || part.starts_with("commit=");
    let is_release = VersionList::parse(versions).is_some()
        && versions.contains(|c: char| c.is_ascii_digit())
        && !versions.trim_start_matches('=').contains('=')
        && !spec.root_parts().iter().any(is_source);
    let is_in_a_table = |version| recipe.text().contains(&format!("\"{version}\""));
    let is_written = recipe.named("version").any(|it| match it.version() {
        Some(version) => is_in(version, versions),
        None => single(versions).is_some_and(is_in_a_table),
    });
    (is_release && !is_written).then_some(versions)
}

/// The one version that `1.2` or `=1.2` names, as opposed to a range or a list.
pub fn single(versions: &str) -> Option<&str> {
    (!versions.contains([':', ','])).then(|| versions.trim_start_matches('='))
}

/// `spec` at this very version. It is written `@=1.2` where `@1.2` would also mean 1.2.3.
pub fn goal(spec: &Spec, version: &str, recipe: &Recipe) -> Result<Spec> {
    let mut declared = recipe.declared("version").into_iter();
    let is_ambiguous = declared.any(|it| it != version && is_in(&it, version));
    let sign = if is_ambiguous { "=" } else { "" };
    let goal = spec.with_versions(&format!("{sign}{version}"));
    goal.filter(|_| single(version).and_then(Version::parse).is_some())
        .ok_or_else(|| Error::NoVersion {
            problem: format!("Spack cannot take {version:?} as a version"),
            hint: format!("name one, as in {}@1.2", spec.name()),
        })
}

/// The version of `archive`, or else the newest release in `range`, which may be the recipe's own.
pub async fn choose_version(
    builder: &Builder,
    work: &WorkDir,
    spec: &Spec,
    range: &str,
    archive: Option<&Path>,
) -> Result<String> {
    let package = spec.name();
    let none = |problem, hint: &str| Error::NoVersion {
        problem,
        hint: hint.to_owned(),
    };
    let name_it = format!("name the version, as in {package}@1.2");
    if let Some(archive) = archive {
        let file = archive.display();
        return match version_of(builder, work, archive).await? {
            Some(version) if is_in(&version, range) => Ok(version),
            Some(version) => Err(none(
                format!("{file} is {package} {version}, and @{range} is wanted"),
                "give the archive of such a version",
            )),
            None => Err(none(
                format!("{file} does not say which version it is"),
                &name_it,
            )),
        };
    }
    let found = newer::look_up(builder, work, &[package.to_owned()], false).await;
    builder.remove_jobs(work).await?;
    let Some(standing) = found?.pop() else {
        return Err(none(format!("nothing is known of {package}"), &name_it));
    };
    let reason = standing.reason.as_deref().unwrap_or_default();
    let problem = format!("cannot find the releases of {package}: {reason}");
    let hint = format!("{name_it}, or give its archive with --archive");
    let mut releases = standing.newer.iter().chain(&standing.current);
    match (standing.status, releases.find(|it| is_in(it, range))) {
        (Status::Unknown, _) => Err(spack::Error::Unobtainable { problem, hint }.into()),
        (Status::Skipped, _) => Err(none(problem, &hint)),
        (_, Some(version)) => Ok(version.clone()),
        (_, None) => Err(none(
            format!("{package} has no newer release in @{range}"),
            &format!("`spack-agent outdated {package}` shows what it has"),
        )),
    }
}

/// The version in an archive's name, or else in its metadata or the name of its top directory.
async fn version_of(builder: &Builder, work: &WorkDir, archive: &Path) -> Result<Option<String>> {
    if let Some(version) = newer::version_in_name(archive) {
        return Ok(Some(version));
    }
    let unpacked = release::unpack(builder, work, "archive", Some(archive.to_owned())).await;
    builder.remove_jobs(work).await?;
    let (_, dir) = unpacked?.map_err(|reason| Error::NoVersion {
        problem: format!("{}: {reason}", archive.display()),
        hint: "give the release's source archive".into(),
    })?;
    let declared = survey::identities(&Tree::open(&dir)).into_iter().next();
    let top = release::top_directory(work)?;
    let named = top.and_then(|it| newer::version_in_name(Path::new(&format!("{it}.tar"))));
    Ok(declared.map(|it| it.version).or(named))
}

/// The files that the user gave in place of downloads.
#[derive(Clone, Debug, Default)]
pub struct Archives(Vec<Archive>);

#[derive(Clone, Debug)]
pub struct Archive {
    pub file: PathBuf,
    /// The version in its name. Empty if that has none.
    pub version: String,
    /// What the project may be called, by that name.
    projects: Vec<String>,
}

/// A name as Spack would spell it.
fn spelled(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

impl Archive {
    fn at(file: PathBuf) -> Self {
        let version = newer::version_in_name(&file).unwrap_or_default();
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let whole = spelled(&name);
        let stem = whole.find(&spelled(&version)).map(|end| &whole[..end]);
        // Debian's names end at an underscore, and may have the number of a library's interface.
        let debian = name.split_once('_').filter(|_| name.contains(".orig."));
        let debian = debian.map(|(stem, _)| stem.trim_end_matches(|c: char| c.is_ascii_digit()));
        let stems = stem
            .map(|it| it.trim_end_matches("-v"))
            .into_iter()
            .chain(debian);
        Self {
            projects: stems
                .map(|it| it.trim_end_matches('-').to_owned())
                .collect(),
            version,
            file,
        }
    }
}

impl FromIterator<PathBuf> for Archives {
    fn from_iter<T: IntoIterator<Item = PathBuf>>(files: T) -> Self {
        Self(files.into_iter().map(Archive::at).collect())
    }
}

impl Archives {
    /// The files among `paths`, and those in the directories among them.
    pub fn list(paths: &[PathBuf]) -> files::Result<Self> {
        let mut files = Vec::new();
        for given in paths {
            // A link keeps its own name, which may be the one that has the version.
            let path = std::path::absolute(given).at("open", given)?;
            if fs::metadata(&path).at("open", given)?.is_dir() {
                let inside = fs::read_dir(&path).at("list", given)?.flatten();
                files.extend(inside.map(|it| it.path()).filter(|it| it.is_file()));
            } else {
                files.push(path);
            }
        }
        Ok(files.into_iter().collect())
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|it| it.file.as_path())
    }

    /// Those that are named after the package, or as the URLs in its `recipe` are.
    pub fn named_after(&self, package: &str, recipe: &str) -> impl Iterator<Item = &Archive> {
        static IN_URL: LazyLock<Regex> =
            LazyLock::new(|| built_in(r"/([\w.-]+?)[-_]v?\d[\w.-]*\.(?:tar|tgz|zip|whl)"));
        let project = PREFIXES.iter().find_map(|it| package.strip_prefix(it));
        let in_url = IN_URL.captures(recipe).map(|it| spelled(&it[1]));
        let names = [Some(package), project]
            .into_iter()
            .flatten()
            .map(str::to_owned);
        let names: Vec<_> = names.chain(in_url).collect();
        let is_own = move |it: &&Archive| it.projects.iter().any(|it| names.contains(it));
        self.0.iter().filter(is_own)
    }

    /// Puts a package's archives where its previous release is looked for, if it has several.
    pub async fn keep_older(
        &self,
        package: &str,
        recipe: &str,
        runner: &Runner,
        volume: &str,
    ) -> spack::Result<()> {
        let own = self.named_after(package, recipe);
        let own: Vec<_> = own.map(|it| it.file.clone()).collect();
        if own.len() < 2 {
            return Ok(());
        }
        let volume = runner.volume(volume).await?;
        let keep = move || (own.iter()).try_for_each(|it| downloads::keep(&volume, it).map(drop));
        spack::background(runner.cancellation(), keep).await
    }

    /// The newest of a package's archives that is in `range`.
    pub fn of(&self, package: &str, recipe: &str, range: &str) -> Option<&Archive> {
        let own = self.named_after(package, recipe);
        let fitting = own.filter(|it| is_in(&it.version, range));
        // 1.2 is a range too, but means itself where that is to be had.
        fitting.max_by_key(|it| (it.version == range, Version::parse(&it.version)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recipe(body: &str) -> Recipe {
        Recipe::parse(&format!("class Foo(Package):\n    {body}\n"))
    }

    #[test]
    fn a_version_is_lacking_only_if_nothing_in_the_recipe_will_do() {
        let plain = recipe("version(\"1.2.3\")");
        for (spec, expected) in [
            ("foo", None),
            ("foo ^bar@2", None),
            ("foo@1.2", None),
            ("foo@1:", None),
            ("foo@develop", None),
            ("foo@git.fix=1.3", None),
            ("foo@1.3 dev_path=/src", None),
            ("foo@=1.2", Some("=1.2")),
            ("foo +x @1.3", Some("1.3")),
            ("foo@2:", Some("2:")),
        ] {
            assert_eq!(lacking(&spec.parse().unwrap(), &plain), expected, "{spec}");
        }
        let computed = "version(\"1\")\n    for it in TABLE:\n        version(it)";
        for body in [computed, "pass"] {
            assert_eq!(lacking(&"foo@2".parse().unwrap(), &recipe(body)), None);
        }
    }

    #[test]
    fn a_goal_keeps_its_variants_and_means_one_version() {
        let recipe = recipe("version(\"1.2.3\")");
        let goal = |spec: &str, version| goal(&spec.parse().unwrap(), version, &recipe);
        let text = |spec, version| goal(spec, version).unwrap().to_string();
        assert_eq!(text("foo+x ^bar@2", "1.3"), "foo@1.3 +x ^bar@2");
        assert_eq!(text("foo ~x @1:", "1.2"), "foo@=1.2 ~x");
        assert_eq!(text("foo", "1.2.3"), "foo@1.2.3");
        assert!(goal("foo", "1.3+dfsg").is_err());
    }

    #[test]
    fn an_archive_goes_to_the_package_that_it_is_named_after() {
        let names = "flit-3.1.tar.gz flit_core-3.9.tar.gz flit_core-3.10.tar.gz PyYAML-6.0.tar.gz \
                     libtasn1-6_4.21.0.orig.tar.gz";
        let archives = Archives(
            names
                .split_whitespace()
                .map(|it| Archive::at(it.into()))
                .collect(),
        );
        let of = |package, recipe, range| Some(archives.of(package, recipe, range)?.file.clone());
        for (package, recipe, range, expected) in [
            ("py-flit", "", ANY, Some("flit-3.1.tar.gz")),
            ("py-flit", "", "3.5:", None),
            ("py-flit-core", "", ANY, Some("flit_core-3.10.tar.gz")),
            ("py-flit-core", "", ":3.9", Some("flit_core-3.9.tar.gz")),
            (
                "py-yaml",
                "a/PyYAML-5.tar.gz",
                ANY,
                Some("PyYAML-6.0.tar.gz"),
            ),
            ("libtasn1", "", ANY, Some("libtasn1-6_4.21.0.orig.tar.gz")),
        ] {
            assert_eq!(of(package, recipe, range), expected.map(PathBuf::from));
        }
    }
}
