//! Writes into a recipe what one version's failure has shown it to need: a dependency, a type or a
//! range. The line holds only for the versions that are taken to need it too.

use std::collections::BTreeMap;

use super::line::{Line, is_among, words};
use crate::spack::recipe::changes::Release;
use crate::spack::recipe::layout::{dependency_type, quoted};
use crate::spack::recipe::survey::Bounds;
use crate::spack::recipe::update::call::{self, Written};
use crate::spack::recipe::update::when::{Span, When};
use crate::spack::recipe::{Directive, Recipe};
use crate::spack::spec::Version;

/// The types of a dependency, in the order in which upstream writes them.
const KINDS: [&str; 4] = ["build", "link", "run", "test"];
/// The words that mark the comment above a ceiling of ours.
const REMOVED: &str = ", which was removed in ";
const NO_PLACE: &str = "the recipe's own code leaves no safe place for the dependency";

/// What one version of a package needs of another package.
#[derive(Clone, Debug, Default)]
pub struct Demand {
    pub package: String,
    pub versions: Bounds,
    /// The types that it must have, besides those that the recipe gives it.
    pub kinds: Vec<&'static str>,
    /// For a ceiling: what the source uses, and the release that removed it.
    pub removal: Option<(String, String)>,
}

/// The version that failed, and what is known of the recipe's others.
#[derive(Clone, Debug, Default)]
pub struct Failed<'a> {
    pub version: &'a str,
    /// Its boolean variants.
    pub variants: BTreeMap<String, bool>,
    /// The version of the dependency that it was given.
    pub given: Option<&'a str>,
    /// The version of Python in its graph.
    pub python: Option<&'a str>,
    /// The only versions that may change, as after an update.
    pub only: Option<Bounds>,
    /// Release → whether its source uses the same thing, for those whose source was read.
    pub uses: BTreeMap<String, bool>,
}

impl Demand {
    /// Whether the recipe gives the failed spec this package, in any version and of any type.
    pub fn is_declared(&self, recipe: &Recipe, failed: &Failed) -> bool {
        !self.lines_in_force(recipe, failed).is_empty()
    }

    /// Whether there is no range to write, if the package is declared.
    pub fn adds_only_a_type(&self, failed: &Failed) -> bool {
        let fits = failed.given.is_some_and(|it| self.versions.holds(it));
        self.removal.is_none() && (self.versions.is_any() || fits)
    }

    /// The recipe's text with the demand in it, or why it cannot or need not be written.
    pub fn written(&self, recipe: &Recipe, failed: &Failed) -> Result<String, String> {
        let (package, lines) = (&self.package, self.lines_in_force(recipe, failed));
        let has = |kind: &&str| lines.iter().any(|it| it.has_kind(kind));
        let is_typed = !lines.is_empty() && self.kinds.iter().all(has);
        let fitting = failed.given.filter(|it| self.versions.holds(it));
        match fitting {
            _ if is_typed && self.versions.is_any() => {
                return Err(format!("the recipe already depends on {package}"));
            }
            Some(given) if is_typed => {
                let range = &self.versions;
                return Err(format!(
                    "{package}{range} would change nothing, as the graph has {package}@{given}"
                ));
            }
            _ => {}
        }
        // The packager's line that holds most widely. The new one is of its types and conditions.
        let theirs = lines.iter().filter(|it| !is_our_ceiling(recipe, it));
        let model = theirs.min_by_key(|it| (it.when.terms.len(), !it.when.versions.is_any()));
        let ours = lines.iter().filter(|it| is_our_ceiling(recipe, it));
        let kinds = self.kinds_with(&ours.chain(model).collect::<Vec<_>>());
        if let Some(model) =
            model.filter(|_| self.adds_only_a_type(failed) && failed.only.is_none())
            && let Some(text) = retyped(recipe, model, &kinds)
        {
            return Ok(text);
        }

        let mut when = (model.and_then(|it| it.directive(recipe)))
            .and_then(|it| When::of(&it.conditions()))
            .unwrap_or_default();
        let contrary = lines.iter().find(|it| self.contradicts(it));
        let needing = match contrary {
            Some(_) => Span::of(recipe, failed.version).own,
            None => self.versions_that_need_it(recipe, failed),
        };
        let only = failed.only.clone().unwrap_or_default();
        let limited = needing.and(&when.versions).and_then(|it| it.and(&only));
        when.versions = limited.ok_or(NO_PLACE)?;
        let asks = When {
            versions: self.versions.clone(),
            terms: contrary.map(|it| it.asks.terms.clone()).unwrap_or_default(),
        };
        let spec = quoted(&spec(package, &asks));
        let mut recipe = Recipe::parse(recipe.text());
        let mut is_written = false;
        while let Some(line) =
            (self.lines_in_force(&recipe, failed).into_iter()).find(|it| self.contradicts(it))
        {
            let (text, has_spec) = self.without(&recipe, &line, failed.version, &spec)?;
            is_written |= has_spec;
            recipe = Recipe::parse(&text);
        }
        if is_written {
            return Ok(recipe.text().to_owned());
        }
        let recipe = self.without_looser_ceilings(recipe, &kinds, &when);
        (self.inserted(&recipe, &spec, &kinds, &when)).ok_or_else(|| NO_PLACE.into())
    }

