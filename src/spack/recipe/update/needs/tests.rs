//! Made-up releases against made-up recipes. A case is the recipe's body as a diff.

use std::fmt::Write;

use super::*;
use crate::files;
use crate::spack::recipe::repository::Repository;

/// Each package of the catalog, with its versions.
const PACKAGES: &str = "python 3.13.1 3.10.2,py-setuptools 80.1 69.0 60.0,py-wheel 0.45,py-pip 25.0,\
    py-flit-core 3.12 3.9,py-six 1.17,py-numpy 2.2 1.26.4 1.24.0,py-tomli 2.0,py-colorama 0.4,\
    py-pyyaml 6.0 5.4,py-pillow 11.0,py-cython 3.1 0.29.36,r 4.5.0,r-data-table 1.17.0,r-mass 7.3-65,\
    r-rcpp 1.1.0,perl 5.42.0,perl-uri 5.3 5.25,perl-http-message 7.00,perl-module-build 0.4234,\
    cmake 3.31 3.10,meson 1.7,rust 1.86.0 1.70.0,gsl 2.8 2.5,hdf5 1.14,freetype 2.13,libpng 1.6,c 0";

type Texts<'a> = &'a [(&'a str, &'a str)];

struct Site {
    dir: tempfile::TempDir,
    repository: Repository,
}

impl Site {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let repository = Repository::empty_in(dir.path());
        let write = |name, body: &str| {
            files::write(
                &repository.recipe(name),
                format!("class A(Package):\n{body}"),
            )
            .unwrap();
        };
        for (name, versions) in PACKAGES.split(',').filter_map(|it| it.split_once(' ')) {
            let lines = versions
                .split(' ')
                .map(|it| format!("    version('{it}')\n"));
            write(name, &lines.collect::<Vec<_>>().concat());
        }
        write("pkgconf", "    provides('pkgconfig')\n");
        write(
            "py-old",
            "    version('1.0')\n    version('2.0', deprecated=True)\n    version('main', branch='main')\n",
        );
        write(
            "py-fsspec",
            "    version('1.0')\n    variant('http', default=False)\n",
        );
        write(
            "py-stars",
            "    pypi = 'astro-stars/astro-stars-1.tar.gz'\n    version('1.0')\n",
        );
        Self { dir, repository }
    }

    fn tree(&self, name: &str, texts: Texts) -> Tree {
        let root = self.dir.path().join(name);
        files::fresh_dir(&root).unwrap();
        for (name, text) in texts {
            files::write(&root.join(name), text).unwrap();
        }
        Tree::open(&root)
    }

    /// Adds version 2.0. An empty `old` is a release that could not be had.
    fn revise(&self, text: &str, old: Texts, new: Texts) -> Needs {
        let trees = [self.tree("old", old), self.tree("new", new)];
        let release = |version, at: usize| Release {
            version,
            tree: &trees[at],
        };
        revise(&Subject {
            package: "subject",
            text,
            new: release("2.0", 1),
            old: (!old.is_empty()).then(|| release("1.4", 0)),
            catalog: &Catalog(std::slice::from_ref(&self.repository)),
        })
    }

    /// Asserts that the lines marked `-` become those marked `+`, and that a second look changes
    /// nothing more.
    #[track_caller]
    fn check(&self, class: &str, old: Texts, new: Texts, diff: &str) -> Needs {
        let side = |other: char| {
            let mut text =
                format!("class Subject({class}):\n    version(\"2.0\")\n    version(\"1.4\")\n\n");
            for line in diff
                .lines()
                .map(str::trim_start)
                .filter(|it| !it.is_empty())
            {
                if !line.starts_with(other) {
                    writeln!(text, "{}", format!("   {}", &line[1..]).trim_end()).unwrap();
                }
            }
            text
        };
        let needs = self.revise(&side('+'), old, new);
        assert!(
            needs.text == side('-'),
            "{}\n{:#?}",
            needs.text,
            needs.open_points
        );
        assert_eq!(self.revise(&needs.text, old, new).text, needs.text);
        needs
    }

    /// The same for Python projects, each given as its build's and its own requirements.
    #[track_caller]
    fn python(&self, old: Option<(&str, &str)>, new: (&str, &str), diff: &str) -> Needs {
        let (old, new) = (old.map(pyproject), pyproject(new));
        let old: Vec<_> = old
            .iter()
            .map(|it| ("pyproject.toml", it.as_str()))
            .collect();
        self.check("PythonPackage", &old, &[("pyproject.toml", &new)], diff)
    }
}

