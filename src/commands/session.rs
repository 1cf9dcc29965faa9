//! The commands on a repair session: `run`, `status`, `result` and `reset`.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{DEFAULT_CONFIG, ErrorReport, Exit, Report, Result, refusal};
use crate::config::{self, Config};
use crate::context::Context;
use crate::files::{Cache, paths};
use crate::github::{self, Reference, Slug};
use crate::repair::session::{Dir, State, Status};
use crate::repair::update::{Record, Standing, put_back_abandoned};
use crate::repair::{self, Judgement, Mode, Options};
use crate::runner::{Backend, Gpus};
use crate::text;

#[derive(Debug, clap::Args)]
pub struct Run {
    /// Continue the session, and adopt its build if that is still running
    #[arg(long)]
    resume: bool,

    /// Add a pull request's unresolved comments to the goal: its number, OWNER/NAME#NUMBER or its
    /// URL
    #[arg(long, value_name = "PR")]
    review: Option<Reference>,

    /// Where it is [default: the remote upstream, or origin, or what that is a fork of]
    #[arg(long, value_name = "OWNER/NAME", requires = "review")]
    repo: Option<Slug>,

    /// The GPUs of builds and tests, in place of runner.gpus: auto, all, none, or numbers such as 0,1
    #[arg(long, value_name = "WHICH")]
    gpus: Option<Gpus>,
}

/// The session as `run` left it.
#[derive(Serialize)]
pub struct Ended {
    #[serde(flatten)]
    pub status: Status,
    /// What stopped the run before it could reach a verdict.
    pub error: Option<ErrorReport>,
}

impl Report for Ended {
    fn exit(&self) -> Exit {
        match self.status.state {
            _ if self.error.is_some() => Exit::CouldNotWork,
            State::Interrupted => Exit::Interrupted,
            state => Exit::met_if(state.is_finished()),
        }
    }
}

/// Verifies the recipe, and repairs it until it passes.
pub async fn run(
    file: &Path,
    backend: Option<Backend>,
    request: &Run,
    context: &Context,
) -> Result<Ended> {
    let mut config = if request.resume {
        config_of_session(file, backend)?
    } else {
        Config::load_for(file, backend)?
    };
    if let Some(gpus) = &request.gpus {
        config.runner.gpus = gpus.clone();
    }
    for toolchain in &config.runner.toolchains {
        config.goal.spec.allows(*toolchain)?;
    }
    if let Some(pull) = &request.review {
        let review = github::review(&config, pull, request.repo.as_ref(), context);
        config.goal.review = Some(review.await?);
    }
    let mode = if request.resume {
        Mode::Resume
    } else {
        Mode::Fresh
    };
    put_back_abandoned(&config.workspace.packages, context).await?;
    let (options, token) = (Options::default(), github::token());
    let ending = Box::pin(repair::run(&config, mode, &options, token, context)).await?;
    Ok(Ended {
        status: ending.status,
        error: ending.fault.map(|fault| ErrorReport::of(&fault)),
    })
}

/// The configuration, for a command on its existing session. A backend that came from the command
/// line need not be named again.
pub(super) fn config_of_session(file: &Path, backend: Option<Backend>) -> Result<Config> {
    let mut config = Config::load_for(file, backend)?;
    if backend.is_none()
        && config.runner.backend == Backend::default()
        && let Ok(Some(session)) = Dir::new(&config.state_dir).load()
        && session.backend.isolates()
    {
        config.runner.backend = session.backend;
    }
    Ok(config)
}

impl Report for Status {}

pub fn status(file: &Path, package: Option<&str>) -> Result<Status> {
    let Some(update) = update_meant(file, package)? else {
        return Ok(Status::read(&Dir::new(&config::state_dir(file)))?);
    };
    Ok(Status {
        command: Some(update_command(&update)),
        ..Status::read(&Dir::new(&update.state_dir))?
    })
}

