//! Turns a pull request's unresolved comments into the part of a goal that strangers wrote.

use std::fmt::Write;

use super::api::{GitHub, Remark, Review};
use super::clone::locate;
use super::{Reference, Result, Slug, unready};
use crate::config::{AgentKind, Config};
use crate::context::Context;
use crate::text;

/// The unresolved comments of a pull request as text, which is empty if there are none.
pub async fn review(
    config: &Config,
    pull: &Reference,
    named: Option<&Slug>,
    context: &Context,
) -> Result<String> {
    if config.agent.kind == AgentKind::Rules {
        let problem = "the rules planner cannot read a review";
        return Err(unready(problem, "set agent.kind to an agent"));
    }
    let github = GitHub::from_env(context)?;
    github.needs_token()?;
    let slug = if let Some(slug) = github.named_in(pull)?.or(named) {
        slug.clone()
    } else {
        let (_, upstream) =
            locate(&github, &config.workspace.repository.root, None, context).await?;
        upstream.full_name
    };
    let review = github.open_review(&slug, pull.number).await?;
    let comments = review.threads.iter().map(|it| it.comments.nodes.len());
    let count = review.requests.len() + comments.sum::<usize>();
    let note = format!("unresolved comments in {slug}#{}: {count}", pull.number);
    context.progress.note(note);
    Ok(render(&review))
}

/// Lists the comments, indented so that none can pass for a heading or for another's comment.
fn render(review: &Review) -> String {
    let mut text = String::new();
    let mut add = |place: String, remarks: &[Remark]| {
        let _ = writeln!(text, "On {}:", place.replace(char::is_control, " "));
        for Remark { author, body, .. } in remarks {
            let author = author.as_ref().map_or("a deleted account", |it| &it.login);
            let _ = writeln!(text, "  {author} wrote:");
            for line in text::plain(body).trim().lines() {
                let _ = writeln!(text, "    {line}");
            }
        }
    };
    if !review.requests.is_empty() {
        add("the whole change".into(), &review.requests);
    }
    for thread in &review.threads {
        let line = thread.line.map(|line| format!(", line {line}"));
        let age = thread.is_outdated.then_some(", which has changed since");
        let place = format!(
            "{}{}{}",
            thread.path,
            line.unwrap_or_default(),
            age.unwrap_or_default()
        );
        add(place, &thread.comments.nodes);
    }
    text::redact(text::plain(&text).trim_end())
}
