//! One package's turn: a checkout, its session, and then its branch or its cause.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::checkouts::{Checkout, Occupant};
use super::record::{Branch, Cause, Head, Member, State};
use super::{Campaign, Result, refused};
use crate::config::{Config, Workspace};
use crate::context::Context;
use crate::files;
use crate::github::{Change, branch_name};
use crate::progress::{Event, Progress};
use crate::repair::update::{self, Outcome, Report};
use crate::repair::{self, session};
use crate::runner::broker::{Allowance, Trouble};
use crate::spack::matrix::Share;
use crate::spack::{self, recipe};
use crate::text;

/// What is kept of a verification's directory: its logs, and its graph.
const KEPT: [&str; 3] = ["logs", "solve", "spec.json"];

pub struct Turn<'a> {
    pub campaign: &'a Campaign<'a>,
    pub head: &'a Head,
    /// The branches that it is stacked on.
    pub below: Vec<Branch>,
    pub share: Share,
    /// The warnings that any package has given.
    pub warned: Arc<Mutex<HashSet<String>>>,
}

impl Turn<'_> {
    /// Takes a package as far as it gets, and stores it. An error is one of storing.
    pub async fn take(&self, waiting: &Member) -> Result<Member> {
        let (dir, whole) = (&self.campaign.dir, &self.campaign.context);
        let name = waiting.spec.to_string();
        if whole.cancel.is_cancelled() {
            whole.progress.end_part(&name, None);
            return Ok(waiting.clone());
        }
        let (began, progress) = (Instant::now(), self.progress_of(&name));
        let context = Context {
            progress,
            ..whole.clone()
        };
        let state = State::Running;
        dir.save(&Member {
            state,
            ..waiting.reopened()
        })?;

        let mut member = match Box::pin(self.work(waiting.reopened(), &context)).await {
            Ok(member) => member,
            Err(_) if whole.cancel.is_cancelled() => waiting.reopened(),
            Err(error) => {
                let cause = Cause::of_error(&waiting.package, &error);
                waiting.reopened().ended(State::Error, cause)
            }
        };
        member.seconds += (began.elapsed().as_secs_f64() * 100.0).round() / 100.0;
        tracing::debug!(package = member.package, state = %member.state, "a turn has ended");
        if !member.state.is_open() {
            let session = dir.session(&member.package);
            spack::background(&whole.cancel, move || thin(&session))
                .await
                .ok();
        }
        dir.save(&member)?;

        let is_ok = matches!(member.state, State::Verified | State::Unchanged);
        context.progress.emit(Event::Finished {
            activity: "build".into(),
            ok: is_ok,
            elapsed: Duration::ZERO,
            detail: member.line(),
        });
        let is_judged = !matches!(member.state, State::Blocked | State::Waiting);
        whole.progress.end_part(&name, is_judged.then_some(is_ok));
        Ok(member)
    }

    /// A package's progress. It has its toolchains' events, and no warning that another has given.
    fn progress_of(&self, name: &str) -> Progress {
        let part = self.campaign.context.progress.part(name);
        let warned = Arc::clone(&self.warned);
        Progress::new(move |mut event| {
            if let Event::Part { event: inner, .. } = event {
                event = *inner;
            }
            let is_repeated =
                |text: &String| warned.lock().is_ok_and(|mut it| !it.insert(text.clone()));
            if !matches!(&event, Event::Warning(text) if is_repeated(text)) {
                part.emit(event);
            }
        })
    }

    async fn work(&self, member: Member, context: &Context) -> Result<Member> {
        let (campaign, package) = (self.campaign, &member.package);
        let (order, dir) = (campaign.order, &campaign.dir);
        let (base, date) = (&self.head.base, self.head.started);
        let occupant = Occupant {
            campaign: dir.clone(),
            package: package.clone(),
            commit: campaign.branches.join(base, &self.below, date)?,
        };
        let checkout = campaign.checkouts.take(dir, Some(package))?;
        let mut config = self.config(&member, &checkout);
        let session = dir.session(package);
        let earlier = session.load().ok().flatten();
        if !checkout.has(&occupant) || earlier.is_none_or(|it| it.check_resumable(&config).is_err())
        {
            files::remove(session.path())?;
            files::remove(&dir.diff_file(package))?;
            checkout.reset(&occupant.commit).await?;
            checkout.give_to(&occupant)?;
            // Only now can the links in its paths be followed.
            config = self.config(&member, &checkout);
        }

        let Workspace {
            packages, recipe, ..
        } = &config.workspace;
        if !files::is_within(recipe, packages) {
            let problem = "its recipe is a link to outside the clone, so no branch could hold it";
            return Err(refused(
                problem,
                "work on it alone, or in the clone that has it",
            ));
        }
        let recipe = recipe::text_of(recipe).unwrap_or_default();
        let (runner, volume) = (order.runner, &order.settings.download_volume);
        (order.archives.keep_older(package, &recipe, runner, volume)).await?;
        let options = repair::Options {
            archive: campaign
                .archive_of(&member.spec, &recipe)
                .map(Path::to_owned),
            rebuild: order.building.rebuild,
            slurm: order.building.slurm.clone(),
            jobs: Some(self.share.jobs),
            ..repair::Options::default()
        };
        let report = Box::pin(update::carry(&config, &options, context)).await?;
        if report.outcome == Outcome::Interrupted {
            return Err(spack::Error::Cancelled.into());
        }
        if !report.diff.is_empty() {
            files::write(&dir.diff_file(package), &report.diff)?;
        }
        let refusal =
            (config.agent.allowance.as_ref()).map(|it| Trouble::NoTokens(it.most).to_string());
        let is_starved =
            (refusal.zip(report.reason.as_ref())).is_some_and(|(it, why)| why.contains(&it));
        let mut member = judged(member, report, is_starved);
        if !member.prerequisites.is_empty() && order.recursive {
            member.cause.iter_mut().for_each(|it| it.hint = None);
        }
        match member.state {
            State::Verified => {
                Box::pin(self.commit(&mut member, &config, &checkout, &occupant)).await?;
            }
            // A session that may go on would hold its checkout.
            State::Waiting => files::remove(session.path())?,
            _ => {}
        }
        Ok(member)
    }

    fn config(&self, member: &Member, checkout: &Checkout) -> Config {
        let (order, dir) = (self.campaign.order, &self.campaign.dir);
        let mut settings = order.settings.clone();
        settings.broken_nodes = Some(dir.broken_nodes());
        // On Slurm the limit is each task's. Here the packages share it.
        if order.building.slurm.is_none() {
            let at_once = u32::try_from(self.share.cells_at_once).unwrap_or(u32::MAX);
            settings.limits.cpus = settings.limits.cpus.map(|it| it / f64::from(at_once));
        }
        let mut config = Config::for_package(
            member.spec.clone(),
            &checkout.workspace(),
            dir.session(&member.package).path().to_owned(),
            settings,
            order.agent.as_ref(),
            &self.campaign.context.cache,
        );
        config.goal.test = order.building.test;
        let budget = order.agent.as_ref().and(order.budgets.tokens);
        config.agent.allowance =
            budget.map(|most| Allowance::new(dir.tokens(), &member.package, most));
        config
    }

    /// Gives a verified package its branch, unless nothing had to be changed.
    async fn commit(
        &self,
        member: &mut Member,
        config: &Config,
        checkout: &Checkout<'_>,
        occupant: &Occupant,
    ) -> Result<()> {
        let (campaign, parent) = (self.campaign, occupant.commit.as_str());
        let Some(change) =
            Change::verified(config, &checkout.git()?, &campaign.branches.clone, parent).await?
        else {
            member.state = State::Unchanged;
            return Ok(());
        };
        files::save(
            &campaign.dir.write_up_file(&member.package),
            &change.write_up,
        )?;
        let branches = &campaign.branches;
        let commit =
            branches.commit(&change.tree, &[parent], &change.message, self.head.started)?;
        let added = member.revision.as_ref().map(|it| it.version.as_str());
        let name = branch_name(&member.package, added.unwrap_or("repair"));
        member.branch = Some(branches.put(&name, &commit)?);
        Ok(())
    }
}

