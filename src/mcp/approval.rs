//! Asks the person behind an MCP client, by elicitation, which the client's model cannot answer.
//!
//! Before protocol 2026-07-28 the server sends a request during the call. Since then it returns
//! the question, and the client calls again with the answer.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use rmcp::model::{
    CallToolRequestParams, ElicitRequest, InputRequest, InputRequiredResult, ProtocolVersion,
    ServerRequest,
};
use rmcp::service::RequestContext;
use rmcp::{Peer, RoleServer};
use serde_json::{Value, json};

use crate::harness::capability::{Answer, Approver};
use crate::harness::kernel::locked;
use crate::harness::tool::Preview;
use crate::text;

const KEY: &str = "approval";
const MOST_OPEN: usize = 64;

/// What has been shown and not yet answered, each under a random name that is good once.
#[derive(Default)]
pub struct Questions(Mutex<VecDeque<(String, Preview)>>);

/// The approver of one call.
pub struct Asker {
    way: Way,
    questions: Arc<Questions>,
    /// What the person was shown before this call, and their response.
    answered: Option<(Preview, Value)>,
    open: Mutex<Option<InputRequiredResult>>,
}

/// How the client can be asked.
enum Way {
    None,
    Request(Peer<RoleServer>),
    Return,
}

impl Asker {
    pub fn new(
        questions: &Arc<Questions>,
        request: &CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Self {
        let elicitation = context.client_capabilities().and_then(|it| it.elicitation);
        let is_recent = |it: ProtocolVersion| it.as_str() >= ProtocolVersion::V_2026_07_28.as_str();
        let way = if !elicitation.is_some_and(|it| it.supports_form()) {
            Way::None
        } else if context.protocol_version().is_some_and(is_recent) {
            Way::Return
        } else {
            Way::Request(context.peer.clone())
        };
        let shown = request.request_state.as_ref().and_then(|name| {
            let mut open = locked(&questions.0);
            let index = open.iter().position(|(known, _)| known == name)?;
            Some(open.remove(index)?.1)
        });
        let responses = request.input_responses.as_ref();
        Self {
            way,
            questions: Arc::clone(questions),
            answered: shown.zip(responses.and_then(|it| it.get(KEY).cloned())),
            open: Mutex::default(),
        }
    }

    /// What to return in place of the call's result.
    pub fn open_question(&self) -> Option<InputRequiredResult> {
        locked(&self.open).take()
    }

    fn leave_open(&self, preview: &Preview) {
        let name = uuid::Uuid::new_v4().to_string();
        let mut open = locked(&self.questions.0);
        open.truncate(MOST_OPEN - 1);
        open.push_front((name.clone(), preview.clone()));
        let requests = [(KEY.to_owned(), InputRequest::Elicitation(form(preview)))];
        *locked(&self.open) = Some(InputRequiredResult::new(Some(requests.into()), Some(name)));
    }
}

impl Approver for Asker {
    fn approve<'a>(&'a self, preview: &'a Preview) -> BoxFuture<'a, Answer> {
        Box::pin(async move {
            match (&self.way, &self.answered) {
                (Way::None, _) => Answer::NobodyToAsk,
                (Way::Request(peer), _) => {
                    let response = peer.send_request(ServerRequest::ElicitRequest(form(preview)));
                    (response.await).map_or(Answer::NobodyToAsk, |it| answer(&json!(it)))
                }
                (Way::Return, Some((shown, response))) if shown == preview => answer(response),
                (Way::Return, _) => {
                    self.leave_open(preview);
                    Answer::NobodyToAsk
                }
            }
        })
    }
}

/// The question as a form with one box. It starts empty, so a client that accepts forms unseen
/// approves nothing.
fn form(preview: &Preview) -> ElicitRequest {
    let message = text::plain(&format!("{}?\n\n{}", preview.title, preview.diff));
    let approve = json!({"type": "boolean", "title": "Approve", "default": false});
    let schema = json!({"type": "object", "properties": {"approve": approve}});
    let form = json!({"mode": "form", "message": message.trim_end(), "requestedSchema": schema});
    ElicitRequest::new(serde_json::from_value(form).expect("a form of fixed shape"))
}

fn answer(response: &Value) -> Answer {
    if response["action"] == "accept" && response["content"]["approve"] == true {
        Answer::Approved
    } else {
        Answer::Declined
    }
}
