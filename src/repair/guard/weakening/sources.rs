//! Versions, and the checksums and commits that pin what a recipe downloads.

use super::Loss;
use super::condition::{covers, is_live};
use crate::spack::recipe::{Call, Directive, Recipe, Value};

/// The keywords that pin a download. `**` stands for arguments that come from a table.
const PINS: [&str; 11] = [
    "sha256",
    "archive_sha256",
    "sha512",
    "sha384",
    "sha224",
    "sha1",
    "md5",
    "checksum",
    "commit",
    "revision",
    "**",
];

/// The keywords with which Spack may take a checkout, which has no checksum.
const CHECKOUTS: [&str; 6] = ["branch", "tag", "git", "hg", "svn", "cvs"];

pub fn losses(old: &Recipe, new: &Recipe) -> Vec<Loss> {
    let mut losses = version_losses(old, new);
    losses.extend(download_losses(old, new));
    // What is left stands in tables, in calls of the recipe's own functions, or in broken lines.
    let versions = old.named("version").map(|directive| &directive.call);
    let judged = versions.chain(downloads(old)).flat_map(pins);
    let judged: Vec<_> = judged.filter_map(|(_, pin)| pin.text()).collect();
    for digest in old.digests.iter().filter(|d| !new.digests.contains(d)) {
        if !judged.contains(&digest.as_str()) {
            let what = format!("changed or removed the checksum {digest}");
            losses.push(Loss::new(digest, what));
        }
    }
    losses
}

/// A loss that is named by its checksums too, since a recipe with a syntax error may show no more.
fn pinned_loss(subject: &str, was: &Call, what: String) -> Loss {
    let mut loss = Loss::new(subject, what);
    loss.subjects.extend(pins(was).map(|(_, pin)| pin.plain()));
    loss
}

fn version_losses(old: &Recipe, new: &Recipe) -> Vec<Loss> {
    let (old, new) = (versions(old), versions(new));
    let mut losses = Vec::new();
    for (name, was) in &old {
        let subject = format!("version {name}");
        let [before, after] = [&old, &new].map(|all| {
            let same = all.iter().filter(|(other, _)| other == name);
            same.map(|(_, directive)| *directive).collect::<Vec<_>>()
        });
        let in_force: Vec<_> = after.iter().filter(|now| covers(now, was)).collect();
        let keeps = |was: &Directive, now: &Directive| unpinned(&was.call, &now.call).is_none();
        // A version that differs by platform may gain a platform; any other has one source.
        let rival = after.iter().find(|now| {
            !before.iter().any(|was| keeps(was, now))
                && (was.scopes.is_empty() || now.scopes.is_empty() || now.scopes == was.scopes)
        });
        let what = if after.is_empty() {
            Some(format!("removed {subject}"))
        } else if in_force.is_empty() {
            Some(format!("put {subject} under a narrower condition"))
        } else if in_force.iter().any(|now| keeps(was, now)) {
            rival.map(|_| format!("declared {subject} again with another source"))
        } else {
            unpinned(&was.call, &in_force[0].call).map(|what| format!("{what} {subject}"))
        };
        losses.extend(what.map(|what| pinned_loss(&subject, &was.call, what)));
    }
    losses
}

/// New versions that have the checksum or the commit of another, and so would hold its code.
pub fn borrowed_pins(old: &Recipe, new: &Recipe) -> Vec<Loss> {
    let (old, new) = (versions(old), versions(new));
    let texts = |it: &Directive| -> Vec<String> {
        let pins = pins(&it.call).filter_map(|(_, pin)| pin.text());
        pins.map(str::to_lowercase).collect()
    };
    let mut losses = Vec::new();
    for (name, now) in new.iter().filter(|it| old.iter().all(|was| was.0 != it.0)) {
        let own = texts(now);
        let mut others = new.iter().filter(|other| other.0 != *name);
        if let Some((other, _)) = others.find(|it| texts(it.1).iter().any(|pin| own.contains(pin)))
        {
            let what = format!("gave the new version {name} the source of version {other}");
            losses.push(Loss::new(&format!("version {name}"), what));
        }
    }
    losses
}

