//! Rulings on surveys that are hard to make for real.

use serde_json::{Value, json};

use super::*;

pub fn promise() -> Promise<'static> {
    Promise {
        compiler_version: None,
        toolchain: Toolchain::default(),
        name: "app",
        version: "1.0",
        languages: vec!["c"],
        build_system: "python_pip",
        is_bundle: false,
        needs_source_build: true,
        run_time: vec![("cmake", "3.31.6"), ("py-numpy", "2.1")],
        lacks_gpu: false,
        unresolved_libraries: &[],
        store: Path::new("/opt/spack-store"),
    }
}

/// A sound survey, with these keys replaced.
fn survey(keys: Value) -> Survey {
    let mut survey = json!({
        "built_here": true, "files": 1, "files_with_content": 1, "working_files": 1, "headers": [],
        "public_libraries": 0, "damaged": [], "dead_links": [], "producers": ["GCC: 14"],
        "c_sources": [], "system_gcc": "14", "libraries": [], "silent_externals": [],
        "is_release": true, "is_confined": true, "programs": [], "modules": [],
        "out_of_reach": [], "notices": 0,
    });
    let Value::Object(keys) = keys else { panic!() };
    survey.as_object_mut().unwrap().extend(keys);
    serde_json::from_value(survey).unwrap()
}

fn cause_with(keys: Value, promise: &Promise) -> Option<String> {
    let objections = judge(&survey(keys), promise).objections;
    objections.into_iter().next().map(|it| it.cause)
}

fn cause(keys: Value) -> Option<String> {
    cause_with(keys, &promise())
}

fn linking(name: &str, path: Option<&str>, by_command: bool) -> Value {
    json!({"libraries": [{
        "name": name, "path": path, "needed_by": "app", "by_command": by_command, "is_supplied": false,
        "by_public": false,
    }]})
}

fn python(version: &str, range: &str, requires: &[&str]) -> Value {
    let distribution = |name, version, requires: &[&str]| {
        json!({
            "name": name, "version": version, "requires": requires, "requires_python": range,
            "optional_scripts": [], "has_files": false,
        })
    };
    json!({"python": {
        "markers": {
            "implementation_name": "cpython", "implementation_version": "3.13.5", "os_name": "posix",
            "platform_machine": "x86_64", "platform_python_implementation": "CPython",
            "platform_release": "6", "platform_system": "Linux", "platform_version": "1",
            "python_full_version": "3.13.5", "python_version": "3.13", "sys_platform": "linux",
        },
        "own": [distribution("app", version, requires)],
        "standard": ["argparse"],
        "visible": [distribution("Ruamel.YAML", "0.17", &["jinja2; extra == 'jinja'"])],
    }})
}

#[test]
fn a_fake_empty_or_damaged_prefix_fails() {
    assert_eq!(cause(json!({})), None);
    for keys in [
        json!({"built_here": false}),
        json!({"files_with_content": 0}),
        json!({"damaged": ["bin/app"]}),
        json!({"load_error": "KeyError: 'mpi'"}),
    ] {
        assert!(cause(keys.clone()).is_some(), "{keys}");
    }
}

#[test]
fn documents_are_enough_only_for_a_recipe_that_has_no_code() {
    let mut promise = promise();
    let documents = || json!({"working_files": 0});
    assert!(cause_with(documents(), &promise).is_some());
    promise.languages.clear();
    assert!(cause_with(documents(), &promise).is_some());
    let mut meta_package = python("1.0", ">=3", &["numpy"]);
    meta_package["working_files"] = json!(0);
    assert_eq!(cause_with(meta_package, &promise), None);
    let mut only_extras = python("1.0", ">=3", &["pytest; extra == 'test'"]);
    only_extras["working_files"] = json!(0);
    assert!(cause_with(only_extras, &promise).is_some());
    promise.build_system = "autotools";
    assert!(cause_with(documents(), &promise).is_some());
    promise.name = "xorg-docs";
    assert_eq!(cause_with(documents(), &promise), None);
    (promise.name, promise.build_system) = ("app", "generic");
    assert_eq!(cause_with(documents(), &promise), None);
    assert!(cause_with(json!({"working_files": 0, "notices": 1}), &promise).is_some());
}

