//! Where a command's work runs: here, or as a Slurm array.

use super::{Error, Result, refusal};
use crate::runner::slurm::{Argument, Options};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    #[default]
    Local,
    Slurm,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "On a cluster")]
pub struct Executor {
    /// With slurm, the work becomes a job array, and --cpus, --memory and --gpus are for each task
    #[arg(
        long = "executor",
        id = "executor",
        value_name = "WHERE",
        default_value = "local",
        ignore_case = true
    )]
    kind: Kind,

    /// Slurm's partition
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,

    /// The account that Slurm charges
    #[arg(long, value_name = "NAME")]
    account: Option<String>,

    /// Each task's time limit, as sbatch writes it: 30, 2:00:00 or 1-12
    #[arg(long, value_name = "TIME")]
    time: Option<String>,

    /// Another option for sbatch, such as --qos=high; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch_arg: Vec<Argument>,

    /// How often a task that is lost or times out is submitted again [default: 1]
    #[arg(long, value_name = "N")]
    resubmit: Option<usize>,
}

fn not_on_slurm(flag: &str) -> Error {
    let problem = format!("{flag} is for Slurm, and this would run here");
    refusal(problem, "add `--executor slurm`")
}

impl Executor {
    /// Slurm's options, or `None` for work on this machine.
    pub fn slurm(&self) -> Result<Option<Options>> {
        if self.kind == Kind::Slurm {
            return Ok(Some(Options {
                partition: self.partition.clone(),
                account: self.account.clone(),
                time: self.time.clone(),
                arguments: self.sbatch_arg.clone(),
                resubmissions: self.resubmit.unwrap_or(1),
            }));
        }
        let flags = [
            ("--partition", self.partition.is_some()),
            ("--account", self.account.is_some()),
            ("--time", self.time.is_some()),
            ("--sbatch-arg", !self.sbatch_arg.is_empty()),
            ("--resubmit", self.resubmit.is_some()),
        ];
        match flags.into_iter().find(|(_, is_given)| *is_given) {
            Some((flag, _)) => Err(not_on_slurm(flag)),
            None => Ok(None),
        }
    }
}

/// The same with `--resume`, for commands that can be resumed only on Slurm.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Resumable {
    #[command(flatten)]
    executor: Executor,

    /// Take over the tasks of the same command, and submit only what is missing
    #[arg(long, help_heading = "On a cluster")]
    pub resume: bool,
}

impl Resumable {
    pub fn slurm(&self) -> Result<Option<Options>> {
        match self.executor.slurm()? {
            None if self.resume => Err(not_on_slurm("--resume")),
            options => Ok(options),
        }
    }
}
