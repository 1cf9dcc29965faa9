//! Drafts of small made-up projects, against a repository of a few short recipes.

use std::path::Path;

use super::*;
use crate::diagnosis::Missing;
use crate::files;
use crate::spack::recipe::Recipe;

pub(super) const PROJECTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/drafts");

pub(super) struct Site {
    dir: tempfile::TempDir,
    pub repository: Repository,
}

impl Site {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let repository = Repository::empty_in(dir.path());
        let packages = "hdf5@1.14 gsl@2.8 libpng@1.6.47 boost@1 googletest@1 doxygen@1 python@3.13 \
            py-setuptools@80 py-numpy@2.2 py-tomli@2 py-pyyaml@6 py-colorama@1 zlib@zlib-api pkgconf@pkgconfig";
        for (name, version) in packages.split(' ').filter_map(|it| it.split_once('@')) {
            let text = format!(
                "class A(CMakePackage):\n    version(\"{version}\")\n    provides(\"{version}\")\n    \
                 variant(\"mpi\", default=True)\n    depends_on(\"{}\")\n",
                if name == "libpng" { "zlib-api" } else { "perl" }
            );
            files::write(&repository.recipe(name), text).unwrap();
        }
        Self { dir, repository }
    }

    pub fn draft(&self, source: &Path, spec: &str, url: &str) -> Result<Draft, String> {
        draft(&Subject {
            spec: &spec.parse().unwrap(),
            tree: &Tree::open(source),
            archive: (!url.is_empty()).then(|| (url, Digest::of(["archive"]))),
            repository: &self.repository,
            catalog: &Catalog(std::slice::from_ref(&self.repository)),
            expected: &[],
            distributions: &[],
        })
    }

    pub fn source(&self, texts: &[(&str, &str)]) -> std::path::PathBuf {
        let source = self.dir.path().join("source");
        files::fresh_dir(&source).unwrap();
        for (name, text) in texts {
            files::write(&source.join(name), text).unwrap();
        }
        source
    }
}

/// The tests with the real Spack lint and audit these same files.
#[test]
fn each_kind_of_project_gets_the_recipe_beside_it() {
    let site = Site::new();
    for (name, url, open) in [
        (
            "wave",
            "https://wave.invalid/wave-2.1.tar.gz",
            "provides the CMake package Absent",
        ),
        (
            "mesh",
            "https://github.com/made/up/archive/refs/tags/v2.1.zip",
            "asks for gsl@99:",
        ),
        (
            "knot",
            "https://knot.invalid/knot_2.1.orig.tar.xz",
            "whether later versions apply",
        ),
        ("sieve", "", "has no licence file"),
        (
            "py-tide",
            "https://tide.invalid/tide-2.1.tar.gz",
            "names no homepage",
        ),
    ] {
        let source = Path::new(PROJECTS).join(name);
        let draft = site.draft(&source, &format!("{name}@2.1"), url).unwrap();
        let expected = source.with_extension("py");
        assert_eq!(draft.text, std::fs::read_to_string(expected).unwrap());
        let points = draft.open_points.join("\n");
        assert!(
            points.contains(open) && points.contains("no maintainer"),
            "{points}"
        );
    }
}

#[test]
fn the_spec_chooses_the_build_system_the_version_and_variants() {
    let site = Site::new();
    let source = site.source(&[
        ("CMakeLists.txt", "project(a C)"),
        ("meson.build", "project('a', 'c')"),
    ]);
    for (spec, url, expected) in [
        (
            "7-a@1.2",
            "https://a.invalid/a-1.2.3.tgz",
            "class _7A(CMakePackage)",
        ),
        (
            "a@1.2",
            "https://a.invalid/a-1.2.3.tgz",
            "version(\"1.2.3\"",
        ),
        ("a@1: ^zlib@3", "https://a.invalid/v4.tar.gz", "\"4\","),
        (
            "a@=1.2+shared",
            "",
            "define_from_variant(\"BUILD_SHARED_LIBS\", \"shared\")",
        ),
        ("a@main build_system=meson", "", "class A(MesonPackage)"),
        ("a", "", "put it in goal.spec"),
        ("a@1 build_system=autotools", "", "none of configure.ac"),
    ] {
        let outcome = site
            .draft(&source, spec, url)
            .map_or_else(|why| why, |it| it.text);
        assert!(outcome.contains(expected), "{spec}: {outcome}");
    }
}

#[test]
fn a_makefile_installs_by_its_prefix_or_else_by_what_it_links() {
    let site = Site::new();
    for (makefile, expected) in [
        (
            "install:\n\tcp a $(DESTDIR)${prefix}/bin",
            "[\"install\", f\"prefix={self.prefix}\"]",
        ),
        (
            "all: a a_test\na a_test: a.c\n\tcc -o $@ a.c\nb:\n\tcc -o b",
            "prefix.bin)\n        install(\"a\", prefix.bin)\n",
        ),
        (
            "liba.a: a.o\n\tar r $@ a.o",
            "install(\"a.h\", prefix.include)",
        ),
    ] {
        let source = site.source(&[("Makefile", makefile), ("a.c", ""), ("a.h", "")]);
        let text = site.draft(&source, "a@1", "").unwrap().text;
        assert!(
            text.contains(expected) && !text.contains("\"b\"") && !text.contains("a_test"),
            "{text}"
        );
    }
}

