//! Each kind of metadata, in the forms in which projects write it.

use super::*;
use crate::files;

type Texts<'a> = &'a [(&'a str, &'a str)];

fn tree(texts: Texts) -> (tempfile::TempDir, Tree) {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in texts {
        files::write(&dir.path().join(name), text).unwrap();
    }
    let tree = Tree::open(dir.path());
    (dir, tree)
}

fn survey(texts: Texts) -> Survey {
    Survey::of(&tree(texts).1, System::ALL).unwrap()
}

/// The tools and needs, as `name@versions`, then `!` if it is only for the build, and conditions.
fn needs(texts: Texts) -> String {
    let survey = survey(texts);
    let tools = (survey.tools.iter()).map(|(name, versions)| format!("{name}{versions}!"));
    let needs = survey.needs.iter().map(|need| {
        let name = serde_json::to_value(&need.thing).unwrap()["name"].take();
        let mut words = format!("{}{}", name.as_str().unwrap(), need.versions);
        words.extend((need.kind == Some("build")).then_some("!"));
        words.extend((!need.pythons.is_any()).then(|| format!("^{}", need.pythons)));
        words.extend(need.is_linux_only.then_some("^linux"));
        words.extend(match &need.gate {
            Gate::Option(name, _) => Some(format!("+{name}")),
            Gate::Maybe => Some("?".into()),
            _ => None,
        });
        words
    });
    let unread = survey.unread.iter().map(|_| "...".to_owned());
    (tools.chain(needs).chain(unread).collect::<Vec<_>>()).join(" ")
}

#[test]
fn markers_are_settled_for_linux_and_translated_for_python() {
    for (requirement, expected) in [
        ("A_b[x] (>=1.0, <2)", "a-b@1"),
        ("a; python_version < '3.11'", "a^@:3.10"),
        ("a; python_version <= '3.11'", "a^@:3.11"),
        ("a; python_version > '3.11'", "a^@3.12:"),
        ("a; python_version == '3.9'", "a^@3.9"),
        (
            "a; python_version >= '3.9' and python_full_version < '3.11.3'",
            "a^@3.9:3.11.2",
        ),
        (
            "a; python_version < '3.9' or sys_platform == 'win32'",
            "a^@:3.8",
        ),
        (
            "a; sys_platform != 'win32' and implementation_name != 'pypy'",
            "a",
        ),
        ("a; platform_system == 'Linux'", "a^linux"),
        ("a; platform_machine == 'x86_64'", "a?"),
        ("a; os_name == 'nt'", ""),
        ("a; sys_platform == 'darwin'", ""),
        ("a @ https://a.invalid/a.zip", "a"),
        ("a >=> 1", "..."),
    ] {
        let text = format!(
            "[build-system]\nrequires = []\nbuild-backend = 'own'\n[project]\ndependencies = [\"{requirement}\"]"
        );
        assert_eq!(
            needs(&[("pyproject.toml", &text)]),
            expected,
            "{requirement}"
        );
    }
}

