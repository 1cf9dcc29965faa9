//! Arguments, terminal output and exit codes. The only module that prints.

mod args;
mod assistant;
mod board;
mod cache;
mod doctor;
mod executor;
mod explain;
mod inert;
#[cfg(test)]
mod manual;
mod mcp;
mod output;
mod overwrite;
mod pr;
mod prove;
mod reference;
mod selection;
mod serve;
mod session;
mod settings;
mod shell;
mod terminal;
mod verify;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::context::Context;
use crate::files::Cache;
use crate::spack;
use args::{Args, Command};
use output::Output;

/// How long jobs get to be removed before a second signal may end the process at once.
const CLEAN_UP_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Met = 0,
    CouldNotWork = 1,
    NotMet = 2,
    Interrupted = 130,
}

/// Any of the library's errors, which all come with a message, causes and a hint.
type Fault = Box<dyn miette::Diagnostic + Send + Sync>;

type Result<T> = std::result::Result<T, Fault>;

/// Runs `spack-agent` with this process's arguments.
#[must_use]
pub fn spack_agent() -> ExitCode {
    program(|args: &Args| args.reporting.json, |_| false, dispatch)
}

/// Runs `pkg-assistant` with this process's arguments.
#[must_use]
pub fn pkg_assistant() -> ExitCode {
    program(
        |args: &assistant::Args| args.reporting.json,
        assistant::Args::takes_interrupts,
        assistant::dispatch,
    )
}

fn program<A: Parser>(
    wants_json: impl FnOnce(&A) -> bool,
    takes_interrupts: impl FnOnce(&A) -> bool,
    dispatch: impl AsyncFnOnce(&A, Output, &CancellationToken) -> Result<Exit>,
) -> ExitCode {
    let args = match A::try_parse() {
        Ok(args) => args,
        // It quotes what the user gave.
        Err(error) if error.use_stderr() => {
            output::eprint(&error.render().ansi().to_string());
            return ExitCode::from(Exit::CouldNotWork as u8);
        }
        Err(help) => {
            let _ = help.print();
            return ExitCode::from(Exit::Met as u8);
        }
    };
    let output = Output::new(wants_json(&args));
    // Records and JSON hold paths as text.
    let mut words = std::env::args_os().skip(1);
    if let Some(word) = words.find(|word| word.to_str().is_none()) {
        let message = format!("{} is not valid UTF-8; rename it", word.display());
        output.fault(&Fault::from(message));
        return ExitCode::from(Exit::CouldNotWork as u8);
    }
    let cancel = CancellationToken::new();
    let work = dispatch(&args, output, &cancel);
    let exit = match in_runtime(&cancel, takes_interrupts(&args), work) {
        Ok(exit) => exit,
        Err(_) if cancel.is_cancelled() => {
            output.fault(&Fault::from("interrupted"));
            Exit::Interrupted
        }
        Err(fault) => {
            output.fault(&fault);
            Exit::CouldNotWork
        }
    };
    ExitCode::from(exit as u8)
}

async fn dispatch(args: &Args, output: Output, cancel: &CancellationToken) -> Result<Exit> {
    let context = || -> Result<Context> {
        Ok(Context {
            cache: Cache::from_env()?,
            progress: terminal::progress(args.reporting.verbosity()),
            cancel: cancel.clone(),
        })
    };
    let file = &args.config;
    match &args.command {
        Command::Run(args) => Box::pin(session::run(file, args, output, &context()?)).await,
        Command::Result { log } => session::result(file, log.as_deref(), output, &context()?).await,
        Command::Verify(args) => verify::run(file, args, output, &context()?).await,
        Command::Prove(args) => prove::run(file, args, output, &context()?).await,
        Command::Pr { command } => Box::pin(pr::run(file, command, output, &context()?)).await,
        Command::Shell(args) => shell::run(file, args, &context()?).await,
        Command::Serve(args) => serve::run(serve::recipes(file)?, None, args, output, cancel).await,
        Command::Status => session::status(file, output),
        Command::Reset => session::reset(file, output, &context()?).await,
        Command::Config { dag } => Box::pin(settings::show(file, *dag, output, &context()?)).await,
        Command::Init(init) => settings::init(file, init, output),
        Command::Explain { logs, excerpt } => explain::run(logs, *excerpt, output),
        Command::Doctor => doctor::run(file, output, &context()?).await,
        Command::Cache { command } => cache::run(file, command, output, &context()?).await,
        Command::Task(args) => {
            args.run(async |task| Ok(spack::perform(task, cancel).await?))
                .await
        }
        Command::Mcp(args) => mcp::recipes(file, args, cancel).await,
        Command::Completions { shell } => Ok(reference::completions::<Args>(*shell)),
        Command::Man { dir } => reference::manual::<Args>(dir, output),
    }
}

/// Runs `work`, and turns SIGINT and SIGTERM into `cancel`, unless it takes SIGINT itself.
///
/// SIGHUP keeps its default, so a lost terminal ends the controller and leaves its build going.
fn in_runtime(
    cancel: &CancellationToken,
    takes_interrupts: bool,
    work: impl Future<Output = Result<Exit>>,
) -> Result<Exit> {
    let cannot_start = |error| Fault::from(format!("cannot start: {error}"));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .map_err(cannot_start)?;
    let exit = runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt()).map_err(cannot_start)?;
        let mut terminate = signal(SignalKind::terminate()).map_err(cannot_start)?;
        let cancel = cancel.clone();
        tokio::spawn(async move {
            let mut first = None;
            loop {
                tokio::select! {
                    _ = interrupt.recv(), if !takes_interrupts => {}
                    _ = terminate.recv() => {}
                }
                cancel.cancel();
                if first.get_or_insert_with(std::time::Instant::now).elapsed() > CLEAN_UP_TIME {
                    std::process::exit(Exit::Interrupted as i32);
                }
            }
        });
        work.await
    });
    runtime.shutdown_background();
    exit
}
