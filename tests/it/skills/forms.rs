//! Files as people save them give a clean file's result, or an error with the cause and the line.

use std::fs;

use nix::sys::stat::Mode;
use serde_json::json;

use super::{OUTPUT, SKILL, Toy};

/// As PowerShell's `>` writes it.
fn resave(toy: &Toy, file: &str) {
    let text = format!("\u{feff}{}", toy.read(file).replace('\n', "\r\n"));
    let bytes: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(toy.path(file), bytes).unwrap();
}

#[test]
fn a_skill_and_a_configuration_from_windows_run_as_clean_ones() {
    let toy = Toy::on("host");
    toy.write(
        format!("{SKILL}/run.sh"),
        "#!/bin/sh\nexec python3 \"$@\"\n",
    );
    for (file, old, new) in [
        ("skill.yaml", "[python3,", "['{{ skill }}/run.sh',"),
        ("skill.yaml", "max_threads: 1", "max_threads:\t1 # naïve"),
        ("skill.yaml", "fixed_mib: 20", "fixed_mib: '20'"),
        ("log_patterns.yaml", "severity: error", "severity: ERROR"),
        ("log_patterns.yaml", "out_of_memory", "Out_Of_Memory"),
        ("log_patterns.yaml", "[event_id]", "[Event_ID]"),
        ("retry_rules.yaml", "out_of_memory", "OUT_OF_MEMORY"),
        ("retry_rules.yaml", "op: scale", "op: Scale"),
    ] {
        toy.edit_skill(file, old, new);
    }
    toy.prelude("if config['batch_size'] > 50: raise MemoryError");
    let files = walkdir::WalkDir::new(toy.path(SKILL)).into_iter().flatten();
    for file in files.filter(|it| it.file_type().is_file()) {
        resave(&toy, file.path().to_str().unwrap());
    }
    toy.write(
        "config.yaml",
        "gain: 1.0\nbatch_size: '100'\nevents: [0-1, '3']\n",
    );
    toy.write("ids.csv", "event_id\n0-2\n3.0\n");
    resave(&toy, "config.yaml");
    resave(&toy, "ids.csv");

    toy.run("--shards 1 --memory '1 GiB' --executor LOCAL")
        .exits(0);
    assert_eq!(toy.read(OUTPUT), "0 3.0\n1 15.0\n3 17.0\n");
    assert_eq!(toy.attempts(), [2]);
    let check = toy.call("check --expected ids.csv").exits(2);
    assert_eq!(check.json()["missing"], json!([2]));
    toy.call("apply --config config.yaml --yes").exits(0);
    assert_eq!(
        toy.read("config.yaml"),
        "gain: 1.0\r\nbatch_size: 50\r\nevents: [0-1, '3']\r\n"
    );
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let toy = Toy::on("host");
    for (line, complaint) in [
        (
            "gain: '2'",
            "a number (base.yaml, line 2; write numbers, true and false without quotes)",
        ),
        ("events: 100", "an id or a count (base.yaml, line 2)"),
        ("events: [9]", "does not have: 9 (base.yaml, line 2)"),
        (
            "events: [0-999999999999]",
            "more than 100000 events (base.yaml, line 2)",
        ),
    ] {
        toy.write("base.yaml", &format!("# by hand\n{line}\n"));
        let plan = toy.call("plan --input in.txt --base-config base.yaml");
        plan.exits(1).says(complaint);
    }
    toy.write("ids.json", "[0,\n 1.5]");
    toy.call("check --log in.txt --expected ids.json")
        .exits(1)
        .says("1.5 is not an event id or a range (line 2)");
    toy.edit_skill("skill.yaml", "schema_version: 1", "schema_version: '1'");
    toy.run("")
        .exits(1)
        .says("no quotes and no unit, at line 2");
    toy.edit_skill("skill.yaml", "schema_version: '1'", "schema_version: 1");
    toy.edit_skill("skill.yaml", "event.size_metric / 1000000", "32G");
    toy.run("")
        .exits(1)
        .says("skill.yaml:34: seconds: syntax error");
}

#[test]
fn what_might_never_end_is_refused() {
    let toy = Toy::on("host");
    nix::unistd::mkfifo(&toy.path("pipe"), Mode::S_IRWXU).unwrap();
    for endless in ["pipe", "/dev/zero"] {
        for (command, complaint) in [
            ("plan --input in.txt --base-config", "a pipe or a device"),
            ("apply --set batch_size=1 --config", "a pipe or a device"),
            ("check --log in.txt --expected", "a pipe or a device"),
            ("diagnose --log", "neither a regular file"),
            ("plan --input", "neither a regular file"),
        ] {
            let refused = toy.call(&format!("{command} {endless}"));
            refused.exits(1).says(complaint);
        }
        toy.assistant(&["ask", "--dump-config", "--patch", endless])
            .exits(1)
            .says("a pipe or a device");
    }
    toy.call("sample --events 100001")
        .exits(1)
        .says("100000 at most");
    let vast = "[[[[[1] * 999] * 999] * 999] * 999]";
    let formula = format!("'({vast} == {vast}) | int'");
    toy.edit_skill("skill.yaml", "event.size_metric / 1000000", &formula);
    toy.call("plan --input in.txt")
        .exits(1)
        .says("it runs too long");
    fs::rename(toy.path("pipe"), toy.path(format!("{SKILL}/skill.yaml"))).unwrap();
    toy.run("").exits(1).says("a pipe or a device");
}

#[test]
fn a_probe_may_reply_as_a_dataframe_does() {
    let toy = Toy::on("host");
    let plan = |events: &str| {
        let write = "json.dump({'events': events}, open(sys.argv[-1], 'w', encoding='utf-8-sig'))";
        let script = format!("import json, sys\nevents = {events}\n{write}\n");
        toy.write(format!("{SKILL}/scripts/probe.py"), &script);
        toy.call("plan --input in.txt")
    };
    let planned = plan("[{'event_id': id, 'size_metric': 1, 'skip': ''} for id in (1.0, '2')]");
    assert_eq!(planned.exits(0).json()["expected_events"], json!([1, 2]));
    for number in ["nan", "-inf"] {
        plan(&format!(
            "[{{'event_id': 1, 'size_metric': float('{number}')}}]"
        ))
        .exits(1)
        .says("JSON has no");
    }
}
