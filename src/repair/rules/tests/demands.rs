//! The rules that declare a module, correct a type, or bound a dependency.

use super::*;

const IMP: &str = "ModuleNotFoundError: No module named 'imp'";
const CEILING: &str = "# Uses imp, which was removed in python@3.12; \
                       depends_on(\"python@:3.11\", type=(\"build\", \"run\"), when=";

/// A recipe of this build system, with these versions and further lines.
fn recipe_of(system: &str, versions: &str, lines: &[&str]) -> String {
    let versions = versions.split(' ').map(|it| format!("version(\"{it}\")"));
    let body = versions.chain(lines.iter().map(|it| (*it).to_owned()));
    let body: Vec<_> = body.map(|line| format!("    {line}\n")).collect();
    format!("class Wave({system}Package):\n{}", body.concat())
}

/// A bench on which `version` has failed, in a graph with these `name@version`s.
fn failed(version: &str, graph: &str) -> Bench {
    let mut bench = Bench::new();
    for (name, versions) in [
        ("python", "3.14.1 3.13.5 3.12.1 3.11.9 3.9.1"),
        ("py-setuptools", "82.0.1 80.9.0 57.4.0"),
        ("cmake", "4.1.0 3.31.6"),
        ("gsl", "2.8 2.4 1.16"),
        ("py-six", "1.17.0 1.10.0"),
        ("py-pyyaml", "6.0"),
        ("py-pytest", "8.0"),
        ("r-rcpp", "1.0"),
        ("r-data-table", "1.0"),
        ("perl-try-tiny", "0.31"),
    ] {
        files::write(&bench.repository.recipe(name), recipe_of("", versions, &[])).unwrap();
    }
    let nodes = graph.split(' ').filter_map(|it| it.split_once('@'));
    bench.attempted = Attempted {
        version: Some(version.into()),
        variants: [("x".to_owned(), true), ("y".to_owned(), false)].into(),
        graph: nodes.map(|(name, at)| (name.into(), at.into())).collect(),
    };
    bench
}

impl Bench {
    /// The lines that the rules add after the inspection's objections.
    fn after_inspection(
        &mut self,
        recipe: &str,
        missing: Option<Missing>,
        said: &[&str],
    ) -> String {
        self.phase = Phase::Inspect;
        let mut diagnosis = Diagnosis::new(Category::MissingDependency, said[0], None);
        diagnosis.missing = missing;
        diagnosis.excerpt += &said[1..].join("\n");
        self.answer(recipe, &diagnosis)
    }

    fn other_release(&mut self, version: &str, file: &str, text: &str) {
        let dir = self.dir.path().join(version);
        files::write(&dir.join(file), text).unwrap();
        self.others.push((version.into(), Tree::open(&dir)));
    }
}

#[test]
fn a_ceiling_is_for_the_failed_version_and_the_earlier_ones() {
    for (versions, version, when) in [
        ("main 2.0 1.1 1.0", "1.1", "@:1.1"),
        ("1.0", "1.0", "@:1.0"),
        ("1.1.1 1.1 1.0", "1.1", "@:1.1.0"),
        ("1.1.1a 1.1.1", "1.1.1", "@=1.1.1"),
        ("main 1.0", "main", "@main"),
    ] {
        let added =
            failed(version, "python@3.13.5").after_log(&recipe_of("Python", versions, &[]), IMP);
        assert_eq!(added, format!("{CEILING}\"{when}\")"), "{versions}");
    }
}

