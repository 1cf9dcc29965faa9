//! Real agents in real jobs. Only the model is scripted.

mod builtin;
mod command;
mod copilot;
#[path = "../../../../tests/it/stand_in/model.rs"]
mod model;
pub mod properties;
mod setup;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::config::WireApi;
use crate::files::Cache;
use crate::runner::{Image, ImageId, Network, Toolchain};
use model::{Reply, ScriptedModel};

const KEY: &str = "made-up-0123456789";
/// The key's variable. Its name is unlike a secret's, so that nothing hides it by accident.
const KEY_VARIABLE: &str = "MY_MODEL";

fn settings() -> AgentSettings {
    AgentSettings {
        kind: AgentKind::Copilot,
        model: Some("scripted".into()),
        timeout: Duration::from_mins(5),
        max_requests: 20,
        ..AgentSettings::rules()
    }
}

fn settings_for(model: &ScriptedModel) -> AgentSettings {
    AgentSettings {
        base_url: Some(model.url().parse().unwrap()),
        api_key_env: Some(KEY_VARIABLE.into()),
        ..settings()
    }
}

/// An agent that sees only these variables.
fn agent(
    settings: &AgentSettings,
    backend: Backend,
    variables: &[(&str, &str)],
) -> Result<Agent, Error> {
    Agent::with_environment(settings, backend, &|name| {
        let found = variables.iter().find(|(known, _)| *known == name);
        found.map(|(_, value)| (*value).to_owned())
    })
}

fn write_program(path: &Path, text: &str) -> String {
    files::write(path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    path.display().to_string()
}

/// The cost of so many of the scripted model's replies.
fn cost(replies: u32) -> Usage {
    Usage {
        requests: replies.into(),
        input_tokens: u64::from(replies) * model::INPUT_TOKENS,
        output_tokens: u64::from(replies) * model::OUTPUT_TOKENS,
        credits: Some(f64::from(replies) * model::CREDITS),
    }
}

fn fault(report: &Report) -> (&str, &str) {
    let AgentEnd::Failed(fault) = &report.end else {
        panic!("{report:?}");
    };
    (&fault.reason, fault.hint.as_deref().unwrap_or_default())
}

/// One conversation about one recipe.
struct Session {
    runner: Runner,
    cancel: CancellationToken,
    progress: Progress,
    events: Arc<Mutex<Vec<Event>>>,
    image: ImageId,
    dir: TempDir,
    variables: Vec<(&'static str, String)>,
    conversation: Uuid,
    spent: Usage,
    turns: usize,
}

impl Session {
    async fn new(backend: Backend) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let events = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&events);
        let progress = Progress::new(move |event| sink.lock().unwrap().push(event));
        let cancel = CancellationToken::new();
        let settings = runner::Settings {
            backend,
            owner: format!("test-{}", Uuid::new_v4()),
            cache: Cache::at(dir.path().join("cache")),
            heartbeat: Duration::from_secs(10),
            images: crate::runner::Customization::default(),
        };
        let runner = Runner::start(settings, progress.clone(), cancel.clone()).await;
        let runner = runner.unwrap();
        let image = runner
            .image(Image::Agent(Toolchain::default()))
            .await
            .unwrap();
        events.lock().unwrap().clear();
        Self {
            runner,
            cancel,
            progress,
            events,
            image,
            dir,
            variables: vec![(KEY_VARIABLE, KEY.into()), ("PATH", "/usr/bin:/bin".into())],
            conversation: Uuid::new_v4(),
            spent: Usage::default(),
            turns: 0,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join("session").join(name)
    }

    fn mount(&self, name: &str, target: &str) -> Mount {
        fs::create_dir_all(self.path(name)).unwrap();
        Mount::path(self.path(name), target, Access::ReadWrite)
    }

    async fn plan(&mut self, settings: &AgentSettings) -> Report {
        self.turns += 1;
        let backend = self.runner.backend();
        let private = self.path(&self.turns.to_string());
        let recipe = self.mount("recipe", "/workspace/packages");
        let state = self.mount(&format!("{}/state", self.turns), "/workspace/state");
        let mut brief = prompt::tests::brief();
        brief.goal.context = format!("Request number {}.", self.turns);
        let mut env = BTreeMap::new();
        if backend == Backend::Host {
            env.insert("HOME".into(), self.dir.path().display().to_string());
        }
        let name = format!("{}/agent", self.turns);
        let turn = Turn {
            job: Job {
                workdir: recipe.path_in(backend),
                env,
                mounts: vec![recipe, state.clone()],
                network: Network::Default,
                ..Job::new("agent", name, self.image.clone(), private.join("agent.log"))
            },
            state: &state,
            private: &private,
            memory: &self.path("memory"),
            conversation: self.conversation,
            spent: &self.spent,
            brief: &brief,
        };
        let variables: Vec<_> = self.variables.iter().map(|(n, v)| (*n, &**v)).collect();
        let agent = agent(settings, backend, &variables).unwrap();
        let report = agent.plan(&self.runner, turn, &self.progress).await;
        self.runner.remove_own().await.unwrap();
        let report = report.unwrap();
        self.spent = self.spent.clone() + report.usage.clone();
        report
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Output and warnings, as a person would see them.
    fn shown(&self) -> Vec<String> {
        let events = self.events.lock().unwrap();
        let lines = events.iter().filter_map(|event| match event {
            Event::Output { line, .. } | Event::Warning(line) => Some(line.clone()),
            _ => None,
        });
        lines.collect()
    }

    fn assert_the_key_is_nowhere(&self, report: &Report) {
        assert!(!format!("{report:?} {:?}", self.shown()).contains(KEY));
        for entry in walkdir::WalkDir::new(self.path("")) {
            let entry = entry.unwrap();
            if entry.file_type().is_file() {
                let bytes = fs::read(entry.path()).unwrap();
                let found = memchr::memmem::find(&bytes, KEY.as_bytes());
                assert_eq!(found, None, "{}", entry.path().display());
            }
        }
    }
}
