//! Which line is taken for the cause. These logs are written for the test; see `real` for others.

use super::diagnosed;
use crate::diagnosis::Category::{
    self, Compile, DiskFull, Link, MissingDependency, NetworkInBuild, OutOfMemory, Unknown,
    Verification,
};
use crate::diagnosis::Missing;

const ERROR: &str = "a.c:1:2: error: 'x' undeclared";

#[test]
fn harmless_lines_are_passed_over() {
    for noise in [
        "-- Could NOT find Doxygen (missing: DOXYGEN_EXECUTABLE)",
        "checking for error_at_line... no",
        "conftest.c:9:10: fatal error: windows.h: No such file or directory",
        "./configure: line 9: frob: command not found",
        "gcc -Werror -c error.c -o error.o",
        "b.c:1:1: warning: undefined reference to a label",
        "   12 |   die(\"write error: No space left on device\");",
        "  File \"a.py\", line 1, in f\n    raise E(\n        'All fetchers failed for'\n    )",
        "CMake Warning at a.cmake:1 (message):\n  Could NOT find Frob",
        "fatal: not a git repository: '.git'",
        "fatal: unable to access 'https://example.invalid/': no\n==> p: Executing phase: 'build'",
        "b.c:1:1: error: optional\nmake: [Makefile:2: all] Error 1 (ignored)",
        "b.c:1:1: error: probe\n==> [2026-01-02-03:04:05.678901] /usr/bin/make",
        "==> q: Executing phase: 'install'\nb.c:1:1: error: probe\n[+] abcdefg q@1.0 /opt/q",
    ] {
        let found = diagnosed(format!("{noise}\n{ERROR}\nmake: *** [a.o] Error 1"));
        assert_eq!(found.cause, ERROR, "{noise}");
    }
}

#[test]
fn an_old_complaint_does_not_explain_a_later_failure() {
    let found = diagnosed(format!(
        "sh: 1: git: not found\n{}tables are odd\nmake: *** [all] Error 1",
        "compiling\n".repeat(50)
    ));
    assert_eq!(
        (found.category, &*found.cause, found.line),
        (Unknown, "tables are odd", Some(52))
    );
}

#[test]
fn a_missing_tool_comes_before_the_errors_that_it_causes() {
    let found = diagnosed(
        "sh: 1: bison: not found\nmake: *** [p.h] Error 127\na.c:1:1: fatal error: p.h: No such file or directory",
    );
    assert_eq!(found.missing, Some(Missing::Tool("bison".into())));
}

#[test]
fn a_cause_is_placed_where_its_quotation_begins() {
    let broken = "The C compiler\n\n    \"cc\"\n\n  is not able to compile a simple test program.";
    for (message, line) in [
        ("Frob is odd,\n  and so is Nicate.".to_owned(), 1),
        (
            "Each try:\n\n  error: downloading 'a.tgz' failed".to_owned(),
            4,
        ),
        (format!("{broken}\n\n  It says:\n    {ERROR}"), 9),
    ] {
        let found = diagnosed(format!(
            "CMake Error at a.cmake:1 (message):\n  {message}\n"
        ));
        assert_eq!(found.line, Some(line), "{}", found.cause);
    }
}

#[test]
fn a_host_fault_outranks_the_errors_around_it() {
    let errors = format!("{ERROR}\n").repeat(1000);
    let found = diagnosed(format!(
        "{errors}g++: fatal error: Killed signal terminated program cc1plus"
    ));
    assert_eq!((found.category, found.line), (OutOfMemory, Some(1001)));
}

#[test]
fn the_first_failure_stands_while_other_packages_go_on() {
    let found = diagnosed(format!(
        "==> p: Executing phase: 'build'\n{ERROR}\n[+] abcdefg q@1.0 /opt/q\nCommand exited with status 2:\n\
         [x] bcdefgh p@1.0 failed: /p.log\n==> r: Executing phase: 'build'\nvirtual memory exhausted\n\
         [x] cdefghi r@1.0 failed: /r.log"
    ));
    assert_eq!(
        (&*found.cause, found.package.as_deref()),
        (ERROR, Some("p"))
    );
}

