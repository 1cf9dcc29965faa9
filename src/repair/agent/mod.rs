//! One turn of an agent: the prompt goes in, and a report comes out. A CLI runs in a throwaway job.

mod access;
mod builtin;
mod command;
mod copilot;
mod events;
mod evidence;
mod fault;
mod prompt;
mod scrub;
mod sight;
#[cfg(test)]
pub mod tests;
mod usage;

use std::path::{Path, PathBuf};
use std::time::Duration;

use uuid::Uuid;

use crate::config::{AgentKind, AgentSettings};
use crate::files::{self, untrusted};
use crate::progress::{Event, Progress};
use crate::runner::broker::{self, Allowance, Broker};
use crate::runner::{self, Access, Backend, End, Job, Mask, Mount, Runner, Source};
use crate::text;
use access::ModelAccess;
pub use access::hands_over;
use builtin::Builtin;
use command::Command;
use copilot::Copilot;
use events::Transcript;
pub use evidence::{Evidence, Remains, without_chatter};
pub use fault::Fault;
pub use prompt::{Brief, FailedDependency, Origin};
pub use sight::{Secrets, Sight};
pub use usage::Usage;

const SCRIPT: &str = "script.sh";
/// The directory for the copies of earlier logs that a CLI reads.
const LOGS: &str = "redacted-logs";
const MAX_SCRIPT: u64 = 256 * 1024;
const MAX_SUMMARY: usize = 4 * 1024;
/// A writable home for the agent, since a container's root is read-only.
const HOME_IN_CONTAINER: &str = "/agent/home";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("this agent.kind runs no program")]
    NotAnAgent,
    #[error("the builtin agent has no model: neither agent.base_url nor OPENAI_API_KEY is set")]
    #[diagnostic(help(
        "set agent.base_url to an OpenAI-compatible server, or agent.kind = \"rules\" to use none"
    ))]
    NoModel,
    #[error(transparent)]
    #[diagnostic(transparent)]
    Harness(#[from] crate::harness::Error),
    #[error("{0} is not set, and agent.api_key_env names it")]
    #[diagnostic(help("export {0}, or remove agent.api_key_env if no key is needed"))]
    MissingKey(String),
    #[error("{0} holds a space or a character that no key has")]
    #[diagnostic(help("set it to the key alone, with no `Bearer` in front"))]
    MalformedKey(String),
    #[error("Copilot has no token: COPILOT_GITHUB_TOKEN is not set")]
    #[diagnostic(help(
        "set it to a fine-grained token with only the Copilot Requests permission (GH_TOKEN and \
         GITHUB_TOKEN are not used, since the agent could push with them); or set agent.base_url \
         to use another model, or agent.kind = \"rules\" to use none"
    ))]
    MissingToken,
    #[error("{0} is a classic personal access token, which Copilot refuses")]
    #[diagnostic(help(
        "set COPILOT_GITHUB_TOKEN to a fine-grained token with the Copilot Requests permission"
    ))]
    ClassicToken(String),
    #[error("the host backend needs the Copilot CLI, and there is no `copilot` on PATH")]
    #[diagnostic(help("run `npm install -g @github/copilot`, or set COPILOT_CLI_PATH"))]
    MissingCopilot,
    #[error("{} is the Snap build of Copilot, which cannot reach project paths", .0.display())]
    #[diagnostic(help("run `npm install -g @github/copilot`, and set COPILOT_CLI_PATH to it"))]
    Snap(PathBuf),
    #[error("{} needs Node.js, which the agent's container lacks", .0.display())]
    #[diagnostic(help("unset COPILOT_CLI_PATH, or point it at the standalone executable"))]
    NeedsNode(PathBuf),
    #[error("{setting} names {program}, which is not a program")]
    #[diagnostic(help("give the path of an executable file"))]
    NotAProgram {
        setting: &'static str,
        program: String,
    },
    #[error("cannot write the agent's prompt")]
    Prompt(#[from] minijinja::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Broker(#[from] broker::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Runner(#[from] runner::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
}

