//! A job that has the user's terminal in place of a log.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo};
use tokio::process::Command;

use super::error::{Error, Result};
use super::{Job, Runner, apptainer};
use crate::files::At;

/// Starts the name of every interactive job.
const NAME: &str = "interactive/";

impl Runner {
    /// Runs a job on this process's standard streams, removes it, and returns its exit status.
    pub async fn interact(&self, job: &Job) -> Result<i32> {
        let Some((program, arguments)) = job.argv.split_first() else {
            return Err(Error::Start("its command is empty".into()));
        };
        let Some(private_dir) = self.private_dir() else {
            let mut command = Command::new(program);
            command.args(arguments).envs(&job.env);
            // Ctrl+C reaches this process too, but is meant for what runs in the shell.
            let status = command.current_dir(&job.workdir).status().await;
            return Ok(code(status.at("run", program)?));
        };
        self.remove_abandoned().await?;

        // The container lives while this process holds the pipe, so even a SIGKILL ends it.
        let name = uuid::Uuid::new_v4().to_string();
        let pipe = private_dir.join(&name);
        mkfifo(&pipe, Mode::S_IRWXU).at("create", &pipe)?;
        let held = File::options().read(true).write(true).open(&pipe);
        let _held = held.at("open", &pipe)?;
        let holder = Job {
            name: format!("{NAME}{name}"),
            argv: vec!["cat".into()],
            log: pipe.with_extension("log"),
            stdin: Some(pipe),
            ..job.clone()
        };
        let (info, record) = self.adopt_or_start(&holder).await?;
        let terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
        let mut command = match &record.container {
            Some(container) => apptainer::exec(container, job),
            None => self.podman()?.exec(&info, terminal),
        };
        let status = self.attend(command.args(&job.argv)).await;
        self.remove(&info).await?;
        status
    }

    async fn attend(&self, command: &mut Command) -> Result<i32> {
        let program = command.as_std().get_program().to_owned();
        let mut child = command.spawn().at("run", &program)?;
        if let Some(status) = self.shared.cancel.run_until_cancelled(child.wait()).await {
            return Ok(code(status.at("run", &program)?));
        }
        // Unlike SIGKILL, this lets Podman restore the terminal.
        if let Some(id) = child.id() {
            let _ = kill(Pid::from_raw(id.cast_signed()), Signal::SIGTERM);
        }
        Err(Error::Cancelled)
    }

    /// Removes the stopped containers of shells whose controller was killed.
    async fn remove_abandoned(&self) -> Result<()> {
        for job in self.jobs().await? {
            if job.name.starts_with(NAME) && job.dir.status().is_some() {
                self.remove(&job).await?;
            }
        }
        Ok(())
    }
}

fn code(status: std::process::ExitStatus) -> i32 {
    let signalled = || 128 + status.signal().unwrap_or_default();
    status.code().unwrap_or_else(signalled)
}
