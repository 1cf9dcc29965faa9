//! The commands that run jobs: `sample`, `plan`, `test`, `run` and `check`.

mod describe;

use std::num::NonZero;
use std::path::PathBuf;

use super::{NOT_PLANNED, Named};
use crate::cli::output::Output;
use crate::commands::executor::Executor;
use crate::commands::skills::{self, Skills};
use crate::commands::{Exit, Result};
use crate::config;
use crate::hardware::Bytes;
use crate::skill::{
    self, Context, EventId, Overwrite, PlanRequest, Resources, RunRequest, SampleRequest, Skill,
    Start,
};

#[derive(Debug, clap::Args)]
pub struct Sample {
    #[command(flatten)]
    skill: Named,
    #[command(flatten)]
    request: SampleRequest,
}

#[derive(Debug, clap::Args)]
pub struct Plan {
    #[command(flatten)]
    skill: Named,
    /// The events
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// Your own settings, which the plan keeps
    #[arg(long, value_name = "FILE")]
    base_config: Option<PathBuf>,
    /// The configuration to write [default: WORKSPACE/runs/SKILL/configs/generated/config.yaml]
    #[arg(long, value_name = "FILE")]
    config_out: Option<PathBuf>,
    /// Replace that file although it holds your edits or your physics
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Debug, clap::Args)]
pub struct Job {
    #[command(flatten)]
    skill: Named,
    /// The events
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// The package's configuration [default: the one that `plan` wrote]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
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
struct Limits {
    /// For all shards together, such as 16g [default: what is free]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    memory: Option<Bytes>,
    /// For all shards together [default: all]
    #[arg(long, value_name = "N")]
    cpus: Option<NonZero<usize>>,
    /// Into how many parts the events are split [default: by the estimate]
    #[arg(long, value_name = "N")]
    shards: Option<NonZero<usize>>,
    #[command(flatten)]
    executor: Executor,
}

#[derive(Debug, clap::Args)]
pub struct Check {
    #[command(flatten)]
    skill: Named,
    /// The run's log [default: the last run's]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// An `expected_events.json`, or a list of event ids [default: the run's]
    #[arg(long, value_name = "FILE")]
    expected: Option<PathBuf>,
    /// The output [default: the one that the log names]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// What all of these commands work with.
pub struct Jobs<'a> {
    pub skills: &'a Skills,
    pub output: Output,
    pub context: Context,
}

impl Jobs<'_> {
    pub async fn sample(&self, args: &Sample) -> Result<Exit> {
        let skill = self.skills.load(&args.skill.name)?;
        let sample = Box::pin(skills::sample(&skill, &args.request, &self.context)).await?;
        Ok(self.output.report(&sample, describe::sample))
    }

    pub async fn plan(&self, args: &Plan) -> Result<Exit> {
        let skill = self.skills.load(&args.skill.name)?;
        let request = PlanRequest {
            input: args.input.clone(),
            base_config: args.base_config.clone(),
            config_out: args.config_out.clone(),
            force: args.force,
            resources: args.limits.resources(self.skills)?,
        };
        let plan = Box::pin(skills::plan(&skill, &request, &self.context)).await?;
        Ok(self.output.report(&plan, describe::plan))
    }

    pub async fn test(&self, job: &Job, event: Option<EventId>) -> Result<Exit> {
        let (skill, request) = self.request(job)?;
        let summary = Box::pin(skills::test(&skill, &request, event, &self.context)).await?;
        Ok(self.output.report(&summary, describe::run))
    }

    pub async fn run(&self, job: &Job, start: Start) -> Result<Exit> {
        let (skill, request) = self.request(job)?;
        let summary = match Box::pin(skills::run(&skill, &request, start, &self.context)).await {
            // Reported here, since the program's own "interrupted" does not say how to go on.
            Err(error @ (skill::Error::Interrupted { .. } | skill::Error::Cancelled))
                if self.context.cancel.is_cancelled() =>
            {
                self.output.fault(&error);
                return Ok(Exit::Interrupted);
            }
            result => result?,
        };
        let hint = match (&summary.output, start) {
            (Some(_), _) => "",
            (None, Start::Fresh) => {
                "no output was written; without --fresh, this command runs only what is missing\n"
            }
            (None, _) => "no output was written; given again, this command runs what is missing\n",
        };
        Ok(self.output.report(&summary, |it| describe::run(it) + hint))
    }

    pub async fn check(&self, args: &Check) -> Result<Exit> {
        let skill = self.skills.load(&args.skill.name)?;
        let log = self.skills.log(&skill, args.log.as_deref());
        let (expected, output) = (args.expected.as_deref(), args.output.as_deref());
        let found = Box::pin(skills::check(&skill, &log, expected, output, &self.context)).await?;
        Ok(self.output.report(&found, describe::completion))
    }

    fn request(&self, job: &Job) -> Result<(Skill, RunRequest)> {
        let skill = self.skills.load(&job.skill.name)?;
        let usual = self
            .skills
            .job(&skill, job.input.clone(), job.config.as_deref());
        let mut request = usual.ok_or(NOT_PLANNED)?;
        (request.output, request.log) = (job.output.clone(), job.log.clone());
        (request.seed, request.retries) = (job.seed, job.retries);
        request.resources = job.limits.resources(self.skills)?;
        if job.force {
            request.overwrite = Overwrite::Anything;
        }
        Ok((skill, request))
    }
}

impl Limits {
    fn resources(&self, skills: &Skills) -> Result<Resources> {
        Ok(Resources {
            cpus: self.cpus,
            memory: self.memory,
            gpus: skills.gpus.clone(),
            shards: self.shards,
            slurm: self.executor.slurm()?,
        })
    }
}

fn memory(text: &str) -> std::result::Result<Bytes, String> {
    match text.parse::<Bytes>() {
        Ok(size) if size >= config::MIN_MEMORY => Ok(size),
        Ok(size) => Err(format!(
            "no job runs in {size}; add a unit, as in 16g or 500m"
        )),
        Err(error) => Err(format!("{error}, such as 16g or 500m")),
    }
}
