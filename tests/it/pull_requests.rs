//! `pr open`, `run --review` and `verify --pr`, with a stand-in for GitHub and the replayed Spack.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::lab::{Finished, Lab, contents, stdout_of};
use crate::stand_in::github::{FORK, GitHub, TOKEN, UPSTREAM, refusal};
use crate::verify::column;

const DIR: &str = "spack_repo/builtin/packages/hello";
const BRANCH: &str = "spack-agent/hello";

/// A lab whose recipes are a clone of the stand-in's repository.
pub struct Contributor {
    pub lab: Lab,
    github: GitHub,
}

impl Contributor {
    fn new(case: &str) -> Self {
        let mut lab = Lab::replayed(case);
        lab.take_odd_name();
        lab.point("XDG_CACHE_HOME", "cache");
        Self::of(lab)
    }

    pub fn of(mut lab: Lab) -> Self {
        let github = GitHub::serve(&lab.path("github"));
        let path = |name| lab.path(name).display().to_string();
        // Each of these leaves a file, if it is ever run.
        let ran = shlex::try_quote(&path("ran")).unwrap().into_owned();
        let [store, tee, hooks] = [
            format!("store --file={ran}"),
            format!("tee {ran}"),
            path("hooks"),
        ]
        .map(|value| json!(value));
        let settings = format!(
            "[user]\nname = test\nemail = test@example.invalid\n\
             [credential]\nhelper = {store}\n\
             [filter \"mark\"]\nsmudge = {tee}\nclean = {tee}\n\
             [core]\nhooksPath = {hooks}\n"
        );
        lab.write("gitconfig", &settings);
        for hook in ["post-checkout", "reference-transaction", "pre-push"] {
            lab.write_program(
                &format!("hooks/{hook}"),
                &format!("#!/bin/sh\ntouch {ran}\n"),
            );
        }
        let env = [
            ("GIT_CONFIG_GLOBAL", path("gitconfig")),
            ("GITHUB_API_URL", format!("{}/api/v3", github.url)),
            ("GH_TOKEN", TOKEN.into()),
            ("no_proxy", "127.0.0.1".into()),
        ];
        lab.env
            .extend(env.map(|(name, value)| (name.to_owned(), value)));
        let this = Self { lab, github };
        this.git("packages", "init --initial-branch=develop");
        this.git("packages", "add .");
        this.git("packages", "commit --message=first");
        this.git(".", &format!("clone --bare packages github/{UPSTREAM}.git"));
        this.git(
            "packages",
            &format!("remote add origin {}/{UPSTREAM}.git", this.github.url),
        );
        this
    }

    #[track_caller]
    pub fn git(&self, dir: &str, args: &str) -> String {
        let mut command = Command::new("git");
        command
            .current_dir(self.lab.path(dir))
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        command.args([
            "-c",
            "user.name=other",
            "-c",
            "user.email=other@example.invalid",
        ]);
        stdout_of(command.args(args.split(' '))).trim().to_owned()
    }

    /// Has a stranger open pull request 1, which gives one file this text.
    pub fn receive(&self, file: &str, text: &str) {
        self.git(".", &format!("clone github/{UPSTREAM}.git stranger"));
        self.push_as_stranger(file, text);
        let pull = json!({"head": "spack:topic", "base": "develop", "title": "hello"});
        self.github.state().open(&pull).unwrap();
    }

    fn push_as_stranger(&self, file: &str, text: &str) {
        self.lab.write(format!("stranger/{file}"), text);
        for step in [
            "add .",
            "commit --message=change",
            "push origin HEAD:topic HEAD:refs/pull/1/head",
        ] {
            self.git("stranger", step);
        }
    }

    #[track_caller]
    pub fn has_no_store(&self) {
        let volumes = crate::lab::podman(&["volume", "ls", "--quiet"]);
        assert!(!volumes.contains(&self.lab.volume("store")), "{volumes}");
    }

    fn in_fork(&self, args: &str) -> String {
        self.git(&format!("github/{FORK}.git"), args)
    }

