//! The rules on a small repository of empty recipes.

mod demands;
mod old_c;

use super::*;
use crate::diagnosis::{Missing, diagnose};
use crate::files;
use crate::files::samples::rows;

const RECIPE: &str = "class Wave(CMakePackage):\n    version(\"1.0\")\n";

struct Bench {
    dir: tempfile::TempDir,
    repository: Repository,
    /// What the failed build had for every language.
    compiler: &'static str,
    versions: Option<&'static str>,
    phase: Phase,
    attempted: Attempted,
    others: Vec<(String, Tree)>,
}

impl Bench {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let repository = Repository::empty_in(dir.path());
        for name in "wave gsl libpng eigen bison yaml-cpp curl hdf5 tree openblas r".split(' ') {
            files::write(&repository.recipe(name), "").unwrap();
        }
        for (name, provided) in [("zlib-ng", "zlib-api"), ("pkgconf", "pkgconfig")] {
            let text = format!("class A(Package):\n    provides(\"{provided}\")\n");
            files::write(&repository.recipe(name), text).unwrap();
        }
        Self {
            dir,
            repository,
            compiler: "gcc@14.2.0",
            versions: None,
            phase: Phase::Build,
            attempted: Attempted::default(),
            others: Vec::new(),
        }
    }

    fn source(&self, name: &str, text: &str) {
        files::write(&self.dir.path().join("source").join(name), text).unwrap();
    }

    /// The lines that the rules add to `recipe`, or their reason for adding none.
    fn outcome(&self, recipe: &str, failed: &str, missing: Missing) -> String {
        let mut diagnosis = Diagnosis::new(Category::Unknown, "", Some(failed.into()));
        diagnosis.missing = Some(missing);
        self.answer(recipe, &diagnosis)
    }

    /// The same, for a build that printed `log`.
    fn after_log(&self, recipe: &str, log: &str) -> String {
        let path = self.dir.path().join("build.log");
        files::write(&path, format!("{log}\nmake: *** [all] Error 1\n")).unwrap();
        self.answer(recipe, &diagnose(&[path]).unwrap())
    }

    fn propose(&self, recipe: &str, diagnosis: &Diagnosis) -> Proposal {
        let path = self.repository.recipe("wave");
        files::write(&path, recipe).unwrap();
        let compilers = recipe::LANGUAGES.map(|it| (it.into(), self.compiler.into()));
        let proposal = propose(&Case {
            diagnosis,
            phase: Some(self.phase),
            attempted: &self.attempted,
            others: &self.others,
            package: "wave",
            recipe: &path,
            tree: &Tree::open(&self.dir.path().join("source")),
            compilers: &compilers.into(),
            versions: self.versions,
            may_be_a_race: true,
            repositories: std::slice::from_ref(&self.repository),
        });
        assert_eq!(std::fs::read_to_string(&path).unwrap(), recipe);
        proposal.unwrap()
    }

    fn answer(&self, recipe: &str, diagnosis: &Diagnosis) -> String {
        match self.propose(recipe, diagnosis) {
            Proposal::Nothing { reason } => reason,
            Proposal::BuildSerially => "serially".into(),
            Proposal::Edit(edit) => {
                let added = edit.text.lines().filter(|line| !recipe.contains(line));
                added.map(str::trim).collect::<Vec<_>>().join("; ")
            }
        }
    }
}

fn tools(names: &[&str]) -> String {
    let lines = names
        .iter()
        .map(|n| format!("depends_on(\"{n}\", type=\"build\")"));
    lines.collect::<Vec<_>>().join("; ")
}

#[test]
fn a_cmake_project_gets_c_and_its_other_languages_at_once() {
    let bench = Bench::new();
    let outcome = |recipe: &str| bench.outcome(recipe, "wave", Missing::Language("cxx".into()));
    bench.source(
        "CMakeLists.txt",
        "project(a DESCRIPTION \"no Fortran here\" CXX) # Fortran",
    );
    assert_eq!(outcome(RECIPE), tools(&["c", "cxx"]));
    bench.source(
        "CMakeLists.txt",
        "PROJECT(\"a\" # (x)\n  LANGUAGES \"Fortran\" CXX)",
    );
    assert_eq!(outcome(RECIPE), tools(&["c", "cxx", "fortran"]));
    assert_eq!(
        outcome(&RECIPE.replace("CMake", "Makefile")),
        tools(&["cxx"])
    );
}

