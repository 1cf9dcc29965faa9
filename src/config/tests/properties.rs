//! What holds for every configuration file. `scripts/fuzz` checks `of_any_file` too.

use proptest::prelude::*;
use proptest::sample::{Index, subsequence};

use super::*;
use crate::diagnosis::tests::properties::{clean, from_powershell};

thread_local! {
    static PROJECT: Project = Project::new();
}

/// A file gives the same however it is saved: settings that are safe, or a printable error.
pub fn of_any_file(bytes: &[u8]) {
    let outcome = |project: &Project, bytes: &[u8]| match project.load(bytes) {
        Ok(config) => {
            let packages = config.workspace.repository.packages_dir();
            for dir in &config.agent.writable_dirs {
                assert_eq!(dir.parent(), Some(&*packages));
            }
            for file in &config.goal.expect_files {
                assert!(file.split('/').all(|part| !["", ".."].contains(&part)));
            }
            assert!(!config.runner.toolchains.is_empty());
            json!(config)
        }
        refused => {
            let shown = project.shown(refused);
            assert!(shown.contains("┌─ spack-agent.toml") && !shown.ends_with("hint: "));
            assert!(!shown.contains(|c: char| c.is_control() && c != '\n'));
            json!(shown)
        }
    };
    PROJECT.with(|project| {
        let found = outcome(project, bytes);
        if let Some(text) = clean(bytes) {
            assert_eq!(outcome(project, &from_powershell(text)), found);
        }
    });
}

/// Some rows of `FIELDS`, in any order.
fn some_rows() -> impl Strategy<Value = Vec<(&'static str, &'static str)>> {
    let rows = FIELDS.lines().filter_map(|row| row.split_once(" -> "));
    subsequence(rows.collect::<Vec<_>>(), 1..12).prop_shuffle()
}

/// The file with every key, with pieces of it replaced.
fn damaged_file() -> impl Strategy<Value = Vec<u8>> {
    let whole = PROJECT.with(init::with_every_key).into_bytes();
    let piece = prop_oneof![
        prop::collection::vec(any::<u8>(), 0..3),
        r#"[\[\]{}"'=.,/~#\n0-9a-cé -]{0,4}"#.prop_map(String::into_bytes),
        r"\\u001b|\\n|\\u0000|\.\./|-1|1e999|nan".prop_map(String::into_bytes),
    ];
    prop::collection::vec((0..whole.len(), 0..8usize, piece), 1..4).prop_map(move |edits| {
        let mut bytes = whole.clone();
        for (at, cut, piece) in edits {
            bytes.splice(at.min(bytes.len())..(at + cut).min(bytes.len()), piece);
        }
        bytes
    })
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn any_damage_gives_a_configuration_or_a_printable_error_with_a_hint(file in damaged_file()) {
        of_any_file(&file);
    }

    #[test]
    fn keys_in_any_company_and_order_set_their_own_fields(rows in some_rows()) {
        PROJECT.with(|project| {
            let mut expected = json!(project.with("").unwrap());
            for (_, result) in &rows {
                project.apply(result, &mut expected);
            }
            let lines: Vec<_> = rows.iter().map(|row| row.0).collect();
            assert_eq!(json!(project.with(&lines.join("\n")).unwrap()), expected);
        });
    }

    #[test]
    fn a_mistake_is_shown_on_its_own_line(
        rows in some_rows(),
        place in any::<Index>(),
        wrong in r#"(runner\.bakend = 1|runner\.backend = (7|'vm'|podman|"podman))( # é)?"#,
    ) {
        let mut lines: Vec<_> = rows.iter().map(|row| row.0).collect();
        let at = place.index(lines.len() + 1);
        lines.insert(at, &wrong);
        let shown = PROJECT.with(|project| project.shown(project.with(&lines.join("\n"))));
        prop_assert!(shown.contains(&format!("\n{} │ {wrong}\n", at + 1)), "{shown}");
    }
}
