//! The one way into the log: numbers each event, hides its secrets, and hands it to all who listen.

use std::sync::{Arc, Mutex};

use secrecy::SecretString;

use crate::harness::event::{Event, Record, SCHEMA_VERSION, Update, Usage};
use crate::harness::kernel::{Bus, Capability, locked};
use crate::harness::tool::{AgentId, Failure};
use crate::harness::{NoSettings, Offer, Role};
use crate::runner::Mask;

pub struct Journal {
    bus: Bus,
    secrets: Mutex<Vec<SecretString>>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    session: String,
    sequence: u32,
    workers: u32,
    usage: Usage,
}

impl Capability for Journal {
    const NAME: &'static str = "log";
}

pub fn offer() -> Offer {
    Offer::new("journal", |_: NoSettings, scope| {
        let journal = Journal {
            bus: scope.bus(),
            secrets: Mutex::default(),
            tally: Mutex::default(),
        };
        Ok(scope.provide(Arc::new(journal))?)
    })
    .provides::<Journal>()
}

impl Journal {
    pub fn begin(&self, session: &str) {
        session.clone_into(&mut locked(&self.tally).session);
    }

    /// Keeps a secret out of every later event, and so out of every request's text.
    pub fn hide(&self, secret: SecretString) {
        locked(&self.secrets).push(secret);
    }

    /// Takes a record into account, whether it is new or replayed.
    pub(super) fn count(&self, record: &Record) {
        let mut tally = locked(&self.tally);
        tally.sequence = tally.sequence.max(record.sequence);
        let number = record.agent.name().rsplit_once('-');
        let number = number.and_then(|(_, number)| number.parse().ok());
        tally.workers = tally.workers.max(number.unwrap_or(0));
        if let Event::Reply(reply) = &record.event {
            tally.usage += reply.usage;
        }
    }

    /// Logs an event, and returns it as it was logged.
    pub fn record(&self, agent: &AgentId, event: Event) -> Result<Event, Failure> {
        let mut event = self.masked(event)?;
        event.redact(agent);
        let record = {
            let mut tally = locked(&self.tally);
            tally.sequence += 1;
            Record {
                schema_version: SCHEMA_VERSION,
                session: tally.session.clone(),
                sequence: tally.sequence,
                time: jiff::Timestamp::now(),
                agent: agent.clone(),
                event: event.clone(),
            }
        };
        self.count(&record);
        let stored = self.bus.emit(&record);
        self.tell(&Update::Logged(record));
        stored.map(|()| event).map_err(|fault| Failure::of(&*fault))
    }

    /// Sends an update to the screens. One that fails is no reason to stop.
    pub(super) fn tell(&self, update: &Update) {
        drop(self.bus.emit(update));
    }

    pub(super) fn new_worker(&self, parent: &AgentId, role: Role) -> AgentId {
        let mut tally = locked(&self.tally);
        tally.workers += 1;
        parent.child(&format!("{role}-{}", tally.workers))
    }

    pub fn usage(&self) -> Usage {
        locked(&self.tally).usage
    }

    fn masked(&self, event: Event) -> Result<Event, Failure> {
        let mask = Mask::new(locked(&self.secrets).iter());
        let unfit = |error| Failure::new(format!("cannot keep the key out of the log: {error}"));
        let mut json = serde_json::to_vec(&event).map_err(unfit)?;
        if mask.apply(&mut json) {
            serde_json::from_slice(&json).map_err(unfit)
        } else {
            Ok(event)
        }
    }
}
