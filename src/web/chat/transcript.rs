//! What a page shows of a conversation, and the question that waits for a button.

use std::collections::BTreeMap;
use std::sync::Mutex;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::{OwnedMutexGuard, oneshot};
use uuid::Uuid;

use crate::harness::capability::{Answer, Approver};
use crate::harness::event::{Event, Record, Update};
use crate::harness::kernel::locked;
use crate::harness::tool::Preview;
use crate::web::entry::cleaned;
use crate::web::{Error, Result};
use crate::{progress, text};

#[derive(Default)]
pub struct Transcript(Mutex<State>);

#[derive(Default)]
struct State {
    /// The conversation's events, by sequence number.
    records: BTreeMap<u32, Record>,
    is_busy: bool,
    /// The reply that is arriving.
    draft: String,
    /// What had arrived of a reply when its turn ended, by the sequence number of that end.
    cut_short: BTreeMap<u32, String>,
    /// The last sign of life of a tool, or of a request that is sent again.
    activity: Option<String>,
    questions: Vec<Question>,
    /// Why the last message began no turn.
    error: Option<Value>,
}

struct Question {
    /// A random name that is never used again, so an answer is to the very diff that was shown.
    id: Uuid,
    preview: Preview,
    reply: oneshot::Sender<Answer>,
}

impl Transcript {
    pub fn update(&self, update: &Update) {
        match update {
            Update::Logged(record) => self.keep(record.clone()),
            Update::Text { agent, text } if agent.depth() == 0 => locked(&self.0).draft += text,
            Update::Text { .. } => {}
            Update::Retry { reason, .. } => {
                let mut state = locked(&self.0);
                state.draft.clear();
                state.activity = Some(format!("{reason}; trying again"));
            }
            Update::Progress(event) => {
                if let Some(activity) = activity(event) {
                    locked(&self.0).activity = Some(activity);
                }
            }
        }
    }

    pub fn keep(&self, record: Record) {
        let mut state = locked(&self.0);
        if matches!(record.event, Event::TurnEnd { .. }) {
            let arrived = state.shown_draft().to_owned();
            state.cut_short.entry(record.sequence).or_insert(arrived);
        }
        (state.draft, state.activity) = Default::default();
        if matches!(
            record.event,
            Event::TurnStart { .. }
                | Event::Reply(_)
                | Event::Call(_)
                | Event::Approval { .. }
                | Event::Result(_)
                | Event::TurnEnd { .. }
        ) {
            state.records.insert(record.sequence, record);
        }
    }

    pub fn begin(&self) {
        let mut state = locked(&self.0);
        (state.is_busy, state.error) = (true, None);
    }

    /// Marks a turn's end, and unlocks `turn` at once, so that whoever sees it can begin the next.
    pub fn end(&self, error: Option<Error>, turn: OwnedMutexGuard<()>) {
        let mut state = locked(&self.0);
        (state.is_busy, state.error) = (false, error.map(|it| it.document()["error"].take()));
        drop(turn);
    }

    pub fn document(&self, after: u32) -> Value {
        let state = locked(&self.0);
        let shown = |record: &Record| {
            let mut shown = json!(record);
            if let Some(draft) = state.cut_short.get(&record.sequence) {
                shown["draft"] = json!(draft);
            }
            shown
        };
        let records = state.records.values().filter(|it| it.sequence > after);
        let records: Vec<_> = records.map(shown).collect();
        let mut document = cleaned(json!({
            "busy": state.is_busy,
            "records": records,
            "draft": state.shown_draft(),
            "activity": state.activity,
            "error": state.error,
        }));
        // Not redacted, since a person must see all that they approve.
        let open = state.questions.iter().find(|it| !it.reply.is_closed());
        document["approval"] = json!(open.map(|Question { id, preview, .. }| {
            json!({"id": id, "title": text::plain(&preview.title), "diff": text::plain(&preview.diff)})
        }));
        document
    }

    pub fn answer(&self, id: &str, answer: Answer) -> Result<()> {
        let questions = &mut locked(&self.0).questions;
        let position = questions.iter().position(|it| it.id.to_string() == id);
        let sent = position.and_then(|at| questions.remove(at).reply.send(answer).ok());
        sent.ok_or(Error::NotAsked)
    }
}

impl State {
    /// The draft without its last word, which may be half a secret.
    fn shown_draft(&self) -> &str {
        self.draft.trim_end_matches(|c: char| !c.is_whitespace())
    }
}

impl Approver for Transcript {
    fn approve<'a>(&'a self, preview: &'a Preview) -> BoxFuture<'a, Answer> {
        let (reply, answer) = oneshot::channel();
        let questions = &mut locked(&self.0).questions;
        questions.retain(|it| !it.reply.is_closed());
        questions.push(Question {
            id: Uuid::new_v4(),
            preview: preview.clone(),
            reply,
        });
        Box::pin(async { answer.await.unwrap_or(Answer::Declined) })
    }
}

fn activity(event: &progress::Event) -> Option<String> {
    use progress::Event::{Advanced, Note, Output, Part, Started, Warning};
    match event {
        Started { activity } => Some(activity.clone()),
        Output { activity, line } => Some(format!("{activity}: {line}")),
        Advanced { done, total, .. } => Some(format!("{done} of {total} events")),
        Note(text) | Warning(text) => Some(text.clone()),
        Part { event, .. } => activity(event),
        _ => None,
    }
}
