//! Fetches the sources of one graph into the download volume, and copies them to the materials.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use super::materials::Materials;
use super::{Failure, Prover, Step, Verdict};
use crate::files::background::Cancellable;
use crate::files::{self, At, untrusted};
use crate::spack::install::fetch::{self, Purpose, Source};
use crate::spack::install::origins::{Examination, Finding};
use crate::spack::toolchain::externals::Tools;
use crate::spack::toolchain::layout::SOURCE_CACHE;
use crate::spack::toolchain::scopes;
use crate::spack::{Builder, WorkDir};
use crate::text;

const ACTIVITY: &str = "fetch";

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
        let activity = self.progress.start(ACTIVITY);
        let fetched = self.fetch_and_copy(builder, work, materials).await;
        let listed = fetched.iter().flat_map(BTreeMap::values);
        let mut packages: Vec<_> = listed.map(Source::release).collect();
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
        files::write(&work.spec_file(), &materials.plan.spec_file)?;
        let log = work.log(fetch::JOB);
        let listed = fetch::run(builder, work, ACTIVITY, Purpose::Prove).await?;
        let listed =
            listed.or_else(|found| Verdict::Failed(Failure::other(*found, &log)).stop())?;
        let mut gaps = listed.iter().filter_map(|it| Some((it, it.obstacle()?)));
        if let Some((first, mut cause)) = gaps.next() {
            cause.extend(gaps.map(|(other, _)| format!("\n  also lacking: {}", other.line())));
            return Verdict::Failed(Failure::gap(first, &cause, &log)).stop();
        }
        let volume = builder.layout.downloads.host_path();
        let mut sources = BTreeMap::new();
        for source in listed {
            let cached = format!("{SOURCE_CACHE}/{}", source.path);
            let Some(file) = untrusted::open(&volume, &cached)? else {
                let gap = Failure::gap(&source, "it was removed meanwhile", &log);
                return Verdict::Failed(gap).stop();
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
