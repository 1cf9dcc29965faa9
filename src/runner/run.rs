//! The life of one job, on any backend: adopt or start it, watch it, and say how it ended.

use std::fs::File;
use std::future::pending;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::error::{Error, Result};
use super::job_dir::{Dir, Record};
use super::mask::Mask;
use super::process::Process;
use super::tail::{self, Tail};
use super::{End, Engine, Job, JobInfo, Outcome, Runner, apptainer, disk, host, status};
use crate::files::{self, At};
use crate::text;

/// How long a job that someone is removing may still be listed after its processes have gone.
const REMOVAL_TIME: Duration = Duration::from_millis(500);

/// What the loss of Podman's service does to the wait for a job.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ServiceLoss {
    EndsTheWait,
    IsIgnored,
}

impl Runner {
    /// Runs a job to its end, or adopts the same job if this owner has started it already.
    ///
    /// A job that is cancelled, times out or cannot start is removed. Any other stays until the
    /// caller has saved its outcome and removes it.
    pub async fn run(&self, job: &Job) -> Result<Outcome> {
        self.run_until(job, ServiceLoss::EndsTheWait).await
    }

    /// [`run`](Self::run), for a job that needs this process and so could never be adopted.
    ///
    /// If Podman's service stops, the job is still waited for, and its exit status is its own word.
    pub async fn run_to_end(&self, job: &Job) -> Result<Outcome> {
        self.run_until(job, ServiceLoss::IsIgnored).await
    }

    async fn run_until(&self, job: &Job, loss: ServiceLoss) -> Result<Outcome> {
        let outcome = self.start_and_watch(job, loss).await;
        let result = outcome.as_ref().map(|it| (&it.end, it.wall_time));
        tracing::debug!(job = job.name, ?result, "job ended");
        outcome
    }

    async fn start_and_watch(&self, job: &Job, loss: ServiceLoss) -> Result<Outcome> {
        let (info, record) = match self.adopt_or_start(job).await {
            Ok(started) => started,
            Err(Error::Start(reason)) => return Ok(never_ran(End::CouldNotStart(reason))),
            Err(Error::Cancelled) => return Ok(never_ran(End::Cancelled)),
            Err(error) => return Err(error),
        };
        for warning in &record.warnings {
            self.warn_once(warning);
        }
        let mask = Mask::new(job.secrets.values());
        let mut tail = Tail::open(&job.log, &job.activity, &self.progress, mask.clone())?;
        let outcome = self.watch(job, &info, &record, &mut tail, loss).await;
        let shown = tail.finish(&self.shared.cancel).await;
        let masked = mask.file(&job.log).at("hide secrets in", &job.log);
        outcome.and_then(|outcome| shown.and(masked.map_err(Error::from)).map(|()| outcome))
    }

    /// Whether [`run`](Self::run) would adopt this job, and so keep its log.
    pub async fn can_adopt(&self, job: &Job) -> Result<bool> {
        let same_named = self.same_named(job).await?;
        Ok(same_named.iter().any(|info| adoptable(info, job).is_some()))
    }

    pub(super) async fn same_named(&self, job: &Job) -> Result<Vec<JobInfo>> {
        let mut jobs = self.own_jobs().await?;
        jobs.retain(|info| info.name == job.name);
        Ok(jobs)
    }

    pub(super) async fn adopt_or_start(&self, job: &Job) -> Result<(JobInfo, Record)> {
        log_description(job);
        for info in self.same_named(job).await? {
            let record = adoptable(&info, job);
            tracing::debug!(
                job = job.name,
                adopted = record.is_some(),
                "job was started before"
            );
            match record {
                Some(record) => return Ok((info, record)),
                None => self.remove(&info).await?,
            }
        }
        check(job)?;
        // A new file, since the old name may be a link, or still be open somewhere.
        files::remove(&job.log)?;
        files::create_dir(job.log.parent().unwrap_or(&job.log))?;
        File::create_new(&job.log).at("create", &job.log)?;
        if self.shared.cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }

