//! What a plugin declares, and what it may do while it starts.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::{Bus, Error, Fault};

/// Something that one plugin offers to others: a type, or a `dyn Trait`.
pub trait Capability: Send + Sync + 'static {
    /// What messages call it.
    const NAME: &'static str;
}

/// Identifies a capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    id: TypeId,
    name: &'static str,
}

impl Key {
    pub fn of<C: Capability + ?Sized>() -> Self {
        Self {
            id: TypeId::of::<C>(),
            name: C::NAME,
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "capability `{}`", self.name)
    }
}

pub type Start = dyn Fn(&mut Scope) -> Result<(), Fault> + Send + Sync;
pub(super) type Undo = Box<dyn FnOnce() + Send>;

pub struct Plugin {
    pub name: &'static str,
    pub inject: Vec<Key>,
    pub provides: Vec<Key>,
    /// Starts the plugin. It is called again when one that was off or suspended comes back.
    pub start: Box<Start>,
}

/// The capabilities that are there. Each value is an `Arc` of its key's capability.
#[derive(Default)]
pub(super) struct Provided(pub HashMap<Key, Box<dyn Any + Send + Sync>>);

impl Provided {
    pub fn get<C: Capability + ?Sized>(&self) -> Option<Arc<C>> {
        self.0.get(&Key::of::<C>())?.downcast_ref().cloned()
    }
}

/// A starting plugin's access to the rest. Whatever it does through this is undone when it stops.
pub struct Scope<'a> {
    pub(super) plugin: &'a Plugin,
    pub(super) provided: &'a mut Provided,
    pub(super) effects: &'a mut Vec<Undo>,
    pub(super) bus: &'a Bus,
}

impl Scope<'_> {
    /// A capability that the plugin declared in `inject`.
    pub fn get<C: Capability + ?Sized>(&self) -> Result<Arc<C>, Error> {
        let is_declared = self.plugin.inject.contains(&Key::of::<C>());
        let found = self.provided.get().filter(|_| is_declared);
        found.ok_or_else(|| self.undeclared::<C>())
    }

    /// A capability that the plugin declared in `provides`.
    pub fn provide<C: Capability + ?Sized>(&mut self, capability: Arc<C>) -> Result<(), Error> {
        if !self.plugin.provides.contains(&Key::of::<C>()) {
            return Err(self.undeclared::<C>());
        }
        (self.provided.0).insert(Key::of::<C>(), Box::new(capability));
        Ok(())
    }

    pub fn on<E: Any>(
        &mut self,
        listener: impl Fn(&E) -> Result<(), Fault> + Send + Sync + 'static,
    ) {
        self.on_stop(self.bus.listen(listener));
    }

    pub fn on_stop(&mut self, undo: impl FnOnce() + Send + 'static) {
        self.effects.push(Box::new(undo));
    }

    pub fn bus(&self) -> Bus {
        self.bus.clone()
    }

    fn undeclared<C: Capability + ?Sized>(&self) -> Error {
        let (plugin, key) = (self.plugin.name, Key::of::<C>());
        Error::new(
            format!("the plugin {plugin} uses the {key} without declaring it"),
            None,
        )
    }
}
