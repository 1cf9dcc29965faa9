//! One spec's [`Verification`] with one toolchain, and the flat JSON that reports show it as.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::change::{Base, Change};
use crate::diagnosis::{Category, Diagnosis, Place};
use crate::runner::{ImageId, Toolchain};
use crate::spack::result::{NodeSummary, Unjudged};
use crate::spack::{Checks, DagHash, Error, Failure, Outcome, Phase, Spec, Tests, Verification};

/// A verification, and its place in a matrix. It answers whatever a [`Verification`] does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Json", from = "Json")]
pub struct Cell {
    pub spec: Spec,
    pub verification: Verification,
    pub seconds: f64,
    /// The log that holds the cause, or else the whole transcript.
    pub log: Option<PathBuf>,
    /// Its [`WorkDir`](crate::spack::WorkDir), which keeps the stage of a failed build.
    pub work: Option<PathBuf>,
    /// The spec that it was chosen as a dependent of.
    pub dependent_of: Option<Spec>,
    /// `None` unless it was compared, and both sides could be judged.
    pub change: Option<Change>,
    pub base: Option<Base>,
}

impl std::ops::Deref for Cell {
    type Target = Verification;

    fn deref(&self) -> &Verification {
        &self.verification
    }
}

impl Cell {
    /// The cell of a verification that has ended, with the time that its jobs took.
    pub fn recorded(spec: &Spec, verification: Verification) -> Self {
        Self {
            spec: spec.clone(),
            seconds: verification.jobs.iter().map(|job| job.seconds).sum(),
            log: verification.diagnosis().and_then(|it| it.log.clone()),
            work: None,
            dependent_of: None,
            change: None,
            base: None,
            verification,
        }
    }

    /// The cell of a spec that an error kept from being verified.
    pub fn error(spec: &Spec, toolchain: Toolchain, error: &dyn miette::Diagnostic) -> Self {
        Self {
            // An empty sum is -0.0.
            seconds: 0.0,
            ..Self::recorded(spec, Verification::prevented(toolchain, error))
        }
    }

    /// Its name in reports: `spec (toolchain)`.
    pub fn name(&self) -> String {
        Self::name_of(&self.spec, self.toolchain)
    }

    pub(super) fn name_of(spec: &Spec, toolchain: Toolchain) -> String {
        format!("{spec} ({toolchain})")
    }

    /// The cause, after the name of the dependency that failed, if one did. Empty for a pass.
    pub fn full_cause(&self) -> String {
        let cause = self.cause().unwrap_or_default();
        let package = self.diagnosis().and_then(|it| it.package.as_deref());
        match package.filter(|it| *it != self.spec.name()) {
            Some(dependency) => format!("in {dependency}: {cause}"),
            None => cause.to_owned(),
        }
    }

    /// Whether it failed, and does so at the base too.
    pub fn was_broken_already(&self) -> bool {
        self.outcome() == Outcome::Failed && self.change == Some(Change::Same)
    }

    /// Whether its error is that the user stopped the command.
    pub fn is_interrupted(&self) -> bool {
        self.outcome() == Outcome::Error && self.cause() == Some(&Error::Cancelled.to_string())
    }
}

/// A cell in `verify --json`, `report.json` and `cell.json`.
#[derive(Serialize, Deserialize)]
struct Json {
    spec: Spec,
    toolchain: Toolchain,
    outcome: Outcome,
    #[serde(rename = "stage")]
    phase: Option<Phase>,
    category: Option<Category>,
    cause: Option<String>,
    hint: Option<String>,
    package: Option<String>,
    excerpt: Option<String>,
    dag_hash: Option<DagHash>,
    /// The root's version and the graph, of a cell that was only concretized.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    nodes: Option<Vec<NodeSummary>>,
    compilers: BTreeMap<String, String>,
    producers: Vec<String>,
    built: Vec<String>,
    from_binary_cache: Vec<String>,
    #[serde(default)]
    checks: Checks,
    tests: Option<Tests>,
    warnings: Vec<String>,
    seconds: f64,
    image: Option<ImageId>,
    log: Option<PathBuf>,
    /// Where the cause is in that log.
    place: Option<Place>,
    work: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dependent_of: Option<Spec>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    base: Option<Base>,
}

