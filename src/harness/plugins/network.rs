//! This machine's network, with the site's proxies and certificate authorities.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use url::Url;

use crate::harness::capability::Network;
use crate::harness::tool::Failure;
use crate::harness::{NoSettings, Offer};
use crate::runner::broker::Site;

const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

pub fn offer() -> Offer {
    Offer::new("network", |_: NoSettings, scope| {
        Ok(scope.provide::<dyn Network>(Arc::new(Site::from_env()))?)
    })
    .provides::<dyn Network>()
}

impl Network for Site {
    fn client(&self, url: &Url) -> Result<reqwest::ClientBuilder, Failure> {
        Ok(self.client_for(url)?.user_agent(USER_AGENT))
    }

    fn is_proxied(&self, url: &Url) -> bool {
        self.proxy_for(url).is_some()
    }

    fn resolve<'a>(
        &'a self,
        host: &'a str,
        port: u16,
    ) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>> {
        Box::pin(async move { Ok(tokio::net::lookup_host((host, port)).await?.collect()) })
    }
}
