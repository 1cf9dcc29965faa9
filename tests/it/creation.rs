//! `create`, with the replayed Spack: where a draft goes, what is never overwritten, and the order
//! of `--recursive`.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::lab::{Finished, Lab, contents, wait_until};
use crate::pull_requests::Contributor;

/// A failure that no rule mends.
const HOPELESS: &str = "compile-gcc";

fn prepared(mut lab: Lab) -> Lab {
    lab.point("XDG_CACHE_HOME", "cache");
    lab.replay_by_name();
    lab
}

fn lab() -> Lab {
    prepared(Lab::replayed_on_host("pass"))
}

fn create(lab: &Lab, line: &str) -> Finished {
    let words = ["create", "--json"].into_iter().chain(line.split(' '));
    lab.exec(&words.collect::<Vec<_>>())
}

fn beside(package: &str, file: &str) -> String {
    let dir = package.replace('-', "_");
    format!("packages/spack_repo/builtin/packages/{dir}/{file}")
}

/// Sets what the replayed Spack does when it builds a package.
fn builds(lab: &Lab, package: &str, case: &str) {
    lab.write(beside(package, "flags.txt"), case);
}

/// Packs an R package, which will build.
fn r_release(lab: &Lab, name: &str, version: &str, imports: &str) {
    let fields = format!("Package: {name}\nVersion: {version}\nImports: {imports}\n");
    let archive = lab.release(name, version, &[("DESCRIPTION", &fields)]);
    fs::create_dir_all(lab.path("archives")).unwrap();
    fs::rename(lab.path(&archive), lab.path("archives").join(&archive)).unwrap();
    builds(lab, &format!("r-{name}"), "pass");
}

fn specs(report: &Value) -> Vec<&str> {
    let all = report["dependencies"].as_array().unwrap().iter();
    all.map(|it| it["spec"].as_str().unwrap()).collect()
}

#[test]
fn with_no_configuration_an_archive_is_drafted_verified_and_proposed() {
    let user = Contributor::of(prepared(Lab::replayed("pass")));
    let lab = &user.lab;
    lab.release("Wave_Tool", "2.1", &[]);
    builds(lab, "wave-tool", "pass");
    let line = "create https://wave.invalid/Wave_Tool-2.1.tar.gz --archive ../Wave_Tool-2.1.tar.gz \
                --spack-checkout ../spack --network none --junit ../junit.xml";
    let words: Vec<_> = line.split(' ').collect();
    let ended = lab.unconfigured(&words).finish().exits(0);
    for expected in [
        "+class WaveTool(MakefilePackage):",
        "to settle: no maintainer",
        "not compared with the URL",
        "verified: wave-tool@2.1, with no model",
        "next: `spack-agent pr open wave-tool`",
    ] {
        assert!(ended.stdout.contains(expected), "{}", ended.stdout);
    }
    assert!(lab.read("junit.xml").contains("wave-tool@2.1"));
    let proposed = lab.unconfigured(&["pr", "open", "wave-tool", "--dry-run", "--json"]);
    let title = proposed.finish().exits(0).json()["title"].take();
    assert_eq!(title, "wave-tool: new package");
}

#[test]
fn a_failed_draft_stays_and_the_same_command_keeps_what_the_user_wrote() {
    let (lab, recipe) = (lab(), beside("wave", "package.py"));
    let archive = lab.release("wave", "2.1", &[]);
    builds(&lab, "wave", HOPELESS);
    let report = create(&lab, &archive).exits(2).json();
    assert_eq!(report["outcome"], "failed");
    assert_eq!(report["recipe"], json!(lab.path(&recipe)));

    // As it was left, it follows a corrected archive.
    lab.release("wave", "2.1", &[("README", "Wave is a solver of waves.")]);
    let report = create(&lab, &archive).exits(2).json();
    assert_eq!(report["had_version"], false);
    assert!(lab.read(&recipe).contains("a solver of waves"));

    let mine = lab.read(&recipe) + "# mine\n";
    lab.write(&recipe, &mine);
    assert_eq!(create(&lab, &archive).exits(2).json()["had_version"], true);
    builds(&lab, "wave", "pass");
    assert_eq!(create(&lab, &archive).exits(0).json()["diff"], "");
    assert_eq!(lab.read(&recipe), mine);
}

#[test]
fn a_recipe_that_is_there_or_a_source_that_is_none_changes_nothing() {
    let lab = lab();
    lab.release("hello", "1.1", &[]);
    lab.write("notes.txt", "");
    lab.write("page-1.0.tar.gz", "<p>Sign in</p>");
    let before = contents(&lab.path("packages"));
    for (line, expected) in [
        ("hello-1.1.tar.gz", "`spack-agent update hello@1.1`"),
        ("source --name hello", "hello has a recipe already"),
        ("hello-1.1.tar.gz --name Big_Name", "small letters"),
        ("gone-1.0.tar.gz", "there is no file or directory"),
        ("notes.txt", "is not named as an archive is"),
        ("page-1.0.tar.gz", "cannot be fetched or unpacked"),
        ("https://a.invalid/a.git", "give a clone's directory"),
        ("https://me:pw@a.invalid/a-1.zip", "has a login in it"),
        (
            "https://a.invalid/a-1.zip?token=made0up",
            "has a token in it",
        ),
        ("https://a.invalid/a-1.0.zip", "cache add a-1.0.zip"),
        ("source --variants", "build only from an archive"),
    ] {
        create(&lab, line).exits(1).says(expected);
    }
    assert_eq!(contents(&lab.path("packages")), before);
}

