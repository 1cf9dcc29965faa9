//! Fetches one page as text, within limits of size and time, checking the address at every hop.

use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Response, StatusCode, redirect};
use url::Url;

use super::address::{AddressCheck, Refusal};
use crate::harness::tool::Failure;
use crate::text;

const MOST_REDIRECTS: usize = 5;
const LINE_WIDTH: usize = 200;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the page did not arrive within {} s", .0.as_secs_f64())]
    TimedOut(Duration),
    #[error("the page redirects more than {MOST_REDIRECTS} times")]
    Redirects,
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("the page is {0}, and only text can be read")]
    NotText(String),
    #[error("{}", .0.message)]
    Client(Failure),
    #[error("cannot fetch the page")]
    Transport(#[from] reqwest::Error),
}

pub struct Fetcher {
    pub check: AddressCheck,
    /// Whether the site's proxy is used. A proxy looks the name up again, so it must do its own
    /// refusing.
    pub use_proxy: bool,
    pub max_bytes: usize,
    /// The time limit for a page and its redirects together.
    pub timeout: Duration,
}

#[derive(Debug)]
pub struct Page {
    /// Its address, after redirects.
    pub url: Url,
    pub text: String,
    /// The page goes on beyond the size limit.
    pub is_cut: bool,
}

impl Fetcher {
    pub async fn fetch(&self, url: Url) -> Result<Page, Error> {
        let page = tokio::time::timeout(self.timeout, self.follow(url)).await;
        page.map_err(|_| Error::TimedOut(self.timeout))?
    }

    async fn follow(&self, mut url: Url) -> Result<Page, Error> {
        for _ in 0..=MOST_REDIRECTS {
            let response = self.get(&url).await?;
            let (status, location) = (response.status(), response.headers().get(LOCATION));
            tracing::debug!(host = url.host_str(), %status, "fetched a page");
            match location.and_then(|it| url.join(it.to_str().ok()?).ok()) {
                Some(next) if status.is_redirection() => url = next,
                _ if status.is_success() => return self.read(url, response).await,
                _ => return Err(Error::Status(status)),
            }
        }
        Err(Error::Redirects)
    }

    /// Connects only to the addresses that were checked.
    async fn get(&self, url: &Url) -> Result<Response, Error> {
        let addresses = self.check.admit(url).await?;
        let network = &self.check.network;
        let mut client = network.client(url).map_err(Error::Client)?;
        if !(self.use_proxy && network.is_proxied(url)) {
            client = client.no_proxy();
        }
        let client = client
            .redirect(redirect::Policy::none())
            .resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses)
            .build()?;
        let request = client.get(url.clone());
        let request = request.header(ACCEPT, "text/*, application/json, */*;q=0.1");
        Ok(request.send().await?)
    }

    async fn read(&self, url: Url, mut response: Response) -> Result<Page, Error> {
        let kind = response.headers().get(CONTENT_TYPE);
        let kind = kind.and_then(|it| it.to_str().ok()?.split(';').next());
        let kind = kind.unwrap_or("text/plain").trim().to_ascii_lowercase();
        let is_data = |end| kind.ends_with(end);
        if !kind.starts_with("text/") && !["json", "xml", "yaml", "toml"].into_iter().any(is_data) {
            return Err(Error::NotText(text::one_line(&kind, LINE_WIDTH)));
        }
        let mut bytes = Vec::new();
        while bytes.len() <= self.max_bytes
            && let Some(chunk) = response.chunk().await?
        {
            bytes.extend(chunk);
        }
        let is_cut = bytes.len() > self.max_bytes;
        bytes.truncate(self.max_bytes);
        let text = String::from_utf8_lossy(&bytes).into_owned();
        let mut rendered = None;
        if kind.contains("html") {
            let task = tokio::task::spawn_blocking(move || readable(&bytes));
            rendered = task.await.ok().flatten();
        }
        let text = text::plain(&rendered.unwrap_or(text));
        Ok(Page { url, text, is_cut })
    }
}

fn readable(html: &[u8]) -> Option<String> {
    let style = html2text::config::plain().raw_mode(true).no_link_wrapping();
    let style = style.allow_width_overflow();
    style.string_from_read(html, LINE_WIDTH).ok()
}

/// Every name here is made up, and leads to the test's own server.
#[cfg(test)]
mod tests {
    use std::net::{IpAddr, Ipv4Addr};
    use std::sync::{Arc, Mutex};

    use axum::extract::Request;
    use axum::response::{Html, IntoResponse, Redirect};
    use tokio::net::TcpListener;

    use super::*;
    use crate::harness::workers::web::address::Allowed;
    use crate::harness::workers::web::address::tests::Names;

    type Notes = Arc<Mutex<Vec<String>>>;

    struct Site {
        fetcher: Fetcher,
        port: u16,
        lookups: Notes,
        requests: Notes,
    }

