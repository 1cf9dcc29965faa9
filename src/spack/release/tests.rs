//! Versions as Spack has stated them, and the scripts against what its releases lack.

use regex::Regex;

use super::choice::upstream_name;
use super::*;

fn release(version: &str) -> Release {
    Release::stated_in(&format!("__version__ = \"{version}\"\n")).unwrap()
}

#[test]
fn the_version_is_read_in_every_form_that_spack_has_used() {
    for (text, expected) in [
        (
            "#: PEP440\n__version__ = \"1.3.0.dev0\"\nspack_version = __version__\n",
            "1.3.0.dev0",
        ),
        ("__version__: str = '1.0.2'\r\n", "1.0.2"),
        ("__version__ = \"1.0.0-alpha.4\"\n", "1.0.0-alpha.4"),
        ("spack_version_info = (0, 16, 3)\n", "0.16.3"),
        ("spack_version = Version(\"0.11.0\")\n", "0.11.0"),
    ] {
        assert_eq!(Release::stated_in(text).unwrap().version, expected);
    }
    for text in ["", "# __version__ = \"1.0.0\"", "__version__ = compute()"] {
        assert_eq!(Release::stated_in(text), None, "{text}");
    }
}

#[test]
fn every_spack_1_is_tried_and_no_other() {
    for (version, is_supported, is_tested, warns) in [
        ("0.23.1", false, false, true),
        ("1.0.0", true, true, false),
        ("1.2.7", true, true, false),
        ("1.3.0.dev0", true, false, false),
        ("1.3.0", true, false, true),
        ("1.10.0", true, false, true),
        ("2.0.0.dev0", false, false, true),
        ("10.1.0", false, false, true),
    ] {
        let it = release(version);
        let found = (
            it.check().is_ok(),
            it.is_tested(None),
            it.warning().is_some(),
        );
        assert_eq!(found, (is_supported, is_tested, warns), "{version}");
    }
    assert!(release(DEVELOP).is_tested(Some(Upstream::Spack.pin())));
}

#[test]
fn a_version_becomes_upstreams_tag_or_branch() {
    for (asked, expected) in [
        ("1.1", "releases/v1.1"),
        ("v1.1", "releases/v1.1"),
        ("1.1.0", "v1.1.0"),
        ("v1.0.2", "v1.0.2"),
        ("latest", "releases/latest"),
        ("v1.0.0-alpha.4", "v1.0.0-alpha.4"),
        ("develop", "develop"),
        ("1234567", "1234567"),
    ] {
        assert_eq!(upstream_name(asked), expected);
    }
}

/// The lines of a script that use a name which some release lacks, or has elsewhere.
fn lines_for_one_release(script: &str) -> Vec<&str> {
    let patterns = include_str!("not-in-every-release.txt").lines();
    let patterns: Vec<_> = patterns
        .filter(|it| !it.is_empty() && !it.starts_with('#'))
        .collect();
    let names = Regex::new(&patterns.join("|")).unwrap();
    let code = script
        .lines()
        .filter(|it| !it.trim_start().starts_with('#'));
    code.filter(|line| names.is_match(line)).collect()
}

#[test]
fn only_one_script_uses_what_a_release_lacks() {
    let dir = concat!(env!("CARGO_MANIFEST_DIR"), "/src/spack/scripts");
    let files = walkdir::WalkDir::new(dir)
        .into_iter()
        .map(|it| it.unwrap().into_path());
    let mut using = Vec::new();
    for file in files.filter(|it| it.extension() == Some("py".as_ref())) {
        let text = fs::read_to_string(&file).unwrap();
        if !file.ends_with("releases.py") {
            let lines = lines_for_one_release(&text).into_iter();
            using.extend(lines.map(|line| format!("{}: {line}", file.display())));
        }
    }
    assert_eq!(using, [""; 0], "these belong in releases.py");
}

#[test]
fn such_a_name_is_found_in_any_spelling() {
    for (line, is_found) in [
        ("spack.config.get(\"packages\")", true),
        ("with spack.config.override(scope):", true),
        ("from spack.config import get", true),
        ("if node.installed:", true),
        ("import spack.llnl.util.tty as tty", true),
        ("from llnl.util import lang", true),
        ("import spack.util.lang", true),
        ("spack.repo.all_package_names()", true),
        ("spack.repo.PATH.all_package_names()", false),
        ("spack.config.CONFIG.get_config(name)", false),
        ("if record.installed:", false),
    ] {
        assert_eq!(!lines_for_one_release(line).is_empty(), is_found, "{line}");
    }
}
