//! Why a turn failed, and what the user can do about it.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::access::ModelAccess;
use super::events::{Stop, Transcript};
use super::shown;
use crate::files;
use crate::progress::Progress;
use crate::runner::End;
use crate::runner::broker::wire::LARGER_CONTEXT;
use crate::runner::broker::{Traffic, Trouble};
use crate::text;

const MAX_QUOTE: usize = 400;
const NOT_FOUND: i32 = 127;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub reason: String,
    pub hint: Option<String>,
}

impl Fault {
    fn new(reason: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            hint: Some(hint.into()),
        }
    }

    pub(super) fn unreadable_script(error: &files::Error) -> Self {
        Self {
            reason: format!("the agent left a script that cannot be used: {error}"),
            hint: None,
        }
    }
}

/// All that is known about how a turn ended.
pub(super) struct Ending<'a> {
    pub end: &'a End,
    pub transcript: &'a Transcript,
    pub traffic: &'a Traffic,
    pub access: &'a ModelAccess,
    pub timeout: Duration,
    pub log: &'a Path,
}

impl Ending<'_> {
    pub fn fault(&self) -> Option<Fault> {
        let trouble = self.traffic.trouble.as_ref().map(|t| self.explain(t));
        let fault = match self.end {
            End::Exited(0) if self.transcript.stop == Stop::Done => return None,
            End::Cancelled => return None,
            // The broker saw the real server, and the agent only saw the broker.
            End::Exited(code) => trouble.unwrap_or_else(|| self.exited(*code)),
            End::TimedOut => {
                let reason = format!("the agent timed out after {} s", self.timeout.as_secs_f64());
                match trouble {
                    None => Fault::new(reason, "raise agent.agent_timeout_seconds"),
                    Some(trouble) => Fault {
                        reason: format!("{reason}; {}", trouble.reason),
                        ..trouble
                    },
                }
            }
            End::OutOfMemory => Fault::new("the agent ran out of memory", "raise runner.memory"),
            End::CouldNotStart(why) => Fault::new(
                format!("the agent could not start: {why}"),
                "run `spack-agent doctor`",
            ),
        };
        Some(match (self.refusal(), &self.access.policy.model) {
            (None, _) => fault,
            (Some((reason, hint)), model) => Fault {
                reason: format!("{}; {reason}", fault.reason),
                hint: match (fault.hint, model) {
                    // The model needs no host, so the refusal is unlikely to be the cause.
                    (Some(first), Some(_)) => Some(format!("{first}; {hint}")),
                    _ => Some(hint),
                },
            },
        })
    }

    /// Tells what went wrong during a turn that finished all the same.
    pub fn warn(&self, progress: &Progress) {
        if let Some((reason, hint)) = self.refusal() {
            progress.warn(format!("{reason}; {hint}"));
        }
        if let Some(trouble) = &self.traffic.trouble {
            let Fault { reason, hint } = self.explain(trouble);
            progress.warn(format!("{reason}; {}", hint.unwrap_or_default()));
        }
    }

    fn refusal(&self) -> Option<(String, String)> {
        let hosts: Vec<_> = self.traffic.refused_hosts.iter().cloned().collect();
        let names = shown(&hosts.join(", "), MAX_QUOTE);
        (!hosts.is_empty()).then(|| {
            let reason = format!("the agent was refused a connection to {names}");
            (
                reason,
                format!("if it needs one, add {names} to agent.allow_hosts"),
            )
        })
    }

    fn exited(&self, code: i32) -> Fault {
        let read_the_log = format!("its output is in {}", self.log.display());
        match &self.transcript.stop {
            Stop::Error { kind, message } => {
                let message = shown(message.lines().next().unwrap_or_default(), MAX_QUOTE);
                let hint = match kind.as_str() {
                    "authentication" | "authorization" => self.check_the_key(),
                    "rate_limit" | "quota" => WAIT.into(),
                    _ => read_the_log,
                };
                Fault::new(format!("Copilot failed: {message}"), hint)
            }
            Stop::Aborted => Fault::new("Copilot was interrupted", read_the_log),
            Stop::CutShort if code == 0 => {
                Fault::new("Copilot exited before it had finished", read_the_log)
            }
            Stop::CutShort | Stop::Done => {
                let reason = match self.transcript.complaint.as_str() {
                    "" => format!("the agent exited with status {code}"),
                    words => format!("the agent exited with status {code}: {words}"),
                };
                let hint = if lacks_copilot(&self.transcript.summary) {
                    MISSING_COPILOT
                } else if code == NOT_FOUND {
                    MISSING_PROGRAM
                } else {
                    &read_the_log
                };
                Fault::new(reason, hint)
            }
        }
    }

    fn explain(&self, trouble: &Trouble) -> Fault {
        let hint = match trouble {
            Trouble::Status { status, .. } => match status {
                401 | 403 => &self.check_the_key(),
                402 | 429 => WAIT,
                500.. => "check the server, or try again later",
                _ => {
                    "check agent.model, agent.wire_api and agent.base_url, which often ends in /v1"
                }
            },
            Trouble::Unreachable { .. } => {
                "check the address, the server, and this machine's HTTPS_PROXY and SSL_CERT_FILE"
            }
            Trouble::GaveUp(_) => "check the server, or try again later",
            Trouble::TooLong(_) | Trouble::Cut(_) => LARGER_CONTEXT,
            Trouble::Redirected(_) => "set agent.base_url to the server's final address",
            Trouble::Unreadable(_) => "check that agent.base_url is an OpenAI-compatible server",
            Trouble::TooManyRequests(_) => "raise agent.max_requests",
            Trouble::NoTokens(_) => "raise --max-tokens",
            Trouble::TooLarge(_) => "start a new conversation with `spack-agent run`",
            Trouble::Opaque => "turn off the compression of requests in the agent's settings",
        };
        Fault::new(shown(&trouble.to_string(), MAX_QUOTE), hint)
    }

    fn check_the_key(&self) -> String {
        match &self.access.credential {
            Some(key) => format!("check that {} is valid for this model", key.variable),
            None => "set agent.api_key_env to the variable that holds the server's key".into(),
        }
    }
}

/// Whether a command's last lines say that it could not start the Copilot CLI.
fn lacks_copilot(output: &str) -> bool {
    static NO_COPILOT: LazyLock<Regex> = LazyLock::new(|| {
        text::built_in(concat!(
            r"copilot\W*: (?:command )?(?:not found|No such file)|",
            r"No such file or directory: \S*copilot'",
        ))
    });
    NO_COPILOT.is_match(output)
}

const MISSING_COPILOT: &str = "a container has the Copilot CLI only if agent.command names it; give \
                               it as your wrapper's first argument: [\"/opt/wrapper\", \"copilot\"]";
const WAIT: &str = "wait, or check the account's quota";
const MISSING_PROGRAM: &str = "agent.command must start with a program in the toolchain's image, or \
                               with the absolute path of a self-contained one on this machine";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapper_that_finds_no_copilot_is_told_from_other_failures() {
        for line in [
            "/agent/bin/wrapper: 2: exec: copilot: not found",
            "wrapper: line 3: copilot: command not found",
            "wrapper: line 3: /usr/local/bin/copilot: No such file or directory",
            "env: ‘copilot’: No such file or directory",
            "FileNotFoundError: [Errno 2] No such file or directory: 'copilot'",
        ] {
            assert!(lacks_copilot(line), "{line}");
        }
        assert!(!lacks_copilot("copilot-wrapper: line 3: jq: not found"));
    }
}
