//! What only Apptainer has to do: stand a site's settings, and keep images as directories.

use std::os::unix::fs::{PermissionsExt, chown};

use nix::sys::signal::Signal;

use super::*;
use crate::files::{self, samples};
use crate::hardware::{Bytes, Card};
use crate::runner::error::ApptainerError;

under_apptainer!(an_overlay_can_change_the_files_of_another_group);

fn engine(bench: &Bench) -> &Apptainer {
    match bench.runner.engine() {
        Engine::Apptainer(_, apptainer) => apptainer,
        Engine::Podman(_) | Engine::Host(_) => unreachable!(),
    }
}

/// Has another process write a program, since one that is forked meanwhile would keep it busy.
fn write_program(path: &Path, text: &str) {
    files::create_dir(path.parent().unwrap()).unwrap();
    let mut write = std::process::Command::new("sh");
    write.args(["-c", r#"printf %s "$1" >"$0" && chmod +x "$0""#]);
    assert!(write.arg(path).arg(text).status().unwrap().success());
}

/// Puts a Bash script in Apptainer's place, as sites do. It finds the real one in `$real`.
async fn wrap(bench: &mut Bench, script: &str) {
    bench.restart().await;
    let (path, real) = (
        bench.path("bin/apptainer"),
        which::which("apptainer").unwrap(),
    );
    let text = format!("#!/bin/bash\nreal={}\n{script}\n", real.display());
    write_program(&path, &text);
    engine(bench).program.set(path).unwrap();
}

/// Has Apptainer read these lines in place of its `apptainer.conf`.
async fn configure(bench: &mut Bench, lines: &str) {
    let path = bench.path("apptainer.conf");
    fs::write(&path, lines).unwrap();
    wrap(
        bench,
        &format!(r#"exec $real --config={} "$@""#, path.display()),
    )
    .await;
}

/// A project's directory on a cluster, whose group is not the user's own.
async fn an_overlay_can_change_the_files_of_another_group(bench: Bench) {
    let mut over = isolation::checkout(&bench, "over");
    let mut file = "file";
    if nix::unistd::geteuid().is_root() {
        for path in [over.clone(), over.join(file)] {
            chown(path, None, Some(12345)).unwrap();
        }
    } else {
        // Only root can give files away, so these are root's own.
        (over, file) = ("/etc/skel".into(), ".bashrc");
    }
    let before = fs::read(over.join(file)).unwrap();
    let mut job = bench.job(&format!(
        "cd /over && mkdir new && echo new >>{file} && cat {file}"
    ));
    job.mounts
        .push(Mount::path(&over, "/over", Access::Overlay));
    assert_eq!(
        bench.output(&job).await.as_bytes(),
        [&before[..], b"new\n"].concat()
    );
    assert_eq!(fs::read(over.join(file)).unwrap(), before);
    assert!(!over.join("new").exists());
}

#[tokio::test]
async fn a_fuse_mount_that_never_answers_gives_way_to_a_copy() {
    let mut bench = Bench::new(Backend::Apptainer).await;
    let program = bench.path("libexec/apptainer/bin/fuse-overlayfs");
    write_program(&program, "#!/bin/sh\nexec sleep 600\n");
    wrap(&mut bench, r#"exec $real "$@""#).await;
    an_overlay_can_change_the_files_of_another_group(bench).await;
}

#[tokio::test]
async fn a_sites_configuration_adds_nothing_to_a_container() {
    let mut bench = Bench::new(Backend::Apptainer).await;
    let shared = bench.path("shared");
    files::write(&shared.join("file"), "").unwrap();
    let lines = "mount hostfs = yes\nmount home = yes\nalways use nv = yes\nbind path =";
    configure(&mut bench, &format!("{lines} {}:/mnt\n", shared.display())).await;
    let job = bench.job("find /mnt /home /tmp /.singularity.d/libs -mindepth 1 2>/dev/null; true");
    assert_eq!(bench.output(&job).await, "");
}

#[tokio::test]
async fn weaker_isolation_than_asked_for_runs_nothing() {
    let mut bench = Bench::new(Backend::Apptainer).await;
    let mut job = bench.job("touch ran");
    job.read_only_root = true;
    job.mounts
        .push(Mount::path("/etc", "/read", Access::ReadOnly));
    for (script, expected) in [
        (
            r#"for a; do [[ $a = --net* ]] || b+=("$a"); done; set -- "${b[@]}""#,
            "host's network",
        ),
        (
            r#"set -- "${@/%:\/read:ro/:\/read:rw}""#,
            "/read is not protected",
        ),
        (
            "export APPTAINER_BIND=/var:/mnt",
            "it has /mnt of the host's",
        ),
        (
            r#"set -- "${@/--containall/--contain}""#,
            "host's processes",
        ),
    ] {
        wrap(&mut bench, &format!("{script}\nexec $real \"$@\"")).await;
        let outcome = bench.runner.run(&job).await;
        let Err(Error::Apptainer(ApptainerError::Isolation(what))) = outcome else {
            panic!("{script}: {outcome:?}");
        };
        assert!(what.contains(expected), "{what}");
        assert!(!bench.path("work/ran").exists());
        assert!(!Backend::Apptainer.may_have_jobs(&bench.runner.shared.settings.cache));
    }
}

#[tokio::test]
async fn a_host_that_refuses_is_a_problem_that_says_what_to_ask_for() {
    let mut bench = Bench::new(Backend::Apptainer).await;
    let level = |findings: &[Finding]| findings.iter().find(|it| it.topic == "containers").cloned();
    assert_eq!(
        level(&bench.runner.findings().await).unwrap().level,
        Level::Ok
    );
    assert_eq!(bench.runner.own_jobs().await.unwrap(), []);

    let refuse = "echo 'ERROR  : Failed to create user namespace: disabled' >&2; exit 255";
    wrap(
        &mut bench,
        &format!("[[ $1 = --version ]] && exec $real $1; {refuse}"),
    )
    .await;
    let found = level(&bench.runner.findings().await).unwrap();
    assert_eq!(found.level, Level::Problem);
    assert!(
        found
            .detail
            .ends_with("container: Failed to create user namespace: disabled")
    );
    assert!(found.remedy.unwrap().contains("user.max_user_namespaces"));
}

#[tokio::test]
async fn a_limit_takes_effect_or_is_recorded_as_ignored() {
    let mut bench = Bench::new(Backend::Apptainer).await;
    configure(&mut bench, "systemd cgroups = no\n").await;
    let mut job = bench.job("head -c 200M /dev/zero | tail >/dev/null");
    job.limits.memory = Some(Bytes(64 << 20));
    let outcome = bench.runner.run(&job).await.unwrap();
    // Without systemd, only root may make a cgroup.
    if nix::unistd::geteuid().is_root() {
        assert_eq!((outcome.end, outcome.warnings), (End::OutOfMemory, vec![]));
    } else {
        assert_eq!((outcome.end, outcome.warnings.len()), (End::Exited(0), 1));
    }

    wrap(&mut bench, r#"[[ $* != *--memory=* ]] && exec $real "$@""#).await;
    job.name = "again".into();
    let outcome = bench.runner.run(&job).await.unwrap();
    assert_eq!(outcome.end, End::Exited(0));
    assert_eq!(outcome.warnings, [container::ignored_limit("memory")]);
}

#[tokio::test]
async fn the_only_network_is_the_hosts_and_that_is_said() {
    let bench = Bench::new(Backend::Apptainer).await;
    let mut job = bench.job("readlink /proc/self/ns/net; grep -c ' /sys[^ ]* rw' /proc/mounts; :");
    let own = fs::read_link("/proc/self/ns/net").unwrap();
    for (network, warnings) in [(Network::Default, 1), (Network::Host, 0)] {
        job.network = network;
        assert_eq!(
            bench.runner.run(&job).await.unwrap().warnings.len(),
            warnings
        );
        assert_eq!(bench.log(), format!("{}\n0\n", own.display()));
    }
    assert_eq!(
        bench.runner.network_record(&job.name).await.unwrap().mode,
        "host"
    );
    job.network = Network::Slirp4netns;
    let refused = bench.runner.run(&job).await.unwrap_err();
    assert_eq!(
        refused.to_string(),
        "Apptainer has no network \"slirp4netns\""
    );
}

#[tokio::test]
async fn a_gpu_comes_through_nv_and_is_tried_first() {
    let mut bench = Bench::new(Backend::Apptainer).await;
    let card = Card {
        index: 0,
        uuid: "GPU-made-up".into(),
        name: "stand-in".into(),
        memory: Bytes(1),
        free_memory: Bytes(1),
    };
    let attach = async |bench: &Bench| {
        (engine(bench).attach_gpu(card.clone(), &bench.image, &bench.runner)).await
    };
    let program = bench.path("driver/nvidia-smi");
    files::write(
        &program,
        "#!/bin/sh\necho $CUDA_VISIBLE_DEVICES $LD_LIBRARY_PATH\n",
    )
    .unwrap();
    let path = format!("PATH={}:$PATH", bench.path("driver").display());
    wrap(&mut bench, &format!(r#"{path} exec $real "$@""#)).await;
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let mut job = bench.job("nvidia-smi");
    job.gpus = vec![attach(&bench).await.unwrap()];
    assert_eq!(
        bench.output(&job).await,
        "GPU-made-up /.singularity.d/libs\n"
    );
    job.gpus.clear();
    assert_eq!(bench.end(&job).await, End::Exited(127));

    fs::write(&program, "#!/bin/sh\necho No devices were found; exit 6\n").unwrap();
    let refused = attach(&bench).await.unwrap_err().to_string();
    assert!(
        refused.ends_with("fails: No devices were found"),
        "{refused}"
    );
}

#[tokio::test]
async fn a_container_ends_with_the_shell_that_waits_for_it() {
    let bench = Bench::new(Backend::Apptainer).await;
    let job = bench.marked(bench.job("echo ready; sleep 600"));
    let (end, ()) = tokio::join!(bench.end(&job), async {
        bench.ready().await;
        let info = bench.runner.own_jobs().await.unwrap().remove(0);
        info.process.unwrap().signal(Signal::SIGKILL);
    });
    assert_eq!(end, End::Exited(137));
    eventually(|| bench.processes() == 0).await;
    assert!(!bench.runner.can_adopt(&job).await.unwrap());
}

#[tokio::test]
async fn what_a_job_on_another_machine_uses_cannot_be_removed() {
    let bench = Bench::new(Backend::Apptainer).await;
    let volume = bench.runner.volume("shared").await.unwrap();
    let mut job = bench.job("echo ready; until [ -e gate ]; do sleep 0.02; done");
    let source = Source::Volume(volume.clone());
    job.mounts
        .push(Mount::new(source, "/store", Access::ReadWrite));
    bench.abandon(&job).await;
    let info = bench.runner.own_jobs().await.unwrap().remove(0);
    let mut record = info.dir.record().unwrap();
    let process = record.process.take().unwrap();
    info.dir.save(&record).unwrap();
    let here = info.dir.path.parent().unwrap();
    fs::rename(here, here.with_file_name("another-machine")).unwrap();

    let refused = bench.runner.remove_volume(&volume).await;
    assert!(
        matches!(refused, Err(Error::VolumeInUse { .. })),
        "{refused:?}"
    );
    let refused = bench.runner.remove_image(&bench.image).await;
    assert!(
        matches!(refused, Err(Error::ImageInJob { .. })),
        "{refused:?}"
    );
    fs::write(bench.path("work/gate"), "").unwrap();
    eventually(|| !process.is_alive()).await;
    bench.runner.remove_volume(&volume).await.unwrap();
}

#[tokio::test]
async fn an_image_is_unpacked_once_whatever_a_killed_command_left() {
    let mut bench = Bench::new(Backend::Apptainer).await;
    let store = engine(&bench).store.dir.clone();
    fs::remove_file(&store).unwrap();
    let import = async |bench: &Bench, scratch| {
        let file = samples::path(1, "images.tar");
        bench
            .runner
            .import(&file, &bench.path(scratch))
            .await
            .unwrap()
            .remove(0)
    };
    let id = import(&bench, "a").await.id();
    let dir = store.join(id.to_string());
    fs::remove_file(dir.join("image.json")).unwrap();
    files::write(&dir.join("root/half"), "").unwrap();
    fs::rename(&dir, dir.with_extension("part")).unwrap();
    let left = bench.runner.images().await.unwrap().remove(0);
    assert!(
        left.outdated && left.name.starts_with("part of"),
        "{left:?}"
    );

    bench.restart().await;
    tokio::join!(
        import(&bench, "b"),
        import(&bench, "c"),
        import(&bench, "d")
    );
    let events = bench.events.lock().unwrap().clone();
    let unpacks =
        |it: &&Event| matches!(it, Event::Started { activity } if activity.starts_with("unpack"));
    assert_eq!(events.iter().filter(unpacks).count(), 1);
    assert!(!dir.join("root/half").exists());
    let listed = bench.runner.images().await.unwrap();
    assert!(
        listed.len() == 1 && listed[0].id == id && !listed[0].outdated,
        "{listed:?}"
    );

    bench.runner.remove_image(&id).await.unwrap();
    assert_eq!(bench.runner.images().await.unwrap(), []);
    let gone = Job {
        image: id,
        ..bench.job("true")
    };
    assert!(matches!(
        bench.runner.run(&gone).await,
        Err(Error::ImageGone(_))
    ));
}
