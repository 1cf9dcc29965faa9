//! `check` passes only the output of the log's own run, and says what was never to be in it.

use std::fs;

use serde_json::json;

use super::{OUTPUT, SUMS, Toy};

/// One skill that reads completion from the log, and one that reads it from the output.
fn both_kinds() -> [Toy; 2] {
    let toys = [Toy::on("host"), Toy::on("host")];
    toys[0].drop_extractor();
    toys
}

#[test]
fn check_trusts_the_output_and_not_the_log() {
    let toy = Toy::on("host");
    toy.run("--shards 2").exits(0);
    toy.call("check").exits(0);
    toy.write("ids.json", "[1.5]");
    toy.call("check --expected ids.json")
        .exits(1)
        .says("not a list");
    toy.write("ids.json", r#"[0, "1", 7.0]"#);
    assert_eq!(
        toy.call("check --expected ids.json").exits(2).json()["missing"],
        json!([7])
    );
    toy.write(OUTPUT, &SUMS[..10]);
    toy.call("check")
        .exits(2)
        .says("is not the file that this log's run wrote");
}

#[test]
fn a_merger_that_drops_a_part_passes_nothing_and_only_an_output_that_was_read_is_complete() {
    for (toy, state) in both_kinds().into_iter().zip(["unconfirmed", "complete"]) {
        let run = toy.run("--shards 2").exits(0).json();
        assert_eq!(run["confirmed"], state == "complete");
        let check = toy.assistant(&["check", "--skill=toy", "--backend=host"]);
        let said = check.exits(0).stdout;
        assert!(said.starts_with(&format!("{state}: 4 of 4")), "{said}");

        toy.edit_skill("scripts/merge.py", "[\"parts\"]", "[\"parts\"][:-1]");
        assert_eq!(toy.run("--shards 4").exits(2).json()["missing"], json!([3]));
        let missing = toy.call("check").exits(2).json()["missing"].take();
        assert!(missing.as_array().unwrap().contains(&json!(3)));
        assert_eq!(toy.read(OUTPUT), SUMS);

        // Mending the merger costs no shard.
        toy.edit_skill("scripts/merge.py", "[:-1]", "");
        toy.run("").exits(0).says("kept from before: 4");
        toy.has_summed_in(&[1; 4]);
    }
}

#[test]
fn a_merger_that_rewrites_its_parts_is_not_taken_to_lose_them() {
    let toy = Toy::on("host");
    toy.drop_extractor();
    let rewrite = "read_bytes().replace(b' ', b';')";
    toy.edit_skill("scripts/merge.py", "read_bytes()", rewrite);
    assert_eq!(toy.run("--shards 2").exits(0).json()["confirmed"], false);
    assert_eq!(toy.read(OUTPUT), SUMS.replace(' ', ";"));

    let largest = r#"import json, os, sys
parts = json.load(open(os.environ["SKILL_REQUEST"]))["parts"]
open(sys.argv[-1], "w").write(max(open(part["output"]).read() for part in parts))
"#;
    let toy = Toy::on("host");
    toy.drop_extractor();
    toy.edit_skill(
        "scripts/merge.py",
        "import ",
        &format!("exec({largest:?}); raise SystemExit\nimport "),
    );
    toy.run("--shards 4").exits(0);
    assert_eq!(toy.read(OUTPUT).trim(), SUMS.lines().max().unwrap());
}

#[test]
fn parts_that_were_never_merged_are_no_output() {
    for toy in both_kinds() {
        toy.edit_skill("scripts/merge.py", "with args", "1 / 0\nwith args");
        toy.run("--shards 2").exits(1);
        let check = toy.call("check").exits(2).says("but no output does");
        assert_eq!(check.json()["missing"], json!([0, 1, 2, 3]));

        toy.prelude("wanted.discard(3)");
        toy.run("--shards 2 --fresh").exits(2);
        toy.write("ids.json", "[0]");
        toy.call("check --expected ids.json").exits(2);
    }
}

#[test]
fn the_same_ids_from_another_run_or_input_pass_nothing() {
    for toy in both_kinds() {
        toy.run("--log first.log").exits(0);
        let report = "workspaces/runs/toy/reports/expected_events.json";
        fs::copy(toy.path(report), toy.path("first.json")).unwrap();
        fs::copy(toy.path(OUTPUT), toy.path("moved.txt")).unwrap();
        toy.edit("in.txt", "8 9", "8 8");
        toy.run("--log second.log --force").exits(0);

        let first = "check --log first.log --expected first.json";
        toy.call(first).exits(2).says("is not the file");
        toy.call(&format!("{first} --output moved.txt")).exits(0);
        toy.call("check --log second.log --output moved.txt")
            .exits(2);
        toy.call("check --log second.log --expected first.json")
            .exits(1)
            .says("was made from another version of it");

        toy.write(
            "both.log",
            &(toy.read("second.log") + &toy.read("first.log")),
        );
        toy.call("check --log both.log")
            .exits(1)
            .says("more than one run");

        toy.write(
            "own.log",
            "event 0 done\nevent 1 done\nevent 2 done\nevent 3 done\n",
        );
        let foreign = format!("check --log own.log --output {OUTPUT}");
        toy.call(&foreign).exits(0);
        toy.call(&format!("{foreign} --expected first.json"))
            .exits(1)
            .says("was made from");
    }
}

#[test]
fn events_that_the_probe_leaves_out_are_named_in_every_report() {
    let toy = Toy::on("host");
    let skip = "events[2]['skip'] = 'it is outside'\nunknown = ";
    toy.edit_skill("scripts/probe.py", "unknown = ", skip);
    let (run, check) = (toy.run("").exits(0), toy.call("check").exits(0));
    let beside = toy.json(&format!("{OUTPUT}.run.json"));
    for report in [run.json(), check.json(), toy.record(), beside] {
        assert_eq!(report["skipped_events"], json!({"it is outside": [2]}));
    }
    let text = toy
        .assistant(&["check", "--skill=toy", "--backend=host"])
        .stdout;
    assert_eq!(
        text,
        "complete: 3 of 3 events\nleft out: 2 (it is outside)\n"
    );
    toy.call("test --input in.txt --config config.yaml --event-id 2")
        .exits(1)
        .says("event 2 is left out: it is outside");
}
