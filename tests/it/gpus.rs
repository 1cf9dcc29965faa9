//! GPUs for Spack's jobs, with stand-ins for the driver and the devices.

use serde_json::Value;

use crate::lab::{GOOD_VERDICT, Lab, podman};
use crate::stand_in::gpus::Gpus;

const SHOW: &str = r#"echo "has $(ls /gpu | xargs); sees $CUDA_VISIBLE_DEVICES.""#;

fn lab(gpus: &Gpus, wanted: &str) -> Lab {
    let mut lab = Lab::replayed("pass");
    lab.env.extend(gpus.env.clone());
    lab.set("runner.gpus", wanted);
    lab
}

/// Each finding on GPUs, as its level and detail.
fn doctor(lab: &Lab, code: i32) -> Vec<String> {
    let report = lab.exec(&["doctor", "--json"]).exits(code).json();
    let findings = report["findings"].as_array().unwrap().iter();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    findings
        .filter(|it| it["topic"] == "gpu")
        .map(|it| format!("{} {}", text(&it["level"]), text(&it["detail"])))
        .collect()
}

#[test]
fn a_script_gets_the_gpu_that_was_asked_for_and_the_agent_gets_none() {
    let gpus = Gpus::new();
    gpus.install(&[("0", 0), ("1", 1)]);
    let mut lab = lab(&gpus, "1");
    let script = shlex::try_quote(&format!("{SHOW}; {GOOD_VERDICT}"))
        .unwrap()
        .into_owned();
    lab.agent(&format!("test ! -e /gpu && script {script}"));
    lab.set("goal.context", "check that it works");
    lab.run().verified();
    let log = lab.read(".spack-agent/step_01.log");
    assert!(log.contains("has 1; sees GPU-standin-1."), "{log}");
}

#[test]
fn a_gpu_that_cannot_be_used_stops_the_run_even_if_the_choice_is_auto() {
    let gpus = Gpus::new();
    gpus.install(&[("GPU-standin-0", 0)]);
    let mut lab = lab(&gpus, "all");
    let refused = lab
        .run()
        .exits(1)
        .says("GPU 1 does not work in a container");
    refused.says("nvidia-ctk cdi generate");
    assert_eq!(lab.containers(), [""; 0]);

    lab.set("runner.gpus", "2");
    lab.run().exits(1).says("those at hand are numbered 0,1");

    lab.set("runner.gpus", "auto");
    let refused = lab.run().exits(1).says("GPU 1 does not work");
    refused.says("`--gpus none`");

    gpus.regenerate_with_a_new_toolkit();
    let version = podman(&["version", "--format={{.Client.Version}}"]);
    let expected = if version.as_str() < "5.1" {
        "--feature-flag=no-additional-gids-for-device-nodes"
    } else {
        "GPU 1 does not work"
    };
    lab.run().exits(1).says(expected);
}

#[test]
fn doctor_tries_each_gpu_and_notices_a_name_that_leads_to_another() {
    let gpus = Gpus::new();
    gpus.install(&[("0", 0), ("1", 0)]);
    let mut lab = lab(&gpus, "none");
    // `doctor` builds no image.
    lab.exec(&["config", "--dag"]).exits(0);
    let findings = doctor(&lab, 0);
    assert_eq!(findings[0], "ok 0: Stand-in A, 12 GiB of 16 GiB free");
    assert!(findings[1].starts_with("warning GPU 1 "), "{findings:?}");
    assert!(findings[1].ends_with("does not list it"), "{findings:?}");

    lab.set("runner.gpus", "auto");
    assert!(doctor(&lab, 1)[1].starts_with("problem GPU 1 "));

    lab.env.insert("CUDA_VISIBLE_DEVICES".into(), "0".into());
    assert_eq!(doctor(&lab, 0).len(), 1);

    lab.env
        .insert("STAND_IN_DRIVER_IS_BROKEN".into(), "1".into());
    assert!(doctor(&lab, 1)[0].contains("the NVIDIA driver does not work"));
}

#[test]
fn the_host_backend_shows_cuda_only_what_was_asked_for() {
    let gpus = Gpus::new();
    let mut lab = lab(&gpus, "none");
    lab.on_host(&lab.path("spack/bin/spack"));
    lab.agent_with_script(&format!("{SHOW}; {GOOD_VERDICT}"));
    for (wanted, seen) in [("none", "sees ."), ("1", "sees GPU-standin-1.")] {
        lab.set("runner.gpus", wanted);
        lab.run().verified();
        let log = lab.read(".spack-agent/step_01.log");
        assert!(log.contains(seen), "{log}");
    }
}
