//! Finding, building and removing images.

use super::containers::{engine, podman};
use super::*;

#[tokio::test]
async fn images_are_known_by_their_definition() {
    let bench = Bench::new(Backend::Podman).await;
    let gcc = Image::Builder(Toolchain::default());
    let state = bench.runner.image_state(gcc).await.unwrap();
    assert_eq!(state, ImageState::Current(bench.image.clone()));
    let images = bench.runner.images().await.unwrap();
    let listed = images.iter().find(|one| one.id == bench.image).unwrap();
    assert!(listed.name == "spack-agent-builder:gcc" && !listed.outdated);

    let mut settings = bench.runner.shared.settings.clone();
    settings.images.base = Some("localhost/no-such-base".into());
    let other = Runner::start(settings, Progress::new(|_| {}), bench.cancel.clone());
    let other = other.await.unwrap();
    assert_eq!(other.image_state(gcc).await.unwrap(), ImageState::Missing);
    let refused = other.image(gcc).await;
    assert!(matches!(refused, Err(Error::BaseMissing { .. })));

    let mut job = bench.job("true");
    job.image = ImageId("0123456789abcdef".repeat(4));
    let outcome = bench.runner.run(&job).await;
    assert!(matches!(outcome, Err(Error::ImageGone(_))), "{outcome:?}");
}

#[tokio::test]
async fn the_gcc_image_has_compilers_ruff_and_clingo() {
    let bench = Bench::new(Backend::Podman).await;
    let job = bench.job(
        "set -e
         echo 'int main() {}' >a.c; gcc a.c; g++ -x c++ a.c; echo end >a.f90; gfortran a.f90
         ruff --version; /usr/bin/python3 -c 'import clingo; print(clingo.__version__)'",
    );
    assert_eq!(bench.output(&job).await, "ruff 0.15.11\n5.8.3\n");
}

/// Builds one instruction on the gcc image, under two names.
async fn build(bench: &Bench, script: &str) -> Result<()> {
    let name = bench.unique();
    let file = format!("FROM {}\nRUN export MARK={name}; {script}\n", bench.image);
    let options = [format!("--tag={name}:a"), format!("--tag={name}:b")];
    engine(bench)
        .build_file(&file, name, &options, &bench.runner)
        .await
}

fn finished(bench: &Bench) -> Option<bool> {
    let events = bench.events.lock().unwrap();
    match (events.first()?, events.last()?) {
        (Event::Started { .. }, Event::Finished { ok, .. }) => Some(*ok),
        _ => None,
    }
}

#[tokio::test]
async fn a_built_image_keeps_nothing_of_the_site_and_goes_only_when_unused() {
    let bench = Bench::new(Backend::Podman).await;
    let script = r#". /run/site/env && test -s "$PIP_CERT" && touch /built"#;
    build(&bench, script).await.unwrap();
    assert_eq!(finished(&bench), Some(true));

    let name = format!("localhost/{}:b", bench.unique());
    let id = || podman(&["image", "inspect", "--format={{.Id}}", &name]);
    let mut job = bench.job("ls /built /run/site/* 2>/dev/null; printenv PIP_CERT || true");
    job.image = ImageId(id().trim().into());
    assert_eq!(bench.output(&job).await, "/built\n");
    let refused = bench.runner.remove_image(&job.image).await;
    assert!(matches!(refused, Err(Error::ImageInUse { .. })));
    assert_eq!(id().trim(), job.image.0);

    bench.runner.remove_own().await.unwrap();
    bench.runner.remove_image(&job.image).await.unwrap();
    assert_eq!(id().trim(), "");
}

#[tokio::test]
async fn a_failed_build_gives_its_reason_and_its_log() {
    let bench = Bench::new(Backend::Podman).await;
    let failed = build(&bench, "echo 'E: no such package'; echo more; exit 1").await;
    let Err(Error::Tool { reason, log, .. }) = failed else {
        panic!("{failed:?}");
    };
    assert_eq!(reason, "E: no such package");
    assert!(fs::read_to_string(log).unwrap().contains("\nmore\n"));
    assert_eq!(finished(&bench), Some(false));
}

#[tokio::test]
async fn an_interrupted_build_leaves_no_process() {
    let bench = Bench::new(Backend::Podman).await;
    let (built, ()) = tokio::join!(build(&bench, "sleep 600 & echo ready; wait"), async {
        bench.ready().await;
        eventually(|| bench.processes() > 0).await;
        bench.cancel.cancel();
    });
    assert!(built.is_err_and(|error| error.is_cancelled()));
    assert_eq!(finished(&bench), Some(false));
    eventually(|| bench.processes() == 0).await;
}

#[tokio::test]
async fn root_under_apptainer_gets_no_image_that_a_bundle_has_left_in_podman() {
    let bench = Bench::new(Backend::Apptainer).await;
    let shell = |line: &str| {
        let mut command = std::process::Command::new("sh");
        let output = command.args(["-c", line]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let nameless = shell("tar -c -C / etc/passwd | podman import --quiet -");
    let nameless = ImageId(nameless.trim().trim_start_matches("sha256:").into());
    let may_run = async |image: &ImageId| bench.runner.may_run(image.digest().unwrap()).await;
    let verdicts = [may_run(&bench.image).await, may_run(&nameless).await];
    shell(&format!("podman rmi {}", nameless.0));
    let is_root = nix::unistd::geteuid().is_root();
    assert_eq!(verdicts.map(Result::unwrap), [true, !is_root]);
}
