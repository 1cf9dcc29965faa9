//! Checks a proof or a bundle: every digest first, and then the same build again.

use std::path::Path;

use super::materials::Materials;
use super::offline::Build;
use super::resource::{self, Kind, Resource};
use super::statement::Statement;
use super::{
    BUNDLE, Error, Failure, IMAGE, INPUTS, LOG, PROOF, Prover, Result, Step, TOOLCHAIN, Verdict,
    log_of, variation,
};
use crate::diagnosis::diagnose;
use crate::files::archive::{self, Difference};
use crate::files::{self, Digest, untrusted};
use crate::runner::{End, ImageId};
use crate::spack::toolchain::externals::Tools;
use crate::spack::toolchain::scopes;
use crate::spack::{Builder, Phase, Project, Role, WorkDir, scripts};

const COMPARISON: &str = "compare the spec with its spec file";

/// The kinds of materials that need no fetch, and all kinds.
const CODE: [Kind; 4] = [Kind::SpecFile, Kind::Recipe, Kind::Checkout, Kind::Spack];
const ALL: [Kind; 5] = [CODE[0], CODE[1], CODE[2], CODE[3], Kind::Source];

const LARGEST_TOOLCHAIN: u64 = 1 << 20;

/// Names the first build of a check, whose caches the comparison of specs warms.
const CHECK: &str = "check";

impl Prover<'_> {
    /// Checks a proof against this host's checkouts, downloads and images.
    pub async fn check(
        &self,
        project: &Project,
        proof: &Statement,
        file: &Path,
    ) -> Result<Verdict> {
        self.tidily(Box::pin(self.check_here(project, proof, file)))
            .await
    }

    /// Checks a bundle against nothing but itself.
    pub async fn check_bundle(&self, file: &Path) -> Result<Verdict> {
        self.tidily(Box::pin(self.check_unpacked(file))).await
    }

    async fn check_here(&self, project: &Project, proof: &Statement, file: &Path) -> Step<Verdict> {
        let name = file.display().to_string();
        let (materials, id) = self.contents(proof, &name)?;
        let log = log_of(file);
        self.doing("check the digests", async {
            let project = project.clone();
            (self.background(&materials, move |it| it.gather(&project))).await?;
            let mut wrong = self.differences(proof, &CODE, &materials).await?;
            if log.is_file() {
                wrong.extend(log_difference(proof, &log, &log.display().to_string())?);
            }
            unaltered(wrong).map(|()| ((), "recipes and Spack".into()))
        })
        .await?;
        if !log.is_file() {
            let absent = format!(
                "there is no {}, so its digest is not checked",
                log.display()
            );
            self.progress.warn(absent);
        }
        let image = self.runner.find_image(id).await?;
        let image = image.ok_or_else(|| Error::NoImage(id.short()))?;
        // An earlier bundle may have left it.
        self.admit(id).await?;

        let builder = self.open(project, proof.toolchain(), &image).await?;
        let work = WorkDir::new(self.dir, proof.toolchain().name());
        self.fetch(&builder, &work, &materials).await?;
        unaltered(self.differences(proof, &ALL, &materials).await?)?;
        self.rebuild(proof, &name, &materials, &image).await
    }

    async fn check_unpacked(&self, file: &Path) -> Step<Verdict> {
        let scratch = self.scratch();
        self.doing("unpack", async {
            let file = file.to_owned();
            let unpack =
                self.background(&scratch, move |to| Ok(archive::unpack(&file, BUNDLE, to)?));
            unaltered(unpack.await?).map(|()| ((), String::new()))
        })
        .await?;
        // The builds' caches are made in this directory too, and must start empty.
        for name in super::files_in(&scratch)? {
            if ![PROOF, LOG, IMAGE, TOOLCHAIN].contains(&name.as_str()) && !is_input(&name) {
                return altered(&name, "it is no part of a bundle".into());
            }
        }
        for part in [PROOF, LOG, IMAGE] {
            if untrusted::open(&scratch, part)?.is_none() {
                return altered(part, "it is missing from the bundle".into());
            }
        }
        let proof = &Statement::read(&scratch.join(PROOF))?.or_else(|why| altered(PROOF, why))?;
        if let Some(json) = untrusted::read(&scratch, TOOLCHAIN, LARGEST_TOOLCHAIN)? {
            (proof.toolchain().import(&json)).or_else(|why| altered(TOOLCHAIN, why))?;
        }
        let (materials, id) = self.contents(proof, PROOF)?;
        self.doing("check the digests", async {
            let mut wrong = self.differences(proof, &ALL, &materials).await?;
            for difference in &mut wrong {
                difference.name = format!("{INPUTS}/{}", difference.name);
            }
            wrong.extend(log_difference(proof, &scratch.join(LOG), LOG)?);
            unaltered(wrong).map(|()| ((), "sources, recipes and Spack".into()))
        })
        .await?;

        self.admit(id).await?;
        let image = match self.runner.find_image(id).await? {
            Some(image) => image,
            None => self.runner.load_image(id, &scratch.join(IMAGE)).await?,
        };
        self.rebuild(proof, PROOF, &materials, &image).await
    }

    async fn admit(&self, image: Digest) -> Step<()> {
        if self.runner.may_run(image).await? {
            Ok(())
        } else {
            Err(Error::ImageAsRoot.into())
        }
    }

    /// The materials and the image of a proof that agrees with itself.
    fn contents(&self, proof: &Statement, name: &str) -> Step<(Materials, Digest)> {
        if !proof.toolchain().is_defined() {
            return Err(Error::NoToolchain(proof.toolchain()).into());
        }
        let materials = Materials::new(self.scratch().join(INPUTS), proof.plan().clone());
        let materials = materials.or_else(|why| altered(name, why))?;
        if let Some(contradiction) = proof.contradiction(&materials.graph) {
            return altered(name, contradiction);
        }
        let digest = |kind| proof.resources(&[kind]).first().and_then(Resource::sha256);
        if digest(Kind::SpecFile) != Some(Digest::of_bytes(&proof.plan().spec_file)) {
            return altered(name, "its spec file does not have its digest".into());
        }
        match digest(Kind::Image) {
            Some(image) => Ok((materials, image)),
            None => altered(name, "it names no image".into()),
        }
    }

    /// How the materials differ from the proof's inputs of these kinds.
    async fn differences(
        &self,
        proof: &Statement,
        kinds: &[Kind],
        materials: &Materials,
    ) -> Result<Vec<Difference>> {
        let found = self.background(materials, Materials::describe).await?;
        Ok(resource::compare(&proof.resources(kinds), &found))
    }

    async fn rebuild(
        &self,
        proof: &Statement,
        name: &str,
        materials: &Materials,
        image: &ImageId,
    ) -> Step<Verdict> {
        let build = Build {
            spec: proof.spec(),
            toolchain: proof.toolchain(),
            image,
            materials,
        };
        if !self.satisfies_its_spec(&build).await? {
            let reason = format!("its spec file is no solution of {}", build.spec);
            return altered(name, reason);
        }
        let again = self.build_offline(&build, CHECK).await?;
        let mut differences = resource::compare(&proof.subject, &again.installed);
        let is_claimed = |found: &Difference| has(proof.varying(), found);
        let mut unconfirmed = Vec::new();
        // Anyone can write that a file varies, so it counts only if it is seen to.
        if differences.iter().any(is_claimed) {
            let note = "the proof says that some files vary; building again to see that they do";
            self.progress.note(note);
            let second = self.build_offline(&build, "check-again").await?;
            unconfirmed = variation::between(&again, &second);
            unconfirmed.retain(|varies| is_claimed(varies) && has(&differences, varies));
            differences.retain(|found| !has(&unconfirmed, found));
            for found in differences.iter_mut().filter(|found| is_claimed(found)) {
                found.reason +=
                    "; the proof says that it varies, and in two builds here it did not";
            }
        }
        let facts = proof.facts(&materials.graph, again.isolation, again.checks);
        Ok(if differences.is_empty() {
            Verdict::Confirmed { facts, unconfirmed }
        } else {
            Verdict::NotReproduced { facts, differences }
        })
    }

    /// Asks Spack whether the spec file satisfies the spec.
    async fn satisfies_its_spec(&self, build: &Build<'_>) -> Step<bool> {
        let builder = self.sealed(build, CHECK).await?;
        let work = WorkDir::new(self.dir, &format!("{}-spec", build.toolchain));
        let activity = self.progress.start(COMPARISON);
        let answer = compare(&builder, &work, build).await;
        activity.finish(matches!(answer, Ok(true)), "");
        answer
    }
}

