//! Which GitHub is meant, and the names of its repositories and pull requests.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};
use url::Url;

use super::Error;
use crate::runner::broker::is_loopback;

const PUBLIC: &str = "github.com";

#[derive(Clone, Debug)]
pub struct Address {
    pub(super) api: Url,
    pub(super) graphql: Url,
    /// Whether `GH_HOST` named an Enterprise server, which `gh` would not send github.com's tokens.
    is_self_hosted: bool,
    is_offline: bool,
}

impl Address {
    /// Works the address out from the environment, in which `variable` looks a name up.
    pub fn read(
        variable: impl Fn(&str) -> Option<String>,
        is_offline: bool,
    ) -> Result<Self, Error> {
        let host = variable("GH_HOST").unwrap_or(PUBLIC.into());
        let (api, is_self_hosted) = match variable("GITHUB_API_URL") {
            Some(api) => (api, false),
            None if host == PUBLIC || host.ends_with(".ghe.com") => {
                (format!("https://api.{host}"), false)
            }
            None => (format!("https://{host}/api/v3"), true),
        };
        let api = api.trim_end_matches('/');
        let graphql = variable("GITHUB_GRAPHQL_URL")
            .unwrap_or_else(|| format!("{}/graphql", api.strip_suffix("/v3").unwrap_or(api)));
        Ok(Self {
            api: reachable(api, is_offline)?,
            graphql: reachable(&graphql, is_offline)?,
            is_self_hosted,
            is_offline,
        })
    }

    /// The server's name, as its pages and its clones have it.
    pub fn host(&self) -> &str {
        let host = self.api.host_str().unwrap_or_default();
        host.strip_prefix("api.").unwrap_or(host)
    }

    /// Whether the token in a variable was meant for this server.
    pub(super) fn takes(&self, variable: &str) -> bool {
        match variable {
            "GH_ENTERPRISE_TOKEN" => self.host() != PUBLIC,
            "GH_TOKEN" | "GITHUB_TOKEN" => !self.is_self_hosted,
            _ => true,
        }
    }

    /// Checks a clone URL that the server gave. Git gets the token for it, so it must be on that
    /// server.
    pub fn clone_url(&self, text: &str) -> Result<Url, Error> {
        let url = reachable(text, self.is_offline)?;
        if url.host_str() == Some(self.host()) {
            return Ok(url);
        }
        Err(Error::Elsewhere(url.origin().ascii_serialization()))
    }

    /// What a remote's URL stands for, if it is on this server.
    pub fn repository_at(&self, remote: &str) -> Option<Slug> {
        let url = Url::parse(remote).ok().filter(Url::has_host);
        let url =
            url.or_else(|| Url::parse(&format!("ssh://{}", remote.replacen(':', "/", 1))).ok())?;
        let host = url.host_str()?.to_ascii_lowercase();
        let is_here = ["", "ssh.", "www."].map(|prefix| format!("{prefix}{}", self.host()));
        let path = url.path().trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path);
        path.parse().ok().filter(|_| is_here.contains(&host))
    }
}

fn reachable(text: &str, is_offline: bool) -> Result<Url, Error> {
    let unusable = |reason| Error::Address {
        url: crate::text::redact(text),
        reason,
    };
    let url = Url::parse(text).map_err(|_| unusable("is not a URL"))?;
    if !url.username().is_empty() || url.password().is_some() {
        Err(unusable("holds credentials"))
    } else if is_offline && !is_loopback(&url) {
        Err(Error::Offline(url.origin().ascii_serialization()))
    } else if url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)) {
        Ok(url)
    } else {
        Err(unusable(
            "is not HTTPS, so the token could be read on its way",
        ))
    }
}

/// A repository's `owner/name`. Both parts are checked, since they go into routes.
#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Slug {
    pub owner: String,
    pub name: String,
}

impl FromStr for Slug {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name = |part: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            part.chars().all(is_allowed) && !matches!(part, "" | "." | "..")
        };
        match text.split_once('/') {
            Some((owner, name)) if is_name(owner) && is_name(name) => Ok(Self {
                owner: owner.to_owned(),
                name: name.to_owned(),
            }),
            _ => Err("write OWNER/NAME, as in spack/spack-packages"),
        }
    }
}

impl fmt::Display for Slug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}

/// A pull request as a user names it: `12`, `#12`, `owner/name#12`, or the URL of its page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub(super) host: Option<String>,
    pub repository: Option<Slug>,
    pub number: u32,
}

