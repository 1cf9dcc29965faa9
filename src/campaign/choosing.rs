//! Chooses each package's version, and decides what stands of an earlier command's work.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use jiff::Timestamp;

use super::dir::Record;
use super::record::{Cause, Head, Kind, Member, State};
use super::{Campaign, Chosen, Error, Result};
use crate::diagnosis::Category;
use crate::files;
use crate::git::upstream::Checkout;
use crate::repair::release::{ANY, goal, single, unwritten};
use crate::spack::newer::{self, Standing, Status};
use crate::spack::recipe::{self, Recipe, update};
use crate::spack::spec::{Version, is_in};
use crate::spack::{Builder, Project, Reach, Spec, WorkDir};
use crate::text;

impl Campaign<'_> {
    /// Begins at `base` with the versions of today. What an `earlier` command found out about the
    /// same versions at the same base stands.
    pub(super) async fn choose(&self, base: String, earlier: Option<Record>) -> Result<Record> {
        let (order, dir) = (self.order, &self.dir);
        if earlier.is_none() {
            files::remove(&dir.head_file())?;
        }
        let is_own = |owner: &str| Path::new(owner).starts_with(dir.path());
        order.runner.remove_all(is_own).await?;
        let earlier = earlier.filter(|it| it.head.base == base && !order.building.rebuild);
        if earlier.is_none() {
            files::remove(&dir.broken_nodes())?;
        }
        let earlier = earlier.map_or(Vec::new(), |it| it.members);

        let chosen = self.with_versions(&base, &order.packages).await?;
        let passed_over = order.packages.len() - chosen.len();
        let unknown = chosen.iter().filter(|it| it.state == State::Error);
        let unknown: Vec<_> = unknown.map(|it| (it.package.clone(), it.line())).collect();
        let (members, kept) = renewed(chosen, &earlier, |it| self.stands(it));
        for (package, cause) in unknown.iter().filter(|(it, _)| kept.contains(it)) {
            let warning = format!("{package} keeps its last result, which may be old: {cause}");
            self.context.progress.warn(warning);
        }
        let entries = fs::read_dir(dir.members_dir()).into_iter().flatten();
        for entry in entries.flatten() {
            if !kept.contains(&*entry.file_name().to_string_lossy()) {
                files::remove(&entry.path())?;
            }
        }
        for member in members.iter().filter(|it| !kept.contains(&it.package)) {
            dir.save(member)?;
        }
        if !kept.is_empty() {
            let packages = text::count(kept.len(), "package");
            let note = format!("keeping the last results of {packages}; --fresh does them again");
            self.context.progress.note(note);
        }
        let head = Head {
            kind: order.kind,
            title: order.title.clone(),
            repository: self.branches.top().to_owned(),
            toolchains: order.settings.toolchains.clone(),
            started: Timestamp::now(),
            began: Timestamp::now(),
            counted_since: Timestamp::now(),
            packages: Vec::new(),
            budgets: order.budgets,
            ending: None,
            passed_over,
            base,
        };
        Ok(Record { head, members })
    }

    /// Whether a result would only come again. A failure without a build may be its archive's.
    fn stands(&self, member: &Member) -> bool {
        let category = member.cause.as_ref().and_then(|it| it.category);
        match member.state {
            State::Verified => member.branch.iter().all(|it| self.branches.has(it)),
            State::Unchanged => !member.cells.is_empty(),
            State::Failed => !matches!(category, None | Some(Category::Fetch | Category::Checksum)),
            _ => false,
        }
    }

    /// Goes on with the packages and versions of a command that was cut short.
    pub(super) async fn go_on(&self, record: Record) -> Result<Record> {
        let Record { mut head, members } = record;
        if members.len() != head.packages.len() {
            let (path, reason) = (self.dir.members_dir(), "a package's file has gone".into());
            return Err(Error::Damaged(files::Error::Damaged { path, reason }));
        }
        let is_due = |it: &Member| it.state.is_open() || it.state == State::Error;
        self.context.progress.note(format!(
            "going on with the campaign of {}, at commit {:.12}: {} of {} left; --fresh starts anew",
            head.started.strftime("%F %H:%M UTC"),
            head.base,
            members.iter().filter(|it| is_due(it)).count(),
            text::count(members.len(), "package"),
        ));
        let is_unchosen =
            |it: &Member| head.kind == Kind::Update && it.version.is_none() && is_due(it);
        let unchosen = members.iter().filter(|it| is_unchosen(it));
        let unchosen: BTreeSet<_> = unchosen.map(|it| it.package.clone()).collect();
        let again = (self.order.packages.iter()).filter(|it| unchosen.contains(it.spec.name()));
        let again: Vec<_> = again.cloned().collect();
        let chosen = self.with_versions(&head.base, &again).await?;
        head.passed_over += again.len() - chosen.len();
        let mut chosen: HashMap<_, _> = (chosen.into_iter())
            .map(|it| (it.package.clone(), it))
            .collect();
        let mut going = Vec::new();
        for mut member in members {
            if unchosen.contains(&member.package) {
                // One that `--recursive` added is added again, with the versions that are needed.
                let Some(new) = chosen.remove(&member.package) else {
                    continue;
                };
                member = new;
                self.dir.save(&member)?;
            } else if member.state == State::Error {
                self.reopen(&mut member)?;
            } else if member.state == State::Running {
                member.state = State::Waiting;
                self.dir.save(&member)?;
            }
            going.push(member);
        }
        Ok(Record {
            head,
            members: going,
        })
    }

    /// Has a package start over.
    pub(super) fn reopen(&self, member: &mut Member) -> Result<()> {
        files::remove(self.dir.session(&member.package).path())?;
        *member = member.reopened();
        Ok(self.dir.save(member)?)
    }

    /// The packages as members, with their versions. Those that were only selected, and have no
    /// newer release, are left out. All is read from `base`, and not from the user's files.
    pub(super) async fn with_versions(&self, base: &str, all: &[Chosen]) -> Result<Vec<Member>> {
        if all.is_empty() {
            return Ok(Vec::new());
        }
        let checkout = self.checkouts.take(&self.dir, None)?;
        checkout.reset(base).await?;
        let workspace = checkout.workspace();
        let text = |it: &Chosen| recipe::text_of(&workspace.repository.recipe(it.spec.name()));
        let mut members: Vec<_> = (all.iter())
            .map(|it| self.without_asking(it, text(it).as_deref()))
            .collect();

        let open = all.iter().zip(&members).filter(|(_, it)| it.is_none());
        let asked: Vec<_> = open.map(|(it, _)| it.spec.name().to_owned()).collect();
        if !asked.is_empty() {
            let project = Project {
                packages: Checkout::open(&workspace.packages).map_err(crate::spack::Error::from)?,
                repository: workspace.repository.clone(),
                environment: Reach::default(),
                ..self.order.project.clone()
            };
            let standings = Box::pin(self.look_up(&project, &asked)).await?;
            let open = all.iter().zip(&mut members).filter(|(_, it)| it.is_none());
            for ((chosen, member), standing) in open.zip(standings) {
                *member = by_standing(chosen, &standing, &text(chosen).unwrap_or_default());
            }
        }
        Ok(members.into_iter().flatten().collect())
    }

    async fn look_up(&self, project: &Project, packages: &[String]) -> Result<Vec<Standing>> {
        let (order, context) = (self.order, &self.context);
        let (progress, cancel) = (&context.progress, &context.cancel);
        let toolchain = order.settings.toolchains[0];
        let builder = Builder::open(order.runner, project, toolchain, progress, cancel).await?;
        let work = WorkDir::new(&project.state_dir, "releases");
        let looking = newer::look_up(&builder, &work, packages, false);
        let found = cancel.run_until_cancelled(Box::pin(looking)).await;
        builder.remove_jobs(&work).await?;
        Ok(found.unwrap_or(Err(crate::spack::Error::Cancelled))?)
    }

    /// The member, if no server has to be asked for its version.
    fn without_asking(&self, chosen: &Chosen, text: Option<&str>) -> Option<Member> {
        let (spec, package) = (&chosen.spec, chosen.spec.name());
        let unversioned = || Member::waiting(spec.clone(), None);
        let Some(text) = text else {
            let hint = "commit it, and add --fresh; the campaign starts from the last commit";
            let cause = Cause::stated(package, "its recipe is not committed", Some(hint.into()));
            return Some(unversioned().ended(State::Error, cause));
        };
        if self.order.kind == Kind::Repair {
            return Some(unversioned());
        }
        if let Some(version) = spec.versions().and_then(single) {
            return Some(Member {
                previous: update::previous(&Recipe::parse(text), version),
                ..Member::waiting(spec.clone(), Some(version.to_owned()))
            });
        }
        let version = newer::version_in_name(self.archive_of(spec, text)?)?;
        let declared = Recipe::parse(text).declared("version");
        let releases = declared.iter().filter_map(|it| Version::parse(it));
        let is_newest = releases.filter(Version::is_numeric).max() < Version::parse(&version);
        (chosen.is_named || is_newest).then(|| at_version(spec, &version, text))
    }

    /// The archive that the user gave for a spec. A package's only one may have any name.
    pub(super) fn archive_of(&self, spec: &Spec, recipe: &str) -> Option<&Path> {
        let archives = &self.order.archives;
        let named = archives.of(spec.name(), recipe, spec.versions().unwrap_or(ANY));
        let is_alone =
            matches!(&self.order.packages[..], [only] if only.spec.name() == spec.name());
        let is_its = is_alone && !self.order.recursive && archives.files().count() == 1;
        (named.map(|it| it.file.as_path())).or(archives.files().next().filter(|_| is_its))
    }
}

