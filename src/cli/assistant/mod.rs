//! The commands of `pkg-assistant`.

mod agent;
mod args;
mod catalog;
mod jobs;
mod retry;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::output::Output;
use super::{Exit, Result, reference, serve, terminal};
use crate::files::Cache;
use crate::skill::{Catalog, Context, ShardWork, Start, Watch, Workspace};
use crate::tools::Skills;
use crate::web::{Chat, Site};
pub use args::Args;
use args::{Command, Named};

impl Args {
    fn skills(&self) -> Result<Arc<Skills>> {
        Ok(Arc::new(Skills {
            workspace: Workspace::at(&self.workspace)?,
            dirs: self.skills_dir.clone(),
            backend: self.backend,
            cache: Cache::from_env()?,
        }))
    }
}

pub async fn dispatch(args: &Args, output: Output, cancel: &CancellationToken) -> Result<Exit> {
    let workspace = Workspace::at(&args.workspace)?;
    let catalog = || Catalog::find(&workspace, &args.skills_dir);
    let load = |skill: &Named| catalog()?.load(&skill.name);
    let context = || -> Result<Context> {
        Ok(Context {
            workspace: workspace.clone(),
            backend: args.backend,
            cache: Cache::from_env()?,
            progress: terminal::progress(args.reporting.verbosity()),
            cancel: cancel.clone(),
        })
    };
    match &args.command {
        Command::Chat(talk) => agent::chat(args, talk, output, cancel).await,
        Command::Ask(ask) => agent::ask(args, ask, output, cancel).await,
        Command::Sessions(sessions) => agent::sessions(sessions, &workspace, output),
        Command::Skills => Ok(catalog::list(&catalog()?, output)),
        Command::Hardware => Ok(catalog::hardware(&args.workspace, output)),
        Command::Skill { command } => catalog::author(command, &catalog()?, &workspace, output),
        Command::Sample(sample) => {
            Box::pin(jobs::sample(
                &load(&sample.skill)?,
                sample,
                output,
                &context()?,
            ))
            .await
        }
        Command::Plan(plan) => {
            Box::pin(jobs::plan(&load(&plan.skill)?, plan, output, &context()?)).await
        }
        Command::Test { job, event_id } => {
            Box::pin(jobs::test(
                &load(&job.skill)?,
                job,
                *event_id,
                output,
                &context()?,
            ))
            .await
        }
        Command::Run { job, resume, fresh } => {
            let start = match (resume, fresh) {
                (true, _) => Start::Resume,
                (_, true) => Start::Fresh,
                _ => Start::Continue,
            };
            Box::pin(jobs::run(
                &load(&job.skill)?,
                job,
                start,
                output,
                &context()?,
            ))
            .await
        }
        Command::Check(check) => {
            Box::pin(jobs::check(
                &load(&check.skill)?,
                check,
                output,
                &context()?,
            ))
            .await
        }
        Command::Diagnose { skill, log } => {
            retry::diagnose(&load(skill)?, log.as_deref(), &workspace, output)
        }
        Command::Apply(apply) => retry::apply(&load(&apply.skill)?, apply, &workspace, output),
        Command::Task(args) => {
            args.run(async |task| Ok(task.run::<ShardWork>(cancel).await?))
                .await
        }
        Command::Serve { serve, talk } => {
            let Some((config, setup)) = agent::configure(args, talk, output)? else {
                return Ok(Exit::Met);
            };
            let chat = Chat::new(config, setup, cancel);
            let site = Site::Skills(Watch::new(workspace.clone(), catalog()?));
            serve::run(site, Some(chat), serve, output, cancel).await
        }
        Command::Mcp(gate) => {
            let catalogue = args.skills()?.catalogue();
            super::mcp::serve("pkg-assistant", &catalogue, gate, cancel).await
        }
        Command::Completions { shell } => Ok(reference::completions::<Args>(*shell)),
        Command::Man { dir } => reference::manual::<Args>(dir, output),
    }
}
