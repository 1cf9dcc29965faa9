//! `verify`: chooses the specs, runs the matrix, and reports in each format that was asked for.

mod github;
mod grid;
mod junit;
mod markdown;
mod pull;
mod report;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use super::executor::Resumable;
use super::output::{self, Output};
use super::selection::{Selection, Setup};
use super::{Exit, Result, inert};
use crate::context::Context;
use crate::files::{self, At, Cache};
use crate::runner::Toolchain;
use crate::spack::install::downloads;
use crate::spack::matrix::{self, Matrix};
use crate::spack::recipe::review::{Finding, review};
use crate::spack::{Affected, Changes, Cluster, Extras, Repository, Spec, Submission};
use crate::web::{self, Site};
use report::Report;

const REPORT: &str = "report.json";

#[derive(Debug, clap::Args)]
pub struct Verify {
    /// What to build, such as zlib-ng@2.2 or "hdf5 +mpi"
    #[arg(value_name = "SPEC", required_unless_present_any = ["changed", "pr"])]
    specs: Vec<Spec>,

    /// Also build what the changes since this branch left BASE can affect
    #[arg(long, value_name = "BASE")]
    changed: Option<String>,

    /// Also build each spec with each of its boolean variants flipped
    #[arg(long)]
    variants: bool,

    /// Rebuild each spec's own package, and run its tests
    #[arg(long)]
    test: bool,

    /// Rebuild each spec's own package, although nothing has changed
    #[arg(long)]
    rebuild: bool,

    /// How many cells run at once [default: as many as the CPUs and the memory allow]
    #[arg(long, value_name = "N")]
    parallel: Option<NonZero<usize>>,

    /// Write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    /// Write a report for a pull request
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,

    /// Write a report for a browser, with the logs, as one file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Copy each cell's logs to a directory in here
    #[arg(long, value_name = "DIR")]
    logs: Option<PathBuf>,

    #[command(flatten)]
    force: super::overwrite::Force,

    #[command(flatten)]
    pull: pull::Args,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    executor: Resumable,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{flag} cannot be {}, which {reason}", path.display())]
#[diagnostic(help("name another path"))]
struct BadDestination {
    flag: &'static str,
    path: PathBuf,
    reason: &'static str,
}

pub async fn run(file: &Path, args: &Verify, output: Output, context: &Context) -> Result<Exit> {
    let mut pull = None;
    let setup = async {
        let spec = args.specs.first();
        pull = (args.pull.check_out(&args.selection, file, spec, context)).await?;
        let selection = pull.as_ref().map_or(&args.selection, |it| &it.selection);
        selection.resolve(file, spec, "verify", context).await
    };
    let setup = Box::pin(setup).await;
    let logs = args.prepare_destinations(setup.as_ref().ok().map(|it| &it.project.repository));
    let (mut setup, logs) = (setup?, logs?);
    check_toolchains(&args.specs, &setup.toolchains)?;
    let repository = &setup.project.repository.clone();
    let base = (pull.as_ref().map(|it| &it.checkout.base)).or(args.changed.as_ref());
    let changes = match base {
        Some(base) => Some(Changes::since(repository, base)?),
        None => Changes::since(repository, "HEAD").ok(),
    };
    setup.project.base = base.and(changes.as_ref()).map(|it| it.fork().to_owned());
    let Affected {
        specs,
        excuses,
        warnings,
    } = args.select(base.and(changes.as_ref()), &setup).await?;
    matrix::check_size(&specs, &setup.toolchains)?;
    for warning in &warnings {
        context.progress.warn(warning.clone());
    }

    let cluster = args.cluster(&mut setup, &specs).await?;
    let project = &setup.project;
    let dir = cluster.as_ref().map_or(setup.dir.path(), Cluster::dir);
    let matrix = Matrix {
        project,
        runner: &setup.runner,
        cluster: cluster.as_ref(),
        toolchains: &setup.toolchains,
        extras: Extras {
            rebuild: args.rebuild,
            test: args.test,
            name_conflicts: true,
            ..Extras::default()
        },
        flip_variants: args.variants,
        skip_if: &excuses,
        cells_at_once: args.parallel.map(NonZero::get),
        logs: logs.as_deref(),
        progress: &context.progress,
        cancel: &context.cancel,
    };
    let top = changes.as_ref().and_then(|changes| changes.top().ok());
    let top = top.unwrap_or(project.packages.path.clone());
    let relative = |path: PathBuf| path.strip_prefix(&top).unwrap_or(&path).to_owned();
    let mut recipes: Vec<_> = specs.iter().map(|it| it.name().to_owned()).collect();
    recipes.sort();
    recipes.dedup();
    let findings = recipes.iter().flat_map(|name| {
        let recipe = repository.recipe(name);
        findings(&recipe, &relative(recipe.clone()), changes.as_ref())
    });
    let report = Report {
        findings: findings.collect(),
        results: matrix.verify(&specs).await,
        warnings: (warnings
            .into_iter()
            .chain(pull.as_ref().and_then(pull::Pull::warning)))
        .collect(),
        interrupted: context.cancel.is_cancelled(),
        recipes: (recipes.iter())
            .map(|name| (name.clone(), relative(repository.recipe(name))))
            .collect(),
        toolchains: setup.toolchains.clone(),
        spack_commit: project.spack.commit.clone(),
        packages_commit: project.packages.commit.clone(),
        packages: project.packages.path.clone(),
        logs: logs.unwrap_or(dir.to_owned()),
    };

    output::eprint("\n");
    output.report(&report.document(), || grid::render(&report));
    let mut published = args.publish(&report, setup.dir.path(), &context.cache);
    if let Some(pull) = &pull {
        published = published.and(pull.comment(&report, context).await);
    }
    if let Err(fault) = &published {
        output::explain(fault);
    }
    Ok(match published {
        _ if context.cancel.is_cancelled() => Exit::Interrupted,
        Ok(()) => report.exit(),
        Err(_) => Exit::CouldNotWork,
    })
}

impl Verify {
    async fn cluster(&self, setup: &mut Setup, specs: &[Spec]) -> Result<Option<Cluster>> {
        let Some(options) = &self.executor.slurm()? else {
            return Ok(None);
        };
        let flags = [self.variants, self.test, self.rebuild];
        let submission = Submission {
            options,
            resume: self.executor.resume,
            identity: serde_json::json!(["verify", specs, setup.toolchains, flags]),
            results_in_source: None,
        };
        Ok(Some(
            Cluster::open(&mut setup.project, &setup.runner, &submission).await?,
        ))
    }

