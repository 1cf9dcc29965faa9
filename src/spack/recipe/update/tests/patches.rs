//! What becomes of a recipe's patches.

use std::process::{Command, Stdio};

use proptest::collection::vec;
use similar::TextDiff;

use super::*;
use crate::spack::recipe::update::{diff, hunks};

/// A source of thirty lines, with some of them replaced.
fn source(changes: &[(usize, &str)]) -> String {
    let line = |number| match changes.iter().find(|it| it.0 == number) {
        Some((_, "")) => String::new(),
        Some((_, text)) => format!("{text}\n"),
        None => format!("call_function_{number}();\n"),
    };
    (1..=30).map(line).collect()
}

fn diff_of(before: &str, after: &str) -> String {
    let diff = TextDiff::from_lines(before, after);
    diff.unified_diff().header("a/f.c", "b/f.c").to_string()
}

const FIRST: (usize, &str) = (5, "check_the_result(call_function_5());");
const SECOND: (usize, &str) = (25, "call_function_25();\nrelease_the_buffer();");

/// The fates of `patches`, given the release's `f.c` and two diffs named `one` and `two`.
fn fates(patches: &str, released: &str, [one, two]: [&str; 2]) -> String {
    let trial = Trial {
        body: &format!("{}{patches}\n", USUAL.body),
        source: &[("f.c", released), ("lib/g.c", released)],
        beside: &[("one", one), ("two", two)],
        ..USUAL
    };
    let (text, revision) = trial.run().unwrap();
    let is_absorbed = |it: &Patch| it.fate == Fate::Absorbed;
    assert_eq!(
        text.contains("@:1"),
        revision.patches.iter().any(is_absorbed),
        "{text}"
    );
    let fates = revision
        .patches
        .iter()
        .map(|it| it.to_string().replace("the patch ", ""));
    fates.collect::<Vec<_>>().join("; ")
}

const APPLIES: &str = "one still applies";
const ABSORBED: &str = "one is absorbed: the release has its change";
const PARTLY: &str = "one is partly absorbed: f.c still lacks one of its hunks";
const CONFLICTS: &str = "one conflicts with the release's f.c";

#[test]
fn only_a_patch_whose_every_change_is_there_is_absorbed() {
    let patch = diff_of(&source(&[]), &source(&[FIRST, SECOND]));
    let around = [(4, "renamed();"), (6, "renamed_too();"), (26, "other();")];
    for (changes, expected) in [
        (&[][..], APPLIES),
        (&[(1, "moved();\ndown();"), (2, "fuzz();")], APPLIES),
        (&[FIRST, SECOND], ABSORBED),
        (&[FIRST, SECOND, (2, "fuzz();"), (12, "")], ABSORBED),
        (&[FIRST, SECOND, around[0], around[1], around[2]], ABSORBED),
        (
            &[(5, "check_the_result( call_function_5() );"), SECOND],
            ABSORBED,
        ),
        (&[FIRST], PARTLY),
        (&[FIRST, around[2], (12, "release_the_buffer();")], PARTLY),
        (&[(5, "rewritten();")], CONFLICTS),
        (&around, CONFLICTS),
    ] {
        let found = fates("patch('one')", &source(changes), [&patch, ""]);
        assert_eq!(found, expected, "{changes:?}");
    }
}

#[test]
fn a_deletion_is_absorbed_only_if_its_lines_have_gone() {
    let patch = diff_of(&source(&[]), &source(&[(10, "")]));
    let fate = |changes| fates("patch('one')", &source(changes), [&patch, ""]);
    assert_eq!(fate(&[(10, ""), (7, "fuzz();")]), ABSORBED);
    let moved = [(10, ""), (7, "call_function_10();")];
    assert_eq!(fate(&moved), CONFLICTS);
    assert_eq!(fate(&[(10, "call_function_10(with, more);")]), CONFLICTS);
}

#[test]
fn a_patch_is_tried_as_its_arguments_say() {
    let (old, new) = (source(&[]), source(&[FIRST]));
    let patch = diff_of(&old, &new);
    let in_lib = patch.replace("f.c", "g.c");
    let url = "patch('https://example.org/p', sha256=";
    for (patches, diff, expected) in [
        ("patch('one', reverse=True)", &*patch, APPLIES),
        (
            "patch('one', 0)",
            &patch.replace("a/", "").replace("b/", ""),
            ABSORBED,
        ),
        ("patch('one', working_dir='lib')", &in_lib, ABSORBED),
        ("patch('one')", &patch.replace('\n', "\r\n"), ABSORBED),
        (
            "patch('one')",
            &in_lib,
            "one conflicts with the release's g.c",
        ),
        ("patch('one', when='@3:')", &patch, ""),
        (
            &format!("{url}'one')"),
            &patch,
            &ABSORBED.replace("one", "https://example.org/p"),
        ),
        (
            &format!("{url}'absent')"),
            &patch,
            "https://example.org/p was not tried, since its content could not be had",
        ),
        (
            "patch('one')\nresource(name='r')",
            &in_lib,
            "one was not tried, since g.c is not in the source, and may be in a resource",
        ),
        (
            "patch('one')",
            "*** a/f.c\n",
            "one was not tried, since it is not a unified diff",
        ),
        (
            "patch('one')",
            &patch.replace("f.c", "../f.c"),
            "one was not tried, since one of its hunks names no file",
        ),
    ] {
        assert_eq!(fates(patches, &new, [diff, ""]), expected, "{patches}");
    }
}

