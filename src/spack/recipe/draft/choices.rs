//! Turns a survey's options into variants and arguments, and its needs into dependencies.

use std::collections::BTreeMap;

use super::about::prose;
use crate::diagnosis::Missing;
use crate::spack::recipe::catalog::{self, Catalog};
use crate::spack::recipe::layout::{LINE_LENGTH, bracketed, dependency_type, quoted};
use crate::spack::recipe::survey::{Bounds, Form, Gate, Need, Purpose, Survey, Switch, System};

/// The most variants that a draft offers unasked. A reviewer would question more.
const MAX_VARIANTS: usize = 12;

#[derive(Default)]
pub struct Choices {
    /// Lines of the class body.
    pub variants: Vec<String>,
    pub dependencies: Vec<String>,
    /// Python for each argument of the build system.
    pub arguments: Vec<String>,
    pub open_points: Vec<String>,
    /// The variant of each option.
    names: BTreeMap<String, String>,
}

/// A `depends_on`: its package, versions, type and condition.
type Dependency<'a> = (String, Bounds, Option<&'a str>, String);

impl Choices {
    /// Chooses for a survey. `wanted` are the variants that the goal's spec sets.
    pub fn make(survey: &Survey, catalog: &Catalog, package: &str, wanted: &[&str]) -> Self {
        let mut choices = Self::default();
        choices.choose_options(survey, catalog, package, wanted);
        choices.choose_dependencies(survey, catalog, package);
        choices
    }

    fn choose_options(
        &mut self,
        survey: &Survey,
        catalog: &Catalog,
        package: &str,
        wanted: &[&str],
    ) {
        let project = survey.name.as_deref().unwrap_or(package);
        let shared = Switch {
            option: "BUILD_SHARED_LIBS".into(),
            description: "Build shared libraries".into(),
            default: Some(true),
            form: Form::CmakeOption,
        };
        let shared = match survey.system {
            _ if !wanted.contains(&"shared") => None,
            System::Cmake => Some(shared),
            System::Autotools => Some(Switch {
                option: "shared".into(),
                form: Form::Enable,
                ..shared
            }),
            _ => None,
        };
        for switch in survey.switches.iter().chain(&shared) {
            let name = switch
                .variant(project)
                .filter(|name| self.names.values().all(|it| it != name));
            let is_wanted = name.as_deref().is_some_and(|name| wanted.contains(&name));
            let is_offered = switch.purpose(project) == Purpose::Feature
                && self.variants.len() < MAX_VARIANTS
                && is_safe_to_offer(switch, survey, catalog);
            match name.filter(|_| is_wanted || is_offered) {
                Some(name) => self.add_variant(switch, name),
                None if switch.builds_more_than_needed(project) => {
                    self.arguments
                        .extend(Some(switch.leaving_out(project, "self")).filter(|it| fits(it)));
                }
                None => {}
            }
        }
        let built_in = ["ipo", "strip"];
        for name in wanted.iter().filter(|name| !built_in.contains(name)) {
            if self.names.values().all(|it| it != name) {
                self.open_points.push(format!(
                    "no option of the project matches the spec's variant {name}"
                ));
            }
        }
    }

    fn add_variant(&mut self, switch: &Switch, name: String) {
        let argument = switch.following(&name);
        if !argument.as_deref().is_none_or(fits) {
            return;
        }
        let mut description = prose(
            switch.description.split(". ").next().unwrap_or_default(),
            76,
        );
        if description.is_empty() || description.contains('$') {
            description = prose(&format!("Turn on {}", switch.option), 76);
        }
        let default = if switch.default == Some(true) {
            "True"
        } else {
            "False"
        };
        let arguments = [
            quoted(&name),
            format!("default={default}"),
            format!("description={}", quoted(&description)),
        ];
        self.variants.push(bracketed(4, "variant(", &arguments));
        self.arguments.extend(argument);
        self.names.insert(switch.option.clone(), name);
    }

