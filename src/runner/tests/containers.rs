//! What only Podman does: isolation, limits, images and the service.

use nix::sys::signal::Signal;

use super::*;
use crate::hardware::Bytes;

const ODD: &str = r#"a b,c:d'e"f\g"#;

pub(super) fn podman(arguments: &[&str]) -> String {
    let output = std::process::Command::new("podman")
        .args(arguments)
        .output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

pub(super) fn engine(bench: &Bench) -> &Podman {
    match bench.runner.engine() {
        Engine::Podman(podman) => podman,
        Engine::Host(_) => unreachable!(),
    }
}

/// Some hosts keep the tunnel device from ordinary users.
fn may_have_network() -> bool {
    use nix::unistd::{AccessFlags, access, geteuid};
    geteuid().is_root() || access("/dev/net/tun", AccessFlags::W_OK).is_ok()
}

/// A directory with an odd name that holds `file`, `inner/` and `hidden/file`.
fn checkout(bench: &Bench, name: &str) -> PathBuf {
    let dir = bench.path(&format!("{name} {ODD}"));
    for inner in ["inner", "hidden", ODD] {
        fs::create_dir_all(dir.join(inner)).unwrap();
    }
    for file in ["file", "hidden/file"] {
        fs::write(dir.join(file), "old\n").unwrap();
    }
    dir
}

#[tokio::test]
async fn a_job_has_few_privileges_and_no_network() {
    let bench = Bench::new(Backend::Podman).await;
    let job = bench.job(
        "grep -E '^(NoNewPrivs|CapBnd)' /proc/self/status
         ls /sys/class/net
         touch file; chown 1 file 2>/dev/null || echo no chown
         env | grep -ciE '_proxy=|^SSL_CERT_FILE='
         cat /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max 2>/dev/null | grep -cx 2048
         rm /.job/log /.job/status 2>/dev/null || echo pinned",
    );
    let expected = "CapBnd:\t000000000000000a\nNoNewPrivs:\t1\n\
                    lo\nno chown\n0\n0\npinned\n";
    assert_eq!(bench.output(&job).await, expected);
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
async fn mounts_nest_and_only_the_writable_ones_change() {
    let bench = Bench::new(Backend::Podman).await;
    let (read, over) = (checkout(&bench, "read"), checkout(&bench, "over"));
    let mut job = bench.job(
        "for f in /file /tmp/file /read/file /read/inner/file /over/file /work/spec; do
             { echo new >$f; } 2>/dev/null && echo $f
         done
         cat /over/file /work/spec; find /read/hidden /over/hidden -type f",
    );
    job.read_only_root = true;
    job.mounts.extend([
        Mount::path(read.join("inner"), "/read/inner", Access::ReadWrite),
        Mount::new(Source::Empty, "/read/hidden", Access::ReadOnly),
        Mount::new(Source::Empty, format!("/read/{ODD}"), Access::ReadOnly),
        Mount::new(Source::Empty, "/over/hidden", Access::ReadWrite),
        Mount::path(&read, "/read", Access::ReadOnly),
        Mount::path(&over, "/over", Access::Overlay),
        Mount::path(read.join("file"), "/work/spec", Access::ReadOnly),
    ]);
    let expected = "/tmp/file\n/read/inner/file\n/over/file\nnew\nold\n";
    assert_eq!(bench.output(&job).await, expected);
    assert_eq!(fs::read(read.join("inner/file")).unwrap(), b"new\n");
    assert_eq!(fs::read(over.join("file")).unwrap(), b"old\n");

    job.mounts
        .push(Mount::path("/no/source", "/x", Access::ReadOnly));
    let end = bench.end(&job).await;
    assert!(matches!(&end, End::CouldNotStart(why) if why.contains("/no/source")));
}

#[tokio::test]
async fn an_overlay_leaves_its_volume_unchanged() {
    let bench = Bench::new(Backend::Podman).await;
    let volume = bench.runner.volume(bench.unique()).await.unwrap();
    fs::write(volume.dir.join("old"), "").unwrap();
    let mut job = bench.job("cd /store && rm old && touch new && ls");
    let source = Source::Volume(volume.clone());
    job.mounts
        .push(Mount::new(source, "/store", Access::Overlay));
    assert_eq!(bench.output(&job).await, "new\n");
    assert!(volume.dir.join("old").exists() && !volume.dir.join("new").exists());
}

#[tokio::test]
async fn a_child_killed_for_memory_is_not_an_ordinary_failure() {
    let bench = Bench::new(Backend::Podman).await;
    let limit = Bytes(64 << 20);
    let run = async |code| {
        let mut job = bench.job(&format!("python3 -c 'b\"x\" * (256 << 20)'; exit {code}"));
        job.limits = Limits {
            cpus: Some(1.5),
            memory: Some(limit),
        };
        bench.runner.run(&job).await.unwrap()
    };
    let (failed, survived) = (run(2).await, run(0).await);
    assert_eq!(survived.end, End::Exited(0));
    if failed.warnings.iter().any(|text| text.contains("memory")) {
        // An ordinary user on cgroup v1 has no limits, and then the warning must be true.
        assert_eq!((failed.end, failed.peak_memory), (End::Exited(2), None));
    } else {
        assert_eq!(failed.end, End::OutOfMemory);
        let near = limit.0 / 2..limit.0 * 2;
        assert!(
            failed
                .peak_memory
                .is_some_and(|peak| near.contains(&peak.0))
        );
    }
}

#[tokio::test]
async fn a_killed_wrapper_means_memory_only_under_a_limit() {
    let bench = Bench::new(Backend::Podman).await;
    let mut job = bench.job("kill -KILL $PPID");
    assert_eq!(bench.end(&job).await, End::Exited(137));
    job.limits.memory = Some(Bytes(64 << 20));
    let outcome = bench.runner.run(&job).await.unwrap();
    assert_eq!(outcome.end == End::OutOfMemory, outcome.warnings.is_empty());
}

#[tokio::test]
async fn a_written_status_cannot_pass_a_job() {
    let bench = Bench::new(Backend::Podman).await;
    let job = bench.job(r#"echo '{"exit": 0, "oom_kills": 0}' >/.job/status; kill -KILL $PPID"#);
    assert_eq!(bench.end(&job).await, End::Exited(137));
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