#[test]
fn a_python_project_is_read_from_whichever_file_has_its_needs() {
    let computed = ("setup.py", "setup(install_requires=read())");
    let cases: &[(Texts, &str)] = &[
        (&[computed], "setuptools! ..."),
        (&[computed, ("requirements.txt", "a")], "setuptools! ..."),
        (
            &[
                (
                    "setup.py",
                    "setup(install_requires=read('requirements.txt'))",
                ),
                ("requirements.txt", "-r more.txt\na>=2"),
            ],
            "setuptools! a@2: ...",
        ),
        (
            &[
                ("setup.py", "setup()"),
                ("setup.cfg", "[options]  # all\ninstall_requires = a"),
            ],
            "setuptools! a",
        ),
        (
            &[("setup.py", "from setuptools import setup\nsetup(name='p')")],
            "setuptools!",
        ),
        (
            &[(
                "setup.py",
                "BASE = ['a>=1',\n  # 'no',\n]\nargs = dict(python_requires='>=3.8', setup_requires=['cython'])\n\
                 setuptools.setup(install_requires=BASE + ['b'], extras_require={'x': ['c'], \
                 ':python_version<\"3.9\"': 'd'}, **args)",
            )],
            "python@3.8: setuptools! cython! a@1: b d^@:3.8 c+x",
        ),
        (
            &[(
                "setup.py",
                "r = ['a']\nif windows:\n    r.append('b')\nsetup(install_requires=r)",
            )],
            "setuptools! a ...",
        ),
        (
            &[
                ("setup.py", "setup()"),
                (
                    "setup.cfg",
                    "\u{feff}[options]\r\npython_requires = >=3.7\r\ninstall_requires =\r\n    a>=2  # why\r\n\r\n\
                     # b\r\n    c\r\n[options.extras_require]\r\nx = d",
                ),
            ],
            "python@3.7: setuptools! a@2: c d+x",
        ),
        (
            &[
                computed,
                (
                    "PKG-INFO",
                    "Name: p\nRequires-Python: >=3.9\nLicense: A\n        \n        B\nRequires-Dist: a<2\n\
                     Requires-Dist: b; extra == \"x\"\nRequires-Dist: p[x]; extra == 'all'\n\nRequires-Dist: prose",
                ),
            ],
            "python@3.9: setuptools! a@:1 b+x b+all",
        ),
        (
            &[computed, ("PKG-INFO", "Metadata-Version: 2.4\nName: p")],
            "setuptools!",
        ),
        (
            &[
                computed,
                ("PKG-INFO", "Metadata-Version: 1.1\nName: my-p"),
                ("other.egg-info/PKG-INFO", ""),
                ("src/my_p.egg-info/PKG-INFO", ""),
                (
                    "src/my_p.egg-info/requires.txt",
                    "a\n\n[:python_version < \"3.8\"]\nb\n[x:os_name=='posix']\nc",
                ),
            ],
            "setuptools! a b^@:3.7 c+x",
        ),
        (
            &[("p-1.dist-info/METADATA", "Name: p\nRequires-Dist: a (>=1)")],
            "a@1:",
        ),
    ];
    for (texts, expected) in cases {
        assert_eq!(needs(texts), *expected, "{texts:?}");
    }
}

#[test]
fn a_pyproject_is_read_in_the_tables_of_each_backend() {
    let dynamic = "[project]\nname = 'p'\ndynamic = ['dependencies']\n";
    let cases: &[(Texts, &str)] = &[
        (&[("pyproject.toml", dynamic)], "setuptools! ..."),
        (
            &[
                (
                    "pyproject.toml",
                    &format!("{dynamic}[tool.setuptools.dynamic]\ndependencies.file = ['r.txt']"),
                ),
                ("r.txt", "# all\na~=1.2\n"),
            ],
            "setuptools! a@1.2:1",
        ),
        (
            &[(
                "pyproject.toml",
                "[build-system]\nrequires = ['flit_core >=2,<4']\nbuild-backend = 'flit_core.buildapi'\n\
                 [tool.flit.metadata]\nrequires = ['a']\nrequires-python = '>=3.6'",
            )],
            "python@3.6: flit-core@2:3! a",
        ),
        (
            &[(
                "pyproject.toml",
                "[build-system]\nrequires = ['poetry-core']\nbuild-backend = 'poetry.core.masonry.api'\n\
                 [tool.poetry]\nextras.x = ['e']\n[tool.poetry.dependencies]\npython = '^3.9'\na = '^0.4.1'\nb = '~1.2.3'\n\
                 c = [{ version = '1.0.1', python = '<3.11' }, { version = '*', python = '>=3.11' }]\n\
                 e = { version = '>=2', optional = true }",
            )],
            "python@3.9:3 poetry-core! a@0.4.1:0.4 b@1.2.3:1.2 c@1.0.1^@:3.10 c^@3.11: e@2:+x",
        ),
    ];
    for (texts, expected) in cases {
        assert_eq!(needs(texts), *expected, "{texts:?}");
    }
}

