//! The first plan of a goal that has no recipe: get its source, and draft one.

use std::path::PathBuf;

use super::Controller;
use crate::repair::Result;
use crate::spack::WorkDir;
use crate::spack::install::release::Release;
use crate::spack::recipe::catalog::Catalog;
use crate::spack::recipe::draft::{self, Subject};
use crate::spack::recipe::survey::Tree;
use crate::text;

/// What came of trying to draft a recipe.
pub(super) enum Drafting {
    Begun,
    /// The rules cannot, for this reason. An agent may do better.
    Beyond(String),
    /// No planner can, for this reason.
    Blocked(String),
}

impl Controller<'_> {
    pub(super) async fn draft(&mut self) -> Result<Drafting> {
        let (goal, workspace) = (&self.config.goal, &self.config.workspace);
        if goal.url.is_none() && !goal.build_local_source {
            let reason = "set goal.url to a release archive, or goal.build_local_source";
            return Ok(Drafting::Beyond(reason.into()));
        }
        self.announce(self.session.next_step(), "draft a recipe, with no model");
        let release = match (&goal.url, self.release()) {
            (_, Some(kept)) => Some(kept),
            (Some(url), None) => {
                let work = self.release_dir();
                let found = Release::obtain(&self.builders[0], &work, url, &goal.spec).await;
                self.runner.remove_own().await?;
                match found? {
                    Ok(release) => Some(release),
                    Err(reason) => return Ok(Drafting::Blocked(reason)),
                }
            }
            (None, None) => None,
        };
        let subject = Subject {
            spec: &goal.spec,
            tree: &Tree::open(&self.built_source()),
            archive: release.as_ref().map(|it| (it.url.as_str(), it.checksum)),
            repository: &self.project.repository,
            catalog: &Catalog(&self.repositories()),
            expected: &goal.expect_files,
        };
        let mut draft = match draft::draft(&subject) {
            Ok(draft) => draft,
            Err(reason) => return Ok(Drafting::Beyond(reason)),
        };
        if let Some(release) = release {
            let own = (!goal.build_local_source).then_some(workspace.source.as_path());
            draft
                .open_points
                .extend(release.open_points(own, draft.system));
        }
        let summary = format!("draft a recipe that builds with {}", draft.system.class());
        let open_points = draft.open_points.iter().map(|it| text::plain(it)).collect();
        self.apply(&workspace.recipe, &draft.text, summary, Some(open_points))?;
        Ok(Drafting::Begun)
    }

    fn release_dir(&self) -> WorkDir {
        WorkDir::new(&self.dir.path().join("work"), "release")
    }

    /// The archive of `goal.url`, if this session has unpacked it.
    pub(super) fn release(&self) -> Option<Release> {
        Release::kept(&self.release_dir(), self.config.goal.url.as_deref()?)
    }

    /// The source nearest to what Spack builds: the unpacked release, or else the user's checkout.
    pub(super) fn built_source(&self) -> PathBuf {
        let release = self
            .release()
            .filter(|_| !self.config.goal.build_local_source);
        release.map_or_else(|| self.config.workspace.source.clone(), |it| it.dir)
    }
}
