//! The built-in planner: the harness's code worker, in this process, with no shell.
//!
//! It sees the files that an agent's container would. Only its one fixed check runs in a job.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use secrecy::SecretString;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::access::ModelAccess;
use super::{
    AgentEnd, Env, Error, Fault, MAX_SUMMARY, Planner, Report, SCRIPT, Turn, Usage, prompt, shown,
};
use crate::config::{AgentKind, AgentSettings, WireApi};
use crate::context::Context;
use crate::files;
use crate::harness::event::{Event as Logged, Update};
use crate::harness::tool::{Failure, Output, Tool};
use crate::harness::workers::code;
use crate::harness::{
    self, Catalogue, Conversation, Ending, Layers, Session, SessionLog, Setting, Setup, Toolbox,
    Trial,
};
use crate::progress::{Event, Progress};
use crate::runner::broker::{Allowance, Trouble};
use crate::runner::{Backend, Mask};
use crate::spack::Preview;
use crate::text;

const KEY_VARIABLE: &str = "OPENAI_API_KEY";
const LINE_WIDTH: usize = 200;

type Reply = oneshot::Sender<Result<Output, Failure>>;

pub struct Builtin {
    layers: Layers,
    pub(super) key: Option<SecretString>,
    allowance: Option<Allowance>,
    timeout: Duration,
    backend: Backend,
}

impl Builtin {
    pub(super) fn new(
        settings: &AgentSettings,
        backend: Backend,
        variable: Env,
    ) -> Result<Self, Error> {
        let mut layers = layers(settings);
        let settings = &AgentSettings {
            api_key_env: key_variable(settings, &layers, variable)?,
            ..settings.clone()
        };
        let key = ModelAccess::read(settings, variable)?.credential;
        layers.flags.push(no_other_key());
        let config = Catalogue::standard().configure(&layers)?;
        // Finds a mistake in the gate's rules now, and not after a build.
        Toolbox::open(&config)?;
        if key.is_none() && config.json(false)["plugins"]["provider"]["base_url"].is_null() {
            return Err(Error::NoModel);
        }
        Ok(Self {
            layers,
            key: key.map(|it| it.value),
            allowance: settings.allowance.clone(),
            timeout: settings.timeout,
            backend,
        })
    }

    /// Runs one turn.
    ///
    /// `check` checks and concretizes the recipe as it is. The caller removes a job that it leaves.
    /// Its error ends the plan, since no model can mend the host.
    pub async fn plan(
        &self,
        turn: Turn<'_>,
        check: impl AsyncFn() -> Result<Preview, Failure>,
        context: &Context,
    ) -> Result<Report, Error> {
        let script = turn.state.path_in(self.backend).join(SCRIPT);
        let prompt = prompt::render(turn.brief, &script, &Mask::new(&self.key))?;
        files::write(&turn.private.join("prompt.md"), &prompt)?;

        let (requests, mut asked) = mpsc::unbounded_channel();
        let stop = context.cancel.child_token();
        let conversation = self.open(&turn, requests, &context.progress, &stop)?;
        let host_fault = OnceLock::new();
        let attend = async {
            let checks = async {
                while let Some(reply) = asked.recv().await {
                    let result = check().await.map(checked);
                    if let Err(failure) = &result {
                        host_fault.get_or_init(|| Fault {
                            reason: shown(&failure.message, MAX_SUMMARY),
                            hint: failure.hint.clone(),
                        });
                        stop.cancel();
                    }
                    drop(reply.send(result));
                }
                std::future::pending::<()>().await;
            };
            drop(tokio::time::timeout(self.timeout, checks).await);
            stop.cancel();
            std::future::pending().await
        };
        let ended = tokio::select! {
            ended = conversation.send(&prompt, &stop) => ended?,
            never = attend => never,
        };

        let end = match host_fault.into_inner() {
            Some(fault) if !context.cancel.is_cancelled() => AgentEnd::Failed(fault),
            _ => self.end(&ended, &context.cancel),
        };
        let usage = Usage {
            requests: ended.usage.requests,
            input_tokens: ended.usage.input_tokens,
            output_tokens: ended.usage.output_tokens,
            credits: None,
        };
        Ok(Report::new(end, &ended.answer, usage, &turn))
    }

