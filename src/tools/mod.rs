//! The programs' operations, as tools for a model: the built-in agent's, or an MCP client's.

mod assistant;
mod edits;
mod plan;
mod recipes;
mod skills;

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

pub use recipes::Recipes;
pub use skills::Skills;

use crate::git::ignored;
use crate::harness::tool::{Action, Call, Failure, Output};

/// As much as a program's main thread has.
const STACK: usize = 8 << 20;
const LONGEST_LIST: usize = 100;
/// One of these is in a log's name, as in `run.log.gz`, `slurm-7.out` and `spack-build-out.txt`.
const LOG_WORDS: [&str; 5] = ["log", "out", "err", "stdout", "stderr"];

/// An action that runs as a command does, on a thread of its own, where it may block.
pub fn command(work: impl AsyncFnOnce(Call) -> Result<Output, Failure> + Send + 'static) -> Action {
    Action::new(|call| async move {
        let runtime = tokio::runtime::Handle::current();
        let (sender, receiver) = tokio::sync::oneshot::channel();
        (std::thread::Builder::new().stack_size(STACK))
            .spawn(move || drop(sender.send(runtime.block_on(work(call)))))
            .map_err(|error| Failure::new(format!("cannot start: {error}")))?;
        let result = receiver.await;
        result.unwrap_or_else(|_| Err(Failure::new("the tool crashed")))
    })
}

/// For a file of which a tool tells what it holds. `workspace` has the tools' own files.
///
/// People ignore their logs too, so those are read, and redacted like every result.
fn require_readable(path: &Path, workspace: Option<&Path>) -> Result<(), Failure> {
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

/// A pipe could keep a tool waiting for ever, or be the stream that its calls come on.
fn require_file(path: &Path) -> Result<(), Failure> {
    if path.exists() && !path.is_file() || path.as_os_str() == "-" {
        return Err(Failure::new(format!(
            "{} is not a regular file",
            path.display()
        )));
    }
    Ok(())
}

/// Events may also be in a directory.
fn require_input(path: &Path) -> Result<(), Failure> {
    if path.is_dir() {
        return Ok(());
    }
    require_file(path)
}

/// A command's `--json`, with each long list cut short and its length beside it, as `NAME_count`.
pub fn abridged(report: &impl Serialize) -> Value {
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
    let mut value = json!(report);
    abridge(&mut value);
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_and_counted() {
        let ids: Vec<_> = (0..500).collect();
        assert_eq!(
            abridged(&json!([{"expected": ids, "missing": [7]}])),
            json!([{"expected": ids[..100], "expected_count": 500, "missing": [7]}])
        );
    }
}
