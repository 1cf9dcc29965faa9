//! The chat's part of the API.

use std::sync::Arc;

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Chat;
use crate::harness::capability::Answer;
use crate::web::Result;
use crate::web::response::in_thread;

type Shared = State<Arc<Chat>>;
type Body<T> = std::result::Result<Json<T>, JsonRejection>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Since {
    #[serde(default)]
    after: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    text: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Decision {
    approved: bool,
}

pub fn routes(chat: Arc<Chat>) -> Router {
    Router::new()
        .route("/chat", get(document))
        .route("/chat/messages", post(send))
        .route("/chat/approvals/{id}", post(answer))
        .route("/chat/cancel", post(|chat| act(chat, Chat::stop)))
        .route("/chat/new", post(|chat| act(chat, Chat::start_afresh)))
        .with_state(chat)
}

async fn document(
    State(chat): Shared,
    since: std::result::Result<Query<Since>, QueryRejection>,
) -> Result<Json<Value>> {
    let after = since?.after;
    in_thread(move || chat.document(after)).await
}

async fn act(
    State(chat): Shared,
    action: impl FnOnce(&Chat) -> Result<()> + Send + 'static,
) -> Result<Json<Value>> {
    in_thread(move || action(&chat).map(|()| json!({}))).await
}

async fn send(chat: Shared, message: Body<Message>) -> Result<Json<Value>> {
    let Json(Message { text }) = message?;
    act(chat, |chat| chat.send(text)).await
}

async fn answer(chat: Shared, Path(id): Path<String>, body: Body<Decision>) -> Result<Json<Value>> {
    let answer = if body?.approved {
        Answer::Approved
    } else {
        Answer::Declined
    };
    act(chat, move |chat| {
        chat.current()?.transcript.answer(&id, answer)
    })
    .await
}
