//! A pull request's open review. Only GraphQL says which threads are resolved.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Error, GitHub, Slug, User};

#[derive(Default)]
pub struct Review {
    /// What those who ask for changes wrote about the whole.
    pub requests: Vec<Remark>,
    /// The unresolved threads, each with all of its comments.
    pub threads: Vec<Thread>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    id: String,
    is_resolved: bool,
    pub is_outdated: bool,
    pub path: String,
    pub line: Option<u32>,
    pub comments: Connection<Remark>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Remark {
    /// `None` for an account that was deleted.
    pub author: Option<User>,
    pub body: String,
    /// A review's state, such as `CHANGES_REQUESTED`.
    state: Option<String>,
    /// Whether a maintainer has hidden the comment.
    #[serde(default)]
    is_minimized: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Connection<T> {
    pub nodes: Vec<T>,
    page_info: PageInfo,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

impl PageInfo {
    fn next(&self) -> Option<String> {
        self.end_cursor.clone().filter(|_| self.has_next_page)
    }
}

impl GitHub {
    pub async fn open_review(&self, repository: &Slug, number: u32) -> Result<Review, Error> {
        let (mut review, mut after) = (Review::default(), None);
        loop {
            let Slug { owner, name } = repository;
            let variables = json!({"owner": owner, "name": name, "number": number, "after": after});
            let data = self
                .query(include_str!("threads.graphql"), variables)
                .await?;
            let pull = &data["repository"]["pullRequest"];
            review.requests = part(&pull["latestOpinionatedReviews"]["nodes"])?;
            let page: Connection<Thread> = part(&pull["reviewThreads"])?;
            let unresolved = page.nodes.into_iter().filter(|it| !it.is_resolved);
            review.threads.extend(unresolved);
            after = page.page_info.next();
            if after.is_none() {
                break;
            }
        }
        for Thread { id, comments, .. } in &mut review.threads {
            while let Some(after) = comments.page_info.next() {
                let variables = json!({"id": id, "after": after});
                let data = self
                    .query(include_str!("replies.graphql"), variables)
                    .await?;
                let page: Connection<Remark> = part(&data["node"]["comments"])?;
                comments.nodes.extend(page.nodes);
                comments.page_info = page.page_info;
            }
            comments.nodes.retain(|it| !it.is_minimized);
        }
        review.threads.retain(|it| !it.comments.nodes.is_empty());
        review.requests.retain(|it| {
            it.state.as_deref() == Some("CHANGES_REQUESTED") && !it.body.trim().is_empty()
        });
        Ok(review)
    }

    /// The name of the token's owner. REST's `/user` would refuse the token of a workflow.
    pub async fn login(&self) -> Result<String, Error> {
        let data = self
            .query("query Viewer { viewer { login } }", json!({}))
            .await?;
        part(&data["viewer"]["login"])
    }

    async fn query(&self, query: &str, variables: Value) -> Result<Value, Error> {
        let payload = json!({"query": query, "variables": variables});
        let answer: Value = self.client.post("/graphql", Some(&payload)).await?;
        match answer["errors"][0]["message"].as_str() {
            Some(message) => Err(Error::refused(None, message)),
            None => Ok(answer["data"].clone()),
        }
    }
}

fn part<T: DeserializeOwned>(value: &Value) -> Result<T, Error> {
    T::deserialize(value).map_err(|error| Error::Unreadable(error.to_string()))
}
