//! Adds a version to a package's recipe, and before it those that its dependencies lack.

use std::mem;
use std::path::{Path, PathBuf};

use super::{Request, Sessions};
use crate::commands::{Result, refusal};
use crate::config::Config;
use crate::files::Digest;
use crate::progress::Event;
use crate::repair::Options;
use crate::repair::release::{self, single};
use crate::repair::session::{Dir, Update};
use crate::repair::update::{self, ANY, Archives, Outcome, Record, Report, Standing};
use crate::spack::recipe::Recipe;
use crate::spack::recipe::update::Prerequisite;
use crate::spack::spec::is_in;
use crate::spack::{self, Spec, WorkDir};

pub(super) struct Versions<'a, 'b> {
    pub request: &'a Request,
    /// What the same command is known by, when it is given again after a kill.
    pub identity: Option<Digest>,
    pub archives: Archives,
    pub sessions: &'a mut Sessions<'b>,
}

impl Versions<'_, '_> {
    /// Updates the package that was named, and says whether its recipe had the version already.
    /// An error means that nothing was edited.
    pub async fn update(&mut self, spec: &Spec) -> Result<(Report, bool)> {
        let recipe = self.sessions.lock(spec.name())?;
        let versions = spec.versions().unwrap_or(ANY);
        let archive = self.archive_of_root(spec, &recipe, versions)?;
        if let [root, dependencies @ ..] = &self.sessions.underway.sessions().to_vec()[..] {
            let report = self.go_on(root, archive, dependencies);
            return Ok((Box::pin(report).await?, false));
        }
        let version = match single(versions) {
            Some(version) => version.to_owned(),
            None => self.choose(spec, versions, archive.as_deref()).await?,
        };
        let mut goal = update::goal(spec, &version, &recipe)?;
        if versions.starts_with('=') {
            goal = spec.clone();
        }
        let mut config = self.sessions.config(goal);
        config.goal.test = self.request.flags.test;
        if release::unwritten(&config.goal.spec, &recipe).is_none() {
            let report = self.verify_as_it_is(config, &version, &recipe, archive);
            return Ok((Box::pin(report).await?, true));
        }
        let (runner, volume) = (
            &self.sessions.setup.runner,
            &self.sessions.runner.download_volume,
        );
        (self
            .archives
            .keep_older(spec.name(), recipe.text(), runner, volume))
        .await?;
        if let Some(identity) = self.identity {
            self.sessions.underway.allow_takeover(identity);
        }
        Ok((Box::pin(self.add(config, archive, &[])).await, false))
    }

    /// Continues the sessions of a killed command. Each needs only those that began after it.
    async fn go_on(
        &mut self,
        root: &Config,
        archive: Option<PathBuf>,
        dependencies: &[Config],
    ) -> Result<Report> {
        let spec = &root.goal.spec;
        let note = format!("the update to {spec} was killed, and goes on from there");
        self.sessions.context.progress.note(note);
        for earlier in dependencies.iter().rev() {
            let package = earlier.goal.spec.name();
            let range = earlier.goal.spec.versions().unwrap_or(ANY);
            let recipe = self.sessions.lock(package)?;
            let archive = self.archives.of(package, recipe.text(), range);
            let (config, archive) = (self.again(earlier), archive.map(|it| it.file.clone()));
            let report = Box::pin(self.add(config, archive, &[spec.name()])).await;
            let Some(mut blocked) = update::as_left(root)? else {
                break;
            };
            // Only a blocked session has a diff that it has not made.
            let was_blocked =
                mem::replace(&mut blocked.outcome, Outcome::Blocked) == Outcome::Blocked;
            if !self.sessions.has_come_first(report, &mut blocked) {
                self.sessions
                    .unmade
                    .extend(was_blocked.then_some(&*blocked.diff));
                return Ok(blocked);
            }
        }
        Ok(Box::pin(self.add(self.again(root), archive, &[])).await)
    }

    /// An earlier session's goal and directory, with today's agent.
    fn again(&self, earlier: &Config) -> Config {
        Config {
            state_dir: earlier.state_dir.clone(),
            goal: earlier.goal.clone(),
            ..self.sessions.config(earlier.goal.spec.clone())
        }
    }

