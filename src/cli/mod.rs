//! The terminal's front end, and the only module that prints.
//!
//! [`args`] parses a request, [`dispatch`] calls its command, and a file for each command renders
//! the report as text.

mod args;
mod assistant;
mod cache;
mod campaign;
mod configuration;
mod create;
mod dispatch;
mod doctor;
mod explain;
mod image;
mod inert;
#[cfg(test)]
mod manual;
mod mcp;
mod outdated;
mod output;
mod parallel;
mod pr;
mod prove;
mod reference;
mod serve;
mod session;
mod style;
mod terminal;
mod update;
mod verify;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::commands::{Error, Exit, Interrupted, Result};
use crate::context::Context;
use crate::debug_log;
use crate::files::Cache;
use crate::runner::Toolchain;
use args::Args;
use dispatch::dispatch;
use output::Output;

/// How long jobs get to be removed before a second signal may end the process at once.
const CLEAN_UP_TIME: Duration = Duration::from_secs(3);

/// Runs `spack-agent` with this process's arguments.
#[must_use]
pub fn spack_agent() -> ExitCode {
    let load = || Ok(Toolchain::check_files()?);
    ExitCode::from(program(load, |args: &Args| (args.output, false), dispatch) as u8)
}

/// Runs `pkg-assistant` with this process's arguments.
#[must_use]
pub fn pkg_assistant() -> ExitCode {
    let manner = |args: &assistant::Args| (args.output, args.takes_interrupts());
    ExitCode::from(program(|| Ok(()), manner, assistant::dispatch) as u8)
}

/// Parses the arguments, runs their command, and prints its error if it has one.
///
/// `load` reads the files that the flags' values come from. `manner` gives the form of the output,
/// and whether the command handles Ctrl+C itself.
fn program<A: Parser>(
    load: impl FnOnce() -> Result<()>,
    manner: impl FnOnce(&A) -> (Output, bool),
    dispatch: impl AsyncFnOnce(&A, &CancellationToken) -> Result<Exit>,
) -> Exit {
    let ready = debug_log::start()
        .map_err(Error::from)
        .and_then(|()| load());
    let args = match (A::try_parse(), &ready) {
        (Ok(args), _) => args,
        (Err(help), _) if !help.use_stderr() => {
            let _ = help.print();
            return Exit::Met;
        }
        // A file that did not load may be why a value is unknown.
        (Err(_), Err(fault)) => return Output::default().fault(&**fault),
        (Err(usage), Ok(())) => {
            output::eprint(&usage.render().ansi().to_string());
            return Exit::CouldNotWork;
        }
    };
    let ((output, takes_interrupts), cancel) = (manner(&args), CancellationToken::new());
    let work = Box::pin(async {
        ready?;
        // Records and JSON hold paths as text.
        if let Some(word) = (std::env::args_os().skip(1)).find(|word| word.to_str().is_none()) {
            return Err(format!("{} is not valid UTF-8; rename it", word.display()).into());
        }
        dispatch(&args, &cancel).await
    });
    match in_runtime(&cancel, takes_interrupts, work) {
        Ok(exit) => exit,
        Err(_) if cancel.is_cancelled() => {
            output.fault(&Interrupted);
            Exit::Interrupted
        }
        Err(fault) => output.fault(&*fault),
    }
}

/// A context whose progress goes to the terminal.
fn context(output: Output, cancel: &CancellationToken) -> Result<Context> {
    Ok(Context {
        cache: Cache::from_env()?,
        progress: terminal::progress(output.verbosity()),
        cancel: cancel.clone(),
    })
}

/// Runs `work`, and turns SIGINT and SIGTERM into `cancel`, unless it takes SIGINT itself.
///
/// SIGHUP keeps its default, so a lost terminal ends the controller and leaves its build going.
fn in_runtime(
    cancel: &CancellationToken,
    takes_interrupts: bool,
    work: impl Future<Output = Result<Exit>>,
) -> Result<Exit> {
    let cannot_start = |error| Error::from(format!("cannot start: {error}"));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .map_err(cannot_start)?;
    let exit = runtime.block_on(async {
        let mut signals = vec![signal(SignalKind::terminate()).map_err(cannot_start)?];
        // Listening is what keeps SIGINT from killing the process, so it is done in either case.
        let interrupt = signal(SignalKind::interrupt()).map_err(cannot_start)?;
        signals.extend((!takes_interrupts).then_some(interrupt));
        tokio::spawn(cancel_on(signals, cancel.clone()));
        work.await
    });
    // Dropping the runtime would wait for its blocking threads, which may be digesting gigabytes.
    runtime.shutdown_background();
    exit
}

/// Fires `cancel` at the first of `signals`. If the clean-up hangs, a later one ends the process.
async fn cancel_on(mut signals: Vec<Signal>, cancel: CancellationToken) {
    let mut first = None;
    loop {
        select_all(signals.iter_mut().map(|it| Box::pin(it.recv()))).await;
        cancel.cancel();
        if first.get_or_insert_with(Instant::now).elapsed() > CLEAN_UP_TIME {
            std::process::exit(Exit::Interrupted as i32);
        }
    }
}
