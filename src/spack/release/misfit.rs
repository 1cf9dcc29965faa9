//! Tells a Spack that our scripts do not fit from a recipe that is wrong.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Error;
use crate::files::untrusted;
use crate::text;

/// An exception in one of the scripts, in which no recipe's code had a part.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Misfit {
    /// What that Spack calls itself.
    version: String,
    error: String,
    /// Whether Spack lacks what a script asked for. Otherwise a recipe's data may be behind it.
    is_certain: bool,
}

impl Misfit {
    /// Fails if the job whose directory this is left one that counts. With a Spack that
    /// `is_tested`, an uncertain one is left to the diagnosis.
    pub fn check(dir: &Path, is_tested: bool) -> Result<(), Error> {
        let bytes = untrusted::read(dir, "misfit.json", 1 << 16).ok().flatten();
        let Some(found) = bytes.and_then(|it| serde_json::from_slice::<Self>(&it).ok()) else {
            return Ok(());
        };
        tracing::debug!(is_tested, found.is_certain, "a script raised an exception");
        if is_tested && !found.is_certain {
            return Ok(());
        }
        Err(Error::misfit(&found.version, &found.error))
    }
}

impl Error {
    /// For a Spack that broke a script. A job wrote both texts.
    pub fn misfit(version: &str, reason: &str) -> Self {
        Self::Misfit {
            version: text::one_line(version, 40),
            reason: text::one_line(reason, 400),
        }
    }
}