#[test]
fn a_missing_library_gets_its_spack_name() {
    let bench = Bench::new();
    for (missing, name) in [
        (Missing::CmakePackage("ZLIB".into()), "zlib-api"),
        (Missing::CmakePackage("Eigen3".into()), "eigen"),
        (Missing::CmakePackage("PNG".into()), "libpng"),
        (Missing::CmakePackage("yaml_cpp".into()), "yaml-cpp"),
        (Missing::Header("gsl/gsl_sf.h".into()), "gsl"),
        (Missing::Header("Eigen/Dense".into()), "eigen"),
        (Missing::Library("z".into()), "zlib-api"),
        (Missing::Library("png16".into()), "libpng"),
        (Missing::Library("hdf5_hl".into()), "hdf5"),
    ] {
        let expected = format!("depends_on(\"{name}\")");
        assert_eq!(bench.outcome(RECIPE, "wave", missing), expected);
    }
    let bison = Missing::CmakePackage("BISON".into());
    assert_eq!(bench.outcome(RECIPE, "wave", bison), tools(&["bison"]));
    assert_eq!(
        bench.outcome(RECIPE, "wave", Missing::PkgConfig("libcurl".into())),
        tools(&["pkgconfig"]) + "; depends_on(\"curl\")"
    );
}

#[test]
fn nothing_is_added_that_cannot_help() {
    let bench = Bench::new();
    bench.source("include/tree.h.in", "");
    let library = |name: &str| Missing::Library(name.into());
    let unknown = |name| format!("no known package provides the library lib{name}");
    // This openblas provides nothing, so there is no `blas`.
    for name in ["absent", "blas", "m", "r", "../gsl"] {
        assert_eq!(bench.outcome(RECIPE, "wave", library(name)), unknown(name));
    }
    let itself = "the library libz would come from wave itself";
    for (line, missing, reason) in [
        (
            "",
            library("wave"),
            "the library libwave would come from wave itself",
        ),
        ("provides(\"zlib-api\")", library("z"), itself),
        (
            "depends_on(\"zlib@1:\")",
            library("z"),
            "the recipe already depends on zlib",
        ),
        (
            "depends_on(\"gsl+x\", when=\"+y\")",
            library("gsl"),
            "the recipe already depends on gsl",
        ),
        (
            "depends_on(\"c\")",
            Missing::Language("c".into()),
            "the recipe already depends on c",
        ),
        (
            "",
            Missing::Header("tree.h".into()),
            "the header tree.h is part of the project itself",
        ),
        (
            "patch(",
            library("gsl"),
            "the recipe has a syntax error on line 3",
        ),
    ] {
        let recipe = format!("{RECIPE}    {line}\n");
        assert_eq!(bench.outcome(&recipe, "wave", missing), reason);
    }
    assert_eq!(
        bench.outcome(RECIPE, "hdf5", library("z")),
        "the dependency hdf5 failed, and may not be edited; to allow that, add \"hdf5\" to \
         agent.writable_packages"
    );
}

#[test]
fn the_example_lacks_just_its_cxx_compiler() {
    let recipe = include_str!(
        "../../../../examples/heatrod/packages/spack_repo/example/packages/heatrod/package.py"
    );
    let bench = Bench::new();
    bench.source(
        "CMakeLists.txt",
        include_str!("../../../../examples/heatrod/source/CMakeLists.txt"),
    );
    let missing = Missing::Language("cxx".into());
    assert_eq!(bench.outcome(recipe, "wave", missing), tools(&["cxx"]));
}

