//! Writes into a recipe what a new release needs, and leaves its other versions as they were.
//!
//! The lines that no longer hold are kept from the new version first. Then each thing that the
//! release wants, and that the remaining lines do not imply, gets a line of its own.

mod add;
pub mod demand;
mod first;
mod lapse;
mod licence;
mod line;
mod place;
mod want;

use super::revision::{Change, Kind, Prerequisite};
use super::when::Span;
use crate::spack::recipe::Recipe;
use crate::spack::recipe::catalog::Catalog;
use crate::spack::recipe::survey::{Survey, System, Tree};
pub use first::{Dependency, Lacking, first_needs};
use line::Line;
use want::Declared;

/// One version of a package, and its unpacked source.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    pub version: &'a str,
    pub tree: &'a Tree,
}

pub struct Subject<'a> {
    pub package: &'a str,
    /// The recipe, with or without the new version's line.
    pub text: &'a str,
    pub new: Release<'a>,
    /// The release before it. Without one, the new release is compared with the recipe alone.
    pub old: Option<Release<'a>>,
    pub catalog: &'a Catalog<'a>,
}

#[derive(Debug, Default)]
pub struct Needs {
    /// The recipe with every change made.
    pub text: String,
    pub changes: Vec<Change>,
    /// What the releases do not settle, for the packager to look at.
    pub open_points: Vec<String>,
    pub prerequisites: Vec<Prerequisite>,
}

/// Two releases and their recipe, side by side.
struct Comparison<'a> {
    subject: &'a Subject<'a>,
    span: Span,
    /// The recipe as it was, and its dependencies.
    recipe: Recipe,
    lines: Vec<Line>,
    new: Declared,
    old: Option<Declared>,
    /// Versions that stand for all the Pythons on which the new release runs.
    pythons: Vec<String>,
}

pub fn revise(subject: &Subject) -> Needs {
    let mut needs = Needs {
        text: subject.text.to_owned(),
        ..Needs::default()
    };
    let recipe = Recipe::parse(subject.text);
    let parsed = want::Parsed::default();
    let read = |release| Declared::read(subject, &recipe, release, &parsed);
    let (new, old) = (read(subject.new), subject.old.map(read));
    let comparison = Comparison {
        subject,
        span: Span::of(&recipe, subject.new.version),
        lines: Line::all(&recipe),
        pythons: new.pythons(),
        // A release that cannot be read would seem to have needed nothing.
        old: old.filter(|it| !it.surveys.is_empty()),
        new,
        recipe,
    };
    comparison.note_what_is_unread(&mut needs);
    let remains = comparison.end_lapsed_lines(&mut needs);
    comparison.add_lines(&remains, &mut needs);
    comparison.revise_licence(&mut needs);
    tracing::debug!(
        changes = needs.changes.len(),
        "compared what the releases need"
    );
    needs
}

impl Comparison<'_> {
    fn version(&self) -> &str {
        self.subject.new.version
    }

    /// Whether the recipe has the line for the new version, or for the one before it.
    fn is_recent(&self, line: &Line) -> bool {
        let previous = self.span.previous.as_deref();
        line.applies_to(self.version()) || previous.is_some_and(|it| line.applies_to(it))
    }

    /// The main build file of any build system, if it needs other things than it did.
    fn changed_build_file(&self) -> Option<String> {
        let systems = System::ALL.iter().filter(|it| **it != System::Makefile);
        let systems: Vec<_> = systems.copied().collect();
        let old = Survey::of(self.subject.old?.tree, &systems)?;
        let new = Survey::of(self.subject.new.tree, &systems)?;
        let [then, now] = [&old, &new].map(|survey| -> Vec<_> {
            let needs = survey.needs.iter();
            needs.map(|it| (&it.thing, &it.versions)).collect()
        });
        (then != now).then_some(new.file)
    }

    fn note_what_is_unread(&self, needs: &mut Needs) {
        let (version, tree) = (self.version(), self.subject.new.tree);
        for survey in &self.new.surveys {
            survey.unread.iter().for_each(|it| needs.note(it.clone()));
            let old = self.old.iter().flat_map(|it| &it.surveys).next();
            let is_new = old.is_some_and(|it| it.system_requirements != survey.system_requirements);
            if let Some(wanted) = survey.system_requirements.as_ref().filter(|_| is_new) {
                let wanted = crate::text::one_line(wanted, 200);
                needs.note(format!("SystemRequirements has changed to {wanted:?}"));
            }
        }
        let own: Vec<_> = want::systems(&self.recipe).collect();
        if own.is_empty()
            && let Some(file) = self.changed_build_file()
        {
            needs.note(format!(
                "what {file} asks for has changed, and was not written, as the recipe's class is not for that build system"
            ));
        }
        if let ([], [system, ..]) = (&self.new.surveys[..], &own[..]) {
            let has_files = |it: &&System| it.files().iter().any(|file| tree.has(file));
            let other = System::ALL.iter().find(has_files);
            let other = other.map(|it| format!("; it seems to build with {}", it.class()));
            needs.note(format!(
                "{version} has no {}, so its dependencies were not compared{}",
                system.files().join(" or "),
                other.unwrap_or_default()
            ));
        }
    }
}

impl Needs {
    fn note(&mut self, point: String) {
        if !self.open_points.contains(&point) {
            self.open_points.push(point);
        }
    }

    /// Takes the recipe's new text, in which one directive now stands as `written`.
    fn change(&mut self, text: String, written: String, reason: Reason) {
        self.text = text;
        self.changes.push(Change {
            kind: reason.kind,
            written,
            why: reason.why,
            file: Some(reason.file),
        });
    }
}

/// Why a directive is changed or added.
#[derive(Clone)]
struct Reason {
    kind: Kind,
    why: String,
    file: String,
}

#[cfg(test)]
mod tests;
