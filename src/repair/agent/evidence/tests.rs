//! The evidence in logs and stages as build tools write them.

use std::fs::{self, File};
use std::path::Path;

use super::build_log::{BuildLog, fit};
use super::stage::{LocalSource, Stage};
use super::{excerpt, packages, probes};
use crate::diagnosis::{Category, Diagnosis, diagnose};
use crate::files;
use crate::repair::agent::sight::{Secrets, Sight};
use crate::runner::{Access, Mount, Source};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/failure-logs");

fn read(log: &str) -> (Diagnosis, BuildLog) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("a-build.log");
    fs::write(&path, log).unwrap();
    let found = diagnose(&[path]).unwrap();
    let log = BuildLog::read(log.as_bytes(), "a", &found, found.line);
    (found, log)
}

#[test]
fn the_command_that_failed_is_told_from_those_that_ran_beside_it() {
    let header = "x.h:1:1: error: unknown type name 'bool'";
    for (log, expected) in [
        (
            format!("cd s && g++ -DB -o d/b.o -c b.c\ngcc -o d/c.o -c c.c\n{header}\nmake[2]: *** [s/d/build.make:9: s/d/b.o] Error 1"),
            "cd s && g++ -DB -o d/b.o -c b.c",
        ),
        (
            format!("FAILED: [code=1] b.o\ncc -o b.o -c b.c\n{header}\nninja: build stopped"),
            "cc -o b.o -c b.c",
        ),
        (
            "mpicc -O2 \\\n  -c b.c\ncc -c c.c\nsrc/b.c:1:1: error: expected ';'".into(),
            "mpicc -O2 -c b.c",
        ),
        (
            "cc -c m.c\ncc -o app m.o -lz\ncc -c n.c\nm.c:(.text+0x5): undefined reference to `f'\nmake: *** [Makefile:2: app] Error 1".into(),
            "cc -o app m.o -lz",
        ),
        (
            format!("x86_64-linux-gnu-gcc-14 -c b.c\n{header}"),
            "# Only a guess: the last before the error.\nx86_64-linux-gnu-gcc-14 -c b.c",
        ),
        ("cc -c b.c\n/bin/sh: 1: bison: not found".into(), ""),
    ] {
        assert_eq!(read(&format!("{log}\n")).1.failed_command(), expected, "{log}");
    }
}

#[test]
fn the_excerpt_has_no_line_twice_and_leaves_the_whole_commands_to_their_sections() {
    let defines = "-DSOME_OPTION=1 ".repeat(100);
    let cmake = format!("/usr/bin/cmake {defines}/s");
    let compile = format!("/usr/bin/gcc {defines}-mfrob {defines}-o b.o -c b.c");
    let (found, log) = read(&format!(
        "==> other: Executing phase: 'build'\n\
         ==> [2026-01-01-00:00:00.1] /usr/bin/make other\n\
         ==> a: Executing phase: 'cmake'\n\
         ==> [2026-01-01-00:00:00.1] {cmake}\n\
         ==> [2026-01-01-00:00:00.1] Installing x to y\n\
         ==> a: Executing phase: 'build'\n\
         ==> [2026-01-01-00:00:00.1] make A_TOKEN=made-up\n\
         make[1]: Entering directory '/s'\n\
         {compile}\n\
         gcc: error: unrecognized command-line option '-mfrob'\n\
         make[2]: *** [build.make:9: b.o] Error 1\n\
         make[1]: *** [Makefile2:9: all] Error 2\n\
         make[1]: Leaving directory '/s'\n\
         make: *** [Makefile:9: all] Error 2\n"
    ));
    assert_eq!(log.failed_command(), compile);
    let commands = format!("[cmake] {cmake}\n[build] make A_TOKEN=[redacted]");
    assert_eq!(log.commands(), commands);
    let tidy = excerpt::tidy(&found, &log, "");
    assert_eq!(tidy.matches("***").count(), 1, "{tidy}");
    assert!(tidy.contains("[the command that failed, as quoted below]\n>>> gcc: error"));
    assert!(
        !tidy.contains("-DSOME") && !tidy.contains("directory"),
        "{tidy}"
    );
}

#[test]
fn a_tail_that_reaches_back_over_the_cause_leaves_none_of_its_lines_behind() {
    let flags = "-DSOME_OPTION=1 ".repeat(400);
    let (found, log) = read(&format!(
        "-- Could NOT find Doxygen\ncc {flags}-o a.o -c /some/long/path/to/the/source/a.c\n\
         a.c:1:1: error: unknown type name 'bool'\n    1 | bool b;\n      | ^~~~\n\
         make: *** [Makefile:2: a.o] Error 1\n"
    ));
    let tidy = excerpt::tidy(&found, &log, "");
    for (text, times) in [("^~~~", 1), ("bool b;", 1), ("Doxygen", 1), ("-DSOME", 0)] {
        assert_eq!(tidy.matches(text).count(), times, "{text}: {tidy}");
    }
}

#[test]
fn an_undefined_symbol_is_looked_for_in_the_libraries_that_were_built() {
    let dir = tempfile::tempdir().unwrap();
    for (name, symbols) in [("lib/liba.a", "\0f_all\0"), ("lib64/libb.so", "\0g\0f\0")] {
        files::write(&dir.path().join(name), symbols).unwrap();
    }
    let prefix = [Mount::path(dir.path(), "/p", Access::ReadOnly)];
    let found = |cause| packages::with_symbol(cause, prefix.iter()).unwrap_or_default();
    assert!(found("undefined reference to `f'").ends_with(" f:\n/p/lib64/libb.so"));
    assert!(found("a.so: undefined symbol: h").ends_with(" h: none"));
    assert_eq!(found("undefined reference to `a::f(int)'"), "");
}

