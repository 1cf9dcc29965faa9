//! The versions and variants of one package that an edit to its recipe reaches.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use similar::{Algorithm, ChangeTag, utils::diff_slices};

use super::releases::Release;
use super::variants::Variant;
use crate::runner::Toolchain;
use crate::spack::recipe::{Case, Recipe, Statement, Term, both, statements};
use crate::spack::spec::{Spec, is_in, key_of};

/// How many of the versions that a statement reaches are built. A patch must fit each source.
const VERSIONS: usize = 3;
const VERSIONS_OF_A_PATCH: usize = 8;

/// Directives, attributes and methods that no build depends on. Versions are compared elsewhere.
const INERT: &str = "version license maintainers homepage tags list_url list_depth executables \
    libraries determine_version determine_variants determine_spec_details filter_detected_exes";
/// The directives that can be at fault when a spec cannot be concretized.
const CONSTRAINTS: [&str; 4] = ["depends_on", "extends", "variant", "build_system"];
/// What a spec can test besides variants, and a verification cannot choose.
const OF_THE_HOST: [&str; 4] = ["platform", "os", "target", "arch"];

/// When a spec that was chosen on a guess is skipped, where one that the user named would fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SkipIf {
    /// Its recipe declares that it cannot work.
    Conflict,
    /// It cannot be concretized, for whatever reason.
    #[serde(rename = "unsolvable")]
    Unsatisfiable,
}

/// An edit to one Python file, and to the files beside it.
pub struct Edit<'a> {
    pub recipe: &'a Recipe,
    pub releases: Vec<Release<'a>>,
    variants: BTreeMap<String, Variant>,
    now: Vec<Statement>,
    /// The statements that came, went or moved, and those that name a changed file.
    pub changed: Vec<Statement>,
}

/// A spec without its name.
pub struct Reached {
    pub version: Option<String>,
    pub settings: String,
    pub skip_if: SkipIf,
    /// Its place in its own sample, so that a limit cuts each sample short and drops none.
    pub rank: usize,
}

#[derive(Default)]
pub struct Reach {
    pub specs: Vec<Reached>,
    /// All the versions that the edit reaches, whether or not they are among the specs.
    pub versions: BTreeSet<String>,
    /// The parts of conditions that no spec here has.
    pub unmet: BTreeSet<String>,
}

/// What is left of the versions and variants under some terms.
struct Choice<'a> {
    releases: Vec<&'a Release<'a>>,
    range: Option<String>,
    is_narrowed: bool,
    settings: BTreeMap<String, String>,
}

impl Choice<'_> {
    /// The settings as they follow a spec's name.
    fn written(&self) -> String {
        self.settings.values().flat_map(|it| [" ", it]).collect()
    }
}

impl<'a> Edit<'a> {
    /// Compares a recipe with its text from `before`. `files` are the changed ones in its
    /// directory.
    pub fn new(before: &str, recipe: &'a Recipe, files: &[String]) -> Self {
        let (mut old, now) = (statements(before), statements(recipe.text()));
        // A conflict that is lifted opens its spec. One that is added leaves nothing to build.
        for lifted in old.iter_mut().filter(|it| is_call(it, &["conflicts"])) {
            let spec = lifted.strings.first().cloned().unwrap_or_default();
            lifted.cases = both(&lifted.cases, &[vec![Term { spec, holds: true }]]);
        }
        let keys = |all: &[Statement]| all.iter().map(|it| it.key.clone()).collect::<Vec<_>>();
        let (mut olds, mut nows, mut changed) = (old.iter(), now.iter(), Vec::new());
        for (tag, run) in diff_slices(Algorithm::Myers, &keys(&old), &keys(&now)) {
            for _ in run {
                let went = (tag != ChangeTag::Insert).then(|| olds.next()).flatten();
                let came = (tag != ChangeTag::Delete).then(|| nows.next()).flatten();
                let came = came.filter(|it| !is_call(it, &["conflicts", "requires"]));
                changed.extend(went.or(came).filter(|_| tag != ChangeTag::Equal).cloned());
            }
        }
        for file in files {
            let name = file.rsplit('/').next().unwrap_or(file);
            let names_it = |it: &&Statement| it.strings.iter().any(|text| text.ends_with(name));
            let mut users = now.iter().chain(&old).filter(names_it).cloned().peekable();
            // Its name may be computed, so it may be any version's.
            let anywhere = users.peek().is_none().then(|| Statement {
                cases: vec![Case::new()],
                ..Statement::default()
            });
            changed.extend(users.chain(anywhere));
        }
        changed.retain(|it| {
            let name = (it.directive.as_ref().or(it.attribute.as_ref())).or(it.method.as_ref());
            !INERT
                .split(' ')
                .any(|inert| Some(inert) == name.map(String::as_str))
        });
        Self {
            recipe,
            releases: Release::all(recipe),
            variants: Variant::all(recipe),
            now,
            changed,
        }
    }

