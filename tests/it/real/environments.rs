//! Environments, locks and build caches, with `hello`, a library, and two programs that use it.

use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::lab::{FIXTURES, Finished, Lab, contents, podman_run, upstream};
use crate::verify::column;

const PACKAGES: &str = "packages/spack_repo/lab/packages";

/// `wave` takes any `greeting`, and `nod` only an old and loud one.
fn lab() -> Lab {
    let lab = Lab::real();
    let fixture =
        |name| fs::read_to_string(format!("{FIXTURES}/environment/{name}.py.in")).unwrap();
    lab.write(
        format!("{PACKAGES}/greeting/package.py"),
        &fixture("greeting"),
    );
    for (name, dependency) in [("Wave", "greeting"), ("Nod", "greeting@1.0 +loud")] {
        let recipe = fixture("greeter")
            .replace("NAME", name)
            .replace("DEPENDENCY", dependency);
        lab.write(
            format!("{PACKAGES}/{}/package.py", name.to_lowercase()),
            &recipe,
        );
    }
    lab
}

fn verify(lab: &Lab, line: &str) -> Finished {
    let words = ["verify", "--json"].into_iter().chain(line.split(' '));
    lab.exec(&words.collect::<Vec<_>>())
}

/// The node of this name in a concretized cell.
fn node<'a>(cell: &'a Value, name: &str) -> &'a Value {
    let nodes = cell["nodes"].as_array().unwrap();
    nodes.iter().find(|it| it["name"] == name).unwrap()
}

/// Runs a shell script in the gcc image, with no network, and with these directories.
fn in_image(mounts: &[(&Path, &str)], script: &str) -> String {
    let mount = |(from, to): &(&Path, &str)| format!("--volume={}:{to}", from.display());
    let mounts: Vec<_> = mounts.iter().map(mount).collect();
    let command = [
        "--network=none",
        "localhost/spack-agent-builder:gcc",
        "sh",
        "-ec",
        script,
    ];
    podman_run(
        &mounts
            .iter()
            .map(String::as_str)
            .chain(command)
            .collect::<Vec<_>>(),
    )
}

/// Leaves `keys/NAME.key` and `keys/NAME.pub` for `ours` and `theirs`. Ours has a passphrase.
fn make_keys(lab: &mut Lab) {
    lab.write("keys/ours.pass", "made-up passphrase");
    lab.write("keys/theirs.pass", "");
    let script = r#"cd /keys; for name in ours theirs; do
        gpg="gpg --batch --quiet --pinentry-mode loopback --passphrase-file $name.pass"
        $gpg --quick-generate-key "$name" ed25519 sign never
        $gpg --armor --export-secret-keys "$name" >"$name.key"
        $gpg --armor --export "$name" >"$name.pub"
    done"#;
    in_image(&[(&lab.path("keys"), "/keys")], script);
    let passphrase = lab.read("keys/ours.pass");
    lab.env
        .insert("SPACK_AGENT_KEY_PASSPHRASE".into(), passphrase);
}

/// What Spack prints that has only the cache, an empty store with a long name, and no sources.
fn stock_spack(lab: &Lab, commands: &str) -> String {
    let mounts = lab.exec(&["config", "--json"]).json()["mounts"].take();
    let source = |target: &str| {
        let mount = mounts
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["target"] == target);
        Path::new(mount.unwrap()["source"].as_str().unwrap())
    };
    let store = format!("/opt/{}", "a-long-name/".repeat(10));
    let repositories = json!({"builtin": "/opt/spack-packages/repos/spack_repo/builtin",
                              "lab": "/workspace/packages/spack_repo/lab"});
    for (section, settings) in [
        ("bootstrap", json!({"sources:": []})),
        (
            "config",
            json!({"install_tree": {"root": store}, "misc_cache": "/index"}),
        ),
        ("mirrors:", json!({"ours": "/cache"})),
        ("repos:", repositories),
    ] {
        let file = format!("stock/{}.yaml", section.trim_end_matches(':'));
        lab.write(file, &format!("{:#}", json!({section: settings})));
    }
    let script = format!("export PATH=/opt/spack/bin:$PATH STORE={store}\n{commands}");
    let mounts: [(&Path, _); 6] = [
        (&upstream("spack"), "/opt/spack:O"),
        (&upstream("spack-packages"), "/opt/spack-packages:ro"),
        (&lab.path("packages"), "/workspace/packages:ro"),
        // Only so that it need not index the recipes again.
        (source("/var/cache/spack-agent/index"), "/index:O"),
        (&lab.path("stock"), "/root/.spack:O"),
        (&lab.path("cache"), "/cache:ro"),
    ];
    in_image(&mounts, &script)
}

