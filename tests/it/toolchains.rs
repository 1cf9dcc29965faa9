//! Several toolchains at once, and toolchains of the user's own, on the replayed Spack.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::lab::{Lab, podman, wait_until};
use crate::slurm::Slurm;
use crate::verify::column;

fn lab(cases: &str) -> Lab {
    let mut lab = Lab::replayed(cases);
    lab.set("runner.toolchain", vec!["gcc", "clang"]);
    lab
}

#[test]
fn the_planner_sees_every_failure_and_its_recipe_must_pass_them_all() {
    let mut lab = lab("header compile-gcc");
    lab.agent(
        r#"if [ "$STEP" -eq 2 ]; then
             cat /workspace/state/logs/{gcc,clang}/hello-build.log >/dev/null || exit 1
             echo 'pass link' >flags.txt
           else
             echo pass >flags.txt
           fi
           script "printf '=== VERDICT ===\nexit_code=0\ngoal_met=yes\n'""#,
    );
    let run = lab
        .run()
        .verified()
        .outcomes(&["failed", "failed", "passed"]);
    let status = run.says("✗ clang").says("✓ gcc").json();
    let cause = |attempt: usize, toolchain: usize| {
        status["attempts"][attempt]["toolchains"][toolchain]["cause"].as_str()
    };
    assert_ne!(cause(0, 0), cause(0, 1));
    for toolchain in 0..2 {
        assert!(lab.prompt(2).contains(cause(0, toolchain).unwrap()));
    }
    assert_eq!(cause(1, 0), None);
    assert!(lab.prompt(3).contains(cause(1, 1).unwrap()));
}

#[test]
fn toolchains_build_at_once_and_a_resume_adopts_them_all() {
    let mut lab = lab("wait");
    lab.set("runner.memory", "256m");
    let run = lab.start(&["run"]);
    let logs =
        ["gcc", "clang"].map(|it| lab.path(format!(".spack-agent/work/01/{it}/logs/build.log")));
    let read = || {
        logs.each_ref()
            .map(|log| fs::read_to_string(log).unwrap_or_default())
    };
    wait_until("both builds", || {
        read().iter().all(|log| log.ends_with('\n'))
    });
    let begun = read();
    run.stop(Signal::SIGKILL);

    let resumed = lab.start(&["run", "--resume", "--json"]);
    for toolchain in ["gcc", "clang"] {
        wait_until("an adoption", || {
            resumed.has_said(&format!("{toolchain}: adopting the build"))
        });
        lab.write(format!(".spack-agent/work/01/{toolchain}/build/go"), "");
    }
    resumed.finish().verified().outcomes(&["passed"]);
    let transcript = lab.read(".spack-agent/step_01.log");
    for (begun, ended) in begun.iter().zip(read()) {
        assert!(ended.starts_with(begun) && transcript.contains(begun));
    }
}

const DIR: &str = "config/spack-agent/toolchains";

/// A toolchain that the lab's user has defined. Its image goes when this does.
struct Added {
    name: String,
}

impl Added {
    /// It has gcc's compilers, and one layer on gcc's image.
    fn to(lab: &mut Lab, label: &str) -> Self {
        let name = format!("{label}-{}", std::process::id());
        let definition = format!(
            "name = '{name}'\nmark = 'GCC:'\nsystem = true\n\
             [compilers]\nc = 'gcc'\ncxx = 'gcc'\nfortran = 'gcc'\n\
             [image]\ncontainerfile = 'Containerfile'\nparent = 'gcc'\n"
        );
        lab.write(format!("{DIR}/mine.toml"), &definition);
        let layer = format!("ARG BASE\nFROM ${{BASE}}\nENV TOOLCHAIN={name}\n");
        lab.write(format!("{DIR}/Containerfile"), &layer);
        lab.point("XDG_CONFIG_HOME", "config");
        lab.env.remove("SPACK_AGENT_TOOLCHAINS");
        lab.set("runner.toolchain", name.as_str());
        Self { name }
    }
}

impl Drop for Added {
    fn drop(&mut self) {
        // Nothing here may panic, since a failed test is unwinding through it.
        let script = r#"podman images --noheading --format '{{.Repository}}:{{.Tag}}' |
                grep "/spack-agent-builder:$0" | xargs --no-run-if-empty podman rmi"#;
        let mut shell = Command::new("sh");
        let _ = shell.args(["-c", script, &self.name]).output();
    }
}

