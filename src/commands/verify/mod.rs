//! `verify`: chooses the specs, builds each with each toolchain, and reviews their recipes.

mod compare;
mod destinations;
mod pull;
mod push;
mod report;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use serde_json::json;

pub use compare::{BASE_DIR, Comparing};
pub use destinations::Destinations;
use pull::Pull;
pub use push::Pushing;
pub use report::Report;

use super::executor::Resumable;
use super::selection::Setup;
use super::{Result, Selection, environment, refusal};
use crate::context::Context;
use crate::files::{self, Digest, HeldDir};
use crate::github::Checkout;
use crate::runner::{Runner, Toolchain};
use crate::spack::environment::{Files, Roots};
use crate::spack::install::downloads;
use crate::spack::matrix::{self, Matrix};
use crate::spack::recipe::review::{Finding, review};
use crate::spack::{Affected, Changes, Cluster, Extras, Project, Spec, Submission, Until};
use crate::text;

#[derive(Debug, Default, clap::Args)]
pub struct Request {
    /// What to build, such as zlib-ng@2.2 or "hdf5 +mpi"
    #[arg(value_name = "SPEC", required_unless_present_any = ["changed", "pr", "env"])]
    pub specs: Vec<Spec>,

    /// Build the roots of an environment: its spack.yaml, its spack.lock, or its directory
    #[arg(long, value_name = "PATH", conflicts_with_all = ["specs", "changed", "pr", "variants"])]
    pub env: Option<PathBuf>,

    /// Also build what the changes since this branch left BASE can affect
    #[arg(long, value_name = "BASE")]
    pub changed: Option<String>,

    /// Also build each spec with each of its boolean variants flipped
    #[arg(long)]
    pub variants: bool,

    /// Rebuild each spec's own package, and run its tests
    #[arg(long)]
    pub test: bool,

    /// Rebuild each spec's own package, although nothing has changed
    #[arg(long)]
    pub rebuild: bool,

    /// Stop after this phase. Nothing is built, so the outcome is `concretized`, and is no pass
    #[arg(long, value_name = "PHASE", ignore_case = true)]
    pub until: Option<Until>,

    /// How many cells run at once [default: as many as the CPUs and the memory allow]
    #[arg(long, value_name = "N")]
    pub parallel: Option<NonZero<usize>>,

    #[command(flatten)]
    pub comparing: Comparing,

    #[command(flatten)]
    pub destinations: Destinations,

    #[command(flatten)]
    pub pushing: Pushing,

    #[command(flatten)]
    pub pull: Pull,

    #[command(flatten)]
    pub selection: Selection,

    #[command(flatten)]
    pub executor: Resumable,
}

/// A verification that has ended.
pub struct Verified {
    pub report: Report,
    /// The result of storing `report.json`. The report is worth showing even if that failed.
    pub saved: files::Result<()>,
    /// The run directory, with the logs that the report names.
    pub dir: HeldDir,
    /// The checkout of the request's pull request.
    pub pull: Option<Checkout>,
}

