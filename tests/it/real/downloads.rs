//! Every source is had before anything is built, and an outage is no fault of a recipe's.

use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use super::build_cache::serve_from_build_cache;
use super::sources::Server;
use crate::lab::{Lab, podman, stdout_of};

/// Writes the recipe of a package that installs its README, and has these `directives`.
fn recipe(lab: &Lab, name: &str, directives: &str) {
    let class = name[..1].to_uppercase() + &name[1..];
    let text = format!(
        "from spack_repo.builtin.build_systems.generic import Package\n\n\
         from spack.package import *\n\n\n\
         class {class}(Package):\n    \"\"\"A part.\"\"\"\n\n    {directives}\n\n    \
         def install(self, spec, prefix):\n        install('README', prefix)\n"
    );
    lab.write(
        format!("packages/spack_repo/lab/packages/{name}/package.py"),
        &text,
    );
}

fn checksum(lab: &Lab, file: &str) -> String {
    stdout_of(Command::new("sha256sum").arg(lab.path(file)))[..64].to_owned()
}

/// Puts a package's archive into `www/`, writes its recipe, and gives what `cache missing` should.
fn part(lab: &Lab, name: &str, address: &str, more: &str) -> Value {
    let (top, file) = (format!("{name}-1.0"), format!("www/{name}-1.0.tar.gz"));
    lab.write(format!("www/{top}/README"), name);
    let mut tar = Command::new("tar");
    stdout_of((tar.args(["-czf", &file, "-C", "www", &top])).current_dir(lab.root()));
    let (url, sum) = (format!("{address}/{top}.tar.gz"), checksum(lab, &file));
    let directives = format!("version('1.0', url='{url}', sha256='{sum}')\n    {more}");
    recipe(lab, name, directives.trim_end());
    json!({"package": name, "version": "1.0", "kind": "archive", "url": url, "sha256": sum})
}

fn needs(lab: &Lab, name: &str) {
    let line = format!("depends_on('{name}', type='build')\n    depends_on(");
    lab.edit_recipe("depends_on(", &line);
}

fn edit(lab: &Lab, name: &str, old: &str, new: &str) {
    lab.edit(
        format!("packages/spack_repo/lab/packages/{name}/package.py"),
        old,
        new,
    );
}

/// A lab whose Spack knows no public mirror, and the server of its `www/`.
fn lab_with_server() -> (Lab, Server) {
    let mut lab = Lab::real();
    lab.write("site/mirrors.yaml", "mirrors:: {}");
    lab.set("runner.spack_config", "site");
    let server = Server::of(lab.path("www"), Duration::ZERO);
    (lab, server)
}

fn sorted(archives: &Value) -> Vec<Value> {
    let mut archives = archives.as_array().unwrap().clone();
    archives.sort_by_key(|it| (it["package"].to_string(), it["kind"].to_string()));
    archives
}

fn parts_in_the_store(lab: &Lab) -> usize {
    let prefixes = walkdir::WalkDir::new(lab.store()).max_depth(2).into_iter();
    let is_part = |it: &walkdir::DirEntry| it.file_name().to_string_lossy().starts_with("part");
    prefixes.flatten().filter(is_part).count()
}

