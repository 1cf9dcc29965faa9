//! Commits one directory as it is on disk, without the user's index, branch or working tree.

use std::collections::BTreeSet;
use std::path::Path;

use super::clone::merge_base;
use super::{Result, unready};
use crate::files::At;
use crate::files::tree::BYPRODUCTS;
use crate::git::Git;
use crate::text;

/// Commit trailers. They outlive an amend or a rebase, so they do not prove whose work it is.
const VERIFIED: &str = "Verified-with";
const ASSISTED: &str = "Assisted-by";

/// A package's directory in the user's clone.
pub struct Dir<'a> {
    pub clone: &'a Git,
    /// From the top of the clone.
    pub path: String,
}

impl<'a> Dir<'a> {
    pub fn of(clone: &'a Git, dir: &Path) -> Self {
        let path = inside(clone, dir);
        Self { clone, path }
    }

    /// The tree of `parent`, with this directory as it is now.
    pub async fn tree_on(&self, parent: &str) -> Result<String> {
        self.tree_with(parent, &[]).await
    }

    /// [`Self::tree_on`], with more `flags` for `git add`.
    pub async fn tree_with(&self, parent: &str, flags: &[&str]) -> Result<String> {
        let scratch = tempfile::tempdir().at("write in", std::env::temp_dir())?;
        let git = self.clone.clone().setting("core.splitIndex=false");
        let mut git = git.env("GIT_INDEX_FILE", scratch.path().join("index"));
        git.run(&["read-tree", parent]).await?;
        // From inside the directory: git 2.47 adds no new file if the exclusions start above it.
        git.dir.push(&self.path);
        let exclusion = |name| format!(":(exclude,glob)**/{name}/**");
        let excluded: Vec<_> = BYPRODUCTS.iter().map(exclusion).collect();
        let mut add = [&["add", "--all"], flags, &["--", "."]].concat();
        add.extend(excluded.iter().map(String::as_str));
        git.run(&add).await?;
        Ok(git.run(&["write-tree"]).await?)
    }

    /// The id of the directory's tree in a commit or a tree that has it.
    pub async fn id_in(&self, commit: &str) -> Option<String> {
        let name = format!("{commit}:{}", self.path);
        self.clone.run(&["rev-parse", "--verify", &name]).await.ok()
    }

    pub async fn recipe_in(&self, commit: &str) -> Option<String> {
        let name = format!("{commit}:{}/package.py", self.path);
        let text = self.clone.run(&["cat-file", "blob", &name]).await;
        text.ok().map(|text| text + "\n")
    }

    /// What the verification saw below `root` and `tree` lacks: other changes, and ignored files.
    pub async fn left_out(&self, root: &str, base: &str, tree: &str) -> Result<BTreeSet<String>> {
        let status = self
            .names("status --porcelain --no-renames -uall", root)
            .await?;
        let committed = self
            .names(&format!("diff-tree -r --name-only {base} HEAD"), root)
            .await?;
        let changed = status.split('\0').filter_map(|entry| entry.get(3..));
        let inside = format!("{}/", self.path);
        let others = (changed.chain(committed.split('\0'))).filter(|it| !it.starts_with(&inside));

        let ignored = self
            .names("ls-files --others --ignored --exclude-standard", &self.path)
            .await?;
        let kept = self
            .names(&format!("ls-tree -r --name-only {tree}"), &self.path)
            .await?;
        let is_lacking = |name: &&str| kept.split('\0').all(|kept| kept != *name);
        let left_out = others.chain(ignored.split('\0').filter(is_lacking));
        let counts =
            |name: &&str| !name.is_empty() && !name.split('/').any(|it| BYPRODUCTS.contains(&it));
        Ok(left_out.filter(counts).map(str::to_owned).collect())
    }

    /// What a command lists below `path`, with a NUL after each name.
    async fn names(&self, command: &str, path: &str) -> Result<String> {
        let path = format!(":(literal){path}");
        let args: Vec<_> = command.split(' ').chain(["-z", "--", &path]).collect();
        Ok(self.clone.run(&args).await?)
    }

    /// Fails if `tree` adds a secret to `parent`. A recipe is sent as it is, or not at all.
    pub async fn refuse_secrets(&self, parent: &str, tree: &str) -> Result<()> {
        let diff = ["diff-tree", "--patch", "-U0", "--text", parent, tree];
        let diff = self.clone.run(&diff).await?;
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
                    "take it out and verify again; if it is no secret, use `pr open --allow-secrets`",
                ));
            }
        }
        Ok(())
    }

    /// Whether a commit on `tip` would undo what someone else did here, and the user never had.
    ///
    /// `sent` is the ref that holds the branch as this clone last left it.
    pub async fn has_others_work(&self, sent: &str, tip: &str) -> Result<bool> {
        let shared = merge_base(self.clone, "HEAD", tip).await?;
        if shared == tip {
            return Ok(false);
        }
        let known = self.clone.commit(sent).unwrap_or(shared);
        Ok(self.id_in(&known).await != self.id_in(tip).await)
    }

    /// The agents that earlier commits of the branch name.
    pub async fn agents(&self, base: &str, tip: &str) -> Result<BTreeSet<String>> {
        let (range, ours) = (format!("{base}..{tip}"), format!("--grep=^{VERIFIED}: "));
        let list = ["rev-list", "--format=%B", &ours, &range];
        let messages = self.clone.run(&list).await?;
        let named =
            (messages.lines()).filter_map(|it| it.strip_prefix(ASSISTED)?.strip_prefix(": "));
        Ok(named.map(str::to_owned).collect())
    }

    pub fn message(
        &self,
        subject: &str,
        agents: &BTreeSet<String>,
        signs_off: bool,
    ) -> Result<String> {
        let author = self.clone.text(&["var", "GIT_AUTHOR_IDENT"]);
        let author =
            author.map_err(|it| it.hinted("set user.name and user.email with `git config`"))?;
        let version = env!("CARGO_PKG_VERSION");
        let mut trailers = vec![format!("{VERIFIED}: spack-agent {version}")];
        trailers.extend(agents.iter().map(|agent| format!("{ASSISTED}: {agent}")));
        let name = author.split_inclusive('>').next().filter(|_| signs_off);
        trailers.extend(name.map(|name| format!("Signed-off-by: {name}")));
        let message = format!("{subject}\n\n{}\n", trailers.join("\n"));
        Ok(text::redact(&message))
    }
}

/// A path as git names it.
pub fn inside(clone: &Git, path: &Path) -> String {
    let below = path.strip_prefix(&clone.dir).unwrap_or(path);
    match below.to_string_lossy() {
        name if name.is_empty() => ".".into(),
        name => name.into_owned(),
    }
}
