//! `cache missing` and `cache fetch`: the sources that specs need, without building them.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::selection::Setup;
use super::{Exit, Result, Selection, environment};
use crate::context::Context;
use crate::diagnosis::Diagnosis;
use crate::runner::{self, Toolchain};
use crate::spack::environment::{Root, Roots, root::Aim};
use crate::spack::install::fetch::{self, Purpose, Source, shown};
use crate::spack::install::origins::source::Part;
use crate::spack::{self, Builder, Extras, Spec, WorkDir, matrix};
use crate::text::count;

#[derive(Clone, Debug, clap::Args)]
pub struct Request {
    /// What is to be built, such as zlib-ng@2.2 or "hdf5 +mpi"
    #[arg(value_name = "SPEC", required_unless_present = "env")]
    specs: Vec<Spec>,

    /// The roots of an environment: its spack.yaml, its spack.lock, or its directory
    #[arg(long, value_name = "PATH", conflicts_with = "specs")]
    env: Option<PathBuf>,

    /// Include the dependencies of each spec's tests
    #[arg(long)]
    test: bool,

    #[command(flatten)]
    selection: Selection,
}

#[derive(Serialize)]
pub struct Report {
    pub volume: String,
    /// What the download volume still lacks.
    pub archives: Vec<Archive>,
    /// `None` if nothing was to be fetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fetched: Option<Vec<Archive>>,
    /// The specs whose sources are not known.
    pub failures: Vec<Failure>,
    /// What to do about the `archives`.
    pub hint: Option<String>,
    #[serde(skip)]
    pub exit: Exit,
}

#[derive(PartialEq, Serialize)]
pub struct Archive {
    pub package: String,
    pub version: String,
    pub kind: Part,
    pub url: String,
    pub sha256: Option<String>,
    /// Why it was not fetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Serialize)]
pub struct Failure {
    pub spec: Spec,
    pub toolchain: Toolchain,
    pub cause: String,
    pub log: Option<PathBuf>,
}

pub async fn sources(
    file: &Path,
    request: &Request,
    purpose: Purpose,
    context: &Context,
) -> Result<Report> {
    let (mut request, mut files, mut roots) = (request.clone(), None, None);
    if let Some(path) = &request.env {
        files = Some(environment::locate(path, file, &mut request.selection, context).await?);
    }
    let (selection, first) = (&request.selection, request.specs.first());
    let mut setup = selection.resolve(file, first, "cache", context).await?;
    if let Some(files) = &files {
        let (found, warnings) = setup.roots_of(files, request.test, context).await?;
        for warning in warnings {
            context.progress.warn(warning);
        }
        request.specs.clone_from(&found.specs);
        roots = Some(found);
    }
    let found = Box::pin(request.gather(&setup, roots.as_ref(), purpose, context)).await;
    setup.runner.remove_own().await?;
    let (mut sources, failures) = found?;
    // The same one may have been fetched for a later spec.
    let had: Vec<_> = (sources.iter().filter(|it| it.obstacle().is_none()))
        .map(|it| it.path.clone())
        .collect();
    sources.retain(|it| it.is_new || !had.contains(&it.path));
    let (fetched, mut lacking): (Vec<_>, Vec<_>) = sources.into_iter().partition(|it| it.is_new);

    let is_list = purpose == Purpose::List;
    // A mirror has it, although no cache can.
    lacking.retain(|it| !is_list || it.gap.is_some());
    let gaps = || lacking.iter().filter(|it| it.gap.is_some() && !is_list);
    let is_own = |it: &Source| request.specs.iter().any(|spec| spec.name() == it.package);
    let exit = if gaps().any(|it| it.failure(is_own(it)).is_none()) {
        Exit::CouldNotWork
    } else {
        Exit::met_if(gaps().count() + failures.len() == 0)
    };
    let hint = if is_list && setup.project.is_online() {
        "`spack-agent cache fetch` downloads them, and `cache add` takes files that you have".into()
    } else {
        fetch::remedy(&lacking)
    };
    Ok(Report {
        volume: runner::volume_name(&setup.project.download_volume),
        hint: (!lacking.is_empty()).then_some(hint),
        archives: distinct(&lacking, !is_list),
        fetched: (!is_list).then(|| distinct(&fetched, false)),
        failures,
        exit,
    })
}

impl Request {
    /// The sources of each spec with each toolchain, since a graph depends on its compilers.
    async fn gather(
        &self,
        setup: &Setup,
        roots: Option<&Roots>,
        purpose: Purpose,
        context: &Context,
    ) -> Result<(Vec<Source>, Vec<Failure>)> {
        let is_root = |spec: &Spec| roots.is_some_and(|it| it.recipe(spec).is_some());
        for spec in self.specs.iter().filter(|it| !is_root(it)) {
            matrix::check_recipe(spec, &setup.project.repository)?;
            let fitting = setup.toolchains.iter().find(|it| spec.allows(**it).is_ok());
            spec.allows(*fitting.unwrap_or(&setup.toolchains[0]))?;
        }
        let (mut sources, mut failures) = (Vec::new(), Vec::new());
        for &toolchain in &setup.toolchains {
            let (progress, cancel) = (&context.progress, &context.cancel);
            let builder = Builder::open(&setup.runner, &setup.project, toolchain, progress, cancel);
            let builder = builder.await?;
            let specs = self.specs.iter().filter(|it| it.allows(toolchain).is_ok());
            for (number, spec) in (1..).zip(specs) {
                let root = roots.and_then(|it| it.get(spec, toolchain));
                if roots.is_some() && root.is_none_or(|it| matches!(it.aim, Aim::Skipped(_))) {
                    continue;
                }
                let name = format!("{number:02}-{}-{toolchain}", spec.name());
                let work = WorkDir::new(setup.dir.path(), &name);
                match self.sources_of(spec, root, &builder, work, purpose).await? {
                    Ok(found) => sources.extend(found),
                    Err(found) => failures.push(Failure {
                        spec: spec.clone(),
                        toolchain,
                        cause: found.cause,
                        log: found.log,
                    }),
                }
            }
        }
        Ok((sources, failures))
    }