    /// Finds a bad path before hours of building, and sees to it that no report of an earlier run
    /// stands for this one, even if this one cannot start. Returns the directory for the logs.
    fn prepare_destinations(&self, repository: Option<&Repository>) -> Result<Option<PathBuf>> {
        let prepare = |flag, path: &Option<PathBuf>| {
            (path.iter()).try_for_each(|path| self.force.spare_report(path))?;
            let prepared = path.as_ref().map(|path| prepare(flag, path, repository));
            prepared.transpose()
        };
        let junit = prepare("--junit", &self.junit);
        let markdown = prepare("--markdown", &self.markdown);
        let html = prepare("--html", &self.html);
        junit
            .and(markdown)
            .and(html)
            .and(prepare("--logs", &self.logs))
    }

    /// The specs that were named, then those that the changes reach, and none twice.
    async fn select(&self, changes: Option<&Changes<'_>>, setup: &Setup) -> Result<Affected> {
        let mut selected = Affected::default();
        if let Some(changes) = changes {
            let (project, mut cached) = (&setup.project, Vec::new());
            // A resume must choose the same sample, whatever was downloaded meanwhile.
            if self.executor.slurm()?.is_none() {
                cached = downloads::list(&setup.runner.volume(&project.download_volume).await?)?;
            }
            selected = Affected::by(changes, &setup.toolchains, &cached)?;
            selected.mind_other_repositories(changes, &project.packages.path);
        }
        selected
            .excuses
            .retain(|spec, _| !self.specs.contains(spec));
        selected.specs.splice(..0, self.specs.iter().cloned());
        let mut seen = HashSet::new();
        selected.specs.retain(|spec| seen.insert(spec.clone()));
        Ok(selected)
    }

    fn publish(&self, report: &Report, dir: &Path, cache: &Cache) -> Result<()> {
        let site = Site::Verification {
            dir: dir.to_owned(),
            cache: cache.clone(),
        };
        let document = format!("{:#}\n", report.document());
        let json = |dir: &Path| files::write(&dir.join(REPORT), &document);
        // In place, since the path may be a pipe or a device.
        let write = |path: &Option<PathBuf>, render: &dyn Fn(&Report) -> String| match path {
            Some(path) => {
                fs::write(path, super::overwrite::sealed(render(report))).at("write", path)
            }
            None => Ok(()),
        };
        // One that cannot be written costs none of the others.
        let mut written = vec![
            json(dir),
            json(&report.logs),
            write(&self.junit, &junit::render),
            write(&self.markdown, &markdown::render),
            write(&self.html, &|_| web::report(&site)),
        ];
        written.extend(inert::in_github_actions().then(|| github::publish(report)));
        Ok(written.into_iter().collect::<files::Result<()>>()?)
    }
}

/// A spec that names its compiler is skipped with the others, and must not be skipped with all.
fn check_toolchains(specs: &[Spec], toolchains: &[Toolchain]) -> Result<()> {
    for spec in specs {
        let named = spec.toolchain().filter(|it| toolchains.contains(it));
        spec.allows(named.unwrap_or(toolchains[0]))?;
    }
    Ok(())
}

fn prepare(flag: &'static str, path: &Path, repository: Option<&Repository>) -> Result<PathBuf> {
    let path = std::path::absolute(path).at("find", path)?;
    let refuse = |reason| BadDestination {
        flag,
        path: path.clone(),
        reason,
    };
    let is_among_recipes = match repository {
        Some(repository) => files::is_within(&path, &repository.packages_dir()),
        None => path.ancestors().any(|it| it.join("package.py").exists()),
    };
    if is_among_recipes {
        return Err(refuse("is among the recipes, the inputs of the builds").into());
    }
    if path.to_str().is_none() {
        return Err(refuse("is not valid UTF-8").into());
    }
    if flag == "--logs" {
        files::create_dir(&path)?;
        let report = path.join(REPORT);
        files::if_exists(fs::remove_file(&report)).at("remove", &report)?;
    } else if path.is_dir() {
        return Err(refuse("is a directory").into());
    } else {
        files::create_dir(path.parent().unwrap_or(&path))?;
        fs::write(&path, "").at("write", &path)?;
    }
    Ok(path)
}

/// `name` is what the findings call the recipe. A recipe that is missing is its cells' error.
fn findings(recipe: &Path, name: &Path, changes: Option<&Changes>) -> Vec<Finding> {
    let Ok(now) = fs::read(recipe) else {
        return Vec::new();
    };
    let before = changes.and_then(|changes| changes.before(recipe));
    review(name, before.as_deref(), &String::from_utf8_lossy(&now))
}
