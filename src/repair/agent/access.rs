//! How an agent gets to its model: who holds the credential, and which hosts are allowed.

use secrecy::{ExposeSecret, SecretString};

use super::{Env, Error, from_environment, set};
use crate::config::{AgentKind, AgentSettings};
use crate::runner::broker::{Endpoint, Policy, Site};
use crate::runner::{Backend, Job, Mask};
use crate::text;

/// The one variable for Copilot's token. `GH_TOKEN` and `GITHUB_TOKEN` can usually push.
const TOKEN_VARIABLE: &str = "COPILOT_GITHUB_TOKEN";
const SUBSCRIPTION_HOSTS: [&str; 5] = [
    "github.com",
    "api.github.com",
    "*.githubcopilot.com",
    "copilot-proxy.githubusercontent.com",
    "*.ghe.com",
];

pub(super) struct ModelAccess {
    pub policy: Policy,
    pub credential: Option<Credential>,
}

pub(super) struct Credential {
    /// The name of the variable that holds it.
    pub variable: String,
    pub value: SecretString,
    /// Whether the job gets that variable, since the broker cannot add the key for it.
    is_in_job: bool,
}

/// The variable by which an agent's job would get `secret` as its credential, if it would.
pub fn hands_over(settings: &AgentSettings, secret: &SecretString) -> Option<String> {
    let credential = ModelAccess::read(settings, &from_environment)
        .ok()?
        .credential?;
    let is_it = credential.value.expose_secret() == secret.expose_secret();
    (is_it && credential.is_in_job).then_some(credential.variable)
}

impl ModelAccess {
    pub fn read(settings: &AgentSettings, variable: Env) -> Result<Self, Error> {
        let subscription = settings.kind == AgentKind::Copilot && settings.base_url.is_none();
        let name = match settings.api_key_env.as_deref() {
            None if subscription => {
                variable(TOKEN_VARIABLE).ok_or(Error::MissingToken)?;
                Some(TOKEN_VARIABLE)
            }
            name => name,
        };
        let mut credential = None;
        if let Some(name) = name {
            let value = variable(name).ok_or_else(|| Error::MissingKey(name.into()))?;
            let value = value.trim();
            if !value.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(Error::MalformedKey(name.into()));
            }
            if subscription && value.starts_with("ghp_") {
                return Err(Error::ClassicToken(name.into()));
            }
            // Its variable may have any name, and on the host a build inherits it.
            text::keep_secret(value);
            credential = Some(Credential {
                variable: name.into(),
                value: value.into(),
                is_in_job: settings.base_url.is_none(),
            });
        }
        let mut hosts = settings.allow_hosts.clone();
        if subscription {
            hosts.extend(SUBSCRIPTION_HOSTS.map(String::from));
        }
        let policy = Policy {
            model: settings.base_url.clone().map(|base_url| Endpoint {
                base_url,
                key: credential.as_ref().map(|key| key.value.clone()),
                max_requests: settings.max_requests.into(),
                allowance: settings.allowance.clone(),
            }),
            hosts,
            open: settings.allow_all_urls,
            site: Site::read(variable),
        };
        let key = credential.as_ref().map(|it| (&it.variable, it.is_in_job));
        tracing::debug!(
            subscription,
            ?key,
            "the key's variable, and whether the job gets it"
        );
        Ok(Self { policy, credential })
    }

    pub fn mask(&self) -> Mask {
        Mask::new(self.credential.as_ref().map(|key| &key.value))
    }

    /// Gives the job the credential, if the broker cannot hold it instead.
    pub fn grant(&self, job: &mut Job, backend: Backend) {
        if !backend.isolates() {
            withhold_passwords(job);
        }
        let Some(credential) = &self.credential else {
            return;
        };
        if credential.is_in_job {
            (job.secrets).insert(credential.variable.clone(), credential.value.clone());
        } else if !backend.isolates() {
            // The host backend would inherit it, unless its name looks like a secret's.
            set(job, &credential.variable, "");
        }
    }
}

/// Empties the inherited variables whose addresses hold a password. Only a proxy's is needed.
fn withhold_passwords(job: &mut Job) {
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let is_proxy = name.to_ascii_lowercase().ends_with("_proxy");
        if !is_proxy && value.contains("://") && text::redact(&value) != value {
            job.env.entry(name.into()).or_default();
        }
    }
}
