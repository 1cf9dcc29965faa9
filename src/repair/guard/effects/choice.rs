//! Whether the concretizer still chooses the version and the variants that the session began with.

use serde_json::Value;

use super::{Findings, Terms};
use crate::spack::effects::{Choice, Effects};

const ADVICE: &str = "only goal.spec may choose another";

pub fn judge(now: &Choice, root: Option<&Effects>, terms: &Terms, findings: &mut Findings) {
    let before = root.and_then(|it| it.before.as_ref());
    let versions = [before, root.map(|it| &it.now)].map(|it| it?.versions.as_ref());
    let [old_preferred, new_preferred] = versions.map(|it| it?.preferred.as_ref());
    let first = terms.choice.map(|it| &it.version);
    if let Some(was) = first.or(old_preferred).filter(|was| **was != now.version) {
        let place = |side: usize, version: &String| {
            versions[side]?.releases.iter().position(|it| it == version)
        };
        let is_added = place(0, &now.version).is_none()
            && (place(1, was).zip(place(1, &now.version))).is_some_and(|(was, is)| was < is);
        let what = format!("made the goal concretize to {}, not to {was}", now.version);
        // With no first concretization, a conflict or the site may have ruled that version out.
        let is_steered = first.is_some() || old_preferred != new_preferred;
        if is_steered && !(terms.has_request && is_added) {
            findings.add(true, terms.package, &format!("{what}; {ADVICE}"));
        } else {
            findings.add(false, terms.package, &what);
        }
        // Another version may have other defaults.
        return;
    }
    let is_asked = |name: &String| root.is_some_and(|it| it.asked.contains(name));
    for (name, is) in now.variants.iter().filter(|(name, _)| !is_asked(name)) {
        let defaults = [before, root.map(|it| &it.now)];
        let [old_default, new_default] = defaults.map(|it| Some(&it?.variants.get(name)?.default));
        let was = terms.choice.map_or(old_default, |it| it.variants.get(name));
        let Some(was) = was.filter(|was| written(name, was) != written(name, is)) else {
            continue;
        };
        let (was, is) = (written(name, was), written(name, is));
        let what = format!("made the goal concretize to {is}, not to {was}");
        if terms.choice.is_some() || old_default != new_default {
            findings.add(true, terms.package, &format!("{what}; {ADVICE}"));
        } else {
            findings.add(false, terms.package, &what);
        }
    }
}

/// A variant's value in the syntax of a spec.
fn written(name: &str, value: &Value) -> String {
    let plain = |it: &Value| it.as_str().map_or_else(|| it.to_string(), str::to_owned);
    match value {
        Value::Bool(true) => format!("+{name}"),
        Value::Bool(false) => format!("~{name}"),
        Value::Array(values) => {
            let values: Vec<_> = values.iter().map(plain).collect();
            format!("{name}={}", values.join(","))
        }
        other => format!("{name}={}", plain(other)),
    }
}
