//! Which addresses a page may be fetched from: public ones, and those that the user allowed.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use ipnet::IpNet;
use url::{Host, Url};

use crate::harness::capability::Network;

const SPECIAL: &str = include_str!("special_addresses.txt");

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("only http and https addresses can be fetched")]
    Scheme,
    #[error("an address with a user name or a password is not fetched")]
    Credentials,
    #[error("cannot find {host}: {reason}")]
    Unknown { host: String, reason: String },
    #[error("{host} is refused, because it is a {kind} address that the user has not allowed")]
    NotPublic { host: String, kind: &'static str },
}

/// A host's name, an address or a range of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Allowed {
    Name(String),
    Range(IpNet),
}

impl FromStr for Allowed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let address = || text.parse::<IpAddr>().map(IpNet::from);
        if let Ok(range) = text.parse().or_else(|_| address()) {
            return Ok(Self::Range(range));
        }
        match Host::parse(text) {
            Ok(Host::Domain(name)) if !name.contains('*') => Ok(Self::Name(bare(&name).into())),
            Ok(Host::Ipv6(address)) => Ok(Self::Range(IpAddr::from(address).into())),
            _ => Err(format!(
                "{text:?} is not a host, an address or a range; write wiki.example.org, 10.1.2.3 \
                 or 10.1.0.0/16, with no scheme and no port"
            )),
        }
    }
}

pub struct AddressCheck {
    pub network: Arc<dyn Network>,
    pub allowed: Vec<Allowed>,
}

impl AddressCheck {
    /// Checks an address, and says where to connect. The caller must not look the name up again,
    /// since the answer may change.
    pub async fn admit(&self, url: &Url) -> Result<Vec<SocketAddr>, Refusal> {
        let ("http" | "https", Some(host), Some(port)) =
            (url.scheme(), url.host(), url.port_or_known_default())
        else {
            return Err(Refusal::Scheme);
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Refusal::Credentials);
        }
        let unknown = |reason: String| Refusal::Unknown {
            host: host.to_string(),
            reason,
        };
        let addresses = match host {
            Host::Ipv4(address) => vec![address.into()],
            Host::Ipv6(address) => vec![address.into()],
            Host::Domain(name) => {
                let found = self.network.resolve(name, port).await;
                let found = found.map_err(|error| unknown(error.to_string()))?;
                found.iter().map(SocketAddr::ip).collect()
            }
        };
        if addresses.is_empty() {
            return Err(unknown("it has no address".into()));
        }
        let mut others = addresses.iter().filter(|it| !self.allows(&host, **it));
        if let Some(kind) = others.find_map(|address| special(*address)) {
            let host = host.to_string();
            return Err(Refusal::NotPublic { host, kind });
        }
        Ok(addresses.into_iter().map(|it| (it, port).into()).collect())
    }

    fn allows(&self, host: &Host<&str>, address: IpAddr) -> bool {
        self.allowed.iter().any(|allowed| match (allowed, host) {
            (Allowed::Range(range), _) => range.contains(&address.to_canonical()),
            (Allowed::Name(allowed), Host::Domain(name)) => allowed == bare(name),
            (Allowed::Name(_), _) => false,
        })
    }
}

fn bare(name: &str) -> &str {
    name.trim_end_matches('.')
}

/// What kind of address this is, unless it is a public one.
fn special(address: IpAddr) -> Option<&'static str> {
    let address = match address {
        IpAddr::V6(outer) => carried(outer).map_or(address, IpAddr::V4),
        IpAddr::V4(_) => address,
    };
    let mut rows = SPECIAL.lines().filter(|line| !line.starts_with('#'));
    let kind = rows.find_map(|row| {
        let (range, kind) = row.split_once(' ').expect("a range and its kind");
        let range: IpNet = range.parse().expect("a built-in range is valid");
        range.contains(&address).then_some(kind)
    });
    kind.filter(|kind| *kind != "public")
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to.
fn carried(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some((u32::from(high) << 16 | u32::from(low)).into()),
        _ => None,
    }
}

/// These tests open no socket.
#[cfg(test)]
pub(super) mod tests {
    use futures_util::future::BoxFuture;

    use super::*;
    use crate::harness::tool::Failure;

