//! Offline proofs and bundles.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::upstream_recipes::choose;
use crate::lab::{Finished, Lab, contents, podman, stdout_of, upstream, wait_until};
use crate::pull_requests::Contributor;

const PROOF: &str = "hello-gcc.proof.json";
const RECIPE: &str = "packages/spack_repo/lab/packages/hello/package.py";

/// The one result of `prove`, which has this outcome.
#[track_caller]
fn prove(lab: &Lab, args: &[&str], outcome: &str) -> Value {
    let code = [2, 0][usize::from(matches!(outcome, "proven" | "confirmed"))];
    let finished = lab.exec(&[&["prove", "--json"], args].concat()).exits(code);
    let result = finished.json()["results"][0].clone();
    assert_eq!(result["outcome"], outcome, "{result:#}");
    result
}

fn names(differences: &Value) -> Vec<&str> {
    let differences = differences.as_array().unwrap().iter();
    differences.map(|it| it["name"].as_str().unwrap()).collect()
}

fn shell(lab: &Lab, script: &str) -> String {
    let mut command = Command::new("sh");
    let printed = stdout_of(command.args(["-ec", script]).current_dir(lab.root()));
    printed.split_whitespace().next().unwrap().to_owned()
}

/// The lab's scratch volumes, and the containers that use them.
fn leftovers(lab: &Lab) -> Vec<String> {
    let filter = format!("name={}", lab.volume("scratch"));
    let volumes = podman(&["volume", "ls", "--quiet", "--filter", &filter]);
    let users = |volume| {
        podman(&[
            "ps",
            "--all",
            "--quiet",
            "--filter",
            &format!("volume={volume}"),
        ])
    };
    let all = volumes.lines().map(users).collect::<String>() + &volumes;
    all.lines().map(str::to_owned).collect()
}

/// Changes the proof as a forger would, who also mends its checksum.
fn forge(lab: &Lab, edit: impl FnOnce(&mut Value)) {
    let mut proof = lab.json(PROOF);
    edit(&mut proof);
    proof.as_object_mut().unwrap().remove("spackAgent_checksum");
    lab.write("forged.json", &proof.to_string());
    proof["spackAgent_checksum"] = shell(lab, "sha256sum forged.json").into();
    lab.write("forged.json", &proof.to_string());
}

#[test]
fn a_real_recipe_is_proven_once_its_source_is_in_the_cache() {
    let mut lab = Lab::real();
    let packages = upstream("spack-packages");
    let args = [
        "ncompress@5.0",
        "--packages",
        packages.to_str().unwrap(),
        "--out",
        "p.json",
    ];
    let gap = prove(&lab, &args, "failed");
    assert_eq!([&gap["kind"], &gap["package"]], ["cache-gap", "ncompress"]);
    assert!(
        gap["url"].as_str().unwrap().ends_with("5.0.tar.gz"),
        "{gap}"
    );
    assert!(!lab.path("p.json").exists());

    choose(&mut lab, "ncompress");
    prove(&lab, &args, "proven");
    assert_eq!(leftovers(&lab), [""; 0]);
    let proof = lab.json("p.json");
    assert_eq!(proof["_type"], "https://in-toto.io/Statement/v1");
    assert_eq!(proof["predicateType"], "https://slsa.dev/provenance/v1");
    assert!(
        names(&proof["subject"])
            .iter()
            .any(|name| name.ends_with("/bin/compress"))
    );

    let (definition, run) = (
        &proof["predicate"]["buildDefinition"],
        &proof["predicate"]["runDetails"],
    );
    let recipe = "repos/spack_repo/builtin/packages/ncompress/package.py";
    let (packages, wrapper) = (packages.display(), upstream("compiler-wrapper"));
    let tree = "find -L . -name .git -prune -o -type f -print | cut -c3- | LC_ALL=C sort \
                | xargs sha256sum | sha256sum";
    let image = "podman inspect --format={{.Id}} localhost/spack-agent-builder:gcc";
    let archive = format!("{}/archives/ncompress_5.0.orig.tar.gz", crate::lab::SCRATCH);
    for (kind, algorithm, by_hand) in [
        (
            "recipe",
            "sha256",
            format!("sha256sum '{packages}/{recipe}'"),
        ),
        ("source", "sha256", format!("sha256sum '{archive}'")),
        (
            "commit",
            "gitCommit",
            format!("git -C '{packages}' rev-parse HEAD"),
        ),
        (
            "commit",
            "gitCommit",
            format!("git -C '{packages}/../spack' rev-parse HEAD"),
        ),
        (
            "checkout",
            "dirHash",
            format!("cd '{}'; {tree}", wrapper.display()),
        ),
        ("image", "sha256", image.to_owned()),
    ] {
        let digest = json!({algorithm: shell(&lab, &by_hand)});
        let mut inputs = definition["resolvedDependencies"]
            .as_array()
            .unwrap()
            .iter();
        let is_listed =
            inputs.any(|it| it["digest"] == digest && it["annotations"]["kind"] == kind);
        assert!(is_listed, "{by_hand}");
    }
    assert_eq!(
        run["byproducts"][0]["digest"]["sha256"],
        shell(&lab, "sha256sum p.log")
    );
    let isolation = &run["metadata"]["spackAgent_isolation"];
    assert_eq!(isolation["inside"]["interfaces"], json!(["lo"]));
    assert_eq!(isolation["podman"]["mode"], "none");
    let concrete = &definition["internalParameters"];
    assert!(
        concrete["externals"]
            .as_array()
            .unwrap()
            .contains(&concrete["compilers"]["c"])
    );
    let spec: Value = serde_json::from_str(concrete["specFile"].as_str().unwrap()).unwrap();
    for node in spec["spec"]["nodes"].as_array().unwrap() {
        assert_eq!(node["arch"]["target"], std::env::consts::ARCH, "{node}");
    }
}