    /// Continues the session's conversation, if it has begun. Running out of tokens cancels `stop`.
    fn open(
        &self,
        turn: &Turn<'_>,
        requests: mpsc::UnboundedSender<Reply>,
        progress: &Progress,
        stop: &CancellationToken,
    ) -> Result<Conversation, Error> {
        // A check loads the recipe, and on the host that would run the model's code at its will.
        let check = self.backend.isolates().then(|| check_tool(requests));
        let (offer, agent) = code::in_place(&turn.job, self.backend, check);
        let mut catalogue = Catalogue::standard();
        catalogue.add(offer);
        let dir = turn.memory.join(format!("builtin-{}", turn.conversation));
        let log = dir.join("session.sqlite");
        let mut layers = self.layers.clone();
        layers.flags.extend([
            setting("session-log", "enabled", json!(true)),
            setting("session-log", "path", json!(log.to_string_lossy())),
        ]);
        let (progress, allowance, stop) = (progress.clone(), self.allowance.clone(), stop.clone());
        let setup = Setup {
            session: session_in(&log)?,
            api_key: self.key.clone(),
            listener: Arc::new(move |update| {
                tell(&progress, update);
                if let Some(allowance) = &allowance {
                    spend(allowance, update, &stop);
                }
            }),
            agent: Some(agent),
            ..Setup::new(dir)
        };
        Ok(Conversation::open(&catalogue.configure(&layers)?, setup)?)
    }

    fn end(&self, turn: &harness::Turn, cancel: &CancellationToken) -> AgentEnd {
        let Some(failure) = &turn.failure else {
            return AgentEnd::Finished;
        };
        let timed_out = format!("the agent timed out after {} s", self.timeout.as_secs_f64());
        let spent = self.allowance.as_ref().filter(|it| it.is_spent());
        let spent = spent.map(|it| Trouble::NoTokens(it.most).to_string());
        let (reason, hint) = match turn.ending {
            _ if cancel.is_cancelled() => return AgentEnd::Cancelled,
            Ending::Cancelled => match &spent {
                Some(spent) => (spent, None),
                None => (&timed_out, Some("raise agent.agent_timeout_seconds")),
            },
            Ending::StepLimit => (&failure.message, Some("raise agent.max_requests")),
            _ => (&failure.message, failure.hint.as_deref()),
        };
        let hint = hint.map(as_settings);
        let reason = shown(reason, MAX_SUMMARY);
        AgentEnd::Failed(Fault { reason, hint })
    }
}

impl Planner {
    /// Tries the model's server with one tool call, on the API and with the key that a plan would
    /// use. There is none to try if the agent reaches its model by itself, or chooses it.
    pub async fn try_model(&self, settings: &AgentSettings) -> Result<Trial, Failure> {
        let (layers, key) = match self {
            Self::Builtin(builtin) => (builtin.layers.clone(), builtin.key.clone()),
            Self::Cli(agent) => {
                let endpoint = agent.access.policy.model.as_ref();
                let Some(endpoint) = endpoint.filter(|_| settings.model.is_some()) else {
                    return Ok(Trial::NoServer);
                };
                let mut settings = settings.clone();
                settings.profile = None;
                if settings.kind == AgentKind::Copilot {
                    settings.wire_api = settings.wire_api.at(&endpoint.base_url);
                }
                let mut layers = layers(&settings);
                layers.flags.push(no_other_key());
                (layers, endpoint.key.clone())
            }
        };
        let trial = Catalogue::standard().try_model(layers, key).await;
        trial.map_err(|failure| Failure {
            hint: failure.hint.as_deref().map(as_settings),
            ..failure
        })
    }
}

/// The harness's configuration, as `[agent]` gives it.
fn layers(settings: &AgentSettings) -> Layers {
    // Left to the program, it is the profile's to choose.
    let wire_api = Some(settings.wire_api).filter(|it| *it != WireApi::Auto);
    let flags = [
        ("provider", "kind", json!("openai")),
        ("provider", "base_url", json!(settings.base_url)),
        ("provider", "model", json!(settings.model)),
        ("provider", "wire_api", json!(wire_api)),
        ("loop", "max_steps", json!(settings.max_requests)),
        ("code-worker", "enabled", json!(false)),
    ];
    let flags = flags.into_iter().filter(|(.., value)| !value.is_null());
    Layers {
        environment: Layers::environment(),
        profile: settings.profile.clone(),
        patches: Vec::new(),
        flags: flags
            .map(|(it, key, value)| setting(it, key, value))
            .collect(),
    }
}