/// What a session's `report` makes of a package. It has no branch yet.
fn judged(mut member: Member, report: Report, is_starved: bool) -> Member {
    let package = member.package.clone();
    let mut cells = report.results.iter();
    let failure = cells.find_map(|it| Cause::of_failure(&package, it));
    let reason = report.reason.as_deref().unwrap_or_default();
    let stated = Cause::stated(&package, reason, report.hint.clone());
    let dependency = report.failed_package.clone().filter(|it| *it != package);
    (member.state, member.cause) = match (report.outcome, dependency) {
        (Outcome::Verified, _) => (State::Verified, None),
        (Outcome::Blocked, _) => {
            member.prerequisites = report.prerequisites().to_vec();
            member.blocked_by =
                (member.prerequisites.iter().map(|it| it.package.clone())).collect();
            let lacking = (member.prerequisites.iter()).map(|it| {
                if it.has_recipe {
                    format!("{} has no version in @{}", it.package, it.versions)
                } else {
                    format!("{} has no recipe", it.package)
                }
            });
            let can_be_updated = member.prerequisites.iter().any(|it| it.has_recipe);
            let hint = can_be_updated.then(|| "--recursive updates what is needed first".into());
            let text = lacking.collect::<Vec<_>>().join("; ");
            (State::Blocked, Some(Cause::stated("", &text, hint)))
        }
        (Outcome::Failed, Some(dependency)) => {
            member.blocked_by = vec![dependency];
            (State::Blocked, failure.or(Some(stated)))
        }
        _ if is_starved => (State::Waiting, Some(stated)),
        (Outcome::Failed, None) => (State::Failed, failure.or(Some(stated))),
        (Outcome::Error | Outcome::Interrupted, _) => (State::Error, Some(stated)),
    };
    if let Some(revision) = &report.revision {
        member.version = Some(revision.version.clone());
        member.previous.clone_from(&revision.previous);
    }
    Member {
        cells: report.results,
        revision: report.revision,
        to_review: report.to_review,
        usage: member.usage.clone() + report.usage,
        ..member
    }
}

