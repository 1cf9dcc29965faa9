//! The version's line, and its URL.

use super::*;

const INDEX: &str = "https://example.org/packages";

#[test]
fn the_line_takes_its_place_and_its_neighbours_style() {
    let cases = include_str!("../../../../../tests/fixtures/updates/lines.txt");
    let cases: Vec<_> = cases.split("== ").skip(1).collect();
    assert!(cases.len() > 15);
    for case in cases {
        USUAL.gives(case.split_once('\n').unwrap().1);
    }
}

#[test]
fn a_file_keeps_its_line_endings_and_may_lack_the_last() {
    let (old, new) = (
        "version(\"3\", sha256=\"OLD\")",
        "version(\"2.0\", sha256=\"NEW\")",
    );
    let crlf = |body: &str| format!("\u{feff}{}", recipe(body).replace('\n', "\r\n"));
    let (text, _) = USUAL.on(&crlf(old)).unwrap();
    assert_eq!(text, crlf(&format!("{old}\n{new}\n")));
}

#[test]
fn a_long_version_is_wrapped_as_ruff_wraps_it() {
    let version = "2.0.1.post1";
    Trial { version, ..USUAL }.gives(
        "+version(\n+    \"2.0.1.post1\", sha256=\"NEW\"\n+)\nversion(\"1.0\", sha256=\"OLD\")\n",
    );
}

#[test]
fn a_tag_gets_its_commit_and_the_neighbours_submodules() {
    let tag = Some("v2.0");
    let revision = Trial { tag, ..USUAL }.gives(
        "+version(\"2.0\", tag=\"v2.0\", commit=\"COMMIT\", submodules=some)\n\
         version(\"1.0\", tag=\"v1.0\", submodules=some)\n",
    );
    assert_eq!(revision.previous.as_deref(), Some("1.0"));
    assert_eq!(revision.summary(), "add version 2.0");
}

#[test]
fn what_the_rules_cannot_write_is_refused_with_the_reason() {
    for (body, version, expected) in [
        (
            "for v, sum in TABLE.items():\n    version(v, sha256=sum)\n",
            "2.0",
            "the versions of foo come from a table or a loop, on line 3",
        ),
        (
            "if arm:\n    version(\"1\", sha256=\"a\")\nelse:\n    version(\"1\", sha256=\"b\")\n",
            "2.0",
            "foo has 2 archives of 1, each under its own condition",
        ),
        ("pass\n", "2.0", "foo has no `version` on a line of its own"),
        (
            "version(\"1\"\n",
            "2.0",
            "the recipe of foo has a syntax error on line 2",
        ),
        ("version(\"2-0\")\n", "2.0", "foo has version 2-0 already"),
        (
            USUAL.body,
            "2\")#",
            "`2\")#` cannot be the version of a release",
        ),
        (
            USUAL.body,
            "main",
            "`main` cannot be the version of a release",
        ),
    ] {
        let refusal = Trial {
            body,
            version,
            ..USUAL
        }
        .run()
        .unwrap_err();
        assert_eq!(refusal.to_string(), expected);
    }
}

#[test]
fn a_preferred_version_a_resource_and_a_table_are_left_open() {
    let body = "version(\"1.0\", sha256=\"OLD\", preferred=True)\n\
        resource(name=\"data\", url=\"https://example.org/data.tar\", when=\"@1.0\")\n\
        resource(name=\"docs\", url=\"https://example.org/docs-1.0.tar\")\n\
        resource(name=\"logo\", url=\"https://example.org/logo-3.tar\")\n\
        depends_on(\"bar@1.0\", when=\"@1.0\")\n\
        depends_on(\"old\", when=\"@:1.0\")\n\
        for v in [\"0.9\", \"1.0\"]:\n    depends_on(f\"baz@{v}\", when=f\"@{v}\")\n";
    let (_, revision) = Trial { body, ..USUAL }.run().unwrap();
    assert_eq!(
        revision.open_points,
        [
            "1.0 has `preferred=True`, so 2.0 is not the default version",
            "the resource data holds for 1.0, and not for 2.0",
            "the resource docs is that of 1.0, and 2.0 gets it too",
            "the dependency on bar holds for 1.0, and not for 2.0",
            "line 9 lists 1.0, so 2.0 may need an entry there too",
        ]
    );
}

/// The arguments of the new line after its checksum.
fn address(trial: Trial) -> String {
    let (text, revision) = trial.run().unwrap();
    let old = recipe(trial.body);
    assert!(old.lines().all(|line| text.contains(line)), "{text}");
    let written = &revision.changes[0].written;
    let rest = written.split_once(&format!("{}\"", checksum())).unwrap().1;
    rest.trim_matches([',', ' ', ')']).replace(INDEX, "")
}

