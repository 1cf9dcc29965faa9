//! What the wrapper reports, and what that says about how a job ended.

use std::io::{BufReader, Read};

use serde::{Deserialize, Serialize};

use super::error::{Error, Result};
use super::job::{End, Job};
use crate::hardware::Bytes;

/// What a shell reports for a process that got SIGKILL.
pub(super) const KILLED: i32 = 137;

/// How the wrapper exits if it cannot write the log or the status.
const CANNOT_WRITE: i32 = 74;

/// Whose memory the wrapper's cgroup counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Accounting {
    /// Other processes' too.
    Shared,
    Own,
    /// The job's own, against a limit that took effect.
    Limited,
}

/// What the wrapper writes when a job ends. The job can write that file too, so it can fail a job
/// but never pass one.
#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) struct Status {
    pub exit: i32,
    oom_kills: i64,
    peak_memory: Option<u64>,
    fault: Option<Fault>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Fault {
    NoProgram,
    NoSetsid,
    Log,
}

impl Status {
    pub fn read(file: impl Read) -> Option<Self> {
        serde_json::from_reader(BufReader::new(file.take(1024))).ok()
    }

    pub fn lost_its_log(self) -> bool {
        matches!(self.fault, Some(Fault::Log))
    }

    pub fn peak(self, accounting: Accounting) -> Option<Bytes> {
        self.peak_memory
            .filter(|_| accounting != Accounting::Shared)
            .map(Bytes)
    }
}

pub(super) fn end(
    job: &Job,
    code: i32,
    status: Option<Status>,
    accounting: Accounting,
) -> Result<End> {
    let missing = |program: &str| {
        End::CouldNotStart(format!("`{program}` was not found, or is not executable"))
    };
    // Podman may forget an exit code over a reboot, so success takes both witnesses.
    let code = match status {
        None if code == 0 || code == CANNOT_WRITE => return Err(Error::Log(job.log.clone())),
        Some(status) if code == 0 => status.exit,
        _ => code,
    };
    Ok(match status {
        _ if code == 0 => End::Exited(0),
        None if code == KILLED && accounting == Accounting::Limited => End::OutOfMemory,
        None => End::Exited(code),
        Some(status) if status.oom_kills > 0 => End::OutOfMemory,
        Some(status) => match status.fault {
            None => End::Exited(code),
            Some(Fault::NoProgram) => missing(job.argv.first().map_or("", String::as_str)),
            Some(Fault::NoSetsid) => missing("setsid"),
            Some(Fault::Log) => return Err(Error::Log(job.log.clone())),
        },
    })
}
