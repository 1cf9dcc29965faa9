//! The part of a Cargo or a Go recipe that says which programs are built, and how.

use std::sync::LazyLock;

use regex::Regex;

use super::about::prose;
use crate::spack::recipe::layout::{bracketed, quoted};
use crate::spack::recipe::survey::{Program, Survey, System, Tree, capture, depth};
use crate::text::built_in;

/// Where `go build` leaves the programs, in a recipe that does not have just one of its own name.
const OUTPUT: &str = "spack-bin";

/// The linker's flag by which a Go project's own release gives a program its version.
static VERSION_FLAG: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"(?:^|[\s"'=])-X[ =]*["']?([\w./-]+\.[vV]ersion)="#));

/// Leaves those programs in a survey that the recipe installs, and has the draft check for them.
/// The error says that there is none. Any other kind of project is left as it is.
pub fn choose(survey: &mut Survey, package: &str) -> Result<(), String> {
    if !matches!(survey.system, System::Cargo | System::Go) {
        return Ok(());
    }
    let is_plain = |text: &str| prose(text, 60) == text && !text.contains([' ', '\'']);
    let is_fit = |it: &Program| !it.name.is_empty() && is_plain(&it.name) && is_plain(&it.dir);
    let had_programs = !survey.programs.is_empty();
    survey.programs.retain(is_fit);
    if had_programs && survey.programs.is_empty() {
        let file = &survey.file;
        return Err(format!(
            "{file} gives its program no name that a recipe can hold"
        ));
    }
    let class = survey.system.class();
    if survey.programs.is_empty() {
        return Err(survey.unread.first().cloned().unwrap_or_else(|| {
            format!(
                "{} describes a library and no program, and a {class} package installs only \
                 programs; those that use it fetch it themselves",
                survey.file
            )
        }));
    }
    // `cargo install` gives all of a crate's.
    if survey.system == System::Go && survey.programs.iter().any(|it| it.name == package) {
        let others = survey.programs.extract_if(.., |it| it.name != package);
        let others: Vec<_> = others.map(|it| it.name).collect();
        if !others.is_empty() {
            let others = others.join(", ");
            (survey.unread).push(format!("only {package} is installed, and not {others}"));
        }
        survey.programs.truncate(1);
    }
    let installed = survey.programs.iter().map(|it| format!("bin/{}", it.name));
    survey.installs = installed.collect();
    if survey.system == System::Cargo || is_stock(survey, package) {
        survey.dir.clone_from(&survey.programs[0].dir);
    }
    if !survey.downloads.is_empty() {
        let point = format!("{class} downloads the dependencies, so the build needs a network");
        survey.unread.push(point);
    }
    Ok(())
}

/// Whether Spack's own way will do for a Go project: one program, which it names after the package.
fn is_stock(survey: &Survey, package: &str) -> bool {
    matches!(&survey.programs[..], [only] if only.name == package)
}

fn property(name: &str, items: &[String]) -> String {
    let list = bracketed(8, "return [", items);
    format!("    @property\n    def {name}(self):\n{list}")
}

pub fn cargo_methods(survey: &Survey) -> Vec<String> {
    // Without it, Cargo takes the newest of each dependency, and not what the release was tried with.
    let mut arguments = Vec::from_iter(survey.is_locked.then(|| quoted("--locked")));
    let features = survey.programs.iter().flat_map(|it| &it.features);
    let mut features: Vec<_> = features.map(|it| prose(it, 60)).collect();
    features.sort();
    features.dedup();
    arguments.extend(
        features
            .iter()
            .map(|it| quoted(&format!("--features={it}"))),
    );
    Vec::from_iter((!arguments.is_empty()).then(|| property("build_args", &arguments)))
}

pub fn go_methods(tree: &Tree, survey: &Survey, package: &str) -> Vec<String> {
    let is_release_script = |file: &&str| {
        let name = file.trim_start_matches('.');
        depth(file) == 0 && (name.starts_with("goreleaser.") || name.ends_with("akefile"))
    };
    let mut scripts = tree.files().filter(is_release_script);
    let variable = scripts.find_map(|it| capture(&VERSION_FLAG, &tree.text(it)).map(str::to_owned));
    let flag = variable.filter(|it| it.len() < 56);
    let flag = flag.map(|it| format!("f\"-X {it}={{self.spec.version}}\""));
    let mut methods = Vec::from_iter(flag.map(|it| property("ldflags", &[it])));
    // Go takes `vendor` by itself only for a module that asks for 1.14 or later.
    let is_old = survey.tools.iter().any(|it| it.1.holds("1.13"));
    let is_vendored = |it: &str| it.ends_with("vendor/modules.txt") && depth(it) < 3;
    let is_overlooked = is_old && tree.files().any(is_vendored);
    let mut arguments = Vec::from_iter(is_overlooked.then(|| quoted("-mod=vendor")));
    if is_stock(survey, package) {
        methods.extend(is_overlooked.then(|| property("build_args", &arguments)));
        return methods;
    }
    let inside = |it: &Program| match it.dir[survey.dir.len()..].trim_start_matches('/') {
        "" => quoted("."),
        dir => quoted(&format!("./{dir}")),
    };
    arguments.extend([quoted("-o"), quoted(&format!("{OUTPUT}/"))]);
    arguments.extend(survey.programs.iter().map(inside));
    methods.push(property("build_args", &arguments));
    let built = quoted(format!("{}/{OUTPUT}", survey.dir).trim_start_matches('/'));
    let install = bracketed(8, "install_tree(", &[built, "prefix.bin".into()]);
    methods.push(format!("    def install(self, spec, prefix):\n{install}"));
    methods
}

#[cfg(test)]
mod tests;
