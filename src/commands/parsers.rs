//! Parsers for the values of flags.

use std::ffi::OsStr;
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::config;
use crate::hardware::Bytes;
use crate::runner::{Addition, Toolchain};
use crate::spack::Place;
use crate::spack::toolchain::trees;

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

/// [`one_of`] the toolchains, or a version of one.
#[derive(Clone)]
pub struct AnyToolchain;

impl TypedValueParser for AnyToolchain {
    type Value = Toolchain;

    fn parse_ref(
        &self,
        command: &clap::Command,
        flag: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Toolchain, clap::Error> {
        if !value.to_string_lossy().contains('@') {
            return one_of(Toolchain::all(), Toolchain::name).parse_ref(command, flag, value);
        }
        let parse = |text: &str| text.parse::<Toolchain>().map_err(|error| error.hint);
        parse.parse_ref(command, flag, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue>>> {
        Some(Box::new(Toolchain::all().iter().map(|it| it.name().into())))
    }
}

/// Checks a list of system packages.
pub fn system_packages(text: &str) -> Result<String, String> {
    Addition::system_packages(text).map(|names| names.join(" "))
}

/// Parses the path of a directory that can be read.
pub fn dir(text: &str) -> std::io::Result<PathBuf> {
    std::fs::read_dir(text)?;
    std::fs::canonicalize(text)
}

/// Parses the path of a site's tree.
pub fn tree(text: &str) -> Result<PathBuf, String> {
    trees::accept(text.as_ref()).map_err(|error| format!("{error}; {}", error.hint))
}

/// Parses the path of a file.
pub fn file(text: &str) -> std::io::Result<PathBuf> {
    let path = std::fs::canonicalize(text)?;
    (path.is_file().then_some(path)).ok_or_else(|| std::io::Error::other("it is not a file"))
}

pub fn build_cache(text: &str) -> Result<Place, String> {
    match Place::server(text)? {
        Some(place) => Ok(place),
        None => dir(text).map(Place::Directory).map_err(|it| it.to_string()),
    }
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
