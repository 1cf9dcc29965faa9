//! Drafts of made-up Python, R and Perl packages.

use super::Draft;
use super::address;
use super::tests::{PROJECTS, Site};
use crate::diagnosis::Missing;
use crate::files;

type Texts<'a> = &'a [(&'a str, &'a str)];

const PACKAGES: &str = "python@3.13.5 py-setuptools@80.0 py-setuptools-scm@9.2,7.1 py-six@1.17 \
    py-wheel@0.45 py-flit-core@3.12,2.3 py-pytest@8.0 py-pyyaml@6.0 py-tomli@2.0 py-cython@3.0 \
    py-scikit-build-core@0.11 py-pybind11@2.13 cmake@3.31,3.10 rust@1.85 gsl@2.8 libxml2@2.13 \
    curl@8.0 expat@2.7 r@4.5.0 r-rcpp@1.0.14 r-data-table@1.17.0 r-nlme@3.1-168 perl@5.40.0 \
    perl-moo@2.005005 perl-module-build@0.4234 perl-test-fatal@0.017 perl-datetime@1.65 \
    perl-datetime-format-pg@0.16";
const PKG_INFO: (&str, &str) = ("PKG-INFO", "Name: Sea.Level\nVersion: 2.9.post1\n");
const DESCRIPTION: &str = "Package: sea.Level\nVersion: 3.0-5\n";

fn site() -> Site {
    let site = Site::new();
    for (name, versions) in PACKAGES.split(' ').filter_map(|it| it.split_once('@')) {
        let line = |it| format!("    version(\"{it}\", sha256=\"0\")\n");
        let lines: Vec<_> = versions.split(',').map(line).collect();
        let text = format!("class A(Package):\n{}", lines.concat());
        files::write(&site.repository.recipe(name), text).unwrap();
    }
    let bindings = "class A(Package):\n    variant(\"python\", default=False)\n    \
        version(\"9.3\", sha256=\"0\")\n    extends(\"python\", when=\"+python\")\n";
    files::write(&site.repository.recipe("vtk"), bindings).unwrap();
    site
}

fn drafted(spec: &str, url: &str, texts: Texts) -> Draft {
    let site = site();
    site.draft(&site.source(texts), spec, url).unwrap()
}

/// The arguments of each `depends_on`, without quotes, and with no type for build and run.
fn dependencies(draft: &Draft) -> Vec<String> {
    let text = draft.text.replace(", type=(\"build\", \"run\")", "");
    let text = text.replace('"', "");
    let arguments = |it: &str| {
        Some(
            it.strip_prefix("    depends_on(")?
                .strip_suffix(')')?
                .into(),
        )
    };
    text.lines().filter_map(arguments).collect()
}

fn python(spec: &str, build: &str, project: &str, more: Texts) -> Draft {
    let text = format!("[build-system]\n{build}\n[project]\nname = 'a'\nversion = '1'\n{project}");
    drafted(
        spec,
        "",
        &[&[("pyproject.toml", text.as_str())], more].concat(),
    )
}

/// The tests with the real Spack lint and audit these same files.
#[test]
fn an_r_and_a_perl_project_get_the_recipes_beside_them() {
    let site = site();
    for (name, url) in [
        ("r-gauge", "file:///gauge_2.1-3.tar.gz"),
        ("perl-gauge", "https://gauge.invalid/Gauge-2.10.tar.gz"),
    ] {
        let source = std::path::Path::new(PROJECTS).join(name);
        let expected = std::fs::read_to_string(source.with_extension("py")).unwrap();
        assert_eq!(site.draft(&source, name, url).unwrap().text, expected);
    }
}

