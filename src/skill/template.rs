//! Strict minijinja, with a bound on time and memory, for templates and formulas.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;
use std::{iter, thread};

use minijinja::value::{Rest, ValueKind};
use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, Expression, State, UndefinedBehavior, Value,
};

use super::yaml;
use crate::files::written::yaml::DEEPEST;
use crate::text::one_line;

/// The most instructions for one evaluation. Each may allocate about 64 bytes.
const FUEL: u64 = 1_000_000;
const LARGEST_TEMPLATE: usize = 32 << 10;
const LARGEST_FORMULA: usize = 4 << 10;
/// The stack size: minijinja recurses for each operator of a chain. Only what is used takes memory.
const STACK: usize = 256 << 20;
/// The time limit, for work that uses no fuel, such as comparing large lists.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const RUNAWAY: &str = "it runs too long, or makes too much text";

pub const ENV_VARIABLES: &[&str] = &["skill", "upstream", "device", "threads", "seed"];
pub const FILE_VARIABLES: &[&str] = &["config", "input", "output"];
pub const CONFIG_VARIABLES: &[&str] = &["base", "plan"];
const FORMULA_VARIABLES: &[&str] = &[
    "event",
    "batch",
    "device",
    "threads",
    "shard_size",
    "parameters",
    "config",
    "input",
];

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(50);
    // The one can build a value that holds itself, and the other prints without fuel.
    environment.remove_global("namespace");
    environment.remove_global("debug");
    environment.add_filter("tojson", to_json);
    environment.add_function("min", |all: Rest<Value>| extreme(&all, Ord::min));
    environment.add_function("max", |all: Rest<Value>| extreme(&all, Ord::max));
    environment.add_function("ceil", f64::ceil);
    environment.add_function("floor", f64::floor);
    environment.add_function("sqrt", f64::sqrt);
    environment.add_function("log", f64::ln);
    environment
});

fn to_json(state: &State, value: &Value) -> Result<String, Error> {
    pay_for(state, value, 0)?;
    let json = serde_json::to_value(value);
    let json = json.map_err(|error| Error::new(ErrorKind::BadSerialization, error.to_string()))?;
    Ok(yaml::inline(&json))
}

/// Charges fuel for a value's size as text, which is vast if a list holds another many times over.
fn pay_for(state: &State, value: &Value, depth: usize) -> Result<(), Error> {
    state.consume_fuel(1 + value.as_str().map_or(0, str::len) as u64 / 64)?;
    match value.kind() {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        _ if depth > DEEPEST => Err(Error::new(
            ErrorKind::InvalidOperation,
            format!("a value is nested more than {DEEPEST} deep"),
        )),
        kind @ (ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) => {
            value.try_iter()?.try_for_each(|item| {
                if kind == ValueKind::Map {
                    pay_for(state, &value.get_item(&item)?, depth + 1)?;
                }
                pay_for(state, &item, depth + 1)
            })
        }
        _ => Ok(()),
    }
}

fn extreme(all: &[Value], pick: fn(Value, Value) -> Value) -> Result<Value, Error> {
    let numbers = Some(all).filter(|all| all.iter().all(Value::is_number));
    let found = numbers.and_then(|all| all.iter().cloned().reduce(pick));
    found.ok_or_else(|| Error::new(ErrorKind::InvalidOperation, "min and max take numbers"))
}

/// Makes the items in a thread that is left behind if one of them takes longer than `limit`.
fn in_thread<T: Send + 'static>(
    mut items: impl Iterator<Item = Result<T, String>> + Send + 'static,
    limit: Duration,
) -> impl FnMut() -> Result<T, String> {
    let (sender, receiver) = mpsc::channel();
    let started = thread::Builder::new()
        .stack_size(STACK)
        .spawn(move || drop(items.try_for_each(|item| sender.send(item))));
    move || match &started {
        Ok(_) => receiver.recv_timeout(limit).map_err(|_| RUNAWAY)?,
        Err(error) => Err(format!("no thread can be started for it: {error}")),
    }
}

/// Works on a source of at most `largest` bytes, for a limited time.
fn contained<T: Send + 'static>(
    source: &str,
    largest: usize,
    work: impl FnOnce(&str) -> Result<T, Error> + Send + 'static,
) -> Result<T, String> {
    if source.len() > largest {
        return Err(format!("it is larger than {} KiB", largest >> 10));
    }
    let source = source.to_owned();
    let work = move || work(&source).map_err(|error| explain(&error, &source));
    in_thread(iter::once_with(work), TIME_LIMIT)()
}

pub fn render(source: &str, variables: &Value) -> Result<String, String> {
    let variables = variables.clone();
    contained(source, LARGEST_TEMPLATE, |source| {
        ENVIRONMENT.render_str(source, variables)
    })
}

/// Finds what would make rendering fail whatever the values are.
pub fn check(source: &str, known: &[&str]) -> Result<(), String> {
    let used = contained(source, LARGEST_TEMPLATE, |source| {
        let template = ENVIRONMENT.template_from_str(source)?;
        Ok(template.undeclared_variables(false))
    })?;
    check_names(used, known)
}

fn check_names(mut used: HashSet<String>, known: &[&str]) -> Result<(), String> {
    used.retain(|name| {
        !known.contains(&name.as_str()) && !ENVIRONMENT.globals().any(|(global, _)| global == name)
    });
    match used.iter().min() {
        Some(name) => Err(format!(
            "`{name}` is undefined; the variables are {}",
            known.join(", ")
        )),
        None => Ok(()),
    }
}

