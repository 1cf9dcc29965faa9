//! `verify --dependents` and `--compare`: who else a change breaks, and what was broken without it.

use std::collections::{HashMap, HashSet};
use std::num::NonZero;
use std::path::Path;

use super::{Report, Request};
use crate::commands::selection::Setup;
use crate::commands::{Result, refusal};
use crate::context::Context;
use crate::diagnosis::Category;
use crate::files::{self, Lock, LockMode};
use crate::git::upstream::Checkout;
use crate::git::{Git, private};
use crate::github;
use crate::runner::Toolchain;
use crate::spack::matrix::{Base, Cell, Change, Matrix};
use crate::spack::recipe::changes::{Dependent, Search, Sides, SkipIf};
use crate::spack::toolchain::metadata;
use crate::spack::{Affected, Changes, Cluster, Error, Extras, Outcome, Project, Repository, Spec};
use crate::text::markdown;

/// Where the base's cells are, in the run directory and in `--logs`.
pub const BASE_DIR: &str = "base";
/// Marks a name as a toolchain's, where a branch has it too.
const TOOLCHAIN: &str = "toolchain:";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Comparing {
    /// Also build what depends directly on each package: all, or the N cheapest
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true)]
    #[expect(clippy::option_option, reason = "a flag whose value may be left out")]
    pub dependents: Option<Option<NonZero<usize>>>,

    /// Build again without the changes since this branch left BASE, or with the toolchain BASE.
    /// Only a regression or a new failure then gives exit 2
    #[arg(long, value_name = "BASE")]
    pub compare: Option<String>,
}

impl Comparing {
    /// Refuses a base that is none, for a command that builds before it compares.
    pub(in crate::commands) async fn check(&self, setup: &Setup, context: &Context) -> Result<()> {
        match &self.compare {
            Some(name) => Baseline::named(name, None, setup, context).await.map(drop),
            None => Ok(()),
        }
    }
}

/// What the cells are compared with.
pub(super) struct Baseline {
    /// As the user named it.
    name: String,
    project: Project,
    /// The toolchain that stands in for each cell's own. `None` if the recipes differ instead.
    toolchain: Option<Toolchain>,
    /// It is a revision, and no recipe differs from it.
    is_unchanged: bool,
    /// Keeps other commands out of the checkout of the base.
    _lock: Option<Lock>,
}

impl Baseline {
    /// Finds out what `name` is, and checks the recipes out if it is a revision. `of_pull` is the
    /// base of a pull request, whose checkout has none of the user's names.
    async fn named(
        name: &str,
        of_pull: Option<&str>,
        setup: &Setup,
        context: &Context,
    ) -> Result<Self> {
        let mut baseline = Self {
            name: name.to_owned(),
            project: setup.project.clone(),
            toolchain: None,
            is_unchanged: false,
            _lock: None,
        };
        baseline.project.state_dir.push(BASE_DIR);
        // With a source outside its own directory, no later command would find its Slurm tasks.
        baseline.project.source = baseline.project.state_dir.join("source");
        files::create_dir(&baseline.project.source)?;
        let repository = &setup.project.repository;
        let toolchain = match name.strip_prefix(TOOLCHAIN) {
            Some(toolchain) => Some(toolchain.parse()?),
            None => name.parse::<Toolchain>().ok(),
        };
        let Some(toolchain) = toolchain else {
            let changes = Changes::since(repository, of_pull.unwrap_or(name))?;
            return baseline.at(&changes, context).await;
        };
        if !name.starts_with(TOOLCHAIN) && Changes::since(repository, name).is_ok() {
            return Err(refusal(
                format!("--compare {name} names both a revision and a toolchain"),
                format!("write refs/heads/{name} or refs/tags/{name}, or else {TOOLCHAIN}{name}"),
            ));
        }
        if setup.toolchains == [toolchain] {
            return Err(refusal(
                format!("--compare {name} would compare that toolchain with itself"),
                "name the one in question with --toolchain, as in --toolchain gcc@15 --compare gcc",
            ));
        }
        baseline.toolchain = Some(toolchain);
        Ok(baseline)
    }

