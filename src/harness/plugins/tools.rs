//! The registry of tools. Each is registered for one role, and no other role sees it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::harness::kernel::{Capability, Fault, Scope, locked};
use crate::harness::tool::Tool;
use crate::harness::{NoSettings, Offer, Role};

/// The tools by name, so that the order of a request's tools does not depend on that of the
/// plugins.
#[derive(Default)]
pub struct Tools(Mutex<BTreeMap<String, (Role, Tool)>>);

impl Capability for Tools {
    const NAME: &'static str = "tools";
}

pub fn offer() -> Offer {
    Offer::new("tools", |_: NoSettings, scope| {
        Ok(scope.provide(Arc::<Tools>::default())?)
    })
    .provides::<Tools>()
}

impl Tools {
    /// Adds tools for a role, until the plugin of `scope` stops.
    pub fn register(
        self: &Arc<Self>,
        scope: &mut Scope,
        role: Role,
        tools: Vec<Tool>,
    ) -> Result<(), Fault> {
        for tool in tools {
            let name = tool.spec.name.clone();
            let mut registered = locked(&self.0);
            if registered.contains_key(&name) {
                return Err(format!("there is already a tool called {name}").into());
            }
            registered.insert(name.clone(), (role, tool));
            let registry = Arc::clone(self);
            scope.on_stop(move || drop(locked(&registry.0).remove(&name)));
        }
        Ok(())
    }

    pub(super) fn of(&self, role: Role) -> Vec<Tool> {
        let registered = locked(&self.0);
        let own = registered.values().filter(|(owner, _)| *owner == role);
        own.map(|(_, tool)| tool.clone()).collect()
    }

    pub(super) fn names(&self) -> Vec<String> {
        locked(&self.0).keys().cloned().collect()
    }
}
