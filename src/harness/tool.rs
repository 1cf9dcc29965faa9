//! What a tool is. Nothing here needs a model, so the MCP server calls the same tools.
//!
//! A call has two halves. [`Tool::prepare`] validates the arguments and changes nothing. The
//! [`Action`] that it returns says what it would do, so that the gate and a person can judge
//! exactly what will then be run.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::schema;
use crate::progress::Progress;
use crate::{files, text};

/// What a call does to the world. The gate judges this, never the model's own words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Changes nothing.
    Read,
    /// Runs a fixed job, which writes only its own outputs.
    Run,
    /// Changes a file of the user's. A person must approve the preview.
    Edit,
    /// Changes a directory that a worker was given, where the change is checked and can be undone.
    Draft,
    /// Reads from the network.
    Fetch,
    /// Starts another agent.
    Delegate,
}

/// What a model or an MCP client is told of a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub name: String,
    pub description: String,
    /// The JSON schema of the arguments, which every call is checked against.
    pub parameters: Value,
}

impl Spec {
    /// The tool as a model's server is told of it, on either API.
    pub fn function(&self) -> Value {
        json!({"name": self.name, "description": self.description,
               "parameters": schema::without_long_limits(self.parameters.clone())})
    }
}

type Prepare = dyn Fn(Value) -> Result<Action, Failure> + Send + Sync;

/// Something that an agent can call. Cheap to clone.
#[derive(Clone)]
pub struct Tool {
    pub spec: Spec,
    /// What an action does, unless it is [`Action::done`].
    pub effect: Effect,
    prepare: Arc<Prepare>,
}

impl Tool {
    /// A tool whose schema comes from `A`, with its doc comments as descriptions, and allows no
    /// other field.
    pub fn new<A: DeserializeOwned + JsonSchema>(
        name: &str,
        description: &str,
        effect: Effect,
        prepare: impl Fn(A) -> Result<Action, Failure> + Send + Sync + 'static,
    ) -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
        let mut parameters = (settings.into_generator().into_root_schema_for::<A>()).to_value();
        if let Some(root) = parameters.as_object_mut() {
            root.retain(|key, _| !["$schema", "title", "description"].contains(&key.as_str()));
            root.entry("properties").or_insert(json!({}));
            root.insert("additionalProperties".into(), false.into());
        }
        schema::spell_out(&mut parameters);
        Self {
            spec: Spec {
                name: name.to_owned(),
                description: description.trim().to_owned(),
                parameters,
            },
            effect,
            prepare: Arc::new(move |arguments| {
                let arguments = serde_json::from_value(arguments);
                prepare(arguments.map_err(|error| invalid(&error.to_string()))?)
            }),
        }
    }

    /// Limits a parameter to values that are known only at run time, such as the installed skills.
    #[must_use]
    pub fn choices(mut self, parameter: &str, values: &[impl AsRef<str>]) -> Self {
        if let Some(property) = self.spec.parameters["properties"].get_mut(parameter) {
            property["enum"] = values.iter().map(|value| json!(value.as_ref())).collect();
        }
        self
    }

    pub fn prepare(&self, arguments: Value) -> Result<Action, Failure> {
        schema::check(&self.spec.parameters, &arguments).map_err(|reason| invalid(&reason))?;
        (self.prepare)(arguments)
    }

    /// What this action of the tool does.
    pub fn effect_of(&self, action: &Action) -> Effect {
        match action.work {
            Work::Done(_) => Effect::Read,
            Work::Pending(_) => self.effect,
        }
    }
}

fn invalid(reason: &str) -> Failure {
    Failure::new(format!("invalid arguments: {reason}"))
}

/// A validated call that has not been run.
pub struct Action {
    /// What it would change. An [`Effect::Edit`] without one is refused.
    pub preview: Option<Preview>,
    /// Whether a person must approve it, whatever its tool's effect and the gate's settings.
    pub needs_approval: bool,
    work: Work,
}

type Run = dyn FnOnce(Call) -> BoxFuture<'static, Result<Output, Failure>> + Send;

enum Work {
    Done(Output),
    Pending(Box<Run>),
}

