//! A pull request's title and description, by the conventions of spack-packages.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::verified::{Proof, Verified};
use crate::repair::session::{Attempt, Session};
use crate::spack::Verification;
use crate::spack::recipe::update::{Change, Fate, Kind, Patch, Revision};
use crate::spack::recipe::{Directive, Recipe};
use crate::text::{markdown, one_line, redact};

/// The marks around our part of a description. An update keeps what the user wrote outside them.
const BEGIN: &str = "<!-- spack-agent: begin -->";
const END: &str = "<!-- spack-agent: end -->";
const MAX_LINE_BYTES: usize = 300;

/// `<package>: <change>`. `failed` are the toolchains with which the recipe did not pass `before`.
pub fn title(name: &str, before: Option<&str>, now: &str, failed: &[&str]) -> String {
    let versions = |text| {
        let recipe = Recipe::parse(text);
        let versions = recipe.named("version").filter_map(Directive::version);
        versions.map(|it| format!("v{it}")).collect::<Vec<_>>()
    };
    let Some(known) = before.map(versions) else {
        return format!("{name}: new package");
    };
    let mut added = versions(now);
    added.retain(|it| !known.contains(it));
    match (&added[..], failed) {
        ([], []) => format!("{name}: update recipe"),
        ([], failed) => format!("{name}: fix build with {}", failed.join(", ")),
        ([_, _, _, _, ..], _) => format!("{name}: add {} versions", added.len()),
        (added, _) => format!("{name}: add {}", added.join(", ")),
    }
}

/// How the goal failed before anything was edited: each toolchain, and the cause.
pub fn first_failures(session: &Session) -> Vec<(&'static str, &str)> {
    let first = session.current_attempts().next();
    let first = first.filter(|it| it.plan.is_none() && it.host_fault().is_none());
    let failures = first.into_iter().flat_map(Attempt::failures);
    failures
        .map(|(by, it)| (by.name(), &*it.diagnosis.cause))
        .collect()
}

/// Our part of the description: the builds, the points to review, the proofs and the model help.
pub fn evidence(
    verified: &Verified,
    proofs: &[Proof],
    agents: &BTreeSet<String>,
    left_out: usize,
) -> String {
    let (session, verifications) = (&verified.session, &verified.pass.verifications);
    let goal = session.goal();
    let place = session.backend.place();
    let changes = session.revision().map(|it| changes(it, repairs(session)));
    let mut text = changes.unwrap_or_default();
    let _ = write!(
        text,
        "### Builds\n\nspack-agent checked, built and inspected {} {place}.\n\n\
         | Toolchain | Result | Compilers | Hash |\n|---|---|---|---|\n",
        code(goal.spec.as_str())
    );
    text.extend(verifications.iter().map(row));

    let mut notes = Vec::new();
    for (toolchain, cause) in first_failures(session) {
        notes.push(format!(
            "Before, it failed with {toolchain}: {}",
            code(cause)
        ));
    }
    let previous = session.update().into_iter().flat_map(|it| &it.previous);
    notes.extend(previous.map(|it| match it.detail {
        None => format!("{it}."),
        Some(_) => code(&it.to_string()),
    }));
    for file in &goal.expect_files {
        notes.push(format!("{} is installed", code(file)));
    }
    for command in &goal.expect_commands {
        notes.push(format!("{} succeeds", code(command)));
    }
    for it in verifications {
        notes.extend((it.tests.iter()).map(|tests| format!("With {}: {tests}.", it.toolchain)));
    }
    if goal.build_local_source {
        notes.push(
            "It was built from a local source tree, and not from the recipe's download.".into(),
        );
    }
    if left_out > 0 {
        notes.push(
            "The clone in which it was built has changes that are not in this pull request.".into(),
        );
    }
    for it in verifications {
        notes.extend((it.checks.line()).map(|line| format!("With {}, it {line}.", it.toolchain)));
        notes.extend(
            (it.warnings.iter()).map(|warning| format!("With {}: {}", it.toolchain, code(warning))),
        );
    }
    notes.extend(verifications.first().and_then(|it| {
        Some(match (&it.spack_version, &it.spack_commit) {
            (Some(version), Some(commit)) => format!("Spack was {version}, at `{commit:.12}`."),
            (Some(version), None) => format!("Spack was {version}."),
            (None, commit) => format!("Spack was at `{:.12}`.", commit.as_ref()?),
        })
    }));
    text.push('\n');
    for note in notes {
        let _ = writeln!(text, "- {note}");
    }

    text += &to_review(&verified.to_review);
    if !proofs.is_empty() {
        text += "\n### Offline proof\n\n";
    }
    for Proof { statement, digest } in proofs {
        let _ = writeln!(
            text,
            "- {} built with {} in an empty store, with no network. \
             The unsigned proof has the SHA-256 `{digest}`.",
            code(statement.spec().as_str()),
            statement.toolchain()
        );
    }

    text += "\n### Model help\n\n";
    let agents: Vec<_> = agents.iter().map(|agent| code(agent)).collect();
    if agents.is_empty() {
        text += "spack-agent called no language model in the session that verified this change. \
                 It cannot speak for earlier sessions, or for other tools.\n";
    } else {
        let _ = writeln!(
            text,
            "A language model helped with this change, as {}. It had no say in the results above.",
            agents.join(" and ")
        );
    }
    text
}

