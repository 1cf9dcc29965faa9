//! Starts plugins in the order of their needs, and undoes them in reverse.
//!
//! It knows nothing of models, tools or screens. Plugins name capabilities, never one another.

mod bus;
mod plugin;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use bus::Bus;
pub use plugin::{Capability, Key, Plugin, Scope};
use plugin::{Provided, Undo};

use super::Error;
use crate::text;

/// Any error with a message and a hint. `?` makes one of every error of the library, and of text.
pub type Fault = Box<dyn miette::Diagnostic + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// Waits for a capability whose plugin is off.
    Suspended,
    Off,
}

pub struct Kernel {
    /// The plugins, each after those that it needs.
    slots: Vec<Slot>,
    provided: Provided,
    bus: Bus,
}

struct Slot {
    plugin: Plugin,
    state: State,
    effects: Vec<Undo>,
}

impl Kernel {
    /// Starts the plugins. If a plugin fails, those that had started are undone.
    pub fn start(plugins: Vec<Plugin>) -> Result<Self, Error> {
        let ranks = ranks(&plugins)?;
        let mut ranked: Vec<_> = ranks.into_iter().zip(plugins).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        let slots = ranked.into_iter().map(|(_, plugin)| Slot {
            plugin,
            state: State::Suspended,
            effects: Vec::new(),
        });
        let mut kernel = Self {
            slots: slots.collect(),
            provided: Provided::default(),
            bus: Bus::default(),
        };
        kernel.wake()?;
        Ok(kernel)
    }

    pub fn get<C: Capability + ?Sized>(&self) -> Option<Arc<C>> {
        self.provided.get()
    }

    pub fn states(&self) -> Vec<(&'static str, State)> {
        (self.slots.iter())
            .map(|slot| (slot.plugin.name, slot.state))
            .collect()
    }

    /// Suspends all that depends on the plugin, and then undoes it.
    pub fn turn_off(&mut self, name: &str) -> Result<(), Error> {
        let index = self.find(name)?;
        let mut lost = self.slots[index].plugin.provides.clone();
        let mut dependents = Vec::new();
        for (later, slot) in self.slots.iter().enumerate().skip(index + 1) {
            if slot.state == State::Running && slot.plugin.inject.iter().any(|k| lost.contains(k)) {
                lost.extend(&slot.plugin.provides);
                dependents.push(later);
            }
        }
        for later in dependents.into_iter().rev() {
            self.stop(later, State::Suspended);
        }
        self.stop(index, State::Off);
        Ok(())
    }

    /// Starts the plugin, and all that was waiting for it.
    pub fn turn_on(&mut self, name: &str) -> Result<(), Error> {
        let index = self.find(name)?;
        if self.slots[index].state == State::Off {
            self.slots[index].state = State::Suspended;
        }
        self.wake()
    }

    fn find(&self, name: &str) -> Result<usize, Error> {
        let index = self.slots.iter().position(|slot| slot.plugin.name == name);
        index.ok_or_else(|| Error::new(format!("no plugin called {name} is mounted"), None))
    }

    fn wake(&mut self) -> Result<(), Error> {
        for index in 0..self.slots.len() {
            let slot = &self.slots[index];
            let is_there = |key| self.provided.0.contains_key(key);
            if slot.state == State::Suspended && slot.plugin.inject.iter().all(is_there) {
                self.launch(index)
                    .inspect_err(|_| self.stop(index, State::Off))?;
            }
        }
        Ok(())
    }

    fn launch(&mut self, index: usize) -> Result<(), Error> {
        let slot = &mut self.slots[index];
        let plugin = slot.plugin.name;
        let mut scope = Scope {
            plugin: &slot.plugin,
            provided: &mut self.provided,
            effects: &mut slot.effects,
            bus: &self.bus,
        };
        (slot.plugin.start)(&mut scope).map_err(|fault| {
            let reason = text::sentence(&*fault);
            let hint = fault.help().map(|hint| hint.to_string());
            Error::new(format!("cannot start the plugin {plugin}: {reason}"), hint)
        })?;
        let mut promised = slot.plugin.provides.iter();
        if let Some(key) = promised.find(|key| !self.provided.0.contains_key(key)) {
            let reason = format!("the plugin {plugin} started without providing the {key}");
            return Err(Error::new(reason, None));
        }
        slot.state = State::Running;
        Ok(())
    }

    fn stop(&mut self, index: usize, state: State) {
        let slot = &mut self.slots[index];
        while let Some(undo) = slot.effects.pop() {
            undo();
        }
        (self.provided.0).retain(|key, _| !slot.plugin.provides.contains(key));
        slot.state = state;
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        for index in (0..self.slots.len()).rev() {
            self.stop(index, State::Off);
        }
    }
}

/// When each plugin starts: after those that it needs, and otherwise as they are listed.
fn ranks(plugins: &[Plugin]) -> Result<Vec<usize>, Error> {
    let provider = |key: &Key| plugins.iter().position(|it| it.provides.contains(key));
    let mut needs = Vec::new();
    for (index, plugin) in plugins.iter().enumerate() {
        let name = plugin.name;
        for key in &plugin.provides {
            if let Some(first) = provider(key).filter(|first| *first != index) {
                let first = plugins[first].name;
                let reason = format!("the plugins {first} and {name} both provide the {key}");
                return Err(Error::new(reason, Some("disable one of them".into())));
            }
        }
        let providers = plugin.inject.iter().map(|key| {
            provider(key).ok_or_else(|| {
                let reason = format!("the plugin {name} needs the {key}, which no plugin provides");
                let hint = format!("enable the plugin that provides it, or disable {name}");
                Error::new(reason, Some(hint))
            })
        });
        needs.push(providers.collect::<Result<Vec<_>, _>>()?);
    }
    let mut ranks = vec![None; plugins.len()];
    let mut started = 0;
    for first in 0..plugins.len() {
        let mut path = vec![first];
        while let Some(&last) = path.last().filter(|last| ranks[**last].is_none()) {
            let Some(&next) = needs[last].iter().find(|next| ranks[**next].is_none()) else {
                ranks[last] = Some(started);
                started += 1;
                path.pop();
                continue;
            };
            if let Some(start) = path.iter().position(|seen| *seen == next) {
                let circle = path[start..].iter().chain([&next]);
                let circle = circle
                    .map(|i| plugins[*i].name)
                    .collect::<Vec<_>>()
                    .join(" → ");
                let reason = format!("plugins need one another in a circle: {circle}");
                return Err(Error::new(reason, None));
            }
            path.push(next);
        }
    }
    Ok(ranks.into_iter().flatten().collect())
}

/// Locks a mutex, even a poisoned one: one plugin's panic is no reason to stop the others.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