#[test]
fn a_build_that_downloads_passes_verify_and_fails_the_proof_and_the_manual_way() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/extra.h", server.local_addr().unwrap());
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&requests);
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let _ = client.read(&mut [0; 4096]);
            counter.fetch_add(1, Ordering::SeqCst);
            let _ = client.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n");
        }
    });
    let lab = Lab::real();
    lab.flags(&format!(
        "--version && curl --noproxy '*' -sS {url} && $(CC)"
    ));
    lab.exec(&["verify", "hello@1.0", "--network", "host"])
        .exits(0);
    let store = contents(&lab.store());

    let failure = prove(&lab, &["hello@1.0", "--network", "host"], "failed");
    let named = [&failure["kind"], &failure["package"], &failure["url"]];
    assert_eq!(named, ["build-download", "hello", &url]);
    assert!(!lab.path(PROOF).exists());
    assert!(contents(&lab.store()) == store);

    podman(&["volume", "rm", &lab.volume("store-gcc")]);
    lab.run().fails("build", "network-in-build", "127.0.0.1");
    assert_eq!(requests.load(Ordering::SeqCst), 1);
}

#[test]
fn two_builds_show_a_time_and_a_check_accepts_only_that_difference() {
    let lab = Lab::real();
    lab.edit("source/hello.c", "hello, world\"", "built at \" __TIME__");
    // Make would take it for up to date, and both builds would install the same bytes.
    std::fs::copy("/bin/true", lab.path("source/hello")).unwrap();
    let proven = prove(
        &lab,
        &["hello@1.0", "--twice", "--source", "source"],
        "proven",
    );
    let shown = crate::dashboard::reported(&lab);
    let mut entries = shown.as_object().unwrap().values();
    let entry = entries.find(|it| it["results"][0]["differences"] == proven["differences"]);
    assert_eq!(entry.unwrap()["state"], "proven");
    assert_eq!(entry.unwrap()["graphs"][0], "gcc");
    let [varying] = names(&proven["differences"])[..] else {
        panic!("{proven:#}");
    };
    assert!(varying.ends_with("/bin/hello"), "{varying}");
    assert!(
        proven["differences"][0]["reason"]
            .to_string()
            .contains("__TIME__")
    );

    // Where `prove --source .` leaves it.
    lab.write(format!("source/{PROOF}"), &lab.read(PROOF));
    let check = |file, outcome| prove(&lab, &["--check", file, "--source", "source"], outcome);
    for (file, old, new, name) in [
        (RECIPE, "Greets", "Greats", RECIPE),
        ("source/hello.c", "built", "Built", "source"),
        (PROOF, "\"lo\"", "\"lp\"", PROOF),
        (
            "hello-gcc.proof.log",
            "inspect",
            "Inspect",
            "hello-gcc.proof.log",
        ),
    ] {
        let original = lab.read(file);
        lab.edit(file, old, new);
        assert_eq!(names(&check(PROOF, "altered")["differences"]), [name]);
        lab.write(file, &original);
    }

    forge(&lab, |proof| {
        proof["subject"][0]["digest"]["sha256"] = "0".repeat(64).into();
        let excuse = json!({"name": proof["subject"][0]["name"], "reason": "it varies"});
        let varying = &mut proof["predicate"]["runDetails"]["metadata"]["spackAgent_varying"];
        varying.as_array_mut().unwrap().push(excuse);
    });
    let differences = &check("forged.json", "not-reproduced")["differences"];
    assert_eq!(names(differences), names(&lab.json(PROOF)["subject"])[..1]);
    forge(&lab, |proof| {
        proof["predicate"]["buildDefinition"]["externalParameters"]["spec"] = "hello@2.0".into();
    });
    let differences = &check("forged.json", "altered")["differences"];
    assert_eq!(
        differences[0]["reason"],
        "its spec file is no solution of hello@2.0"
    );
    forge(&lab, |proof| {
        let inputs = &mut proof["predicate"]["buildDefinition"]["resolvedDependencies"];
        let image = inputs.as_array_mut().unwrap().last_mut().unwrap();
        image["digest"]["sha256"] = "0".repeat(64).into();
    });
    lab.exec(&["prove", "--check", "forged.json", "--source", "source"])
        .exits(1)
        .says("is not on this host\nhint: bring it with `spack-agent image export`");
    forge(&lab, |proof| {
        proof["predicate"]["buildDefinition"]["buildType"] =
            "urn:spack-agent:offline-build:v2".into();
    });
    lab.exec(&["prove", "--check", "forged.json"])
        .exits(1)
        .says("upgrade");

    lab.edit_recipe("Greets", "Greats");
    let user = Contributor::of(lab);
    user.lab.edit_recipe("Greats", "Greets");
    user.lab.run().verified();
    let digest = shell(&user.lab, &format!("sha256sum {PROOF}"));
    user.open(&["--dry-run"]).exits(0).says(&digest);
    forge(&user.lab, |proof| {
        let inputs = &mut proof["predicate"]["buildDefinition"]["resolvedDependencies"];
        inputs
            .as_array_mut()
            .unwrap()
            .retain(|it| it["name"] != RECIPE);
    });
    let stale = user.open(&["--dry-run", "--proof=forged.json"]);
    stale.exits(1).says("the recipe has changed since");
}

