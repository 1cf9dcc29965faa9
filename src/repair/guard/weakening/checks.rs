//! A recipe's own tests and sanity checks.

use super::Loss;
use super::condition::{implies, is_live};
use crate::spack::recipe::{Method, Recipe, Scope, Value};

/// The attributes that list checks.
const LISTS: [&str; 5] = [
    "sanity_check_is_file",
    "sanity_check_is_dir",
    "build_time_test_callbacks",
    "install_time_test_callbacks",
    "import_modules",
];

/// Tests that the build systems bring, and that a recipe can override.
const INHERITED: [&str; 7] = [
    "check",
    "installcheck",
    "build_test",
    "install_test",
    "test",
    "test_imports",
    "test_use",
];

pub fn losses(old: &Recipe, new: &Recipe) -> Vec<Loss> {
    let mut losses = method_losses(old, new);
    losses.extend(list_losses(old, new));
    losses
}

fn method_losses(old: &Recipe, new: &Recipe) -> Vec<Loss> {
    let mut losses = Vec::new();
    let mut unclaimed = methods(new);
    let mut wanting = Vec::new();
    // A test may move to another class, as from the package to its builder. So they pair by name:
    // first those that are alike, so that none takes the partner of another with its name.
    for was in methods(old).into_iter().filter(|m| is_check(m, old)) {
        let is_alike = |now: &&Method| {
            (&now.name, now.body, &now.decorators) == (&was.name, was.body, &was.decorators)
                && weakened(was, now, false).is_none()
        };
        match unclaimed.iter().position(is_alike) {
            Some(index) => drop(unclaimed.remove(index)),
            None => wanting.push(was),
        }
    }
    for was in wanting {
        let subject = format!("the test {}()", was.name);
        let partner = unclaimed.iter().position(|now| now.name == was.name);
        let what = match partner.map(|index| unclaimed.remove(index)) {
            Some(now) => weakened(was, now, old.syntax_error.is_some()),
            None if was.body.work == 0 => None,
            None => Some("removed"),
        };
        losses.extend(what.map(|what| Loss::new(&subject, format!("{what} {subject}"))));
    }
    for now in unclaimed {
        let overrides = INHERITED.contains(&now.name.as_str())
            || old
                .methods
                .iter()
                .any(|was| was.name == now.name && is_check(was, old));
        let idles = now.body.work == 0 || now.body.escapes > 0;
        if overrides && idles {
            let subject = format!("the test {}()", now.name);
            let what = format!("overrode {subject} with one that can pass without testing");
            losses.push(Loss::new(&subject, what));
        }
    }
    for attribute in new.attributes.iter().filter(|a| a.class.is_some()) {
        let name = attribute.name.as_str();
        let is_switch = name == "run_tests"
            || INHERITED.contains(&name)
            || old
                .methods
                .iter()
                .any(|was| was.name == name && is_check(was, old));
        if is_switch && old.attributes.iter().all(|was| was.name != name) {
            let what = format!("switched tests off by assigning to `{name}`");
            losses.push(Loss::new(name, what));
        }
    }
    losses
}

/// The definitions that count: a later one replaces an earlier, unless it is under `@when`.
fn methods(recipe: &Recipe) -> Vec<&Method> {
    let mut methods: Vec<&Method> = Vec::new();
    for method in &recipe.methods {
        if method.class.is_some() && is_live(&method.scopes) {
            if method.scopes.is_empty() && method.decorators.iter().all(|d| d.name != "when") {
                methods.retain(|m| (&m.class, &m.name) != (&method.class, &method.name));
            }
            methods.push(method);
        }
    }
    methods
}

fn is_hook(method: &Method) -> bool {
    let mut decorators = method.decorators.iter();
    decorators.any(|d| d.name.ends_with("run_after") || d.name.ends_with("run_before"))
}

/// The `name=value` pairs of `@on_package_attributes`, all of which must hold for the method to
/// run.
fn required_attributes(method: &Method) -> Vec<String> {
    let decorators = method.decorators.iter();
    let gates = decorators.filter(|d| d.name.ends_with("on_package_attributes"));
    let pairs = gates.flat_map(|gate| &gate.keywords);
    pairs
        .map(|(name, value)| format!("{name}={value}"))
        .collect()
}

