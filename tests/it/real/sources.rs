//! Checksums and URLs, which a cache or a mirror would let pass untested.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::lab::{Lab, podman, stdout_of};
use crate::verify::column;

/// A directory's files on the loopback. All below `/down/` is out of order, and a
/// file that is asked for below `/cut/` breaks off.
pub struct Server {
    pub address: String,
    downloads: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub fn of(dir: PathBuf, delay: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let downloads = Arc::<Mutex<Vec<String>>>::default();
        let log = Arc::clone(&downloads);
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let line = request.first().and_then(|line| line.split_once(" /"));
                let Some((method, rest)) = line else { continue };
                let path = rest.split([' ', '?']).next().unwrap();
                if method == "GET" {
                    log.lock().unwrap().push(path.to_owned());
                    thread::sleep(delay);
                }
                let mut file = dir.join(path.trim_start_matches("cut/"));
                file.extend(path.ends_with('/').then_some("index.html"));
                let (status, body) = match fs::read(file) {
                    _ if path.starts_with("down/") => (503, Vec::new()),
                    Ok(body) => (200, body),
                    Err(_) => (404, Vec::new()),
                };
                let head = format!(
                    "HTTP/1.0 {status} -\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                );
                let sent = body.len() / if path.starts_with("cut/") { 2 } else { 1 };
                let _ = stream.write_all(&[head.as_bytes(), &body[..sent]].concat());
            }
        });
        Self { address, downloads }
    }

    /// The paths that were asked for since the last call.
    pub fn downloads(&self) -> Vec<String> {
        std::mem::take(&mut self.downloads.lock().unwrap())
    }
}

fn checksum(lab: &Lab, file: &str) -> String {
    stdout_of(Command::new("sha256sum").arg(lab.path(file)))[..64].to_owned()
}

/// Packs the source into `file`, with a top directory that names its version, and gives the
/// checksum.
pub fn release(lab: &Lab, version: &str, file: &str) -> String {
    lab.write(file, "");
    let rename = format!("--transform=s/^source/hello-{version}/");
    let mut tar = Command::new("tar");
    stdout_of((tar.args(["-czf", file, &rename, "source"])).current_dir(lab.root()));
    checksum(lab, file)
}

/// Replaces the recipe's `version()` lines.
pub fn declare(lab: &Lab, versions: &[(&str, &str)]) {
    let text = lab.read(lab.recipe());
    let (before, _) = text.split_once("    version(").unwrap();
    let (_, after) = text.split_once("\n    depends_on(").unwrap();
    let line =
        |(version, sum): &(&str, &str)| format!("    version('{version}', sha256='{sum}')\n");
    let lines: String = versions.iter().map(line).collect();
    lab.write(
        lab.recipe(),
        &format!("{before}{lines}\n    depends_on({after}"),
    );
}

#[track_caller]
fn cell(lab: &Lab, args: &[&str], code: i32) -> Value {
    let ended = lab.exec(&[&["verify", "--json"], args].concat());
    ended.exits(code).json()["results"][0].clone()
}

#[track_caller]
fn fails(lab: &Lab, args: &[&str], category: &str, cause: &str) {
    let cell = cell(lab, args, 2);
    let is_cause = cell["cause"].as_str().unwrap().contains(cause);
    assert!(cell["category"] == category && is_cause, "{cell:#}");
}

#[test]
fn another_versions_checksum_fails_with_no_network_and_an_untried_url_is_said() {
    const UNTRIED: &str = "the URL of hello@1.0 was not tried, since there is no network";
    const COPIED: &str = "hello@1.1 has the checksum of version 1.0";
    let mut lab = Lab::real();
    let silent = checksum(&lab, "hello-1.0.tar.gz");
    declare(&lab, &[("1.1", &silent), ("1.0", &silent)]);
    let ended = lab.exec(&["verify", "hello@1.1", "hello@1.0"]).exits(2);
    let ended = ended.says(COPIED).says("1 passed, 1 failed");
    assert!(ended.stdout.contains(UNTRIED), "{}", ended.stdout);

    let run = lab.run().verified().json();
    let warnings = run["attempts"][0]["toolchains"][0]["warnings"].to_string();
    assert!(warnings.contains(UNTRIED), "{run:#}");
    lab.exec(&["status"]).says(UNTRIED);
    let proven = lab.exec(&["prove", "hello@1.0"]).exits(0);
    assert!(proven.stdout.contains(UNTRIED), "{}", proven.stdout);
    lab.set("goal.spec", "hello@1.1");
    lab.run().fails("build", "checksum", COPIED);
    lab.exec(&["prove", "hello@1.1"])
        .exits(1)
        .says("it is the proof of hello@1.0");
    lab.exec(&["prove", "hello@1.1", "--force"])
        .exits(2)
        .says(COPIED);

    // Only the record is left to tell of the line that was replaced.
    fs::remove_dir_all(lab.volume_dir("downloads").join("names")).unwrap();
    declare(&lab, &[("1.1", &silent)]);
    fails(&lab, &["hello"], "checksum", "is on record as https://");

    let [old, new] = [("2.0", "old"), ("2.1", "new")].map(|(version, file)| {
        let checksum = release(&lab, version, file);
        lab.add_to_cache(&lab.path(file));
        checksum
    });
    declare(&lab, &[("2.1", &old), ("2.0", &new)]);
    fails(&lab, &["hello"], "checksum", "its archive says hello-2.0");
    declare(&lab, &[("2.2", &new)]);
    fails(&lab, &["hello"], "checksum", "its archive says hello-2.1");
}

