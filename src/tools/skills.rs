//! The nine tools of `pkg-assistant`. Each calls what the command of the same name calls.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{abridged, command, edits, plan, require_input, require_readable};
use crate::files::Cache;
use crate::hardware;
use crate::harness::tool::{Action, Call, Effect, Failure, Output, Tool};
use crate::harness::{NoSettings, Offer, Role, Tools};
use crate::runner::Backend;
use crate::skill::{
    self, Catalog, Completion, Context, EventId, Overwrite, Resources, RunRequest, Skill, Start,
    Summary, Workspace,
};

type Result<T> = std::result::Result<T, Failure>;
type Prepare<A> = fn(Arc<Skills>, A) -> Result<Action>;

/// What the tools work on: `--workspace`, `--skills-dir` and `--backend`.
pub struct Skills {
    pub workspace: Workspace,
    pub dirs: Vec<PathBuf>,
    pub backend: Backend,
    pub cache: Cache,
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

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

impl Skills {
    /// The plugin that gives the main agent the nine tools.
    pub fn offer(self: &Arc<Self>) -> Offer {
        let skills = Arc::clone(self);
        Offer::new("skills", move |_: NoSettings, scope| {
            (scope.get::<Tools>()?).register(scope, Role::Main, skills.tools()?)
        })
        .inject::<Tools>()
    }

    pub fn catalog(&self) -> std::result::Result<Catalog, skill::Error> {
        Catalog::find(&self.workspace, &self.dirs)
    }

    pub fn tools(self: &Arc<Self>) -> std::result::Result<Vec<Tool>, skill::Error> {
        let tools = [
            self.tool(
                "list_skills",
                "List the installed skills. Each drives one scientific package.",
                Effect::Read,
                |skills, Nothing {}| skills.list(),
            ),
            self.tool(
                "describe_skill",
                "Give a skill's guidance, allowed fields, command and estimation parameters.",
                Effect::Read,
                |skills, Describe { skill }| skills.describe(skill.as_deref()),
            ),
            self.tool(
                "get_hardware",
                "Show the CPUs, memory, disk and GPUs that jobs may use.",
                Effect::Read,
                |skills, Nothing {}| Ok(command(async move |_| Ok(skills.hardware()))),
            ),
            self.tool(
                "plan",
                "Probe an input, choose a batch size that fits, and write the configuration.",
                Effect::Run,
                plan::prepare,
            ),
            self.tool(
                "test",
                "Run one event, to try a configuration before the whole job.",
                Effect::Run,
                Self::test,
            ),
            self.tool(
                "run",
                "Run every event, in shards, and merge their outputs, or go on with an unfinished run. \
                 This can take hours.",
                Effect::Run,
                Self::run,
            ),
            self.tool(
                "check",
                "Compare the events in a run's output with those expected.",
                Effect::Run,
                Self::check,
            ),
            self.tool(
                "diagnose",
                "Give a log's error class, its retry rules and the allowed fields. Changes nothing.",
                Effect::Read,
                Self::diagnose,
            ),
            self.tool(
                "apply_suggestion",
                "Change allowed fields of a configuration. The user sees the diff, and decides.",
                Effect::Edit,
                edits::prepare,
            ),
        ];
        let catalog = self.catalog()?;
        let names: Vec<_> = catalog.names().collect();
        Ok(tools.map(|tool| tool.choices("skill", &names)).into())
    }

    fn tool<A: DeserializeOwned + JsonSchema + 'static>(
        self: &Arc<Self>,
        name: &str,
        description: &str,
        effect: Effect,
        prepare: Prepare<A>,
    ) -> Tool {
        let skills = Arc::clone(self);
        Tool::new(name, description, effect, move |arguments| {
            prepare(Arc::clone(&skills), arguments)
        })
    }

    pub(super) fn load(&self, name: &str) -> Result<Skill> {
        Ok(self.catalog()?.load(name)?)
    }

    pub(super) fn config(&self, skill: &Skill, named: Option<PathBuf>) -> Result<PathBuf> {
        let generated = Some(self.workspace.generated_config(skill)).filter(|it| it.exists());
        let config = named.or(generated).ok_or_else(|| {
            Failure::new("there is no configuration").hint("call `plan` first, or name one")
        })?;
        self.require_readable(&config)?;
        Ok(config)
    }

    pub(super) fn require_readable(&self, file: &Path) -> Result<()> {
        require_readable(file, Some(self.workspace.root()))
    }

    /// The command that does what a call would, from any directory.
    pub(super) fn command_line(
        &self,
        verb: &str,
        paths: &[(&str, &Path)],
        rest: &[String],
    ) -> Option<String> {
        let dirs = self.dirs.iter().map(|it| ("--skills-dir", it.as_path()));
        let own = [("--workspace", self.workspace.root())];
        let mut words = vec!["pkg-assistant".to_owned(), verb.to_owned()];
        for (flag, path) in paths.iter().copied().chain(own).chain(dirs) {
            let path = std::path::absolute(path).ok()?;
            words.extend([flag, path.to_str()?].map(String::from));
        }
        shlex::try_join(words.iter().chain(rest).map(String::as_str)).ok()
    }

