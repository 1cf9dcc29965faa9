//! The command line of `pkg-assistant`.

use std::num::NonZero;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand};

use super::agent;
use crate::cli::args::{EXIT_CODES, Reporting};
use crate::cli::executor::{Executor, TaskArgs};
use crate::hardware::Bytes;
use crate::runner::{Backend, Gpus};
use crate::skill::{Edit, EventId, Overwrite, Resources, RunRequest};

/// Podman starts no container in less.
const LEAST_MEMORY: Bytes = Bytes(6 << 20);

/// Plans, tests, runs and checks a scientific package's jobs, in throwaway containers.
#[derive(Debug, Parser)]
#[command(name = "pkg-assistant", version, after_help = EXIT_CODES)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,

    /// The directory for checkouts, configurations, reports, logs and outputs
    #[arg(long, global = true, value_name = "DIR", default_value = "workspaces")]
    pub workspace: PathBuf,

    /// A directory of further skills; may be repeated
    #[arg(long, global = true, value_name = "DIR")]
    pub skills_dir: Vec<PathBuf>,

    /// Where jobs run; the host has no isolation, and needs the package's dependencies
    #[arg(long, global = true, default_value = "podman", value_parser = backend())]
    #[arg(ignore_case = true)]
    pub backend: Backend,

    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Talk with the agent, which uses the commands below as its tools
    Chat(agent::Talk),
    /// Give the agent one request
    Ask(agent::Ask),
    /// List the agent's sessions, or show one
    Sessions(agent::Sessions),
    /// List the skills
    Skills,
    /// Show the CPUs, memory, disk and GPUs that jobs may use
    Hardware,
    /// Write made-up input, with which to try a skill
    Sample(Sample),
    /// Check an input, choose a batch size that fits, and write the configuration
    Plan(Plan),
    /// Run one event, by default the one that needs most memory
    Test {
        /// The event to run
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        event_id: Option<EventId>,
        #[command(flatten)]
        job: Job,
    },
    /// Run every event, in shards, and merge their outputs; an unfinished run is continued
    Run {
        /// Insist on continuing the last run, with its seed, output and log
        #[arg(long)]
        resume: bool,
        /// Discard an unfinished run, with its shards and its Slurm tasks
        #[arg(long, conflicts_with = "resume")]
        fresh: bool,
        #[command(flatten)]
        job: Job,
    },
    /// Compare the events in a run's output with those expected
    Check(Check),
    /// Name the error in a log, and the rules for it
    Diagnose {
        #[command(flatten)]
        skill: Named,
        /// The log [default: the last run's]
        #[arg(long, value_name = "FILE")]
        log: Option<PathBuf>,
    },
    /// Change a configuration's allowed fields, showing a diff first
    Apply(Apply),
    /// Show the runs in a browser, with the agent's chat
    Serve {
        #[command(flatten)]
        serve: crate::cli::serve::Args,
        #[command(flatten)]
        talk: agent::Talk,
    },
    /// Write and check skills of your own
    Skill {
        #[command(subcommand)]
        command: SkillCommand,
    },
    #[command(hide = true)]
    Task(TaskArgs),
    /// Offer these commands to another agent, over MCP on standard input and output
    Mcp(crate::cli::mcp::Gate),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages
    Man {
        /// Where to, such as ~/.local/share/man/man1
        #[arg(value_name = "DIR")]
        dir: PathBuf,
    },
}

#[derive(Debug, Subcommand)]
pub enum SkillCommand {
    /// Write a small skill that works, to start from
    New {
        name: String,
        /// The directory to put it in [default: WORKSPACE/skills]
        #[arg(long, value_name = "DIR")]
        into: Option<PathBuf>,
    },
    /// Check a skill's files, without running anything
    Validate {
        /// A skill's name or its directory
        skill: String,
    },
    /// Print the JSON schema of skill.yaml
    Schema,
}

#[derive(Debug, clap::Args)]
pub struct Named {
    /// The skill; `pkg-assistant skills` lists them
    #[arg(long = "skill", value_name = "NAME")]
    pub name: String,
}

#[derive(Debug, clap::Args)]
pub struct Sample {
    #[command(flatten)]
    pub skill: Named,
    /// The directory to write to [default: WORKSPACE/data/SKILL/sample]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// How many events
    #[arg(long, value_name = "N")]
    pub events: Option<NonZero<u64>>,
    /// Another seed gives other events
    #[arg(long, value_name = "N", default_value = "0")]
    pub seed: u64,
    /// Replace an earlier sample
    #[arg(long)]
    pub force: bool,
}