#[test]
fn two_data_files_add_a_toolchain_and_a_session_outlives_them() {
    let mut lab = Lab::replayed("pass");
    let added = Added::to(&mut lab, "added");
    let name = &added.name;
    let build = "def build(request: dict[str, Any]) -> None:\n";
    let check = format!("    assert os.environ['TOOLCHAIN'] == '{name}'\n");
    lab.edit("spack/bin/spack", build, &format!("{build}{check}"));

    let line = ["verify", "hello%gcc", "--toolchain", name, "--json"];
    let cell = lab.exec(&line).exits(0).json()["results"][0].clone();
    assert_eq!([&cell["toolchain"], &cell["outcome"]], [name, "passed"]);
    podman(&["image", "exists", &format!("spack-agent-builder:{name}")]);
    podman(&["volume", "exists", &lab.volume(&format!("store-{name}"))]);
    lab.run().verified();
    let resume = || lab.exec(&["run", "--resume", "--json"]).verified();
    resume().outcomes(&["passed"]);
    let layer = format!("{DIR}/Containerfile");
    lab.edit(layer, "ENV ", "ENV CHANGED=1 ");
    resume().outcomes(&["passed", "passed"]).says("built hello");
    lab.exec(&["prove", "hello", "--out=made.json", "--bundle=made.tar"])
        .exits(0);

    fs::remove_dir_all(lab.path(DIR)).unwrap();
    lab.run().exits(1).says(name);
    lab.unset("runner.toolchain");
    let check = lab.exec(&["prove", "--check=made.json"]).exits(1);
    check.says("is not defined on this host").says("hint: copy");
    lab.exec(&["prove", "--check=made.tar"]).exits(0);
    let status = lab.exec(&["status", "--json"]).verified();
    assert_eq!(&status.last()["toolchain"], name);
}

#[test]
fn only_the_version_that_a_toolchain_names_may_compile() {
    let mut lab = Lab::replayed_on_host("pass");
    let _added = Added::to(&mut lab, "versions");
    let older = r#""gcc": [{"spec": "gcc@12.4.0 languages:=c", "prefix": "/usr"}, "#;
    lab.edit("spack/bin/replay/tools.json", r#""gcc": ["#, older);
    let unclear = lab.run().exits(1).says("gcc@VERSION");
    unclear.says("which gcc it means, of 12.4.0, 14.2.0");

    let file = format!("{DIR}/mine.toml");
    let definition = lab.read(&file);
    let run_with = |version: &str| {
        let compilers = definition.replacen("'gcc'", &format!("'gcc@{version}'"), 3);
        lab.write(&file, &compilers);
        lab.run()
    };
    run_with("9").exits(1).says("Spack finds no gcc@9");
    // The replayed graph has gcc 14, whatever is required.
    run_with("12").fails("solve", "concretization", "compile c with gcc@14.2.0");
    let forced = lab.json(".spack-agent/work/01/kit/forced/packages.yaml");
    assert_eq!(forced["packages"]["c"]["require:"][0], "gcc@12");
    run_with("14").verified();
}

#[test]
fn a_slurm_task_gets_its_submitters_toolchains() {
    let mut lab = Lab::replayed_on_host("pass");
    let added = Added::to(&mut lab, "shipped");
    lab.point("XDG_CACHE_HOME", "cache");
    let _slurm = Slurm::start(&mut lab, &[]);
    let elsewhere = "--sbatch-arg=--export=ALL,XDG_CONFIG_HOME=/nowhere";
    let line = format!("verify hello --json --executor=slurm --cpus=1 --memory=1g {elsewhere}");
    let report = lab
        .exec(&line.split(' ').collect::<Vec<_>>())
        .exits(0)
        .json();
    assert_eq!(report["results"][0]["toolchain"], added.name);
}

#[test]
fn a_spec_and_a_toolchain_must_agree_on_the_version() {
    let mut lab = Lab::replayed_on_host("pass");
    let verify =
        |spec, toolchains| lab.exec(&["verify", spec, "--toolchain", toolchains, "--json"]);
    verify("hello%gcc@12", "gcc@14")
        .exits(1)
        .says("choose gcc@12 with");
    verify("hello", "gcc@new").exits(1).says("as in gcc@12");
    let report = verify("hello%gcc@14", "gcc@14.2,gcc").exits(0).json();
    assert_eq!(column(&report, "toolchain"), json!(["gcc@14.2", "gcc"]));
    assert_eq!(column(&report, "outcome"), json!(["passed", "passed"]));
    let report = verify("hello%gcc@12", "gcc").exits(2).json();
    assert_eq!(column(&report, "outcome"), json!(["skipped"]));

    lab.set("goal.spec", "hello%gcc@12");
    lab.run().exits(1).says("not for gcc, which is at 14.2.0");
    // The site may declare that version, so it is for the concretizer to say.
    lab.write("site/packages.yaml", "packages: {}\n");
    lab.set("runner.spack_config", "site");
    lab.run().verified();
}

#[test]
fn a_wrong_file_stops_the_command_and_is_named() {
    let mut lab = Lab::replayed("pass");
    let added = Added::to(&mut lab, "wrong");
    lab.edit(format!("{DIR}/mine.toml"), &added.name, "clang");
    let refused = lab.exec(&["verify", "hello", "--toolchain", &added.name]);
    let refused = refused.exits(1).says("hint: give this one another name");
    refused.says("mine.toml: there is already a toolchain called clang");
}
