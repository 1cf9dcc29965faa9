//! The commands as tools for a model: the built-in agent's, or an MCP client's.

mod recipes;
mod skills;

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use recipes::Recipes;
pub use skills::catalogue;

use crate::commands::{Exit, Report};
use crate::context::Context;
use crate::files::Cache;
use crate::git::ignored;
use crate::harness::tool::{Action, Effect, Failure, Output, Tool};

/// The stack size of a command's thread: that of a program's main thread.
const STACK: usize = 8 << 20;
const LONGEST_LIST: usize = 100;
/// Words that mark a file's name as a log's, as in `run.log.gz`, `slurm-7.out` and
/// `spack-build-out.txt`.
const LOG_WORDS: [&str; 5] = ["log", "out", "err", "stdout", "stderr"];

type Result<T> = std::result::Result<T, Failure>;

// The arguments of a tool that takes none.
#[derive(Deserialize, JsonSchema)]
struct Nothing {}

/// A tool whose calls `prepare` turns into actions, given what the user chose at the start.
fn tool<C: Clone + Send + Sync + 'static, A: DeserializeOwned + JsonSchema + 'static>(
    chosen: &C,
    name: &str,
    description: &str,
    effect: Effect,
    prepare: fn(&C, A) -> Result<Action>,
) -> Tool {
    let chosen = chosen.clone();
    Tool::new(name, description, effect, move |it| prepare(&chosen, it))
}

/// An action that runs a command on a thread of its own, where it may block.
fn command(work: impl AsyncFnOnce(Context) -> Result<Output> + Send + 'static) -> Action {
    Action::new(|call| async move {
        let context = Context {
            cache: Cache::from_env()?,
            progress: call.progress,
            cancel: call.cancel,
        };
        let runtime = tokio::runtime::Handle::current();
        let (sender, receiver) = tokio::sync::oneshot::channel();
        (std::thread::Builder::new().stack_size(STACK))
            .spawn(move || drop(sender.send(runtime.block_on(work(context)))))
            .map_err(|error| Failure::new(format!("cannot start: {error}")))?;
        let result = receiver.await;
        result.unwrap_or_else(|_| Err(Failure::new("the tool crashed")))
    })
}

/// Refuses to show a model a file that git ignores, apart from the tools' own in `workspace`.
///
/// People have git ignore their logs too, so those are read, and redacted like every result.
fn require_readable(path: &Path, workspace: Option<&Path>) -> Result<()> {
    require_file(path)?;
    let real = path.canonicalize().unwrap_or_default();
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    let is_log = (name.split(['.', '-', '_'])).any(|word| LOG_WORDS.contains(&word));
    let workspace = workspace.and_then(|it| it.canonicalize().ok());
    let here = std::env::current_dir().unwrap_or_default();
    // A workspace that is the project itself holds the user's other files too.
    let own = workspace.map(|it| ["data", "packages", "runs"].map(|name| it.join(name)));
    let is_own = own.iter().flatten().any(|dir| real.starts_with(dir));
    if ((is_log || is_own) && !name.starts_with('.')) || !ignored::contains(path, &here)? {
        return Ok(());
    }
    let reason = format!("{} is hidden, since git ignores it", path.display());
    Err(Failure::new(reason).hint("the user can run the command, or have git track the file"))
}

/// Refuses all but a regular file. A pipe could block a tool for ever, or carry its very calls.
fn require_file(path: &Path) -> Result<()> {
    if path.exists() && !path.is_file() || path.as_os_str() == "-" {
        return Err(Failure::new(format!(
            "{} is not a regular file",
            path.display()
        )));
    }
    Ok(())
}

/// [`require_file`] for a skill's input, which may also be a directory.
fn require_input(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    require_file(path)
}

/// A report as a tool's result.
fn output(summary: impl Into<String>, report: &impl Report) -> Output {
    let mut document = report.document();
    abridge(&mut document);
    Output::new(summary, document).met(report.exit() == Exit::Met)
}

/// Cuts each long list short, and puts its length beside it as `NAME_count`.
fn abridge(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(abridge),
        Value::Object(fields) => {
            let mut counts = Vec::new();
            for (name, value) in fields.iter_mut() {
                if let Some(items) = value.as_array_mut().filter(|it| it.len() > LONGEST_LIST) {
                    counts.push((format!("{name}_count"), json!(items.len())));
                    items.truncate(LONGEST_LIST);
                }
                abridge(value);
            }
            fields.extend(counts);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_and_counted() {
        let ids: Vec<_> = (0..500).collect();
        let mut document = json!([{"expected": ids, "missing": [7]}]);
        abridge(&mut document);
        assert_eq!(
            document,
            json!([{"expected": ids[..100], "expected_count": 500, "missing": [7]}])
        );
    }
}
