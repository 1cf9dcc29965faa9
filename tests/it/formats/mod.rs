//! Stored files: those of the first release, those of a newer one, and another program's.

mod foreign;
mod newer;
mod samples;

use std::fs;
use std::path::Path;

use crate::lab::{FIXTURES, Finished, Lab, contents};

const RUN: &str = "run --skill toy --input workspaces/in.txt --shards 2 --backend host --json";
const CHECK: &str = "check --skill toy --backend host --json";
const RECORD: &str = "workspaces/runs/toy/reports/run_record.json";
/// Its `image.tar` is an empty archive, since a real image has hundreds of megabytes.
const BUNDLE: &str = "hello-gcc.bundle.tar";
const PROOF: &str = "hello-gcc.proof.json";

/// Puts a sample, a file or a directory, at `to`, with the paths and volumes that it would have
/// there.
fn restore(lab: &Lab, sample: &str, to: &str) {
    let from = Path::new(FIXTURES).join("formats/v1").join(sample);
    for (path, bytes) in contents(&from) {
        let below = path.strip_prefix(&from).unwrap();
        let path: std::path::PathBuf = lab.path(to).iter().chain(below).collect();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let bytes = match String::from_utf8(bytes) {
            // A proof has a checksum, and an archive or a database records lengths.
            Ok(text) if from.is_dir() && !text.contains('\0') => text
                .replace("/tmp/sample", lab.root().to_str().unwrap())
                .replace("spack_repo/lab", "spack_repo/builtin")
                .replace("sample-spack-agent-", &lab.volume(""))
                .into_bytes(),
            Ok(text) => text.into_bytes(),
            Err(binary) => binary.into_bytes(),
        };
        fs::write(path, bytes).unwrap();
    }
}

fn with_session() -> Lab {
    let lab = Lab::replayed("pass");
    restore(&lab, "session", ".spack-agent");
    lab
}

fn with_workspace() -> Lab {
    let lab = Lab::for_skills();
    restore(&lab, "workspace", "workspaces");
    lab
}

fn assistant(lab: &Lab, line: &str) -> Finished {
    lab.assistant(&line.split(' ').collect::<Vec<_>>())
}