#[test]
fn a_misspelt_dependency_gets_its_real_name_if_only_one_is_near() {
    let bench = Bench::new();
    for (wrong, expected) in [
        ("Eigen3", r#"depends_on("eigen@3:"); x = spec["eigen"]"#),
        ("libcurl-dev", r#"depends_on("curl@3:"); x = spec["curl"]"#),
        (
            "opneblas",
            r#"depends_on("openblas@3:"); x = spec["openblas"]"#,
        ),
        ("gcl", "no package has a name like gcl"),
    ] {
        let recipe = format!("{RECIPE}    depends_on(\"{wrong}@3:\")\n    x = spec[\"{wrong}\"]\n");
        let cause =
            format!("spack audit: wave: unknown package '{wrong}' in 'depends_on' directive");
        let diagnosis = Diagnosis::new(Category::Lint, &cause, None);
        assert_eq!(bench.answer(&recipe, &diagnosis), expected);
    }
}

#[test]
fn a_flag_goes_only_to_the_compilers_that_need_it() {
    let mut bench = Bench::new();
    let table = r#"
        a.c:1:2: error: passing 'struct a *' to 'struct b *' [-Wincompatible-pointer-types] -> gcc@15.1 %c=gcc@14: -Wno-error=incompatible-pointer-types
        a.c:1:2: error: passing 'struct a *' to 'struct b *' [-Wincompatible-pointer-types] -> unlisted@25.3 %c=unlisted@25: -Wno-error=incompatible-pointer-types
        a.c:1:2: error: no prototype [-Werror,-Wstrict-prototypes] -> llvm@19.1.7 %c=llvm@19: -Wno-error=strict-prototypes
        a.h:1:2: error: ISO C++17 does not allow 'register' [-Wregister] -> llvm@19.1.7 %cxx=llvm@16: -Wno-error=register
        a.h:1:2: error: 'uint32_t' does not name a type -> gcc@14.2 %cxx=gcc@13: "-include", "cstdint"
        a.c:1:2: error: 'bool' cannot be defined via 'typedef' -> gcc@15.1 %c=gcc@15: -std=gnu17
        Error: Type mismatch in argument 'x' at (1) -> gcc@14.2 %fortran=gcc@10: -fallow-argument-mismatch
        ld: b.o:(.bss+0x0): multiple definition of `n' -> gcc@14.2 %c=gcc@10: -fcommon"#;
    for (log, row) in rows(table) {
        // The compiler that failed, and then the condition and the flags that it gets.
        let columns: Vec<_> = row.splitn(3, ' ').collect();
        bench.compiler = columns[0];
        let added = bench.after_log(RECIPE, &log);
        assert!(columns[1..].iter().all(|it| added.contains(it)), "{added}");
    }
    let own = format!(
        "{RECIPE}    def flag_handler(self, kind, given):\n        return given, None, None\n"
    );
    let added = bench.after_log(&own, "ld: b.o:(.bss+0x0): multiple definition of `n'");
    assert_eq!(
        added,
        r#"if kind == "cflags" and self.spec.satisfies("%c=gcc@10:"):; given.append("-fcommon")"#
    );
}

#[test]
fn a_function_is_declared_and_no_flag_lets_a_wrong_program_through() {
    let bench = Bench::new();
    bench.source("src/a.c", "#include <string.h>\nstrdup(malloc(1));\n");
    bench.source("src/b.c", "#include <stdio.h>\nstrcasestr(a, b);\n");
    let table = r#"
        a.c:1:2: error: implicit declaration of function 'strdup' [-Wimplicit-function-declaration] -> "cflags":; flags.append("-D_DEFAULT_SOURCE")
        b.c:1:2: error: implicit declaration of function 'strcasestr' [-Wimplicit-function-declaration] -> ("-D_GNU_SOURCE"); return (flags, None, None); def patch(self):
        a.c:1:2: error: call to undeclared library function 'malloc' -> "\\1\n#include <stdlib.h>",; "src/a.c"
        a.c:1:2: error: implicit declaration of function 'frob' [-Wimplicit-function-declaration] -> it needs a patch
        a.c:1:2: error: makes pointer from integer [-Wint-conversion] -> would build a program that may be wrong
        a.c:1:2: error: type defaults to 'int' [-Wimplicit-int] -> would build a program that may be wrong
        a.c:1:2: error: cast from pointer [-Werror=pointer-to-int-cast] -> would build a program that may be wrong
        a.c:1:2: error: 'return' with no value [-Wreturn-mismatch] -> would build a program that may be wrong
        a.c:1:2: error: passing 'int *' to 'size_t *' [-Wincompatible-pointer-types] -> would build a program that may be wrong
        a.c:1:2: error: cast loses precision [-fpermissive] -> none covers"#;
    for (log, expected) in rows(table) {
        let outcome = bench.after_log(RECIPE, &log);
        assert!(outcome.contains(expected), "{log}: {outcome}");
    }
}

#[test]
fn a_header_goes_into_the_file_that_lacks_it_after_the_feature_macros() {
    let bench = Bench::new();
    bench.source("other/a.c", "malloc(1);\n");
    let log = "../src/a.c:9:2: error: implicit declaration of function 'malloc'";
    let after = |anchor: &str| format!(r#"{anchor}, "\\1\n#include <stdlib.h>""#);
    for (code, arguments) in [
        (
            "#include <config.h>\n#ifdef A\n#include <a.h>\n#endif\n/*\n#include <b.h>\n*/\n#include <c.h> /* c */\n",
            after(r#"r"^(#include <c\.h>)""#),
        ),
        (
            "#include \"config.h\"\n#include \"a.h\"\n",
            after(r#"r'^(#include "a\.h")'"#),
        ),
        (
            "#define _XOPEN_SOURCE \\\n 700\n",
            r##"r"^(int f\(\) \{)", "#include <stdlib.h>\n\\1""##.into(),
        ),
    ] {
        bench.source("src/a.c", &format!("{code}int f() {{\n  malloc(1);\n}}\n"));
        let call = format!("filter_file({arguments}, \"src/a.c\", ignore_absent=True)");
        let outcome = |rest: &str| {
            let recipe = format!("{RECIPE}{rest}");
            let added = bench.after_log(&recipe, log);
            // A call that is too long has a line for each argument.
            added
                .replace("(; ", "(")
                .replace(",; )", ")")
                .replace(",; ", ", ")
        };
        assert_eq!(outcome(""), format!("def patch(self):; {call}"));
        let own = "    def patch(self):\n        pass\n";
        assert_eq!(outcome(own), call);
        assert_eq!(outcome(&format!("    @when(\"@2\")\n{own}")), NO_PLACE);
    }
    let generated = bench.after_log(RECIPE, &log.replace("a.c", "made.c"));
    assert!(generated.ends_with("it needs a patch"), "{generated}");
}

#[test]
fn cxx_is_made_permissive_unless_a_pointer_meets_an_integer() {
    let bench = Bench::new();
    let table = "
        invalid conversion from 'const char*' to 'char*' -> given
        invalid conversion from ‘void*’ to ‘text’ {aka ‘char*’} -> given
        invalid conversion from 'int' to 'colour' -> given
        extra qualification 'A::' on member 'f' -> given
        cast from 'void*' to 'int' loses precision -> refused
        invalid conversion from 'char*' to 'int' -> refused
        invalid conversion from ‘int’ to ‘void (*)()’ -> refused
        invalid conversion from 'id' {aka 'void*'} to 'int' -> refused
        invalid conversion from 'int' to 'id' {aka 'void*'} -> refused
        ISO C++ forbids comparison between pointer and integer -> refused";
    for (error, flag) in rows(table) {
        let log = format!("a.cpp:1:2: error: {error} [-fpermissive]");
        let expected = if flag == "given" {
            r#""cxxflags" and self.spec.satisfies("%cxx=gcc@14:"):; flags.append("-fpermissive")"#
        } else {
            "the source needs a patch"
        };
        let outcome = bench.after_log(RECIPE, &log);
        assert!(outcome.contains(expected), "{error}: {outcome}");
    }
}

#[test]
fn what_downloads_is_turned_off_wherever_the_recipe_keeps_its_arguments() {
    let bench = Bench::new();
    let lists = "project(a C)\noption(A_DOCS d ON)\noption(A_TESTS t ON)\nif(A_TESTS)\nFetchContent_Declare(x)\nendif()";
    bench.source("CMakeLists.txt", lists);
    let method = "    def cmake_args(self):\n        return ";
    for (rest, expected) in [
        (
            String::new(),
            r#"def cmake_args(self):; return [self.define("A_TESTS", self.run_tests)]"#,
        ),
        (
            format!("{method}mine\n"),
            r#"mine.append(self.define("A_TESTS", self.run_tests))"#,
        ),
        (
            format!("class CMakeBuilder(cmake.CMakeBuilder):\n{method}[1]\n"),
            r#"args = [1]; args.append(self.define("A_TESTS", self.pkg.run_tests)); return args"#,
        ),
    ] {
        let log = "fatal: unable to access 'https://a.invalid/x.git/'";
        assert_eq!(bench.after_log(&format!("{RECIPE}{rest}"), log), expected);
    }
}

#[test]
fn other_failures_get_their_repair_or_a_reason() {
    let bench = Bench::new();
    bench.source("Makefile", "libcurl.a: a.o\n");
    let serial = format!("{RECIPE}    parallel = False\n");
    let no_rule = "make: *** No rule to make target 'a.h', needed by 'a.o'.  Stop.";
    for (recipe, log, expected) in [
        (RECIPE, no_rule, "serially"),
        (RECIPE, "ld: cannot find -lcurl", "serially"),
        (&serial, no_rule, "none covers this failure (compile)"),
        (
            RECIPE,
            "CMake Error at a:1 (b):\n  Compatibility with CMake < 3.5 has been removed",
            "\"3.5\")]",
        ),
        (
            RECIPE,
            "==> Error: sha256 checksum failed for a.tgz",
            "no rule accepts another",
        ),
        (RECIPE, "FAIL: round_trip", "no rule removes one"),
    ] {
        let outcome = bench.after_log(recipe, log);
        assert!(outcome.contains(expected), "{log}: {outcome}");
    }
}

#[test]
fn a_download_is_no_reason_to_let_warnings_pass() {
    let bench = Bench::new();
    let lists = "project(a C)\noption(A_DOCS d ON)\noption(A_WERROR w ON)\nif(X)\nfile(DOWNLOAD x)\nendif()";
    bench.source("CMakeLists.txt", lists);
    assert_eq!(
        bench.after_log(RECIPE, "fatal: unable to access 'https://a.invalid/x.git/'"),
        r#"def cmake_args(self):; return [self.define("A_DOCS", False)]"#
    );
}

#[test]
fn after_an_update_each_repair_is_kept_to_the_new_version() {
    let mut bench = Bench::new();
    bench.versions = Some("@2:");
    let dropped = format!("{RECIPE}    depends_on(\"bison\", when=\"@:1\")\n");
    let added = bench.outcome(&dropped, "wave", Missing::Tool("bison".into()));
    assert_eq!(added, r#"depends_on("bison", type="build", when="@2:")"#);
    for (log, expected) in [
        (
            "CMake Error at CMakeLists.txt:1 (cmake_minimum_required):\n  \
             Compatibility with CMake < 3.5 has been removed from CMake.",
            r#"args = []; if self.spec.satisfies("@2:"):; args.append(self.define("#,
        ),
        (
            "a.cpp:1:1: error: ISO C++17 does not allow dynamic exception specifications",
            r#"self.spec.satisfies("@2: %cxx=gcc@"#,
        ),
    ] {
        let added = bench.after_log(RECIPE, log);
        assert!(added.contains(expected), "{added}");
    }
    let serial = declare_serial(&bench.repository.recipe("wave"), bench.versions).unwrap();
    let property = "def parallel(self):\n        return not self.spec.satisfies(\"@2:\")\n";
    assert!(matches!(serial, Proposal::Edit(it) if it.text.ends_with(property)));
}
