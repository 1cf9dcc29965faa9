//! What a job's container holds besides its image, whichever backend makes it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use secrecy::ExposeSecret;

use super::error::{Error, Result};
use super::job_dir::Dir;
use super::{Access, Job, Mount, Network, Source, gpus, secrets, site};
use crate::hardware::VISIBLE_GPUS;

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
