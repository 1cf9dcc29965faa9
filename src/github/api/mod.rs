//! The few things that are asked of GitHub, or of a GitHub Enterprise server.

mod address;
mod threads;
mod transport;

use octocrab::{AuthState, Octocrab, OctocrabBuilder, Page};
use secrecy::SecretString;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use address::{Address, Reference, Slug};
pub use threads::{Remark, Review};

use crate::context::Context;
use crate::{files, text};
use transport::Transport;

/// The variables that may hold the token, in order of precedence. No agent ever reads the first.
const TOKENS: [&str; 4] = [
    "SPACK_AGENT_GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GH_TOKEN",
    "GITHUB_TOKEN",
];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("interrupted")]
    Cancelled,
    #[error("SPACK_AGENT_OFFLINE forbids contacting {0}")]
    #[diagnostic(help("unset it for this command"))]
    Offline(String),
    #[error("GitHub's address, {url}, {reason}")]
    #[diagnostic(help("set GITHUB_API_URL to one such as https://git.example.org/api/v3"))]
    Address { url: String, reason: &'static str },
    #[error("{0} is not the GitHub server that is in use, so the token is not sent there")]
    #[diagnostic(help("name the server with GITHUB_API_URL or GH_HOST"))]
    Elsewhere(String),
    #[error("there is no GitHub token")]
    #[diagnostic(help("set SPACK_AGENT_GITHUB_TOKEN; `gh auth token` prints one"))]
    NoToken,
    #[error("{0} holds a character that no token has")]
    #[diagnostic(help("copy the token again"))]
    MalformedToken(&'static str),
    #[error("cannot reach GitHub")]
    #[diagnostic(help("check the network, HTTPS_PROXY and SSL_CERT_FILE"))]
    Unreachable(#[source] reqwest::Error),
    #[error("GitHub's rate limit is reached")]
    #[diagnostic(help("try again in {0} min; a token has a higher limit than none"))]
    RateLimit(u64),
    #[error("GitHub has no {0}")]
    #[diagnostic(help("check the name, and that the token may see it"))]
    Absent(String),
    #[error("GitHub refused: {message}")]
    Refused {
        status: Option<u16>,
        message: String,
        #[help]
        hint: Option<&'static str>,
    },
    #[error("GitHub's answer cannot be read: {0}")]
    #[diagnostic(help("check that GITHUB_API_URL is the address of the API"))]
    Unreadable(String),
}

impl Error {
    fn refused(status: Option<u16>, message: &str) -> Self {
        let hint = status.and_then(|status| match status {
            401 => Some("the token is wrong or has expired"),
            403 | 404 => Some("the token may lack a permission; see docs/pull-requests.md"),
            500.. => Some("run the command again; it repeats nothing that was done"),
            _ => None,
        });
        let mut message = text::clip(&text::redact(&text::plain(message)), 500);
        message.extend(status.map(|status| format!(" (HTTP {status})")));
        Self::Refused {
            status,
            message,
            hint,
        }
    }

    fn absent(self, what: String) -> Self {
        match self {
            Self::Refused {
                status: Some(404), ..
            } => Self::Absent(what),
            other => other,
        }
    }
}

impl From<octocrab::Error> for Error {
    fn from(error: octocrab::Error) -> Self {
        let unreadable = |text: String| Self::Unreadable(text::redact(&text));
        match error {
            octocrab::Error::GitHub { source, .. } => {
                let details = source.errors.iter().flatten().map(|it| {
                    let said = it["message"].as_str().or(it.as_str());
                    said.map_or_else(|| it.to_string(), str::to_owned)
                });
                let message = details.fold(source.message.clone(), |all, it| all + ": " + &it);
                Self::refused(Some(source.status_code.as_u16()), &message)
            }
            octocrab::Error::Service { source, .. } => match source.downcast() {
                Ok(own) => *own,
                Err(other) => unreadable(other.to_string()),
            },
            other => unreadable(other.to_string()),
        }
    }
}

type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Deserialize)]
pub struct Repository {
    pub full_name: Slug,
    pub clone_url: String,
    pub default_branch: String,
    /// What it is a fork of.
    pub parent: Option<Box<Repository>>,
}

#[derive(Deserialize)]
pub struct Pull {
    pub number: u32,
    pub html_url: String,
    pub state: String,
    pub title: String,
    pub body: Option<String>,
    pub head: Branch,
    pub base: Branch,
}

#[derive(Deserialize)]
pub struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
    /// `None` once a fork has been deleted.
    pub repo: Option<Repository>,
}

#[derive(Deserialize)]
pub struct User {
    pub login: String,
}

