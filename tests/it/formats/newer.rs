//! A file of a newer version is refused by every command that would read or replace it.

use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::{CHECK, PROOF, RECORD, RUN, assistant, restore, with_session, with_workspace};
use crate::lab::{Finished, Lab, contents};

const NEWER: &str = r#"{"schema_version": 2, "all_else": "is different"}"#;

/// The command fails, names the file, and changes nothing in `dir` but locks.
#[track_caller]
fn assert_refused(dir: &Path, file: &str, command: impl FnOnce() -> Finished) {
    let files = || {
        let mut files = contents(dir);
        files.retain(|path, _| path.extension().is_none_or(|it| it != "lock"));
        files
    };
    let (before, name) = (files(), file.rsplit('/').next().unwrap());
    let refusal = format!("{name} has format version 2, and this program reads up to 1");
    command().exits(1).says(&refusal).says("upgrade");
    assert!(files() == before, "{file}");
}

#[test]
fn a_session_stops_even_a_fresh_run_and_a_reset() {
    let lab = with_session();
    let dir = lab.path(".spack-agent");
    let refused = |file, line: &str| {
        let args: Vec<_> = line.split(' ').collect();
        assert_refused(&dir, file, || lab.exec(&args));
    };
    let file = ".spack-agent/session.json";
    lab.write(file, NEWER);
    for line in ["status", "run", "run --resume", "result", "reset"] {
        refused(file, line);
    }
    let previous = ".spack-agent/previous/session.json";
    fs::remove_file(lab.path(file)).unwrap();
    lab.write(previous, NEWER);
    for line in ["run", "reset"] {
        refused(previous, line);
    }
}

#[test]
fn a_runs_files_stop_the_commands_that_use_them() {
    let resume = &format!("{RUN} --resume")[..];
    let plan = "plan --skill toy --input workspaces/in.txt --backend host";
    let [expected, resources] =
        ["expected_events", "resource_plan"].map(|name| RECORD.replace("run_record", name));
    let lab = with_workspace();
    for (file, lines) in [
        (RECORD, &[RUN, resume][..]),
        ("workspaces/runs/toy/sums.txt.run.json", &[RUN, resume]),
        (&expected, &[plan, RUN, resume, CHECK]),
        (&resources, &[plan]),
    ] {
        let original = lab.read(file);
        lab.write(file, NEWER);
        for line in lines {
            assert_refused(&lab.path("workspaces"), file, || assistant(&lab, line));
        }
        lab.write(file, &original);
    }
    let log = "workspaces/runs/toy/logs/run.log";
    lab.edit(log, r#""schema_version":1"#, r#""schema_version":2"#);
    assert_refused(&lab.path("workspaces"), log, || assistant(&lab, CHECK));
}

#[test]
fn measurements_stop_nothing_and_stay() {
    let lab = with_workspace();
    let file = RECORD.replace("run_record", "measurements");
    lab.write(&file, NEWER);
    assistant(&lab, RUN).exits(0);
    assert_eq!(lab.read(file), NEWER);
}

#[test]
fn a_session_log_is_neither_read_nor_added_to() {
    let lab = with_workspace();
    let file = "workspaces/logs/agent/session.sqlite";
    let database = rusqlite::Connection::open(lab.path(file)).unwrap();
    database.pragma_update(None, "user_version", 2).unwrap();
    drop(database);
    for line in ["sessions", "ask help", "ask --resume help"] {
        assert_refused(&lab.path("workspaces"), file, || assistant(&lab, line));
    }
}

#[test]
fn a_proof_is_neither_checked_nor_made_again() {
    let lab = Lab::replayed("pass");
    restore(&lab, PROOF, PROOF);
    let mut proof = lab.json(PROOF);
    proof.as_object_mut().unwrap().remove("spackAgent_checksum");
    proof["predicate"]["buildDefinition"]["buildType"] = "urn:spack-agent:offline-build:v2".into();
    proof["spackAgent_checksum"] = hex::encode(Sha256::digest(proof.to_string())).into();
    lab.write(PROOF, &proof.to_string());
    for args in [&["prove", "--check", PROOF][..], &["prove", "hello@1.0"]] {
        lab.exec(args).exits(1).says("build:v2").says("upgrade");
    }
    assert_eq!(lab.json(PROOF), proof);
}

#[test]
fn an_archive_is_neither_unpacked_nor_written_again() {
    let (lab, file) = (Lab::replayed("pass"), "kept/all.tar");
    restore(&lab, "downloads.tar", file);
    lab.edit(file, r#""schema_version":1"#, r#""schema_version":2"#);
    for args in [
        &["cache", "import", file][..],
        &["cache", "export", file],
        &["image", "import", file],
        &["prove", "--check", file],
        &["prove", "hello@1.0", "--bundle", file],
    ] {
        assert_refused(&lab.path("kept"), file, || lab.exec(args));
    }
}
