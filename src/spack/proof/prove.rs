//! Makes a proof: concretize, fetch, build offline, and write down what happened.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::failure::shown;
use super::materials::{self, Materials, Plan};
use super::offline::Build;
use super::resource::{self, Kind, Resource};
use super::statement::{Run, Statement};
use super::{
    BUNDLE, Error, Failure, IMAGE, INPUTS, LOG, PROOF, Prover, Result, Step, TOOLCHAIN, Verdict,
    default_name, files_in, log_of, variation,
};
use crate::files::{self, At, Digest, Staged, archive, tree};
use crate::hardware::Bytes;
use crate::runner::{Image, ImageId, Toolchain};
use crate::spack::concretize::Report;
use crate::spack::install::fetch::Source;
use crate::spack::phase::request::Target;
use crate::spack::{Builder, Extras, Project, Request, Spec, WorkDir, preview};
use crate::text::copy_redacted;

/// What to prove, and where the proof goes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub spec: Spec,
    pub toolchain: Toolchain,
    /// Build the project's source directory, not a download.
    pub local_source: bool,
    pub twice: bool,
    pub out: PathBuf,
    pub bundle: Option<PathBuf>,
}

impl Prover<'_> {
    /// Makes a proof. Unless it is [`Verdict::Proven`], only the run's directory is written.
    pub async fn prove(&self, project: &Project, order: &Order) -> Result<Verdict> {
        self.tidily(Box::pin(self.make(project, order))).await
    }

    async fn make(&self, project: &Project, order: &Order) -> Step<Verdict> {
        let (spec, toolchain) = (&order.spec, order.toolchain);
        let image = self.runner.image(Image::Builder(toolchain)).await?;
        let builder = self.open(project, toolchain, &image).await?;
        let (began, started_on) = (SystemTime::now(), Timestamp::now());
        let (plan, work) = self.concretize(&builder, order).await?;
        let materials = Materials::new(self.scratch().join(INPUTS), plan);
        let materials = &materials.map_err(Error::Unusable)?;
        let graph = &materials.graph;
        let is_seen = |it: &&PathBuf| {
            builder
                .layout
                .trees
                .iter()
                .any(|tree| it.starts_with(&tree.target))
        };
        let mut externals = graph.nodes().iter().flat_map(|it| &it.external_prefix);
        if let Some(prefix) = externals.find(is_seen) {
            let (path, reason) = (prefix.clone(), "it is an external in a mounted tree");
            return Err(Error::Foreign { path, reason }.into());
        }
        let (sources, mut warnings) = self.examine_and_fetch(&builder, &work, materials).await?;
        let checkouts = project.clone();
        let gather = self.background(materials, move |materials| {
            if let Some(path) = materials.gather(&checkouts)?.changed_since(began) {
                return Err(Error::InputChanged(path.to_owned()));
            }
            let size = Bytes(tree::size(&materials.dir));
            Ok((materials.describe()?, size.to_string()))
        });
        let gather = async { Ok(gather.await?) };
        let inputs = self.doing("copy and digest the inputs", gather).await?;

        let build = Build {
            spec,
            toolchain,
            image: &image,
            materials,
        };
        let first = self.build_offline(&build, "first").await?;
        warnings.extend(first.warnings.iter().cloned());
        let (mut logs, mut varying) = (vec![first.log.clone()], None);
        if order.twice {
            self.progress.note("building again, in another empty store");
            let second = self.build_offline(&build, "second").await?;
            varying = Some(variation::between(&first, &second));
            logs.push(second.log);
        }
        let now = self.background(materials, Materials::describe).await?;
        if let Some(changed) = resource::compare(&inputs, &now).pop() {
            return Err(Error::InputChanged(changed.name.into()).into());
        }

        let log = self.scratch().join(LOG);
        files::write_with(&log, |out| {
            (logs.iter()).try_for_each(|part| copy_redacted(File::open(part)?, out))
        })?;
        let run = Run {
            invocation_id: uuid::Uuid::new_v4().to_string(),
            started_on,
            finished_on: Timestamp::now(),
            isolation: first.isolation.clone(),
            varying: varying.clone(),
        };
        let inputs = with_origins(inputs, &sources, project, &image);
        let log = Resource::new(Kind::Log, LOG, &Digest::of_file(&log)?);
        let statement = Statement::new(&build, inputs, first.installed, log, run);
        statement.write(&self.scratch().join(PROOF))?;
        // Before the bundle, which may fill the disk after hours of building.
        self.publish(order)?;
        if let Some(bundle) = &order.bundle {
            self.bundle(bundle, &image, toolchain).await?;
        }
        Ok(Verdict::Proven {
            facts: statement.facts(graph, first.isolation, first.checks),
            proof: order.out.clone(),
            log: log_of(&order.out),
            bundle: order.bundle.clone(),
            differences: varying,
            warnings,
        })
    }

    /// Puts the proof and its log in place. Earlier ones are replaced together or not at all.
    fn publish(&self, order: &Order) -> files::Result<()> {
        let parts = [PROOF, LOG].map(|name| self.scratch().join(name));
        let names = |proof: &Path| [proof.to_owned(), log_of(proof)];
        let staged = (parts.iter().zip(names(&order.out))).map(|(part, to)| staged_copy(part, &to));
        let staged = staged.collect::<files::Result<Vec<_>>>();
        let published = staged.and_then(|all| all.into_iter().try_for_each(Staged::commit));
        if published.is_err() {
            let kept = self
                .dir
                .join(default_name(order.spec.name(), order.toolchain));
            let mut moves = parts.iter().zip(names(&kept));
            if moves.all(|(part, to)| std::fs::rename(part, to).is_ok()) {
                let note = format!("the proof is kept as {}, beside its log", kept.display());
                self.progress.note(note);
            }
        }
        published
    }

    async fn concretize(&self, builder: &Builder, order: &Order) -> Step<(Plan, WorkDir)> {
        let project = &builder.layout.project;
        let spec = &order.spec;
        let recipe = project.repository.recipe(spec.name());
        let request = Request {
            recipe: &recipe,
            dirs: &Vec::from_iter(recipe.parent().map(Path::to_owned)),
            build_local_source: order.local_source,
            // The spec file pins the processor, and other hosts are to build it again.
            extras: Extras {
                target: Target::Generic,
                ..Extras::default()
            },
            ..self.request(spec, order.toolchain.name())
        };
        if let Some(failure) = preview(builder, &request).await?.failure {
            return Verdict::Failed(Failure::other(failure.diagnosis, &request.transcript)).stop();
        }
        let work = request.work;
        let spec_file = std::fs::read_to_string(work.spec_file()).at("read", work.spec_file())?;
        let nodes = Report::read(&work)?.unwrap_or_default().nodes;
        Ok((Plan::new(project, spec_file, nodes), work))
    }

    async fn bundle(&self, to: &Path, image: &ImageId, toolchain: Toolchain) -> Step<()> {
        let scratch = self.scratch();
        self.runner.save_image(image, &scratch.join(IMAGE)).await?;
        let (to, definition) = (to.to_owned(), toolchain.export());
        if let Some(text) = &definition {
            files::write(&scratch.join(TOOLCHAIN), text)?;
        }
        let write = self.background(&scratch, move |scratch| {
            let inputs = files_in(&scratch.join(INPUTS))?.into_iter();
            let names = [PROOF.to_owned(), LOG.to_owned()].into_iter();
            let names = names.chain(inputs.map(|name| format!("{INPUTS}/{name}")));
            let names = names.chain(definition.map(|_| TOOLCHAIN.to_owned()));
            let names = names.chain([IMAGE.to_owned()]);
            let parts: Vec<_> = names
                .map(|name| (name.clone(), scratch.join(name)))
                .collect();
            archive::write(&to, BUNDLE, &parts)?;
            Ok(((), Bytes(tree::size(&to)).to_string()))
        });
        self.doing("bundle", async { Ok(write.await?) }).await
    }
}

/// Adds where each source came from, the image, and the commits of the checkouts that were used.
fn with_origins(
    mut inputs: Vec<Resource>,
    sources: &BTreeMap<String, Source>,
    project: &Project,
    image: &ImageId,
) -> Vec<Resource> {
    for input in &mut inputs {
        if let Some(source) = sources.get(&input.name) {
            input.uri = Some(shown(&source.url));
            input.annotations.package = Some(shown(&source.release()));
        }
    }
    for (name, checkout) in materials::checkouts(project) {
        let is_used = (inputs.iter()).any(|input| Path::new(&input.name).starts_with(name));
        let commit = checkout.commit.filter(|_| is_used);
        let name = format!("{name}@HEAD");
        inputs.extend(commit.map(|commit| Resource::new(Kind::Commit, &name, &commit)));
    }
    inputs.push(Resource::new(Kind::Image, "image", image));
    inputs
}

fn staged_copy(file: &Path, to: &Path) -> files::Result<Staged> {
    Staged::write(to, |out| io::copy(&mut File::open(file)?, out).map(drop))
}