#[test]
fn a_ceiling_spares_a_version_that_is_known_to_do_without() {
    let mut bench = failed("1.2", "python@3.13.5");
    let lines = [r#"depends_on("python@3.12:", when="@1.0")"#];
    let added = bench.after_log(&recipe_of("Python", "2.0 1.2 1.1 1.0", &lines), IMP);
    assert_eq!(added, format!("{CEILING}\"@1.1:1.2\")"));

    bench.source("setup.py", "import os, imp\n");
    bench.other_release("1.1", "setup.py", "import importlib\n");
    bench.other_release("2.0", "setup.py", "if PY2:\n    import imp\n");
    let added = bench.after_log(&recipe_of("Python", "2.0 1.2 1.1 1.0", &[]), IMP);
    assert_eq!(added, format!("{CEILING}\"@1.2\")"));

    bench.versions = Some("@1.2:");
    bench.others.clear();
    let added = bench.after_log(&recipe_of("Python", "1.2 1.1", &[]), IMP);
    assert_eq!(added, format!("{CEILING}\"@1.2\")"));
}

#[test]
fn each_kind_of_removal_gets_its_ceiling() {
    let bench = failed("1.0", "python@3.13.5 py-setuptools@82.0.1 cmake@4.1.0");
    let table = "
        ModuleNotFoundError: No module named 'distutils' -> python@:3.11
        ModuleNotFoundError: No module named 'pipes' -> python@:3.12
        AttributeError: module 'configparser' has no attribute 'SafeConfigParser' -> python@:3.11
        ImportError: cannot import name 'Mapping' from 'collections' -> python@:3.9
        a.c:1:2: error: '_PyCFrame' has no member named 'use_tracing' -> python@:3.11
        a.c:1:2: fatal error: longintrepr.h: No such file or directory -> python@:3.10
        a.c:1:2: error: implicit declaration of function 'PyEval_CallObject' [-Wimplicit-function-declaration] -> python@:3.12
        a.c:1:2: error: implicit declaration of function '_PyUnlisted' [-Wimplicit-function-declaration] -> python@:3.12
        ModuleNotFoundError: No module named 'pkg_resources' -> py-setuptools@:81
        ModuleNotFoundError: No module named 'distutils.msvccompiler' -> py-setuptools@:73
        error in wave setup command: use_2to3 is invalid. -> py-setuptools@:57
        CMake Error at a:1 (b): Compatibility with CMake < 3.5 has been removed from CMake. -> cmake@:3";
    for (log, spec) in rows(table) {
        let added = bench.after_log(&recipe_of("Python", "1.0", &[]), &log);
        assert!(
            added.contains(&format!("depends_on(\"{spec}\"")),
            "{log}: {added}"
        );
    }
    let several = "a.c:1:2: error: 'PyThreadState' has no member named 'cframe'\n\
                   a.c:5:2: error: 'PyThreadState' has no member named 'recursion_limit'";
    let added = bench.after_log(&recipe_of("Python", "1.0", &[]), several);
    assert!(added.contains("python@:3.11"), "{added}");
}

#[test]
fn a_bound_keeps_the_type_and_the_condition_of_its_dependency() {
    let mut bench = failed("1.1", "python@3.13.5 py-setuptools@82.0.1");
    let lines = [
        r#"depends_on("py-setuptools", type="run", when="+y")"#,
        r#"depends_on("py-setuptools@40:", type="build", when="@1.0.1: +x")"#,
    ];
    let recipe = recipe_of("Python", "1.1 1.0.1 0.99", &lines);
    let log = "ModuleNotFoundError: No module named 'pkg_resources'";
    let line =
        |kind| format!(r#"depends_on("py-setuptools@:81", type={kind}, when="@1.0.1:1.1 +x")"#);
    let added = bench.after_log(&recipe, log);
    assert!(added.ends_with(&line(r#""build""#)), "{added}");
    let missing = Some(Missing::PythonModule("pkg_resources".into()));
    let added = bench.after_inspection(
        &recipe,
        missing,
        &[&format!("wave cannot be loaded: {log}")],
    );
    assert!(added.ends_with(&line(r#"("build", "run")"#)), "{added}");
}

#[test]
fn a_lower_ceiling_takes_the_place_of_our_last() {
    let looser = [
        "# Uses pipes, which was removed in python@3.13",
        r#"depends_on("python@:3.12", type=("build", "run"), when="@:1.0")"#,
    ];
    let bench = failed("1.0", "python@3.12.1");
    let diagnosis = Diagnosis::new(Category::MissingDependency, IMP, None);
    let Proposal::Edit(edit) = bench.propose(&recipe_of("Python", "1.0", &looser), &diagnosis)
    else {
        panic!()
    };
    assert!(edit.is_on_trial && edit.text.contains("python@:3.11"));
    assert!(!edit.text.contains("pipes") && !edit.text.contains("python@:3.12"));
}

#[test]
fn no_bound_is_written_that_cannot_help() {
    let needs = |version| {
        format!(
            "CMake Error at CMakeLists.txt:1 (cmake_minimum_required):\n  CMake {version} or higher is required.  You are running version 3.31.6"
        )
    };
    let frame = format!(
        "  File \"/opt/x/py-six-1.10.0-{}/lib/six.py\", line 1, in <module>\n{IMP}",
        "a".repeat(32)
    );
    let pinned = [
        "# Its macros break later.",
        r#"depends_on("cmake@:3", type="build")"#,
    ];
    let floor = [r#"depends_on("python@3.12:")"#];
    for (graph, lines, log, reason) in [
        (
            "python@3.11.9",
            &[][..],
            IMP.to_owned(),
            "python@:3.11 would change nothing, as the graph has python@3.11.9",
        ),
        (
            "python@3.13.5",
            &floor,
            IMP.into(),
            "it needs python@:3.11, and line 3 of the recipe asks for python@3.12:",
        ),
        (
            "python@3.13.5",
            &[],
            frame,
            "it is py-six that uses imp, so the ceiling on python belongs in its recipe",
        ),
        (
            "python@3.13.5",
            &[],
            IMP.replace("imp", "urllib2"),
            "it needs python@:2, and that recipe has no such version; the source needs a patch",
        ),
        (
            "cmake@3.31.6",
            &[],
            needs("9.1"),
            "it needs cmake@9.1:, and that recipe has no such version; `spack-agent update cmake` adds one",
        ),
        (
            "cmake@3.31.6",
            &pinned,
            needs("4.0"),
            "it needs cmake@4:, and line 4 of the recipe asks for cmake@:3",
        ),
    ] {
        let bench = failed("1.0", graph);
        bench.source("setup.py", "import six\n");
        assert_eq!(
            bench.after_log(&recipe_of("Python", "1.0", lines), &log),
            reason
        );
    }
}

#[test]
fn a_floor_is_for_the_failed_version_and_the_later_ones() {
    let bench = failed("2.0", "cmake@3.31.6 gsl@1.16 python@3.13.5");
    let cmake = "CMake Error at CMakeLists.txt:1 (cmake_minimum_required):\n  \
                 CMake 4.0 or higher is required.  You are running version 3.31.6";
    let gsl = "configure: error: Package requirements (gsl >= 2.4) were not met:\n\n\
               Package dependency requirement 'gsl >= 2.4' could not be satisfied.\n\
               Package 'gsl' has version '1.16', required version is '>= 2.4'";
    let pip = |range| {
        format!("ERROR: Package 'wave' requires a different Python: 3.13.5 not in '{range}'")
    };
    for (versions, lines, log, expected) in [
        (
            "3.0 2.0 1.0",
            &[][..],
            cmake.to_owned(),
            r#"depends_on("cmake@4:", type="build", when="@2:")"#,
        ),
        (
            "2.0",
            &[],
            cmake.into(),
            r#"depends_on("cmake@4:", type="build")"#,
        ),
        (
            "2.0 1.0",
            &[r#"depends_on("gsl")"#],
            gsl.into(),
            r#"depends_on("gsl@2.4:", when="@2:")"#,
        ),
        // A pin that holds the version back is left to the others, or else corrected.
        (
            "2.0 1.0",
            &[r#"depends_on("gsl@1 +a")"#],
            gsl.into(),
            r#"depends_on("gsl@1 +a", when="@:1"); depends_on("gsl@2.4: +a", when="@2:")"#,
        ),
        (
            "2.0",
            &[r#"depends_on("gsl@:1")"#],
            gsl.into(),
            r#"depends_on("gsl@2.4:")"#,
        ),
        (
            "2.0 1.0",
            &[],
            pip(">=3.14"),
            r#"depends_on("python@3.14:", type="build", when="@2:")"#,
        ),
        (
            "3.0 2.0",
            &[],
            pip("<3.13,>=3.8"),
            r#"depends_on("python@:3.12", type="build", when="@:2.0")"#,
        ),
    ] {
        assert_eq!(
            bench.after_log(&recipe_of("CMake", versions, lines), &log),
            expected
        );
    }
}

#[test]
fn a_floor_in_a_projects_own_words_bounds_only_what_the_recipe_has() {
    let bench = failed("2.0", "gsl@1.16 py-six@1.10.0");
    let lines = [
        r#"depends_on("gsl")"#,
        r#"depends_on("py-six", type="build")"#,
    ];
    let recipe = recipe_of("", "2.0 1.0", &lines);
    let gsl = "configure: error: GSL version 2.4 or later is required";
    let added = bench.after_log(&recipe, gsl);
    assert_eq!(added, r#"depends_on("gsl@2.4:", when="@2:")"#);
    let added = bench.after_log(&recipe, "RuntimeError: wave requires six >= 1.16");
    assert_eq!(
        added,
        r#"depends_on("py-six@1.16:", type="build", when="@2:")"#
    );
    let added = bench.after_log(&recipe_of("", "2.0", &[]), gsl);
    assert!(!added.contains("gsl@2.4:"), "{added}");
}

#[test]
fn the_highest_of_several_floors_is_written() {
    let bench = failed("1.0", "rust@1.75.0");
    files::write(&bench.repository.recipe("rust"), recipe_of("", "9", &[])).unwrap();
    let log = "  a@4.5.40 requires rustc 1.76\n  b@0.5.11 requires rustc 1.81";
    let added = bench.after_log(&recipe_of("Cargo", "1.0", &[]), log);
    assert_eq!(added, r#"depends_on("rust@1.81:", type="build")"#);
}

#[test]
fn a_ceiling_spares_a_version_that_uses_only_the_rest_of_the_package() {
    let mut bench = failed("1.2", "python@3.13.5");
    bench.source("setup.py", "from numpy.distutils.core import setup\n");
    bench.other_release("1.1", "setup.py", "from numpy import array, distutils\n");
    bench.other_release("1.0", "setup.py", "import numpy\n");
    let log = IMP.replace("imp", "numpy.distutils");
    let added = bench.after_log(&recipe_of("Python", "1.2 1.1 1.0", &[]), &log);
    assert!(added.ends_with(r#"when="@1.1:1.2")"#), "{added}");
}

#[test]
fn each_tool_and_language_can_name_a_floor() {
    let graph = "meson@1.0 r@1.0 perl@5.30 rust@1.0 go@1.0 r-rcpp@0.9 py-six@1.10.0";
    let mut bench = failed("1.0", graph);
    for name in ["meson", "r", "perl", "rust", "go"] {
        files::write(&bench.repository.recipe(name), recipe_of("", "9", &[])).unwrap();
    }
    let table = r#"
        meson.build:1:0: ERROR: Meson version is 1.0 but project requires >= 1.8.0 -> "meson@1.8:", type="build"
        ERROR: this R is version 1.0, package 'wave' requires R >= 4.6.0 -> "r@4.6:", type="build"
        Perl v5.42.0 required--this is only v5.30.0, stopped at Makefile.PL line 1. -> "perl@5.42:", type="build"
        error: package `wave v1.0.0` cannot be built because it requires rustc 1.90 or newer -> "rust@1.90:", type="build"
        go: go.mod requires go >= 1.25.1 (running go 1.0; GOTOOLCHAIN=local) -> "go@1.25.1:", type="build""#;
    let recipe = recipe_of("", "1.0", &[]);
    for (log, arguments) in rows(table) {
        assert_eq!(
            bench.after_log(&recipe, &log),
            format!("depends_on({arguments})")
        );
    }
    for (said, spec) in [
        (
            "wave requires six>=1.12, <2, and was given 1.10.0",
            "py-six@1.12:",
        ),
        (
            "wave cannot be loaded: namespace ‘Rcpp’ 0.9 is being loaded, but >= 1.0 is required",
            "r-rcpp@1:",
        ),
    ] {
        let expected = format!(r#"depends_on("{spec}", type=("build", "run"))"#);
        assert_eq!(bench.after_inspection(&recipe, None, &[said]), expected);
    }
}

#[test]
fn a_module_gets_the_types_that_its_absence_shows() {
    let mut bench = failed("2.0", "python@3.13.5");
    bench.source("tests/test_a.py", "import pytest\n");
    bench.source("wave/__init__.py", "import yaml\n");
    let python = |name: &str| Missing::PythonModule(name.into());
    let recipe = recipe_of("Python", "2.0", &[]);
    for (missing, expected) in [
        (python("yaml"), r#"depends_on("py-pyyaml", type="build")"#),
        (python("pytest"), r#"depends_on("py-pytest", type="test")"#),
        (
            Missing::PerlModule("Try::Tiny::Guard".into()),
            r#"depends_on("perl-try-tiny", type="build")"#,
        ),
        (
            python("wave"),
            "the Python module wave is part of the project itself",
        ),
        (
            python("absent"),
            "no known package provides the Python module absent",
        ),
    ] {
        assert_eq!(bench.outcome(&recipe, "wave", missing), expected);
    }
    let both = |name| format!(r#"depends_on("{name}", type=("build", "run"))"#);
    let log = "ERROR: dependencies ‘Rcpp’, ‘data.table’ are not available for package ‘wave’";
    let expected = [both("r-rcpp"), both("r-data-table")].join("; ");
    assert_eq!(bench.after_log(&recipe, log), expected);

    let required = |it| format!("wave requires {it}, which is not among its run-time dependencies");
    let [six, yaml] = ["six>=1.12", "pyyaml"].map(required);
    let added = bench.after_inspection(&recipe, Some(python("six")), &[&six, &yaml]);
    assert_eq!(added, [both("py-six@1.12:"), both("py-pyyaml")].join("; "));

    bench.phase = Phase::Expect;
    let added = bench.after_log(&recipe, IMP);
    assert_eq!(added, "a check uses imp, and the package itself does not");
    let added = bench.outcome(&recipe, "wave", python("six"));
    assert_eq!(
        added,
        "a check wants the Python module six, which the package itself does not use"
    );
}

#[test]
fn a_module_goes_to_the_earlier_versions_whose_sources_use_it() {
    let mut bench = failed("2.0", "python@3.13.5");
    let recipe = recipe_of("Python", "3.0 2.0 1.1 1.0", &[]);
    let yaml = || Missing::PythonModule("yaml".into());
    let line = |when| format!(r#"depends_on("py-pyyaml", type="build", when="{when}")"#);
    assert_eq!(bench.outcome(&recipe, "wave", yaml()), line("@2:"));
    bench.source("setup.py", "from yaml import load\n");
    bench.other_release("1.1", "setup.py", "import yaml\n");
    bench.other_release("3.0", "setup.py", "import json\n");
    assert_eq!(bench.outcome(&recipe, "wave", yaml()), line("@1.1:2.0"));
}

#[test]
fn a_dependency_of_the_wrong_type_gets_the_right_one_too() {
    let mut bench = failed("1.0", "python@3.13.5 py-six@1.17.0");
    let with = |line| recipe_of("Python", "1.0 0.9", &[line]);
    let header = Missing::Header("gsl/gsl_sf.h".into());
    let added = bench.outcome(&with(r#"depends_on("gsl", type="build")"#), "wave", header);
    assert_eq!(added, r#"depends_on("gsl", type=("build", "link"))"#);
    let bison = || Missing::Tool("bison".into());
    let added = bench.outcome(&with(r#"depends_on("bison", type="run")"#), "wave", bison());
    assert_eq!(added, r#"depends_on("bison", type=("build", "run"))"#);

    let said = ["wave requires six>=1.5, which is not among its run-time dependencies"];
    for (line, expected) in [
        (
            r#"depends_on("py-six@1.9:", type="build")  # a"#,
            r#"depends_on("py-six@1.9:", type=("build", "run"))  # a"#,
        ),
        (
            "with default_args(type=\"build\"):\n        depends_on(\"py-six\")",
            r#"depends_on("py-six", type=("build", "run"))"#,
        ),
        (
            r#"depends_on("py-six", type="run", when="^python@:3.10")"#,
            r#"depends_on("py-six@1.5:", type=("build", "run"), when="@1:")"#,
        ),
    ] {
        let six = Some(Missing::PythonModule("six".into()));
        assert_eq!(bench.after_inspection(&with(line), six, &said), expected);
    }
    let added = bench.after_inspection(&with(""), Some(bison()), &["bin/a: bison: not found"]);
    assert_eq!(added, r#"depends_on("bison", type="run")"#);
}
