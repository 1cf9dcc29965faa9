//! The formats, on text that tries to be more than text, and the exit codes.

use super::*;
use crate::commands::Report as _;
use crate::commands::verify::Report;
use crate::runner::Toolchain;

const HOSTILE: &str = "a <b> & \"c\" ``` @team\n::error::100% \u{1}]]>";

fn report(outcomes: &[Outcome]) -> Report {
    let spec = "foo@1:2 cflags='a|`b`,c'".parse().unwrap();
    let cell = |outcome: &Outcome| Cell::sample(&spec, *outcome, HOSTILE);
    Report {
        results: outcomes.iter().map(cell).collect(),
        recipes: [("foo".into(), "foo/package.py".into())].into(),
        toolchains: vec![Toolchain::default()],
        ..Report::default()
    }
}

#[test]
fn an_error_outranks_a_failure_and_skips_alone_are_no_pass() {
    use Outcome::{Concretized, Error, Failed, Passed, Skipped};
    for (outcomes, exit) in [
        (&[][..], Exit::Met),
        (&[Passed, Skipped], Exit::Met),
        (&[Concretized, Skipped], Exit::Met),
        (&[Concretized, Failed], Exit::NotMet),
        (&[Skipped, Skipped], Exit::NotMet),
        (&[Passed, Failed], Exit::NotMet),
        (&[Failed, Error], Exit::CouldNotWork),
    ] {
        assert_eq!(report(outcomes).exit(), exit, "{outcomes:?}");
    }
}

#[test]
fn text_stays_text_in_junit() {
    let xml = junit::render(&report(&[Outcome::Failed]));
    let message =
        "message=\"a &lt;b&gt; &amp; &quot;c&quot; ``` @team&#10;::error::100% \u{fffd}]]&gt;\"";
    assert!(xml.contains(message) && !xml.contains("<b>"), "{xml}");
}

#[test]
fn text_stays_text_in_markdown() {
    let text = markdown::render(&report(&[Outcome::Failed]));
    assert!(
        text.contains("| `` foo@1:2 cflags='a\\|`b`,c' `` | ❌ failed `unknown` |\n"),
        "{text}"
    );
    assert!(
        text.contains(&format!(": ```` {} ````\n", HOSTILE.replace('\n', " "))),
        "{text}"
    );
    assert!(
        text.contains(&format!("````text\n{HOSTILE}\n````\n")),
        "{text}"
    );
}

#[test]
fn a_long_markdown_report_fits_in_a_comment() {
    let text = markdown::render(&report(&[Outcome::Failed; 1000]));
    assert!(text.len() < 65_536 && text.contains("left out"));
}

#[test]
fn text_stays_text_in_annotations_and_the_grid() {
    let report = report(&[Outcome::Failed]);
    assert_eq!(
        github::annotations(&report),
        "::error file=foo/package.py,line=1,title=foo@1%3A2 cflags='a|`b`%2Cc' (gcc) failed::\
         a <b> & \"c\" ``` @team%0A::error::100%25 ]]>\n"
    );
    let grid = grid::render(&report);
    assert!(
        grid.lines().all(|line| !line.trim().starts_with("::")),
        "{grid}"
    );
}
