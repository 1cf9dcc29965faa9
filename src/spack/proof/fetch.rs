//! Fetches the sources of one graph into the download volume, and copies them to the materials.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::materials::Materials;
use super::{Failure, Prover, Step, Verdict};
use crate::files::background::Cancellable;
use crate::files::{self, At, untrusted};
use crate::runner::End;
use crate::spack::install::origins::{Examination, Finding};
use crate::spack::toolchain::externals::Tools;
use crate::spack::toolchain::layout::SOURCE_CACHE;
use crate::spack::toolchain::scopes;
use crate::spack::{Builder, Phase, Role, WorkDir, scripts};
use crate::{diagnosis, text};

/// What `fetch.py` says of an archive, a resource, a patch or a snapshot of a repository.
#[derive(Deserialize, JsonSchema)]
pub struct Source {
    pub package: String,
    pub url: Option<String>,
    /// Its path in the source cache.
    path: String,
    /// Why it cannot be had.
    gap: Option<String>,
}

impl Prover<'_> {
    /// [`Self::fetch`], after a concretization, and with the warnings of the sources' examination.
    pub(super) async fn examine_and_fetch(
        &self,
        builder: &Builder,
        work: &WorkDir,
        materials: &Materials,
    ) -> Step<(BTreeMap<String, Source>, Vec<String>)> {
        let accept = |finding: Finding| {
            finding.or_else(|found| {
                let log = found.log.clone().unwrap_or(work.logs());
                Verdict::Failed(Failure::other(*found, &log)).stop()
            })
        };
        let scripts = scopes::write(&builder.layout, work, &Tools::default(), &[])?;
        let mut examination = Examination::of(builder, work, &scripts)?;
        let early = accept(examination.before_the_build().await?)?;
        let sources = self.fetch(builder, work, materials).await?;
        let late = examination.after_the_build().await?;
        Ok((sources, late.map_or(Ok(early), accept)?))
    }

    /// Fetches the sources, and returns them by their names among the materials.
    pub(super) async fn fetch(
        &self,
        builder: &Builder,
        work: &WorkDir,
        materials: &Materials,
    ) -> Step<BTreeMap<String, Source>> {
        let activity = self.progress.start("fetch");
        let fetched = self.fetch_and_copy(builder, work, materials).await;
        let listed = fetched.iter().flat_map(BTreeMap::values);
        let mut packages: Vec<_> = listed.map(|source| source.package.as_str()).collect();
        packages.sort_unstable();
        packages.dedup();
        activity.finish(fetched.is_ok(), text::plain(&packages.join(", ")));
        fetched
    }

    async fn fetch_and_copy(
        &self,
        builder: &Builder,
        work: &WorkDir,
        materials: &Materials,
    ) -> Step<BTreeMap<String, Source>> {
        let question = Question {
            job: "fetch",
            activity: "fetch",
            script: "fetch.py",
            argument: None,
            report: "sources.json",
        };
        let listed: Vec<Source> = question.ask(builder, work, materials).await?;
        let volume = builder.layout.downloads.host_path();
        let mut sources = BTreeMap::new();
        for source in listed {
            let cached = format!("{SOURCE_CACHE}/{}", source.path);
            let file = match source.gap {
                None => untrusted::open(&volume, &cached)?,
                Some(_) => None,
            };
            let Some(file) = file else {
                let cause = source.gap.as_deref().unwrap_or("it was removed meanwhile");
                let (url, log) = (source.url.as_deref(), work.log(question.job));
                return Verdict::Failed(Failure::gap(&source.package, url, cause, &log)).stop();
            };
            // A copy, since other builds can write to the volume. The build checks it once more.
            let name = Materials::download(&cached);
            let to = materials.dir.join(&name);
            let copy = self.background(&to, |to| {
                files::create_dir(to.parent().unwrap_or(to))?;
                let mut copy = File::create(to).at("write", to)?;
                Ok(io::copy(&mut Cancellable(file), &mut copy).at("write", to)?)
            });
            copy.await?;
            sources.insert(name, source);
        }
        Ok(sources)
    }
}

/// A script that is given the materials' spec file, and answers with a report.
pub(super) struct Question {
    pub job: &'static str,
    pub activity: &'static str,
    pub script: &'static str,
    pub argument: Option<String>,
    pub report: &'static str,
}

impl Question {
    /// Runs it. A job that leaves no answer fails the proof.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        builder: &Builder,
        work: &WorkDir,
        materials: &Materials,
    ) -> Step<T> {
        let scripts = scopes::write(&builder.layout, work, &Tools::default(), &[])?;
        files::write(&work.spec_file(), &materials.plan.spec_file)?;
        work.clear(self.job)?;
        let mut job = builder.job(Role::Concretize, self.job, work)?;
        job.activity = self.activity.into();
        job.mounts.push(work.spec());
        let spec_file = builder.layout.seen(&work.spec()).display().to_string();
        job.argv = scripts.spack_python(self.script, [spec_file]);
        job.argv.extend(self.argument.clone());
        let end = builder.run_once(&job).await?.end;
        let answer = scripts::report(&work.phase(self.job), self.report, Phase::Concretize);
        if let (End::Exited(0), Ok(Some(answer))) = (end, answer) {
            return Ok(answer);
        }
        let diagnosis = diagnosis::diagnose(std::slice::from_ref(&job.log))?;
        Verdict::Failed(Failure::other(diagnosis, &job.log)).stop()
    }
}
