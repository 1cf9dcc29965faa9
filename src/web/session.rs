//! A repair session as an entry: `status`, with each attempt's diff and cells.

use std::io::Read;
use std::path::Path;

use serde_json::{Value, json};

use super::Result;
use super::cell::{self, Row};
use super::entry::{Entry, Files};
use crate::files::untrusted;
use crate::repair::session::{Attempt, Dir, Outcome, Session, State, Status};
use crate::runner::Toolchain;
use crate::spack::matrix::{Cell, CellState};
use crate::spack::recipe::update::Revision;

/// How many bytes of a diff the page shows. It links to the whole.
const DIFF_LIMIT: u64 = 64 << 10;

pub fn entry(dir: &Dir) -> Result<Option<Entry>> {
    let holder = dir.holder();
    let Some(session) = dir.load()? else {
        return Ok(None);
    };
    let status = Status::of(&session, dir).held_by(holder.or_else(|| dir.holder()));
    let mut files = Files::below(dir.path());
    let mut details = json!(status);
    details["context"] = json!(session.goal().context);
    details["toolchains"] = json!(session.toolchains);
    if let Some(update) = session.update() {
        show_revision(&mut details, &update.revision);
        details["previous_remarks"] = update.previous.iter().map(ToString::to_string).collect();
    }
    for (index, attempt) in session.attempts.iter().enumerate() {
        let is_live = status.state == State::Running;
        let cell =
            |toolchain: &Toolchain| cell(&session, attempt, *toolchain, is_live, dir, &mut files);
        let cells: Vec<_> = session.toolchains.iter().filter_map(cell).collect();

        let shown = &mut details["attempts"][index];
        let mut file = |ending| files.log(&dir.step_file(attempt.step, ending));
        file("_first_failure.log");
        let diff = file(".diff");
        shown["log"] = json!(file(".log"));
        shown["script_file"] = json!(file(".sh"));
        shown["diff_text"] = json!(diff.as_ref().and_then(|name| beginning(dir.path(), name)));
        shown["diff"] = json!(diff);
        shown["is_update"] = json!(attempt.plan.as_ref().is_some_and(|it| it.is_update));
        shown["cells"] = json!(cells);
        files.logs_in(&dir.work(attempt.step, None).within("plan").logs());
    }
    Ok(Some(Entry {
        title: session.goal().spec.to_string(),
        state: json!(status.state),
        started: Some(session.started),
        details,
        files,
        list: None,
    }))
}

/// An attempt with one toolchain, in the shape of `verify`'s results.
fn cell(
    session: &Session,
    attempt: &Attempt,
    toolchain: Toolchain,
    is_live: bool,
    dir: &Dir,
    files: &mut Files,
) -> Option<Value> {
    let spec = &session.goals[attempt.goal].goal.spec;
    let mut verifications = attempt.verifications.iter();
    let row = match verifications.find(|it| it.toolchain == toolchain) {
        Some(verification) => Row::ended(Cell::recorded(spec, verification.clone())),
        None if matches!(attempt.outcome, Outcome::Verifying | Outcome::Interrupted) => Row {
            cell: CellState::Planned {
                spec: spec.clone(),
                toolchain,
            },
            state: cell::State::unfinished(is_live && attempt.outcome == Outcome::Verifying),
        },
        None => return None,
    };
    let one_of_several = (session.toolchains.len() > 1).then_some(toolchain);
    let work = dir.work(attempt.step, one_of_several);
    Some(row.linked(files, &work, &dir.step_file(attempt.step, ".log")))
}

/// Adds what an update changed, and what became of its patches, as sentences.
pub fn show_revision(details: &mut Value, revision: &Revision) {
    let patches = revision.patches.iter().map(ToString::to_string);
    details["revision"] = json!(revision);
    details["patch_remarks"] = patches.collect();
}

/// The first whole lines of a diff below `root`.
pub fn beginning(root: &Path, name: &str) -> Option<String> {
    let mut bytes = Vec::new();
    let file = untrusted::open(root, name).ok()??;
    file.take(DIFF_LIMIT).read_to_end(&mut bytes).ok()?;
    bytes.truncate(memchr::memrchr(b'\n', &bytes)?);
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