    /// Moves the project to a checkout of the commit at which the changes began.
    async fn at(mut self, changes: &Changes<'_>, context: &Context) -> Result<Self> {
        let (top, project) = (changes.top()?, &mut self.project);
        let packages = project.packages.path.clone();
        let original = private::Original::of(&top, &packages);
        let dir = (metadata::root(&context.cache).join("bases")).join(original.key());
        let on_wait = || (context.progress).note("waiting for another --compare of these recipes");
        let lock = dir.join("lock");
        let lock = Lock::wait(&lock, LockMode::Exclusive, &context.cancel, on_wait).await?;
        let lock = lock.ok_or(Error::Cancelled)?;

        let mut clone = Git::at(&top).cancelled_by(&context.cancel);
        if files::offline() {
            clone = clone.offline();
        }
        let activity = context.progress.start(format!("check out {}", self.name));
        let moved = |path: &Path| original.place_in(&dir.join("tree"), path);
        let own = private::check_out(&clone, changes.fork(), &moved(&top)).await;
        activity.finish(own.is_ok(), "");
        drop(own?);
        project.repository = Repository::open(&moved(&project.repository.root)).map_err(|_| {
            let problem = format!("{} does not have this package repository", self.name);
            refusal(problem, "all of it is new, so leave out --compare")
        })?;
        project.packages = Checkout::open(&moved(&packages))?;
        project.base = None;
        Ok(Self {
            is_unchanged: changes.files()?.is_empty(),
            _lock: Some(lock),
            ..self
        })
    }

    /// What is to be built at the base for each of the `cells` that was judged.
    fn counterparts(&self, cells: &[Cell], matrix: &Matrix<'_>) -> Counterparts {
        let sides = Sides {
            before: &self.project.repository,
            now: &matrix.project.repository,
        };
        let (mut found, mut seen) = (Counterparts::default(), HashSet::new());
        let has_column = self.column_in(matrix);
        for cell in cells.iter().filter(|it| is_judged(it) || is_let_off(it)) {
            if found.of.contains_key(&cell.spec) {
                continue;
            }
            let earlier = sides.earlier(&cell.spec);
            if is_let_off(cell) && earlier.as_ref() != Some(&cell.spec) {
                continue;
            }
            found.of.insert(cell.spec.clone(), earlier.clone());
            let Some(spec) = earlier.filter(|it| !has_column && seen.insert(it.clone())) else {
                continue;
            };
            match &cell.dependent_of {
                Some(of) if sides.before.contains(of.name()) => found.dependents.push(Dependent {
                    spec,
                    of: of.clone(),
                    unpinned: None,
                    is_inherited: false,
                }),
                _ => found.specs.push(spec),
            }
        }
        found
    }

    /// Whether the base is one of the matrix's own toolchains, and so has been built.
    fn column_in(&self, matrix: &Matrix<'_>) -> bool {
        (self.toolchain).is_some_and(|it| matrix.toolchains.contains(&it))
    }

    /// Builds the counterparts, and gives each cell its change. Returns warnings.
    async fn compare(
        &self,
        cells: &mut [Cell],
        counterparts: &Counterparts,
        matrix: &Matrix<'_>,
        cluster: Option<&Cluster>,
    ) -> Vec<String> {
        let (logs, own) = (matrix.logs.map(|it| it.join(BASE_DIR)), self.toolchain);
        let at_base = Matrix {
            project: &self.project,
            cluster,
            toolchains: (own.as_ref()).map_or(matrix.toolchains, std::slice::from_ref),
            extras: Extras {
                rebuild: false,
                ..matrix.extras
            },
            flip_variants: false,
            dependents: &counterparts.dependents,
            logs: logs.as_deref(),
            ..*matrix
        };
        let earlier = if self.column_in(matrix) {
            cells.to_vec()
        } else {
            (matrix.progress).note(format!("building the same with {}", self.name));
            Box::pin(at_base.verify(&counterparts.specs)).await
        };
        let earlier: HashMap<_, _> = (earlier.iter())
            .map(|it| ((&it.spec, it.toolchain.name()), it))
            .collect();

        let mut warnings = Vec::new();
        for cell in cells {
            let toolchain = own.unwrap_or(cell.toolchain).name();
            let spec = counterparts.of.get(&cell.spec).and_then(Option::as_ref);
            let base = spec.and_then(|spec| earlier.get(&(spec, toolchain)));
            if is_let_off(cell)
                && base.is_some_and(|it| it.spec == cell.spec && it.outcome().is_good())
            {
                cell.verification.unjudged = None;
            }
            if !is_judged(cell) {
                continue;
            }
            let Some(base) = base else {
                cell.change = Some(Change::New);
                matrix.save(cell);
                continue;
            };
            cell.change = Change::between(base, cell);
            if cell.change.is_none() && !base.is_interrupted() {
                let cause = base.cause().unwrap_or_default();
                let warning = format!("it cannot be compared with {}: {cause}", self.name);
                cell.verification.warnings.push(warning);
            }
            cell.base = Some(Base {
                spec: base.spec.clone(),
                toolchain: base.toolchain,
                outcome: base.outcome(),
                cause: base.cause().map(|_| base.full_cause()),
                log: base.log.clone(),
            });
            matrix.save(cell);
        }
        if self.is_unchanged {
            warnings.push("no recipe differs from the base, so nothing can regress".into());
        }
        // Pruning looks for what a pull request's jobs wrote only at the top of a run directory.
        if let Some(Err(error)) = metadata::throwaway(&self.project).map(|it| files::remove(&it)) {
            matrix.progress.warn(error.to_string());
        }
        warnings
    }
}

