//! The variants that a recipe declares, and the settings that a spec can give them.

use std::collections::BTreeMap;

use crate::spack::recipe::{Case, Recipe, Scope, Term, Value};

#[derive(Default)]
pub struct Variant {
    /// Its default as a spec writes it, such as `~mpi` or `precision=double`.
    pub default: Option<String>,
    /// Each setting, with the conditions under which it exists.
    pub settings: BTreeMap<String, Case>,
}

impl Variant {
    pub fn all(recipe: &Recipe) -> BTreeMap<String, Self> {
        let mut all = BTreeMap::<_, Self>::new();
        for directive in recipe.named("variant").chain(recipe.named("build_system")) {
            let call = &directive.call;
            let (name, values) = match call.positional.first().and_then(Value::text) {
                _ if call.name == "build_system" => ("build_system", &call.positional[..]),
                Some(name) => (
                    name,
                    call.keywords.get("values").map_or(&[][..], Value::items),
                ),
                None => continue,
            };
            let when = |scope: Scope| match scope {
                Scope::When(spec) => holding(&spec),
                Scope::If(_) | Scope::For(_) => None,
            };
            let conditions: Case = directive
                .conditions()
                .into_iter()
                .filter_map(when)
                .collect();
            let mut settings = Vec::new();
            let default = match call
                .argument(1, "default")
                .filter(|_| name != "build_system")
            {
                Some(Value::Code(code)) if code == "True" || code == "False" => {
                    settings.extend(['+', '~'].map(|sign| (format!("{sign}{name}"), Case::new())));
                    Some(settings[usize::from(code == "False")].0.clone())
                }
                _ => {
                    add_values(name, values, &[], &mut settings);
                    let default = call.keywords.get("default").and_then(Value::text);
                    default.map(|value| format!("{name}={value}"))
                }
            };
            // One that is declared twice has other defaults and values in each place.
            let is_first = !all.contains_key(name);
            let variant = all.entry(name.to_owned()).or_default();
            variant.default = default.filter(|it| is_first || variant.default.as_ref() == Some(it));
            for (setting, own) in settings {
                let case = [&conditions[..], &own].concat();
                variant
                    .settings
                    .entry(setting)
                    .and_modify(Vec::clear)
                    .or_insert(case);
            }
        }
        all
    }

    pub fn other_than_default(&self) -> impl Iterator<Item = &String> {
        (self.settings.keys()).filter(|it| Some(*it) != self.default.as_ref())
    }
}

/// Collects values, also from calls such as `conditional("a", when="@2:")`.
fn add_values(name: &str, values: &[Value], around: &[Term], found: &mut Vec<(String, Case)>) {
    for value in values {
        match value {
            Value::Text(text) => found.push((format!("{name}={text}"), around.to_vec())),
            Value::List(items) => add_values(name, items, around, found),
            Value::Call(call) => {
                let own = Vec::from_iter(call.keywords.get("when").and_then(holding));
                if !call.name.contains('.') {
                    add_values(name, &call.positional, &[around, &own].concat(), found);
                }
            }
            Value::Code(_) => {}
        }
    }
}

fn holding(spec: &Value) -> Option<Term> {
    let spec = spec.text()?.to_owned();
    Some(Term { spec, holds: true })
}
