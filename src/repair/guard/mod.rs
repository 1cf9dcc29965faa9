//! The guard on a planner's edits: keeps an honest plan, and undoes one that takes a shortcut.

mod baseline;
mod changes;
mod edits;
mod effects;
mod fence;
pub mod leniency;
mod review;
mod snapshot;
mod weakening;

pub use baseline::Baseline;
pub use changes::Changes;
pub use edits::{Edits, patch};
pub use effects::{Findings, Terms, judge as judge_effects};
pub use fence::Fence;
pub use review::to_review;
pub use snapshot::Snapshot;

use crate::files::Result;
use crate::spack::recipe::Recipe;
use crate::spack::recipe::update::Revision;
use changes::Change;

/// What the guard made of a plan's edits.
#[derive(Debug)]
pub struct Ruling {
    pub changes: Changes,
    /// Empty if the edits were kept.
    pub undone_because: Vec<String>,
    /// The weakenings that `allow_weakening` let through.
    pub permitted: Vec<String>,
}

/// The most reasons that go into a prompt. A rewritten recipe can lose a hundred versions.
const MAX_REASONS: usize = 20;

/// Rules on what changed since `before_plan`, and restores that snapshot if the plan is undone.
/// `revision` is the session's update, if it has one.
pub fn judge(
    session_start: &Snapshot,
    before_plan: &Snapshot,
    revision: Option<&Revision>,
    allow_weakening: bool,
) -> Result<Ruling> {
    before_plan.remove_caches()?;
    let found = before_plan.compare()?;
    let changes = Changes::of(&found);
    let mut reasons = changes::refusals(&found);
    let mut weakenings = Vec::new();
    for change in &found {
        if change.is_recipe() {
            weakenings.extend(blame(session_start, change, revision)?);
        }
        let flags = leniency::unsound_in(change).into_iter();
        weakenings.extend(flags.map(|what| sentence(&change.name, &what)));
    }
    tracing::debug!(
        files = found.len(),
        refusals = reasons.len(),
        weakenings = weakenings.len(),
        allow_weakening,
        "the guard has judged the edits"
    );
    if !allow_weakening {
        reasons.append(&mut weakenings);
    }
    if !reasons.is_empty() {
        before_plan.restore()?;
        weakenings.clear();
    }
    Ok(Ruling {
        changes,
        undone_because: at_most_a_page(reasons),
        permitted: weakenings,
    })
}

pub fn at_most_a_page(mut reasons: Vec<String>) -> Vec<String> {
    if reasons.len() > MAX_REASONS {
        let more = reasons.split_off(MAX_REASONS - 1).len();
        reasons.push(format!("The plan made {more} more changes like these."));
    }
    reasons
}

/// What one recipe has lost since the start of the session, as far as this plan is the cause.
fn blame(
    session_start: &Snapshot,
    change: &Change,
    revision: Option<&Revision>,
) -> Result<Vec<String>> {
    let start = if session_start.covers(&change.path) {
        session_start.content(&change.path)?
    } else {
        change.before.clone()
    };
    let name = &change.name;
    let (Some(start), Some(before)) = (start, &change.before) else {
        return blame_new(session_start.draft.as_deref(), change);
    };
    let Some(after) = &change.after else {
        // A link or a special file in its place has been refused already.
        let deleted = change.refusal.is_none();
        return Ok(Vec::from_iter(
            deleted.then(|| format!("The plan deleted {name}.")),
        ));
    };
    let [start, before, after] = [&start, before, after].map(|bytes| Recipe::from_bytes(bytes));
    let mut lost = weakening::blame(&start, &before, &after);
    if let Some(revision) = revision {
        let recipes = [&start, &before, &after];
        lost.extend(weakening::blame_for_patches(revision, recipes));
        lost.extend(weakening::blame_for_addresses(&revision.version, recipes));
    }
    Ok(lost.into_iter().map(|what| sentence(name, &what)).collect())
}

/// What a recipe that is new in this session has lost. It is a guess that plans may mend, so only
/// two losses count: that of a draft's checksum, and that of all code to build.
fn blame_new(draft: Option<&Snapshot>, change: &Change) -> Result<Vec<String>> {
    let drafted = match draft.filter(|draft| draft.covers(&change.path)) {
        Some(draft) => draft.content(&change.path)?,
        None => None,
    };
    let [draft, before, after] = [&drafted, &change.before, &change.after]
        .map(|bytes| Recipe::from_bytes(bytes.as_deref().unwrap_or_default()));
    let mut lost = weakening::blame_for_checksums(&draft, &before, &after);
    if weakening::has_code(&before) && !weakening::has_code(&after) {
        lost.push("made a package without code, so that nothing is built".into());
    }
    Ok(lost
        .iter()
        .map(|what| sentence(&change.name, what))
        .collect())
}

/// "In NAME, the plan WHAT.", on one short line, whatever the planner put into either.
fn sentence(name: &str, what: &str) -> String {
    const MAX_CHARS: usize = 400;
    let sentence = format!("In {name}, the plan {what}");
    let printable = sentence.chars().filter(|c| !c.is_control());
    printable.take(MAX_CHARS).chain(['.']).collect()
}

#[cfg(test)]
mod tests;
