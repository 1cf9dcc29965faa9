//! The chat: one conversation of the built-in agent, which every open page sees and can answer.

mod routes;
mod transcript;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::entry::cleaned;
use super::{Error, Result};
use crate::harness::kernel::locked;
use crate::harness::{Config, Conversation, Session, Setup};
pub(super) use routes::routes;
use transcript::Transcript;

pub struct Chat {
    config: Config,
    /// How to open a conversation. A transcript takes the place of its approver and its listener.
    setup: Setup,
    /// `None` until it is first asked for, so that only looking at runs writes nothing.
    current: Mutex<Option<Current>>,
    /// Held for as long as a turn lasts.
    turn: Arc<tokio::sync::Mutex<()>>,
    cancel: CancellationToken,
}

/// The conversation that is open.
#[derive(Clone)]
struct Current {
    conversation: Arc<Conversation>,
    transcript: Arc<Transcript>,
    /// Cancels the latest turn.
    stop: Arc<Mutex<CancellationToken>>,
}

impl Chat {
    pub fn new(config: Config, setup: Setup, cancel: &CancellationToken) -> Self {
        Self {
            config,
            setup,
            current: Mutex::default(),
            turn: Arc::default(),
            cancel: cancel.clone(),
        }
    }

    /// Waits for a cancelled turn to remove its jobs.
    pub(super) async fn settle(&self) {
        drop(self.turn.lock().await);
    }

    fn current(&self) -> Result<Current> {
        let mut current = locked(&self.current);
        if let Some(current) = &*current {
            return Ok(current.clone());
        }
        Ok(current
            .insert(self.open(self.setup.session.clone())?)
            .clone())
    }

    fn open(&self, session: Session) -> Result<Current> {
        let transcript = Arc::new(Transcript::default());
        let listening = Arc::clone(&transcript);
        let setup = Setup {
            session,
            api_key: self.setup.api_key.clone(),
            approver: transcript.clone(),
            listener: Arc::new(move |update| listening.update(update)),
            ..Setup::new(self.setup.dir.clone())
        };
        let conversation = Conversation::open(&self.config, setup)?;
        conversation.history(|record| transcript.keep(record))?;
        Ok(Current {
            conversation: conversation.into(),
            transcript,
            stop: Arc::default(),
        })
    }

    /// The state of the chat, with the records whose sequence numbers are above `after`.
    fn document(&self, after: u32) -> Result<Value> {
        let Current {
            conversation,
            transcript,
            ..
        } = self.current()?;
        let mut document = transcript.document(after);
        document["session"] = json!(conversation.id());
        document["provider"] = cleaned(json!(conversation.provider()));
        document["usage"] = json!(conversation.usage());
        Ok(document)
    }

    /// Begins a turn, which goes on whether or not a page is open.
    fn send(&self, text: String) -> Result<()> {
        if text.trim().is_empty() {
            return Err(Error::BadRequest("the message is empty".into()));
        }
        let turn = Arc::clone(&self.turn).try_lock_owned();
        let turn = turn.map_err(|_| Error::Busy)?;
        let (current, stop) = (self.current()?, self.cancel.child_token());
        *locked(&current.stop) = stop.clone();
        current.transcript.begin();
        tokio::spawn(async move {
            let ended = current.conversation.send(&text, &stop).await;
            current.transcript.end(ended.err().map(Error::from), turn);
        });
        Ok(())
    }

    fn stop(&self) -> Result<()> {
        locked(&self.current()?.stop).cancel();
        Ok(())
    }

    fn start_afresh(&self) -> Result<()> {
        let _turn = self.turn.try_lock().map_err(|_| Error::Busy)?;
        *locked(&self.current) = Some(self.open(Session::New)?);
        Ok(())
    }
}
