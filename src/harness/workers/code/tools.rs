//! The code worker's private tools for files. None of them runs a program.
//!
//! They show a mark in place of each secret, and put the secret back where its mark is written.

use std::fmt::Write;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::mounts::Dirs;
use crate::harness::tool::{Action, Effect, Failure, Output, Tool};
use crate::text::{self, Veil};

/// The most text that one call gives back.
const PAGE: usize = 24 << 10;
const LONGEST_LINE: usize = 2000;
const LONGEST_MATCH: usize = 300;

type Result<T> = std::result::Result<T, Failure>;

#[derive(Deserialize, JsonSchema)]
struct Named {
    path: PathBuf,
}

#[derive(Deserialize, JsonSchema)]
struct Reading {
    path: PathBuf,
    /// The first line is 1.
    from_line: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// A regular expression.
    pattern: String,
    /// A file or a directory.
    path: PathBuf,
}

#[derive(Deserialize, JsonSchema)]
struct Writing {
    path: PathBuf,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
struct Replacement {
    path: PathBuf,
    /// Text that occurs exactly once in the file.
    #[schemars(length(min = 1))]
    old: String,
    new: String,
}

pub fn tools(dirs: &Arc<Dirs>) -> Vec<Tool> {
    use Effect::{Draft, Read};
    vec![
        tool(dirs, "code_list", "List a directory.", Read, list),
        tool(dirs, "code_read", "Read a text file.", Read, read),
        tool(dirs, "code_search", "Find lines in files.", Read, search),
        tool(
            dirs,
            "code_edit",
            "Replace one piece of a file.",
            Draft,
            edit,
        ),
        tool(
            dirs,
            "code_write",
            "Create or replace a file.",
            Draft,
            write,
        ),
        tool(dirs, "code_delete", "Remove a file.", Draft, delete),
    ]
}

fn tool<A: DeserializeOwned + JsonSchema + Send + 'static>(
    dirs: &Arc<Dirs>,
    name: &str,
    description: &str,
    effect: Effect,
    work: fn(&Dirs, &A, &CancellationToken) -> Result<Output>,
) -> Tool {
    let dirs = Arc::clone(dirs);
    Tool::new(name, description, effect, move |arguments: A| {
        let dirs = Arc::clone(&dirs);
        Ok(Action::new(move |call| async move {
            let task = tokio::task::spawn_blocking(move || work(&dirs, &arguments, &call.cancel));
            task.await.map_err(|it| Failure::new(it.to_string()))?
        }))
    })
}

fn list(dirs: &Dirs, Named { path }: &Named, _: &CancellationToken) -> Result<Output> {
    let names = dirs.list(path)?.into_iter();
    let names =
        names.map(|it| format!("{}{}", it.name.display(), if it.is_dir { "/" } else { "" }));
    let text = page(names, |_| "there are more".into());
    Ok(Output::new(format!("listed {}", path.display()), text))
}

fn read(dirs: &Dirs, args: &Reading, _: &CancellationToken) -> Result<Output> {
    let skipped = args.from_line.unwrap_or(1).saturating_sub(1);
    let lines = lines(dirs, &args.path)?.skip(skipped);
    let text = page(lines, |shown| {
        format!("it goes on, with from_line = {}", skipped + shown + 1)
    });
    Ok(Output::new(format!("read {}", args.path.display()), text))
}

fn search(dirs: &Dirs, args: &Search, cancel: &CancellationToken) -> Result<Output> {
    let pattern = &regex::Regex::new(&args.pattern).map_err(|it| Failure::new(it.to_string()))?;
    let entries = dirs.walk(&args.path)?;
    let entries = entries.take_while(|_| !cancel.is_cancelled());
    let matches = entries.flat_map(|path| {
        let numbered = lines(dirs, &path).into_iter().flatten().zip(1_usize..);
        let found = numbered.filter(|(line, _)| pattern.is_match(line));
        found.map(move |(line, number)| {
            let line = &line[..line.floor_char_boundary(LONGEST_MATCH)];
            format!("{}:{number}: {line}", path.display())
        })
    });
    let text = page(matches, |_| "there are more; narrow the search".into());
    let summary = format!("searched {} for {}", args.path.display(), args.pattern);
    Ok(Output::new(summary, text))
}

fn edit(dirs: &Dirs, args: &Replacement, _: &CancellationToken) -> Result<Output> {
    let (mut veil, name) = (Veil::default(), args.path.display());
    let before = dirs.text(&args.path)?;
    let text = veil.hide(&before);
    // A reader sees no line ends, so its text has the usual ones.
    let is_crlf = text.contains("\r\n") && !args.old.contains('\r') && !args.new.contains('\r');
    let end = if is_crlf { "\r\n" } else { "\n" };
    let [old, new] = [&args.old, &args.new].map(|it| it.replace('\n', end));
    match text.matches(&old).count() {
        0 => Err(Failure::new(format!("`old` is not in {name}")).hint("read the file again")),
        1 => {
            let after = unveiled(&text.replacen(&old, &new, 1), &veil, &before)?;
            dirs.put(&args.path, Some(&after))?;
            Ok(said(&format!("edited {name}")))
        }
        count => Err(Failure::new(format!("`old` is in {name} {count} times"))
            .hint("include the lines around it")),
    }
}

fn write(dirs: &Dirs, args: &Writing, _: &CancellationToken) -> Result<Output> {
    // A file that cannot be read has no secret to put back, and `put` says if it is out of bounds.
    let (mut veil, before) = (Veil::default(), dirs.text(&args.path));
    let before = before.unwrap_or_default();
    veil.hide(&before);
    dirs.put(&args.path, Some(&unveiled(&args.content, &veil, &before)?))?;
    Ok(said(&format!("wrote {}", args.path.display())))
}

