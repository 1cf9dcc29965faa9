//! One package's update or repair, carried through with no configuration file of its own.
//!
//! [`carry`] is a session from its start, or from where it was killed, to its [`Report`]. The
//! sessions of `spack-agent update` are listed in a [`Record`], by which their edits are taken back.

mod record;
mod report;

pub use super::release::{ANY, Archives, choose_version, goal};
pub use record::{KeptDiff, Record, State as Standing, Underway, put_back_abandoned};
pub use report::{Outcome, Report, top_of};

use super::Result;
use super::controller::{self, Mode, Options};
use super::session::{Attempt, Dir, Session, State, Status};
use crate::config::Config;
use crate::config::project::recipes_digest;
use crate::context::Context;
use crate::files;

/// Updates the recipe if it lacks the goal's version, verifies it, and repairs it until it passes.
///
/// A session in `config.state_dir` is continued, and one that has its verdict is only reported.
/// The edits stay in the checkout, whatever the outcome.
pub async fn carry(config: &Config, options: &Options, context: &Context) -> Result<Report> {
    let dir = Dir::new(&config.state_dir);
    let earlier = dir.load()?;
    if let Some(session) = &earlier
        && has_failed_for_good(session, config)?
        && !options.only_verifies
    {
        return Report::of(config, session, Status::of(session, &dir), None);
    }
    files::create_dir(&config.workspace.source)?;
    let mode = earlier.map_or(Mode::Fresh, |_| Mode::Resume);
    let options = Options {
        is_carried: true,
        ..options.clone()
    };
    let ending = Box::pin(controller::run(config, mode, &options, None, context)).await?;
    Report::of(
        config,
        &ending.session,
        ending.status,
        ending.fault.as_ref(),
    )
}

/// The report of a session as it was left. `None` if it has not begun.
pub fn as_left(config: &Config) -> Result<Option<Report>> {
    let dir = Dir::new(&config.state_dir);
    let report = |it: Session| Report::of(config, &it, Status::of(&it, &dir), None);
    dir.load()?.map(report).transpose()
}

/// Whether a session at this goal has ended in a failure that going on would only repeat.
fn has_failed_for_good(session: &Session, config: &Config) -> Result<bool> {
    let recipes = Some(recipes_digest(config)?);
    let mut verified = session.attempts.iter().filter(|it| it.recipes.is_some());
    let is_as_left = |it: &Attempt| it.recipes == recipes && it.host_fault().is_none();
    Ok(matches!(
        session.state,
        State::Failed | State::Stuck | State::Disputed
    ) && *session.goal() == config.goal
        && verified.next_back().is_some_and(is_as_left))
}
