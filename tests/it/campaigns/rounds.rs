//! What a campaign makes of its packages, and of the user's clone.

use std::fs;

use serde_json::json;

use super::{Maintainer, RECIPES, states};
use crate::lab::{contents, wait_until};

#[test]
fn each_cause_is_reported_once_and_each_pass_is_a_branch_beside_the_users_own_work() {
    let me = Maintainer::of(&[
        ("good", ""),
        ("broken", "# build: link"),
        ("alike", "# build: link"),
        ("left", "depends_on(\"rotten\")"),
        ("right", "depends_on(\"rotten\")"),
        ("rotten", "# build: compile-gcc"),
        ("far", ""),
    ]);
    for name in ["good", "broken", "alike", "left", "right", "far"] {
        me.publish(name, "1.1", &[]);
    }
    me.lab.write("spack/releases/far/down", "");
    me.git("branch spack-agent/far-1.1");
    me.lab
        .edit(format!("{RECIPES}/good/package.py"), "A toy.", "Mine.");
    me.git("add .");
    for hook in ["post-checkout", "post-commit", "reference-transaction"] {
        let text = format!(
            "#!/bin/sh\ntouch {}\n",
            me.lab.path("packages/ran").display()
        );
        me.lab
            .write_program(&format!("packages/.git/hooks/{hook}"), &text);
    }
    let users = || {
        let mut files = contents(&me.lab.path("packages"));
        let is_new = ["/.git/objects/", "refs/heads/spack-agent/"];
        files.retain(|path, _| !is_new.iter().any(|it| path.to_string_lossy().contains(it)));
        files
    };
    let before = users();

    let night = me
        .exec("update --maintainer me --parallel 2 --quiet")
        .exits(1);
    let night = night.says("without your uncommitted edits to 1 file");
    let filters = vec![
        (r"/\S*/campaigns/update-\w+", "CAMPAIGN"),
        (r"commit \w+ of \S+", "commit COMMIT of CLONE"),
        (r"(time +).*", "${1}TIME"),
        (r"packages/(left|right)/", "packages/EITHER/"),
    ];
    insta::with_settings!({filters => filters}, { insta::assert_snapshot!("summary", night.stdout) });
    let built = "alike@1.1 broken@1.1 good@1.1 rotten@1.0";
    assert_eq!(me.builds(), built);
    assert_eq!(
        me.git("log --format=%s develop..spack-agent/good-1.1"),
        "good: add v1.1"
    );
    let diff = me.git("diff --unified=0 develop spack-agent/good-1.1");
    assert!(
        diff.contains("+    version(\"1.1\", sha256=") && !diff.contains("Mine"),
        "{diff}"
    );

    // The server is back. No failure is built again, and the user's branch stays where it is.
    fs::remove_file(me.lab.path("spack/releases/far/down")).unwrap();
    let again = me.exec("update --maintainer me --json").exits(2).json();
    assert_eq!(
        states(&again),
        "alike failed, broken failed, far verified, good verified, left blocked, right blocked"
    );
    assert_eq!(me.builds(), built.replace("good", "far@1.1 good"));
    assert_eq!(me.branches(), "far-1.1 far-1.1-2 good-1.1");
    assert_eq!(
        me.git("rev-parse spack-agent/far-1.1"),
        me.git("rev-parse develop")
    );
    assert!(users() == before);
    me.git(&format!(
        "apply --check {}",
        again["results"][0]["diff"].as_str().unwrap()
    ));
    let files = walkdir::WalkDir::new(again["folder"].as_str().unwrap());
    assert!(
        files
            .into_iter()
            .flatten()
            .all(|it| it.file_name() != "stage")
    );

    me.exec("shell -- true").exits(1).says("no failed build");

    let shown = crate::dashboard::reported(&me.lab);
    let path = shown["overview"]["entries"][0]["path"].as_str().unwrap();
    assert_eq!(shown[path]["state"], "finished");
    let broken = &shown[format!("{path}/packages/broken")];
    let log = broken["attempts"][0]["cells"][0]["log"].as_str().unwrap();
    assert!(broken["logs"][log]["cause"].is_object(), "{broken}");
    assert!(broken["diff_text"].to_string().contains("+    version("));

    assert_eq!(me.exec("campaign --json").exits(0).json(), again);
    let listed = me.exec("campaign --list").exits(0).stdout;
    assert!(
        listed.contains("finished: 2 verified, 2 failed, 2 blocked"),
        "{listed}"
    );
    assert!(me.exec("cache list").exits(0).stdout.contains("campaigns"));
    me.exec("cache prune").exits(0);
    me.exec("campaign").exits(1).says("there is no campaign");
    me.git("fsck --no-dangling");
}