#[test]
fn patches_are_tried_in_their_order() {
    let states = [
        source(&[]),
        source(&[FIRST]),
        source(&[(5, "a_better_fix();")]),
    ];
    let [one, two] = [0, 1].map(|it| diff_of(&states[it], &states[it + 1]));
    let both = |a: &str, b: &str| format!("{a}; {}", b.replacen("one", "two", 1));
    let series = |released| fates("patch('one')\npatch('two')", released, [&one, &two]);
    assert_eq!(series(&states[0]), both(APPLIES, APPLIES));
    assert_eq!(series(&states[1]), both(ABSORBED, APPLIES));
    assert_eq!(series(&states[2]), both(ABSORBED, ABSORBED));

    // The first does not make the second needless, as no build gets both.
    let rivals = "patch('one', when='%gcc')\npatch('two', when='%clang')";
    assert_eq!(
        fates(rivals, &states[0], [&one, &one]),
        both(APPLIES, APPLIES)
    );
}

#[test]
fn a_bound_keeps_the_other_conditions_and_the_comments() {
    let (old, new) = (source(&[]), source(&[FIRST]));
    let trial = Trial {
        source: &[("f.c", &new)],
        beside: &[
            ("one", &diff_of(&old, &new)),
            ("undo", &diff_of(&new, &old)),
        ],
        ..USUAL
    };
    let revision = trial.gives(
        "+version(\"2.0\", sha256=\"NEW\")\nversion(\"1.0\", sha256=\"OLD\")\n\
         -patch(\"one\", 1, \"@0.9: +x\")  # why\n+patch(\"one\", 1, \"@0.9:1 +x\")  # why\n\
         with when(\"%gcc\"):\n    patch(\n        # why\n        \"one\",\n\
         +        when=\"@:1\",\n    )\n\
         patch(\"undo\", when=\"@1.0\")\n",
    );
    assert_eq!(revision.changes[1].file.as_deref(), Some("f.c"));
    assert_eq!(
        revision.open_points,
        ["the patch undo ends with 1.0, yet would apply to 2.0"]
    );
}

#[test]
fn a_conflict_shows_its_hunk() {
    let trial = Trial {
        body: &format!("{}patch('one')\n", USUAL.body),
        source: &[("f.c", "other\n")],
        beside: &[("one", &diff_of("old\n", "new\x1b[2J\n"))],
        ..USUAL
    };
    let (_, revision) = trial.run().unwrap();
    assert_eq!(
        revision.patches[0].hunk(),
        Some("@@ -1,1 +1,1 @@\n-old\n+new")
    );
}

/// Some lines with few different words, so that a hunk often fits in several places.
fn edited(lines: &[u8], edits: &[(usize, u8, u8)]) -> String {
    let mut lines = lines.to_vec();
    for &(at, kind, word) in edits {
        match (at % lines.len().max(1), kind) {
            (at, 0) if !lines.is_empty() => drop(lines.remove(at)),
            (at, 1) if !lines.is_empty() => lines[at] = word,
            (at, _) => lines.insert(at, word),
        }
    }
    lines
        .iter()
        .map(|it| format!("{it}\n"))
        .collect::<Vec<_>>()
        .concat()
}

proptest::proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn hunks_apply_where_gnu_patch_applies_them(
        lines in vec(0..5_u8, 1..40),
        fix in vec((0..40_usize, 0..3_u8, 0..9_u8), 1..4),
        drift in vec((0..40_usize, 0..3_u8, 0..9_u8), 0..4),
        is_fixed: bool,
    ) {
        let patch = diff_of(&edited(&lines, &[]), &edited(&lines, &fix));
        let changes = [if is_fixed { &fix[..] } else { &[] }, &drift].concat();
        let released = edited(&lines, &changes);
        proptest::prop_assume!(!patch.is_empty() && !released.is_empty());

        let dir = directory(&[("f.c", &released), ("fix", &patch)]);
        // As Spack calls it, and with the answer that it assumes where there is no terminal.
        let mut command = Command::new("patch");
        command.args(["-s", "-p", "1", "-i", "fix", "--forward"]).current_dir(&dir);
        let applies = command.stdin(Stdio::null()).output().unwrap().status.success();
        let theirs = applies.then(|| fs::read_to_string(dir.path().join("f.c")).unwrap());

        let file: Vec<_> = released.split_inclusive('\n').map(str::to_owned).collect();
        let ours = hunks::apply(&file, &diff::read(&patch).unwrap()[0].hunks);
        assert_eq!(ours.ok().map(|it| it.concat()), theirs, "{released:?}\n{patch}");
    }
}