#[test]
fn r_perl_cargo_and_the_floors_of_build_files_are_read() {
    for (file, text, expected) in [
        (
            "DESCRIPTION",
            "Package: p\nDepends: R (>= 3.5.0), methods\nImports: nlme (>=\n    3.1-64), data.table,\n\
             LinkingTo: Rcpp\nSuggests: knitr",
            "R@3.5: methods nlme@3.1-64: data.table Rcpp",
        ),
        (
            "META.json",
            "{\n\t\"prereqs\": {\"test\": {\"requires\": {\"T\": \"0\"}}, \"configure\": {\"requires\": {\"M::B\": 0.10}},\n\
             \t\"runtime\": {\"requires\": {\"perl\": \"5.008001\", \"A\": \">= 1.2, < 2\"}, \"suggests\": {\"S\": 0}}}}",
            "A@1.2:1 perl@5.8.1: M::B@0.10:!",
        ),
        (
            "META.yml",
            "--- #YAML:1.0\nrequires:\n  A::B: 1.50\n  C: ~\n  perl: 5.010\nbuild_requires:\n  T: 0\nrecommends:\n",
            "A::B@1.50: C perl@5.10:",
        ),
        ("DESCRIPTION", "Package: p\nDepends: R (>= 2.01)", "R@2.1:"),
        ("META.yml", "requires: [", "..."),
        (
            "META.yml",
            "requires:\n  perl: '>= 5.008001, < 6'\n",
            "perl@5.8.1:5",
        ),
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.10)\ncmake_minimum_required(VERSION 3.20)\n\
             cmake_minimum_required(VERSION 3.5)\nif(X)\ncmake_minimum_required(VERSION 4)\nendif()\n\
             find_package(a 9...<11 REQUIRED)\nfind_package(b 2.5 EXACT REQUIRED)\n\
             pkg_search_module(C REQUIRED c)\npkg_search_module(D REQUIRED d e)",
            "cmake@3.20:! a@9:10 b@2.5 c d? e?",
        ),
        (
            "configure.ac",
            "if test x; then\nPKG_CHECK_MODULES(A, a)\nfi # if [\nAS_IF([x], [\nPKG_CHECK_MODULES(B, b)\n\
             #include <b.h>])\nif x; then y; fi\ncase x in\nx)\nPKG_CHECK_MODULES(C, c);;\nesac\n\
             PKG_CHECK_MODULES(D, d)",
            "autoconf! automake! libtool! m4! a? b? c? d",
        ),
        ("Cargo.toml", "[package]\nedition = '2021'", "rust@1.56:!"),
        (
            "Cargo.toml",
            "[package]\nrust-version.workspace = true\n[workspace.package]\nrust-version = '1.80.0'",
            "rust@1.80:!",
        ),
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.15...3.30)\nset(V 2.5)\nfind_package(GSL ${V} REQUIRED)",
            "cmake@3.15:! GSL@2.5:",
        ),
        (
            "meson.build",
            "project('p', meson_version: '>= 1.1')\nfloor = '2.64'\ndependency('a', version: '>=' + floor)\n\
             dependency('b', version: '>= @0@'.format(floor))\ndependency('c', version: ['>=1', '<3'])",
            "meson@1.1:! a@2.64: b@2.64: c@1:2",
        ),
        (
            "configure.ac",
            "AC_PREREQ([2.71])\nm4_define([a_floor], [1.4])\nB_FLOOR=2.1\n\
             PKG_CHECK_MODULES([X], [a >= a_floor b >= $B_FLOOR])",
            "autoconf@2.71:! automake! libtool! m4! a@1.4: b@2.1:",
        ),
    ] {
        assert_eq!(needs(&[(file, text)]), expected, "{text}");
    }
}

