//! Whole conversations, with a stand-in for the provider and tools that only count their runs.

mod budget;
mod log;
mod permissions;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::capability::{Answer, Approver, Listener, Provider, SubAgents};
use super::event::{Note, Reply, Status, ToolCall};
use super::kernel::locked;
use super::tool::{Action, Effect, Failure, Output, Preview, Tool};
use super::*;

/// Plays the model and the person, and notes what it is shown and what is run.
#[derive(Default)]
struct StandIn {
    replies: Mutex<VecDeque<Reply>>,
    answers: Mutex<VecDeque<Answer>>,
    views: Mutex<Vec<View>>,
    runs: Mutex<Vec<&'static str>>,
}

impl Provider for StandIn {
    fn describe(&self) -> String {
        "a stand-in".into()
    }

    fn reply<'a>(
        &'a self,
        view: &'a View,
        _: &'a Listener<'a>,
    ) -> BoxFuture<'a, std::result::Result<Reply, Failure>> {
        locked(&self.views).push(view.clone());
        let reply = locked(&self.replies).pop_front();
        Box::pin(async { Ok(reply.unwrap_or_else(done)) })
    }
}

impl Approver for StandIn {
    fn approve<'a>(&'a self, _: &'a Preview) -> BoxFuture<'a, Answer> {
        Box::pin(async {
            locked(&self.answers)
                .pop_front()
                .unwrap_or(Answer::NobodyToAsk)
        })
    }
}

fn done() -> Reply {
    Reply {
        text: "done".into(),
        ..Reply::default()
    }
}

/// One reply, with a call for each `TOOL ARGUMENTS`.
fn calling(lines: &[&str]) -> Reply {
    let calls = lines.iter().map(|line| {
        let (name, arguments) = line.split_once(' ').unwrap_or((line, ""));
        ToolCall {
            id: uuid::Uuid::new_v4().to_string(),
            name: name.into(),
            arguments: arguments.into(),
        }
    });
    Reply {
        calls: calls.collect(),
        ..Reply::default()
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Arguments {
    path: Option<String>,
    bytes: Option<usize>,
}

impl StandIn {
    fn tool(self: &Arc<Self>, name: &'static str, effect: Effect) -> Tool {
        let stand_in = Arc::clone(self);
        Tool::new(name, "", effect, move |Arguments { path, bytes }| {
            let stand_in = Arc::clone(&stand_in);
            let action = Action::new(move |_| async move {
                locked(&stand_in.runs).push(name);
                Ok(Output::new(
                    "ran",
                    format!("head{}tail", "é".repeat(bytes.unwrap_or(0) / 2)),
                ))
            });
            Ok(match path {
                Some(title) => action.previewed(Preview {
                    title,
                    diff: "+new".into(),
                    command: None,
                }),
                None => action,
            })
        })
    }

    /// A tool that starts a worker, which logs a manifest.
    fn delegate(name: &str, role: Role, tools: Vec<Tool>, workers: Arc<dyn SubAgents>) -> Tool {
        let manifest = |_| async {
            let (name, data) = ("code/manifest".into(), json!({}));
            vec![Note { name, data }]
        };
        let agent = Agent::new(role, "work", tools).before_end(manifest);
        Tool::new(name, "", Effect::Delegate, move |_: Arguments| {
            let (workers, agent) = (Arc::clone(&workers), agent.clone());
            Ok(Action::new(|call| async move {
                let turn = workers.run(agent, "task", &call).await;
                Ok(Output::new("", turn.ending))
            }))
        })
    }

    fn catalogue(self: &Arc<Self>) -> Catalogue {
        let (mut catalogue, provider, this) = (Catalogue::standard(), self.clone(), self.clone());
        let provider = Offer::new("provider", move |_: NoSettings, scope| {
            Ok(scope.provide::<dyn Provider>(provider.clone())?)
        });
        catalogue.add(provider.provides::<dyn Provider>());
        let tools = Offer::new("counted", move |_: NoSettings, scope| {
            let (tools, workers) = (scope.get::<Tools>()?, scope.get::<dyn SubAgents>()?);
            let own = vec![
                this.tool("draft", Effect::Draft),
                this.tool("check", Effect::Run),
            ];
            let main = vec![
                this.tool("read", Effect::Read),
                this.tool("edit", Effect::Edit),
                this.tool("misplaced", Effect::Draft),
                Self::delegate("code", Role::Code, own, workers.clone()),
            ];
            tools.register(scope, Role::Main, main)?;
            let own = vec![
                this.tool("fetch", Effect::Fetch),
                this.tool("check", Effect::Run),
            ];
            tools.register(
                scope,
                Role::Code,
                vec![Self::delegate("web", Role::Web, own, workers)],
            )
        });
        let tools = tools.declares(&["draft", "check", "fetch"]);
        catalogue.add(tools.inject::<Tools>().inject::<dyn SubAgents>());
        catalogue
    }
}

struct Desk {
    dir: tempfile::TempDir,
    stand_in: Arc<StandIn>,
}

impl Desk {
    fn new() -> Self {
        Self {
            dir: tempfile::tempdir().unwrap(),
            stand_in: Arc::default(),
        }
    }

    fn open(&self, patch: &str, session: Session) -> Result<Conversation> {
        let file = self.dir.path().join("patch.toml");
        std::fs::write(&file, patch).unwrap();
        let layers = Layers {
            patches: vec![file],
            ..Layers::default()
        };
        let setup = Setup {
            session,
            approver: self.stand_in.clone(),
            ..Setup::new(self.dir.path().to_owned())
        };
        Conversation::open(&self.stand_in.catalogue().configure(&layers)?, setup)
    }

    fn start(patch: &str) -> (Self, Conversation) {
        let desk = Self::new();
        let conversation = desk.open(patch, Session::New).unwrap();
        (desk, conversation)
    }

    async fn turn(&self, with: &Conversation, text: &str, replies: Vec<Reply>) -> Turn {
        *locked(&self.stand_in.replies) = replies.into();
        with.send(text, &CancellationToken::new()).await.unwrap()
    }

    fn runs(&self) -> String {
        std::mem::take(&mut *locked(&self.stand_in.runs)).join(" ")
    }

    fn views(&self) -> Vec<View> {
        locked(&self.stand_in.views).clone()
    }
}

fn statuses(turn: &Turn) -> Vec<Status> {
    turn.calls.iter().map(|call| call.status).collect()
}

fn events(conversation: &Conversation) -> Vec<Value> {
    let mut events = Vec::new();
    conversation
        .history(|record| events.push(json!(record)))
        .unwrap();
    events
}
