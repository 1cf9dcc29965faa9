use miette::Diagnostic;

use super::*;
use crate::files::samples::rows;

fn patched(patches: &[&str]) -> Result<Config> {
    let dir = tempfile::tempdir().unwrap();
    let mut layers = Layers::default();
    for (number, text) in patches.iter().enumerate() {
        let path = dir.path().join(format!("{number}.toml"));
        std::fs::write(&path, text).unwrap();
        layers.patches.push(path);
    }
    Catalogue::standard().configure(&layers)
}

#[test]
fn each_mistake_is_named_with_its_line_and_no_secret_is_repeated() {
    let cases = r"
; [plugins.budgte] -> 0.toml:2: there is no plugin called budgte | did you mean budget?
[plugins.budget]; windwo = 1 -> :2: plugins.budget.windwo is not a setting | did you mean window?
[plugins.budget]; window = '8k' -> :2: plugins.budget.window must be a whole number
[plugins.budget]; window = 10 -> window must be from 1000
[plugins.budget]; trim_percent = 80 -> must rise, from 1 to 100 | set here: trim_percent by patch
[plugins.loop]; max_steps = 0 -> max_steps is wrong
[plugins.files]; enabled = 'no' -> must be true or false
[budget]; window = 9000 -> :1: budget is out of place
plugins.budget = 3 -> budget must be a table
version = 2; new = 1 -> its version is 2, and this program reads 1 | upgrade
; ; window = -> 0.toml:3:
plugins.provider.model = “a” -> use straight quotes
plugins.provider.api_key = 'sk-secret' -> api_key is not a setting
plugins.provider.api_key_env = 'sk-secret' -> not the key
plugins.provider.retries = 'sk-secret' -> a whole number
plugins.provider.base_url = 'http://me:secret@localhost' -> must hold no password
plugins.provider.base_url = 'localhost:8000' -> must be a URL
";
    let deep = (format!("a = {}", "[".repeat(50_000)), "0.toml:1: ");
    let large = ("#".repeat(65 << 10), "it is larger than 64 KiB");
    for (patch, expected) in rows(cases).chain([deep, large]) {
        let error = patched(&[&patch]).err().unwrap();
        let hint = error.help().map(|hint| hint.to_string());
        let said = format!("{error} | {}", hint.unwrap_or_default());
        assert!(
            said.contains(expected) && !said.contains("secret"),
            "{said}"
        );
    }
}

#[test]
fn no_patch_turns_off_the_gate_or_the_guard_or_lifts_a_rule() {
    for plugin in ["gate", "guard", "budget", "loop", "journal"] {
        let error = patched(&[&format!("plugins.{plugin}.enabled = false")])
            .err()
            .unwrap();
        assert!(
            error.to_string().ends_with("enabled cannot be false"),
            "{error}"
        );
    }
    for patch in [
        "plugins.gate.allow = ['edit']",
        "plugins.host.approver = 'yes'",
    ] {
        assert!(patched(&[patch]).is_err(), "{patch}");
    }
    let lists = ["['run']", "[]", "['test', 'run']"].map(|it| format!("plugins.gate.deny = {it}"));
    let config = patched(&lists.each_ref().map(String::as_str)).unwrap();
    assert_eq!(
        config.json(false)["plugins"]["gate"]["deny"],
        json!(["run", "test"])
    );
}

#[test]
fn a_path_is_resolved_against_its_file_as_windows_saves_it() {
    let config = patched(&["\u{feff}[plugins.session-log]\r\npath = 'a.sqlite'\r\n"]).unwrap();
    let path = config.json(false)["plugins"]["session-log"]["path"].clone();
    let path = PathBuf::from(path.as_str().unwrap());
    assert!(
        path.starts_with(std::env::temp_dir()) && path.ends_with("a.sqlite"),
        "{path:?}"
    );
}

#[test]
fn a_value_with_one_possible_meaning_is_accepted() {
    for (key, clean, other) in [
        ("version", "1", "'1'"),
        ("plugins.budget.window", "32000", "' 32000'"),
        ("plugins.budget.window", "32000", "32000.0"),
        ("plugins.web-worker.max_bytes", "1048576", "'1 MiB'"),
        ("plugins.web-worker.use_proxy", "true", "'True'"),
        ("plugins.files.enabled", "false", "'FALSE'"),
        ("plugins.provider.kind", "'offline'", "'Offline'"),
        ("plugins.gate.deny", "['run']", "'run'"),
    ] {
        let read = |value| {
            patched(&[&format!("{key}\t=\t{value}\r")])
                .unwrap()
                .json(false)
        };
        assert_eq!(read(other), read(clean), "{key} = {other}");
    }
    let config = patched(&["plugins.provider.model = 'Qwen-7B'"]).unwrap();
    assert_eq!(
        config.json(false)["plugins"]["provider"]["model"],
        "Qwen-7B"
    );
}

/// Unset, these would mean the whole current directory and no list of hosts.
#[test]
fn blank_text_is_not_taken_for_the_default() {
    let patch = "[plugins]\ncode-worker.folder = ''\nweb-worker.allow = ''";
    let plugins = patched(&[patch]).unwrap().json(false)["plugins"].take();
    assert_eq!(plugins["code-worker"]["folder"], "");
    assert_eq!(plugins["web-worker"]["allow"], json!([""]));
}
