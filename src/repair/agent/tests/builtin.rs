//! What the built-in planner takes from its profile.

use secrecy::ExposeSecret;

use super::*;

const SERVER: &str = "provider.base_url = 'http://127.0.0.1:1/v1'\n";

/// Each variable but `UNSET` holds its own name, after `key-of-`.
fn key(profile: &str, settings: AgentSettings) -> Result<String, Error> {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("profile.toml");
    files::write(&file, format!("[plugins]\n{profile}")).unwrap();
    let settings = AgentSettings {
        kind: AgentKind::Builtin,
        profile: Some(file.display().to_string()),
        ..settings
    };
    let variable = |name: &str| (name != "UNSET").then(|| format!("key-of-{name}"));
    let key = Builtin::new(&settings, Backend::Podman, &variable)?.key;
    Ok(key.map_or_else(String::new, |key| {
        key.expose_secret().replace("key-of-", "")
    }))
}

#[test]
fn a_key_goes_only_to_the_server_that_it_was_named_for() {
    let named = |name: &str| format!("{SERVER}provider.api_key_env = '{name}'");
    for (profile, expected) in [
        ("", "OPENAI_API_KEY"),
        ("provider.api_key_env = 'OWN'", "OWN"),
        (SERVER, ""),
        (&named(""), ""),
        (&named("OWN"), "OWN"),
        (&named("OPENAI_API_KEY"), "OPENAI_API_KEY"),
    ] {
        assert_eq!(key(profile, settings()).unwrap(), expected, "{profile}");
    }
    let elsewhere = AgentSettings {
        base_url: Some("http://127.0.0.1:2/v1".parse().unwrap()),
        ..settings()
    };
    for profile in [&named("OWN"), "provider.api_key_env = 'OWN'", ""] {
        assert_eq!(key(profile, elsewhere.clone()).unwrap(), "", "{profile}");
    }
    let unset = key(&named("UNSET"), settings()).unwrap_err().to_string();
    assert!(unset.starts_with("UNSET is not set"), "{unset}");
}

#[test]
fn a_rule_that_names_no_tool_is_refused_at_the_start() {
    key("gate.deny = ['code_delete']", settings()).unwrap();
    let refusal = key("gate.deny = ['code_delet']", settings()).unwrap_err();
    assert!(
        refusal
            .to_string()
            .ends_with("no tool is called code_delet")
    );
}