    /// The `when` of what stands behind a gate: empty for always, and `None` for leaving it out.
    fn condition(&self, gate: &Gate, survey: &Survey, package: &str) -> Option<String> {
        let Gate::Option(option, value) = gate else {
            return (*gate == Gate::Always).then(String::new);
        };
        if let Some(variant) = self.names.get(option) {
            return Some(format!("{}{variant}", if *value { '+' } else { '~' }));
        }
        let (switch, project) = (
            survey.switch(option)?,
            survey.name.as_deref().unwrap_or(package),
        );
        let is_off = switch.builds_more_than_needed(project);
        let setting = if is_off {
            Some(switch.off(project))
        } else {
            switch.default
        };
        (setting == Some(*value)).then(String::new)
    }

    fn choose_dependencies(&mut self, survey: &Survey, catalog: &Catalog, package: &str) {
        let tool = |name: &str, versions| (name.into(), versions, Some("build"), String::new());
        let mut chosen: Vec<Dependency> = Vec::new();
        // What a Python, R or Perl package's metadata lists has a type, and `modules` writes it.
        let is_module = survey.system.prefix().is_some();
        for (name, versions) in survey.tools.iter().filter(|_| !is_module) {
            let is_implied = versions.is_any() && ["cmake", "meson", "rust", "go"].contains(name);
            if !is_implied && *name != package {
                chosen.push(tool(name, versions.clone()));
            }
        }
        for need in (survey.needs.iter()).filter(|it| !is_module || it.kind.is_none()) {
            let Some(when) = self.condition(&need.gate, survey, package) else {
                continue;
            };
            if catalog::is_built_in(&need.thing) {
                continue;
            }
            let Some(found) = catalog.provider(&need.thing) else {
                self.open_points.push(format!(
                    "no known package provides the {}",
                    catalog::describe(&need.thing)
                ));
                continue;
            };
            if matches!(need.thing, Missing::PkgConfig(_)) {
                chosen.push(tool("pkgconfig", Bounds::default()));
            }
            if !catalog::equivalents(&found.name).contains(&package) {
                let versions = self.known_versions(need, &found.name, catalog);
                chosen.push((found.name, versions, need.kind.or(found.kind), when));
            }
        }
        for (index, (name, versions, kind, when)) in chosen.iter().enumerate() {
            let covers = |(at, other): (usize, &Dependency)| {
                let is_wider = other.3.is_empty() && !when.is_empty();
                (&other.0, other.2) == (name, *kind) && (is_wider || at < index && other.3 == *when)
            };
            if !chosen.iter().enumerate().any(covers) {
                let mut arguments = vec![quoted(&format!("{name}{versions}"))];
                arguments.extend((!when.is_empty()).then(|| format!("when={}", quoted(when))));
                arguments.extend(kind.map(dependency_type));
                self.dependencies
                    .push(bracketed(4, "depends_on(", &arguments));
            }
        }
    }

    /// The bounds that a need asks for, if the package has a version within them, as the audit
    /// demands. A virtual gets none, since its versions are not its provider's.
    fn known_versions(&mut self, need: &Need, name: &str, catalog: &Catalog) -> Bounds {
        let Some(recipe) = catalog.recipe(name).filter(|_| !need.versions.is_any()) else {
            return Bounds::default();
        };
        let known = recipe.declared("version");
        if known.iter().any(|it| need.versions.allows(it)) {
            return need.versions.spelt_for(&known);
        }
        self.open_points.push(format!(
            "the project asks for {name}{}, and Spack has no such version",
            need.versions
        ));
        Bounds::default()
    }
}

fn fits(argument: &str) -> bool {
    argument.len() + "        args.append()".len() <= LINE_LENGTH
}

/// Whether a variant would leave the default build as it is, and bring what it needs when it is on.
fn is_safe_to_offer(switch: &Switch, survey: &Survey, catalog: &Catalog) -> bool {
    let gate = Gate::Option(switch.option.clone(), true);
    let needs: Vec<_> = survey
        .needs
        .iter()
        .filter(|need| need.gate == gate)
        .collect();
    let is_met = |need: &&Need| catalog.provider(&need.thing).is_some();
    let brings_packages = !needs.is_empty() && needs.iter().all(is_met);
    match switch.form {
        Form::PythonExtra => brings_packages,
        Form::With => brings_packages && switch.default.is_some(),
        // Left to itself, such a feature would depend on what the machine happens to have.
        Form::MesonFeature => brings_packages || switch.default.is_some(),
        _ => switch.default.is_some(),
    }
}
