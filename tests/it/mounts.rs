//! Who sees a site's trees, and which directories cannot be mounted.

use crate::lab::{GOOD_VERDICT, Lab, stdout_of};

#[test]
fn a_script_reads_the_tree_without_its_private_files_and_the_agent_sees_none_of_it() {
    let mut lab = Lab::replayed("pass");
    lab.write("sw/licensed", "text");
    lab.write("source/.gitignore", ".env\n");
    lab.write("source/.env", "TOKEN=Zq7x-made-up\n");
    stdout_of(
        std::process::Command::new("git")
            .arg("init")
            .arg(lab.path("source")),
    );
    // The whole lab: the tree, the checkouts and the session.
    lab.set("runner.mounts", vec!["."]);
    let root = lab.root().display().to_string();
    let script = format!(
        "cd {root} && grep text sw/licensed && ! touch sw/left && grep hides source/.env \
         && test ! -e .spack-agent/session.json && {GOOD_VERDICT}"
    );
    lab.agent_with_script("");
    let script = shlex::try_quote(&script).unwrap();
    lab.agent(&format!("test ! -e {root}/sw || exit\nscript {script}"));
    let checks = lab.run().verified().last()["checks"].to_string();
    assert!(checks.contains("script"), "{checks}");

    lab.unset("runner.mounts");
    lab.resume().fails("script", "verification", "no verdict");
}

#[test]
fn what_cannot_be_mounted_is_refused_in_a_sentence() {
    let mut lab = Lab::replayed("pass");
    lab.write("colleague/.ssh/id_ed25519", "made up");
    lab.write("users/me/notes", "");
    lab.env
        .insert("HOME".into(), lab.path("users/me").display().to_string());
    lab.write("scratch/tmp/file", "");
    lab.write("users/me/.config/gh/hosts.yml", "");
    for (name, dir) in [
        ("TMPDIR", "scratch/tmp"),
        ("XDG_CONFIG_HOME", "users/me/.config"),
    ] {
        lab.env
            .insert(name.into(), lab.path(dir).display().to_string());
    }
    for (flag, sentence) in [
        ("--mount=scratch", "Podman's socket in $TMPDIR"),
        ("--mount=..", "to every recipe"),
        ("--mount=users/me/.config/gh", "hold tokens"),
        ("--mount=/", "would hide the container's own files"),
        ("--mount=/usr/", "--system-packages"),
        ("--mount=/proc/self", "the container itself uses"),
        (
            "--mount=users",
            "the keys and tokens in your home directory",
        ),
        ("--mount=colleague", "would show .ssh to every recipe"),
        ("--mount=source:/sw", "jobs see it at the same path"),
        (
            "--externals=openmpi,mpich",
            "mpich and openmpi both give mpi",
        ),
        ("--externals=opnmpi", "openmpi"),
    ] {
        lab.exec(&["verify", "hello", flag]).exits(1).says(sentence);
    }
    let pull = lab.exec(&["verify", "--pr=1", "--mount=source"]);
    pull.exits(1).says("a pull request's recipes");

    lab.on_host(&lab.path("spack/bin/spack"));
    for flag in ["--mount=source", "--externals=openmpi"] {
        lab.exec(&["verify", "hello", flag])
            .exits(1)
            .says("cannot take effect");
    }
    lab.set("runner.mounts", "source");
    lab.exec(&["config"]).exits(1).says("the host backend");
}
