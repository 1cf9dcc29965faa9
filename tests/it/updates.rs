//! `update`, and `run` with a version that the recipe lacks, with the replayed Spack.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::lab::{Finished, Lab, Running, contents, stdout_of, wait_until};
use crate::pull_requests::Contributor;

/// A failure that no rule mends.
const HOPELESS: &str = "compile-gcc";

fn with_releases(mut lab: Lab) -> Lab {
    lab.point("XDG_CACHE_HOME", "cache");
    lab.replay_by_name();
    lab.release("hello", "1.1", &[]);
    lab
}

fn lab() -> Lab {
    with_releases(Lab::replayed_on_host("pass"))
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn update(lab: &Lab, line: &str) -> Finished {
    lab.exec(&words(&format!("update --json {line}")))
}

fn beside_the_recipe(lab: &Lab, file: &str) -> PathBuf {
    lab.recipe().with_file_name(file)
}

/// Starts an update whose build waits, and gives the file that lets it pass.
fn waiting(lab: &Lab) -> (Running, PathBuf) {
    lab.write(beside_the_recipe(lab, "flags-1.1.txt"), "wait");
    // Only its top directory tells this archive's version.
    fs::copy(lab.path("hello-1.1.tar.gz"), lab.path("download")).unwrap();
    let running = lab.start(&words("update hello --archive download --json"));
    wait_until("the build", || running.has_said("waiting in"));
    (running, latest_session(lab).join("work/01/build/go"))
}

fn latest_update(lab: &Lab) -> PathBuf {
    let updates = lab.path("cache/spack-agent/updates").read_dir().unwrap();
    updates.map(|it| it.unwrap().path()).max().unwrap()
}

fn latest_session(lab: &Lab) -> PathBuf {
    latest_update(lab).join("01-hello")
}

/// Makes the edits that an update has kept.
fn apply(lab: &Lab, report: &Value) {
    let mut git = Command::new("git");
    git.current_dir(lab.path("packages"));
    stdout_of(git.args(["apply", report["diff_file"].as_str().unwrap()]));
}

#[test]
fn with_no_configuration_a_release_is_added_verified_and_proposed() {
    let user = Contributor::of(with_releases(Lab::replayed("pass")));
    let lab = &user.lab;
    let command = "update hello+loud --archive ../hello-1.1.tar.gz --spack-checkout ../spack \
                   --network none --junit ../junit.xml";
    let ended = lab.unconfigured(&words(command)).finish().exits(0);
    for expected in [
        "hello 1.0 → 1.1",
        "+    version(\"1.1\", sha256=",
        "1.0 concretizes as before, with gcc",
        "verified: hello@1.1 +loud, with no model",
    ] {
        assert!(ended.stdout.contains(expected), "{}", ended.stdout);
    }
    assert!(lab.read("junit.xml").contains("hello@1.1 +loud"));
    let changed = user.git("packages", "status --porcelain --ignored");
    assert_eq!(changed, "M spack_repo/builtin/packages/hello/package.py");

    let shown = crate::dashboard::reported(lab);
    let shown = &shown[shown["overview"]["entries"][0]["path"].as_str().unwrap()];
    assert_eq!([&shown["state"], &shown["edits"]], ["verified", "kept"]);
    assert_eq!(shown["revision"]["changes"][0]["kind"], "version");
    let earlier = json!(["1.0 concretizes as before, with gcc"]);
    assert_eq!(shown["previous_remarks"], earlier);

    let propose = || {
        lab.unconfigured(&words("pr open --dry-run --json"))
            .finish()
    };
    assert_eq!(propose().exits(0).json()["title"], "hello: add v1.1");
    // An edit by hand is verified by the same command, and the pull request keeps its reasons.
    lab.edit_recipe("Greets", "Salutes");
    propose()
        .exits(1)
        .says("`spack-agent update 'hello@1.1 +loud'` verifies");
    let again = lab.unconfigured(&words(command)).finish().exits(0);
    assert!(again.stdout.contains("had already"), "{}", again.stdout);
    let body = propose().exits(0).json()["body"].to_string();
    assert!(body.contains("1.0 concretizes as before"), "{body}");
}

#[test]
fn a_failed_update_leaves_every_byte_and_the_users_session_as_they_were() {
    let lab = lab();
    lab.run().verified();
    lab.write(beside_the_recipe(&lab, "flags-1.1.txt"), HOPELESS);
    let odd = lab.read(lab.recipe()).replace('\n', "\r\n") + "# mine, with no newline";
    lab.write(lab.recipe(), &odd);
    let before = ["packages", ".spack-agent"].map(|it| contents(&lab.path(it)));

    let report = update(
        &lab,
        "hello@1.1 --archive hello-1.1.tar.gz --junit junit.xml --html page.html",
    );
    let report = report.exits(2).json();
    assert_eq!(
        ["packages", ".spack-agent"].map(|it| contents(&lab.path(it))),
        before
    );
    assert_eq!(report["outcome"], "failed");
    assert_eq!(report["results"][0]["stage"], "build");
    assert!(lab.read("junit.xml").contains("<failure"));
    assert!(
        lab.read("page.html")
            .contains("/logs/01-hello-gcc/logs/build.log")
    );
    assert_eq!(lab.status()["spec"], "hello@1.0");
    let status = lab.exec(&words("status hello --json")).json();
    assert_eq!(status["revision"]["version"], "1.1");

    // Having the version is no pass.
    apply(&lab, &report);
    let applied = lab.read(lab.recipe());
    let report = update(&lab, "hello@1.1").exits(2).json();
    assert_eq!(
        [&report["had_version"], &report["diff_file"]],
        [&json!(true), &json!(null)]
    );
    assert_eq!(lab.read(lab.recipe()), applied);
}

#[test]
fn what_is_not_the_release_edits_nothing() {
    let lab = lab();
    let before = contents(&lab.path("packages"));
    lab.write("page.tar.gz", "<html>");
    for (line, code, complaint) in [
        ("hello@1.2 --archive hello-1.1.tar.gz", 2, "1.1"),
        ("hello@1.2 --archive page.tar.gz", 1, "page.tar.gz"),
        ("hello@1.2 --archive absent.tar.gz", 1, "absent.tar.gz"),
        ("hello@1.2", 1, "--archive"),
        (
            "hello@1.0 --archive hello-1.1.tar.gz",
            1,
            "never changes a checksum",
        ),
        ("hello@develop", 1, "by hand"),
        ("helo", 1, "did you mean hello?"),
    ] {
        let said = update(&lab, line).exits(code).json().to_string();
        assert!(said.contains(complaint), "{line}: {said}");
        assert_eq!(contents(&lab.path("packages")), before, "{line}");
    }
}

#[test]
fn ctrl_c_and_a_kill_take_back_the_update_and_not_the_users_edits() {
    let lab = lab();
    let mut expected = lab.read(lab.recipe());
    for (signal, old, new) in [
        (
            Signal::SIGINT,
            "    version(\"1.0\"",
            "    # Mine.\n    version(\"1.0\"",
        ),
        (Signal::SIGKILL, "Greets", "Salutes"),
    ] {
        let (running, _) = waiting(&lab);
        update(&lab, "hello@1.1")
            .exits(1)
            .says("being updated by another command");
        lab.edit_recipe(old, new);
        expected = expected.replace(old, new);
        let ended = running.stop(signal);
        if ended.was_killed() {
            assert!(lab.read(lab.recipe()).contains("version(\"1.1\""));
            assert_eq!(lab.status()["state"], "interrupted");
            let next = lab.exec(&words("verify hello@1.0")).exits(0);
            next.says("the update to hello@1.1 was killed");
        } else {
            assert_eq!(ended.exits(130).json()["outcome"], "interrupted");
        }
        assert_eq!(lab.read(lab.recipe()), expected);
    }
    let (running, go) = waiting(&lab);
    fs::write(go, "").unwrap();
    running.finish().exits(0);
}

#[test]
fn the_same_command_goes_on_with_a_killed_update_unless_its_edits_were_undone() {
    let lab = lab();
    let line = words("update hello --archive download --json");
    let before = lab.read(lab.recipe());
    waiting(&lab).0.stop(Signal::SIGKILL);
    lab.write(lab.recipe(), &before);
    let afresh = lab.start(&line);
    wait_until("the build", || afresh.has_said("waiting in"));
    assert!(!afresh.has_said("goes on"));
    afresh.stop(Signal::SIGKILL);

    // One that cannot go on leaves no edit behind.
    let unwritable = [&line[..], &["--junit=download/report.xml"]].concat();
    lab.exec(&unwritable)
        .exits(1)
        .says("its edits are taken back");
    assert_eq!(lab.read(lab.recipe()), before);
    let third = lab.start(&line);
    wait_until("the build", || third.has_said("waiting in"));
    third.stop(Signal::SIGKILL);

    let again = lab.start(&line);
    wait_until("the adoption", || again.has_said("adopting the build"));
    lab.write(latest_session(&lab).join("work/01/build/go"), "");
    let report = again
        .finish()
        .exits(0)
        .says("was killed, and goes on")
        .json();
    assert!(
        report["diff"].to_string().contains("+    version("),
        "{report:#}"
    );
    assert_eq!(lab.read(lab.recipe()).matches("version(\"1.1\"").count(), 1);
}

#[test]
fn an_update_whose_record_cannot_be_read_is_not_passed_over_for_an_older_one() {
    let lab = lab();
    let line = "hello@1.1 --archive hello-1.1.tar.gz";
    update(&lab, line).exits(0);
    let later = "cache/spack-agent/updates/29990101-000000000-0000";
    for (record, cause) in [
        (r#"{"schema_version": 2}"#, "has format version 2"),
        (r#"{"schema_version": 1, "giv"#, "is damaged"),
    ] {
        lab.write(format!("{later}/update.json"), record);
        for line in ["status", "status hello", "pr open --dry-run"] {
            lab.exec(&words(line)).exits(1).says(cause).says(later);
        }
        update(&lab, line).exits(0).says(cause);
        assert_eq!(lab.read(format!("{later}/update.json")), record);
    }
    fs::rename(lab.path(later), lab.path(later.replace("2999", "1999"))).unwrap();
    assert_eq!(lab.status()["state"], "verified");
}

#[test]
fn run_adds_the_version_first_and_an_agent_gets_the_release_but_cannot_swap_it() {
    let mut lab = lab();
    lab.write(beside_the_recipe(&lab, "flags-1.1.txt"), HOPELESS);
    lab.set("goal.spec", "hello@1.1:");
    lab.set(
        "goal.url",
        format!("file://{}", lab.path("hello-1.1.tar.gz").display()),
    );
    lab.set("runner.max_iterations", 1);
    let other = "cd".repeat(32);
    lab.agent(&format!(
        "echo pass >flags-1.1.txt; sed -i '0,/sha256=\"\\w*\"/s//sha256=\"{other}\"/' package.py"
    ));
    let run = lab.run().fails(
        "expect",
        "verification",
        "the release that was added is 1.1",
    );
    let run = run.outcomes(&["failed", "failed"]).json();
    assert_eq!(run["attempts"][0]["planner"], "rules");
    let checksum = stdout_of(Command::new("sha256sum").arg(lab.path("hello-1.1.tar.gz")));
    let (checksum, prompt) = (&checksum[..64], lab.prompt(2));
    for expected in [&format!("Its sha256 is `{checksum}`"), "> version(\"1.1\""] {
        assert!(prompt.contains(expected), "{prompt}");
    }

    lab.edit_recipe(&other, checksum);
    assert_eq!(
        lab.resume().verified().json()["previous"][0]["verdict"],
        "same"
    );
}

/// Adds a Python package at 1.0, and packs its 2.0, which needs 2.0 of each of `needs`.
fn python_package(lab: &Lab, name: &str, needs: &[&str]) {
    let dir = format!("packages/spack_repo/builtin/packages/py_{name}");
    let recipe = format!(
        "class Py{name}(PythonPackage):\n    pypi = \"{name}/{name}-1.0.tar.gz\"\n\n    \
         version(\"1.0\", sha256=\"{}\")\n",
        "ab".repeat(32)
    );
    lab.write(format!("{dir}/package.py"), &recipe);
    lab.write(format!("{dir}/flags.txt"), "pass");
    let needs: Vec<_> = needs.iter().map(|it| format!("{it}>=2.0")).collect();
    let project =
        format!("[project]\nname = \"{name}\"\nversion = \"2.0\"\ndependencies = {needs:?}\n");
    let archive = lab.release(name, "2.0", &[("pyproject.toml", &project)]);
    fs::create_dir_all(lab.path("archives")).unwrap();
    fs::rename(lab.path(&archive), lab.path("archives").join(archive)).unwrap();
}

#[test]
fn dependencies_are_named_and_then_updated_in_order_or_not_at_all() {
    let lab = lab();
    for (name, needs) in [
        ("top", &["left", "right"][..]),
        ("left", &["right"]),
        ("right", &[]),
        ("setuptools", &[]),
        ("hen", &["egg"]),
        ("egg", &["hen"]),
        ("lonely", &["right", "unknown"]),
    ] {
        python_package(&lab, name, needs);
    }
    let flags = "packages/spack_repo/builtin/packages/py_left/flags.txt";
    lab.write(flags, HOPELESS);
    let before = contents(&lab.path("packages"));
    let blocked = |line: &str, complaint: &str| {
        let report = update(&lab, &format!("{line} --archive archives"))
            .exits(2)
            .json();
        let said = format!("{} {}", report["reason"], report["hint"]);
        assert!(said.contains(complaint), "{report:#}");
        assert_eq!(report["outcome"], "blocked");
        assert_eq!(contents(&lab.path("packages")), before, "{line}");
        report
    };
    blocked("py-top", "py-left must be updated to @2");
    blocked("py-hen --recursive", "py-hen → py-egg → py-hen");
    blocked("py-lonely --recursive", "write a recipe for py-unknown");
    let halfway = blocked("py-top --recursive", "py-left@2.0 has to come first");
    let diff = halfway["diff"].as_str().unwrap();
    assert_eq!(diff.matches("+    version(\"2.0\"").count(), 3, "{diff}");

    // It is killed while the middle one builds.
    lab.write(flags, "wait");
    let line = words("update --json py-top --recursive --archive archives");
    let killed = lab.start(&line);
    wait_until("the build", || killed.has_said("waiting in"));
    killed.stop(Signal::SIGKILL);
    lab.write(latest_update(&lab).join("02-py-left/work/01/build/go"), "");
    let report = lab.exec(&line).exits(0).says("adopting the build").json();
    let first = report["dependencies"].as_array().unwrap().iter();
    let first: Vec<_> = first.map(|it| &it["spec"]).collect();
    assert_eq!(first, ["py-right@2.0", "py-left@2.0"]);
}
