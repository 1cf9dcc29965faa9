//! Upstream's recipes, unchanged. Their archives come from Debian's source packages.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::lab::{FIXTURES, Lab, SCRATCH, podman_run, stdout_of, upstream};

fn install(lab: &mut Lab, name: &str) -> Value {
    choose(lab, name);
    lab.run().verified().outcomes(&["passed"]).last()
}

/// Makes the spec of that name in `real-packages.tsv` the goal.
pub fn choose(lab: &mut Lab, name: &str) {
    let table = fs::read_to_string(Path::new(FIXTURES).join("real-packages.tsv")).unwrap();
    let row = table
        .lines()
        .find(|row| row.starts_with(&format!("{name}@")));
    let [spec, source, file, installs] = row.unwrap().split('\t').collect::<Vec<_>>()[..] else {
        panic!("{name} needs four columns");
    };
    lab.add_to_cache(&archive(source, file));
    lab.set(
        "workspace.writable_repository",
        upstream("spack-packages").to_str().unwrap(),
    );
    lab.unset("workspace.spack_repository");
    lab.unset("goal.expect_commands");
    lab.set("goal.spec", spec);
    lab.set("goal.expect_files", vec![installs]);
}

/// Downloads an archive once, from the mirror that the image's own apt uses.
fn archive(source: &str, file: &str) -> PathBuf {
    fetched(file, include_str!("fetch_source.sh"), source)
}

/// The file of that name which a script leaves in `/archives`, or else all that it leaves there.
/// The script runs once, in the image.
pub fn fetched(name: &str, script: &str, argument: &str) -> PathBuf {
    let path = Path::new(SCRATCH).join("archives").join(name);
    if !path.exists() {
        Lab::replayed("pass").exec(&["config", "--dag"]).exits(0);
        let dir = tempfile::tempdir_in(SCRATCH).unwrap();
        let volume = format!("--volume={}:/archives", dir.path().display());
        let image = "localhost/spack-agent-builder:gcc";
        let command = ["bash", "-c", script, "fetch", argument];
        podman_run(&[&["--network=host", &volume, image][..], &command].concat());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let file = Some(dir.path().join(name)).filter(|it| it.exists());
        fs::rename(file.as_deref().unwrap_or(dir.path()), &path).unwrap();
    }
    path
}

/// Downloads once the release of a Python project that `upstream-recipes.tsv` names.
pub fn release(project: &str) -> PathBuf {
    let table = fs::read_to_string(Path::new(FIXTURES).join("upstream-recipes.tsv")).unwrap();
    let mut rows = table.lines().map(|row| row.split('\t').collect::<Vec<_>>());
    let file = rows.find(|row| row[3] == project).unwrap()[4];
    let dir = Path::new(SCRATCH).join("archives");
    if !dir.join(file).exists() {
        fs::create_dir_all(&dir).unwrap();
        let script = ["-c", include_str!("fetch_release.py"), project, file];
        stdout_of(Command::new("python3").args(script).arg(&dir));
    }
    dir.join(file)
}

#[test]
fn makefile_cmake_autotools_and_meson_recipes_install_with_gcc() {
    let mut lab = Lab::real();
    for name in ["ncompress", "utf8proc", "libmd", "jsoncpp", "dlpack"] {
        let result = install(&mut lab, name);
        let built = result["built"].as_array().unwrap().last().unwrap();
        assert!(built.as_str().unwrap().starts_with(name), "{result}");
    }
}

#[test]
fn a_recipe_installs_with_clang_unless_its_makefile_insists_on_gcc() {
    let mut lab = Lab::real();
    lab.set("runner.toolchain", "clang");
    choose(&mut lab, "symlinks");
    lab.run().fails("inspect", "install", "none by clang");
    let result = install(&mut lab, "ncompress");
    assert!(
        result["compilers"]["c"]
            .as_str()
            .unwrap()
            .starts_with("llvm@"),
        "{result}"
    );
}

/// With no mirror, and with no network where that can be had.
pub fn move_to_host(lab: &mut Lab) {
    lab.on_host(&upstream("spack").join("bin/spack"));
    // Where it is set, Python compiles all of Spack in every job.
    let bytecode = "PYTHONDONTWRITEBYTECODE".to_owned();
    lab.env.insert(bytecode, String::new());
    lab.write("site/mirrors.yaml", "mirrors:: {}\n");
    lab.set("runner.spack_config", "site");
    let unshare = ["unshare", "--net", "--map-root-user"];
    let tried = Command::new(unshare[0])
        .args(&unshare[1..])
        .arg("true")
        .output();
    if tried.is_ok_and(|it| it.status.success()) {
        lab.launcher = unshare.map(str::to_owned).into();
    }
}

#[test]
fn a_recipe_installs_on_the_host_and_its_spack_is_not_modified() {
    let mut lab = Lab::cold();
    move_to_host(&mut lab);
    let spack = upstream("spack");
    let files = || {
        stdout_of(
            Command::new("find")
                .arg(&spack)
                .args(["-name", ".git", "-prune", "-o", "-printf", "%p %T@\n"]),
        )
    };
    let before = files();
    let result = install(&mut lab, "ncompress");
    assert!(
        result["compilers"]["c"]
            .as_str()
            .unwrap()
            .starts_with("gcc@"),
        "{result}"
    );
    assert!(files() == before);
}
