//! The code worker: an agent that reads and edits the directories it is given, and has no shell.
//!
//! It works on a branch of its own for the main agent, or in place as the recipe planner.

mod attempt;
mod branch;
mod checks;
mod mounts;
mod tools;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::harness::capability::{Files, SubAgents};
use crate::harness::event::Note;
use crate::harness::tool::{Action, Call, Effect, Failure, Output, Tool};
use crate::harness::{Agent, NoSettings, Offer, Role, Settings, Tools};
use crate::runner::{Backend, Job};
use mounts::Dirs;

const PROMPT: &str = include_str!("prompt.md");
const TOOLS: [&str; 8] = [
    "worker_code",
    "code_check",
    "code_delete",
    "code_edit",
    "code_list",
    "code_read",
    "code_search",
    "code_write",
];

#[derive(Serialize, Deserialize)]
struct CodeSettings {
    /// The directory that may be edited, by default the current one. Its repository may be read.
    #[serde(rename = "folder")]
    dir: Option<PathBuf>,
    /// The command of each check, by name.
    checks: BTreeMap<String, Vec<String>>,
    /// The image of `checks`, in place of the gcc builder.
    containerfile_path: Option<PathBuf>,
    check_timeout_seconds: NonZero<u32>,
}

impl Default for CodeSettings {
    fn default() -> Self {
        Self {
            dir: None,
            checks: BTreeMap::new(),
            containerfile_path: None,
            check_timeout_seconds: NonZero::<u32>::MIN.saturating_add(599),
        }
    }
}

impl Settings for CodeSettings {
    fn check(&self) -> Result<(), String> {
        if self.checks.contains_key(checks::SYNTAX) {
            return Err("the check `syntax` is built in; choose another name".into());
        }
        let lacks_program = |argv: &[String]| argv.first().is_none_or(|it| it.contains(' '));
        if let Some((name, _)) = self.checks.iter().find(|(_, argv)| lacks_program(argv)) {
            return Err(format!(
                "the check `{name}` must list a program and its arguments, as in [\"make\", \"test\"]"
            ));
        }
        if let Some(dir) = self.dir.as_ref().filter(|it| !it.is_dir()) {
            return Err(format!("folder = \"{}\" is not a directory", dir.display()));
        }
        match self.containerfile_path.as_ref().filter(|it| !it.is_file()) {
            Some(path) => Err(format!("{} is not a file", path.display())),
            None => Ok(()),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Task {
    /// All that the worker needs to know. It sees nothing of this conversation.
    #[schemars(length(min = 1))]
    task: String,
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

struct Worker {
    settings: CodeSettings,
    /// Where the checks run.
    backend: Backend,
    files: Arc<dyn Files>,
    agents: Arc<dyn SubAgents>,
}

/// The worker of a program whose jobs run on `backend`.
pub fn offer(backend: Backend) -> Offer {
    Offer::new("code-worker", move |settings: CodeSettings, scope| {
        let (files, agents) = (scope.get()?, scope.get()?);
        let worker = Arc::new(Worker {
            settings,
            backend: backend.for_isolation(),
            files,
            agents,
        });
        let description = "Have a worker change the code of this git repository, starting from its \
                           last commit. A change that passes the checks is kept on a new branch, \
                           for the user to merge. The user's own files do not change.";
        let tool = Tool::new(
            "worker_code",
            description,
            Effect::Delegate,
            move |it: Task| {
                let worker = Arc::clone(&worker);
                Ok(Action::new(|call| attempt::run(worker, it.task, call)))
            },
        );
        (scope.get::<Tools>()?).register(scope, Role::Main, vec![tool])
    })
    .off_by_default()
    .declares(&TOOLS)
    .inject::<Tools>()
    .inject::<dyn Files>()
    .inject::<dyn SubAgents>()
}

/// A worker that edits in place, and sees the files that `job` would. Its caller guards the edits.
///
/// The offer brings its tools, with `check` among them.
pub fn in_place(job: &Job, backend: Backend, check: Option<Tool>) -> (Offer, Agent) {
    let (mounts, workdir) = (job.mounts.clone(), job.workdir.clone());
    let shared = Arc::new(OnceLock::new());
    let slot = Arc::clone(&shared);
    let offer = Offer::new("code-in-place", move |_: NoSettings, scope| {
        let new = Dirs::new(scope.get()?, mounts.clone(), backend, workdir.clone());
        let mut tools = tools::tools(slot.get_or_init(|| Arc::new(new)));
        tools.extend(check.clone());
        (scope.get::<Tools>()?).register(scope, Role::Code, tools)
    });
    let agent = Agent::new(Role::Code, PROMPT, Vec::new()).before_end(move |_| {
        let files = shared.get().map(|dirs| dirs.changes());
        let data = json!({"outcome": "left_to_guard", "files": files});
        std::future::ready(vec![manifest(data)])
    });
    (offer.inject::<Tools>().inject::<dyn Files>(), agent)
}

/// The tool `code_check`. It has no parameter, so the model has no say in what is run.
pub fn check_tool<F>(description: &str, run: impl Fn(Call) -> F + Send + Sync + 'static) -> Tool
where
    F: Future<Output = Result<Output, Failure>> + Send + 'static,
{
    let run = Arc::new(run);
    Tool::new("code_check", description, Effect::Run, move |Nothing {}| {
        let run = Arc::clone(&run);
        Ok(Action::new(move |call| run(call)))
    })
}

fn manifest(data: Value) -> Note {
    let name = "code/manifest".into();
    Note { name, data }
}
