//! The phases that use what was built: expect and script. Neither can change the store.

use std::fs;
use std::path::PathBuf;

use super::{PhaseResult, Run};
use crate::diagnosis::{self, Category};
use crate::files::{At, Digest, untrusted};
use crate::runner::{Access, Backend, Job, Mount};
use crate::spack::concretize::graph::{Graph, Node};
use crate::spack::install::inputs::Inputs;
use crate::spack::install::ledger::Ledger;
use crate::spack::toolchain::work_dir::SCRIPT_BEGUN;
use crate::spack::{Check, Phase, Result, Role, judge_script};

/// What a script may leave in its directory, to be diagnosed in place of all that it printed.
const FIRST_FAILURE: &str = "first_failure.log";

impl Run<'_> {
    /// A job that has the spec file and the earlier logs, and counts as a holder of the locks.
    pub(super) fn job_on_spec(
        &self,
        role: Role,
        phase: Phase,
        graph: &Graph,
        ledger: &Ledger<'_>,
    ) -> Result<Job> {
        let (layout, work) = (&self.builder.layout, &self.request.work);
        let mut job = self.builder.job(role, phase.key(), work)?;
        job.labels = ledger.labels();
        job.mounts.extend([work.spec(), work.earlier_logs()]);
        let spec_file = layout.seen(&work.spec()).display().to_string();
        job.env.extend([
            ("SPACK_AGENT_SPEC".into(), self.request.spec.to_string()),
            ("SPACK_AGENT_SPEC_FILE".into(), spec_file),
            ("SPACK_AGENT_PREFIX".into(), self.prefix(graph.root())),
        ]);
        Ok(job)
    }

    /// Where jobs find a node's prefix.
    pub(super) fn prefix(&self, node: &Node) -> String {
        let layout = &self.builder.layout;
        let mut prefix = layout.seen(&layout.store);
        prefix.extend(&node.prefix);
        prefix.display().to_string()
    }

    pub(super) async fn expect(&mut self, graph: &Graph, ledger: &Ledger<'_>) -> PhaseResult<()> {
        let (request, work) = (self.request, &self.request.work);
        let files = request.expect_files.iter().map(|file| ("file", file));
        let commands = request.expect_commands.iter().map(|text| ("command", text));
        let expectations: Vec<_> = files.chain(commands).collect();
        if expectations.is_empty() {
            return Ok(());
        }
        self.start("expect")?;
        work.clear("expect")?;
        let mut job = self.job_on_spec(Role::Use, Phase::Expect, graph, ledger)?;
        let root = graph.root();
        job.argv = vec!["bash".into(), self.scripts.path("expect.sh")];
        job.argv.extend([root.hash.to_string(), root.name.clone()]);
        let mut externals = graph.run_time_of(root);
        externals.retain(|node| node.prefix.is_none());
        let externals: Vec<_> = externals.iter().map(|node| node.name.as_str()).collect();
        job.env
            .insert("SPACK_AGENT_EXTERNALS".into(), externals.join(" "));
        for (kind, text) in &expectations {
            job.argv.extend([(*kind).to_owned(), (*text).clone()]);
        }
        let status = self.run(Phase::Expect, &job).await?;
        self.result.checks.insert(Check::Expectations);
        if status == 0 {
            self.finish(true, &format!("{} met", expectations.len()));
            return Ok(());
        }
        let unmet = self.report(Phase::Expect, "unmet").ok().flatten();
        let is_needless = self.report(Phase::Expect, "needless").ok().flatten() == Some(true);
        let cause = match unmet.and_then(|position: usize| expectations.get(position)) {
            Some(("file", file)) => format!("the expected file {file} was not installed"),
            Some((_, command)) if is_needless => format!(
                "`{command}` runs nothing that the package installed, and succeeds without it"
            ),
            Some((_, command)) => format!("`{command}` exited with {status}{}", said(&job)?),
            None => format!("the expectations ended with status {status}"),
        };
        Err(self.stated(Phase::Expect, Category::Verification, &cause))
    }

    pub(super) async fn script(
        &mut self,
        graph: &Graph,
        inputs: &Inputs,
        ledger: &Ledger<'_>,
    ) -> PhaseResult<()> {
        let (layout, work) = (&self.builder.layout, &self.request.work);
        let Some(script) = &self.request.script else {
            return Ok(());
        };
        self.start("script")?;
        let mut job = self.job_on_spec(Role::Use, Phase::Script, graph, ledger)?;
        let text = Digest::of_file(script)?;
        job.inputs = Some(Digest::of([inputs.of(graph.root()), text]));
        let script = Mount::path(script, "/workspace/state/script.sh", Access::ReadOnly);
        let begun = layout.seen(&work.state("script")).join(SCRIPT_BEGUN);
        job.argv = ["sh", "-c", r#": >"$0" && exec bash "$1""#]
            .map(String::from)
            .into();
        job.argv
            .extend([begun, layout.seen(&script)].map(|path| path.display().to_string()));
        job.mounts.push(script);
        let left = layout.seen(&work.state("script")).join(FIRST_FAILURE);
        let left = left.display().to_string();
        job.env.insert("SPACK_AGENT_FIRST_FAILURE".into(), left);
        if self.builder.runner.can_adopt(&job).await? {
            let note = "adopting the script that an earlier run started";
            self.builder.progress.note(note);
        } else {
            work.clear("script")?;
        }

        let status = self.run(Phase::Script, &job).await?;
        self.result.checks.insert(Check::Script);
        let first_failure = self.keep_first_failure()?;
        if let Some(diagnosis) = judge_script(&job.log, Some(status), first_failure.as_deref())? {
            return Err(Self::failed(Phase::Script, Ok(diagnosis)));
        }
        self.finish(true, "the goal is met");
        Ok(())
    }

    /// Takes the script's own account of its failure, whatever step number is in front of its name.
    fn keep_first_failure(&self) -> Result<Option<PathBuf>> {
        let work = &self.request.work;
        let dir = work.phase("script");
        let entries = fs::read_dir(&dir).at("list", &dir)?;
        let names = entries.flatten().map(|entry| entry.file_name());
        let copy = work.first_failure();
        for name in names.filter(|name| name.to_string_lossy().ends_with(FIRST_FAILURE)) {
            if untrusted::copy(&dir, name, &copy)? {
                return Ok(Some(copy));
            }
        }
        Ok(None)
    }

    /// The host has no overlay, so a command or a script may have changed what was inspected.
    pub(super) fn inspect_again(&mut self, graph: &Graph, ledger: &Ledger<'_>) -> PhaseResult<()> {
        let was_used = (self.result.jobs.iter()).any(|job| job.phase > Phase::Inspect);
        if self.builder.layout.backend != Backend::Host || !was_used {
            return Ok(());
        }
        self.start("inspect again")?;
        if let Some(node) = graph
            .installable()
            .find(|node| !ledger.is_as_recorded(node))
        {
            let cause = format!("the prefix of {node} was changed after it had been built");
            return Err(self.stated(Phase::Inspect, Category::Install, &cause));
        }
        self.finish(true, "unchanged");
        Ok(())
    }
}

pub(super) fn last_line(job: &Job) -> Result<String> {
    let tail = diagnosis::tail(&job.log, 400)?;
    let last = tail.lines().rev().find(|line| !line.trim().is_empty());
    Ok(last.unwrap_or_default().trim().to_owned())
}

/// The last words of a command, which tell one of its failures from another.
fn said(job: &Job) -> Result<String> {
    let line = last_line(job)?;
    let is_the_command = line.starts_with("$ ");
    Ok(if is_the_command {
        String::new()
    } else {
        format!(": {line}")
    })
}
