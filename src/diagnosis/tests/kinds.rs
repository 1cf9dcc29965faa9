//! Each tool's forms of a failure, what they say about versions, and lines that Spack has wrapped.

use super::real::answer;
use super::{diagnosed, numbered};
use crate::diagnosis::mismatch::SCANNER;
use crate::diagnosis::stream::{CHUNK, MARGIN};
use crate::diagnosis::table::TABLE;
use crate::diagnosis::{Category, Mismatch, Missing, UNLESS, diagnose_script};

#[test]
fn every_form_of_a_message_is_read() {
    let mut wrong = Vec::new();
    for case in include_str!("messages.txt").split("\n=== ").skip(1) {
        let (heading, log) = case.split_once('\n').unwrap();
        let wanted: Vec<_> = heading.split(" | ").chain(["-"]).take(3).collect();
        let [category, cause, _, missing] = answer(&diagnosed(log), wanted[1]);
        if wanted != [&category, &cause, &missing] {
            wrong.push(format!("{heading}\n  got {category} | {cause} | {missing}"));
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn every_pattern_compiles_and_no_hint_takes_a_dependency_for_absent() {
    let conditions = TABLE.causes().iter().flat_map(|it| it.1.iter().flatten());
    let patterns = TABLE.scanner.matchers().iter().chain(SCANNER.matchers());
    for matcher in patterns.chain(conditions) {
        matcher.regex();
    }
    for hint in TABLE.causes().iter().filter_map(|it| it.0.hint.as_ref()) {
        // `verify` knows such a hint by its start.
        let is_fit = hint.starts_with("depend on ") && hint.contains(UNLESS);
        assert!(is_fit || !hint.contains("depend on"), "{hint}");
    }
}

#[test]
fn a_gpu_that_the_spec_does_not_name_is_asked_for() {
    let hint = |log: &str| diagnosed(log).hint.unwrap();
    for log in [
        "nvcc fatal   : Unsupported gpu architecture 'compute_none'",
        "nvcc fatal   : Value 'sm_none' is not defined for option 'gpu-architecture'",
        "CMake Error at a.cmake:1 (message):\n  CMAKE_CUDA_ARCHITECTURES:\n\n    none\n\n  is not one of",
    ] {
        assert!(hint(log).contains("give it a `cuda_arch`"), "{log}");
    }
    let old = hint("nvcc fatal   : Unsupported gpu architecture 'compute_30'");
    assert!(old.contains("this CUDA has no such GPU"), "{old}");
}

#[test]
fn a_floor_is_read_from_each_tools_message() {
    let tool = |name: &str| Missing::Tool(name.into());
    for (log, thing, floor) in [
        (
            "CMake Error at a:1 (b):\n  CMake 3.28 or higher is required.",
            tool("cmake"),
            "3.28",
        ),
        (
            "meson.build:1:0: ERROR: Meson version is 1.0 but project requires >= 1.2.3",
            tool("meson"),
            "1.2.3",
        ),
        (
            "ERROR: Package 'a' requires a different Python: 3.8.1 not in '>=3.10'",
            tool("python"),
            "3.10",
        ),
        (
            "ERROR: this R is version 4.0.0, package 'a' requires R >= 4.1.0",
            tool("r"),
            "4.1.0",
        ),
        (
            "MakeMaker FATAL: Perl version 5.040001 or higher required.",
            tool("perl"),
            "5.40.1",
        ),
        (
            "Perl v5.40.0 required--this is only v5.36.0, stopped at a line 1.",
            tool("perl"),
            "5.40.0",
        ),
        ("    pin@2.0.0 requires rustc 1.81", tool("rust"), "1.81"),
        ("  feature `edition2024` is required", tool("rust"), "1.85"),
        (
            "go: go.mod requires go >= 1.23.1 (running go 1.21; GOTOOLCHAIN=local)",
            tool("go"),
            "1.23.1",
        ),
        (
            "a.go:3:1: undefined: min\nnote: module requires Go 1.21",
            tool("go"),
            "1.21",
        ),
        (
            "CMake Error at a:1 (message):\n  Could NOT find HDF5: Found unsuitable version \"1.8\", but required is at\n  least \"1.10\"",
            Missing::CmakePackage("HDF5".into()),
            "1.10",
        ),
        (
            "configure: error: Package requirements (gsl >= 2.5) were not met:\n\nRequested 'gsl >= 2.5' but version of GSL is 2.1",
            Missing::PkgConfig("gsl".into()),
            "2.5",
        ),
        (
            "--   Package dependency requirement 'gsl >= 2.5' could not be satisfied.\nPackage 'gsl' has version '2.1', required version is '>= 2.5'\nCMake Error at a:1 (message):\n  A required package was not found",
            Missing::PkgConfig("gsl".into()),
            "2.5",
        ),
        (
            "--   Package dependency requirement 'gsl >= 2.5' could not be satisfied.\nCMake Error at a:1 (message):\n  The following required packages were not found:\n\n   - gsl>=2.5\n",
            Missing::PkgConfig("gsl".into()),
            "2.5",
        ),
        (
            "Dependency glib-2.0 found: NO. Found 2.50 but need: '>= 2.60'\n\nmeson.build:2:0: ERROR: Dependency \"glib-2.0\" not found",
            Missing::PkgConfig("glib-2.0".into()),
            "2.60",
        ),
        (
            "Error in loadNamespace(i) :\n  namespace ‘cli’ 3.1-2 is being loaded, but >= 3.4-1 is required",
            Missing::RPackage("cli".into()),
            "3.4-1",
        ),
        (
            "File::Temp version 0.25 required--this is only version 0.23 at Makefile.PL line 1.",
            Missing::PerlModule("File::Temp".into()),
            "0.25",
        ),
    ] {
        let (found, floor) = (diagnosed(log), floor.to_owned());
        assert!(
            found
                .hint
                .as_ref()
                .unwrap()
                .contains(&format!("`@{floor}:`")),
            "{log}"
        );
        assert_eq!(
            found.mismatch(),
            Some(Mismatch::TooOld { thing, floor }),
            "{log}"
        );
    }
    let ceiling = "ERROR: Package 'a' requires a different Python: 3.13.5 not in '<3.12,>=3.8'";
    assert_eq!(Mismatch::of(ceiling), None);
}

#[test]
fn a_floor_is_read_from_a_projects_own_words() {
    let floor = |message: &str| match Mismatch::of(message)? {
        Mismatch::TooOld { thing, floor } => Some(format!("{} {floor}", thing.name())),
        Mismatch::Removed { .. } => None,
    };
    for (message, expected) in [
        ("error: GSL version 2.4 or later is required", "GSL 2.4"),
        ("error: HDF5 library >= 1.10 required", "HDF5 1.10"),
        ("wave requires zlib 1.3 or newer, found 1.2", "zlib 1.3"),
        ("wave needs at least Eigen 3.4.", "Eigen 3.4"),
        ("wave requires Cython >= 3.0.8, found 0.29", "Cython 3.0.8"),
        ("wave requires Python >=3.12", "python 3.12"),
    ] {
        assert_eq!(floor(message).as_deref(), Some(expected), "{message}");
    }
    for message in [
        "GCC 9 or later is required",
        "it requires version 2 or later",
        "wave requires Python >=3.8, <3.12, and was given 3.13",
        "wave requires six>=1.5, which is not among its run-time dependencies",
    ] {
        assert_eq!(floor(message), None, "{message}");
    }
}

#[test]
fn a_banners_message_outranks_the_status_below_it() {
    let rule = "-".repeat(40);
    let found = diagnosed(format!(
        "This machine is peculiar.\n{rule}\nPlease report this\n{rule}\n\
         ==> Error: ProcessError: Command exited with status 1:\n    './install.sh'"
    ));
    assert_eq!(found.cause, "This machine is peculiar.");
}

#[test]
fn what_was_removed_is_not_taken_for_a_dependency() {
    for (log, release) in [
        ("ModuleNotFoundError: No module named 'imp'", "python 3.12"),
        (
            "ModuleNotFoundError: No module named 'distutils.msvccompiler'",
            "py-setuptools 74",
        ),
        (
            "AttributeError: module 'configparser' has no attribute 'SafeConfigParser'",
            "python 3.12",
        ),
        (
            "ModuleNotFoundError: No module named 'numpy.distutils'",
            "python 3.12",
        ),
        (
            "a.c:1:2: error: lvalue required as left operand of assignment\n    1 |  Py_TYPE(a) = b;",
            "python 3.11",
        ),
        (
            "ImportError: cannot import name 'Mapping' from 'collections' (/c.py)",
            "python 3.10",
        ),
        (
            "a.c:1:2: error: implicit declaration of function ‘PyEval_ReInitThreads’",
            "python 3.8",
        ),
    ] {
        let found = diagnosed(log);
        let Some(Mismatch::Removed { package, since, .. }) = found.mismatch() else {
            panic!("{log}");
        };
        assert_eq!(format!("{package} {since}"), release);
        assert!(found.hint.unwrap().starts_with("the source uses"), "{log}");
    }
    assert_eq!(Mismatch::of("No module named 'imp.orted'"), None);
}

#[test]
fn an_error_that_the_build_has_long_survived_is_dropped() {
    let went_on = numbered(150, |n| format!("cc -c {n}.c"));
    let (fetch, error) = ("curl: (6) Could not resolve host: a", "a.c:1:2: error: no");
    let found = diagnosed(format!(
        "{fetch}\n{went_on}{error}\nmake: *** [a.o] Error 1"
    ));
    assert_eq!(found.cause, error);
    let found = diagnosed(format!("{fetch}\nmake: *** [a] Error 6\n{went_on}{error}"));
    assert_eq!(found.cause, fetch);
}

#[test]
fn a_scripts_exception_is_not_the_builds() {
    let log =
        super::file("Traceback (most recent call last):\n  File \"t.py\", line 1\nValueError: 3");
    assert_eq!(
        diagnose_script(log.path()).unwrap().category,
        Category::Unknown
    );
}

/// Numbered lines as Spack's old installer quotes them, with the last but one marked.
fn summary(lines: &[&str], width: usize) -> String {
    let quoted = |(index, line): (usize, &&str)| {
        let letters: Vec<char> = line.chars().collect();
        let pieces: Vec<String> = letters.chunks(width).map(String::from_iter).collect();
        let mark = if index + 2 == lines.len() { ">>" } else { "  " };
        format!(
            "  {mark} {:<7}{}\n",
            98 + index,
            pieces.join(&format!("\n{:12}", ""))
        )
    };
    lines.iter().enumerate().map(quoted).collect()
}

const WRAPPED: [&str; 4] = [
    "cd /tmp/stage/spack-build/src && /opt/spack/lib/spack/env/gcc/gcc -O2 -I/opt/a/include -c mesh.c",
    "In file included from /tmp/stage/spack-src/src/a/long/way/down/in/the/tree/mesh.c:12:",
    "/tmp/stage/spack-src/src/mesh.h:3:10: error: ‘cell’ undeclared here (not in a function); did you mean ‘ceil’?",
    "make[2]: *** [CMakeFiles/marlin.dir/build.make:76: CMakeFiles/marlin.dir/src/mesh.c.o] Error 1",
];

#[test]
fn a_wrapped_line_is_mended_at_any_width_and_keeps_its_place() {
    for width in 20..90 {
        let log = summary(&WRAPPED, width);
        let line = (1..).zip(log.lines()).find(|it| it.1.contains(">>"));
        let stripped: String = log.lines().flat_map(|it| [it.trim_end(), "\n"]).collect();
        for log in [&log, &stripped] {
            let found = diagnosed(log);
            assert_eq!(
                (&*found.cause, found.line),
                (WRAPPED[2], line.map(|it| it.0)),
                "{log}"
            );
        }
    }
}

#[test]
fn a_wrapped_line_is_mended_wherever_a_buffer_ends() {
    let log = summary(&WRAPPED, 60);
    for edge in [CHUNK - MARGIN, CHUNK] {
        for blank in (edge - log.len()..edge).step_by(47) {
            let found = diagnosed(format!(
                "{}{log}{}",
                "\n".repeat(blank),
                "\n".repeat(2 * MARGIN)
            ));
            assert_eq!(
                (&*found.cause, found.line),
                (WRAPPED[2], Some(blank as u64 + 5))
            );
        }
    }
}