    /// A network whose names are whatever the function says, and perhaps a proxy.
    pub struct Names<F>(pub F, pub Option<reqwest::Proxy>);

    impl<F: Fn(&str) -> Vec<IpAddr> + Send + Sync> Network for Names<F> {
        fn client(&self, _: &Url) -> Result<reqwest::ClientBuilder, Failure> {
            let client = reqwest::Client::builder().tls_built_in_root_certs(false);
            Ok((self.1.clone().into_iter()).fold(client, reqwest::ClientBuilder::proxy))
        }

        fn is_proxied(&self, _: &Url) -> bool {
            self.1.is_some()
        }

        fn resolve<'a>(
            &'a self,
            host: &'a str,
            port: u16,
        ) -> BoxFuture<'a, std::io::Result<Vec<SocketAddr>>> {
            let found = self.0(host).into_iter().map(|it| (it, port).into());
            Box::pin(std::future::ready(Ok(found.collect())))
        }
    }

    async fn verdict(url: &str, answer: &[&str], allowed: &[&str]) -> String {
        let answer: Vec<IpAddr> = answer.iter().map(|it| it.parse().unwrap()).collect();
        let check = AddressCheck {
            network: Arc::new(Names(move |_: &str| answer.clone(), None)),
            allowed: allowed.iter().map(|it| it.parse().unwrap()).collect(),
        };
        match check.admit(&url.parse().unwrap()).await {
            Ok(addresses) => addresses[0].to_string(),
            Err(Refusal::NotPublic { kind, .. }) => kind.into(),
            Err(refusal) => refusal.to_string(),
        }
    }

    #[tokio::test]
    async fn only_public_addresses_are_admitted() {
        for (answer, expected) in [
            ("127.0.0.2", "loopback"),
            ("::1", "loopback"),
            ("10.1.2.3", "private"),
            ("172.31.255.255", "private"),
            ("192.168.0.1", "private"),
            ("100.64.0.1", "private"),
            ("fd12::1", "private"),
            ("169.254.1.1", "link-local"),
            ("fe80::1", "link-local"),
            ("0.0.0.0", "reserved"),
            ("::", "reserved"),
            ("255.255.255.255", "reserved"),
            ("ff02::1", "multicast"),
            ("::ffff:10.0.0.1", "private"),
            ("64:ff9b::7f00:1", "loopback"),
            ("2002:a9fe:101::1", "link-local"),
            ("172.32.0.1", "172.32.0.1:443"),
            ("2a00::1", "[2a00::1]:443"),
        ] {
            assert_eq!(verdict("https://a.test", &[answer], &[]).await, expected);
        }
        let mixed = verdict("https://a.test", &["172.32.0.1", "10.0.0.1"], &[]).await;
        assert_eq!(mixed, "private");
    }

    #[tokio::test]
    async fn no_spelling_of_an_address_gets_round_the_check() {
        for host in ["127.1", "2130706433", "0x7f.0.0.1", "0177.0.0.1", "[::1]"] {
            let url = format!("http://{host}/");
            assert_eq!(verdict(&url, &["172.32.0.1"], &[]).await, "loopback");
        }
        for (url, reason) in [
            ("file:///notes.txt", "only http"),
            ("ftp://a.test/", "only http"),
            ("http://user:word@a.test/", "password"),
            ("http://a.test/", "no address"),
        ] {
            assert!(verdict(url, &[], &[]).await.contains(reason), "{url}");
        }
    }

    #[tokio::test]
    async fn the_user_allows_a_name_an_address_or_a_range_and_no_more() {
        for (allowed, expected) in [
            ("Wiki.Test.", "10.1.2.3:8080"),
            ("10.1.2.3", "10.1.2.3:8080"),
            ("10.1.0.0/16", "10.1.2.3:8080"),
            ("test", "private"),
            ("10.1.2.4", "private"),
        ] {
            let found = verdict("http://wiki.test:8080/", &["10.1.2.3"], &[allowed]).await;
            assert_eq!(found, expected, "{allowed}");
        }
        for mistake in ["", "*", "http://a.test", "a.test:80", "10.0.0.0/33", "10.1"] {
            assert!(mistake.parse::<Allowed>().is_err(), "{mistake}");
        }
    }
}
