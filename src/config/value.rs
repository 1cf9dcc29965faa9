//! One value as written, read as the type that its key needs.
//!
//! Forms with only one possible meaning are accepted: `"5"` for `5`, `"GCC"` for `"gcc"`, and one
//! item for a list.

use std::fs;
use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use miette::Diagnostic;
use toml::Spanned;
use toml::de::DeValue;

use super::{Checked, Mistake, Source, keys, paths};

const MAX_LINE_BYTES: usize = 4096;
const SECONDS: RangeInclusive<f64> = 0.01..=31_536_000.0;
const COUNTS: RangeInclusive<u32> = 1..=1_000_000;

#[derive(Clone, Copy)]
pub struct Value<'a> {
    source: &'a Source,
    key: &'static str,
    data: &'a Spanned<DeValue<'a>>,
}

impl<'a> Value<'a> {
    pub fn new(source: &'a Source, key: &'static str, data: &'a Spanned<DeValue<'a>>) -> Self {
        Self { source, key, data }
    }

    /// `fault` continues a sentence that starts with the key.
    pub fn mistake(self, fault: impl AsRef<str>, hint: impl AsRef<str>) -> Mistake {
        let message = format!("{} {}", self.key, fault.as_ref());
        self.source
            .mistake(Some(self.data.span().start), message, hint)
    }

    /// Places another module's error at this value.
    pub fn because(self, error: &dyn Diagnostic) -> Mistake {
        let cause = error
            .source()
            .map(|cause| format!(": {cause}"))
            .unwrap_or_default();
        let hint = error
            .help()
            .map_or("correct the value".into(), |hint| hint.to_string());
        self.mistake(format!("cannot be used: {error}{cause}"), hint)
    }

    pub fn is_blank(self) -> bool {
        self.data
            .get_ref()
            .as_str()
            .is_some_and(|text| text.trim().is_empty())
    }

    pub fn items(self) -> Vec<Self> {
        match self.data.get_ref().as_array() {
            Some(items) => items.iter().map(|data| Self { data, ..self }).collect(),
            None => vec![self],
        }
    }

    pub fn is_list(self) -> bool {
        self.data.get_ref().is_array()
    }

