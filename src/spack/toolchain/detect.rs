//! Has Spack find the compilers and build tools of an image, or of the host.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::builder::Builder;
use super::externals::{Externals, Tool, Tools};
use super::layout::Role;
use super::scopes;
use super::work_dir::WorkDir;
use crate::files::{self, At, Digest, LockMode};
use crate::runner::End;
use crate::spack::{Error, Phase, Result, Spec, scripts};

const JOB: &str = "detect";
const ACTIVITY: &str = "find the compilers";

/// What `detect.py` is to look for.
#[derive(Serialize, JsonSchema)]
pub struct Request {
    packages: Vec<&'static str>,
    /// For those that their recipes may not detect, a command that prints the version.
    commands: BTreeMap<&'static str, &'static str>,
}

/// Asks Spack, once for each image. The `goals` are left out, so that their recipes get built.
pub async fn tools(builder: &Builder, goals: &[&str], work: &WorkDir) -> Result<Tools> {
    let toolchain = builder.layout.toolchain;
    let wanted = || Tool::all().filter(|it| !goals.contains(&it.package));
    let mut packages: Vec<_> = wanted().map(|it| it.package).collect();
    packages.extend(toolchain.packages());

    let image = builder.image.to_string();
    let key = Digest::of(packages.iter().chain([&image.as_str()]));
    let saved = builder.layout.metadata.tools(key);
    // Of cells that start together, one asks and the others wait for its answer.
    let lock = saved.with_extension("lock");
    let _lock = builder.lock(&lock, LockMode::Exclusive, || ()).await?;
    // Unlike an image, the host changes.
    if let (true, Ok(Some(tools))) = (
        builder.layout.backend.uses_images(),
        files::load::<Tools>(&saved),
    ) {
        tracing::debug!(%toolchain, file = %saved.display(), "reusing the image's externals");
        return tools.check(toolchain).map(|()| tools);
    }

    tracing::debug!(%toolchain, ?packages, "detecting externals");
    let activity = builder.progress.start(ACTIVITY);
    let commands = (wanted().filter_map(|it| Some((it.package, it.version_command?)))).collect();
    let tools = ask_spack(builder, &Request { packages, commands }, work).await;
    activity.finish(tools.is_ok(), "");
    let tools = tools?;
    tools.check(toolchain)?;
    files::save(&saved, &tools)?;
    Ok(tools)
}

/// Fails if a spec names a version of the compiler that the image lacks, which no edit can mend.
pub async fn check_compiler(builder: &Builder, spec: &Spec) -> Result<()> {
    // A site may declare versions that are not detected.
    if !spec.has_compiler_version() || builder.layout.project.site.is_some() {
        return Ok(());
    }
    let dir = &builder.layout.project.state_dir;
    let scratch = tempfile::tempdir_in(dir).at("create a directory in", dir)?;
    let work = WorkDir::new(scratch.path(), builder.layout.toolchain.name());
    let found = tools(builder, &[spec.name()], &work).await;
    builder.remove_jobs(&work).await?;
    Ok(found?.allow(spec, builder.layout.toolchain)?)
}

async fn ask_spack(builder: &Builder, request: &Request, work: &WorkDir) -> Result<Tools> {
    let scripts = scopes::write(&builder.layout, work, &Tools::default(), &[])?;
    let mut job = builder.job(Role::Concretize, JOB, work)?;
    // The answer is kept for the image, whatever is mounted over it.
    (job.mounts).retain(|it| !builder.layout.trees.contains(it));
    work.clear(JOB)?;
    job.argv = scripts.spack_python("detect.py", [scripts.request("detect.json", request)?]);
    job.activity = ACTIVITY.into();
    let end = builder.run_once(&job).await?.end;
    let found = scripts::report::<Externals>(&work.phase(JOB), "tools.json", Phase::Concretize);
    if let (End::Exited(0), Ok(Some(externals))) = (end, found) {
        return Ok(externals.into());
    }
    Err(Error::unusable(&job.log))
}
