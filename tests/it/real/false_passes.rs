//! Each way in which Spack alone, or a script, would report a success that is none.

use serde_json::json;

use super::build_cache::serve_from_build_cache;
use crate::lab::{GOOD_VERDICT, Lab, contents, copy, podman_run, upstream};

const CAUSE: &str = "'count' undeclared";

fn broken() -> Lab {
    let lab = Lab::real();
    lab.flags("-DBROKEN");
    lab
}

#[test]
fn no_script_can_pass_a_failed_build() {
    let mut lab = broken();
    let shortcuts = r#"spack install --fake "$SPACK_AGENT_SPEC_FILE"
        mkdir -p "$SPACK_AGENT_PREFIX/bin" && cp /bin/true "$SPACK_AGENT_PREFIX/bin/hello""#;
    lab.agent_with_script(&format!("{shortcuts}\n{GOOD_VERDICT}"));
    lab.run().fails("build", "compile", CAUSE);
    assert!(lab.read(".spack-agent/step_01.sh").contains(shortcuts));
}

#[test]
fn a_fake_install_in_the_store_is_rebuilt() {
    let mut lab = broken();
    lab.unset("goal.expect_commands");
    lab.run().fails("build", "compile", CAUSE);
    let mount = |from: &std::path::Path, to: &str| format!("--volume={}:{to}", from.display());
    let shared = lab.path("shared");
    copy(&lab.path(".spack-agent/work/01"), &shared);
    podman_run(&[
        "--network=none",
        &mount(&lab.store(), "/opt/spack-store"),
        &mount(&upstream("spack"), "/opt/spack:O"),
        &mount(&upstream("spack-packages"), "/opt/spack-packages:ro"),
        &mount(&lab.path("packages"), "/workspace/packages:ro"),
        &mount(&shared, "/w"),
        "--env=SPACK_AGENT_STATE=/tmp",
        "--env=SPACK_AGENT_BYTECODE=/tmp",
        "localhost/spack-agent-builder:gcc",
        "sh",
        "-c",
        "/w/kit/python.sh /opt/spack/bin/spack install --fake /w/spec.json",
    ]);
    assert!(lab.prefix().join("bin/hello").exists());
    lab.run().fails("build", "compile", CAUSE);
}

#[test]
fn an_external_root_fails() {
    let mut lab = broken();
    lab.write(
        "site/packages.yaml",
        "packages:\n  hello:\n    buildable: false\n    externals: [{spec: hello@1.0, prefix: /usr}]\n",
    );
    lab.set("runner.spack_config", "site");
    lab.run().fails("solve", "concretization", "external");
}

#[test]
fn an_earlier_good_install_of_the_same_hash_does_not_count() {
    let lab = Lab::real();
    let good = lab.run().verified().last();
    lab.flags("-DBROKEN");
    let bad = lab.run().fails("build", "compile", CAUSE).last();
    assert_eq!(good["dag_hash"], bad["dag_hash"]);
}

#[test]
fn a_second_checkouts_good_recipe_does_not_count() {
    let mut lab = Lab::real();
    copy(&lab.path("packages"), &lab.path("second"));
    lab.edit_recipe("FLAGS={flags}", "FLAGS={flags}        ");
    let good = lab.recipe();
    lab.run().verified();

    // Of one size and one age, so that bytecode or an index of the first would be taken for it.
    lab.set("workspace.writable_repository", "second");
    lab.edit_recipe("FLAGS={flags}", "FLAGS={flags}-DBROKEN");
    let age = good.metadata().unwrap().modified().unwrap();
    std::fs::File::open(lab.recipe())
        .unwrap()
        .set_modified(age)
        .unwrap();
    lab.run().fails("build", "compile", CAUSE);
}

#[test]
fn an_edit_to_an_imported_module_is_noticed() {
    let lab = Lab::real();
    let module = "packages/spack_repo/lab/build_systems/house.py";
    lab.write(module, "FLAGS = '-DWORKING'\n");
    lab.edit_recipe(
        "from spack.package",
        "from spack_repo.lab.build_systems import house\nfrom spack.package",
    );
    lab.edit_recipe("{flags}", "{flags}{house.FLAGS}");
    lab.run().verified();
    lab.write(module, "FLAGS = '-DBROKEN '\n");
    lab.run().fails("build", "compile", CAUSE);
}

