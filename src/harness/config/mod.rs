//! Layers of configuration: defaults, the environment, a profile, each patch, then flags.
//!
//! They choose and configure plugins, and remember which layer set each value. A key stays with the
//! server that it was named for.

mod file;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};

use super::catalogue::{Catalogue, Offer, Presence, Table};
use super::kernel::Plugin;
use super::plugins::OPENAI;
use super::{Error, Result};
use crate::files::written::forms::{self, Fault, Problem};
use crate::hardware::Bytes;
use crate::text::suggest;

const VERSION: i64 = 1;
const ENABLED: &str = "enabled";
const PROVIDER: &str = "provider";

#[derive(Clone, Debug, Default)]
pub struct Layers {
    /// Usually [`Layers::environment`].
    pub environment: Vec<Setting>,
    /// A name, or the path of a `.toml` file.
    pub profile: Option<String>,
    pub patches: Vec<PathBuf>,
    pub flags: Vec<Setting>,
}

impl Layers {
    pub fn environment() -> Vec<Setting> {
        let variables = [("OPENAI_BASE_URL", "base_url"), ("OPENAI_MODEL", "model")];
        let set = variables.into_iter().filter_map(|(variable, key)| {
            let value = std::env::var(variable).ok().filter(|it| !it.is_empty())?;
            Some(Setting::new(&format!("${variable}"), PROVIDER, key, value))
        });
        set.collect()
    }
}

/// One value, and where it came from.
#[derive(Clone, Debug)]
pub struct Setting {
    origin: String,
    plugin: String,
    key: String,
    value: Value,
}

impl Setting {
    /// One setting of a plugin. `origin` is for people, such as `--model`.
    pub fn new(origin: &str, plugin: &str, key: &str, value: impl Serialize) -> Self {
        Self {
            origin: origin.to_owned(),
            plugin: plugin.to_owned(),
            key: key.to_owned(),
            value: serde_json::to_value(value).unwrap_or_default(),
        }
    }
}

/// The checked result of all layers. It holds no secret.
#[derive(Clone)]
pub struct Config(Vec<Section>);

#[derive(Clone)]
struct Section {
    offer: Offer,
    enabled: bool,
    settings: Table,
    origins: BTreeMap<String, String>,
}

impl Catalogue {
    pub fn configure(&self, layers: &Layers) -> Result<Config> {
        let sections = self.offers.iter().map(|offer| Section {
            enabled: offer.presence != Presence::Off,
            settings: offer.defaults.clone(),
            origins: BTreeMap::new(),
            offer: offer.clone(),
        });
        let mut config = Config(sections.collect());
        let profile = layers.profile.as_deref().unwrap_or("default");
        let mut files = vec![file::profile(self, profile)?];
        for patch in &layers.patches {
            files.push(file::read(self, "patch", patch)?);
        }
        // `OPENAI_API_KEY` is the key of `OPENAI_BASE_URL`, so that layer never clears the key.
        self.apply(&mut config, &layers.environment)?;
        for layer in files.iter().chain([&layers.flags]) {
            let before = config.server();
            self.apply(&mut config, layer)?;
            if config.server() != before {
                self.apply(&mut config, withdrawal(layer).as_slice())?;
            }
        }
        for section in config.0.iter().filter(|section| section.enabled) {
            (section.offer.check)(&section.settings).map_err(|reason| {
                let origins = section.origins.iter();
                let origins: Vec<_> = origins.map(|(key, at)| format!("{key} by {at}")).collect();
                let hint =
                    (!origins.is_empty()).then(|| format!("set here: {}", origins.join(", ")));
                Error::new(format!("plugins.{}: {reason}", section.offer.name), hint)
            })?;
        }
        Ok(config)
    }

    fn apply(&self, config: &mut Config, layer: &[Setting]) -> Result<()> {
        for setting in layer {
            let mut sections = config.0.iter_mut();
            let section = sections.find(|it| it.offer.name == setting.plugin);
            (section.ok_or_else(|| self.no_plugin(&setting.origin, &setting.plugin))?)
                .set(setting)?;
        }
        Ok(())
    }

    fn no_plugin(&self, origin: &str, name: &str) -> Error {
        let hint = suggest(name, self.offers.iter().map(|offer| offer.name));
        Error::new(
            format!("{origin}: there is no plugin called {name}"),
            Some(hint),
        )
    }
}

/// The setting that clears the key, for a layer that names another server and no key for it.
fn withdrawal(layer: &[Setting]) -> Option<Setting> {
    let named = |key| (layer.iter()).rfind(|it| it.plugin == PROVIDER && it.key == key);
    let server = named("base_url").filter(|_| named("api_key_env").is_none())?;
    let origin = format!("{}, which names no key for its server", server.origin);
    Some(Setting::new(&origin, PROVIDER, "api_key_env", ""))
}

