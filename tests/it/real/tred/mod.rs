//! The TRED skill, with the real TRED on the CPU. These need its checkout; see `scripts/test`.

mod inputs;

use std::fs;
use std::process::Command;
use std::sync::Once;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::lab::{Finished, Lab, Running, copy, podman_run, stdout_of, upstream, wait_until};
use crate::stand_in::gpus::Gpus;

const TOP: &str = env!("CARGO_MANIFEST_DIR");
const IMAGE: &str = "localhost/spack-agent-skill:tred-cpu";
const TOLERANCE_KE: f64 = 1e-9;
const RUNS: &str = "workspaces/runs/tred";

/// A directory with a detector and inputs in it.
struct Tred(Lab);

impl Tred {
    /// With the skill's own sample.
    fn sampled() -> Self {
        upstream("tred");
        let tred = Self(Lab::for_skills());
        tred.exec("sample --out . --events 3").exits(0);
        tred
    }

    /// With what `inputs.py` writes.
    fn coarse() -> Self {
        static IMAGE_IS_BUILT: Once = Once::new();
        IMAGE_IS_BUILT.call_once_force(|_| drop(Self::sampled()));
        let tred = Self(Lab::for_skills());
        tred.python("inputs.py");
        tred
    }

    /// `line` is split as a shell would split it.
    fn start(&self, line: &str) -> Running {
        let words = shlex::split(&format!("{line} --skill tred --json")).unwrap();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        self.0.start_assistant(&words)
    }

    fn exec(&self, line: &str) -> Finished {
        self.start(line).finish()
    }

    /// Writes the sample's base configuration, with more lines, to `config.yaml`.
    fn configure(&self, lines: &str) {
        let base = self.0.read("base.yaml");
        self.0.write("config.yaml", &format!("{base}{lines}\n"));
    }