#[test]
fn what_is_pushed_is_installed_by_stock_spack_and_taken_only_with_its_key() {
    let mut lab = lab();
    make_keys(&mut lab);
    lab.write("stack/spack.yaml", "spack:\n  specs: [hello, wave, nod]\n");
    let pushed = verify(&lab, "--env stack --push cache --signing-key keys/ours.key").exits(0);
    let report = pushed.json();
    assert_eq!(
        column(&report, "outcome"),
        json!(["passed", "passed", "passed"])
    );
    let packages = report["push"]["packages"].as_array().unwrap().iter();
    let mut names: Vec<_> = packages.map(|it| it["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    assert_eq!(
        names,
        [
            "compiler-wrapper",
            "gcc-runtime",
            "greeting",
            "hello",
            "nod",
            "wave"
        ]
    );
    pushed.says("`compiler-wrapper@1.1.0` is pushed as it was built from the directory");
    let secret = lab.read("keys/ours.key").lines().nth(3).unwrap().to_owned();
    for (file, bytes) in contents(Path::new(report["logs"].as_str().unwrap())) {
        let text = String::from_utf8_lossy(&bytes);
        assert!(
            !text.contains(&secret) && !text.contains("made-up"),
            "{}",
            file.display()
        );
    }

    let hashes: Vec<String> = serde_json::from_value(column(&report, "dag_hash")).unwrap();
    let commands = format!(
        "yes | spack buildcache keys --install --trust >&2
         spack install --use-buildcache only /{} >&2
         for name in hello wave nod; do $STORE/*/$name-*/bin/$name; done",
        hashes.join(" /")
    );
    assert_eq!(stock_spack(&lab, &commands), "hello, world\nHI\nHI\n");

    verify(&lab, "nod --push cache").exits(1).says("is signed");

    let with_key = |name: &str| {
        let line = format!("nod --build-cache cache --build-cache-key keys/{name}.pub");
        verify(&lab, &line).exits(0).json()["results"][0].take()
    };
    let cell = with_key("ours");
    assert_eq!(cell["from_binary_cache"], json!(["greeting@1.0"]));
    assert_eq!(cell["built"], json!(["nod@1.0"]));
    let cell = with_key("theirs");
    assert_eq!(cell["from_binary_cache"], json!([]));
    assert_eq!(cell["built"], json!(["greeting@1.0", "nod@1.0"]));
    let warnings = cell["warnings"].to_string();
    assert!(
        warnings.contains("greeting@1.0 is not signed with a trusted key"),
        "{warnings}"
    );
}

#[test]
fn a_root_that_failed_is_not_pushed_nor_what_rests_on_it() {
    let lab = lab();
    // Ruff objects, and only a root is checked.
    lab.edit(
        format!("{PACKAGES}/greeting/package.py"),
        "from pathlib",
        "import json\nfrom pathlib",
    );
    let finished = verify(&lab, "greeting wave hello --push cache").exits(2);
    assert_eq!(
        column(&finished.json(), "outcome"),
        json!(["failed", "passed", "passed"])
    );
    let entries = fs::read_dir(lab.path("cache/v3/manifests/spec")).unwrap();
    let mut names: Vec<_> = entries.map(|it| it.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["compiler-wrapper", "gcc-runtime", "hello"]);
    finished
        .says("`wave (gcc)` is not pushed, since it rests on `greeting`")
        .says("the packages were pushed unsigned");
}

#[test]
fn spack_reads_the_environment_and_its_roots_get_the_graph_that_they_have_together() {
    let mut lab = lab();
    lab.env.insert("STACK".into(), "full".into());
    let manifest = r#"spack:
  include: [../common]
  definitions:
  - programs: [nod]
    when: env.get("STACK") == "full"
  - programs: [absent]
    when: platform == "windows"
  specs:
  - matrix: [[$programs], ["%gcc", "%clang"]]
  repos:
    site: $env/../site/spack_repo/site
  view: true
  mirrors:
    loose: {url: ../site, signed: false}
"#;
    lab.write("stack/spack.yaml", manifest);
    lab.write(
        "common/definitions.yaml",
        "definitions:\n- programs: [bow]\n",
    );
    lab.write(
        "common/packages.yaml",
        "packages:\n  greeting:\n    require: cflags=-O1\n",
    );
    lab.write(
        "site/spack_repo/site/repo.yaml",
        "repo:\n  namespace: site\n  api: v2.0\n",
    );
    let bow = lab
        .read(format!("{PACKAGES}/wave/package.py"))
        .replace("Wave", "Bow");
    lab.write("site/spack_repo/site/packages/bow/package.py", &bow);
    let before = ["stack", "common", "site"].map(|it| contents(&lab.path(it)));

    let report = verify(&lab, "--env stack/spack.yaml --until concretize")
        .exits(0)
        .json();
    assert_eq!(
        column(&report, "spec"),
        json!(["nod %gcc", "nod %clang", "bow %gcc", "bow %clang"])
    );
    let outcomes = json!(["concretized", "skipped", "concretized", "skipped"]);
    assert_eq!(column(&report, "outcome"), outcomes);
    let [nod, bow] = [0, 2].map(|it| &report["results"][it]);
    assert_eq!(node(bow, "greeting"), node(nod, "greeting"));
    assert_eq!(node(bow, "greeting")["version"], "1.0");
    assert!(
        lab.read(Path::new(bow["work"].as_str().unwrap()).join("spec.json"))
            .contains("\"-O1\"")
    );
    assert_eq!(
        report["warnings"],
        json!([
            "`spack.yaml`: dependencies may come unsigned from the mirror `loose`",
            "`spack.yaml`: a verification does not use `view`"
        ])
    );
    assert_eq!(
        before,
        ["stack", "common", "site"].map(|it| contents(&lab.path(it)))
    );

    lab.write(
        "stack/spack.yaml",
        "spack:\n  specs: [wave]\n  develop:\n    wave: {spec: wave@1.0}\n",
    );
    verify(&lab, "--env stack")
        .exits(1)
        .says("it develops wave");
}

#[test]
fn a_lock_holds_every_node_and_says_what_cannot_be_had() {
    let lab = lab();
    let words = [
        "verify",
        "--json",
        "--until=concretize",
        "wave ^greeting@1.0+loud",
    ];
    let first = lab.exec(&words).exits(0).json()["results"][0].take();
    let spec_file = lab.json(&format!("{}/spec.json", first["work"].as_str().unwrap()));
    let by_hash = |it: &Value| (it["hash"].as_str().unwrap().to_owned(), it.clone());
    let nodes: Map<_, _> = spec_file["spec"]["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(by_hash)
        .collect();
    let lock = json!({
        "_meta": {"file-type": "spack-lockfile", "lockfile-version": 6, "specfile-version": 5},
        "roots": [{"hash": first["dag_hash"], "spec": "wave %gcc@9"}],
        "concrete_specs": nodes,
    });
    let compiler = node(&first, "gcc")["version"].as_str().unwrap();
    lab.write("spack.lock", &lock.to_string().replace(compiler, "9.5.0"));

    let cell = verify(&lab, "--env spack.lock --until concretize")
        .exits(0)
        .json()["results"][0]
        .take();
    assert_eq!(
        [&cell["spec"], &cell["dag_hash"]],
        [&json!("wave"), &first["dag_hash"]]
    );
    let warning = format!("unlike in the lock, gcc@{compiler} compiles in place of gcc@9.5.0");
    assert_eq!(cell["warnings"], json!([warning]));

    lab.edit(
        format!("{PACKAGES}/greeting/package.py"),
        "    version(\"1.0\")\n",
        "",
    );
    let failed = verify(&lab, "--env spack.lock --until concretize").exits(2);
    failed.says("the lock has greeting@1.0, a version that its recipe does not have");
}
