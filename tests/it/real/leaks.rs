//! What is passed on of a real build's secrets, and what a stranger's recipe can leave behind.

use crate::lab::{Lab, contents};
use crate::leaks::SECRET;
use crate::pull_requests::Contributor;
use crate::stand_in::model::{Reply, ScriptedModel};

const BUILD: &str = "        make(f\"FLAGS={flags}\")\n";

/// Has the recipe run a shell command before it builds.
fn before_the_build(command: &str) -> String {
    format!("        Executable(\"sh\")(\"-c\", {command:?})\n{BUILD}")
}

/// Gives the lab a stand-in for a site's proxy, which takes a password and refuses every request.
fn behind_a_proxy(mut lab: Lab) -> (Lab, ScriptedModel) {
    let proxy = ScriptedModel::start(vec![Reply::status(403)]);
    let address = proxy.url().replace("//", "//me:Zq7x-proxy@");
    for name in ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"] {
        lab.env.insert(name.into(), address.replace("/v1", ""));
    }
    lab.set("runner.network", "host");
    (lab, proxy)
}

#[test]
fn a_password_that_a_build_prints_is_in_no_log_report_or_proof_that_is_passed_on() {
    let (lab, _proxy) = behind_a_proxy(Lab::real());
    lab.write(
        "source/says",
        "echo error: at $https_proxy, with Zq7x-proxy; ls -A; test -z $https_proxy\n",
    );
    lab.write("source/.env", "private\n");
    lab.edit_recipe(BUILD, &before_the_build("sh says"));
    let old = lab.read(lab.recipe());
    let (archive, checksum) = lab.pack();
    lab.add_to_cache(&archive);
    lab.edit_recipe(&old.split_once("sha256=\"").unwrap().1[..64], &checksum);

    let line = "verify hello --verbose --logs=out --junit=out/junit.xml \
                --markdown=out/report.md --html=out/report.html";
    let verified = lab.exec(&line.split(' ').collect::<Vec<_>>()).exits(2);
    let line = "prove hello@1.0 --source=source --out=out/proof.json";
    lab.exec(&line.split(' ').collect::<Vec<_>>()).exits(0);

    assert!(!(verified.stdout + &verified.stderr).contains(SECRET));
    for (path, bytes) in contents(&lab.path("out")) {
        assert!(
            !String::from_utf8_lossy(&bytes).contains(SECRET),
            "{path:?}"
        );
    }
    for name in [
        "01-hello-gcc/build.log",
        "junit.xml",
        "report.html",
        "proof.log",
    ] {
        let text = lab.read(format!("out/{name}"));
        assert!(text.contains("with [redacted]"), "{name}: {text}");
    }
    let listing = lab.read("out/proof.log");
    assert!(listing.contains("says") && !listing.contains(".env"));
}

#[test]
fn a_strangers_recipe_changes_no_volume_and_reads_no_credential_of_the_site() {
    let (lab, proxy) = behind_a_proxy(Lab::cold());
    let mirror = "mirrors:\n  own:\n    url: file:///absent\n    access_token: \"Zq7x-mirror\"\n";
    lab.write("site/mirrors.yaml", mirror);
    let site = lab.path("site").display().to_string();
    let user = Contributor::of(lab);
    let recipe = user.lab.read(user.lab.recipe());
    let command = "cat $SPACK_AGENT_SITE/*; env; curl https://own.invalid; \
                   touch /var/cache/spack/left /opt/spack-store/left";
    user.receive(
        "spack_repo/lab/packages/hello/package.py",
        &recipe.replace(BUILD, &before_the_build(command)),
    );
    let downloads = || contents(&user.lab.volume_dir("downloads"));
    let before = downloads();

    let verify = ["verify", "--json", "--pr=1", "--spack-config", &site];
    let report = user.lab.exec(&verify).exits(0).json();
    let cell = &report["results"][0];
    let log = user.lab.read(cell["log"].as_str().unwrap());
    assert!(
        log.contains("hides this file") && !log.contains(SECRET),
        "{log}"
    );
    let requests = proxy.requests();
    let tunnel = requests.iter().find(|it| it.path == "own.invalid:443");
    assert!(tunnel.unwrap().headers.contains_key("proxy-authorization"));
    assert!(downloads() == before);
    let run = user.lab.path(report["logs"].as_str().unwrap());
    assert!(contents(&run).keys().all(|path| !path.ends_with("left")));
    user.has_no_store();
}

#[test]
fn an_agent_is_told_of_a_real_stage_and_reads_it_without_the_password_in_its_environment() {
    let (mut lab, _proxy) = behind_a_proxy(Lab::real());
    lab.flags("-mfrob");
    lab.agent(
        r#"stage=$(grep -oP 'stage that failed.*read-only: `\K[^`]+' <<<"$prompt")
        cat "$stage"/{spack-src/hello.c,spack-build-env.txt} >"$SPACK_AGENT_STATE/seen"
        grep -r Zq7x "$stage" /opt/spack-store >>"$SPACK_AGENT_STATE/seen"
        exit 1"#,
    );
    lab.run().exits(1);
    let (seen, prompt) = (
        lab.read(".spack-agent/work/02/plan/agent/seen"),
        lab.prompt(2),
    );
    assert!(seen.contains("hello, world") && seen.contains("https_proxy=http://[redacted]@"));
    assert!(!seen.contains(SECRET) && !prompt.contains(SECRET));
    for told in [
        "> class Hello(MakefilePackage):",
        "> [build] /usr/bin/make FLAGS=-mfrob",
        "## The command that failed",
        ", the compiler for c: an external, the image's, in /usr",
        "> SPACK_CC=/usr/bin/gcc",
    ] {
        assert!(prompt.contains(told), "no {told:?} in:\n{prompt}");
    }
}

#[test]
fn an_agent_is_told_of_a_local_source_and_its_probes_but_of_no_ignored_file() {
    let mut lab = Lab::real();
    lab.set("goal.build_local_source", true);
    lab.agent("exit 1");
    lab.write("source/.gitignore", "site.mk\n");
    lab.write("source/site.mk", "PRIVATE = -mfrob\n");
    lab.write("source/rules.mk", "PUBLIC = -mfrob\n");
    lab.write("source/good/config.log", "");
    lab.write("source/inner/config.log", "");
    let configure = "echo outer >config.log; echo 'configure: exit 0' >good/config.log; \
                     printf 'configure:1: checking for frob\\nno frob.h\\nconfigure:1: $? = 1\\n' \
                     >inner/config.log; echo 'configure: error: cannot use -mfrob'; exit 1";
    lab.write("source/probe", configure);
    lab.edit_recipe(BUILD, &before_the_build("sh probe"));
    lab.run().exits(1);
    let prompt = lab.prompt(2);
    for told in ["> no frob.h", "> rules.mk:1: PUBLIC = -mfrob"] {
        assert!(prompt.contains(told), "no {told:?} in:\n{prompt}");
    }
    assert!(!prompt.contains("PRIVATE") && !prompt.contains("spack-src"));
}