#[test]
fn a_file_from_an_index_is_followed_by_its_name_or_else_by_its_directory() {
    let derived = format!("{INDEX}/source/f/foo-bar/foo-bar-2.0.tar.gz");
    let given = |file_name, top_directory| {
        address(Trial {
            package: "py-foo-bar",
            body: "pypi = \"foo-bar/foo-bar-1.0.tar.gz\"\nversion(\"1.0\", sha256=\"OLD\")\n",
            derived_url: Some(&derived),
            url: None,
            file_name,
            top_directory,
            ..USUAL
        })
    };
    let renamed = "url=\"/source/f/foo-bar/foo_bar-2.0.tar.gz\"";
    assert_eq!(given("foo_bar-2.0.tar.gz", Some("foo_bar-2.0")), renamed);
    assert_eq!(given("foo_bar-2.0.tar.gz", Some("foo.bar-2.0")), renamed);
    assert_eq!(given("foo-bar-2.0.tar.gz", Some("foo.bar-2.0")), "");
    assert_eq!(given("download", Some("foo_bar-2.0")), renamed);
    assert_eq!(given("foo_bar_2.0.orig.tar.gz", Some("foo-bar-2.0")), "");
    assert_eq!(
        given("foo-bar-2.0.zip", Some("foo-bar-2.0")),
        "url=\"/source/f/foo-bar/foo-bar-2.0.zip\""
    );
    assert_eq!(
        given("foo_bar-2.0-py3-none-any.whl", None),
        "url=\"/py3/f/foo-bar/foo_bar-2.0-py3-none-any.whl\", expand=False"
    );
}

#[test]
fn another_file_is_followed_only_as_far_as_it_proves() {
    let body = "url = \"https://example.org/foo-1.0.tar.gz\"\nversion(\"1.0\", sha256=\"OLD\")\n";
    for (file_name, top, url) in [
        ("foo_2.0.orig.tar.gz", "foo-2.0", None),
        ("foo-2.0.tgz", "foo-2.0", None),
        ("v2.0.tar.gz", "Foo-2.0", None),
        ("foo_2.0.orig.tar.xz", "foo-2.0", Some("foo-2.0.tar.xz")),
        ("Foo-2.0.tar.gz", "Foo-2.0", Some("Foo-2.0.tar.gz")),
    ] {
        let trial = Trial {
            body,
            file_name,
            top_directory: Some(top),
            url: None,
            ..USUAL
        };
        let expected = url.map(|it| format!("url=\"https://example.org/{it}\""));
        assert_eq!(address(trial), expected.unwrap_or_default(), "{file_name}");
    }
    let url = Some("https://example.org/new/foo-src-2.0.tar.gz");
    let (_, revision) = Trial { body, url, ..USUAL }.run().unwrap();
    let why = "the archive is named foo-src-2.0.tar.gz, and no longer foo-2.0.tar.gz";
    assert_eq!(
        (revision.changes[1].kind, &*revision.changes[1].why),
        (Kind::Url, why)
    );
}

#[test]
fn the_neighbours_own_url_is_continued() {
    let hashed = format!(
        "{INDEX}/ab/cd/{}/foo-1.0.1-py3-none-any.whl",
        "e".repeat(60)
    );
    for (old, expected) in [
        (
            "https://example.org/v1.0/foo_1_0_1.tgz",
            "url=\"https://example.org/v2.0/foo_2_0_3.tgz\"",
        ),
        (
            &hashed,
            "url=\"/py3/f/foo/foo-2.0.3-py3-none-any.whl\", expand=False",
        ),
    ] {
        let trial = Trial {
            body: &format!("version(\"1.0.1\", sha256=\"OLD\", url=\"{old}\")\n"),
            version: "2.0.3",
            derived_url: None,
            url: None,
            file_name: "given",
            ..USUAL
        };
        assert_eq!(address(trial), expected);
    }
}

#[test]
fn a_new_name_may_not_become_a_later_versions_too() {
    let trial = Trial {
        body: "version(\"3.0\", sha256=\"OLD\")\n\
               version(\"1.0\", sha256=\"OLD\", url=\"https://example.org/foo-1.0.tar.gz\")\n",
        url: Some("https://example.org/foo-legacy-2.0.tar.gz"),
        ..USUAL
    };
    let refusal = trial.run().unwrap_err().to_string();
    assert!(
        refusal.ends_with("would also derive the URL of 3.0"),
        "{refusal}"
    );
}