    fn lines(&self, recipe: &Recipe) -> impl Iterator<Item = Line> {
        let lines = Line::all(recipe).into_iter();
        lines.filter(|it| it.name == self.package && !it.is_computed)
    }

    fn lines_in_force(&self, recipe: &Recipe, failed: &Failed) -> Vec<Line> {
        let is_unmet = |term: &String| {
            let value = term.strip_prefix(['+', '~']);
            let value = value.and_then(|name| failed.variants.get(name));
            value.is_some_and(|is_on| *is_on != term.starts_with('+'))
        };
        let holds = |line: &Line| {
            line.applies_to(failed.version)
                && failed.python.is_none_or(|it| line.pythons.holds(it))
                && !line.when.terms.iter().any(is_unmet)
        };
        self.lines(recipe).filter(holds).collect()
    }

    /// Whether no version meets both the line and the demand, with whichever Python.
    fn contradicts(&self, line: &Line) -> bool {
        line.pythons.is_any() && line.asks.versions.and(&self.versions).is_none()
    }

    /// The types of these lines and of the demand, with a space between them.
    fn kinds_with(&self, lines: &[&Line]) -> String {
        let is_due =
            |kind: &&str| self.kinds.contains(kind) || lines.iter().any(|it| it.has_kind(kind));
        let kinds: Vec<_> = KINDS.into_iter().filter(is_due).collect();
        kinds.join(" ")
    }

    /// The failed version, and its neighbours for as long as they are taken to need the same.
    ///
    /// Code gives up what was removed, and does not take it up again, so a ceiling is for the earlier
    /// versions. A floor and a dependency stay once they have come, so they are for the later ones.
    fn versions_that_need_it(&self, recipe: &Recipe, failed: &Failed) -> Bounds {
        let own = Version::parse(failed.version);
        if !failed.version.starts_with(char::is_numeric) {
            return Bounds::of_spec(failed.version).unwrap_or_default();
        }
        let has_floor = !self.versions.floor().is_any();
        let has_ceiling = !self.versions.ceiling().is_any();
        let lines: Vec<_> = self.lines(recipe).collect();
        let needs_it = |version: &str, by_custom: bool| {
            let is_contrary = |it: &Line| it.applies_to(version) && self.contradicts(it);
            // A source that has a name may still do without it, or with another range of it.
            let is_shown = match failed.uses.get(version) {
                Some(true) => by_custom || self.versions.is_any(),
                Some(false) => false,
                None => by_custom,
            };
            is_shown && !lines.iter().any(is_contrary)
        };
        let releases = Release::all(recipe);
        let releases = releases.iter().filter(|it| !it.is_branch());
        let numbers = releases.map(|it| it.version);
        let (later, earlier): (Vec<_>, Vec<_>) = numbers
            .filter(|it| it.starts_with(char::is_numeric) && Version::parse(it) != own)
            .partition(|it| Version::parse(it) > own);

        let is_for_earlier = has_ceiling && !has_floor;
        let first_apart = earlier.iter().position(|it| !needs_it(it, is_for_earlier));
        let from = first_apart.map_or_else(Bounds::default, |at| {
            let lowest = at.checked_sub(1).map_or(failed.version, |at| earlier[at]);
            Span::of(recipe, lowest).own.floor()
        });
        let last_apart = later.iter().rposition(|it| !needs_it(it, !has_ceiling));
        let highest = last_apart.map(|at| later.get(at + 1).copied().unwrap_or(failed.version));
        let highest = highest.or(is_for_earlier.then_some(failed.version));
        let to = highest.map_or_else(Bounds::default, |highest| {
            let plain = Bounds::of_spec(&format!(":{highest}")).unwrap_or_default();
            if last_apart.is_some_and(|at| plain.holds(later[at])) {
                return Span::of(recipe, highest).own.ceiling();
            }
            plain
        });
        // No range tells 1.1.1 from 1.1.1a.
        let range = from.and(&to).filter(|range| {
            let earlier = first_apart.map(|at| earlier[at]);
            let mut apart = earlier.into_iter().chain(last_apart.map(|at| later[at]));
            !apart.any(|it| range.holds(it))
        });
        range.unwrap_or_else(|| Span::of(recipe, failed.version).own)
    }

