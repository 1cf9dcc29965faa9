//! Parsers for the values of flags.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::config;
use crate::hardware::Bytes;

/// Parses the name of one of `all`, and lists the names in the help and in completions.
pub fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().map(|it| name(*it))).try_map(move |given| {
        let found = all
            .iter()
            .find(|it| name(**it).eq_ignore_ascii_case(&given));
        found.copied().ok_or("not a possible value")
    })
}

/// Parses the path of a directory that can be read.
pub fn dir(text: &str) -> std::io::Result<PathBuf> {
    std::fs::read_dir(text)?;
    std::fs::canonicalize(text)
}

pub fn cpus(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|it| config::CPUS.contains(it));
    number.ok_or("give a positive number, such as 12 or 1.5")
}

pub fn memory(text: &str) -> Result<Bytes, String> {
    match text.parse::<Bytes>().map_err(|error| error.to_string())? {
        size if size < config::MIN_MEMORY => {
            Err("that is too little; add a unit, as in 32g".into())
        }
        size => Ok(size),
    }
}