/// The member that a look-up makes of a package. `None` if it is passed over.
fn by_standing(chosen: &Chosen, standing: &Standing, recipe: &str) -> Option<Member> {
    let (spec, package) = (&chosen.spec, chosen.spec.name());
    let ended = |state, text: &str, hint| {
        Member::waiting(spec.clone(), None).ended(state, Cause::stated(package, text, hint))
    };
    let range = spec.versions().unwrap_or(ANY);
    // What a broken listing did show need not be the newest.
    let mut known = standing
        .newer
        .iter()
        .filter(|_| standing.status == Status::Outdated);
    if let Some(version) = known.find(|it| is_in(it, range)) {
        return Some(at_version(spec, version, recipe));
    }
    let reason = standing.reason.as_deref().unwrap_or_default();
    let unknown = format!("cannot find its releases: {reason}");
    let name_it = "name a version, as in NAME@1.2, or give its archive with --archive";
    let name_it = standing.hint.clone().or(Some(name_it.into()));
    match standing.status {
        Status::Unknown => Some(ended(State::Error, &unknown, name_it)),
        _ if !chosen.is_named => None,
        Status::Skipped => Some(ended(State::Failed, &unknown, name_it)),
        _ if unwritten(spec, &Recipe::parse(recipe)).is_some() => Some(ended(
            State::Failed,
            &format!("no release is in @{range}"),
            None,
        )),
        _ => Some(ended(State::Unchanged, "there is no newer release", None)),
    }
}