#[test]
fn a_draft_that_is_cut_short_is_taken_back_and_written_again() {
    let (lab, recipe) = (lab(), beside("wave", "package.py"));
    let archive = lab.release("wave", "2.1", &[]);
    builds(&lab, "wave", "wait");
    let start = || {
        let running = lab.start(&["create", &archive, "--json"]);
        wait_until("the build", || running.has_said("waiting in"));
        running
    };
    let report = start().stop(Signal::SIGINT).exits(130).json();
    assert!(report["diff"].as_str().unwrap().contains("+class Wave("));
    assert!(!lab.path(&recipe).exists());

    start().kill();
    builds(&lab, "wave", "pass");
    let again = create(&lab, &archive).exits(0);
    again.says("the draft of wave@2.1 was killed");
}

#[test]
fn what_spack_lacks_is_drafted_deepest_first_at_versions_that_suit_all() {
    let lab = lab();
    r_release(&lab, "top", "1.0", "leaf, mid, stats");
    r_release(&lab, "mid", "0.5", "leaf (< 3.0), top");
    r_release(&lab, "leaf", "2.0", "utils");
    r_release(&lab, "leaf", "3.0", "absent");
    r_release(&lab, "absent", "1.1", "");
    let line = "archives/top-1.0.tar.gz --recursive --archive archives";

    let report = create(&lab, &format!("{line} --max-recipes 1"))
        .exits(2)
        .json();
    assert_eq!(report["outcome"], "blocked");
    let reason = report["reason"].as_str().unwrap();
    assert!(
        reason.starts_with("r-top → r-leaf → r-absent: more than"),
        "{reason}"
    );

    builds(&lab, "r-mid", HOPELESS);
    let report = create(&lab, line).exits(2).json();
    assert_eq!(
        [&report["outcome"], &report["recipe"]],
        [&json!("blocked"), &Value::Null]
    );
    assert_eq!(specs(&report), ["r-leaf@2.0", "r-mid@0.5"]);
    assert!(report["hint"].to_string().contains("r-top → r-mid → r-top"));

    fs::remove_file(lab.path(beside("r-mid", "package.py"))).unwrap();
    builds(&lab, "r-mid", "pass");
    let report = create(&lab, line).exits(0).json();
    assert_eq!(specs(&report), ["r-mid@0.5"]);
    assert_eq!(report["dependencies"][0]["lacking"], json!(["r-top"]));
    let recipe = lab.read(beside("r-top", "package.py"));
    assert!(recipe.contains("depends_on(\"r-leaf\"") && recipe.contains("depends_on(\"r-mid\""));
    assert!(!lab.path(beside("r-absent", "package.py")).exists());

    // A draft that is only verified again still tells what it leaves out.
    r_release(&lab, "lone", "1.0", "nowhere");
    let [first, again] = [(); 2].map(|()| create(&lab, "archives/lone-1.0.tar.gz").exits(0).json());
    assert_eq!(again["had_version"], true);
    assert_eq!(again["lacking"], json!(["r-nowhere"]));
    assert_eq!(again["open_points"], first["open_points"]);
    assert!(again["open_points"].to_string().contains("nowhere"));
}

#[test]
fn recursive_completes_a_draft_that_has_passed_without_it_unless_that_was_edited() {
    let (lab, recipe) = (lab(), beside("r-top", "package.py"));
    r_release(&lab, "top", "1.0", "leaf");
    r_release(&lab, "leaf", "2.0", "utils");
    let report = create(&lab, "archives/top-1.0.tar.gz").exits(0).json();
    assert_eq!(report["lacking"], json!(["r-leaf"]));

    let line = "archives/top-1.0.tar.gz --recursive --archive archives";
    assert_eq!(specs(&create(&lab, line).exits(0).json()), ["r-leaf@2.0"]);
    assert!(lab.read(&recipe).contains("depends_on(\"r-leaf\""));

    let mine = lab.read(&recipe) + "# mine\n";
    lab.write(&recipe, &mine);
    create(&lab, line).exits(0).says("--recursive adds nothing");
    assert_eq!(lab.read(&recipe), mine);
}

#[test]
fn a_perl_module_is_not_taken_to_be_in_an_archive_that_lacks_it() {
    let lab = lab();
    let script = "WriteMakefile(NAME => 'Sea', VERSION => '1.0', PREREQ_PM => {'Sea::Data' => 0});";
    let files = [("Makefile.PL", script), ("Makefile", "# By MakeMaker.")];
    let archive = lab.release("Sea", "1.0", &files);
    builds(&lab, "perl-sea", "pass");
    let line = format!("{archive} --recursive --archive {archive}");
    let report = create(&lab, &line).json();
    assert_eq!(report["recipe"], Value::Null, "{report}");
    assert!(
        report["reason"].to_string().contains("perl-sea-data"),
        "{report}"
    );
}
