//! Fetches from and pushes to another repository.

use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{Git, Result};

const TOKEN: &str = "SPACK_AGENT_GIT_TOKEN";
/// A credential helper. `printf` is built into the shell, so the token is in no process's
/// arguments.
const HELPER: &str = r#"!f() { test "$1" != get || printf 'username=x-access-token\npassword=%s\n' "$SPACK_AGENT_GIT_TOKEN"; }; f"#;

/// A repository's address, as seen from a local one.
pub struct Remote {
    git: Git,
    url: String,
}

impl Remote {
    /// The remote at `url`. Git gets `token` through its environment, and only for that server.
    pub fn new(local: &Git, url: Url, token: Option<&SecretString>) -> Self {
        let mut git = local.clone();
        if let Some(token) = token {
            let server = url.origin().ascii_serialization();
            // The user's own helpers are put aside, since one might store the token.
            git = (git.setting("credential.helper="))
                .setting(format!("credential.{server}.helper={HELPER}"))
                .env(TOKEN, token.expose_secret());
        }
        let url = url.into();
        Self { git, url }
    }

    /// Fetches each of `refs`, given by its name there and its name here.
    pub async fn fetch(&self, refs: &[(&str, &str)]) -> Result<()> {
        let refs: Vec<_> = refs.iter().map(|(it, to)| format!("+{it}:{to}")).collect();
        let mut args = vec!["fetch", "--quiet", "--no-tags", "--no-write-fetch-head"];
        args.extend(["--no-recurse-submodules", "--", &self.url]);
        args.extend(refs.iter().map(String::as_str));
        self.git.run(&args).await.map(drop)
    }

    pub async fn has_branch(&self, branch: &str) -> Result<bool> {
        let name = format!("refs/heads/{branch}");
        let found = self.git.run(&["ls-remote", "--", &self.url, &name]).await?;
        Ok(!found.is_empty())
    }

    /// Moves `branch` to `commit`. It never forces, so nobody's commit is lost.
    pub async fn push(&self, commit: &str, branch: &str) -> Result<()> {
        let update = format!("{commit}:refs/heads/{branch}");
        let mut args = vec!["push", "--quiet", "--no-follow-tags"];
        args.extend(["--no-recurse-submodules", "--", &self.url, &update]);
        self.git.run(&args).await.map(drop)
    }
}
