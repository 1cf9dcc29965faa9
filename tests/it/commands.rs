//! The commands around the loop, and what all commands have in common.

use serde_json::json;

use crate::lab::{Lab, podman};

#[test]
fn bad_usage_exits_1_and_help_exits_0() {
    let lab = Lab::replayed("pass");
    lab.exec(&["run", "--again"]).exits(1).says("--again");
    lab.exec(&[]).exits(1).says("Usage");
    lab.exec(&["--help"]).exits(0).says("Exit codes");
    lab.exec(&["--version"])
        .exits(0)
        .says(env!("CARGO_PKG_VERSION"));
    lab.exec(&["completions", "bash"]).exits(0).says("--resume");
}

#[test]
fn each_command_that_help_lists_has_a_manual_page() {
    let lab = Lab::replayed("pass");
    lab.exec(&["man", "man/man1"]).exits(0);
    lab.assistant(&["man", "man/man1"]).exits(0);
    let helps = [
        ("spack-agent", lab.exec(&["--help"])),
        ("pkg-assistant", lab.assistant(&["--help"])),
    ];
    let listed = regex::Regex::new(r"(?m)^  ([a-z]+)  ").unwrap();
    for (program, help) in helps {
        let names = listed
            .captures_iter(&help.stdout)
            .map(|it| it[1].to_owned());
        let names: Vec<_> = names.filter(|name| name != "help").collect();
        assert!(names.len() > 10, "{names:?}");
        for name in names {
            let page = lab.read(format!("man/man1/{program}-{name}.1"));
            assert!(page.contains(".SH SYNOPSIS"), "{page}");
        }
        assert!(
            lab.read(format!("man/man1/{program}.1"))
                .contains("Exit codes")
        );
        assert!(!lab.path(format!("man/man1/{program}-task.1")).exists());
    }
    assert!(
        lab.read("man/man1/spack-agent-cache-prune.1")
            .contains("stores")
    );
}

#[test]
fn an_error_shows_the_line_and_is_one_json_document() {
    let lab = Lab::replayed("pass");
    lab.write("other.toml", "[goal]\nspek = \"hello\"\n");
    let before = lab.exec(&["--config", "other.toml", "config"]).exits(1);
    let after = lab
        .exec(&["config", "--config", "other.toml", "--json"])
        .exits(1);
    assert_eq!(before.stderr, after.stderr);
    assert!(after.json()["error"]["hint"].to_string().contains("spec"));
    before.says("other.toml:2:1").says("2 │ spek");
}

#[test]
fn status_without_a_session_creates_nothing() {
    let lab = Lab::replayed("pass");
    let status = lab.status();
    assert_eq!(
        [
            &status["state"],
            &status["model_calls"],
            &status["attempts"]
        ],
        [&json!("none"), &json!(0), &json!([])]
    );
    assert!(!lab.path(".spack-agent").exists());
}

#[test]
fn init_writes_a_file_that_config_resolves() {
    let lab = Lab::replayed("pass");
    let init = [
        "init",
        "hello@1.0",
        "--source=source",
        "--packages=packages",
        "--config=new.toml",
    ];
    lab.exec(&init).exits(0);
    lab.exec(&init).exits(1).says("already exists");
    let shown = lab
        .exec(&["config", "--config=new.toml", "--json"])
        .exits(0)
        .json();
    assert_eq!(shown["workspace"]["recipe"], json!(lab.recipe()));
    assert_eq!(
        shown["images"],
        json!(["spack-agent-builder:gcc", "spack-agent-agent:gcc"])
    );
}

#[test]
fn config_shows_the_mounts_and_the_graph() {
    let lab = Lab::replayed("pass");
    let store = format!("volume {}", lab.volume("store-gcc"));
    let shown = lab.exec(&["config", "--dag"]).exits(0);
    shown
        .says("/workspace/packages")
        .says(&store)
        .says("^gcc@=14");
    assert!(!lab.path(".spack-agent").exists());
}

#[test]
fn doctor_names_a_problem_with_its_remedy() {
    let mut lab = Lab::replayed("pass");
    lab.run().verified();
    lab.exec(&["doctor"])
        .exits(0)
        .says("spack-agent-builder:gcc is current");

    lab.unset("runner.spack_checkout");
    lab.set("agent.kind", "copilot");
    lab.env.insert(
        "XDG_CACHE_HOME".into(),
        lab.path("cache").display().to_string(),
    );
    let report = lab.exec(&["doctor", "--json"]).exits(1).json();
    let findings = report["findings"].as_array().unwrap().iter();
    let problems: Vec<_> = findings.filter(|it| it["level"] == "problem").collect();
    assert_eq!(
        problems.iter().map(|it| &it["topic"]).collect::<Vec<_>>(),
        ["spack", "agent"]
    );
    assert!(problems.iter().all(|it| it["remedy"].is_string()));
    lab.set("agent.kind", "rules");
    lab.run().exits(1).says("cache/spack-agent/upstream/spack");
}

#[test]
fn cache_adds_lists_and_prunes() {
    // On the host backend and in a cache of its own, so that pruning leaves other tests alone.
    let mut lab = Lab::replayed("wait");
    lab.on_host(&lab.path("spack/bin/spack"));
    lab.env.insert(
        "XDG_CACHE_HOME".into(),
        lab.path("cache").display().to_string(),
    );
    lab.write("abc.tar.gz", "abc");
    lab.exec(&["cache", "add", "abc.tar.gz"])
        .exits(0)
        .says("ba7816bf8f01cfea");
    lab.exec(&["cache", "add", "absent.tar.gz"])
        .exits(1)
        .says("absent.tar.gz");
    let running = lab.start(&["run", "--json"]);
    lab.wait_for_log(1, "waiting in");
    lab.exec(&["cache", "prune", "--stores"])
        .exits(1)
        .says("may be using the cache");
    lab.write(".spack-agent/work/01/build/go", "");
    running.finish().verified();

    let listed = || lab.exec(&["cache", "list"]).exits(0);
    lab.exec(&["cache", "prune"]).exits(0).says("indexes");
    listed().says("(1 archive)").says("store-gcc");
    // The store of a toolchain whose file is gone.
    let volumes = lab.env["SPACK_AGENT_VOLUME_PREFIX"].clone() + "volumes";
    let gone = lab.volume("store-gone");
    lab.write(format!("cache/spack-agent/{volumes}/{gone}/file"), "");
    listed().says("store-gone");
    lab.exec(&["cache", "prune", "--stores"]).exits(0);
    assert!(!listed().says("(1 archive)").stdout.contains("store-g"));
}

#[test]
fn removing_the_store_volume_forces_a_rebuild() {
    let lab = Lab::replayed("pass");
    let built = lab.run().verified().last()["built"].clone();
    assert_eq!(lab.run().verified().last()["built"], json!([]));
    podman(&["volume", "rm", &lab.volume("store-gcc")]);
    assert_eq!(lab.run().verified().last()["built"], built);
}
