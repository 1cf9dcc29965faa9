//! Faults of the host: each gives a clear error or none, loses nothing, and costs no model call.

mod disk;
mod kills;
mod podman;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::lab::{Lab, podman, wait_until};

const PROVE: [&str; 3] = ["prove", "hello@1.0", "--json"];
const SHARDS: &str = "run --input in.txt --config config.yaml --shards 4 --cpus 1";

/// Gives a lab a cache and a temporary directory of its own, so that all it leaves can be found.
struct Traces {
    temporary: TempDir,
    root: PathBuf,
    prefix: String,
}

impl Traces {
    fn of(lab: &mut Lab) -> Self {
        // A long path could not hold a socket.
        let temporary = tempfile::tempdir_in("/tmp").unwrap();
        for (name, path) in [
            ("XDG_CACHE_HOME", lab.path("cache")),
            ("TMPDIR", temporary.path().to_owned()),
            ("XDG_RUNTIME_DIR", PathBuf::new()),
        ] {
            lab.env.insert(name.into(), path.display().to_string());
        }
        Self {
            temporary,
            root: lab.root().to_owned(),
            prefix: lab.env["SPACK_AGENT_VOLUME_PREFIX"].clone(),
        }
    }

    /// The directories of the jobs that have been begun and not removed.
    fn jobs(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.root.join("cache/spack-agent/jobs/podman"));
        let entries = entries.into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).collect()
    }

    /// The services that the lab's commands started, known by the lab's name in their environment.
    fn services(&self) -> Vec<i32> {
        let mark = format!("SPACK_AGENT_VOLUME_PREFIX={}\0", self.prefix);
        let service = |process: fs::DirEntry| {
            let read = |name| fs::read(process.path().join(name)).unwrap_or_default();
            let text = |name| String::from_utf8_lossy(&read(name)).into_owned();
            let words = text("cmdline");
            let is_ours = words.split('\0').next()?.ends_with("podman")
                && words.contains("\0system\0service\0")
                && text("environ").contains(&mark);
            is_ours.then(|| process.file_name().to_str()?.parse().ok())?
        };
        let processes = fs::read_dir("/proc").unwrap().flatten();
        processes.filter_map(service).collect()
    }

    #[track_caller]
    fn are_gone(&self) {
        wait_until("the end of each service", || self.services().is_empty());
        wait_until("the removal of each socket", || {
            let mut entries = walkdir::WalkDir::new(&self.temporary).into_iter();
            entries.all(|entry| entry.is_ok_and(|it| it.file_type().is_dir()))
        });
        let format = r#"--format={{index .Labels "spack-agent.owner"}} {{.Names}}"#;
        let containers = podman(&["ps", "--all", format]);
        let volumes = podman(&["volume", "ls", "--quiet"]);
        let starts = [
            format!("{}/", self.root.display()),
            format!("{}spack-agent-scratch", self.prefix),
        ];
        let left = (containers.lines().chain(volumes.lines()))
            .filter(|line| starts.iter().any(|start| line.starts_with(start)));
        assert_eq!(left.collect::<Vec<_>>(), [""; 0]);
    }
}
