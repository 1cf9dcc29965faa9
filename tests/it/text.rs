//! Paths, specs and logs that mean something to a shell, a parser or a terminal.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::lab::{GOOD_VERDICT, Lab, Running, podman, podman_run, stdout_of, wait_until};
use crate::verify::column;

#[test]
fn odd_paths_work_as_mounts_and_in_a_shell_that_outlasts_another_verify() {
    let mut lab = Lab::replayed("compile-gcc");
    lab.take_odd_name();
    lab.point("XDG_CACHE_HOME", "cache");
    lab.write("site/note", "the site's");
    lab.set("runner.spack_config", "site");
    let verify = || lab.exec(&["verify", "hello", "--json"]).exits(2);
    let report = verify().says("undeclared").json();
    let read = r#"echo inside >&2; until [ -e "$SPACK_AGENT_STATE/go" ]; do sleep 0.05; done
        cat "$SPACK_AGENT_SITE/note" /workspace/packages/*/*/repo.yaml"#;
    let shell = lab.start(&["shell", "--", "sh", "-c", read]);
    wait_until("the shell", || shell.has_said("inside"));
    // It removes the containers of runs that have ended.
    verify();
    let work = report["results"][0]["work"].as_str().unwrap();
    lab.write(format!("{work}/build/go"), "");
    let shown = shell.finish().exits(0);
    assert!(shown.stdout.starts_with("the site'srepo:"));

    let script = shlex::try_quote(GOOD_VERDICT).unwrap();
    lab.agent(&format!("echo pass >flags.txt; script {script}"));
    lab.run().verified().outcomes(&["failed", "passed"]);
}

#[test]
fn an_image_is_built_from_odd_paths() {
    let mut lab = Lab::for_skills();
    lab.take_odd_name();
    lab.point("XDG_CACHE_HOME", "cache");
    // An image of its own, so that no stored layer can stand in for the build.
    let name = format!("odd-{}", uuid::Uuid::new_v4().simple());
    lab.assistant(&["skill", "new", &name]).exits(0);
    let file = format!("workspaces/skills/{name}/Containerfile");
    let step = format!("RUN . /run/site/env && echo built >/{name}\n");
    lab.write(&file, &(lab.read(&file) + &step));

    let sampled = lab.assistant(&["sample", "--skill", &name, "--backend=podman"]);
    let listed = podman(&["images", "--format={{.Repository}}:{{.Tag}}"]);
    let tags: Vec<_> = listed.lines().filter(|it| it.contains(&name)).collect();
    sampled.exits(0);
    let content = podman_run(&["--network=none", tags[0], "cat", &format!("/{name}")]);
    podman(&[&["rmi", "--no-prune"], &tags[..]].concat());
    assert_eq!(content, "built\n");
}

#[test]
fn a_path_that_spack_cannot_use_is_named_before_any_job() {
    let mut lab = Lab::replayed("pass");
    lab.take_odd_name();
    lab.on_host(&lab.path("spack/bin/spack"));
    let refused = lab.run().exits(1);
    refused.says("/bin/spack: its directory goes on PATH, where no name can have ':'");
    lab.point("XDG_CACHE_HOME", "cache");
    let refused = lab.run().exits(1).says("hint: set XDG_CACHE_HOME");
    refused.says("cannot build in a prefix that has ' '");

    let latin = lab.path(OsStr::from_bytes(b"caf\xe9"));
    let mut with_cache = lab.command(&["verify", "hello"]);
    with_cache.env("XDG_CACHE_HOME", &latin);
    let mut with_argument = lab.command(&["explain", "--json"]);
    with_argument.arg(&latin);
    for command in [with_cache, with_argument] {
        let refused = Running::start(command).finish().exits(1);
        refused.says("caf\u{fffd}").says("is not valid UTF-8");
    }
}

#[test]
fn a_spec_that_names_its_compiler_is_built_with_that_toolchain_only() {
    let mut lab = Lab::replayed("pass");
    let spec = "hello%clang";
    lab.set("goal.spec", spec);
    for args in [&["run"][..], &["verify", spec], &["prove", spec]] {
        let refused = lab.exec(args).exits(1);
        refused.says("hint: choose clang with --toolchain or runner.toolchain");
    }
    let report = lab.exec(&["verify", spec, "--toolchain=gcc,clang", "--json"]);
    let outcomes = column(&report.exits(0).json(), "outcome");
    assert_eq!(outcomes, json!(["skipped", "passed"]));
}

