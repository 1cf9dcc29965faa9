//! The budgets of time, disk and tokens.

use serde_json::json;

use super::{Maintainer, states};
use crate::stand_in::model::{Reply, ScriptedModel};

#[test]
fn a_budget_stops_a_build_and_the_same_command_does_the_rest() {
    let me = Maintainer::of(&[("large", "# build: large"), ("next", "")]);
    let line = "repair large next --parallel 1 --json";
    for (budget, stop) in [("--max-disk 7m", "disk"), ("--max-time 5s", "time")] {
        let stopped = me.exec(&format!("{line} {budget}")).exits(2).json();
        assert_eq!(stopped["ending"]["stop"], stop);
        assert_eq!(states(&stopped), "large waiting, next waiting");
        // The stage that filled the disk has gone.
        assert_eq!(stopped["results"][0]["session"].is_null(), stop == "disk");
    }
    me.let_the_builds_go();
    let done = me.exec(line).exits(0).json();
    assert_eq!(states(&done), "large unchanged, next unchanged");
    assert_eq!(me.branches(), "");
}

#[test]
fn the_tokens_end_in_the_middle_of_a_plan_and_none_go_to_a_broken_dependency() {
    let reading = |line: usize| Reply::call("code_search", json!({"pattern": line.to_string()}));
    let model = ScriptedModel::start((0..10).map(reading).collect());
    let mut me = Maintainer::of(&[
        ("behind", "depends_on(\"rotten\")"),
        ("rotten", "# build: link"),
        ("first", "# build: link"),
        ("second", "# build: link"),
        ("sound", ""),
    ]);
    me.lab.agent("true");
    let uncounted = me.lab.exec(&["repair", "first", "--max-tokens=200"]);
    uncounted.exits(1).says("--max-tokens cannot be kept");
    me.lab.unset("agent.command");
    me.lab.set("agent.kind", "builtin");
    me.lab.set("agent.base_url", model.url());
    let line = "repair behind first second sound --parallel 1 --max-tokens 200 --json";
    let night = me.exec(line).exits(2).json();
    assert_eq!(
        states(&night),
        "behind blocked, first waiting, second waiting, sound unchanged"
    );
    assert_eq!(night["ending"]["stop"], "tokens");
    // Each answer costs 110.
    assert_eq!(model.requests().len(), 2);
    assert_eq!(night["results"][1]["usage"]["input_tokens"], 200);
}
