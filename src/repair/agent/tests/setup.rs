//! What is refused before anything runs.

use std::os::unix::fs::symlink;

use super::*;

const TOKEN: (&str, &str) = ("COPILOT_GITHUB_TOKEN", KEY);

fn refusal(settings: &AgentSettings, backend: Backend, variables: &[(&str, &str)]) -> String {
    let error = agent(settings, backend, variables).err().unwrap();
    assert!(miette::Diagnostic::help(&error).is_some(), "{error}");
    error.to_string()
}

#[test]
fn a_missing_or_unusable_credential_is_named_but_never_shown() {
    let endpoint = settings_for(&ScriptedModel::start(Vec::new()));
    let cases = [
        (&endpoint, vec![TOKEN], "MY_MODEL is not set"),
        (
            &endpoint,
            vec![(KEY_VARIABLE, "Bearer made-up")],
            "MY_MODEL holds a space",
        ),
        (
            &settings(),
            vec![("GITHUB_TOKEN", KEY), ("GH_TOKEN", KEY)],
            "Copilot has no token",
        ),
        (
            &settings(),
            vec![(TOKEN.0, "ghp_made-up")],
            "COPILOT_GITHUB_TOKEN is a classic",
        ),
    ];
    for (settings, variables, expected) in cases {
        let message = refusal(settings, Backend::Podman, &variables);
        assert!(
            message.starts_with(expected) && !message.contains("made-up"),
            "{message}"
        );
    }
}

#[test]
fn a_copilot_that_cannot_run_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let path = |name: &str| dir.path().join(name).display().to_string();
    let launcher = write_program(&dir.path().join("launcher"), "#!/usr/bin/env node\n");
    write_program(&dir.path().join("snap"), "#!/bin/sh\n");
    symlink("snap", path("copilot")).unwrap();
    fs::write(path("text"), "").unwrap();

    let (host, podman, chosen) = (Backend::Host, Backend::Podman, "COPILOT_CLI_PATH");
    let cases = [
        (host, "PATH", path("empty"), "no `copilot` on PATH"),
        (host, "PATH", path(""), "Snap build"),
        (podman, chosen, path("copilot"), "Snap build"),
        (podman, chosen, path("text"), "not a program"),
        (podman, chosen, path(""), "not a program"),
        (podman, chosen, launcher.clone(), "needs Node.js"),
    ];
    for (backend, name, value, expected) in cases {
        let message = refusal(&settings(), backend, &[TOKEN, (name, &value)]);
        assert!(message.contains(expected), "{message}");
    }
    let variables = [TOKEN, ("COPILOT_CLI_PATH", &launcher)];
    assert!(agent(&settings(), Backend::Host, &variables).is_ok());
}

#[test]
fn a_command_that_is_no_program_is_refused() {
    let text = tempfile::NamedTempFile::new().unwrap();
    let text = text.path().display().to_string();
    for (backend, program) in [(Backend::Host, "absent"), (Backend::Podman, &text)] {
        let settings = AgentSettings {
            kind: AgentKind::Command,
            command: vec![program.into()],
            ..settings()
        };
        assert_eq!(
            refusal(&settings, backend, &[]),
            format!("agent.command names {program}, which is not a program")
        );
    }
}
