//! `--help` of every command, and mistakes on the command line.

use super::transcript::Transcript;
use crate::lab::{Finished, Lab};

/// Asks for the help of `command`, and of each command that this lists.
fn ask_for_help(command: &str, run: &mut impl FnMut(&str) -> Finished) {
    let help = run(&format!("{command}--help")).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for line in listed.take_while(|line| !line.is_empty()) {
        let name = line[2..].split(' ').next().unwrap();
        if !["", "help"].contains(&name) {
            ask_for_help(&format!("{command}{name} "), run);
        }
    }
}

#[test]
fn spack_agent() {
    let mut lab = Lab::replayed("pass");
    let mut log = Transcript::of(&mut lab);
    ask_for_help("", &mut |line| log.agent(&lab, line));
    for line in [
        "--version",
        "verfy",
        "run --again",
        "verify hello --toolchain=icc",
        "verify hello --memory=lots",
        "init hello --packages=packages --agent=me",
        "completions dos",
        "man pages",
    ] {
        log.agent(&lab, line);
    }
    log.check("help-spack-agent");
}

#[test]
fn pkg_assistant() {
    let mut lab = Lab::for_skills();
    let mut log = Transcript::of(&mut lab);
    ask_for_help("", &mut |line| log.assistant(&lab, line));
    for line in [
        "--version",
        "plan",
        "skills --backend=docker",
        "run --skill=toy --input=in.txt --resume --fresh",
        "man pages",
    ] {
        log.assistant(&lab, line);
    }
    log.check("help-pkg-assistant");
}
