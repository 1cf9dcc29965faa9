//! A site's own software, the ready-made externals, MPI, and packages for GPUs.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use super::usable::{C, RECIPES, package, passes, verify};
use crate::lab::{GOOD_VERDICT, Lab, stdout_of, upstream};

/// The cell is the site's error, with this cause and this hint, and no build was begun.
#[track_caller]
fn is_the_sites_error(cell: &Value, cause: &str, hint: &str) {
    let has = |key: &str, text| cell[key].as_str().is_some_and(|it| it.contains(text));
    assert_eq!(cell["outcome"], "error", "{cell:#}");
    assert!(has("cause", cause) && has("hint", hint), "{cell:#}");
    let log = fs::read_to_string(cell["log"].as_str().unwrap()).unwrap();
    assert!(!log.contains("--- build"), "{log}");
}

fn declare(lab: &mut Lab, packages: &Value) {
    lab.write(
        "site/packages.yaml",
        &json!({"packages": packages}).to_string(),
    );
    lab.set("runner.spack_config", "site");
}

#[test]
fn a_sites_external_is_used_from_its_tree_and_a_change_to_it_rebuilds_its_users() {
    let mut lab = Lab::real();
    let install_greet = |answer: u8| {
        lab.write(
            "disk/greet/lib/greet.c",
            &format!("int greet(void) {{ return {answer}; }}"),
        );
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "greet.c", "-o", "libgreet.so"]);
        stdout_of(cc.current_dir(lab.path("disk/greet/lib")));
    };
    install_greet(0);
    symlink("disk", lab.path("sw")).unwrap();
    let prefix = lab.path("sw/greet").display().to_string();
    package(&lab, "greet", &[C], "");
    let script = format!(
        "if touch {prefix}/left; then exit 1; fi
         program app 'int greet(void); return greet();' -lgreet"
    );
    package(&lab, "app", &[C, r#"depends_on("greet")"#], &script);
    let external =
        |spec, prefix| json!({"buildable": false, "externals": [{"spec": spec, "prefix": prefix}]});
    let packages = json!({
        "greet": external("greet@1.0", &*prefix),
        "hdf5": external("hdf5@1.14.3", "/sw/of/another/machine"),
    });
    lab.write(
        "site/packages.yaml",
        &json!({"packages": packages}).to_string(),
    );

    let [unmounted] = verify(&lab, ["app"], &["--spack-config=site"], 1);
    let cause = format!("greet@1.0, but there is no {prefix} in the container");
    is_the_sites_error(&unmounted, &cause, &format!("--mount {prefix}"));

    let flags = ["--spack-config=site", "--mount=sw"];
    let [first, again] = [(); 2].map(|()| verify(&lab, ["app"], &flags, 0)[0].clone());
    passes(&first, "libraries");
    assert_eq!(again["built"], json!([]));
    install_greet(1);
    let [changed] = verify(&lab, ["app"], &flags, 0);
    assert_eq!(changed["built"], json!(["app@1.0"]));

    lab.set("runner.mounts", "sw");
    let refusal = lab.exec(&["prove", "app", "--spack-config=site"]).exits(1);
    refusal.says(&format!("{prefix} cannot be an input of a proof"));
}

#[test]
fn an_absent_module_or_compiler_is_the_sites_error_and_costs_no_model_call() {
    let mut lab = Lab::real();
    package(&lab, "greet", &[C], "");
    package(&lab, "app", &[C, r#"depends_on("greet")"#], "");
    let greet = |external: Value| json!({"buildable": false, "externals": [external]});
    let gcc = json!({"externals": [{
        "spec": "gcc@12.3.0 languages=c",
        "prefix": "/sw/gcc",
        "extra_attributes": {"compilers": {"c": "/sw/gcc/bin/gcc"}},
    }]});
    let built_by_it = greet(json!({"spec": "greet@1.0 %gcc@12.3.0", "prefix": "/usr"}));

    declare(&mut lab, &json!({"greet": built_by_it, "gcc": gcc}));
    let [app, hello, wrong] = verify(&lab, ["app", "hello", "app ^greet@2"], &[], 1);
    assert_eq!(wrong["outcome"], "failed", "{wrong:#}");
    is_the_sites_error(&app, "gcc@12.3.0, but there is no /sw/gcc", "--mount");
    assert_eq!(hello["outcome"], "passed");
    assert!(
        hello["warnings"][0]
            .as_str()
            .unwrap()
            .contains("so it was not used")
    );

    declare(&mut lab, &json!({"greet": built_by_it}));
    let [app] = verify(&lab, ["app"], &[], 1);
    is_the_sites_error(&app, "not the gcc@12.3.0 that it was built with", "--mount");

    let by_module = greet(json!({"spec": "greet@1.0", "modules": ["greet/1.0"]}));
    declare(&mut lab, &json!({"greet": by_module}));
    lab.set("goal.spec", "app");
    lab.agent("exit 1");
    let ended = lab.exec(&["run"]).exits(1);
    ended.says("greet/1.0 cannot be loaded").says("--mount");
    assert_eq!(lab.status()["model_calls"], 0);
}

#[test]
fn ranks_run_in_tests_expectations_and_scripts_with_the_ready_made_mpi() {
    let mut lab = Lab::real();
    lab.set("runner.externals", "openmpi");
    lab.set("runner.cpus", 1.5);
    let test = r#"def test_ranks(self):
        """Runs two ranks."""
        mpirun = which(self.spec["mpi"].prefix.bin.mpirun)
        assert "2 ranks" in mpirun("-n", "2", self.prefix.bin.ranks, output=str)"#;
    let script = include_str!("../../fixtures/installs/ranks.sh");
    package(
        &lab,
        "ranks",
        &[C, r#"depends_on("mpi")"#, &format!("\n    {test}")],
        script,
    );
    lab.set("goal.spec", "ranks");
    lab.set("goal.test", true);
    let many = std::thread::available_parallelism().unwrap().get() + 1;
    let command = format!("mpirun -n {many} ranks | grep '{many} ranks'");
    lab.set("goal.expect_commands", vec![command]);
    let load = r#"eval "$(spack load --sh ranks)""#;
    lab.agent_with_script(&format!("{load} && mpirun -n 2 ranks && {GOOD_VERDICT}"));
    let result = lab.run().verified().last();
    assert_eq!(result["tests"], json!(["stand-alone"]));
    assert_eq!(result["warnings"], json!([]));

    let crash = "program crash 'MPI_Init(0, 0); return *(volatile int *) 0;' -include mpi.h -lmpi";
    // Through the virtual, refusing a version of it would take the whole problem's concretization.
    package(&lab, "crash", &[C, r#"depends_on("openmpi")"#], crash);
    let [crash] = verify(&lab, ["crash"], &[], 2);
    assert_eq!(crash["stage"], "inspect");

    let [older] = verify(&lab, ["crash ^openmpi@4"], &["--until=concretize"], 1);
    is_the_sites_error(&older, "but not with the ready-made openmpi", "--externals");
}

#[test]
fn a_package_for_gpus_passes_without_one_and_the_result_says_so() {
    let mut lab = Lab::real();
    let variant = r#"variant("cuda", default=True, description="Use CUDA")"#;
    let script = r#"
        program unchecked 'return *(int *) dlopen("libcuda.so.1", RTLD_NOW);' -include dlfcn.h
        program checked 'puts("CUDA driver version is insufficient"); return 1;'"#;
    package(&lab, "kernels", &[C, variant], script);
    let [cell] = verify(&lab, ["kernels"], &[], 0);
    let warnings = cell["warnings"].to_string();
    for text in ["nothing ran on a GPU", "bin/unchecked dies as it starts"] {
        assert!(warnings.contains(text), "{warnings}");
    }

    lab.set("goal.spec", "kernels");
    lab.set("goal.expect_commands", vec!["checked"]);
    lab.exec(&["run"])
        .exits(1)
        .says("needs a GPU")
        .says("--gpus");

    lab.edit(
        format!("{RECIPES}/kernels/install.sh"),
        "libcuda",
        "libother",
    );
    package(&lab, "plain", &[C], script);
    for broken in verify(&lab, ["kernels", "plain"], &[], 2) {
        assert_eq!(broken["stage"], "inspect");
    }
}

#[test]
fn every_library_that_spack_leaves_to_the_system_is_on_one_of_our_lists() {
    let source = upstream("spack").join("lib/spack/spack/verify_libraries.py");
    let source = fs::read_to_string(source).unwrap();
    let (_, list) = source.split_once("ALLOW_UNRESOLVED = [").unwrap();
    let patterns = list
        .split_once(']')
        .unwrap()
        .0
        .split('"')
        .skip(1)
        .step_by(2);
    let ours = [
        include_str!("../../../src/spack/inspect/system-libraries.txt"),
        include_str!("../../../src/spack/inspect/driver-libraries.txt"),
    ];
    let ours: Vec<_> = ours.iter().flat_map(|it| it.lines()).collect();
    let is_covered = |theirs: &&str| {
        ours.iter()
            .any(|it| theirs.starts_with(it.trim_end_matches('*')))
    };
    let (covered, others): (Vec<_>, Vec<_>) = patterns.partition(is_covered);
    assert!(
        covered.contains(&"libcuda.so.*") && others.is_empty(),
        "{others:?}"
    );
}
