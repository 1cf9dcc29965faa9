//! Containers: start one for a job, list them, wait for one, remove one.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bollard::errors::Error as CompatError;
use bollard::models::HostConfig;
use bollard::query_parameters::RemoveContainerOptionsBuilder;
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use nix::sys::signal::Signal;
use podman_api::models::ListContainer;
use podman_api::opts::{ContainerListFilter, ContainerListOpts};
use tokio::time::sleep;

use super::spec::{self, Controllers, Spec};
use super::{ApiError, Podman, api, readback, tether, volume_lock, workarounds};
use crate::runner::error::{Error, Result};
use crate::runner::job_dir::{Dir, Record};
use crate::runner::process::Process;
use crate::runner::status::Accounting;
use crate::runner::{Job, JobInfo, Network};

const QUICK_LOOKS: u32 = 10;
const LOOK_PAUSE: Duration = Duration::from_millis(5);

impl Podman {
    pub async fn start(&self, job: &Job, dir: &Dir, record: &mut Record) -> Result<JobInfo> {
        self.check_service()?;
        let name = spec::container_name(&record.owner, &job.name);
        dir.announce(&record.owner, &name)?;
        let controllers = self.controllers().await?;
        // Mounts keep what they need of this directory, so the secrets have no name for long.
        let scratch = tether::private_dir_in(self.private_dir())?;
        let spec = Spec::new(job, &record.owner, dir, scratch.path(), controllers)?;
        let mut network = match &job.network {
            Network::Default if self.needs_slirp() => Network::Slirp4netns,
            asked => asked.clone(),
        };
        let id = loop {
            let id = self.create(job, &name, &spec, &network).await?;
            let Err(error) = self.launch(&id, job, dir, record, controllers).await else {
                break id;
            };
            self.remove_container(&id).await?;
            match error {
                Error::Start(why) if why.contains("slirp4netns") => {
                    return Err(Error::NoNetwork(why));
                }
                Error::Start(why)
                    if network == Network::Default && workarounds::blames_network(&why) =>
                {
                    if self.release().await? >= workarounds::WITHOUT_SLIRP {
                        return Err(Error::NoNetwork(why));
                    }
                    tracing::debug!(%why, "the default network failed; trying slirp4netns");
                    network = Network::Slirp4netns;
                }
                other => return Err(other),
            }
        };
        self.needs_slirp
            .fetch_or(network != job.network, Ordering::Relaxed);
        let listed = self.find(&id).await?;
        listed
            .and_then(|container| self.describe(container))
            .ok_or_else(|| Error::JobGone(job.name.clone()))
    }

    pub(super) fn needs_slirp(&self) -> bool {
        self.needs_slirp.load(Ordering::Relaxed)
    }

    /// The cgroup controllers that jobs can use. Root has them all. An ordinary user has those that
    /// systemd delegates, and none on cgroup v1.
    pub(super) async fn controllers(&self) -> Result<Controllers> {
        let root = nix::unistd::geteuid().is_root();
        let host = if root {
            None
        } else {
            self.info().await?.host.as_ref()
        };
        let delegated = host.map(workarounds::delegated);
        let has = |name: &str| root || delegated.is_some_and(|all| all.iter().any(|c| c == name));
        Ok(Controllers {
            cpu: has("cpu"),
            memory: has("memory"),
            pids: has("pids"),
        })
    }

    async fn create(
        &self,
        job: &Job,
        name: &str,
        spec: &Spec<'_>,
        network: &Network,
    ) -> Result<String> {
        for volume in job.volumes() {
            // Podman would make an empty one without a word.
            if self.find_volume(&volume.name).await?.is_none() {
                return Err(Error::VolumeGone(volume.name.clone()));
            }
        }
        let _locks = volume_lock::take(job.volumes().map(|it| &*it.dir).collect()).await;
        let (request, containers) = (spec.request(network), self.libpod.containers());
        let create = || api::send_once("create container", name, containers.create(&request));
        let mut created = create().await;
        if (created.as_ref()).is_err_and(|error| error.reason().contains("already in use")) {
            // The service of a killed controller had begun it, so it was in no list.
            self.remove_container(name).await?;
            created = create().await;
        }
        match created {
            Ok(created) => Ok(created.id),
            Err(error) if error.status().is_none() => Err(self.cannot("create a container")(error)),
            Err(error) => match self.image_id(&job.image.0).await? {
                Some(_) if error.reason().contains("slirp4netns") => {
                    Err(Error::NoNetwork(error.reason()))
                }
                Some(_) => Err(Error::Start(error.reason())),
                None => Err(Error::ImageGone(format!("{:.12}", job.image.0))),
            },
        }
    }

