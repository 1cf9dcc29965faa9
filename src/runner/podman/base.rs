//! The image that the others are built on: found, pulled, or made from Debian's packages.

use super::tether::{self, Tether};
use super::{Podman, step};
use crate::files;
use crate::runner::error::{Error, Result};
use crate::runner::{ImageId, Runner};

const LOCAL: &str = "localhost/spack-agent-base:trixie";
/// Debian's image, by a short name, so that the site's `registries.conf` says where it comes from.
const PUBLISHED: &str = "debian:trixie-slim";
const OFFLINE: &str = "SPACK_AGENT_OFFLINE forbids pulling it";

/// Where a base image comes from.
#[derive(Debug)]
pub(super) enum Base<'a> {
    Present(&'a str, ImageId),
    /// The user's choice, which nothing replaces.
    Pull(&'a str),
    PullOrMake,
    Make,
}

impl Podman {
    /// Where the base image would come from.
    pub(super) async fn base_source(&self) -> Result<Base<'_>> {
        self.source_of(self.customization.base.as_deref()).await
    }

    async fn source_of<'a>(&self, chosen: Option<&'a str>) -> Result<Base<'a>> {
        for name in chosen.map_or(vec![LOCAL, PUBLISHED], |name| vec![name]) {
            if let Some(id) = self.image_id(name).await? {
                return Ok(Base::Present(name, id));
            }
        }
        plan(chosen, files::offline(), can_make())
    }

    /// The image that the user has `chosen`, or else Debian.
    pub async fn base(&self, chosen: Option<&str>, runner: &Runner) -> Result<ImageId> {
        self.obtain(self.source_of(chosen).await?, runner).await
    }

    async fn obtain(&self, source: Base<'_>, runner: &Runner) -> Result<ImageId> {
        tracing::debug!(?source, "getting a base image");
        let name = match source {
            Base::Present(_, id) => return Ok(id),
            Base::Pull(name) => pull(name, runner).await?,
            Base::Make => make(runner).await?,
            Base::PullOrMake => match pull(PUBLISHED, runner).await {
                Err(Error::Tool { .. }) if can_make() => make(runner).await?,
                Err(error @ Error::Tool { .. }) => return Err(Error::NoBase(error.to_string())),
                pulled => pulled?,
            },
        };
        let id = self.image_id(name).await?;
        id.ok_or_else(|| Error::ImageGone(name.to_owned()))
    }
}

/// How to get a base image that is not on this host.
fn plan(chosen: Option<&str>, offline: bool, can_make: bool) -> Result<Base<'_>> {
    let missing = |image: &str, reason| Error::BaseMissing {
        image: image.to_owned(),
        reason,
    };
    match chosen {
        Some(name) if name.starts_with("localhost/") => {
            Err(missing(name, "a local name cannot be pulled"))
        }
        Some(name) if offline => Err(missing(name, OFFLINE)),
        Some(name) => Ok(Base::Pull(name)),
        None if !offline => Ok(Base::PullOrMake),
        None if can_make => Ok(Base::Make),
        None => Err(Error::NoBase(OFFLINE.into())),
    }
}

fn can_make() -> bool {
    which::which("mmdebstrap").is_ok()
}

async fn pull<'a>(name: &'a str, runner: &Runner) -> Result<&'a str> {
    let mut tether = Tether::new(tether::private_dir()?);
    tether.command.args(["podman", "pull", "--", name]);
    step::run(tether, "pull", name, runner).await?;
    Ok(name)
}

async fn make(runner: &Runner) -> Result<&'static str> {
    // The archive is too large for a runtime directory, which is kept in memory.
    let parent = runner.shared.settings.cache.join("images");
    files::create_dir(&parent)?;
    let mut tether = Tether::new(tether::private_dir_in(&parent)?);
    let script = r#"mmdebstrap --variant=minbase trixie base.tar && podman import base.tar "$0""#;
    tether.command.args(["/bin/sh", "-c", script, LOCAL]);
    step::run(tether, "make", LOCAL, runner).await?;
    Ok(LOCAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_pulled_offline_or_by_a_local_name() {
        let refused = |plan| matches!(plan, Err(Error::BaseMissing { .. }));
        assert!(refused(plan(Some("localhost/mine"), false, true)));
        assert!(refused(plan(Some("site/debian"), true, true)));
        assert!(matches!(
            plan(Some("a/b"), false, true),
            Ok(Base::Pull("a/b"))
        ));
        assert!(matches!(plan(None, false, false), Ok(Base::PullOrMake)));
        assert!(matches!(plan(None, true, true), Ok(Base::Make)));
        assert!(matches!(plan(None, true, false), Err(Error::NoBase(_))));
    }
}
