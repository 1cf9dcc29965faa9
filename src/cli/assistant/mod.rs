//! The commands of `pkg-assistant`.

mod agent;
mod args;
mod catalog;
mod jobs;
mod retry;

use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::{context, mcp, reference, serve};
use crate::commands::skills::Skills;
use crate::commands::{Exit, Result, conversations, doctor, task};
use crate::skill::{Start, Workspace};
use crate::web::Chat;
use crate::{text, tools};
pub use args::Args;
use args::Command;
use jobs::Jobs;

const NOT_PLANNED: &str =
    "there is no configuration; run `pkg-assistant plan` first, or name one with --config";

#[derive(Debug, clap::Args)]
struct Named {
    /// The skill; `pkg-assistant skills` lists them
    #[arg(long = "skill", value_name = "NAME")]
    name: String,
}

pub async fn dispatch(args: &Args, cancel: &CancellationToken) -> Result<Exit> {
    let output = args.output;
    let skills = &Skills {
        workspace: Workspace::at(&args.workspace)?,
        dirs: args.skills_dir.clone(),
        backend: args.backend,
        gpus: args.gpus.clone(),
    };
    let jobs = || -> Result<_> {
        let context = skills.context(context(output, cancel)?);
        Ok(Jobs {
            skills,
            output,
            context,
        })
    };
    match &args.command {
        Command::Chat(talk) => agent::chat(skills, talk, output, cancel).await,
        Command::Ask(ask) => agent::ask(skills, ask, output, cancel).await,
        Command::Sessions(sessions) => {
            let logged = conversations::sessions(&skills.workspace, sessions)?;
            Ok(output.report(&logged, agent::describe_sessions))
        }
        Command::Skills => catalog::list(skills, output),
        Command::Hardware => Ok(catalog::hardware(&args.workspace, output)),
        Command::Doctor(agent) => {
            let (catalogue, context) = (tools::catalogue(skills), context(output, cancel)?);
            let (layers, key) = (agent.layers(), agent.api_key.clone());
            let checkup = doctor::assistant(skills, &catalogue, layers, key, &context).await;
            Ok(output.report(&checkup, super::doctor::describe))
        }
        Command::Skill { command } => catalog::author(skills, command, output),
        Command::Sample(sample) => jobs()?.sample(sample).await,
        Command::Plan(plan) => jobs()?.plan(plan).await,
        Command::Test { job, event_id } => jobs()?.test(job, *event_id).await,
        Command::Run { job, resume, fresh } => {
            let start = match (resume, fresh) {
                (true, _) => Start::Resume,
                (_, true) => Start::Fresh,
                _ => Start::Continue,
            };
            jobs()?.run(job, start).await
        }
        Command::Check(check) => jobs()?.check(check).await,
        Command::Diagnose(diagnose) => retry::diagnose(skills, diagnose, output),
        Command::Apply(apply) => retry::apply(skills, apply, output),
        Command::Task(request) => task::perform(request, cancel).await,
        Command::Serve { serve, talk } => {
            let Some((config, setup)) = agent::configure(skills, talk, output)? else {
                return Ok(Exit::Met);
            };
            let chat = Chat::new(config, setup, cancel);
            let site = serve::skills(skills, serve)?;
            serve::run(site, Some(chat), serve, output, cancel).await
        }
        Command::Mcp(gate) => {
            mcp::serve("pkg-assistant", &tools::catalogue(skills), gate, cancel).await
        }
        Command::Completions { shell } => Ok(reference::completions::<Args>(*shell)),
        Command::Man { dir } => reference::manual::<Args>(dir, output),
    }
}

/// A path as one would type it in the current directory.
fn word(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    text::shell_path(&path.strip_prefix(here).unwrap_or(path).to_string_lossy())
}
