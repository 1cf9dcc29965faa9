//! The report of `verify`, in each format that was asked for.

mod github;
pub mod grid;
mod junit;
mod markdown;
#[cfg(test)]
mod tests;

use std::path::Path;

use super::inert;
use super::output::{self, Output};
use crate::commands::overwrite::write_report;
use crate::commands::verify::{Destinations, Request, Verified, comment, verify};
use crate::commands::{Exit, Result};
use crate::context::Context;
use crate::spack::Outcome;
use crate::spack::matrix::{Base, Cell, Change};
use crate::text;
use crate::web::{self, Site};

pub async fn run(
    file: &Path,
    request: &Request,
    output: Output,
    context: &Context,
) -> Result<Exit> {
    let mut verified = Box::pin(verify(file, request, context)).await?;
    output::eprint("\n");
    let exit = output.report(&verified.report, grid::render);

    let mut published = write_reports(&mut verified, &request.destinations, context);
    // An interrupted run leaves the last comment as it is.
    if let Some(pull) = &verified.pull
        && request.pull.comment
        && !context.cancel.is_cancelled()
    {
        let text = markdown::render(&verified.report);
        published = published.and(comment(pull, &text, context).await);
    }
    Ok(
        match published.inspect_err(|error| output::explain(&**error)) {
            _ if context.cancel.is_cancelled() => Exit::Interrupted,
            Ok(()) => exit,
            Err(_) => Exit::CouldNotWork,
        },
    )
}

/// Writes the report to each destination, and gives the first error, also that of storing it.
pub fn write_reports(verified: &mut Verified, to: &Destinations, context: &Context) -> Result<()> {
    let report = &verified.report;
    let site = Site::Verification {
        dir: verified.dir.path().to_owned(),
        cache: context.cache.clone(),
    };
    // One that cannot be written costs none of the others.
    let written = [
        Some(std::mem::replace(&mut verified.saved, Ok(()))),
        (to.junit.as_ref()).map(|path| write_report(path, junit::render(report))),
        (to.markdown.as_ref()).map(|path| write_report(path, markdown::render(report))),
        (to.html.as_ref()).map(|path| write_report(path, web::report(&site))),
        inert::in_github_actions().then(|| github::publish(report)),
    ];
    written.into_iter().flatten().try_for_each(|it| Ok(it?))
}

/// What the base gave for a failed cell, such as `regressed: passed at the base`.
fn comparison(cell: &Cell) -> Option<String> {
    let change = cell.change.filter(|_| cell.outcome() == Outcome::Failed)?;
    Some(match &cell.base {
        None => "new: the base does not have it".into(),
        Some(Base {
            outcome,
            cause: None,
            ..
        }) => format!("{change}: {outcome} at the base"),
        Some(Base {
            outcome,
            cause: Some(cause),
            ..
        }) => {
            format!(
                "{change}: {outcome} at the base, with {}",
                text::one_line(cause, 200)
            )
        }
    })
}

/// What each format says after an outcome: how it has changed, and then [`findings`].
fn remarks(cell: &Cell) -> Vec<String> {
    let change = match cell.change {
        Some(Change::Same) => cell.was_broken_already().then(|| "as before".into()),
        change => change.map(|it| it.to_string()),
    };
    change.into_iter().chain(findings(cell)).collect()
}

/// The kind of failure, the graph that was not built, or the compilers and the tests.
fn findings(cell: &Cell) -> Vec<String> {
    if let Some(nodes @ [root, ..]) = cell.unbuilt.as_deref() {
        let root = format!("{}@{}/{}", root.name, root.version, root.hash.short());
        return vec![text::plain(&root), text::count(nodes.len(), "node")];
    }
    if cell.outcome() != Outcome::Passed {
        return cell.category().iter().map(ToString::to_string).collect();
    }
    let mut remarks: Vec<_> = cell.compilers.values().cloned().collect();
    remarks.dedup();
    if remarks.is_empty() {
        remarks.push("no compiler declared".into());
    }
    remarks.extend(cell.tests.as_ref().map(ToString::to_string));
    remarks
}
