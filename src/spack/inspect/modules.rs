//! Whether the installed Python, Perl and R modules load.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::programs::MACHINE;
use super::{Extent, Findings, Objection, Survey, missing_module};

/// What the loader says of compiled code that was linked wrongly, and the survey of a crash.
const BROKEN: [&str; 3] = [
    "undefined symbol",
    "cannot open shared object",
    "ended with SIG",
];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Module {
    language: String,
    name: String,
    rank: Rank,
    #[serde(default)]
    error: Option<String>,
    /// The module that it could not find.
    #[serde(default)]
    missing: Option<String>,
    /// It is a package that offers nothing until one of its modules is imported.
    #[serde(default)]
    is_facade: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Language {
    language: String,
    has_interpreter: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Rank {
    /// What a user imports first.
    Main,
    /// Compiled code inside a package.
    Extension,
    /// Any other, which may be for an optional feature or for another platform.
    Part,
}

impl Module {
    pub fn has_loaded(&self) -> bool {
        self.error.is_none()
    }

    fn objection(&self) -> Objection {
        let error = self.error.as_deref().unwrap_or_default();
        let objection = Objection::to_part(
            &self.name,
            format!("{} cannot be loaded: {error}", self.name),
        );
        match &self.missing {
            Some(name) => objection.undeclared(Some(missing_module(&self.language, name))),
            None => objection.hinted("check the versions of its interpreter and its dependencies"),
        }
    }
}

pub(super) fn judge(survey: &Survey, findings: &mut Findings) {
    for Language {
        language,
        has_interpreter,
    } in &survey.out_of_reach
    {
        let cause = if *has_interpreter {
            format!("`spack load` does not put its {language} modules on the interpreter's path")
        } else {
            format!(
                "its {language} modules cannot be used, since {language} is no run-time dependency"
            )
        };
        if survey.has_only_modules() {
            let hint = "`extends()` declares the interpreter, and sets its path";
            findings
                .objections
                .push(Objection::from(cause).hinted(hint));
        } else {
            findings.warnings.push(cause);
        }
    }
    for modules in survey.modules.chunk_by(|a, b| a.language == b.language) {
        judge_language(modules, survey, findings);
    }
}

fn judge_language(modules: &[Module], survey: &Survey, findings: &mut Findings) {
    let of_rank = |rank| modules.iter().filter(move |it| it.rank == rank);
    let is_optional = |module: &Module| {
        let python = survey.python.as_ref().zip(module.missing.as_ref());
        python.is_some_and(|(python, missing)| python.is_for_an_extra(missing))
    };
    let is_any_usable = of_rank(Rank::Main).any(Module::has_loaded);
    for module in modules {
        let Some(error) = &module.error else { continue };
        let is_fault = match module.rank {
            Rank::Main => !(is_any_usable && is_optional(module)),
            Rank::Extension => BROKEN.iter().any(|words| error.contains(words)),
            Rank::Part => false,
        };
        let mut objection = module.objection();
        if is_fault && MACHINE.is_match(error) {
            let warning = format!("{}; it could not be tried here", objection.cause);
            findings.warnings.push(warning);
        } else if is_fault {
            if !is_any_usable {
                objection.extent = Extent::Whole;
            }
            findings.objections.push(objection);
        }
    }

    let is_own = |name: &String| modules.iter().any(|it| it.name == *name);
    let lacking = of_rank(Rank::Part).chain(of_rank(Rank::Extension));
    let lacking: Vec<_> = lacking
        .filter(|it| it.missing.as_ref().is_some_and(|name| !is_own(name)) && !is_optional(it))
        .collect();
    let failing = of_rank(Rank::Part).filter(|it| !it.has_loaded() && !is_optional(it));
    let failing: Vec<_> = failing.collect();
    // Where no main module does anything, the parts are all that a user has.
    let is_up_to_parts = of_rank(Rank::Main).all(|it| it.is_facade);
    if is_up_to_parts && !failing.is_empty() && failing.len() * 2 >= of_rank(Rank::Part).count() {
        findings.objections.push(failing[0].objection());
    } else if let Some(first) = lacking.first() {
        let names: BTreeSet<_> = lacking
            .iter()
            .filter_map(|it| it.missing.as_deref())
            .collect();
        let names: Vec<_> = names.into_iter().take(5).collect();
        let others = match lacking.len() {
            1 => String::new(),
            count => format!(" and {} more", count - 1),
        };
        findings.warnings.push(format!(
            "{}{others} cannot be loaded without {}, which may be optional",
            first.name,
            names.join(", ")
        ));
    }
}
