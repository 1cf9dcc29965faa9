//! Has Spack find the compilers and build tools of an image, or of the host.

use schemars::JsonSchema;
use serde::Serialize;

use super::builder::Builder;
use super::externals::Tools;
use super::layout::Role;
use super::scopes;
use super::work_dir::WorkDir;
use crate::files::{self, Digest, LockMode};
use crate::runner::End;
use crate::spack::{Error, Phase, Result, scripts};

const JOB: &str = "detect";
const ACTIVITY: &str = "find the compilers";

/// The build tools that are taken as they are, which spares most recipes an hour of building.
const BUILD_TOOLS: [&str; 11] = [
    "autoconf", "automake", "cmake", "gmake", "libtool", "m4", "meson", "ninja", "perl", "pkgconf",
    "python",
];

/// What `detect.py` is to look for.
#[derive(Serialize, JsonSchema)]
pub struct Request {
    packages: Vec<&'static str>,
}

/// Asks Spack, once for each image. The `goal` is left out, so that its recipe gets built.
pub async fn tools(builder: &Builder, goal: &str, work: &WorkDir) -> Result<Tools> {
    let toolchain = builder.layout.toolchain;
    let mut packages: Vec<_> = BUILD_TOOLS.into_iter().filter(|it| *it != goal).collect();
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
    let tools = ask_spack(builder, &Request { packages }, work).await;
    activity.finish(tools.is_ok(), "");
    let tools = tools?;
    tools.check(toolchain)?;
    files::save(&saved, &tools)?;
    Ok(tools)
}

async fn ask_spack(builder: &Builder, request: &Request, work: &WorkDir) -> Result<Tools> {
    let scripts = scopes::write(&builder.layout, work, &Tools::default(), &[])?;
    let mut job = builder.job(Role::Concretize, JOB, work)?;
    work.clear(JOB)?;
    job.argv = scripts.spack_python("detect.py", [scripts.request("detect.json", request)?]);
    job.activity = ACTIVITY.into();
    let end = builder.run_once(&job).await?.end;
    let found = scripts::report(&work.phase(JOB), "tools.json", Phase::Concretize);
    if let (End::Exited(0), Ok(Some(externals))) = (end, found) {
        return Ok(Tools { externals });
    }
    Err(Error::unusable(&job.log))
}