/// The update that a command on a session means, unless it means the configuration file's session.
///
/// With no `package`, that session comes first, and then the last update that was made here.
pub fn update_meant(file: &Path, package: Option<&str>) -> Result<Option<Config>> {
    let own = Dir::new(&config::state_dir(file));
    if package.is_none() && (own.session_file().exists() || own.holder().is_some()) {
        return Ok(None);
    }
    let cache = Cache::from_env().ok();
    let all = (cache.as_ref()).map(|cache| Record::sessions(cache, Path::new("."), package));
    let mut all = all.unwrap_or_default();
    let named = (file != Path::new(DEFAULT_CONFIG)).then(|| paths::resolve_or_keep(file));
    all.retain(|(_, it)| named.as_ref().is_none_or(|file| it.file == *file));
    // A failed try at a later version does not hide the one that the recipe has.
    let kept = all.iter().position(|(it, _)| *it != Standing::PutBack);
    let at = kept.filter(|_| package.is_some()).unwrap_or(0);
    let update = all.into_iter().nth(at).map(|(_, config)| config);
    let unreadable = cache.map(|cache| Record::unreadable(&cache, update.as_ref()));
    if let Some((dir, error)) = unreadable.unwrap_or_default().first() {
        let (cause, dir) = (text::sentence(error), dir.display());
        return Err(refusal(
            format!("cannot tell which update is the last: {cause}"),
            format!("upgrade spack-agent if a newer version wrote it, or else move {dir} away"),
        ));
    }
    let Some(package) = package else {
        return Ok(update);
    };
    let saved = |dir: &Dir| {
        dir.session_file()
            .metadata()
            .and_then(|it| it.modified())
            .ok()
    };
    let is_own = (own.load().ok().flatten()).is_some_and(|it| it.goal().spec.name() == package);
    match update {
        Some(it) if is_own && saved(&own) > saved(&Dir::new(&it.state_dir)) => Ok(None),
        None if !is_own => Err(refusal(
            format!("no update of {package} was made here"),
            format!("`spack-agent update {package}` makes one"),
        )),
        update => Ok(update),
    }
}

/// The command that makes an update or a draft again, or verifies its recipe as it is now.
pub(super) fn update_command(update: &Config) -> String {
    let (goal, dir) = (&update.goal, update.workspace.source.to_string_lossy());
    let spec = goal.spec.as_str();
    match (goal.url.as_deref()).or(goal.build_local_source.then_some(&*dir)) {
        Some(source) => text::shell_line(["spack-agent", "create", source, "--name", spec]),
        None => text::shell_line(["spack-agent", "update", spec]),
    }
}

/// The session after `result`.
#[derive(Serialize)]
pub struct Judged(pub Status);

impl Report for Judged {
    fn exit(&self) -> Exit {
        Exit::met_if(self.0.state.is_finished())
    }
}

/// Judges a log by its verdict: `log`, or else the last attempt's.
pub async fn result(file: &Path, log: Option<&Path>, context: &Context) -> Result<Judged> {
    let (judgement, status) = repair::judge_log(&config::state_dir(file), log, context).await?;
    context.progress.note(match judgement {
        Judgement::Finished => "the session is finished, and is left alone",
        Judgement::Accepted => "the log's verdict is a pass",
        Judgement::Failed => "the log shows a failure, which the next resume hands to the planner",
        Judgement::Overruled => "a log cannot override what the controller found",
    });
    Ok(Judged(status))
}

#[derive(Serialize)]
pub struct Reset {
    #[serde(rename = "folder")]
    pub dir: PathBuf,
    pub removed_jobs: usize,
    /// The subdirectories with sessions that this program did not write.
    pub kept: Vec<String>,
}

impl Report for Reset {}

/// Empties the session's directory, and removes its jobs.
pub async fn reset(file: &Path, context: &Context) -> Result<Reset> {
    let dir = existing_dir(file)?;
    Ok(Reset {
        removed_jobs: repair::reset(&dir, context).await?,
        kept: Dir::new(&dir).foreign_sessions(),
        dir,
    })
}

/// The session's directory. An error if neither it nor the configuration file exists.
pub fn existing_dir(file: &Path) -> Result<PathBuf> {
    let dir = config::state_dir(file);
    if !file.exists() && !dir.exists() {
        return Err(config::Error::NotFound(file.to_owned()).into());
    }
    Ok(dir)
}
