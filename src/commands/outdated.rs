//! `outdated`: the recipes whose projects have newer releases.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use super::{Choice, Exit, Result, Selection, refusal};
use crate::context::Context;
use crate::spack::WorkDir;
use crate::spack::newer::{self, Standing, Status};

#[derive(Debug, Default, clap::Args)]
#[command(after_help = "\
With no PACKAGE, --maintainer or --env, every recipe of the repository is looked up.

Exit codes:
  0    all are up to date
  1    it is not known for some, or the work could not be done
  2    some have newer releases")]
pub struct Request {
    #[command(flatten)]
    pub choice: Choice,

    /// Ask the servers again, although their answers of the last hour are cached
    #[arg(long)]
    pub refresh: bool,

    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Serialize)]
pub struct Report {
    pub results: Vec<Standing>,
    /// An answer from before this is a cached one.
    #[serde(skip)]
    pub began: Timestamp,
}

impl Report {
    pub fn with(&self, status: Status) -> impl Iterator<Item = &Standing> {
        self.results.iter().filter(move |it| it.status == status)
    }
}

impl super::Report for Report {
    fn exit(&self) -> Exit {
        match self.with(Status::Unknown).next() {
            Some(_) => Exit::CouldNotWork,
            None => Exit::met_if(self.with(Status::Outdated).next().is_none()),
        }
    }
}

pub async fn outdated(file: &Path, request: &Request, context: &Context) -> Result<Report> {
    let (choice, began) = (&request.choice, Timestamp::now());
    if let Some(spec) = choice.specs.iter().find(|it| it.as_str() != it.name()) {
        return Err(refusal(
            format!("`outdated` takes packages, and {spec} is more than a name"),
            format!(
                "write {}; it is compared with its newest release",
                spec.name()
            ),
        ));
    }
    let resolved = choice.resolve(file, &request.selection, "outdated", false, context);
    let (setup, specs) = Box::pin(resolved).await?;
    let names: Vec<_> = specs.iter().map(|it| it.name().to_owned()).collect();
    let builder = setup.builder(0, context).await?;
    let work = WorkDir::new(setup.dir.path(), "releases");
    let results = newer::look_up(&builder, &work, &names, request.refresh).await?;
    Ok(Report { results, began })
}