#[test]
fn eight_missing_archives_are_all_named_before_any_build_and_cost_no_attempt() {
    let (mut lab, server) = lab_with_server();
    let address = &server.address;
    let mut parts = Vec::new();
    for name in (1..=8).map(|number| format!("part{number}")) {
        parts.push(part(&lab, &name, address, ""));
        needs(&lab, &name);
    }
    let missing = lab.exec(&["cache", "missing", "hello", "--packages=packages", "--json"]);
    assert_eq!(sorted(&missing.exits(0).json()["archives"]), parts);

    let report = lab.exec(&["verify", "hello", "--json"]).exits(1).json();
    let (cell, cause) = (
        &report["results"][0],
        report["results"][0]["cause"].to_string(),
    );
    assert_eq!(cell["outcome"], "error");
    for part in &parts {
        let [name, url] = ["package", "url"].map(|key| part[key].as_str().unwrap());
        let line = format!("{name}@1.0, {url}: there is no network");
        assert!(cause.contains(&line), "{cause}");
    }
    assert!(cell["hint"].to_string().contains("cache add"), "{cell}");

    edit(&lab, "part1", "/part1-", "/gone/part1-");
    edit(&lab, "part2", "/part2-", "/down/part2-");
    edit(&lab, "part3", "/part3-", "/cut/part3-");
    lab.set("runner.network", "host");
    lab.agent("exit 1");
    let run = lab.run().exits(1).says("3 sources cannot be had");
    let run = run.says("/gone/part1-1.0.tar.gz: it leads nowhere (HTTP 404)");
    let run = run.says("/down/part2-1.0.tar.gz: it cannot be reached (HTTP 503)");
    let run = run.says("/cut/part3-1.0.tar.gz: it cannot be reached (only ");
    assert_eq!(run.json()["state"], "interrupted");
    assert_eq!(parts_in_the_store(&lab), 0);
    let asked = server.downloads();
    let times = |name: &str| asked.iter().filter(|it| it.contains(name)).count();
    assert_eq!(["part1", "part2", "part4"].map(times), [1, 3, 1]);

    // The outage ends, and the user brings the other two.
    lab.add_to_cache(&lab.path("www/part3-1.0.tar.gz"));
    edit(&lab, "part2", "/down/", "/");
    lab.add_to_cache(&lab.path("www/part1-1.0.tar.gz"));
    let run = lab.resume().verified().outcomes(&["passed"]);
    let run = run
        .says("  1/1 part2: download\n")
        .says("  9/9 hello: build\n");
    assert_eq!(run.json()["model_calls"], 0);
    let is_install = |line: &&str| line.starts_with("  ") && line.ends_with(": install");
    let places = run.stderr.lines().filter(is_install).map(|it| &it[2..5]);
    let mut places: Vec<_> = places.filter(|it| it.ends_with("/9")).collect();
    places.sort_unstable();
    assert_eq!(places.join(" "), "1/9 2/9 3/9 4/9 5/9 6/9 7/9 8/9 9/9");
    server.downloads();

    // What is built needs no source.
    podman(&["volume", "rm", &lab.volume("downloads")]);
    lab.add_to_cache(&lab.path("hello-1.0.tar.gz"));
    lab.exec(&["verify", "hello", "--rebuild"]).exits(0);
    assert_eq!(server.downloads(), [""; 0]);
}

#[test]
fn cache_fetch_brings_every_kind_of_source_and_builds_nothing() {
    let (mut lab, server) = lab_with_server();
    let address = &server.address;
    lab.write(
        "www/news.patch",
        "--- /dev/null\n+++ b/NEWS\n@@ -0,0 +1 @@\n+news\n",
    );
    lab.write("www/data.txt", "data");
    let [patch, data] = ["www/news.patch", "www/data.txt"].map(|it| checksum(&lab, it));
    let more = format!(
        "patch('{address}/news.patch', sha256='{patch}')\n    \
         resource(name='data', url='{address}/data.txt', sha256='{data}', expand=False)"
    );
    let first = part(&lab, "part1", address, &more);
    let sum = first["sha256"].as_str().unwrap();

    let mirrored = part(&lab, "part2", &format!("{address}/gone"), "");
    let mirrored = mirrored["sha256"].as_str().unwrap();
    let copy = format!(
        "site/mirror/_source-cache/archive/{}/{mirrored}.tar.gz",
        &mirrored[..2]
    );
    lab.write(&copy, "");
    fs::copy(lab.path("www/part2-1.0.tar.gz"), lab.path(copy)).unwrap();
    let mirrors = json!({"mirrors:": {"site": lab.path("site/mirror")}});
    lab.write("site/mirrors.yaml", &mirrors.to_string());
    let wrong = format!("site/mirror/_source-cache/archive/{}/{patch}", &patch[..2]);

    lab.write("site/part3/README", "part3");
    let git = |line: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=A", "-c", "user.email=a@example.invalid"]);
        stdout_of(
            git.args(line.split(' '))
                .current_dir(lab.path("site/part3")),
        )
    };
    let [.., commit] = ["init", "add .", "commit --message=one", "rev-parse HEAD"].map(git);
    let repository = format!("file://{}", lab.path("site/part3").display());
    let version = format!(
        "version('1.0', git='{repository}', commit='{}')",
        commit.trim()
    );
    recipe(&lab, "part3", &version);
    for name in ["part1", "part2", "part3"] {
        needs(&lab, name);
    }
    lab.set("runner.network", "host");

    let missing = lab
        .exec(&["cache", "missing", "hello", "--json"])
        .exits(0)
        .json();
    let brief = |it: &Value| json!([it["package"], it["kind"], it["sha256"]]);
    let briefly = |archives: &Value| sorted(archives).iter().map(brief).collect::<Value>();
    let expected = json!([
        ["part1", "archive", sum],
        ["part1", "patch", patch],
        ["part1", "resource", data],
        ["part3", "archive", null],
    ]);
    assert_eq!(briefly(&missing["archives"]), expected);
    assert_eq!(server.downloads(), [""; 0]);

    lab.write(wrong, "a mirror's error page");
    fs::rename(lab.path("www/data.txt"), lab.path("data.txt")).unwrap();
    let partial = lab.exec(&["cache", "fetch", "hello"]).exits(1);
    let partial = partial.says("added 4 sources").says("lacks 1 source:");
    partial.says(&format!("{address}/data.txt: it leads nowhere (HTTP 404)"));
    lab.write("www/data.txt", "other data");
    let report = lab.exec(&["verify", "hello", "--json"]).exits(2).json();
    let cell = &report["results"][0];
    assert_eq!([&cell["category"], &cell["package"]], ["checksum", "part1"]);

    lab.write("www/data.txt", "data");
    let cached = format!("source/_source-cache/archive/{}/{sum}.tar.gz", &sum[..2]);
    lab.write(lab.volume_dir("downloads").join(cached), "damaged");
    let whole = lab
        .exec(&["cache", "fetch", "hello", "--json"])
        .exits(0)
        .json();
    let fetched = briefly(&whole["fetched"]);
    assert_eq!(fetched, json!([expected[0], expected[2]]));
    assert_eq!(parts_in_the_store(&lab), 0);

    for dir in ["site/mirror", "site/part3"] {
        fs::remove_dir_all(lab.path(dir)).unwrap();
    }
    lab.exec(&["verify", "hello", "--network=none"]).exits(0);
}

