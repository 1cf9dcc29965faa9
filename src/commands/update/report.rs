//! All that an `update` did and found.

use std::path::PathBuf;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::commands::selection::Setup;
use crate::commands::verify::{self, Verified};
use crate::commands::{Exit, Report, refusal};
use crate::context::Context;
use crate::files::{self, tree};
use crate::repair::update::{self, KeptDiff, Outcome};
use crate::spack::WorkDir;
use crate::spack::matrix::Cell;
use crate::text;

pub struct Updated {
    pub update: update::Report,
    /// The recipe had the version, so nothing was edited.
    pub had_version: bool,
    /// The updates that came first, in their order.
    pub dependencies: Vec<update::Report>,
    /// The edits of an update that is not verified, which are no longer in the checkout.
    pub kept: Option<KeptDiff>,
    /// The cells, as `verify` reports them.
    pub verified: Verified,
}

/// What the sessions have come to.
pub(in crate::commands) struct Ended {
    pub update: update::Report,
    pub dependencies: Vec<update::Report>,
    pub kept: Option<KeptDiff>,
    /// The cells that were asked for beyond the session's own.
    pub more: Option<Verified>,
}

impl Ended {
    pub fn report(
        self,
        had_version: bool,
        setup: Setup,
        logs: Option<PathBuf>,
        context: &Context,
    ) -> Updated {
        let own = || as_a_verification(&self.update, setup, logs, context);
        Updated {
            verified: self.more.unwrap_or_else(own),
            update: self.update,
            had_version,
            dependencies: self.dependencies,
            kept: self.kept,
        }
    }
}

impl Updated {
    /// The edits to all recipes, for `git apply`.
    pub fn diff(&self) -> String {
        if let Some(kept) = &self.kept {
            return kept.text.clone();
        }
        let all = self.dependencies.iter().chain([&self.update]);
        all.map(|it| it.diff.as_str()).collect()
    }
}

/// The keys of `verify`'s report, and those of the update.
impl Serialize for Updated {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let own = json!({
            "had_version": self.had_version,
            "dependencies": self.dependencies,
            "diff": self.diff(),
            "diff_file": self.kept.as_ref().map(|it| &it.file),
        });
        let parts = [json!(self.update), self.verified.report.document(), own];
        let keys = parts.iter().filter_map(Value::as_object).flatten();
        let mut document: Value = keys.map(|(key, it)| (key.clone(), it.clone())).collect();
        text::redact_json(&mut document);
        document.serialize(to)
    }
}

impl Report for Updated {
    fn exit(&self) -> Exit {
        match self.update.outcome {
            Outcome::Verified => Exit::Met,
            Outcome::Failed | Outcome::Blocked => Exit::NotMet,
            Outcome::Error => Exit::CouldNotWork,
            Outcome::Interrupted => Exit::Interrupted,
        }
    }
}

/// A session's last verification, in the form that JUnit, Markdown and HTML reports are made from.
fn as_a_verification(
    update: &update::Report,
    setup: Setup,
    logs: Option<PathBuf>,
    context: &Context,
) -> Verified {
    let (project, mut results) = (&setup.project, update.results.clone());
    for (number, cell) in (1..).zip(&mut results) {
        let name = format!("{number:02}-{}-{}", cell.spec.name(), cell.toolchain);
        let work = WorkDir::new(setup.dir.path(), &name);
        let copy = logs.as_ref().map(|it| it.join(name));
        if let Err(error) = move_cell(cell, &work, copy) {
            context.progress.warn(error.to_string());
        }
    }
    // A report must not look like a pass, nor be empty, when the update has failed.
    if update.outcome != Outcome::Verified && results.iter().all(|it| it.passed()) {
        let reason = update.reason.clone().unwrap_or(update.outcome.to_string());
        let error = refusal(reason, update.hint.clone().unwrap_or_default());
        let cell = |toolchain: &_| Cell::error(&update.spec, *toolchain, &*error);
        results = setup.toolchains.iter().map(cell).collect();
    }
    let recipe = project.repository.recipe(update.spec.name());
    let recipe = recipe
        .strip_prefix(&project.packages.path)
        .unwrap_or(&recipe);
    let report = verify::Report {
        results,
        interrupted: update.outcome == Outcome::Interrupted,
        recipes: [(update.spec.name().to_owned(), recipe.to_owned())].into(),
        toolchains: setup.toolchains.clone(),
        spack_version: project.spack_version().map(str::to_owned),
        spack_commit: project.spack.commit.clone(),
        packages_commit: project.packages.commit.clone(),
        packages: project.packages.path.clone(),
        logs: logs.unwrap_or(setup.dir.path().to_owned()),
        ..verify::Report::default()
    };
    Verified {
        saved: report.save(setup.dir.path()).and(report.save(&report.logs)),
        report,
        dir: setup.dir,
        pull: None,
    }
}

/// Gives a session's cell a directory as `verify` would, and copies its logs to `copy` too.
fn move_cell(cell: &mut Cell, to: &WorkDir, copy: Option<PathBuf>) -> files::Result<()> {
    // The session of an old update has lost its logs.
    let from = cell.work.as_ref().map(|it| WorkDir::new(it, ""));
    let Some(from) = from.filter(|it| it.logs().exists()) else {
        return Ok(());
    };
    files::create_dir(to.path())?;
    if from.spec_file().exists() {
        tree::copy_file(&from.spec_file(), &to.spec_file())?;
    }
    cell.work = Some(to.path().to_owned());
    for logs in [to.logs()].into_iter().chain(copy) {
        text::copy_dir_redacted(&from.logs(), &logs)?;
        let name = cell.log.as_ref().and_then(|it| it.file_name());
        let copied = name.map(|name| logs.join(name)).filter(|it| it.exists());
        cell.log = copied.or(cell.log.take());
    }
    Ok(())
}
