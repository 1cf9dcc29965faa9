//! Typed events: a listener hears every event of the type that it asked for, in order.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{Fault, locked};

type Listener = dyn Fn(&dyn Any) -> Result<(), Fault> + Send + Sync;

/// The listeners of one kernel. Cheap to clone.
#[derive(Clone, Default)]
pub struct Bus(Arc<Mutex<Listeners>>);

#[derive(Default)]
struct Listeners {
    next: u64,
    by_age: BTreeMap<u64, Arc<Listener>>,
}

impl Bus {
    /// Adds a listener, and returns what removes it.
    pub(super) fn listen<E: Any>(
        &self,
        listener: impl Fn(&E) -> Result<(), Fault> + Send + Sync + 'static,
    ) -> impl FnOnce() + Send + 'static {
        let typed = move |event: &dyn Any| event.downcast_ref().map_or(Ok(()), &listener);
        let mut listeners = locked(&self.0);
        let id = listeners.next;
        listeners.next += 1;
        listeners.by_age.insert(id, Arc::new(typed));
        let bus = self.clone();
        move || drop(locked(&bus.0).by_age.remove(&id))
    }

    /// Every listener hears the event, even if one fails. The first failure is returned.
    pub fn emit<E: Any>(&self, event: &E) -> Result<(), Fault> {
        // Copied, so that a listener may itself emit.
        let listeners: Vec<_> = locked(&self.0).by_age.values().cloned().collect();
        let results: Vec<_> = listeners.iter().map(|hear| hear(event)).collect();
        results.into_iter().collect()
    }
}