    pub(super) fn context(&self, call: Call) -> Context {
        Context {
            workspace: self.workspace.clone(),
            backend: self.backend,
            cache: self.cache.clone(),
            progress: call.progress,
            cancel: call.cancel,
        }
    }

    fn list(&self) -> Result<Action> {
        let catalog = self.catalog()?;
        let names: Vec<_> = catalog.names().collect();
        let mut summary = format!("skills: {}", names.join(", "));
        let mut entries = Vec::new();
        for name in names {
            let (key, text) = match catalog.load(name) {
                Ok(skill) => ("description", skill.description),
                Err(error) => ("error", Failure::from(error).message),
            };
            let _ = write!(summary, "\n{name}: {text}");
            entries.push(json!({"name": name, key: text}));
        }
        let output = Output::new(summary, json!({"skills": entries}));
        Ok(Action::done(output))
    }

    fn describe(&self, name: Option<&str>) -> Result<Action> {
        let Some(name) = name else {
            return Ok(Action::done(super::assistant::guide()));
        };
        let skill = self.load(name)?;
        let summary = format!("{name}: {}\n\n{}", skill.description, skill.guidance.trim());
        Ok(Action::done(Output::new(summary, skill.described())))
    }

    fn hardware(&self) -> Output {
        let found = hardware::probe(self.workspace.root());
        let facts = found.facts().into_iter();
        let facts: Vec<_> = facts.map(|(it, value)| format!("{it}: {value}")).collect();
        Output::new(facts.join("; "), found)
    }

    fn request(
        &self,
        skill: &Skill,
        config: Option<PathBuf>,
        input: PathBuf,
    ) -> Result<RunRequest> {
        require_input(&input)?;
        Ok(RunRequest {
            input,
            config: self.config(skill, config)?,
            output: None,
            log: None,
            overwrite: Overwrite::SameInput,
            resources: Resources::default(),
            seed: None,
            retries: 1,
        })
    }

    fn test(self: Arc<Self>, args: Test) -> Result<Action> {
        let skill = self.load(&args.skill)?;
        let request = self.request(&skill, args.config, args.input)?;
        Ok(command(async move |call| {
            let context = self.context(call);
            let summary = Box::pin(skill::test(&skill, &request, args.event_id, &context));
            Ok(ran(&summary.await?))
        }))
    }

    /// No argument discards a run, or replaces its result.
    fn run(self: Arc<Self>, args: Run) -> Result<Action> {
        let skill = self.load(&args.skill)?;
        let dir = self.workspace.runs(&skill);
        let output = args.output_name.map(|name| {
            let is_plain = Path::new(&name).file_name() == Some(name.as_ref());
            let refusal = || Failure::new(format!("{name:?} is not a plain file name"));
            is_plain.then(|| dir.join(&name)).ok_or_else(refusal)
        });
        let request = RunRequest {
            output: output.transpose()?,
            overwrite: Overwrite::Nothing,
            ..self.request(&skill, args.config, args.input)?
        };
        let start = match args.resume {
            Some(true) => Start::Resume,
            _ => Start::Continue,
        };
        Ok(command(async move |call| {
            let context = self.context(call);
            let summary = Box::pin(skill::run(&skill, &request, start, &context));
            Ok(ran(&summary.await.map_err(with_a_tools_remedy)?))
        }))
    }

    fn check(self: Arc<Self>, args: Check) -> Result<Action> {
        let skill = self.load(&args.skill)?;
        let log = args.log.unwrap_or_else(|| self.workspace.run_log(&skill));
        self.require_readable(&log)?;
        (args.expected.iter()).try_for_each(|file| self.require_readable(file))?;
        Ok(command(async move |call| {
            let (context, expected) = (self.context(call), args.expected.as_deref());
            let found = Box::pin(skill::check(&skill, &log, expected, None, &context)).await?;
            Ok(Output::new(tally(&found), abridged(&found)).met(found.missing.is_empty()))
        }))
    }

    fn diagnose(self: Arc<Self>, args: Diagnose) -> Result<Action> {
        let skill = self.load(&args.skill)?;
        let log = args.log.unwrap_or_else(|| self.workspace.run_log(&skill));
        self.require_readable(&log)?;
        Ok(command(async move |_| {
            let found = skill::diagnose(&skill, &log)?;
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
}

/// The command's hints name flags that the `run` tool does not have.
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
    Output::new(lines.join("\n"), abridged(summary)).met(summary.completion.missing.is_empty())
}
