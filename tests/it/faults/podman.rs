//! Podman loses the service, a volume, an image or a container, while a job needs it.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{PROVE, SHARDS, Traces};
use crate::lab::{Lab, Running, podman, wait_until};
use crate::skills::{OUTPUT, SUMS, Toy};

const STOPPED: &str = "the Podman service has stopped";
const GATE: &str = "echo at the gate; until [ -e $SPACK_AGENT_STATE/go ]; do sleep 0.05; done";

fn wait_for(running: &mut Running, text: &str) {
    wait_until(text, || running.has_said(text) || running.has_ended());
}

fn kill_service(traces: &Traces) {
    // A rootless Podman is two processes, and the first may end with the second.
    let services = traces.services().into_iter().map(Pid::from_raw);
    let killed = services.filter(|pid| kill(*pid, Signal::SIGKILL).is_ok());
    assert_ne!(killed.count(), 0);
}

/// Asserts that a removal is reported: as one, or as a stop if the job ended before it was gone.
#[track_caller]
fn is_told_of_a_removal(running: Running) {
    let said = running.finish().exits(1).stderr;
    let is_told = said.contains("was removed while") || said.contains("stopped from outside");
    assert!(is_told, "{said}");
}

#[test]
fn a_dead_service_costs_neither_a_build_nor_a_plan() {
    let mut lab = Lab::replayed("compile-gcc");
    let traces = Traces::of(&mut lab);
    lab.agent(&format!("{GATE}; echo wait >flags.txt"));
    let mut running = lab.start(&["run", "--json"]);
    wait_for(&mut running, "at the gate");
    kill_service(&traces);
    lab.write(".spack-agent/work/02/plan/agent/go", "");
    running.finish().exits(1).says(STOPPED);

    let mut running = lab.start(&["run", "--resume", "--json"]);
    wait_for(&mut running, "waiting in");
    kill_service(&traces);
    running.finish().exits(1).says(STOPPED);

    lab.write(".spack-agent/work/02/build/go", "");
    let resumed = lab.resume().verified().outcomes(&["failed", "passed"]);
    assert_eq!(resumed.says("adopting the build").json()["model_calls"], 1);
    traces.are_gone();
}

#[test]
fn a_removed_store_or_a_stopped_expectation_costs_no_model_call() {
    let mut lab = Lab::replayed("wait");
    let traces = Traces::of(&mut lab);
    lab.agent("exit 1");
    let mut running = lab.start(&["run", "--json"]);
    wait_for(&mut running, "waiting in");
    podman(&["volume", "rm", "--force", &lab.volume("store-gcc")]);
    is_told_of_a_removal(running);

    lab.flags("pass");
    let command =
        "[ -e $SPACK_AGENT_SOURCE/go ] || { echo at the $((1 + 1))nd gate; sleep 600; }; hello";
    let resume = ["run", "--resume", "--json"];
    lab.resume().verified().outcomes(&["passed"]);
    lab.set("goal.expect_commands", vec![command]);
    let mut running = lab.start(&resume);
    wait_for(&mut running, "at the 2nd gate");
    for id in lab.containers() {
        podman(&["stop", &id]);
    }
    running.finish().exits(1).says("stopped from outside");
    lab.write("source/go", "");
    let resumed = lab.resume().verified().outcomes(&["passed"; 2]);
    assert_eq!(resumed.json()["model_calls"], 0);
    traces.are_gone();
}

#[test]
fn a_proof_that_loses_its_service_or_its_store_is_an_error_and_no_verdict() {
    let mut lab = Lab::replayed("wait");
    let traces = Traces::of(&mut lab);
    let mut running = lab.start(&PROVE);
    wait_for(&mut running, "waiting in");
    let filter = format!("--filter=name={}", lab.volume("scratch"));
    for volume in podman(&["volume", "ls", "--quiet", &filter]).lines() {
        // The proof may have removed it by now.
        let mut remove = std::process::Command::new("podman");
        remove.args(["volume", "rm", "--force", volume]);
        remove.output().unwrap();
    }
    is_told_of_a_removal(running);

    let mut running = lab.start(&PROVE);
    wait_for(&mut running, "waiting in");
    kill_service(&traces);
    running.finish().exits(1).says(STOPPED);
    assert!(!lab.path("hello-gcc.proof.json").exists());
    lab.flags("pass");
    lab.exec(&PROVE).exits(0);
    traces.are_gone();
}

#[test]
fn a_skill_run_keeps_its_shards_when_its_service_or_its_image_goes() {
    let mut toy = Toy::on("podman");
    let traces = Traces::of(&mut toy);
    toy.prelude(
        "import os, time
if wanted & {1, 2}:
    print('at the gate of', min(wanted))
    while not os.path.exists('go'):
        time.sleep(0.02)",
    );
    let go = |attempt| toy.write(format!("workspaces/runs/toy/tmp/run/{attempt}/work/go"), "");
    // An image that no other test uses, on top of the one that they share.
    toy.call("plan --input in.txt").exits(0);
    let skill = "workspaces/skills/toy/Containerfile";
    let own = format!("{}LABEL lab={}\n", toy.read(skill), traces.prefix);
    toy.write(skill, &own);
    let remove_image = || {
        let filter = format!("--filter=label=lab={}", traces.prefix);
        let images = podman(&["images", "--quiet", &filter]);
        let image = images.lines().next().unwrap();
        podman(&["rmi", "--force", "--no-prune", image]);
    };
    let resume = format!("{SHARDS} --resume");

    let mut running = toy.begin(SHARDS);
    wait_for(&mut running, "at the gate of 1");
    kill_service(&traces);
    running.finish().exits(1).says(STOPPED);
    go("shard-002/attempt-1");

    let mut running = toy.begin(&resume);
    wait_for(&mut running, "at the gate of 2");
    remove_image();
    is_told_of_a_removal(running);

    let mut running = toy.begin(&resume);
    wait_for(&mut running, "at the gate of 2");
    go("shard-003/attempt-2");
    running.finish().exits(0).says("image has been rebuilt");
    remove_image();
    assert_eq!(toy.attempts(), [1, 1, 2, 1]);
    assert_eq!(toy.read(OUTPUT), SUMS);
    traces.are_gone();
}

#[test]
fn a_request_that_podman_fails_once_is_sent_again() {
    let mut lab = Lab::replayed("pass");
    let program = include_str!("../stand_in/unsteady_podman.py");
    lab.write_program("bin/podman", program);
    lab.put_first_on_path("bin");
    lab.run().verified();
    let refused = lab.read("bin/refused");
    for (method, kind) in [
        ("GET", "/images/"),
        ("GET", "/containers/"),
        ("GET", "/volumes/"),
        ("DELETE", "/containers/"),
    ] {
        let is_it = |line: &str| line.starts_with(method) && line.contains(kind);
        assert!(refused.lines().any(is_it), "no {method} {kind}: {refused}");
    }
}
