//! When a report is written. It, a proof or an archive replaces only an earlier one.

use super::replayed;
use crate::lab::{FIXTURES, Lab};

const NOT_OURS: &str = "this program did not write it, or it has been changed since";

#[test]
fn a_users_file_is_replaced_only_with_force() {
    let lab = replayed("pass");
    let exec = |line: &str| lab.exec(&line.split(' ').collect::<Vec<_>>());
    for (file, line) in [
        ("mine", "serve --html=mine"),
        ("mine", "verify hello --html=mine"),
        ("mine", "verify hello --junit=mine"),
        ("mine", "verify hello --markdown=mine"),
        ("out/report.json", "verify hello --logs=out"),
        ("mine", "prove hello --out=mine"),
        ("notes.log", "prove hello --out=notes.json"),
        ("mine", "prove hello --bundle=mine"),
        ("mine", "cache export mine"),
    ] {
        lab.write(file, "precious");
        exec(line).exits(1).says(NOT_OURS).says("--force");
        assert_eq!(lab.read(file), "precious", "{line}");
    }
    let proof = lab.read(format!("{FIXTURES}/formats/v1/hello-gcc.proof.json"));
    lab.write("p.json", &proof);
    let other = exec("prove hello --toolchain=clang --out=p.json");
    other.exits(1).says("it is the proof of hello");

    for line in ["cache export mine", "serve --html=mine"] {
        exec(&format!("{line} --force")).exits(0);
        exec(line).exits(0);
    }
    lab.edit("mine", "<title>", "<title>My ");
    exec("serve --html=mine").exits(1).says(NOT_OURS);

    let verify = "verify hello --junit=a.xml --markdown=a.md --html=a.html --logs=new";
    for _ in 0..2 {
        exec(verify).exits(0);
    }
}

#[test]
fn a_workspace_with_nothing_in_it_gives_an_error_and_no_report() {
    let lab = Lab::for_skills();
    lab.write("notes/a.txt", "");
    for (workspace, why) in [
        ("wrokspaces", "there is no workspace"),
        ("notes", "has no plan"),
    ] {
        let refused = lab.assistant(&["serve", "--html=report.html", "--workspace", workspace]);
        refused.exits(1).says(why).says(workspace).says("hint:");
    }
    assert!(!lab.path("report.html").exists() && !lab.path("wrokspaces").exists());
}
