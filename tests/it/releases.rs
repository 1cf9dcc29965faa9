//! Which Spack is chosen, shown and refused. The replayed Spack states whatever version it is told.

use crate::lab::{Lab, copy};

fn state_version(lab: &Lab, top: &str, version: &str) {
    let apis = "package_api_version = (2, 2)\nmin_package_api_version = (1, 0)";
    let text = format!("__version__ = \"{version}\"\n{apis}\n");
    lab.write(format!("{top}/lib/spack/spack/__init__.py"), &text);
}

fn on_host(case: &str, version: &str) -> Lab {
    let lab = Lab::replayed_on_host(case);
    state_version(&lab, "spack", version);
    lab
}

/// A lab whose cache holds these checkouts of Spack, by directory and version, and no others.
fn with_cached(checkouts: &[(&str, &str)]) -> Lab {
    let mut lab = Lab::replayed("pass");
    lab.unset("runner.spack_checkout");
    let cache = lab.path("cache").display().to_string();
    lab.env.insert("XDG_CACHE_HOME".into(), cache);
    for (dir, version) in checkouts {
        let top = format!("cache/spack-agent/upstream/{dir}");
        state_version(&lab, &top, version);
        copy(&lab.path("spack/bin"), &lab.path(&top));
    }
    lab
}

fn version_in_config(lab: &Lab) -> String {
    let shown = lab.exec(&["config", "--json"]).exits(0).json();
    let version = shown["checkouts"]["spack"]["version"].as_str();
    version.unwrap_or("missing").to_owned()
}

#[test]
fn an_unsupported_spack_is_refused_before_any_job() {
    for (version, hint) in [("0.23.1", "spack_ref"), ("2.0.0", "upgrade spack-agent")] {
        let lab = on_host("pass", version);
        let sentence = format!("Spack {version} is not supported");
        for command in [&["run"][..], &["verify", "hello"], &["config"], &["doctor"]] {
            lab.exec(command).exits(1).says(&sentence).says(hint);
        }
        assert!(!lab.path(".spack-agent/step_01.log").exists());
    }
}

#[test]
fn a_launcher_outside_its_spack_is_asked_for_the_version() {
    let mut lab = Lab::replayed("pass");
    lab.write_program("site/bin/spack", "#!/bin/sh\necho '0.22.5 (1a2b3c4)'\n");
    lab.on_host(&lab.path("site/bin/spack"));
    let refused = lab.exec(&["verify", "hello"]).exits(1);
    refused.says("Spack 0.22.5 is not supported");
}

#[test]
fn recipes_of_a_newer_package_api_are_refused_before_any_job() {
    let lab = on_host("pass", "1.0.2");
    let manifest = "packages/spack_repo/builtin/repo.yaml";
    lab.edit(manifest, "v2.0", "v2.10");
    let refused = lab.exec(&["verify", "hello"]).exits(1);
    refused.says("needs package API v2.10, and Spack 1.0.2 reads v1.0 to v2.2");
    lab.edit(manifest, "v2.10", "v2.2");
    assert_eq!(version_in_config(&lab), "1.0.2");
}

#[test]
fn reports_name_the_version_and_another_at_the_same_path_builds_afresh() {
    let lab = on_host("pass", "1.1.1");
    lab.exec(&["doctor"]).says("1.1.1 in ");
    let verify = ["verify", "hello@1.0", "--markdown=report.md"];
    lab.exec(&verify).exits(0).says("with Spack 1.1.1");
    assert!(lab.read("report.md").contains("<sub>Spack 1.1.1</sub>"));

    let built = |version: &str| {
        state_version(&lab, "spack", version);
        let report = lab.exec(&["verify", "hello@1.0", "--json"]).exits(0).json();
        assert_eq!(report["spack_version"], version);
        report["results"][0]["built"].to_string().contains("hello")
    };
    assert_eq!([built("1.1.1"), built("1.2.0")], [false, true]);
}

#[test]
fn a_newer_spack_is_tried_and_gets_the_blame_only_for_what_no_package_did() {
    let lab = on_host("make-unknown", "1.7.0");
    let failed = lab.run().fails("build", "unknown", "odd number of rows");
    failed.says("Spack 1.7.0 is tried, but is newer than 1.0 to 1.2");

    let refusal = "print('==> Error: unrecognized arguments: --deprecated'); sys.exit(2)";
    let build = "    case = next(";
    lab.edit("spack/bin/spack", build, &format!("    {refusal}\n{build}"));
    let error = "does not work with Spack 1.7.0: ";
    (lab.run().exits(1).says(error)).says("unrecognized arguments");
    state_version(&lab, "spack", "1.2.0");
    lab.run()
        .fails("build", "unknown", "unrecognized arguments");
}

#[test]
fn a_version_or_a_series_finds_its_checkout_in_the_cache() {
    let mut lab = with_cached(&[
        ("spack", "1.3.0.dev0"),
        ("spack@v1.1.0", "1.1.0"),
        ("spack@v1.1.10", "1.1.10"),
        ("spack@v1.1.9", "1.1.9"),
        ("spack@releases~v1.0", "1.0.4"),
    ]);
    for (asked, expected) in [
        ("v1.1.0", "1.1.0"),
        ("1.1.9", "1.1.9"),
        ("1.1", "1.1.10"),
        ("v1.0", "1.0.4"),
        ("1.0.4", "1.0.4"),
        ("1.0.2", "missing"),
    ] {
        lab.set("runner.spack_ref", asked);
        assert_eq!(version_in_config(&lab), expected, "{asked}");
    }
    let verify = |asked| {
        lab.exec(&["verify", "hello", "--spack-ref", asked])
            .exits(1)
    };
    verify("1.2").says("no checkout of spack at releases/v1.2");
    verify("v0.23.1").says("Spack 0.23.1 is not supported");
}

#[test]
fn an_unpacked_release_is_the_version_that_it_states() {
    let mut lab = Lab::replayed("pass");
    state_version(&lab, "spack", "1.1.1");
    for asked in ["1.1", "v1.1.1"] {
        lab.set("runner.spack_ref", asked);
        assert_eq!(version_in_config(&lab), "1.1.1");
    }
    lab.set("runner.spack_ref", "1.2");
    lab.exec(&["config"]).exits(1).says("is not at 1.2");
}
