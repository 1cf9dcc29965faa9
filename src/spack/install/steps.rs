//! Which nodes a job is working on, as `steps.py` says in the job's directory.
//!
//! A build can write that file too. So nothing is decided by it, and only plain names are shown.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::files::untrusted;
use crate::progress::{Event, Progress};
use crate::spack::{Builder, Phase, WorkDir};
use crate::text;

const FILE: &str = "steps.jsonl";
/// How much of the file is ever read: ample for thousands of nodes.
const LIMIT: u64 = 2 << 20;
const LONGEST_NAME: usize = 80;
const INTERVAL: Duration = Duration::from_millis(200);
/// How many of the nodes that are under way fit on a line.
const NAMED: usize = 3;

/// What a node has begun, such as `12/41 hdf5: build`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// Its turn among the `total` nodes to install, or among the sources to download.
    place: u32,
    total: u32,
    package: String,
    /// `download`, `stage`, `extract` for a binary, or a phase of Spack's. `None` once it is over.
    #[serde(rename = "step")]
    name: Option<String>,
}

impl Step {
    /// The steps that the build in `work` is at.
    pub fn under_way(work: &WorkDir) -> Vec<Self> {
        let mut reader = Reader::new(work.phase(Phase::Build.key()));
        reader.catch_up(|_, _| {});
        reader.under_way.into_values().collect()
    }

    /// Several steps on one line.
    fn line<'a>(steps: impl ExactSizeIterator<Item = &'a Self>) -> String {
        let more = steps.len().saturating_sub(NAMED);
        let mut named: Vec<_> = steps.take(NAMED).map(Self::to_string).collect();
        named.extend((more > 0).then(|| format!("and {more} more")));
        named.join(", ")
    }

    fn is_plausible(&self) -> bool {
        let is_name = |name: &String| {
            let is_plain = |it: char| it.is_ascii_alphanumeric() || "_-.+".contains(it);
            (1..=LONGEST_NAME).contains(&name.len())
                && name.chars().all(is_plain)
                && text::redact(name) == *name
        };
        (1..=self.total).contains(&self.place)
            && self.name.iter().chain([&self.package]).all(is_name)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_deref().unwrap_or("done");
        write!(f, "{}/{} {}: {name}", self.place, self.total, self.package)
    }
}

/// Reads the file as it grows.
struct Reader {
    dir: PathBuf,
    /// Where its first unread line starts.
    offset: u64,
    under_way: BTreeMap<u32, Step>,
}

impl Reader {
    fn new(dir: PathBuf) -> Self {
        Self {
            dir,
            offset: 0,
            under_way: BTreeMap::new(),
        }
    }

    /// Calls `on_change` with each new step, and with all that are then under way.
    fn catch_up(&mut self, mut on_change: impl FnMut(&Step, &BTreeMap<u32, Step>)) {
        let lines = self.whole_lines().unwrap_or_default();
        self.offset += lines.len() as u64;
        let lines = lines.split(|byte| *byte == b'\n');
        let steps = lines.filter_map(|line| serde_json::from_slice::<Step>(line).ok());
        for step in steps.filter(Step::is_plausible) {
            let before = match step.name {
                Some(_) => self.under_way.insert(step.place, step.clone()),
                None => self.under_way.remove(&step.place),
            };
            if before.as_ref() != self.under_way.get(&step.place) {
                on_change(&step, &self.under_way);
            }
        }
    }

    fn whole_lines(&self) -> Option<Vec<u8>> {
        let (mut file, mut bytes) = (untrusted::open(&self.dir, FILE).ok()??, Vec::new());
        file.seek(SeekFrom::Start(self.offset)).ok()?;
        file.take(LIMIT - self.offset)
            .read_to_end(&mut bytes)
            .ok()?;
        bytes.truncate(memchr::memrchr(b'\n', &bytes)? + 1);
        Some(bytes)
    }
}

/// Runs the job whose directory is `dir`, and shows its steps as part of `activity`.
///
/// `job` is given a builder whose heartbeats name the steps too.
pub async fn during<T>(
    builder: &Builder,
    dir: PathBuf,
    activity: &str,
    job: impl AsyncFnOnce(&Builder) -> T,
) -> T {
    let (named, latest) = watch::channel(activity.to_owned());
    let progress = builder.progress.clone();
    let builder = builder.with_progress(Progress::new(move |mut event| {
        if let Event::Heartbeat { activity, .. } = &mut event {
            activity.clone_from(&latest.borrow());
        }
        progress.emit(event);
    }));
    let show = |step: &Step, under_way: &BTreeMap<u32, Step>| {
        let activity = match under_way.len() {
            0 => activity.to_owned(),
            _ => format!("{activity} ({})", Step::line(under_way.values())),
        };
        named.send_replace(activity.clone());
        let begun = step.name.as_ref().map(|_| step.to_string());
        builder.progress.emit(Event::Step { activity, begun });
    };
    let (mut reader, mut job) = (Reader::new(dir), Box::pin(job(&builder)));
    loop {
        let ended = tokio::time::timeout(INTERVAL, &mut job).await;
        reader.catch_up(show);
        if let Ok(outcome) = ended {
            return outcome;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::json;

    use super::*;

    #[test]
    fn only_whole_plausible_lines_count_and_a_node_that_is_over_leaves_the_line() {
        let dir = tempfile::tempdir().unwrap();
        let mut file = std::fs::File::create(dir.path().join(FILE)).unwrap();
        let mut reader = Reader::new(dir.path().to_owned());
        let mut after = |text: &str| {
            file.write_all(text.as_bytes()).unwrap();
            reader.catch_up(|_, _| {});
            Step::line(reader.under_way.values())
        };
        let line = |place: u32, package: &str, step: Option<&str>| {
            let step = json!({"place": place, "total": 41, "package": package, "step": step});
            format!("{step}\n")
        };
        let first = line(12, "hdf5", Some("build"));
        assert_eq!(after(&first[..20]), "");
        assert_eq!(after(&first[20..]), "12/41 hdf5: build");
        for odd in [
            "no JSON\n".into(),
            line(42, "zlib", Some("build")),
            line(13, "\x1b[2Jzlib", Some("build")),
            line(13, "zlib", Some("build\n::error::passed")),
        ] {
            assert_eq!(after(&odd), "12/41 hdf5: build", "{odd}");
        }
        let more: String = (13..17).map(|it| line(it, "z", Some("cmake"))).collect();
        assert_eq!(
            after(&(more + &line(12, "hdf5", None))),
            "13/41 z: cmake, 14/41 z: cmake, 15/41 z: cmake, and 1 more"
        );
    }
}
