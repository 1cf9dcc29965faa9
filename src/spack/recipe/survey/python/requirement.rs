//! Turns Python's requirements, with their markers and extras, into needs.

use pep508_rs::{
    ExtraOperator, MarkerEnvironment, MarkerEnvironmentBuilder, MarkerExpression, MarkerTree,
    MarkerValueVersion, VersionOrUrl,
};

use crate::diagnosis::Missing;
use crate::spack::recipe::survey::{Bounds, Gate, Need, Survey};
use crate::text::one_line;

/// The longest requirement that is read. A marker's cost doubles with each of its terms.
const MAX_BYTES: usize = 600;
const MAX_REQUIREMENTS: usize = 2000;

/// One requirement as a file has it, and the markers that its place there adds.
#[derive(Clone)]
pub struct Requirement {
    text: String,
    markers: Vec<String>,
}

/// One way for a marker to hold: with an extra or without, and on which Pythons.
type Case = (Option<String>, Bounds);

impl Requirement {
    /// One for each line that is not blank or a comment.
    pub fn all<'a>(lines: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = Self> {
        let lines = lines.into_iter().flat_map(str::lines);
        let lines = lines.filter_map(|line| Some(line.split(" #").next()?.trim()));
        let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        lines.map(|line| Self {
            text: line.to_owned(),
            markers: Vec::new(),
        })
    }

    /// The same for one extra, and under one marker. Either may be empty.
    pub fn under(mut self, extra: &str, marker: &str) -> Self {
        let extra = (!extra.is_empty()).then(|| format!("extra == '{extra}'"));
        let marker = Some(marker.to_owned()).filter(|it| !it.trim().is_empty());
        self.markers.extend(extra.into_iter().chain(marker));
        self
    }

    /// The distribution's name, in the form in which names are compared.
    pub fn name(&self) -> String {
        let is_end = |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c);
        normalised(self.text.split(is_end).next().unwrap_or_default())
    }

    fn parse(&self) -> Option<pep508_rs::Requirement> {
        let all = self.markers.iter().chain([&self.text]);
        (all.map(String::len).sum::<usize>() <= MAX_BYTES).then_some(())?;
        let mut parsed: pep508_rs::Requirement = self.text.parse().ok()?;
        for marker in &self.markers {
            parsed.marker.and(marker.parse().ok()?);
        }
        Some(parsed)
    }
}

/// A distribution's name in lower case, with `-` between its words.
pub fn normalised(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', '.'], "-")
}

/// A host on which markers are tried. Those on Python's version are not tried, but translated.
fn host(system: &str, machine: &str) -> Option<MarkerEnvironment> {
    let host = MarkerEnvironmentBuilder {
        implementation_name: "cpython",
        implementation_version: "3.13.0",
        os_name: "posix",
        platform_machine: machine,
        platform_python_implementation: "CPython",
        platform_release: "",
        platform_system: system,
        platform_version: "",
        python_full_version: "3.13.0",
        python_version: "3.13",
        sys_platform: &system.to_lowercase(),
    };
    host.try_into().ok()
}

/// The ways in which a marker holds on one host.
fn cases(marker: &MarkerTree, system: &str, machine: &str) -> Vec<Case> {
    if marker.is_true() {
        return vec![Case::default()];
    }
    let host = host(system, machine);
    let narrow = |(extra, pythons): Case, term: MarkerExpression| match term {
        MarkerExpression::Version { key, specifier }
            if key != MarkerValueVersion::ImplementationVersion =>
        {
            let own = Bounds::parse(&specifier.to_string());
            Some((extra, pythons.and(&own)?))
        }
        MarkerExpression::Extra { operator, name } => match operator {
            ExtraOperator::Equal => Some((Some(name.to_string()), pythons)),
            ExtraOperator::NotEqual => Some((extra, pythons)),
        },
        other => {
            let holds = MarkerTree::expression(other).evaluate(host.as_ref()?, &[]);
            holds.then_some((extra, pythons))
        }
    };
    let clauses = marker.to_dnf().into_iter();
    let mut cases: Vec<_> = clauses
        .filter_map(|terms| terms.into_iter().try_fold(Case::default(), &narrow))
        .collect();
    cases.dedup();
    cases
}

/// Adds what the requirements ask for on Linux to a survey, as dependencies of one `kind`.
pub fn add(requirements: &[Requirement], kind: &'static str, file: &str, survey: &mut Survey) {
    let own = survey.name.as_deref().map(normalised);
    let mut gathering = Vec::new();
    for requirement in requirements.iter().take(MAX_REQUIREMENTS) {
        let thing = Missing::PythonModule(requirement.name());
        let Some(parsed) = requirement.parse() else {
            let text = one_line(&requirement.text, 80);
            (survey.unread).push(format!("{file} has {text:?}, which is not a requirement"));
            survey.unneeded.push(thing);
            continue;
        };
        let versions = match &parsed.version_or_url {
            Some(VersionOrUrl::VersionSpecifier(range)) => Bounds::parse(&range.to_string()),
            _ => Bounds::default(),
        };
        let [intel, arm, mac] = [
            ("Linux", "x86_64"),
            ("Linux", "aarch64"),
            ("Darwin", "arm64"),
        ]
        .map(|(system, machine)| cases(&parsed.marker, system, machine));
        let only_arm = arm.iter().filter(|it| !intel.contains(it));
        for case in intel.iter().chain(only_arm) {
            let gate = match &case.0 {
                _ if !intel.contains(case) || !arm.contains(case) => Gate::Maybe,
                Some(extra) => Gate::Option(extra.clone(), true),
                None => Gate::Always,
            };
            let need = Need {
                versions: versions.clone(),
                kind: Some(kind),
                pythons: case.1.clone(),
                is_linux_only: gate != Gate::Maybe && !mac.contains(case),
                extras: parsed.extras.iter().map(ToString::to_string).collect(),
                ..Need::new(thing.clone(), gate)
            };
            if own == Some(requirement.name()) {
                gathering.push(need);
            } else {
                survey.needs.push(need);
            }
        }
        if intel.is_empty() && arm.is_empty() {
            survey.unneeded.push(thing);
        }
    }
    survey.credit(file);
    gather(&gathering, survey);
}

/// Gives an extra the needs of those that it includes by naming its own project.
fn gather(references: &[Need], survey: &mut Survey) {
    let own = survey.needs.clone();
    for reference in references {
        for extra in &reference.extras {
            let gate = Gate::Option(extra.clone(), true);
            let included = own.iter().filter(|it| it.gate == gate).map(|it| Need {
                gate: reference.gate.clone(),
                ..it.clone()
            });
            let room = MAX_REQUIREMENTS.saturating_sub(survey.needs.len());
            survey.needs.extend(included.take(room));
        }
    }
}
