//! Opens a draft pull request for each verified branch, slowly, and while the others are built.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedReceiver;

use super::record::{Cause, Member, PullRequest, State};
use super::{Campaign, Result};
use crate::files;
use crate::github::{Drafts, WriteUp, branch_name};

/// How many pull requests may be opened, and how far apart.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub most: usize,
    pub pause: Duration,
}

/// Proposes each package that is `verified`, until the channel closes. `false` if it was cut short.
///
/// Those that `members` have opened `since` count against the limit.
pub async fn open_all(
    campaign: &Campaign<'_>,
    drafts: Option<&Drafts>,
    members: &[Member],
    since: Timestamp,
    mut verified: UnboundedReceiver<Member>,
) -> Result<bool> {
    let Some((drafts, (pace, _))) = drafts.zip(campaign.order.pull_requests.as_ref()) else {
        return Ok(true);
    };
    let (dir, context) = (&campaign.dir, &campaign.context);
    let time = |it: &Member| Some((it.package.clone(), it.pull_request.as_ref()?.opened?));
    let mut opened: BTreeMap<_, _> = members.iter().filter_map(time).collect();
    let mut last = opened.values().max().copied();
    opened.retain(|_, time| *time >= since);
    while let Some(mut member) = verified.recv().await {
        let mut pull = member.pull_request.clone().unwrap_or_default();
        let has_room = opened.len() < pace.most || opened.contains_key(&member.package);
        // A stacked branch would propose its dependencies' commits a second time.
        let is_due = pull.url.is_none() && member.stacked_on.is_empty() && has_room;
        let (Some(branch), true) = (member.branch.clone(), is_due) else {
            continue;
        };
        let Some(write_up) = files::load::<WriteUp>(&dir.write_up_file(&member.package))? else {
            continue;
        };
        let package = member.package.clone();
        let added = member.revision.as_ref().map(|it| it.version.clone());
        let mut record = |pull: &PullRequest| {
            member.pull_request = Some(pull.clone());
            dir.save(&member)
        };
        // GitHub is asked, since a kill or a new cache may have lost what this campaign knew.
        let found = drafts
            .find(&write_up.branch, &package, added.as_deref())
            .await;
        let is_out_of_reach = found.is_err();
        let url = if let Some(url) = found.transpose() {
            url
        } else {
            let waiting = tokio::time::sleep(rest_of(pace.pause, last));
            if context.cancel.run_until_cancelled(waiting).await.is_none() {
                return Ok(false);
            }
            let now = Timestamp::now();
            opened.insert(package.clone(), now);
            pull.opened = Some(now);
            record(&pull)?;
            let url = drafts.open(&branch.commit, &write_up, context).await;
            last = Some(Timestamp::now());
            url
        };
        (pull.url, pull.error) = match url {
            Ok(url) => (Some(url), None),
            Err(_) if context.cancel.is_cancelled() => return Ok(false),
            Err(error) => (None, Some(Cause::of_error(&package, &error).text)),
        };
        record(&pull)?;
        match (&pull.url, &pull.error) {
            (Some(url), _) => context.progress.note(format!("{package}: {url}")),
            (_, error) => context.progress.warn(format!(
                "{package} has no pull request: {}",
                error.as_deref().unwrap_or_default()
            )),
        }
        if is_out_of_reach {
            break;
        }
    }
    Ok(true)
}

/// Ends each selected update that has been proposed before. A host that remembers nothing, such as
/// a CI runner, would otherwise spend each night on the same ones.
pub async fn pass_over_the_proposed(
    campaign: &Campaign<'_>,
    drafts: &Drafts,
    members: &mut [Member],
) -> Result<()> {
    let selected = campaign.order.packages.iter().filter(|it| !it.is_named);
    let selected: BTreeSet<_> = selected.map(|it| it.spec.name()).collect();
    for member in members {
        let is_due = member.state == State::Waiting && selected.contains(&*member.package);
        let Some(version) = member.version.as_ref().filter(|_| is_due) else {
            continue;
        };
        let branch = branch_name(&member.package, version);
        if let Some(url) = drafts.find(&branch, &member.package, Some(version)).await? {
            let cause = Cause::stated(&member.package, &format!("it is proposed in {url}"), None);
            (member.state, member.cause) = (State::Unchanged, Some(cause));
            member.pull_request.get_or_insert_default().url = Some(url);
            campaign.dir.save(member)?;
        }
    }
    Ok(())
}

/// What is left of a `pause` that began at `last`.
fn rest_of(pause: Duration, last: Option<Timestamp>) -> Duration {
    last.map_or(Duration::ZERO, |last| {
        let passed = Timestamp::now().duration_since(last).try_into();
        pause.saturating_sub(passed.unwrap_or_default())
    })
}
