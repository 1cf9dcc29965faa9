//! The recipes as the user last left them, and what they concretized to. Plans are held to these.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::{self, At, Digest, Result, Versioned, tree};
use crate::runner::Toolchain;
use crate::spack::effects::Choice;
use crate::spack::recipe::{self, Recipe};

const RECORD: &str = "baseline.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    /// The digest of the directories that were copied. It also names the copy.
    pub recipes: Digest,
    /// Their digest as the last plan left them. Any other state is the user's doing.
    pub left: Digest,
    /// Their digest when their effects were last found to be in order.
    pub judged: Digest,
    /// Whether the goal's recipe is the rules' draft.
    pub is_draft: bool,
    /// The digest of the spec and the settings for which `choices` hold.
    pub setting: Digest,
    /// The version and the variants that each toolchain first concretized to.
    pub choices: BTreeMap<Toolchain, Choice>,
    /// Points about plans that came before the user's last edit, or in a session that did not
    /// finish.
    pub to_review: Vec<String>,
}

impl Versioned for Baseline {
    const VERSION: u64 = 1;
}

impl Baseline {
    /// Copies `dirs`, whose digest is `recipes`, into `at`. It counts once it is saved there.
    pub fn take(dirs: &[PathBuf], recipes: Digest, setting: Digest, at: &Path) -> Result<Self> {
        let baseline = Self {
            recipes,
            left: recipes,
            judged: recipes,
            is_draft: false,
            setting,
            choices: BTreeMap::new(),
            to_review: Vec::new(),
        };
        files::fresh_dir(&baseline.copy(at))?;
        for dir in dirs {
            let copy = baseline.copy(at).join(dir.file_name().unwrap_or_default());
            tree::copy(dir, &copy, tree::BYPRODUCTS)?;
            // Around a syntax error, the statements that are whole can still be evaluated.
            if let Some(bytes) = recipe::read_file(&dir.join("package.py"))? {
                let written = String::from_utf8_lossy(&bytes);
                let mut text = recipe::loadable(&written);
                // The broken ones follow as comments, since what they name is no plan's doing.
                let lines = written.lines().zip(text.lines());
                let broken = lines.filter(|(was, is)| was != is).map(|(was, _)| was);
                text += &broken.fold(String::new(), |all, line| all + "# " + line + "\n");
                files::remove(&copy.join("package.py"))?;
                files::write(&copy.join("package.py"), text)?;
            }
        }
        Ok(baseline)
    }

    /// Adds the recipes as a plan left them to the copy. The first that loads stands in for one
    /// that does not.
    pub fn add_plan(&self, dirs: &[PathBuf], at: &Path) -> Result<()> {
        for dir in dirs {
            let copy = self.copy(at).join(dir.file_name().unwrap_or_default());
            let text = recipe::read_file(&dir.join("package.py"))?;
            let Some(text) = text.filter(|_| copy.exists()) else {
                continue;
            };
            if Recipe::from_bytes(&text).syntax_error.is_none() {
                // The number of files only grows, so the names sort by age.
                let number = fs::read_dir(&copy).at("list", &copy)?.count();
                files::write(&copy.join(format!("package.py.plan-{number:06}")), text)?;
            }
        }
        Ok(())
    }

    pub fn open(at: &Path) -> Result<Option<Self>> {
        files::load(&at.join(RECORD))
    }

    /// Writes the record, and removes the copies of earlier baselines.
    pub fn save(&self, at: &Path) -> Result<()> {
        files::save(&at.join(RECORD), self)?;
        for entry in fs::read_dir(at).at("list", at)? {
            let path = entry.at("list", at)?.path();
            if path.is_dir() && path != self.copy(at) {
                files::remove(&path)?;
            }
        }
        Ok(())
    }

    /// Where the copy of the recipes is.
    pub fn copy(&self, at: &Path) -> PathBuf {
        at.join(self.recipes.short())
    }

    /// Whether the directories, whose digest is `now`, hold a plan's edits that were never judged.
    pub fn is_pending(&self, now: Digest) -> bool {
        now == self.left && now != self.judged && now != self.recipes
    }
}