impl From<Cell> for Json {
    fn from(cell: Cell) -> Self {
        let it = cell.verification;
        Self {
            spec: cell.spec,
            toolchain: it.toolchain,
            outcome: it.outcome(),
            phase: it.failed_phase(),
            category: it.category(),
            cause: it.cause().map(str::to_owned),
            hint: it.hint().map(str::to_owned),
            package: it.diagnosis().and_then(|it| it.package.clone()),
            excerpt: it.excerpt().map(str::to_owned),
            place: it.diagnosis().and_then(|it| it.place),
            dag_hash: it.dag_hash,
            version: (it.unbuilt.iter().flatten().next()).map(|root| root.version.clone()),
            nodes: it.unbuilt,
            compilers: it.compilers,
            producers: it.producers,
            built: it.built,
            from_binary_cache: it.from_binary_cache,
            checks: it.checks,
            tests: it.tests,
            warnings: it.warnings,
            seconds: cell.seconds,
            image: it.image,
            log: cell.log,
            work: cell.work,
            dependent_of: cell.dependent_of,
            change: cell.change,
            base: cell.base,
        }
    }
}

/// The JSON has no jobs and no commits, and a failure's signature is made anew from its cause.
impl From<Json> for Cell {
    fn from(json: Json) -> Self {
        let cause = json.cause.unwrap_or_default();
        let failure = json.phase.zip(json.category).map(|(phase, category)| {
            let diagnosis = Diagnosis {
                cause: cause.clone(),
                hint: json.hint.clone(),
                log: json.log.clone(),
                place: json.place,
                excerpt: json.excerpt.unwrap_or_default(),
                ..Diagnosis::new(category, &cause, json.package)
            };
            Failure { phase, diagnosis }
        });
        let mut verification = Verification {
            toolchain: json.toolchain,
            image: json.image,
            dag_hash: json.dag_hash,
            unbuilt: json.nodes,
            compilers: json.compilers,
            producers: json.producers,
            checks: json.checks,
            tests: json.tests,
            built: json.built,
            from_binary_cache: json.from_binary_cache,
            warnings: json.warnings,
            failure,
            ..Verification::default()
        };
        if verification.outcome() != json.outcome {
            verification.unjudged = Some(Unjudged {
                outcome: json.outcome,
                cause,
                hint: json.hint,
            });
        }
        Self {
            spec: json.spec,
            verification,
            seconds: json.seconds,
            log: json.log,
            work: json.work,
            dependent_of: json.dependent_of,
            change: json.change,
            base: json.base,
        }
    }
}

#[cfg(test)]
impl Cell {
    /// A cell with the default toolchain, whose cause and excerpt are `text` unless it passed.
    pub fn sample(spec: &Spec, outcome: Outcome, text: &str) -> Self {
        let mut json = Json::from(Self::recorded(spec, Verification::default()));
        (json.outcome, json.cause, json.excerpt) = (outcome, Some(text.into()), Some(text.into()));
        if outcome == Outcome::Failed {
            (json.phase, json.category) = (Some(Phase::Build), Some(Category::Unknown));
        }
        json.nodes = (outcome == Outcome::Concretized).then(Vec::new);
        json.into()
    }
}

#[test]
fn the_cells_of_a_stored_report_are_written_back_as_they_were() {
    use crate::files::samples::{lost, path, stored};

    let results = stored(&path(1, "report.json"))["results"].take();
    let cells: Vec<Cell> = serde_json::from_value(results.clone()).unwrap();
    assert_eq!(lost(&results, &cells), [""; 0]);
    let outcomes: Vec<_> = cells.iter().map(|it| it.outcome().to_string()).collect();
    assert_eq!(outcomes, ["passed", "failed", "error", "error"]);
}
