//! The name and the version of a new package, from its source and from what that is called.

use std::path::Path;

use crate::commands::{Result, refusal};
use crate::spack::Spec;
use crate::spack::newer::version_in_name;
use crate::spack::recipe::request;
use crate::spack::recipe::survey::{Survey, base_name};
use crate::spack::spec::{Version, is_in};
use crate::text;

/// The version of a directory that states none.
const UNRELEASED: &str = "develop";

/// What a source is called from outside.
#[derive(Clone, Copy, Default)]
pub struct Labels<'a> {
    /// `None` for a directory.
    pub url: Option<&'a str>,
    /// The directory's name, or that of the archive's top directory.
    pub directory: Option<&'a str>,
}

/// A file's or a directory's project and version, if it is named `PROJECT-VERSION` or `vVERSION`.
fn split(name: &str) -> Option<(&str, String)> {
    let stem = name.strip_suffix(request::ending(name).unwrap_or_default())?;
    // What follows `+` is a packager's remark, as in Debian's `1.2+dfsg`.
    let remark = stem
        .rfind('+')
        .filter(|at| stem[..*at].ends_with(char::is_numeric));
    let stem = &stem[..remark.unwrap_or(stem.len())];
    let version = version_in_name(Path::new(&format!("{stem}.tar")))
        .or_else(|| request::version_in(name).map(str::to_owned))?;
    let start = &stem[..stem.rfind(&version)?];
    let project = ["-v", "_v"].iter().find_map(|it| start.strip_suffix(it));
    let project = project.unwrap_or(start).trim_end_matches(['-', '_', '.']);
    Some((if project == "v" { "" } else { project }, version))
}

/// A name as Spack spells it.
fn spelled(name: &str) -> Option<String> {
    let name = name.to_lowercase().replace("++", "pp");
    let words = name.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|it| !it.is_empty()).collect();
    (!words.is_empty()).then(|| words.join("-"))
}

impl Labels<'_> {
    fn file(&self) -> Option<(String, String)> {
        let name = text::unescaped(request::file_name(self.url?));
        let (project, version) = split(&name)?;
        Some((project.to_owned(), version))
    }

    /// The package's name, if anything tells it.
    pub fn name(&self, survey: Option<&Survey>) -> Option<String> {
        let (file, directory) = (self.file(), self.directory.and_then(split));
        let file = file.as_ref().map(|it| it.0.as_str());
        // A distribution has names of its own, such as `rust-ripgrep`.
        let is_renamed = self.url.is_some_and(|it| it.contains(".orig."));
        let stated = survey.and_then(|it| it.name.as_deref());
        let names = [
            stated.filter(|_| survey.is_some_and(is_registered)),
            file.filter(|_| !is_renamed),
            self.url.and_then(request::homepage).map(base_name),
            directory.map(|it| it.0),
            stated.filter(|it| !it.contains(['$', '@'])),
            file,
            self.directory,
        ];
        let name = names.into_iter().flatten().find_map(spelled)?;
        let prefix = survey.and_then(|it| it.system.prefix()).unwrap_or_default();
        Some(format!("{prefix}{name}"))
    }

    fn version(&self, survey: Option<&Survey>) -> Option<String> {
        let stated = survey.and_then(|it| it.version.as_deref());
        let stated = stated.map(|it| it.trim_start_matches('v').to_owned());
        // An index goes by the metadata. Other projects often forget to raise theirs.
        let versions = [
            (stated.clone()).filter(|_| survey.is_some_and(is_registered)),
            self.file().map(|it| it.1),
            self.directory.and_then(split).map(|it| it.1),
            stated,
            self.url.is_none().then(|| UNRELEASED.to_owned()),
        ];
        let is_plain = |it: &String| {
            it.chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
                && Version::parse(it).is_some()
        };
        versions.into_iter().flatten().find(is_plain)
    }

    /// The spec to draft and verify: what the user has `asked` for, with all that it leaves open.
    pub fn spec(&self, survey: Option<&Survey>, asked: Option<&Spec>) -> Result<Spec> {
        let source = self.url.map(request::file_name).or(self.directory);
        let source = source.unwrap_or("the source");
        let named = asked.cloned().or_else(|| self.name(survey)?.parse().ok());
        let named = named.ok_or_else(|| {
            let problem = format!("{source} does not say what the project is called");
            refusal(problem, "name it, as in --name foo")
        })?;
        let own = self.version(survey);
        let version = match request::version(&named) {
            Some(_) if request::is_exact(&named) => return Ok(named),
            // `@1.2` is met by 1.2.3.
            Some(asked) => own.filter(|it| is_in(it, asked)).or(Some(asked.to_owned())),
            None => own.filter(|it| named.versions().is_none_or(|range| is_in(it, range))),
        };
        (version.and_then(|it| named.with_versions(&it))).ok_or_else(|| {
            refusal(
                format!("{source} does not say that it is a version of {named}"),
                format!("name the version, as in --name {}@1.2", named.name()),
            )
        })
    }
}