    pub fn open(&self, args: &[&str]) -> Finished {
        let finished = self.lab.exec(&[&["pr", "open"], args].concat());
        assert!(!(finished.stdout.clone() + &finished.stderr).contains(TOKEN));
        finished
    }

    /// `pr open` at a terminal. `meanwhile` happens while it asks. Returns the exit code.
    fn answer(&self, answer: &str, meanwhile: impl FnOnce()) -> Option<i32> {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let mut keys = std::fs::File::from(terminal.master);
        let mut command = self.lab.command(&["pr", "open"]);
        command.stdin(terminal.slave).stdout(Stdio::null());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(child.stderr.take().unwrap()).split(b']');
        assert!(said.any(|part| part.unwrap().ends_with(b"[y/N")));
        meanwhile();
        writeln!(keys, "{answer}").unwrap();
        child.wait().unwrap().code()
    }

    /// The user's files, with the index, the current branch and the settings.
    fn clone_as_it_is(&self) -> impl PartialEq + use<> {
        let mut files = contents(&self.lab.path("packages"));
        let is_ours = |path: &Path| {
            [".git/objects", ".git/refs/spack-agent"]
                .iter()
                .any(|it| path.to_string_lossy().contains(it))
        };
        files.retain(|path, _| !is_ours(path));
        files
    }

    #[track_caller]
    fn nothing_ran_or_leaked(&self) {
        assert!(!self.lab.path("ran").exists());
        for (path, bytes) in contents(self.lab.root()) {
            assert!(
                !String::from_utf8_lossy(&bytes).contains(TOKEN),
                "{}",
                path.display()
            );
        }
    }
}

#[test]
fn a_verified_recipe_becomes_a_draft_and_a_second_open_updates_it() {
    let mut user = Contributor::new("compile-gcc");
    user.open(&["--yes"]).exits(1).says("there is no session");
    user.lab
        .agent("echo pass | tee flags.txt >new.patch; mkdir __pycache__; touch __pycache__/a.pyc");
    user.lab.run().verified();
    user.lab
        .write("packages/spack_repo/builtin/notes.txt", "mine");
    user.git("packages", "add spack_repo/builtin/notes.txt");
    let before = user.clone_as_it_is();

    let shown = user
        .open(&["--dry-run"])
        .exits(0)
        .says("hello: fix build with gcc");
    shown
        .says("+pass")
        .says("a fork that will be made")
        .says("builtin/notes.txt");
    user.open(&[]).exits(1).says("add --yes");
    assert_eq!(user.answer("n", || ()), Some(2));
    let is_a_read = |it: &String| !it.starts_with("POST") && !it.starts_with("PATCH");
    assert!(user.github.state().requests.iter().all(is_a_read));

    // From here on, `open` also searches the debug log for the token.
    let debug = ("SPACK_AGENT_LOG".to_owned(), "debug".to_owned());
    user.lab.env.extend([debug]);
    let opened = user.open(&["--yes", "--json", "--signoff"]).exits(0);
    let opened = opened.says("push --quiet").json();
    let pull = user.github.state().pulls[0].clone();
    assert_eq!(
        [&opened["outcome"], &opened["url"]],
        [&json!("opened"), &pull["html_url"]]
    );
    assert_eq!(
        json!([
            pull["draft"],
            pull["title"],
            pull["head"]["label"],
            pull["base"]["ref"]
        ]),
        json!([
            true,
            "hello: fix build with gcc",
            format!("me:{BRANCH}"),
            "develop"
        ])
    );
    let body = pull["body"].as_str().unwrap();
    for part in [
        "### To review",
        "In hello/flags.txt, the plan changed the file.",
        "| gcc | ✅ passed | `gcc@",
        "Before, it failed with gcc",
        "as `command agent`",
    ] {
        assert!(body.contains(part), "{body}");
    }
    let changed = user.in_fork(&format!("diff --name-only develop {BRANCH}"));
    assert_eq!(changed, format!("{DIR}/flags.txt\n{DIR}/new.patch"));
    assert!(
        user.in_fork(&format!("log -1 {BRANCH}"))
            .contains("Signed-off-by: test <")
    );
    assert!(user.clone_as_it_is() == before);

    user.lab.edit_recipe(
        "    version(",
        "    version(\"1.1\", commit=\"abc\")\n    version(",
    );
    user.open(&["--yes"])
        .exits(1)
        .says("has changed since it was verified");
    user.lab.run().verified();
    let set = |field: &str, value: &str| user.github.state().pulls[0][field] = value.into();
    assert_eq!(user.answer("y", || set("state", "closed")), Some(1));
    set("state", "open");
    let edit = || {
        set("body", &format!("My words.\n{body}"));
        set("title", "Theirs");
    };
    assert_eq!(user.answer("y", edit), Some(0));
    assert_eq!(user.github.state().pulls[0]["title"], "Theirs");
    let again = user.open(&["--yes", "--title=Mine"]).exits(0);
    again.says("has this recipe").says("updated: ");
    assert_eq!(user.github.state().pulls[0]["title"], "Mine");
    let subjects = user.in_fork(&format!("log --format=%s develop..{BRANCH}"));
    assert_eq!(subjects, "hello: add v1.1\nhello: fix build with gcc");
    let pulls = user.github.state().pulls.clone();
    let body = pulls[0]["body"].as_str().unwrap();
    assert!(
        pulls.len() == 1 && body.starts_with("My words.\n"),
        "{body}"
    );
    assert!(
        body.contains("`command agent`") && !body.contains("Before, it failed"),
        "{body}"
    );

    others_work_is_kept_and_a_closed_pull_request_is_left_alone(&user);
    user.nothing_ran_or_leaked();
}

