//! Commits one directory as it is on disk, without the user's index, branch or working tree.

use std::collections::BTreeSet;

use super::repository::{Git, hinted};
use super::{Result, unready};
use crate::files::At;
use crate::files::tree::BYPRODUCTS;
use crate::text;

/// Trailers. They outlive an amend or a rebase, so they do not say whose work a commit holds.
const VERIFIED: &str = "Verified-with";
const ASSISTED: &str = "Assisted-by";

pub struct Dir<'a> {
    pub clone: &'a Git,
    /// From the top of the clone.
    pub path: String,
}

impl Dir<'_> {
    /// The tree of `parent`, with this directory as it is now.
    pub async fn tree_on(&self, parent: &str) -> Result<String> {
        let scratch = tempfile::tempdir().at("write in", std::env::temp_dir())?;
        let mut git = self.clone.with_index(&scratch.path().join("index"));
        git.text(&["read-tree", parent]).await?;
        // From inside the directory: git 2.47 adds no new file if the exclusions start above it.
        git.top.push(&self.path);
        let byproducts = BYPRODUCTS.iter();
        let excluded: Vec<_> =
            (byproducts.map(|it| format!(":(exclude,glob)**/{it}/**"))).collect();
        let mut add = vec!["add", "--all", "--", "."];
        add.extend(excluded.iter().map(String::as_str));
        git.text(&add).await?;
        git.text(&["write-tree"]).await
    }

    fn literal(&self) -> String {
        format!(":(literal){}", self.path)
    }

    /// The id of the directory's tree in a commit or a tree that has it.
    pub async fn id_in(&self, commit: &str) -> Option<String> {
        let name = format!("{commit}:{}", self.path);
        self.clone
            .text(&["rev-parse", "--verify", "--quiet", &name])
            .await
            .ok()
    }

    pub async fn recipe_in(&self, commit: &str) -> Option<String> {
        let name = format!("{commit}:{}/package.py", self.path);
        let text = self.clone.text(&["cat-file", "blob", &name]).await;
        text.ok().map(|text| text + "\n")
    }

    /// What the verification saw below `root` and `tree` lacks: other changes, and ignored files.
    pub async fn left_out(&self, root: &str, base: &str, tree: &str) -> Result<BTreeSet<String>> {
        let (git, root) = (self.clone, format!(":(literal){root}"));
        let status = [
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "-uall",
            "--",
            &root,
        ];
        let status = git.text(&status).await?;
        let committed = [
            "diff-tree",
            "-r",
            "--name-only",
            "-z",
            base,
            "HEAD",
            "--",
            &root,
        ];
        let committed = git.text(&committed).await?;
        let changed = status.split('\0').filter_map(|entry| entry.get(3..));
        let inside = format!("{}/", self.path);
        let others = (changed.chain(committed.split('\0'))).filter(|it| !it.starts_with(&inside));

        let ignored = [
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--",
        ];
        let ignored = git
            .text(&[&ignored[..], &[&self.literal()]].concat())
            .await?;
        let kept = git
            .text(&["ls-tree", "-r", "--name-only", "-z", tree, "--", &self.path])
            .await?;
        let ignored = ignored
            .split('\0')
            .filter(|it| !kept.split('\0').any(|kept| kept == *it));
        let counts =
            |name: &&str| !name.is_empty() && !name.split('/').any(|it| BYPRODUCTS.contains(&it));
        Ok(others
            .chain(ignored)
            .filter(counts)
            .map(str::to_owned)
            .collect())
    }

    /// Fails if `tree` adds a secret to `parent`. A recipe is sent as it is, or not at all.
    pub async fn refuse_secrets(&self, parent: &str, tree: &str) -> Result<()> {
        let diff = [
            "diff-tree",
            "--patch",
            "--unified=0",
            "--text",
            parent,
            tree,
        ];
        let diff = self.clone.text(&diff).await?;
        for changes in diff.split("\n+++ ").skip(1) {
            let (file, lines) = changes.split_once('\n').unwrap_or_default();
            let added = lines.lines().filter_map(|line| line.strip_prefix('+'));
            let added = added.collect::<Vec<_>>().join("\n");
            let shown = text::redact(&added);
            if let Some((line, _)) = (shown.lines().zip(added.lines())).find(|(a, b)| a != b) {
                let file = text::plain(file.trim_end()).replacen("b/", "", 1);
                let line = text::one_line(line, 200);
                return Err(unready(
                    format!("{file} would publish what looks like a secret: {line}"),
                    "take it out and verify again; if it is no secret, add --allow-secrets",
                ));
            }
        }
        Ok(())
    }

    /// Whether a commit on `tip` would undo what someone else did here, and the user never had.
    ///
    /// `sent` is the ref that holds the branch as this clone last left it.
    pub async fn has_others_work(&self, sent: &str, tip: &str) -> Result<bool> {
        let shared = self.clone.merge_base("HEAD", tip).await?;
        if shared == tip {
            return Ok(false);
        }
        let known = self.clone.commit(sent).await.unwrap_or(shared);
        Ok(self.id_in(&known).await != self.id_in(tip).await)
    }

    /// The agents that earlier commits of the branch name.
    pub async fn agents(&self, base: &str, tip: &str) -> Result<BTreeSet<String>> {
        let (range, ours) = (format!("{base}..{tip}"), format!("--grep=^{VERIFIED}: "));
        let messages = self
            .clone
            .text(&["rev-list", "--format=%B", &ours, &range])
            .await?;
        let named = messages
            .lines()
            .filter_map(|it| it.strip_prefix(ASSISTED)?.strip_prefix(": "));
        Ok(named.map(str::to_owned).collect())
    }

    pub async fn message(
        &self,
        subject: &str,
        agents: &BTreeSet<String>,
        signs_off: bool,
    ) -> Result<String> {
        let author = self.clone.text(&["var", "GIT_AUTHOR_IDENT"]).await;
        let author = author.map_err(hinted("set user.name and user.email with `git config`"))?;
        let mut trailers = vec![format!(
            "{VERIFIED}: spack-agent {}",
            env!("CARGO_PKG_VERSION")
        )];
        trailers.extend(agents.iter().map(|agent| format!("{ASSISTED}: {agent}")));
        let name = author.split_inclusive('>').next().filter(|_| signs_off);
        trailers.extend(name.map(|name| format!("Signed-off-by: {name}")));
        let message = format!("{subject}\n\n{}\n", trailers.join("\n"));
        Ok(text::redact(&message))
    }
}
