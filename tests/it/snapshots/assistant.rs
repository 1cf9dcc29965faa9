//! `pkg-assistant` on the host backend, with the skill that `skill new` writes.

use serde_json::json;

use super::servers;
use super::transcript::Transcript;
use crate::lab::Lab;
use crate::skills::Toy;

const TOY: &str = "--backend=host --skill=toy";
const MACHINE: &str = "--cpus=1 --memory=400m --gpus=none";

fn toy() -> (Toy, Transcript) {
    let mut toy = Toy::on("host");
    let log = Transcript::of(&mut toy);
    (toy, log)
}

#[test]
fn skills() {
    let mut lab = Lab::for_skills();
    let mut log = Transcript::of(&mut lab);
    log.assistant(&lab, "skill new toy");
    log.assistant(&lab, "skill new other --json");
    let validate = "skill validate workspaces/skills/toy";
    log.assistant_both(&lab, &["skill new toy", "skills", "hardware", validate]);
    log.assistant(&lab, "skill schema");
    log.assistant_both(&lab, &["plan --skill=trd --input=in.txt"]);
    lab.edit(
        "workspaces/skills/toy/skill.yaml",
        "max_threads",
        "max_thread",
    );
    log.assistant_both(&lab, &[validate, "skills"]);
    log.check("skills");
}

#[test]
fn a_run_that_completes() {
    let (toy, mut log) = toy();
    let job = format!("{TOY} --input=in.txt {MACHINE}");
    for line in [
        format!("check {TOY}"),
        format!("sample {TOY} --events=3 --force"),
        format!("plan {TOY} --input=absent.txt"),
        format!("plan {job}"),
        format!("test {job} --config=config.yaml"),
        format!("run {job} --config=config.yaml --shards=2"),
        format!("check {TOY}"),
        format!("diagnose {TOY}"),
        format!("apply {TOY} --set=batch_size=7"),
        format!("apply {TOY} --set=gain=2"),
    ] {
        log.assistant_both(&toy, &[&line]);
    }
    let backend = ["--backend=host"];
    servers::dashboard(&mut log, |args| {
        toy.assistant_command(&[args, &backend].concat())
    });
    log.check("skill-run-completes");
}

#[test]
fn a_run_that_fails() {
    let (toy, mut log) = toy();
    toy.prelude("if 3 in wanted and size > 30: sys.exit('MemoryError')");
    let run = format!("run {TOY} --input=in.txt --config=config.yaml --shards=2 {MACHINE}");
    let apply = format!("apply {TOY} --config=config.yaml");
    for line in [
        format!("{run} --retries=0 --fresh"),
        format!("check {TOY}"),
        format!("diagnose {TOY}"),
        apply.clone(),
    ] {
        log.assistant_both(&toy, &[&line]);
    }
    log.assistant(&toy, &format!("{apply} --yes"));
    log.assistant(&toy, &format!("{run} --resume"));
    log.check("skill-run-fails");
}

#[test]
fn a_conversation() {
    let (toy, mut log) = toy();
    log.assistant_both(&toy, &["sessions", "sessions absent"]);
    let ask = "ask --backend=host";
    let asked = log.assistant(&toy, &format!("{ask} --json which skills are there"));
    log.assistant(&toy, &format!("{ask} --resume sing a song"));
    let session = format!("sessions {}", asked.json()["session"].as_str().unwrap());
    log.assistant_both(&toy, &["sessions", &session, "ask --dump-config"]);
    log.assistant(&toy, &format!("{session} --request=1"));
    log.assistant(&toy, "ask --explain-config --model=other");
    log.assistant_both(&toy, &["ask --profile=absent hello"]);
    let chat = toy.assistant_reading(
        "which skills are there\n/help\n",
        &["chat", "--backend=host"],
    );
    log.add("pkg-assistant chat", &(chat.stderr + &chat.stdout));
    log.check("conversation");
}

#[test]
fn mcp() {
    let (toy, mut log) = toy();
    let skill = json!({"skill": "toy"});
    let calls = json!([
        ["list_skills", {}],
        ["describe_skill", skill],
        ["get_hardware", {}],
        ["test", {"skill": "toy", "input": "in.txt", "config": "config.yaml"}],
        ["check", skill],
        ["diagnose", skill],
        ["apply_suggestion", {
            "skill": "toy", "config": "config.yaml", "edits": [{"field": "batch_size", "value": 7}]
        }],
        ["plan", {"skill": "other", "input_path": "in.txt"}],
    ]);
    servers::mcp(
        &mut log,
        toy.assistant_command(&["mcp", "--backend=host"]),
        &calls,
    );
    log.check("mcp-pkg-assistant");
}