    /// The version that Spack takes when a spec names none.
    pub fn default(&self) -> Option<&Release<'a>> {
        let mut releases = self.releases.iter().filter(|it| it.can_be_built());
        let preferred = releases.clone().find(|it| it.is("preferred"));
        preferred.or(releases.next())
    }

    pub fn reach(&self, toolchains: &[Toolchain]) -> Reach {
        let mut reach = Reach::default();
        for statement in &self.changed {
            for case in self.cases_of(statement) {
                if let Some(choice) = self.choose(&case, toolchains, &mut reach.unmet) {
                    self.sample(statement, &choice, &mut reach);
                }
            }
        }
        reach
    }

    /// Each version that can be built under a case, newest first, with the settings that the case
    /// needs. There is none if it needs more than that, such as another platform.
    pub fn ways(&self, case: &Case, toolchains: &[Toolchain]) -> Vec<(Option<&str>, String)> {
        let mut unmet = BTreeSet::new();
        let choice = self.choose(case, toolchains, &mut unmet);
        let Some(choice) = choice.filter(|_| unmet.is_empty()) else {
            return Vec::new();
        };
        let releases = choice.releases.iter().filter(|it| it.can_be_built());
        let mut versions: Vec<_> = releases.map(|it| Some(it.version)).collect();
        if versions.is_empty() && self.has_computed_versions() {
            versions.push(None);
        }
        let with_settings = |version| (version, choice.written());
        versions.into_iter().map(with_settings).collect()
    }

    fn has_computed_versions(&self) -> bool {
        self.releases.is_empty()
            || self
                .recipe
                .named("version")
                .any(|it| it.version().is_none())
    }

    fn cases_of(&self, statement: &Statement) -> Vec<Case> {
        let term = |spec: String| vec![Term { spec, holds: true }];
        let mut cases = statement.cases.clone();
        let system = statement.class.as_ref().and_then(|class| {
            let name = class.strip_suffix("Builder")?.to_lowercase();
            let setting = format!("build_system={name}");
            let declared = &self.variants.get("build_system")?.settings;
            declared.contains_key(&setting).then_some(setting)
        });
        cases = both(&cases, &[system.map(term).unwrap_or_default()]);
        // An entry in a table of versions starts with the version.
        let is_entry = statement.attribute.is_some()
            && self.has_computed_versions()
            && (statement.strings.iter()).any(|it| self.recipe.digests.contains(it));
        let key = statement
            .strings
            .first()
            .filter(|it| is_entry && it.contains('.'));
        if let Some(version) = key.filter(|it| it.starts_with(|c: char| c.is_ascii_digit())) {
            cases = both(&cases, &[term(format!("@{version}"))]);
        }

        let named =
            (statement.strings.iter()).filter_map(|it| self.variants.get(&it.to_lowercase()));
        let systems =
            is_call(statement, &["build_system"]).then(|| self.variants.get("build_system"));
        let settings = named
            .chain(systems.flatten())
            .flat_map(Variant::other_than_default);
        let mut further: Vec<_> = settings.cloned().map(term).collect();
        further.extend(statement.tests.iter().cloned());
        // A method or an attribute also takes effect wherever it is used.
        if let Some(name) = statement.method.as_ref().or(statement.attribute.as_ref()) {
            let users = self.now.iter().filter(|it| it.identifiers.contains(name));
            further.extend(users.flat_map(|it| it.cases.clone()));
        }
        let further = further.into_iter().flat_map(|it| both(&cases, &[it]));
        cases.iter().cloned().chain(further).collect()
    }

    /// The versions and settings that meet a case. `None` if no spec can.
    fn choose(
        &self,
        case: &Case,
        toolchains: &[Toolchain],
        unmet: &mut BTreeSet<String>,
    ) -> Option<Choice<'_>> {
        let mut choice = Choice {
            releases: self.releases.iter().collect(),
            range: None,
            is_narrowed: false,
            settings: BTreeMap::new(),
        };
        let mut pending = case.clone();
        while let Some(Term { spec: text, holds }) = pending.pop() {
            let spec = format!("package {text}").parse::<Spec>().ok();
            let (parts, edges) = spec
                .as_ref()
                .map_or((Vec::new(), &*text), Spec::root_and_edges);
            let named = spec.as_ref().and_then(Spec::toolchain);
            let is_chosen = !edges.contains(['@', '^', '+', '~'])
                && named.is_some_and(|named| toolchains.iter().any(|it| it.has_compiler_of(named)));
            if holds && !edges.is_empty() && !is_chosen {
                unmet.insert(edges.to_owned());
            }
            // There are many ways not to have several parts, and the default is likely one.
            for part in parts
                .iter()
                .filter(|_| holds || (parts.len() == 1 && edges.is_empty()))
            {
                if let Some(ranges) = part.strip_prefix('@') {
                    (choice.releases).retain(|it| is_in(it.version, ranges) == holds);
                    choice.range = choice.range.or(holds.then(|| ranges.to_owned()));
                    choice.is_narrowed = true;
                } else if OF_THE_HOST.contains(&key_of(part)) {
                    unmet.extend((holds && *part != "platform=linux").then(|| (*part).to_owned()));
                } else if let Some(setting) = self.setting(part, holds) {
                    let name = key_of(part);
                    match choice.settings.insert(name.to_owned(), setting.clone()) {
                        Some(earlier) if earlier != setting => return None,
                        Some(_) => {}
                        None => {
                            let own = self
                                .variants
                                .get(name)
                                .and_then(|it| it.settings.get(&setting));
                            pending.extend(own.into_iter().flatten().cloned());
                        }
                    }
                }
            }
        }
        let default = |name: &String| self.variants.get(name)?.default.as_ref();
        (choice.settings).retain(|name, setting| default(name) != Some(setting));
        Some(choice)
    }

    /// The setting that has a part of a spec, or one that does not.
    fn setting(&self, part: &str, holds: bool) -> Option<String> {
        let name = key_of(part);
        if !part.contains('=') {
            let sign = if part.starts_with('+') == holds {
                '+'
            } else {
                '~'
            };
            return Some(format!("{sign}{name}"));
        }
        if holds {
            return Some(part.to_owned());
        }
        let variant = self.variants.get(name)?;
        let mut all = variant.default.iter().chain(variant.other_than_default());
        all.find(|it| *it != part).cloned()
    }

    fn sample(&self, statement: &Statement, choice: &Choice<'_>, reach: &mut Reach) {
        let settings = choice.written();
        let is_patch =
            is_call(statement, &["patch"]) || statement.method.as_deref() == Some("patch");
        let most = match (is_patch, choice.is_narrowed || settings.is_empty()) {
            (true, _) => VERSIONS_OF_A_PATCH,
            (false, true) => VERSIONS,
            (false, false) => 1,
        };
        let is_own = |name: &String| self.variants.contains_key(name);
        let is_explicit = choice.is_narrowed || !settings.is_empty();
        let skip_if = if is_call(statement, &CONSTRAINTS)
            && is_explicit
            && choice.settings.keys().all(is_own)
        {
            SkipIf::Conflict
        } else {
            SkipIf::Unsatisfiable
        };

        let reached = choice
            .releases
            .iter()
            .filter(|it| choice.is_narrowed || it.can_be_built());
        if most > 1 {
            reach
                .versions
                .extend(reached.map(|it| it.version.to_owned()));
        }
        // A change that is only for deprecated versions is shown by nothing else.
        let is_for_deprecated =
            choice.is_narrowed && !choice.releases.iter().any(|it| it.can_be_built());
        let releases = (choice.releases.iter())
            .filter(|it| it.can_be_built() || (is_for_deprecated && !it.is_branch()));
        let mut versions: Vec<_> = releases.map(|it| Some(it.version.to_owned())).collect();
        let default = self.default().map(|it| it.version.to_owned());
        versions.sort_by_key(|it| *it != default);
        if versions.is_empty() && (self.has_computed_versions() || !choice.is_narrowed) {
            versions.push(choice.range.clone());
        }
        for (rank, at) in spread(versions.len(), most).enumerate() {
            reach.specs.push(Reached {
                version: versions[at].clone(),
                settings: settings.clone(),
                skip_if,
                rank,
            });
        }
    }
}

fn is_call(statement: &Statement, directives: &[&str]) -> bool {
    (statement.directive.as_deref()).is_some_and(|it| directives.contains(&it))
}

/// At most `most` of so many positions: the first, the last, and others evenly between them.
fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let taken = count.min(most);
    let order = [0].into_iter().chain((1..taken).rev()).take(taken);
    order.map(move |step| step * (count - 1) / (taken - 1).max(1))
}
