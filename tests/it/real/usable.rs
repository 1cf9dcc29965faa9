//! An install passes if it can be used, and only then.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::upstream_recipes::{fetched, release};
use crate::lab::{FIXTURES, Lab, copy, upstream};

pub const C: &str = r#"depends_on("c", type="build")"#;
pub const RECIPES: &str = "packages/spack_repo/lab/packages";

fn fixture(name: &str) -> String {
    fs::read_to_string(Path::new(FIXTURES).join("installs").join(name)).unwrap()
}

/// Adds a recipe with these directives, whose install runs a shell script.
pub fn package(lab: &Lab, name: &str, directives: &[&str], script: &str) {
    let capital = |word: &str| word[..1].to_uppercase() + &word[1..];
    let class: String = name.split('-').map(capital).collect();
    let recipe = fixture("package.py.in").replace("CLASS", &class);
    let dir = Path::new(RECIPES).join(name.replace('-', "_"));
    let directives = directives.join("\n    ");
    lab.write(
        dir.join("package.py"),
        &recipe.replace("DIRECTIVES", &directives),
    );
    lab.write(dir.join("install.sh"), &(fixture("common.sh") + script));
}

fn externals(lab: &mut Lab, externals: &[(&str, &str)]) {
    let entry = |(spec, prefix): &(&str, &str)| {
        let name = spec.split('@').next().unwrap().to_owned();
        (
            name,
            json!({"buildable": false, "externals": [{"spec": spec, "prefix": prefix}]}),
        )
    };
    let packages: serde_json::Map<_, _> = externals.iter().map(entry).collect();
    lab.write(
        "site/packages.yaml",
        &json!({"packages": packages}).to_string(),
    );
    lab.set("runner.spack_config", "site");
}

#[track_caller]
pub fn verify<const N: usize>(
    lab: &Lab,
    specs: [&str; N],
    flags: &[&str],
    code: i32,
) -> [Value; N] {
    let args = [&["verify", "--json", "--parallel=1"], flags, &specs].concat();
    serde_json::from_value::<Vec<Value>>(lab.exec(&args).exits(code).json()["results"].take())
        .unwrap()
        .try_into()
        .unwrap()
}

/// The inspection failed, and its log has each of these objections.
#[track_caller]
fn objects(cell: &Value, objections: &[&str]) {
    assert_eq!(cell["stage"], "inspect", "{cell:#}");
    let work = Path::new(cell["work"].as_str().unwrap());
    let log = fs::read_to_string(work.join("logs/all.log")).unwrap();
    let is_objection =
        |line: &&str| line.starts_with("also: ") || line.starts_with("--- inspect failed");
    let said: Vec<_> = log.lines().filter(is_objection).collect();
    for objection in objections {
        assert!(
            said.iter().any(|it| it.contains(objection)),
            "no {objection:?} in {said:#?}"
        );
    }
}

#[track_caller]
pub fn passes(cell: &Value, check: &str) {
    assert_eq!(
        [&cell["outcome"], &cell["warnings"]],
        [&json!("passed"), &json!([])],
        "{cell:#}"
    );
    assert!(
        cell["checks"].as_array().unwrap().contains(&json!(check)),
        "{cell:#}"
    );
}