#[test]
fn each_kind_of_metadata_gives_its_version_and_its_licence() {
    let setup = ("setup.py", "");
    let cases: &[(Texts, Option<&str>)] = &[
        (
            &[
                (
                    "PKG-INFO",
                    "Version: 1.10\nLicense-Expression: MIT OR AFL-2.1",
                ),
                setup,
            ],
            Some("MIT OR AFL-2.1"),
        ),
        (
            &[
                (
                    "setup.cfg",
                    "[metadata]\nversion = 1.10\nlicense = Apache 2.0",
                ),
                setup,
            ],
            Some("Apache-2.0"),
        ),
        (
            &[("setup.py", "setup(version='1.10', license='GPL-3')")],
            None,
        ),
        (
            &[(
                "DESCRIPTION",
                "Package: p\nVersion: 1.10\nLicense: GPL (>= 2) | MIT + file LICENSE",
            )],
            Some("GPL-2.0-or-later OR MIT"),
        ),
        (
            &[("META.json", r#"{"version": 1.10, "license": ["perl_5"]}"#)],
            Some("Artistic-1.0-Perl OR GPL-1.0-or-later"),
        ),
        (
            &[(
                "Cargo.toml",
                "[package]\nversion = '1.10'\nlicense = 'MIT/Apache-2.0'",
            )],
            Some("MIT OR Apache-2.0"),
        ),
        (&[("configure", "PACKAGE_VERSION='1.10'\n")], None),
    ];
    for (texts, licence) in cases {
        let found = identities(&tree(texts).1);
        assert_eq!((&*found[0].version, &*found[0].file), ("1.10", texts[0].0));
        assert_eq!(
            survey(texts).declared_licence().as_deref(),
            *licence,
            "{texts:?}"
        );
    }
}

#[test]
fn what_a_build_cannot_do_without_is_required_however_it_is_looked_for() {
    let (cmake, meson, autoconf) = ("CMakeLists.txt", "meson.build", "configure.ac");
    let options = (
        "meson.options",
        "option('mpi', type: 'boolean', value: false)",
    );
    for (file, text, expected) in [
        (
            cmake,
            "if(NOT TARGET BLAS::BLAS)\nfind_package(BLAS REQUIRED)\nendif()",
            "BLAS",
        ),
        (
            cmake,
            "if(NOT LAPACK_LIBRARIES)\nfind_package(LAPACK REQUIRED)\nendif()",
            "LAPACK",
        ),
        (
            cmake,
            "option(OWN_LIBRARIES o ON)\nif(NOT OWN_LIBRARIES)\nfind_package(A REQUIRED)\nendif()",
            "A+OWN_LIBRARIES",
        ),
        (
            cmake,
            "find_package(A)\nif(NOT A_FOUND)\nfind_package(B REQUIRED)\nendif()",
            "A? B?",
        ),
        (
            cmake,
            "find_package(A)\nif(NOT A_FOUND)\nmessage(FATAL_ERROR no)\nendif()",
            "A",
        ),
        (
            cmake,
            "find_package(A)\nif(NOT A_FOUND)\nif(X)\nmessage(FATAL_ERROR no)",
            "A?",
        ),
        (
            cmake,
            "option(P p)\nfind_package(A)\nif(P AND NOT A_FOUND)\nmessage(FATAL_ERROR no)",
            "A+P",
        ),
        (
            cmake,
            "option(MPI m)\nif(MPI)\nif(NOT TARGET MPI::MPI_C)\nfind_package(MPI REQUIRED)",
            "MPI+MPI",
        ),
        (
            cmake,
            "option(USE_GSL g)\nif(USE_GSL OR X)\nfind_package(GSL)\nendif()",
            "GSL? GSL+USE_GSL",
        ),
        (
            cmake,
            "option(WITH_MPI m)\noption(WITH_GSL g)",
            "mpi+WITH_MPI",
        ),
        (
            meson,
            "b = dependency('blas', required: false)\nif not b.found()\nerror('no')\nendif",
            "blas mpi+mpi",
        ),
        (
            meson,
            "b = dependency('blas', required: false)\nif not b.found()\nb = dependency('openblas')\nendif",
            "blas openblas? mpi+mpi",
        ),
        (
            meson,
            "on = get_option('mpi')\nif on\ndependency('mpi')\nendif",
            "mpi? mpi+mpi",
        ),
        (
            autoconf,
            "AX_BLAS\nAX_LAPACK([], [have=no])\nAX_PROG_FC_MPI",
            "blas lapack? mpi",
        ),
        (
            autoconf,
            "AC_ARG_ENABLE([mpi], [--enable-mpi p])\nAS_IF([test $enable_mpi], [\nAX_MPI])",
            "mpi? mpi+mpi",
        ),
    ] {
        let mut texts = vec![(file, text), options];
        texts.extend((file == autoconf).then_some(("configure", "")));
        assert_eq!(needs(&texts), expected, "{text}");
    }
}
