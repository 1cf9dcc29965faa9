//! Podman's named volumes.

use podman_api::models;
use podman_api::opts::{ContainerListFilter, VolumeCreateOpts, VolumeListOpts};

use super::spec::OWNER_LABEL;
use super::{ApiError, Podman, api};
use crate::runner::error::{Error, Result};
use crate::runner::{Toolchain, Volume, volume};

/// The label whose value is the prefix that a volume was made under.
const LABEL: &str = "spack-agent.volume-prefix";

impl Podman {
    pub async fn volume(&self, name: &str, owner: Option<&str>) -> Result<Volume> {
        if let Some(volume) = self.find_volume(name).await? {
            return Ok(volume);
        }
        let mut labels = vec![(LABEL, volume::prefix())];
        labels.extend(owner.map(|owner| (OWNER_LABEL, owner.to_owned())));
        let options = VolumeCreateOpts::builder().name(name).labels(labels);
        let (options, volumes) = (options.build(), self.libpod.volumes());
        let created = api::send_once("create volume", name, volumes.create(&options)).await;
        // A failure is none if another process has just made it.
        match (self.find_volume(name).await?, created) {
            (Some(volume), _) => Ok(volume),
            (None, Ok(_)) => Err(Error::VolumeGone(name.to_owned())),
            (None, Err(error)) => Err(self.cannot("create a volume")(error)),
        }
    }

    pub async fn volumes(&self) -> Result<Vec<Volume>> {
        let prefix = volume::prefix();
        let mut all = self.all_volumes().await?;
        all.retain(|it| is_ours(&it.name, it.labels.get(LABEL).map(String::as_str), &prefix));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all.into_iter().map(describe).collect())
    }

    pub async fn scratch_volumes(&self) -> Result<Vec<(String, Volume)>> {
        let owned =
            |mut one: models::Volume| Some((one.labels.remove(OWNER_LABEL)?, describe(one)));
        let all = self.all_volumes().await?;
        Ok(all.into_iter().filter_map(owned).collect())
    }

    pub async fn remove_volume(&self, name: &str) -> Result<()> {
        if self.find_volume(name).await?.is_none() {
            return Ok(());
        }
        let volume = self.libpod.volumes().get(name);
        // Once it has gone, Podman would take the name for the start of another's.
        match api::send_once("remove volume", name, volume.delete()).await {
            Err(error) if error.is_not_found() => Ok(()),
            Err(error) if error.status() == Some(409) => {
                let users = || Some(ContainerListFilter::Volume(name.to_owned()));
                let users = self.containers(users).await?.into_iter();
                let names: Vec<_> = users.filter_map(|user| user.names).flatten().collect();
                Err(Error::VolumeInUse {
                    volume: name.to_owned(),
                    user: format!("container {}", names.join(", ")),
                })
            }
            removed => removed.map_err(self.cannot("remove a volume")),
        }
    }

    /// The volume of exactly this name. Asked for one volume, Podman would settle for any whose
    /// name starts the same way.
    pub(super) async fn find_volume(&self, name: &str) -> Result<Option<Volume>> {
        let mut all = self.all_volumes().await?.into_iter();
        Ok(all.find(|volume| volume.name == name).map(describe))
    }

    async fn all_volumes(&self) -> Result<Vec<models::Volume>> {
        let (options, volumes) = (VolumeListOpts::default(), self.libpod.volumes());
        let listed = api::send("list volumes", "", || volumes.list(&options)).await;
        listed.map_err(self.cannot("list volumes"))
    }
}

fn describe(volume: models::Volume) -> Volume {
    Volume {
        name: volume.name,
        dir: volume.mountpoint.into(),
    }
}

/// Whether a volume is ours under this prefix. Without the label, its name must be one of ours in
/// full, since `cache prune` would remove a copy that the user made and named after it.
fn is_ours(name: &str, label: Option<&str>, prefix: &str) -> bool {
    if let Some(made_under) = label {
        return made_under == prefix;
    }
    let stores = Toolchain::all().iter().map(|it| format!("store-{it}"));
    let mut kinds = stores.chain(["downloads".into()]);
    kinds.any(|kind| name == format!("{prefix}spack-agent-{kind}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_sees_only_its_own_volumes() {
        assert!(is_ours("my-downloads", Some(""), ""));
        assert!(is_ours("spack-agent-store-gcc", None, ""));
        assert!(is_ours("ci-spack-agent-downloads", None, "ci-"));
        assert!(!is_ours("spack-agent-store-gcc", Some(""), "spack-"));
        assert!(!is_ours("ci-spack-agent-downloads", Some("ci-"), ""));
        assert!(!is_ours("spack-agent-notes", None, ""));
        assert!(!is_ours("spack-agent-store-gcc-backup", None, ""));
        assert!(is_ours("spack-agent-store-removed", Some(""), ""));
    }
}
