//! `apply_suggestion`: shows an edit of a configuration, and writes exactly what was approved.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{require_readable, unplanned};
use crate::commands::skills::{self, Skills};
use crate::harness::tool::{Action, Failure, Output, Preview};
use crate::skill::{Applied, Edit};
use crate::text;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Suggestion {
    skill: String,
    /// The file to change. By default, the one that `plan` wrote.
    config: Option<PathBuf>,
    /// All are made, or none. The retry rules from `diagnose` may be given as they are.
    #[schemars(length(min = 1))]
    edits: Vec<Step>,
    /// False only shows the change. True asks the user, and writes it if they approve.
    #[serde(default)]
    confirmed: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Step {
    /// One of the skill's allowed fields.
    field: String,
    /// `set` takes a value, and `scale` a factor. By default, whichever is given.
    #[schemars(extend("enum" = ["set", "scale"]))]
    op: Option<String>,
    value: Option<Value>,
    factor: Option<f64>,
    /// The least that the result may be.
    min: Option<f64>,
    /// The most that the result may be.
    max: Option<f64>,
}

impl Step {
    fn edit(self) -> Result<Edit, Failure> {
        let implied = if self.factor.is_some() {
            "scale"
        } else {
            "set"
        };
        let rule = json!({
            "op": self.op.as_deref().unwrap_or(implied),
            "field": self.field,
            "value": self.value,
            "factor": self.factor,
            "min": self.min,
            "max": self.max,
        });
        let rule = serde_json::from_value(rule);
        rule.map(Edit)
            .map_err(|error| Failure::new(format!("invalid arguments: {error}")))
    }
}

pub(super) fn prepare(skills: &Skills, args: Suggestion) -> Result<Action, Failure> {
    let skill = skills.load(&args.skill)?;
    let config = (skills.config(&skill, args.config.as_deref())).ok_or_else(unplanned)?;
    require_readable(skills, &config)?;
    let edits = args.edits.into_iter().map(Step::edit);
    let edits = edits.collect::<Result<Vec<_>, _>>()?;
    let shown = skills::apply(&skill, &config, &edits, false)?;
    let command = command_line(skills, skill.name(), &shown);
    if !args.confirmed || shown.changes.is_empty() {
        return Ok(Action::done(output(&shown, command.as_deref())));
    }
    let preview = Preview {
        title: format!("Change {}", shown.config_path.display()),
        diff: shown.diff.clone(),
        command,
    };
    let action = Action::new(|_| async move {
        let now = skills::apply(&skill, &config, &edits, false)?;
        if (&now.config_path, &now.diff) != (&shown.config_path, &shown.diff) {
            let reason = format!("{} changed after the edit was shown", config.display());
            return Err(Failure::new(reason).hint("suggest the edit again"));
        }
        Ok(output(&skills::apply(&skill, &config, &edits, true)?, None))
    });
    Ok(action.previewed(preview))
}

fn output(applied: &Applied, command: Option<&str>) -> Output {
    let changes: Vec<_> = applied.changes.iter().map(ToString::to_string).collect();
    let (changes, path) = (changes.join(", "), applied.config_path.display());
    // The lines around a change may be those of any file that the model names.
    let diff = text::redact(&applied.diff);
    let summary = match (applied.written, command) {
        _ if changes.is_empty() => format!("{path} has these values already"),
        (true, _) => format!("wrote {path}: {changes}"),
        (false, None) => format!("not written: {changes}\n{diff}"),
        (false, Some(command)) => format!("not written: {changes}\n{diff}to apply it: {command}"),
    };
    let mut data = json!(applied);
    data["diff"] = diff.into();
    data["command"] = json!(command);
    Output::new(summary, data)
}

/// The command that makes the same change, from any directory.
fn command_line(skills: &Skills, skill: &str, applied: &Applied) -> Option<String> {
    applied.changes.first()?;
    let mut rest = vec!["--skill".to_owned(), skill.to_owned()];
    for change in &applied.changes {
        rest.extend(["--set".into(), format!("{}={}", change.field, change.to)]);
    }
    rest.push("--yes".into());
    super::command_line(
        skills,
        "apply",
        &[("--config", &applied.config_path)],
        &rest,
    )
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::harness::tool::{AgentId, Call, Effect, Tool};
    use crate::progress::Progress;
    use crate::runner::{Backend, Gpus};
    use crate::skill::{Skill, Workspace};

    const BEFORE: &str = "gain: 1.0\nbatch_size: 100  # by hand\n";

    struct Fixture(tempfile::TempDir, Tool);

    impl Fixture {
        fn new() -> Self {
            let dir = tempfile::tempdir().unwrap();
            let workspace = Workspace::at(dir.path()).unwrap();
            Skill::create("toy", &workspace.skills()).unwrap();
            fs::write(dir.path().join("config.yaml"), BEFORE).unwrap();
            let skills = Skills {
                workspace,
                dirs: Vec::new(),
                backend: Backend::default(),
                gpus: Gpus::Auto,
            };
            Self(dir, super::super::tools(&skills).unwrap().pop().unwrap())
        }

        fn config(&self) -> PathBuf {
            self.0.path().join("config.yaml")
        }

        fn suggest(&self, edit: &Value, confirmed: bool) -> Result<Action, Failure> {
            let config = self.config();
            self.1.prepare(
                json!({"skill": "toy", "config": config, "edits": [edit], "confirmed": confirmed}),
            )
        }
    }

    fn call() -> Call {
        Call {
            cancel: CancellationToken::new(),
            progress: Progress::new(drop),
            agent: AgentId::main(),
        }
    }

    #[tokio::test]
    async fn only_a_confirmed_edit_is_one_and_it_writes_nothing_until_it_is_run() {
        let fixture = Fixture::new();
        let halve = json!({"field": "batch_size", "factor": 0.5});
        let shown = fixture.suggest(&halve, false).unwrap();
        assert_eq!(fixture.1.effect_of(&shown), Effect::Read);
        assert_eq!(shown.run(call()).await.unwrap().data["written"], false);

        let action = fixture.suggest(&halve, true).unwrap();
        assert_eq!(fixture.1.effect_of(&action), Effect::Edit);
        let preview = action.preview.clone().unwrap();
        assert!(preview.diff.contains("+batch_size: 50  # by hand"));
        assert_eq!(fs::read_to_string(fixture.config()).unwrap(), BEFORE);
        action.run(call()).await.unwrap();
        let after = fs::read_to_string(fixture.config()).unwrap();
        assert_eq!(after, BEFORE.replace("100", "50"));
    }

    #[tokio::test]
    async fn an_approval_is_void_once_the_file_differs_from_what_was_shown() {
        let fixture = Fixture::new();
        let action = fixture.suggest(&json!({"field": "batch_size", "factor": 0.5}), true);
        fs::write(fixture.config(), "batch_size: 8\n").unwrap();
        let failure = action.unwrap().run(call()).await.unwrap_err();
        assert!(failure.message.contains("changed after"), "{failure}");
        assert_eq!(fs::read(fixture.config()).unwrap(), b"batch_size: 8\n");
    }

    #[test]
    fn a_forbidden_or_malformed_edit_is_refused_before_anyone_is_asked() {
        let fixture = Fixture::new();
        for (edit, reason) in [
            (json!({"field": "gain", "value": 2}), "may not be changed"),
            (json!({"field": "batch_size"}), "takes a `value`"),
            (json!({"field": "batch_size", "value": 0}), "positive"),
            (json!({"field": "batch_size", "op": "add"}), "one of"),
            (json!({"field": "batch_size", "to": 1}), "not among"),
        ] {
            let failure = fixture.suggest(&edit, true).err().unwrap();
            assert!(failure.message.contains(reason), "{failure}");
        }
    }
}
