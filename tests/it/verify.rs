//! `verify` on the replayed Spack: selection, reports, and commands that overlap or are stopped.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::lab::{Lab, Running, podman, stdout_of, wait_until};

const RECIPE: &str = "spack_repo/builtin/packages/hello/package.py";

/// A lab with a cache of its own, so that the only runs in it are this test's.
fn lab(cases: &str) -> Lab {
    let mut lab = Lab::replayed(cases);
    let cache = lab.path("cache").display().to_string();
    lab.env.insert("XDG_CACHE_HOME".into(), cache);
    lab
}

/// Starts `verify` in the recipe's directory, where there is no configuration file.
fn verify(lab: &Lab, args: &[&str]) -> Running {
    let spack = lab.path("spack").display().to_string();
    let head = ["verify", "--network=none", "--spack-checkout", &spack];
    let mut command = lab.command(&[&head, args].concat());
    command.current_dir(lab.recipe().parent().unwrap());
    Running::start(command)
}

pub fn column(report: &Value, key: &str) -> Value {
    let cells = report["results"].as_array().unwrap();
    cells.iter().map(|cell| cell[key].clone()).collect()
}

fn containers(lab: &Lab) -> usize {
    let filter = format!("volume={}", lab.volume("downloads"));
    podman(&["ps", "--all", "--quiet", "--filter", &filter])
        .lines()
        .count()
}

/// The directories of the builds that wait for a file named `go`, once there are so many.
fn waiting(lab: &Lab, count: usize) -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    wait_until("the builds", || {
        let files = walkdir::WalkDir::new(lab.path("cache/spack-agent/runs")).into_iter();
        let logs = files
            .flatten()
            .filter(|it| it.path().ends_with("logs/build.log"));
        let logs =
            logs.filter(|it| fs::read_to_string(it.path()).is_ok_and(|it| it.contains("waiting")));
        dirs = logs
            .map(|it| it.path().parent().unwrap().with_file_name("build"))
            .collect();
        dirs.len() == count
    });
    dirs
}

pub fn git(lab: &Lab, args: &[&str]) {
    let mut command = Command::new("git");
    command.args([
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
    ]);
    stdout_of(command.args(args).current_dir(lab.path("packages")));
}

#[test]
fn too_large_a_matrix_is_refused_before_any_job() {
    let lab = lab("pass");
    let specs: Vec<_> = (0..5001).map(|it| format!("hello@1.{it}")).collect();
    let mut args = vec!["--toolchain=gcc,clang", "hello@1.0"];
    args.extend(specs.iter().map(String::as_str));
    let refused = verify(&lab, &args).finish().exits(1);
    refused.says("the matrix has 10002 cells, and the limit is 10000");
}

