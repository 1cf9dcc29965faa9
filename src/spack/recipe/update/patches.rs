//! Tries a recipe's patches on a new release, in memory and in Spack's order.

use std::collections::{BTreeMap, BTreeSet};

use super::diff::{self, Hunk, Section};
use super::hunks;
use super::revision::{Change, Fate, Kind, Patch, Revision};
use super::when::{Span, When};
use super::{Pin, Subject};
use crate::files::untrusted;
use crate::spack::recipe::survey::{Tree, join};
use crate::spack::recipe::{Directive, Recipe, Scope, Value};
use crate::text;

const MAX_PATCH_BYTES: u64 = 64 << 20;
/// How much of a hunk is shown.
const MAX_HUNK_BYTES: usize = 2000;

/// A patch's file name or URL.
pub fn name(patch: &Directive) -> String {
    let name = patch.call.argument(0, "url_or_filename");
    text::plain(&name.map(Value::plain).unwrap_or_default())
}

/// The recipe `text`, which has the new version, with the patches that it has absorbed kept from it.
pub fn bound(mut text: String, subject: &Subject, revision: &mut Revision) -> String {
    let (recipe, version) = (Recipe::parse(&text), subject.release.version);
    let all = recipe.named("patch").enumerate();
    let (positions, patches): (Vec<_>, Vec<_>) =
        all.filter(|it| it.1.may_hold_for(version)).unzip();
    let fates = fates(subject, &recipe, &patches);
    for ((position, patch), fate) in positions.into_iter().zip(patches).zip(fates) {
        let name = name(patch);
        if fate == Fate::Absorbed {
            let now = Recipe::parse(&text);
            let bounded = (now.named("patch").nth(position))
                .and_then(|it| Span::of(&now, version).excluding(&now, it));
            if let Some(bounded) = bounded {
                text = bounded.replace_in(&now);
                revision.changes.push(Change {
                    kind: Kind::Patch,
                    written: bounded.one_line(),
                    why: format!("{version} has the patch's change already"),
                    file: Diff::of(subject, patch).ok().and_then(|it| it.first_file()),
                });
            } else {
                let point = format!("the patch {name} needs a `when` that leaves out {version}");
                revision.open_points.push(point);
            }
        }
        let patch = Patch { name, fate };
        if !revision.patches.contains(&patch) {
            revision.patches.push(patch);
        }
    }
    revision
        .open_points
        .extend(ended(subject, &recipe, revision.previous.as_deref()));
    text
}

/// Names the patches that end with the previous version, although the new one lacks their change.
fn ended(subject: &Subject, recipe: &Recipe, previous: Option<&str>) -> Vec<String> {
    let (version, Some(previous)) = (subject.release.version, previous) else {
        return Vec::new();
    };
    let (kept, left): (Vec<_>, Vec<_>) = recipe
        .named("patch")
        .partition(|it| it.may_hold_for(version));
    let is_ended = |patch: &&Directive| {
        patch.may_hold_for(previous)
            && kept.iter().all(|it| name(it) != name(patch))
            && fates(subject, recipe, &[*patch]) == [Fate::Applies]
    };
    let names: BTreeSet<_> = left.into_iter().filter(is_ended).map(name).collect();
    let point =
        |name| format!("the patch {name} ends with {previous}, yet would apply to {version}");
    names.into_iter().map(point).collect()
}

