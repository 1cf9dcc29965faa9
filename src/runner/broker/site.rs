//! How this machine reaches the outside: its proxies and its certificate authorities.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use super::Error;
use super::tunnel::CONNECT_TIMEOUT;
use crate::runner::{Access, Job, Mount, site};

const BUNDLE_IN_CONTAINER: &str = "/run/broker-ca.pem";

#[derive(Clone, Debug, Default)]
pub struct Site {
    /// The proxies' addresses, by variable. They may hold a password.
    proxies: BTreeMap<&'static str, SecretString>,
    no_proxy: String,
    ca_bundle: Option<PathBuf>,
}

impl Site {
    /// Reads the settings. `variable` looks one up in the environment.
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
        Self {
            proxies: site::PROXIES
                .into_iter()
                .filter_map(|name| Some((name, either_case(name)?.into())))
                .collect(),
            no_proxy: either_case("NO_PROXY").unwrap_or_default(),
            ca_bundle: site::ca_bundle_or(variable("SSL_CERT_FILE").map(PathBuf::from)),
        }
    }

    /// The site as this process's environment has it.
    pub fn from_env() -> Self {
        Self::read(|name| std::env::var(name).ok().filter(|it| !it.is_empty()))
    }

    /// Whether a proxy's address holds credentials.
    pub fn has_password(&self) -> bool {
        (self.proxies.values()).any(|url| url.expose_secret().contains('@'))
    }

    pub(super) fn serves_https(&self) -> bool {
        self.proxies.contains_key("HTTPS_PROXY") || self.proxies.contains_key("ALL_PROXY")
    }

    /// Gives a job each proxy's address without its credentials.
    pub(super) fn withhold_password(&self, job: &mut Job) {
        for (name, url) in &self.proxies {
            if let Some((front, host)) = url.expose_secret().rsplit_once('@') {
                let scheme = front.split_once("://").map_or("http", |(scheme, _)| scheme);
                set_in_both_cases(job, name, &format!("{scheme}://{host}"));
            }
        }
    }

    pub(super) fn matcher(&self) -> Matcher {
        let proxy = |name| self.proxies.get(name).map_or("", |url| url.expose_secret());
        Matcher::builder()
            .http(proxy("HTTP_PROXY"))
            .https(proxy("HTTPS_PROXY"))
            .all(proxy("ALL_PROXY"))
            .no(self.no_proxy.as_str())
            .build()
    }

    pub fn proxy_for(&self, url: &Url) -> Option<Intercept> {
        let uri = url.as_str().parse().ok().filter(|_| !is_loopback(url))?;
        self.matcher().intercept(&uri)
    }

    /// An HTTP client with the proxy for `url`. It follows no redirect, which would take a key to
    /// another host.
    pub fn client_for(&self, url: &Url) -> Result<reqwest::ClientBuilder, Error> {
        let client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .no_proxy();
        let Some(site) = self.proxy_for(url) else {
            return Ok(client);
        };
        let mut proxy = reqwest::Proxy::all(site.uri().to_string()).map_err(Error::Client)?;
        if let Some(credentials) = site.basic_auth() {
            proxy = proxy.custom_http_auth(credentials.clone());
        }
        Ok(client.proxy(proxy))
    }

    /// Keeps a job that has a network from using the site's proxies for the broker.
    pub(super) fn bypass_for_loopback(&self, job: &mut Job) {
        let direct = format!("127.0.0.1,{}", self.no_proxy);
        set_in_both_cases(job, "NO_PROXY", direct.trim_end_matches(','));
    }

    /// Gives a job this machine's CA bundle, since a tunnel's TLS ends in the container.
    pub(super) fn share_authorities(&self, job: &mut Job) {
        if let Some(bundle) = &self.ca_bundle {
            let mount = Mount::path(bundle, BUNDLE_IN_CONTAINER, Access::ReadOnly);
            job.mounts.push(mount);
            job.env.extend(site::bundle_variables(BUNDLE_IN_CONTAINER));
        }
    }
}

/// Whether a URL names this machine. A site's proxy would look for the server on its own.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

/// Sets a variable in upper and in lower case, since programs disagree on the proxy variables.
pub(super) fn set_in_both_cases(job: &mut Job, name: &str, value: &str) {
    job.env.insert(name.to_lowercase(), value.into());
    job.env.insert(name.into(), value.into());
}