impl Action {
    /// An action that is still to be run. When `call.cancel` fires, `run` must end its jobs and
    /// return: it is awaited, not dropped.
    pub fn new<F>(run: impl FnOnce(Call) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Output, Failure>> + Send + 'static,
    {
        Self {
            preview: None,
            needs_approval: false,
            work: Work::Pending(Box::new(|call| Box::pin(run(call)))),
        }
    }

    /// An action that preparing has already answered, such as an edit that is only to be shown.
    pub fn done(output: Output) -> Self {
        Self {
            preview: None,
            needs_approval: false,
            work: Work::Done(output),
        }
    }

    #[must_use]
    pub fn previewed(mut self, preview: Preview) -> Self {
        self.preview = Some(preview);
        self
    }

    /// Makes a person approve a call that goes further than its tool usually does. With `None`, it
    /// does not.
    #[must_use]
    pub fn once_approved(mut self, preview: Option<Preview>) -> Self {
        self.needs_approval = preview.is_some();
        self.preview = preview;
        self
    }

    /// Runs the action. The result is for a model, and so is redacted, whatever the tool.
    pub async fn run(self, call: Call) -> Result<Output, Failure> {
        let result = match self.work {
            Work::Done(output) => Ok(output),
            Work::Pending(run) => run(call).await,
        };
        result.map(Output::redacted).map_err(Failure::redacted)
    }
}

/// What a person sees before approving.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preview {
    /// One line, such as `Change runs/jets/config.yaml`.
    pub title: String,
    /// The change, in unified format.
    pub diff: String,
    /// The command line that does the same, for when nobody can be asked.
    pub command: Option<String>,
}

/// What a running action is given.
#[derive(Clone)]
pub struct Call {
    pub cancel: CancellationToken,
    pub progress: Progress,
    /// The agent that called.
    pub agent: AgentId,
}

/// An agent and those that started it, such as `main/code-1/web-2`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AgentId(String);

impl AgentId {
    pub fn main() -> Self {
        Self("main".into())
    }

    pub fn child(&self, name: &str) -> Self {
        Self(format!("{self}/{name}"))
    }

    /// How many agents are above it: 0 for the one that a conversation is with.
    pub fn depth(&self) -> usize {
        self.0.matches('/').count()
    }

    /// Its last part, such as `web-2`.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }
}

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The result of a call that did its work.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// What people are shown, and the offline provider's answer. Its first line must stand alone,
    /// since that is all that remains of an old call in a long conversation.
    pub summary: String,
    /// For the model: a string as it is, and anything else as JSON.
    pub data: Value,
    /// False when the work was done and its goal was not met, as when a test fails.
    pub met: bool,
}

impl Output {
    pub fn new(summary: impl Into<String>, data: impl Serialize) -> Self {
        Self {
            summary: summary.into(),
            data: json!(data),
            met: true,
        }
    }

    #[must_use]
    pub fn met(mut self, met: bool) -> Self {
        self.met = met;
        self
    }

    fn redacted(mut self) -> Self {
        self.summary = text::redact(&self.summary);
        text::redact_json(&mut self.data);
        self
    }

    pub fn text(&self) -> String {
        (self.data.as_str()).map_or_else(|| self.data.to_string(), str::to_owned)
    }
}

/// Why a call or a command could not do its work, as a model or a front end is told it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    pub hint: Option<String>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            hint: None,
        }
    }

    /// Any of the library's errors: its causes in one sentence, and what to do next.
    pub fn of(error: &dyn miette::Diagnostic) -> Self {
        // Any write can meet a full disk, and the remedy is always the same.
        let hint = match error.source() {
            Some(cause) if files::is_disk_full(cause) => Some(files::MAKE_ROOM.into()),
            _ => error.help().map(|hint| hint.to_string()),
        };
        let message = text::plain(&text::sentence(error));
        Self { message, hint }
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// The failure without its secrets, as a model may see it.
    #[must_use]
    pub fn redacted(self) -> Self {
        Self {
            message: text::redact(&self.message),
            hint: self.hint.as_deref().map(text::redact),
        }
    }
}

impl<E: miette::Diagnostic> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::of(&error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error: {}", self.message)?;
        (self.hint.iter()).try_for_each(|hint| write!(f, "\nhint: {hint}"))
    }
}