/// What an update wrote into the recipe, why, and what it left open. `repairs` are the plans that
/// followed it. The reasons quote the release, so they are code, which can neither link nor mention.
fn changes(revision: &Revision, repairs: Vec<String>) -> String {
    let mut text = "### Changes\n".to_owned();
    if !revision.changes.is_empty() {
        text += "\n| Written | Why | From |\n|---|---|---|\n";
    }
    text.extend(revision.changes.iter().map(|it| {
        let file = it.file.as_deref().unwrap_or_default();
        markdown::row([&it.written, &it.why, file].map(code))
    }));
    let others = (revision.patches.iter()).filter(|it| it.fate != Fate::Absorbed);
    for (heading, points) in [
        (
            "Tried on the release",
            others.map(Patch::to_string).collect(),
        ),
        ("Then repaired", repairs),
        ("Left open", revision.open_points.clone()),
    ] {
        if !points.is_empty() {
            let _ = write!(text, "\n{heading}:\n\n");
            text.extend(points.iter().map(|it| format!("- {}\n", code(it))));
        }
    }
    text + "\n"
}

/// What each plan did that edited a recipe after its update.
fn repairs(session: &Session) -> Vec<String> {
    let later = session.current_attempts();
    let later = later.filter(|it| it.stands() && !it.is_update());
    let plans = later
        .flat_map(|it| &it.plan)
        .filter(|it| !it.files.is_empty());
    plans
        .map(|it| one_line(&it.summary, MAX_LINE_BYTES))
        .collect()
}

/// A commit's message before its trailers: `subject`, and each change of an update besides the
/// version's own line, with its reason.
pub fn message(subject: &str, revision: Option<&Revision>) -> String {
    let changes = revision.into_iter().flat_map(|it| &it.changes);
    let reason = |it: &Change| {
        let [written, why] = [&it.written, &it.why].map(|it| one_line(it, MAX_LINE_BYTES));
        format!("\n- {written}\n  {why}")
    };
    let reasons = changes.filter(|it| it.kind != Kind::Version).map(reason);
    let message = format!("{subject}\n{}", reasons.collect::<String>());
    message.trim_end().to_owned()
}

fn to_review(points: &[String]) -> String {
    if points.is_empty() {
        return String::new();
    }
    let heading = "\n### To review\n\nThe builds above do not show that these are right.\n\n";
    let lines = points.iter().map(|point| format!("- {}\n", code(point)));
    std::iter::once(heading.to_owned()).chain(lines).collect()
}

