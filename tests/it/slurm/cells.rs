//! `verify` on Slurm, with the replayed Spack.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{Slurm, containers};
use crate::campaigns::Maintainer;
use crate::lab::{Lab, podman, wait_until};
use crate::verify::column;

/// A lab with a cache of its own.
fn lab(cases: &str) -> Lab {
    let mut lab = Lab::replayed(cases);
    let cache = lab.path("cache").display().to_string();
    lab.env.insert("XDG_CACHE_HOME".into(), cache);
    lab
}

/// Puts stand-ins where images would be saved. Saving is slow, and this node never reads them.
fn skip_saving_images(lab: &Lab) {
    for image in podman(&["images", "--quiet", "--no-trunc"]).lines() {
        let id = image.trim_start_matches("sha256:");
        lab.write(format!("cache/spack-agent/slurm/images/{id}.tar"), "");
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

/// Waits for a build that waits for a file named `go`, and gives that file and its cell's name.
fn waiting(lab: &Lab, turn: &str) -> (PathBuf, String) {
    let mut found = None;
    wait_until("a build", || {
        let files = walkdir::WalkDir::new(lab.path("cache/spack-agent/slurm/commands"));
        let mut files = files
            .into_iter()
            .flatten()
            .map(walkdir::DirEntry::into_path);
        found = files.find(|path| {
            path.ends_with("logs/build.log")
                && path.ancestors().nth(3).unwrap().ends_with(turn)
                && fs::read_to_string(path).is_ok_and(|log| log.contains("waiting"))
        });
        found.is_some()
    });
    let work = found.unwrap().ancestors().nth(2).unwrap().to_owned();
    (
        work.join("build/go"),
        work.file_name().unwrap().display().to_string(),
    )
}

fn newest_on_the_dashboard(lab: &Lab) -> Value {
    let answers = crate::dashboard::reported(lab);
    answers[answers["overview"]["entries"][0]["path"].as_str().unwrap()].clone()
}

fn verdicts(report: &Value) -> Value {
    let keys = [
        "spec",
        "toolchain",
        "outcome",
        "stage",
        "category",
        "cause",
        "dag_hash",
        "compilers",
    ];
    keys.iter().map(|key| column(report, key)).collect()
}

#[test]
fn a_matrix_gives_what_it_gives_here_although_a_task_is_killed() {
    const MATRIX: &str = "verify hello hello@1.0 hello@1 --toolchain=gcc,clang --json";
    let mut lab = lab("pass tini-clang");
    let local = lab.exec(&words(MATRIX)).exits(2).json();
    let outcomes = json!(["passed", "failed"].repeat(3));
    assert_eq!(column(&local, "outcome"), outcomes);

    let slurm = Slurm::start(&mut lab, &["MaxArraySize=4"]);
    skip_saving_images(&lab);
    // The first build with gcc waits, and the others then find it in the store.
    lab.flags("wait tini-clang");
    let line = format!("{MATRIX} --executor=slurm --cpus=1 --memory=1g --time=9 --logs=logs");
    let running = lab.start(&words(&line));
    let (_, cell) = waiting(&lab, "1");
    let number: usize = cell[..2].parse().unwrap();
    wait_until("both arrays", || slurm.tasks("%i").len() == 6);
    let shown = newest_on_the_dashboard(&lab);
    assert_eq!(column(&shown, "spec"), column(&local, "spec"));
    assert_eq!(shown["results"][number - 1]["outcome"], "running");
    let task = |line: &String| {
        line.split_once('_')
            .map(|(job, index)| (job.parse::<usize>().unwrap(), index.to_owned()))
    };
    let mut tasks: Vec<_> = slurm.tasks("%i").iter().filter_map(task).collect();
    tasks.sort();
    let (job, index) = &tasks[number - 1];
    slurm.command(&format!("scancel --full --signal=KILL {job}_{index}"));
    wait_until("the loss", || running.has_said("submitting it again"));
    wait_until("the end", || {
        for entry in walkdir::WalkDir::new(lab.path("cache"))
            .into_iter()
            .flatten()
        {
            if entry.path().ends_with("logs/build.log") {
                let _ = fs::write(
                    entry.path().parent().unwrap().with_file_name("build/go"),
                    "",
                );
            }
        }
        slurm.is_idle() && slurm.tasks("%i").len() > 6
    });

    let report = running
        .finish()
        .exits(2)
        .says("its Slurm task was lost")
        .json();
    let shown = newest_on_the_dashboard(&lab);
    let log = shown["results"][1]["log"].as_str().unwrap();
    assert!(shown["logs"][log]["cause"].is_object(), "{shown}");
    assert_eq!(verdicts(&report), verdicts(&local));
    assert_eq!(slurm.tasks("%c/%m/%l"), ["1/1280M/9:00"; 7]);
    let log = report["results"][1]["log"].as_str().unwrap();
    assert!(log.contains("logs/02-hello-clang/") && lab.read(log).contains("error:"));
    assert_eq!(containers(&lab), 0);
}

#[test]
fn a_submitter_may_leave_and_come_back_but_not_to_other_recipes() {
    let mut lab = lab("wait");
    let slurm = Slurm::start(&mut lab, &["MaxArraySize=0"]);
    skip_saving_images(&lab);
    let verify =
        |lab: &Lab, more: &str| lab.start(&words(&format!("verify hello --executor=slurm {more}")));
    verify(&lab, "--resume")
        .finish()
        .exits(1)
        .says("no command with these specs");
    verify(&lab, "--partition=none")
        .finish()
        .exits(1)
        .says("no node in the partition none");
    verify(&lab, "--cpus=64")
        .finish()
        .exits(1)
        .says("the largest node has 4");
    lab.exec(&words("verify hello --time=1"))
        .exits(1)
        .says("--time is for Slurm");

    let running = verify(&lab, "--partition=main --sbatch-arg=--hold");
    wait_until("the task", || running.has_said("tasks submitted"));
    lab.flags("pass");
    slurm.command("scontrol release 1");
    running
        .finish()
        .exits(1)
        .says("packages has changed since the task was submitted");
    lab.flags("wait");

    let running = verify(&lab, "--resume");
    let (go, _) = waiting(&lab, "2");
    verify(&lab, "--resume")
        .finish()
        .exits(1)
        .says("another command is watching");
    running.stop(Signal::SIGHUP);
    lab.exec(&words("cache prune"))
        .exits(1)
        .says("may still need the cache");
    fs::write(&go, "").unwrap();
    slurm.wait_until_idle();

    lab.flags("pass");
    verify(&lab, "--resume")
        .finish()
        .exits(1)
        .says("packages has changed");
    lab.flags("wait");
    verify(&lab, "--quiet").finish().exits(0).says("1 passed");
    assert_eq!(slurm.tasks("%T/%c"), ["COMPLETED/4"; 2]);
    let dir = go.ancestors().nth(6).unwrap();
    assert!(dir.join("arrays").exists() && !dir.join("program").exists());
}

#[test]
fn two_nodes_build_a_dependency_once_and_once_more_after_an_edit_that_spack_does_not_see() {
    let on_lib = "depends_on(\"lib\")";
    let recipes = [
        ("left", on_lib),
        ("right", on_lib),
        ("lib", "# build: wait"),
    ];
    let mut lab = Maintainer::of(&recipes).lab;
    lab.unset("workspace.host_spack_executable");
    lab.set("runner.spack_checkout", "spack");
    lab.set("runner.network", "none");
    let slurm = Slurm::with_own_volumes(&mut lab);
    skip_saving_images(&lab);
    let verify = words("verify left right --executor=slurm --cpus=1 --memory=1g --json");
    let built = |report: Value| {
        let cells = column(&report, "built");
        let mut all: Vec<Vec<String>> = serde_json::from_value(cells).unwrap();
        all.sort_by_key(Vec::len);
        all.iter().map(Vec::len).collect::<Vec<_>>()
    };

    let mut running = lab.start(&verify);
    wait_until("the other node's wait", || {
        running.has_said("waiting for another task that is building lib@1.0") || running.has_ended()
    });
    let stores = ["node1", "node2"].map(|node| {
        let prefix = &lab.env["SPACK_AGENT_VOLUME_PREFIX"];
        let name = format!("{prefix}{node}-spack-agent-store-gcc");
        let dir = podman(&["volume", "inspect", "--format={{.Mountpoint}}", &name]);
        fs::write(PathBuf::from(dir.trim()).join("go"), "").unwrap();
        PathBuf::from(dir.trim())
    });
    let builds_of_lib = || {
        let builds = stores.iter().map(|store| lab.read(store.join("builds")));
        builds.collect::<String>().matches("lib@").count()
    };
    let ended = running.finish().exits(0);
    let report = ended.says("took lib@1.0 from the cluster's build cache");
    assert_eq!((built(report.json()), builds_of_lib()), (vec![1, 2], 1));
    assert_eq!(slurm.tasks("%N"), ["node1", "node2"]);

    lab.write("packages/spack_repo/builtin/packages/lib/flags.txt", "-O3");
    let report = lab.exec(&verify).exits(0).json();
    assert_eq!((built(report), builds_of_lib()), (vec![1, 2], 2));
}

#[test]
fn odd_paths_reach_a_task_as_they_are() {
    let mut lab = Lab::replayed("pass");
    lab.take_odd_name();
    lab.point("XDG_CACHE_HOME", "cache");
    let _slurm = Slurm::start(&mut lab, &[]);
    skip_saving_images(&lab);
    let line = "verify hello --executor=slurm --cpus=1 --memory=1g --json";
    let report = lab.exec(&words(line)).exits(0).json();
    assert_eq!(column(&report, "outcome"), json!(["passed"]));

    lab.point("XDG_CACHE_HOME", r"a\b");
    let refused = lab.exec(&words(line)).exits(1);
    refused.says("which has a backslash");
}