#[test]
fn the_old_installers_format_is_read() {
    let found = diagnosed(
        "==> Installing py-frob-2-1.0-6h5s743rmh6xpf6ykcze2jd76egje4qh [3/4]
==> py-frob-2: Executing phase: 'cmake'
==> Error: ProcessError: Command exited with status 1:
    '/usr/bin/cmake' '..'

1 error found in build log:
     9     -- Detecting C compile features - done
  >> 10    CMake Error at FindPackageHandleStandardArgs.cmake:230 (message):
     11      Could NOT find ZLIB (missing: ZLIB_LIBRARY
     12      ZLIB_INCLUDE_DIR)
     13    Call Stack (most recent call first):

See build log for details:
==> Warning: Skipping build of root-1.0-wkbt75kmqrdskyyd7uxtiirxjrveuxcd since py-frob-2 failed
==> Error: root-1.0-wkbt75kmqrdskyyd7uxtiirxjrveuxcd: Package was not installed",
    );
    assert!(
        found
            .cause
            .ends_with("Could NOT find ZLIB (missing: ZLIB_LIBRARY ZLIB_INCLUDE_DIR)")
    );
    assert_eq!(found.missing, Some(Missing::CmakePackage("ZLIB".into())));
    assert_eq!(found.package.as_deref(), Some("py-frob-2"));
}

#[test]
fn a_failed_verdict_is_the_cause_when_nothing_else_is() {
    let verdict = "=== VERDICT ===\nexit_code=0\ngoal_met=no";
    let found = diagnosed(format!("wanted 4, got 5\n{verdict}"));
    assert_eq!(
        (found.category, &*found.cause),
        (Verification, "the verdict says goal_met=no")
    );
    assert_eq!(
        diagnosed(format!("error: wanted 4\n{verdict}")).category,
        Verification
    );
    let found = diagnosed(format!("s.sh: line 4: frob: command not found\n{verdict}"));
    assert_eq!((found.category, found.missing), (Verification, None));
    assert!(found.cause.contains("frob: command not found"));
    assert_eq!(diagnosed(format!("{ERROR}\n{verdict}")).category, Compile);
}

#[test]
fn other_tools_messages_are_known() {
    let header = |name: &str| Some(Missing::Header(name.into()));
    let library = |name: &str| Some(Missing::Library(name.into()));
    let cases: [(&str, Category, Option<Missing>); 14] = [
        ("icx: error: unknown argument: '-fnope'", Compile, None),
        (
            "icpx: error #10106: Fatal error in clang, terminated by kill signal",
            OutOfMemory,
            None,
        ),
        (
            r#"a.c(3): catastrophic error: cannot open source file "mkl.h""#,
            MissingDependency,
            header("mkl.h"),
        ),
        (
            "a.f90(7): error #6404: This name does not have a type.   [X]",
            Compile,
            None,
        ),
        (
            "cc1: fatal error: a.c: No such file or directory",
            Compile,
            None,
        ),
        (
            "error[E0425]: cannot find value `x` in this scope",
            Compile,
            None,
        ),
        (
            "ld.lld: error: unable to find library -lstdc++",
            MissingDependency,
            library("stdc++"),
        ),
        (
            "ld.gold: error: cannot find -lpython3.13",
            MissingDependency,
            library("python3.13"),
        ),
        (
            "ld: cannot find -l:libz.so.1: No such file or directory",
            MissingDependency,
            library("z"),
        ),
        ("ld.lld: error: undefined symbol: f", Link, None),
        (
            "./p: error while loading shared libraries: libz.so.1: cannot open",
            MissingDependency,
            library("z"),
        ),
        (
            "collect2: fatal error: ld terminated with signal 9 [Killed]",
            OutOfMemory,
            None,
        ),
        ("OSError: [Errno 122] Disk quota exceeded", DiskFull, None),
        (
            "go: example.invalid/m: dial tcp: lookup example.invalid: no such host",
            NetworkInBuild,
            None,
        ),
    ];
    for (line, category, missing) in cases {
        let found = diagnosed(line);
        assert_eq!(
            (found.category, found.missing),
            (category, missing),
            "{line}"
        );
    }
}

#[test]
fn of_several_failed_packages_the_one_whose_log_is_quoted_is_named() {
    let installer = super::file("[x] abcdefg a@1 failed: /a.log\n[x] abcdefh b@1 failed: /b.log");
    let stage = super::file(ERROR);
    let own = [("b".to_owned(), stage.path().to_owned())];
    let found = crate::diagnosis::diagnose_packages(&own, &[installer.path().to_owned()]).unwrap();
    assert_eq!(
        (found.package.as_deref(), &*found.cause),
        (Some("b"), ERROR)
    );
}
