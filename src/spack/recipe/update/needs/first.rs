//! The `depends_on` lines of a draft: what an update would add to a recipe that has none.

use super::line::Line;
use super::want::{self, Declared, Role, Want};
use super::{Comparison, Needs, Subject};
use crate::diagnosis::Missing;
use crate::spack::recipe::Recipe;
use crate::spack::recipe::catalog;
use crate::spack::recipe::layout::{bracketed, dependency_type, quoted};
use crate::spack::recipe::survey::{Bounds, Survey};
use crate::spack::recipe::update::when::Span;

/// The plug-ins that read a version from git. From a release they only copy it out of `PKG-INFO`.
const VERSION_READERS: [&str; 3] = ["py-setuptools-scm", "py-hatch-vcs", "py-versioningit"];

/// A Python, R or Perl package that has no recipe, or none with a version that will do.
#[derive(Clone, Debug)]
pub struct Lacking {
    /// Its ecosystem, and its name there. For Perl that is a module's, not a distribution's.
    pub thing: Missing,
    pub versions: Bounds,
    /// The name of its recipe, or the one that custom would give it.
    pub package: String,
    /// Whether there is a recipe, which then needs another version.
    pub has_recipe: bool,
}

/// One line of the class body.
pub struct Dependency {
    pub package: String,
    pub text: String,
    /// The variant that it is for, if any.
    pub variant: Option<String>,
    /// Whether it is the interpreter, or only needed to build.
    pub is_groundwork: bool,
    /// Whether it leaves out the range that was asked for, in which Spack has no version.
    pub is_unmet: bool,
}

#[derive(Default)]
pub struct FirstNeeds {
    pub lines: Vec<Dependency>,
    pub lacking: Vec<Lacking>,
    pub open_points: Vec<String>,
}

/// The lines for what a Python, R or Perl package's metadata requires. The subject's text is an
/// outline of the recipe: its class, its variants, and the tools whose floors are wanted.
pub fn first_needs(subject: &Subject, survey: &Survey) -> FirstNeeds {
    let (recipe, parsed) = (Recipe::parse(subject.text), want::Parsed::default());
    let surveys = std::slice::from_ref(survey);
    let new = Declared {
        wants: want::wants(subject, &recipe, subject.new, surveys, &parsed),
        surveys: Vec::new(),
    };
    let comparison = Comparison {
        subject,
        span: Span::of(&recipe, subject.new.version),
        lines: Line::all(&recipe),
        pythons: new.pythons(),
        old: None,
        new,
        recipe,
    };
    comparison.first_needs()
}