pub async fn verify(file: &Path, request: &Request, context: &Context) -> Result<Verified> {
    let set_up = Box::pin(request.set_up(file, context)).await;
    let repository = (set_up.as_ref().ok()).map(|(setup, ..)| &setup.project.repository);
    let logs = request.destinations.prepare(repository);
    let ((mut setup, pull, files), logs) = (set_up?, logs?);
    let mirror = request.pushing.configure(&mut setup)?;
    request.check_compilers(&setup.toolchains)?;

    let repository = &setup.project.repository.clone();
    let base = (pull.as_ref().map(|it| &it.base)).or(request.changed.as_ref());
    let changes = match base {
        Some(base) => Some(Changes::since(repository, base)?),
        None => Changes::since(repository, "HEAD").ok(),
    };
    let since_base = base.and(changes.as_ref());
    setup.project.base = since_base.map(|it| it.fork().to_owned());
    let mut selected = request.select(since_base, &setup).await?;
    let mut roots = None;
    if let Some(files) = &files {
        let (found, warnings) = setup.roots_of(files, request.test, context).await?;
        (selected.specs, selected.warnings) = (found.specs.clone(), warnings);
        roots = Some(found);
    }
    let roots = roots.as_ref();
    let dependents = request.add_dependents(&mut selected, &setup).await?;
    let mut all = selected.specs.clone();
    all.extend(dependents.iter().map(|it| it.spec.clone()));
    matrix::check_size(&all, &setup.toolchains)?;
    let baseline = request.baseline(pull.as_ref(), &setup, context).await?;
    for warning in &selected.warnings {
        context.progress.warn(warning.clone());
    }
    selected.warnings.extend(pull.as_ref().and_then(cut_links));

    let push = push::prepare(mirror, &setup, context).await?;
    let (project, resume) = (&mut setup.project, request.executor.resume);
    let cluster = request.cluster(
        project,
        &setup.runner,
        &all,
        &setup.toolchains,
        roots,
        resume,
    );
    let cluster = cluster.await?;
    let project = &setup.project;
    let (mut recipes, findings) = review_recipes(&selected.specs, roots, project, changes.as_ref());
    let others = &all[selected.specs.len()..];
    recipes.extend(review_recipes(others, roots, project, changes.as_ref()).0);
    let matrix = Matrix {
        project,
        runner: &setup.runner,
        cluster: cluster.as_ref(),
        toolchains: &setup.toolchains,
        roots,
        extras: Extras {
            rebuild: request.rebuild,
            test: request.test,
            name_conflicts: true,
            until: request.until,
            ..Extras::default()
        },
        flip_variants: request.variants,
        dependents: &dependents,
        skip_if: &selected.skip_if,
        cells_at_once: request.parallel.map(NonZero::get),
        logs: logs.as_deref(),
        progress: &context.progress,
        cancel: &context.cancel,
    };
    let work_dir = cluster.as_ref().map_or(setup.dir.path(), Cluster::dir);
    let mut report = Report {
        results: Box::pin(matrix.verify(&selected.specs)).await,
        push: None,
        compared_with: request.comparing.compare.clone(),
        findings,
        warnings: selected.warnings,
        interrupted: context.cancel.is_cancelled(),
        recipes,
        toolchains: setup.toolchains.clone(),
        spack_version: project.spack_version().map(str::to_owned),
        spack_commit: project.spack.commit.clone(),
        packages_commit: project.packages.commit.clone(),
        packages: project.packages.path.clone(),
        logs: logs.as_deref().unwrap_or(work_dir).to_owned(),
    };
    if let Some(push) = &push {
        Box::pin(report.push_to(push)).await;
    }
    if let Some(baseline) = baseline.filter(|_| !context.cancel.is_cancelled()) {
        Box::pin(request.compare(&mut report, baseline, &matrix)).await;
    }
    report.interrupted = context.cancel.is_cancelled();
    Ok(Verified {
        saved: report.save(setup.dir.path()).and(report.save(&report.logs)),
        report,
        dir: setup.dir,
        pull,
    })
}

/// The warning that a pull request's checkout lacks some of its links.
fn cut_links(pull: &Checkout) -> Option<String> {
    let links = text::count(pull.cut_links, "link");
    (pull.cut_links > 0).then(|| format!("built without {links} to outside the pull request"))
}

/// Posts `text` on the pull request, in place of this program's last comment there.
pub async fn comment(pull: &Checkout, text: &str, context: &Context) -> Result<()> {
    let url = text::plain(&pull.comment(text).await?);
    context.progress.note(format!("the report is at {url}"));
    Ok(())
}

impl Request {
    async fn set_up(
        &self,
        file: &Path,
        context: &Context,
    ) -> Result<(Setup, Option<Checkout>, Option<Files>)> {
        self.check_flags()?;
        let (spec, mut selection) = (self.specs.first(), self.selection.clone());
        let pull = self.pull.check_out(file, &selection, spec, context).await?;
        if let Some(checkout) = &pull {
            selection.packages = Some(checkout.root.clone());
        }
        let mut files = None;
        if let Some(path) = &self.env {
            files = Some(environment::locate(path, file, &mut selection, context).await?);
        }
        let mut setup = selection.resolve(file, spec, "verify", context).await?;
        setup.project.is_pull_request = pull.is_some();
        Ok((setup, pull, files))
    }