/// Each list has ` | ` between its items. `python>=3` is a range of Pythons, and `x: a` an extra's.
fn pyproject((build, own): (&str, &str)) -> String {
    let build: Vec<_> = build.split(" | ").collect();
    let backend = build[0].split(['<', '>', '=']).next().unwrap();
    let mut text = format!(
        "[build-system]\nrequires = {build:?}\nbuild-backend = '{backend}.api'\n[project]\n"
    );
    let mut required = Vec::new();
    for item in own.split(" | ").filter(|it| !it.is_empty()) {
        match (item.strip_prefix("python"), item.split_once(": ")) {
            (Some(range), _) => writeln!(text, "requires-python = '{range}'").unwrap(),
            (_, Some((extra, item))) => {
                writeln!(text, "optional-dependencies.{extra} = [{item:?}]").unwrap();
            }
            _ => required.push(item),
        }
    }
    text + &format!("dependencies = {required:?}\n")
}

fn kinds(needs: &Needs) -> Vec<Kind> {
    needs.changes.iter().map(|it| it.kind).collect()
}

#[test]
fn new_tightened_and_dropped_dependencies_are_written_beside_their_siblings() {
    let site = Site::new();
    let new = (
        "setuptools>=69 | wheel",
        "python>=3.10,<4 | numpy>=1.26.0 | tomli; python_version<'3.11' | colorama; os_name=='nt' | test: pyyaml",
    );
    for old in [Some(("setuptools", "numpy>=1.24 | six")), None] {
        let needs = site.python(
            old,
            new,
            r#"
            + depends_on("python@3.10:3", type=("build", "run"), when="@2:")
            | depends_on("python@3.8:", type=("build", "run"), when="@1:")
            + depends_on("py-setuptools@69:", type="build", when="@2:")
            | depends_on("py-setuptools", type="build")
            | depends_on("zlib-api")
            |
            | with default_args(type=("build", "run")):
            -     depends_on("py-six@1.9:")
            +     depends_on("py-six@1.9:", when="@:1")
            +     depends_on("py-numpy@1.26:", when="@2:")
            |     # See https://subject.invalid/1
            |     depends_on("py-numpy@1.24:", when="@1.2:")
            |     depends_on("py-numpy")
            +     depends_on("py-tomli", when="@2: ^python@:3.10")"#,
        );
        let expected = [
            Kind::DroppedDependency,
            Kind::Bounds,
            Kind::Bounds,
            Kind::NewDependency,
            Kind::Bounds,
        ];
        assert_eq!(kinds(&needs), expected);
        let Change {
            written, why, file, ..
        } = &needs.changes[2];
        assert_eq!(written, r#"depends_on("py-numpy@1.26:", when="@2:")"#);
        assert_eq!(
            (&**why, file.as_deref()),
            ("2.0 needs py-numpy@1.26:", Some("pyproject.toml"))
        );
        assert!(
            needs.open_points.is_empty() && needs.prerequisites.is_empty(),
            "{needs:?}"
        );
    }
}

#[test]
fn what_the_recipe_implies_is_not_said_again() {
    let new = (
        "setuptools>=60.0 | wheel | pip",
        "python>=3.9,<4 | numpy>=1.24,!=1.25.0 | six; python_version<'3.9' | Pillow | tomli | argparse",
    );
    let needs = Site::new().python(
        None,
        new,
        r#"
        | depends_on("python@3.9:", type=("build", "link", "run"))
        | depends_on("py-setuptools@61:", type="build")
        | depends_on("py-numpy@1.24.0:", when="^python@:3.11", type=("build", "run"))
        | depends_on("py-numpy@1.26:", when="^python@3.12:", type=("build", "run"))
        | depends_on("pil", type=("build", "run"))
        | depends_on("py-tomli", when="platform=linux", type=("build", "run"))
        | depends_on("py-colorama", when="platform=windows", type=("build", "run"))"#,
    );
    assert!(
        needs.changes.is_empty() && needs.open_points.is_empty(),
        "{needs:?}"
    );
}

#[test]
fn a_changed_backend_replaces_the_old_one() {
    for old in [Some(("setuptools", "")), None] {
        let needs = Site::new().python(
            old,
            ("flit_core>=3.11,<4", ""),
            r#"
            - depends_on("py-setuptools", type="build")
            + depends_on("py-flit-core@3.11:3", type="build", when="@2:")
            + depends_on("py-setuptools", type="build", when="@:1")"#,
        );
        assert_eq!(kinds(&needs), [Kind::Backend; 2]);
    }
}

#[test]
fn what_a_backend_asks_for_in_its_own_table_counts() {
    let text = pyproject(("flit_core", "test: setuptools"))
        + "[tool.hatch.build.hooks.a]\ndependencies = ['six>=1.17']\n\
           [tool.maturin]\nmanifest-path = 'rust/a/Cargo.toml'";
    let new = [
        ("pyproject.toml", text.as_str()),
        ("rust/a/Cargo.toml", "[package]\nedition = '2021'"),
        (
            "rust/Cargo.toml",
            "[workspace.package]\nrust-version = '1.85'",
        ),
    ];
    let diff = r#"
        | with default_args(type="build"):
        +     depends_on("rust@1.85:", when="@2:")
        |     depends_on("rust")
        |     depends_on("py-flit-core")
        +     depends_on("py-six@1.17:", when="@2:")
        |     depends_on("py-six")
        -     depends_on("py-setuptools")
        +     depends_on("py-setuptools", when="@:1")"#;
    let needs = Site::new().check("PythonPackage", &[], &new, diff);
    assert_eq!(needs.changes[1].file.as_deref(), Some("rust/Cargo.toml"));
}

#[test]
fn a_lifted_ceiling_ends_and_the_rest_of_its_line_lives_on() {
    for old in [Some(("setuptools", "numpy>=1.24,<2 | pyyaml==5.4")), None] {
        Site::new().python(
            old,
            ("setuptools", "numpy>=1.24 | pyyaml==6.0"),
            r#"
            | depends_on("py-setuptools", type="build")
            - depends_on("py-numpy@1.24:1+blas", when="@1.2:", type=("build", "link", "run"))
            + depends_on("py-numpy@1.24: +blas", when="@2:", type=("build", "link", "run"))
            + depends_on("py-numpy@1.24:1+blas", when="@1.2:1", type=("build", "link", "run"))
            | depends_on("py-pyyaml@5.3", when="@1.0", type=("build", "run"))
            | depends_on("py-pyyaml@5.4", when="@1.4", type=("build", "run"))
            + depends_on("py-pyyaml@6.0", when="@2:", type=("build", "run"))"#,
        );
    }
}

#[test]
fn what_a_packager_added_stays_unless_the_release_cannot_have_it() {
    let site = Site::new();
    let kept = r#"
        | depends_on("py-setuptools@:69", type="build")
        | # The tests of the build import it.
        | depends_on("py-six", type=("build", "run"))
        | depends_on("hdf5")"#;
    let needs = site.python(Some(("setuptools", "")), ("setuptools", ""), kept);
    assert_eq!(needs.open_points, [""; 0]);
    let points = site.python(None, ("setuptools", ""), kept).open_points;
    assert!(
        points[0].contains("holds 2.0 to py-setuptools@:69")
            && points[1].contains("py-six, which is kept")
    );

    site.python(
        Some(("setuptools", "")),
        ("setuptools>=77", ""),
        r#"
        - depends_on("py-setuptools@:69", type="build")
        + depends_on("py-setuptools@77:", type="build", when="@2:")
        + depends_on("py-setuptools@:69", type="build", when="@:1")"#,
    );

    let line = r#"| depends_on("py-pyyaml", type=("build", "run"))
        | depends_on("py-setuptools", type="build")"#;
    for (setup, module, expected) in [
        ("setup()", "try:\n    import yaml\n", "a.py uses it"),
        (
            "setup(install_requires=read())",
            "",
            "not all that it requires could be read",
        ),
    ] {
        let needs = site.check(
            "PythonPackage",
            &[],
            &[("setup.py", setup), ("a.py", module)],
            line,
        );
        assert!(needs.open_points.concat().contains(expected), "{needs:?}");
    }
}

#[test]
fn extras_count_where_they_are_variants() {
    let old = ("setuptools", "yaml: pyyaml | fast: cython");
    let new = (
        "setuptools",
        "fsspec[http] | astro-stars | yaml: pyyaml>=6 | fast: numpy | docs: six",
    );
    Site::new().python(
        Some(old),
        new,
        r#"
        | variant("yaml", default=False)
        | variant("fast", default=False)
        | depends_on("py-setuptools", type="build")
        + depends_on("py-fsspec+http", when="@2:", type=("build", "run"))
        + depends_on("py-stars", when="@2:", type=("build", "run"))
        - depends_on("py-cython", when="+fast", type=("build", "run"))
        + depends_on("py-cython", when="@:1 +fast", type=("build", "run"))
        + depends_on("py-numpy", when="@2: +fast", type=("build", "run"))
        | with when("+yaml"):
        +     depends_on("py-pyyaml@6:", when="@2:", type=("build", "run"))
        |     depends_on("py-pyyaml", type=("build", "run"))"#,
    );
}

#[test]
fn a_maintenance_release_is_bounded_on_both_sides() {
    let (old, new) = (
        ("setuptools", "six | numpy<2"),
        ("setuptools", "tomli | numpy<3"),
    );
    Site::new().python(
        Some(old),
        new,
        r#"
        | version("2.1")
        | depends_on("py-setuptools", type="build")
        - depends_on("py-six", type=("build", "run"))
        - depends_on("py-numpy@:1", type=("build", "run"))
        + depends_on("py-six", type=("build", "run"), when="@:1,2.1:")
        + depends_on("py-numpy@:2", type=("build", "run"), when="@2:2.0")
        + depends_on("py-numpy@:1", type=("build", "run"), when="@:1,2.1:")
        + depends_on("py-tomli", type=("build", "run"), when="@2:2.0")"#,
    );
}

#[test]
fn what_spack_lacks_comes_first_or_is_an_open_point() {
    let new = (
        "setuptools==75.0",
        "old>=2 | Absent_One>=3 | yaml: pyyaml>=7",
    );
    let needs = Site::new().python(
        Some(("setuptools", "")),
        new,
        r#"
        | variant("yaml", default=False)
        + depends_on("py-setuptools@75:", when="@2:", type="build")
        | depends_on("py-setuptools", type="build")
        + depends_on("py-old@2:", when="@2:", type=("build", "run"))
        | depends_on("py-pyyaml", when="+yaml", type=("build", "run"))"#,
    );
    let first = needs
        .prerequisites
        .iter()
        .map(|it| (&*it.package, &*it.versions, it.has_recipe));
    assert_eq!(
        first.collect::<Vec<_>>(),
        [("py-old", "2:", true), ("py-absent-one", "3:", false)]
    );
    let points = needs.open_points;
    assert!(
        points[0].contains("py-pyyaml@7: with +yaml")
            && points[1].contains("later versions are let in")
    );
}

#[test]
fn r_and_perl_packages_are_compared_by_their_own_metadata() {
    let site = Site::new();
    let old = [("DESCRIPTION", "Package: a\nImports: MASS\nLicense: GPL-2")];
    let text = "Package: a\nDepends: R (>= 4.1.0), stats\nImports: data.table (>= 1.15-2)\nLinkingTo: Rcpp\n\
        Suggests: MASS\nLicense: MIT + file LICENSE\nSystemRequirements: libxml2";
    let needs = site.check(
        "RPackage",
        &old,
        &[("DESCRIPTION", text), ("src/a.cpp", "")],
        r#"
        - license("GPL-2.0-only")
        + license("MIT", when="@2:")
        + license("GPL-2.0-only", when="@:1")
        |
        + depends_on("cxx", when="@2:", type="build")
        +
        | with default_args(type=("build", "run")):
        +     depends_on("r@4.1:", when="@2:")
        |     depends_on("r@3.5:")
        +     depends_on("r-data-table@1.15-2:", when="@2:")
        +     depends_on("r-rcpp", when="@2:")
        -     depends_on("r-mass")
        +     depends_on("r-mass", when="@:1")"#,
    );
    assert_eq!(
        needs.open_points,
        ["SystemRequirements has changed to \"libxml2\""]
    );

    let meta = r#"{"prereqs": {"configure": {"requires": {"ExtUtils::MakeMaker": 0, "Module::Build": "0.42"}},
        "runtime": {"requires": {"perl": "5.014", "strict": 0, "HTTP::Request": 6, "URI": "5.28", "URI::Odd": 0}},
        "test": {"requires": {"Test::Absent": 0}}}}"#;
    let needs = site.check(
        "PerlPackage",
        &[],
        &[("META.json", meta)],
        r#"
        + depends_on("perl@5.14:", when="@2:", type=("build", "link", "run", "test"))
        | depends_on("perl@5.8.1:", type=("build", "link", "run", "test"))
        + depends_on("perl-uri@5.3:", when="@2:", type=("build", "run", "test"))
        | depends_on("perl-uri", type=("build", "run", "test"))
        + depends_on("perl-http-message@6:", when="@2:", type=("build", "run"))
        + depends_on("perl-module-build@0.42:", when="@2:", type="build")"#,
    );
    assert!(
        needs.prerequisites.is_empty() && needs.open_points[0].contains("URI::Odd"),
        "{needs:?}"
    );
}

