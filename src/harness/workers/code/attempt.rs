//! One call of `worker_code`: a branch, a worker's turn, the checks, and a commit or a rollback.

use std::fmt::Write;
use std::sync::{Arc, Mutex, OnceLock};

use serde::Serialize;
use serde_json::json;

use super::branch::Branch;
use super::checks::{self, Checked, ROOT};
use super::mounts::{Change, Dirs};
use super::{PROMPT, Worker, check_tool, manifest, tools};
use crate::files::{self, Cache, untrusted};
use crate::harness::kernel::locked;
use crate::harness::tool::{Call, Failure, Output};
use crate::harness::{Agent, Ending, Role, workers};
use crate::progress::Event;
use crate::runner::{Access, Backend, Mount};
use crate::text::{self, clip};

type Result<T> = std::result::Result<T, Failure>;

struct Attempt {
    worker: Arc<Worker>,
    task: String,
    branch: Branch,
    dirs: Arc<Dirs>,
    /// The last checks, and the changes that they saw.
    checked: Mutex<(Vec<Change>, Vec<Checked>)>,
    manifest: OnceLock<Manifest>,
}

#[derive(Serialize)]
struct Manifest {
    outcome: Outcome,
    /// Why nothing was committed, although files were changed.
    reason: Option<String>,
    branch: String,
    base: String,
    commit: Option<String>,
    files: Vec<Change>,
    checks: Vec<Checked>,
    diff: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Committed,
    Unchanged,
    RolledBack,
    /// The branch could not be removed.
    Abandoned,
}

pub(super) async fn run(worker: Arc<Worker>, task: String, call: Call) -> Result<Output> {
    let begun = tokio::task::spawn_blocking(|| Attempt::begin(worker, task)).await;
    let attempt = Arc::new(begun.map_err(|error| Failure::new(error.to_string()))??);
    let turn = (attempt.worker.agents).run(attempt.agent(&call), &attempt.task, &call);
    let answer = workers::answer(turn.await)?;
    let manifest = attempt.manifest.get();
    let manifest = manifest.ok_or_else(|| Failure::new("the worker left no manifest"))?;
    let (branch, reason) = (&manifest.branch, manifest.reason.as_deref());
    let summary = match (manifest.outcome, reason) {
        (Outcome::Committed, _) => format!("committed to {branch}; `git merge {branch}` takes it"),
        (Outcome::Abandoned, reason) => format!("gave up {branch}: {}", reason.unwrap_or_default()),
        (_, Some(reason)) => format!("rolled back: {reason}"),
        (_, None) => "the worker changed nothing".into(),
    };
    let mut data = json!(manifest);
    data["answer"] = answer.into();
    (data.as_object_mut()).map(|fields| fields.remove("diff"));
    Ok(Output::new(summary, data).met(reason.is_none()))
}

impl Attempt {
    fn begin(worker: Arc<Worker>, task: String) -> Result<Self> {
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let name = format!("agent/{time}-{}", &uuid::Uuid::new_v4().to_string()[..6]);
        let scratch = Cache::from_env()?.join("code");
        let dir = worker.settings.dir.clone().unwrap_or_else(|| ".".into());
        let branch = Branch::check_out(&dir, &name, &scratch)?;
        // In the last commit, the allowed directory may be missing, or a link.
        untrusted::resolve(&branch.tree(), &branch.prefix)?;
        let allowed = branch.tree().join(&branch.prefix);
        files::create_dir(&allowed)?;
        let target = std::path::Path::new(ROOT).join(&branch.prefix);
        let mounts = vec![
            Mount::path(branch.tree(), ROOT, Access::ReadOnly),
            Mount::path(allowed, target, Access::ReadWrite),
        ];
        let dirs = Dirs::new(
            Arc::clone(&worker.files),
            mounts,
            Backend::default(),
            ROOT.into(),
        );
        branch.create()?;
        Ok(Self {
            worker,
            task,
            branch,
            dirs: Arc::new(dirs),
            checked: Mutex::default(),
            manifest: OnceLock::new(),
        })
    }

