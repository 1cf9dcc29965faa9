//! Fetches the sources of one graph into the download volume, and copies them to the materials.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use serde::Deserialize;

use super::materials::Materials;
use super::{Failure, Prover, Step, Verdict};
use crate::files::{self, At, untrusted};
use crate::runner::{Backend, End};
use crate::spack::install::downloads::SOURCE_CACHE;
use crate::spack::install::origins::{Finding, Origins, Place};
use crate::spack::scripts::Scripts;
use crate::spack::toolchain::externals::Tools;
use crate::spack::{Builder, Role, WorkDir};
use crate::{diagnosis, text};

const REPORT_LIMIT: u64 = 16 << 20;

/// What `fetch.py` says of an archive, a resource, a patch or a snapshot of a repository.
#[derive(Deserialize)]
pub struct Source {
    pub package: String,
    pub url: Option<String>,
    /// In the source cache.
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
        materials: &Materials<'_>,
    ) -> Step<(BTreeMap<String, Source>, Vec<String>)> {
        let accept = |finding: Finding| {
            finding.or_else(|found| {
                let log = found.log.clone().unwrap_or(work.logs());
                Verdict::Failed(Failure::other(*found, &log)).stop()
            })
        };
        let scripts = &Scripts::write(&builder.layout, work, &Tools::default(), None)?;
        let place = Place {
            builder,
            work,
            scripts,
        };
        let mut origins = Origins::listed_in(work)?;
        let early = accept(origins.examine(place).await?)?;
        let sources = self.fetch(builder, work, materials).await?;
        let late = origins.examine_late(place).await?;
        Ok((sources, late.map_or(Ok(early), accept)?))
    }

    /// Returns the sources by their names among the materials.
    pub(super) async fn fetch(
        &self,
        builder: &Builder,
        work: &WorkDir,
        materials: &Materials<'_>,
    ) -> Step<BTreeMap<String, Source>> {
        let activity = self.progress.start("fetch");
        let fetched = fetch(builder, work, materials).await;
        let listed = fetched.iter().flat_map(BTreeMap::values);
        let mut packages: Vec<_> = listed.map(|source| source.package.as_str()).collect();
        packages.sort_unstable();
        packages.dedup();
        activity.finish(fetched.is_ok(), text::plain(&packages.join(", ")));
        fetched
    }
}

async fn fetch(
    builder: &Builder,
    work: &WorkDir,
    materials: &Materials<'_>,
) -> Step<BTreeMap<String, Source>> {
    let layout = &builder.layout;
    let scripts = Scripts::write(layout, work, &Tools::default(), None)?;
    files::write(&work.spec_file(), &materials.plan.spec_file)?;
    work.clear("fetch")?;
    let mut job = builder.job(Role::Concretize, "fetch", work)?;
    job.mounts.push(work.spec());
    let spec_file = layout.seen(&work.spec()).display().to_string();
    job.argv = scripts.spack_python("fetch.py", [spec_file]);
    let end = builder.run_once(&job).await?.end;

    let report = untrusted::read(&work.phase("fetch"), "sources.json", REPORT_LIMIT)?;
    let report = report.and_then(|json| serde_json::from_slice::<Vec<Source>>(&json).ok());
    let (End::Exited(0), Some(listed)) = (end, report) else {
        let diagnosis = diagnosis::diagnose(std::slice::from_ref(&job.log))?;
        return Verdict::Failed(Failure::other(diagnosis, &job.log)).stop();
    };
    let volume = layout.downloads.path_in(Backend::Host);
    let mut sources = BTreeMap::new();
    for source in listed {
        let cached = format!("{SOURCE_CACHE}/{}", source.path);
        let file = match source.gap {
            None => untrusted::open(&volume, &cached)?,
            Some(_) => None,
        };
        let Some(mut file) = file else {
            let cause = source.gap.as_deref().unwrap_or("it was removed meanwhile");
            return Verdict::Failed(Failure::gap(&source, cause, &job.log)).stop();
        };
        // A copy, since other builds can write to the volume. The build checks it once more.
        let name = Materials::download(&cached);
        let to = materials.dir.join(&name);
        files::create_dir(to.parent().unwrap_or(&to))?;
        let copied = File::create(&to).and_then(|mut copy| io::copy(&mut file, &mut copy));
        copied.at("write", &to)?;
        sources.insert(name, source);
    }
    Ok(sources)
}
