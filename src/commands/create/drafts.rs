//! The sessions of one `create`, and what becomes of the drafts that an earlier one has left.

use super::Request;
use super::dependencies::{Obstacle, Search};
use super::report::{Findings, Gaps};
use super::source::Source;
use crate::commands::selection::Setup;
use crate::commands::update::{Ended, Sessions};
use crate::commands::{Result, refusal};
use crate::config::Config;
use crate::context::Context;
use crate::diagnosis::Missing;
use crate::progress::Event;
use crate::repair::Options;
use crate::repair::session::{Dir, Status};
use crate::repair::update::{Outcome, Record, Report, top_of};
use crate::runner::ReadyMade;
use crate::spack::recipe::survey::{Survey, System};
use crate::text;

/// The Python build tools that run Cargo.
const RUST_BACKENDS: [&str; 2] = ["maturin", "setuptools-rust"];

/// The session that drafted a recipe which is there already.
pub struct Earlier {
    config: Config,
    /// Whether nobody has edited the recipe since.
    is_as_left: bool,
    /// Whether writing it again would lose nothing of a person's or a model's.
    is_replaceable: bool,
}

impl Earlier {
    pub fn take_back(&self) -> Result<()> {
        let dir = Dir::new(&self.config.state_dir);
        dir.edits().take_back_all(&top_of(&self.config))?;
        Ok(())
    }
}

pub struct Drafts<'a> {
    request: &'a Request,
    setup: &'a Setup,
    sessions: Sessions<'a>,
    context: &'a Context,
    findings: Findings,
}

impl<'a> Drafts<'a> {
    pub fn new(
        request: &'a Request,
        setup: &'a Setup,
        sessions: Sessions<'a>,
        context: &'a Context,
    ) -> Self {
        Self {
            request,
            setup,
            sessions,
            context,
            findings: Findings::new(setup.project.repository.clone()),
        }
    }

    fn config(&self, source: &Source) -> Config {
        let mut config = self.sessions.config(source.spec.clone());
        config.goal.url = source.url().map(str::to_owned);
        if source.release.is_none() {
            config.goal.build_local_source = true;
            config.workspace.source.clone_from(&source.dir);
        }
        config
    }

    /// Refuses a recipe that is there, unless this same command has drafted it. Then gives its
    /// session, or takes the draft back if it has not passed and writing it again loses nothing.
    pub fn make_way(&mut self, root: &Source) -> Result<Option<Earlier>> {
        let (name, repository) = (root.spec.name(), &self.setup.project.repository);
        if !repository.can_hold(name) {
            return Err(refusal(
                format!(
                    "{name} cannot be the name of a package in {}",
                    repository.namespace
                ),
                "use small letters, digits and hyphens",
            ));
        }
        let (recipe, wanted) = (self.sessions.lock(name)?, self.config(root));
        let is_same = |it: &Config| {
            (&it.goal.url, &it.workspace.source, &it.workspace.recipe)
                == (
                    &wanted.goal.url,
                    &wanted.workspace.source,
                    &wanted.workspace.recipe,
                )
        };
        let last = Record::last_kept(&self.context.cache, is_same);
        let others = if self.request.recursive {
            last.len()
        } else {
            1
        };
        for config in last.iter().take(others) {
            self.sessions.lock(config.goal.spec.name())?;
            let dir = Dir::new(&config.state_dir);
            let is_unfinished = dir.load()?.is_some_and(|it| !it.state.is_finished());
            if is_unfinished && Status::read(&dir)?.model_calls == 0 && dir.edits().are_as_left()? {
                dir.edits().take_back_all(&top_of(config))?;
            }
        }
        let file = &wanted.workspace.recipe;
        if file.symlink_metadata().is_err() {
            return Ok(None);
        }
        let checksum = root.release.as_ref().map(|it| it.checksum.to_string());
        let is_of_it = checksum.is_none_or(|it| recipe.digests.contains(&it));
        let Some(config) = last.into_iter().next().filter(|_| is_of_it) else {
            let (spec, dir) = (
                text::shell_word(root.spec.as_str()),
                file.with_file_name(""),
            );
            return Err(refusal(
                format!("{name} has a recipe already, in {}", dir.display()),
                format!(
                    "`spack-agent update {spec}` adds and verifies that version; if this is \
                     another project, give it a name with --name"
                ),
            ));
        };
        let dir = Dir::new(&config.state_dir);
        let is_as_left = dir.edits().are_as_left()?;
        let is_replaceable = is_as_left && Status::read(&dir)?.model_calls == 0;
        Ok(Some(Earlier {
            config,
            is_as_left,
            is_replaceable,
        }))
    }

    /// With `--recursive`, gets what `root` lacks. The report says why that cannot be done.
    pub async fn search(
        &mut self,
        root: &Source,
        earlier: Option<&Earlier>,
        search: &mut Search<'_>,
    ) -> Option<Report> {
        if !self.request.recursive {
            return None;
        }
        if earlier.is_some_and(|it| !it.is_replaceable) {
            let warning = format!(
                "the draft of {} has been edited, so --recursive adds nothing to it; \
                 delete it to start afresh",
                root.spec
            );
            self.context.progress.warn(warning);
            return None;
        }
        let (outcome, error) = match Box::pin(search.run(root)).await.err()? {
            Obstacle::Final(error) => (Outcome::Blocked, error),
            Obstacle::Fault(error) => (Outcome::Error, error),
        };
        let report = Report::prevented(&root.spec, &*error);
        Some(Report { outcome, ..report })
    }

