//! The command line of `spack-agent`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand};

use super::terminal::Verbosity;
use crate::config::AgentKind;
use crate::github::{Reference, Slug};
use crate::spack::Spec;

pub const DEFAULT_CONFIG: &str = "spack-agent.toml";

pub const EXIT_CODES: &str = "\
Exit codes:
  0    the goal was met
  1    the work could not be done
  2    the work was done, and the goal was not met
  130  interrupted";

/// Repairs a Spack recipe, and verifies it in throwaway containers.
#[derive(Debug, Parser)]
#[command(name = "spack-agent", version, after_help = EXIT_CODES)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,

    /// The configuration file. Its session is kept beside it, in .spack-agent/
    #[arg(long, global = true, value_name = "PATH", default_value = DEFAULT_CONFIG)]
    pub config: PathBuf,

    #[command(flatten)]
    pub reporting: Reporting,
}

// The options that both programs have.
#[derive(Debug, clap::Args)]
pub struct Reporting {
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    pub json: bool,

    /// Keep all that jobs print on the screen, as is the default off a terminal
    #[arg(long, short, global = true, conflicts_with = "quiet")]
    verbose: bool,

    /// Leave out what jobs print
    #[arg(long, short, global = true)]
    quiet: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Verify the recipe, and repair it until it passes
    Run(Run),
    /// Build specs with each toolchain, with no agent and no configuration file
    Verify(Box<super::verify::Verify>),
    /// Prove that a spec builds with no network, or check such a proof
    Prove(Box<super::prove::Args>),
    /// Propose the verified recipe on GitHub
    Pr {
        #[command(subcommand)]
        command: super::pr::Command,
    },
    /// Open a shell in the stage of a failed build, with its environment
    Shell(super::shell::Args),
    /// Show the session's state and attempts, also during a build
    Status,
    /// Show the session, verifications and proofs in a browser
    Serve(super::serve::Args),
    /// Judge a finished log by its verdict, for an unfinished session
    Result {
        /// The log [default: the last attempt's]
        log: Option<PathBuf>,
    },
    /// Empty .spack-agent/ and remove the session's containers
    Reset,
    /// Find the cause in the logs of one failed Spack build
    Explain {
        /// What `spack install` printed, the build log, config.log, a test log; - is standard input
        #[arg(required = true, value_name = "LOG")]
        logs: Vec<PathBuf>,
        /// Also show what a planner would be given
        #[arg(long)]
        excerpt: bool,
    },
    /// Write a commented configuration file
    Init(Init),
    /// Show the resolved paths, mounts, images, volumes and settings
    Config {
        /// Also check and concretize the spec, and show its graph
        #[arg(long)]
        dag: bool,
    },
    /// Say what this host can and cannot do, with remedies
    Doctor,
    /// List, fill or prune the volumes, images and caches
    Cache {
        #[command(subcommand)]
        command: CacheCommand,
    },
    #[command(hide = true)]
    Task(super::executor::TaskArgs),
    /// Offer verify, prove and explain to another agent, over MCP on standard input and output
    Mcp(super::mcp::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages
    Man {
        /// Where to, such as ~/.local/share/man/man1
        #[arg(value_name = "DIR")]
        dir: PathBuf,
    },
}

#[derive(Debug, clap::Args)]
pub struct Run {
    /// Continue the session, and adopt its build if that is still running
    #[arg(long)]
    pub resume: bool,

    /// Add a pull request's unresolved comments to the goal: its number, OWNER/NAME#NUMBER or its
    /// URL
    #[arg(long, value_name = "PR")]
    pub review: Option<Reference>,

    /// Where it is [default: the remote upstream, or origin, or what that is a fork of]
    #[arg(long, value_name = "OWNER/NAME", requires = "review")]
    pub repo: Option<Slug>,
}

#[derive(Debug, clap::Args)]
pub struct Init {
    /// The spec to install, such as zlib@1.3.1
    pub spec: Spec,

    /// The project being packaged
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub source: PathBuf,

    /// A clone of spack-packages, or another package repository
    #[arg(long, value_name = "DIR")]
    pub packages: PathBuf,

    /// Who plans the repairs [default: copilot]
    #[arg(long, value_name = "KIND", value_parser = agent_kind(), ignore_case = true)]
    pub agent: Option<AgentKind>,

    /// Replace an existing file
    #[arg(long)]
    pub force: bool,
}

#[derive(Debug, Subcommand)]
pub enum CacheCommand {
    /// Show the volumes, images and checkouts, with their sizes
    List,
    /// Put source archives into the download volume, where Spack finds them by checksum
    Add {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Write the download volume's sources to one file, for a CI cache or another host
    Export {
        file: PathBuf,
        #[command(flatten)]
        force: super::overwrite::Force,
    },
    /// Add the sources in such a file to the download volume
    Import { file: PathBuf },
    /// Remove outdated images, Spack's indexes and the logs of `verify` and `prove`
    Prune(Prune),
}

#[derive(Debug, clap::Args)]
pub struct Prune {
    /// Also remove the stores, so that everything is built again
    #[arg(long)]
    pub stores: bool,

    /// Also remove the download volume
    #[arg(long)]
    pub downloads: bool,

    /// Also remove the current images
    #[arg(long)]
    pub images: bool,
}

impl Reporting {
    pub fn verbosity(&self) -> Verbosity {
        match (self.quiet, self.verbose) {
            (true, _) => Verbosity::Quiet,
            (_, true) => Verbosity::Verbose,
            _ => Verbosity::Normal,
        }
    }
}

fn agent_kind() -> impl TypedValueParser<Value = AgentKind> {
    PossibleValuesParser::new(AgentKind::ALL.map(AgentKind::name)).try_map(|name| {
        let mut kinds = AgentKind::ALL.into_iter();
        kinds
            .find(|kind| kind.name().eq_ignore_ascii_case(&name))
            .ok_or("not a planner")
    })
}
