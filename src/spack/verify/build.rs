//! The build: installs the stale nodes of the spec file, or adopts the job that is doing so.

use std::path::PathBuf;

use serde_json::json;

use super::{Halt, PhaseResult, Run, remove_jobs};
use crate::diagnosis::{Category, diagnose_packages};
use crate::files::{self, Digest, untrusted};
use crate::runner::{Access, Job, Network};
use crate::spack::concretize::graph::{Graph, Node};
use crate::spack::install::inputs::Inputs;
use crate::spack::install::ledger::Ledger;
use crate::spack::{Error, FailedBuild, Phase, Result, Role};

impl Run<'_> {
    pub(super) async fn build(
        &mut self,
        graph: &Graph,
        inputs: &Inputs,
        ledger: &Ledger<'_>,
    ) -> PhaseResult<()> {
        self.start("build")?;
        let mut origins = self.examine_sources(graph, ledger).await?;
        let detail = if ledger.stale().next().is_some() {
            let installed = self.install(graph, inputs, ledger).await;
            // A wrong source is the cause of whatever else went wrong.
            if !matches!(installed, Err(Halt::Fault(_))) {
                self.examine_late_sources(&mut origins).await?;
            }
            installed?;
            format!("built {}", summary(&self.result.built))
        } else {
            "already built from the same inputs".into()
        };
        let cached = graph
            .installable()
            .filter(|node| ledger.is_from_binary_cache(node));
        self.result.from_binary_cache = cached.map(Node::to_string).collect();
        self.finish(true, &detail);
        Ok(())
    }

    /// Keeps the dependencies of a build that ended unseen, as by a kill, and cannot be adopted.
    pub(super) async fn salvage(
        &self,
        graph: &Graph,
        inputs: &Inputs,
        ledger: &mut Ledger<'_>,
    ) -> Result<()> {
        if !ledger.leftovers()?.is_empty() && !self.can_adopt(graph, inputs, ledger).await? {
            remove_jobs(self.builder, &self.request.work).await?;
            ledger.take_over_leftovers()?;
        }
        Ok(())
    }

    async fn can_adopt(&self, graph: &Graph, inputs: &Inputs, ledger: &Ledger<'_>) -> Result<bool> {
        let job = self.build_job(graph, inputs, ledger)?;
        Ok(ledger.is_claimed_by(self.claim(graph, inputs))
            && self.builder.runner.can_adopt(&job).await?)
    }

    /// The build's name on the records. The stamps keep one that read an undone edit from adoption.
    fn claim(&self, graph: &Graph, inputs: &Inputs) -> Digest {
        let name = self.request.work.job_name("build");
        let identity = Digest::of([self.builder.runner.owner(), &name]);
        Digest::of([
            identity,
            inputs.of(graph.root()),
            inputs.stamps_of(graph.root()),
        ])
    }

    async fn install(
        &mut self,
        graph: &Graph,
        inputs: &Inputs,
        ledger: &Ledger<'_>,
    ) -> PhaseResult<()> {
        let job = self.build_job(graph, inputs, ledger)?;
        let dependencies = ledger.stale_dependencies();
        // None of them could be kept, and the verification is repeated in any case.
        if let Some(path) = inputs.changed_for(&dependencies)? {
            let cause = format!("{} changed before the build", path.display());
            return Err(self.stated(Phase::Build, Category::Unknown, &cause));
        }
        let watch = inputs.watch(&dependencies);
        if self.can_adopt(graph, inputs, ledger).await? {
            let note = "adopting the build that an earlier run started";
            self.builder.progress.note(note);
        } else {
            self.prepare_build(ledger, self.claim(graph, inputs))
                .await?;
        }
        let status = self.run(Phase::Build, &job).await;

        // Dependencies can take hours, so they are kept whatever became of the rest. After a
        // fault of the runner the job may still be going, and its claims must stand.
        let edits = watch.finish();
        let finished = ledger.finished()?;
        if !matches!(status, Err(Halt::Fault(Error::Runner(_)))) {
            ledger.record_dependencies(&edits)?;
        }
        let built = finished
            .iter()
            .filter(|node| !ledger.is_from_binary_cache(node));
        self.result.built = built.map(ToString::to_string).collect();

        if matches!(status, Ok(1..) | Err(Halt::Failed(_))) {
            let state = self.request.work.phase("build");
            FailedBuild::save(self.builder, self.request.spec, &state, &job)?;
        }
        if status? != 0 {
            let own = self.keep_failure_logs(ledger)?;
            let diagnosis = diagnose_packages(&own, &[job.log]);
            return Err(Self::failed(Phase::Build, diagnosis));
        }
        if let Some(node) = ledger.settle()? {
            let cause = format!("Spack reported success, but did not install {node}");
            return Err(self.stated(Phase::Build, Category::Install, &cause));
        }
        Ok(())
    }

    fn build_job(&self, graph: &Graph, inputs: &Inputs, ledger: &Ledger<'_>) -> Result<Job> {
        let layout = &self.builder.layout;
        let mut job = self.job_on_spec(Role::Build, Phase::Build, graph, ledger)?;
        job.inputs = Some(inputs.of(graph.root()));
        job.argv = self
            .scripts
            .spack_python("build.py", [self.scripts.path("build.json")]);
        if layout.is_sealed {
            let store = layout.seen(&layout.store).display().to_string();
            let check = [
                "python3".into(),
                "-I".into(),
                self.scripts.path("isolation.py"),
                store,
            ];
            job.argv.splice(..0, check);
        }
        // Spack writes into a source that it builds in place.
        for dev_path in graph
            .nodes()
            .iter()
            .filter_map(|node| node.dev_path.as_ref())
        {
            let source = layout.built_from(dev_path);
            for mount in job
                .mounts
                .iter_mut()
                .filter(|mount| Some(&**mount) == source)
            {
                mount.access = Access::Overlay;
            }
        }
        Ok(job)
    }

    async fn prepare_build(&self, ledger: &Ledger<'_>, claim: Digest) -> Result<()> {
        let (layout, work) = (&self.builder.layout, &self.request.work);
        remove_jobs(self.builder, work).await?;
        FailedBuild::forget(&layout.project.cache, &work.phase("build"))?;
        work.clear("build")?;
        work.link_stages(layout)?;
        ledger.claim(claim)?;
        let sources = ledger.stale().filter_map(|node| node.dev_path.as_ref());
        for source in sources.filter_map(|path| layout.built_from(path)) {
            layout.refresh_build_dir(source)?;
        }
        let rebuild: Vec<_> = ledger.stale().map(|node| &node.hash).collect();
        let from_source = ledger.stale().filter(|node| node.needs_source_build);
        let local_source = layout.build_dir(&layout.source);
        let request = json!({
            "rebuild": rebuild,
            "from_source": from_source.map(|node| &node.hash).collect::<Vec<_>>(),
            "local_source": self.request.build_local_source.then_some(local_source),
            "jobs": self.request.jobs,
            "test": self.request.extras.test,
            "may_download": layout.project.network != Network::None,
        });
        self.scripts.request("build.json", &request)?;
        Ok(())
    }

    /// Copies the failed nodes' logs beside the others, and returns those that show a cause.
    fn keep_failure_logs(&self, ledger: &Ledger<'_>) -> files::Result<Vec<(String, PathBuf)>> {
        let work = &self.request.work;
        let mut telling = Vec::new();
        for node in ledger.stale() {
            for kind in ["build", "test", "configure"] {
                let left = format!("failure/{}/{kind}.log", node.name);
                let copy = work.log(&format!("{}-{kind}", node.name));
                // A configure log is full of probes that are meant to fail.
                if untrusted::copy(&work.phase("build"), left, &copy)? && kind != "configure" {
                    telling.push((node.name.clone(), copy));
                }
            }
        }
        Ok(telling)
    }
}

/// The root, which is last, and how many others.
fn summary(built: &[String]) -> String {
    match built {
        [] => "nothing".into(),
        [root] => root.clone(),
        [dependency, root] => format!("{root} and {dependency}"),
        [dependencies @ .., root] => format!("{root} and {} dependencies", dependencies.len()),
    }
}
