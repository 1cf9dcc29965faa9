//! What the rules for modules and bounds share: which releases use a thing, and writing the lines.

use regex::Regex;

use super::{Case, Decision, Edit};
use crate::diagnosis::{Diagnosis, Mismatch, Missing};
use crate::spack::Phase;
use crate::spack::recipe::Recipe;
use crate::spack::recipe::catalog::{self, Catalog};
use crate::spack::recipe::changes::Release;
use crate::spack::recipe::survey::{Bounds, Tree, base_name};
use crate::spack::recipe::update::{Demand, Failed};

/// The endings of the files that can use a module or a name of an API, or declare that they do.
const CODE: &str = "py pyx pxd pxi c h cc cpp cxx hpp i pm pl PL R r in";

/// The pattern by which a source shows that it uses what is missing, or what was removed.
pub fn sign(diagnosis: &Diagnosis) -> Option<Regex> {
    let pattern = match (diagnosis.mismatch(), &diagnosis.missing) {
        (Some(Mismatch::TooOld { .. }), _) => return None,
        // To import `setuptools` is not to use `setuptools.command.test`.
        (Some(Mismatch::Removed { what, .. }), Some(Missing::PythonModule(_)))
            if what.contains('.') =>
        {
            let (parent, part) = what.rsplit_once('.')?;
            let [parent, part] = [parent, part].map(regex::escape);
            format!(r"\b{parent}(?:\.|\s+import\s+(?:\([^)]*|.*)\b){part}\b")
        }
        (_, Some(Missing::PythonModule(name))) => {
            let name = regex::escape(name).replace(r"\-", "[-_.]");
            let import = r#"\bimport\s+(?:[\w.]+\s*,\s*)*|\bfrom\s+|import(?:_module|__)\(["']"#;
            format!(r"(?:{import}){name}\b|(?im)^Requires-Dist: {name}(?:[^\w.-]|$)")
        }
        (_, Some(Missing::RPackage(name) | Missing::PerlModule(name))) => {
            format!(r"\b{}\b", regex::escape(name))
        }
        (Some(Mismatch::Removed { what, .. }), _) if !what.contains(' ') => {
            format!(r"\b{}\b", regex::escape(what.rsplit('.').next()?))
        }
        _ => return None,
    };
    Regex::new(&pattern).ok()
}

/// Whether one of these files of a source has the sign.
pub fn shows<'a>(tree: &Tree, mut files: impl Iterator<Item = &'a str>, sign: &Regex) -> bool {
    let is_code = |file: &str| {
        let ending = base_name(file).rsplit_once('.');
        ending.is_none_or(|(_, ending)| CODE.split(' ').any(|it| it == ending))
    };
    files.any(|file| is_code(file) && sign.is_match(&tree.text(file)))
}

/// Whether it is a test, an expectation or a script that uses the thing, and not the package.
pub fn is_a_checks_own(case: &Case) -> bool {
    let is_unused = |sign: Regex| !shows(case.tree, case.tree.main_files(), &sign);
    case.phase > Some(Phase::Inspect) && sign(case.diagnosis).is_none_or(is_unused)
}

/// The failed version, as far as it bears on one dependency.
pub fn failed<'a>(case: &Case<'a>, recipe: &'a Recipe, demand: &Demand) -> Decision<Failed<'a>> {
    let attempted = case.attempted;
    let only_release = || match &Release::all(recipe)[..] {
        [only] => Some(only.version),
        _ => None,
    };
    let version = attempted.version.as_deref().or_else(only_release);
    Ok(Failed {
        version: version.ok_or("no graph tells which version of the package has failed")?,
        variants: attempted.variants.clone(),
        given: attempted.graph.get(&demand.package).map(String::as_str),
        python: attempted.graph.get("python").map(String::as_str),
        only: (case.versions).and_then(|it| Bounds::of_spec(it.trim_start_matches('@'))),
        ..Failed::default()
    })
}

/// Writes the demands. The first is the failure's own, and any other is left out if it cannot be met.
pub fn meet(case: &Case, recipe: &Recipe, demands: &[Demand], why: &str) -> Decision<Edit> {
    let uses = |tree: &Tree, sign: &Regex| shows(tree, tree.main_files(), sign);
    // A sign that the failed source lacks too says nothing of the others.
    let sign = sign(case.diagnosis).filter(|it| !case.others.is_empty() && uses(case.tree, it));
    let (mut recipe, mut done) = (Recipe::parse(recipe.text()), Vec::new());
    for (at, demand) in demands.iter().enumerate() {
        let mut failed = failed(case, &recipe, demand)?;
        if let Some(sign) = sign.as_ref().filter(|_| at == 0) {
            let others = case.others.iter();
            failed.uses =
                (others.map(|(version, tree)| (version.clone(), uses(tree, sign)))).collect();
        }
        let done_as = if demand.adds_only_a_type(&failed) && demand.is_declared(&recipe, &failed) {
            format!("{} to {}", demand.package, demand.kinds.join(" and "))
        } else {
            format!("{}{}", demand.package, demand.versions)
        };
        let text = check(case, &recipe, demand).and_then(|()| demand.written(&recipe, &failed));
        match text {
            Ok(text) => recipe = Recipe::parse(&text),
            Err(reason) if at == 0 => return Err(reason),
            Err(_) => continue,
        }
        done.push(done_as);
    }
    let summary = format!("depend on {}: {why}", done.join(" and "));
    Edit::new(Some(recipe.text().to_owned()), summary).map(Edit::on_trial)
}

/// Refuses what Spack's audit would: a dependency on itself, or a range with no version in it.
fn check(case: &Case, recipe: &Recipe, demand: &Demand) -> Decision<()> {
    let Demand {
        package, versions, ..
    } = demand;
    if catalog::equivalents(package).contains(&case.package) || recipe.provides(package) {
        return Err(format!("{} would depend on itself", case.package));
    }
    if versions.is_any() {
        return Ok(());
    }
    let Some(other) = Catalog(case.repositories).recipe(package) else {
        return Err(format!(
            "it needs {package}{versions}, and {package} has no recipe with versions of its own"
        ));
    };
    let releases = Release::all(&other);
    // Where a loop declares them, none can be read.
    if releases.is_empty() || releases.iter().any(|it| versions.allows(it.version)) {
        return Ok(());
    }
    let remedy = if versions.floor().is_any() {
        "the source needs a patch".to_owned()
    } else {
        format!("`spack-agent update {package}` adds one")
    };
    Err(format!(
        "it needs {package}{versions}, and that recipe has no such version; {remedy}"
    ))
}