    async fn sources_of(
        &self,
        spec: &Spec,
        root: Option<&Root>,
        builder: &Builder,
        work: WorkDir,
        purpose: Purpose,
    ) -> spack::Result<std::result::Result<Vec<Source>, Box<Diagnosis>>> {
        let own = builder.layout.project.repository.recipe(spec.name());
        let request = spack::Request {
            spec,
            recipe: root.and_then(|it| it.recipe.as_ref()).unwrap_or(&own),
            root,
            uses: None,
            // Ruff and the audit have no say in which sources a recipe needs.
            dirs: &[],
            build_local_source: false,
            expect_files: &[],
            expect_commands: &[],
            script: None,
            extras: Extras {
                test: self.test,
                ..Extras::default()
            },
            comparison: None,
            jobs: 1,
            transcript: work.log("all"),
            work,
        };
        if let Some(failure) = Box::pin(spack::preview(builder, &request)).await?.failure {
            return Ok(Err(failure.diagnosis.into()));
        }
        let name = match purpose {
            Purpose::List => "look for the sources",
            Purpose::Fetch | Purpose::Prove => "fetch",
        };
        let activity = builder.progress.start(name);
        let found = fetch::run(builder, &request.work, name, purpose).await;
        match &found {
            Ok(Ok(all)) => {
                let is_whole = purpose == Purpose::List || all.iter().all(|it| it.gap.is_none());
                let sources = count(all.len(), "source");
                activity.finish(is_whole, format!("{spec} needs {sources}"));
            }
            _ => activity.finish(false, ""),
        }
        found
    }
}

fn distinct(sources: &[Source], has_reasons: bool) -> Vec<Archive> {
    let mut archives = Vec::new();
    for source in sources {
        let archive = Archive {
            package: shown(&source.package),
            version: shown(&source.version),
            kind: source.kind,
            url: shown(&source.url),
            sha256: source.sha256().map(|it| shown(&it.to_lowercase())),
            reason: source.obstacle().filter(|_| has_reasons),
        };
        if !archives.contains(&archive) {
            archives.push(archive);
        }
    }
    archives
}
