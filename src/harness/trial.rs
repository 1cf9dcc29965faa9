//! Tries a model's server with one tool call, as an agent would make it. Nothing is logged.

use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;
use serde_json::json;

use super::capability::Provider;
use super::conversation::{host, need};
use super::event::{Event, Reply, Usage};
use super::kernel::Kernel;
use super::tool::{Failure, Spec};
use super::{Catalogue, Layers, Role, Setting, Setup, View};
use crate::runner::broker::is_loopback;
use crate::runner::broker::wire::WireApi;
use crate::{files, text};

const TOOL: &str = "ping";
/// Long enough for a server that first has to load its model.
const PATIENCE: Duration = Duration::from_mins(3);
const PLUGINS: [&str; 3] = ["provider", "journal", "network"];

/// A trial that found nothing wrong.
#[derive(Debug)]
pub enum Trial {
    NoServer,
    /// `SPACK_AGENT_OFFLINE` is set, and this provider is not on the loopback.
    Forbidden(String),
    Called {
        provider: String,
        api: WireApi,
        usage: Usage,
    },
}

impl Catalogue {
    /// Asks the server that `layers` configure to call a tool.
    pub async fn try_model(
        &self,
        mut layers: Layers,
        api_key: Option<SecretString>,
    ) -> Result<Trial, Failure> {
        (layers.flags).push(Setting::new("doctor", "provider", "retries", 0));
        let config = self.configure(&layers)?;
        let mut plugins = config.plugins();
        plugins.retain(|it| PLUGINS.contains(&it.name));
        let setup = Setup {
            api_key,
            ..Setup::new(PathBuf::new())
        };
        plugins.insert(0, host(&setup));
        let provider = need::<dyn Provider>(&Kernel::start(plugins)?)?;
        let Some(api) = provider.api() else {
            return Ok(Trial::NoServer);
        };
        let (view, name) = (request(), provider.describe());
        let server = config.server().map(|it| it.ascii_serialization());
        let is_local = server.is_some_and(|it| it.parse().is_ok_and(|url| is_loopback(&url)));
        if files::offline() && !is_local {
            return Ok(Trial::Forbidden(name));
        }
        let reply = tokio::time::timeout(PATIENCE, provider.reply(&view, &|_| {})).await;
        let reply = reply.map_err(|_| {
            let reason = format!("{name} gave no whole reply in {} s", PATIENCE.as_secs());
            Failure::new(reason).hint("see the server's log; it may be busy, or still loading")
        })??;
        judge(&name, &reply)?;
        Ok(Trial::Called {
            provider: name,
            api: provider.api().unwrap_or(api),
            usage: reply.usage,
        })
    }
}

fn request() -> View {
    let mut view = View::default();
    view.apply(&Event::AgentStart {
        role: Role::Main,
        instructions: String::new(),
        tools: vec![Spec {
            name: TOOL.into(),
            description: "Confirm that tools work.".into(),
            parameters: json!({"type": "object", "properties": {}}),
        }],
    });
    let text = format!("Call {TOOL}.");
    view.apply(&Event::TurnStart { text });
    view
}

fn judge(provider: &str, reply: &Reply) -> Result<(), Failure> {
    let quoted = |text: &str| format!("{:?}", text::one_line(text, 80));
    let fault = match reply.calls.first() {
        None => format!("called no tool, and said {}", quoted(&reply.text)),
        Some(call) if call.name != TOOL => {
            format!("called {}, which it was not given", quoted(&call.name))
        }
        Some(call) if !call.parsed().is_ok_and(|it| it.is_object()) => {
            format!("gave {} as a tool's arguments", quoted(&call.arguments))
        }
        Some(_) => return Ok(()),
    };
    Err(Failure::new(format!("{provider} {fault}")).hint(
        "choose a model that can call tools, and have the server read its calls \
         (llama.cpp: a chat template with tools; vLLM: --enable-auto-tool-choice)",
    ))
}