#[test]
fn init_writes_a_spec_and_odd_paths_as_they_are() {
    let mut lab = Lab::replayed("pass");
    lab.take_odd_name();
    let spec_with_flags = r#"py-foo@1.2: cflags="-O2 -g""#;
    for (spec, toolchain) in [
        ("foo~x", None),
        ("foo%gcc", Some("gcc")),
        ("foo %oneapi", Some("oneapi")),
        ("foo ^bar", None),
        (spec_with_flags, None),
    ] {
        let places = ["--source=source", "--packages=packages"];
        let init = ["init", spec, "--config=new/a.toml", "--force"];
        lab.exec(&[&init[..], &places].concat()).exits(0);
        let written: Value = toml::from_str(&lab.read("new/a.toml")).unwrap();
        assert_eq!(written["goal"]["spec"], spec);
        assert_eq!(written["runner"]["toolchain"].as_str(), toolchain);
        let source = &written["workspace"]["source_repository"];
        assert_eq!(source.as_str(), lab.path("source").to_str());
    }
}

/// The action's own step, with the real program, a hostile log and the runner's variables.
#[test]
fn inputs_and_log_lines_stay_text_in_the_action() {
    let action: Value = serde_saphyr::from_str(include_str!("../../action.yml")).unwrap();
    let steps = action["runs"]["steps"].as_array().unwrap();
    let mut scripts = steps.iter().filter_map(|step| step["run"].as_str());
    assert!(scripts.all(|script| !script.contains("${{")));
    let step = steps.iter().find(|step| step["name"] == "Verify").unwrap();

    let mut lab = Lab::replayed("compile-gcc");
    let cause = "hello.c:1:1: error: ]]> <b> | ``` ##[error]x";
    let log = format!("::add-mask::a\n\x1b]0;title\x07\x01{cause}\n ::stop-commands::b\n");
    for name in ["install", "stage"] {
        lab.write(format!("spack/failure-logs/compile-gcc/{name}.log"), &log);
    }
    let spec = r#"hello cflags="$(touch ran) `touch ran` * <a|b>""#;
    let reports = "out $(touch ran), 'a'\n::warning::b";
    let program = Path::new(env!("CARGO_BIN_EXE_spack-agent")).with_file_name("");
    let path = format!("{}:{}", program.display(), std::env::var("PATH").unwrap());
    let variables = [
        ("PATH", path.as_str()),
        ("GITHUB_ACTIONS", "true"),
        ("GITHUB_STEP_SUMMARY", "summary"),
        ("SPECS", &format!("{spec}\r\n\n")),
        ("CHANGED", ""),
        ("PACKAGES", "packages"),
        ("TOOLCHAIN", "gcc"),
        ("ARGS", "--verbose"),
        ("REPORTS", reports),
    ];
    lab.env
        .extend(variables.map(|(name, value)| (name.into(), value.into())));
    let script = step["run"].as_str().unwrap();
    lab.launcher = ["bash", "-ec", script].map(String::from).into();

    let ended = lab.exec(&[]).exits(2).says("add-mask");
    lab.launcher.clear();
    let printed = ended.stdout + &ended.stderr;
    assert!(!lab.path("ran").exists());
    assert!(!printed.contains(['\x1b', '\x01']) && !printed.contains("##["));
    let commands = printed.lines().filter(|it| it.trim().starts_with("::"));
    let others: Vec<_> = commands
        .filter(|it| !it.starts_with("::warning file="))
        .collect();
    assert!(
        matches!(others[..], [only] if only.starts_with("::error file=")),
        "{others:?}"
    );

    let read = "import sys, xml.etree.ElementTree as xml
case = xml.parse(sys.argv[1]).find('.//testcase')
print(case.get('name'), case[0].get('message'), sep='\\n')";
    let junit = lab.path(reports).join("junit.xml");
    let parsed = stdout_of(Command::new("python3").args(["-c", read]).arg(junit));
    assert_eq!(parsed, format!("{spec}\n{cause}\n"));
    let summary = lab.read("summary");
    let row = format!("| `` {} `` | ❌", spec.replace('|', "\\|"));
    assert!(summary.contains(&row), "{summary}");
    assert!(summary.contains(&format!("```` {cause} ````")), "{summary}");

    let refused = lab.exec(&["verify", "a\n::error::b"]).exits(1);
    refused.says("a\n: :error::b");
}
