//! `sample`: made-up input, with which to try a skill.

use std::num::NonZero;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::error::{Error, Result};
use super::launcher::{Launcher, WORK};
use super::{Context, Skill, events, paths};
use crate::files::{self, tree, untrusted};

const DIR: &str = "sample";

#[derive(Debug, clap::Args)]
pub struct SampleRequest {
    /// The directory to write to [default: WORKSPACE/data/SKILL/sample]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How many events
    #[arg(long, value_name = "N")]
    events: Option<NonZero<u64>>,
    /// Another seed gives other events
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
    /// Replace an earlier sample
    #[arg(long)]
    force: bool,
}

#[derive(Debug, Serialize)]
pub struct Sample {
    pub input: PathBuf,
    pub base_config: Option<PathBuf>,
    pub files: Vec<PathBuf>,
}

pub async fn sample(skill: &Skill, request: &SampleRequest, context: &Context) -> Result<Sample> {
    let generator = skill.manifest.sample.as_ref();
    let generator = generator
        .ok_or_else(|| skill.lacks("sample generator", "give `plan` an input of your own"))?;
    if let Some(count) = request.events.filter(|count| count.get() > events::MOST) {
        let problem = format!("a sample cannot have {count} events");
        return Err(Error::refused(
            problem,
            format!("ask for {} at most", events::MOST),
        ));
    }
    let default = context.workspace.data(skill).join(DIR);
    let dir = paths::absolute(request.out.as_ref().unwrap_or(&default))?;

    let launcher = Launcher::open(skill, context, "sample").await?;
    let activity = context.progress.start("sample");
    let generated = async {
        let call = launcher.call("generator", "sample generator")?;
        files::create_dir(&launcher.scratch.join("generator").join(WORK).join(DIR))?;
        let question = json!({"events": request.events, "seed": request.seed});
        let reply = call.run(&generator.helper, None, DIR, &question).await?;
        let made = untrusted::resolve(&reply.work, DIR)?
            .ok_or_else(|| reply.fault("it removed its directory"))?;
        let entries = tree::entries(&made, &[])?.into_iter();
        let names = entries.filter_map(|(name, kind)| kind.is_file().then_some(name));
        let names: Vec<_> = names.collect();
        let input = (names.iter()).find(|name| name.to_string_lossy().starts_with("input."));
        let input = dir.join(input.ok_or_else(|| reply.fault("it wrote no file named input.*"))?);
        let files: Vec<_> = names.iter().map(|name| dir.join(name)).collect();
        if let Some(path) = files
            .iter()
            .find(|path| !request.force && path.symlink_metadata().is_ok())
        {
            return Err(Error::occupied(path, "--out", &"it exists already"));
        }
        for (name, path) in names.iter().zip(&files) {
            paths::publish(&made.join(name), path)?;
        }
        files::remove(&made)?;
        let base_config = Some(dir.join("base.yaml")).filter(|path| files.contains(path));
        Ok(Sample {
            input,
            base_config,
            files,
        })
    };
    let result = launcher.close(generated.await).await;
    activity.finish(result.is_ok(), "");
    result
}
