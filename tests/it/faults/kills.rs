//! SIGKILL at 23 seeded points. Each kill hits the command that follows the last kill.
//!
//! A point is a number of jobs begun or removed, and then a delay. So load moves it, and whatever
//! is asserted holds at every point. `SPACK_AGENT_TEST_SEED` chooses other points.

use std::time::{Duration, Instant};

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use super::{PROVE, SHARDS, Traces};
use crate::lab::{Finished, GOOD_VERDICT, Lab, Running, wait_until};
use crate::skills::{OUTPUT, SUMS, Toy};

struct Killer {
    random: TestRunner,
    kills_left: u32,
}

impl Killer {
    fn new(kills: u32) -> Self {
        let seed = std::env::var("SPACK_AGENT_TEST_SEED").map_or(1, |it| it.parse().unwrap());
        Self {
            random: TestRunner::new(Config {
                rng_seed: RngSeed::Fixed(seed * 100 + u64::from(kills)),
                ..Config::default()
            }),
            kills_left: kills,
        }
    }

    /// Kills the command at the next point, unless it ends first or the kills are used up.
    fn attend(&mut self, mut running: Running, traces: &Traces) -> Finished {
        if self.kills_left == 0 {
            return running.finish();
        }
        let point = (0..=5u32, 0..600u64).new_tree(&mut self.random).unwrap();
        let (mut changes, delay) = point.current();
        let (mut jobs, mut since) = (traces.jobs(), Instant::now());
        wait_until("the point of the kill", || {
            let now = traces.jobs();
            if changes > 0 && now != jobs {
                (changes, jobs, since) = (changes - 1, now, Instant::now());
            }
            running.has_ended() || changes == 0 && since.elapsed() > Duration::from_millis(delay)
        });
        let finished = running.kill();
        self.kills_left -= u32::from(finished.was_killed());
        finished
    }
}

fn attempts(status: &Value) -> &[Value] {
    status["attempts"].as_array().unwrap()
}

#[test]
fn a_session_survives_10_kills_and_pays_only_for_plans_that_were_cut_short() {
    let mut killer = Killer::new(10);
    while killer.kills_left > 0 {
        let mut lab = Lab::replayed("compile-gcc");
        let traces = Traces::of(&mut lab);
        lab.agent(&format!("echo pass >flags.txt; script \"{GOOD_VERDICT}\""));
        let (mut args, mut cut_short) = (&["run", "--json"][..], Vec::new());
        let finished = loop {
            let ended = killer.attend(lab.start(args), &traces);
            if !ended.was_killed() {
                break ended.verified().json();
            }
            let status = lab.status();
            if status["state"] != "none" {
                args = &["run", "--resume", "--json"];
            }
            let planning = attempts(&status).last();
            let planning = planning.filter(|it| it["outcome"] == "planning");
            cut_short.extend(planning.map(|it| it["step"].clone()));
        };
        cut_short.dedup();
        assert_eq!(finished["model_calls"], cut_short.len() + 1, "{finished:#}");
        let failed = attempts(&finished).iter();
        let failed = failed.filter(|it| it["outcome"] == "failed");
        let categories: Vec<_> = failed.map(|it| &it["category"]).collect();
        assert_eq!(categories, ["compile"], "{finished:#}");
        traces.are_gone();
    }
}

#[test]
fn a_proof_survives_5_kills() {
    let mut killer = Killer::new(5);
    let mut lab = Lab::replayed("pass");
    let traces = Traces::of(&mut lab);
    let is_whole = || {
        let proof = lab.json("hello-gcc.proof.json");
        assert_ne!(proof["subject"].as_array().unwrap().len(), 0);
    };
    loop {
        let is_last = killer.kills_left == 0;
        let ended = killer.attend(lab.start(&PROVE), &traces);
        if !ended.was_killed() {
            assert_eq!(ended.exits(0).json()["results"][0]["outcome"], "proven");
            is_whole();
        } else if lab.path("hello-gcc.proof.json").exists() {
            is_whole();
        }
        if is_last {
            break;
        }
    }
    traces.are_gone();
    for run in lab.path("cache/spack-agent/runs").read_dir().unwrap() {
        assert!(!run.unwrap().path().join("scratch").exists());
    }
}

#[test]
fn a_skill_run_survives_8_kills_and_repeats_no_finished_shard() {
    const RECORD: &str = "workspaces/runs/toy/reports/run_record.json";
    let mut killer = Killer::new(8);
    while killer.kills_left > 0 {
        let mut toy = Toy::on("podman");
        let traces = Traces::of(&mut toy);
        let mut line = SHARDS.to_owned();
        loop {
            let ended = killer.attend(toy.begin(&line), &traces);
            if !ended.was_killed() {
                ended.exits(0);
                break;
            }
            if toy.path(RECORD).exists() {
                assert_eq!(toy.attempts().len(), 4);
                line = format!("{SHARDS} --resume");
            }
            assert!(!toy.path(OUTPUT).exists() || toy.read(OUTPUT) == SUMS);
        }
        assert_eq!(toy.read(OUTPUT), SUMS);
        let record = toy.json(&format!("{OUTPUT}.run.json"));
        for shard in record["shards"].as_array().unwrap() {
            let ended = attempts(shard).iter().filter(|it| !it["ending"].is_null());
            assert_eq!(ended.count(), 1, "{shard:#}");
        }
        traces.are_gone();
    }
}

#[test]
fn a_roll_back_that_was_cut_short_is_made_before_the_next_plan() {
    let mut lab = Lab::replayed("compile-gcc");
    lab.agent("[ $STEP = 2 ] || exit 1; echo patch >flags.txt");
    let wait = "    while case == 'patch' and not (STATE / 'go').exists():
        print('at the gate')
        time.sleep(0.2)
    if case == \"wait\":";
    lab.edit("spack/bin/spack", "    if case == \"wait\":", wait);
    let running = lab.start(&["run"]);
    lab.wait_for_log(2, "at the gate");
    // No kill can be aimed between the failure and its roll-back, but a link stops it there too.
    let in_the_way = lab.path(".spack-agent/step_02.undone");
    std::os::unix::fs::symlink("nowhere", &in_the_way).unwrap();
    lab.write(".spack-agent/work/02/build/go", "");
    running.finish().exits(1).says("cannot move");

    std::fs::remove_file(in_the_way).unwrap();
    let resumed = lab.resume().exits(1).says("rolled back");
    assert_eq!(resumed.json()["attempts"][1]["rolled_back_to"], 1);
    let flags = lab.recipe().with_file_name("flags.txt");
    assert_eq!(lab.read(flags), "compile-gcc");
}
