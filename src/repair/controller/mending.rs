//! Asks the rules about the recipe that failed: the goal's, or a dependency's that may be edited.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Controller;
use crate::config::Config;
use crate::diagnosis::Diagnosis;
use crate::files::Digest;
use crate::repair::rules::{self, Attempted, Case, Edit, Proposal};
use crate::repair::session::{Outcome, Step};
use crate::repair::{Result, decision};
use crate::spack::install::failed_node::{self, FailedNode};
use crate::spack::install::{downloads, release};
use crate::spack::recipe::changes::Release;
use crate::spack::recipe::survey::Tree;
use crate::spack::recipe::update::Span;
use crate::spack::recipe::{self, Recipe};
use crate::spack::{Builder, Verification, WorkDir};

/// How many releases on each side of the failed one are unpacked, to see whether they use a thing.
const NEIGHBOURS: usize = 4;

/// The package of each writable directory: the goal's, then those of `agent.writable_packages`.
pub(super) fn writable_packages(config: &Config) -> Vec<String> {
    let others = config.agent.writable_dirs.iter().skip(1);
    let others = others.map(|dir| dir.file_name().unwrap_or_default().to_string_lossy());
    let others = others.map(|dir| config.workspace.repository.name_of(&dir));
    let goal = config.goal.spec.name().to_owned();
    [goal].into_iter().chain(others).collect()
}

