//! An attempt's builds as Slurm tasks. The session, the guard and the planners stay on this host.

use std::collections::HashMap;
use std::slice;

use serde_json::json;

use super::Controller;
use crate::config::project::recipes_digest;
use crate::repair::{Error, Result};
use crate::runner::slurm;
use crate::spack::matrix::{Cell, Matrix};
use crate::spack::{self, Cluster, Extras, Outcome, Submission, Verification, WorkDir};
use crate::text;

impl Controller<'_> {
    /// Has the cluster verify each toolchain with which the goal has just `concretized` here.
    pub(super) async fn submit(
        &mut self,
        options: &slurm::Options,
        concretized: Vec<Verification>,
    ) -> Result<Vec<Verification>> {
        let fit = concretized.iter().filter(|it| it.outcome().is_good());
        let toolchains: Vec<_> = fit.map(|it| it.toolchain).collect();
        if toolchains.is_empty() {
            return Ok(concretized);
        }
        let (goal, attempt) = (&self.config.goal, self.attempt().clone());
        let extras = Extras {
            test: goal.test,
            rebuild: self.options.rebuild,
            ..Extras::default()
        };
        let mut project = self.project.clone();
        if attempt.is_serial {
            project.limits.cpus = Some(1.0);
        }
        let recipes = recipes_digest(self.config)?;
        let submission = Submission {
            options,
            // The same submission goes on by itself, if its controller was killed.
            resume: false,
            identity: json!(["session", goal.spec, toolchains, extras, recipes]),
            results_in_source: None,
        };
        let cluster = Cluster::open(&mut project, &self.runner, &submission).await?;
        let matrix = Matrix {
            project: &project,
            runner: &self.runner,
            cluster: Some(&cluster),
            toolchains: &toolchains,
            roots: None,
            extras,
            flip_variants: false,
            dependents: &[],
            skip_if: &HashMap::new(),
            cells_at_once: self.options.parallel,
            logs: None,
            progress: &self.context.progress,
            cancel: &self.context.cancel,
        };
        let cells = Box::pin(matrix.verify(slice::from_ref(&goal.spec))).await;
        let mut verifications = concretized;
        for verification in &mut verifications {
            if let Some(cell) = cells
                .iter()
                .find(|it| it.toolchain == verification.toolchain)
            {
                *verification = receive(cell, &self.work(attempt.step, cell.toolchain))?;
                let unrun = "the agent's script was not run, since a task on Slurm runs none";
                (verification.warnings).extend(attempt.script.map(|_| unrun.to_owned()));
            }
        }
        Ok(verifications)
    }
}

/// A task's verification, with its logs copied to `work`, since a cluster's directories are pruned.
fn receive(cell: &Cell, work: &WorkDir) -> Result<Verification> {
    if cell.is_interrupted() {
        return Err(spack::Error::Cancelled.into());
    }
    if !matches!(cell.outcome(), Outcome::Passed | Outcome::Failed) {
        return Err(Error::Task {
            cause: cell.cause().unwrap_or_default().to_owned(),
            hint: cell.hint().map(str::to_owned),
        });
    }
    let mut verification = cell.verification.clone();
    if let Some(remote) = &cell.work {
        text::copy_dir_redacted(&WorkDir::new(remote, "").logs(), &work.logs())?;
        if let Some(failure) = &mut verification.failure {
            let name = failure
                .diagnosis
                .log
                .as_deref()
                .and_then(|it| it.file_name());
            failure.diagnosis.log = name.map(|name| work.logs().join(name));
        }
    }
    Ok(verification)
}
