//! Each place that shows a running build names its nodes.

use serde_json::json;

use super::Dashboard;
use crate::lab::{Lab, Terminal, wait_until};

const STEP: &str = "3/3 hello: build";

#[test]
fn a_log_the_status_and_the_dashboard_name_the_node_that_is_being_built() {
    let mut lab = Lab::replayed_on_host("steps");
    lab.set("runner.poll_seconds", 1);
    let running = lab.start(&["run", "--json"]);
    let heartbeat = format!("  build ({STEP}) ... ");
    wait_until("a heartbeat", || running.has_said(&heartbeat));
    let step =
        json!({"toolchain": "gcc", "place": 3, "total": 3, "package": "hello", "step": "build"});
    assert_eq!(lab.status()["building"], json!([step]));
    lab.exec(&["status"])
        .says(&format!("building with gcc: {STEP}\n"));
    let session = Dashboard::of(lab.start(&Dashboard::ARGS)).get("sessions/current");
    assert_eq!(
        session["attempts"][0]["cells"][0]["building"],
        json!([STEP])
    );

    lab.write(".spack-agent/work/01/build/go", "");
    let ended = running.finish().verified();
    let ended = ended.says(&format!("  2/3 gcc-runtime: install\n  {STEP}\n"));
    assert!(!ended.stderr.contains("forged"), "{}", ended.stderr);
    assert!(lab.status()["building"].is_null());
}

#[test]
fn a_terminal_names_the_node_of_one_cell_and_of_each_of_several() {
    let lab = Lab::replayed_on_host("steps");
    for (specs, name) in [(&["hello"][..], " "), (&["hello", "hello@1.0"], "(gcc): ")] {
        let mut terminal = Terminal::start(lab.command(&[&["verify"], specs].concat()));
        terminal.sees(&format!("{name}build ({STEP})"));
        terminal.interrupt();
    }
}
