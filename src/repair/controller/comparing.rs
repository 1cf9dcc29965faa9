//! What a pass needs after an update: that the new release was built, and that the version before
//! it concretizes as it did.

use super::{Controller, host_fault, request};
use crate::diagnosis::{Category, Diagnosis};
use crate::repair::session::{Outcome, Previous, Update, Verdict};
use crate::repair::{Result, add_new};
use crate::spack::concretize::shape::Shape;
use crate::spack::install::origins;
use crate::spack::recipe::update::Revision;
use crate::spack::{self, Builder, Failure, Phase, Request, WorkDir};
use crate::text;

/// How many of a graph's changes are named.
const SHOWN: usize = 4;

impl Controller<'_> {
    /// Concretizes the previous version with each toolchain, before any edit.
    pub(super) async fn concretize_the_previous(
        &self,
        revision: &Revision,
    ) -> Result<Vec<Previous>> {
        let mut all = Vec::new();
        for (builder, version) in self.builders.iter().zip(revision.previous.iter().cycle()) {
            let graph = self.graph_of(builder, version, "before").await?;
            all.push(Previous {
                toolchain: builder.layout.toolchain,
                version: version.clone(),
                verdict: (graph.as_ref()).map_or(Verdict::DidNotConcretize, |_| Verdict::Pending),
                detail: graph.err(),
            });
        }
        Ok(all)
    }

    /// Fails each verification of an attempt that has passed, but does not meet the update's terms.
    pub(super) async fn hold_to_the_update(&mut self) -> Result<()> {
        let has_failed = self.attempt().has_failed();
        let Some(mut update) = self.session.update().filter(|_| !has_failed).cloned() else {
            return Ok(());
        };
        // Once the update has passed, an edit by hand or a `git pull` may change any graph.
        let is_users = self.attempt().plan.is_none()
            && (self.session.current_attempts()).any(|it| it.outcome == Outcome::Passed);
        for at in 0..self.builders.len() {
            let builder = self.builders[at].clone();
            let mut objection = self.other_source(&builder, &update)?;
            let mut all = update.previous.iter_mut();
            let previous = all.find(|it| it.toolchain == builder.layout.toolchain);
            if let Some(previous) = previous.filter(|_| objection.is_none()) {
                self.compare(&builder, previous).await?;
                if previous.verdict == Verdict::Changed && is_users {
                    add_new(&mut self.attempt().to_review, [format!("{previous}.")]);
                } else if previous.verdict == Verdict::Changed {
                    let hint = format!(
                        "keep each edit from the older versions, as with when=\"@{}:\"",
                        update.revision.version
                    );
                    objection = Some((previous.to_string(), hint));
                }
            }
            if let Some((cause, hint)) = objection {
                let mut diagnosis = Diagnosis::new(Category::Verification, &cause, None);
                diagnosis.excerpt = format!("{cause}\n{hint}");
                diagnosis.hint = Some(hint);
                let phase = Phase::Expect;
                self.attempt().verifications[at].failure = Some(Failure { phase, diagnosis });
            }
        }
        self.session.update = Some(update);
        Ok(())
    }

    /// The cause and the hint, if what was built is not the release that was added.
    fn other_source(
        &mut self,
        builder: &Builder,
        update: &Update,
    ) -> Result<Option<(String, String)>> {
        let step = self.attempt().step;
        let work = self.work(step, builder.layout.toolchain);
        let built = origins::source_of_root(&work, &Shape::read(&work)?.hash)?;
        let (version, pin) = (&update.revision.version, &update.pin);
        let cause = match built {
            Some(it) if it.version == *version && it.pin == *pin => return Ok(None),
            Some(it) => format!("{} was built from {}", it.version, it.pin),
            None => "what was built has no checksum or commit".into(),
        };
        let cause = format!("{cause}, and the release that was added is {version}, from {pin}");
        let hint = "put back the version's line, or start afresh to verify the recipe as it is";
        Ok(Some((text::plain(&cause), hint.into())))
    }

    /// Concretizes the previous version again, and gives it its verdict.
    async fn compare(&self, builder: &Builder, previous: &mut Previous) -> Result<()> {
        if previous.verdict == Verdict::DidNotConcretize {
            return Ok(());
        }
        let before = Shape::read(&self.previous_dir(builder, "before"))?;
        let now = self.graph_of(builder, &previous.version, "after").await?;
        (previous.verdict, previous.detail) =
            match now.map(|it| (it.changes_since(&before), it.hash)) {
                Err(cause) => (Verdict::Changed, Some(cause)),
                Ok((changes, hash)) if changes.is_empty() => {
                    let note = "only its hash differs, which covers the recipe's code";
                    (Verdict::Same, (hash != before.hash).then(|| note.into()))
                }
                Ok((mut changes, _)) => {
                    let more = changes.len().saturating_sub(SHOWN);
                    changes.truncate(SHOWN);
                    changes.extend((more > 0).then(|| format!("and {more} more")));
                    (Verdict::Changed, Some(text::plain(&changes.join("; "))))
                }
            };
        Ok(())
    }

    /// The graph of the goal at another version, or else why there is none.
    async fn graph_of(
        &self,
        builder: &Builder,
        version: &str,
        when: &str,
    ) -> Result<std::result::Result<Shape, String>> {
        let Some(spec) = self.config.goal.spec.with_versions(&format!("={version}")) else {
            return Ok(Err("no spec can name that version".into()));
        };
        let (work, name) = (self.previous_dir(builder, when), spec.name());
        let note = format!("the graph of {name}@{version} {when} the edits:");
        self.context.progress.note(note);
        let mut request = Request {
            spec: &spec,
            ..request(self.config, work.clone(), "/dev/null".into())
        };
        request.extras.test = false;
        match Box::pin(spack::preview(builder, &request)).await?.failure {
            Some(failure) if failure.diagnosis.category.is_host_fault() => {
                Err(host_fault(&failure))
            }
            Some(failure) => Ok(Err(failure.diagnosis.cause)),
            None => Ok(Ok(Shape::read(&work)?)),
        }
    }

    fn previous_dir(&self, builder: &Builder, when: &str) -> WorkDir {
        let name = format!("previous/{}/{when}", builder.layout.toolchain);
        WorkDir::new(&self.dir.path().join("work"), &name)
    }
}
