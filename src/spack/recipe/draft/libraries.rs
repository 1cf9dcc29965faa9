//! What the compiled part of a Python, R or Perl package needs, which its metadata has no list of.

use std::sync::LazyLock;

use regex::Regex;

use crate::diagnosis::Missing;
use crate::spack::recipe::catalog::{self, Catalog};
use crate::spack::recipe::survey::{
    Gate, Need, Survey, System, Tree, bare_words, join, language_of,
};
use crate::text::{built_in, one_line};

/// The words of R's `SystemRequirements` that name no library.
const FILLERS: &str = "gnu the a an library libraries headers";
/// What R's own recipe and the compilers see to.
const GIVEN: &str = "make c gcc fortran openmp";

static LINK_FLAG: LazyLock<Regex> = LazyLock::new(|| built_in(r#"[\s"'=]-l([A-Za-z][\w+.-]*)"#));
/// What a `setup.py` that compiles something commonly loads.
static SETUP_IMPORT: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?m)^(?:import|from) (numpy|Cython|pybind11)\b"));
static ASIDE: LazyLock<Regex> = LazyLock::new(|| built_in(r"\([^)]*\)|<[^>]*>|https?://\S+"));

/// Adds the languages, the libraries and the code generators to a survey.
pub fn add(tree: &Tree, catalog: &Catalog, survey: &mut Survey) {
    if survey.system == System::R {
        let sources = tree.files().filter(|it| it.starts_with("src/"));
        survey.languages.extend(sources.filter_map(language_of));
    }
    // Without such a list, `setup.py` takes what it imports for granted.
    if survey.system == System::Python && !survey.lists_build_needs {
        let script = tree.text(&join(&survey.dir, "setup.py"));
        let imported = SETUP_IMPORT.captures_iter(&script);
        let imported = imported.map(|it| it[1].to_lowercase());
        // Upstream has the C files of a release generated again.
        let has_pyx = tree
            .main_files()
            .any(|it| it.rsplit('.').next() == Some("pyx"));
        for name in imported.chain(has_pyx.then(|| "cython".into())) {
            survey.needs.push(Need {
                kind: Some("build"),
                file: survey.file.clone(),
                ..Need::new(Missing::PythonModule(name), Gate::Always)
            });
        }
    }
    let things = match survey.system {
        System::Python => of_backend(tree, survey),
        System::R => {
            let mut things = of_system_requirements(tree, catalog, survey);
            things.extend(linked(
                tree,
                &["src/Makevars", "src/Makevars.in"],
                "PKG_LIBS",
            ));
            things
        }
        _ => linked(tree, &["Makefile.PL"], "LIBS"),
    };
    if survey.languages.is_empty() {
        return;
    }
    // Each of the three configures or links an extension with the C compiler.
    survey.languages.insert("c");
    for thing in things {
        // A flag for a library that Spack does not know is most often for another platform.
        if !matches!(thing, Missing::Library(_)) || catalog.provider(&thing).is_some() {
            survey.needs.push(Need::new(thing, Gate::Always));
        }
    }
}

/// What the CMake or Meson project that a Python backend runs always looks for.
fn of_backend(tree: &Tree, survey: &mut Survey) -> Vec<Missing> {
    let system = match survey.backend.as_deref() {
        Some("scikit-build-core") => System::Cmake,
        Some("meson-python") => System::Meson,
        _ if survey.python_needs("scikit-build").next().is_some() => System::Cmake,
        _ => return Vec::new(),
    };
    let Some(native) = Survey::in_dir(tree, system, &survey.dir) else {
        return Vec::new();
    };
    survey.languages.extend(native.languages);
    let is_listed = |name: &str| survey.python_needs(&name.to_lowercase()).next().is_some();
    let is_new = |need: &Need| match &need.thing {
        Missing::CmakePackage(name) | Missing::PkgConfig(name) | Missing::Tool(name) => {
            !is_listed(name)
        }
        _ => true,
    };
    let needs = native.needs.into_iter();
    let always = needs.filter(|it| it.gate == Gate::Always && is_new(it));
    always.map(|it| it.thing).collect()
}

/// The libraries in the `-l` flags of the lines that set a variable.
fn linked(tree: &Tree, files: &[&str], variable: &str) -> Vec<Missing> {
    let text: String = files.iter().map(|it| tree.text(it) + "\n").collect();
    let code = text.lines().filter_map(|it| it.split('#').next());
    let flags =
        (code.filter(|it| it.contains(variable))).flat_map(|it| LINK_FLAG.captures_iter(it));
    flags.map(|it| Missing::Library(it[1].to_owned())).collect()
}

/// The libraries that `SystemRequirements` names. It is free text, so only the first word of each
/// clause counts, and the user is asked to read what is left.
fn of_system_requirements(tree: &Tree, catalog: &Catalog, survey: &mut Survey) -> Vec<Missing> {
    let text = survey.system_requirements.clone().unwrap_or_default();
    let asks_pkg_config = tree.text("configure").contains("pkg-config");
    let marked = text.replace("(optional", " optional (");
    let (mut things, mut is_understood) = (Vec::new(), true);
    for clause in ASIDE.replace_all(&marked, "").split([',', ';']) {
        let words = bare_words(clause);
        let is_in = |list: &str, word: &str| list.split(' ').any(|it| it == word);
        let mut words = words.split_whitespace().filter(|it| !is_in(FILLERS, it));
        let Some(name) = words.next().filter(|it| !is_in(GIVEN, it)) else {
            continue;
        };
        let rest: Vec<_> = words.collect();
        // Such a clause is a system's name for the library before it.
        if rest.contains(&"devel") && !things.is_empty() && !clause.contains(':') {
            continue;
        }
        let readings = [
            asks_pkg_config.then(|| Missing::PkgConfig(name.into())),
            Some(Missing::Library(name.trim_start_matches("lib").into())),
            Some(Missing::CmakePackage(name.into())),
        ];
        let known: Vec<_> = (readings.into_iter().flatten())
            .filter(|it| catalog.provider(it).is_some())
            .collect();
        // The table knows that zlib is `zlib-api`, where a guess would not.
        let listed = (known.iter()).find(|it| catalog::listed(it).is_some());
        let is_required = !survey.languages.is_empty() && !rest.contains(&"optional");
        match listed.or(known.first()).filter(|_| is_required) {
            Some(thing) => things.push(thing.clone()),
            None => is_understood = false,
        }
    }
    if !is_understood {
        let text = one_line(&text, 200);
        (survey.unread).push(format!(
            "not all of SystemRequirements is a dependency: {text:?}"
        ));
    }
    things
}