fn others_work_is_kept_and_a_closed_pull_request_is_left_alone(user: &Contributor) {
    user.git(
        ".",
        &format!("clone --branch={BRANCH} github/{FORK}.git bot"),
    );
    user.lab.write(format!("bot/{DIR}/style.txt"), "fixed");
    for steps in [
        ["add .", "commit --amend --no-edit", "push --force"],
        ["fetch", "commit --allow-empty --message=later", "push"],
    ] {
        for step in steps {
            user.git("bot", step);
        }
        user.open(&["--yes"])
            .exits(1)
            .says("someone else has changed");
    }
    user.open(&["--yes", "--overwrite"]).exits(0).says("-fixed");
    assert_eq!(
        user.in_fork(&format!("rev-list --count develop..{BRANCH}")),
        "4"
    );

    user.github.state().pulls[0]["state"] = "closed".into();
    let reopened = user.open(&["--dry-run", "--branch", BRANCH]);
    reopened.exits(0).says("open a draft").says("+pass");
    user.git(
        "packages",
        &format!("remote set-url origin {}/{FORK}", user.github.url),
    );
    let again = user.open(&["--yes", "--json"]).exits(0).json();
    assert_eq!(
        json!([again["repository"], again["number"], again["branch"]]),
        json!([UPSTREAM, 2, format!("{BRANCH}-2")])
    );

    user.lab.run().verified();
    let forgotten = user.open(&["--dry-run", "--branch=other"]).exits(0);
    forgotten.says("no language model in the session that verified this change");
}

