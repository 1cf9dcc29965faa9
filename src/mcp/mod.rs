//! Serves a toolbox to an MCP client, on standard input and output.

mod approval;

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, ToolAnnotations,
};
use rmcp::service::{RequestContext, serve_server_with_ct};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio::sync::{RwLock, watch};
use tokio_util::sync::CancellationToken;

use crate::harness::Toolbox;
use crate::harness::event::ToolCall;
use crate::harness::tool::{AgentId, Call, Effect, Failure, Output, Tool};
use crate::progress::{Event, Progress};
use crate::text;
use approval::{Asker, Questions};

/// The most bytes of a message. Arguments are only paths and specs, and parsing one can take a
/// hundred times its size in memory.
const LARGEST_MESSAGE: usize = 1 << 20;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("cannot talk to the MCP client: {0}")]
#[diagnostic(help("an MCP client starts this command; see docs/mcp.md"))]
pub struct Error(String);

struct Server {
    program: &'static str,
    toolbox: Arc<Toolbox>,
    questions: Arc<Questions>,
    /// Lets the server wait for its calls: each holds a read lock until its jobs are gone.
    at_work: Arc<RwLock<()>>,
}

/// Answers calls until the input has ended or `cancel` has fired, and every call has cleaned up.
pub async fn serve(
    program: &'static str,
    toolbox: Toolbox,
    cancel: &CancellationToken,
) -> Result<(), Error> {
    let (end, at_work) = (cancel.child_token(), Arc::<RwLock<()>>::default());
    let server = Server {
        program,
        toolbox: Arc::new(toolbox),
        questions: Arc::default(),
        at_work: Arc::clone(&at_work),
    };
    let (input, output) = rmcp::transport::io::stdio();
    let input = input.chain(AtEnd(end.clone()));
    let transport = AsyncRwTransport::new(input, output).with_max_line_length(LARGEST_MESSAGE);
    let ending = match serve_server_with_ct(server, transport, end.clone()).await {
        Ok(running) => (running.waiting().await.map(drop)).map_err(|error| error.to_string()),
        Err(_) if end.is_cancelled() => Ok(()),
        Err(error) => Err(error.to_string()),
    };
    end.cancel();
    drop(at_work.write().await);
    ending.map_err(Error)
}

/// An empty reader that follows the input, and cancels the calls when that ends. rmcp would let
/// them go on for longer than clients wait before a kill.
struct AtEnd(CancellationToken);

impl AsyncRead for AtEnd {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context, _: &mut ReadBuf) -> Poll<io::Result<()>> {
        self.0.cancel();
        Poll::Ready(Ok(()))
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(self.program, env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.toolbox.tools().into_iter().map(described);
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let name = request.name.to_string();
        if self.toolbox.tools().iter().all(|it| it.spec.name != name) {
            let message = format!("there is no tool {name}");
            return Err(ErrorData::invalid_params(message, None));
        }
        let asker = Arc::new(Asker::new(&self.questions, &request, &context));
        let wanted = ToolCall {
            id: context.id.to_string(),
            name,
            arguments: Value::from(request.arguments.unwrap_or_default()).to_string(),
        };
        let call = Call {
            cancel: context.ct.clone(),
            progress: progress(&context),
            agent: AgentId::main(),
        };
        let (toolbox, approver) = (Arc::clone(&self.toolbox), Arc::clone(&asker));
        let share = Arc::clone(&self.at_work).read_owned().await;
        // rmcp may drop this handler, and a call must get to remove its jobs.
        let task = tokio::spawn(async move {
            let _share = share;
            toolbox.call(&wanted, approver, call).await
        });
        let crashed = |_| ErrorData::internal_error("the tool crashed", None);
        let result = task.await.map_err(crashed)?;
        Ok((asker.open_question()).map_or_else(|| reply(result).into(), Into::into))
    }
}

fn described(tool: Tool) -> rmcp::model::Tool {
    let hints = ToolAnnotations::new().read_only(tool.effect == Effect::Read);
    let schema = tool.spec.parameters.as_object().cloned();
    let (name, description) = (tool.spec.name, tool.spec.description);
    rmcp::model::Tool::new(name, description, schema.unwrap_or_default()).annotate(hints)
}

/// A tool's result in MCP's form. A goal that was not met is a result, and not an error.
fn reply(result: Result<Output, Failure>) -> CallToolResult {
    match result {
        Ok(mut output) => {
            if let Some(fields) = output.data.as_object_mut() {
                fields.insert("goal_met".into(), output.met.into());
            }
            CallToolResult::structured(output.data)
        }
        Err(failure) => CallToolResult::error(vec![ContentBlock::text(failure.to_string())]),
    }
}

/// Sends progress to a client that asked for it. One that reads slowly misses the older lines.
fn progress(context: &RequestContext<RoleServer>) -> Progress {
    let Some(token) = context.meta.get_progress_token() else {
        return Progress::new(drop);
    };
    let ((sender, mut latest), peer) = (watch::channel(String::new()), context.peer.clone());
    tokio::spawn(async move {
        let mut count = 0.0;
        while latest.changed().await.is_ok() {
            count += 1.0;
            let line = latest.borrow_and_update().clone();
            let notice = ProgressNotificationParam::new(token.clone(), count).with_message(line);
            drop(peer.notify_progress(notice).await);
        }
    });
    Progress::new(move |event| {
        drop(line(event).map(|line| sender.send(text::redact(&text::plain(&line)))));
    })
}

fn line(event: Event) -> Option<String> {
    match event {
        Event::Started { activity }
        | Event::Heartbeat { activity, .. }
        | Event::Step { activity, .. } => Some(activity),
        Event::Advanced {
            activity,
            done,
            total,
            ..
        } => Some(format!("{activity}: {done} of {total}")),
        Event::Section(text) | Event::Note(text) | Event::Warning(text) => Some(text),
        Event::Part { name, event } => Some(format!("{name}: {}", line(*event)?)),
        Event::PartEnded { name, ok } => Some(match ok {
            Some(true) => format!("{name}: passed"),
            Some(false) => format!("{name}: failed"),
            None => format!("{name}: skipped"),
        }),
        _ => None,
    }
}
