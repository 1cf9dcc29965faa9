//! The first release's files can be shown, checked and continued.

use serde_json::{Value, json};

use super::{BUNDLE, CHECK, PROOF, RECORD, RUN, assistant, restore, with_session, with_workspace};
use crate::dashboard::reported;
use crate::lab::{Lab, contents};

#[test]
fn a_session_is_shown_and_continued() {
    let mut lab = with_session();
    assert_eq!(lab.status()["state"], "outdated");
    // The recipe that the session verified.
    let stored = contents(&lab.path(".spack-agent/guard/start/contents")).into_values();
    std::fs::write(lab.recipe(), stored.max_by_key(Vec::len).unwrap()).unwrap();
    lab.flags("");
    let shown = lab.exec(&["status", "--json"]).verified();
    let status = shown.outcomes(&["failed", "undone", "passed"]).json();
    assert_eq!(status["attempts"][0]["category"], "missing-dependency");
    assert_eq!(reported(&lab)["sessions/current"]["state"], "verified");

    // A plan needs the guard's snapshot, and the script is still in force after it.
    lab.flags("pass");
    lab.agent("echo '# as asked' >>package.py");
    lab.set("goal.context", "another request");
    let resumed = lab.resume().verified();
    let resumed = resumed.outcomes(&["failed", "undone", "passed", "passed"]);
    let attempts = resumed.json()["attempts"].take();
    assert_eq!(
        attempts.as_array().unwrap()[..3],
        status["attempts"].as_array().unwrap()[..]
    );
}

#[test]
fn a_session_with_a_sites_settings_holds_until_they_change() {
    let mut lab = Lab::replayed_on_host("pass");
    lab.write("site/config.yaml", "config: {}\n");
    lab.set("runner.spack_config", "site");
    lab.run().verified();
    // The first release kept only the one digest of all inputs, and not the site's path.
    let file = ".spack-agent/session.json";
    let mut session = lab.json(file);
    assert!(session["vouched"].take().is_object());
    lab.write(file, &session.to_string());

    assert_eq!(lab.status()["state"], "verified");
    lab.write("site/config.yaml", "config: {debug: true}\n");
    assert_eq!(lab.status()["state"], "outdated");
}

#[test]
fn a_run_is_checked_and_a_resume_repeats_none_of_it() {
    let lab = with_workspace();
    let checked = assistant(&lab, CHECK).exits(0).json();
    assert_eq!(checked["completed"], json!([0, 1, 2, 3]));

    let before = lab.json(RECORD);
    assistant(&lab, &format!("{RUN} --resume")).exits(0);
    let after = lab.json(RECORD);
    for key in ["shards", "started", "output_digest"] {
        assert_eq!(after[key], before[key], "{key}");
    }
}

#[test]
fn a_conversation_is_read_whole_and_continued() {
    let lab = with_workspace();
    let listed = assistant(&lab, "sessions --json").exits(0).json();
    let id = listed["sessions"][0]["id"].as_str().unwrap();
    let events = || {
        let mut shown = assistant(&lab, &format!("sessions {id} --json"))
            .exits(0)
            .json();
        serde_json::from_value::<Vec<Value>>(shown["events"].take()).unwrap()
    };
    // The database still has the paths that it was written with.
    let transcript = lab.read(format!("workspaces/logs/agent/session-{id}.jsonl"));
    let transcript = transcript.replace(lab.root().to_str().unwrap(), "/tmp/sample");
    let stored = transcript.lines().map(|line| line.parse().unwrap());
    let stored: Vec<Value> = stored.collect();
    assert_eq!(events(), stored);

    assistant(
        &lab,
        &format!("ask --session {id} --json which skills are there"),
    )
    .exits(0);
    let continued = events();
    assert_eq!(continued[..stored.len()], stored);
    assert_eq!(continued.last().unwrap()["type"], "turn/end");
    assert_eq!(continued.last().unwrap()["sequence"], continued.len());
    assert!(continued.len() > stored.len());
}

#[test]
fn every_setting_of_a_profile_is_read() {
    let lab = with_workspace();
    restore(&lab, "profile.toml", "profile.toml");
    let dumped = assistant(&lab, "ask --dump-config --profile profile.toml").exits(0);
    let [stored, dumped] = [lab.read("profile.toml"), dumped.stdout.clone()]
        .map(|text| toml::from_str::<Value>(&text).unwrap()["plugins"].take());
    for (plugin, settings) in stored.as_object().unwrap() {
        for (key, value) in settings.as_object().unwrap() {
            assert_eq!(&dumped[plugin][key], value, "{plugin}.{key}");
        }
    }
}

#[test]
fn a_proof_is_compared_with_this_hosts_files() {
    let lab = Lab::replayed("pass");
    restore(&lab, PROOF, PROOF);
    let checked = lab.exec(&["prove", "--check", PROOF, "--json"]).exits(2);
    checked.says("its digest is not the one in the proof");
}

#[test]
fn a_bundle_is_checked_as_far_as_its_image_and_an_altered_one_is_refused() {
    let mut lab = Lab::replayed("pass");
    // Podman gets an empty store, so that no host happens to have the bundle's image.
    let (images, state) = (lab.path("images"), lab.path("state"));
    let store = format!("[storage]\ndriver = 'vfs'\ngraphroot = {images:?}\nrunroot = {state:?}\n");
    lab.write("storage.conf", &store);
    let conf = lab.path("storage.conf").display().to_string();
    lab.env.insert("CONTAINERS_STORAGE_CONF".into(), conf);

    restore(&lab, BUNDLE, BUNDLE);
    let check = || lab.exec(&["prove", "--check", BUNDLE, "--json"]);
    let whole = check().says("sources, recipes and Spack");
    whole.exits(1).says("it does not hold exactly image");
    let refusal = if nix::unistd::geteuid().is_root() {
        "check it as an ordinary user"
    } else {
        "it does not hold exactly image"
    };
    let checked = lab.exec(&["prove", "--check", BUNDLE, "--backend=apptainer"]);
    checked.exits(1).says(refusal);

    lab.edit(BUNDLE, "class Hello(", "class Hullo(");
    let altered = check().exits(2).says("hello/package.py");
    altered.says("its digest is not the one in the manifest");
}

#[test]
fn a_report_is_shown() {
    let mut lab = Lab::replayed("pass");
    let cache = lab.path("cache").display().to_string();
    lab.env.insert("XDG_CACHE_HOME".into(), cache);
    let run = "20261230-065425042-verify-7944";
    restore(
        &lab,
        "report.json",
        &format!("cache/spack-agent/runs/{run}/report.json"),
    );
    let shown = &reported(&lab)[format!("verifications/{run}")];
    assert_eq!(shown["state"], "error");
    assert_eq!(shown["results"][1]["category"], "link");
}

#[test]
fn exported_downloads_are_imported() {
    let lab = Lab::replayed("pass");
    restore(&lab, "downloads.tar", "downloads.tar");
    let imported = lab.exec(&["cache", "import", "downloads.tar", "--json"]);
    assert_eq!(imported.exits(0).json()["added"], 1);
    let sources = contents(&lab.volume_dir("downloads").join("source"));
    let sources: Vec<_> = sources.into_values().collect();
    assert_eq!(sources, [b"an archive\n"]);
}