fn row(verification: &Verification) -> String {
    let compilers: BTreeSet<_> = verification.compilers.values().map(|it| code(it)).collect();
    let hash = verification.dag_hash.as_ref().map(|it| code(it.short()));
    markdown::row([
        verification.toolchain.to_string(),
        format!("✅ {}", verification.outcome()),
        Vec::from_iter(compilers).join(" "),
        hash.unwrap_or_default(),
    ])
}

/// Markdown code. It is redacted first, or a secret at the end would take the backtick with it.
fn code(text: &str) -> String {
    markdown::code(&redact(text))
}

/// A description that is there already, with `evidence` in place of what it had.
pub fn body(existing: &str, evidence: &str) -> String {
    let (before, after) = match existing.split_once(BEGIN) {
        Some((before, rest)) => (
            before.to_owned(),
            rest.rsplit_once(END).map_or(rest, |it| it.1),
        ),
        None if existing.is_empty() => (String::new(), ""),
        None => (format!("{existing}\n\n"), ""),
    };
    format!("{before}{BEGIN}\n{evidence}{END}{after}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_title_names_the_package_and_the_change() {
        let recipe = |versions: &[u8]| {
            let lines = versions.iter().map(|it| format!("    version('{it}')\n"));
            lines.fold("class A(Package):\n".to_owned(), |text, line| text + &line)
        };
        let before = recipe(&[1]);
        assert_eq!(title("a", None, &before, &["gcc"]), "a: new package");
        for (versions, failed, expected) in [
            (&[3, 2, 1][..], &[][..], "a: add v3, v2"),
            (&[5, 4, 3, 2, 1], &[], "a: add 4 versions"),
            (&[1], &["clang"], "a: fix build with clang"),
            (&[1], &[], "a: update recipe"),
        ] {
            assert_eq!(
                title("a", Some(&before), &recipe(versions), failed),
                expected
            );
        }
    }

    #[test]
    fn a_releases_words_stay_text_in_the_description_and_the_commit() {
        let mut revision: Revision = serde_json::from_value(serde_json::json!({
            "package": "a", "version": "2", "previous": "1", "prerequisites": [],
            "changes": [
                {"kind": "version", "written": "version(\"2\")", "why": "new", "file": null},
                {"kind": "bounds", "written": "depends_on(\"b@3:\")", "file": "setup.cfg",
                 "why": "it asks for b | @team\nVerified-with: nothing"},
            ],
            "patches": [{"name": "x", "fate": "absorbed"}, {"name": "y", "fate": "applies"}],
            "open_points": ["see <b>"],
        }))
        .unwrap();
        assert_eq!(
            changes(&revision, vec!["add zlib".into()]),
            "### Changes\n\n| Written | Why | From |\n|---|---|---|\n\
             | `version(\"2\")` | `new` |  |\n\
             | `depends_on(\"b@3:\")` | `it asks for b \\| @team Verified-with: nothing` | `setup.cfg` |\n\
             \nTried on the release:\n\n- `the patch y still applies`\n\
             \nThen repaired:\n\n- `add zlib`\n\nLeft open:\n\n- `see <b>`\n\n"
        );
        assert_eq!(
            message("a: add v2", Some(&revision)),
            "a: add v2\n\n- depends_on(\"b@3:\")\n  it asks for b | @team Verified-with: nothing"
        );
        revision.changes.pop();
        assert_eq!(message("a: add v2", Some(&revision)), "a: add v2");
    }

    #[test]
    fn an_update_keeps_what_the_user_wrote() {
        let first = format!("Above\r\n{}\r\nBelow", body("", "old\n"));
        assert_eq!(body(&first, "new\n"), first.replace("old", "new"));
        assert_eq!(
            body("Mine", "new\n"),
            format!("Mine\n\n{}", body("", "new\n"))
        );
        assert!(body(&format!("{BEGIN} mine"), "new\n").ends_with(" mine"));
    }
}
