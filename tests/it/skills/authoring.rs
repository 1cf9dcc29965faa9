//! A broken skill is named as such, and harms no other.

use super::{SKILL, Toy};

#[test]
fn validate_names_each_kind_of_mistake() {
    let toy = Toy::on("host");
    toy.drop_extractor();
    let validate = || toy.assistant(&["skill", "validate", SKILL]);
    validate().exits(0);
    toy.assistant(&["skill", "new", "toy"])
        .exits(1)
        .says("exists already");
    toy.assistant(&["skill", "new", "../up"])
        .exits(1)
        .says("cannot be the name");
    for (file, old, new, complaint) in [
        ("skill.yaml", "max_threads", "max_treads", "max_treads"),
        (
            "skill.yaml",
            "schema_version: 1",
            "schema_version: 2",
            "reads only",
        ),
        (
            "skill.yaml",
            "scripts/probe.py",
            "../probe.py",
            "no such file",
        ),
        (
            "skill.yaml",
            "{{ input }}",
            "{{ inptu }}",
            "`inptu` is undefined",
        ),
        (
            "skill.yaml",
            "parameters.fixed_mib",
            "parameters.fixed",
            "no parameter `fixed`",
        ),
        (
            "skill.yaml",
            "name: sums.txt",
            "name: ../sums.txt",
            "not a plain file name",
        ),
        (
            "retry_rules.yaml",
            "field: batch_size",
            "field: gain",
            "not in `allowed_fields`",
        ),
        (
            "retry_rules.yaml",
            "out_of_memory",
            "oom",
            "no log pattern has the class",
        ),
        (
            "log_patterns.yaml",
            "^MemoryError",
            "(MemoryError",
            "is not valid",
        ),
        (
            "log_patterns.yaml",
            "[event_id]",
            "[event]",
            "nothing says which events",
        ),
        (
            "templates/config.yaml.j2",
            "plan.batch }}",
            "plan.batch",
            "syntax error",
        ),
        (
            "SKILL.md",
            "name: toy",
            "name: other",
            "not the directory's",
        ),
    ] {
        let path = format!("{SKILL}/{file}");
        let good = toy.read(&path);
        toy.edit(&path, old, new);
        validate().exits(2).says(complaint);
        toy.write(&path, &good);
    }
    toy.write(format!("{SKILL}/skill.yaml"), "[");
    toy.assistant(&["skills"])
        .exits(0)
        .says("broken")
        .says("FastJet");
    toy.run("").exits(1).says("is broken");
}

#[test]
fn a_skill_beyond_its_limits_is_refused() {
    let toy = Toy::on("host");
    let validate = || toy.assistant(&["skill", "validate", SKILL]);
    let path = format!("{SKILL}/log_patterns.yaml");
    let own = toy.read(&path);
    let fill_to = |count| {
        let numbers = own.matches("- name:").count()..count;
        let added = numbers.map(|it| format!("- {{name: p{it}, pattern: 'x{it}'}}\n"));
        toy.write(&path, &added.fold(own.clone(), |all, one| all + &one));
    };
    fill_to(201);
    validate().exits(2).says("more than 200 patterns");
    fill_to(200);
    validate().exits(0);

    for number in 0..2000 {
        toy.write(format!("{SKILL}/data/{number}"), "");
    }
    toy.run("").exits(1).says("2000 files at most");
}

#[test]
fn a_probe_that_misbehaves_is_a_clear_error() {
    let toy = Toy::on("host");
    let twice = "{'events': [{'event_id': 1, 'size_metric': 1}] * 2}";
    for (code, complaint) in [
        (
            "sys.exit('no such dataset')",
            "the probe failed: no such dataset",
        ),
        ("pass", "wrote nothing"),
        (
            "open(out, 'w').write('[' * 100000)",
            "its reply is not valid",
        ),
        ("open(out, 'w').truncate(2**30)", "is larger than"),
        (
            &format!("json.dump({twice}, open(out, 'w'))"),
            "lists event 1 twice",
        ),
        (
            "json.dump({'errors': ['NaN in dE']}, open(out, 'w'))",
            "NaN in dE",
        ),
    ] {
        let script = format!("import json, sys\nout = sys.argv[-1]\n{code}\n");
        toy.write(format!("{SKILL}/scripts/probe.py"), &script);
        toy.call("plan --input in.txt").exits(1).says(complaint);
    }
}
