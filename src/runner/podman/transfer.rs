//! Carries an image to another host, as a file.

use std::fs::File;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::tether::{self, Tether};
use super::{Podman, step};
use crate::files::{At, Digest};
use crate::runner::error::{Error, Result};
use crate::runner::{ImageId, Runner, saved};

impl Podman {
    pub async fn save(&self, id: &ImageId, file: &Path, runner: &Runner) -> Result<()> {
        File::create(file).at("create", file)?;
        let arguments = ["save", "--quiet", "--output=image.tar", &id.0];
        let name = format!("{:.12}", id.0);
        step::run(self.beside(file, &arguments)?, "save", &name, runner).await
    }

    pub async fn load(&self, id: Digest, file: &Path, runner: &Runner) -> Result<ImageId> {
        saved::check(file, id)?;
        // `podman load` would also try formats whose names have not been checked.
        let arguments = ["pull", "--quiet", "docker-archive:image.tar"];
        step::run(self.beside(file, &arguments)?, "load", &id.short(), runner).await?;
        let loaded = self.image_id(&id.to_string()).await?;
        loaded.ok_or_else(|| Error::ImageRefused(format!("it is not image {}", id.short())))
    }

    /// Loads an image unless it is here. Of several processes that want the same image, one loads
    /// it and the others wait.
    pub async fn load_once(&self, id: Digest, file: &Path, runner: &Runner) -> Result<()> {
        if self.image_id(&id.to_string()).await?.is_none() {
            let _lock = self.lock(&id.short(), runner).await?;
            if self.image_id(&id.to_string()).await?.is_none() {
                self.load(id, file, runner).await?;
            }
        }
        Ok(())
    }

    /// A command that finds `file` as `image.tar`, since Podman cuts a path at its first colon.
    fn beside(&self, file: &Path, arguments: &[&str]) -> Result<Tether> {
        let dir = tether::private_dir()?;
        let link = dir.path().join("image.tar");
        symlink(file, &link).at("create", &link)?;
        let mut tether = Tether::new(dir);
        tether.command.args(self.command).args(arguments);
        Ok(tether)
    }
}
