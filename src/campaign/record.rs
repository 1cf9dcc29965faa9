//! A campaign as it is stored: one small head, and a file for each package.
//!
//! Each file is replaced in one step, so any process may read them while the campaign runs.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::diagnosis::{Category, Signature};
use crate::files::Versioned;
use crate::hardware::Bytes;
use crate::repair::agent::Usage;
use crate::runner::Toolchain;
use crate::spack::matrix::Cell;
use crate::spack::recipe::update::{Prerequisite, Revision};
use crate::spack::{Spec, Verification};
use crate::text;

/// `campaign.json`: what holds for all of its packages.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    pub kind: Kind,
    /// The command's own words, such as `update zlib-ng --maintainer me`.
    pub title: String,
    /// The top of the user's clone, which gets the branches.
    pub repository: PathBuf,
    /// The commit that the branches start from.
    pub base: String,
    pub toolchains: Vec<Toolchain>,
    /// When it chose its packages and their versions.
    pub started: Timestamp,
    /// Every package, in the order of the reports.
    pub packages: Vec<String>,
    /// How many more were selected, and have no newer release or nothing to ask.
    pub passed_over: usize,
    /// The budgets of the last command.
    pub budgets: Budgets,
    /// When the last command began.
    pub began: Timestamp,
    /// Since when tokens and pull requests are counted. A kill or an interruption does not reset it.
    pub counted_since: Timestamp,
    /// How the last command ended. `None` while it runs, and after a kill.
    pub ending: Option<Ending>,
}

impl Versioned for Head {
    const VERSION: u64 = 1;
}

impl Head {
    /// Whether the same command goes on with these packages and versions, or chooses anew.
    ///
    /// A package may need more tokens than a command has, and must not hold up new releases.
    pub fn is_midway(&self) -> bool {
        (self.ending).is_none_or(|it| it.stop.is_some_and(|stop| stop != Stop::Tokens))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Update,
    Repair,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Budgets {
    /// For each command.
    pub seconds: Option<u64>,
    pub disk: Option<Bytes>,
    pub tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub at: Timestamp,
    /// Why it left work undone, if it did.
    pub stop: Option<Stop>,
    /// How long the command ran.
    pub seconds: u64,
    /// What the campaign has added to the disk. It is measured only under a budget.
    pub disk: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    #[strum(serialize = "it was interrupted")]
    Interrupted,
    #[strum(serialize = "its time ran out")]
    Time,
    #[strum(serialize = "it has used its disk space")]
    Disk,
    #[strum(serialize = "it has used its tokens")]
    Tokens,
}

/// `packages/NAME/package.json`: one package of a campaign, and what became of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub package: String,
    /// What is verified. An update's has its version, once that is chosen.
    pub spec: Spec,
    /// The version that an update adds.
    pub version: Option<String>,
    /// The recipe's version before that one.
    pub previous: Option<String>,
    /// The package that needs this update, if `--recursive` added it.
    pub needed_by: Option<String>,
    pub state: State,
    /// Why it is not verified, or needs no change.
    pub cause: Option<Cause>,
    /// The dependencies that are broken, or have to be updated first.
    pub blocked_by: Vec<String>,
    /// The versions that it needs of them. Empty if they are broken.
    pub prerequisites: Vec<Prerequisite>,
    /// The packages whose branches it starts from, in place of the base.
    pub stacked_on: Vec<String>,
    pub branch: Option<Branch>,
    pub pull_request: Option<PullRequest>,
    /// Its last verification with each toolchain. Empty if it did not get that far.
    pub cells: Vec<Cell>,
    pub revision: Option<Revision>,
    /// The edits that no program can judge.
    pub to_review: Vec<String>,
    pub seconds: f64,
    pub usage: Usage,
}

impl Versioned for Member {
    const VERSION: u64 = 1;
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    /// Its change is verified, and has a branch.
    Verified,
    /// It needs no change: the recipe has that version, or it builds.
    Unchanged,
    Failed,
    /// A dependency is broken, or has to be updated first.
    Blocked,
    /// A server or the host kept it from being judged. The same command tries it again.
    Error,
    Running,
    /// Its turn has not come, or a budget or an interruption has cut it short.
    Waiting,
}

/// What stopped a package. Its text is plain and redacted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    pub text: String,
    pub hint: Option<String>,
    pub category: Option<Category>,
    /// The same for the same failure, whichever package has it.
    pub signature: Signature,
    pub log: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    pub commit: String,
}

/// A draft that the campaign opened, found open or closed, or could not open.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PullRequest {
    pub url: Option<String>,
    /// When the campaign set out to open it. `None` if it was there already.
    pub opened: Option<Timestamp>,
    /// Why it could not be opened.
    pub error: Option<String>,
}

impl Member {
    /// One whose turn has not come.
    pub fn waiting(spec: Spec, version: Option<String>) -> Self {
        Self {
            package: spec.name().to_owned(),
            spec,
            version,
            previous: None,
            needed_by: None,
            state: State::Waiting,
            cause: None,
            blocked_by: Vec::new(),
            prerequisites: Vec::new(),
            stacked_on: Vec::new(),
            branch: None,
            pull_request: None,
            cells: Vec::new(),
            revision: None,
            to_review: Vec::new(),
            seconds: 0.0,
            usage: Usage::default(),
        }
    }

    /// The same package, version and stack, with all that came of them forgotten but the cost.
    #[must_use]
    pub fn reopened(&self) -> Self {
        Self {
            previous: self.previous.clone(),
            needed_by: self.needed_by.clone(),
            stacked_on: self.stacked_on.clone(),
            seconds: self.seconds,
            usage: self.usage.clone(),
            ..Self::waiting(self.spec.clone(), self.version.clone())
        }
    }

    #[must_use]
    pub fn ended(self, state: State, cause: Cause) -> Self {
        let cause = Some(cause);
        Self {
            state,
            cause,
            ..self
        }
    }
}

impl State {
    pub const ALL: [Self; 7] = [
        Self::Verified,
        Self::Unchanged,
        Self::Failed,
        Self::Blocked,
        Self::Error,
        Self::Running,
        Self::Waiting,
    ];

    /// Whether there is work to do on it.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Running | Self::Waiting)
    }
}

impl Cause {
    /// A cause that is no verification's. Its signature leaves out the `package`'s name.
    pub fn stated(package: &str, text: &str, hint: Option<String>) -> Self {
        let text = text::redact(&text::plain(text));
        Self {
            signature: Signature::across_packages(package, &text),
            text,
            hint: hint.map(|it| text::plain(&it)),
            category: None,
            log: None,
        }
    }

    pub fn of_error(package: &str, error: &dyn miette::Diagnostic) -> Self {
        let hint = error.help().map(|hint| hint.to_string());
        Self::stated(package, &text::sentence(error), hint)
    }

    /// The failure of a `package`'s verification, or that of its dependency.
    pub fn of_failure(package: &str, verification: &Verification) -> Option<Self> {
        let found = verification.diagnosis()?;
        let failed = found.package.as_deref().unwrap_or(package);
        Some(Self {
            category: Some(found.category),
            log: found.log.clone(),
            ..Self::stated(failed, &found.cause, found.hint.clone())
        })
    }
}

#[test]
fn the_samples_open_whole() {
    use crate::files::samples::assert_opens_whole;

    assert_opens_whole::<Head>("campaign/campaign.json");
    for package in ["failed", "blocked", "verified"] {
        assert_opens_whole::<Member>(&format!("campaign/{package}.json"));
    }
    assert_opens_whole::<crate::github::WriteUp>("campaign/pull-request.json");
}