#[test]
fn a_setuptools_project_gets_what_all_its_files_require() {
    let build = "[build-system]\nrequires = [\"setuptools; python_version != '3.3'\", \
        \"setuptools<40; python_version == '3.3'\", 'wheel', 'setuptools_scm<8']";
    let settings = "[metadata]\nproject_urls =\n\tSource = https://sea.invalid\n\
        classifiers =\n\tLicense :: OSI Approved :: MIT License\n\
        [options]\nsetup_requires = setuptools_scm\ninstall_requires = six >= 1.5\n\
        python_requires = >=2.7, !=3.0.*, !=3.1.*, <4";
    let texts = [
        PKG_INFO,
        ("pyproject.toml", build),
        ("setup.cfg", settings),
        ("Makefile", ""),
        ("sea/data/sample.c", ""),
    ];
    let draft = drafted("py-sea-level", "file:///sea_level-2.9.post1.tar.gz", &texts);
    let expected = [
        "python@2.7:",
        "py-setuptools, type=build",
        "py-setuptools-scm, type=build",
        "py-six@1.5:",
    ];
    assert_eq!(dependencies(&draft), expected);
    for line in [
        "homepage = \"https://sea.invalid\"",
        "license(\"MIT\")",
        "\"2.9.post1\", sha256=",
    ] {
        assert!(draft.text.contains(line), "{}", draft.text);
    }
}

#[test]
fn extras_become_variants_unless_they_are_for_developers_or_bring_nothing() {
    let project = "dependencies = ['six', \"tomli; python_version < '3.11'\", \
        \"pyyaml; sys_platform == 'linux'\"]\n[project.optional-dependencies]\n\
        toml = ['tomli>=2']\nqa = ['pytest']\nsame = ['six']\nodd = ['absent']\nnew = ['six>=99', 'tomli']";
    let draft = python(
        "py-a",
        "requires = ['flit_core>=2,<3']\nbuild-backend = 'flit_core.buildapi'",
        project,
        &[],
    );
    let expected = [
        "py-flit-core@2, type=build",
        "py-six",
        "py-tomli, when=^python@:3.10",
        "py-pyyaml, when=platform=linux",
        "py-tomli@2:, when=+toml",
    ];
    assert_eq!(dependencies(&draft), expected);
    assert_eq!(draft.text.matches("variant(").count(), 1, "{}", draft.text);
    assert!(draft.lacking.is_empty());

    let asked = python("py-a+qa", "requires = ['setuptools']", project, &[]);
    assert!(dependencies(&asked).contains(&"py-pytest, when=+qa".into()));
}

#[test]
fn a_compiled_python_package_gets_its_languages_tools_and_libraries() {
    let build =
        "requires = ['scikit-build-core', 'pybind11']\nbuild-backend = 'scikit_build_core.build'";
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(a CXX)\n\
        find_package(Python REQUIRED)\nfind_package(pybind11 REQUIRED)\nfind_package(GSL REQUIRED)";
    let draft = python("py-a", build, "", &[("CMakeLists.txt", lists)]);
    let expected = [
        "c, type=build",
        "cxx, type=build",
        "gsl",
        "cmake@3.20:, type=build",
        "py-scikit-build-core, type=build",
        "py-pybind11, type=build",
    ];
    let mut found = dependencies(&draft);
    found[3..].sort_by_key(|it| !it.starts_with("cmake"));
    assert_eq!(found, expected);
}

#[test]
fn a_setup_script_gets_what_it_imports_and_bindings_come_from_their_library() {
    let script = "import numpy as np\nfrom Cython.Build import cythonize\n\
        setup(version='1', install_requires=['vtk>=9'], ext_modules=cythonize('a.pyx'))";
    let expected = [
        "c, type=build",
        "py-setuptools, type=build",
        "py-numpy, type=build",
        "py-cython, type=build",
        "vtk@9: +python",
    ];
    let draft = drafted("py-a", "", &[("setup.py", script)]);
    assert_eq!(dependencies(&draft), expected);
}

#[test]
fn what_spack_lacks_is_listed_and_not_written() {
    let project = "dependencies = ['Absent_One>=2', 'six>=99', \"old; python_version < '3.8'\"]";
    let draft = python("py-a", "requires = ['setuptools']", project, &[]);
    assert_eq!(
        dependencies(&draft),
        ["py-setuptools, type=build", "py-six"]
    );
    let lacking = draft.lacking.iter();
    let lacking = lacking.map(|it| (format!("{}{}", it.package, it.versions), it.has_recipe));
    let expected = [
        ("py-absent-one@2:".into(), false),
        ("py-six@99:".into(), true),
    ];
    assert_eq!(lacking.collect::<Vec<_>>(), expected);
    assert_eq!(
        draft.lacking[0].thing,
        Missing::PythonModule("absent-one".into())
    );
    let points = draft.open_points.join("\n");
    assert!(
        points.contains("py-six@99:, and Spack has no such version"),
        "{points}"
    );
}