impl Section {
    fn set(&mut self, setting: &Setting) -> Result<()> {
        let Setting {
            origin,
            plugin,
            key,
            value,
        } = setting;
        let mistake = |reason: &str, hint| {
            Error::new(format!("{origin}: plugins.{plugin}.{key} {reason}"), hint)
        };
        let wrong = |fault: Fault| {
            let hint = match &fault.problem {
                Problem::UnknownChoice(word, known) => Some(suggest(word, known.iter().copied())),
                Problem::Value { hint, .. } => Some(hint.clone()),
                Problem::UnknownKey(..) | Problem::NotTable => None,
            };
            mistake(&fault.to_string(), hint)
        };
        let mut origin = origin.clone();
        if key == ENABLED {
            self.enabled = forms::read(value.clone()).map_err(wrong)?;
            if !self.enabled && self.offer.presence == Presence::Required {
                let hint = "every agent runs with this plugin; remove the line";
                return Err(mistake("cannot be false", Some(hint.into())));
            }
        } else {
            if !self.settings.contains_key(key) {
                let known = self.offer.defaults.keys().map(String::as_str);
                let hint = suggest(key, known.chain([ENABLED]));
                return Err(mistake("is not a setting", Some(hint)));
            }
            let value = self.read(key, value).map_err(wrong)?;
            match (&mut self.settings[key], value) {
                (Value::Array(old), Value::Array(more)) if self.offer.lists_only_grow => {
                    for item in more {
                        if !old.contains(&item) {
                            old.push(item);
                        }
                    }
                    if let Some(earlier) = self.origins.get(key) {
                        origin = format!("{earlier}, {origin}");
                    }
                }
                (old, value) => *old = value,
            }
        }
        self.origins.insert(key.clone(), origin);
        Ok(())
    }

    /// A value in its plain form, as the plugin's own type reads it: `5` for `"5"`.
    fn read(&self, key: &str, value: &Value) -> std::result::Result<Value, Fault> {
        let size = value.as_str().filter(|_| key.ends_with("_bytes"));
        let size = size.and_then(|text| text.parse::<Bytes>().ok());
        let mut table = self.settings.clone();
        table.retain(|_, value| !value.is_null());
        table.insert(key.into(), size.map_or(value.clone(), |size| json!(size)));
        Ok((self.offer.read)(table.into())?[key].take())
    }

    /// Each key, its value and its layer.
    fn values(&self) -> impl Iterator<Item = (&str, Value, &str)> {
        let settings = self.settings.iter();
        let settings = settings.map(|(key, value)| (key.as_str(), value.clone()));
        let all = [(ENABLED, json!(self.enabled))].into_iter().chain(settings);
        all.map(|(key, value)| (key, value, self.origins.get(key).map_or("default", |it| it)))
    }
}

impl Config {
    /// The settings as JSON. With `explain`, each value is `{value, layer}`.
    pub fn json(&self, explain: bool) -> Value {
        let table = |section: &Section| -> Value {
            let entries = section.values().map(|(key, value, layer)| {
                (
                    key,
                    if explain {
                        json!({"value": value, "layer": layer})
                    } else {
                        value
                    },
                )
            });
            entries.collect()
        };
        let plugins: Value = self.0.iter().map(|it| (it.offer.name, table(it))).collect();
        json!({"version": VERSION, "plugins": plugins})
    }

    /// The settings as a profile. With `explain`, a comment names each value's layer.
    pub fn toml(&self, explain: bool) -> String {
        let mut text = format!("version = {VERSION}\n");
        for section in &self.0 {
            let _ = writeln!(text, "\n[plugins.{}]", section.offer.name);
            for (key, value, layer) in section.values() {
                let _ = match toml::Value::try_from(value) {
                    Ok(value) if explain => {
                        writeln!(text, "{:39} # {layer}", format!("{key} = {value}"))
                    }
                    Ok(value) => writeln!(text, "{key} = {value}"),
                    Err(_) => writeln!(text, "# {key} is not set"),
                };
            }
        }
        text
    }

    /// The scheme, host and port that requests to a model would go to.
    pub(super) fn server(&self) -> Option<url::Origin> {
        let provider = self.0.iter().find(|it| it.offer.name == PROVIDER)?;
        let base_url = provider.settings.get("base_url")?.as_str();
        Some(url::Url::parse(base_url.unwrap_or(OPENAI)).ok()?.origin())
    }

    pub(super) fn plugins(&self) -> Vec<Plugin> {
        let enabled = self.0.iter().filter(|section| section.enabled);
        enabled
            .map(|it| it.offer.plugin(it.settings.clone()))
            .collect()
    }

    /// The tools of all plugins, even those that are off, so that one patch serves every profile.
    pub(super) fn declared_tools(&self) -> Vec<&'static str> {
        let names = self.0.iter().flat_map(|section| section.offer.tools);
        names.copied().collect()
    }

    pub(super) fn is_required(&self, plugin: &str) -> bool {
        let mut offers = self.0.iter().map(|section| &section.offer);
        offers.any(|offer| offer.name == plugin && offer.presence == Presence::Required)
    }
}
