//! Checks that several keys share: lines, ranges of numbers, and paths.

use std::fs;
use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use miette::Diagnostic;

use crate::files::paths;
use crate::files::written::forms::{Fault, Keyed};

const MAX_LINE_BYTES: usize = 4096;
const SECONDS: RangeInclusive<f64> = 0.01..=31_536_000.0;
const COUNTS: RangeInclusive<u32> = 1..=1_000_000;

pub type Checked<T> = Result<T, Fault>;
/// Text exactly as written, of any number of lines.
pub type Text = Keyed<String>;

/// Checks a value, if the file has it.
pub fn optional<'a, V: 'a, T>(
    value: impl Into<Option<&'a V>>,
    check: impl FnOnce(&'a V) -> Checked<T>,
) -> Checked<Option<T>> {
    value.into().map(check).transpose()
}

/// Checks each item of a list.
pub fn each<T>(items: &[Text], check: impl FnMut(&Text) -> Checked<T>) -> Checked<Vec<T>> {
    items.iter().map(check).collect()
}

/// Refuses a value, if the file has it.
pub fn refuse<T>(value: Option<&Keyed<T>>, fault: &str, hint: &str) -> Checked<()> {
    value.map_or(Ok(()), |value| Err(value.fault(fault, hint)))
}

pub fn required<'a>(value: &'a Text, key: [&str; 2], example: &str) -> Checked<&'a Text> {
    let [table, name] = key;
    let hint = format!("under [{table}], write a line such as {name} = {example:?}");
    match value {
        Keyed(found, _) if found.is_empty() => {
            Err(Fault::new("is missing", hint).at(key.map(String::from).into()))
        }
        Keyed(_, text) if text.trim().is_empty() => Err(value.fault("is blank", hint)),
        _ => Ok(value),
    }
}

/// Places another module's error at a value.
pub fn because<T>(value: &Keyed<T>, error: &dyn Diagnostic) -> Fault {
    let cause = error.source().map_or(String::new(), |it| format!(": {it}"));
    let hint = error.help().map(|hint| hint.to_string());
    let hint = hint.unwrap_or("correct the value".into());
    value.fault(format!("cannot be used: {error}{cause}"), hint)
}

/// One line of text, trimmed and not blank.
pub fn line(value: &Text) -> Checked<&str> {
    let line = value.1.trim();
    if line.is_empty() {
        Err(value.fault("has a blank item", "remove it"))
    } else if line.len() > MAX_LINE_BYTES {
        let fault = format!("is longer than {MAX_LINE_BYTES} bytes");
        Err(value.fault(fault, "shorten it"))
    } else if let Some(control) = line.chars().find(|c| c.is_control()) {
        let hint = "write it on one line, and in 'single quotes' if it has backslashes";
        Err(value.fault(format!("holds the control character {control:?}"), hint))
    } else {
        Ok(line)
    }
}

/// A line that is safe as another program's argument.
pub fn argument(value: &Text) -> Checked<String> {
    let hint = "give the value alone, with no option before it";
    match line(value)? {
        line if line.starts_with('-') => Err(value.fault("starts with `-`", hint)),
        line => Ok(line.to_owned()),
    }
}

pub fn number(value: &Keyed<f64>, range: RangeInclusive<f64>) -> Checked<f64> {
    if range.contains(&value.1) {
        return Ok(value.1);
    }
    let fault = format!("must be a number from {} to {}", range.start(), range.end());
    let hint = "write it with no unit, or leave the key out for the default";
    Err(value.fault(fault, hint))
}

pub fn seconds(value: &Keyed<f64>) -> Checked<Duration> {
    number(value, SECONDS).map(Duration::from_secs_f64)
}

pub fn count(value: &Keyed<i64>) -> Checked<u32> {
    let count = u32::try_from(value.1).ok();
    count.filter(|count| COUNTS.contains(count)).ok_or_else(|| {
        let fault = format!("must be a whole number from 1 to {}", COUNTS.end());
        value.fault(fault, "write one, or leave the key out for the default")
    })
}

/// The path that a value names from `base`, not yet canonical.
pub fn path_from(value: &Text, base: &Path) -> Checked<PathBuf> {
    let line = line(value)?;
    // A directory's name may really start or end with a space.
    let exact = base.join(&value.1);
    if exact.exists() && !line.starts_with('~') {
        return Ok(exact);
    }
    let path = paths::expand_home(line).ok_or_else(|| {
        let fault = "starts with a home directory that is not known";
        value.fault(fault, "write the path in full")
    })?;
    Ok(base.join(path))
}

/// The canonical path of something that exists.
pub fn existing(value: &Text, base: &Path) -> Checked<PathBuf> {
    let path = path_from(value, base)?;
    let found = fs::canonicalize(&path).map_err(|error| {
        let hint = if value.1.contains('$') {
            "variables are not expanded; only ~ is".into()
        } else if value.1.contains('\\') {
            "separate directories with /; under WSL, C:\\ is /mnt/c/".into()
        } else {
            let base = base.display();
            format!("correct the path; a relative one starts from {base}")
        };
        let why = match error.kind() {
            ErrorKind::NotFound => "does not exist".into(),
            _ => format!("cannot be opened: {error}"),
        };
        value.fault(format!("names {}, which {why}", path.display()), hint)
    })?;
    if found.to_str().is_none() {
        let fault = format!("leads to {}, which is not UTF-8", found.display());
        return Err(value.fault(fault, "rename it; Podman cannot mount such a path"));
    }
    Ok(found)
}

/// The canonical path of a directory that exists.
pub fn directory(value: &Text, base: &Path) -> Checked<PathBuf> {
    let path = existing(value, base)?;
    if path.is_dir() {
        return Ok(path);
    }
    let fault = format!("names {}, which is not a directory", path.display());
    Err(value.fault(fault, "name the directory that holds it"))
}