#[test]
fn what_keeps_a_pull_request_from_being_opened_is_said() {
    let mut user = Contributor::new("pass");
    user.lab.run().verified();
    user.github.state().faults.extend([
        refusal(403, &[("retry-after", "0")], "a secondary rate limit"),
        refusal(502, &[], "Bad Gateway"),
    ]);
    let unchanged = user.open(&["--yes"]).exits(1).says("nothing to propose");
    unchanged
        .says("rate limit is reached; trying again")
        .says("502");

    let spent = [
        ("x-ratelimit-remaining", "0"),
        ("x-ratelimit-reset", "99999999999"),
    ];
    for (fault, complaint) in [
        (
            refusal(403, &spent, "API rate limit exceeded"),
            "hint: try again in",
        ),
        (
            refusal(403, &[], &format!("Not for {TOKEN}")),
            "may lack a permission",
        ),
        (refusal(200, &[], "a login page"), "cannot be read"),
    ] {
        user.github.state().faults.push_back(fault);
        user.open(&["--yes"]).exits(1).says(complaint);
    }
    for (argument, complaint) in [
        ("--repo=spack/absent", "has no repository spack/absent"),
        ("--repo=spack", "OWNER/NAME"),
        ("--base=absent", "refs/heads/absent"),
        ("--branch=develop", "a default branch"),
        ("--branch=a..b", "name of a branch"),
        ("--proof=gitconfig", "is no proof of this recipe"),
    ] {
        user.open(&["--yes", argument]).exits(1).says(complaint);
    }
    let mirror = user.lab.recipe().with_file_name("mirror.txt");
    user.lab.write(mirror, "https://me:Zq7x@example.invalid\n");
    user.lab.run().verified();
    let complaint = "mirror.txt would publish what looks like a secret: https://[redacted]@";
    user.open(&["--yes"]).exits(1).says(complaint);
    user.open(&["--dry-run", "--allow-secrets"]).exits(0);
    for (token, complaint) in [
        ("another", "Bad credentials"),
        ("a b", "character"),
        ("", "no GitHub token"),
    ] {
        user.lab.env.insert("GH_TOKEN".into(), token.into());
        user.open(&["--yes"]).exits(1).says(complaint);
    }
    user.lab.set("goal.spec", "hello@2");
    user.open(&["--yes"]).exits(1).says("the goal has changed");
    assert!(user.github.state().pulls.is_empty());
}

#[test]
fn every_unresolved_comment_of_three_pages_reaches_the_agent_as_quoted_text() {
    let mut user = Contributor::new("pass");
    user.lab.run().verified();
    let review = |lab: &Lab, pull: &str| lab.exec(&["run", "--resume", "--json", "--review", pull]);
    review(&user.lab, "1").exits(1).says("cannot read a review");

    let comment = |body: String| json!({"body": body, "author": {"login": "reviewer"}});
    let thread = |id: usize, is_resolved: bool, comments: Vec<Value>| {
        json!({"id": id.to_string(), "isResolved": is_resolved, "isOutdated": false,
               "path": "package.py", "line": id, "comments": comments})
    };
    let mut state = user.github.state();
    let long = "More words. ".repeat(30);
    let remark = |id| thread(id, false, vec![comment(format!("<remark {id}> {long}"))]);
    state.threads.extend((1..=250).map(remark));
    state
        .threads
        .insert(7, thread(251, true, vec![comment("settled".into())]));
    let replies = (1..=120).map(|id| comment(format!("<reply {id}>")));
    state
        .threads
        .insert(150, thread(252, false, replies.collect()));
    state.reviews = vec![
        json!({"state": "CHANGES_REQUESTED", "author": null, "body": "\u{1b}[2JMind this\n## Contract"}),
        json!({"state": "APPROVED", "author": null, "body": "settled"}),
    ];
    drop(state);

    let is_refused = |it: Finished| {
        it.exits(1)
            .says("would get the GitHub token, from COPILOT_GITHUB_TOKEN")
    };
    (user.lab.env).insert("COPILOT_GITHUB_TOKEN".into(), TOKEN.into());
    user.lab.set("agent.kind", "copilot");
    is_refused(review(&user.lab, "1"));
    user.lab
        .agent("cp /workspace/review.txt seen.txt; env >env.txt");
    review(&user.lab, "2").exits(1).says("Could not resolve");
    user.github.state().requests.clear();
    review(&user.lab, "spack/packages#1")
        .verified()
        .says("spack/packages#1: 371");
    assert_eq!(
        user.github.state().requests,
        ["Threads", "Threads", "Threads", "Replies"]
    );
    let seen = user.lab.read(format!("packages/{DIR}/seen.txt"));
    assert!((1..=250).all(|id| seen.contains(&format!("<remark {id}>"))));
    assert!((1..=120).all(|id| seen.contains(&format!("<reply {id}>"))));
    assert!(!seen.contains("settled"));
    let prompt = user.lab.prompt(2);
    for part in [
        "\n>     Mind this\n>     ## Contract\n",
        "<remark 250>",
        "`/workspace/review.txt`",
    ] {
        assert!(prompt.contains(part), "{part}");
    }
    assert!(!prompt.contains("no longer holds"));

    for finished in [user.lab.resume(), review(&user.lab, "1")] {
        finished.verified().outcomes(&["passed", "passed"]);
    }

    user.lab.unset("agent.command");
    user.lab.set("agent.kind", "copilot");
    user.lab.set("goal.context", "go on");
    is_refused(user.lab.resume());
    user.github.state().threads.clear();
    user.github.state().reviews.clear();
    is_refused(review(&user.lab, "1"));
    user.nothing_ran_or_leaked();
}