    fn agent(self: &Arc<Self>, call: &Call) -> Agent {
        let attempt = Arc::clone(self);
        let mut tools = tools::tools(&self.dirs);
        tools.push(check_tool("Run the project's checks.", move |call| {
            let attempt = Arc::clone(&attempt);
            async move {
                let checks = attempt.check(&call).await?;
                let failed = checks::failed(&checks);
                let summary = failed.as_deref().unwrap_or("the checks passed");
                Ok(Output::new(summary, &checks).met(failed.is_none()))
            }
        }));
        let mut instructions = PROMPT.to_owned();
        let _ = writeln!(
            instructions,
            "\nPaths start from the top of the repository. You may write in `./{}`. If a check \
             fails when you finish, all your changes are rolled back.",
            self.branch.prefix.display()
        );
        let (attempt, call) = (Arc::clone(self), call.clone());
        Agent::new(Role::Code, instructions, tools).before_end(move |turn| {
            let (attempt, call) = (Arc::clone(&attempt), call.clone());
            async move {
                let concluded = attempt.conclude(turn.ending, &call).await;
                vec![manifest(json!(attempt.manifest.get_or_init(|| concluded)))]
            }
        })
    }

    /// Runs the checks, unless they have run on these very files.
    async fn check(&self, call: &Call) -> Result<Vec<Checked>> {
        let changes = self.dirs.changes();
        let (seen, checks) = locked(&self.checked).clone();
        if seen == changes && !checks.is_empty() {
            return Ok(checks);
        }
        let checks = Box::pin(checks::run(&self.worker, &self.branch, &changes, call)).await?;
        *locked(&self.checked) = (changes, checks.clone());
        Ok(checks)
    }

    async fn conclude(&self, ending: Ending, call: &Call) -> Manifest {
        let mut manifest = Manifest {
            outcome: Outcome::Unchanged,
            reason: None,
            branch: self.branch.name.clone(),
            base: self.branch.base.clone(),
            commit: None,
            files: self.dirs.changes(),
            checks: Vec::new(),
            diff: String::new(),
        };
        if !manifest.files.is_empty() {
            let Err(failure) = self.keep(&mut manifest, ending, call).await else {
                return manifest;
            };
            (manifest.outcome, manifest.reason) = (Outcome::RolledBack, Some(failure.message));
        }
        if let Err(error) = self.branch.roll_back() {
            let reason = Failure::from(error).message;
            (manifest.outcome, manifest.reason) = (Outcome::Abandoned, Some(reason));
        }
        tracing::debug!(branch = manifest.branch, "the worker's branch is not kept");
        manifest
    }

    async fn keep(&self, manifest: &mut Manifest, ending: Ending, call: &Call) -> Result<()> {
        manifest.diff = self.branch.diff()?;
        if ending != Ending::Completed {
            return Err(Failure::new("the worker did not finish"));
        }
        for written in manifest.files.iter().filter(|it| it.after.is_some()) {
            if self.branch.is_filtered(&written.path)? {
                return Err(Failure::new(format!(
                    "{} has a git filter, which may encrypt it, and would be committed without it",
                    written.path.display()
                )));
            }
        }
        manifest.checks = self.check(call).await?;
        if let Some(reason) = checks::failed(&manifest.checks) {
            return Err(Failure::new(reason));
        }
        let message = format!(
            "{}\n\nWritten by a model, for this task:\n\n{}",
            clip(&self.task, 64),
            clip(&self.task, 8000)
        );
        manifest.commit = Some(self.branch.commit(&text::plain(&message))?);
        manifest.outcome = Outcome::Committed;
        call.progress.emit(Event::Diff(text::plain(&manifest.diff)));
        Ok(())
    }
}