    impl Site {
        async fn start() -> Self {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
            let port = listener.local_addr().unwrap().port();
            let (lookups, requests) = (Notes::default(), Notes::default());
            let (looked_up, requested) = (lookups.clone(), requests.clone());
            let app = axum::Router::new().fallback(async move |request: Request| {
                let path = request.uri().path();
                requested.lock().unwrap().push(request.uri().to_string());
                let to = |place: &str| Redirect::temporary(place).into_response();
                match path {
                    "/moved" => to("/page"),
                    "/away" => to(&format!("http://other.test:{port}/page")),
                    "/literal" => to(&format!("http://127.0.0.1:{port}/page")),
                    "/circle" => to("/circle"),
                    "/page" => Html("<script>x()</script><p>a &amp; <a href=/b>b").into_response(),
                    "/long" => "x".repeat(1 << 20).into_response(),
                    "/binary" => vec![0_u8; 4].into_response(),
                    "/slow" => std::future::pending().await,
                    _ => StatusCode::NOT_FOUND.into_response(),
                }
            });
            tokio::spawn(axum::serve(listener, app).into_future());
            let check = AddressCheck {
                allowed: vec![Allowed::Name("wiki.test".into())],
                network: Arc::new(Names(
                    move |name: &str| {
                        looked_up.lock().unwrap().push(name.into());
                        vec![Ipv4Addr::LOCALHOST.into()]
                    },
                    None,
                )),
            };
            let fetcher = Fetcher {
                check,
                use_proxy: false,
                max_bytes: 1000,
                timeout: Duration::from_mins(5),
            };
            Self {
                fetcher,
                port,
                lookups,
                requests,
            }
        }

        async fn get(&self, path: &str) -> Result<Page, Error> {
            let url = format!("http://wiki.test:{}{path}", self.port);
            self.fetcher.fetch(url.parse().unwrap()).await
        }
    }

    #[tokio::test]
    async fn each_hop_connects_to_the_one_answer_that_was_checked() {
        let site = Site::start().await;
        let page = site.get("/moved").await.unwrap();
        assert_eq!(page.url.path(), "/page");
        assert_eq!(page.text.trim(), "a & [b][1]\n\n[1]: /b");
        assert_eq!(*site.lookups.lock().unwrap(), ["wiki.test"; 2]);
        assert_eq!(*site.requests.lock().unwrap(), ["/moved", "/page"]);
    }

    #[tokio::test]
    async fn a_redirect_is_checked_like_any_address() {
        let site = Site::start().await;
        for path in ["/away", "/literal"] {
            let error = site.get(path).await.unwrap_err().to_string();
            assert!(error.contains("loopback address"), "{error}");
        }
        assert_eq!(site.requests.lock().unwrap().len(), 2);
        assert!(matches!(site.get("/circle").await, Err(Error::Redirects)));
    }

    #[tokio::test]
    async fn a_changed_answer_is_checked_again() {
        let mut site = Site::start().await;
        let own = IpAddr::from(Ipv4Addr::LOCALHOST);
        // The second answer leads to this server too, but is not allowed.
        let answers = Mutex::new(vec![Ipv4Addr::UNSPECIFIED.into(), own]);
        site.fetcher.check = AddressCheck {
            allowed: vec![Allowed::Range(own.into())],
            network: Arc::new(Names(
                move |_: &str| Vec::from_iter(answers.lock().unwrap().pop()),
                None,
            )),
        };
        let error = site.get("/moved").await.unwrap_err();
        assert!(matches!(error, Error::Refused(Refusal::NotPublic { .. })));
        assert_eq!(site.requests.lock().unwrap().len(), 1);
    }

    #[tokio::test]
    async fn a_proxy_is_used_only_if_the_user_says_so_and_never_for_a_refused_address() {
        let mut site = Site::start().await;
        let proxy = reqwest::Proxy::all(format!("http://127.0.0.1:{}", site.port)).ok();
        let network = Names(|_: &str| vec![Ipv4Addr::LOCALHOST.into()], proxy);
        site.fetcher.check.network = Arc::new(network);
        site.get("/page").await.unwrap();
        site.fetcher.use_proxy = true;
        assert!(matches!(site.get("/away").await, Err(Error::Refused(_))));
        let whole = format!("http://wiki.test:{}/away", site.port);
        assert_eq!(*site.requests.lock().unwrap(), ["/page", &whole]);
    }

    #[tokio::test]
    async fn size_time_and_kind_are_limited() {
        let mut site = Site::start().await;
        let long = site.get("/long").await.unwrap();
        assert_eq!((long.text.len(), long.is_cut), (1000, true));
        assert!(matches!(site.get("/binary").await, Err(Error::NotText(_))));
        assert!(matches!(site.get("/none").await, Err(Error::Status(_))));
        site.fetcher.timeout = Duration::from_millis(50);
        assert!(matches!(site.get("/slow").await, Err(Error::TimedOut(_))));
    }
}
