//! `--force`, and which files a report, a proof or an archive may replace without it.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Result;
use crate::files::seal::{self, Comment, Objection};
use crate::spack::proof::{self, Order, Statement};

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Force {
    /// Replace a file that this program did not write, or that has been changed since
    #[arg(long)]
    force: bool,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{} is left alone, since {reason}", path.display())]
#[diagnostic(help("name another path, or add --force to replace it"))]
struct Occupied {
    path: PathBuf,
    reason: String,
}

/// A report in XML, HTML or Markdown, with the seal by which the next one may replace it.
pub fn sealed(report: String) -> String {
    seal::sealed(report, Comment::Markup, None)
}

impl Force {
    /// Refuses to go on if a report would destroy something. A directory gets a `report.json`.
    pub fn spare_report(self, path: &Path) -> Result<()> {
        #[derive(Deserialize)]
        struct Report {
            #[serde(rename = "schema_version")]
            _version: u64,
            #[serde(rename = "results")]
            _results: IgnoredAny,
        }
        if !path.is_dir() {
            return self.spare(path, |path| matches!(seal::objection(path, None), Ok(None)));
        }
        self.spare(&path.join("report.json"), |path| {
            let file = File::open(path).map(BufReader::new);
            file.is_ok_and(|file| serde_json::from_reader::<_, Report>(file).is_ok())
        })
    }

    /// The same for a proof, its log and its bundle. A proof replaces only that of the same spec.
    pub fn spare_proof(self, order: &Order) -> Result<()> {
        let earlier = Statement::read(order.out)
            .ok()
            .and_then(std::result::Result::ok);
        if let Some(earlier) = earlier.as_ref().filter(|_| !self.force)
            && (earlier.spec(), earlier.toolchain()) != (order.spec, order.toolchain)
        {
            let (spec, toolchain) = (earlier.spec(), earlier.toolchain());
            let reason = format!("it is the proof of {spec} with {toolchain}");
            let path = order.out.to_owned();
            return Err(Occupied { path, reason }.into());
        }
        self.spare(order.out, |_| earlier.is_some())?;
        self.spare(&proof::log_of(order.out), |_| earlier.is_some())?;
        (order.bundle).map_or(Ok(()), |path| {
            self.spare(path, |path| holds_proof(path) == Some(true))
        })
    }

    /// The same for exported downloads.
    pub fn spare_export(self, path: &Path) -> Result<()> {
        // A link is refused when the archive is written, with --force too.
        self.spare(path, |path| {
            path.is_symlink() || holds_proof(path) == Some(false)
        })
    }

    fn spare(self, path: &Path, is_ours: impl FnOnce(&Path) -> bool) -> Result<()> {
        if self.force || seal::is_vacant(path) || is_ours(path) {
            return Ok(());
        }
        let (path, reason) = (path.to_owned(), Objection::NotOurs.to_string());
        Err(Occupied { path, reason }.into())
    }
}

/// Whether one of this program's archives is a bundle, or `None` for any other file.
fn holds_proof(path: &Path) -> Option<bool> {
    #[derive(Deserialize)]
    struct Manifest {
        kind: String,
    }
    let mut archive = tar::Archive::new(File::open(path).ok()?);
    let first = archive.entries().ok()?.raw(true).next()?.ok()?;
    (*first.path_bytes() == *b"manifest.json").then_some(())?;
    let manifest: Manifest = serde_json::from_reader(BufReader::new(first)).ok()?;
    Some(manifest.kind.contains("proof"))
}
