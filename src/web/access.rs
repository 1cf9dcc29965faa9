//! Who may ask: a page of this dashboard, at a loopback name, with the token.
//!
//! The token travels in a header. A cookie would go to every port of 127.0.0.1, and on a login
//! node those are other people's.

use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use secrecy::{ExposeSecret, SecretString};

use super::{Error, Result};
use crate::files::Digest;

pub struct Token(SecretString);

impl Token {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string().into())
    }

    pub fn reveal(&self) -> &str {
        self.0.expose_secret()
    }

    pub fn check(&self, headers: &HeaderMap) -> Result<()> {
        let offered = headers.get(header::AUTHORIZATION);
        let offered = offered.and_then(|value| value.to_str().ok()?.split_once(' '));
        let offered = offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        // How long it takes to compare digests says nothing about the token.
        let right = Digest::of_bytes(self.reveal());
        let is_right = offered.is_some_and(|(_, token)| Digest::of_bytes(token.trim()) == right);
        is_right.then_some(()).ok_or(Error::Token)
    }
}

/// Refuses requests from other sites' pages, also under a name that they have pointed at this
/// machine.
///
/// Any port will do, since a tunnel may have its own.
pub fn check_source(headers: &HeaderMap) -> Result<()> {
    let is_loopback = |host: &&str| {
        let name = host.parse::<Authority>().map(|it| it.host().to_lowercase());
        !host.contains('@') && matches!(name.as_deref(), Ok("127.0.0.1" | "localhost" | "[::1]"))
    };
    let host = headers.get(header::HOST).and_then(|it| it.to_str().ok());
    let host = host.filter(is_loopback).ok_or(Error::Foreign("Host"))?;
    match headers.get(header::ORIGIN) {
        Some(origin) if *origin != format!("http://{host}") => Err(Error::Foreign("Origin")),
        _ => Ok(()),
    }
}