#[test]
fn a_bundle_checks_on_a_bare_host_and_one_changed_byte_is_named() {
    let lab = Lab::real();
    let spec = "hello@1: build_system=makefile %gcc ^gmake";
    prove(&lab, &[spec, "--bundle", "hello.bundle"], "proven");
    let bare = BareHost::new();
    let check = || {
        bare.exec(&[
            "prove",
            "--check",
            lab.path("hello.bundle").to_str().unwrap(),
        ])
    };

    let file = File::options()
        .read(true)
        .write(true)
        .open(lab.path("hello.bundle"))
        .unwrap();
    let mut archive = tar::Archive::new(&file);
    let place = |entry: std::io::Result<tar::Entry<'_, _>>| {
        let entry = entry.unwrap();
        (
            entry.path().unwrap().display().to_string(),
            entry.raw_file_position() + 9,
        )
    };
    let places: Vec<_> = archive.entries_with_seek().unwrap().map(place).collect();
    let flip = |at| {
        let mut byte = [0];
        file.read_exact_at(&mut byte, at).unwrap();
        file.write_all_at(&[byte[0] ^ 1], at).unwrap();
    };
    let parts = [
        "proof.json",
        RECIPE,
        "inputs/downloads/",
        "inputs/spack/bin/spack",
    ];
    let changed = parts.map(|part| places.iter().find(|(name, _)| name.contains(part)).unwrap());
    for (_, at) in changed {
        flip(*at);
    }
    let altered = check().exits(2).says("altered");
    assert_eq!(altered.stdout.lines().count(), 1 + changed.len());
    for (name, at) in changed {
        assert!(altered.stdout.contains(name), "{}", altered.stdout);
        flip(*at);
    }

    assert_eq!(stdout_of(bare.podman().args(["images", "--quiet"])), "");
    check().exits(0).says("every installed file has the digest");
    assert_eq!(
        stdout_of(bare.podman().args(["volume", "ls", "--quiet"])),
        ""
    );
}