/// The declarations that count: of two with one name, Spack keeps the later.
pub fn versions(recipe: &Recipe) -> Vec<(String, &Directive)> {
    let mut versions: Vec<(String, &Directive)> = Vec::new();
    for directive in recipe.named("version").filter(|d| is_live(&d.scopes)) {
        let Some(name) = directive.call.argument(0, "ver").map(Value::plain) else {
            continue;
        };
        if directive.scopes.is_empty() {
            versions.retain(|(earlier, _)| *earlier != name);
        }
        versions.push((name, directive));
    }
    versions
}

/// The resources and patches that lost their checksums. A new URL or condition is no loss.
fn download_losses(old: &Recipe, new: &Recipe) -> Vec<Loss> {
    let (old, new) = (downloads(old), downloads(new));
    let mut losses = Vec::new();
    for was in old.iter().filter(|call| pins(call).next().is_some()) {
        if new.iter().any(|now| unpinned(was, now).is_none()) {
            continue;
        }
        let subject = title(was);
        let successor = new
            .iter()
            .find(|now| title(now) == subject && !old.contains(now));
        let what = match successor.and_then(|now| unpinned(was, now)) {
            Some(what) => format!("{what} {subject}"),
            None => format!("removed {subject} with its checksum"),
        };
        losses.push(pinned_loss(&subject, was, what));
    }
    losses
}

fn downloads(recipe: &Recipe) -> Vec<&Call> {
    let mut calls = Vec::new();
    for directive in recipe
        .directives
        .iter()
        .filter(|d| is_live(&d.conditions()))
    {
        calls.push(&directive.call);
        let patches = directive.call.keywords.get("patches").map(Value::items);
        for patch in patches.unwrap_or_default() {
            if let Value::Call(call) = patch {
                calls.push(call);
            }
        }
    }
    calls.retain(|call| matches!(call.name.as_str(), "resource" | "patch"));
    calls
}

fn title(call: &Call) -> String {
    let mut keywords = ["name", "url_or_filename", "url", "git"].iter();
    let name = keywords.find_map(|keyword| call.argument(0, keyword));
    format!(
        "{} {}",
        call.name,
        name.map(Value::plain).unwrap_or_default()
    )
}

fn pins(call: &Call) -> impl Iterator<Item = (&'static str, &Value)> {
    let positional = call.positional.get(1).filter(|_| call.name == "version");
    let named = PINS
        .iter()
        .filter_map(|key| Some((*key, call.keywords.get(*key)?)));
    named.chain(positional.map(|value| ("checksum", value)))
}

/// How `now` is pinned less firmly than `was`, as words to put before its name.
fn unpinned(was: &Call, now: &Call) -> Option<String> {
    let has = |call: &Call, key: &str| call.keywords.contains_key(key);
    let is_commit = |key: &str| matches!(key, "commit" | "revision");
    for (key, value) in pins(was) {
        let alike: Vec<_> = pins(now)
            .filter(|(k, _)| is_commit(k) == is_commit(key))
            .collect();
        let noun = if is_commit(key) { key } else { "checksum" };
        let checkout = CHECKOUTS.iter().find(|k| has(now, k) && !has(was, k));
        if let Some(checkout) = checkout.filter(|_| !is_commit(key)) {
            return Some(format!("put `{checkout}=` in place of the checksum of"));
        } else if alike.is_empty() {
            return Some(format!("removed the {noun} of"));
        } else if alike.iter().all(|(_, other)| *other != value) {
            return Some(format!("changed the {noun} of"));
        }
    }
    let floats = !has(now, "tag") && pins(now).next().is_none();
    (has(was, "tag") && floats).then(|| "removed the tag of".to_owned())
}
