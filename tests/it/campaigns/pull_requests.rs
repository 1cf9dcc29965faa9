//! A campaign's pull requests, with the stand-in for GitHub.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Maintainer, states};
use crate::stand_in::github::{GitHub, TOKEN, UPSTREAM};

#[test]
fn drafts_are_opened_only_when_asked_for_at_a_pace_and_never_twice() {
    let mut me = Maintainer::of(&[("one", ""), ("two", ""), ("three", "")]);
    let github = GitHub::serve(&me.lab.path("github"));
    me.git(&format!("clone --bare . ../github/{UPSTREAM}.git"));
    me.git(&format!("remote add origin {}/{UPSTREAM}.git", github.url));
    let api = format!("{}/api/v3", github.url);
    for (name, value) in [
        ("GITHUB_API_URL", &*api),
        ("GH_TOKEN", TOKEN),
        ("no_proxy", "127.0.0.1"),
    ] {
        me.lab.env.insert(name.into(), value.into());
    }
    me.git("config user.name me");
    me.git("config user.email me@example.invalid");
    for name in ["one", "two", "three"] {
        me.publish(name, "1.1", &[]);
    }
    let line = "update one two three --json";
    let asking = format!("{line} --open-prs=2 --pr-interval 1s");

    me.git("commit --allow-empty --message=private");
    me.exec(&asking)
        .exits(1)
        .says("would bring other commits along");
    me.git("reset --hard HEAD~");
    github.state().requests.clear();
    me.exec(line).exits(0);
    assert_eq!(github.state().requests, [""; 0]);

    let night = me.exec(&asking).exits(0).json();
    let opened = |at: usize| -> Timestamp {
        serde_json::from_value(night["results"][at]["pull_request"]["opened"].clone()).unwrap()
    };
    assert!(opened(1) >= opened(0) + Duration::from_secs(1));
    let pulls = || -> Value {
        let pulls = github.state().pulls.clone().into_iter();
        pulls
            .map(|it| json!([it["head"]["label"], it["title"], it["draft"]]))
            .collect()
    };
    let draft = |name| {
        json!([
            format!("me:spack-agent/{name}-1.1"),
            format!("{name}: add v1.1"),
            true
        ])
    };
    assert_eq!(pulls(), json!([draft("one"), draft("two")]));

    // As a kill would leave it just after the second was opened. That one counts, and is found.
    let folder = night["folder"].as_str().unwrap();
    for (file, key) in [
        ("campaign.json", "/ending"),
        ("packages/two/package.json", "/pull_request/url"),
    ] {
        let file = format!("{folder}/{file}");
        let mut stored = me.lab.json(&file);
        stored.pointer_mut(key).unwrap().take();
        me.lab.write(&file, &stored.to_string());
    }
    assert_eq!(
        me.exec(&asking).exits(0).json()["results"],
        night["results"]
    );
    assert_eq!(pulls(), json!([draft("one"), draft("two")]));

    // Nor does a campaign that remembers nothing open one again that was turned down.
    github.state().pulls[0]["state"] = "closed".into();
    me.git("branch --force spack-agent/one-1.1 develop");
    let anew = me.exec("update one --maintainer me --open-prs --json");
    let anew = states(&anew.exits(0).json());
    assert_eq!(anew, "one verified, three verified, two unchanged");
    assert_eq!(pulls(), json!([draft("one"), draft("two"), draft("three")]));
    assert!(
        github.state().pulls[2]["body"]
            .as_str()
            .unwrap()
            .contains("### Builds")
    );

    // An earlier night could push, and not open.
    github.state().pulls.pop();
    me.exec("update three --open-prs").exits(0);
    assert_eq!(pulls()[2], draft("three"));

    // The version was proposed with `pr open`.
    github.state().pulls[2]["head"]["label"] = "me:spack-agent/three".into();
    me.exec("update three --open-prs --fresh").exits(0);
    assert_eq!(github.state().pulls.len(), 3);
}
