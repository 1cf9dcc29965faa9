//! Real jobs: on the host, in Podman with the gcc image, and in Apptainer with the base image.

/// Runs each test on one backend, in a module of that name.
macro_rules! on_backend {
    ($module:ident, $backend:ident, $($test:ident),*) => {
        mod $module {
            $(#[tokio::test]
            async fn $test() {
                super::$test(super::Bench::new(crate::runner::Backend::$backend).await).await;
            })*
        }
    };
}

/// Runs each test under Apptainer, as this user and as an ordinary one.
macro_rules! under_apptainer {
    ($($test:ident),* $(,)?) => {
        on_backend!(apptainer, Apptainer, $($test),*);
        mod ordinary_user {
            $(#[tokio::test]
            async fn $test() {
                super::users::again_as_an_ordinary_user(module_path!(), stringify!($test)).await;
            })*
        }
    };
}

/// Runs each test on the backends that isolate.
macro_rules! in_containers {
    ($($test:ident),* $(,)?) => {
        on_backend!(podman, Podman, $($test),*);
        under_apptainer!($($test),*);
    };
}

macro_rules! on_every_backend {
    ($($test:ident),* $(,)?) => {
        in_containers!($($test),*);
        on_backend!(host, Host, $($test),*);
    };
}

mod apptainer_alone;
mod containers;
mod images;
mod isolation;
mod lifetime;
mod output;
mod users;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;
use crate::progress::Event;

/// One owner, with a cache of its own. Its jobs and volumes go when it does.
struct Bench {
    runner: Runner,
    cancel: CancellationToken,
    events: Arc<Mutex<Vec<Event>>>,
    image: ImageId,
    dir: TempDir,
}

impl Bench {
    async fn new(backend: Backend) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let settings = Settings {
            backend,
            owner: format!("test-{}", uuid::Uuid::new_v4()),
            cache: Cache::at(dir.path().join("the cache, 'quoted'")),
            heartbeat: Duration::from_millis(50),
            images: Customization::default(),
        };
        let events = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&events);
        let progress = Progress::new(move |event| sink.lock().unwrap().push(event));
        let cancel = CancellationToken::new();
        let runner = Runner::start(settings, progress, cancel.clone()).await;
        let runner = runner.unwrap();
        let image = match backend {
            Backend::Apptainer => Ok(users::small_image(&runner).await),
            _ => runner.image(Image::Builder(Toolchain::default())).await,
        };
        assert!(image.is_ok(), "{image:?}\n{:#?}", events.lock().unwrap());
        events.lock().unwrap().clear();
        Self {
            runner,
            cancel,
            events,
            image: image.unwrap(),
            dir,
        }
    }

    /// Replaces the runner, as a new process would.
    async fn restart(&mut self) {
        let settings = self.runner.shared.settings.clone();
        let progress = self.runner.progress.clone();
        self.cancel = CancellationToken::new();
        let runner = Runner::start(settings, progress, self.cancel.clone()).await;
        self.runner = runner.unwrap();
        self.events.lock().unwrap().clear();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A shell script that runs in the directory `work`, with no network.
    fn job(&self, script: &str) -> Job {
        fs::create_dir_all(self.path("work")).unwrap();
        let work = Mount::path(self.path("work"), "/work", Access::ReadWrite);
        let log = self.path("logs/job.log");
        Job {
            argv: ["bash", "-c", script].map(String::from).into(),
            workdir: work.path_in(self.runner.backend()),
            mounts: vec![work],
            ..Job::new("test", "01/test".into(), self.image.clone(), log)
        }
    }

    async fn end(&self, job: &Job) -> End {
        self.runner.run(job).await.unwrap().end
    }

    /// The log of a job that has to succeed.
    async fn output(&self, job: &Job) -> String {
        assert_eq!(self.end(job).await, End::Exited(0), "{}", self.log());
        self.log()
    }

    /// Runs a job until it prints `ready`, and stops watching, as a killed controller would.
    async fn abandon(&self, job: &Job) {
        tokio::select! {
            outcome = self.runner.run(job) => panic!("{outcome:?}\n{}", self.log()),
            () = self.ready() => {}
        }
    }

    async fn ready(&self) {
        eventually(|| self.lines().iter().any(|line| line == "ready")).await;
    }

    fn log(&self) -> String {
        fs::read_to_string(self.path("logs/job.log")).unwrap_or_default()
    }

    fn lines(&self) -> Vec<String> {
        let events = self.events.lock().unwrap();
        let lines = events.iter().filter_map(|event| match event {
            Event::Output { line, .. } => Some(line.clone()),
            _ => None,
        });
        lines.collect()
    }

    /// A name for a volume or a process that no other test uses.
    fn unique(&self) -> &str {
        &self.runner.shared.settings.owner
    }

    /// Gives a job a variable by which [`Self::processes`] finds all that it starts.
    fn marked(&self, mut job: Job) -> Job {
        job.env.insert("MARK".into(), self.unique().into());
        job
    }

    fn processes(&self) -> usize {
        process::family(|process| process.has_variable("MARK", self.unique())).len()
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        let settings = self.runner.shared.settings.clone();
        let clean = async {
            let owner = settings.owner.clone();
            let silent = Progress::new(|_| {});
            let runner = Runner::start(settings, silent, CancellationToken::new()).await?;
            runner.remove_own().await?;
            for volume in runner.volumes().await? {
                if volume.name.contains(&owner) {
                    runner.remove_volume(&volume).await?;
                }
            }
            Ok::<_, Error>(())
        };
        let runtime = || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            builder.enable_all().build().unwrap()
        };
        let cleaned = std::thread::scope(|scope| scope.spawn(|| runtime().block_on(clean)).join());
        if !std::thread::panicking() {
            cleaned.unwrap().unwrap();
        }
    }
}

async fn eventually(condition: impl Fn() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("the condition never held");
}
