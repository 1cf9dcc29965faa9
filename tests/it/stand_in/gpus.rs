//! Two made-up GPUs: a driver library that lists them, and a CDI vendor that no one else has.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::lab::{SCRATCH, stdout_of};

/// Podman 4 reads no directory but this one and `/etc/cdi`. It is emptied at boot.
const SYSTEM_SPECS: &str = "/var/run/cdi";

pub struct Gpus {
    dir: TempDir,
    kind: String,
    spec: PathBuf,
    /// What a program needs in its environment to find them.
    pub env: BTreeMap<String, String>,
}

impl Gpus {
    /// The driver lists both, and Podman knows neither.
    pub fn new() -> Self {
        let dir = tempfile::tempdir_in(SCRATCH).unwrap();
        let place = dir.path().display().to_string();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/stand_in/nvml.c");
        let library = format!("{place}/libnvidia-ml.so.1");
        stdout_of(Command::new("cc").args(["-shared", "-fPIC", source, "-o", &library]));

        let vendor = format!("spack-agent-{}.test", uuid::Uuid::new_v4().simple());
        let kind = format!("{vendor}/gpu");
        let mut env = BTreeMap::from([
            ("LD_LIBRARY_PATH".to_owned(), place.clone()),
            ("SPACK_AGENT_CDI_KIND".to_owned(), kind.clone()),
            ("CUDA_VISIBLE_DEVICES".to_owned(), "0,1".to_owned()),
        ]);
        let specs = if nix::unistd::geteuid().is_root() {
            Path::new(SYSTEM_SPECS)
        } else {
            // This takes Podman 5.
            let settings = format!("{place}/containers.conf");
            fs::write(&settings, format!("engine.cdi_spec_dirs = [{place:?}]")).unwrap();
            env.insert("CONTAINERS_CONF_OVERRIDE".into(), settings);
            dir.path()
        };
        fs::create_dir_all(specs).unwrap();
        Self {
            spec: specs.join(format!("{vendor}.json")),
            dir,
            kind,
            env,
        }
    }

    /// Tells Podman of devices, each a name and the GPU that it leads to.
    ///
    /// A container that has GPU `N` has the file `/gpu/N`, and an `nvidia-smi` that lists it.
    pub fn install(&self, devices: &[(&str, u32)]) {
        let mount = |name: &str, text: &str, target: &str| {
            let path = self.dir.path().join(name);
            fs::write(&path, text).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
            json!({"hostPath": path, "containerPath": target, "options": ["ro", "bind"]})
        };
        let device = |(name, gpu): &(&str, u32)| {
            let uuid = format!("GPU-standin-{gpu}\n");
            let node = mount(&gpu.to_string(), &uuid, &format!("/gpu/{gpu}"));
            json!({"name": name, "containerEdits": {"mounts": [node]}})
        };
        let tool = mount("tool", "#!/bin/sh\ncat /gpu/*\n", "/usr/bin/nvidia-smi");
        let spec = json!({
            "cdiVersion": "0.5.0",
            "kind": self.kind,
            "devices": devices.iter().map(device).collect::<Vec<_>>(),
            "containerEdits": {"mounts": [tool]},
        });
        self.publish(&spec);
    }

    /// Adds the key that `nvidia-ctk` writes from 1.19.1 on, which only Podman 5.1 and later know.
    pub fn regenerate_with_a_new_toolkit(&self) {
        let mut spec: serde_json::Value =
            serde_json::from_slice(&fs::read(&self.spec).unwrap()).unwrap();
        spec["cdiVersion"] = "0.7.0".into();
        spec["containerEdits"]["additionalGids"] = json!([44]);
        self.publish(&spec);
    }

    fn publish(&self, spec: &serde_json::Value) {
        // Another test's Podman may be reading the directory.
        let partial = self.spec.with_extension("part");
        fs::write(&partial, spec.to_string()).unwrap();
        fs::rename(partial, &self.spec).unwrap();
    }
}

impl Drop for Gpus {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.spec);
    }
}
