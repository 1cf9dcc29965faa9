//! What a job's container holds besides its image, whichever backend makes it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use secrecy::ExposeSecret;

use super::error::{Error, Result};
use super::job_dir::Dir;
use super::{Access, Job, Mount, Network, Source, gpus, secrets, site};
use crate::files::paths;
use crate::hardware::{self, VISIBLE_GPUS};

/// A job's capabilities: enough for root to work in a user's directories. Without CHOWN, what it
/// writes stays the user's.
pub(super) const CAPABILITIES: [&str; 2] = ["DAC_OVERRIDE", "FOWNER"];

const WRAPPER: &str = "/.job/wrapper.sh";
const LOG: &str = "/.job/log";
const STATUS: &str = "/.job/status";
const STDIN: &str = "/.job/stdin";
pub(super) const SECRETS: &str = "/.job/secrets";
const BUNDLE: &str = "/.job/ca-bundle.crt";
const PIPE: &str = "/tmp/.job-output";

/// The job's mounts and variables, with those that the runner adds.
pub(super) struct Contents {
    pub mounts: Vec<Mount>,
    pub env: BTreeMap<String, String>,
}

impl Contents {
    /// `secrets` is the file of `export` lines that the wrapper reads.
    pub fn of(job: &Job, dir: &Dir, secrets: &Path) -> Self {
        let (mut mounts, mut env) = (job.mounts.clone(), BTreeMap::new());
        mounts.extend(inner_file_systems(&job.mounts, &hardware::mount_points()));
        // Single files, so that the job cannot put links in their place.
        mounts.extend([
            Mount::path(dir.wrapper(), WRAPPER, Access::ReadOnly),
            Mount::path(&job.log, LOG, Access::ReadWrite),
            Mount::path(dir.status_file(), STATUS, Access::ReadWrite),
            Mount::path(secrets, SECRETS, Access::ReadOnly),
        ]);
        if let Some(stdin) = &job.stdin {
            mounts.push(Mount::path(stdin, STDIN, Access::ReadOnly));
        }
        if let Some(bundle) = site::ca_bundle().filter(|_| job.network != Network::None) {
            mounts.push(Mount::path(bundle, BUNDLE, Access::ReadOnly));
            env.extend(site::bundle_variables(BUNDLE));
        }
        let has_tmp = job.mounts.iter().any(|m| m.target == Path::new("/tmp"));
        if job.read_only_root && !has_tmp {
            mounts.push(Mount::new(Source::Empty, "/tmp", Access::ReadWrite));
        }
        if !job.gpus.is_empty() {
            env.insert(VISIBLE_GPUS.into(), gpus::visible(&job.gpus));
        }
        env.extend(job.env.clone());
        Self { mounts, env }
    }
}

/// A read-only mount for each of the host's mount `points` that lies in a read-only source, unless
/// another mount covers it. A bind brings such a file system along, and leaves it writable.
fn inner_file_systems(mounts: &[Mount], points: &[PathBuf]) -> Vec<Mount> {
    let mut found = Vec::new();
    for outer in mounts.iter().filter(|it| it.access == Access::ReadOnly) {
        let Source::Path(source) = &outer.source else {
            continue;
        };
        let source = paths::resolve_or_keep(source);
        for point in points.iter().filter(|it| **it != source) {
            let Ok(path) = point.strip_prefix(&source) else {
                continue;
            };
            let target = outer.target.join(path);
            let covers = |it: &Mount| {
                target.starts_with(&it.target) && !outer.target.starts_with(&it.target)
            };
            if point.exists() && !mounts.iter().any(covers) {
                found.push(Mount::path(point, target, Access::ReadOnly));
            }
        }
    }
    found
}

/// The words that go before the job's command, to run it under the wrapper.
pub(super) fn wrapper(job: &Job) -> [&'static str; 7] {
    let stdin = job.stdin.as_ref().map_or("/dev/null", |_| STDIN);
    ["/bin/sh", WRAPPER, LOG, STATUS, stdin, SECRETS, PIPE]
}

/// The `export` lines of the job's secrets, and of the proxies, which may hold passwords.
pub(super) fn secret_exports(job: &Job) -> Result<String> {
    let mut proxies = site::proxies();
    proxies.retain(|(name, _)| {
        job.network != Network::None && !job.env.keys().any(|own| own.eq_ignore_ascii_case(name))
    });
    let proxies = proxies.iter().map(|(name, value)| (&**name, &**value));
    let own = job.secrets.iter();
    let own = own.map(|(name, value)| (name.as_str(), value.expose_secret()));
    secrets::exports(proxies.chain(own))
}

/// The real path of a mount's source.
pub(super) fn existing(path: &Path) -> Result<PathBuf> {
    path.canonicalize()
        .map_err(|error| Error::Start(format!("cannot mount {}: {error}", path.display())))
}

/// What a job is told, and what is recorded, of a limit that it does not have.
pub(super) fn ignored_limit(kind: &str) -> String {
    format!("this host ignores the {kind} limit; `spack-agent doctor` says why")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_system_in_a_read_only_source_is_protected_unless_it_is_covered() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let mut points = ["sw", "sw/nfs", "sw/.ssh/keys", "sw2"]
            .map(|it| root.join(it))
            .to_vec();
        for point in &points {
            std::fs::create_dir_all(point).unwrap();
        }
        points.push(root.join("sw/unreachable"));
        let mounts = [
            Mount::path(&root, "/opt", Access::ReadWrite),
            Mount::path(root.join("sw"), "/opt/site", Access::ReadOnly),
            Mount::new(Source::Empty, "/opt/site/.ssh", Access::ReadWrite),
        ];
        let protected = Mount::path(root.join("sw/nfs"), "/opt/site/nfs", Access::ReadOnly);
        assert_eq!(inner_file_systems(&mounts, &points), [protected]);
    }
}
