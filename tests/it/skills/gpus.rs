//! Shards on GPUs, with stand-ins for the driver and the devices.

use serde_json::json;

use super::{OUTPUT, SKILL, Toy};
use crate::stand_in::gpus::Gpus;

/// A skill that can use a GPU, and needs 80 MiB of it for each number in a batch.
pub fn toy_with(gpus: &Gpus, backend: &'static str) -> Toy {
    let mut toy = Toy::on(backend);
    toy.lab.env.extend(gpus.env.clone());
    toy.edit_skill("skill.yaml", "images:", "images:\n  gpu: Containerfile");
    toy.edit_skill(
        "skill.yaml",
        "  seconds:",
        "  gpu_memory_mib: batch * 80\n  seconds:",
    );
    toy
}

#[test]
fn each_shard_gets_one_gpu_and_an_unresolvable_one_is_never_a_cpu_run() {
    let gpus = Gpus::new();
    gpus.install(&[("0", 0)]);
    let toy = toy_with(&gpus, "podman");
    for command in ["plan --gpus all", "run --config config.yaml"] {
        toy.call(&format!("{command} --input in.txt"))
            .exits(1)
            .says("GPU 1 does not work in a container")
            .says("nvidia-ctk cdi generate")
            .says("`--gpus none`");
    }
    assert!(!toy.path("workspaces/runs/toy/tmp/run/shard-001").exists());

    gpus.install(&[("0", 0), ("1", 1)]);
    // 8000 MiB and the margin fit in the first GPU's 12 GiB, but not in the second's 8.
    let plan = toy.call("plan --input in.txt").exits(0).json();
    let chosen = ["device", "gpus", "batch", "shards"].map(|key| &plan["plan"][key]);
    assert_eq!(json!(chosen), json!(["gpu", [0, 1], 10, 2]));

    let seen = "*os.listdir('/gpu'), os.environ['CUDA_VISIBLE_DEVICES']";
    toy.prelude("import os");
    toy.edit_launcher("total * config[\"gain\"]", seen);
    toy.call("run --input in.txt --gpus all").exits(0);
    assert_eq!(
        toy.read(OUTPUT),
        "0 0 GPU-standin-0\n1 0 GPU-standin-0\n2 1 GPU-standin-1\n3 1 GPU-standin-1\n"
    );
}

#[test]
fn the_assistants_tools_choose_gpus_as_the_commands_do() {
    let gpus = Gpus::new();
    let toy = toy_with(&gpus, "host");
    for (flag, device) in [("--gpus=auto", "GPU"), ("--gpus=none", "CPU")] {
        let words = ["ask", "--backend=host", flag, "plan toy for in.txt"];
        let asked = toy.assistant(&words).exits(0);
        asked.says(&format!("planned on the {device}"));
    }
}

#[test]
fn a_gpu_that_the_package_cannot_use_is_an_error_with_a_remedy() {
    let gpus = Gpus::new();
    let toy = toy_with(&gpus, "host");
    let patterns = format!("{SKILL}/log_patterns.yaml");
    let pattern = "- {name: old, pattern: 'too old', error_class: gpu_unusable}\n";
    toy.write(&patterns, &(toy.read(&patterns) + pattern));
    toy.prelude("sys.exit('the driver is too old')");
    toy.run("--gpus 0 --shards 3")
        .exits(1)
        .says("error: the package cannot use the GPU: the driver is too old")
        .says("--gpus none");
    assert_eq!(toy.attempts(), [1, 0, 0]);
    assert_eq!(toy.call("diagnose").json()["error_class"], "gpu_unusable");
}

#[test]
fn a_resume_stays_on_the_device_that_the_run_began_on() {
    let gpus = Gpus::new();
    let mut toy = toy_with(&gpus, "host");
    toy.prelude("wanted.discard(3)");
    toy.run("--shards 2 --gpus none").exits(2);
    toy.run("--resume --gpus all")
        .exits(1)
        .says("it ran on the CPU, and would now run on the GPU");
    toy.run("--resume").exits(2);
    assert_eq!(toy.record()["shards"][1]["attempts"][1]["device"], "cpu");

    toy.run("--shards 2 --fresh").exits(2);
    toy.lab
        .env
        .insert("STAND_IN_DRIVER_IS_BROKEN".into(), "1".into());
    toy.run("--resume")
        .exits(1)
        .says("the NVIDIA driver does not work")
        .says("`--gpus none`");
    toy.run("--resume --gpus none")
        .exits(1)
        .says("it ran on the GPU, and would now run on the CPU");
}

#[test]
fn a_job_has_the_gpus_that_cuda_would_show_it() {
    let gpus = Gpus::new();
    let mut toy = toy_with(&gpus, "host");
    let constrained = "STAND_IN_FIRST_GPU_IS_ANOTHER_JOBS";
    toy.env.insert(constrained.into(), "1".into());
    for (visible, expected) in [
        ("0", json!([[1, "GPU-standin-1"]])),
        ("MIG-standin-2", json!([[1, "MIG-standin-2"]])),
        ("", json!([])),
    ] {
        toy.env
            .insert("CUDA_VISIBLE_DEVICES".into(), visible.into());
        let found = toy.assistant(&["hardware", "--json"]).exits(0).json();
        let cards = found["gpus"].as_array().unwrap().iter();
        let cards: Vec<_> = cards.map(|it| [&it["index"], &it["uuid"]]).collect();
        assert_eq!(json!([cards, found["gpu_faults"]]), json!([expected, []]));
    }
    toy.env.insert("CUDA_VISIBLE_DEVICES".into(), "1".into());
    toy.run("").exits(1).says("names no GPU that is here");
}
