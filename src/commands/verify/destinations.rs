//! The files that the user wants `verify`'s results in.

use std::fs;
use std::path::{Path, PathBuf};

use crate::commands::overwrite::{Force, REPORT};
use crate::commands::{Result, refusal};
use crate::files::{self, At};
use crate::spack::Repository;

// The command fills `logs`. It only empties the files, into which the front end renders the report.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Destinations {
    /// Write a JUnit report
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,

    /// Write a report for a pull request
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,

    /// Write a report for a browser, with the logs, as one file
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,

    /// Copy each cell's logs to a directory in here
    #[arg(long, value_name = "DIR")]
    pub logs: Option<PathBuf>,

    #[command(flatten)]
    pub force: Force,
}

impl Destinations {
    /// Checks and empties them all, and returns the directory for the logs. So a bad path is found
    /// before hours of building, and no earlier report stands for a run that cannot start.
    pub fn prepare(&self, repository: Option<&Repository>) -> Result<Option<PathBuf>> {
        let prepare = |flag, path: &Option<PathBuf>| {
            (path.iter()).try_for_each(|path| self.force.check_report(path))?;
            let prepared = path.as_ref().map(|path| prepare(flag, path, repository));
            prepared.transpose()
        };
        let junit = prepare("--junit", &self.junit);
        let markdown = prepare("--markdown", &self.markdown);
        let html = prepare("--html", &self.html);
        let logs = prepare("--logs", &self.logs);
        junit.and(markdown).and(html).and(logs)
    }
}

fn prepare(flag: &str, path: &Path, repository: Option<&Repository>) -> Result<PathBuf> {
    let path = std::path::absolute(path).at("find", path)?;
    let refuse = |reason| {
        let problem = format!("{flag} cannot be {}, which {reason}", path.display());
        refusal(problem, "name another path")
    };
    let is_among_recipes = match repository {
        Some(repository) => files::is_within(&path, &repository.packages_dir()),
        None => path.ancestors().any(|it| it.join("package.py").exists()),
    };
    if is_among_recipes {
        return Err(refuse("is among the recipes, the inputs of the builds"));
    }
    if path.to_str().is_none() {
        return Err(refuse("is not valid UTF-8"));
    }
    if flag == "--logs" {
        files::create_dir(&path)?;
        let report = path.join(REPORT);
        files::if_exists(fs::remove_file(&report)).at("remove", &report)?;
    } else if path.is_dir() {
        return Err(refuse("is a directory"));
    } else {
        files::create_dir(path.parent().unwrap_or(&path))?;
        fs::write(&path, "").at("write", &path)?;
    }
    Ok(path)
}
