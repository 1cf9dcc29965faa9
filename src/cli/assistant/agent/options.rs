//! The flags that configure the agent, and become the last of its layers.

use std::path::PathBuf;

use secrecy::SecretString;

use crate::harness::{Layers, Session, Setting};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Agent")]
pub struct AgentOptions {
    /// A shipped profile, one in ~/.config/spack-agent/profiles, or a .toml file
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Settings to lay over the profile; may be repeated
    #[arg(long, value_name = "FILE")]
    patch: Vec<PathBuf>,
    /// Who answers; auto is offline unless there is a key or a base URL [default: auto]
    #[arg(long, value_parser = ["auto", "openai", "offline"], ignore_case = true)]
    provider: Option<String>,
    #[arg(long, value_name = "URL")]
    #[arg(help = "An OpenAI-compatible server [default: $OPENAI_BASE_URL]")]
    base_url: Option<String>,
    #[arg(long, value_name = "NAME")]
    #[arg(help = "The model's name [default: $OPENAI_MODEL, or gpt-5.4-nano]")]
    model: Option<String>,
    /// The server's API; auto is responses where the server wants that [default: auto]
    #[arg(long, value_name = "API", ignore_case = true)]
    #[arg(value_parser = ["auto", "completions", "responses"])]
    wire_api: Option<String>,
    #[arg(long, value_name = "VARIABLE")]
    #[arg(help = "The variable with the server's key [default: OPENAI_API_KEY, \
                  or none for another server than its own]")]
    api_key_env: Option<String>,
    /// The server's key; others can see arguments, so prefer --api-key-env
    #[arg(long, value_name = "KEY")]
    pub api_key: Option<SecretString>,
    /// The log of all sessions [default: WORKSPACE/logs/agent/session.sqlite]
    #[arg(long, value_name = "FILE")]
    session_log: Option<String>,
}

impl AgentOptions {
    pub fn layers(&self) -> Layers {
        let flags = [
            ("--provider", "provider", "kind", &self.provider),
            ("--base-url", "provider", "base_url", &self.base_url),
            (
                "--api-key-env",
                "provider",
                "api_key_env",
                &self.api_key_env,
            ),
            ("--model", "provider", "model", &self.model),
            ("--wire-api", "provider", "wire_api", &self.wire_api),
            ("--session-log", "session-log", "path", &self.session_log),
        ];
        let given = flags.into_iter().filter_map(|(flag, plugin, key, value)| {
            Some(Setting::new(flag, plugin, key, value.as_ref()?))
        });
        let log = self.session_log.iter();
        let log = log.map(|_| Setting::new("--session-log", "session-log", "enabled", true));
        Layers {
            environment: Layers::environment(),
            profile: self.profile.clone(),
            patches: self.patch.clone(),
            flags: given.chain(log).collect(),
        }
    }
}

/// What `chat`, `ask` and `serve` share.
#[derive(Debug, clap::Args)]
pub struct Talk {
    /// Continue the latest session
    #[arg(long)]
    resume: bool,
    /// Continue this session; `pkg-assistant sessions` lists them
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Print the agent's configuration, and do nothing else
    #[arg(long)]
    pub dump_config: bool,
    /// The same, with the layer that set each value
    #[arg(long)]
    pub explain_config: bool,
    #[command(flatten)]
    pub agent: AgentOptions,
}

impl Talk {
    pub fn session(&self) -> Session {
        match &self.session {
            Some(id) => Session::Id(id.clone()),
            None if self.resume => Session::Latest,
            None => Session::New,
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct Ask {
    /// What you want, in plain words
    #[arg(required_unless_present_any = ["dump_config", "explain_config"])]
    pub message: Vec<String>,
    #[command(flatten)]
    pub talk: Talk,
}