    /// The text in which a contrary line no longer holds `version` back, and whether the line now
    /// has `spec`, which it gets if it served no other release.
    fn without(
        &self,
        recipe: &Recipe,
        line: &Line,
        version: &str,
        spec: &str,
    ) -> Result<(String, bool), String> {
        let directive = line.directive(recipe).ok_or(NO_PLACE)?;
        if self.removal.is_some() || line.is_explained(recipe) {
            return Err(format!(
                "it needs {0}{1}, and line {2} of the recipe asks for {0}{3}",
                self.package,
                self.versions,
                directive.lines.start(),
                line.asks.versions
            ));
        }
        let serves = |it: &Release| it.version != version && line.applies_to(it.version);
        let is_shared = (Release::all(recipe).iter()).any(|it| !it.is_branch() && serves(it));
        let written = if is_shared {
            Span::of(recipe, version).excluding(recipe, directive)
        } else {
            Written::of(recipe, directive).and_then(|it| it.with_first(spec))
        };
        Ok((written.ok_or(NO_PLACE)?.replace_in(recipe), !is_shared))
    }

    /// The recipe without our earlier ceilings of which the new one says all.
    fn without_looser_ceilings(&self, mut recipe: Recipe, kinds: &str, when: &When) -> Recipe {
        loop {
            let is_looser = |line: &Line| {
                is_our_ceiling(&recipe, line)
                    && self.removal.is_some()
                    && self.versions.is_within(&line.asks.versions)
                    && line.when.versions.is_within(&when.versions)
                    && is_among(&when.terms, &line.when.terms)
                    && is_among(&line.kinds, &words(kinds))
            };
            let line = self.lines(&recipe).find(is_looser);
            let Some(directive) = line.and_then(|it| it.directive(&recipe)) else {
                return recipe;
            };
            let gone = directive.lines.start() - 1..=*directive.lines.end();
            let kept = (1..).zip(recipe.text().split_inclusive('\n'));
            let kept = kept.filter(|(number, _)| !gone.contains(number));
            recipe = Recipe::parse(&kept.map(|(_, line)| line).collect::<String>());
        }
    }

    /// The text with a new line: below the package's last, or else among the dependencies.
    fn inserted(&self, recipe: &Recipe, spec: &str, kinds: &str, when: &When) -> Option<String> {
        let mut written = Written::new("depends_on");
        written.push(spec);
        if !matches!(kinds, "" | "build link") {
            set_type(&mut written, kinds);
        }
        if *when != When::default() {
            written.set("when", quoted(&when.to_string().replace('"', "'")));
        }
        let mut write = |margin: &str| {
            margin.clone_into(&mut written.margin);
            let comment = (self.removal.as_ref())
                .map(|(what, release)| format!("{margin}# Uses {what}{REMOVED}{release}\n"));
            comment.unwrap_or_default() + &written.text()
        };
        let class = recipe.package()?;
        let is_beside = |it: &&Directive| {
            it.call.name == "depends_on"
                && it.dependency() == Some(&self.package)
                && it.lines == it.statement
                && class.lines.contains(it.lines.start())
        };
        let beside = recipe.directives.iter().rfind(is_beside);
        match beside.and_then(|it| Some((it, Written::of(recipe, it)?))) {
            Some((directive, neighbour)) => {
                let addition = write(&neighbour.margin) + "\n";
                Some(call::insert(recipe, *directive.lines.end(), &addition))
            }
            None => recipe.with_dependency_written(&self.package, write),
        }
    }
}

/// A package with what is asked of it, such as `hdf5@1.10: +mpi`.
fn spec(package: &str, asks: &When) -> String {
    let asks = asks.to_string();
    let is_apart = asks.starts_with(char::is_alphanumeric);
    format!("{package}{}{asks}", if is_apart { " " } else { "" })
}

fn set_type(written: &mut Written, kinds: &str) {
    let argument = dependency_type(kinds);
    written.set("type", argument.trim_start_matches("type="));
}

/// The text in which one of the recipe's own lines has these types.
fn retyped(recipe: &Recipe, line: &Line, kinds: &str) -> Option<String> {
    let directive = line.directive(recipe)?;
    let mut written = Written::of(recipe, directive)?;
    set_type(&mut written, kinds);
    // The third argument would be the type too.
    (directive.call.positional.len() < 3).then(|| written.replace_in(recipe))
}

fn is_our_ceiling(recipe: &Recipe, line: &Line) -> bool {
    let directive = line.directive(recipe).filter(|it| it.lines == it.statement);
    let above =
        directive.and_then(|it| recipe.text().lines().nth(it.lines.start().checked_sub(2)?));
    above.is_some_and(|it| it.trim_start().starts_with("# Uses ") && it.contains(REMOVED))
}
