//! The jets skill, with the real `fastjet` and `pyhepmc`.

use crate::lab::{Finished, Lab, copy};

/// Two hard particles close together, one opposite and a neutrino; no jet; then another unit.
const KNOWN: &str = include_str!("known.hepmc");

fn jets(lab: &Lab, line: &str) -> Finished {
    lab.assistant(
        &line
            .split(' ')
            .chain(["--skill", "jets", "--json"])
            .collect::<Vec<_>>(),
    )
}

#[test]
fn the_sample_gives_the_same_jets_however_it_is_divided() {
    let lab = Lab::for_skills();
    jets(&lab, "sample --out . --events 12").exits(0);
    jets(&lab, "plan --input input.hepmc --base-config base.yaml").exits(0);
    jets(&lab, "run --input input.hepmc --shards 1 --output one.csv").exits(0);
    jets(&lab, "apply --set batch_size=5 --yes").exits(0);
    jets(&lab, "run --input input.hepmc --shards 2 --output two.csv").exits(0);
    jets(&lab, "check").exits(0);
    assert_eq!(lab.read("one.csv").lines().count(), 1 + 2 * 12);
    assert_eq!(lab.read("one.csv"), lab.read("two.csv"));

    let skill = concat!(env!("CARGO_MANIFEST_DIR"), "/skills/jets");
    copy(skill.as_ref(), &lab.path("jets"));
    lab.edit("jets/scripts/merge.py", "[\"parts\"]", "[\"parts\"][:-1]");
    let lossy = jets(&lab, "run --input input.hepmc --shards 2 --skills-dir jets");
    let missing = lossy.exits(2).json()["missing"].take();
    assert_eq!(missing.as_array().unwrap().last().unwrap(), 11);
}

#[test]
fn known_particles_give_known_jets_and_a_cut_file_is_refused() {
    let lab = Lab::for_skills();
    lab.write("config.yaml", "batch_size: 10\nradius: 0.6\n");
    lab.write("in.hepmc", KNOWN);
    let line = "run --input in.hepmc --config config.yaml --output jets.csv";
    jets(&lab, line).exits(0);
    let rounded = |row: &str| {
        let cells = row
            .split(',')
            .map(|cell| format!("{:.1}", cell.parse::<f64>().unwrap().abs()));
        cells.collect::<Vec<_>>().join(" ")
    };
    let rows: Vec<_> = lab.read("jets.csv").lines().skip(1).map(rounded).collect();
    let expected = [
        "7.0 0.0 198.0 0.0 0.0 40.0 2.0",
        "7.0 1.0 50.0 0.0 3.1 0.0 1.0",
        "9.0 0.0 30.0 0.0 1.6 0.0 1.0",
    ];
    assert_eq!(rows, expected);

    let from_windows = format!("\u{feff}{}", KNOWN.replace('\n', "\r\n"));
    lab.write("in.hepmc", &from_windows);
    jets(&lab, &line.replace("jets.csv", "again.csv")).exits(0);
    assert_eq!(lab.read("again.csv"), lab.read("jets.csv"));

    lab.write("in.hepmc", &KNOWN[..KNOWN.len() - 50]);
    jets(&lab, line).exits(1).says("it was cut short");
}