    async fn launch(
        &self,
        id: &str,
        job: &Job,
        dir: &Dir,
        record: &mut Record,
        controllers: Controllers,
    ) -> Result<()> {
        let config = self.read_back(id, job).await?;
        record.warnings = readback::ignored_limits(job, &config);
        record.accounting = match config.memory {
            Some(1..) => Accounting::Limited,
            _ if controllers.memory => Accounting::Own,
            _ => Accounting::Shared,
        };
        record.started = Timestamp::now();
        dir.save(record)?;
        match api::send_once("start container", id, self.compat.start_container(id, None)).await {
            Err(error) if error.status().is_some() => Err(Error::Start(error.reason())),
            started => started.map_err(self.cannot("start a container")),
        }
    }

    /// The container's settings, if it is as isolated as the job asks.
    pub async fn read_back(&self, id: &str, job: &Job) -> Result<HostConfig> {
        let inspect = || self.compat.inspect_container(id, None);
        let container = api::send("inspect container", id, inspect).await;
        let container = container.map_err(self.cannot("inspect a container"))?;
        match readback::breach(job, &container) {
            Some(breach) => Err(Error::Isolation(breach)),
            None => Ok(container.host_config.unwrap_or_default()),
        }
    }

    pub async fn exit_code(&self, job: &JobInfo) -> Result<i32> {
        // Podman's own wait queues behind its clean-up, which takes longer than a short job.
        for _ in 0..QUICK_LOOKS {
            if let Some(container) = self.find(&job.id).await?
                && matches!(container.state.as_deref(), Some("stopped" | "exited"))
                && let Some(code) = container.exit_code
            {
                return Ok(code);
            }
            sleep(LOOK_PAUSE).await;
        }
        let mut answers = self.compat.wait_container(&job.id, None);
        let answer = answers.next().map(Option::transpose);
        let code = match api::send_once("wait for container", &job.id, answer).await {
            Ok(Some(response)) => response.status_code,
            Err(CompatError::DockerContainerWaitError { code, .. }) => code,
            Err(error) if error.is_not_found() => {
                job.dir.remove()?;
                return Err(Error::JobGone(job.name.clone()));
            }
            Err(error) => return Err(self.cannot("wait for a container")(error)),
            Ok(None) => return Err(Error::ServiceGone),
        };
        Ok(i32::try_from(code).unwrap_or(-1))
    }

    pub async fn jobs(&self) -> Result<Vec<JobInfo>> {
        let ours = || Some(ContainerListFilter::LabelKey(spec::OWNER_LABEL.into()));
        let containers = self.containers(ours).await?.into_iter();
        Ok(containers.filter_map(|one| self.describe(one)).collect())
    }

    async fn find(&self, id: &str) -> Result<Option<ListContainer>> {
        let filter = || Some(ContainerListFilter::Id(id.into()));
        Ok(self.containers(filter).await?.pop())
    }

    pub(super) async fn containers(
        &self,
        filter: impl Fn() -> Option<ContainerListFilter>,
    ) -> Result<Vec<ListContainer>> {
        let options = ContainerListOpts::builder().all(true).filter(filter());
        let (options, containers) = (options.build(), self.libpod.containers());
        let listed = api::send("list containers", "", || containers.list(&options)).await;
        listed.map_err(self.cannot("list containers"))
    }

    fn describe(&self, container: ListContainer) -> Option<JobInfo> {
        let mut labels = container.labels?;
        let state = container.state.unwrap_or_default();
        let running = matches!(state.as_str(), "running" | "paused" | "stopping");
        let pid = container.pid.filter(|_| running);
        Some(JobInfo {
            id: container.id?,
            owner: labels.remove(spec::OWNER_LABEL)?,
            name: labels.remove(spec::NAME_LABEL)?,
            running,
            dir: Dir::at(&self.jobs, labels.get(spec::DIR_LABEL)?.parse().ok()?),
            labels: labels
                .into_iter()
                .filter_map(|(key, value)| {
                    Some((key.strip_prefix(spec::LABEL_PREFIX)?.to_owned(), value))
                })
                .collect(),
            process: pid.and_then(|pid| Process::with_id(pid.try_into().ok()?)),
        })
    }

    pub async fn remove(&self, job: &JobInfo) -> Result<()> {
        // This ends the whole container at once, and needs no service.
        if let Some(init) = job.process {
            init.signal(Signal::SIGKILL);
        }
        self.remove_container(&job.id).await
    }

    /// Removes what no list shows: containers that were half made, and directories that have none.
    pub async fn remove_remains(&self, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        for dir in Dir::all(&self.jobs) {
            if let Some((owner, container)) = dir.announced()
                && is_chosen(&owner)
            {
                self.remove_container(&container).await?;
                dir.remove()?;
            }
        }
        Ok(())
    }

    async fn remove_container(&self, id: &str) -> Result<()> {
        let options = RemoveContainerOptionsBuilder::new().force(true).build();
        let remove = || self.compat.remove_container(id, Some(options.clone()));
        match api::send("remove container", id, remove).await {
            Err(error) if error.is_not_found() => Ok(()),
            removed => removed.map_err(self.cannot("remove a container")),
        }
    }
}