#[derive(Debug, clap::Args)]
pub struct Plan {
    #[command(flatten)]
    pub skill: Named,
    /// The events
    #[arg(long, value_name = "FILE")]
    pub input: PathBuf,
    /// Your own settings, which the plan keeps
    #[arg(long, value_name = "FILE")]
    pub base_config: Option<PathBuf>,
    /// The configuration to write [default: WORKSPACE/runs/SKILL/configs/generated/config.yaml]
    #[arg(long, value_name = "FILE")]
    pub config_out: Option<PathBuf>,
    /// Replace that file although it holds your edits or your physics
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(Debug, clap::Args)]
pub struct Job {
    #[command(flatten)]
    pub skill: Named,
    /// The events
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// The package's configuration [default: the one that `plan` wrote]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The file to write [default: in WORKSPACE/runs/SKILL/]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The log to write [default: in WORKSPACE/runs/SKILL/logs/]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Replace an output or a log that is another input's, was changed, or is not this program's
    #[arg(long)]
    force: bool,
    /// For the package's random numbers [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How often a failed shard is run again
    #[arg(long, value_name = "N", default_value = "1")]
    retries: usize,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Debug, clap::Args)]
pub struct Limits {
    /// For all shards together, such as 16g [default: what is free]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    memory: Option<Bytes>,
    /// For all shards together [default: all]
    #[arg(long, value_name = "N")]
    cpus: Option<NonZero<usize>>,
    /// auto, all, none, or numbers such as 0,1
    #[arg(long, value_name = "WHICH", default_value = "auto")]
    gpus: Gpus,
    /// Into how many parts the events are split [default: by the estimate]
    #[arg(long, value_name = "N")]
    shards: Option<NonZero<usize>>,
    #[command(flatten)]
    executor: Executor,
}

#[derive(Debug, clap::Args)]
pub struct Check {
    #[command(flatten)]
    pub skill: Named,
    /// The run's log [default: the last run's]
    #[arg(long, value_name = "FILE")]
    pub log: Option<PathBuf>,
    /// An `expected_events.json`, or a list of event ids [default: the run's]
    #[arg(long, value_name = "FILE")]
    pub expected: Option<PathBuf>,
    /// The output [default: the one that the log names]
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub struct Apply {
    #[command(flatten)]
    pub skill: Named,
    /// The file to change [default: the one that `plan` wrote]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Apply the retry rules for the error in this log [default: the last run's]
    #[arg(long, value_name = "FILE", conflicts_with = "set")]
    pub log: Option<PathBuf>,
    /// Set a field instead; may be repeated
    #[arg(long, value_name = "FIELD=VALUE")]
    pub set: Vec<Edit>,
    /// Write the change; without this it is only shown
    #[arg(long, short)]
    pub yes: bool,
}

impl Args {
    /// In a chat, Ctrl+C ends a turn and not the program.
    pub fn takes_interrupts(&self) -> bool {
        matches!(self.command, Command::Chat(_))
    }
}

impl Job {
    pub fn request(&self, config: PathBuf) -> crate::cli::Result<RunRequest> {
        Ok(RunRequest {
            input: self.input.clone(),
            config,
            output: self.output.clone(),
            log: self.log.clone(),
            overwrite: if self.force {
                Overwrite::Anything
            } else {
                Overwrite::SameInput
            },
            resources: self.limits.resources()?,
            seed: self.seed,
            retries: self.retries,
        })
    }
}

impl Limits {
    pub fn resources(&self) -> crate::cli::Result<Resources> {
        Ok(Resources {
            cpus: self.cpus,
            memory: self.memory,
            gpus: self.gpus.clone(),
            shards: self.shards,
            slurm: self.executor.slurm()?,
        })
    }
}

fn backend() -> impl TypedValueParser<Value = Backend> {
    PossibleValuesParser::new(["podman", "host"]).map(|name| {
        if name.eq_ignore_ascii_case("host") {
            Backend::Host
        } else {
            Backend::Podman
        }
    })
}

fn memory(text: &str) -> Result<Bytes, String> {
    match text.parse::<Bytes>() {
        Ok(size) if size >= LEAST_MEMORY => Ok(size),
        Ok(size) => Err(format!(
            "no job runs in {size}; add a unit, as in 16g or 500m"
        )),
        Err(error) => Err(format!("{error}, such as 16g or 500m")),
    }
}