/// A file's new text, with the secrets back that it held `before`. No other can be copied into it.
fn unveiled(text: &str, veil: &Veil, before: &str) -> Result<String> {
    let text = veil.restore(text, str::to_owned);
    // The plain mark comes from a log or the prompt, and would take the place of what was there.
    let plain = Some(text::HIDDEN).filter(|it| !before.is_empty() && text.contains(it));
    let strange = (Veil::marks(&text).chain(plain)).find(|mark| !before.contains(mark));
    if let Some(mark) = strange {
        let failure = Failure::new(format!("{mark} stands for no secret of this file"));
        return Err(failure.hint("read the file again; a secret cannot move to another file"));
    }
    Ok(text)
}

fn delete(dirs: &Dirs, Named { path }: &Named, _: &CancellationToken) -> Result<Output> {
    dirs.put(path, None)?;
    Ok(said(&format!("removed {}", path.display())))
}

fn said(text: &str) -> Output {
    Output::new(text, text)
}

/// Reads a file of any size by lines. Its secrets are hidden before a line is cut or searched.
fn lines(dirs: &Dirs, path: &Path) -> Result<impl Iterator<Item = String> + use<>> {
    let mut reader = BufReader::new(dirs.open(path)?);
    if reader.fill_buf().is_ok_and(|start| start.contains(&0)) {
        return Err(Failure::new(format!("{} is not text", path.display())));
    }
    let (mut veil, mut is_in_line) = (Veil::default(), false);
    let blocks = text::blocks(reader).map_while(std::io::Result::ok);
    Ok(blocks.flat_map(move |block| {
        // The rest of a line that was longer than a block has been cut off already.
        let rest = std::mem::replace(&mut is_in_line, !block.ends_with(b"\n"));
        let text = veil.hide(&String::from_utf8_lossy(&block));
        let lines = text.lines().skip(rest.into()).map(|line| {
            let kept = &line[..line.floor_char_boundary(LONGEST_LINE)];
            let mark = if kept.len() < line.len() {
                " […]"
            } else {
                ""
            };
            format!("{}{mark}", kept.trim_end_matches('\r'))
        });
        lines.collect::<Vec<_>>()
    }))
}

/// As many lines as fit. `more` is given their number, if some are left.
fn page(lines: impl Iterator<Item = String>, more: impl Fn(usize) -> String) -> String {
    let mut text = String::new();
    for (shown, line) in lines.enumerate() {
        if text.len() + line.len() > PAGE {
            return format!("{text}[{}]", more(shown));
        }
        let _ = writeln!(text, "{line}");
    }
    if text.is_empty() {
        "[nothing]".into()
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::harness::tool::{AgentId, Call};
    use crate::progress::Progress;

    async fn call(dirs: &Arc<Dirs>, name: &str, arguments: Value) -> String {
        let tool = tools(dirs).into_iter().find(|it| it.spec.name == name);
        let call = Call {
            cancel: CancellationToken::new(),
            progress: Progress::new(drop),
            agent: AgentId::main(),
        };
        let result = tool.unwrap().prepare(arguments).unwrap().run(call).await;
        result.map_or_else(|failure| failure.message, |output| output.text())
    }

    #[tokio::test]
    async fn files_are_listed_searched_and_edited_where_the_text_is_unique() {
        let (_scratch, dirs) = crate::harness::workers::code::mounts::tests::dirs();
        let dirs = &Arc::new(dirs);
        let edit = |old| json!({"path": "own/dos", "old": old, "new": "x\ny"});
        for (name, arguments, expected) in [
            ("code_list", json!({"path": "."}), "other\nown/\n"),
            (
                "code_search",
                json!({"pattern": "^t", "path": "."}),
                "other:2: two\nown/file:2: two\n",
            ),
            (
                "code_search",
                json!({"pattern": "z", "path": "other"}),
                "[nothing]",
            ),
            (
                "code_write",
                json!({"path": "own/dos", "content": "a\r\nb\r\na"}),
                "wrote own/dos",
            ),
            ("code_edit", edit("a"), "`old` is in own/dos 2 times"),
            ("code_edit", edit("c"), "`old` is not in own/dos"),
            ("code_edit", edit("a\nb"), "edited own/dos"),
            (
                "code_delete",
                json!({"path": "own"}),
                "it is not a regular file",
            ),
            (
                "code_delete",
                json!({"path": "own/file"}),
                "removed own/file",
            ),
            (
                "code_read",
                json!({"path": "own/file"}),
                "own/file does not exist",
            ),
        ] {
            let answer = call(dirs, name, arguments).await;
            assert!(
                answer == expected || answer.ends_with(&format!(": {expected}")),
                "{answer}"
            );
        }
        assert_eq!(dirs.text(Path::new("own/dos")).unwrap(), "x\r\ny\r\na");
    }

    #[tokio::test]
    async fn a_long_file_is_read_in_pages_that_join() {
        let (_scratch, dirs) = crate::harness::workers::code::mounts::tests::dirs();
        let lines: Vec<_> = (1..=9000).map(|number| number.to_string()).collect();
        let text = format!("{}\n{}", lines.join("\n"), "x".repeat(1 << 20));
        dirs.put(Path::new("own/log"), Some(&text)).unwrap();
        let dirs = &Arc::new(dirs);
        let first = call(dirs, "code_read", json!({"path": "own/log"})).await;
        let next = first.lines().count();
        assert!(first.ends_with(&format!("from_line = {next}]")));
        let rest = call(
            dirs,
            "code_read",
            json!({"path": "own/log", "from_line": next}),
        )
        .await;
        assert!(rest.starts_with(&format!("{next}\n")) && rest.ends_with("x […]\n"));
    }
}
