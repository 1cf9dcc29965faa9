//! A stand-in for GitHub Enterprise on loopback: the routes that are used, with their paging, and
//! bare repositories behind git's own HTTP server. Everything needs [`TOKEN`].

use std::collections::{BTreeMap, VecDeque};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Method, Uri};
use axum::response::Response;
use serde_json::{Value, json};

use crate::lab::stdout_of;

pub const TOKEN: &str = "made-up-github-key";
/// `x-access-token:` and the token, in Base64.
const BASIC: &str = "Basic eC1hY2Nlc3MtdG9rZW46bWFkZS11cC1naXRodWIta2V5";
pub const UPSTREAM: &str = "spack/packages";
pub const FORK: &str = "me/packages";
const PAGE: usize = 100;

#[derive(Default)]
pub struct State {
    url: String,
    dir: PathBuf,
    pub pulls: Vec<Value>,
    pub comments: Vec<Value>,
    /// Each with all of its `comments`, as an array.
    pub threads: Vec<Value>,
    pub reviews: Vec<Value>,
    /// What the next requests to the API get in place of their answers.
    pub faults: VecDeque<Response>,
    /// The method and the route of each request to the API, or the name of its query.
    pub requests: Vec<String>,
}

pub struct GitHub {
    pub url: String,
    state: Arc<Mutex<State>>,
    _runtime: tokio::runtime::Runtime,
}