#[test]
fn a_session_is_proposed_with_the_backend_that_its_command_line_named() {
    let mut user = Contributor::new("compile-gcc");
    user.lab.agent("echo pass >flags.txt");
    user.lab.exec(&["run", "--backend=apptainer"]).exits(0);
    user.open(&["--dry-run"]).exits(0).says("+pass");
}

#[test]
fn a_pull_request_is_built_apart_from_the_clone_and_keeps_one_comment() {
    let mut user = Contributor::new("pass");
    let flags = format!("{DIR}/flags.txt");
    let push = |user: &Contributor, case: &str| user.push_as_stranger(&flags, case);
    user.receive(&flags, "");
    user.lab.write("stranger/.gitattributes", "* filter=mark\n");
    symlink(
        user.lab.path("gitconfig"),
        user.lab.path(format!("stranger/{DIR}/link")),
    )
    .unwrap();
    push(&user, "compile-gcc");
    let mut state = user.github.state();
    for _ in 0..120 {
        state.comment("stranger", "<!-- spack-agent verify -->");
    }
    drop(state);
    let before = user.clone_as_it_is();

    let verify = |lab: &Lab, pull: &str| lab.exec(&["verify", "--json", "--comment", "--pr", pull]);
    let last_comment = |user: &Contributor| {
        let comments = user.github.state().comments.clone();
        assert_eq!(comments.len(), 121);
        comments[120]["body"].as_str().unwrap().to_owned()
    };
    let report = verify(&user.lab, "1")
        .exits(2)
        .says("link, a link that leaves")
        .json();
    assert_eq!(column(&report, "category"), json!(["compile"]));
    assert!(last_comment(&user).contains("1 failed"));
    user.lab
        .write("stranger/spack_repo/builtin/build_systems/new.py", "");
    push(&user, "pass\n");
    let shallow = user.lab.path("packages/.git/shallow");
    user.lab
        .write(&shallow, &user.git("packages", "rev-parse HEAD"));
    verify(&user.lab, &format!("{}/{UPSTREAM}/pull/1", user.github.url)).exits(0);
    let (comment, head) = (last_comment(&user), user.git("stranger", "rev-parse HEAD"));
    assert!(
        comment.contains("1 passed") && comment.contains(&head),
        "{comment}"
    );
    for warning in [
        "no recipe uses `build_systems/new.py`",
        "built without 1 link",
    ] {
        assert!(comment.contains(warning), "{comment}");
    }
    std::fs::remove_file(shallow).unwrap();
    user.git("stranger", "push origin HEAD:develop");
    verify(&user.lab, "1")
        .exits(1)
        .says("in its base branch already");
    assert_eq!(last_comment(&user), comment);
    user.has_no_store();
    assert!(user.clone_as_it_is() == before);
    user.nothing_ran_or_leaked();

    verify(&user.lab, "2")
        .exits(1)
        .says("has no pull request spack/packages#2");
    user.lab.unset("runner.network");
    let shared = user.lab.exec(&["verify", "--pr=1", "--backend=apptainer"]);
    shared.exits(1).says("loopback").says("--network none");
    user.lab.on_host(&user.lab.path("spack/bin/spack"));
    verify(&user.lab, "1")
        .exits(1)
        .says("host backend would run it");
}
