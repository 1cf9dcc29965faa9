//! Whether an archive is the version that it is given as.

use super::*;

const GIVEN: Trial = Trial { url: None, ..USUAL };

/// Why it is refused, or else its open points.
fn verdict(trial: Trial) -> String {
    match trial.run() {
        Ok((_, revision)) => revision.open_points.join("; "),
        Err(Refusal::WrongArchive(why)) => why.replace("foo-2.0.tar.gz is not foo@2.0", "no"),
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn every_kind_of_file_is_held_to_the_version() {
    for (file, text) in [
        ("PKG-INFO", "Metadata-Version: 2.1\nName: foo\nVersion: V\n"),
        (
            "foo-2.0.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: foo\nVersion: V\n",
        ),
        ("DESCRIPTION", "Package: foo\nVersion: V\n"),
        ("META.json", "{\"name\": \"Foo\", \"version\": \"V\"}"),
        ("Cargo.toml", "[package]\nname = \"foo\"\nversion = \"V\"\n"),
        (
            "pyproject.toml",
            "[project]\nname = \"foo\"\nversion = \"V\"\n",
        ),
        ("CMakeLists.txt", "project(foo VERSION V)\n"),
        ("meson.build", "project('foo', 'c', version: 'V')\n"),
        ("configure.ac", "AC_INIT([GNU foo], [V])\n"),
        ("configure", "PACKAGE_NAME='foo'\nPACKAGE_VERSION='V'\n"),
    ] {
        let with = |version: &str| {
            let at = text.rfind('V').unwrap();
            let text = format!("{}{version}{}", &text[..at], &text[at + 1..]);
            verdict(Trial {
                source: &[
                    (file, &text),
                    (
                        if file == "PKG-INFO" {
                            "setup.py"
                        } else {
                            "README"
                        },
                        "",
                    ),
                ],
                ..GIVEN
            })
        };
        assert!(
            !with("2.0.0").contains("2.0.0") && !with("2.0").starts_with("no"),
            "{file}"
        );
        for other in ["1.0", "2.0.1", "3"] {
            assert_eq!(with(other), format!("no: its {file} says {other}"));
        }
    }
}

#[test]
fn a_directory_is_held_to_it_too() {
    for (top, is_refused) in [
        ("foo-2.0", false),
        ("foo-2.0.0", false),
        ("FOO_2_0", false),
        ("foo-1.0", true),
        ("foo-2.1", true),
        ("foo-2.0.1", true),
        ("foo-2.0rc1", true),
        ("foo-2.0b1", true),
    ] {
        let expected = is_refused.then(|| format!("no: it unpacks to {top}"));
        let top_directory = Some(top);
        assert_eq!(
            verdict(Trial {
                top_directory,
                ..GIVEN
            }),
            expected.unwrap_or_default()
        );
    }
    assert_eq!(verdict(GIVEN), "nothing in the archive says that it is 2.0");
    let file_name = "foo-1.0.tar.gz";
    assert!(verdict(Trial { file_name, ..GIVEN }).ends_with("its name has another version"));
}

#[test]
fn a_stale_build_file_stops_only_what_the_user_gave() {
    let source = &[("CMakeLists.txt", "project(foo VERSION 1.0)\n")];
    let top_directory = Some("foo-2.0");
    assert_eq!(
        verdict(Trial {
            top_directory,
            source,
            ..GIVEN
        }),
        "no: its CMakeLists.txt says 1.0"
    );
    let fetched = verdict(Trial {
        top_directory,
        source,
        ..USUAL
    });
    let doubt = "the source is taken for 2.0, but its CMakeLists.txt says 1.0";
    assert!(fetched.starts_with(doubt), "{fetched}");

    let source = &[
        ("PKG-INFO", "Name: foo\nVersion: 2.0rc1\n"),
        ("setup.py", ""),
    ];
    assert_eq!(
        verdict(Trial {
            top_directory,
            source,
            ..USUAL
        }),
        "no: its PKG-INFO says 2.0rc1"
    );
}

#[test]
fn another_projects_archive_and_another_versions_checksum_are_refused() {
    let top_directory = Some("zlib-2.0");
    assert_eq!(
        verdict(Trial {
            top_directory,
            ..GIVEN
        }),
        "no: its directory calls it zlib"
    );
    let top_directory = Some("libfoo-2.0");
    assert_eq!(
        verdict(Trial {
            top_directory,
            ..GIVEN
        }),
        ""
    );

    let body = "pypi = \"foo/foo-1.0.tar.gz\"\nversion(\"1.0\", sha256=\"OLD\")\n";
    let source = &[
        ("PKG-INFO", "Name: foo-stubs\nVersion: 2.0\n"),
        ("setup.py", ""),
    ];
    assert_eq!(
        verdict(Trial {
            body,
            source,
            ..GIVEN
        }),
        "no: its PKG-INFO calls it foo-stubs"
    );

    let body = "version(\"1.0\", sha256=\"NEW\")\n";
    assert_eq!(
        verdict(Trial { body, ..USUAL }),
        "no: it has the checksum of version 1.0"
    );
    let (body, tag) = ("version(\"1.0\", commit=\"COMMIT\")\n", Some("v2.0"));
    assert_eq!(
        verdict(Trial { body, tag, ..USUAL }),
        "v2.0 is not foo@2.0: it has the commit of version 1.0"
    );
}
