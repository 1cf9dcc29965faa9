//! A campaign as an entry with an item for each package, and each package as an entry of its own.

use std::sync::Arc;

use serde_json::{Value, json};

use super::entry::{Entry, Files, Item, List};
use super::memo::Memo;
use super::{Result, session};
use crate::campaign::{Dir, Head, Member, State, Stop, groups};
use crate::repair::session::Status;

/// A package as its file has it, and as the list shows it.
type Listed = (Option<Arc<Member>>, Arc<Item>);

pub fn entry(dir: &Dir, memo: &mut Memo) -> Result<Option<Entry>> {
    // Asked first, so that a campaign that ends meanwhile is not taken for a killed one.
    let is_live = dir.is_live();
    let Some(head) = memo.of(&[&dir.head_file()], || Ok(dir.head()?.map(Arc::new)))? else {
        return Ok(None);
    };
    let (mut members, mut items) = (Vec::new(), Vec::new());
    for name in &head.packages {
        let (member, item) = memo.of(&[&dir.member_file(name)], || Ok(listed(dir, name)))?;
        items.push(match member.as_deref() {
            Some(it) if state_of(it, is_live) != it.state => {
                item_of(dir, name, summary(it, State::Waiting))
            }
            _ => item,
        });
        members.extend(member);
    }

    let mut details = json!(Head {
        packages: Vec::new(),
        ..Head::clone(&head)
    });
    details["groups"] = json!(groups(members.iter().map(Arc::as_ref)));
    details["tokens_counted"] = json!(head.budgets.tokens.map(|_| dir.tokens_spent()));
    let is_good = |it: &Arc<Member>| matches!(it.state, State::Verified | State::Unchanged);
    let state = match head.ending.map(|it| it.stop) {
        _ if is_live => "running",
        None | Some(Some(Stop::Interrupted)) => "interrupted",
        Some(Some(_)) => "stopped",
        Some(None) if members.len() == items.len() && members.iter().all(is_good) => "verified",
        Some(None) => "finished",
    };
    Ok(Some(Entry {
        title: head.title.clone(),
        state: json!(state),
        started: Some(head.started),
        details,
        files: Files::below(dir.path()),
        list: Some(List {
            key: "packages",
            items,
        }),
    }))
}

/// A package whose file cannot be read says so, and keeps no other from being shown.
fn listed(dir: &Dir, name: &str) -> Listed {
    let (member, document) = match dir.member(name) {
        Ok(Some(member)) => {
            let document = summary(&member, member.state);
            (Some(member.into()), document)
        }
        Ok(None) => (None, json!({"state": State::Waiting})),
        Err(error) => (
            None,
            json!({"state": "unreadable", "cause": error.to_string()}),
        ),
    };
    (member, item_of(dir, name, document))
}

fn item_of(dir: &Dir, name: &str, mut document: Value) -> Arc<Item> {
    document["package"] = json!(name);
    document["path"] = json!(format!("campaigns/{}/packages/{name}", dir.id()));
    Item::new(document, Files::below(dir.path()))
}

/// A package that was running when its campaign was killed waits for the next command.
fn state_of(member: &Member, is_live: bool) -> State {
    match member.state {
        State::Running if !is_live => State::Waiting,
        state => state,
    }
}

/// What the list needs of a package.
fn summary(member: &Member, state: State) -> Value {
    let cells = member.cells.iter();
    let cells = cells.map(|it| json!({"toolchain": it.toolchain, "outcome": it.outcome()}));
    json!({
        "state": state,
        "version": member.version,
        "previous": member.previous,
        "cause": member.cause.as_ref().map(|it| &it.text),
        "blocked_by": member.blocked_by,
        "branch": member.branch.as_ref().map(|it| &it.name),
        "cells": cells.collect::<Vec<_>>(),
        "tokens": (member.usage.input_tokens).saturating_add(member.usage.output_tokens),
    })
}

/// A package's session, if it has come that far, with its record as `member` and its whole change.
pub fn package(dir: &Dir, name: &str) -> Result<Option<Entry>> {
    let is_live = dir.is_live();
    let Some(head) = dir
        .head()?
        .filter(|it| it.packages.iter().any(|it| it == name))
    else {
        return Ok(None);
    };
    let (member, session) = (dir.member(name)?, dir.session(name));
    let mut entry = session::entry(&session)?.unwrap_or_else(|| Entry {
        title: name.to_owned(),
        state: Value::Null,
        started: None,
        details: json!(Status::default()),
        files: Files::below(session.path()),
        list: None,
    });
    // The session would call itself outdated, since its private checkout has moved on.
    entry.state = json!(
        member
            .as_ref()
            .map_or(State::Waiting, |it| state_of(it, is_live))
    );
    entry.details["reason"] = Value::Null;
    entry.details["toolchains"] = json!(head.toolchains);
    if let Some(revision) = member.as_ref().and_then(|it| it.revision.as_ref()) {
        session::show_revision(&mut entry.details, revision);
    }
    entry.details["member"] = json!(member);

    let file = dir.diff_file(name);
    let root = file.parent().unwrap_or(dir.path());
    let diff = entry.files.log_below(root, &file);
    entry.details["diff_text"] = json!(diff.as_ref().and_then(|it| session::beginning(root, it)));
    entry.details["diff"] = json!(diff);
    Ok(Some(entry))
}
