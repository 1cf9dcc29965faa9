//! The Podman backend, which talks to a private API service.
//!
//! Two clients share the socket, since each loses something: podman-api creates and lists, and
//! bollard starts, inspects, waits and removes. Builds use the command line, as only it takes
//! resource limits and mounts.

mod api;
mod base;
mod build;
mod command_line;
mod findings;
mod gpus;
mod images;
mod jobs;
mod readback;
mod service;
mod spec;
mod step;
mod transfer;
mod volume_lock;
mod volumes;
mod workarounds;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use podman_api::models::Info;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::error::{Error, Result};
use super::{Backend, Customization, Settings, site, tether};
use api::ApiError;
use service::Service;

/// The limit on one request. Removing a large build from a slow disk takes a while.
const REQUEST_SECONDS: u64 = 600;

pub(super) struct Podman {
    pub jobs: PathBuf,
    customization: Customization,
    service: Service,
    libpod: podman_api::Podman,
    compat: bollard::Docker,
    info: OnceCell<Info>,
    /// The command line, up to the subcommand.
    command: &'static [&'static str],
    /// Set once Podman's default network has failed and slirp4netns has worked.
    needs_slirp: AtomicBool,
}

impl Podman {
    pub async fn connect(settings: &Settings, cancel: &CancellationToken) -> Result<Self> {
        let podman = Self::serve(&["podman"], settings, cancel).await?;
        // Podman ignores a runtime that is named in a request, so this takes another service.
        if workarounds::may_need_runc()
            && let Some(host) = &podman.info().await?.host
            && workarounds::needs_runc(host)
        {
            tracing::debug!("crun refuses hybrid cgroups, so runc takes its place");
            return Self::serve(&["podman", "--runtime=runc"], settings, cancel).await;
        }
        Ok(podman)
    }

    async fn serve(
        command: &'static [&'static str],
        settings: &Settings,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let service = Service::start(command, cancel).await?;
        let socket = service.socket();
        let compat = bollard::Docker::connect_with_unix(
            &socket.to_string_lossy(),
            REQUEST_SECONDS,
            bollard::API_DEFAULT_VERSION,
        )
        .map_err(|error| Error::Podman {
            action: "be reached",
            reason: error.reason(),
        })?;
        Ok(Self {
            jobs: Backend::Podman.jobs_in(&settings.cache),
            customization: settings.images.clone(),
            service,
            libpod: podman_api::Podman::unix(socket),
            compat,
            info: OnceCell::new(),
            command,
            needs_slirp: AtomicBool::new(false),
        })
    }

    /// A directory that is private to this process, and is removed when the service stops.
    pub fn private_dir(&self) -> &Path {
        &self.service.dir
    }

    pub fn check_service(&self) -> Result<()> {
        if self.service.is_running() {
            Ok(())
        } else {
            Err(Error::ServiceGone)
        }
    }

    /// What `podman info` says. It is asked only when needed, since it takes up to a second.
    async fn info(&self) -> Result<&Info> {
        let ask = || api::send("info", "", || self.libpod.info());
        let info = self.info.get_or_try_init(ask).await;
        info.map_err(self.cannot("describe this host"))
    }

    fn cannot<E: ApiError>(&self, action: &'static str) -> impl Fn(E) -> Error {
        move |error| {
            if error.status().is_none() && !self.service.is_listening() {
                return Error::ServiceGone;
            }
            let reason = error.reason();
            Error::Podman { action, reason }
        }
    }
}
