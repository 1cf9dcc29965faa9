//! Gives a line to each thing that the new release wants and that the recipe does not imply.

use super::line::{Line, is_among, words};
use super::want::{Role, Want, variant};
use super::{Comparison, Needs, Reason};
use crate::diagnosis::Missing;
use crate::spack::recipe::survey::Bounds;
use crate::spack::recipe::update::revision::{Kind, Prerequisite};
use crate::spack::recipe::{Recipe, catalog, changes};

impl Comparison<'_> {
    /// Adds the release's wants, and then whatever of `remains` they have not covered.
    pub(super) fn add_lines(&self, remains: &[Want], needs: &mut Needs) {
        // A floor for the build alone may imply the one for run time, which readers look for.
        let (for_build, others): (Vec<_>, Vec<_>) = (self.new.wants.iter())
            .partition(|it| it.role == Role::Package && it.is_only_for_build());
        let mut now = Line::all(&Recipe::parse(&needs.text));
        for want in others.into_iter().chain(for_build) {
            for want in self.as_the_recipe_takes(want, &now, needs) {
                self.add_line(&self.with_what_it_had(want, &now), &mut now, needs);
            }
        }
        for want in remains {
            self.add_line(want, &mut now, needs);
        }
    }

    fn recent_lines<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Line> {
        (self.lines.iter()).filter(move |it| it.name == name && self.is_recent(it))
    }

    /// Whether the old release needed the same package just as surely. `None` without one.
    fn was_wanted(&self, want: &Want) -> Option<bool> {
        let mut same = self.old.as_ref()?.of(&want.name);
        Some(
            same.any(|it| {
                (!it.is_optional || want.is_optional) && is_among(&it.terms, &want.terms)
            }),
        )
    }

    /// Whether one of the remaining lines, or several together, already say all that is wanted.
    pub(super) fn is_implied(&self, want: &Want, now: &[Line]) -> bool {
        let own = now
            .iter()
            .filter(|it| it.name == want.name && it.applies_to(self.version()));
        let own: Vec<_> = own
            .filter(|it| is_among(&it.when.terms, &want.terms))
            .collect();
        let versions = want.meant();
        let mut cases: Vec<Vec<usize>> = (self.pythons.iter())
            .filter(|python| want.pythons.holds(python))
            .map(|python| {
                (0..own.len())
                    .filter(|at| own[*at].pythons.holds(python))
                    .collect()
            })
            .collect();
        cases.dedup();
        cases.iter().all(|case| {
            let lines = || case.iter().map(|at| own[*at]);
            let has = lines().try_fold(Bounds::default(), |all, it| all.and(&it.asks.versions));
            let known = want.known.as_deref().unwrap_or_default();
            let is_typed = want.role != Role::Package
                || matches!(want.thing, Some(Missing::RPackage(_)))
                || want
                    .kinds
                    .last()
                    .is_none_or(|kind| lines().any(|it| it.has_kind(kind)));
            !case.is_empty()
                && is_typed
                && has.is_some_and(|it| it.implies(&versions, known))
                && (want.asks.terms.iter())
                    .all(|term| lines().any(|it| it.asks.terms.contains(term)))
        })
    }

    /// The want as this recipe should have it: not at all, as it is, or once under each condition
    /// that the packager has put the dependency under.
    fn as_the_recipe_takes(&self, want: &Want, now: &[Line], needs: &mut Needs) -> Vec<Want> {
        if self.is_implied(want, now) {
            return Vec::new();
        }
        let was_wanted = self.was_wanted(want);
        let recent: Vec<_> = self.recent_lines(&want.name).collect();
        if recent.is_empty() {
            let is_due = self.is_due(want, was_wanted, needs);
            return is_due.then(|| want.clone()).into_iter().collect();
        }
        let is_chosen = want.is_optional
            || was_wanted.unwrap_or(want.role != Role::Package || want.is_only_for_build());
        let is_there = |it: &&Line| is_among(&it.when.terms, &want.terms);
        if !want.is_optional && (!is_chosen || recent.iter().any(is_there)) {
            return vec![want.clone()];
        }
        let lines = recent
            .iter()
            .filter(|it| !want.is_optional || it.applies_to(self.version()));
        let mut conditions: Vec<_> = lines.map(|it| &it.when.terms).collect();
        conditions.sort_by_key(|terms| terms.len());
        let mut own = want.clone();
        // Of several places that may look for it, the build may reach only the one that asks least.
        for other in self
            .new
            .of(&want.name)
            .filter(|it| it.is_optional && want.is_optional)
        {
            if own.asks.versions.is_within(&other.asks.versions) {
                own.asks.versions = other.asks.versions.clone();
            }
        }
        let under = |terms: &Vec<String>| {
            let mut own = own.clone();
            let opposes = |term: &String| {
                let key = |it: &str| {
                    it.trim_start_matches(['+', '~'])
                        .split('=')
                        .next()
                        .map(str::to_owned)
                };
                want.terms
                    .iter()
                    .any(|it| it != term && key(it) == key(term))
            };
            (own.terms).extend(terms.iter().filter(|it| !want.terms.contains(it)).cloned());
            (!terms.iter().any(opposes)).then_some(own)
        };
        conditions.into_iter().filter_map(under).collect()
    }

    /// Whether to add a dependency that the recipe does not have.
    fn is_due(&self, want: &Want, was_wanted: Option<bool>, needs: &mut Needs) -> bool {
        let (version, file) = (self.version(), &want.file);
        let is_computed = (self.lines.iter()).any(|it| it.name == want.name && it.is_computed);
        let thing = want
            .thing
            .as_ref()
            .map_or(want.name.clone(), catalog::describe);
        let thing = crate::text::one_line(&thing, 100);
        if is_computed {
            let old = self.old.iter().flat_map(|it| it.of(&want.name));
            if !old.into_iter().any(|it| it.asks == want.asks) {
                needs.note(format!(
                    "{version} needs {}, and the recipe computes its lines for that",
                    want.described()
                ));
            }
            return false;
        }
        if want.is_optional {
            let is_news = match want.role {
                Role::Library => was_wanted == Some(false) && want.has_recipe,
                Role::Package => was_wanted != Some(true),
                _ => false,
            };
            if is_news {
                needs.note(format!(
                    "{file} may use the {thing}, which the recipe does not give it"
                ));
            }
            return false;
        }
        match (want.role, was_wanted) {
            // The old version was built without it, so it is bundled, or never reached.
            (Role::Library | Role::Tool | Role::Language, Some(true)) | (Role::Language, None) => {
                false
            }
            // The packager has left it out of the variant.
            (Role::Package, Some(true)) if !want.terms.is_empty() => false,
            (Role::Library, None)
                if !matches!(
                    want.thing,
                    Some(Missing::CmakePackage(_) | Missing::PkgConfig(_))
                ) =>
            {
                if want.has_recipe {
                    needs.note(format!(
                        "{file} looks for the {thing}, which the recipe does not give it"
                    ));
                }
                false
            }
            _ if want.has_recipe => true,
            _ => {
                let is_certain = match &want.thing {
                    Some(Missing::PerlModule(module)) => !self.may_have_perl_module(module),
                    _ => want.role == Role::Package,
                };
                let is_new =
                    was_wanted.map_or(!want.is_only_for_build() || want.is_backend, |it| !it);
                if is_certain && is_new && self.is_needed_by_default(want) {
                    needs.require(want, version);
                } else {
                    needs.note(format!(
                        "{file} asks for the {thing}, which no known package provides"
                    ));
                }
                false
            }
        }
    }

    /// Whether a module such as `A::B::C` may be a part of the distribution of `A::B` or `A`.
    fn may_have_perl_module(&self, module: &str) -> bool {
        let mut parents = module
            .match_indices("::")
            .map(|(at, _)| module[..at].to_owned());
        parents.any(|it| {
            self.subject
                .catalog
                .provider(&Missing::PerlModule(it))
                .is_some()
        })
    }

    /// Whether a plain build of the new version, with a Python that is not deprecated, needs it.
    pub(super) fn is_needed_by_default(&self, want: &Want) -> bool {
        let is_default = |term: &String| {
            let found = term
                .strip_prefix(['+', '~'])
                .and_then(|it| variant(&self.recipe, it, self.version()));
            found.is_none_or(|(_, is_on)| is_on == term.starts_with('+'))
        };
        let is_current = |python: Recipe| {
            let releases = changes::Release::all(&python);
            (releases.iter()).any(|it| it.can_be_built() && want.pythons.allows(it.version))
        };
        want.terms.iter().all(is_default)
            && (want.pythons.is_any()
                || self.subject.catalog.recipe("python").is_none_or(is_current))
    }

    /// The want with the types and the variants that the recipe gave the dependency so far.
    fn with_what_it_had(&self, mut want: Want, now: &[Line]) -> Want {
        let name = want.name.clone();
        let own = self.recent_lines(&name).filter(|it| it.index.is_some());
        let mut own: Vec<_> = own
            .filter(|it| is_among(&it.when.terms, &want.terms))
            .collect();
        own.sort_by_key(|it| it.kinds.len());
        let has_ended = |line: &&&Line| {
            let same =
                |it: &&Line| it.name == line.name && it.asks == line.asks && it.kinds == line.kinds;
            !now.iter()
                .filter(same)
                .any(|it| it.applies_to(self.version()))
        };
        let ended: Vec<_> = own.iter().filter(has_ended).copied().collect();
        for term in ended.iter().flat_map(|it| &it.asks.terms) {
            if !want.asks.terms.contains(term) {
                want.asks.terms.push(term.clone());
            }
        }
        let suits = |it: &&&Line| want.role != Role::Package || is_among(&want.kinds, &it.kinds);
        let is_apart = want.role == Role::Package && want.is_only_for_build() && ended.is_empty();
        let model = ended
            .iter()
            .rfind(suits)
            .or(own.iter().find(suits).filter(|_| !is_apart));
        if let Some(model) = model {
            want.kinds.clone_from(&model.kinds);
        }
        want
    }

    /// The want with versions that Spack has, and what is then to be said. A recipe that asks for
    /// others fails the audit.
    pub(super) fn within_reach(&self, want: &Want, needs: &mut Needs) -> Want {
        let (mut own, versions) = (want.clone(), &want.asks.versions);
        let is_for_build = (self.new.of(&want.name))
            .any(|it| it.is_only_for_build() && it.asks.versions == *versions)
            && !(self.new.of(&want.name))
                .any(|it| !it.is_only_for_build() && it.asks.versions == *versions);
        let overlaps =
            |it: &&Want| !it.is_only_for_build() && it.pythons.and(&want.pythons).is_some();
        let mut at_run_time = self
            .new
            .of(&want.name)
            .filter(overlaps)
            .filter(|it| it.terms.is_empty());
        let suits = |it: &Want| {
            it.asks
                .versions
                .and(versions)
                .is_some_and(|it| want.has_release_in(&it))
        };
        if want.has_release_in(versions) && (!is_for_build || at_run_time.all(suits)) {
            return own;
        }
        let asked = format!("{} asks for {}", want.file, want.described());
        if is_for_build && want.role == Role::Package && want.has_release_in(&versions.floor()) {
            // pip does not hold a build without isolation to these versions.
            needs.note(format!(
                "{asked} to build with, which Spack cannot give; later versions are let in"
            ));
            own.asks.versions = versions.floor();
        } else if self.is_needed_by_default(want) && !want.is_optional {
            needs.require(want, self.version());
        } else {
            needs.note(format!("{asked}, and Spack has no such version"));
            own.asks.versions = Bounds::default();
        }
        own
    }

    /// Whether it is a floor that says nothing: Python 2, or a tool's that every release in Spack
    /// meets and that the recipe has done without.
    fn is_idle(&self, want: &Want) -> bool {
        let versions = &want.asks.versions;
        let is_met = (want.known.iter().flatten()).all(|it| versions.holds(it));
        let mut old = self.old.iter().flat_map(|it| it.of(&want.name));
        match want.role {
            Role::Interpreter => {
                want.name == "python"
                    && is_met
                    && (versions.holds("2.7.99") || versions.holds("3.5"))
            }
            Role::Tool => is_met && old.any(|it| it.asks == want.asks),
            _ => false,
        }
    }

    fn add_line(&self, want: &Want, now: &mut Vec<Line>, needs: &mut Needs) {
        if self.is_implied(want, now) {
            return;
        }
        let mut want = self.within_reach(want, needs);
        if self.is_idle(&want) {
            want.asks.versions = Bounds::default();
        }
        if self.is_implied(&want, now) {
            return;
        }
        if self.pythons.iter().all(|it| want.pythons.holds(it)) {
            want.pythons = Bounds::default();
        }
        let (version, needed) = (self.version(), want.described());
        let is_known = self.recent_lines(&want.name).next().is_some();
        let (kind, why) = match (is_known, want.is_backend) {
            (false, true) => (Kind::Backend, format!("{version} is built with {needed}")),
            (false, _) => (Kind::NewDependency, format!("{version} needs {needed}")),
            _ if want.thing.is_none() && want.role == Role::Package => {
                (Kind::Bounds, format!("{version} still needs {needed}"))
            }
            _ => (Kind::Bounds, format!("{version} needs {needed}")),
        };
        let recipe = Recipe::parse(&needs.text);
        let Some((text, written)) = self.with_line(&recipe, now, &want) else {
            return needs.note(format!("{why}, and the recipe has no place for the line"));
        };
        let file = want.file.clone();
        needs.change(text, written, Reason { kind, why, file });
        *now = Line::all(&Recipe::parse(&needs.text));

        let has_reader = catalog::equivalents("pkgconfig")
            .iter()
            .any(|it| recipe.depends_on(it));
        if !is_known && !has_reader && matches!(want.thing, Some(Missing::PkgConfig(_))) {
            let reader = Want {
                name: "pkgconfig".into(),
                role: Role::Tool,
                kinds: words("build"),
                terms: want.terms,
                file: want.file,
                ..Want::default()
            };
            self.add_line(&reader, now, needs);
        }
    }
}

impl Needs {
    /// Notes that a dependency has to be updated or created first.
    fn require(&mut self, want: &Want, version: &str) {
        let prerequisite = Prerequisite {
            package: want.name.clone(),
            versions: want.asks.versions.list(),
            has_recipe: want.has_recipe,
            why: format!(
                "{version} needs {}, as {} says",
                want.described(),
                want.file
            ),
        };
        let is_same = |it: &Prerequisite| {
            (&it.package, &it.versions) == (&prerequisite.package, &prerequisite.versions)
        };
        if !self.prerequisites.iter().any(is_same) {
            self.prerequisites.push(prerequisite);
        }
    }
}
