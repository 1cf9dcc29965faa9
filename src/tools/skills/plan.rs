//! `plan`: sizes a job. It keeps the generated configuration's values, unless a person approves.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{command_line, job, require_readable};
use crate::commands::skills::{self, Skills};
use crate::harness::tool::{Action, Failure, Output, Preview};
use crate::runner::{Backend, Gpus};
use crate::skill::{self, PlanRequest, ResourcePlan, Skill};
use crate::tools::{self, Result, require_input};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Plan {
    skill: String,
    /// The file of events.
    input_path: PathBuf,
    /// The user's own settings, which the plan keeps. By default, those of the last plan. The user
    /// must approve others in their place.
    base_config_path: Option<PathBuf>,
}

pub(super) fn prepare(skills: &Skills, args: Plan) -> Result<Action> {
    let skill = skills.load(&args.skill)?;
    let generated = skills.workspace.generated_config(&skill);
    let mut request = PlanRequest {
        input: args.input_path,
        base_config: (args.base_config_path).or(generated.exists().then(|| generated.clone())),
        config_out: None,
        force: false,
        resources: skills.resources(),
    };
    require_input(&request.input)?;
    for config in request.base_config.iter().chain([&generated]) {
        require_readable(skills, config)?;
    }
    let shown = question(skills, &skill, &request)?;
    let (preview, own) = (shown.clone(), skills.clone());
    // With a preview, the action runs only after the person's approval.
    request.force = shown.is_some();
    let action = job(skills, async move |context| {
        if question(&own, &skill, &request)? != shown {
            let reason = "the configuration or its base changed in the meantime";
            return Err(Failure::new(reason).hint("call `plan` again"));
        }
        Ok(output(&skills::plan(&skill, &request, context).await?))
    });
    Ok(action.once_approved(preview))
}

/// What a person must approve, if the plan would replace physics or the user's edits.
fn question(skills: &Skills, skill: &Skill, request: &PlanRequest) -> Result<Option<Preview>> {
    let generated = skills.workspace.generated_config(skill);
    if !generated.exists() {
        return Ok(None);
    }
    let Some(base) = &request.base_config else {
        let reason = format!("{} was written in the meantime", generated.display());
        return Err(Failure::new(reason).hint("call `plan` again"));
    };
    let mut rest = vec![
        "--skill".to_owned(),
        skill.name().to_owned(),
        "--force".into(),
    ];
    if skills.backend != Backend::default() {
        rest.extend(["--backend", skills.backend.name()].map(String::from));
    }
    if skills.gpus != Gpus::Auto {
        rest.extend(["--gpus".into(), skills.gpus.to_string()]);
    }
    let paths = [
        ("--input", &*request.input),
        ("--base-config", base.as_path()),
    ];
    let change = skill::what_a_plan_replaces(skill, &generated, base)?;
    Ok(change.map(|diff| Preview {
        title: format!("Plan anew, in place of what {} holds", generated.display()),
        diff,
        command: command_line(skills, "plan", &paths, &rest),
    }))
}

fn output(report: &ResourcePlan) -> Output {
    let mut lines = vec![format!(
        "planned on the {} (events: {}, shards: {}); the configuration is {}",
        report.plan.device.name().to_uppercase(),
        report.expected_events.len(),
        report.plan.shards,
        report.config_path.display(),
    )];
    lines.extend(report.plan.explanation.iter().cloned());
    tools::output(lines.join("\n"), report)
}
