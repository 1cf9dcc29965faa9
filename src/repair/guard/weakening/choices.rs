//! What a user may ask of a package: its variants, and the conflicts that rule specs out.

use super::Loss;
use super::condition::{covers, implies, is_live};
use crate::spack::recipe::{Directive, Recipe, Scope, Value};

pub fn losses(old: &Recipe, new: &Recipe) -> Vec<Loss> {
    let mut losses = Vec::new();
    for was in old.named("variant").filter(|d| is_live(&d.conditions())) {
        let subject = format!("variant {}", name(was));
        let what = variant_loss(was, &subject, old, new);
        losses.extend(what.map(|what| Loss::new(&subject, what)));
    }
    for kind in ["conflicts", "requires"] {
        for now in new.named(kind) {
            if !old.named(kind).any(|was| excludes_no_more(now, was)) {
                let mut call = now.call.clone();
                call.keywords.remove("msg");
                let what = format!("ruled out more specs with `{call}`");
                losses.push(Loss::new(&call.to_string(), what));
            }
        }
    }
    losses
}

fn name(variant: &Directive) -> String {
    let name = variant.call.argument(0, "name");
    name.map(Value::plain).unwrap_or_default()
}

fn variant_loss(was: &Directive, subject: &str, old: &Recipe, new: &Recipe) -> Option<String> {
    let [before, after] = [old, new].map(|recipe| {
        let same = recipe.named("variant").filter(|d| name(d) == name(was));
        same.filter(|d| is_live(&d.conditions()))
            .collect::<Vec<_>>()
    });
    let in_force: Vec<_> = after.iter().filter(|now| covers(now, was)).collect();
    let Some(last) = in_force.last() else {
        return Some(if after.is_empty() {
            format!("removed {subject}")
        } else {
            format!("put {subject} under a narrower condition")
        });
    };
    if before.iter().any(|was| was.is_damaged()) {
        return None;
    }
    let offered = values(was);
    // A default that is none of the values stops every concretization, so changing it is the
    // repair.
    let is_listed = |default: &str| offered.iter().any(|value| value == default);
    let has_plain_list = was.call.argument(3, "values").is_some_and(|values| {
        matches!(values, Value::List(items) if items.iter().all(|item| item.text().is_some()))
    });
    if !has_plain_list || default(was).split(',').all(is_listed) {
        let is_new = |now: &&&Directive| before.iter().all(|was| default(was) != default(now));
        let is_kept = in_force.iter().any(|now| default(now) == default(was));
        if let Some(now) = after.iter().find(is_new).or((!is_kept).then_some(last)) {
            let (from, to) = (default(was), default(now));
            return Some(format!(
                "changed the default of {subject} from {from} to {to}"
            ));
        }
    }
    let is_offered = |value: &String| in_force.iter().any(|now| values(now).contains(value));
    let dropped = offered.iter().find(|value| !is_offered(value))?;
    Some(format!("removed the value {dropped} from {subject}"))
}

fn default(variant: &Directive) -> String {
    let given = variant.call.argument(1, "default");
    let chained = match variant.call.argument(3, "values") {
        Some(Value::Call(call)) if call.name.ends_with(".with_default") => call.positional.first(),
        _ => None,
    };
    let Some(default) = given.or(chained) else {
        return "False".into();
    };
    let items: Vec<_> = default.items().iter().map(Value::plain).collect();
    let mut items: Vec<_> = items.iter().flat_map(|item| item.split(',')).collect();
    items.sort_unstable();
    items.join(",")
}

/// The strings among a variant's values, however those are put together.
fn values(variant: &Directive) -> Vec<String> {
    let values = variant.call.argument(3, "values").map(Value::to_string);
    let values = values.unwrap_or_default();
    let pieces: Vec<_> = values.split('"').collect();
    let quoted = pieces
        .chunks_exact(2)
        .filter(|pair| !pair[0].ends_with("when="));
    quoted.map(|pair| pair[1].to_owned()).collect()
}

/// Whether everything that `now` rules out was ruled out by `was`.
fn excludes_no_more(now: &Directive, was: &Directive) -> bool {
    if was.is_damaged() {
        let spec = |d: &Directive| d.call.positional.first().map(Value::plain);
        return spec(now)
            .unwrap_or_default()
            .starts_with(&spec(was).unwrap_or_default());
    }
    if now.call.name == "requires" {
        let still_allowed = |spec| now.call.positional.contains(spec);
        return was.call.positional.iter().all(still_allowed)
            && implies(&now.conditions(), &was.conditions());
    }
    let excluded = |conflict: &Directive| {
        let mut conditions = conflict.conditions();
        let spec = conflict.call.argument(0, "conflict_spec");
        conditions.extend(spec.cloned().map(Scope::When));
        conditions
    };
    implies(&excluded(now), &excluded(was))
}