#[test]
fn programs_and_libraries_must_work_and_need_not_be_friendly() {
    let mut lab = Lab::real();
    externals(&mut lab, &[("zlib@1.3.1", "/usr")]);
    let excuse = r#"unresolved_libraries = ["*"]"#;
    package(&lab, "faulty", &[C, excuse], &fixture("faulty.sh"));
    package(
        &lab,
        "sound",
        &[C, r#"depends_on("zlib")"#],
        &fixture("sound.sh"),
    );
    let documents = "write share/app/doc/manual.html text; write MIT-LICENSE text; write share/man/man1/a.1 text";
    package(&lab, "hollow", &[C], documents);
    let libraries = "library lib/private/libinner.so 'int inner;'
        library lib/libouter.so 'extern int inner; int *outer = &inner;' -Llib/private -linner
        library lib/libsqueeze.so '' -Wl,--no-as-needed -l:libbz2.so.1.0";
    // Make is an external in /usr too, whose Debian package has another name.
    let needs = [
        C,
        r#"depends_on("zlib")"#,
        r#"depends_on("gmake", type="run")"#,
    ];
    package(&lab, "libraries", &needs, libraries);

    let [faulty, sound, hollow, libraries] =
        verify(&lab, ["faulty", "sound", "hollow", "libraries"], &[], 2);
    objects(
        &faulty,
        &[
            "bin/gone is a link to gone-1.0, which is not installed",
            "lib/libgone.so is a link to libgone.so.1",
            r#"bin/tcl needs the interpreter "/usr/bin/tclsh""#,
            r#"bin/gem needs the interpreter "ruby""#,
            r#"bin/windows needs the interpreter "/bin/sh\r""#,
            "java: not found",
            "bin/importer dies as it starts: ModuleNotFoundError: No module named 'clingo'",
            "bin/crash dies as it starts, with SIGSEGV",
            "bin/asserts dies as it starts, with SIGABRT",
            "bin/settings dies as it starts, with SIGSEGV",
            "bin/echoes dies as it starts, with SIGSEGV",
            "/opt/app/functions.sh",
            "aborted due to compilation errors",
            "bin/blank is empty",
            "bin/locked is not executable",
            "bin/indirect needs libinner.so, which cannot be found",
            "bin/zipper links to the system's libz.so.1, which the recipe does not declare",
        ],
    );
    assert_eq!(sound["outcome"], "passed", "{sound:#}");
    let warnings = sound["warnings"].as_array().unwrap().iter();
    let untried: Vec<_> = warnings
        .filter_map(|it| it.as_str()?.split(' ').next())
        .collect();
    assert_eq!(untried, ["bin/counts", "bin/gpu", "bin/needs-input"]);
    objects(
        &hollow,
        &["only licences, documents and metadata were installed"],
    );
    objects(
        &libraries,
        &[
            "lib/libouter.so needs libinner.so, which cannot be found",
            "lib/libsqueeze.so links to the system's libbz2.so.1.0",
        ],
    );
}

#[test]
fn an_expectation_is_not_met_by_the_images_program() {
    let mut lab = Lab::real();
    let in_two_steps = vec!["hello >/tmp/greeting", "grep world /tmp/greeting"];
    lab.set("goal.expect_commands", in_two_steps);
    let checked = "gcc: checked: recipe, concretization, build, files, libraries, compiler, programs, expectations";
    lab.exec(&["run"]).exits(0).says(checked);
    lab.set("goal.expect_commands", vec!["cd /tmp && unzip -v >listing"]);
    lab.run()
        .fails("expect", "verification", "succeeds without it");

    package(&lab, "unzip", &[], "script funzip '#!/bin/sh'");
    lab.set("goal.spec", "unzip");
    lab.set("goal.expect_commands", vec!["funzip && zipinfo"]);
    lab.run()
        .fails("expect", "verification", "the package installed no zipinfo");
}

#[test]
fn a_dependency_that_was_installed_badly_gets_the_blame() {
    let lab = Lab::real();
    // Recipes that the concretizer looks at ask for these variants.
    let variants = "for it in ('pic', 'shared', 'optimize'):
        variant(it, default=True, description=it)";
    package(
        &lab,
        "zlib",
        &[C, variants],
        "library lib/libz.so 'int deflate;'",
    );
    let uses_zlib = "program app 'return 0;' -include zlib.h";
    package(&lab, "app", &[C, r#"depends_on("zlib")"#], uses_zlib);
    package(&lab, "tool", &[C], "program tool 'abort();'");
    let runs_tool = [r#"depends_on("tool", type="run")"#];
    package(&lab, "wrapper", &runs_tool, "script wrapper '#!/bin/sh'");
    // The second time, the dependency is not built, and is no better for that.
    let [app, wrapper] = verify(&lab, ["app", "wrapper"], &[], 2);
    let [again] = verify(&lab, ["wrapper"], &[], 2);
    assert_eq!(
        [&app["package"], &wrapper["package"], &again["package"]],
        ["zlib", "tool", "tool"]
    );
    objects(&app, &["zlib installed no zlib.h"]);
    objects(&again, &["bin/tool dies as it starts, with SIGABRT"]);
}

#[test]
fn a_python_package_needs_its_run_time_dependencies() {
    let mut lab = Lab::real();
    externals(&mut lab, &[("git@2.47.3", "/usr")]);
    for name in [
        "pip",
        "wheel",
        "setuptools",
        "setuptools-scm",
        "flit-core",
        "packaging",
        "six",
        "python-dateutil",
    ] {
        lab.add_to_cache(&release(name));
    }
    let builtin = upstream("spack-packages").join("repos/spack_repo/builtin/packages");
    copy(&builtin.join("py_python_dateutil"), &lab.path(RECIPES));
    let spec = "py-python-dateutil@2.9.0.post0";
    let [whole] = verify(&lab, [spec], &["--test"], 0);
    let checks = ["files", "modules", "metadata", "dependencies", "tests"];
    assert_eq!(whole["checks"].as_array().unwrap()[3..], checks);
    assert_eq!(whole["tests"], json!(["build-time", "stand-alone"]));
    let log = Path::new(whole["work"].as_str().unwrap()).join("logs/test.log");
    assert!(lab.read(log).contains("\ndateutil.parser\n"));

    let recipe = format!("{RECIPES}/py_python_dateutil/package.py");
    lab.edit(
        recipe,
        r#"depends_on("py-six@1.5:""#,
        r#"depends_on("python""#,
    );
    let [broken] = verify(&lab, [spec], &[], 2);
    objects(
        &broken,
        &[
            "python-dateutil requires six>=1.5, which is not among its run-time dependencies",
            "cannot be loaded: ModuleNotFoundError: No module named 'six'",
        ],
    );

    package(&lab, "py-none", &[], "script none '#!/usr/bin/env python'");
    let recipe = format!("{RECIPES}/py_none/package.py");
    lab.edit(
        &recipe,
        "generic import Package",
        "python import PythonPackage",
    );
    lab.edit(&recipe, "(Package)", "(PythonPackage)");
    let [no_modules] = verify(&lab, ["py-none"], &["--test"], 0);
    assert_eq!(no_modules["tests"], json!([]));
}

#[test]
fn modules_load_with_their_declared_dependencies_alone() {
    let mut lab = Lab::real();
    let r = lab.path("site/r");
    externals(&mut lab, &[("r@4.5.0", r.to_str().unwrap())]);
    copy(&fetched("r", include_str!("fetch_r.sh"), ""), &r);
    let languages = [
        r#"extends("python")"#,
        r#"depends_on("perl", type=("build", "run"))"#,
        r#"depends_on("r", type=("build", "run"))"#,
        "def setup_run_environment(self, env):
        env.prepend_path('PERL5LIB', self.prefix.lib.perl5)
        env.prepend_path('R_LIBS', self.prefix.rlib.R.library)",
        "def setup_dependent_build_environment(self, env, dependent):
        env.prepend_path('R_LIBS', self.prefix.rlib.R.library)",
    ];
    let modules = |python: &str, perl: &str, r: &str| {
        format!(
            r#"name=$(basename "$PWD" | cut -d- -f1)
            write "lib/python3.13/site-packages/$name.py" '{python}'
            write "lib/perl5/$name.pm" '{perl}; 1;'
            write "/tmp/$name/DESCRIPTION" "Package: $name\nVersion: 1.0\nImports: {r}"
            write "/tmp/$name/NAMESPACE" ''
            mkdir -p rlib/R/library
            R CMD INSTALL --library=rlib/R/library "/tmp/$name""#
        )
    };
    package(
        &lab,
        "lower",
        &languages,
        &modules("import json", "use strict", "stats"),
    );
    let on_lower = modules("import lower", "use lower", "lower");
    let with = |dependency| [&[dependency], &languages[..]].concat();
    package(
        &lab,
        "upper",
        &with(r#"depends_on("lower", type=("build", "run"))"#),
        &on_lower,
    );
    // The image has clingo for Spack, and Error for git.
    let on_the_image = modules("import clingo", "use Error", "lower");
    package(
        &lab,
        "careless",
        &with(r#"depends_on("lower", type="build")"#),
        &on_the_image,
    );

    let [upper, careless] = verify(&lab, ["upper", "careless"], &[], 2);
    passes(&upper, "modules");
    objects(
        &careless,
        &[
            "No module named 'clingo'",
            "Can't locate Error.pm",
            "no package called",
        ],
    );
}

#[test]
fn programs_are_started_on_the_host_too_but_cannot_touch_it() {
    let mut lab = Lab::real();
    super::upstream_recipes::move_to_host(&mut lab);
    let script = r#"program crash 'abort();'; script vandal '#!/bin/sh\nrm "$0"'"#;
    package(&lab, "rough", &[C], script);
    lab.set("goal.spec", "rough");
    lab.unset("goal.expect_commands");
    lab.run().fails(
        "inspect",
        "install",
        "bin/crash dies as it starts, with SIGABRT",
    );
    let spec: Value = lab.json(".spack-agent/work/01/kit/survey.json");
    assert!(
        Path::new(spec["nodes"][0]["prefix"].as_str().unwrap())
            .join("bin/vandal")
            .exists()
    );
}