#[test]
fn a_release_is_named_by_its_registry_unless_it_has_another_public_address() {
    let sdist: Texts = &[PKG_INFO, ("setup.py", "")];
    let on_cran = format!("{DESCRIPTION}Repository: CRAN\n");
    let on_bioc = format!("{DESCRIPTION}git_url: x\nbiocViews: Software\n");
    let elsewhere = format!("{DESCRIPTION}Repository: https://r.test\n");
    let hashed = format!("https://a.test/packages/ab/cd/{}/FILE", "e".repeat(60));
    let (pypi, cran) = (
        "pypi = \"Sea.Level/sea_level-2.9.post1.tar.gz\"",
        "cran = \"sea.Level\"",
    );
    let cases: &[(Texts, &str, &str)] = &[
        (sdist, &hashed, pypi),
        (
            sdist,
            "https://a.test/packages/source/s/sea-level/FILE",
            "pypi = \"sea-level/sea_level-",
        ),
        (sdist, "file:///FILE", pypi),
        (sdist, "http://127.0.0.1:8000/FILE", pypi),
        (sdist, "", pypi),
        (sdist, "https://a.test/FILE", "url=\"https://a.test/"),
        (sdist, "file:///v2.9.post1.tar.gz", "url=\"file:"),
        (
            &[("DESCRIPTION", &on_cran)],
            "https://a.test/src/contrib/Archive/sea.Level/FILE",
            cran,
        ),
        (
            &[("DESCRIPTION", &on_cran)],
            "file:///r-cran-sea.level_3.0.5.orig.tar.gz",
            cran,
        ),
        (&[("DESCRIPTION", &on_cran)], "", cran),
        (
            &[("DESCRIPTION", DESCRIPTION)],
            "http://localhost/FILE",
            cran,
        ),
        (
            &[("DESCRIPTION", DESCRIPTION)],
            "https://a.test/FILE",
            "url=\"https://a.test/",
        ),
        (
            &[("DESCRIPTION", &elsewhere)],
            "https://a.test/src/contrib/FILE",
            "url=\"https://a.test/",
        ),
        (
            &[("DESCRIPTION", &on_bioc)],
            "https://a.test/FILE",
            "bioc = \"sea.Level\"",
        ),
    ];
    for (texts, url, expected) in cases {
        let (spec, file) = match texts[0].0 {
            "PKG-INFO" => ("py-sea-level", "sea_level-2.9.post1.tar.gz"),
            _ => ("r-sea-level@3.0-5", "sea.Level_3.0-5.tar.gz"),
        };
        let text = drafted(spec, &url.replace("FILE", file), texts).text;
        assert!(text.contains(expected), "{url}: {text}");
        let is_named = text.contains("pypi =") || text.contains("cran =");
        assert_ne!(text.contains("url"), is_named, "{url}: {text}");
        assert!(!text.contains("import os"), "{text}");
    }
}

#[test]
fn a_release_that_the_registry_lacks_gets_the_draft_of_any_other_address() {
    let plain = (
        "PKG-INFO",
        "Name: a\nVersion: 1.0\nHome-page: https://a.test",
    );
    let cases: &[(&str, &str, Texts, &str)] = &[
        ("py-a", "a-1.0.tar.gz", &[plain, ("setup.py", "")], "pypi"),
        (
            "r-sea-level",
            "sea.Level_3.0-5.tar.gz",
            &[("DESCRIPTION", DESCRIPTION)],
            "cran",
        ),
    ];
    for (spec, file, texts, key) in cases {
        let url = format!("https://a.test/{file}");
        let named = drafted(spec, &format!("file:///{file}"), texts).text;
        let expected = drafted(spec, &url, texts).text;
        assert_eq!(address::without_registry(&expected, &url), None);
        assert_eq!(
            address::without_registry(&named, &url),
            Some((expected, (*key).into()))
        );
    }
}