    /// Verifies a draft as it is now. Its session goes on if it can, so that a pull request still
    /// has its history.
    pub async fn go_on(&mut self, root: &Source, earlier: &Earlier) -> Result<Report> {
        self.use_ready_made([root])?;
        let lacking = root.lacking(self.setup, &[]).into_iter();
        let gaps = Gaps {
            lacking: lacking.map(|it| it.package).collect(),
            circle: None,
            session: (earlier.is_as_left).then(|| earlier.config.state_dir.clone()),
        };
        self.findings.add(root.spec.name(), gaps);
        let mut config = self.config(root);
        config.goal.test = self.request.flags.test;
        let session = Dir::new(&earlier.config.state_dir).load()?;
        let can_go_on = session.is_some_and(|it| it.check_resumable(&config).is_ok());
        if can_go_on {
            config.state_dir.clone_from(&earlier.config.state_dir);
        }
        let options = Options {
            only_verifies: !(can_go_on && earlier.is_as_left),
            ..self.sessions.options.clone()
        };
        let note = format!(
            "{} has been drafted already, so that recipe is verified",
            root.spec
        );
        self.context.progress.note(note);
        self.sessions.underway.add(&config)?;
        let report = self.sessions.carry(&config, &options).await;
        Ok(Report {
            diff: String::new(),
            ..report
        })
    }

    /// Drafts and verifies `root`, and first what the search has found. An error means that
    /// nothing was written.
    pub async fn write(&mut self, root: &Source, search: &Search<'_>) -> Result<Report> {
        let (name, context) = (root.spec.name(), self.context);
        if self.setup.project.builtin_repository().contains(name) {
            let warning =
                format!("spack-packages has {name} too, and this recipe will hide that one");
            context.progress.warn(warning);
        }
        for source in &search.order {
            self.sessions.lock(source.spec.name())?;
        }
        self.use_ready_made(search.order.iter().chain([root]))?;
        let mut config = self.config(root);
        config.goal.test = self.request.flags.test;
        self.sessions.underway.add(&config)?;
        for (number, source) in (1..).zip(&search.order) {
            let heading = format!(
                "dependency {number} of {}: {}",
                search.order.len(),
                source.spec
            );
            context.progress.emit(Event::Section(heading));
            let own = self.config(source);
            let report = match self.sessions.underway.add(&own) {
                Ok(()) => self.draft(&own, source, search).await,
                Err(error) => Report::prevented(&source.spec, &error),
            };
            let mut waiting = Report::blocked(&root.spec);
            if !self.sessions.has_come_first(report, &mut waiting) {
                return Ok(waiting);
            }
        }
        if !search.order.is_empty() {
            (context.progress).emit(Event::Section(format!("back to {}", root.spec)));
        }
        Ok(self.draft(&config, root, search).await)
    }

    async fn draft(&mut self, config: &Config, source: &Source, search: &Search<'_>) -> Report {
        let name = source.spec.name();
        let lacking = source.lacking(self.setup, &search.distributions);
        let lacking: Vec<_> = lacking.into_iter().map(|it| it.package).collect();
        let options = Options {
            release: source.release.clone(),
            distributions: search.distributions.clone(),
            // Another command may have written it since the search.
            only_verifies: config.workspace.recipe.symlink_metadata().is_ok(),
            ..self.sessions.options.clone()
        };
        let mut report = self.sessions.carry(config, &options).await;
        let circle = search
            .circles
            .iter()
            .find(|it| it.0 == name)
            .map(|it| it.1.clone());
        if report.outcome == Outcome::Failed && !lacking.is_empty() {
            report.hint = Some(match &circle {
                Some(circle) => {
                    format!("Spack cannot have {circle}; see which of them can do without the next")
                }
                None => format!(
                    "Spack lacks {}, which --recursive drafts too",
                    lacking.join(", ")
                ),
            });
        }
        let gaps = Gaps {
            lacking,
            circle,
            session: Some(config.state_dir.clone()),
        };
        self.findings.add(name, gaps);
        report
    }

    /// Adds the ready-made compilers and interpreters that the sources need, unless the user's site
    /// may have its own.
    fn use_ready_made<'s>(&mut self, sources: impl IntoIterator<Item = &'s Source>) -> Result<()> {
        let runner = &mut self.sessions.runner;
        let has_site = runner.spack_config.is_some() || runner.build_cache.is_some();
        if !self.request.no_ready_made && runner.backend.uses_images() && !has_site {
            let surveys = sources.into_iter().filter_map(Source::survey);
            for external in surveys.filter_map(|it| language_of(&it)?.parse::<ReadyMade>().ok()) {
                if runner
                    .externals
                    .iter()
                    .all(|it| it.name() != external.name())
                {
                    runner.externals.push(external);
                    self.context.progress.note(format!(
                        "adding --externals {external}, which Spack would take long to build; \
                         --no-ready-made has it do so"
                    ));
                }
            }
        }
        let together = ReadyMade::together(runner.externals.clone());
        runner.externals = together.map_err(|rivals| refusal(rivals, "name one of the two"))?;
        self.findings.externals.clone_from(&runner.externals);
        Ok(())
    }

    /// Leaves the drafts where they are, unless the command was interrupted.
    pub async fn end(self, report: Report) -> Result<(Ended, Findings)> {
        let ended = self.sessions.end(report, |it| it != Outcome::Interrupted);
        Ok((ended.await?, self.findings))
    }
}

/// The language of a project that the images do not have, by its package's name.
fn language_of(survey: &Survey) -> Option<&'static str> {
    let runs_cargo = |thing: &Missing| matches!(thing, Missing::PythonModule(it) if RUST_BACKENDS.contains(&it.as_str()));
    match survey.system {
        System::Cargo => Some("rust"),
        System::Go => Some("go"),
        System::R => Some("r"),
        _ => (survey.needs.iter().any(|it| runs_cargo(&it.thing))).then_some("rust"),
    }
}