/// Runs `satisfies.py`. A job that leaves no answer fails the proof.
async fn compare(builder: &Builder, work: &WorkDir, build: &Build<'_>) -> Step<bool> {
    const JOB: &str = "compare";
    let scripts = scopes::write(&builder.layout, work, &Tools::default(), &[])?;
    files::write(&work.spec_file(), &build.materials.plan.spec_file)?;
    work.clear(JOB)?;
    let mut job = builder.job(Role::Concretize, JOB, work)?;
    job.activity = COMPARISON.into();
    job.mounts.push(work.spec());
    let spec_file = builder.layout.seen(&work.spec()).display().to_string();
    job.argv = scripts.spack_python("satisfies.py", [spec_file, build.spec.to_string()]);
    let end = builder.run_once(&job).await?.end;
    let answer = scripts::report(&work.phase(JOB), "satisfies.json", Phase::Concretize);
    if let (End::Exited(0), Ok(Some(answer))) = (end, answer) {
        return Ok(answer);
    }
    let diagnosis = diagnose(std::slice::from_ref(&job.log))?;
    Verdict::Failed(Failure::other(diagnosis, &job.log)).stop()
}

fn has(differences: &[Difference], file: &Difference) -> bool {
    differences.iter().any(|it| it.name == file.name)
}

fn is_input(name: &str) -> bool {
    name.split_once('/').is_some_and(|(top, _)| top == INPUTS)
}

fn log_difference(proof: &Statement, log: &Path, name: &str) -> Result<Option<Difference>> {
    let found = [Resource::new(Kind::Log, LOG, &Digest::of_file(log)?)];
    let wrong = resource::compare(&proof.resources(&[Kind::Log]), &found).pop();
    Ok(wrong.map(|wrong| Difference::new(name, wrong.reason)))
}

fn unaltered(differences: Vec<Difference>) -> Step<()> {
    if differences.is_empty() {
        return Ok(());
    }
    Verdict::Altered { differences }.stop()
}

fn altered<T>(name: &str, reason: String) -> Step<T> {
    let differences = vec![Difference::new(name, reason)];
    Verdict::Altered { differences }.stop()
}
