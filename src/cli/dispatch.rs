//! Calls the command of `spack-agent` that was asked for, and prints its report.

use clap::CommandFactory;
use tokio_util::sync::CancellationToken;

use super::args::{Args, Command};
use super::{
    cache, campaign, configuration, create, doctor, explain, image, mcp, outdated, output, pr,
    prove, reference, serve, session, update, verify,
};
use crate::commands::{self, Exit, Result};

pub async fn dispatch(args: &Args, cancel: &CancellationToken) -> Result<Exit> {
    let (file, backend, output) = (&args.config, args.backend, args.output);
    let context = || super::context(output, cancel);
    Ok(match &args.command {
        Command::Run(request) => {
            let ended = commands::session::run(file, backend, request, &context()?).await?;
            output::eprint("\n");
            let exit = output.report(&ended, |it| session::describe(&it.status));
            ended.error.iter().for_each(output::print_error);
            exit
        }
        Command::Status { package } => {
            let status = commands::session::status(file, package.as_deref())?;
            output.report(&status, session::describe)
        }
        Command::Result { log } => {
            let judged = commands::session::result(file, log.as_deref(), &context()?).await?;
            output.report(&judged, |it| session::describe(&it.0))
        }
        Command::Reset => {
            let reset = commands::session::reset(file, &context()?).await?;
            output.report(&reset, session::describe_reset)
        }
        Command::Verify(request) => {
            Box::pin(verify::run(file, request, output, &context()?)).await?
        }
        Command::Outdated(request) => {
            let report = commands::outdated::outdated(file, request, &context()?).await?;
            output::eprint("\n");
            output.report(&report, outdated::describe)
        }
        Command::Update(request) => {
            Box::pin(update::run(file, request, output, &context()?)).await?
        }
        Command::Create(request) => {
            Box::pin(create::run(file, request, output, &context()?)).await?
        }
        Command::Repair(request) => {
            let summary = Box::pin(commands::campaign::repair(file, request, &context()?)).await?;
            campaign::conclude(&summary, output)
        }
        Command::Campaign(request) => {
            let shown = commands::campaign::show(request, &context()?)?;
            output.report(&shown, campaign::show)
        }
        Command::Prove(request) => {
            let verdicts = commands::prove::prove(file, request, &context()?).await?;
            output::eprint("\n");
            output.report(&verdicts, prove::describe)
        }
        Command::Pr { command } => {
            Box::pin(pr::run(file, backend, command, output, &context()?)).await?
        }
        Command::Shell(request) => {
            commands::shell::shell(file, backend, request, &context()?).await?
        }
        Command::Config { dag } => {
            let resolved = commands::configuration::show(file, backend, *dag, &context()?).await?;
            output.report(&resolved, configuration::describe)
        }
        Command::Init(request) => {
            let written = commands::configuration::init(file, backend, request)?;
            output.report(&written, configuration::describe_init)
        }
        Command::Explain(request) => {
            let diagnosis = commands::explain::explain(request, cancel).await?;
            output.report(&diagnosis, |it| explain::describe(it, request.excerpt))
        }
        Command::Doctor => {
            let checkup = commands::doctor::doctor(file, backend, &context()?).await;
            output.report(&checkup, doctor::describe)
        }
        Command::Cache { command } => {
            let done = commands::cache::cache(file, backend, command, &context()?).await?;
            output.report(&done, cache::describe)
        }
        Command::Image { command } => {
            let carried = commands::image::image(file, backend, command, &context()?).await?;
            output.report(&carried, image::describe)
        }
        Command::Task(request) => commands::task::perform(request, cancel).await?,
        Command::Serve(args) => {
            serve::run(serve::recipes(file)?, None, args, output, cancel).await?
        }
        Command::Mcp(args) => {
            mcp::recipes(file, args, &Args::command().get_matches(), cancel).await?
        }
        Command::Completions { shell } => reference::completions::<Args>(*shell),
        Command::Man { dir } => reference::manual::<Args>(dir, output)?,
    })
}
