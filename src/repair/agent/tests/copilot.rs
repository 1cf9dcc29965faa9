//! The real Copilot CLI.

use super::*;

const WORK: &str = r#"echo fixed > package.py; echo true > "$SPACK_AGENT_SCRIPT""#;
const LOOK_FOR_THE_KEY: &str = "cat /proc/*/environ /.job/secrets > found";

async fn converse(session: &mut Session, wire_api: WireApi, path: &str) {
    let model = ScriptedModel::start(vec![
        Reply::bash(WORK),
        Reply::text("Fixed it."),
        Reply::text("Nothing to add."),
    ]);
    let settings = AgentSettings {
        wire_api,
        ..settings_for(&model)
    };

    let first = session.plan(&settings).await;
    assert_eq!(
        (&first.end, &*first.summary),
        (&AgentEnd::Finished, "Fixed it.")
    );
    assert_eq!(
        first.script.as_deref(),
        Some(&b"true\n"[..]),
        "{:?}",
        session.shown()
    );
    assert_eq!(first.usage, cost(2));
    assert_eq!(session.read("recipe/package.py"), "fixed\n");
    assert!(
        session
            .shown()
            .ends_with(&[format!("bash: {WORK}"), "Fixed it.".into()])
    );

    let second = session.plan(&settings).await;
    assert_eq!((&second.end, &second.script), (&AgentEnd::Finished, &None));
    assert_eq!(second.usage, cost(1));
    let last = &model.requests()[2];
    assert_eq!(last.path, path);
    if wire_api == WireApi::Responses {
        assert_eq!(last.body["store"], false);
    }
    assert_eq!(last.headers["authorization"], format!("Bearer {KEY}"));
    let prompts = last.prompts();
    assert_eq!(prompts.len(), 2);
    assert!(prompts[0].contains("Request number 1.") && prompts[1].contains("Request number 2."));
    assert!(!session.shown().iter().any(|line| line.starts_with('{')));
    session.assert_the_key_is_nowhere(&second);
}

#[tokio::test]
async fn a_conversation_continues_over_chat_completions() {
    let mut session = Session::new(Backend::Podman).await;
    converse(&mut session, WireApi::Completions, "/v1/chat/completions").await;
}

#[tokio::test]
async fn a_conversation_continues_over_responses() {
    let mut session = Session::new(Backend::Podman).await;
    converse(&mut session, WireApi::Responses, "/v1/responses").await;
}

#[tokio::test]
async fn copilot_cli_path_serves_both_backends() {
    let mut contained = Session::new(Backend::Podman).await;
    let copy = AgentSettings {
        kind: AgentKind::Command,
        command: ["cp", "/usr/local/bin/copilot", "."]
            .map(String::from)
            .into(),
        ..settings()
    };
    assert_eq!(contained.plan(&copy).await.end, AgentEnd::Finished);
    let program = contained.path("recipe/copilot").display().to_string();

    let mut on_host = Session::new(Backend::Host).await;
    on_host.variables.push(("COPILOT_CLI_PATH", program));
    converse(&mut on_host, WireApi::Completions, "/v1/chat/completions").await;

    // Tells itself apart from the image's copy, and then becomes the real one.
    let wrapper = "#!/bin/sh\necho wrapped\nexec /workspace/packages/copilot \"$@\"\n";
    let wrapper = write_program(&contained.path("wrapper"), wrapper);
    contained.variables.push(("COPILOT_CLI_PATH", wrapper));
    let model = ScriptedModel::start(vec![Reply::text("Here.")]);
    assert_eq!(
        contained.plan(&settings_for(&model)).await.end,
        AgentEnd::Finished
    );
    // On a busy machine the CLI says in between how long it took to unpack itself.
    let shown = contained.shown();
    assert!(
        shown.starts_with(&["wrapped".into()]) && shown.ends_with(&["Here.".into()]),
        "{shown:?}"
    );
}

#[tokio::test]
async fn usage_stays_right_after_the_conversation_is_lost() {
    let model = ScriptedModel::start(vec![Reply::text("Done."); 2]);
    let mut session = Session::new(Backend::Podman).await;
    session.spent = cost(7);
    for _ in 0..2 {
        assert_eq!(session.plan(&settings_for(&model)).await.usage, cost(1));
    }
}

#[tokio::test]
async fn a_refused_key_is_explained_and_was_never_in_the_container() {
    let model = ScriptedModel::start(vec![Reply::bash(LOOK_FOR_THE_KEY), Reply::status(401)]);
    let mut session = Session::new(Backend::Podman).await;
    let report = session.plan(&settings_for(&model)).await;

    let (reason, hint) = fault(&report);
    assert!(
        reason.starts_with("the model's server answered 401: scripted 401"),
        "{reason}"
    );
    assert_eq!(hint, "check that MY_MODEL is valid for this model");
    assert_eq!(report.usage.input_tokens, model::INPUT_TOKENS);
    // Had the key been there, it would have been wiped to asterisks by now.
    let found = session.read("recipe/found");
    assert!(found.contains("COPILOT_PROVIDER_BASE_URL=") && !found.contains("****"));
    session.assert_the_key_is_nowhere(&report);
}

#[tokio::test]
async fn a_denied_tool_does_not_run_and_the_request_limit_ends_the_turn() {
    let model = ScriptedModel::start(vec![Reply::bash("touch kept"), Reply::bash("rm kept")]);
    let mut session = Session::new(Backend::Podman).await;
    let settings = AgentSettings {
        deny_tools: vec!["shell(rm*)".into()],
        max_requests: 2,
        ..settings_for(&model)
    };
    let report = session.plan(&settings).await;

    let expected = (
        "the limit of 2 model requests was reached",
        "raise agent.max_requests",
    );
    assert_eq!(fault(&report), expected);
    assert_eq!((report.usage, model.requests().len()), (cost(2), 2));
    assert!(session.path("recipe/kept").exists());
    assert!(
        session
            .shown()
            .iter()
            .any(|line| line.starts_with("failed: "))
    );
}

#[tokio::test]
async fn a_cancelled_turn_still_reports_its_cost() {
    let model = ScriptedModel::start(vec![Reply::bash("true"), Reply::hang()]);
    let mut session = Session::new(Backend::Podman).await;
    let (settings, cancel) = (settings_for(&model), session.cancel.clone());
    let interrupt = async {
        while model.requests().len() < 2 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        cancel.cancel();
        std::future::pending().await
    };
    let report = tokio::select! {
        report = session.plan(&settings) => report,
        never = interrupt => never,
    };

    assert_eq!(report.end, AgentEnd::Cancelled);
    assert_eq!(
        (report.usage.requests, report.usage.input_tokens),
        (2, model::INPUT_TOKENS)
    );
}

#[tokio::test]
async fn a_subscription_goes_through_the_allow_list() {
    // Stands in for the site's proxy and refuses every tunnel, so nothing leaves this machine.
    let proxy = ScriptedModel::start(vec![Reply::status(403)]);
    let mut session = Session::new(Backend::Podman).await;
    let token = format!("github_pat_{KEY}");
    (session.variables).extend([("ALL_PROXY", proxy.url()), ("COPILOT_GITHUB_TOKEN", token)]);
    let report = session.plan(&settings()).await;

    assert_eq!(proxy.requests()[0].path, "api.github.com:443");
    assert!(fault(&report).0.starts_with("cannot reach "), "{report:?}");
    session.assert_the_key_is_nowhere(&report);
}