/// What becomes of each of `patches`.
fn fates(subject: &Subject, recipe: &Recipe, patches: &[&Directive]) -> Vec<Fate> {
    let version = subject.release.version;
    // The stage would then hold files that the tree lacks.
    let has_more_files = recipe.named("resource").any(|it| it.may_hold_for(version))
        || matches!(subject.release.pin, Pin::Commit { .. })
            && recipe.text().contains("submodules");
    let pristine = Stage {
        tree: subject.release.tree,
        changed: BTreeMap::new(),
    };
    let diffs: Vec<_> = patches.iter().map(|it| Diff::of(subject, it)).collect();
    // Patches under other conditions may never meet, so each is also tried without those.
    let (mut after_all, mut after_certain) = (pristine.clone(), pristine.clone());
    let mut fates = Vec::new();
    for (patch, diff) in patches.iter().zip(&diffs) {
        let is_certain = When::of(&patch.conditions()).is_some_and(|it| it.terms.is_empty());
        let fate = diff.as_ref().map_err(String::clone).and_then(|diff| {
            let with_all = after_all.apply(diff)?;
            let mut alone = after_certain.clone();
            let Some(rejection) = alone.apply(diff)? else {
                if is_certain {
                    after_certain = alone;
                }
                return Ok(Fate::Applies);
            };
            if with_all.is_none() && !is_certain {
                return Ok(Fate::Applies);
            }
            pristine.judge(diff, rejection, has_more_files)
        });
        fates.push(fate.unwrap_or_else(|why| Fate::Untried { why }));
    }

    // Of a series that a release took whole, the first shows only once the last is taken off.
    let mut peeled = pristine;
    for (fate, diff) in fates.iter_mut().zip(&diffs).rev() {
        let Ok(diff) = diff else { continue };
        let is_rejected = matches!(fate, Fate::Conflicts { .. } | Fate::PartlyAbsorbed { .. });
        if is_rejected && peeled.lacking(diff).is_ok_and(|it| it.is_empty()) {
            *fate = Fate::Absorbed;
        }
        if *fate == Fate::Absorbed {
            // One that cannot be taken off hides those before it, which then stay as they are.
            let _ = peeled.apply(&diff.reversed());
        }
    }
    fates
}

/// A patch, and how it is applied.
struct Diff {
    sections: Vec<Section>,
    level: usize,
    working_dir: String,
}

impl Diff {
    /// Reads the patch of a directive, or says why it cannot.
    fn of(subject: &Subject, patch: &Directive) -> Result<Self, String> {
        let computed = || "its arguments are computed".to_owned();
        let call = &patch.call;
        let name = call.argument(0, "url_or_filename").and_then(Value::text);
        let name = name.ok_or_else(computed)?;
        let is_computed = |it: &Scope| matches!(it, Scope::When(spec) if spec.text().is_none());
        if patch.conditions().iter().any(is_computed) {
            return Err(computed());
        }
        let level = call.argument(1, "level").map(|it| it.plain().parse());
        let working_dir = call.argument(3, "working_dir").map(Value::text);
        let bytes = if name.contains("://") {
            let sum = call.keywords.get("sha256").map(Value::plain);
            let fetched = sum.and_then(|it| subject.fetched_patches.get(&it));
            fetched.cloned().ok_or("its content could not be had")?
        } else {
            let read = untrusted::read(subject.dir, join("", name), MAX_PATCH_BYTES);
            (read.map_err(|it| text::sentence(&it))?).ok_or("its file is not beside the recipe")?
        };
        let diff = Self {
            sections: diff::read(&String::from_utf8_lossy(&bytes))?,
            level: level.unwrap_or(Ok(1)).map_err(|_| computed())?,
            working_dir: working_dir
                .unwrap_or(Some("."))
                .ok_or_else(computed)?
                .into(),
        };
        match call.argument(4, "reverse").map(Value::plain).as_deref() {
            None | Some("False") => Ok(diff),
            Some("True") => Ok(diff.reversed()),
            Some(_) => Err(computed()),
        }
    }

    fn first_file(&self) -> Option<String> {
        let path = self
            .sections
            .first()?
            .paths(self.level)
            .into_iter()
            .next()?;
        Some(text::one_line(&join(&self.working_dir, &path), 200))
    }

    fn reversed(&self) -> Self {
        Self {
            sections: self.sections.iter().map(Section::reversed).collect(),
            level: self.level,
            working_dir: self.working_dir.clone(),
        }
    }
}

/// A hunk that `patch` would not apply.
struct Rejection<'d> {
    file: String,
    hunk: &'d Hunk,
    is_file_missing: bool,
}

