//! Holds what a Python distribution says about itself against the graph.

use pep508_rs::pep440_rs::{Version, VersionSpecifiers};
use pep508_rs::{ExtraName, MarkerEnvironment, Requirement, VersionOrUrl};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Findings, Objection, Promise};
use crate::diagnosis::Missing;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Python {
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    markers: MarkerEnvironment,
    /// The distributions in the prefix.
    pub own: Vec<Distribution>,
    /// Those, and the ones of its run-time dependencies.
    visible: Vec<Distribution>,
    /// The standard library's modules, which make their backports needless.
    standard: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Distribution {
    name: String,
    version: String,
    requires: Vec<String>,
    /// Its record lists more than its metadata.
    has_files: bool,
    requires_python: Option<String>,
    /// The entry points that need an extra.
    optional_scripts: Vec<String>,
}

impl Distribution {
    /// Those of its requirements that can be read. pip passes over the others too.
    fn requirements(&self) -> impl Iterator<Item = Requirement> {
        self.requires.iter().filter_map(|text| text.parse().ok())
    }
}

impl Python {
    pub(super) fn judge(&self, promise: &Promise, is_release: bool, findings: &mut Findings) {
        if is_release && promise.build_system == "python_pip" {
            findings
                .objections
                .extend(self.wrong_version(promise.version));
        }
        for distribution in &self.own {
            let name = &distribution.name;
            let python = &self.markers.python_full_version().version;
            let range = distribution.requires_python.as_deref();
            let range = range.and_then(|text| text.parse::<VersionSpecifiers>().ok());
            if let Some(range) = range.filter(|range| !range.contains(python)) {
                let cause = format!("{name} requires Python {range}, and was given {python}");
                let hint = "give `depends_on(\"python\")` that range, for this version";
                findings
                    .objections
                    .push(Objection::from(cause).hinted(hint));
            }
            let unmet = self.unmet(distribution, &[], promise);
            findings.objections.extend(unmet);
            for text in &distribution.requires {
                if text.parse::<Requirement>().is_err() {
                    let warning =
                        format!("{name}'s requirement {text:?} is not valid, and was not checked");
                    findings.warnings.push(warning);
                }
            }
        }
    }

    /// Whether it has no files by design, and only gathers other distributions.
    pub(super) fn is_bundle(&self) -> bool {
        let mut requirements = self.own.iter().flat_map(Distribution::requirements);
        self.own.iter().all(|it| !it.has_files)
            && requirements.any(|it| it.evaluate_markers(&self.markers, &[]))
    }

    /// Objects if another version was installed. Only numbers count, since Spack respells the rest.
    fn wrong_version(&self, asked: &str) -> Option<Objection> {
        let numbers = |text: &str| Some(Version::new(text.parse::<Version>().ok()?.release()));
        let wanted = numbers(asked)?;
        let is_other = |it: &Distribution| numbers(&it.version).is_some_and(|it| it != wanted);
        let Distribution { name, version, .. } = self.own.first()?;
        self.own.iter().all(is_other).then(|| {
            let cause = format!("{name} was installed as version {version}, and not as {asked}");
            let hint = "check the version's archive; if it says 0.0.0, the build may need py-setuptools-scm";
            Objection::from(cause).hinted(hint)
        })
    }

    /// What a distribution lacks, or with `extras`, what these add to that.
    fn unmet(&self, of: &Distribution, extras: &[ExtraName], promise: &Promise) -> Vec<Objection> {
        let applies = |it: &Requirement, extras| it.evaluate_markers(&self.markers, extras);
        let is_asked =
            |it: &Requirement| applies(it, extras) && (extras.is_empty() || !applies(it, &[]));
        let mut objections = Vec::new();
        for requirement in of.requirements().filter(is_asked) {
            let name = spelt(requirement.name.as_ref());
            let installed = self.visible.iter().find(|it| spelt(&it.name) == name);
            // An external has no metadata here, and neither has a tool that PyPI only wraps.
            let is_it = |(node, _): &&(&str, &str)| bare(node) == bare(&name);
            let version = installed.map(|it| it.version.as_str());
            let version = version.or(promise.run_time.iter().find(is_it).map(|it| it.1));
            let range = match &requirement.version_or_url {
                Some(VersionOrUrl::VersionSpecifier(range)) => range.clone(),
                _ => VersionSpecifiers::empty(),
            };
            let need = format!("{} requires {name}{range}", of.name);
            match version.map(str::parse::<Version>) {
                None if self.standard.contains(&name) => {}
                None => {
                    let cause = format!("{need}, which is not among its run-time dependencies");
                    let missing = Missing::PythonModule(name);
                    objections.push(Objection::from(cause).undeclared(Some(missing)));
                }
                Some(Ok(version)) if !range.contains(&version) => {
                    let cause = format!("{need}, and was given {version}");
                    let hint = "give that `depends_on` the same range, for this version";
                    objections.push(Objection::from(cause).hinted(hint));
                }
                Some(_) => {}
            }
            if let (Some(other), [], [_, ..]) = (installed, extras, &requirement.extras[..]) {
                objections.extend(self.unmet(other, &requirement.extras, promise));
            }
        }
        objections
    }

    /// Whether a module seems to be in a distribution that only an extra asks for.
    pub(super) fn is_for_an_extra(&self, module: &str) -> bool {
        let top = spelt(module.split('.').next().unwrap_or(module));
        let requirements = || self.own.iter().flat_map(Distribution::requirements);
        let mut namesakes = requirements()
            .filter(|it| it.name.as_ref().contains(&top))
            .peekable();
        namesakes.peek().is_some() && namesakes.all(|it| !it.evaluate_markers(&self.markers, &[]))
    }

    /// Whether a script that ended with this error belongs to an extra.
    pub(super) fn is_optional_script(&self, path: &str, error: &str) -> bool {
        let mut scripts = self.own.iter().flat_map(|it| &it.optional_scripts);
        let module = error
            .split_once("No module named '")
            .map(|(_, rest)| rest.trim_end_matches('\''));
        scripts.any(|name| path.ends_with(&format!("/{name}")))
            || module.is_some_and(|module| self.is_for_an_extra(module))
    }
}

fn spelt(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

/// A name without what Spack or PyPI adds to it, as in `py-six` and `opencv-python`.
fn bare(name: &str) -> String {
    let is_affix = |word: &&str| ["py", "python", "binary", "headless"].contains(word);
    name.split('-').filter(|word| !is_affix(word)).collect()
}