/// No configuration, no checkouts, and a Podman storage of its own with no image and no volume.
struct BareHost(tempfile::TempDir);

impl BareHost {
    fn new() -> Self {
        // Podman limits the length of its run directory's path.
        let dir = tempfile::tempdir_in("/tmp").unwrap();
        let root = dir.path().display();
        let driver = podman(&["info", "--format={{.Store.GraphDriverName}}"]);
        let storage = format!(
            "[storage]\ndriver = '{}'\nrunroot = '{root}/run'\n\
             graphroot = '{root}/graph'\nrootless_storage_path = '{root}/graph'\n",
            driver.trim()
        );
        std::fs::write(dir.path().join("storage.conf"), storage).unwrap();
        Self(dir)
    }

    fn command(&self, program: &str) -> Command {
        let (mut command, root) = (Command::new(program), self.0.path());
        command.current_dir(root).env("SPACK_AGENT_OFFLINE", "1");
        command.env("XDG_CACHE_HOME", root.join("cache"));
        command.env("CONTAINERS_STORAGE_CONF", root.join("storage.conf"));
        command
    }

    fn podman(&self) -> Command {
        self.command("podman")
    }

    fn exec(&self, args: &[&str]) -> Finished {
        let mut command = self.command(env!("CARGO_BIN_EXE_spack-agent"));
        command.args(args);
        crate::lab::Running::start(command).finish()
    }
}

impl Drop for BareHost {
    fn drop(&mut self) {
        // Without root, only Podman's namespace may remove an image's files.
        let mut remove = self.podman();
        let _ = remove.args(["unshare", "rm", "-rf", "graph"]).output();
        let _ = self.command("umount").arg("graph/overlay").output();
    }
}

#[test]
fn nothing_is_left_of_an_interrupted_proof_or_for_long_of_a_killed_one() {
    let lab = Lab::real();
    lab.flags("`sleep 1000`");
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let running = lab.start(&["prove", "hello@1.0"]);
        wait_until("the build", || running.has_said("isolation: {"));
        let before = leftovers(&lab);
        let ended = running.stop(signal);
        if signal == Signal::SIGINT {
            ended.exits(130);
        } else {
            lab.exec(&["prove", "absent"]).exits(2);
        }
        assert_eq!(leftovers(&lab), [""; 0]);
        let containers = podman(&["ps", "--all", "--quiet"]);
        assert!(before.len() > 2 && !before.iter().any(|id| containers.contains(id)));
        assert!(!lab.path(PROOF).exists());
    }
}

#[test]
fn what_cannot_end_in_a_proof_is_refused_before_any_build() {
    let mut lab = Lab::replayed("pass");
    for (args, complaint) in [
        (&["hello", "--out", "source"][..], "not a regular file"),
        (
            &["hello", "--out", "a", "--bundle", "a"],
            "a file of their own",
        ),
        (
            &["hello", "--out", "a", "--toolchain", "gcc,clang"],
            "2 toolchains",
        ),
        (
            &["hello", "--source", "source", "--bundle", "source/b"],
            "in the source",
        ),
        (
            &[
                "hello",
                "--out",
                "packages/spack_repo/builtin/packages/hello/p",
            ],
            "among the recipes",
        ),
        (&["--check", "/dev/zero"], "not a regular file"),
        (&["--check", "absent"], "cannot read absent"),
    ] {
        lab.exec(&[&["prove"], args].concat())
            .exits(1)
            .says(complaint);
    }
    lab.on_host(&lab.path("spack/bin/spack"));
    lab.exec(&["prove", "hello"])
        .exits(1)
        .says("host backend cannot");
}

#[test]
fn a_proof_that_slurm_made_is_kept_by_a_resume() {
    let mut lab = Lab::replayed("pass");
    let slurm = crate::slurm::Slurm::start(&mut lab, &[]);
    for again in [&[][..], &["--resume"]] {
        let args = [&["hello@1.0", "--executor=slurm"], again].concat();
        prove(&lab, &args, "proven");
    }
    assert_eq!(slurm.tasks("%i").len(), 1);
    assert_eq!(leftovers(&lab), [""; 0]);
    assert_eq!(
        lab.json(PROOF)["subject"].as_array().map(Vec::is_empty),
        Some(false)
    );
}