#[test]
fn a_url_is_tried_once_and_fails_if_it_is_wrong_but_not_if_it_is_down_or_long_dead() {
    let mut lab = Lab::real();
    let server = Server::of(lab.path("www"), Duration::ZERO);
    let address = &server.address;
    let sum = release(&lab, "1.0", "www/good/hello-1.0.tar.gz");
    release(&lab, "1.1", "www/other/hello-1.0.tar.gz");
    let patch = "--- /dev/null\n+++ b/NEWS\n@@ -0,0 +1 @@\n+news\n";
    lab.write("www/good/news.patch", patch);
    lab.write("www/good/data.txt", "data");
    let [patch, data] = ["news.patch", "data.txt"].map(|name| {
        lab.add_to_cache(&lab.path("www/good").join(name));
        checksum(&lab, &format!("www/good/{name}"))
    });
    lab.add_to_cache(&lab.path("www/good/hello-1.0.tar.gz"));
    declare(&lab, &[("1.0", &sum)]);
    let more = format!(
        "    patch('{address}/good/news.patch', sha256='{patch}')\n    \
         resource(name='data', url='{address}/good/data.txt', sha256='{data}', expand=False)\n    \
         depends_on("
    );
    lab.edit_recipe("    depends_on(", &more);
    lab.set("runner.network", "host");
    let warnings = |lab: &Lab| cell(lab, &["hello"], 0)["warnings"].to_string();
    assert!(warnings(&lab).contains("not tried, since SPACK_AGENT_OFFLINE is set"));
    assert_eq!(server.downloads(), ["good/data.txt", "good/news.patch"]);

    // A mirror excuses a dead URL only until another is known to work.
    let mirror = format!("mirrors:: {{site: '{address}/mirror'}}");
    lab.write("site/mirrors.yaml", &mirror);
    let mirrored = format!(
        "www/mirror/_source-cache/archive/{}/{sum}.tar.gz",
        &sum[..2]
    );
    lab.write(&mirrored, "");
    fs::copy(lab.path("www/good/hello-1.0.tar.gz"), lab.path(mirrored)).unwrap();
    lab.set("runner.spack_config", "site");
    lab.edit_recipe("https://example.invalid", &format!("{address}/gone"));
    podman(&["volume", "rm", &lab.volume("downloads")]);
    assert!(warnings(&lab).contains("only the mirror site has the file"));
    lab.edit_recipe("/gone/", "/good/");
    let offline = cell(&lab, &["hello", "--network=none"], 0);
    assert!(offline["warnings"].to_string().contains("was not tried"));
    server.downloads();
    for expected in [json!(["good/hello-1.0.tar.gz"]), json!([])] {
        let report = lab.exec(&["verify", "--json", "hello"]).exits(0).json();
        let mut downloads = server.downloads();
        // Each concretization asks the mirror for the compiler wrapper.
        downloads.retain(|path| !path.starts_with("mirror/") || path.contains(&sum));
        assert_eq!(json!(downloads), expected);
        for key in ["built", "warnings"] {
            assert_eq!(column(&report, key), json!([[]]));
        }
    }

    for (file, dir, category, cause) in [
        ("hello", "gone", "fetch", "of hello@1.0 leads nowhere"),
        ("hello", "other", "checksum", "the recipe expects"),
        ("data", "gone", "fetch", "of a resource of hello@1.0"),
        ("news", "gone", "fetch", "of a patch of hello@1.0"),
    ] {
        let (right, wrong) = (format!("/good/{file}"), format!("/{dir}/{file}"));
        lab.edit_recipe(&right, &wrong);
        fails(&lab, &["hello"], category, cause);
        lab.edit_recipe(&wrong, &right);
    }
    lab.edit_recipe("/good/hello", "/down/hello");
    assert!(warnings(&lab).contains("cannot be reached (HTTP 503)"));

    // This spelling of the server's address is not tried, so only the build fetches the archive.
    let other = release(&lab, "2.0", "www/good/hello-3.0.tar.gz");
    declare(&lab, &[("3.0", &other)]);
    let unspecified = address.replace("127.0.0.1", "0.0.0.0");
    lab.edit_recipe(&format!("{address}/down"), &format!("{unspecified}/good"));
    fails(&lab, &["hello"], "checksum", "its archive says hello-2.0");

    let (old, new) = ("a".repeat(40), "b".repeat(40));
    lab.write("www/git/info/refs", &format!("{new}\trefs/tags/v2\n"));
    lab.write("www/git/HEAD", &format!("{new}\n"));
    let line = |it| format!("version('{it}', git='{address}/git', tag='v{it}', commit='{old}')");
    let lines = format!("{}\n    {}\n    version(", line(2), line(1));
    lab.edit_recipe("version(", &lines);
    fails(&lab, &["hello@2"], "checksum", &format!("gives {new}"));
    lab.edit_recipe("/git', tag='v2'", "/git'");
    fails(
        &lab,
        &["hello@2"],
        "checksum",
        "has the commit of version 1",
    );
    lab.edit_recipe(
        &format!("/git', commit='{old}'"),
        &format!("/gti', commit='{new}'"),
    );
    fails(&lab, &["hello@2"], "fetch", "leads nowhere");
}