impl FromStr for Reference {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "give its number, OWNER/NAME#NUMBER, or its URL";
        let url = Url::parse(text.trim()).ok();
        let (repository, number) = match &url {
            Some(url) => {
                let (repository, rest) = url.path().rsplit_once("/pull/").ok_or(FORMS)?;
                let repository = repository.trim_start_matches('/');
                (repository, rest.split('/').next().unwrap_or(rest))
            }
            None => text.trim().split_once('#').unwrap_or(("", text.trim())),
        };
        let repository = (!repository.is_empty()).then(|| repository.parse());
        Ok(Self {
            host: url.as_ref().and_then(Url::host_str).map(str::to_owned),
            repository: repository.transpose().map_err(|_| FORMS)?,
            number: number.parse().ok().filter(|it| *it > 0).ok_or(FORMS)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_only_to_the_kind_of_server_that_its_variable_is_for() {
        for (name, value, expected) in [
            ("GH_HOST", "github.com", [false, true, true]),
            ("GH_HOST", "git.example.org", [true, false, false]),
            ("GITHUB_API_URL", "https://git.example.org", [true; 3]),
        ] {
            let address = Address::read(|it| (it == name).then(|| value.into()), false).unwrap();
            let variables = ["GH_ENTERPRISE_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"];
            assert_eq!(variables.map(|it| address.takes(it)), expected, "{value}");
        }
    }

    fn address(name: &str, value: &str, is_offline: bool) -> Result<Address, Error> {
        Address::read(|asked| (asked == name).then(|| value.into()), is_offline)
    }

    #[test]
    fn the_environment_names_the_server() {
        for (name, value, host, graphql) in [
            ("", "", "github.com", "https://api.github.com/graphql"),
            (
                "GH_HOST",
                "a.ghe.com",
                "a.ghe.com",
                "https://api.a.ghe.com/graphql",
            ),
            (
                "GH_HOST",
                "git.test",
                "git.test",
                "https://git.test/api/graphql",
            ),
            (
                "GITHUB_API_URL",
                "https://git.test/api/v3/",
                "git.test",
                "https://git.test/api/graphql",
            ),
        ] {
            let address = address(name, value, false).unwrap();
            assert_eq!((address.host(), address.graphql.as_str()), (host, graphql));
        }
    }

    #[test]
    fn offline_only_the_loopback_will_do_and_http_only_there() {
        for url in ["http://127.0.0.1:1", "http://[::1]:1", "http://localhost:1"] {
            assert!(address("GITHUB_API_URL", url, true).is_ok(), "{url}");
        }
        for (name, value) in [
            ("", ""),
            ("GH_HOST", "git.test"),
            ("GITHUB_API_URL", "https://127.0.0.1.test"),
        ] {
            assert!(matches!(address(name, value, true), Err(Error::Offline(_))));
        }
        for url in ["http://git.test", "https://me:secret@git.test", "git.test"] {
            let refused = address("GITHUB_API_URL", url, false).unwrap_err();
            assert!(!refused.to_string().contains("secret"), "{refused}");
        }
        let public = address("", "", false).unwrap();
        assert!(public.clone_url("https://github.com/a/b.git").is_ok());
        for url in ["https://git.test/a/b.git", "ext::sh", "file:///a", "--a"] {
            assert!(public.clone_url(url).is_err(), "{url}");
        }
    }

    #[test]
    fn a_remote_counts_only_on_this_server() {
        let public = address("", "", false).unwrap();
        for remote in [
            "https://github.com/a/b.c",
            "https://me@GitHub.com/a/b.c.git/",
            "git@github.com:a/b.c.git",
            "github.com:/a/b.c",
            "ssh://git@ssh.github.com:443/a/b.c.git",
        ] {
            assert_eq!(
                public.repository_at(remote),
                "a/b.c".parse().ok(),
                "{remote}"
            );
        }
        for remote in ["https://git.test/a/b", "/a/b", "../a/b", "git@github.com:a"] {
            assert_eq!(public.repository_at(remote), None, "{remote}");
        }
    }

    #[test]
    fn a_pull_request_has_several_spellings() {
        for (text, repository) in [
            ("12", None),
            ("#12", None),
            ("a/b#12", Some("a/b")),
            ("https://github.com/a/b/pull/12/files#r3", Some("a/b")),
        ] {
            let reference: Reference = text.parse().unwrap();
            let named = reference.repository.map(|it| it.to_string());
            assert_eq!(named.as_deref(), repository);
            assert_eq!(reference.number, 12);
        }
        for text in [
            "",
            "0",
            "-1",
            "a#12",
            "../b#1",
            "a:é",
            "https://github.com/a/b/issues/1",
        ] {
            assert!(text.parse::<Reference>().is_err(), "{text}");
        }
    }
}
