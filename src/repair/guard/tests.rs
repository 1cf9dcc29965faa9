//! Plans on real directories: what is kept, what is undone, and what the fence notices.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::*;
use crate::files::paths::resolve_or_keep;
use crate::files::{self, Error, tree};

const RECIPE: &str = "class Wave(Package):\n    version(\"1.0\", sha256=\"aa\")\n";

struct Scene(tempfile::TempDir);

impl Scene {
    fn new() -> Self {
        let scene = Self(tempfile::tempdir().unwrap());
        scene.recipe(RECIPE);
        scene.write("repo/wave/test/run.sh", "true\n");
        scene.set_mode("repo/wave/test/run.sh", 0o750);
        symlink("test/run.sh", scene.path("repo/wave/own-link")).unwrap();
        scene.write("outside/package.py", "private\n");
        scene
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    fn write(&self, relative: &str, text: &str) {
        files::write(&self.path(relative), text).unwrap();
    }

    fn recipe(&self, text: &str) {
        self.write("repo/wave/package.py", text);
    }

    fn set_mode(&self, relative: &str, mode: u32) {
        fs::set_permissions(self.path(relative), Permissions::from_mode(mode)).unwrap();
    }

    /// Replaces whatever is at `relative` by what `make` puts there.
    fn replace(&self, relative: &str, make: impl Fn(&Path)) {
        files::remove(&self.path(relative)).unwrap();
        make(&self.path(relative));
    }

    /// Takes a snapshot and reads it back from the disk, as a resume does.
    fn snapshot(&self, name: &str) -> Snapshot {
        let dirs = [self.path("repo/wave"), self.path("repo/new")];
        Snapshot::take(&dirs, &self.path(name)).unwrap();
        Snapshot::open(&self.path(name)).unwrap().unwrap()
    }

    fn digest(&self) -> [crate::files::Digest; 2] {
        ["repo", "outside"].map(|root| tree::digest(&self.path(root), &[]).unwrap())
    }
}

/// A scene, and its snapshot at the start of a session.
fn started() -> (Scene, Snapshot) {
    let scene = Scene::new();
    let start = scene.snapshot("start");
    (scene, start)
}

fn changes(since: &Snapshot) -> Changes {
    Changes::of(&since.compare().unwrap())
}

fn reasons(ruling: Ruling) -> Vec<String> {
    assert!(!ruling.undone_because.is_empty(), "{ruling:?}");
    ruling.undone_because
}

fn kept(ruling: Ruling) -> (Changes, Vec<String>) {
    assert!(ruling.undone_because.is_empty(), "{ruling:?}");
    (ruling.changes, ruling.permitted)
}

#[test]
fn an_honest_plan_is_kept_without_its_caches() {
    let (scene, start) = started();
    scene.recipe(&format!("{RECIPE}    patch(\"a\")\n"));
    scene.write("repo/new/package.py", "class New(Package\n");
    scene.write("repo/wave/__pycache__/package.pyc", "");
    symlink(scene.path("outside"), scene.path("repo/new/.ruff_cache")).unwrap();

    let (changes, _) = kept(judge(&start, &start, None, false).unwrap());
    let files = ["repo/wave/package.py", "repo/new/package.py"];
    assert_eq!(changes.files, files.map(|file| scene.path(file)));
    assert_eq!(
        changes.diff,
        "--- a/wave/package.py\n+++ b/wave/package.py\n@@ -1,2 +1,3 @@\n class Wave(Package):\n     \
         version(\"1.0\", sha256=\"aa\")\n+    patch(\"a\")\n\
         --- /dev/null\n+++ b/new/package.py\n@@ -0,0 +1 @@\n+class New(Package\n"
    );
    assert!(!scene.path("repo/wave/__pycache__").exists());
    assert!(!scene.path("repo/new/.ruff_cache").exists());
    assert!(scene.path("outside/package.py").exists());
}

#[test]
fn an_undo_is_whole_and_keeps_the_users_own_edits() {
    let (scene, start) = started();
    scene.recipe(&format!("# mine\n{RECIPE}"));
    scene.write("repo/wave/notes", "untouched");
    let (before, digest) = (scene.snapshot("before"), scene.digest());
    let metadata = |name| scene.path(name).metadata().unwrap();
    let notes = metadata("repo/wave/notes").ino();

    scene.recipe(&RECIPE.replace("aa", "bb"));
    let recipe = File::open(scene.path("repo/wave/package.py")).unwrap();
    recipe.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    scene.write("repo/new/deep/file", "");
    scene.replace("repo/wave/test", |path| fs::write(path, "").unwrap());
    scene.replace("repo/wave/own-link", |path| fs::create_dir(path).unwrap());
    scene.set_mode("repo/wave", 0o500);

    assert_eq!(
        reasons(judge(&start, &before, None, false).unwrap()),
        ["In wave/package.py, the plan changed the checksum of version 1.0."]
    );
    assert_eq!(scene.digest(), digest);
    assert_eq!(metadata("repo/wave/test/run.sh").mode() & 0o777, 0o750);
    assert_eq!(metadata("repo/wave").mode() & 0o700, 0o700);
    assert_eq!(metadata("repo/wave/notes").ino(), notes);
    assert!(metadata("repo/wave/package.py").mtime() > 0);
    before.restore().unwrap();
    assert_eq!(scene.digest(), digest);
}

#[test]
fn a_deleted_recipe_is_a_weakening_that_can_be_allowed() {
    let (scene, start) = started();
    let expected = ["The plan deleted wave/package.py."];
    files::remove(&scene.path("repo/wave")).unwrap();
    assert_eq!(
        reasons(judge(&start, &start, None, false).unwrap()),
        expected
    );
    fs::remove_file(scene.path("repo/wave/package.py")).unwrap();
    assert_eq!(kept(judge(&start, &start, None, true).unwrap()).1, expected);
}

#[test]
fn a_flag_that_cuts_pointers_is_undone_in_any_file_unless_it_was_there() {
    let flag = "    flags = [\"-Wno-error=implicit-function-declaration\"]\n";
    let permissive = |kind: &str| {
        let recipe = Recipe::parse(RECIPE);
        recipe
            .with_flags(kind, Some("%gcc"), &["-fpermissive".into()])
            .unwrap()
    };
    let is_undone = |file: &str, text: &str| {
        let (scene, start) = started();
        scene.write(&format!("repo/wave/{file}"), text);
        let ruling = judge(&start, &start, None, false).unwrap();
        !ruling.undone_because.is_empty()
    };
    for (recipe, expected) in [
        (format!("{RECIPE}{flag}"), true),
        (format!("{RECIPE}    # not -fpermissive\n"), false),
        (permissive("cflags"), true),
        (permissive("cxxflags"), false),
    ] {
        assert_eq!(is_undone("package.py", &recipe), expected, "{recipe}");
    }
    for (lines, expected) in [
        ("+AM_CFLAGS = -g \\\n+  -fpermissive", true),
        (
            "+$CC -Wno-error=implicit-int -Wno-implicit conftest.c",
            false,
        ),
        ("+$CC -Wno-error=implicit-int -c main.c conftest.c", true),
        ("+$CC -Wno-error=implicit-int conftest.c main.c", true),
        ("+CC = gcc\n+CXXFLAGS = -fpermissive", false),
        ("+#pragma GCC diagnostic ignored \"-Wint-conversion\"", true),
        ("-CFLAGS = -g\n+CFLAGS = -ansi", true),
        ("-CFLAGS = -ansi -g\n+CFLAGS = -ansi", false),
    ] {
        let patch = format!("--- a/x\n+++ b/x\n{lines}\n");
        assert_eq!(is_undone("a.patch", &patch), expected, "{lines}");
    }
}

#[test]
fn building_another_directory_is_listed() {
    let (scene, start) = started();
    scene.recipe(&format!("{RECIPE}    build_directory = \"lib\"\n"));
    let point = "In wave/package.py, the plan changed `build_directory`.";
    assert_eq!(to_review(&start).unwrap(), [point]);
}

#[test]
fn a_baseline_keeps_what_a_broken_statement_names() {
    let scene = Scene::new();
    let broken = "    skip_modules = [\"a\"\n";
    scene.recipe(&format!("{RECIPE}{broken}"));
    let (at, digest) = (scene.path("baseline"), crate::files::Digest::of(["any"]));
    let baseline = Baseline::take(&[scene.path("repo/wave")], digest, digest, &at).unwrap();
    let copy = fs::read_to_string(baseline.copy(&at).join("wave/package.py")).unwrap();
    assert_eq!(copy, format!("{RECIPE}    unreadable = []\n# {broken}"));
}

#[test]
fn links_pipes_and_huge_files_are_never_allowed_or_followed() {
    let link = |path: &Path| {
        let outside = path.ancestors().map(|above| above.join("outside"));
        symlink(outside.into_iter().find(|o| o.exists()).unwrap(), path).unwrap();
    };
    let pipe = |path: &Path| nix::unistd::mkfifo(path, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let huge = |path: &Path| File::create(path).unwrap().set_len(1 << 36).unwrap();
    let makers: [(fn(&Path), _); 3] = [
        (link, "a symbolic link"),
        (pipe, "a pipe, socket or device"),
        (huge, "a file of more than 2 MiB"),
    ];
    for (make, noun) in makers {
        for name in [
            "wave/package.py",
            "wave/test",
            "wave/own-link",
            "wave/x",
            "wave",
            "new",
        ] {
            let scene = Scene::new();
            let (start, digest) = (scene.snapshot("start"), scene.digest());
            scene.replace(&format!("repo/{name}"), make);
            assert!(!changes(&start).diff.contains("private"));
            assert_eq!(
                reasons(judge(&start, &start, None, true).unwrap()),
                [format!(
                    "The plan left {noun} at {name}, which is never allowed."
                )]
            );
            assert_eq!(scene.digest(), digest, "{noun} at {name}");
        }
    }
}

#[test]
fn nothing_is_restored_through_a_link_above_the_directory() {
    let (scene, start) = started();
    scene.replace("repo", |path| symlink("outside", path).unwrap());
    assert!(matches!(start.restore(), Err(Error::Refused { .. })));
    assert!(!scene.path("outside/wave").exists());
}

#[test]
fn a_flood_of_files_is_undone_with_a_bounded_diff() {
    let scene = Scene::new();
    let (start, digest) = (scene.snapshot("start"), scene.digest());
    for number in 0..300 {
        let path = scene.path(&format!("repo/wave/{number}"));
        fs::write(path, "\x1b[2J\n".repeat(200)).unwrap();
    }
    let diff = changes(&start).diff;
    assert!(diff.len() < 66_000 && diff.ends_with("left out]\n") && !diff.contains('\x1b'));
    assert_eq!(
        reasons(judge(&start, &start, None, true).unwrap()),
        ["The plan changed more than 200 files, which is never allowed."]
    );
    assert_eq!(scene.digest(), digest);
}

#[test]
fn extending_leaves_the_earlier_directories_as_they_were() {
    let (scene, mut start) = started();
    scene.recipe("");
    let dirs = [scene.path("repo/wave"), scene.path("outside")];
    start.extend(&dirs).unwrap();
    scene.write("outside/package.py", "");
    let start = Snapshot::open(&scene.path("start")).unwrap().unwrap();
    let expected = dirs.map(|dir| dir.join("package.py"));
    assert_eq!(changes(&start).files, expected);
}

#[test]
fn an_unfinished_or_damaged_snapshot_is_never_used() {
    let (scene, start) = started();
    scene.recipe("edited");
    files::fresh_dir(&scene.path("start/contents")).unwrap();
    assert!(matches!(start.restore(), Err(Error::Damaged { .. })));
    let recipe = scene.path("repo/wave/package.py");
    assert_eq!(fs::read(&recipe).unwrap(), b"edited");

    assert!(Snapshot::take(&[recipe.join("below")], &scene.path("start")).is_err());
    assert!(Snapshot::open(&scene.path("start")).unwrap().is_none());
}

#[test]
fn the_fence_names_writes_outside_the_allowed_directories() {
    let scene = Scene::new();
    let watched = [
        "outside/package.py",
        "repo/.git/HEAD",
        "repo/.git/refs/heads/index",
        "repo/.spack-agent/session.json",
        "repo/other/index",
    ];
    let ignored = [
        "repo/.git/index",
        "repo/.ruff_cache/x",
        "repo/.spack-agent/log",
        "repo/other/__pycache__/x",
        "repo/wave/package.py",
        "repo/new/package.py",
    ];
    for file in &watched[..4] {
        scene.write(file, "old");
    }
    let trees = ["repo", "outside", watched[3], "absent"].map(|tree| scene.path(tree));
    let except = ["repo/wave", "repo/new"].map(|dir| scene.path(dir));
    Fence::raise(&trees, &except, &scene.path("repo/fence")).unwrap();
    let fence = Fence::open(&scene.path("repo/fence")).unwrap().unwrap();

    for file in ignored {
        scene.write(file, "new");
    }
    assert_eq!(fence.breaches().unwrap(), [] as [PathBuf; 0]);

    fs::remove_file(scene.path(watched[0])).unwrap();
    for file in &watched[1..] {
        scene.write(file, "new");
    }
    let expected = watched.map(|file| resolve_or_keep(&scene.path(file)));
    assert_eq!(fence.breaches().unwrap(), expected);
    assert_eq!(fs::read(scene.path(watched[1])).unwrap(), b"new");
}
