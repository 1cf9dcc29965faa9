//! The report of `prove`, as text.

use std::fmt::Write;

use console::style;

use super::output::table;
use crate::commands::prove::Verdicts;
use crate::diagnosis::Category;
use crate::files::archive::Difference;
use crate::spack::proof::{Facts, Failure, Kind, Verdict};
use crate::text::{self, count};

/// How many differences are shown as text. The JSON has them all.
const SHOWN: usize = 40;

pub fn describe(verdicts: &Verdicts) -> String {
    verdicts.results.iter().map(one).collect()
}

fn one(verdict: &Verdict) -> String {
    let good = |word| style(word).green().bold();
    let bad = |word| style(word).red().bold();
    let (word, text) = match verdict {
        Verdict::Proven {
            facts,
            proof,
            log,
            bundle,
            differences,
            warnings,
        } => {
            let mut rows = rows(facts);
            for (label, path) in [
                ("proof", Some(proof)),
                ("log", Some(log)),
                ("bundle", bundle.as_ref()),
            ] {
                rows.extend(path.map(|path| vec![label.into(), path.display().to_string()]));
            }
            let twice = differences.as_deref().map(|found| match found.len() {
                0 => "both builds installed the same bytes\n".to_owned(),
                n => format!(
                    "the two builds differ in {}:\n{}",
                    count(n, "file"),
                    list(found)
                ),
            });
            let (claim, twice) = (claim(facts), twice.unwrap_or_default());
            let mut text = format!("{claim}\n{}{twice}", table(2, &rows));
            for warning in warnings {
                let _ = writeln!(text, "warning: {warning}");
            }
            (good("proven"), text)
        }
        Verdict::Confirmed { facts, unconfirmed } => {
            let files = match unconfirmed.len() {
                0 => "every installed file has the digest in the proof\n".to_owned(),
                n => format!(
                    "not confirmed: {n} of {}, which two builds here did not have alike either\n{}",
                    count(facts.files, "file"),
                    list(unconfirmed)
                ),
            };
            let rows = table(2, &rows(facts));
            (
                good(["confirmed in part", "confirmed"][usize::from(unconfirmed.is_empty())]),
                format!("{}\n{rows}{files}", claim(facts)),
            )
        }
        Verdict::NotReproduced { facts, differences } => {
            let hint = "a proof made with --twice lists the files that differ from build to build";
            let (claim, list) = (claim(facts), list(differences));
            let text = format!("{claim}, but installs other files\n{list}hint: {hint}\n");
            (bad("not reproduced"), text)
        }
        Verdict::Altered { differences } => (
            bad("altered"),
            format!(
                "these are not as proven, so nothing was built\n{}",
                list(differences)
            ),
        ),
        Verdict::Failed(failure) => (bad("failed"), failed(failure)),
    };
    // A proof that is being checked may hold any text.
    let lines = text.lines().map(|line| text::plain(line) + "\n");
    format!("{word}: {}", lines.collect::<String>())
}

fn claim(facts: &Facts) -> String {
    let (spec, toolchain) = (&facts.spec, facts.toolchain);
    format!("{spec} builds with {toolchain} and no network")
}

fn rows(facts: &Facts) -> Vec<Vec<String>> {
    let (inside, outside) = (&facts.isolation.inside, &facts.isolation.outside);
    let compilers = facts.compilers.iter();
    let compilers: Vec<_> = compilers.map(|(it, by)| format!("{it}: {by}")).collect();
    let isolation = format!(
        "inside: only {}, {}; {}'s record: network {}",
        inside.interfaces.join(" and "),
        count(inside.routes.len(), "route"),
        outside.witness(),
        outside.mode
    );
    [
        ("built", facts.built.join(", ")),
        ("sources", count(facts.sources, "archive")),
        ("checkouts", facts.checkouts.join(", ")),
        ("compilers", compilers.join(", ")),
        ("on trust", facts.externals.join(", ")),
        ("isolation", isolation),
        ("installed", count(facts.files, "file")),
        ("checked", facts.checks.to_string()),
    ]
    .into_iter()
    .filter(|(_, value)| !value.is_empty())
    .map(|(label, value)| vec![label.to_owned(), value])
    .collect()
}

fn failed(failure: &Failure) -> String {
    let package = failure.package.as_deref().unwrap_or("the spec");
    let url = failure.url.as_deref();
    let mut text = match failure.kind {
        Kind::CacheGap => format!(
            "{package} needs {}, which is not in the cache and cannot be fetched\n",
            url.unwrap_or("a source")
        ),
        Kind::BuildDownload => format!(
            "the build of {package} downloads {}, which its recipe does not declare\n",
            url.unwrap_or("from an address that its log does not give")
        ),
        Kind::Other if matches!(failure.category, Category::Checksum | Category::Fetch) => {
            format!("{package} has a wrong source ({})\n", failure.category)
        }
        Kind::Other => format!("{package} does not build ({})\n", failure.category),
    };
    let _ = writeln!(text, "  {}\nlog: {}", failure.cause, failure.log.display());
    if let Some(hint) = &failure.hint {
        let _ = writeln!(text, "hint: {hint}");
    }
    text
}

fn list(differences: &[Difference]) -> String {
    let mut text = String::new();
    for Difference { name, reason } in differences.iter().take(SHOWN) {
        let [name, reason] = [name, reason].map(|it| it.replace('\n', " "));
        let _ = writeln!(text, "  {name}: {reason}");
    }
    if let more @ 1.. = differences.len().saturating_sub(SHOWN) {
        let _ = writeln!(text, "  and {more} more; --json lists them all");
    }
    text
}
