//! Finding, building and removing images.

use super::containers::{engine, podman};
use super::*;

#[tokio::test]
async fn images_are_known_by_their_definition() {
    let builder = Bench::new(Backend::Podman).await;
    let gcc = Image::Builder(Toolchain::default());
    let state = builder.runner.image_state(gcc).await.unwrap();
    assert_eq!(state, ImageState::Current(builder.image.clone()));
    let images = builder.runner.images().await.unwrap();
    let listed = images.iter().find(|one| one.id == builder.image).unwrap();
    assert!(listed.name == "spack-agent-builder:gcc" && !listed.outdated);

    let mut settings = builder.runner.shared.settings.clone();
    settings.base_image = Some("localhost/no-such-base".into());
    let other = Runner::start(settings, Progress::new(|_| {}), builder.cancel.clone());
    let other = other.await.unwrap();
    assert_eq!(other.image_state(gcc).await.unwrap(), ImageState::Outdated);
    let refused = other.image(gcc).await;
    assert!(matches!(refused, Err(Error::BaseMissing { .. })));

    let mut job = builder.job("true");
    job.image = ImageId("0123456789abcdef".repeat(4));
    let outcome = builder.runner.run(&job).await;
    assert!(matches!(outcome, Err(Error::ImageGone(_))), "{outcome:?}");
}

#[tokio::test]
async fn the_gcc_image_builds_and_solves() {
    let builder = Bench::new(Backend::Podman).await;
    let job = builder.job(
        "set -e
         echo 'int main() {}' >a.c; gcc a.c; g++ -x c++ a.c; echo end >a.f90; gfortran a.f90
         ruff --version; /usr/bin/python3 -c 'import clingo; print(clingo.__version__)'",
    );
    assert_eq!(builder.output(&job).await, "ruff 0.15.11\n5.8.3\n");
}

/// Builds one instruction on the gcc image, under two names.
async fn build(builder: &Bench, script: &str) -> Result<()> {
    let name = builder.unique();
    let file = format!("FROM {}\nRUN export MARK={name}; {script}\n", builder.image);
    let options = [format!("--tag={name}:a"), format!("--tag={name}:b")];
    engine(builder)
        .build_file(&file, name, &options, &builder.runner)
        .await
}

fn finished(builder: &Bench) -> Option<bool> {
    let events = builder.events.lock().unwrap();
    match (events.first()?, events.last()?) {
        (Event::Started { .. }, Event::Finished { ok, .. }) => Some(*ok),
        _ => None,
    }
}

#[tokio::test]
async fn a_built_image_keeps_nothing_of_the_site_and_goes_only_when_unused() {
    let builder = Bench::new(Backend::Podman).await;
    let script = r#". /run/site/env && test -s "$PIP_CERT" && touch /built"#;
    build(&builder, script).await.unwrap();
    assert_eq!(finished(&builder), Some(true));

    let name = format!("localhost/{}:b", builder.unique());
    let id = || podman(&["image", "inspect", "--format={{.Id}}", &name]);
    let mut job = builder.job("ls /built /run/site/* 2>/dev/null; printenv PIP_CERT || true");
    job.image = ImageId(id().trim().into());
    assert_eq!(builder.output(&job).await, "/built\n");
    let refused = builder.runner.remove_image(&job.image).await;
    assert!(matches!(refused, Err(Error::ImageInUse { .. })));
    assert_eq!(id().trim(), job.image.0);

    builder.runner.remove_own().await.unwrap();
    builder.runner.remove_image(&job.image).await.unwrap();
    assert_eq!(id().trim(), "");
}

#[tokio::test]
async fn a_failed_build_gives_its_reason_and_its_log() {
    let builder = Bench::new(Backend::Podman).await;
    let failed = build(&builder, "echo 'E: no such package'; echo more; exit 1").await;
    let Err(Error::Tool { reason, log, .. }) = failed else {
        panic!("{failed:?}");
    };
    assert_eq!(reason, "E: no such package");
    assert!(fs::read_to_string(log).unwrap().contains("\nmore\n"));
    assert_eq!(finished(&builder), Some(false));
}

#[tokio::test]
async fn an_interrupted_build_leaves_no_process() {
    let builder = Bench::new(Backend::Podman).await;
    let (built, ()) = tokio::join!(build(&builder, "sleep 600 & echo ready; wait"), async {
        builder.ready().await;
        eventually(|| builder.processes() > 0).await;
        builder.cancel.cancel();
    });
    assert!(built.is_err_and(|error| error.is_cancelled()));
    assert_eq!(finished(&builder), Some(false));
    eventually(|| builder.processes() == 0).await;
}