impl Request {
    /// Chooses the dependents of the specs that were named or changed, and not merely sampled.
    pub(super) async fn add_dependents(
        &self,
        selected: &mut Affected,
        setup: &Setup,
    ) -> Result<Vec<Dependent>> {
        let Some(most) = self.comparing.dependents else {
            return Ok(Vec::new());
        };
        let sampled: Vec<_> = selected.skip_if.keys().map(Spec::name).collect();
        let search = Search {
            repository: &setup.project.repository,
            toolchains: &setup.toolchains,
            most: most.map(NonZero::get),
            cached: &self.cached(setup).await?,
            is_online: setup.project.is_online(),
            changed_elsewhere: &sampled,
        };
        let mut specs = selected.specs.clone();
        specs.retain(|it| !selected.skip_if.contains_key(it));
        let (dependents, warnings) = search.dependents_of(&specs);
        selected.warnings.extend(warnings);
        // With a base, a conflict that the change has brought about must show as a regression.
        let is_compared = self.comparing.compare.is_some();
        for dependent in &dependents {
            let skip_if = if dependent.is_inherited {
                Some(SkipIf::Unsatisfiable)
            } else {
                (!is_compared).then_some(SkipIf::Conflict)
            };
            (selected.skip_if).extend(skip_if.map(|it| (dependent.spec.clone(), it)));
        }
        Ok(dependents)
    }

    /// What `--compare` names, ready to be built.
    pub(super) async fn baseline(
        &self,
        pull: Option<&github::Checkout>,
        setup: &Setup,
        context: &Context,
    ) -> Result<Option<Baseline>> {
        let Some(name) = &self.comparing.compare else {
            return Ok(None);
        };
        let of_pull = pull.map(|it| it.base.as_str());
        Ok(Some(Baseline::named(name, of_pull, setup, context).await?))
    }

    /// Gives the report's cells their changes. A fault here leaves the report worth showing.
    pub(super) async fn compare(
        &self,
        report: &mut Report,
        mut base: Baseline,
        matrix: &Matrix<'_>,
    ) {
        let counterparts = base.counterparts(&report.results, matrix);
        let (specs, runner) = (counterparts.specs(), matrix.runner);
        let toolchains = base
            .toolchain
            .map_or(matrix.toolchains.to_vec(), |it| vec![it]);
        let cluster = self.cluster(&mut base.project, runner, &specs, &toolchains, None, false);
        let warnings = match cluster.await {
            Ok(cluster) => {
                let cells = &mut report.results;
                (base.compare(cells, &counterparts, matrix, cluster.as_ref())).await
            }
            Err(error) => vec![format!(
                "nothing is compared: {}",
                markdown::code(&error.to_string())
            )],
        };
        report.warnings.extend(warnings);
    }
}

/// The specs of the base's matrix.
#[derive(Default)]
struct Counterparts {
    /// For each spec, the one that stands for it at the base. `None` if it is new.
    of: HashMap<Spec, Option<Spec>>,
    specs: Vec<Spec>,
    dependents: Vec<Dependent>,
}

impl Counterparts {
    /// All that is to be built.
    fn specs(&self) -> Vec<Spec> {
        let dependents = self.dependents.iter().map(|it| &it.spec);
        self.specs.iter().chain(dependents).cloned().collect()
    }
}

/// Whether it is a dependent that is skipped since it cannot be concretized. That is a regression
/// after all, if the very same spec can be at the base.
fn is_let_off(cell: &Cell) -> bool {
    cell.outcome() == Outcome::Skipped
        && cell.dependent_of.is_some()
        && cell.category() == Some(Category::Concretization)
}

fn is_judged(cell: &Cell) -> bool {
    !matches!(cell.outcome(), Outcome::Skipped | Outcome::Error)
}
