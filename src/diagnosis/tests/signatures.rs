//! One failure has one signature, and two failures have two.

use super::diagnosed;
use crate::diagnosis::{Category, Signature, diagnose};

fn signature(log: &str) -> Signature {
    diagnosed(log).signature
}

#[test]
fn what_changes_between_runs_is_ignored() {
    for (first, second) in [
        (
            "/tmp/a/spack-stage-p-1.0-6h5s743rmh6xpf6ykcze2jd76egje4qh/spack-src/a.c:2:3: error: ‘x’ undeclared",
            "/s/spack-stage-p-1.0-wkbt75kmqrdskyyd7uxtiirxjrveuxcd/spack-src/a.c:71:9: error: 'x' undeclared",
        ),
        (
            "ld: /tmp/ccJZmosc.o:a.c:(.text+0x5): multiple definition of `f'",
            "ld: /tmp/cc0aQ1bX.o:a.c:(.text+0x1f): multiple definition of `f'",
        ),
        (
            "a.c:1:1: error: one\nmake[2]: *** [a.o] Error 1\nb.c:1:1: error: two",
            "b.c:1:1: error: two\nmake[1]: *** [b.o] Error 1\na.c:1:1: error: one",
        ),
        (
            "2/9 Test #2: solver ....***Failed    0.52 sec",
            "7/9 Test #2: solver ....***Failed   11.03 sec",
        ),
        (
            "gcc: fatal error: Killed signal terminated program cc1\nmake: *** [a.o] Error 1",
            "gcc: fatal error: Killed signal terminated program cc1\nb.s:9: Error: cut short",
        ),
        (
            "2026-01-02 10:00:01 pid 12 gave up on /tmp/tmpab_12xyz after 3.2s\nmake[1]: *** [Makefile:3: all] Error 1",
            "2026-03-04 11:30:59 pid 981 gave up on /var/tmp0q9w8e7r after 1m4s\nmake[2]: *** [Makefile:5: all] Error 1",
        ),
    ] {
        assert_eq!(signature(first), signature(second), "{first}");
    }
}

#[test]
fn different_failures_differ() {
    let logs = [
        "a.c:1:1: error: 'x1' undeclared",
        "a.c:1:1: error: 'x2' undeclared",
        "b.c:1:1: error: 'x1' undeclared",
        "a.c:1:1: error: 'x1' undeclared\na.c:2:1: error: 'x2' undeclared",
        "==> p: Executing phase: 'build'\na.c:1:1: error: 'x1' undeclared",
        "==> q: Executing phase: 'build'\na.c:1:1: error: 'x1' undeclared",
        "a.c:1:1: fatal error: sys/a.h: No such file or directory",
        "a.c:1:1: fatal error: linux/a.h: No such file or directory",
        "==> Error: failed to concretize `p` for the following reasons:\n 1. Cannot satisfy 'q@1.2:1.4'",
        "==> Error: failed to concretize `p` for the following reasons:\n 1. Cannot satisfy 'q@1.2:1.5'",
        "==> Error: failed to concretize `p` for the following reasons:\n 1. Cannot satisfy 'q@1.x:2'",
        "==> Error: failed to concretize `p` for the following reasons:\n 1. Cannot satisfy 'q@1.x:3'",
        "FetchError: All fetchers failed\n  https://example.invalid/v1/p.tgz: 404",
        "FetchError: All fetchers failed\n  https://example.invalid/v2/p.tgz: 404",
        "table 7 is odd\ngiving up\nmake: *** [all] Error 1",
        "table 8 is odd\ngiving up\nmake: *** [all] Error 1",
        "table 7 is odd\nError: giving up\nmake: *** [all] Error 1",
        "table 8 is odd\nError: giving up\nmake: *** [all] Error 1",
        "make: *** [docs] Error 1",
        "make: *** [all] Error 1",
        "Command exited with status 1:\n    ./configure --with-a",
        "Command exited with status 1:\n    ./configure --with-b",
        "no reason",
        "",
    ];
    for (index, log) in logs.iter().enumerate() {
        for other in &logs[..index] {
            assert_ne!(signature(log), signature(other), "{log}\n\n{other}");
        }
    }
}

#[test]
fn a_stated_cause_alone_decides_the_signature() {
    let stated = |log, cause| diagnosed(log).stated(Category::Install, cause).signature;
    assert_eq!(stated("one", "no bin/p"), stated("two", "no bin/p"));
    assert_ne!(stated("one", "no bin/p"), stated("one", "no bin/q"));
}

#[test]
fn a_diagnosis_is_stored_with_short_names() {
    let found = diagnose(&[])
        .unwrap()
        .stated(Category::OutOfMemory, "killed");
    let stored = serde_json::to_value(&found).unwrap();
    assert_eq!(stored["category"], "out-of-memory");
    assert_eq!(stored["signature"], found.signature.to_string());
    assert_eq!(serde_json::from_value(stored).ok(), Some(found));
}