#[test]
fn build_files_are_read_as_their_tools_read_them() {
    let site = Site::new();
    let install = |commands| format!("a: a.c\n\tcc -o a a.c\ninstall:\n\t{commands}");
    let enable = |name, action| {
        format!("AC_ARG_ENABLE({name}, [--enable-{name}  use it], [], [{action}])\n")
    };
    for (file, text, expected, unexpected) in [
        (
            "CMakeLists.txt",
            "function(f)\nif(X)\nreturn()\nendif()\nendfunction()\nfind_package(GSL REQUIRED)\n\
             return()\nfind_package(HDF5 REQUIRED)".to_owned(),
            "depends_on(\"gsl\")",
            "hdf5",
        ),
        (
            "Makefile",
            install("cp a.h b.h /usr/local/include/a-1"),
            "[\"include/a-1/a.h\", \"include/a-1/b.h\"]",
            "prefix.include.a-1",
        ),
        (
            "Makefile",
            install("mkdir -p /usr/include/a\n\tcp a.h /usr/include/a\n\tcp a /usr/bin/b"),
            "[\"bin/b\", \"include/a/a.h\"]",
            "PythonPackage",
        ),
        (
            "configure.ac",
            enable("threads", "enable_threads=yes") + &enable("simd", "scalar=yes"),
            "variant(\"threads\", default=True",
            "simd",
        ),
        (
            "configure.ac",
            enable("tests", "enable_tests=yes"),
            "\"--enable-tests\" if self.run_tests else \"--disable-tests\"",
            "variant(",
        ),
        (
            "meson.build",
            "all = [dependency('gsl'), dependency('hdf5', required: false)]".into(),
            "depends_on(\"gsl\")",
            "hdf5",
        ),
        (
            "meson.build",
            "executable('a', dependencies: dependency('gsl'), link_with: library('b', install: true))".into(),
            "depends_on(\"gsl\")",
            "bin/a",
        ),
    ] {
        let source = site.source(&[(file, &text), ("pyproject.toml", "[tool.ruff]")]);
        let text = site.draft(&source, "a@1", "").unwrap().text;
        assert!(text.contains(expected) && !text.contains(unexpected), "{text}");
    }
}

/// Otherwise the benchmark that deletes their recipes would say little about other packages.
#[test]
fn no_table_names_a_package_of_the_benchmark() {
    let tables = [
        include_str!("../catalog/providers.tsv"),
        include_str!("../catalog/virtuals.tsv"),
    ];
    let packages = include_str!("../../../../tests/fixtures/real-packages.tsv");
    for (name, _) in packages.lines().filter_map(|row| row.split_once('@')) {
        let mut words = tables
            .iter()
            .flat_map(|it| it.split(['\t', '\n', ' ', ':']));
        assert!(words.all(|word| word != name), "{name}");
    }
}

#[test]
fn a_licence_is_named_only_if_it_is_clear() {
    let gpl = "GNU GENERAL PUBLIC LICENSE\n Version 2, June 1991";
    let boost = "Boost Software License - Version 1.0";
    let site = Site::new();
    for (texts, expected) in [
        (&[("LICENSE.md", boost)][..], Some("BSL-1.0")),
        (
            &[
                ("COPYING", gpl),
                ("a.c", "(at your option)\n * any later version"),
            ],
            Some("GPL-2.0-or-later"),
        ),
        (&[("COPYING", gpl), ("a.c", "")], None),
        (&[("COPYING", gpl), ("LICENSE", boost)], None),
        (&[("LICENSE", "Ask me first.")], None),
    ] {
        let survey = Survey {
            licence: Some("BSD".into()),
            ..Survey::default()
        };
        let found = licence(&Tree::open(&site.source(texts)), &survey);
        assert_eq!(found.ok().as_deref(), expected, "{texts:?}");
    }
}

#[test]
fn the_facts_hold_real_names_versions_variants_and_neighbours() {
    let site = Site::new();
    let facts = facts::gather(
        &"wave".parse().unwrap(),
        &Tree::open(&Path::new(PROJECTS).join("wave")),
        &Recipe::parse("class Wave(CMakePackage):\n    depends_on(\"hfd5\")\n"),
        &[&Missing::Header("gsl/gsl_sf.h".into())],
        &Catalog(std::slice::from_ref(&site.repository)),
    );
    for (text, expected) in [
        (
            &facts.project,
            "CMake package HDF5@1.10: if WAVE_WITH_HDF5 is on (in Spack: hdf5)",
        ),
        (
            &facts.project,
            "downloads during the build if WAVE_WITHOUT_TESTS is off",
        ),
        (&facts.dependencies, "gsl: versions 2.8; variants +mpi"),
        (
            &facts.dependencies,
            "hfd5: no recipe has this name; the nearest: hdf5",
        ),
        (&facts.dependencies, "zlib-api: virtual, provided by zlib"),
    ] {
        assert!(text.contains(expected), "{expected}: {text}");
    }
    assert!(facts.neighbours.starts_with("# The recipe of libpng\n"));
}

proptest::proptest! {
    #![proptest_config(crate::seeded(40))]

    #[test]
    fn a_damaged_build_file_still_gives_valid_python(at in 0..400_usize, junk in r#"["'\\()\[\]{}$#é\n a]{1,6}"#) {
        let site = Site::new();
        for file in ["wave/CMakeLists.txt", "mesh/meson.build", "knot/configure.ac", "sieve/Makefile", "py-tide/pyproject.toml"] {
            let mut text = std::fs::read_to_string(Path::new(PROJECTS).join(file)).unwrap();
            text.insert_str(at % text.len(), &junk);
            let source = site.source(&[(base_name(file), &text)]);
            let draft = site.draft(&source, "a@1", "").unwrap();
            assert_eq!(Recipe::parse(&draft.text).syntax_error, None, "{}", draft.text);
        }
    }
}