#[derive(Deserialize)]
struct Comment {
    id: u64,
    html_url: String,
    user: Option<User>,
    body: Option<String>,
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The first variable that is set and meant for this server, and its value.
fn token_for(address: Option<&Address>) -> Option<(&'static str, String)> {
    let mut names = TOKENS.into_iter();
    names.find_map(|name| {
        let is_named_for_it = address.is_none_or(|it| it.takes(name));
        Some((name, variable(name).filter(|_| is_named_for_it)?))
    })
}

/// The token that pull requests would use, whether or not the server may be contacted now.
pub fn token() -> Option<SecretString> {
    let address = Address::read(variable, false).ok();
    token_for(address.as_ref()).map(|(_, value)| value.into())
}

pub struct GitHub {
    client: Octocrab,
    pub address: Address,
    pub token: Option<SecretString>,
}

impl GitHub {
    /// Reads the server and the token from the environment, and contacts nothing.
    pub fn from_env(context: &Context) -> Result<Self> {
        let address = Address::read(variable, files::offline())?;
        let token = match token_for(Some(&address)) {
            Some((name, value)) if !value.bytes().all(|byte| byte.is_ascii_graphic()) => {
                return Err(Error::MalformedToken(name));
            }
            found => found.map(|(_, value)| SecretString::from(value)),
        };
        let transport = Transport::new(&address, token.clone(), context)?;
        let service = tower::service_fn(move |request| transport.clone().send(request));
        let builder = OctocrabBuilder::new_empty().with_service(service);
        let Ok(client) = builder.with_auth(AuthState::None).build();
        Ok(Self {
            client,
            address,
            token,
        })
    }

    pub fn needs_token(&self) -> Result<&SecretString> {
        self.token.as_ref().ok_or(Error::NoToken)
    }

    /// The repository that a reference names itself, if it does.
    pub fn named_in<'a>(&self, reference: &'a Reference) -> Result<Option<&'a Slug>> {
        match &reference.host {
            Some(host) if host != self.address.host() => Err(Error::Elsewhere(host.clone())),
            _ => Ok(reference.repository.as_ref()),
        }
    }

    pub async fn repository(&self, slug: &Slug) -> Result<Repository> {
        let found = self.get(&format!("/repos/{slug}")).await;
        found.map_err(|error| error.absent(format!("repository {slug}")))
    }

    /// Makes the user's fork, or finds it under whatever name it has. It may take a while to fill.
    pub async fn fork(&self, slug: &Slug) -> Result<Repository> {
        let (route, options) = (
            format!("/repos/{slug}/forks"),
            json!({"default_branch_only": true}),
        );
        Ok(self.client.post(route, Some(&options)).await?)
    }

    pub async fn pull(&self, slug: &Slug, number: u32) -> Result<Pull> {
        let found = self.get(&format!("/repos/{slug}/pulls/{number}")).await;
        found.map_err(|error| error.absent(format!("pull request {slug}#{number}")))
    }

    /// The pull requests from `head`, which is `owner:branch`, whether open or not.
    pub async fn pulls_from(&self, slug: &Slug, head: &str) -> Result<Vec<Pull>> {
        let filter = [("head", head), ("state", "all")];
        self.list(&format!("/repos/{slug}/pulls"), &filter).await
    }

    /// Creates a pull request, or changes the one with this number.
    pub async fn save_pull(
        &self,
        slug: &Slug,
        number: Option<u32>,
        fields: &Value,
    ) -> Result<Pull> {
        let route = format!("/repos/{slug}/pulls");
        Ok(match number {
            Some(number) => (self.client.patch(format!("{route}/{number}"), Some(fields))).await?,
            None => self.client.post(route, Some(fields)).await?,
        })
    }

    /// Replaces the user's own comment that starts with `mark`, or else adds one. Returns its URL.
    pub async fn keep_comment(
        &self,
        slug: &Slug,
        number: u32,
        mark: &str,
        text: &str,
    ) -> Result<String> {
        let (login, route) = (
            self.login().await?,
            format!("/repos/{slug}/issues/{number}/comments"),
        );
        let is_me =
            |user: &User| user.login.trim_end_matches("[bot]") == login.trim_end_matches("[bot]");
        let comments: Vec<Comment> = self.list(&route, &[]).await?;
        let own = comments.iter().rfind(|it| {
            it.user.as_ref().is_some_and(is_me)
                && it.body.as_ref().is_some_and(|it| it.starts_with(mark))
        });
        let fields = json!({"body": format!("{mark}\n{text}")});
        let saved: Comment = match own {
            Some(Comment { id, .. }) => {
                let route = format!("/repos/{slug}/issues/comments/{id}");
                self.client.patch(route, Some(&fields)).await?
            }
            None => self.client.post(route, Some(&fields)).await?,
        };
        Ok(saved.html_url)
    }

    async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        Ok(self.client.get(route, None::<&()>).await?)
    }

    async fn list<T: DeserializeOwned>(
        &self,
        route: &str,
        filter: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        let query = [filter, &[("per_page", "100")]].concat();
        let first: Page<T> = self.client.get(route, Some(&query)).await?;
        Ok(self.client.all_pages(first).await?)
    }
}
