//! Gathers what an agent is told about the session.

use std::collections::BTreeSet;

use super::Controller;
use crate::config::Goal;
use crate::diagnosis::{self, Diagnosis};
use crate::files;
use crate::repair::agent::{
    Brief, Evidence, FailedDependency, Origin, Remains, Secrets, Sight, without_chatter,
};
use crate::repair::session::{Attempt, Outcome, Status, Step};
use crate::repair::{Result, rules};
use crate::runner::{Access, Mount, Network, Toolchain};
use crate::spack::recipe::catalog::Catalog;
use crate::spack::recipe::draft::facts::{self, Facts};
use crate::spack::recipe::survey::Tree;
use crate::spack::recipe::{self, Recipe};
use crate::spack::{Preview, WorkDir};

/// How many bytes of an interrupted build's output the agent gets.
const INTERRUPTED_BUDGET: usize = 8000;

impl Controller<'_> {
    /// The brief for the plan in `work`. What it mentions is added to the agent's `mounts`, and
    /// stays in place for as long as the remains are kept.
    pub(super) async fn brief(
        &self,
        preview: Preview,
        work: &WorkDir,
        mounts: &mut Vec<Mount>,
    ) -> Result<(Brief, Vec<Remains>)> {
        let (config, session) = (self.config, &self.session);
        let (layout, name) = (&self.builders[0].layout, config.goal.spec.name());
        // Plans that came to nothing say nothing new about the build.
        let built = session.attempts.iter().rfind(|attempt| {
            attempt.outcome == Outcome::Failed || self.dir.step_file(attempt.step, ".log").exists()
        });
        let failed = built.filter(|attempt| attempt.goal == session.current_goal());
        let (mut standing, mut rolled_back) = (failed, String::new());
        if let Some((attempt, step)) = built.and_then(|it| Some((it, it.rolled_back_to?))) {
            let diff = std::fs::read(self.dir.step_file(attempt.step, ".diff"));
            rolled_back = String::from_utf8_lossy(&diff.unwrap_or_default()).into_owned();
            for (_, failure) in failed.into_iter().flat_map(Attempt::failures) {
                let excerpt = without_chatter(&failure.diagnosis.excerpt).join("\n");
                rolled_back = format!("{rolled_back}\n{excerpt}");
            }
            // After a roll-back, the recipe fails as it did before.
            standing = session.attempts.iter().find(|it| it.step == step);
        }
        let failures = standing.into_iter().flat_map(Attempt::failures);
        let mut failures: Vec<_> = failures
            .map(|(by, it)| (by, it.diagnosis.clone()))
            .collect();
        let reported = failed.and_then(|attempt| attempt.reported.clone());
        let previewed = preview.failure.map(|failure| failure.diagnosis);
        for diagnosis in reported.into_iter().chain(previewed) {
            if failures
                .iter()
                .all(|(_, known)| known.signature != diagnosis.signature)
            {
                failures.push((layout.toolchain, diagnosis));
            }
        }

        let earlier_logs = built.map_or(Vec::new(), |attempt| self.earlier_logs(attempt.step));
        let interrupted = built.filter(|attempt| attempt.outcome == Outcome::Interrupted);
        let script = session.script_in_force().map(|step| self.dir.script(step));
        let script = script.transpose()?.flatten();
        let undone = session.attempts.last().map(Attempt::undone_because);
        let history = Status::of(session, &self.dir).attempts;
        let dirs = config.agent.writable_dirs.iter();

        let (release, pin) = self.unpacked().unzip();
        let unpacked = release.map(|dir| Mount::path(dir, "/workspace/release", Access::ReadOnly));
        let remains = self.remains(standing, &failures, work).await?;
        let told = format!("{}\n{}", preview.check_output, preview.concretizer_output);
        let (evidence, remains) = self.examine(remains, told, work, mounts).await?;
        let facts = self.facts(&failures, &remains)?;
        let review = self.review()?;

        let brief = Brief {
            origin: self.origin(),
            release: unpacked.as_ref().map(|mount| layout.seen(mount)),
            checksum: pin,
            revision: session.revision().cloned(),
            review: review.as_ref().map(|mount| layout.seen(mount)),
            project: facts.project,
            dependencies: facts.dependencies,
            // A recipe that somebody has written is the best example of its own kind.
            neighbours: match self.origin() {
                Origin::User => String::new(),
                Origin::Absent | Origin::Draft => facts.neighbours,
            },
            recipe_text: recipe::text_of(&config.workspace.recipe).unwrap_or_default(),
            version: remains
                .iter()
                .find_map(|it| it.version_of(name))
                .map(Into::into),
            failed_dependencies: self.failed_dependencies(&remains),
            store: layout.seen(&layout.store),
            rolled_back,
            goal: config.goal.clone(),
            previous_goal: self.goal_the_agent_knows().cloned(),
            toolchains: config.runner.toolchains.clone(),
            network: config.runner.network != Network::None,
            source: self.has_source().then(|| layout.seen(&layout.source)),
            packages: layout.seen(&layout.packages),
            builtin: layout.builtin.is_some().then(|| layout.builtin_root()),
            recipe: layout.seen_in_packages(&config.workspace.recipe),
            writable: dirs.map(|it| layout.seen_in_packages(it)).collect(),
            spack: layout.launcher(),
            earlier_logs: earlier_logs
                .iter()
                .map(|mount| layout.seen(mount))
                .collect(),
            allow_weakening: config.agent.allow_weakening,
            check_output: preview.check_output,
            concretizer_output: preview.concretizer_output,
            history: history.iter().map(ToString::to_string).collect(),
            evidence,
            undone: undone.unwrap_or_default().to_vec(),
            interrupted: interrupted.map(|it| self.printed(it.step)).transpose()?,
            script: script.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
        };
        mounts.extend(earlier_logs.into_iter().chain(unpacked).chain(review));
        Ok((brief, remains))
    }

    /// What is left of each toolchain's failure. With no failure, it is the graph as it is now.
    async fn remains(
        &self,
        standing: Option<&Attempt>,
        failures: &[(Toolchain, Diagnosis)],
        plan: &WorkDir,
    ) -> Result<Vec<Remains>> {
        let mut remains = Vec::new();
        for builder in &self.builders {
            let toolchain = builder.layout.toolchain;
            let own = failures.iter().filter(|(by, _)| *by == toolchain);
            let own: Vec<_> = own.map(|(_, it)| it.clone()).collect();
            if own.is_empty() && !(failures.is_empty() && remains.is_empty()) {
                continue;
            }
            let mut verified = standing.into_iter().flat_map(Attempt::failures);
            let verified = standing.zip(verified.find(|(by, _)| *by == toolchain));
            let work = match verified {
                Some((attempt, _)) => self.work(attempt.step, toolchain),
                None => (self.concretized_as_it_is().await?).unwrap_or_else(|| plan.clone()),
            };
            let package = own.first().and_then(rules::failed_package);
            let package = package.unwrap_or(self.config.goal.spec.name()).to_owned();
            let reached = verified.map(|(_, (_, failure))| failure.phase);
            remains.push(Remains::find(builder, work, &package, reached, own)?);
        }
        Ok(remains)
    }

    /// Reads the remains for the prompt, and adds their stages and prefixes to the `mounts`.
    async fn examine(
        &self,
        remains: Vec<Remains>,
        told: String,
        plan: &WorkDir,
        mounts: &mut Vec<Mount>,
    ) -> Result<(Vec<Evidence>, Vec<Remains>)> {
        let secrets = if !self.config.agent.kind.is_cli() {
            Secrets::LeftToTheReader
        } else if self.runner.backend().isolates() {
            Secrets::Redacted(plan.phase("redacted"))
        } else {
            Secrets::Hidden
        };
        let own = mounts.clone();
        let examined = self.in_background(move || {
            let sight = Sight::new(&own, secrets);
            let examined = remains.iter().map(|it| it.examine(&sight, &told));
            let examined: Vec<_> = examined.collect::<files::Result<_>>()?;
            Ok((examined, remains))
        });
        let (examined, remains) = examined.await?;
        let (evidence, shown): (_, Vec<_>) = examined.into_iter().unzip();
        // A node that nothing compiles has one path in every toolchain's store.
        let (backend, mut taken) = (self.runner.backend(), BTreeSet::new());
        for mut shown in shown {
            shown.retain(|it| {
                !it.path_in(backend)
                    .ancestors()
                    .any(|dir| taken.contains(dir))
            });
            taken.extend(shown.iter().map(|it| it.path_in(backend)));
            mounts.extend(shown);
        }
        Ok((evidence, remains))
    }

    /// The packages other than the goal's that have failed, with their recipes.
    fn failed_dependencies(&self, remains: &[Remains]) -> Vec<FailedDependency> {
        let (repositories, layout) = (self.repositories(), &self.builders[0].layout);
        let names: BTreeSet<_> = remains.iter().map(Remains::package).collect();
        let names = names
            .into_iter()
            .filter(|it| *it != self.config.goal.spec.name());
        let describe = |name: &str| {
            let recipe = repositories
                .iter()
                .find(|it| it.contains(name))?
                .recipe(name);
            Some(FailedDependency {
                name: name.into(),
                version: remains
                    .iter()
                    .find_map(|it| it.version_of(name))
                    .map(Into::into),
                is_writable: self.invocation.writable.iter().any(|it| it == name),
                text: recipe::text_of(&recipe)?,
                recipe: layout.seen_in_packages(&recipe),
            })
        };
        names.filter_map(describe).collect()
    }

    /// Mounts the whole of a review, since it may not fit in the prompt.
    fn review(&self) -> Result<Option<Mount>> {
        let Some(review) = &self.config.goal.review else {
            return Ok(None);
        };
        let file = self.dir.path().join("review.txt");
        files::write(&file, review)?;
        Ok(Some(Mount::path(
            file,
            "/workspace/review.txt",
            Access::ReadOnly,
        )))
    }

    fn origin(&self) -> Origin {
        if !self.config.workspace.recipe.is_file() {
            Origin::Absent
        } else if self.session.plans().any(|plan| plan.draft.is_some()) {
            Origin::Draft
        } else {
            Origin::User
        }
    }

    fn facts(&self, failures: &[(Toolchain, Diagnosis)], remains: &[Remains]) -> Result<Facts> {
        let bytes = recipe::read_file(&self.config.workspace.recipe)?;
        let recipe = Recipe::from_bytes(&bytes.unwrap_or_default());
        let missing = failures.iter().filter_map(|(_, it)| it.missing.as_ref());
        let (spec, repositories) = (&self.config.goal.spec, self.repositories());
        let own = remains.iter().filter(|it| it.package() == spec.name());
        let mut staged = own.filter(|_| !self.has_source() && self.unpacked().is_none());
        let source = staged.find_map(Remains::source);
        let tree = Tree::open(&source.unwrap_or_else(|| self.built_source()));
        let catalog = Catalog(&repositories);
        let mut facts = facts::gather(spec, &tree, &recipe, &missing.collect::<Vec<_>>(), &catalog);

        let failed = remains.iter().filter(|it| it.package() != spec.name());
        let mut failed = failed.filter_map(|it| Some((it.package(), it.source()?)));
        if let Some((name, source)) = failed.next()
            && let (Ok(spec), Some(recipe)) = (name.parse(), catalog.recipe(name))
        {
            let own = facts::gather(&spec, &Tree::open(&source), &recipe, &[], &catalog).project;
            if !own.is_empty() {
                let both = format!("{}\nThose of {name}:\n{own}", facts.project);
                facts.project = both.trim_start().into();
            }
        }

        // A fix may bound a package that no recipe names, such as the build system's tool.
        let mut lines: Vec<_> = facts.dependencies.lines().map(str::to_owned).collect();
        let named = |line: &str| line.split_once(": ").map(|it| it.0.to_owned());
        for name in remains.iter().flat_map(Remains::suspects) {
            let is_listed = lines
                .iter()
                .any(|it| named(it).is_some_and(|it| it == name));
            if !is_listed && name != spec.name() {
                lines.push(facts::dependency(name, &catalog).trim_end().into());
            }
        }
        let in_use = |name: String| remains.iter().find_map(|it| it.version_of(&name));
        let lines = lines.iter().map(|line| match named(line).and_then(in_use) {
            Some(version) => format!("{line}; in use: {version}\n"),
            None => format!("{line}\n"),
        });
        facts.dependencies = lines.collect();
        Ok(facts)
    }

    /// Mounts a step's logs, with a directory for each toolchain if there are several.
    fn earlier_logs(&self, step: Step) -> Vec<Mount> {
        let toolchains = &self.config.runner.toolchains;
        let mut mounts = Vec::new();
        for &toolchain in toolchains {
            let work = self.work(step, toolchain);
            let mut mount = work.earlier_logs();
            if toolchains.len() > 1 {
                mount.target.push(toolchain.name());
            }
            mounts.extend(work.logs().exists().then_some(mount));
        }
        mounts
    }

    /// The goal before this one, until an agent has planned for this one.
    fn goal_the_agent_knows(&self) -> Option<&Goal> {
        let session = &self.session;
        let has_planned = session.current_attempts().any(|attempt| {
            attempt.planner() == Some(self.config.agent.kind) && !attempt.verifications.is_empty()
        });
        let before = session
            .current_goal()
            .checked_sub(1)
            .filter(|_| !has_planned)?;
        Some(&session.goals[before].goal).filter(|it| !it.is_but_for_its_review(session.goal()))
    }

    /// The end of what an attempt's jobs printed, also after their controller was gone.
    fn printed(&self, step: Step) -> Result<String> {
        let mut logs = self.config.runner.toolchains.iter().flat_map(|toolchain| {
            let work = self.work(step, *toolchain);
            ["solve", "build", "inspect", "expect", "script"].map(|phase| work.log(phase))
        });
        let has_output = |log: &std::path::PathBuf| log.metadata().is_ok_and(|it| it.len() > 0);
        let last = logs.rfind(has_output);
        let tail = last.map(|log| diagnosis::tail(&log, INTERRUPTED_BUDGET));
        Ok(tail.transpose()?.unwrap_or_default())
    }
}