impl GitHub {
    /// The repositories are `dir/OWNER/NAME.git`.
    pub fn serve(dir: &Path) -> Self {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State {
            url: url.clone(),
            dir: dir.to_owned(),
            ..State::default()
        }));
        let shared = Arc::clone(&state);
        let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            std::future::ready(
                shared
                    .lock()
                    .unwrap()
                    .answer(&method, &uri, &headers, &body),
            )
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self {
            url,
            state,
            _runtime: runtime,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

pub fn response(status: u16, headers: &[(&str, &str)], body: &Value) -> Response {
    let mut response = Response::builder().status(status);
    for (name, value) in headers {
        response = response.header(*name, *value);
    }
    response.body(Body::from(body.to_string())).unwrap()
}

pub fn refusal(status: u16, headers: &[(&str, &str)], message: &str) -> Response {
    response(status, headers, &json!({"message": message}))
}

impl State {
    fn answer(&mut self, method: &Method, uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Response {
        let header = |name| headers.get(name).map_or("", |it| it.to_str().unwrap());
        let Some(route) = uri.path().strip_prefix("/api/") else {
            if header("authorization") != BASIC {
                return refusal(401, &[("www-authenticate", "Basic realm=\"GitHub\"")], "");
            }
            return self.git(method, uri, header("content-type"), body);
        };
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let query = body["query"]
            .as_str()
            .and_then(|it| it.split([' ', '(']).nth(1));
        self.requests
            .push(query.map_or(format!("{method} {route}"), str::to_owned));
        if header("authorization") != format!("Bearer {TOKEN}") || header("user-agent").is_empty() {
            return refusal(401, &[], "Bad credentials");
        }
        if let Some(fault) = self.faults.pop_front() {
            return fault;
        }
        match query {
            Some(name) if route == "graphql" => {
                response(200, &[], &self.graphql(name, &body["variables"]))
            }
            _ => (self.rest(method, uri, &body)).unwrap_or_else(|| refusal(404, &[], "Not Found")),
        }
    }

    fn rest(&mut self, method: &Method, uri: &Uri, body: &Value) -> Option<Response> {
        let parts: Vec<_> = uri
            .path()
            .strip_prefix("/api/v3/repos/")?
            .split('/')
            .collect();
        let slug = parts[..2].join("/");
        let repository = self.repository(&slug)?;
        let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let query: BTreeMap<String, String> = query.into_owned().collect();
        let index = |number: &str| number.parse::<usize>().ok()?.checked_sub(1);
        let (status, value) = match (method.as_str(), &parts[2..]) {
            ("GET", []) => (200, repository),
            _ if slug != UPSTREAM => return None,
            ("POST", ["forks"]) => {
                let mut clone = Command::new("git");
                stdout_of(
                    clone
                        .args(["clone", "--bare"])
                        .args([self.bare(UPSTREAM), self.bare(FORK)]),
                );
                (202, self.repository(FORK)?)
            }
            ("GET", ["pulls"]) => {
                let mut pulls = self.pulls.clone();
                pulls.retain(|it| it["head"]["label"] == query["head"]);
                pulls.retain(|it| query["state"] == "all" || it["state"] == query["state"]);
                return Some(self.page(uri, &query, &pulls));
            }
            ("POST", ["pulls"]) => match self.open(body) {
                Ok(pull) => (201, pull),
                Err(error) => (
                    422,
                    json!({"message": "Validation Failed", "errors": [error]}),
                ),
            },
            ("GET", ["pulls", number]) => (200, self.pulls.get(index(number)?)?.clone()),
            ("PATCH", ["pulls", number]) => (200, patch(self.pulls.get_mut(index(number)?)?, body)),
            ("GET", ["issues", _, "comments"]) => {
                return Some(self.page(uri, &query, &self.comments));
            }
            ("POST", ["issues", _, "comments"]) => {
                (201, self.comment("me", body["body"].as_str()?))
            }
            ("PATCH", ["issues", "comments", id]) => {
                (200, patch(self.comments.get_mut(index(id)?)?, body))
            }
            _ => return None,
        };
        Some(response(status, &[], &value))
    }

    pub fn bare(&self, slug: &str) -> PathBuf {
        self.dir.join(format!("{slug}.git"))
    }

    fn repository(&self, slug: &str) -> Option<Value> {
        let parent = (slug == FORK).then(|| self.repository(UPSTREAM));
        let clone_url = format!("{}/{slug}.git", self.url);
        (self.bare(slug).exists()).then(|| {
            json!({"full_name": slug, "clone_url": clone_url, "default_branch": "develop", "parent": parent})
        })
    }

    /// As `POST pulls` does.
    pub fn open(&mut self, fields: &Value) -> Result<Value, Value> {
        let (owner, branch) = fields["head"].as_str().unwrap().split_once(':').unwrap();
        let is_twin = |it: &Value| it["head"]["label"] == fields["head"] && it["state"] == "open";
        if self.pulls.iter().any(is_twin) {
            return Err(json!({"code": "custom", "message": "A pull request already exists"}));
        }
        let (number, slug) = (self.pulls.len() + 1, format!("{owner}/packages"));
        let mut fetch = Command::new("git");
        fetch
            .current_dir(self.bare(UPSTREAM))
            .arg("fetch")
            .arg(self.bare(&slug));
        if !fetch
            .arg(format!("{branch}:refs/pull/{number}/head"))
            .output()
            .unwrap()
            .status
            .success()
        {
            return Err(json!({"field": "head", "code": "invalid"}));
        }
        self.pulls.push(json!({
            "number": number,
            "html_url": format!("{}/{UPSTREAM}/pull/{number}", self.url),
            "state": "open",
            "draft": fields["draft"],
            "title": fields["title"],
            "body": fields["body"],
            "head": {"label": fields["head"], "ref": branch, "repo": self.repository(&slug)},
            "base": {"ref": fields["base"], "repo": self.repository(UPSTREAM)},
        }));
        Ok(self.pulls[number - 1].clone())
    }

    pub fn comment(&mut self, login: &str, body: &str) -> Value {
        let id = self.comments.len() + 1;
        let url = format!("{}/{UPSTREAM}/pull/1#issuecomment-{id}", self.url);
        self.comments
            .push(json!({"id": id, "html_url": url, "user": {"login": login}, "body": body}));
        self.comments[id - 1].clone()
    }

    fn page(&self, uri: &Uri, query: &BTreeMap<String, String>, all: &[Value]) -> Response {
        let number = |name, default| query.get(name).map_or(default, |it| it.parse().unwrap());
        let (page, size) = (number("page", 1), number("per_page", 30).min(PAGE));
        let items: Value = all
            .iter()
            .skip((page - 1) * size)
            .take(size)
            .cloned()
            .collect();
        let next = format!(
            "<{}{}?per_page={size}&page={}>; rel=\"next\"",
            self.url,
            uri.path(),
            page + 1
        );
        let link = (page * size < all.len()).then_some(("link", next.as_str()));
        response(200, link.as_slice(), &items)
    }

    fn graphql(&self, name: &str, variables: &Value) -> Value {
        let comments =
            |thread: &Value, after| connection(thread["comments"].as_array().unwrap(), after);
        let after = &variables["after"];
        let data = match name {
            "Viewer" => json!({"viewer": {"login": "me"}}),
            "Replies" => {
                let thread = self.threads.iter().find(|it| it["id"] == variables["id"]);
                json!({"node": {"comments": comments(thread.unwrap(), after)}})
            }
            _ if [&variables["owner"], &variables["number"]] != [&json!("spack"), &json!(1)] => {
                let error =
                    json!({"type": "NOT_FOUND", "message": "Could not resolve to a PullRequest"});
                return json!({"data": {"repository": {"pullRequest": null}}, "errors": [error]});
            }
            _ => {
                let mut threads = connection(&self.threads, after);
                for thread in threads["nodes"].as_array_mut().unwrap() {
                    thread["comments"] = comments(thread, &Value::Null);
                }
                let reviews = json!({"nodes": self.reviews});
                let pull = json!({"reviewThreads": threads, "latestOpinionatedReviews": reviews});
                json!({"repository": {"pullRequest": pull}})
            }
        };
        json!({"data": data})
    }

    fn git(&self, method: &Method, uri: &Uri, content_type: &str, body: &[u8]) -> Response {
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(body).and_then(|()| input.rewind()).unwrap();
        let mut backend = Command::new("git");
        backend
            .arg("http-backend")
            .stdin(input)
            .env("GIT_PROJECT_ROOT", &self.dir)
            .envs([
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("REMOTE_USER", "me"),
                ("REQUEST_METHOD", method.as_str()),
                ("PATH_INFO", uri.path()),
                ("QUERY_STRING", uri.query().unwrap_or_default()),
                ("CONTENT_TYPE", content_type),
            ]);
        let printed = backend.output().unwrap().stdout;
        let end = memchr::memmem::find(&printed, b"\r\n\r\n").unwrap();
        let mut response = Response::builder();
        for line in str::from_utf8(&printed[..end]).unwrap().lines() {
            response = match line.split_once(": ").unwrap() {
                ("Status", status) => response.status(&status[..3]),
                (name, value) => response.header(name, value),
            };
        }
        response
            .body(Body::from(printed[end + 4..].to_vec()))
            .unwrap()
    }
}

fn patch(value: &mut Value, fields: &Value) -> Value {
    value
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    value.clone()
}

fn connection(all: &[Value], after: &Value) -> Value {
    let start = after.as_str().map_or(0, |it| it.parse().unwrap());
    let end = all.len().min(start + PAGE);
    let page = json!({"hasNextPage": end < all.len(), "endCursor": end.to_string()});
    json!({"nodes": all[start..end], "pageInfo": page})
}