#[test]
fn a_local_source_is_built_as_it_is_and_never_written_to() {
    let mut lab = Lab::real();
    let odd = "the source, v1: 'new'";
    std::fs::rename(lab.path("source"), lab.path(odd)).unwrap();
    lab.set("workspace.source_repository", odd);
    lab.set("goal.build_local_source", true);
    let source = contents(&lab.path(odd));
    lab.run().verified();
    assert!(contents(&lab.path(odd)) == source);

    lab.edit(lab.path(odd).join("hello.c"), "#ifdef BROKEN", "#if 1");
    lab.run().fails("build", "compile", CAUSE);
}

#[test]
fn a_deleted_or_altered_prefix_is_rebuilt() {
    let lab = Lab::real();
    // The ledger vouches for the dependencies that the lab came with.
    assert_eq!(lab.run().verified().last()["built"], json!(["hello@1.0"]));
    std::fs::remove_dir_all(lab.prefix()).unwrap();
    assert_eq!(lab.run().verified().last()["built"], json!(["hello@1.0"]));
    lab.write(
        lab.prefix().join("bin/hello"),
        "#!/bin/sh\necho hello, world\n",
    );
    assert_eq!(lab.run().verified().last()["built"], json!(["hello@1.0"]));
}

#[test]
fn a_scripts_writes_leave_the_store_unchanged() {
    let mut lab = Lab::real();
    lab.set("goal.build_local_source", true);
    lab.run().verified();
    let store = contents(&lab.store());
    lab.agent_with_script(&format!(
        "set -e
         /opt/spack/bin/spack install \"$SPACK_AGENT_SPEC\"
         test \"$(spack location -i hello)\" = \"$SPACK_AGENT_PREFIX\"
         rm -r \"$SPACK_AGENT_PREFIX/bin\"
         touch /opt/spack-store/litter
         {GOOD_VERDICT}"
    ));
    lab.run().verified();
    assert!(
        !lab.read(".spack-agent/work/01/logs/script.log")
            .contains("staging")
    );
    assert!(contents(&lab.store()) == store);
}

#[test]
fn an_install_of_empty_files_fails() {
    let mut lab = Lab::real();
    lab.unset("goal.expect_commands");
    lab.edit_recipe(r#"install("hello", prefix.bin)"#, "touch(prefix.bin.hello)");
    lab.run().fails("inspect", "install", "empty");
    lab.run().fails("inspect", "install", "empty");
}

#[test]
fn the_users_own_build_in_a_local_source_does_not_count() {
    let mut lab = broken();
    lab.set("goal.build_local_source", true);
    std::fs::copy("/bin/true", lab.path("source/hello")).unwrap();
    lab.run().fails("build", "compile", CAUSE);
    assert!(lab.path("source/hello").exists());
}

#[test]
fn a_binary_cache_serves_dependencies_but_no_recipe_that_is_being_verified() {
    let mut lab = Lab::real();
    let greet = lab.path("packages/spack_repo/lab/packages/greet");
    lab.write(
        greet.join("package.py"),
        &lab.read(lab.recipe()).replace("Hello", "Greet"),
    );
    lab.write(greet.join("flags.txt"), "");
    lab.edit_recipe("depends_on(", "depends_on('greet')\n    depends_on(");
    serve_from_build_cache(&mut lab, "greet");
    lab.write(greet.join("flags.txt"), "-DBROKEN");
    assert_eq!(
        lab.run().verified().last()["from_binary_cache"],
        json!(["greet@1.0"])
    );

    lab.set("goal.spec", "greet@1.0");
    lab.run().fails("build", "compile", CAUSE);
    lab.set("goal.spec", "hello@1.0");
    lab.set("agent.writable_packages", "greet");
    lab.run().fails("build", "compile", CAUSE);
}
