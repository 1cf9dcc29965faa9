//! `create`: drafts a recipe from a project's source and verifies it, after those that it lacks.
//!
//! Each draft is the first plan of a session, which `update`'s [`Sessions`] carry. Unlike an
//! update's edits, a draft that fails stays, since it replaces nothing and is what a packager edits.

mod dependencies;
mod drafts;
mod naming;
mod report;
mod repository;
mod source;

use std::num::NonZero;
use std::path::{Path, PathBuf};

pub use report::{Created, Drafted};

use super::update::{Flags, Sessions};
use super::{Result, refusal};
use crate::context::Context;
use crate::repair::update::Archives;
use crate::spack::Spec;
use dependencies::Search;
use drafts::Drafts;
use source::{Origin, Sources};

#[derive(Debug, clap::Args)]
pub struct Request {
    /// The project's source: the URL of a release's archive, such an archive, or a directory
    #[arg(value_name = "URL|ARCHIVE|DIRECTORY")]
    pub source: String,

    /// The package's name, or a spec such as "foo@1.2 +mpi" [default: what the source says]
    #[arg(long, short, visible_alias = "spec", value_name = "SPEC")]
    pub name: Option<Spec>,

    /// An archive in place of a download, also a dependency's; may be repeated, or name a directory
    #[arg(long = "archive", value_name = "FILE")]
    pub archives: Vec<PathBuf>,

    /// First draft the Python, R and Perl dependencies that have no recipe
    #[arg(long)]
    pub recursive: bool,

    /// The most dependencies that --recursive may draft
    #[arg(long, value_name = "N", default_value = "50", requires = "recursive")]
    pub max_recipes: NonZero<usize>,

    /// Have Spack build the Rust, Go or R that a draft needs, in place of a ready-made one
    #[arg(long)]
    pub no_ready_made: bool,

    #[command(flatten)]
    pub flags: Flags,
}

/// Creates one package. Once a recipe may have been written, a fault is a part of the report.
pub async fn create(file: &Path, request: &Request, context: &Context) -> Result<Created> {
    let mut flags = request.flags.clone();
    let checked = Origin::of(&request.source).and_then(|origin| {
        request.check(&origin)?;
        let archives = Archives::list(&request.archives)?;
        let made = repository::provide(&mut flags.selection, file, context)?;
        Ok((origin, archives, made))
    });
    // No earlier report may stand for a command that cannot start.
    let (origin, archives, made) =
        checked.inspect_err(|_| drop(flags.destinations.prepare(None)))?;
    let created = create_from(file, request, &flags, (origin, archives), context);
    let created = Box::pin(created).await;
    let new_repository = made.and_then(repository::Made::keep_if_used);
    Ok(Created {
        new_repository,
        ..created?
    })
}

async fn create_from(
    file: &Path,
    request: &Request,
    flags: &Flags,
    (origin, archives): (Origin, Archives),
    context: &Context,
) -> Result<Created> {
    // Only a namespace can choose a repository for a package that is in none.
    let chooser = request.name.as_ref().filter(|it| it.namespace().is_some());
    let (setup, logs) = flags.set_up(file, chooser, "create", context).await?;
    let mut sources = Sources::new(&setup, setup.builder(0, context).await?);
    let root = Box::pin(sources.root(origin, request, &archives)).await?;
    for toolchain in &setup.toolchains {
        root.spec.allows(*toolchain)?;
    }
    let sessions = Sessions::new(file, flags, &setup, None, context)?;
    let mut drafts = Drafts::new(request, &setup, sessions, context);
    let mut earlier = drafts.make_way(&root)?;
    let mut search = Search::new(sources, &archives, request.max_recipes.get());
    let blocked = Box::pin(drafts.search(&root, earlier.as_ref(), &mut search)).await;
    // An earlier draft does not depend on what is about to be drafted.
    if let Some(outdated) = earlier.take_if(|_| blocked.is_none() && !search.order.is_empty()) {
        outdated.take_back()?;
    }
    let report = match (blocked, &earlier) {
        (Some(report), _) => report,
        (None, Some(earlier)) => Box::pin(drafts.go_on(&root, earlier)).await?,
        (None, None) => Box::pin(drafts.write(&root, &search)).await?,
    };
    let (ended, found) = Box::pin(drafts.end(report)).await?;
    drop(search);
    let had_recipe = earlier.is_some();
    Ok(found.report(ended.report(had_recipe, setup, logs, context)))
}

impl Request {
    /// Refuses what only a release's archive can do.
    fn check(&self, origin: &Origin) -> Result<()> {
        let Origin::Directory(dir) = origin else {
            return Ok(());
        };
        if self.flags.asks_for_more() || self.flags.executor.slurm()?.is_some() {
            return Err(refusal(
                format!(
                    "{} is a directory, and --variants, --dependents, --compare, --push and Slurm \
                     build only from an archive",
                    dir.display()
                ),
                "give the release's archive, or its URL",
            ));
        }
        Ok(())
    }
}
