//! Runs a planner's script, and judges it by what it printed and how it ended. It can fail a
//! verification, and cannot pass one.

use std::fs;
use std::path::{Path, PathBuf};

use crate::diagnosis::{self, Category, Diagnosis, Verdict};
use crate::files::{self, At, Digest, untrusted};
use crate::runner::{Access, Mount};
use crate::spack::install::ledger::Ledger;
use crate::spack::phase::{Halt, PhaseResult, Run};
use crate::spack::toolchain::work_dir::SCRIPT_BEGUN;
use crate::spack::{Check, Phase, Role, WorkDir, install};

/// What a script may leave in its directory, to be diagnosed in place of all that it printed.
const FIRST_FAILURE: &str = "first_failure.log";

pub(super) async fn run(run: &mut Run<'_>, ledger: &Ledger<'_>) -> PhaseResult<()> {
    let Some(script) = &run.request.script else {
        return Ok(());
    };
    let (layout, work) = (&run.builder.layout, run.work);
    run.start("script")?;
    let mut job = install::job(run, ledger, Role::Use, Phase::Script)?;
    let text = Digest::of_file(script)?;
    job.inputs = Some(Digest::of([ledger.inputs.of(ledger.graph.root()), text]));
    let script = Mount::path(script, "/workspace/state/script.sh", Access::ReadOnly);
    let state = layout.seen(&work.state("script"));
    let paths = [state.join(SCRIPT_BEGUN), layout.seen(&script)];
    job.argv = Vec::from(["sh", "-c", r#": >"$0" && exec bash "$1""#].map(String::from));
    job.argv.extend(paths.map(|it| it.display().to_string()));
    job.mounts.push(script);
    let left = state.join(FIRST_FAILURE).display().to_string();
    job.env.insert("SPACK_AGENT_FIRST_FAILURE".into(), left);
    if run.builder.runner.can_adopt(&job).await? {
        tracing::debug!(job = job.name, "adopting a script with the same inputs");
        let note = "adopting the script that an earlier run started";
        run.builder.progress.note(note);
    } else {
        work.clear("script")?;
    }

    let status = run.job(Phase::Script, &job).await?;
    run.result.checks.insert(Check::Script);
    let first_failure = keep_first_failure(work)?;
    if let Some(diagnosis) = judge_script(&job.log, Some(status), first_failure.as_deref())? {
        return Err(Halt::failed(Phase::Script, diagnosis));
    }
    run.finish(true, "the goal is met");
    Ok(())
}

/// Copies the script's own account of its failure, whatever step number is in front of its name.
fn keep_first_failure(work: &WorkDir) -> files::Result<Option<PathBuf>> {
    let (dir, copy) = (work.phase("script"), work.first_failure());
    let entries = fs::read_dir(&dir).at("list", &dir)?;
    let names = entries.flatten().map(|entry| entry.file_name());
    for name in names.filter(|name| name.to_string_lossy().ends_with(FIRST_FAILURE)) {
        if untrusted::copy(&dir, name, &copy)? {
            return Ok(Some(copy));
        }
    }
    Ok(None)
}

/// Why a script failed, if it did. A `first_failure` log is diagnosed in place of the whole `log`.
pub fn judge_script(
    log: &Path,
    status: Option<i32>,
    first_failure: Option<&Path>,
) -> files::Result<Option<Diagnosis>> {
    let verdict = diagnosis::verdict(log)?;
    let reason = match (&verdict, status) {
        (Verdict::Passed, None | Some(0)) => return Ok(None),
        (Verdict::Passed, Some(status)) => {
            format!("the verdict is good, but the script exited with {status}")
        }
        (Verdict::Absent, Some(status)) => {
            format!("the script exited with {status} and no verdict")
        }
        (Verdict::Absent, None) => "the log has no verdict".into(),
        (Verdict::Failed { reason }, _) => reason.clone(),
    };
    let found = diagnosis::diagnose_script(first_failure.unwrap_or(log))?;
    Ok(Some(match (verdict, found.category) {
        (Verdict::Passed, _) => found.stated(Category::Verification, &reason),
        (_, Category::Unknown) => {
            let cause = format!("{reason}: {}", found.cause);
            found.stated(Category::Verification, &cause)
        }
        _ => found,
    }))
}
