//! What only Podman does: networks, reading a container back, and the service.

use nix::sys::signal::Signal;

use super::*;

pub(super) fn podman(arguments: &[&str]) -> String {
    let output = std::process::Command::new("podman")
        .args(arguments)
        .output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

pub(super) fn engine(bench: &Bench) -> &Podman {
    match bench.runner.engine() {
        Engine::Podman(podman) => podman,
        Engine::Apptainer(..) | Engine::Host(_) => unreachable!(),
    }
}

/// Some hosts keep the tunnel device from ordinary users.
fn may_have_network() -> bool {
    use nix::unistd::{AccessFlags, access, geteuid};
    geteuid().is_root() || access("/dev/net/tun", AccessFlags::W_OK).is_ok()
}

#[tokio::test]
async fn the_default_network_is_never_the_hosts() {
    let bench = Bench::new(Backend::Podman).await;
    let mut job = bench.job(
        r#"readlink /proc/self/ns/net
           grep -q '^[a-z0-9]*.00000000' /proc/net/route && test -s "$SSL_CERT_FILE""#,
    );
    job.network = Network::Default;
    let own = fs::read_link("/proc/self/ns/net").unwrap();
    if may_have_network() {
        assert_ne!(bench.output(&job).await.trim(), own.to_str().unwrap());
    } else {
        let outcome = bench.runner.run(&job).await;
        assert!(matches!(outcome, Err(Error::NoNetwork(_))), "{outcome:?}");
    }

    job.network = Network::Named("no-such-network".into());
    let end = bench.end(&job).await;
    assert!(matches!(&end, End::CouldNotStart(why) if why.contains("no-such-network")));
}

#[tokio::test]
async fn weaker_isolation_than_asked_for_is_noticed() {
    let bench = Bench::new(Backend::Podman).await;
    let volume = bench.runner.volume(bench.unique()).await.unwrap();
    let mut made = bench.job("true");
    made.network = Network::Host;
    made.mounts.push(Mount::new(
        Source::Volume(volume),
        "/store",
        Access::ReadWrite,
    ));
    bench.output(&made).await;
    let id = &bench.runner.own_jobs().await.unwrap()[0].id;
    // bollard has no name for the state between the exit and the clean-up.
    podman(&["container", "cleanup", id]);
    engine(&bench).read_back(id, &made).await.unwrap();
    let changes: [fn(&mut Job); 7] = [
        |job| job.network = Network::None,
        |job| job.read_only_root = true,
        |job| job.mounts[0].source = Source::Empty,
        |job| job.mounts[0].access = Access::ReadOnly,
        |job| job.mounts[0].access = Access::Overlay,
        |job| job.mounts[1].access = Access::ReadOnly,
        |job| job.mounts[1].access = Access::Overlay,
    ];
    for change in changes {
        let mut asked = made.clone();
        change(&mut asked);
        let checked = engine(&bench).read_back(id, &asked).await;
        assert!(matches!(checked, Err(Error::Isolation(_))), "{asked:?}");
    }
}

#[tokio::test]
async fn a_dead_service_is_an_error_and_its_job_is_adopted() {
    let mut bench = Bench::new(Backend::Podman).await;
    let job = bench.job("echo ready; until [ -e gate ]; do sleep 0.02; done");
    let dir = engine(&bench).private_dir().to_owned();
    let (outcome, ()) = tokio::join!(bench.runner.run(&job), async {
        bench.ready().await;
        let peer = tokio::net::UnixStream::connect(dir.join("socket")).await;
        let pid = peer.unwrap().peer_cred().unwrap().pid().unwrap();
        process::Process::with_id(pid)
            .unwrap()
            .signal(Signal::SIGKILL);
    });
    assert!(matches!(outcome, Err(Error::ServiceGone)), "{outcome:?}");
    assert!(matches!(bench.runner.jobs().await, Err(Error::ServiceGone)));
    assert!(!dir.exists());

    bench.restart().await;
    fs::write(bench.path("work/gate"), "").unwrap();
    assert!(bench.runner.can_adopt(&job).await.unwrap());
    assert_eq!(bench.output(&job).await, "ready\n");
}

#[tokio::test]
async fn a_container_that_is_in_no_list_is_neither_in_the_way_nor_left() {
    let bench = Bench::new(Backend::Podman).await;
    let job = bench.job("echo done");
    bench.output(&job).await;
    let info = bench.runner.own_jobs().await.unwrap().remove(0);
    let (_, name) = info.dir.announced().unwrap();
    let replace = || {
        podman(&["rm", "--force", &name]);
        podman(&["create", "--name", &name, &job.image.0, "true"]);
    };
    replace();
    assert_eq!(bench.output(&job).await, "done\n");
    replace();
    assert_eq!(bench.runner.remove_own().await.unwrap(), 0);
    assert!(!podman(&["ps", "--all", "--format={{.Names}}"]).contains(&name));
    assert!(!info.dir.path.exists());
}

#[tokio::test]
async fn the_service_and_its_directory_go_with_the_runner() {
    let mut bench = Bench::new(Backend::Podman).await;
    let dir = engine(&bench).private_dir().to_owned();
    let mode = std::os::unix::fs::MetadataExt::mode(&dir.metadata().unwrap());
    assert_eq!(mode & 0o777, 0o700);
    bench.restart().await;
    eventually(|| !dir.exists()).await;
}

#[tokio::test]
async fn findings_come_from_trials_that_leave_nothing() {
    let bench = Bench::new(Backend::Podman).await;
    let findings = bench.runner.findings().await;
    for topic in ["podman", "user", "runtime", "storage", "limits", "network"] {
        let works = |one: &Finding| one.topic == topic && one.level != Level::Problem;
        let expected = topic != "network" || may_have_network();
        assert_eq!(findings.iter().any(works), expected, "{findings:#?}");
    }
    assert_eq!(bench.runner.own_jobs().await.unwrap(), []);
}
