//! With no flag, no command destroys a result, a log, a configuration or any other file.

use std::fs;

use serde_json::json;

use super::{OUTPUT, SUMS, Toy};
use crate::lab::contents;

const GENERATED: &str = "workspaces/runs/toy/configs/generated/config.yaml";
const NOT_OURS: &str = "this program did not write it, or it has been changed since";

#[test]
fn an_output_or_a_log_replaces_only_its_own_like() {
    let toy = Toy::on("host");
    for (file, options) in [
        ("base.yaml", "--output base.yaml"),
        ("base.yaml", "--log base.yaml"),
        ("new.run.json", "--output new"),
    ] {
        toy.write(file, "gain: 2\n");
        toy.run(options).exits(1).says(NOT_OURS).says("--force");
        assert_eq!(toy.read(file), "gain: 2\n");
    }
    let named = "--output a.txt --log a.log";
    for _ in 0..2 {
        toy.run(named).exits(0);
    }
    toy.call("test --input in.txt --config config.yaml --output a.txt")
        .exits(1)
        .says("it holds events that this run leaves out: 0, 2");

    toy.run("").exits(0);
    toy.write("b.txt", "0 1\n1 1\n2 1\n3 1\n");
    let other = |line| toy.call(&format!("{line} --input b.txt --config config.yaml"));
    let log = toy.read("workspaces/runs/toy/logs/run.log");
    other("run").exits(1).says("it is the result for");
    other("run --output b.out --log a.log")
        .exits(1)
        .says("it was written for another input");
    other("run --output b.out").exits(0);
    assert_eq!([toy.read(OUTPUT), toy.read("a.txt")], [SUMS; 2]);
    let logs = contents(&toy.path("workspaces/runs/toy/logs"));
    let (kept, _) = logs.iter().find(|it| it.1 == log.as_bytes()).unwrap();
    let name = kept.file_name().unwrap().display();
    toy.call(&format!("check --log workspaces/runs/toy/logs/{name}"))
        .exits(0);

    // The last test's files are nobody's result.
    other("test").exits(0);
    toy.call("test --input in.txt --config config.yaml")
        .exits(0);

    for file in ["a.txt", "a.log"] {
        toy.edit(file, "0 ", "0  ");
        toy.run(named).exits(1).says(file).says(NOT_OURS);
        toy.run(&format!("{named} --force")).exits(0);
    }
    assert_eq!(toy.read("a.txt"), SUMS);
}

#[test]
fn a_file_that_comes_during_a_run_stays_and_so_do_the_shards() {
    let toy = Toy::on("host");
    toy.add_gate();
    let running = toy.begin("run --input in.txt --config config.yaml --shards 1");
    let gate = toy.gate(&running, "shard-001/attempt-1");
    toy.write(OUTPUT, "precious");
    fs::remove_file(gate).unwrap();
    running.finish().exits(1).says("while the shards ran");
    assert_eq!(toy.read(OUTPUT), "precious");
    toy.run("--force").exits(0).says("kept from before: 1");
    toy.has_summed_in(&[1]);
}

#[test]
fn a_second_plan_resets_no_edit_and_no_physics() {
    let toy = Toy::on("host");
    let plan = |options: &str| toy.call(&format!("plan --input in.txt {options}"));
    let based = "--base-config base.yaml";
    for gain in ["gain: 2\n", "gain: 3\n"] {
        toy.write("base.yaml", gain);
        plan(based).exits(0);
        assert!(toy.read(GENERATED).starts_with(gain));
    }
    plan("").exits(1).says("the defaults in place of");
    plan(&format!("{based} --config-out config.yaml"))
        .exits(1)
        .says(NOT_OURS);
    plan("--config-out own.yaml").exits(0);
    toy.edit("in.txt", "8 9", "9");
    plan("--config-out own.yaml").exits(1).says("another input");

    toy.call("apply --set batch_size=50 --yes").exits(0);
    toy.edit(GENERATED, "gain: 3", "gain: 4  # measured");
    let edited = toy.read(GENERATED);
    plan(based).exits(1).says(NOT_OURS).says("--force");
    let in_place = format!("--base-config {GENERATED} --memory 100m");
    assert_eq!(plan(&in_place).exits(0).json()["plan"]["batch"], 50);
    assert_eq!(toy.read(GENERATED), edited);
    toy.edit_skill("skill.yaml", "parameters.fixed_mib", "batch * 2");
    plan(&in_place).exits(0);
    assert_eq!(toy.read(GENERATED), edited.replace(": 50", ": 10"));

    plan("--force").exits(0);
    assert!(toy.read(GENERATED).starts_with("gain: 1.0\n"));
}

#[test]
fn a_configuration_that_is_empty_or_misspelt_does_not_fall_back_on_the_defaults() {
    let toy = Toy::on("host");
    for (text, complaint) in [
        ("", "holds no setting"),
        ("# gain: 2\n", "holds no setting"),
        ("{}", "holds no setting"),
        ("gian: 2\n", "did you mean `gain`?"),
    ] {
        toy.write("base.yaml", text);
        let plan = toy.call("plan --input in.txt --base-config base.yaml");
        plan.exits(1).says(complaint);
    }
    assert!(!toy.path(GENERATED).exists());
    toy.write("config.yaml", "\n");
    toy.run("").exits(1).says("holds no setting");
}

#[test]
fn a_sample_replaces_nothing_unasked() {
    let toy = Toy::on("host");
    toy.write("input.txt", "real events");
    toy.call("sample --out .").exits(1).says("--force");
    assert_eq!(toy.read("input.txt"), "real events");
    let made = toy.call("sample --out . --force").exits(0).json();
    assert_eq!(made["files"], json!([toy.path("input.txt")]));
}