fn at_version(spec: &Spec, version: &str, recipe: &str) -> Member {
    let recipe = Recipe::parse(recipe);
    match goal(spec, version, &recipe) {
        Ok(goal) => Member {
            previous: update::previous(&recipe, version),
            ..Member::waiting(goal, Some(version.to_owned()))
        },
        Err(error) => {
            let cause = Cause::of_error(spec.name(), &error);
            Member::waiting(spec.clone(), None).ended(State::Failed, cause)
        }
    }
}

/// The `chosen` members, with those of the `earlier` ones in their places whose results stand, and
/// the names of those. A stacked result stands only with all below it.
fn renewed(
    chosen: Vec<Member>,
    earlier: &[Member],
    stands: impl Fn(&Member) -> bool,
) -> (Vec<Member>, BTreeSet<String>) {
    let now: HashMap<_, _> = chosen.iter().map(|it| (&it.package, it)).collect();
    let is_wanted = |old: &Member| match now.get(&old.package) {
        // An outage takes no result away.
        Some(new) => new.spec == old.spec || new.state == State::Error,
        None => old.needed_by.is_some(),
    };
    let standing = earlier.iter().filter(|it| is_wanted(it) && stands(it));
    let mut kept: BTreeMap<_, _> = standing.map(|it| (it.package.clone(), it)).collect();
    let names = loop {
        let names: BTreeSet<_> = kept.keys().cloned().collect();
        kept.retain(|_, it| it.stacked_on.iter().all(|below| names.contains(below)));
        if kept.len() == names.len() {
            break names;
        }
    };
    let mut members: Vec<_> = (chosen.into_iter())
        .map(|new| kept.remove(&new.package).cloned().unwrap_or(new))
        .collect();
    members.extend(kept.into_values().cloned());
    (members, names)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(spec: &str, state: State, stacked_on: &[&str]) -> Member {
        Member {
            state,
            stacked_on: stacked_on.iter().map(ToString::to_string).collect(),
            ..Member::waiting(spec.parse().unwrap(), None)
        }
    }

    #[test]
    fn no_version_is_taken_from_a_listing_that_broke_off() {
        let chosen = Chosen {
            spec: "x".parse().unwrap(),
            is_named: false,
        };
        let standing = serde_json::json!({"package": "x", "status": "unknown", "newer": ["1.1"]});
        let standing = serde_json::from_value(standing).unwrap();
        let member = by_standing(&chosen, &standing, "").unwrap();
        assert_eq!((member.state, member.version), (State::Error, None));
    }

    #[test]
    fn a_result_stands_for_the_same_version_and_on_the_same_stack() {
        let verified = |spec, below| member(spec, State::Verified, below);
        let mut added = verified("added@1", &[]);
        added.needed_by = Some("same".into());
        let earlier = [
            verified("same@1", &["added"]),
            verified("newer@1", &[]),
            verified("above@1", &["newer"]),
            verified("top@1", &["above"]),
            verified("unreachable@1", &[]),
            verified("merged@1", &[]),
            member("retried@1", State::Error, &[]),
            added,
        ];
        let specs = ["same@1", "newer@2", "above@1", "top@1", "retried@1"];
        let mut chosen = Vec::from(specs.map(|it| member(it, State::Waiting, &[])));
        chosen.push(member("unreachable", State::Error, &[]));
        let (members, kept) = renewed(chosen, &earlier, |it| it.state == State::Verified);
        let lines: Vec<_> =
            (members.iter().map(|it| format!("{} {}", it.spec, it.state))).collect();
        assert_eq!(
            lines.join(", "),
            "same@1 verified, newer@2 waiting, above@1 waiting, top@1 waiting, retried@1 waiting, \
             unreachable@1 verified, added@1 verified"
        );
        assert_eq!(Vec::from_iter(kept), ["added", "same", "unreachable"]);
    }
}
