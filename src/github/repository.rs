//! Git, for pull requests. It runs no hook, and gets the token only through its environment.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use secrecy::ExposeSecret;
use tokio_util::sync::CancellationToken;

use super::api::{self, GitHub, Repository};
use super::{Error, Result};
use crate::{git, text};

const SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "maintenance.auto=false",
    "gc.auto=0",
    "submodule.recurse=false",
];

const TOKEN: &str = "SPACK_AGENT_GIT_TOKEN";
/// `printf` is built into the shell, so the token is in no process's arguments.
const HELPER: &str = r#"!f() { test "$1" != get || printf 'username=x-access-token\npassword=%s\n' "$SPACK_AGENT_GIT_TOKEN"; }; f"#;

#[derive(Clone)]
pub struct Git {
    pub top: PathBuf,
    settings: Vec<String>,
    env: Vec<(&'static str, OsString)>,
    cancel: CancellationToken,
}

impl Git {
    pub fn at(top: &Path, cancel: &CancellationToken) -> Self {
        Self {
            top: top.to_owned(),
            settings: SETTINGS.map(String::from).into(),
            env: vec![("GIT_OPTIONAL_LOCKS", "0".into())],
            cancel: cancel.clone(),
        }
    }

    pub async fn around(dir: &Path, cancel: &CancellationToken) -> Result<Self> {
        let inside = Self::at(dir, cancel);
        let top = inside.text(&["rev-parse", "--show-toplevel"]).await;
        let top = top.map_err(hinted("the recipes must be in a git clone"))?;
        Ok(Self::at(Path::new(&top), cancel))
    }

    /// The same, with an index other than the user's.
    pub fn with_index(&self, file: &Path) -> Self {
        let mut git = self.clone();
        git.env.push(("GIT_INDEX_FILE", file.into()));
        git
    }

    /// Fetches each of `refs`, given by its name there and its name here.
    pub async fn fetch(
        &self,
        github: &GitHub,
        from: &Repository,
        refs: &[(&str, &str)],
    ) -> Result<()> {
        let (git, url) = self.towards(github, from)?;
        let refs: Vec<_> = refs.iter().map(|(it, to)| format!("+{it}:{to}")).collect();
        let mut args = vec!["fetch", "--quiet", "--no-tags", "--no-write-fetch-head"];
        args.extend(["--no-recurse-submodules", "--", &url]);
        args.extend(refs.iter().map(String::as_str));
        git.text(&args).await.map(drop)
    }

    pub async fn has_branch(&self, github: &GitHub, at: &Repository, branch: &str) -> Result<bool> {
        let ((git, url), name) = (self.towards(github, at)?, format!("refs/heads/{branch}"));
        Ok(!git
            .text(&["ls-remote", "--", &url, &name])
            .await?
            .is_empty())
    }

    /// Never with force, so nobody's commit is lost.
    pub async fn push(
        &self,
        github: &GitHub,
        to: &Repository,
        commit: &str,
        branch: &str,
    ) -> Result<()> {
        let ((git, url), update) = (
            self.towards(github, to)?,
            format!("{commit}:refs/heads/{branch}"),
        );
        let options = ["--quiet", "--no-follow-tags", "--no-recurse-submodules"];
        let pushed = git
            .text(&[&["push"], &options[..], &["--", &url, &update]].concat())
            .await;
        pushed.map(drop).map_err(with_push_hint)
    }

    pub async fn commit(&self, name: &str) -> Result<String> {
        self.text(&["rev-parse", "--verify", &format!("{name}^{{commit}}")])
            .await
    }

    pub async fn merge_base(&self, one: &str, other: &str) -> Result<String> {
        self.text(&["merge-base", one, other]).await.map_err(hinted(
            "the histories must meet; `git fetch --unshallow` completes a shallow clone",
        ))
    }

    /// The user's own credential helpers are put aside, since one might store the token.
    fn towards(&self, github: &GitHub, repository: &Repository) -> Result<(Self, String)> {
        let (mut git, url) = (
            self.clone(),
            github.address.clone_url(&repository.clone_url)?,
        );
        if let Some(token) = &github.token {
            let server = url.origin().ascii_serialization();
            git.settings.push("credential.helper=".into());
            git.settings
                .push(format!("credential.{server}.helper={HELPER}"));
            git.env.push((TOKEN, token.expose_secret().into()));
        }
        Ok((git, url.into()))
    }

    /// What a command prints, without its last newline.
    pub async fn text(&self, args: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::from(git::command(&self.top));
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        command.args(args).envs(self.env.clone()).kill_on_drop(true);
        let output = self.cancel.run_until_cancelled(command.output()).await;
        let reason = match output.ok_or(api::Error::Cancelled)? {
            Ok(output) if output.status.success() => {
                let text = String::from_utf8_lossy(&output.stdout);
                return Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned());
            }
            Ok(output) => reason(&output.stderr).unwrap_or_else(|| output.status.to_string()),
            Err(error) => error.to_string(),
        };
        Err(Error::Git {
            command: args.first().copied().unwrap_or_default().to_owned(),
            dir: self.top.clone(),
            reason: text::redact(&reason),
            hint: None,
        })
    }
}

/// Why a push was rejected stands before git's own last word.
fn reason(stderr: &[u8]) -> Option<String> {
    let text = text::plain(&String::from_utf8_lossy(stderr));
    let rejection = text.lines().find_map(|line| line.strip_prefix(" ! "));
    rejection.map(str::to_owned).or(git::complaint(stderr))
}

/// GitHub takes upstream's changes to its workflows for the pusher's, if the fork lacks them.
pub fn is_about_workflows(error: &Error) -> bool {
    let signs = [
        "`workflow` scope",
        "`workflows` scope",
        "`workflows` permission",
    ];
    matches!(error, Error::Git { reason, .. } if signs.iter().any(|it| reason.contains(it)))
}

fn with_push_hint(error: Error) -> Error {
    let remedy = if is_about_workflows(&error) {
        "upstream's workflows have changed; sync your fork, or add that scope to the token"
    } else {
        "the token must be allowed to push there; if the branch has just moved, run this again"
    };
    hinted(remedy)(error)
}

pub fn hinted(remedy: &'static str) -> impl Fn(Error) -> Error {
    move |mut error| {
        if let Error::Git { hint, .. } = &mut error {
            *hint = Some(remedy);
        }
        error
    }
}

#[cfg(test)]
mod tests {
    use miette::Diagnostic;

    use super::*;

    #[test]
    fn a_push_that_is_refused_for_a_workflow_says_to_sync_the_fork() {
        let refusal = |who: &str, lack: &str| {
            format!("refusing to allow {who} to create or update workflow `ci.yml` without {lack}")
        };
        for (why, expected) in [
            (
                refusal("a Personal Access Token", "`workflow` scope"),
                "sync your fork",
            ),
            (
                refusal("a GitHub App", "`workflows` permission"),
                "sync your fork",
            ),
            ("fetch first".into(), "has just moved"),
        ] {
            let stderr =
                format!("To x\n ! [remote rejected] a -> workflow ({why})\nerror: failed\n");
            let error = with_push_hint(Error::Git {
                command: "push".into(),
                dir: PathBuf::new(),
                reason: text::redact(&reason(stderr.as_bytes()).unwrap()),
                hint: None,
            });
            assert!(
                error.help().unwrap().to_string().contains(expected),
                "{why}"
            );
        }
    }
}