/// Reads an environment variable. Tests give one of their own.
type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// An agent that can be asked for a plan.
pub enum Planner {
    Cli(Box<Agent>),
    Builtin(Builtin),
}

impl Planner {
    /// Checks all that can be checked before an image is built.
    pub fn new(settings: &AgentSettings, backend: Backend) -> Result<Self, Error> {
        let variable: Env = &from_environment;
        Ok(match settings.kind {
            AgentKind::Builtin => Self::Builtin(Builtin::new(settings, backend, variable)?),
            _ => Self::Cli(Agent::with_environment(settings, backend, variable)?.into()),
        })
    }
}

/// An agent's command-line program, which runs in a job.
pub struct Agent {
    program: Program,
    access: ModelAccess,
    allowance: Option<Allowance>,
    timeout: Duration,
    backend: Backend,
}

enum Program {
    Copilot(Box<Copilot>),
    Command(Command),
}

/// What an agent is given for one plan.
pub struct Turn<'a> {
    /// A job with the workspace's mounts. The command, network, timeout and secrets are added here.
    pub job: Job,
    /// The job's fresh, writable directory. The agent leaves its script there.
    pub state: &'a Mount,
    /// A fresh directory on the host that the job does not mount.
    pub private: &'a Path,
    /// A directory on the host that lasts as long as the conversation.
    pub memory: &'a Path,
    pub conversation: Uuid,
    /// What the conversation's earlier turns used.
    pub spent: &'a Usage,
    pub brief: &'a Brief,
}

/// What came of a turn.
#[derive(Debug)]
pub struct Report {
    pub end: AgentEnd,
    /// The agent's last words: bounded, and safe to show.
    pub summary: String,
    pub script: Option<Vec<u8>>,
    /// What this turn used, however it ended.
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Eq, strum::Display)]
pub enum AgentEnd {
    Finished,
    Failed(Fault),
    Cancelled,
}

impl Report {
    /// Collects the script that the agent left. One that cannot be read fails a finished turn.
    fn new(end: AgentEnd, summary: &str, usage: Usage, turn: &Turn<'_>) -> Self {
        let script = untrusted::read(&turn.state.host_path(), SCRIPT, MAX_SCRIPT);
        Self {
            end: match (end, &script) {
                (AgentEnd::Finished, Err(it)) => AgentEnd::Failed(Fault::unreadable_script(it)),
                (end, _) => end,
            },
            summary: shown(summary, MAX_SUMMARY),
            script: script.ok().flatten().filter(|s| !s.trim_ascii().is_empty()),
            usage,
        }
    }
}

impl Agent {
    fn with_environment(
        settings: &AgentSettings,
        backend: Backend,
        variable: Env,
    ) -> Result<Self, Error> {
        let program = match settings.kind {
            AgentKind::Copilot => {
                Program::Copilot(Box::new(Copilot::find(settings, backend, variable)?))
            }
            AgentKind::Command => Program::Command(Command::find(settings, backend, variable)?),
            AgentKind::Builtin | AgentKind::Rules => return Err(Error::NotAnAgent),
        };
        Ok(Self {
            program,
            access: ModelAccess::read(settings, variable)?,
            allowance: settings.allowance.clone(),
            timeout: settings.timeout,
            backend,
        })
    }