#[test]
fn modules_that_are_all_of_a_package_must_be_within_reach() {
    let mut keys = json!({"out_of_reach": [{"language": "perl", "has_interpreter": false}]});
    assert!(
        cause(keys.clone())
            .unwrap()
            .ends_with("perl is no run-time dependency")
    );
    keys["headers"] = json!(["include/app.h"]);
    assert_eq!(cause(keys), None);
}

#[test]
fn a_library_must_be_found_unless_the_recipe_names_it() {
    let may_be_absent = |pattern: &str, by_command| {
        let unresolved_libraries = &[pattern.to_owned()];
        let promise = Promise {
            unresolved_libraries,
            ..promise()
        };
        cause_with(linking("libsite.so.1", None, by_command), &promise).is_none()
    };
    assert!(may_be_absent("libsite.so.*", true) && !may_be_absent("libother.so.*", false));
    for everything in ["*", "lib*", "*.so*"] {
        assert!(may_be_absent(everything, false) && !may_be_absent(everything, true));
    }
}

#[test]
fn a_library_from_outside_the_store_must_be_the_systems_or_an_externals() {
    let zlib = || linking("libz.so.1", Some("/lib/libz.so.1"), true);
    let objection = &judge(&survey(zlib()), &promise()).objections[0];
    assert_eq!(objection.missing, Some(Missing::Library("z".into())));
    assert_eq!(
        cause(linking(
            "libz.so.1",
            Some("/opt/spack-store/z/libz.so.1"),
            true
        )),
        None
    );
    assert_eq!(
        cause(linking("libm.so.6", Some("/lib/libm.so.6"), true)),
        None
    );

    let mut unclear = zlib();
    unclear["silent_externals"] = json!(["site-io"]);
    let findings = judge(&survey(unclear), &promise());
    assert_eq!((findings.objections.len(), findings.warnings.len()), (0, 1));
}

#[test]
fn requirements_are_held_against_the_graph() {
    for (requirement, expected) in [
        ("ruamel-yaml (>=0.17)", None),
        ("cmake>=3.20", None),
        ("numpy", None),
        ("argparse", None),
        ("six; python_version < '3'", None),
        ("six; extra == 'old'", None),
        (
            "six>=1.5",
            Some("app requires six>=1.5, which is not among"),
        ),
        ("numpy<2", Some("app requires numpy<2, and was given 2.1")),
        (
            "ruamel.yaml[jinja]",
            Some("Ruamel.YAML requires jinja2, which is not"),
        ),
    ] {
        let found = cause(python("1.0", ">=3.8", &[requirement]));
        let start = found
            .as_deref()
            .map(|it| &it[..expected.map_or(0, str::len)]);
        assert_eq!(start, expected, "{requirement}");
    }
}

#[test]
fn the_installed_version_and_its_python_range_must_fit() {
    for version in ["1.0", "1.0.0", "1.0.post1", "1.0+cpu"] {
        assert_eq!(cause(python(version, ">=3.8, !=3.9.*", &[])), None);
    }
    assert_eq!(
        cause(python("0.0.0", ">=3.8", &[])).unwrap(),
        "app was installed as version 0.0.0, and not as 1.0"
    );
    assert_eq!(
        cause(python("1.0", "<3.12", &[])).unwrap(),
        "app requires Python <3.12, and was given 3.13.5"
    );
}

#[test]
fn a_part_may_lack_a_module_unless_the_parts_are_all_there_is() {
    let with = |main: Value| {
        let part = |name, missing: Option<&str>| json!({"language": "python", "name": name, "rank": "part", "error": missing, "missing": missing});
        let mut keys = python("1.0", ">=3", &["PyYAML; extra == 'yaml'"]);
        keys["modules"] = json!([
            main,
            part("app.core", Some("six")),
            part("app.io", Some("yaml"))
        ]);
        judge(&survey(keys), &promise())
    };
    let main = |is_facade| json!({"language": "python", "name": "app", "rank": "main", "is_facade": is_facade});
    let findings = with(main(false));
    assert_eq!(findings.objections, []);
    assert_eq!(
        findings.warnings,
        ["app.core cannot be loaded without six, which may be optional"]
    );
    assert_eq!(
        with(main(true)).objections[0].cause,
        "app.core cannot be loaded: six"
    );
}
