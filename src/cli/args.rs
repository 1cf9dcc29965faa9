//! The command line of `spack-agent`.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::output::Output;
use super::{mcp, pr, serve};
use crate::commands::parsers::one_of;
use crate::commands::{
    DEFAULT_CONFIG, cache, campaign, configuration, create, explain, image, outdated, prove,
    session, shell, task, update, verify,
};
use crate::runner::Backend;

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

    /// What runs the jobs [default: the configuration's, or podman]
    #[arg(long, global = true, ignore_case = true)]
    #[arg(value_parser = one_of(&Backend::ALL, Backend::name))]
    pub backend: Option<Backend>,

    #[command(flatten)]
    pub output: Output,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Verify the recipe, and repair it until it passes
    Run(session::Run),
    /// Build specs with each toolchain, with no agent and no configuration file
    Verify(Box<verify::Request>),
    /// List the newer releases that recipes lack
    Outdated(Box<outdated::Request>),
    /// Add a release to a recipe and verify it, with no model; for many packages, a branch each
    Update(Box<update::Request>),
    /// Draft a recipe from a project's source and verify it, with no model
    Create(Box<create::Request>),
    /// Verify many specs, repair those that fail, and leave a branch for each repair
    Repair(Box<campaign::Repair>),
    /// Show a campaign of updates or repairs, also while it runs
    Campaign(campaign::Show),
    /// Prove that a spec builds with no network, or check such a proof
    Prove(Box<prove::Request>),
    /// Propose the verified recipe on GitHub
    Pr {
        #[command(subcommand)]
        command: pr::Command,
    },
    /// Open a shell in the stage of a failed build, with its environment
    Shell(shell::Request),
    /// Show the session's state and attempts, also during a build
    Status {
        /// The package whose update to show [default: the configuration's session, or the last update]
        package: Option<String>,
    },
    /// Show the session, verifications and proofs in a browser
    Serve(serve::Args),
    /// Judge a finished log by its verdict, for an unfinished session
    Result {
        /// The log [default: the last attempt's]
        log: Option<PathBuf>,
    },
    /// Empty .spack-agent/ and remove the session's containers
    Reset,
    /// Find the cause in the logs of one failed Spack build
    Explain(explain::Request),
    /// Write a commented configuration file
    Init(configuration::Init),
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
        command: cache::Request,
    },
    /// Carry images to a cluster that has Apptainer and no Podman
    Image {
        #[command(subcommand)]
        command: image::Request,
    },
    #[command(hide = true)]
    Task(task::Request),
    /// Offer verify, prove and explain to another agent, over MCP on standard input and output
    Mcp(mcp::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages
    Man {
        /// Where to, such as ~/.local/share/man/man1
        #[arg(value_name = "DIR")]
        dir: PathBuf,
    },
}
