//! The order of the work: rounds of packages side by side, and between them what was blocked.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::sync::mpsc::UnboundedSender;

use super::record::{Head, Kind, Member, State};
use super::turn::Turn;
use super::{Campaign, Chosen, Result};
use crate::files;
use crate::spack::matrix::{Share, usable_cpus};
use crate::spack::recipe::{self, Directive, Recipe};
use crate::spack::spec::VersionList;
use crate::spack::{self, Spec};

/// The CPUs for each package, and the most packages at once, unless the user says. A package that
/// builds a shared dependency keeps the others waiting, so there are few, with several CPUs each.
const CPUS_EACH: usize = 4;
const MOST_AT_ONCE: usize = 8;

impl Campaign<'_> {
    /// Works until no package can get further, and says how many wait for tokens. Each package that
    /// is or gets `verified` is sent there.
    pub(super) async fn rounds(
        &self,
        head: &mut Head,
        mut members: Vec<Member>,
        verified: UnboundedSender<Member>,
    ) -> Result<usize> {
        // Nobody listens unless pull requests are wanted.
        let announce = |it: &Member| {
            if it.state == State::Verified {
                verified.send(it.clone()).ok();
            }
        };
        members.iter().for_each(announce);
        let share = self.share(members.len());
        let (mut starved, warned) = (HashSet::new(), Arc::default());
        loop {
            let mut round: Vec<_> = (0..members.len())
                .filter(|at| members[*at].state.is_open() && !starved.contains(at))
                .collect();
            if round.is_empty() {
                let has_grown = Box::pin(self.enlist(head, &mut members)).await?;
                if !self.unblock(&mut members)? && !has_grown {
                    return Ok(starved.len());
                }
                continue;
            }
            if head.kind == Kind::Repair {
                round = self.dependencies_first(round, &members);
            }
            // Those that were cut short come first, to adopt their builds.
            let has_session = |it: &Member| self.dir.session(&it.package).session_file().exists();
            round.sort_by_cached_key(|at| !has_session(&members[*at]));

            let branches: HashMap<_, _> = (members.iter())
                .filter_map(|it| Some((&it.package, it.branch.as_ref()?)))
                .collect();
            let turn = |&at: &usize| {
                let member = &members[at];
                let below = (member.stacked_on.iter()).filter_map(|it| branches.get(it).copied());
                let turn = Turn {
                    campaign: self,
                    head,
                    below: below.cloned().collect(),
                    warned: Arc::clone(&warned),
                    share,
                };
                async move { (at, Box::pin(turn.take(member)).await.inspect(announce)) }
            };
            self.context.progress.parallel(round.len());
            let turns = stream::iter(&round).map(turn);
            let ended: Vec<_> = turns.buffer_unordered(share.cells_at_once).collect().await;
            if self.context.cancel.is_cancelled() {
                return Err(spack::Error::Cancelled.into());
            }
            for (at, member) in ended {
                members[at] = member?;
                starved.extend(members[at].state.is_open().then_some(at));
            }
        }
    }

    fn share(&self, packages: usize) -> Share {
        let (building, limits) = (&self.order.building, self.order.settings.limits);
        let cpus = usable_cpus(limits);
        let at_once = match (building.at_once, &building.slurm) {
            (Some(chosen), _) => chosen,
            (None, Some(_)) => MOST_AT_ONCE,
            (None, None) => {
                Share::of((cpus / CPUS_EACH).clamp(2, MOST_AT_ONCE), cpus, limits).cells_at_once
            }
        };
        Share::with(at_once.min(packages), cpus)
    }

    /// Those of a `round` whose recipes name no other of it. A broken package is then built once,
    /// in its own session, and not first as another's dependency.
    fn dependencies_first(&self, round: Vec<usize>, members: &[Member]) -> Vec<usize> {
        let open: HashSet<_> = round.iter().map(|at| &*members[*at].package).collect();
        let is_free = |at: &usize| {
            let package = &*members[*at].package;
            let text = recipe::text_of(&self.order.project.repository.recipe(package));
            let recipe = Recipe::parse(&text.unwrap_or_default());
            let mut named = recipe.directives.iter().filter_map(Directive::dependency);
            !named.any(|it| it != package && open.contains(it))
        };
        let free: Vec<_> = round.iter().copied().filter(is_free).collect();
        // Recipes may name one another in a circle, under conditions that exclude each other.
        if free.is_empty() { round } else { free }
    }

    /// With `--recursive`, adds the dependencies that have to be updated. Says if there were any.
    async fn enlist(&self, head: &mut Head, members: &mut Vec<Member>) -> Result<bool> {
        if !self.order.recursive {
            return Ok(false);
        }
        let needed = needed(members);
        let chosen = needed.values().map(|(_, spec)| Chosen {
            spec: spec.clone(),
            is_named: true,
        });
        let chosen: Vec<_> = chosen.collect();
        for mut member in self.with_versions(&head.base, &chosen).await? {
            member.needed_by = needed.get(&member.package).map(|(by, _)| by.clone());
            files::remove(&self.dir.member_dir(&member.package))?;
            self.dir.save(&member)?;
            head.packages.push(member.package.clone());
            members.push(member);
        }
        if !chosen.is_empty() {
            files::save(&self.dir.head_file(), head)?;
        }
        Ok(!chosen.is_empty())
    }

    /// Stacks each blocked package on those that block it, once they all have branches. Says if
    /// there was one.
    fn unblock(&self, members: &mut [Member]) -> Result<bool> {
        let freed = freed(members);
        for &at in &freed {
            let member = &mut members[at];
            member.stacked_on.append(&mut member.blocked_by);
            member.stacked_on.sort();
            member.stacked_on.dedup();
            self.reopen(member)?;
        }
        Ok(!freed.is_empty())
    }
}