    /// Runs one of this directory's scripts in TRED's image.
    fn python(&self, line: &str) -> String {
        let mut options = vec![
            format!("--volume={}:/work", self.0.root().display()),
            format!("--volume={}:/tred:ro", upstream("tred").display()),
            format!("--volume={TOP}/skills/tred/scripts:/skill:ro"),
            format!("--volume={TOP}/tests/it/real/tred:/tests:ro"),
        ];
        let rest = "--network=none --workdir=/work --env=PYTHONPATH=/tred/src:/skill";
        let rest = format!("{rest} --env=OMP_NUM_THREADS=1 {IMAGE} python3 /tests/{line}");
        options.extend(rest.split(' ').map(String::from));
        podman_run(&options.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// The largest difference, in ke, between the hits of the first output and of each other.
    fn differences(&self, outputs: &str) -> Vec<f64> {
        let report = self.python(&format!("compare.py {outputs}"));
        let report: Value = serde_json::from_str(&report).unwrap();
        assert!(report["hits"].as_u64().unwrap() >= 5, "{report}");
        serde_json::from_value(report["differences"].clone()).unwrap()
    }
}

#[test]
fn the_hits_of_a_sharded_run_equal_those_of_a_direct_one() {
    let tred = Tred::coarse();
    let plan = "plan --input three.hdf5 --base-config base.yaml --config-out config.yaml";
    let plan = tred.exec(&format!("{plan} --gpus none")).exits(0).json();
    assert_eq!(plan["expected_events"], json!([7, 8, 30]));

    let files = "--input three.hdf5 --config config.yaml --gpus none";
    let run = format!("run {files} --shards 2 --output 2.npz");
    let run = tred.exec(&run).exits(0).json();
    assert_eq!(run["shards"].as_array().unwrap().len(), 2);
    let check = tred.exec("check").exits(0).json();
    assert_eq!(check["completed"], json!([7, 8, 30]));

    tred.python("direct.py -c config.yaml fullsim -i three.hdf5 -o direct.npz");
    let differences = tred.differences("direct.npz 2.npz");
    assert!(
        differences.iter().all(|it| *it <= TOLERANCE_KE),
        "{differences:?}"
    );

    // Without the launcher's counts, nothing shows that every segment was simulated.
    let check = tred.exec("check --output direct.npz").exits(2).json();
    assert_eq!(check["missing"], json!([7, 8, 30]));
    let whole = fs::read(tred.0.path("2.npz")).unwrap();
    fs::write(tred.0.path("2.npz"), &whole[..whole.len() / 2]).unwrap();
    let check = tred.exec("check").exits(2).json();
    assert_eq!(check["missing"], json!([7, 8, 30]));
}

#[test]
fn the_sample_is_marked_as_synthetic_and_can_be_simulated() {
    let tred = Tred::sampled();
    assert!(tred.0.read("base.yaml").contains("SYNTHETIC"));
    let plan = "plan --input input.hdf5 --base-config base.yaml --gpus none";
    let plan = tred.exec(plan).exits(0).json();
    assert_eq!(plan["expected_events"], json!([0, 1, 2]));
    tred.exec("test --input input.hdf5 --gpus none").exits(0);
}

#[test]
fn a_killed_run_resumes_to_the_same_noisy_hits_whatever_its_paths() {
    let tred = Tred::coarse();
    tred.configure("batch_scheme: [100, 4]\nfluctuate: true\nuncorr_noise: 0.5\nthres_noise: 0.5");
    let plain = "run --input three.hdf5 --config config.yaml --gpus none --shards 1";
    tred.exec(&format!("{plain} --output whole.npz")).exits(0);
    tred.exec(&format!("{plain} --output reseeded.npz --seed 5"))
        .exits(0);

    let odd = |name: &str| format!("it's \"odd\", $HOME: x/{name}");
    let put = |from: &str, to: &str| fs::copy(tred.0.path(from), tred.0.path(odd(to))).unwrap();
    tred.0
        .write(odd("config.yaml"), &tred.0.read("config.yaml"));
    for name in ["response.npz", "tile.yaml", "module.yaml"] {
        put(name, name);
    }
    put("three.hdf5", "in put.hdf5");
    let [input, config, output] = ["in put.hdf5", "config.yaml", "out put.npz"]
        .map(|name| shlex::try_quote(&odd(name)).unwrap().into_owned());
    let files = format!("--input {input} --config {config} --output {output}");
    let run = format!("run {files} --gpus none --shards 3 --cpus 1");

    let running = tred.start(&run);
    let log = |shard| {
        tred.0
            .path(format!("{RUNS}/tmp/run/shard-00{shard}/attempt-1/log"))
    };
    wait_until("the second shard", || {
        assert!(!running.has_said("error:"));
        log(2).exists()
    });
    running.stop(Signal::SIGKILL);
    assert!(!tred.0.path(odd("out put.npz")).exists());
    let first_shard =
        || tred.0.json(&format!("{RUNS}/reports/run_record.json"))["shards"][0].clone();
    let before = first_shard();

    let resume = format!("{run} --resume");
    put("outside.hdf5", "in put.hdf5");
    tred.exec(&resume).exits(1).says("in put.hdf5 has changed");
    put("three.hdf5", "in put.hdf5");
    tred.0.edit(odd("config.yaml"), "5.0", "6.0");
    let refused = tred.exec(&resume).exits(1);
    refused.says("`threshold` was 5.0, and is 6.0");
    put("config.yaml", "config.yaml");

    tred.exec(&resume).exits(0).says("shards kept from before");
    assert_eq!(first_shard(), before);
    fs::rename(tred.0.path(odd("out put.npz")), tred.0.path("resumed.npz")).unwrap();
    let differences = tred.differences("whole.npz resumed.npz reseeded.npz");
    assert!(differences[0] <= TOLERANCE_KE, "{differences:?}");
    assert!(differences[1] > 0.01, "{differences:?}");
}

#[test]
fn a_plan_fits_a_limit_that_kills_the_default_batch_size_and_so_does_a_retry() {
    let tred = Tred::coarse();
    let within = "--input heavy.hdf5 --memory 600m --cpus 1 --gpus none";
    let plan = tred.exec(&format!("plan {within} --base-config base.yaml"));
    let plan = plan.exits(0).json()["plan"].clone();
    assert!(plan["batch"].as_u64().unwrap() < 40, "{plan}");
    assert_eq!(plan["heaviest_event"], 1);

    let test = tred.exec(&format!("test {within}")).exits(0).json();
    assert_eq!(test["completed"], json!([1]));
    let shard = &test["shards"][0];
    assert_eq!(shard["attempts"], 1);
    let bytes = |key: &str| shard[key].as_f64().unwrap();
    let error = bytes("estimated_memory") / bytes("peak_memory") - 1.0;
    assert!(error.abs() < 0.25, "{shard}");

    tred.configure("batch_scheme: [100, 50]");
    let run = tred.exec(&format!("run {within} --config config.yaml"));
    let run = run.exits(0).says("killed for lack of memory").json();
    assert_eq!(run["shards"][0]["attempts"], 2);
    assert_eq!(run["completed"], json!([0, 1]));
}

#[test]
fn commits_that_exit_0_with_events_missing_are_incomplete() {
    let tred = Tred::coarse();
    tred.configure("batch_scheme: [100, 4]");
    let checkout = tred.0.path("workspaces/packages/tred");
    for line in include_str!("faulty_commits.tsv").lines() {
        let (commit, cause) = line.split_once('\t').unwrap();
        let extract = r#"rm -rf "$2"; mkdir -p "$2"; git archive "$1" src | tar -xC "$2""#;
        let mut shell = Command::new("sh");
        shell.args(["-ec", extract, "sh", commit]).arg(&checkout);
        stdout_of(shell.current_dir(upstream("tred")));

        let run = "run --input three.hdf5 --config config.yaml --shards 1 --gpus none";
        let run = tred.exec(run).exits(2).says("it exited with 0").says(cause);
        // Event 7 is in the output of two of them, but with only two of its segments.
        for report in [run.json(), tred.exec("check").exits(2).json()] {
            assert_eq!(report["missing"], json!([7, 8, 30]), "{commit}");
        }
    }
}

#[test]
fn a_gpu_that_pytorch_cannot_use_fails_the_run_and_is_not_replaced_by_the_cpu() {
    let mut tred = Tred::coarse();
    let gpus = Gpus::new();
    gpus.install(&[("0", 0), ("1", 1)]);
    tred.0.env.extend(gpus.env.clone());
    // The CUDA image is too large for a test, and would find no GPU either.
    copy(format!("{TOP}/skills/tred").as_ref(), &tred.0.path("tred"));
    tred.0
        .edit("tred/skill.yaml", "Containerfile.cuda", "Containerfile");

    tred.configure("batch_scheme: [10, 4]");
    let run = "run --skills-dir . --input three.hdf5 --config config.yaml --gpus all";
    let run = tred.exec(run).exits(1);
    run.says("the package cannot use the GPU").says("hint: ");
    let record = tred.0.json(&format!("{RUNS}/reports/run_record.json"));
    let gpu = |shard: usize| &record["shards"][shard]["attempts"][0]["gpu"];
    assert_eq!([gpu(0), gpu(1)], ["GPU-standin-0", "GPU-standin-1"]);
}
