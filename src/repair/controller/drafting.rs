//! The first plan of a goal that has no recipe: get its source, and draft one.

use std::path::PathBuf;

use super::Controller;
use crate::config::AgentKind;
use crate::diagnosis::Category;
use crate::repair::Result;
use crate::repair::session::Plan;
use crate::spack::WorkDir;
use crate::spack::install::release::Release;
use crate::spack::recipe::catalog::Catalog;
use crate::spack::recipe::draft::{self, Subject};
use crate::spack::recipe::survey::Tree;
use crate::spack::recipe::text_of;
use crate::text;

/// What came of trying to draft a recipe, or to add a version.
pub(super) enum FirstPlan {
    Begun,
    /// The rules cannot, for this reason. An agent may do better.
    Beyond(String),
    /// No planner can, for this reason.
    Blocked(String),
}

impl Controller<'_> {
    pub(super) async fn draft(&mut self) -> Result<FirstPlan> {
        let (goal, workspace) = (&self.config.goal, &self.config.workspace);
        if goal.url.is_none() && !goal.build_local_source {
            let reason = "set goal.url to a release archive, or goal.build_local_source";
            return Ok(FirstPlan::Beyond(reason.into()));
        }
        self.announce(self.session.next_step(), "draft a recipe, with no model");
        let work = self.release_dir();
        let release = match (self.release(), &self.options.release, &goal.url) {
            (Some(kept), ..) => Some(kept),
            (None, Some(given), _) => Some(given.move_to(&work)?),
            (None, None, Some(url)) => {
                let found = Release::obtain(&self.builders[0], &work, url, None, &goal.spec).await;
                self.runner.remove_own().await?;
                match found? {
                    Ok(release) => Some(release),
                    Err(reason) => return Ok(FirstPlan::Blocked(reason)),
                }
            }
            (None, None, None) => None,
        };
        let subject = Subject {
            spec: &goal.spec,
            tree: &Tree::open(&self.built_source()),
            archive: release.as_ref().map(|it| (it.url.as_str(), it.checksum)),
            repository: &self.project.repository,
            catalog: &Catalog(&self.repositories()),
            expected: &goal.expect_files,
            distributions: &self.options.distributions,
        };
        let mut draft = match draft::draft(&subject) {
            Ok(draft) => draft,
            Err(reason) => return Ok(FirstPlan::Beyond(reason)),
        };
        if let Some(release) = release {
            let own = (!goal.build_local_source).then_some(workspace.source.as_path());
            draft
                .open_points
                .extend(release.open_points(own, draft.system));
        }
        let summary = format!("draft a recipe that builds with {}", draft.system.class());
        let open_points = draft.open_points.iter().map(|it| text::plain(it)).collect();
        let plan = Plan {
            summary,
            draft: Some(open_points),
            ..Plan::by(AgentKind::Rules)
        };
        self.apply(&workspace.recipe, &draft.text, plan)?;
        Ok(FirstPlan::Begun)
    }

    /// Gives the draft the goal's URL, if the registry that it names has turned out not to have its
    /// archive. Says whether that has begun an attempt.
    pub(super) fn readdress_draft(&mut self) -> Result<bool> {
        let (goal, recipe) = (&self.config.goal, &self.config.workspace.recipe);
        let own = format!("the URL of {}@", goal.spec.name());
        let last = self.session.standing_attempt();
        let is_absent = (last.iter().flat_map(|it| it.diagnoses())).any(|it| {
            matches!(it.category, Category::Fetch | Category::Checksum)
                && it.cause.starts_with(&own)
        });
        let is_drafted = self.session.plans().any(|plan| plan.draft.is_some());
        let edit = (goal.url.as_deref().filter(|_| is_absent && is_drafted))
            .and_then(|url| draft::address::without_registry(&text_of(recipe)?, url));
        let Some((text, key)) = edit else {
            return Ok(false);
        };
        self.announce(self.session.next_step(), "repair by rule, with no model");
        let plan = Plan {
            summary: format!(
                "replace `{key}` with the archive's URL, as it is not published there"
            ),
            ..Plan::by(AgentKind::Rules)
        };
        self.apply(recipe, &text, plan)?;
        Ok(true)
    }

    fn release_dir(&self) -> WorkDir {
        WorkDir::new(&self.dir.path().join("work"), "release")
    }

    /// The release that this session has added or drafted from: its source, and its pin.
    pub(super) fn unpacked(&self) -> Option<(PathBuf, String)> {
        let added = self.obtained().zip(self.session.update());
        let added = added.map(|(obtained, update)| (obtained.dir, update.pin.clone()));
        added.or_else(|| self.release().map(|it| (it.dir, it.checksum.to_string())))
    }

    /// The archive of `goal.url`, if this session has unpacked it.
    fn release(&self) -> Option<Release> {
        Release::kept(&self.release_dir(), self.config.goal.url.as_deref()?)
    }

    /// Whether the workspace has the project's source. With no configuration file, it is empty.
    pub(super) fn has_source(&self) -> bool {
        let entries = self.config.workspace.source.read_dir();
        entries.is_ok_and(|mut it| it.next().is_some())
    }

    /// The source nearest to what Spack builds: the unpacked release, or else the user's checkout.
    pub(super) fn built_source(&self) -> PathBuf {
        let release = self.unpacked().map(|(dir, _)| dir);
        let release = release.filter(|_| !self.config.goal.build_local_source);
        release.unwrap_or_else(|| self.config.workspace.source.clone())
    }
}