impl Member {
    /// What became of it, in a few words.
    pub fn line(&self) -> String {
        let cause = self.cause.as_ref().map(|it| text::one_line(&it.text, 200));
        match (self.state, &self.branch) {
            (_, Some(branch)) => branch.name.clone(),
            (State::Blocked, _) => format!("blocked by {}", self.blocked_by.join(", ")),
            (State::Unchanged, _) => cause.unwrap_or("it passes as it is".into()),
            _ => cause.unwrap_or_default(),
        }
    }
}

/// Removes the stages and the unpacked releases of a session that has ended.
fn thin(session: &session::Dir) -> files::Result<()> {
    fn thin_out(dir: &Path, depth: usize) -> files::Result<()> {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            let is_dir = entry.file_type().is_ok_and(|it| it.is_dir());
            // With several toolchains, each has a directory in the step's.
            let holds_logs = depth == 0 || depth == 1 && entry.path().join(KEPT[0]).is_dir();
            match KEPT.iter().any(|it| entry.file_name() == *it) {
                true => {}
                false if is_dir && holds_logs => thin_out(&entry.path(), depth + 1)?,
                false => files::remove(&entry.path())?,
            }
        }
        Ok(())
    }
    files::remove(&session.agent_memory())?;
    thin_out(&session.path().join("work"), 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ended_session_keeps_its_logs_and_loses_its_sources() {
        let dir = tempfile::tempdir().unwrap();
        let kept = [
            "session.json",
            "step_01.log",
            "work/01/logs/build.log",
            "work/01/solve/report.json",
            "work/02/clang/logs/build.log",
            "work/02/clang/spec.json",
        ];
        let lost = [
            "agent/memory",
            "work/01/build/stage/logs/main.o",
            "work/02/clang/build/stage/main.o",
            "work/update/new/setup.py",
        ];
        for file in kept.iter().chain(&lost) {
            files::write(&dir.path().join(file), "").unwrap();
        }
        thin(&session::Dir::new(dir.path())).unwrap();
        let exists = |file: &str| dir.path().join(file).exists();
        assert_eq!(
            (kept.map(exists), lost.map(exists)),
            ([true; 6], [false; 4])
        );
    }
}