#[test]
fn an_r_package_is_one_although_it_has_a_configure_script() {
    let description = format!(
        "{DESCRIPTION}Title: Measure the \"Sea\"\nDescription: Reads gauges,\n    and more.\n\
         License: GPL (>= 2)\nDepends: R (>= 3.5.0), methods\n\
         Imports: Rcpp (>= 0.12), data.table, nlme (>= 3.1-64), absent\nLinkingTo: Rcpp (>= 1.0.1)\n\
         SystemRequirements: C++17, GNU make, libxml2: libxml2-dev (deb), libxml2-devel (rpm),\n \
         GNU GSL (>= 2), libcurl (optional)\n"
    );
    let texts = [
        ("DESCRIPTION", description.as_str()),
        ("configure", ""),
        ("src/lib/a.cpp", ""),
    ];
    let draft = drafted("sea", "", &texts);
    let expected = [
        "c, type=build",
        "cxx, type=build",
        "libxml2",
        "gsl",
        "r@3.5:",
        "r-rcpp@1.0.1:",
        "r-data-table",
        "r-nlme@3.1-64:",
    ];
    assert_eq!(dependencies(&draft), expected);
    let head = "(RPackage):\n    \"\"\"Measure the 'Sea'.\n\n    Reads gauges, and more.\"\"\"\n";
    assert!(draft.text.contains(head), "{}", draft.text);
    assert_eq!(draft.lacking[0].thing, Missing::RPackage("absent".into()));
    assert!(draft.open_points.iter().any(|it| it.contains("libcurl")));
}

#[test]
fn a_perl_distribution_gets_its_modules_distributions() {
    let meta = r#"{"name": "Sea-Level", "version": "v1.2.3", "license": ["perl_5"],
        "resources": {"repository": {"url": "https://sea.invalid/level.git"}},
        "prereqs": {"test": {"requires": {"Test::Fatal": 0, "Test::More": 0, "Moo": 0}},
        "runtime": {"requires": {"perl": "5.010", "Carp": 0, "Moo": "2.0", "Moo::Role": 0,
        "DateTime::Duration": "9", "DateTime::Format::Sea": 0}}}}"#;
    let texts = [
        ("META.json", meta),
        ("Build.PL", "use Module::Build;"),
        ("Makefile", ""),
    ];
    let draft = drafted("sea", "https://a.test/Sea-Level-v1.2.3.tar.gz", &texts);
    let expected = [
        "perl@5.10:",
        "perl-module-build, type=build",
        "perl-datetime",
        "perl-moo@2:",
        "perl-test-fatal, type=test",
    ];
    assert_eq!(dependencies(&draft), expected);
    assert!(
        draft
            .text
            .contains("homepage = \"https://sea.invalid/level\"")
    );
    assert!(draft.text.contains(" \"1.2.3\","), "{}", draft.text);
    let lacking: Vec<_> = draft.lacking.iter().map(|it| &it.package).collect();
    assert_eq!(lacking, ["perl-datetime-format-sea"]);
}

#[test]
fn a_perl_distribution_without_a_meta_file_is_read_from_its_scripts() {
    let module = "our $VERSION = '0.10';\n=head1 NAME\n\nSea::Level - gauge the sea\n\n\
        You may use it under the same terms\nas Perl itself.";
    for (script, expected) in [
        (
            "WriteMakefile(NAME => 'Sea::Level', LIBS => ['-lexpat -lws2_32'],\n\
             PREREQ_PM => {version => 0, 'Moo' => '1.5', # DateTime => 0\n}, TEST_REQUIRES => {DateTime => 0});",
            &["c, type=build", "expat", "perl-moo@1.5:"][..],
        ),
        (
            "use inc::Module::Install;\nname 'Sea-Level';\nrequires 'Moo';\n  requires 'DateTime';",
            &["c, type=build", "perl-moo"],
        ),
    ] {
        let texts = [
            ("Makefile.PL", script),
            ("lib/Sea/Level.pm", module),
            ("Level.xs", ""),
        ];
        let draft = drafted("perl-sea-level", "", &texts);
        assert_eq!(dependencies(&draft), expected);
        for line in [
            "\"\"\"gauge the sea.",
            "version(\"0.10\")",
            "Artistic-1.0-Perl",
        ] {
            assert!(draft.text.contains(line), "{}", draft.text);
        }
        assert_eq!(
            draft.text.contains("PERL_USE_UNSAFE_INC"),
            script.contains("inc::")
        );
    }
}
