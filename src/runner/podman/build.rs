//! Builds an image and its parents.

use std::fs;
use std::path::Path;

use super::tether::{self, Tether};
use super::{Podman, findings, site, step, workarounds};
use crate::files::{self, At, Lock, LockMode};
use crate::runner::error::{Error, Result};
use crate::runner::image::{Definition, Parent};
use crate::runner::{ImageId, Runner, build_scripts, secrets};

impl Podman {
    /// The id of the image that has this definition, which is built if need be.
    pub async fn image(&self, definition: &Definition, runner: &Runner) -> Result<ImageId> {
        let name = definition.exact_name();
        if let Some(id) = self.current(definition).await? {
            tracing::debug!(
                name,
                "reusing an image, since its definition has not changed"
            );
            return Ok(id);
        }
        tracing::debug!(name, "building an image, since none has this definition");
        // A child's lock is always taken before its parent's, so there is no deadlock.
        let _lock = self.lock(&definition.name, runner).await?;
        if self.current(definition).await?.is_none() {
            self.build(definition, &name, runner).await?;
        }
        self.image_id(&name).await?.ok_or(Error::ImageGone(name))
    }

    /// Waits for the lock on an image's name. It is kept with Podman's storage, since processes
    /// that share that need not share a cache directory.
    pub(super) async fn lock(&self, image: &str, runner: &Runner) -> Result<Lock> {
        let store = self.info().await?.store.as_ref();
        let dir = match store.and_then(|store| store.run_root.as_ref()) {
            Some(run_root) => Path::new(run_root).join("spack-agent"),
            None => runner.shared.settings.cache.join("images"),
        };
        let path = dir.join(format!("{}.lock", step::file_stem(image)));
        let say = || (runner.progress).note(format!("waiting for another build of {image}"));
        let lock = Lock::wait(&path, LockMode::Exclusive, &runner.shared.cancel, say);
        lock.await?.ok_or(Error::Cancelled)
    }

    async fn build(
        &self,
        definition: &Definition,
        exact_name: &str,
        runner: &Runner,
    ) -> Result<()> {
        // Storage is easiest to change before there is anything in it.
        for finding in self.info().await?.store.iter().flat_map(findings::room) {
            if let Some(remedy) = finding.remedy {
                runner.warn_once(&format!("Podman's storage: {}; {remedy}", finding.detail));
            }
        }
        let names = [&definition.local_name(), exact_name];
        let mut options = Vec::from(names.map(|name| format!("--tag={name}")));
        for (argument, parent) in &definition.parents {
            let id = match parent {
                Parent::Debian => self.base(None, runner).await?,
                Parent::Chosen(name) => self.base(Some(name), runner).await?,
                Parent::Built(parent) => Box::pin(self.image(parent, runner)).await?,
            };
            options.push(format!("--build-arg={argument}={id}"));
        }
        let mut instructions = vec![definition.containerfile.clone()];
        let labels = self.labels(definition).await?.into_iter();
        instructions.extend(labels.map(|(name, value)| format!("LABEL {name}={value:?}")));
        self.build_file(&instructions.join("\n"), &definition.name, &options, runner)
            .await
    }

    pub async fn build_file(
        &self,
        containerfile: &str,
        name: &str,
        options: &[String],
        runner: &Runner,
    ) -> Result<()> {
        let ulimits = workarounds::ulimits().map(|(kind, n)| format!("--ulimit={kind}={n}:{n}"));
        let dir = tether::private_dir()?;
        let (context, site) = (dir.path().join("context"), dir.path().join("site"));
        files::write(&context.join("Containerfile"), containerfile)?;
        write_site(&site)?;
        build_scripts::write(&site)?;

        let mut tether = Tether::new(dir);
        tether
            .command
            .args(self.command)
            .args(["build", "--layers", "--force-rm", "--pull=never"])
            // The one network that works on every host, and reaches a proxy on its loopback.
            .args(["--network=host", "--security-opt=label=disable"])
            .arg(format!("--volume={}:/run/site:ro", site.display()))
            .args(ulimits)
            .args(options)
            .arg(context);
        step::run(tether, "build", name, runner).await
    }
}

/// Writes the CA bundle and the mirrors for a build to mount. Build arguments would stay in the
/// image's history, and a mirror's address may hold a password.
fn write_site(dir: &Path) -> Result<()> {
    files::create_dir(dir)?;
    let mut variables = site::mirrors();
    if let Some(bundle) = site::ca_bundle() {
        fs::copy(&bundle, dir.join("ca-bundle.crt")).at("copy", &bundle)?;
        variables.extend(site::bundle_variables("/run/site/ca-bundle.crt"));
    }
    let script = secrets::exports(variables.iter().map(|(name, value)| (&**name, &**value)))?;
    Ok(files::write(&dir.join("env"), script)?)
}
