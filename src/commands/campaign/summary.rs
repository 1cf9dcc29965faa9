//! A campaign as it is reported: at the end of its command, and whenever it is asked for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use crate::campaign::{Dir, Group, Head, Member, Record, State, Stop, groups};
use crate::commands::{Exit, Report, Result, refusal};
use crate::progress::Progress;
use crate::repair::agent::Usage;

#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub outline: Outline,
    pub results: Vec<Row>,
    pub groups: Vec<Group>,
}

/// A campaign, without its packages.
#[derive(Serialize)]
pub struct Outline {
    pub name: String,
    pub folder: PathBuf,
    pub is_running: bool,
    #[serde(flatten)]
    pub head: Head,
    /// How many packages are in each state.
    pub totals: BTreeMap<State, usize>,
    pub usage: Usage,
}

/// A package, and where its files are.
#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub member: Member,
    pub diff: Option<PathBuf>,
    pub session: Option<PathBuf>,
}

impl Summary {
    pub(super) fn read(dir: &Dir) -> Result<Self> {
        let gone = || refusal("the campaign has just been removed", "start it again");
        let Record { head, members } = dir.read()?.ok_or_else(gone)?;
        let total = |state| (state, members.iter().filter(|it| it.state == state).count());
        let row = |member: Member| Row {
            diff: Some(dir.diff_file(&member.package)).filter(|it| it.exists()),
            session: Some(dir.session(&member.package).path().to_owned()).filter(|it| it.exists()),
            member,
        };
        Ok(Self {
            outline: Outline {
                name: dir.id(),
                folder: dir.path().to_owned(),
                is_running: dir.is_live(),
                totals: State::ALL.map(total).into(),
                usage: members.iter().map(|it| it.usage.clone()).sum(),
                head,
            },
            groups: groups(&members),
            results: members.into_iter().map(row).collect(),
        })
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.results.iter().map(|it| &it.member)
    }
}

impl Report for Summary {
    fn exit(&self) -> Exit {
        let stop = self.outline.head.ending.and_then(|it| it.stop);
        let has_error = |it: &Member| {
            it.state == State::Error || (it.pull_request.iter()).any(|it| it.error.is_some())
        };
        let is_good = |it: &Member| matches!(it.state, State::Verified | State::Unchanged);
        match stop {
            Some(Stop::Interrupted) => Exit::Interrupted,
            _ if self.members().any(has_error) => Exit::CouldNotWork,
            _ => Exit::met_if(stop.is_none() && self.members().all(is_good)),
        }
    }
}

#[derive(Serialize)]
pub struct Listing {
    pub campaigns: Vec<Outline>,
}

impl Listing {
    /// One that cannot be read is named in a warning, and hides no other.
    pub(super) fn read(dirs: &[Dir], progress: &Progress) -> Self {
        let read = |dir| (Summary::read(dir).inspect_err(|it| progress.warn(it.to_string()))).ok();
        Self {
            campaigns: dirs.iter().filter_map(read).map(|it| it.outline).collect(),
        }
    }
}

/// What `campaign` shows. Showing it is all that was asked, whatever became of its packages.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Shown {
    One(Box<Summary>),
    All(Listing),
}

impl Report for Shown {}