    /// Runs one turn. An agent that fails gives a report, and an error means that the host failed.
    pub async fn plan(
        &self,
        runner: &Runner,
        turn: Turn<'_>,
        progress: &Progress,
    ) -> Result<Report, Error> {
        let mask = self.access.mask();
        let broker = Broker::start(&self.access.policy, runner.private_dir())?;
        let job = self.job(&turn, &broker, &mask)?;
        let runner = runner.with_progress(self.readable(progress));
        let outcome = runner.run_to_end(&job).await;
        let traffic = broker.finish();
        if let Program::Copilot(_) = self.program {
            Copilot::clean_up(&turn)?;
        }
        scrub::writable_mounts(&job, &mask, progress);
        files::remove(&turn.private.join(LOGS))?;
        let end = outcome?.end;

        let (transcript, own_count) = match self.program {
            Program::Copilot(_) => (Transcript::of_copilot(&job.log)?, Copilot::usage(&turn)),
            Program::Command(_) => (Transcript::of_command(&job.log)?, Usage::default()),
        };
        let usage = if self.access.policy.model.is_some() {
            // The agent could write any count, and writes none when it is killed.
            Usage::counted(&traffic, own_count.credits)
        } else {
            let tokens = own_count
                .input_tokens
                .saturating_add(own_count.output_tokens);
            self.allowance.iter().for_each(|it| it.charge(tokens));
            own_count
        };
        let ending = fault::Ending {
            end: &end,
            transcript: &transcript,
            traffic: &traffic,
            access: &self.access,
            timeout: self.timeout,
            log: &job.log,
        };
        let end = match ending.fault() {
            _ if end == End::Cancelled => AgentEnd::Cancelled,
            Some(fault) => AgentEnd::Failed(fault),
            None => AgentEnd::Finished,
        };
        let report = Report::new(end, &transcript.summary, usage, &turn);
        if report.end == AgentEnd::Finished {
            ending.warn(progress);
        }
        Ok(report)
    }

    fn job(&self, turn: &Turn<'_>, broker: &Broker, mask: &Mask) -> Result<Job, Error> {
        let script = turn.state.path_in(self.backend).join(SCRIPT);
        let prompt = turn.private.join("prompt.md");
        let (mut job, brief) = self.with_redacted_logs(turn)?;
        files::write(&prompt, prompt::render(&brief, &script, mask)?)?;

        job.stdin = Some(prompt);
        job.timeout = Some(self.timeout);
        job.read_only_root = true;
        set(&mut job, "SPACK_AGENT_SCRIPT", script.display());
        set(&mut job, "NO_COLOR", 1);
        if self.backend.isolates() {
            set(&mut job, "HOME", HOME_IN_CONTAINER);
            let home = Mount::new(Source::Empty, HOME_IN_CONTAINER, Access::ReadWrite);
            job.mounts.push(home);
        }
        self.access.grant(&mut job, self.backend);
        match &self.program {
            Program::Copilot(copilot) => copilot.prepare(&mut job, turn, broker)?,
            Program::Command(command) => command.prepare(&mut job, broker),
        }
        broker.connect(&mut job);
        Ok(job)
    }

    /// The turn's job and brief, with copies in place of the earlier logs. A CLI reads them with
    /// its own tools, and the broker cannot see into a tunnel to its model.
    fn with_redacted_logs(&self, turn: &Turn<'_>) -> Result<(Job, Brief), Error> {
        let (mut job, mut brief) = (turn.job.clone(), turn.brief.clone());
        for (number, seen) in brief.earlier_logs.iter_mut().enumerate() {
            let mut mounts = job.mounts.iter_mut();
            if let Some(mount) = mounts.rfind(|mount| mount.path_in(self.backend) == *seen) {
                let copy = turn.private.join(LOGS).join(number.to_string());
                text::copy_dir_redacted(&mount.host_path(), &copy)?;
                mount.source = Source::Path(copy);
                *seen = mount.path_in(self.backend);
            }
        }
        Ok((job, brief))
    }

    /// Passes events on, with Copilot's JSON turned into lines for a person.
    fn readable(&self, progress: &Progress) -> Progress {
        let progress = progress.clone();
        if let Program::Command(_) = self.program {
            return progress;
        }
        Progress::new(move |event| match event {
            Event::Output { activity, line } => {
                for line in events::describe(&line) {
                    let activity = activity.clone();
                    progress.emit(Event::Output { activity, line });
                }
            }
            other => progress.emit(other),
        })
    }
}

fn set(job: &mut Job, name: &str, value: impl std::fmt::Display) {
    job.env.insert(name.into(), value.to_string());
}

/// The agent's text without control codes or secrets, cut to about `limit` bytes.
fn shown(text: &str, limit: usize) -> String {
    text::truncate(text::redact(&text::plain(text)).trim(), limit)
}

/// An environment variable, unless it is unset or blank.
fn from_environment(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|it| !it.trim().is_empty())
}
