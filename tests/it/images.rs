//! Base images, system packages and images that a toolchain names, on the replayed Spack.

use std::process::Command;

use crate::lab::{Lab, podman};

const OURS: &str = "localhost/spack-agent-builder:gcc";

/// Images of one test, which go when this does.
#[derive(Default)]
pub struct Images(Vec<String>);

impl Images {
    /// Notes the builder that the lab's settings choose, and gives its tag.
    pub fn note(&mut self, lab: &Lab) -> String {
        let config = lab.exec(&["config", "--json"]).exits(0).json();
        let name = config["images"][0].as_str().unwrap();
        assert_ne!(format!("localhost/{name}"), OURS);
        self.0.push(format!("localhost/{name}"));
        name.split_once(':').unwrap().1.to_owned()
    }

    /// Makes an image of the user's from ours, with one variable.
    fn derive(&mut self, lab: &Lab, name: &str, variable: &str) -> String {
        let name = format!("localhost/test-{name}-{}", std::process::id());
        lab.write(
            "base/Containerfile",
            &format!("FROM {OURS}\nENV {variable}\n"),
        );
        let context = lab.path("base");
        podman(&["build", "--tag", &name, context.to_str().unwrap()]);
        self.0.insert(0, name.clone());
        name
    }
}

impl Drop for Images {
    fn drop(&mut self) {
        // Nothing here may panic, since a failed test is unwinding through it.
        let script = r#"for name; do podman images --format '{{.Repository}}:{{.Tag}}' |
                grep -E "^$name(:latest|-[0-9a-f]{12})?$" | xargs --no-run-if-empty podman rmi; done"#;
        let mut shell = Command::new("sh");
        let _ = (shell.args(["-c", script, "sh"]).args(self.0.iter().rev())).output();
    }
}

/// Makes the replayed build fail unless this shell command succeeds in its container.
fn require_in_build(lab: &Lab, command: &str) {
    let build = "def build(request: dict[str, Any]) -> None:\n";
    let check = format!("    assert os.system({command:?}) == 0\n");
    lab.edit("spack/bin/spack", build, &format!("{build}{check}"));
}

fn id_of(image: &str) -> String {
    podman(&["image", "inspect", "--format={{.Id}}", image])
}

#[test]
fn a_base_made_from_our_image_gets_its_own_tag_and_store_and_is_followed() {
    let (mut images, mut lab) = (Images::default(), Lab::replayed("pass"));
    lab.exec(&["verify", "hello"]).exits(0);
    let ours = id_of(OURS);
    let base = images.derive(&lab, "base", "SITE=first");
    lab.set("runner.base_image", base.as_str());
    let tag = images.note(&lab);
    lab.exec(&["verify", "hello"]).exits(0).says("built hello");
    assert_eq!(id_of(OURS), ours);
    assert_ne!(lab.volume_dir(&format!("store-{tag}")), lab.store());

    lab.unset("runner.base_image");
    let list = lab.exec(&["cache", "list"]).exits(0);
    list.says(&format!("spack-agent-builder:{tag} (on {base})"));
    let report = lab.exec(&["verify", "hello", "--json"]).exits(0).json();
    assert_eq!(report["results"][0]["built"], serde_json::json!([]));

    images.derive(&lab, "base", "SITE=second");
    lab.set("runner.base_image", base.as_str());
    let doctor = lab.exec(&["doctor"]);
    doctor.says(&format!("{tag} will be rebuilt"));
}

#[test]
fn system_packages_reach_the_build_and_an_unknown_one_is_named() {
    let (mut images, mut lab) = (Images::default(), Lab::replayed("pass"));
    lab.set("runner.system_packages", vec!["ed", "libpng-dev"]);
    images.note(&lab);
    require_in_build(&lab, "ed --version && pkg-config --static --libs libpng");
    lab.run().verified();

    let flag = "--system-packages=ed,libno-such.dev";
    let report = lab
        .exec(&["verify", "hello", flag, "--json"])
        .exits(1)
        .json();
    let cell = &report["results"][0];
    let cause = cell["cause"].as_str().unwrap();
    assert_eq!(cell["outcome"], "error");
    assert!(cause.ends_with("has no package libno-such.dev"), "{cause}");

    lab.on_host(&lab.path("spack/bin/spack"));
    lab.run().exits(1).says("the host backend has none");
    lab.unset("runner.system_packages");
    let refused = lab.exec(&["verify", "hello", flag]).exits(1);
    refused.says("--system-packages cannot take effect");
}

#[test]
fn a_toolchain_may_be_just_an_image() {
    let (mut images, mut lab) = (Images::default(), Lab::replayed("pass"));
    lab.exec(&["verify", "hello"]).exits(0);
    let name = format!("site-{}", std::process::id());
    let base = images.derive(&lab, "site", "SITE=yes\nUSER nobody");
    lab.write(format!("own/{name}.toml"), &format!("image = '{base}'\n"));
    lab.point("SPACK_AGENT_TOOLCHAINS", "own");
    lab.set("runner.toolchain", name.as_str());
    assert_eq!(images.note(&lab), name);
    require_in_build(
        &lab,
        "test $SITE = yes && $SPACK_AGENT_PYTHON -c 'import clingo'",
    );
    lab.run().verified();
}
