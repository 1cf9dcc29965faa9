//! Decisions on made-up sessions.

use serde_json::json;

use super::*;
use crate::spack::Verification;

const AGENT: Option<AgentKind> = Some(AgentKind::Copilot);
const RULES: Option<AgentKind> = Some(AgentKind::Rules);

fn session(context: &str) -> Session {
    let goal = json!({
        "spec": "foo", "context": context, "build_local_source": false,
        "expect_files": [], "expect_commands": [], "recipes": Digest::of(["start"]),
    });
    serde_json::from_value(json!({
        "state": "running", "started": "2026-01-01T00:00:00Z", "backend": "podman",
        "toolchains": ["gcc"], "fixed": {}, "goals": [goal], "conversation": uuid::Uuid::nil(), "attempts": [],
    }))
    .unwrap()
}

fn invocation(earlier_attempts: usize) -> Invocation {
    Invocation {
        planner: AgentKind::Copilot,
        earlier_attempts,
        max_iterations: 3,
        jobs: 1,
        has_network: true,
        inputs: Digest::of(["start"]),
        lacks_the_goal: false,
        is_unattended: false,
        owes_a_script: false,
        writable: vec!["foo".into()],
    }
}

fn add(session: &mut Session, planner: Option<AgentKind>, outcome: Outcome) -> &mut Attempt {
    let attempt = session.begin(outcome, planner.map(Plan::by));
    attempt.recipes = Some(Digest::of(["start"]));
    attempt.inputs = attempt.recipes;
    attempt
}

fn fail(session: &mut Session, planner: Option<AgentKind>, category: Category, cause: &str) {
    let (phase, diagnosis) = (Phase::Build, Diagnosis::new(category, cause, None));
    add(session, planner, Outcome::Failed).verifications = vec![Verification {
        failure: Some(Failure { phase, diagnosis }),
        ..Verification::default()
    }];
}

fn after_failures(failures: &[(Option<AgentKind>, &str)]) -> Next {
    let mut session = session("");
    for (planner, cause) in failures {
        fail(&mut session, *planner, Category::Compile, cause);
    }
    next(&session, &invocation(0))
}

#[test]
fn only_an_agent_with_a_context_plans_first() {
    assert_eq!(next(&session(""), &invocation(0)), Next::Verify);
    assert_eq!(next(&session("add a variant"), &invocation(0)), Next::Plan);
    let rules = Invocation {
        planner: AgentKind::Rules,
        ..invocation(0)
    };
    assert_eq!(next(&session("add a variant"), &rules), Next::Verify);
}

#[test]
fn a_failure_that_comes_back_stops_the_loop() {
    assert_eq!(after_failures(&[(None, "a"), (AGENT, "b")]), Next::Plan);
    let circle = after_failures(&[(None, "a"), (AGENT, "b"), (AGENT, "a")]);
    let reason = "steps 01 and 03 failed in the same way: a".to_owned();
    assert_eq!(circle, Next::Stop(State::Stuck, Some(reason)));
}

#[test]
fn the_agent_gets_its_turn_after_a_rule_that_did_not_help() {
    assert_eq!(after_failures(&[(None, "a"), (RULES, "a")]), Next::Plan);
}

#[test]
fn only_plans_count_as_iterations() {
    let mut failures = vec![(None, "a"), (RULES, "b"), (AGENT, "c")];
    assert_eq!(after_failures(&failures), Next::Plan);
    failures.push((AGENT, "d"));
    assert!(matches!(
        after_failures(&failures),
        Next::Stop(State::Failed, _)
    ));
}

#[test]
fn a_failure_under_another_goal_is_no_repeat() {
    let mut session = session("");
    fail(&mut session, AGENT, Category::Compile, "a");
    session.goals.push(session.goals[0].clone());
    fail(&mut session, AGENT, Category::Compile, "a");
    assert_eq!(next(&session, &invocation(1)), Next::Plan);
}

#[test]
fn a_host_fault_never_reaches_a_planner() {
    let mut session = session("");
    fail(&mut session, AGENT, Category::OutOfMemory, "killed");
    let parallel = Invocation {
        jobs: 2,
        ..invocation(0)
    };
    assert_eq!(next(&session, &parallel), Next::VerifyWithFewerJobs);
    assert_eq!(next(&session, &invocation(0)), Next::GiveUpOnHost);
    assert_eq!(next(&session, &invocation(1)), Next::Verify);
}

#[test]
fn a_missing_recipe_is_drafted_first_and_a_request_still_reaches_the_agent() {
    let bare = Invocation {
        lacks_the_goal: true,
        ..invocation(0)
    };
    for (context, after_a_pass) in [
        ("", Next::Stop(State::Verified, None)),
        ("add a variant", Next::Plan),
    ] {
        let mut session = session(context);
        assert_eq!(next(&session, &bare), Next::Plan);
        add(&mut session, RULES, Outcome::Passed);
        assert_eq!(next(&session, &bare), after_a_pass);
    }
}

