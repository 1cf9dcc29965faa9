//! Plans, shards, retries, and outputs that are whole or untouched.

use serde_json::json;

use super::{OUTPUT, SUMS, Toy};

const FORMULA: &str =
    "parameters.fixed_mib + parameters.mib_per_number * min(batch, event.size_metric)";

#[test]
fn a_plan_takes_the_largest_batch_that_fits_and_a_test_the_heaviest_event() {
    let toy = Toy::on("host");
    toy.edit_skill(
        "skill.yaml",
        FORMULA,
        "batch * (3 if event.event_id == 2 else 1)",
    );
    toy.write("base.yaml", "colour: 2\n");
    let plan = toy.call("plan --input in.txt --base-config base.yaml --memory 350m");
    let plan = plan.exits(0).says("unknown key `colour`").json();
    assert_eq!(plan["plan"]["batch"], 10);
    assert_eq!(plan["expected_events"], json!([0, 1, 2, 3]));
    assert_eq!(
        toy.json("workspaces/runs/toy/reports/resource_plan.json")["schema_version"],
        1
    );
    assert_eq!(
        toy.call("test --input in.txt").exits(0).json()["completed"],
        json!([2])
    );
    toy.call("test --input in.txt --event-id 9")
        .exits(1)
        .says("event 9 is not");
    toy.call("plan --input in.txt --gpus 0")
        .exits(1)
        .says("no image for GPUs");
    toy.edit_skill("skill.yaml", "batch * (", "9000 * (");
    toy.call("plan --input in.txt --memory 350m")
        .exits(1)
        .says("nothing fits");
}

#[test]
fn only_the_shard_that_was_killed_for_memory_is_retried_and_later_plans_learn() {
    let toy = Toy::on("podman");
    toy.prelude("ballast = b'x' * (size * 2**20 if 3 in wanted else 1)");
    let options = "--shards 2 --cpus 1 --memory 90m";
    toy.run(&format!("{options} --retries 0")).exits(2);
    assert_eq!(
        toy.call("diagnose").exits(0).json()["error_class"],
        "out_of_memory"
    );
    let plan = toy.call("plan --input in.txt --memory 90m");
    plan.exits(1).says("nothing fits");

    std::fs::remove_file(toy.path("workspaces/runs/toy/reports/measurements.json")).unwrap();
    toy.edit_skill("skill.yaml", FORMULA, "10 + batch");
    toy.run(&format!("{options} --fresh"))
        .exits(0)
        .says("retrying shard 2 with batch_size: 100 → 50");
    assert_eq!(
        (toy.attempts(), toy.read(OUTPUT)),
        (vec![1, 2], SUMS.into())
    );
    let retried = &toy.record()["shards"][1]["attempts"][1];
    assert_eq!(retried["config"], json!({"gain": 1.0, "batch_size": 50}));
    assert!(retried["ending"]["peak_memory"].as_u64().unwrap() > 50 << 20);
    assert_eq!(toy.call("diagnose").exits(0).json()["resolved"], true);
    assert!(toy.shard_containers("toy").is_empty());
}

#[test]
fn an_exit_of_0_passes_nothing_and_an_earlier_output_stays_whole() {
    for (fault, missing) in [
        ("wanted.discard(3)", json!([3])),
        (
            "if 3 in wanted:\n    print('event 2 done\\nevent 3 done')\n    sys.exit()",
            json!([2, 3]),
        ),
    ] {
        let toy = Toy::on("host");
        toy.run("").exits(0);
        toy.prelude(fault);
        assert_eq!(
            toy.run("--shards 4 --retries 0").exits(2).json()["output"],
            json!(null)
        );
        assert_eq!(toy.read(OUTPUT), SUMS);
        toy.write("in.txt", "0 1\n1 1\n2 1\n3 1\n");
        let other = toy.run("--shards 2 --fresh --force");
        assert_eq!(other.exits(2).json()["missing"], missing);
        assert_eq!(toy.call("check").exits(2).json()["missing"], missing);
    }
}

#[test]
fn a_merger_that_dies_halfway_replaces_nothing() {
    let toy = Toy::on("host");
    toy.write(OUTPUT, "precious");
    toy.edit_skill(
        "scripts/merge.py",
        "read_bytes())",
        "read_bytes())\n        raise OSError('full')",
    );
    toy.run("--shards 2 --force")
        .exits(1)
        .says("the merger failed: OSError: full");
    assert_eq!(toy.read(OUTPUT), "precious");
    toy.run("--output in.txt --force")
        .exits(1)
        .says("for something else");
    toy.run("--output workspaces")
        .exits(1)
        .says("not a regular file");
}

#[test]
fn odd_paths_work_and_what_a_job_is_shown_is_read_only() {
    let mut toy = Toy::on("podman");
    toy.lab.take_odd_name();
    toy.lab.point("XDG_CACHE_HOME", "cache");
    let odd = "-a 'b' \"c\", $(d): {{é}}";
    toy.edit_skill(
        "skill.yaml",
        "event_field: events",
        "event_field: events\n  path_fields: [table]",
    );
    toy.prelude(
        "import os, socket
config['gain'] = float(open(config['table']).read())
assert not any(os.access(path, os.W_OK) for path in (config['table'], input_path, __file__))
assert [name for _, name in socket.if_nameindex() if name.startswith(('eth', 'tap'))] == []",
    );
    let [input, config, output] =
        ["in", "yaml", "out"].map(|ending| format!("{odd}/{odd}.{ending}"));
    toy.write(&input, "5 1 2\n");
    toy.write(format!("{odd}/{odd}"), "2");
    toy.write(&config, &format!("batch_size: 1\ntable: {}\n", json!(odd)));
    let options = [
        ("input", &input),
        ("config", &config),
        ("output", &output),
        ("workspace", &odd.to_owned()),
    ];
    let words = options.map(|(name, path)| {
        shlex::try_quote(&format!("--{name}={path}"))
            .unwrap()
            .into_owned()
    });
    toy.call(&format!(
        "run {} --skills-dir workspaces/skills",
        words.join(" ")
    ))
    .exits(0);
    assert_eq!(toy.read(&output), "5 6.0\n");
}

#[test]
fn apply_shows_a_diff_first_keeps_comments_and_refuses_physics() {
    let toy = Toy::on("host");
    let before = toy.read("config.yaml");
    toy.write("old.log", "event 0 done\nMemoryError\n");
    let apply = |options: &str| toy.call(&format!("apply --config config.yaml {options}"));
    apply("--log old.log")
        .exits(0)
        .says("+batch_size: 50  # by hand");
    apply("--yes --set batch_size=5 --set gain=2")
        .exits(1)
        .says("`gain` may not be changed");
    apply("--yes --set batch_size=0.5")
        .exits(1)
        .says("positive whole number");
    assert_eq!(toy.read("config.yaml"), before);
    apply("--log old.log --yes").exits(0);
    assert_eq!(toy.read("config.yaml"), before.replace("100", "50"));
}

#[test]
fn a_base_configuration_may_hold_any_text_in_any_locale() {
    let mut toy = Toy::on("host");
    let ascii = [("LC_ALL", "C"), ("PYTHONUTF8", "0")];
    toy.lab
        .env
        .extend(ascii.map(|(name, value)| (name.into(), value.into())));
    let plan = "plan --input in.txt --base-config base.yaml";
    toy.write("base.yaml", "größe: 1\n");
    toy.call(plan).exits(0).says("unknown key `größe`");
    toy.write("base.yaml", "gain: '2.5'\n");
    toy.call(plan).exits(1).says("`gain` has to be a number");
}