#[test]
fn what_has_to_be_updated_first_lies_below_the_branch_that_needs_it() {
    let needs = "depends_on(\"py-left\", type=(\"build\", \"run\"))\n\
                 depends_on(\"py-right\", type=(\"build\", \"run\"))";
    let me = Maintainer::of(&[
        ("py-top", needs),
        ("py-left", ""),
        ("py-right", ""),
        ("py-setuptools", ""),
    ]);
    // A project that names no backend is built with setuptools.
    me.publish("py-top", "1.1", &["left>=2", "right>=2"]);
    for name in ["py-left", "py-right"] {
        me.publish(name, "2.0", &[]);
    }
    let alone = me.exec("update py-top --campaign --json").exits(2).json();
    assert_eq!(
        alone["results"][0]["blocked_by"],
        json!(["py-left", "py-right"])
    );
    assert_eq!(me.builds(), "");

    // The archive of one is brought along, and the other is found on its server.
    me.lab.write("spack/releases/py-left/down", "");
    let line = "update py-top --campaign --recursive --archive spack/releases/py-left --json";
    let all = me.exec(line).exits(0).json();
    assert_eq!(
        states(&all),
        "py-top verified, py-left verified, py-right verified"
    );
    assert_eq!(
        me.builds(),
        "py-left@2.0 py-right@2.0 py-setuptools@1.0 py-top@1.1"
    );
    assert_eq!(
        me.git("rev-parse spack-agent/py-top-1.1^^@"),
        me.git("rev-parse spack-agent/py-left-2.0 spack-agent/py-right-2.0")
    );
    let changed = |from: &str| me.git(&format!("diff --name-only {from} spack-agent/py-top-1.1"));
    assert_eq!(
        changed("spack-agent/py-top-1.1^"),
        "spack_repo/builtin/packages/py_top/package.py"
    );
    assert_eq!(changed("develop").lines().count(), 3);
}

#[test]
fn a_repaired_dependency_frees_those_behind_it() {
    let lacks = "# build: make-tool unless ragel";
    let me = Maintainer::of(&[
        ("top", &format!("depends_on(\"lib\")\n{lacks}")),
        ("sound", "depends_on(\"lib\")"),
        ("lib", lacks),
        ("ragel", ""),
    ]);
    me.exec("repair lib lib@1.0")
        .exits(1)
        .says("one package, which gets one branch");
    let done = me.exec("repair top sound lib --json").exits(0).json();
    assert_eq!(states(&done), "top verified, sound unchanged, lib verified");
    assert_eq!(
        me.builds(),
        "lib@1.0 lib@1.0 ragel@1.0 sound@1.0 top@1.0 top@1.0"
    );
    assert_eq!(
        me.git("log --format=%s develop..spack-agent/top-repair"),
        "top: fix build with gcc\nlib: fix build with gcc"
    );
}

#[test]
fn a_killed_campaign_goes_on_with_its_versions_and_builds_nothing_twice() {
    let lines = "depends_on(\"shared\")\n# build: wait";
    let me = Maintainer::of(&[("one", lines), ("two", lines), ("shared", "")]);
    for name in ["one", "two"] {
        me.publish(name, "1.1", &[]);
    }
    let line = ["update", "one", "two", "--parallel", "2", "--json"];
    let running = me.lab.start(&line);
    wait_until("a build, and a wait for it", || {
        me.builds().contains("@1.1") && running.has_said("waiting for another verification")
    });
    me.lab
        .exec(&line)
        .exits(1)
        .says("this campaign is running already");
    assert_eq!(
        states(&me.exec("campaign --json").json()),
        "one running, two running"
    );
    running.kill();
    assert!(me.exec("campaign").stdout.contains("it was killed"));

    // The one that was waiting comes first, and finds `shared` finished from the other's checkout.
    let (first, second) = if me.builds().contains("one") {
        ("one", "two")
    } else {
        ("two", "one")
    };
    let folder = me.exec("campaign --json").json()["folder"].clone();
    let head = format!("{}/campaign.json", folder.as_str().unwrap());
    let mut stored = me.lab.json(&head);
    stored["packages"] = json!([second, first]);
    me.lab.write(&head, &stored.to_string());
    me.publish("one", "1.2", &[]);
    me.git("commit --allow-empty --message=meanwhile");
    me.let_the_builds_go();
    me.exec("update two one --parallel 1")
        .exits(0)
        .says("2 of 2 packages left");
    assert_eq!(me.builds(), "one@1.1 shared@1.0 two@1.1");
    assert_eq!(me.branches(), "one-1.1 two-1.1");
    assert_eq!(
        me.git("rev-parse spack-agent/one-1.1^"),
        me.git("rev-parse develop^")
    );

    // A finished campaign looks for releases again, from where the user is now.
    me.exec("update one two").exits(0);
    assert_eq!(me.branches(), "one-1.1 one-1.2 two-1.1");
    assert_eq!(
        me.git("rev-parse spack-agent/two-1.1^"),
        me.git("rev-parse develop")
    );
    assert_eq!(me.builds(), "one@1.1 one@1.2 shared@1.0 two@1.1");
}
