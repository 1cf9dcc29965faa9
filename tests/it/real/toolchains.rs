//! Versions of a compiler, and a compiler that is missing, with the real Spack.

use serde_json::json;

use crate::images::Images;
use crate::lab::Lab;

const LANGUAGE: &str = "    depends_on(\"c\", type=\"build\")\n";

#[test]
fn gcc_12_builds_it_and_the_systems_gcc_cannot_stand_in() {
    let lab = Lab::real();
    let verify = |code| {
        let line = ["verify", "hello", "--toolchain=gcc@12", "--json"];
        lab.exec(&line).exits(code).json()["results"][0].clone()
    };
    let cell = verify(0);
    let version = cell["compilers"]["c"].as_str().unwrap();
    let version = version.strip_prefix("gcc@12.").unwrap();
    let producers = cell["producers"].as_array().unwrap();
    let is_its = |it: &serde_json::Value| it.as_str().unwrap().ends_with(&format!(" 12.{version}"));
    assert!(
        !producers.is_empty() && producers.iter().all(is_its),
        "{cell}"
    );
    let checks = cell["checks"].as_array().unwrap();
    assert!(checks.contains(&json!("compiler")), "{cell}");
    assert!(lab.volume_dir("store-gcc_12").join(".spack-db").is_dir());

    lab.edit_recipe(LANGUAGE, "");
    let cell = verify(2);
    assert_eq!(
        [&cell["stage"], &cell["compilers"]],
        [&json!("inspect"), &json!({})]
    );
    let cause = cell["cause"].as_str().unwrap();
    assert!(cause.contains("declares no language"), "{cause}");
}

#[test]
fn a_language_that_the_image_cannot_compile_is_not_the_recipes_fault() {
    let (mut images, mut lab) = (Images::default(), Lab::real());
    let name = format!("no-fortran-{}", std::process::id());
    let definition = "[image]\nparent = 'gcc'\ncontainerfile = 'layer'\n";
    lab.write(format!("own/{name}.toml"), definition);
    lab.write(
        "own/layer",
        "ARG BASE\nFROM ${BASE}\nRUN rm /usr/bin/*gfortran*\n",
    );
    lab.point("SPACK_AGENT_TOOLCHAINS", "own");
    lab.set("runner.toolchain", name.as_str());
    images.note(&lab);
    lab.edit_recipe(LANGUAGE, &LANGUAGE.replace("\"c\"", "\"fortran\""));
    lab.run().exits(1).says("needs a compiler for fortran");
}
