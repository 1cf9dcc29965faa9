//! A campaign whose builds are Slurm tasks.

use super::Slurm;
use crate::campaigns::{Maintainer, states};

#[test]
fn each_build_is_a_task_and_a_broken_dependency_is_built_in_one_of_them() {
    let behind = "depends_on(\"rotten\")";
    let mut me = Maintainer::of(&[
        ("good", ""),
        ("left", behind),
        ("right", behind),
        ("rotten", "# build: link"),
    ]);
    for name in ["good", "left", "right"] {
        me.publish(name, "1.1", &[]);
    }
    let slurm = Slurm::start(&mut me.lab, &[]);
    let night = me.exec("update --maintainer me --executor slurm --cpus 1 --json");
    let night = night.exits(2).json();
    assert_eq!(states(&night), "good verified, left blocked, right blocked");
    assert_eq!(me.builds(), "good@1.1 rotten@1.0");
    assert_eq!(me.branches(), "good-1.1");
    slurm.wait_until_idle();
    assert_eq!(slurm.tasks("%T"), ["COMPLETED"; 3]);
    // Also the package that did not build it has the log.
    for blocked in &night["results"].as_array().unwrap()[1..] {
        let log = blocked["cause"]["log"].as_str().unwrap();
        assert!(me.lab.read(log).contains("undefined reference"), "{log}");
    }
}
