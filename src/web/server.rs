//! The HTTP server: the page, and the API behind its token.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use axum::http::{Uri, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::access::{self, Token};
use super::assets::{self, POLICY, SCRIPT, STYLE};
use super::reader::{self, Edition, Reader};
use super::response::in_thread;
use super::{Chat, Error, Result, Site};
use crate::diagnosis::Position;
use crate::files::At;

const HEAD: &str =
    r#"<link rel="stylesheet" href="style.css"><script type="module" src="app.js"></script>"#;
const SOURCES: &str =
    "script-src 'self'; style-src 'self'; connect-src 'self'; frame-ancestors 'none'";

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    token: Arc<Token>,
}

struct Served {
    site: Site,
    reader: Reader,
}

type Shared = State<Arc<Served>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Range {
    from: Option<u64>,
    before: Option<u64>,
}

#[derive(Deserialize)]
struct Known {
    since: Option<Edition>,
}

impl Server {
    pub async fn listen(port: u16) -> Result<Self> {
        let refused = |error| Error::Listen(port, error);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.map_err(refused)?;
        Ok(Self {
            address: listener.local_addr().map_err(refused)?,
            listener,
            token: Token::random().into(),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn token(&self) -> &str {
        self.token.reveal()
    }

    /// Answers requests until `cancel`, which has to end the chat's turns too.
    pub async fn serve(
        self,
        site: Site,
        chat: Option<Chat>,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let page = Html(assets::page(site.program(), HEAD));
        let (has_chat, chat) = (chat.is_some(), chat.map(Arc::new));
        let reader = Reader::new();
        let api = Router::new()
            .route("/overview", get(move |site| overview(site, has_chat)))
            .route("/{*path}", get(stored))
            .with_state(Arc::new(Served { site, reader }))
            .merge(chat.clone().map(super::chat::routes).unwrap_or_default())
            .layer(middleware::from_fn_with_state(self.token, authorize));
        let file = |kind: &'static str, text: &'static str| {
            get(move || async move { ([(header::CONTENT_TYPE, kind)], text) })
        };
        let routes = Router::new()
            .route("/", get(|| async { page }))
            .route("/style.css", file("text/css; charset=utf-8", STYLE))
            .route("/app.js", file("text/javascript; charset=utf-8", SCRIPT))
            .nest("/api/v1", api)
            .fallback(async || Error::NotFound("such address".into()))
            .layer(middleware::from_fn(protect));
        let serving = axum::serve(self.listener, routes).into_future();
        let ended = cancel.run_until_cancelled(serving).await;
        if let Some(chat) = chat {
            chat.settle().await;
        }
        (ended.unwrap_or(Ok(()))).map_err(|error| Error::Listen(self.address.port(), error))
    }
}

async fn protect(request: Request, next: Next) -> impl IntoResponse {
    let response = match access::check_source(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    let policy = format!("{POLICY}; {SOURCES}");
    let headers = [
        ("cache-control", "no-store"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ];
    ([("content-security-policy", policy)], headers, response)
}

async fn authorize(token: State<Arc<Token>>, request: Request, next: Next) -> Result<Response> {
    token.check(request.headers())?;
    Ok(next.run(request).await)
}

async fn overview(State(it): Shared, has_chat: bool) -> Result<Json<Value>> {
    let mut overview =
        in_thread(move || Ok(reader::overview(&it.site, &it.reader.all(&it.site)))).await?;
    overview["chat"] = has_chat.into();
    Ok(overview)
}

/// Answers with an entry, or with one of its logs or graphs.
async fn stored(State(it): Shared, Path(path): Path<String>, uri: Uri) -> Result<Json<Value>> {
    in_thread(move || {
        let parts: Vec<_> = path.split('/').collect();
        let (entry, rest) = parts.split_at(match parts[..] {
            [_, _, "packages", _, ..] => 4,
            _ => parts.len().min(2),
        });
        let reading = it.reader.one(&it.site, &entry.join("/"))?;
        match rest {
            [] => Ok(match Query::<Known>::try_from_uri(&uri)?.since {
                Some(known) => reading.since(known),
                None => reading.entry.document(),
            }),
            ["graphs", name @ ..] => reading.entry.graph(&name.join("/")),
            ["logs", name @ ..] => {
                let position = Query::<Range>::try_from_uri(&uri)?.position()?;
                let page = reading.entry.log(&name.join("/"))?.page(position);
                Ok(json!(page.at("read", &path)?))
            }
            _ => Err(Error::NotFound(path.clone())),
        }
    })
    .await
}

impl Range {
    fn position(&self) -> Result<Position> {
        match (self.from, self.before) {
            (None, None) => Ok(Position::Opening),
            (Some(offset), None) => Ok(Position::From(offset)),
            (None, Some(offset)) => Ok(Position::Before(offset)),
            (Some(_), Some(_)) => Err(Error::BadRequest("give from or before, not both".into())),
        }
    }
}