    /// A lone file is the package's whatever its name, unless that may be a dependency's.
    fn archive_of_root(
        &self,
        spec: &Spec,
        recipe: &Recipe,
        versions: &str,
    ) -> Result<Option<PathBuf>> {
        let named = self.archives.of(spec.name(), recipe.text(), versions);
        let is_anothers = || {
            let mut others = self.sessions.setup.project.repository.names().into_iter();
            others.any(|it| it != spec.name() && self.archives.named_after(&it, "").count() > 0)
        };
        match (named, &self.request.archives[..]) {
            (Some(archive), _) => Ok(Some(archive.file.clone())),
            (None, []) => Ok(None),
            (None, [file]) if file.is_file() && !(self.request.recursive && is_anothers()) => {
                Ok(self.archives.files().next().map(Path::to_owned))
            }
            (None, _) if self.request.recursive => Ok(None),
            (None, _) => Err(refusal(
                format!("none of the archives is named as a release of {spec}"),
                "give --archive once, with the file itself",
            )),
        }
    }

    async fn choose(&self, spec: &Spec, range: &str, archive: Option<&Path>) -> Result<String> {
        let builder = self
            .sessions
            .setup
            .builder(0, self.sessions.context)
            .await?;
        let work = WorkDir::new(
            self.sessions.setup.dir.path(),
            &format!("releases-{}", spec.name()),
        );
        Ok(Box::pin(update::choose_version(
            &builder, &work, spec, range, archive,
        ))
        .await?)
    }

    /// Verifies a version that the recipe has. If an update added it, that session goes on, so that
    /// a pull request still has its reasons.
    async fn verify_as_it_is(
        &mut self,
        mut config: Config,
        version: &str,
        recipe: &Recipe,
        archive: Option<PathBuf>,
    ) -> Result<Report> {
        let (name, context) = (config.goal.spec.name().to_owned(), self.sessions.context);
        if !recipe.text().contains(version) {
            return Err(refusal(
                format!("{version} is no release that can be added to the recipe of {name}"),
                format!("add it by hand, and run `spack-agent verify {name}@{version}`"),
            ));
        }
        if let Some(archive) = archive {
            let file = archive.clone();
            let checksum = spack::background(&context.cancel, move || Digest::of_file(&file));
            if !recipe.digests.contains(&checksum.await?.to_string()) {
                return Err(refusal(
                    format!(
                        "the recipe has {name}@{version} already, and not with the checksum of {}",
                        archive.display()
                    ),
                    "find out why they differ; an update never changes a checksum",
                ));
            }
        }
        let note = format!("the recipe has {name}@{version} already, so it is only verified");
        context.progress.note(note);
        let has_added_it = |(standing, earlier): &(Standing, Config)| {
            let session = Dir::new(&earlier.state_dir).load().ok().flatten();
            let session = session.filter(|it| it.check_resumable(&config).is_ok());
            let update = session.and_then(|it| it.update);
            let is_there =
                |it: &Update| it.revision.version == version && recipe.digests.contains(&it.pin);
            *standing == Standing::Kept && update.as_ref().is_some_and(is_there)
        };
        let earlier = Record::sessions(&context.cache, &config.workspace.packages, Some(&name));
        if let Some((_, earlier)) = earlier.into_iter().find(has_added_it) {
            config.state_dir = earlier.state_dir;
        }
        let options = Options {
            only_verifies: true,
            ..self.sessions.options.clone()
        };
        self.sessions.underway.add(&config)?;
        let report = update::carry(&config, &options, context).await?;
        Ok(Report {
            diff: String::new(),
            ..report
        })
    }