#[test]
fn a_huge_command_loses_paths_and_no_flag() {
    let paths = "-I/opt/spack-store/some-package/include ".repeat(500);
    let fitted = fit(&format!("cc {paths}-std=c89 {paths}-o a.o -c a.c"));
    assert_eq!(fitted.matches("[… 496 more paths …]").count(), 2);
    assert!(fitted.contains(" -std=c89 ") && fitted.ends_with(" -o a.o -c a.c"));
}

#[test]
fn each_build_systems_own_log_gives_the_reason_that_it_did_not_print() {
    for (log, reason) in [
        ("auto-bad-flag/config.log", "-mfrob"),
        ("auto-library/config.log", "cannot find -lfrob"),
        ("cmake-cxx-with-c/CMakeConfigureLog.yaml", "depends_on"),
        ("meson-cxx-with-c/meson-log.txt", "depends_on"),
    ] {
        let quoted = probes::failed(File::open(Path::new(FIXTURES).join(log)).unwrap(), "");
        assert!(quoted.contains(reason), "{log}: {quoted}");
        assert!(
            !quoted.contains("#define") && !quoted.contains("ac_cv_"),
            "{quoted}"
        );
    }
}

#[test]
fn an_early_probe_is_quoted_if_the_error_names_it() {
    let probe = |it| format!("configure:1: checking for {it}\nno {it}\nconfigure:1: $? = 1\n");
    let log = ["one", "fftw_plan in -lfftw", "two", "three", "four"].map(probe);
    let quoted = probes::failed(
        log.concat().as_bytes(),
        "configure: error: libfftw is required",
    );
    assert_eq!(quoted + "\n", [1, 3, 4].map(|at| &*log[at]).join("\n"));
}

#[test]
fn a_stage_gives_flags_and_source_and_nothing_beyond_itself() {
    let dir = tempfile::tempdir().unwrap();
    let environment = "SPACK_CFLAGS='-O1 -g'; export SPACK_CFLAGS\nLDFLAGS=''; export LDFLAGS\nHOME=/h; export HOME\n";
    for (path, text) in [
        ("outside.c", "outside"),
        ("stage/spack-build-env.txt", environment),
        ("stage/spack-src/a.c", "one\nA_TOKEN=made-up\n"),
        ("stage/spack-src/a.c.rej", "+hunk\n"),
        ("stage/spack-src/sub/rules.mk", "all:\nFLAGS = -mfrob\n"),
    ] {
        files::write(&dir.path().join(path), text).unwrap();
    }
    let link = dir.path().join("stage/spack-src/link.c");
    std::os::unix::fs::symlink("../../outside.c", link).unwrap();
    let stage = Stage {
        dir: dir.path().join("stage"),
        seen: "/s".into(),
        local: None,
        sight: &Sight::new(&[], Secrets::Hidden),
    };
    assert_eq!(stage.environment(), "SPACK_CFLAGS='-O1 -g'");
    let quoted = |category, cause| stage.pointed_to(&Diagnosis::new(category, cause, None), None);
    for (cause, expected) in [
        (
            "../spack-src/a.c:1:1: error: x",
            "/s/spack-src/a.c:\n>    1| one\n     2| A_TOKEN=[redacted]\n",
        ),
        (
            "cc: error: unrecognized option '-mfrob'",
            "Where the source's build files have -mfrob:\nsub/rules.mk:2: FLAGS = -mfrob\n",
        ),
        (
            "make: *** [sub/rules.mk:1: all] Error 1",
            "/s/spack-src/sub/rules.mk:\n>    1| all:\n     2| FLAGS = -mfrob\n",
        ),
        ("link.c:1:1: error: x", ""),
        ("../../outside.c:1:1: error: x", ""),
    ] {
        assert_eq!(quoted(Category::Compile, cause), expected);
    }
    assert_eq!(
        quoted(Category::Patch, ""),
        "/s/spack-src/a.c.rej:\n+hunk\n"
    );
}

#[test]
fn a_local_source_is_quoted_as_far_as_the_agent_sees_it() {
    let dir = tempfile::tempdir().unwrap();
    let source = dir.path().join("source");
    for path in ["Makefile", "site.mk", "state/old.mk", "config.log"] {
        files::write(&source.join(path), format!("{path} = -mfrob\n")).unwrap();
    }
    let ignored = Source::Hidden(source.join("site.mk"));
    let covers = [
        Mount::new(ignored, "/shown/site.mk", Access::ReadOnly),
        Mount::new(Source::Empty, "/shown/state", Access::ReadWrite),
    ];
    let stage = Stage {
        dir: dir.path().join("stage"),
        seen: "/s".into(),
        local: Some(LocalSource {
            dir: source,
            seen: "/copy".into(),
            shown: "/shown".into(),
        }),
        sight: &Sight::new(&covers, Secrets::Hidden),
    };
    let quoted = |cause| stage.pointed_to(&Diagnosis::new(Category::Compile, cause, None), None);
    assert_eq!(
        quoted("cc: error: unrecognized option '-mfrob'"),
        "Where the source's build files have -mfrob:\nMakefile:1: Makefile = -mfrob\n"
    );
    assert_eq!(quoted("/copy/site.mk:1: missing separator"), "");
    // It is an earlier build's, by hand.
    assert!(stage.open(Path::new("/copy/config.log")).is_none());
}
