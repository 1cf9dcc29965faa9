//! Signs manifests, in a job that has the secret key and nothing that a recipe could have written.

use std::env;
use std::path::Path;

use crate::files::{self, untrusted};
use crate::runner::{Access, End, Job, Mount};
use crate::spack::phase::last_line;
use crate::spack::{Builder, Error, Result, WorkDir};
use crate::text;

const JOB: &str = "sign";
const KEY: &str = "/run/signing-key";
const PASSPHRASE: &str = "SPACK_AGENT_KEY_PASSPHRASE";
const LARGEST: u64 = 4 << 20;

pub struct Signed {
    pub fingerprint: String,
    pub public_key: Vec<u8>,
    /// In the order in which they were given.
    pub texts: Vec<Vec<u8>>,
}

/// Signs at least one text with the one key in a file.
pub async fn sign(
    builder: &Builder,
    work: &WorkDir,
    key: &Path,
    texts: &[String],
) -> Result<Signed> {
    let (dir, state) = (work.phase(JOB), work.state(JOB));
    work.clear(JOB)?;
    for (number, text) in texts.iter().enumerate() {
        files::write(&dir.join(format!("unsigned/{number}")), text)?;
    }
    let passphrase = env::var(PASSPHRASE)
        .ok()
        .map(|it| (PASSPHRASE.to_owned(), it.into()));
    let job = Job {
        argv: ["bash", "-c", include_str!("sign.sh"), JOB, KEY]
            .map(String::from)
            .into(),
        workdir: state.target.clone(),
        mounts: vec![state, Mount::path(key, KEY, Access::ReadOnly)],
        secrets: passphrase.into_iter().collect(),
        read_only_root: true,
        ..Job::new(
            JOB,
            work.job_name(JOB),
            builder.image.clone(),
            work.log(JOB),
        )
    };
    let outcome = builder.run_once(&job).await;
    builder.remove_jobs(work).await?;
    let unsigned = |reason: &str| Error::Unsigned {
        key: key.to_owned(),
        reason: text::redact(&text::plain(reason)),
    };
    if outcome?.end != End::Exited(0) {
        return Err(unsigned(&last_line(&job)?));
    }
    let read = |name: &str| {
        untrusted::read(&dir, name, LARGEST)?.ok_or_else(|| unsigned("gpg left nothing"))
    };
    let fingerprint = read("fingerprint")?
        .into_iter()
        .filter(u8::is_ascii_hexdigit);
    Ok(Signed {
        fingerprint: fingerprint.map(char::from).collect(),
        public_key: read("public.asc")?,
        texts: (0..texts.len())
            .map(|it| read(&format!("signed/{it}")))
            .collect::<Result<_>>()?,
    })
}
