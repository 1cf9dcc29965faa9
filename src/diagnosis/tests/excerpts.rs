//! What a planner is shown: enough, bounded, and free of secrets.

use super::{diagnosed, file, numbered};
use crate::diagnosis::excerpt::BUDGET;
use crate::diagnosis::{Category, diagnose, tail};

#[test]
fn it_holds_the_cause_in_context_other_errors_the_tail_and_the_verdict() {
    let filler = numbered(200, |number| format!("step {number}."));
    let excerpt = diagnosed(format!(
        "a.c: In function 'f':\na.c:1:1: error: one\n  1 | f();\n{filler}\
         b.c:2:1: error: two\nb.c:3:1: error: two\n{filler}=== VERDICT ===\nexit_code=2\ngoal_met=no\n"
    ))
    .excerpt;
    assert!(excerpt.starts_with("Cause: a.c:1:1: error: one\n"));
    for part in [
        "a.c: In function 'f':\n>>> a.c:1:1: error: one\n  1 | f();\n",
        "other errors, by line ---\n204: b.c:2:1: error: two\n\n",
        " ---\nstep 124.\n",
        "step 200.\n",
        "verdict ---\nthe verdict says exit_code=2 and goal_met=no\n",
    ] {
        assert!(excerpt.contains(part), "{part}\n\n{excerpt}");
    }
}

#[test]
fn a_short_log_is_shown_once() {
    let excerpt = diagnosed("first\na.c:1:1: error: one\nlast\n").excerpt;
    assert_eq!(
        (
            excerpt.matches("first").count(),
            excerpt.matches("last").count()
        ),
        (1, 1)
    );
}

#[test]
fn it_fits_the_budget_whatever_the_lines() {
    for width in [10, 200, 3000] {
        let log = numbered(300, |number| {
            format!("a.c:1:1: error: {} n{number}", "é ".repeat(width))
        });
        let found = diagnosed(log);
        assert!(found.excerpt.len() <= BUDGET);
        assert!(found.excerpt.contains("n300\n"));
        let stated = found.stated(Category::Install, &"long ".repeat(5000));
        assert!(stated.excerpt.len() <= BUDGET);
    }
}

#[test]
fn secrets_and_control_codes_reach_no_field() {
    let token = format!("ghp_{}\x1b[0m{}", "Ab1".repeat(6), "Cd2".repeat(6));
    let url = format!("https://me:{token}@example.invalid/a.git");
    let wide = format!("{} {token} {}", "a".repeat(490), "b".repeat(490));
    let log = format!(
        "{wide}\n\x1b]0;title\x07a.c:1:1: fatal error: {token}: No such file or directory\n{url}\n"
    );
    let found = diagnosed(&log);
    let stated = found.clone().stated(Category::Fetch, &url);
    let end = tail(file(&log).path(), 500).unwrap();
    for text in [
        format!("{found:?}"),
        format!("{stated:?}"),
        format!("{end:?}"),
    ] {
        assert!(text.contains("[redacted]"));
        assert!(
            !["Ab1", "Cd2", "title", r"\u{1b}"]
                .iter()
                .any(|part| text.contains(part)),
            "{text}"
        );
    }
}

#[test]
fn a_stated_cause_replaces_the_guess_and_keeps_the_evidence() {
    let found = diagnosed(
        "==> p: Executing phase: 'build'\na.c:1:1: fatal error: z.h: No such file or directory",
    );
    let stated = found.stated(Category::OutOfMemory, "killed for memory");
    assert!(stated.category.is_host_fault());
    assert_eq!((stated.missing, stated.line), (None, None));
    assert_eq!(stated.package.as_deref(), Some("p"));
    assert!(stated.hint.unwrap().contains("fewer jobs"));
    assert!(
        stated
            .excerpt
            .starts_with("Cause: killed for memory\n\n--- ")
    );
    assert!(stated.excerpt.contains("z.h"));

    let alone = diagnose(&[]).unwrap().stated(Category::Install, "no bin/p");
    assert_eq!(alone.excerpt, "Cause: no bin/p\n");
}

#[test]
fn a_tail_is_the_last_80_lines_or_as_many_as_fit() {
    let log = file(numbered(100_000, |number| {
        format!("10%\r\x1b[1m{number}\r")
    }));
    let last = numbered(80, |number| (99_920 + number).to_string());
    assert_eq!(tail(log.path(), 4096).unwrap(), last);
    assert_eq!(tail(log.path(), 14).unwrap(), "99999\n100000\n");
    assert_eq!(tail(log.path(), 0).unwrap(), "");
    assert_eq!(tail(file("").path(), 100).unwrap(), "");
}
