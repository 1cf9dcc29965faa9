//! Whether a recipe has its project's newest release.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::listing::{Listing, ListingRequest, Reach, Script, describe, loopback_hint};
use super::versions::History;
use crate::spack::install::fetch::shown;
use crate::spack::install::origins::source::Kind;
use crate::spack::{Builder, Error, Phase, Result, WorkDir};
use crate::text;

const ACTIVITY: &str = "look for releases";
const LOOK_UP: Script = Script {
    name: "look_up",
    report: "report.json",
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Outdated,
    UpToDate,
    /// The look-up failed, or what it found proves nothing.
    Unknown,
    /// There is nothing to ask, as for a bundle.
    Skipped,
}

/// How one recipe stands to its project's releases.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standing {
    pub package: String,
    pub status: Status,
    /// The recipe's newest release.
    pub current: Option<String>,
    /// The project's, if that is known.
    pub latest: Option<String>,
    /// The releases beyond `current`, newest first. With `Unknown`, there may be more.
    pub newer: Vec<String>,
    /// Why it is unknown or skipped.
    pub reason: Option<String>,
    pub hint: Option<String>,
    /// The listing or the repository that answered.
    pub url: Option<String>,
    /// When it did, which may have been for an earlier command.
    pub checked_at: Option<Timestamp>,
}

/// Looks up all the `packages` in one job, and keeps their order. An outage is no error here, but
/// [`Status::Unknown`]. With `refresh`, no cached page is believed unasked.
pub async fn look_up(
    builder: &Builder,
    work: &WorkDir,
    packages: &[String],
    refresh: bool,
) -> Result<Vec<Standing>> {
    if packages.is_empty() {
        return Ok(Vec::new());
    }
    let request = ListingRequest {
        packages,
        reach: Reach::of(builder),
        refresh,
    };
    let activity = builder.progress.start(ACTIVITY);
    let listings = LOOK_UP.run(builder, work, ACTIVITY, &request).await;
    activity.finish(listings.is_ok(), text::count(packages.len(), "package"));
    let listings: Vec<Listing> = listings?;
    if listings.len() != packages.len() {
        let reason = "it does not list each package once";
        return Err(Error::report(Phase::Concretize, LOOK_UP.report, reason));
    }
    let judge = |(package, listing): (&String, Listing)| {
        let mut standing = Standing::of(package, &listing);
        let gap = listing.gap.filter(|_| standing.status == Status::Unknown);
        if let Some(hint) = gap.and_then(|it| loopback_hint(builder, &it)) {
            standing.hint = Some(hint.into());
        }
        standing
    };
    Ok(packages.iter().zip(listings).map(judge).collect())
}

impl Standing {
    pub(super) fn of(package: &str, listing: &Listing) -> Self {
        let history = History::of(&listing.declared, listing.scheme);
        let newer = history.newer(&listing.versions);
        let current = history.current().map(shown);
        let doubt = doubt(listing, &history, &newer);
        let (status, latest) = match (&listing.skip, &doubt, newer.first()) {
            (Some(_), ..) => (Status::Skipped, None),
            (_, Some(_), _) => (Status::Unknown, None),
            (.., Some(newest)) => (Status::Outdated, Some(newest.clone())),
            (.., None) => (Status::UpToDate, current.clone()),
        };
        let (reason, hint) = doubt.filter(|_| status == Status::Unknown).unzip();
        let has_answered = matches!(status, Status::Outdated | Status::UpToDate);
        Self {
            package: package.to_owned(),
            status,
            current,
            latest,
            newer,
            reason: reason.or(listing.skip.clone()).map(|it| shown(&it)),
            hint: hint.map(Into::into),
            url: listing.url.as_deref().filter(|_| has_answered).map(shown),
            checked_at: (Timestamp::from_second(listing.time).ok()).filter(|_| has_answered),
        }
    }
}

/// Why the listing does not settle the matter, and what would.
fn doubt(listing: &Listing, history: &History, newer: &[String]) -> Option<(String, &'static str)> {
    const NO_LISTING: &str = "give the recipe a `list_url` that links to its archives, or a `git`";
    if let Some(problem) = &listing.problem {
        return Some((
            format!("its recipe cannot say where to look: {problem}"),
            NO_LISTING,
        ));
    }
    if let Some(gap) = &listing.gap {
        let hint = match gap.kind {
            Kind::Untried => "a look-up needs a network",
            Kind::Outage | Kind::NoHost => "try again later; the answers that came are cached",
            // A release that was seen is there, although no list of all could be found.
            _ if !newer.is_empty() => return None,
            _ => NO_LISTING,
        };
        return Some((describe(gap), hint));
    }
    let mut all = listing.versions.iter().chain(&listing.yanked);
    if newer.is_empty() && !all.any(|it| history.is_reached_by(it)) {
        let url = listing.url.as_deref().unwrap_or("its listing");
        let lack = match history.current() {
            Some(current) => format!("neither {current} nor a later release"),
            None => "no release".into(),
        };
        return Some((format!("{url}: it lists {lack}"), NO_LISTING));
    }
    None
}
