//! Both programs under Apptainer. The runner's own tests have what every job is promised.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};

use nix::sys::signal::Signal;

use crate::lab::{Lab, copy, wait_until};
use crate::skills::{OUTPUT, SUMS, Toy};
use crate::slurm::Slurm;

const APPTAINER: &str = "--backend=apptainer";

#[test]
fn a_build_is_adopted_entered_and_proved_in_podmans_image() {
    let mut lab = Lab::replayed("wait");
    lab.point("XDG_CACHE_HOME", "the cache, a:b");
    let running = lab.start(&["run", APPTAINER]);
    lab.wait_for_log(1, "waiting in");
    running.stop(Signal::SIGKILL).says("unpack image");
    let prune = lab.exec(&["cache", "prune"]);
    prune
        .exits(1)
        .says("is running, and may be using the cache");
    lab.write(".spack-agent/work/01/build/go", "");
    lab.resume().verified().says("adopting the build");
    let listed = lab.exec(&[APPTAINER, "cache", "list"]).exits(0);
    let listed = listed.says("spack-agent-builder:gcc");
    listed.says(&lab.volume("store-gcc"));

    lab.flags("link");
    lab.exec(&[APPTAINER, "verify", "hello"]).exits(2);
    let script = "echo $0 in $(ls /sys/class/net); grep CapBnd /proc/self/status; exit 3";
    let shell = lab.exec(&["shell", APPTAINER, "--", "sh", "-c", script]);
    shell.exits(2).says("sh in lo\nCapBnd:\t000000000000000a");
    let killed = lab.start(&["shell", "--", "sh", "-c", "echo inside >&2; sleep 1000"]);
    wait_until("the shell", || killed.has_said("inside"));
    killed.stop(Signal::SIGKILL);
    let is_idle = || lab.exec(&["cache", "prune", APPTAINER]).stderr.is_empty();
    wait_until("its container's end", is_idle);

    lab.flags("pass");
    for (maker, checker) in [("apptainer", "podman"), ("podman", "apptainer")] {
        let prove = lab.exec(&["prove", "hello", "--backend", maker]).exits(0);
        assert_eq!(prove.stdout.contains("Podman's record"), maker == "podman");
        let proof = "hello-gcc.proof.json";
        let builder = &lab.json(proof)["predicate"]["runDetails"]["builder"];
        assert_eq!(builder["id"], format!("urn:spack-agent:{maker}"));
        let check = lab.exec(&["prove", "--check", proof, "--backend", checker, "--json"]);
        assert_eq!(check.exits(0).json()["results"][0]["outcome"], "confirmed");
    }
}

#[test]
fn a_user_with_no_podman_imports_an_image_and_runs_shards_on_slurm() {
    let mut toy = Toy::on("apptainer");
    let export = ["image", "export", "images.tar", "--skill=toy", "--json"];
    let exported = toy.exec(&export).exits(0).json();
    let slurm = Slurm::start(&mut toy, &[]);
    toy.env.remove("SPACK_AGENT_NODE_DIR");
    go_to_the_cluster(&mut toy);

    let run = "run --input in.txt --config config.yaml --executor slurm --shards 2";
    let hint = "spack-agent image export images.tar --skill toy";
    toy.call(run).exits(1).says(hint);
    let mut options = File::options();
    let file = options.read(true).write(true).open(toy.path("images.tar"));
    let (file, mut byte) = (file.unwrap(), [0]);
    file.read_exact_at(&mut byte, 1 << 20).unwrap();
    file.write_all_at(&[!byte[0]], 1 << 20).unwrap();
    let import = ["image", "import", "images.tar", "--json"];
    let damaged = toy.exec(&import).exits(1);
    damaged.says("its digest is not the one in the manifest");
    file.write_all_at(&byte, 1 << 20).unwrap();
    let imported = toy.exec(&import).exits(0).json();
    assert_eq!(imported["backend"], "apptainer");
    assert_eq!(imported["images"], exported["images"]);

    toy.call(run).exits(0);
    assert_eq!(
        (toy.read(OUTPUT), slurm.tasks("%i").len()),
        (SUMS.into(), 2)
    );
    let record = toy.json("workspaces/runs/toy/reports/run_record.json");
    let image = &record["shards"][1]["attempts"][0]["image"];
    assert_eq!(*image, exported["images"][0]["id"]);
}

#[test]
fn a_podman_that_does_not_start_points_to_apptainer_and_is_not_counted_on() {
    let mut toy = Toy::on("apptainer");
    toy.point("XDG_CACHE_HOME", "cache");
    toy.write_program("bin/podman", "#!/bin/sh\necho no subuid range; exit 125\n");
    toy.put_first_on_path("bin");

    for doctor in [toy.exec(&["doctor"]), toy.assistant(&["doctor"])] {
        let advice = "podman does not work here, and apptainer does";
        doctor.exits(1).says(advice);
    }
    let doctor = toy.exec(&["doctor", APPTAINER]).exits(1);
    doctor.says("spack-agent image export images.tar --toolchain gcc");
    let doctor = toy.assistant(&["doctor", APPTAINER]).exits(0);
    doctor.says("apptainer works here");
    toy.assistant(&["doctor", APPTAINER, "--gpus=7"]).exits(1);
    toy.write(".spack-agent/step_01.log", "");
    toy.exec(&["reset", APPTAINER]).exits(0);
}

/// Has both programs run as an ordinary user, with an empty cache and no Podman on `PATH`.
fn go_to_the_cluster(lab: &mut Lab) {
    copy(env!("CARGO_BIN_EXE_spack-agent").as_ref(), lab.root());
    lab.hand_to_an_ordinary_user();
    lab.point("XDG_CACHE_HOME", "cache");
    if let Some(script) = lab.launcher.last_mut() {
        *script = script.replace("./pkg-assistant", r#""./${0##*/}""#);
    }
    fs::create_dir(lab.path("bin")).unwrap();
    for entry in fs::read_dir("/usr/bin").unwrap().flatten() {
        if entry.file_name() != "podman" {
            symlink(entry.path(), lab.path("bin").join(entry.file_name())).unwrap();
        }
    }
    let apptainer = which::which("apptainer").unwrap().with_file_name("");
    let apptainer = Some(apptainer).filter(|dir| !dir.join("podman").exists());
    let path = std::env::join_paths([lab.path("bin")].into_iter().chain(apptainer));
    let path = path.unwrap().into_string().unwrap();
    lab.env.insert("PATH".into(), path);
}
