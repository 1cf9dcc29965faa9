//! Chooses who answers: a model behind an OpenAI-compatible server, or the offline rules.

mod completions;
mod dialect;
mod offline;
mod openai;
mod parts;
mod responses;
mod stream;
mod trouble;

use std::num::NonZero;
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use url::Url;

use super::Journal;
use crate::harness::capability::{Host, Network, Provider};
use crate::harness::{Error, Offer, Settings};
use crate::runner::broker::wire::WireApi;

pub const OPENAI: &str = "https://api.openai.com/v1";
const KEY_VARIABLE: &str = "OPENAI_API_KEY";
const MOST_RETRIES: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    /// Offline, unless there is a key or a `base_url`.
    Auto,
    Openai,
    Offline,
}

#[derive(Serialize, Deserialize)]
struct Choice {
    kind: Kind,
    base_url: Option<String>,
    model: String,
    wire_api: WireApi,
    /// The variable that holds the key. If it is empty, no key is sent.
    api_key_env: String,
    retries: usize,
    /// How long the server may be silent.
    timeout_seconds: NonZero<u32>,
    /// Whether a reply is refused if its count of tokens shows that the prompt was cut.
    notice_cuts: bool,
}

impl Default for Choice {
    fn default() -> Self {
        Self {
            kind: Kind::Auto,
            base_url: None,
            model: "gpt-5.4-nano".into(),
            wire_api: WireApi::Auto,
            api_key_env: KEY_VARIABLE.into(),
            retries: 4,
            timeout_seconds: const { NonZero::new(300).unwrap() },
            notice_cuts: true,
        }
    }
}

/// Checks the provider's settings. No message repeats a value, which might be a secret in the wrong
/// place.
impl Settings for Choice {
    fn check(&self) -> Result<(), String> {
        if !self
            .api_key_env
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            return Err("api_key_env must be the name of a variable, not the key".into());
        }
        if self.retries > MOST_RETRIES {
            return Err(format!("retries must be at most {MOST_RETRIES}"));
        }
        if self.model.trim().is_empty() {
            return Err("model is empty".into());
        }
        self.url().map(drop)
    }
}

impl Choice {
    fn url(&self) -> Result<Url, String> {
        let url = (Url::parse(self.base_url.as_deref().unwrap_or(OPENAI)).ok())
            .filter(|url| ["http", "https"].contains(&url.scheme()))
            .ok_or("base_url must be a URL such as http://localhost:8000/v1")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("base_url must hold no password; name a variable in api_key_env".into());
        }
        Ok(url)
    }
}

pub fn offer() -> Offer {
    Offer::new("provider", |choice: Choice, scope| {
        let given = scope.get::<Host>()?.api_key.clone();
        let given = given.map(|key| key.expose_secret().to_owned());
        let from_variable = std::env::var(&choice.api_key_env).ok();
        let keys = given.iter().chain(&from_variable).map(|key| key.trim());
        let keys: Vec<SecretString> = keys.filter(|key| !key.is_empty()).map(Into::into).collect();
        let journal = scope.get::<Journal>()?;
        for key in &keys {
            journal.hide(key.clone());
        }
        let key = keys.into_iter().next();
        let has_server = key.is_some() || choice.base_url.is_some();
        let needs_key = !["", KEY_VARIABLE].contains(&choice.api_key_env.as_str())
            || (choice.kind == Kind::Openai && !has_server);
        let provider: Arc<dyn Provider> = if choice.kind == Kind::Offline {
            Arc::new(offline::Offline)
        } else if needs_key && key.is_none() {
            let hint = "set OPENAI_API_KEY, or the variable that api_key_env names; \
                        a server of your own, given by --base-url, may need no key";
            return Err(Error::new("there is no API key", Some(hint.into())).into());
        } else if has_server {
            let network = scope.get::<dyn Network>()?;
            Arc::new(openai::OpenAi::new(&choice, key, &*network)?)
        } else {
            Arc::new(offline::Offline)
        };
        tracing::debug!(
            provider = provider.describe(),
            has_server,
            "chose a provider"
        );
        Ok(scope.provide(provider)?)
    })
    .inject::<Host>()
    .inject::<Journal>()
    .inject::<dyn Network>()
    .provides::<dyn Provider>()
}