#[test]
fn a_binary_cache_spares_only_the_sources_of_what_it_has() {
    let (mut lab, server) = lab_with_server();
    let tool = "depends_on('part3', type='build')";
    for (name, more) in [("part1", tool), ("part2", ""), ("part3", "")] {
        part(&lab, name, &server.address, more);
        lab.add_to_cache(&lab.path(format!("www/{name}-1.0.tar.gz")));
    }
    needs(&lab, "part1");
    serve_from_build_cache(&mut lab, "part1");
    // Its index still lists the build tool.
    fs::remove_dir_all(lab.path("site/mirror/v3/manifests/spec/part3")).unwrap();
    let store = walkdir::WalkDir::new(lab.store()).max_depth(2).into_iter();
    for prefix in store.flatten().collect::<Vec<_>>() {
        if prefix.file_name().to_string_lossy().starts_with("part") {
            fs::remove_dir_all(prefix.path()).unwrap();
        }
    }
    podman(&["volume", "rm", &lab.volume("downloads")]);
    lab.add_to_cache(&lab.path("hello-1.0.tar.gz"));

    needs(&lab, "part2");
    let ended = lab.exec(&["verify", "hello"]).exits(1);
    ended.says("1 source cannot be had").says("part2@1.0");
    assert_eq!(parts_in_the_store(&lab), 0);
    lab.add_to_cache(&lab.path("www/part2-1.0.tar.gz"));

    // The older installer wants a binary's build tools too.
    lab.write("site/config.yaml", "config: {installer: old}");
    let ended = lab.exec(&["verify", "hello"]).exits(1);
    ended.says("1 source cannot be had").says("part3@1.0");
    fs::remove_file(lab.path("site/config.yaml")).unwrap();
    let ended = lab.exec(&["verify", "hello"]).exits(0);
    ended.says(" part1: extract\n");

    lab.write("site/config.yaml", "config: {installer: old}");
    let ended = lab.exec(&["verify", "hello", "--rebuild"]).exits(0);
    ended
        .says("  1/1 hello: stage\n")
        .says("  1/1 hello: install\n");
}

#[test]
fn a_recipes_own_mistake_in_a_repository_is_no_outage() {
    let (mut lab, _server) = lab_with_server();
    lab.set("runner.network", "host");
    lab.write("site/part1/README", "part1");
    let git = |line: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=A", "-c", "user.email=a@example.invalid"]);
        let dir = lab.path("site/part1");
        stdout_of(git.args(line.split(' ')).current_dir(dir))
    };
    let [.., commit] = ["init", "add .", "commit --message=one", "rev-parse HEAD"].map(git);
    let (place, commit) = (lab.path("site/part1"), commit.trim());
    let wrong_submodule = ", submodules=lambda _: ['absent']";
    for (scheme, more) in [("flie", ""), ("file", wrong_submodule)] {
        let url = format!("{scheme}://{}", place.display());
        let version = format!("version('1.0', git='{url}', commit='{commit}'{more})");
        recipe(&lab, "part1", &version);
        let report = lab.exec(&["verify", "part1", "--json"]).exits(2).json();
        assert_eq!(report["results"][0]["category"], "fetch", "{report}");
    }
}