impl Controller<'_> {
    /// The first proposal of the rules for any of the standing failures, and the recipe it is for.
    pub(super) async fn ask_rules(&self) -> Result<(PathBuf, Proposal)> {
        let session = &self.session;
        if let Some(package) = decision::settled_race(session, &self.invocation.writable)
            && let Some(recipe) = self.writable_recipe(package)
        {
            let versions = self.new_versions(package);
            let proposal = self.naming(
                package,
                rules::declare_serial(&recipe, versions.as_deref())?,
            );
            if matches!(proposal, Proposal::Edit(_)) || session.is_at(Outcome::Passed) {
                return Ok((recipe, proposal));
            }
        }
        // An agent that took an edit out again may have had its reasons.
        let was_tried = |summary: &str| {
            session.current_attempts().any(|it| {
                it.plan.as_ref().is_some_and(|plan| plan.summary == summary)
                    && (self.agent.is_some() || it.rolled_back_to.is_some())
            })
        };
        let mut reason = "there is no failure to repair".to_owned();
        if let Some(last) = session.standing_attempt() {
            if let Some(objection) = last.undone_because().first() {
                reason = format!("the last plan was undone. {objection}");
            }
            let verified =
                (last.verifications.iter()).filter_map(|it| Some((it.diagnosis()?, Some(it))));
            for (diagnosis, verification) in
                verified.chain(last.reported.iter().map(|it| (it, None)))
            {
                reason = match self.propose(last.step, diagnosis, verification).await? {
                    (_, Proposal::Nothing { reason }) => reason,
                    (_, Proposal::Edit(Edit { summary, .. })) if was_tried(&summary) => {
                        tracing::debug!("that repair has been tried");
                        format!("already tried: {summary}")
                    }
                    proposed => return Ok(proposed),
                };
            }
        }
        Ok((
            self.config.workspace.recipe.clone(),
            Proposal::Nothing { reason },
        ))
    }

    /// What the rules make of one failure of `step`.
    async fn propose(
        &self,
        step: Step,
        diagnosis: &Diagnosis,
        verification: Option<&Verification>,
    ) -> Result<(PathBuf, Proposal)> {
        let goal = self.config.goal.spec.name();
        let failed = rules::failed_package(diagnosis).filter(|it| *it != goal);
        let dependency = failed.and_then(|name| Some((name, self.writable_recipe(name)?)));
        tracing::debug!(
            ?failed,
            is_writable = dependency.is_some(),
            "asking the rules"
        );
        let (package, recipe, tree, compilers) = if let Some((name, recipe)) = dependency {
            let node = self.failed_node(step, verification, name).await?;
            let tree = node.source.as_deref().map(Tree::open).unwrap_or_default();
            (name, recipe, tree, node.compilers)
        } else {
            let compilers = verification.map_or_else(BTreeMap::new, |it| it.compilers.clone());
            let recipe = self.config.workspace.recipe.clone();
            let mut source = Some(self.built_source());
            if !self.has_source() && self.unpacked().is_none() {
                source = self.failed_node(step, verification, goal).await?.source;
            }
            let tree = source.as_deref().map(Tree::open).unwrap_or_default();
            (goal, recipe, tree, compilers)
        };
        let place = self.place_of(step, verification);
        let graph = place
            .as_ref()
            .map(|(by, work)| failed_node::graph(&by.layout, work));
        let graph = graph.transpose()?.flatten();
        let attempted = graph
            .map(|it| Attempted::of(&it, package))
            .unwrap_or_default();
        let versions = self.new_versions(package);
        let mut others = Vec::new();
        if let Some(((builder, work), version)) = place.zip(attempted.version.as_ref())
            && versions.is_none()
            && rules::compares_releases(diagnosis)
        {
            others = Box::pin(self.other_sources(builder, &work, &recipe, version)).await?;
        }
        let mut serial = self.session.current_attempts().filter(|it| it.is_serial);
        let proposal = rules::propose(&Case {
            diagnosis,
            phase: verification.and_then(Verification::failed_phase),
            attempted: &attempted,
            others: &others,
            compilers: &compilers,
            package,
            recipe: &recipe,
            tree: &tree,
            versions: versions.as_deref(),
            repositories: &self.repositories(),
            may_be_a_race: self.invocation.jobs > 1
                && !serial.any(|it| it.diagnoses().any(|it| it.signature == diagnosis.signature)),
        })?;
        Ok((recipe, self.naming(package, proposal)))
    }

    /// The versions to which a repair is kept, such as `@2:`, if this session has added one.
    fn new_versions(&self, package: &str) -> Option<String> {
        let revision = self.session.revision().filter(|it| it.package == package)?;
        let recipe = Recipe::parse(&recipe::text_of(&self.config.workspace.recipe)?);
        Some(Span::of(&recipe, &revision.version).own.to_string())
    }

    /// The builder that made a verification of `step`, and its directory.
    fn place_of(&self, step: Step, of: Option<&Verification>) -> Option<(&Builder, WorkDir)> {
        let toolchain = of?.toolchain;
        let builder = (self.builders.iter()).find(|it| it.layout.toolchain == toolchain)?;
        Some((builder, self.work(step, toolchain)))
    }

    /// The releases next to `version` whose archives are cached, each with its source.
    async fn other_sources(
        &self,
        builder: &Builder,
        work: &WorkDir,
        recipe: &Path,
        version: &str,
    ) -> Result<Vec<(String, Tree)>> {
        let recipe = Recipe::parse(&recipe::text_of(recipe).unwrap_or_default());
        let releases = Release::all(&recipe);
        let Some(own) = releases.iter().position(|it| it.version == version) else {
            return Ok(Vec::new());
        };
        let volume = self.runner.volume(&self.project.download_volume).await?;
        let mut sources = Vec::new();
        for (at, release) in releases.iter().enumerate() {
            let sum = release.directive.call.argument(1, "sha256");
            let sum = sum.and_then(|it| Digest::try_from(it.text()?.to_owned()).ok());
            let Some(sum) = sum.filter(|_| (1..=NEIGHBOURS).contains(&at.abs_diff(own))) else {
                continue;
            };
            let volume = volume.clone();
            let cached = self.in_background(move || downloads::with_checksum(&volume, sum));
            let Some(archive) = cached.await? else {
                continue;
            };
            let work = work.within(&format!("release-{at}"));
            let unpacked = release::unpack(builder, &work, "archive", Some(archive)).await;
            self.runner.remove_own().await?;
            if let Ok((_, source)) = unpacked? {
                sources.push((release.version.to_owned(), Tree::open(&source)));
            }
        }
        Ok(sources)
    }

    async fn failed_node(
        &self,
        step: Step,
        verification: Option<&Verification>,
        package: &str,
    ) -> Result<FailedNode> {
        let Some((builder, work)) = self.place_of(step, verification) else {
            return Ok(FailedNode::default());
        };
        let node = FailedNode::of(builder, &work, package).await;
        self.runner.remove_own().await?;
        Ok(node?)
    }

    /// A package's recipe, if it exists and a plan may edit it.
    fn writable_recipe(&self, package: &str) -> Option<PathBuf> {
        let at = self
            .invocation
            .writable
            .iter()
            .position(|it| it == package)?;
        let recipe = self.config.agent.writable_dirs.get(at)?.join("package.py");
        recipe.is_file().then_some(recipe)
    }

    /// Has a proposal say which package it is about, unless that is the goal's.
    fn naming(&self, package: &str, mut proposal: Proposal) -> Proposal {
        if let Proposal::Edit(Edit { summary: text, .. }) | Proposal::Nothing { reason: text } =
            &mut proposal
            && package != self.config.goal.spec.name()
        {
            *text = format!("in {package}: {text}");
        }
        proposal
    }

    /// Whether this is a dependency that may be edited, and that the last plan left alone.
    pub(super) fn is_untouched(&self, package: &str) -> bool {
        let recipe = self.writable_recipe(package);
        let recipe = recipe.filter(|_| package != self.config.goal.spec.name());
        let plan = self.session.attempts.last().and_then(|it| it.plan.as_ref());
        let mut edited = plan.iter().flat_map(|it| &it.files);
        let packages = &self.config.workspace.packages;
        (recipe.as_deref().and_then(Path::parent))
            .is_some_and(|dir| !edited.any(|file| packages.join(file).starts_with(dir)))
    }

    /// Tells the user of a failed dependency that the agent can only work around.
    pub(super) fn note_what_is_out_of_reach(&self) {
        let last = self.session.standing_attempt();
        let mut failed =
            (last.iter().flat_map(|it| it.diagnoses())).filter_map(rules::failed_package);
        if let Some(name) = failed.find(|it| self.writable_recipe(it).is_none()) {
            let note = rules::out_of_reach(name, &self.repositories());
            self.context.progress.note(note);
        }
    }
}