/// Whether the project is of a language whose index knows it by the name in its metadata.
fn is_registered(survey: &Survey) -> bool {
    survey.system.prefix().is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spack::recipe::survey::System;

    /// Each row has a URL, a directory, a system with what it states, what was asked, and the spec.
    const ROWS: &str = "\
        a/Foo_Bar-1.2.tar.gz | src | CMake Other 0.1 | | foo-bar@1.2
        https://github.com/o/Wave/archive/refs/tags/v2.1.zip | x | | | wave@2.1
        a/v2.1.tar.gz | wave-2.1 | | | wave@2.1
        a/rust-fd_9.0.0.orig.tar.gz | fd-9.0.0 | Cargo fd-find 9.0.0 | | fd@9.0.0
        a/seq_2.9+ds.orig.tar.xz | | | | seq@2.9
        a/gtk++-3.0rc1.tgz | | | | gtkpp@3.0rc1
        a/My%20Tool%2B%2B-1.2.zip | | | | my-toolpp@1.2
        a/knot-0.2.1.crate | knot-0.2.1 | Cargo knot 0.2.1 | | knot@0.2.1
        a/py-cpu-1.0.tar.gz | | Python py-cpu 1.0 | | py-py-cpu@1.0
        a/source.zip | | Meson mesh 0.4 | | mesh@0.4
        a/ruamel_yaml-0.1.tar.gz | | Python ruamel.yaml 0.1.0 | | py-ruamel-yaml@0.1.0
        a/r-cran-cardata_3.0.5.orig.tar.gz | carData | R carData 3.0-5 | | r-cardata@3.0-5
        a/Text-Soft-v1.2.3.tar.gz | | Perl Text-Soft v1.2.3 | | perl-text-soft@1.2.3
        | My Tool | Makefile | | my-tool@develop
        | checkout | Cargo tool 0.3.0 | | tool@0.3.0
        a/foo-1.2.3.tar.gz | | | bar +x | bar@1.2.3 +x
        a/foo-1.2.3.tar.gz | | | bar@1.2 | bar@1.2.3
        a/foo-1.2.3.tar.gz | | | bar@7 | bar@7
        a/foo-1.2.3.tar.gz | | | bar@2: | does not say that it is a version of bar@2:
        a/foo.tar.gz | foo | | | does not say that it is a version of foo
        a/1.0.tar.gz | | | | does not say what the project is called";

    #[test]
    fn a_source_is_named_as_a_packager_would_name_it() {
        for row in ROWS.lines() {
            let cells: Vec<_> = row.split('|').map(str::trim).collect();
            let cell = |at: usize| Some(cells[at]).filter(|it| !it.is_empty());
            let survey = cell(2).map(|stated| {
                let mut words = stated.split(' ').map(str::to_owned);
                let class = words.next().unwrap();
                Survey {
                    system: *System::ALL.iter().find(|it| it.class() == class).unwrap(),
                    name: words.next(),
                    version: words.next(),
                    ..Survey::default()
                }
            });
            let labels = Labels {
                url: cell(0),
                directory: cell(1),
            };
            let asked = cell(3).map(|it| it.parse().unwrap());
            match labels.spec(survey.as_ref(), asked.as_ref()) {
                Ok(spec) => assert_eq!(spec.as_str(), cells[4], "{row}"),
                Err(error) => assert!(error.to_string().ends_with(cells[4]), "{row}: {error}"),
            }
        }
    }
}
