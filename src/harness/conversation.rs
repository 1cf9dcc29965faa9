//! A conversation with an agent, free of any screen. The terminal, the dashboard and the recipe
//! planner all drive this.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use secrecy::SecretString;
use tokio_util::sync::CancellationToken;

use super::capability::{Approver, Host, Nobody, Provider};
use super::event::{Event, Record, Update, Usage};
use super::kernel::{Capability, Kernel, Key, Plugin, State, locked};
use super::plugins::{Claim, Gate, Journal, Loop, Prompt, SessionLog, Thread, session_log};
use super::tool::AgentId;
use super::{Agent, Config, Error, Result, Role, Turn};

const HOST: &str = "host";

pub struct Setup {
    /// The directory of `session.sqlite` and the transcripts.
    pub dir: PathBuf,
    pub session: Session,
    pub api_key: Option<SecretString>,
    pub approver: Arc<dyn Approver>,
    /// Called as things happen, from any thread. It must not block for long.
    pub listener: Arc<dyn Fn(&Update) + Send + Sync>,
    /// Who is talked to. `None` is the main agent, with the prompt and the tools that the plugins
    /// registered.
    pub agent: Option<Agent>,
}

impl Setup {
    /// A new session with the main agent, which nobody watches.
    pub fn new(dir: PathBuf) -> Self {
        Self {
            dir,
            session: Session::New,
            api_key: None,
            approver: Arc::new(Nobody),
            listener: Arc::new(|_| {}),
            agent: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Session {
    New,
    /// The one that was last added to.
    Latest,
    Id(String),
}

/// An open session. It has a kernel of its own, which is undone when this is dropped. Share it with
/// an `Arc`.
pub struct Conversation {
    id: String,
    config: Config,
    agent: Option<Agent>,
    journal: Arc<Journal>,
    kernel: Mutex<Kernel>,
    talk: tokio::sync::Mutex<Talk>,
    claim: Option<Claim>,
}

struct Talk {
    thread: Thread,
    /// Whether its start is logged. That waits for the first message, so that an empty session
    /// leaves nothing.
    has_begun: bool,
}

impl Conversation {
    /// Starts or resumes a session, and contacts no model. A turn that a dead process left open is
    /// closed, and not run again.
    pub fn open(config: &Config, setup: Setup) -> Result<Self> {
        let mut plugins = vec![host(&setup)];
        plugins.extend(config.plugins());
        let kernel = Kernel::start(plugins)?;
        need::<Gate>(&kernel)?.check_names(&config.declared_tools())?;
        let (journal, log) = (need::<Journal>(&kernel)?, kernel.get::<SessionLog>());
        let id = match (&setup.session, &log) {
            (Session::New, _) => new_id(),
            (Session::Latest, Some(log)) => log.find(None)?,
            (Session::Id(id), Some(log)) => log.find(Some(id))?,
            (_, None) => {
                let hint = Some("enable the plugin session-log".into());
                return Err(Error::new("no session can be resumed without a log", hint));
            }
        };
        let claim = log.as_ref().map(|log| log.claim(&id)).transpose()?;
        journal.begin(&id);
        let mut thread = Thread::new(AgentId::main());
        if let Some(log) = log.filter(|_| setup.session != Session::New) {
            thread = Thread::resume(&log, &journal, &id)?;
        }
        Ok(Self {
            id,
            config: config.clone(),
            agent: setup.agent,
            journal,
            kernel: Mutex::new(kernel),
            talk: tokio::sync::Mutex::new(Talk {
                thread,
                has_begun: false,
            }),
            claim,
        })
    }

    /// Runs one turn. To stop it, fire `cancel` and go on awaiting, so that its jobs are removed.
    ///
    /// A turn that went wrong says so in its `ending`. An error means that none began.
    pub async fn send(&self, text: &str, cancel: &CancellationToken) -> Result<Turn> {
        if text.trim().is_empty() {
            return Err(Error::new("the message is empty", None));
        }
        let mut talk = self.talk.try_lock().map_err(|_| busy())?;
        let (turns, prompt) = {
            let kernel = locked(&self.kernel);
            (need::<Loop>(&kernel)?, need::<Prompt>(&kernel)?)
        };
        if !talk.has_begun {
            let start = Event::SessionStart {
                version: env!("CARGO_PKG_VERSION").into(),
                provider: self.provider(),
                config: self.config.json(false),
            };
            self.journal.record(&AgentId::main(), start)?;
            talk.has_begun = true;
        }
        let main = || Agent::new(Role::Main, prompt.text(), Vec::new());
        let agent = self.agent.clone().unwrap_or_else(main);
        Ok(turns.turn(&mut talk.thread, &agent, text, cancel).await)
    }

    /// The session's id, for [`Session::Id`].
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Who answers, for people.
    pub fn provider(&self) -> String {
        let provider = locked(&self.kernel).get::<dyn Provider>();
        provider.map_or_else(|| "no provider".into(), |provider| provider.describe())
    }

    /// What the whole session has cost, with its workers and its earlier processes.
    pub fn usage(&self) -> Usage {
        self.journal.usage()
    }

    /// Visits all that the session has logged, oldest first.
    pub fn history(&self, visit: impl FnMut(Record)) -> Result<()> {
        let log = locked(&self.kernel).get::<SessionLog>();
        log.map_or(Ok(()), |log| log.replay(&self.id, visit))
    }

    /// The last `count` messages that people sent in any session of the log, oldest first.
    pub fn earlier_messages(&self, count: u16) -> Result<Vec<String>> {
        let log = locked(&self.kernel).get::<SessionLog>();
        log.map_or(Ok(Vec::new()), |log| log.messages(count))
    }

    pub fn can_be_resumed(&self) -> bool {
        self.claim.is_some()
    }

    pub fn plugins(&self) -> Vec<(&'static str, State)> {
        let mut states = locked(&self.kernel).states();
        states.retain(|(name, _)| *name != HOST);
        states
    }

    /// Turns a mounted plugin off or back on, between turns.
    pub fn switch(&self, plugin: &str, on: bool) -> Result<()> {
        let _talk = self.talk.try_lock().map_err(|_| busy())?;
        let mut kernel = locked(&self.kernel);
        if on {
            return kernel.turn_on(plugin);
        }
        // A log with a gap could not be replayed.
        if self.config.is_required(plugin) || [HOST, session_log::NAME].contains(&plugin) {
            return Err(Error::new(
                format!("the plugin {plugin} cannot be turned off"),
                None,
            ));
        }
        kernel.turn_off(plugin)
    }
}

pub(super) fn host(setup: &Setup) -> Plugin {
    let host = Arc::new(Host {
        dir: setup.dir.clone(),
        api_key: setup.api_key.clone(),
    });
    let (approver, listener) = (Arc::clone(&setup.approver), Arc::clone(&setup.listener));
    Plugin {
        name: HOST,
        inject: Vec::new(),
        provides: vec![Key::of::<Host>(), Key::of::<dyn Approver>()],
        start: Box::new(move |scope| {
            let listener = Arc::clone(&listener);
            scope.on(move |update: &Update| {
                listener(update);
                Ok(())
            });
            scope.provide(Arc::clone(&host))?;
            Ok(scope.provide(Arc::clone(&approver))?)
        }),
    }
}

pub(super) fn need<C: Capability + ?Sized>(kernel: &Kernel) -> Result<Arc<C>> {
    kernel.get().ok_or_else(|| {
        let off = kernel
            .states()
            .into_iter()
            .filter(|(_, state)| *state == State::Off);
        let off: Vec<_> = off.map(|(name, _)| name).collect();
        let hint = format!("turn on what it needs; off now: {}", off.join(", "));
        Error::new(format!("the agent's {} is suspended", C::NAME), Some(hint))
    })
}

fn busy() -> Error {
    let hint = Some("wait for it, or cancel it".into());
    Error::new("the agent is in the middle of a turn", hint)
}

/// A session's id, which sorts by time, and differs for two that start in one second.
fn new_id() -> String {
    let [a, b, c, ..] = uuid::Uuid::new_v4().into_bytes();
    let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    format!("{time}-{}", hex::encode([a, b, c]))
}