        let mut record = Record::new(&self.shared.settings.owner, job)?;
        let dir = Dir::create(&self.backend().jobs_in(&self.shared.settings.cache))?;
        let started = match self.engine() {
            Engine::Podman(podman) => podman.start(job, &dir, &mut record).await,
            Engine::Apptainer(_, apptainer) => {
                Box::pin(apptainer.start(job, &dir, &mut record, self)).await
            }
            Engine::Host(_) => host::start(job, &dir, &mut record).await,
        };
        // A service that has died may have left a container, which only the directory tells of.
        if !matches!(started, Ok(_) | Err(Error::ServiceGone)) {
            dir.remove()?;
        }
        Ok((started?, record))
    }

    async fn watch(
        &self,
        job: &Job,
        info: &JobInfo,
        record: &Record,
        tail: &mut Tail<'_>,
        loss: ServiceLoss,
    ) -> Result<Outcome> {
        let age = record.age_at(Timestamp::now());
        let timeout = async {
            match job.timeout.filter(|_| info.running) {
                Some(timeout) => sleep(timeout.saturating_sub(age)).await,
                None => pending().await,
            }
        };
        let end = tokio::select! {
            biased;
            () = self.shared.cancel.cancelled() => End::Cancelled,
            code = self.exit_code(info, loss) => {
                return self.conclude(job, info, record, code?).await;
            }
            () = timeout => End::TimedOut,
            Err(error) = tail.follow(age, self.shared.settings.heartbeat) => return Err(error),
        };
        let wall_time = record.age_at(Timestamp::now());
        self.remove(info).await?;
        Ok(Outcome {
            end,
            wall_time,
            peak_memory: None,
            warnings: record.warnings.clone(),
        })
    }

    /// Waits for the job's end. Watching its process is quicker and cheaper than Podman's polling.
    async fn exit_code(&self, info: &JobInfo, loss: ServiceLoss) -> Result<i32> {
        let start = Instant::now();
        while info.process.is_some_and(Process::is_alive) {
            if let (Engine::Podman(podman), ServiceLoss::EndsTheWait) = (self.engine(), loss) {
                podman.check_service()?;
            }
            sleep(tail::pause(start.elapsed())).await;
        }
        match self.engine() {
            Engine::Podman(podman) => match podman.exit_code(info).await {
                Err(Error::ServiceGone) if loss == ServiceLoss::IsIgnored => {
                    info.exit_status().ok_or(Error::ServiceGone)
                }
                code => code,
            },
            Engine::Apptainer(..) => apptainer::exit_code(info).await,
            Engine::Host(_) => host::exit_code(info).await,
        }
    }

    async fn conclude(
        &self,
        job: &Job,
        info: &JobInfo,
        record: &Record,
        code: i32,
    ) -> Result<Outcome> {
        let (status, ended) = info.dir.status().unzip();
        let wall_time = record.age_at(ended.unwrap_or_else(Timestamp::now));
        if status.is_none() {
            // The wrapper was killed. If that was a removal, the exit code says nothing of the job.
            sleep(REMOVAL_TIME).await;
            if !self.own_jobs().await?.iter().any(|own| own.id == info.id) {
                info.dir.remove()?;
                return Err(Error::JobGone(job.name.clone()));
            }
        }
        let end = status::end(job, code, status, record.accounting)?;
        if matches!(end, End::CouldNotStart(_)) {
            self.remove(info).await?;
        }
        if matches!(end, End::Exited(1..))
            && let Some(dir) = disk::full_dir(job)
        {
            // Once there is room, this failure says nothing.
            info.dir.void_status();
            let job = job.name.clone();
            return Err(Error::DiskFull { job, dir });
        }
        Ok(Outcome {
            end,
            wall_time,
            peak_memory: status.and_then(|status| status.peak(record.accounting)),
            warnings: record.warnings.clone(),
        })
    }
}

/// The record of a started job that can be taken over. One that never started, or that a reboot or
/// a full disk ended, has no outcome worth that.
fn adoptable(info: &JobInfo, job: &Job) -> Option<Record> {
    let record = info.dir.record()?;
    let status = info.dir.status();
    let has_outcome = status.map_or(info.running, |(status, _)| !status.lost_its_log());
    let lost_its_code =
        record.container.is_some() && !info.running && info.dir.exit_code().is_none();
    (has_outcome && !lost_its_code && record.describes(job)).then_some(record)
}

/// Writes a job to the debug log. Of its variables only the names show, since any may be private.
fn log_description(job: &Job) {
    let mask = Mask::new(job.secrets.values());
    let argv = job
        .argv
        .iter()
        .map(|word| text::redact(&mask.text(&**word)));
    let mounts = job
        .mounts
        .iter()
        .map(|it| (it.host_path(), &it.target, it.access));
    tracing::debug!(
        job = job.name,
        argv = %text::shell_line(argv),
        image = %job.image,
        workdir = %job.workdir.display(),
        mounts = ?mounts.collect::<Vec<_>>(),
        read_only_root = job.read_only_root,
        network = ?job.network,
        limits = ?job.limits,
        gpus = job.gpus.len(),
        timeout = ?job.timeout,
        env = ?job.env.keys(),
        withheld = ?job.secrets.keys(),
        log = %job.log.display(),
        "job"
    );
}

fn check(job: &Job) -> Result<()> {
    let refuse = |reason| Err(Error::Start(reason));
    if job.argv.is_empty() {
        return refuse("its command is empty".into());
    }
    let mut paths = [&job.log, &job.workdir].into_iter().chain(&job.stdin);
    if let Some(path) = paths.find(|path| !path.is_absolute()) {
        return refuse(format!("{} is not an absolute path", path.display()));
    }
    if let Some(stdin) = &job.stdin
        && let Err(error) = File::open(stdin)
    {
        return refuse(format!("cannot read {}: {error}", stdin.display()));
    }
    Ok(())
}

fn never_ran(end: End) -> Outcome {
    Outcome {
        end,
        wall_time: Duration::ZERO,
        peak_memory: None,
        warnings: Vec::new(),
    }
}