#[test]
fn one_failure_stops_nothing_and_every_format_tells_of_it() {
    let mut lab = lab("pass tini-clang");
    git(&lab, &["init"]);
    let path = |name| lab.path(name).display().to_string();
    let [junit, markdown, logs, summary] =
        ["out/junit.xml", "out/pr.md", "logs", "summary"].map(path);
    lab.env.insert("GITHUB_ACTIONS".into(), "true".into());
    lab.env.insert("GITHUB_STEP_SUMMARY".into(), summary);
    let args = [
        "hello",
        "--toolchain=clang,GCC",
        "--json",
        "--junit",
        &junit,
        "--markdown",
        &markdown,
        "--logs",
        &logs,
    ];
    let report = verify(&lab, &args).finish().exits(2);
    let report = report.says(&format!(
        "::error file={RECIPE},line=1,title=hello (clang) failed::"
    ));
    let report = report
        .says(&format!("::warning file={RECIPE},line=8,title=license::"))
        .json();

    assert_eq!(column(&report, "toolchain"), json!(["clang", "gcc"]));
    assert_eq!(column(&report, "outcome"), json!(["failed", "passed"]));
    let failed = &report["results"][0];
    let log = Path::new(failed["log"].as_str().unwrap());
    assert!(
        log.starts_with(&logs) && lab.read(log).contains("error:"),
        "{failed}"
    );
    assert!(
        Path::new(failed["work"].as_str().unwrap())
            .join("spec.json")
            .exists()
    );
    assert_eq!(lab.json("logs/report.json"), report);
    assert!(
        lab.read(junit)
            .contains(r#"tests="2" failures="1" errors="0""#)
    );
    assert!(
        lab.read(&markdown)
            .contains(failed["cause"].as_str().unwrap())
    );
    assert!(lab.read(markdown).starts_with(&lab.read("summary")));
    assert_eq!(containers(&lab), 0);
    assert!(!lab.path(".spack-agent").exists());
}

#[test]
fn what_cannot_be_judged_is_an_error_and_the_rest_is_still_verified() {
    let lab = lab("pass out-of-memory");
    let ended = verify(&lab, &["helo", "hello", "--toolchain=gcc,clang"]).finish();
    let ended = ended
        .exits(1)
        .says("did you mean hello?")
        .says("error out-of-memory");
    ended.says("1 passed, 3 errors");
    let refused = verify(&lab, &["hello", "--logs=logs"]).finish();
    refused.exits(1).says("among the recipes");
}

#[test]
fn reports_that_cannot_be_written_leave_no_job_and_no_earlier_report() {
    let lab = lab("wait");
    let [logs, junit] = ["logs", "junit.xml"].map(|name| lab.path(name).display().to_string());
    let args = ["hello", "--logs", &logs, "--junit", &junit, "--force"];
    for earlier in ["logs/report.json", "junit.xml"] {
        lab.write(earlier, "passed");
    }
    let unusable = verify(&lab, &[&args[..], &["--packages=nowhere"]].concat());
    unusable.finish().exits(1);
    assert!(!lab.path("logs/report.json").exists());
    assert_eq!(lab.read(&junit), "");

    let running = verify(&lab, &args);
    let builds = waiting(&lab, 1);
    fs::remove_dir(&logs).unwrap();
    lab.write("logs", "no directory");
    lab.write(builds[0].join("go"), "");
    running.finish().exits(1).says("cannot create");
    assert!(lab.read(&junit).contains(r#"tests="1" failures="0""#));
    assert_eq!(containers(&lab), 0);
}

#[test]
fn the_ci_examples_verify_all_toolchains_at_once_so_that_one_may_be_skipped() {
    for example in [
        include_str!("../../examples/ci/github.yml"),
        include_str!("../../examples/ci/gitlab.yml"),
    ] {
        assert!(example.contains(" gcc,clang,oneapi") && !example.contains("matrix"));
    }
}

#[test]
fn changed_picks_what_the_branch_touched_and_reviews_only_that() {
    let lab = lab("pass");
    git(&lab, &["init", "--initial-branch=main"]);
    git(&lab, &["add", "."]);
    git(&lab, &["commit", "--message=first"]);
    git(&lab, &["checkout", "-b", "topic"]);
    let changed = || {
        verify(&lab, &["--changed=main", "--json"])
            .finish()
            .exits(0)
            .json()
    };
    assert_eq!(changed()["results"], json!([]));

    lab.edit_recipe(
        "    version(",
        "    version(\"1.1\", tag=\"v1.1\")\n    version(",
    );
    git(&lab, &["commit", "--all", "--message=second"]);
    let report = changed();
    assert_eq!(column(&report, "spec"), json!(["hello@1.1"]));
    let findings = report["findings"].as_array().unwrap().iter();
    let findings: Value = findings
        .map(|it| json!([it["file"], it["line"], it["rule"]]))
        .collect();
    assert_eq!(findings, json!([[RECIPE, 13, "tag-without-commit"]]));
    let unknown = verify(&lab, &["--changed=nowhere"]).finish();
    unknown.exits(1).says("fetch-depth: 0");
}

#[test]
fn two_commands_that_share_volumes_both_finish_and_one_builds() {
    let lab = lab("wait");
    let first = verify(&lab, &["hello", "--json"]);
    let builds = waiting(&lab, 1);
    let second = verify(&lab, &["hello", "--json"]);
    wait_until("the second to queue", || {
        second.has_said("waiting for another")
    });
    lab.write(builds[0].join("go"), "");
    let [first, second] = [first, second].map(|it| it.finish().exits(0).json());
    assert_ne!(column(&first, "built"), json!([[]]));
    assert_eq!(column(&second, "built"), json!([[]]));
    assert_eq!(column(&first, "dag_hash"), column(&second, "dag_hash"));
}

#[test]
fn ctrl_c_removes_every_cells_container() {
    let lab = lab("wait");
    let args = [
        "hello",
        "hello@1.0",
        "--toolchain=gcc,clang",
        "--parallel=3",
        "--json",
    ];
    let running = verify(&lab, &args);
    waiting(&lab, 2);
    let report = running.stop(Signal::SIGINT).exits(130).json();
    assert_eq!(column(&report, "cause"), json!(vec!["interrupted"; 4]));
    let run = report["logs"].as_str().unwrap().rsplit('/').next().unwrap();
    let shown = &crate::dashboard::reported(&lab)[format!("verifications/{run}")];
    assert_eq!(shown["state"], "interrupted");
    assert_eq!(column(shown, "outcome"), json!(vec!["interrupted"; 4]));
    assert_eq!(containers(&lab), 0);
}

#[test]
fn the_next_command_removes_the_jobs_of_a_killed_one() {
    let lab = lab("wait");
    let running = verify(&lab, &["hello"]);
    waiting(&lab, 1);
    running.stop(Signal::SIGKILL);
    lab.flags("pass");
    verify(&lab, &["hello"]).finish().exits(0);
    assert_eq!(containers(&lab), 0);
}

#[test]
fn until_concretize_builds_nothing_and_no_format_says_passed() {
    let mut lab = lab("tini-clang");
    let path = |name| lab.path(name).display().to_string();
    let [junit, markdown, summary] = ["junit.xml", "pr.md", "summary"].map(path);
    lab.env.insert("GITHUB_ACTIONS".into(), "true".into());
    lab.env
        .insert("GITHUB_STEP_SUMMARY".into(), summary.clone());
    let until = ["hello", "--until=concretize"];
    let run = |args: &[&str]| verify(&lab, &[&until, args].concat()).finish();

    let shown = run(&["--junit", &junit, "--markdown", &markdown]).exits(0);
    assert!(shown.stdout.contains("1 concretized but not built"));
    let [junit, markdown, summary] =
        [junit, markdown, summary].map(|it| fs::read_to_string(it).unwrap());
    assert!(
        junit.contains("<skipped message=\"concretized but not built: hello@"),
        "{junit}"
    );
    for text in [shown.stdout, junit, markdown, summary] {
        assert!(!text.contains("passed"), "{text}");
    }

    let report = run(&["--json"]).exits(0).json();
    assert!(!report.to_string().contains("passed"), "{report}");
    let cell = &report["results"][0];
    assert_eq!(
        [&cell["outcome"], &cell["built"]],
        [&json!("concretized"), &json!([])]
    );
    let root = json!({"name": "hello", "version": cell["version"], "hash": cell["dag_hash"], "external": false});
    assert_eq!(cell["nodes"][0], root);
    let nodes = cell["nodes"].as_array().unwrap();
    assert!(
        nodes
            .iter()
            .any(|it| it["name"] == "gcc" && it["external"] == true)
    );

    for flag in ["--test", "--rebuild"] {
        run(&[flag]).exits(1).says(&format!("{flag} needs a build"));
    }
}
