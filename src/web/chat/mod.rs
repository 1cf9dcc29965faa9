//! The chat: one conversation of the built-in agent, which every open page sees and can answer.

mod board;
mod routes;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::entry::cleaned;
use super::{Error, Result};
use crate::harness::kernel::locked;
use crate::harness::{Config, Conversation, Session, Setup};
use board::Board;
pub(super) use routes::routes;

pub struct Chat {
    config: Config,
    /// Its approver and its listener are replaced by a board's.
    setup: Setup,
    /// Opened when it is first asked for, so that only looking at runs writes nothing.
    talk: Mutex<Option<Talk>>,
    /// Held for as long as a turn lasts.
    turn: Arc<tokio::sync::Mutex<()>>,
    cancel: CancellationToken,
}

#[derive(Clone)]
struct Talk {
    conversation: Arc<Conversation>,
    board: Arc<Board>,
    /// Of the latest turn.
    stop: Arc<Mutex<CancellationToken>>,
}

impl Chat {
    pub fn new(config: Config, setup: Setup, cancel: &CancellationToken) -> Self {
        Self {
            config,
            setup,
            talk: Mutex::default(),
            turn: Arc::default(),
            cancel: cancel.clone(),
        }
    }

    /// Waits for a cancelled turn to remove its jobs.
    pub(super) async fn settle(&self) {
        drop(self.turn.lock().await);
    }

    fn talk(&self) -> Result<Talk> {
        let mut talk = locked(&self.talk);
        if let Some(talk) = &*talk {
            return Ok(talk.clone());
        }
        Ok(talk.insert(self.open(self.setup.session.clone())?).clone())
    }

    fn open(&self, session: Session) -> Result<Talk> {
        let board = Arc::new(Board::default());
        let listening = Arc::clone(&board);
        let setup = Setup {
            session,
            api_key: self.setup.api_key.clone(),
            approver: board.clone(),
            listener: Arc::new(move |update| listening.hear(update)),
            ..Setup::new(self.setup.dir.clone())
        };
        let conversation = Conversation::open(&self.config, setup)?;
        conversation.history(|record| board.keep(record))?;
        Ok(Talk {
            conversation: conversation.into(),
            board,
            stop: Arc::default(),
        })
    }

    /// With the records whose sequence numbers are above `after`.
    fn document(&self, after: u32) -> Result<Value> {
        let Talk {
            conversation,
            board,
            ..
        } = self.talk()?;
        let mut document = board.document(after);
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
        let (talk, stop) = (self.talk()?, self.cancel.child_token());
        *locked(&talk.stop) = stop.clone();
        talk.board.begin();
        tokio::spawn(async move {
            let ended = talk.conversation.send(&text, &stop).await;
            talk.board.end(ended.err().map(Error::from), turn);
        });
        Ok(())
    }

    fn stop(&self) -> Result<()> {
        locked(&self.talk()?.stop).cancel();
        Ok(())
    }

    fn start_afresh(&self) -> Result<()> {
        let _turn = self.turn.try_lock().map_err(|_| Error::Busy)?;
        *locked(&self.talk) = Some(self.open(Session::New)?);
        Ok(())
    }
}
