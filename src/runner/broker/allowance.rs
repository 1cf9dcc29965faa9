//! A number of tokens that several agents share, and that a kill does not give back.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::files;

/// One agent's access to the tokens. Each agent appends what it uses to a file of its own.
#[derive(Clone, Debug)]
pub struct Allowance {
    dir: PathBuf,
    own: PathBuf,
    pub most: u64,
}

impl Allowance {
    pub fn new(dir: PathBuf, agent: &str, most: u64) -> Self {
        let own = dir.join(agent);
        Self { dir, own, most }
    }

    pub fn charge(&self, tokens: u64) {
        let append = || {
            files::create_dir(&self.dir).ok()?;
            let mut file = File::options()
                .append(true)
                .create(true)
                .open(&self.own)
                .ok()?;
            file.write_all(format!("{tokens}\n").as_bytes()).ok()
        };
        // The session is on the same disk, and ends when it cannot be saved.
        if tokens > 0 && append().is_none() {
            tracing::debug!(tokens, "cannot record the tokens");
        }
    }

    /// Whether no more requests may be made.
    pub fn is_spent(&self) -> bool {
        Self::used_in(&self.dir) >= self.most
    }

    /// The tokens of all the agents that share `dir`.
    pub fn used_in(dir: &Path) -> u64 {
        let agents = fs::read_dir(dir).into_iter().flatten().flatten();
        let texts: Vec<_> = agents
            .filter_map(|it| fs::read_to_string(it.path()).ok())
            .collect();
        let counts = texts
            .iter()
            .flat_map(|it| it.lines().filter_map(|line| line.parse().ok()));
        counts.fold(0, u64::saturating_add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_one_agent_uses_is_gone_for_all() {
        let dir = tempfile::tempdir().unwrap();
        let [one, other] = ["a", "b"].map(|it| Allowance::new(dir.path().join("tokens"), it, 100));
        one.charge(60);
        other.charge(39);
        assert!(!one.is_spent());
        other.charge(1);
        assert!(one.is_spent() && other.is_spent());
    }
}
