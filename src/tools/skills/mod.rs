//! The nine tools of `pkg-assistant`. Each calls the command of the same name.

mod edits;
mod plan;
mod prompt;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Nothing, Result, command, output, require_input, tool};
use crate::commands::skills::{self, Listed, Skills};
use crate::harness::tool::{Action, Effect, Failure, Output, Tool};
use crate::harness::{Catalogue, NoSettings, Offer, Prompt, Role, Tools, workers};
use crate::skill::{self, Completion, EventId, Overwrite, RunRequest, Skill, Start, Summary};
use crate::text;

#[derive(Deserialize, JsonSchema)]
struct Describe {
    /// Leave it out for the built-in skill, which explains pkg-assistant itself.
    skill: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Test {
    skill: String,
    /// The package's configuration. By default, the one that `plan` wrote.
    config: Option<PathBuf>,
    /// The file of events.
    input: PathBuf,
    /// By default, the event that needs most memory.
    event_id: Option<EventId>,
}

#[derive(Deserialize, JsonSchema)]
struct Run {
    skill: String,
    /// The package's configuration. By default, the one that `plan` wrote.
    config: Option<PathBuf>,
    /// The file of events.
    input: PathBuf,
    /// A name for the output file, with no directory, for when the usual one holds another result.
    output_name: Option<String>,
    /// Fail unless there is a run to continue. An unfinished one is continued in any case.
    resume: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Check {
    skill: String,
    /// The run's log. By default, the last run's.
    log: Option<PathBuf>,
    /// A file that lists the expected event ids. By default, the run's own.
    expected: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
struct Diagnose {
    skill: String,
    /// The log of a test or a run. By default, the last run's.
    log: Option<PathBuf>,
}

/// All that `chat`, `ask` and `mcp` can mount: the standard plugins, the tools and the prompt.
pub fn catalogue(skills: &Skills) -> Catalogue {
    let (for_tools, for_prompt) = (skills.clone(), skills.clone());
    let tools = Offer::new("skills", move |_: NoSettings, scope| {
        (scope.get::<Tools>()?).register(scope, Role::Main, tools(&for_tools)?)
    });
    let prompt = Offer::new("skill-prompt", move |_: NoSettings, scope| {
        let text = prompt::skills(&for_prompt.catalog()?);
        scope.get::<Prompt>()?.add(scope, "Skills", &text);
        Ok(())
    });
    let mut catalogue = Catalogue::standard();
    catalogue.add(workers::code::offer(skills.backend));
    catalogue.add(tools.inject::<Tools>());
    catalogue.add(prompt.inject::<Prompt>());
    catalogue
}

fn tools(skills: &Skills) -> std::result::Result<Vec<Tool>, skill::Error> {
    let tools = [
        tool(
            skills,
            "list_skills",
            "List the installed skills. Each drives one scientific package.",
            Effect::Read,
            |skills, Nothing {}| list(skills),
        ),
        tool(
            skills,
            "describe_skill",
            "Give a skill's guidance, allowed fields, command and estimation parameters.",
            Effect::Read,
            |skills, Describe { skill }| describe(skills, skill.as_deref()),
        ),
        tool(
            skills,
            "get_hardware",
            "Show the CPUs, memory, disk and GPUs that jobs may use.",
            Effect::Read,
            |skills, Nothing {}| Ok(hardware(skills)),
        ),
        tool(
            skills,
            "plan",
            "Probe an input, choose a batch size that fits, and write the configuration.",
            Effect::Run,
            plan::prepare,
        ),
        tool(
            skills,
            "test",
            "Run one event, to try a configuration before the whole job.",
            Effect::Run,
            test,
        ),
        tool(
            skills,
            "run",
            "Run every event, in shards, and merge their outputs, or go on with an unfinished run. \
                 This can take hours.",
            Effect::Run,
            run,
        ),
        tool(
            skills,
            "check",
            "Compare the events in a run's output with those expected.",
            Effect::Run,
            check,
        ),
        tool(
            skills,
            "diagnose",
            "Give a log's error class, its retry rules and the allowed fields. Changes nothing.",
            Effect::Read,
            diagnose,
        ),
        tool(
            skills,
            "apply_suggestion",
            "Change allowed fields of a configuration. The user sees the diff, and decides.",
            Effect::Edit,
            edits::prepare,
        ),
    ];
    let catalog = skills.catalog()?;
    let names: Vec<_> = catalog.names().collect();
    Ok(tools.map(|tool| tool.choices("skill", &names)).into())
}

/// An action that runs jobs of a skill.
fn job(
    skills: &Skills,
    work: impl AsyncFnOnce(&skill::Context) -> Result<Output> + Send + 'static,
) -> Action {
    let skills = skills.clone();
    command(async move |context| Box::pin(work(&skills.context(context))).await)
}

fn require_readable(skills: &Skills, file: &Path) -> Result<()> {
    super::require_readable(file, Some(skills.workspace.root()))
}

/// The command line that does what a call would, from any directory.
fn command_line(
    skills: &Skills,
    verb: &str,
    paths: &[(&str, &Path)],
    rest: &[String],
) -> Option<String> {
    let dirs = skills.dirs.iter().map(|it| ("--skills-dir", it.as_path()));
    let own = [("--workspace", skills.workspace.root())];
    let mut words = vec!["pkg-assistant".to_owned(), verb.to_owned()];
    for (flag, path) in paths.iter().copied().chain(own).chain(dirs) {
        let path = std::path::absolute(path).ok()?;
        words.extend([flag, path.to_str()?].map(String::from));
    }
    Some(text::shell_line(words.iter().chain(rest)))
}

/// Gives only names and descriptions, since a skill's guidance is long.
fn list(skills: &Skills) -> Result<Action> {
    let (mut names, mut lines, mut entries) = (Vec::new(), String::new(), Vec::new());
    for listed in &skills.list()?.skills {
        let (name, key, text) = match listed {
            Listed::Usable(skill) => (skill.name(), "description", &skill.description),
            Listed::Broken { name, error } => (name.as_str(), "error", error),
        };
        names.push(name.to_owned());
        let _ = write!(lines, "\n{name}: {text}");
        entries.push(json!({"name": name, key: text}));
    }
    let summary = format!("skills: {}{lines}", names.join(", "));
    Ok(Action::done(Output::new(
        summary,
        json!({"skills": entries}),
    )))
}

fn describe(skills: &Skills, name: Option<&str>) -> Result<Action> {
    let Some(name) = name else {
        return Ok(Action::done(prompt::guide()));
    };
    let skill = skills.load(name)?;
    let summary = format!("{name}: {}\n\n{}", skill.description, skill.guidance.trim());
    Ok(Action::done(Output::new(summary, skill)))
}

fn hardware(skills: &Skills) -> Action {
    job(skills, async |context| {
        let found = skills::hardware(context.workspace.root());
        let facts = found.facts().into_iter();
        let facts: Vec<_> = facts.map(|(it, value)| format!("{it}: {value}")).collect();
        Ok(Output::new(facts.join("; "), found))
    })
}

fn request(
    skills: &Skills,
    skill: &Skill,
    input: PathBuf,
    config: Option<&Path>,
) -> Result<RunRequest> {
    require_input(&input)?;
    let request = skills.job(skill, input, config).ok_or_else(unplanned)?;
    require_readable(skills, &request.config)?;
    Ok(request)
}

fn test(skills: &Skills, args: Test) -> Result<Action> {
    let skill = skills.load(&args.skill)?;
    let request = request(skills, &skill, args.input, args.config.as_deref())?;
    Ok(job(skills, async move |context| {
        Ok(ran(
            &skills::test(&skill, &request, args.event_id, context).await?
        ))
    }))
}

/// Runs every event. No argument can discard a run, or replace its result.
fn run(skills: &Skills, args: Run) -> Result<Action> {
    let skill = skills.load(&args.skill)?;
    let dir = skills.workspace.runs(&skill);
    let output = args.output_name.map(|name| {
        let is_plain = Path::new(&name).file_name() == Some(name.as_ref());
        let refusal = || Failure::new(format!("{name:?} is not a plain file name"));
        is_plain.then(|| dir.join(&name)).ok_or_else(refusal)
    });
    let request = RunRequest {
        output: output.transpose()?,
        overwrite: Overwrite::Nothing,
        ..request(skills, &skill, args.input, args.config.as_deref())?
    };
    let start = match args.resume {
        Some(true) => Start::Resume,
        _ => Start::Continue,
    };
    Ok(job(skills, async move |context| {
        let summary = skills::run(&skill, &request, start, context).await;
        Ok(ran(&summary.map_err(with_a_tools_remedy)?))
    }))
}

fn check(skills: &Skills, args: Check) -> Result<Action> {
    let skill = skills.load(&args.skill)?;
    let (log, expected) = (skills.log(&skill, args.log.as_deref()), args.expected);
    for file in [&log].into_iter().chain(&expected) {
        require_readable(skills, file)?;
    }
    Ok(job(skills, async move |context| {
        let found = skills::check(&skill, &log, expected.as_deref(), None, context).await?;
        Ok(output(tally(&found), &found))
    }))
}

fn diagnose(skills: &Skills, Diagnose { skill, log }: Diagnose) -> Result<Action> {
    let skill = skills.load(&skill)?;
    let log = skills.log(&skill, log.as_deref());
    require_readable(skills, &log)?;
    Ok(command(async move |_| {
        let found = skills::diagnose(&skill, &log)?;
        let mut summary = match found.error_class.as_ref().zip(found.cause.as_ref()) {
            Some((class, cause)) => format!("{class}: {cause}"),
            None => format!("{} shows no error that the skill knows", log.display()),
        };
        if found.resolved {
            summary += "\na later attempt succeeded";
        }
        for rule in &found.retry_rules {
            let _ = write!(summary, "\nrule: {rule}");
        }
        Ok(Output::new(summary, found))
    }))
}

fn unplanned() -> Failure {
    Failure::new("there is no configuration").hint("call `plan` first, or name one")
}

/// Replaces the hints of `run` that name flags, which the tool does not have.
fn with_a_tools_remedy(error: skill::Error) -> Failure {
    use skill::Error::{Changed, DamagedRun, Interrupted, Occupied, OnSlurm};
    let hint = match &error {
        Changed(_) | DamagedRun(_) => {
            "go on with that run as it began; only the user can discard it, with \
             `pkg-assistant run --fresh`"
        }
        OnSlurm => "the user can go on with it, with `pkg-assistant run --executor slurm`",
        Occupied { .. } => {
            "give another output_name; only the user can replace a file, with \
             `pkg-assistant run --force`"
        }
        Interrupted { .. } => "the shards that finished are kept; call `run` again to go on",
        _ => return error.into(),
    };
    Failure::from(error).hint(hint)
}

fn tally(completion: &Completion) -> String {
    format!("{}: {completion}", completion.state())
}

fn ran(summary: &Summary) -> Output {
    let mut lines = vec![tally(&summary.completion)];
    let failures = summary.shards.iter().filter_map(|it| it.failure.as_ref());
    lines.extend(failures.map(|it| format!("{}: {}", it.error_class, it.cause)));
    let changes = summary.shards.iter().flat_map(|it| &it.changes);
    lines.extend(changes.map(|change| format!("retried with {change}")));
    lines.dedup();
    lines.extend((summary.output.iter()).map(|it| format!("output: {}", it.display())));
    lines.push(format!("log: {}", summary.log.display()));
    output(lines.join("\n"), summary)
}