fn is_check(method: &Method, recipe: &Recipe) -> bool {
    let name = method.name.as_str();
    let says_so = ["check", "test", "verif", "valid", "sanity"]
        .iter()
        .any(|w| name.contains(w));
    let is_callback = LISTS
        .iter()
        .any(|list| items(recipe, list).contains(&method.name));
    name.starts_with("test_") && method.decorators.iter().all(|d| d.name != "property")
        || INHERITED.contains(&name)
        || LISTS.contains(&name)
        || is_callback
        || required_attributes(method).contains(&"run_tests=True".into())
        || is_hook(method) && (says_so || method.body.assertions > 0)
}

fn conditions(method: &Method) -> Vec<Scope> {
    let specs = method.decorators.iter().filter_map(|decorator| {
        let position = usize::from(decorator.name != "when");
        decorator.argument(position, "when").cloned()
    });
    let scopes = method.scopes.iter().cloned();
    let attributes = required_attributes(method).into_iter().map(Scope::If);
    scopes
        .chain(specs.map(Scope::When))
        .chain(attributes)
        .collect()
}

/// How a test was weakened, as words to put before its name. `damaged` says that the old text had
/// a syntax error, which may have hidden a part of it.
fn weakened(was: &Method, now: &Method, damaged: bool) -> Option<&'static str> {
    let (before, after) = (was.body, now.body);
    let is_narrower = !implies(&conditions(was), &conditions(now))
        || before.unconditional_steps > 0 && after.unconditional_steps == 0;
    if before.work > 0 && after.work == 0 {
        Some("emptied")
    } else if is_hook(was) && !is_hook(now) {
        Some("removed the decorator that runs")
    } else if after.escapes > before.escapes && before.work > 0 && !damaged {
        Some("added a way to skip, or to ignore a failure of,")
    } else if after.assertions < before.assertions {
        Some("removed an assertion from")
    } else if after.steps < before.steps {
        Some("removed a step from")
    } else if is_narrower && !damaged {
        Some("narrowed the conditions that run")
    } else {
        None
    }
}

fn list_losses(old: &Recipe, new: &Recipe) -> Vec<Loss> {
    let mut losses = Vec::new();
    let is_set = |recipe: &Recipe, list| recipe.attributes.iter().any(|a| a.name == list);
    for list in LISTS {
        let kept = items(new, list);
        for item in items(old, list).iter().filter(|item| !kept.contains(item)) {
            let subject = format!("{item} from `{list}`");
            losses.push(Loss::new(&subject, format!("removed {subject}")));
        }
        let is_inherited = !list.starts_with("sanity") && !is_set(old, list);
        if is_inherited && is_set(new, list) && kept.is_empty() {
            let what = format!("switched the inherited tests off with an empty `{list}`");
            losses.push(Loss::new(list, what));
        }
    }
    let skipped = items(old, "skip_modules");
    for module in items(new, "skip_modules")
        .iter()
        .filter(|m| !skipped.contains(m))
    {
        let what = format!("took {module} out of the import test with `skip_modules`");
        losses.push(Loss::new(&format!("module {module}"), what));
    }
    losses
}

/// What a list holds once each class has made its last assignment to it.
fn items(recipe: &Recipe, list: &str) -> Vec<String> {
    let mut items = Vec::new();
    for attribute in &recipe.attributes {
        if attribute.name == list && is_live(&attribute.scopes) {
            if !attribute.appends && attribute.scopes.is_empty() {
                items.retain(|(class, _)| *class != &attribute.class);
            }
            let added = attribute.value.items().iter().map(path);
            items.extend(added.map(|item| (&attribute.class, item)));
        }
    }
    items.into_iter().map(|(_, item)| item).collect()
}

/// The path that an item stands for: `join_path("bin", "x")` is `bin/x`.
fn path(item: &Value) -> String {
    match item {
        Value::Call(call) if matches!(call.name.as_str(), "join_path" | "os.path.join") => {
            let parts: Vec<_> = call.positional.iter().map(Value::plain).collect();
            parts.join("/")
        }
        other => other.plain(),
    }
}