/// A release's files, with the changes of the patches so far.
#[derive(Clone)]
struct Stage<'a> {
    tree: &'a Tree,
    changed: BTreeMap<String, Vec<String>>,
}

impl Stage<'_> {
    /// The file that a section means, and its lines if it is there.
    fn target(
        &self,
        diff: &Diff,
        section: &Section,
    ) -> Result<(String, Option<Vec<String>>), String> {
        let paths = section.paths(diff.level).into_iter();
        let paths: Vec<_> = paths.map(|it| join(&diff.working_dir, &it)).collect();
        for path in &paths {
            if let Some(lines) = self.changed.get(path) {
                return Ok((path.clone(), Some(lines.clone())));
            }
            if let Some(bytes) = self.tree.bytes(path).map_err(|it| text::sentence(&it))? {
                let text = String::from_utf8_lossy(&bytes);
                let lines = text.split_inclusive('\n').map(str::to_owned);
                return Ok((path.clone(), Some(lines.collect())));
            }
        }
        let first = paths.into_iter().next();
        Ok((first.ok_or("one of its hunks names no file")?, None))
    }

    /// Applies all of a patch, or else none of it.
    fn apply<'d>(&mut self, diff: &'d Diff) -> Result<Option<Rejection<'d>>, String> {
        let mut next = self.clone();
        for section in &diff.sections {
            let (file, lines) = next.target(diff, section)?;
            let is_file_missing = lines.is_none() && !section.hunks[0].creates();
            let applied = hunks::apply(&lines.unwrap_or_default(), &section.hunks);
            match if is_file_missing { Err(0) } else { applied } {
                Ok(lines) => drop(next.changed.insert(file, lines)),
                Err(index) => {
                    return Ok(Some(Rejection {
                        file,
                        hunk: &section.hunks[index],
                        is_file_missing,
                    }));
                }
            }
        }
        *self = next;
        Ok(None)
    }

    /// The hunks whose change is not here, each with its file.
    fn lacking<'d>(&self, diff: &'d Diff) -> Result<Vec<(String, &'d Hunk)>, String> {
        let (mut lacking, mut peeled) = (Vec::new(), self.clone());
        // A patch of several commits may change one place twice.
        for section in diff.sections.iter().rev() {
            let (file, lines) = peeled.target(diff, section)?;
            let lines = lines.unwrap_or_default();
            let absent = section.hunks.iter().rev();
            let absent = absent.filter(|it| !hunks::is_there(&lines, it));
            lacking.extend(absent.map(|it| (file.clone(), it)));
            if let Ok(earlier) = hunks::apply(&lines, &section.reversed().hunks) {
                peeled.changed.insert(file, earlier);
            }
        }
        lacking.reverse();
        Ok(lacking)
    }

    /// Tells why a patch does not apply.
    fn judge(
        &self,
        diff: &Diff,
        rejection: Rejection,
        has_more_files: bool,
    ) -> Result<Fate, String> {
        if rejection.is_file_missing && has_more_files {
            let file = rejection.file;
            return Err(format!(
                "{file} is not in the source, and may be in a resource"
            ));
        }
        let shown = |file: &str, hunk: &Hunk| {
            let hunk = text::head_and_tail(&text::plain(&hunk.text()), MAX_HUNK_BYTES);
            (text::one_line(file, 200), hunk)
        };
        let all: usize = diff.sections.iter().map(|it| it.hunks.len()).sum();
        let lacking = self.lacking(diff)?;
        Ok(match lacking.first() {
            None => Fate::Absorbed,
            Some((file, hunk)) if lacking.len() < all => {
                let (file, hunk) = shown(file, hunk);
                Fate::PartlyAbsorbed { file, hunk }
            }
            Some(_) => {
                let (file, hunk) = shown(&rejection.file, rejection.hunk);
                Fate::Conflicts { file, hunk }
            }
        })
    }
}
