//! Finds what a recipe has lost against an earlier one. A pure comparison: nothing is run.

mod addresses;
mod build_system;
mod checks;
mod choices;
mod condition;
mod patches;
mod sources;

pub use addresses::blame_for_addresses;
pub use build_system::has_code;
pub use condition::covers;
pub use patches::blame_for_patches;

use crate::repair::add_new;
use crate::spack::recipe::Recipe;

#[derive(Debug, PartialEq, Eq)]
struct Loss {
    /// Names for what was weakened, such as `version 1.0`. Two losses of one thing share a name.
    subjects: Vec<String>,
    /// Completes "The plan …".
    what: String,
}

impl Loss {
    fn new(subject: &str, what: String) -> Self {
        let subjects = vec![subject.to_owned()];
        Self { subjects, what }
    }
}

/// What `after` has lost against `start`, and has also lost against `before`.
///
/// So a plan may take back what an earlier plan added, and is not blamed for the user's edits.
pub fn blame(start: &Recipe, before: &Recipe, after: &Recipe) -> Vec<String> {
    // A recipe that cannot be read in full could hide a loss, which would then count as old.
    if let (None, Some(line)) = (before.syntax_error, after.syntax_error) {
        return vec![format!(
            "left a syntax error in the statement on line {line}"
        )];
    }
    let recent = losses(before, after).into_iter();
    let recent: Vec<_> = recent.flat_map(|loss| loss.subjects).collect();
    let (mut all, mut blamed) = (losses(start, after), Vec::new());
    all.retain(|loss| loss.subjects.iter().any(|it| recent.contains(it)));
    add_new(&mut blamed, all.into_iter().map(|loss| loss.what));
    blamed
}

/// The checksums of `draft` that `before` still gave to a version, and `after` does not.
///
/// The version may be renamed, but not so that another takes its place.
pub fn blame_for_checksums(draft: &Recipe, before: &Recipe, after: &Recipe) -> Vec<String> {
    // The names of the versions with the digest, and of the others.
    let split = |recipe: &Recipe, digest: &str| -> [Vec<String>; 2] {
        let mut names = [Vec::new(), Vec::new()];
        for (name, it) in sources::versions(recipe) {
            let sum = it.call.keywords.get("sha256").and_then(|sum| sum.text());
            names[usize::from(sum != Some(digest))].push(name);
        }
        names
    };
    let is_lost = |digest: &&String| {
        let may_hide = |it: &Recipe| it.syntax_error.is_some() && it.text().contains(*digest);
        let ([had, others], [has, rivals]) = (split(before, digest), split(after, digest));
        let is_new = |name| !others.contains(name);
        let is_displaced = rivals.iter().any(|name| had.contains(name))
            || !had.iter().all(|name| has.contains(name)) && rivals.iter().any(is_new);
        (!had.is_empty() || may_hide(before))
            && (has.is_empty() && !may_hide(after) || is_displaced)
    };
    let lost = draft.digests.iter().filter(is_lost);
    lost.map(|it| format!("changed or removed the checksum {it}, which is that of the archive"))
        .collect()
}

fn losses(old: &Recipe, new: &Recipe) -> Vec<Loss> {
    let kinds = [
        sources::losses,
        sources::borrowed_pins,
        choices::losses,
        build_system::losses,
        checks::losses,
    ];
    kinds.iter().flat_map(|losses| losses(old, new)).collect()
}

#[cfg(test)]
mod tests;