#[test]
fn build_files_give_floors_and_required_libraries_only() {
    let site = Site::new();
    let old = "cmake_minimum_required(VERSION 3.10)\nproject(a C)\nfind_package(GSL REQUIRED)\nfind_package(HDF5)";
    let new = "cmake_minimum_required(VERSION 3.20)\nproject(a C)\nfind_package(HDF5 1.12)\nfind_package(Threads REQUIRED)\n\
        pkg_check_modules(X REQUIRED freetype2>=23.0.17)\nfind_package(PNG)\nfind_package(Absent REQUIRED)";
    let needs = site.check(
        "CMakePackage",
        &[("CMakeLists.txt", old)],
        &[("CMakeLists.txt", new)],
        r#"
        | depends_on("c", type="build")
        + depends_on("cmake@3.20:", when="@2:", type="build")
        | depends_on("cmake@3.10:", type="build")
        + depends_on("pkgconfig", when="@2:", type="build")
        | depends_on("zlib-api")
        + depends_on("freetype", when="@2:")
        - depends_on("gsl")
        + depends_on("gsl", when="@:1")
        + depends_on("hdf5@1.12:", when="@2: +io")
        | depends_on("hdf5", when="+io")"#,
    );
    let points = needs.open_points;
    assert!(
        points[0].contains("may use the CMake package PNG") && points[1].contains("Absent"),
        "{points:?}"
    );

    let both = [
        ("meson.build", "project('a', meson_version: '>=1.1')"),
        ("CMakeLists.txt", new),
    ];
    site.check(
        "MesonPackage, CMakePackage",
        &both,
        &both,
        r#"
        | build_system("meson", "cmake")
        + depends_on("cmake@3.20:", when="@2: build_system=cmake", type="build")
        | depends_on("cmake", when="build_system=cmake", type="build")"#,
    );
    site.check(
        "CargoPackage",
        &[],
        &[("Cargo.toml", "[package]\nrust-version = '1.85'")],
        r#"
        + depends_on("rust@1.85:", when="@2:", type="build")
        | depends_on("rust@1.70:", type="build")"#,
    );
    let needs = site.check("AutotoolsPackage", &[], &both, r#"| depends_on("gsl")"#);
    assert!(needs.open_points[0].ends_with("it seems to build with CMake"));
}

#[test]
fn what_only_an_option_or_a_platform_needs_is_not_added() {
    let site = Site::new();
    for (class, file, old, more) in [
        (
            "CMakePackage",
            "CMakeLists.txt",
            "project(a C)\n",
            "option(F \"\" OFF)\nif(F)\nenable_language(Fortran)\nendif()",
        ),
        (
            "MesonPackage",
            "meson.build",
            "project('a', 'c')\n",
            "add_languages('fortran', required: false)\nif windows\nadd_languages('cpp')\nendif",
        ),
        (
            "AutotoolsPackage",
            "configure.ac",
            "AC_PROG_CC\n",
            "AC_ARG_WITH([gsl], [--with-gsl  x])\nif x; then\nAC_PROG_FC\nPKG_CHECK_MODULES(P, libpng)\nfi",
        ),
    ] {
        let (new, script) = (format!("{old}{more}"), ("configure", ""));
        let same = "| variant(\"gsl\", default=False)\n| depends_on(\"c\", type=\"build\")";
        site.check(class, &[(file, old), script], &[(file, &new), script], same);
    }
}

#[test]
fn a_dependency_that_is_left_in_a_comment_or_as_a_suggestion_is_dropped() {
    let site = Site::new();
    site.check(
        "CMakePackage",
        &[("CMakeLists.txt", "find_package(GSL REQUIRED)")],
        &[("CMakeLists.txt", "# find_package(GSL REQUIRED)")],
        r#"
        - depends_on("gsl")
        + depends_on("gsl", when="@:1")"#,
    );
    let needs = site.check(
        "RPackage",
        &[],
        &[("DESCRIPTION", "Package: a\nSuggests: MASS\nLicense: GPL-3")],
        r#"
        | license("GPL-2.0-only")
        - depends_on("r-mass", type=("build", "run"))
        + depends_on("r-mass", type=("build", "run"), when="@:1")"#,
    );
    assert!(needs.open_points[0].contains("has the licence GPL-3.0-only"));
}

#[test]
fn a_perl_floor_that_only_looks_met_comes_first() {
    let new = [("META.yml", "requires:\n  Module::Build: '0.5'\n")];
    let needs = Site::new().revise("class A(PerlPackage):\n    version('1.4')\n", &[], &new);
    assert_eq!(needs.prerequisites[0].versions, "0.5000:");
}

#[test]
fn a_recipe_of_no_build_system_hears_that_the_needs_have_changed() {
    let site = Site::new();
    let [old, new] = ["six", "tomli"].map(|it| pyproject(("setuptools", it)));
    let [old, new] = [&old, &new].map(|it| [("pyproject.toml", it.as_str())]);
    let points = |old: Texts| site.check("Package", old, &new, "").open_points;
    assert!(points(&old)[0].starts_with("what pyproject.toml asks for has changed"));
    assert_eq!(points(&new), [""; 0]);
}

#[test]
fn a_licence_changes_only_if_the_release_changed_it() {
    let site = Site::new();
    let changed = r#"
        - license("MIT", checked_by="someone")
        + license("MIT OR AFL-2.1", when="@2:")
        + license("MIT", checked_by="someone", when="@:1")"#;
    let same = r#"| license("MIT", checked_by="someone")"#;
    for (old, new, diff) in [
        ("MIT License", "MIT OR AFL-2.1", changed),
        ("", "MIT OR AFL-2.1", changed),
        ("ISC", "ISC", same),
        ("", "MIT License", same),
        ("MIT", "Ask me\"); boom(\"", same),
    ] {
        let [before, after] = [old, new].map(|it| format!("Name: a\nLicense: {it}"));
        let before = [("a-1.dist-info/METADATA", before.as_str())];
        let before = &before[..usize::from(!old.is_empty())];
        site.check(
            "PythonPackage",
            before,
            &[("a-2.dist-info/METADATA", &after)],
            diff,
        );
    }
}

#[test]
fn the_recipes_layout_and_line_endings_are_kept() {
    let text = "class A(PythonPackage):\r\n    version('1.4')\r\n    with when('+plot'):\r\n        \
        depends_on(\"py-numpy@1.24:1\", type=(\"build\", \"run\"))  # since the arrays changed shape\r\n    \
        depends_on(\"py-setuptools\", type=\"build\")";
    let [old, new] =
        ["numpy<2", "numpy"].map(|it| pyproject(("setuptools", &format!("plot: {it}"))));
    let text = text.replace("    with", "    variant('plot')\r\n    with");
    let needs = Site::new().revise(
        &text,
        &[("pyproject.toml", &old)],
        &[("pyproject.toml", &new)],
    );
    let expected = "depends_on(\"py-numpy\", type=(\"build\", \"run\"), when=\"@2:\")\r\n        depends_on(\r\n            \
        \"py-numpy@1.24:1\", type=(\"build\", \"run\"), when=\"@:1\"\r\n        )  # since";
    assert!(needs.text.contains(expected), "{}", needs.text);
}

proptest::proptest! {
    #![proptest_config(crate::seeded(24))]

    #[test]
    fn no_other_version_gains_or_loses_a_line(
        others in proptest::collection::btree_set(r"[12]\.[1-9]|2\.0\.1|2\.0rc1|2", 1..4),
        lines in proptest::collection::vec((r"py-(numpy|six)(@:1|@1\.24:1|@1\.17:)?", r"(@1:|@:2|@1\.4)?( \+x)?"), 1..4),
        old in r"(numpy<2|six|numpy==1\.24)?",
        new in r"numpy(>=2|<3)?|six; python_version<'3\.11'|tomli",
    ) {
        let mut text = "class A(PythonPackage):\n".to_owned();
        for version in &others {
            writeln!(text, "    version('{version}')").unwrap();
        }
        for (spec, when) in lines {
            writeln!(text, "    depends_on('{spec}', when='{when}', type='run')").unwrap();
        }
        let [old, new] = [old, new].map(|it| pyproject(("setuptools", &it)));
        let needs = Site::new().revise(&text, &[("pyproject.toml", &old)], &[("pyproject.toml", &new)]);
        let graph = |text: &str, version: &str| -> Vec<_> {
            let lines = Line::all(&Recipe::parse(text)).into_iter();
            let own = lines.filter(|it| it.applies_to(version));
            own.map(|it| (it.name, it.asks, it.kinds, it.when.terms, it.pythons)).collect()
        };
        assert_ne!(graph(&needs.text, "2.0"), graph(&text, "2.0"));
        for version in &others {
            assert_eq!(graph(&needs.text, version), graph(&text, version), "{}", needs.text);
        }
    }
}
