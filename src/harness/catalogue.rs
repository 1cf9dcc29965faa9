//! The plugins and profiles that a program offers. Configuration chooses among them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::kernel::{Capability, Fault, Key, Plugin, Scope};
use crate::files::written::forms;

/// A plugin's table in the configuration: a struct whose `Default` gives the defaults.
///
/// A file's `path`, `dir`, `*_path` and `*_folder` are resolved against the file's directory.
pub trait Settings: Default + Serialize + DeserializeOwned {
    /// Checks what the types alone do not rule out. It sees the result of all layers.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct NoSettings {}

impl Settings for NoSettings {}

pub(super) type Table = Map<String, Value>;
type Start = dyn Fn(&Table, &mut Scope) -> Result<(), Fault> + Send + Sync;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Presence {
    /// No layer can turn it off.
    Required,
    On,
    Off,
}

/// A plugin, before it has its settings.
#[derive(Clone)]
pub struct Offer {
    pub(super) name: &'static str,
    pub(super) presence: Presence,
    /// Layers add to its lists, and cannot take from them.
    pub(super) lists_only_grow: bool,
    pub(super) tools: &'static [&'static str],
    pub(super) defaults: Table,
    /// Reads its table as written, and gives it back in plain forms.
    pub(super) read: fn(Value) -> Result<Value, forms::Fault>,
    pub(super) check: fn(&Table) -> Result<(), String>,
    inject: Vec<Key>,
    provides: Vec<Key>,
    start: Arc<Start>,
}

impl Offer {
    /// A plugin whose settings are in the table `[plugins.NAME]`.
    pub fn new<S: Settings>(
        name: &'static str,
        start: impl Fn(S, &mut Scope) -> Result<(), Fault> + Send + Sync + 'static,
    ) -> Self {
        let defaults = serde_json::json!(S::default());
        Self {
            name,
            presence: Presence::On,
            lists_only_grow: false,
            tools: &[],
            defaults: defaults.as_object().cloned().unwrap_or_default(),
            read: |table| forms::read::<S>(table).map(|it| serde_json::json!(it)),
            check: |table| typed::<S>(table)?.check(),
            inject: Vec::new(),
            provides: Vec::new(),
            start: Arc::new(move |table, scope| start(typed(table)?, scope)),
        }
    }

    #[must_use]
    pub fn inject<C: Capability + ?Sized>(mut self) -> Self {
        self.inject.push(Key::of::<C>());
        self
    }

    #[must_use]
    pub fn provides<C: Capability + ?Sized>(mut self) -> Self {
        self.provides.push(Key::of::<C>());
        self
    }

    /// Lets the gate's rules name tools that are not registered at the start, as a worker's are
    /// not.
    #[must_use]
    pub fn declares(mut self, tools: &'static [&'static str]) -> Self {
        self.tools = tools;
        self
    }

    /// Leaves the plugin off until a layer sets `enabled = true`.
    #[must_use]
    pub fn off_by_default(mut self) -> Self {
        self.presence = Presence::Off;
        self
    }

    #[must_use]
    pub(super) fn required(mut self) -> Self {
        self.presence = Presence::Required;
        self
    }

    pub(super) fn plugin(&self, settings: Table) -> Plugin {
        let start = Arc::clone(&self.start);
        Plugin {
            name: self.name,
            inject: self.inject.clone(),
            provides: self.provides.clone(),
            start: Box::new(move |scope| start(&settings, scope)),
        }
    }
}

fn typed<S: Settings>(table: &Table) -> Result<S, String> {
    serde_json::from_value(table.clone().into()).map_err(|error| error.to_string())
}

#[derive(Clone)]
pub struct Catalogue {
    pub(super) offers: Vec<Offer>,
    /// The TOML of each profile, by its name.
    pub(super) profiles: BTreeMap<&'static str, &'static str>,
}

impl Catalogue {
    /// Adds an offer, in place of any of the same name.
    pub fn add(&mut self, offer: Offer) {
        match self.offers.iter_mut().find(|old| old.name == offer.name) {
            Some(old) => *old = offer,
            None => self.offers.push(offer),
        }
    }

    pub fn add_profile(&mut self, name: &'static str, toml: &'static str) {
        self.profiles.insert(name, toml);
    }
}