fn explain(error: &Error, source: &str) -> String {
    let what = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => RUNAWAY.into(),
        (kind, Some(detail)) => format!("{kind}: {}", one_line(detail, 200)),
        (kind, None) => kind.to_string(),
    };
    let line = error.line().unwrap_or(1);
    let text = one_line(
        source
            .lines()
            .nth(line.saturating_sub(1))
            .unwrap_or_default(),
        120,
    );
    match source.lines().count() {
        0 | 1 => format!("{what}, in `{text}`"),
        _ => format!("{what}, in line {line}: `{text}`"),
    }
}

#[derive(Clone)]
pub struct Formula {
    source: String,
    expression: Arc<Expression<'static, 'static>>,
}

impl Formula {
    pub fn compile(source: String, parameters: &[&str]) -> Result<Self, String> {
        let (expression, [names, paths]) = contained(&source, LARGEST_FORMULA, |source| {
            let expression = ENVIRONMENT.compile_expression_owned(source.to_owned())?;
            let used = [false, true].map(|nested| expression.undeclared_variables(nested));
            Ok((Arc::new(expression), used))
        })?;
        check_names(names, FORMULA_VARIABLES)?;
        for path in paths {
            let mut steps = path.split('.');
            if let (Some("parameters"), Some(name)) = (steps.next(), steps.next())
                && !parameters.contains(&name)
            {
                return Err(format!("there is no parameter `{name}`"));
            }
        }
        Ok(Self { source, expression })
    }

    /// Evaluates it for each set of variables. Each call of the result gives the next amount.
    pub fn amounts(&self, each: Vec<Value>) -> impl FnMut() -> Result<f64, String> + use<> {
        let formula = self.clone();
        let amounts = each.into_iter().map(move |it| formula.evaluate(it));
        in_thread(amounts, TIME_LIMIT)
    }

    fn evaluate(&self, variables: Value) -> Result<f64, String> {
        let value = self.expression.eval(variables);
        let value = value.map_err(|error| explain(&error, &self.source))?;
        match f64::try_from(value.clone()) {
            Ok(number) if value.is_number() && number.is_finite() && number >= 0.0 => Ok(number),
            _ if value.is_number() => Err(format!(
                "`{}` gives {value}, which is not an amount",
                self.source
            )),
            _ => Err(format!(
                "`{}` gives a value of type {}, which is not an amount",
                self.source,
                value.kind()
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use minijinja::context;

    use super::*;

    #[test]
    fn a_runaway_template_is_stopped() {
        let shared = format!("{{% set a = 1 %}}{}", "{% set a = [a, a, a] %}".repeat(25));
        let doubled = format!("{{% set a = 'x' %}}{}", "{% set a = a ~ a %}".repeat(50));
        let nested = format!("{{% set a = 1 %}}{}", "{% set a = [a] %}".repeat(40));
        for (source, reason) in [
            (
                "{% for a in range(9999) %}{% for b in range(9999) %}x{% endfor %}{% endfor %}",
                "runs too long",
            ),
            ("{{ 'x' * 99999999 }}", "too much text"),
            (&doubled, "too much text"),
            (&(shared + "{{ a | tojson }}"), "too much text"),
            (&(nested + "{{ a | tojson }}"), "nested more than 32 deep"),
            (
                "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
                "recursion limit",
            ),
            (
                "{% set a = namespace() %}{% set a.b = a %}{{ a }}",
                "`namespace` is undefined",
            ),
            (&"x".repeat(LARGEST_TEMPLATE + 1), "larger than 32 KiB"),
        ] {
            let result = check(source, &[]).and_then(|()| render(source, &context! {}));
            let error = result.unwrap_err();
            assert!(error.contains(reason), "{error}");
        }
    }

    #[test]
    fn a_long_chain_fits_the_stack() {
        let variables = context! { x => 1 };
        let branches = "{%elif 0%}".repeat(3000);
        let source = format!("{{% if 0 %}}{branches}{{% else %}}{{{{ x }}}}{{% endif %}}");
        assert_eq!(render(&source, &variables).unwrap(), "1");
    }

    #[test]
    fn work_that_burns_no_fuel_is_left_behind() {
        let (_never, waiting) = mpsc::channel::<()>();
        let endless = iter::once_with(move || Ok(waiting.recv()));
        assert_eq!(in_thread(endless, Duration::ZERO)().unwrap_err(), RUNAWAY);
    }

    #[test]
    fn nothing_undefined_is_written() {
        let variables = context! { base => context! {} };
        for source in [
            "{{ base.x }}",
            "{{ base.x | tojson }}",
            "{{ [base.x] | tojson }}",
            "{{ min(base.x, 1) }}",
        ] {
            assert!(render(source, &variables).is_err(), "{source}");
        }
        let source = "{{ base.x | default(0.0000001) | tojson }}";
        assert_eq!(render(source, &variables).unwrap(), "1.0e-7");
    }

    #[test]
    fn a_formula_gives_an_amount_or_an_error() {
        let evaluate = |source: &str| {
            Formula::compile(source.into(), &[])?.amounts(vec![context! { batch => 9 }])()
        };
        assert_eq!(
            evaluate("min(batch, 20.5) + ceil(sqrt(batch) / 2)"),
            Ok(11.0)
        );
        for source in [
            "-batch",
            "'x'",
            "true",
            "log(0)",
            "bacth",
            "parameters.k",
            "event.x",
            "1 +",
        ] {
            assert!(evaluate(source).is_err(), "{source}");
        }
    }
}