/// The setting for a provider that is handed its key, and must look for no other.
fn no_other_key() -> Setting {
    setting("provider", "api_key_env", json!(""))
}

/// A hint of the harness, which names the flags of `chat`, with the settings of `[agent]`.
fn as_settings(hint: &str) -> String {
    (hint.replace("--base-url", "agent.base_url"))
        .replace("--api-key-env", "agent.api_key_env")
        .replace("--model", "agent.model")
        .replace("--wire-api", "agent.wire_api")
        .replace("--patch", "agent.profile")
}

/// The variable whose key was named for the server in force, if it is set.
fn key_variable(
    settings: &AgentSettings,
    layers: &Layers,
    variable: Env,
) -> Result<Option<String>, Error> {
    if settings.api_key_env.is_some() {
        return Ok(settings.api_key_env.clone());
    }
    let config = Catalogue::standard().configure(layers)?.json(false);
    let name = config["plugins"]["provider"]["api_key_env"].as_str();
    let Some(name) = name.filter(|name| !name.is_empty()) else {
        return Ok(None);
    };
    if name != KEY_VARIABLE && variable(name).is_none() {
        let reason = format!("{name} is not set, and agent.profile names it as api_key_env");
        return Err(harness::Error::new(reason, Some(format!("export {name}"))).into());
    }
    Ok(variable(name).map(|_| name.to_owned()))
}

fn setting(plugin: &str, key: &str, value: Value) -> Setting {
    Setting::new("[agent]", plugin, key, value)
}

fn session_in(log: &Path) -> Result<Session, Error> {
    let last = SessionLog::open(log)?.sessions()?.pop();
    Ok(last.map_or(Session::New, |last| Session::Id(last.id)))
}

/// The model's `check` tool. It hands each request to [`Builtin::plan`], which can run a job.
fn check_tool(requests: mpsc::UnboundedSender<Reply>) -> Tool {
    let description = "Run Ruff, `spack audit` and the concretizer on the recipe. Builds nothing.";
    code::check_tool(description, move |call| {
        let (reply, result) = oneshot::channel();
        drop(requests.send(reply));
        async move {
            let result = call.cancel.run_until_cancelled(result).await;
            (result.and_then(Result::ok)).unwrap_or_else(|| Err(Failure::new("cancelled")))
        }
    })
}

fn checked(preview: Preview) -> Output {
    let cause = preview.failure.map(|failure| failure.diagnosis.cause);
    let summary = cause
        .as_deref()
        .unwrap_or("the recipe passed the check, and concretizes");
    let data = json!({"passed": cause.is_none(), "cause": cause,
                      "check_output": preview.check_output, "solve_output": preview.concretizer_output});
    Output::new(summary, data).met(cause.is_none())
}

/// Charges a reply's tokens, and stops the turn at a request for which none are left.
fn spend(allowance: &Allowance, update: &Update, stop: &CancellationToken) {
    let Update::Logged(record) = update else {
        return;
    };
    match &record.event {
        Logged::Reply(reply) => {
            allowance.charge((reply.usage.input_tokens).saturating_add(reply.usage.output_tokens));
        }
        Logged::Request { .. } if allowance.is_spent() => stop.cancel(),
        _ => {}
    }
}

/// Shows a tool's result or a retry as a line of the progress.
fn tell(progress: &Progress, update: &Update) {
    let line = match update {
        Update::Logged(record) => match &record.event {
            Logged::Result(result) => format!("{}: {}", result.name, result.summary),
            _ => return,
        },
        Update::Retry { reason, wait } => format!("{reason}; trying again in {wait:.1?}"),
        _ => return,
    };
    progress.emit(Event::Output {
        activity: "agent".into(),
        line: text::one_line(&line, LINE_WIDTH),
    });
}
