//! A pull request's title and description, by the conventions of spack-packages.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::verified::{Proof, Verified};
use crate::repair::session::{Attempt, Session};
use crate::spack::Verification;
use crate::spack::recipe::{Directive, Recipe};
use crate::text::{markdown, redact};

/// The marks around our part of a description. An update keeps what the user wrote outside them.
const BEGIN: &str = "<!-- spack-agent: begin -->";
const END: &str = "<!-- spack-agent: end -->";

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
    let mut text = format!(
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