impl Comparison<'_> {
    fn first_needs(&self) -> FirstNeeds {
        let (mut first, mut notes) = (FirstNeeds::default(), Needs::default());
        let mut now = self.lines.clone();
        for want in self.merged_wants(&mut notes) {
            if self.is_implied(&want, &now) {
                continue;
            }
            let is_unmet = !want.has_release_in(&want.asks.versions);
            let Some(want) = self.as_spack_has_it(want, &mut first, &mut notes) else {
                continue;
            };
            if is_unmet && !want.terms.is_empty() || !self.is_implied(&want, &now) {
                first.lines.push(self.written(&want, is_unmet));
                now.push(Line::of(&want));
            }
        }
        first.open_points = notes.open_points;
        first
    }

    /// One want for each package and condition. Those for run time come before those for the build
    /// and those of variants, which they may imply.
    fn merged_wants(&self, notes: &mut Needs) -> Vec<Want> {
        let is_listed = |it: &&Want| !matches!(it.role, Role::Library | Role::Language);
        let mut merged: Vec<Want> = Vec::new();
        for want in self.new.wants.iter().filter(is_listed) {
            let mut want = self.in_its_distribution(want, notes);
            want.asks.versions = want.meant();
            let is_same = |it: &&mut Want| {
                (&it.name, &it.kinds, &it.terms) == (&want.name, &want.kinds, &want.terms)
                    && (&it.pythons, &it.asks.terms) == (&want.pythons, &want.asks.terms)
                    && (it.platform, it.is_optional) == (want.platform, want.is_optional)
            };
            match merged.iter_mut().find(is_same) {
                Some(same) => {
                    let both = same.asks.versions.and(&want.asks.versions);
                    same.asks.versions = both.unwrap_or(want.asks.versions);
                }
                None if want.name == self.subject.package => {}
                None => merged.push(want),
            }
        }
        merged.sort_by_key(|it| {
            let is_conditional = !it.terms.is_empty();
            (
                it.role != Role::Interpreter,
                is_conditional,
                it.is_only_for_build(),
            )
        });
        merged
    }

    /// A Perl module with no recipe of its own, as a want of the distribution that it seems part of.
    fn in_its_distribution(&self, want: &Want, notes: &mut Needs) -> Want {
        if let (Some(Missing::PerlModule(module)), false) = (&want.thing, want.has_recipe)
            && let Some(name) = self.subject.catalog.perl_distribution(module)
        {
            notes.note(format!(
                "the Perl module {module} is taken to be part of {name}"
            ));
            let mut whole = Want {
                name,
                has_recipe: true,
                ..want.clone()
            };
            whole.asks.versions = Bounds::default();
            return whole;
        }
        want.clone()
    }

    /// The want with versions that Spack has, since a recipe that asks for others fails the audit.
    /// `None` if it is to have no line.
    fn as_spack_has_it(
        &self,
        mut want: Want,
        first: &mut FirstNeeds,
        notes: &mut Needs,
    ) -> Option<Want> {
        let (asked, versions) = (want.described(), want.asks.versions.clone());
        let asked = format!("{} asks for {asked}", want.file);
        if want.is_optional && want.role == Role::Package {
            notes.note(format!(
                "{asked} on some processors only, which is left out"
            ));
            return None;
        }
        let is_newest_in = (want.known.iter().flatten().take(1)).all(|it| versions.allows(it));
        let is_held_back = VERSION_READERS.contains(&want.name.as_str()) && !is_newest_in;
        if want.is_only_for_build() && is_held_back && want.has_release_in(&versions.floor()) {
            notes.note(format!(
                "{asked} only to find its version; later ones are let in"
            ));
            want.asks.versions = versions.floor();
        }
        let mut unmet = Needs::default();
        let mut within = self.within_reach(&want, &mut unmet);
        (unmet.open_points.into_iter()).for_each(|it| notes.note(it));
        if want.has_recipe && unmet.prerequisites.is_empty() {
            return Some(within);
        }
        let is_needed = want.role == Role::Package && self.is_needed_by_default(&want);
        if let Some(thing) = want.thing.as_ref().filter(|_| is_needed) {
            first.lacking.push(Lacking {
                thing: thing.clone(),
                versions,
                package: want.name.clone(),
                has_recipe: want.has_recipe,
            });
        }
        if !want.has_recipe {
            let thing = want.thing.as_ref().map_or(want.name, catalog::describe);
            let thing = crate::text::one_line(&thing, 100);
            notes.note(format!("no known package provides the {thing}"));
            return None;
        }
        notes.note(format!("{asked}, and Spack has no such version"));
        within.asks.versions = Bounds::default();
        Some(within)
    }

    fn written(&self, want: &Want, is_unmet: bool) -> Dependency {
        let mut when = want.condition();
        if self.pythons.iter().all(|it| want.pythons.holds(it)) {
            when.terms.retain(|it| !it.starts_with("^python"));
        }
        let mut arguments = vec![quoted(&want.spec())];
        let when = Some(when.to_string()).filter(|it| !it.is_empty());
        arguments.extend(when.map(|it| format!("when={}", quoted(&it))));
        arguments.push(dependency_type(&want.kinds.join(" ")));
        Dependency {
            package: want.name.clone(),
            text: bracketed(4, "depends_on(", &arguments),
            variant: (want.terms.first()).map(|it| it.trim_start_matches('+').to_owned()),
            is_groundwork: want.role == Role::Interpreter || want.is_only_for_build(),
            is_unmet,
        }
    }
}