/// The places of the blocked members that would start from something new on their blockers.
fn freed(members: &[Member]) -> Vec<usize> {
    let verified = members.iter().filter(|it| it.state == State::Verified);
    let verified: HashSet<_> = verified.map(|it| &it.package).collect();
    let is_freed = |it: &Member| {
        it.state == State::Blocked
            && it.blocked_by.iter().all(|by| verified.contains(by))
            && it.blocked_by.iter().any(|by| !it.stacked_on.contains(by))
    };
    (0..members.len())
        .filter(|at| is_freed(&members[*at]))
        .collect()
}

/// The prerequisites that are no members: who needs each, and in which versions. Of several
/// packages' demands the narrowest counts, since a campaign adds one version of a package.
fn needed(members: &[Member]) -> BTreeMap<String, (String, Spec)> {
    let known: BTreeSet<_> = members.iter().map(|it| &it.package).collect();
    let mut needed = BTreeMap::<String, (String, Spec)>::new();
    let list = |spec: &Spec| spec.versions().and_then(VersionList::parse);
    for member in members.iter().filter(|it| it.state == State::Blocked) {
        let unmet = member.prerequisites.iter();
        for it in unmet.filter(|it| it.has_recipe && !known.contains(&it.package)) {
            let spec = format!("{}@{}", it.package, it.versions);
            let Ok(spec) = spec.trim_end_matches('@').parse::<Spec>() else {
                continue;
            };
            let is_narrower = |(_, other): &(String, Spec)| match (list(&spec), list(other)) {
                (Some(own), Some(other)) => own.satisfies(&other) && !other.satisfies(&own),
                (own, _) => own.is_some(),
            };
            if needed.get(&it.package).is_none_or(is_narrower) {
                needed.insert(it.package.clone(), (member.package.clone(), spec));
            }
        }
    }
    needed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spack::recipe::update::Prerequisite;

    fn member(name: &str, state: State, needs: &[(&str, &str)], stacked_on: &[&str]) -> Member {
        let prerequisite = |(package, versions): &(&str, &str)| Prerequisite {
            package: (*package).into(),
            versions: (*versions).into(),
            has_recipe: *package != "unwritten",
            why: String::new(),
        };
        Member {
            state,
            blocked_by: needs.iter().map(|it| it.0.into()).collect(),
            prerequisites: needs.iter().map(prerequisite).collect(),
            stacked_on: stacked_on.iter().map(ToString::to_string).collect(),
            ..Member::waiting(name.parse().unwrap(), None)
        }
    }

    #[test]
    fn a_package_comes_again_once_all_its_blockers_are_verified_and_not_for_ever() {
        let members = [
            member("good", State::Verified, &[], &[]),
            member("bad", State::Failed, &[], &[]),
            member("freed", State::Blocked, &[("good", "2:")], &[]),
            member("half", State::Blocked, &[("good", ""), ("bad", "")], &[]),
            member("tried", State::Blocked, &[("good", "9:")], &["good"]),
        ];
        assert_eq!(freed(&members), [2]);
    }

    #[test]
    fn a_dependency_is_added_once_at_the_narrowest_demand() {
        let members = [
            member("a", State::Blocked, &[("lib", "2:"), ("b", "5:")], &[]),
            member("b", State::Blocked, &[("lib", "3"), ("unwritten", "")], &[]),
            member("c", State::Blocked, &[("lib", "1:")], &[]),
        ];
        let found: Vec<_> = needed(&members).into_values().collect();
        assert_eq!(found, [("b".to_owned(), "lib@3".parse().unwrap())]);
    }
}
