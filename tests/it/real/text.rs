//! A spec with every kind of part, from directories whose names would need quoting.

use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;

use super::upstream_recipes::move_to_host;
use crate::lab::{GOOD_VERDICT, Lab, SCRATCH};
use crate::verify::column;

const SPEC: &str = r#"hello@1.0:~loud cflags="-O2 -g -DBROKEN -Dcount=7" %gcc ^gmake"#;

/// The program prints 7 only if the spec's flags have reached the compiler.
fn lab() -> Lab {
    let mut lab = Lab::cold();
    let variant = "    variant(\"loud\", default=True, description=\"Shout\")\n";
    lab.edit_recipe("    depends_on(", &format!("{variant}    depends_on("));
    lab.set("goal.spec", SPEC);
    lab.set("goal.expect_commands", vec!["hello | grep -x 7"]);
    lab.take_odd_name();
    lab
}

/// The checkouts and their index are borrowed, since an index takes long to make.
fn move_cache(lab: &mut Lab, to: &Path) {
    let old = Path::new(&lab.env["XDG_CACHE_HOME"]).join("spack-agent");
    std::fs::create_dir_all(old.join("metadata")).unwrap();
    std::fs::create_dir_all(to.join("spack-agent")).unwrap();
    for name in ["upstream", "metadata"] {
        symlink(old.join(name), to.join("spack-agent").join(name)).unwrap();
    }
    let to = to.display().to_string();
    lab.env.insert("XDG_CACHE_HOME".into(), to);
}

#[test]
fn one_spec_is_run_verified_and_proven_from_odd_paths() {
    let mut lab = lab();
    let cache = lab.path("cache");
    move_cache(&mut lab, &cache);
    let run = lab.run().verified().last();
    let concrete = lab.json(".spack-agent/work/01/spec.json");
    let parameters = &concrete["spec"]["nodes"][0]["parameters"];
    assert_eq!(parameters["loud"], false);

    let report = lab.exec(&["verify", SPEC, "--json"]).exits(0).json();
    assert_eq!(column(&report, "dag_hash"), json!([run["dag_hash"]]));

    lab.exec(&["prove", SPEC, "--source=source"]).exits(0);
    let proof = lab.json("hello-gcc.proof.json");
    let asked = &proof["predicate"]["buildDefinition"]["externalParameters"];
    assert_eq!(asked["spec"], SPEC);
}

#[test]
fn the_host_builds_from_odd_paths_and_a_script_can_name_the_spec_file() {
    let mut lab = lab();
    let cache = tempfile::TempDir::with_prefix_in("é@cache", SCRATCH).unwrap();
    move_cache(&mut lab, cache.path());
    move_to_host(&mut lab);
    lab.set("goal.build_local_source", true);
    // As Autoconf does.
    let rule = "hello: hello.c\n";
    let check = "\tpwd -P | grep -v '[ ,:]'\n";
    lab.edit("source/Makefile", rule, &format!("{rule}{check}"));
    let install = r#"spack install "$SPACK_AGENT_SPEC_FILE""#;
    lab.agent_with_script(&format!("{install} && {GOOD_VERDICT}"));
    lab.run().verified().outcomes(&["passed"]);

    lab.flags("-DBROKEN");
    lab.add_to_cache(&lab.path("hello-1.0.tar.gz"));
    let failed = lab.exec(&["verify", "hello"]).exits(2);
    failed.says("undeclared");
    let there = lab.exec(&["shell", "--", "pwd", "-P"]).exits(0).stdout;
    assert!(there.ends_with("/spack-src\n"), "{there}");
    assert!(!there.contains(' '), "{there}");
}
