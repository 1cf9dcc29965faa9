//! `--force`, and which files a report, a proof or an archive may replace without it.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Error, Result, refusal};
use crate::files::seal::{self, Comment, Objection};
use crate::files::{self, At};
use crate::spack::proof::{self, Order, Statement};

/// The name of `verify`'s report in a directory of logs.
pub(super) const REPORT: &str = "report.json";

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Force {
    /// Replace a file that this program did not write, or that has been changed since
    #[arg(long)]
    force: bool,
}

/// Writes a report in XML, HTML or Markdown, with the seal by which the next one may replace it.
pub fn write_report(path: &Path, report: String) -> files::Result<()> {
    // In place, since the path may be a pipe or a device.
    fs::write(path, seal::sealed(report, Comment::Markup, None)).at("write", path)
}

impl Force {
    /// Fails if a report at `path`, or a `report.json` in that directory, would destroy something.
    pub fn check_report(self, path: &Path) -> Result<()> {
        #[derive(Deserialize)]
        struct Report {
            #[serde(rename = "schema_version")]
            _version: u64,
            #[serde(rename = "results")]
            _results: IgnoredAny,
        }
        if !path.is_dir() {
            return self.check(path, |path| matches!(seal::objection(path, None), Ok(None)));
        }
        self.check(&path.join(REPORT), |path| {
            let file = File::open(path).map(BufReader::new);
            file.is_ok_and(|file| serde_json::from_reader::<_, Report>(file).is_ok())
        })
    }

    /// The same for a proof, its log and its bundle. A proof replaces only that of the same spec.
    pub(super) fn check_proof(self, order: &Order) -> Result<()> {
        let earlier = Statement::read(&order.out)
            .ok()
            .and_then(std::result::Result::ok);
        if let Some(earlier) = earlier.as_ref().filter(|_| !self.force)
            && (earlier.spec(), earlier.toolchain()) != (&order.spec, order.toolchain)
        {
            let (spec, toolchain) = (earlier.spec(), earlier.toolchain());
            let reason = format!("it is the proof of {spec} with {toolchain}");
            return Err(occupied(&order.out, reason));
        }
        self.check(&order.out, |_| earlier.is_some())?;
        self.check(&proof::log_of(&order.out), |_| earlier.is_some())?;
        order.bundle.as_ref().map_or(Ok(()), |path| {
            self.check(path, |path| {
                kind_of(path).is_some_and(|kind| kind.contains("proof"))
            })
        })
    }

    /// The same for exported downloads or images, which replace an archive of their `kind`.
    pub(super) fn check_export(self, path: &Path, kind: &str) -> Result<()> {
        // A link is refused when the archive is written, with --force too.
        self.check(path, |path| {
            path.is_symlink() || kind_of(path).is_some_and(|it| it.contains(kind))
        })
    }

    fn check(self, path: &Path, is_ours: impl FnOnce(&Path) -> bool) -> Result<()> {
        if self.force || seal::is_vacant(path) || is_ours(path) {
            return Ok(());
        }
        Err(occupied(path, Objection::NotOurs))
    }
}

fn occupied(path: &Path, reason: impl Display) -> Error {
    let problem = format!("{} is left alone, since {reason}", path.display());
    refusal(problem, "name another path, or add --force to replace it")
}

/// The kind of one of this program's archives, or `None` for any other file.
fn kind_of(path: &Path) -> Option<String> {
    #[derive(Deserialize)]
    struct Manifest {
        kind: String,
    }
    let mut archive = tar::Archive::new(File::open(path).ok()?);
    let first = archive.entries().ok()?.raw(true).next()?.ok()?;
    (*first.path_bytes() == *b"manifest.json").then_some(())?;
    let manifest: Manifest = serde_json::from_reader(BufReader::new(first)).ok()?;
    Some(manifest.kind)
}