    /// Refuses the flags that cannot go together, for a reason that the user may not see.
    fn check_flags(&self) -> Result<()> {
        let pushes = self.pushing.push.is_some();
        if pushes && self.pull.is_named() {
            return Err(refusal(
                "a pull request is a stranger's code, so nothing that it builds is pushed",
                "push from your own checkout, once you have read the change",
            ));
        }
        let Comparing {
            dependents,
            compare,
        } = &self.comparing;
        if self.env.is_some() && (dependents.is_some() || compare.is_some()) {
            return Err(refusal(
                "an environment holds its roots to one graph, so it has no dependents and no base",
                "name the specs in place of --env",
            ));
        }
        let flags = [
            ("--test", self.test),
            ("--rebuild", self.rebuild),
            ("--push", pushes),
        ];
        match flags.into_iter().find(|(_, is_given)| *is_given) {
            Some((flag, _)) if self.until.is_some() => Err(refusal(
                format!("{flag} needs a build, and `--until concretize` builds nothing"),
                "leave one of them out",
            )),
            _ => Ok(()),
        }
    }

    /// Refuses a spec that names its compiler, and so would be skipped with all the toolchains.
    fn check_compilers(&self, toolchains: &[Toolchain]) -> Result<()> {
        for spec in &self.specs {
            let fitting = toolchains.iter().find(|it| spec.allows(**it).is_ok());
            spec.allows(*fitting.unwrap_or(&toolchains[0]))?;
        }
        Ok(())
    }

    /// The checksums in the download volume, which a sample prefers.
    async fn cached(&self, setup: &Setup) -> Result<Vec<Digest>> {
        // A resume must choose the same sample, whatever was downloaded meanwhile.
        if self.executor.slurm()?.is_some() {
            return Ok(Vec::new());
        }
        let volume = setup.runner.volume(&setup.project.download_volume).await?;
        Ok(downloads::list(&volume)?)
    }

    /// The specs that were named, then those that the changes reach, and none twice.
    async fn select(&self, changes: Option<&Changes<'_>>, setup: &Setup) -> Result<Affected> {
        let mut selected = Affected::default();
        if let Some(changes) = changes {
            selected = Affected::by(changes, &setup.toolchains, &self.cached(setup).await?)?;
            selected.warn_of_other_repositories(changes, &setup.project.packages.path);
        }
        let (named, affected) = (&self.specs, selected.specs.len());
        tracing::debug!(named = named.len(), affected, "selected the specs");
        selected.skip_if.retain(|spec, _| !named.contains(spec));
        selected.specs.splice(..0, named.iter().cloned());
        let mut seen = HashSet::new();
        selected.specs.retain(|spec| seen.insert(spec.clone()));
        Ok(selected)
    }

    async fn cluster(
        &self,
        project: &mut Project,
        runner: &Runner,
        specs: &[Spec],
        toolchains: &[Toolchain],
        roots: Option<&Roots>,
        resume: bool,
    ) -> Result<Option<Cluster>> {
        let Some(options) = &self.executor.slurm()? else {
            return Ok(None);
        };
        let flags = [self.variants, self.test, self.rebuild];
        let mut identity = vec![
            json!("verify"),
            json!(specs),
            json!(toolchains),
            json!(flags),
        ];
        identity.extend(self.until.map(|it| json!({"until": it})));
        identity.extend(roots.map(|it| json!({"roots": it.digest()})));
        let submission = Submission {
            options,
            resume,
            identity: identity.into(),
            results_in_source: None,
        };
        let cluster = Cluster::open(project, runner, &submission);
        Ok(Some(cluster.await?))
    }
}

/// Each package's recipe, from the top of the clone, and what reviewers would ask of them all.
fn review_recipes(
    specs: &[Spec],
    roots: Option<&Roots>,
    project: &Project,
    changes: Option<&Changes>,
) -> (BTreeMap<String, PathBuf>, Vec<Finding>) {
    let top = changes.and_then(|changes| changes.top().ok());
    let top = top.unwrap_or(project.packages.path.clone());
    let relative = |path: &Path| path.strip_prefix(&top).unwrap_or(path).to_owned();
    let recipe = |spec: &Spec| {
        let named = roots.and_then(|it| it.recipe(spec)).map(Path::to_owned);
        (
            spec.name().into(),
            named.unwrap_or_else(|| project.repository.recipe(spec.name())),
        )
    };
    let mut recipes: BTreeMap<_, _> = specs.iter().map(recipe).collect();
    let mut findings = Vec::new();
    for recipe in recipes.values_mut() {
        // A recipe that is missing is its cells' error.
        if let Ok(now) = fs::read(&recipe) {
            let before = changes.and_then(|changes| changes.before(recipe));
            let now = String::from_utf8_lossy(&now);
            findings.extend(review(&relative(recipe), before.as_deref(), &now));
        }
        *recipe = relative(recipe);
    }
    (recipes, findings)
}
