//! A lab's Podman volumes, and what else it has in the shared cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Lab, is_quick, podman, shared_cache};

/// The directory in which Podman keeps each volume under its name.
static VOLUMES: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    if is_quick() {
        return None;
    }
    let mut info = Command::new("podman");
    let info = info
        .args(["info", "--format={{.Store.VolumePath}}"])
        .output();
    let info = info.ok().filter(|it| it.status.success())?;
    Some(String::from_utf8_lossy(&info.stdout).trim().into())
});

impl Lab {
    pub fn volume(&self, name: &str) -> String {
        format!("{}spack-agent-{name}", self.prefix_of_volumes())
    }

    /// Where the gcc store's files are.
    pub fn store(&self) -> PathBuf {
        self.volume_dir("store-gcc")
    }

    pub fn volume_dir(&self, name: &str) -> PathBuf {
        let name = self.volume(name);
        let dir = podman(&["volume", "inspect", "--format={{.Mountpoint}}", &name]);
        dir.trim().into()
    }

    /// Makes an empty volume as the program would, and gives its directory.
    pub(super) fn create_volume(&self, name: &str) -> PathBuf {
        let label = format!(
            "--label=spack-agent.volume-prefix={}",
            self.prefix_of_volumes()
        );
        podman(&["volume", "create", &label, &self.volume(name)]);
        let volumes = VOLUMES.as_ref().unwrap();
        volumes.join(self.volume(name)).join("_data")
    }

    /// Never panics, since a failed test may be unwinding.
    pub(super) fn remove_volumes(&self) {
        let volumes = VOLUMES.iter().flat_map(|dir| self.own_entries(dir));
        let names: Vec<_> = volumes.map(|entry| entry.file_name()).collect();
        if !names.is_empty() {
            let mut remove = Command::new("podman");
            let _ = remove
                .args(["volume", "rm", "--force"])
                .args(names)
                .output();
        }
        // The host backend's volumes, and the ledgers of all stores.
        let cache = shared_cache().join("spack-agent");
        for dir in [cache.join("records"), cache] {
            for entry in self.own_entries(&dir) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    fn own_entries(&self, dir: &Path) -> Vec<fs::DirEntry> {
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        let prefix = self.prefix_of_volumes();
        let is_own = |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with(prefix);
        entries.filter(is_own).collect()
    }

    fn prefix_of_volumes(&self) -> &str {
        &self.env["SPACK_AGENT_VOLUME_PREFIX"]
    }
}