    /// Text exactly as written, of any number of lines.
    pub fn text(self) -> Checked<&'a str> {
        match self.data.get_ref() {
            DeValue::String(text) if text.contains('\0') => {
                Err(self.mistake("holds a NUL character", "remove it"))
            }
            DeValue::String(text) => Ok(text),
            DeValue::Array(_) => {
                Err(self.mistake("must be text, not a list", "remove the brackets"))
            }
            DeValue::Table(_) => {
                Err(self.mistake("must be text, not a table", "write key = \"text\""))
            }
            _ => Err(self.mistake("must be text", "put the value in \"quotes\"")),
        }
    }

    /// One line of text, trimmed and not blank.
    pub fn line(self) -> Checked<&'a str> {
        let line = self.text()?.trim();
        if line.is_empty() {
            Err(self.mistake("has a blank item", "remove it"))
        } else if line.len() > MAX_LINE_BYTES {
            Err(self.mistake(
                format!("is longer than {MAX_LINE_BYTES} bytes"),
                "shorten it",
            ))
        } else if let Some(control) = line.chars().find(|c| c.is_control()) {
            let hint = "write it on one line, and in 'single quotes' if it has backslashes";
            Err(self.mistake(format!("holds the control character {control:?}"), hint))
        } else {
            Ok(line)
        }
    }

    /// A line that is safe as another program's argument.
    pub fn argument(self) -> Checked<String> {
        match self.line()? {
            line if line.starts_with('-') => Err(self.mistake(
                "starts with `-`",
                "give the value alone, with no option before it",
            )),
            line => Ok(line.to_owned()),
        }
    }

    /// A number, a switch or a line, as text.
    pub fn scalar(self) -> Checked<String> {
        match self.data.get_ref() {
            DeValue::Integer(number) => u128::from_str_radix(number.as_str(), number.radix())
                .map(|number| number.to_string())
                .or_else(|_| Ok(number.as_str().to_owned())),
            DeValue::Float(number) => Ok(number.as_str().to_owned()),
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            DeValue::String(_) => self.line().map(str::to_owned),
            _ => Err(self.mistake("must be a single value", "write a number or \"text\"")),
        }
    }

    pub fn flag(self) -> Checked<bool> {
        let flag = self
            .scalar()
            .ok()
            .and_then(|text| text.to_ascii_lowercase().parse().ok());
        flag.ok_or_else(|| {
            self.mistake("must be true or false", "write one of them, with no quotes")
        })
    }

    pub fn number(self, range: RangeInclusive<f64>) -> Checked<f64> {
        let number = self.scalar().ok().and_then(|text| text.parse().ok());
        number
            .filter(|number| range.contains(number))
            .ok_or_else(|| {
                let fault = format!("must be a number from {} to {}", range.start(), range.end());
                self.mistake(
                    fault,
                    "write it with no unit, or leave the key out for the default",
                )
            })
    }

    pub fn seconds(self) -> Checked<Duration> {
        self.number(SECONDS).map(Duration::from_secs_f64)
    }

    pub fn count(self) -> Checked<u32> {
        let text = self.scalar().unwrap_or_default();
        let count = text.strip_suffix(".0").unwrap_or(&text).parse().ok();
        count.filter(|count| COUNTS.contains(count)).ok_or_else(|| {
            let fault = format!("must be a whole number from 1 to {}", COUNTS.end());
            self.mistake(fault, "write one, or leave the key out for the default")
        })
    }

    pub fn choice<T: Copy>(self, choices: &[(&'static str, T)]) -> Checked<T> {
        self.choose(self.line()?, choices)
    }

    /// Matches a part of this value against names, in any letter case.
    pub fn choose<T: Copy>(self, word: &str, choices: &[(&'static str, T)]) -> Checked<T> {
        if let Some((_, choice)) = choices.iter().find(|it| it.0.eq_ignore_ascii_case(word)) {
            return Ok(*choice);
        }
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        let guess = keys::nearest(word, names.iter().copied(), |name| name);
        let guess = guess
            .map(|name| format!("did you mean {name:?}? "))
            .unwrap_or_default();
        let hint = format!("{guess}the choices are {}", names.join(", "));
        Err(self.mistake(format!("cannot be {word:?}"), hint))
    }

    /// The path that this value names from `base`, not yet canonical.
    pub fn path_from(self, base: &Path) -> Checked<PathBuf> {
        let line = self.line()?;
        // A directory's name may really start or end with a space.
        let exact = base.join(self.text()?);
        if exact.exists() && !line.starts_with('~') {
            return Ok(exact);
        }
        let path = paths::expand_home(line).ok_or_else(|| {
            self.mistake(
                "starts with a home directory that is not known",
                "write the path in full",
            )
        })?;
        Ok(base.join(path))
    }

    /// The canonical path of something that exists.
    pub fn existing(self, base: &Path) -> Checked<PathBuf> {
        let (path, line) = (self.path_from(base)?, self.line()?);
        let found = fs::canonicalize(&path).map_err(|error| {
            let hint = if line.contains('$') {
                "variables are not expanded; only ~ is".into()
            } else if line.contains('\\') {
                "separate directories with /; under WSL, C:\\ is /mnt/c/".into()
            } else {
                format!(
                    "correct the path; a relative one starts from {}",
                    base.display()
                )
            };
            let why = match error.kind() {
                ErrorKind::NotFound => "does not exist".into(),
                _ => format!("cannot be opened: {error}"),
            };
            self.mistake(format!("names {}, which {why}", path.display()), hint)
        })?;
        if found.to_str().is_none() {
            let fault = format!("leads to {}, which is not UTF-8", found.display());
            return Err(self.mistake(fault, "rename it; Podman cannot mount such a path"));
        }
        Ok(found)
    }

    /// A directory that exists, named from the file's own.
    pub fn dir(self) -> Checked<PathBuf> {
        let path = self.existing(self.source.dir())?;
        if path.is_dir() {
            return Ok(path);
        }
        let fault = format!("names {}, which is not a directory", path.display());
        Err(self.mistake(fault, "name the directory that holds it"))
    }
}
