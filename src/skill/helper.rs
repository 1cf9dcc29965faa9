//! Calls a skill's helpers, whose replies are untrusted.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use uuid::Uuid;

use super::error::{Error, Result};
use super::events::{Event, Replied};
use super::launcher::{JobBuilder, LOG, Launcher, Setting, WORK};
use super::{Device, EventId, log};
use crate::files::{self, Digest, untrusted, written};
use crate::runner::End;

const LARGEST_REPLY: u64 = 64 << 20;
pub const REPLY: &str = "reply.json";

/// A call of a helper that is being prepared.
pub struct Call<'a> {
    pub builder: JobBuilder<'a>,
    /// What messages call it.
    role: &'static str,
}

/// What a helper left in its directory.
pub struct Reply {
    pub work: PathBuf,
    role: &'static str,
}

impl Launcher<'_> {
    /// Begins a call, in a fresh directory of this name.
    pub fn call(&self, name: &str, role: &'static str) -> Result<Call<'_>> {
        files::fresh_dir(&self.scratch.join(name))?;
        Ok(Call {
            builder: self.builder(name)?,
            role,
        })
    }

    /// Asks the completion extractor which of the events an output holds.
    pub async fn completed(
        &self,
        name: &str,
        script: &str,
        log: &Path,
        output: Option<&Path>,
        events: &[&Event],
    ) -> Result<Vec<EventId>> {
        #[derive(Deserialize)]
        struct Completed {
            completed_event_ids: Vec<Replied>,
        }
        let mut call = self.call(name, "completion extractor")?;
        let log = call.builder.show(log);
        let output = output.map(|path| call.builder.show(path));
        let request = json!({"output": output, "events": events});
        let reply = call.run(script, Some(log), REPLY, &request).await?;
        let ids = reply.json::<Completed>()?.completed_event_ids;
        Ok(ids.into_iter().map(|id| id.0).collect())
    }
}

impl Call<'_> {
    /// Runs the helper. Without an `input`, its `--in` is the request.
    pub async fn run(
        mut self,
        script: &str,
        input: Option<String>,
        out: &str,
        request: &Value,
    ) -> Result<Reply> {
        let request = self.builder.give("request.json", &request.to_string())?;
        let argv = vec![
            "python3".into(),
            format!("{}/{script}", self.builder.skill),
            "--in".into(),
            input.unwrap_or_else(|| request.clone()),
            "--out".into(),
            format!("{}/{out}", self.builder.work),
        ];
        let setting = Setting {
            device: Device::Cpu,
            threads: 1,
            seed: 0,
        };
        let launcher = self.builder.launcher;
        let mut job = self.builder.finish(argv, setting)?;
        job.env.insert("SKILL_REQUEST".into(), request);
        // Its directory is new, so a job that a killed command left is of no use.
        job.inputs = Some(Digest::of([Uuid::new_v4()]));
        let outcome = launcher.runner.run(&job).await?;
        let reply = Reply {
            work: job.log.with_file_name(WORK),
            role: self.role,
        };
        match outcome.end {
            End::Exited(0) => Ok(reply),
            End::Exited(code) => {
                Err(reply
                    .fault(log::last_line(&job.log).unwrap_or(format!("it exited with {code}"))))
            }
            End::OutOfMemory => Err(reply.fault("it was killed for lack of memory")),
            End::TimedOut | End::Cancelled => Err(Error::Cancelled),
            End::CouldNotStart(reason) => Err(Error::Start {
                program: format!("the {}", self.role),
                reason,
            }),
        }
    }
}

impl Reply {
    pub fn fault(&self, reason: impl Into<String>) -> Error {
        Error::Helper {
            helper: self.role,
            reason: reason.into(),
            log: self.work.with_file_name(LOG),
        }
    }

    pub fn text(&self) -> Result<String> {
        let bytes = untrusted::read(&self.work, REPLY, LARGEST_REPLY)
            .map_err(|error| self.fault(error.to_string()))?;
        let bytes = bytes.ok_or_else(|| self.fault("it wrote nothing to --out"))?;
        let text = written::decode(&bytes).map_err(|error| self.invalid(&error.to_string()))?;
        Ok(written::unix(&text))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let text = self.text()?;
        serde_json::from_str(&text).map_err(|error| {
            let line = text.lines().nth(error.line().saturating_sub(1));
            let rest = line.and_then(|line| line.get(error.column().saturating_sub(1)..));
            // Python's `json` writes these without a word.
            let is_there = |word: &&str| rest.is_some_and(|rest| rest.starts_with(word));
            let cause = (["NaN", "Infinity"].into_iter().find(is_there))
                .map(|word| format!("JSON has no {word}; "));
            self.invalid(&format!("{}{error}", cause.unwrap_or_default()))
        })
    }

    fn invalid(&self, reason: &str) -> Error {
        let reason = crate::text::one_line(reason, 300);
        self.fault(format!("its reply is not valid: {reason}"))
    }
}

/// The file of this name that a job left, unless it is empty, a link or something else.
pub fn product(work: &Path, name: &str) -> Option<PathBuf> {
    let file = untrusted::open(work, name).ok()??;
    (file.metadata().ok()?.len() > 0).then(|| work.join(name))
}
