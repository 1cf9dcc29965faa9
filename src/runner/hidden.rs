//! Keeps a job from seeing some files of its mounts. On the host that takes a mount namespace.

use std::env;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use super::error::Result;
use super::{Job, Source};
use crate::files::At;
use crate::text;

/// What a job reads in a hidden file. To git, YAML, Python and a shell it is a comment.
const NOTE: &str = "# spack-agent hides this file: git ignores it, or it holds a secret.\n";

/// Writes the file that covers hidden ones.
pub(super) fn note(dir: &Path) -> Result<PathBuf> {
    let path = dir.join("hidden");
    if !path.exists() {
        fs::write(&path, NOTE).at("write", &path)?;
    }
    Ok(path)
}

/// The words that go before a host job's command to hide its files, or else a warning.
///
/// `dir` is the job's own.
pub(super) async fn launcher(
    job: &Job,
    dir: &Path,
) -> Result<std::result::Result<Vec<PathBuf>, String>> {
    let hidden = paths_on_host(job, dir);
    if hidden.is_empty() {
        return Ok(Ok(Vec::new()));
    }
    let (script, listing) = (dir.join("hide.py"), dir.join("hidden-paths"));
    let names: Vec<_> = hidden.iter().map(|it| it.as_os_str().as_bytes()).collect();
    fs::write(&script, include_str!("hide.py")).at("write", &script)?;
    fs::write(&listing, names.join(&0)).at("write", &listing)?;
    let python = job.env.get("SPACK_AGENT_PYTHON");
    let python = python.map_or("python3", String::as_str);
    let words = vec![python.into(), "-I".into(), script, listing, note(dir)?];

    let mut trial = Command::new(python);
    let trial = trial.args(&words[1..]).arg("true").stdin(Stdio::null());
    let reason = match trial.output().await {
        Ok(output) if output.status.success() => return Ok(Ok(words)),
        Ok(output) => text::one_line(&String::from_utf8_lossy(&output.stderr), 200),
        Err(error) => format!("{python}: {error}"),
    };
    Ok(Err(format!(
        "this host gives a job no mount namespace ({reason}), so the {} can read {} and \
         the other files that git ignores",
        job.activity,
        text::plain(&hidden[0].to_string_lossy()),
    )))
}

/// The hidden paths, less those that hold what the job runs with, as a virtual environment does.
fn paths_on_host<'a>(job: &'a Job, dir: &Path) -> Vec<&'a Path> {
    let (mut hidden, mut needed) = (Vec::new(), vec![dir.to_owned(), job.workdir.clone()]);
    for mount in &job.mounts {
        match &mount.source {
            Source::Hidden(path) => hidden.push(path.as_path()),
            Source::Empty => {}
            Source::Path(_) | Source::Volume(_) => needed.push(mount.host_path()),
        }
    }
    let search = job.env.get("PATH").map(Into::into).or(env::var_os("PATH"));
    needed.extend(env::split_paths(&search.unwrap_or_default()));
    let words = job.argv.iter().chain(job.env.get("SPACK_AGENT_PYTHON"));
    needed.extend(words.map(|word| job.workdir.join(word)));
    let resolved: Vec<_> = needed.iter().flat_map(fs::canonicalize).collect();
    needed.extend(resolved);
    hidden.retain(|path| !needed.iter().any(|it| it.starts_with(path)));
    hidden
}
