//! Finding releases and getting them, from servers that page, limit and fail.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use super::sources::Server;
use crate::lab::{Lab, stdout_of};

/// One recipe of each kind that the stand-in knows.
const COUNT: &str = "48";

/// The stand-in's process, which ends with its input.
struct Servers(Child, BufReader<ChildStdout>);

impl Servers {
    fn for_recipes_in(lab: &Lab) -> Self {
        let mut python = Command::new("python3");
        python.args(["-c", include_str!("../stand_in/release_servers.py")]);
        python.arg(lab.path("packages/spack_repo/lab/packages"));
        python.arg(COUNT).stdin(Stdio::piped());
        let mut child = python.stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    fn line(&mut self) -> Value {
        serde_json::from_str(&(&mut self.1).lines().next().unwrap().unwrap()).unwrap()
    }

    /// Gives an order, and returns what the servers have seen since the last.
    fn seen(&mut self, order: &str) -> Value {
        writeln!(self.0.stdin.as_ref().unwrap(), "{order}").unwrap();
        self.line()
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// Holds a report to the right `answers`. A package is unknown if that `key` of its answer is true.
#[track_caller]
fn check(report: &Value, answers: &Value, key: &str) {
    let results = report["results"].as_array().unwrap();
    for (name, answer) in answers.as_object().unwrap() {
        let found = results.iter().find(|it| it["package"] == **name).unwrap();
        let (status, latest) = match (&answer[key], &answer["newer"][0]) {
            (Value::Bool(true), _) => ("unknown", Value::Null),
            (_, Value::Null) => ("up_to_date", json!("1.9")),
            (_, latest) => ("outdated", latest.clone()),
        };
        let is_right = found["status"] == status && found["latest"] == latest;
        let is_whole = status == "unknown" || found["newer"] == answer["newer"];
        assert!(is_right && is_whole, "{answer} {found:#}");
    }
}

#[test]
fn every_kind_of_listing_is_read_politely_and_no_outage_is_up_to_date() {
    let mut lab = Lab::cold();
    lab.set("runner.network", "host");
    let mut servers = Servers::for_recipes_in(&lab);
    let answers = servers.line();
    let broken = "packages/spack_repo/lab/packages/broken/package.py";
    lab.write(broken, "raise ValueError('a slip')\n");

    let report = lab.exec(&["outdated", "--json"]).exits(1).json();
    check(&report, &answers, "is_down");
    let broken = &report["results"][0];
    assert_eq!(broken["status"], "unknown");
    assert!(broken["reason"].to_string().contains("a slip"), "{broken}");
    let first = servers.seen("mend");
    let count = |seen: &Value, key: &str| seen[key].as_u64().unwrap();
    assert!(count(&first, "refused") > 0, "{first}");
    assert_eq!(["early", "nameless"].map(|it| count(&first, it)), [0, 0]);
    assert!(count(&first, "most_per_host") <= 4 && count(&first, "most_in_all") <= 12);

    // No outage was cached, and every answer was.
    let report = lab.exec(&["outdated", "--json"]).exits(1).json();
    check(&report, &answers, "is_lost");
    servers.seen("");
    let chosen = ["outdated", "index-a", "index-b", "--maintainer=Spack"];
    let text = lab.exec(&chosen[..3]).exits(2).stdout;
    assert!(text.starts_with(
        "↑ index-a  1.9  → 2.0  (also 1.10)\n\
         ✓ index-b  1.9  up to date\n\n\
         2 packages: 1 outdated, 1 up to date\n"
    ));
    assert_eq!(servers.seen("")["requests"], 0);

    std::fs::remove_file(lab.path("packages/spack_repo/lab/packages/broken/package.py")).unwrap();
    let ended = lab.exec(&["outdated", "index-b", "--refresh", "--json"]);
    assert_eq!(ended.exits(0).json()["results"][0]["current"], "1.9");
    assert_eq!(servers.seen("")["unchanged"], 1);

    lab.write("env/spack.yaml", "spack:\n  specs: [cran-e@1.8 ^nothing]\n");
    let ended = lab.exec(&[&chosen[..], &["--env=env", "--json"]].concat());
    let report = ended.exits(2).json();
    let names = report["results"].as_array().unwrap().iter();
    let names: Vec<_> = names.map(|it| it["package"].as_str().unwrap()).collect();
    let git = ["git-ca", "git-cb", "git-ea"];
    assert_eq!(names, [&chosen[1..3], &git, &["cran-e"]].concat());
}

#[test]
fn an_update_follows_a_renamed_archive_and_a_tag_and_tells_an_outage_from_no_release() {
    let mut lab = Lab::real();
    lab.write("site/mirrors.yaml", "mirrors:: {}");
    lab.set("runner.spack_config", "site");
    lab.set("runner.network", "host");
    let server = Server::of(lab.root().into(), Duration::ZERO);
    let address = server.address.replace("127.0.0.1", "localhost");
    let urls = format!("{address}/hello-1.0.tar.gz\"\n    list_url = \"{address}/list");
    lab.edit_recipe("https://example.invalid/hello-1.0.tar.gz", &urls);
    let archive = lab.release("hello", "1.1", &[]);
    std::fs::rename(lab.path(archive), lab.path("Hello_1.1.tgz")).unwrap();
    lab.write(
        "list",
        "<a href=Hello_1.1.tgz></a> <a href=hello-1.2.tar.gz data-yanked></a>
         <a href=down/hello-0.9.tar.gz></a>",
    );
    for (spec, code, complaint) in [
        ("hello@=1.2", 2, "hello@1.2 has been yanked"),
        ("hello@=0.9", 1, "it is listed, but HTTP 503"),
    ] {
        lab.exec(&["update", spec]).exits(code).says(complaint);
    }
    lab.exec(&["update", "hello"]).exits(0);
    let recipe = lab.read(lab.recipe());
    assert!(recipe.contains("/Hello_1.1.tgz\""), "{recipe}");

    let mut shell = Command::new("sh");
    let script = "git init -q && git add . && $git commit -qm one && $git tag -am one rel-1_0 && \
        git rev-parse HEAD && $git commit -qm two --allow-empty && $git tag -am two rel-1_3 && \
        git rev-parse HEAD && git clone -q --bare . ../packages/hello.git";
    shell.env(
        "git",
        "git -c user.name=test -c user.email=test@example.invalid",
    );
    let commits = stdout_of(shell.args(["-c", script]).current_dir(lab.path("source")));
    let (old, new) = commits.trim().split_once('\n').unwrap();
    let (head, rest) = recipe.split_once("    url = ").unwrap();
    let rest = rest.split_once("    depends_on(").unwrap().1;
    let source = format!(
        "    git = \"file:///workspace/packages/hello.git\"\n\n    \
         version(\"1.0\", tag=\"rel-1_0\", commit=\"{old}\")\n\n    depends_on("
    );
    lab.write(lab.recipe(), &format!("{head}{source}{rest}"));
    lab.exec(&["update", "hello"]).exits(0);
    let recipe = lab.read(lab.recipe());
    assert!(
        recipe.contains("\"rel-1_3\"") && recipe.contains(new),
        "{recipe}"
    );
}
