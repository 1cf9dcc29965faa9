//! Whether the installed programs start.

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::gpu::NO_GPU;
use super::libraries::is_driver;
use super::{Extent, Findings, Objection, Promise, Survey, missing_module};
use crate::diagnosis::Missing;
use crate::text::built_in;

/// What a program says when it has got far enough to ask for arguments.
static USAGE: LazyLock<Regex> = LazyLock::new(|| built_in(r"(?im)^(\S+: )?\W*usage\b|\bargc\b"));
/// What it says when it wants something of the machine that a container lacks.
pub(super) static MACHINE: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"(?i)\b(display|lib(cuda|nvidia)|cuda ?(error|driver)|no (\S+ )?(gpu|device)|mpi_init)",
    )
});
/// What differs between two runs that went the same way.
static NOISE: LazyLock<Regex> = LazyLock::new(|| built_in(r"0x[0-9a-f]+|\d+|\(null\)|\s"));
static LACK: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"No module named|Can't locate|NotFound|: (command )?not found"));
/// What a script lacks, in a group that is named for its language.
static LACKED: LazyLock<Regex> = LazyLock::new(|| {
    let lacks = [
        r"No module named '(?<python>[\w.]+)",
        r"Can't locate (?<perl>[\w/]+)\.pm",
        r" (?<tool>[\w.+-]+): (?:command )?not found",
    ];
    built_in(&lacks.join("|"))
});

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Program {
    path: String,
    is_executable: bool,
    is_empty: bool,
    #[serde(default)]
    absent_interpreter: Option<String>,
    /// One for each set of arguments, up to the first that it survived.
    starts: Vec<Start>,
    /// The libraries that it tried to load and did not find, if a signal ended every start.
    #[serde(default)]
    missed_libraries: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct Start {
    arguments: Vec<String>,
    /// The signal, or the line that says why it could not be loaded.
    crash: Option<String>,
    output: String,
    /// An input file that it missed before it crashed.
    sought: Option<String>,
}

impl Program {
    pub fn was_started(&self) -> bool {
        !self.starts.is_empty()
    }

    /// How it dies, if it does so in the same way whatever it is given, and without asking for
    /// input.
    fn death(&self) -> Option<(&str, &str)> {
        let first = self.starts.first()?;
        let words = |start: &Start| {
            let own = (start.arguments.iter())
                .fold(start.output.clone(), |text, it| text.replace(it, ""));
            NOISE.replace_all(&own, "").into_owned()
        };
        let is_alike = |start: &Start| {
            start.crash.is_some() && start.sought.is_none() && words(start) == words(first)
        };
        let crash = first.crash.as_deref()?;
        let has_asked = crash.starts_with("SIG") && USAGE.is_match(&first.output);
        (self.starts.iter().all(is_alike) && !has_asked).then_some((crash, &first.output))
    }
}

fn lacked(crash: &str) -> Option<Missing> {
    let found = LACKED.captures(crash)?;
    let module = |language| Some(missing_module(language, found.name(language)?.as_str()));
    let tool = || Some(Missing::Tool(found.name("tool")?.as_str().into()));
    module("python").or_else(|| module("perl")).or_else(tool)
}

pub(super) fn judge(survey: &Survey, promise: &Promise, findings: &mut Findings) {
    if !survey.is_confined && !survey.programs.is_empty() {
        let warning =
            "no program was started, since this host allows no user namespace to confine it";
        findings.warnings.push(warning.into());
    }
    let programs = survey.programs.iter();
    let mut objections: Vec<_> = programs
        .filter_map(|program| objection(program, survey, promise, &mut findings.warnings))
        .collect();
    let has_other_uses = survey.files.public_libraries > 0 || !survey.modules.is_empty();
    if objections.len() == survey.programs.len()
        && !has_other_uses
        && survey.files.headers.is_empty()
    {
        for objection in &mut objections {
            objection.extent = Extent::Whole;
        }
    }
    findings.objections.extend(objections);
}

fn objection(
    program: &Program,
    survey: &Survey,
    promise: &Promise,
    warnings: &mut Vec<String>,
) -> Option<Objection> {
    let path = &program.path;
    if !program.is_executable {
        return Some(Objection::to_part(
            path,
            format!("{path} is not executable"),
        ));
    }
    if program.is_empty {
        return Some(Objection::to_part(path, format!("{path} is empty")));
    }
    if let Some(interpreter) = &program.absent_interpreter {
        let cause = format!("{path} needs the interpreter {interpreter:?}, which cannot be found");
        let hint = r#"depend on it with `type="run"`, or correct the script's first line"#;
        // No dependency would put it at a fixed path.
        let missing = (!interpreter.contains('/')).then(|| Missing::Tool(interpreter.clone()));
        return Some(
            Objection::to_part(path, cause)
                .undeclared(missing)
                .hinted(hint),
        );
    }
    let Some((crash, output)) = program.death() else {
        let last = program.starts.last()?.crash.as_ref()?;
        warnings.push(format!(
            "{path} failed however it was started, perhaps for lack of input: {last}"
        ));
        return None;
    };
    let is_signal = crash.starts_with("SIG");
    let cause = match output.lines().last().filter(|_| is_signal) {
        Some(line) => format!("{path} dies as it starts, with {crash}: {line}"),
        None if is_signal => format!("{path} dies as it starts, with {crash}"),
        None => format!("{path} dies as it starts: {crash}"),
    };
    let mut absent = survey.libraries.iter().filter(|it| it.is_absent());
    let lacks_optional =
        absent.any(|it| crash.contains(&it.name) && it.may_be_absent(survey, promise));
    let is_optional = (survey.python.as_ref()).is_some_and(|it| it.is_optional_script(path, crash));
    let last_words = if is_signal { output } else { crash };
    let wants_driver =
        NO_GPU.is_match(last_words) || program.missed_libraries.iter().any(|it| is_driver(it));
    let wants_machine = MACHINE.is_match(last_words) || (promise.lacks_gpu && wants_driver);
    if lacks_optional || is_optional || wants_machine {
        warnings.push(format!("{cause}; it could not be tried here"));
        return None;
    }
    let objection = Objection::to_part(path, cause);
    Some(if LACK.is_match(crash) {
        objection.undeclared(lacked(crash))
    } else {
        objection
            .hinted("it does so whatever its arguments; look at the build's warnings and flags")
    })
}