#[test]
fn a_plan_falls_behind_only_if_it_surely_got_less_far() {
    let falls_behind = |phase, category, started_from| {
        let mut session = session("");
        fail(&mut session, None, Category::Link, "a");
        fail(&mut session, AGENT, category, "b");
        let last = &mut session.attempts[1];
        last.verifications[0].failure.as_mut().unwrap().phase = phase;
        let plan = last.plan.as_mut().unwrap();
        plan.files = vec!["package.py".into()];
        plan.started_from = Some(Digest::of([started_from]));
        fell_behind(&session, |_| false).is_some()
    };
    for (phase, category, started_from, expected) in [
        (Phase::Concretize, Category::Concretization, "start", true),
        (Phase::Build, Category::Configuration, "start", true),
        (Phase::Build, Category::Patch, "the user's edit", false),
        (Phase::Inspect, Category::Install, "start", false),
        (Phase::Build, Category::Compile, "start", false),
        (Phase::Build, Category::Fetch, "start", false),
        (Phase::Build, Category::Unknown, "start", false),
    ] {
        let found = falls_behind(phase, category, started_from);
        assert_eq!(found, expected, "{category}");
    }
}

#[test]
fn a_plan_that_only_reaches_a_writable_dependencys_fault_is_kept() {
    let mut session = session("");
    fail(&mut session, None, Category::Link, "a");
    fail(&mut session, RULES, Category::Compile, "b");
    let last = &mut session.attempts[1];
    let failure = last.verifications[0].failure.as_mut().unwrap();
    failure.diagnosis.package = Some("bar".into());
    let plan = last.plan.as_mut().unwrap();
    plan.files = vec!["foo/package.py".into()];
    plan.started_from = Some(Digest::of(["start"]));
    assert!(fell_behind(&session, |it| it == "bar").is_none());
    assert!(fell_behind(&session, |_| false).is_some());
}

#[test]
fn a_serial_build_shows_a_race_only_if_the_failure_goes() {
    for (cause, helped) in [("a", false), ("b", true)] {
        let mut session = session("");
        fail(&mut session, None, Category::Compile, "a");
        fail(&mut session, None, Category::Compile, cause);
        let writable = invocation(0).writable;
        assert_eq!(settled_race(&session, &writable), None);
        session.attempts[1].is_serial = true;
        assert_eq!(settled_race(&session, &writable), helped.then_some("foo"));
        assert_eq!(settled_race(&session, &[]), None);
    }
}

#[test]
fn settling_a_race_is_no_repeat_of_the_serial_build() {
    let mut session = session("");
    fail(&mut session, None, Category::Compile, "a");
    session.attempts[0].is_serial = true;
    fail(&mut session, RULES, Category::Compile, "a");
    let rules = Invocation {
        planner: AgentKind::Rules,
        ..invocation(0)
    };
    assert_eq!(next(&session, &rules), Next::Plan);
}

#[test]
fn a_resume_tries_the_users_own_edit_before_a_model() {
    let mut session = session("");
    fail(&mut session, AGENT, Category::Compile, "a");
    assert_eq!(next(&session, &invocation(1)), Next::Plan);
    let edited = Invocation {
        inputs: Digest::of(["edited"]),
        ..invocation(1)
    };
    assert_eq!(next(&session, &edited), Next::Verify);
}

#[test]
fn a_fetch_goes_to_a_planner_only_if_there_is_a_network() {
    let mut session = session("");
    fail(&mut session, None, Category::Fetch, "404");
    assert_eq!(next(&session, &invocation(0)), Next::Plan);
    let offline = Invocation {
        has_network: false,
        ..invocation(0)
    };
    assert!(matches!(
        next(&session, &offline),
        Next::Stop(State::Failed, _)
    ));
    assert_eq!(next(&session, &invocation(1)), Next::Verify);
}

#[test]
fn a_pass_is_never_followed_by_a_plan() {
    let mut session = session("add a variant");
    add(&mut session, AGENT, Outcome::Passed);
    assert_eq!(next(&session, &invocation(1)), Next::Verify);
}

#[test]
fn a_pass_without_the_edit_that_was_asked_for_says_so() {
    let mut session = session("add a variant");
    add(&mut session, AGENT, Outcome::Passed);
    let unchanged = Some("builds; recipe unchanged".to_owned());
    assert_eq!(
        next(&session, &invocation(0)),
        Next::Stop(State::Verified, unchanged)
    );
    session.attempts[0].recipes = Some(Digest::of(["edited"]));
    assert_eq!(
        next(&session, &invocation(0)),
        Next::Stop(State::Verified, None)
    );
}

/// A session in which a bound on trial has answered the failure "a", and has met this one.
fn after_a_bound(category: Category, cause: &str) -> Session {
    let mut session = session("");
    fail(&mut session, None, Category::Compile, "error: a");
    fail(&mut session, RULES, category, cause);
    let plan = session.attempts[1].plan.as_mut().unwrap();
    plan.files = vec!["foo/package.py".into()];
    plan.started_from = Some(Digest::of(["start"]));
    plan.is_on_trial = true;
    session
}

#[test]
fn a_plan_on_trial_must_cure_its_failure() {
    let is_taken_back = |session: &Session| fell_behind(session, |_| false).is_some();
    assert!(is_taken_back(&after_a_bound(Category::Compile, "error: a")));
    let mut session = after_a_bound(Category::Unknown, "error: b");
    assert!(!is_taken_back(&session));
    let failure = session.attempts[1].verifications[0].failure.as_mut();
    failure.unwrap().diagnosis.package = Some("python".into());
    assert!(is_taken_back(&session));

    // It waits for a source, and is judged by the resume that has it.
    for (cause, expected) in [("error: a", true), ("error: b", false)] {
        let mut session = after_a_bound(Category::Fetch, "no python");
        assert!(!is_taken_back(&session));
        fail(&mut session, None, Category::Compile, cause);
        assert_eq!(is_taken_back(&session), expected);
    }
}
