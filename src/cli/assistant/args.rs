//! The command line of `pkg-assistant`.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::{agent, catalog, jobs, retry};
use crate::cli::args::EXIT_CODES;
use crate::cli::output::Output;
use crate::cli::{mcp, serve};
use crate::commands::parsers::one_of;
use crate::commands::{conversations, task};
use crate::runner::{Backend, Gpus};
use crate::skill::EventId;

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
    #[arg(long, global = true, default_value_t, ignore_case = true)]
    #[arg(value_parser = one_of(&Backend::ALL, Backend::name))]
    pub backend: Backend,

    /// The GPUs of jobs: auto, all, none, or numbers such as 0,1
    #[arg(long, global = true, value_name = "WHICH", default_value = "auto")]
    pub gpus: Gpus,

    #[command(flatten)]
    pub output: Output,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Talk with the agent, which uses the commands below as its tools
    Chat(agent::Talk),
    /// Give the agent one request
    Ask(agent::Ask),
    /// List the agent's sessions, or show one
    Sessions(conversations::Sessions),
    /// List the skills
    Skills,
    /// Show the CPUs, memory, disk and GPUs that jobs may use
    Hardware,
    /// Check that jobs can run here, and try the agent's model with one tool call
    Doctor(agent::AgentOptions),
    /// Write made-up input, with which to try a skill
    Sample(jobs::Sample),
    /// Check an input, choose a batch size that fits, and write the configuration
    Plan(jobs::Plan),
    /// Run one event, by default the one that needs most memory
    Test {
        /// The event to run
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        event_id: Option<EventId>,
        #[command(flatten)]
        job: jobs::Job,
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
        job: jobs::Job,
    },
    /// Compare the events in a run's output with those expected
    Check(jobs::Check),
    /// Name the error in a log, and the rules for it
    Diagnose(retry::Diagnose),
    /// Change a configuration's allowed fields, showing a diff first
    Apply(retry::Apply),
    /// Show the runs in a browser, with the agent's chat
    Serve {
        #[command(flatten)]
        serve: serve::Args,
        #[command(flatten)]
        talk: agent::Talk,
    },
    /// Write and check skills of your own
    Skill {
        #[command(subcommand)]
        command: catalog::SkillCommand,
    },
    #[command(hide = true)]
    Task(task::Request),
    /// Offer these commands to another agent, over MCP on standard input and output
    Mcp(mcp::Gate),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages
    Man {
        /// Where to, such as ~/.local/share/man/man1
        #[arg(value_name = "DIR")]
        dir: PathBuf,
    },
}

impl Args {
    /// Whether the command handles Ctrl+C itself. In a chat, it ends a turn and not the program.
    pub fn takes_interrupts(&self) -> bool {
        matches!(self.command, Command::Chat(_))
    }
}
