//! What every container keeps from its job, and what it throws away.

use super::*;
use crate::hardware::Bytes;

in_containers!(
    a_job_has_few_privileges_and_no_network,
    a_job_has_nothing_of_the_hosts_and_its_root_is_thrown_away,
    mounts_nest_and_only_the_writable_ones_change,
    a_file_system_inside_a_read_only_mount_is_read_only_too,
    an_overlay_leaves_its_volume_unchanged,
    a_child_killed_for_memory_is_not_an_ordinary_failure,
    a_killed_wrapper_means_memory_only_under_a_limit,
    a_written_status_cannot_pass_a_job,
);

const ODD: &str = r#"a b,c:d'e"f\g"#;

/// A directory with an odd name that holds `file`, `inner/` and `hidden/file`.
pub(super) fn checkout(bench: &Bench, name: &str) -> PathBuf {
    let dir = bench.path(&format!("{name} {ODD}"));
    for inner in ["inner", "hidden", ODD] {
        fs::create_dir_all(dir.join(inner)).unwrap();
    }
    for file in ["file", "hidden/file"] {
        fs::write(dir.join(file), "old\n").unwrap();
    }
    dir
}

async fn a_job_has_few_privileges_and_no_network(bench: Bench) {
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
    let network = bench.runner.network_record(&job.name).await.unwrap();
    assert_eq!((&*network.mode, network.addresses), ("none", vec![]));
}

async fn a_job_has_nothing_of_the_hosts_and_its_root_is_thrown_away(bench: Bench) {
    let script = r#"echo $HOME; find /home /mnt /media /tmp -mindepth 1; ls -d "$0" 2>/dev/null
        env | grep -iE 'apptainer|singularity|leak|^cargo|^user='
        ls /proc/$$/fd | grep -x 77
        find /.job -name file; grep -ls '^spack_agent' /proc/[0-9]*/comm
        test -w /proc/sys/kernel/core_pattern && echo may change the kernel
        mount -o remount,ro /work 2>/dev/null && echo may mount
        test -e /etc/new && echo kept; head -c 80M /dev/zero >/etc/new && echo written"#;
    let mut job = bench.job(script);
    job.argv.push(bench.path("").display().to_string());
    job.mounts.push(Mount::path(
        checkout(&bench, "over"),
        "/over",
        Access::Overlay,
    ));
    for name in ["first", "second"] {
        job.name = name.into();
        assert_eq!(bench.output(&job).await, "/root\nwritten\n");
    }
}

async fn mounts_nest_and_only_the_writable_ones_change(bench: Bench) {
    let (read, over) = (checkout(&bench, "read"), checkout(&bench, "over"));
    fs::write(over.join("secret"), "made up").unwrap();
    let mut job = bench.job(
        "grep 'made up' /over/secret
         for f in /file /tmp/file /read/file /read/inner/file /over/file /work/spec; do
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
        Mount::new(
            Source::Hidden(over.join("secret")),
            "/over/secret",
            Access::ReadOnly,
        ),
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

async fn a_file_system_inside_a_read_only_mount_is_read_only_too(bench: Bench) {
    // Every host has this one inside another, and anyone may write to it.
    let inner = tempfile::tempdir_in("/dev/shm").unwrap();
    let mut job = bench.job(r#"cd "/outer/shm/$0" && touch new 2>&1 | grep -o Read-only"#);
    let name = inner.path().file_name().unwrap();
    job.argv.push(name.display().to_string());
    job.mounts
        .push(Mount::path("/dev", "/outer", Access::ReadOnly));
    assert_eq!(bench.output(&job).await, "Read-only\n");
}

async fn an_overlay_leaves_its_volume_unchanged(bench: Bench) {
    let volume = bench.runner.volume(bench.unique()).await.unwrap();
    fs::write(volume.dir.join("old"), "").unwrap();
    let mut job = bench.job("cd /store && rm old && touch new && ls");
    let source = Source::Volume(volume.clone());
    job.mounts
        .push(Mount::new(source, "/store", Access::Overlay));
    assert_eq!(bench.output(&job).await, "new\n");
    assert!(volume.dir.join("old").exists() && !volume.dir.join("new").exists());
}

async fn a_child_killed_for_memory_is_not_an_ordinary_failure(bench: Bench) {
    let limit = Bytes(64 << 20);
    let run = async |code| {
        let mut job = bench.job(&format!(
            "head -c 200M /dev/zero | tail >/dev/null; exit {code}"
        ));
        job.limits = Limits {
            cpus: Some(1.5),
            memory: Some(limit),
        };
        bench.runner.run(&job).await.unwrap()
    };
    let (failed, survived) = (run(2).await, run(0).await);
    assert_eq!(survived.end, End::Exited(0));
    if failed.warnings.iter().any(|text| text.contains("memory")) {
        // Not every host has limits for every user, and then the warning must be true.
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

async fn a_killed_wrapper_means_memory_only_under_a_limit(bench: Bench) {
    let mut job = bench.job("kill -KILL $PPID");
    assert_eq!(bench.end(&job).await, End::Exited(137));
    job.limits.memory = Some(Bytes(64 << 20));
    let outcome = bench.runner.run(&job).await.unwrap();
    assert_eq!(outcome.end == End::OutOfMemory, outcome.warnings.is_empty());
}

async fn a_written_status_cannot_pass_a_job(bench: Bench) {
    let job = bench.job(r#"echo '{"exit": 0, "oom_kills": 0}' >/.job/status; kill -KILL $PPID"#);
    assert_eq!(bench.end(&job).await, End::Exited(137));
}