    /// Adds a version, after those that it needs. `waiting` are the packages that wait for this one.
    async fn add(&mut self, config: Config, archive: Option<PathBuf>, waiting: &[&str]) -> Report {
        let (spec, context) = (&config.goal.spec, self.sessions.context);
        if let Err(error) = self.sessions.underway.add(&config) {
            return Report::prevented(spec, &error);
        }
        let earlier = update::as_left(&config).ok().flatten();
        let is_done = earlier.is_some_and(|it| it.outcome == Outcome::Verified);
        let options = Options {
            archive,
            rebuild: self.sessions.options.rebuild && !is_done,
            ..self.sessions.options.clone()
        };
        let mut report = self.sessions.carry(&config, &options).await;
        if report.outcome == Outcome::Blocked && self.request.recursive {
            let waiting = [waiting, &[spec.name()]].concat();
            let diff = report.diff.clone();
            if !Box::pin(self.add_prerequisites(&mut report, &waiting)).await {
                self.sessions.unmade += &diff;
                return report;
            }
            context
                .progress
                .emit(Event::Section(format!("back to {spec}")));
            report = self.sessions.carry(&config, &options).await;
        }
        if report.outcome == Outcome::Blocked {
            self.sessions.unmade += &report.diff;
            report.hint = self.way_forward(report.prerequisites());
        }
        report
    }

    /// Updates all that `blocked` waits for. Otherwise, gives it the reason why that cannot be.
    async fn add_prerequisites(&mut self, blocked: &mut Report, waiting: &[&str]) -> bool {
        let needed = blocked.prerequisites().to_vec();
        let repository = &self.sessions.setup.project.repository;
        if needed.iter().any(|it| !repository.contains(&it.package)) {
            blocked.hint = self.way_forward(&needed);
            return false;
        }
        if let Some(it) = needed
            .iter()
            .find(|it| waiting.contains(&it.package.as_str()))
        {
            let circle = format!("{} → {}", waiting.join(" → "), it.package);
            blocked.reason = Some(format!("each of these needs a newer next one: {circle}"));
            blocked.hint =
                Some("name versions that do not need each other, or edit them together".into());
            return false;
        }
        for prerequisite in &needed {
            let report = match Box::pin(self.add_prerequisite(prerequisite, waiting)).await {
                Ok(None) => continue,
                Ok(Some(report)) => report,
                Err(error) => {
                    blocked.stop_for(&*error);
                    let (package, reason) = (&prerequisite.package, blocked.reason.take());
                    blocked.reason = reason.map(|it| format!("{package} has to come first: {it}"));
                    return false;
                }
            };
            if !self.sessions.has_come_first(report, blocked) {
                return false;
            }
        }
        true
    }

    /// `None` if it has been updated meanwhile, for another package's sake.
    async fn add_prerequisite(
        &mut self,
        needed: &Prerequisite,
        waiting: &[&str],
    ) -> Result<Option<Report>> {
        let (package, range) = (needed.package.as_str(), range_of(needed));
        let is_done = |it: &Report| {
            (it.revision.iter()).any(|it| it.package == package && is_in(&it.version, range))
        };
        if self.sessions.dependencies.iter().any(is_done) {
            return Ok(None);
        }
        let heading = format!("first {package}@{range}, since {}", needed.why);
        self.sessions.context.progress.emit(Event::Section(heading));
        let (spec, recipe) = (package.parse()?, self.sessions.lock(package)?);
        let archive = self.archives.of(package, recipe.text(), range);
        let archive = archive.map(|it| it.file.clone());
        let version = self.choose(&spec, range, archive.as_deref()).await?;
        let config = self
            .sessions
            .config(update::goal(&spec, &version, &recipe)?);
        Ok(Some(Box::pin(self.add(config, archive, waiting)).await))
    }

    /// What the user can do about dependencies that have to come first.
    fn way_forward(&self, needed: &[Prerequisite]) -> Option<String> {
        let repository = &self.sessions.setup.project.repository;
        let first = needed.iter().find(|it| !repository.contains(&it.package));
        let first = first.or(needed.first())?;
        let (package, range) = (&first.package, range_of(first));
        Some(if !first.has_recipe {
            format!(
                "write a recipe for {package}; `spack-agent create` drafts one from its archive"
            )
        } else if !repository.contains(package) {
            let own = &repository.namespace;
            format!(
                "{package} is not in {own}: copy its recipe there, or update it in spack-packages"
            )
        } else if self.request.recursive {
            format!("add that version of {package} by hand")
        } else {
            format!("add --recursive, or begin with `spack-agent update {package}@{range}`")
        })
    }
}

fn range_of(prerequisite: &Prerequisite) -> &str {
    match prerequisite.versions.as_str() {
        "" => ANY,
        versions => versions,
    }
}
