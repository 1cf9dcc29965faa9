//! A real compiler that is killed, interrupted or orphaned.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use serde_json::json;

use super::build_cache::serve_from_build_cache;
use crate::lab::{Lab, Running, podman, stdout_of, wait_until};

const PACKAGES: &str = "packages/spack_repo/lab/packages";

/// Starts a run whose compiler waits on a pipe, and returns that compiler's process id.
fn compiling(lab: &Lab) -> (Running, String) {
    let name = lab.root().file_name().unwrap().to_str().unwrap();
    nix::unistd::mkfifo(&lab.path("source").join(name), Mode::S_IRWXU).unwrap();
    lab.flags(&format!("-I/workspace/source '-DENDLESS=<{name}>'"));
    let running = lab.start(&["run", "--json"]);
    wait_until("the compiler", || !compilers(lab).is_empty());
    (running, compilers(lab).remove(0))
}

fn compilers(lab: &Lab) -> Vec<String> {
    let mark = format!("ENDLESS=<{}>", lab.root().file_name().unwrap().display());
    let is_ours = |process: &fs::DirEntry| {
        let argv = fs::read(process.path().join("cmdline")).unwrap_or_default();
        let argv = String::from_utf8_lossy(&argv);
        argv.contains("/cc1\0") && argv.contains(&mark)
    };
    let processes = fs::read_dir("/proc").unwrap().flatten().filter(is_ours);
    processes
        .map(|it| it.file_name().into_string().unwrap())
        .collect()
}

#[test]
fn an_interrupt_leaves_no_compiler() {
    let lab = Lab::real();
    let (running, _) = compiling(&lab);
    running.stop(Signal::SIGINT).exits(130);
    assert_eq!(compilers(&lab), [""; 0]);
    assert_eq!(lab.containers(), [""; 0]);
}

/// A package of data. Its install logs its name in the download volume, and waits there half done.
fn add_gated_package(lab: &Lab, name: &str, below: Option<&str>) {
    let dependency = below.map(|it| format!("depends_on('{it}')"));
    let recipe = include_str!("gated_package.py.in")
        .replace("NAME", &name.to_uppercase())
        .replace("DEPENDENCY", &dependency.unwrap_or_default());
    lab.write(format!("{PACKAGES}/{name}/package.py"), &recipe);
}

#[test]
fn finished_dependencies_outlast_signals_and_edits_and_half_installed_ones_do_not() {
    let mut lab = Lab::real();
    let chain = ["v", "w", "x", "y", "z"];
    for (at, name) in chain.iter().enumerate() {
        add_gated_package(&lab, name, chain[..at].last().copied());
    }
    lab.edit_recipe("    depends_on(", "    depends_on('z')\n    depends_on(");
    let gates = lab.volume_dir("downloads");
    let begun = || fs::read_to_string(gates.join("begun")).unwrap_or_default();
    let build_up_to = |lab: &Lab, args: &[&str], finished: &str, waiting: char| {
        let running = lab.start(args);
        lab.write(gates.join(finished), "");
        wait_until("the next gate", || begun().ends_with(waiting));
        running
    };
    let verify = ["verify", "hello"];
    build_up_to(&lab, &verify, "v", 'w').stop(Signal::SIGINT);
    build_up_to(&lab, &verify, "w", 'x').stop(Signal::SIGKILL);
    lab.flags("-DOTHER");
    lab.set("goal.build_local_source", true);
    let running = lab.start(&["run", "--json"]);
    wait_until("the second try", || begun().ends_with("xx"));

    lab.write(gates.join("x"), "");
    wait_until("the next gate", || begun().ends_with('y'));
    lab.write("source/README", "saved");
    let touched = ["hello", "x", "y"].map(|it| lab.path(format!("{PACKAGES}/{it}/package.py")));
    stdout_of(Command::new("touch").args(touched));
    lab.write(gates.join("y"), "");
    wait_until("the last gate", || begun().ends_with('z'));
    lab.write(format!("{PACKAGES}/z/its-own-input"), "new");
    lab.write(gates.join("z"), "");
    let run = running.finish().verified();
    assert_eq!(begun(), "vwwxxyzz", "{}", run.stderr);
    assert_eq!(run.last()["built"], json!(["z@1.0", "hello@1.0"]));
}

#[test]
fn what_a_binary_cache_spares_is_no_reason_to_build_again_and_an_early_exit_is_no_install() {
    let mut lab = Lab::real();
    add_gated_package(&lab, "a", None);
    add_gated_package(&lab, "b", Some("a"));
    let [a, b] = ["a", "b"].map(|name| {
        lab.write(lab.volume_dir("downloads").join(name), "");
        format!("{PACKAGES}/{name}/package.py")
    });
    lab.edit(b, "'a')", "'a', type='build')");
    lab.edit_recipe("    depends_on(", "    depends_on('b')\n    depends_on(");
    serve_from_build_cache(&mut lab, "b");
    podman(&["volume", "rm", &lab.volume("store-gcc")]);
    let first = lab.run().verified().last();
    assert_eq!(first["from_binary_cache"], json!(["b@1.0"]));
    assert_eq!(lab.run().verified().last()["built"], json!([]));

    lab.edit(
        a,
        "while not",
        "__import__('os')._exit(0)\n        while not",
    );
    lab.run().fails("build", "install", "did not install a@1.0");
}

#[test]
fn a_resume_adopts_the_very_same_compiler() {
    let lab = Lab::real();
    let (running, compiler) = compiling(&lab);
    running.stop(Signal::SIGKILL);
    let resumed = lab.start(&["run", "--resume", "--json"]);
    wait_until("the adoption", || resumed.has_said("adopting the build"));
    assert_eq!(compilers(&lab), [compiler]);
    fs::write(
        lab.path("source").join(lab.root().file_name().unwrap()),
        "\n",
    )
    .unwrap();
    resumed.finish().verified().outcomes(&["passed"]);
}

#[test]
fn a_killed_compiler_is_out_of_memory_and_no_fault_of_the_recipe() {
    let mut lab = Lab::real();
    lab.flags("-DGREEDY");
    lab.set("runner.memory", "400m");
    lab.set("runner.cpus", 2);
    lab.agent("exit 1");
    let run = lab.run();
    if run.json()["state"] == "verified" {
        // Rootless Podman on cgroup v1 cannot limit memory, and the user must be told so.
        run.says("ignore");
        return;
    }
    let run = run.exits(1).says("runner.memory");
    assert_eq!(run.last()["category"], "out-of-memory");
    assert_eq!(run.json()["model_calls"], 0);
}
