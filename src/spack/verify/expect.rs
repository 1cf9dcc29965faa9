//! The user's expectations: files in the prefix, and commands that succeed with the package loaded.

use crate::diagnosis::Category;
use crate::spack::install::ledger::Ledger;
use crate::spack::phase::{PhaseResult, Run, last_line};
use crate::spack::{Check, Phase, Role, install};

pub async fn run(run: &mut Run<'_>, ledger: &Ledger<'_>) -> PhaseResult<()> {
    let request = run.request;
    let files = request.expect_files.iter().map(|file| ("file", file));
    let commands = request.expect_commands.iter().map(|text| ("command", text));
    let expectations: Vec<_> = files.chain(commands).collect();
    if expectations.is_empty() {
        return Ok(());
    }
    run.start("expect")?;
    run.work.clear("expect")?;
    let mut job = install::job(run, ledger, Role::Use, Phase::Expect)?;
    let root = ledger.graph.root();
    job.argv = vec!["bash".into(), run.scripts.path("expect.sh")];
    job.argv.extend([root.hash.to_string(), root.name.clone()]);
    for (kind, text) in &expectations {
        job.argv.extend([(*kind).to_owned(), (*text).clone()]);
    }
    let mut externals = ledger.graph.run_time_of(root);
    externals.retain(|node| node.prefix.is_none());
    let externals: Vec<_> = externals.iter().map(|node| node.name.as_str()).collect();
    (job.env).insert("SPACK_AGENT_EXTERNALS".into(), externals.join(" "));

    let status = run.job(Phase::Expect, &job).await?;
    run.result.checks.insert(Check::Expectations);
    if status == 0 {
        run.finish(true, &format!("{} met", expectations.len()));
        return Ok(());
    }
    let unmet = run.report(Phase::Expect, "unmet").ok().flatten();
    let is_needless = run.report(Phase::Expect, "needless").ok().flatten() == Some(true);
    let cause = match unmet.and_then(|position: usize| expectations.get(position)) {
        Some(("file", file)) => format!("the expected file {file} was not installed"),
        Some((_, command)) if is_needless => {
            format!("`{command}` runs nothing that the package installed, and succeeds without it")
        }
        // Its last words tell one failure from another, unless they are only the command itself.
        Some((_, command)) => match last_line(&job)? {
            line if line.starts_with("$ ") => format!("`{command}` exited with {status}"),
            line => format!("`{command}` exited with {status}: {line}"),
        },
        None => format!("the expectations ended with status {status}"),
    };
    Err(run.stated(Phase::Expect, Category::Verification, &cause))
}
