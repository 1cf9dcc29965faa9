//! `spack-agent` with the replayed Spack on the host backend, which needs no container.

use super::servers;
use super::transcript::Transcript;
use crate::lab::{GOOD_VERDICT, Lab};
use crate::pull_requests::Contributor;

fn on_host(case: &str) -> (Lab, Transcript) {
    let mut lab = Lab::replayed_on_host(case);
    let log = Transcript::of(&mut lab);
    (lab, log)
}

/// Masks what `doctor` says of the machine and of its Podman.
pub fn mask_diagnosis_of_the_machine(log: &mut Transcript) {
    log.mask(r"(works here), and so does \w+", "$1");
    let topics = "podman|user|runtime|storage|disk|base image|containers|limits|network|gpu";
    log.mask(&format!(r"(?m)^. ({topics})  .*\n( {{3,}}.*\n)*"), "");
    log.mask(
        &format!(r#" *\{{[^{{}}]*"topic": "({topics})"[^{{}}]*\}},\n"#),
        "",
    );
}

#[test]
fn a_recipe_that_builds() {
    let (lab, mut log) = on_host("pass");
    log.agent_both(&lab, &["status", "result", "run --resume"]);
    log.agent_both(&lab, &["run", "status", "run --resume", "result", "shell"]);
    log.file(&lab, ".spack-agent/step_01_result.json");
    lab.edit_recipe("Greets", "Hails");
    log.agent_both(&lab, &["status"]);
    log.agent(&lab, "reset");
    log.agent(&lab, "run --quiet");
    log.agent(&lab, "reset --json");
    log.check("run-passes");
}

#[test]
fn a_recipe_that_fails() {
    let (mut lab, mut log) = on_host("link");
    log.agent_both(&lab, &["run", "status"]);
    log.file(&lab, ".spack-agent/step_01_result.json");
    lab.write("good.log", "=== VERDICT ===\nexit_code=0\ngoal_met=yes\n");
    log.agent_both(&lab, &["result", "result good.log", "result absent.log"]);
    lab.flags("out-of-memory");
    // With more, it would first try again with one job.
    lab.set("runner.cpus", 1);
    log.agent_both(&lab, &["run"]);
    lab.unset("runner.cpus");
    lab.flags("compile-gcc");
    lab.agent("echo \"# try $STEP\" >>package.py");
    log.agent(&lab, "run --quiet");
    log.agent(&lab, "status --json");
    log.check("run-fails");
}

#[test]
fn a_repair_and_its_pull_request() {
    let (mut lab, mut log) = on_host("compile-gcc");
    lab.set("goal.expect_files", vec!["bin/hello"]);
    lab.set("goal.expect_commands", vec!["hello | grep world"]);
    lab.agent(&format!(
        "case $STEP in
         2) sed -i 's/, sha256=\"[^\"]*\"//' package.py ;;
         3) echo pass >flags.txt; script {} ;;
         esac",
        shlex::try_quote(GOOD_VERDICT).unwrap()
    ));
    let user = Contributor::of(lab);
    let lab = &user.lab;
    log.agent_both(lab, &["pr open --dry-run"]);
    log.agent(lab, "run --quiet");
    log.agent_both(lab, &["status", "pr open --dry-run"]);
    log.agent(lab, "pr open");
    log.agent_both(lab, &["pr open --yes"]);
    servers::dashboard(&mut log, |args| lab.command(args));
    log.check("repair");
}

#[test]
fn a_verification() {
    let (lab, mut log) = on_host("pass");
    log.agent_both(&lab, &["verify hello", "verify helo", "verify 'hello@'"]);
    log.agent_both(&lab, &["verify", "prove hello"]);
    lab.flags("header");
    log.agent_both(&lab, &["verify hello@1.0"]);
    log.check("verify-host");
}

#[test]
fn configuration() {
    let (mut lab, mut log) = on_host("pass");
    mask_diagnosis_of_the_machine(&mut log);
    log.agent_both(&lab, &["config", "config --dag", "doctor"]);
    let init = "init hello@1.0 --source=source --packages=packages --config=new.toml";
    log.agent(&lab, init);
    log.file(&lab, "new.toml");
    log.agent_both(&lab, &[init, &format!("{init} --force --agent=rules")]);
    log.agent_both(
        &lab,
        &["config --config=new.toml", "run --config=absent.toml"],
    );
    let head = "[workspace]\nsource_repository = 'source'\nwritable_repository = 'packages'\n";
    for mistake in [
        "[goal\n",
        "[goal]\nspek = 'hello'\n",
        "[goal]\nspec = 7\n",
        "recipe_path = '../../zlib/package.py'\n[goal]\nspec = 'hello'\n",
        "[goal]\nspec = 'hello'\n[runner]\ntoolchain = 'clnag'\n",
        "[goal]\nspec = 'hello'\n[runner]\nmemory = 'lots'\n",
        "[goal]\nspec = 'hello'\n[runner]\nmax_iterations = -1\n",
        "[goal]\nspec = 'hello'\n[agent]\nkind = 'command'\n",
        "",
    ] {
        lab.write("wrong.toml", &format!("{head}{mistake}"));
        log.agent_both(&lab, &["config --config=wrong.toml"]);
    }
    lab.set("agent.kind", "builtin");
    log.agent_both(&lab, &["doctor"]);
    log.check("configuration");
}

#[test]
fn explanations() {
    let (lab, mut log) = on_host("pass");
    lab.write("quiet.log", "nothing to see\n");
    let logs = "spack/failure-logs/header/install.log spack/failure-logs/header/stage.log";
    let [plain, whole] = ["", "--excerpt "].map(|option| format!("explain {option}{logs}"));
    log.agent_both(
        &lab,
        &[&plain, &whole, "explain quiet.log", "explain absent.log"],
    );
    log.check("explain");
}

#[test]
fn the_cache() {
    let (lab, mut log) = on_host("pass");
    // A size depends on the length of the lab's path, and a column's width on the sizes.
    log.mask(r"[\d.]+ (B|[KM]iB)\b *", "[SIZE] ");
    lab.write("abc.tar.gz", "abc");
    log.agent_both(
        &lab,
        &["cache list", "cache add abc.tar.gz", "cache add absent"],
    );
    lab.exec(&["verify", "hello"]).exits(0);
    log.agent_both(&lab, &["cache list", "cache export sources.tar"]);
    log.agent(&lab, "cache prune");
    log.agent(&lab, "cache prune --json --stores --downloads");
    log.agent_both(
        &lab,
        &["cache import sources.tar", "cache import abc.tar.gz"],
    );
    log.check("cache");
}

#[test]
fn mcp() {
    let (lab, mut log) = on_host("pass");
    let calls = serde_json::json!([
        ["verify", {"specs": ["hello@1.0"]}],
        ["verify", {"specs": ["--junit=x"]}],
        ["explain", {"logs": ["spack/failure-logs/link/stage.log"]}],
        ["explain", {"logs": ["absent.log"]}],
        ["status", {}],
        ["prove", {"spec": "hello"}],
        ["bash", {}],
    ]);
    servers::mcp(&mut log, lab.command(&["mcp"]), &calls);
    log.check("mcp-spack-agent");
}
