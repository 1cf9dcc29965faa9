//! `chat`: reads messages until the input ends. Ctrl+C stops a turn, not the program.

use std::io::{self, IsTerminal};

use nix::sys::termios::{self, SetArg};
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{InSession, Talk, conclude, open, sessions};
use crate::cli::cancel_on;
use crate::cli::output::{self, Output, eprint, table};
use crate::cli::style::paint;
use crate::commands::skills::Skills;
use crate::commands::{Error, Exit, Result, refusal};
use crate::harness::event::Usage;
use crate::harness::kernel::State;
use crate::harness::{Conversation, Turn};
use crate::text::{count, plain};

const HISTORY: u16 = 1000;
const END_BRACKETED_PASTE: &str = "\x1b[?2004l\n";
const HELP: &str = "\
/usage               the session's requests and tokens
/plugins             what is mounted
/plugin NAME on|off  turn one off, or back on
/exit                leave, as Ctrl+D does
Ctrl+C cancels a turn, and removes its containers.
";

#[derive(Serialize)]
struct Turns {
    turns: Vec<Turn>,
    usage: Usage,
}

pub async fn chat(
    skills: &Skills,
    talk: &Talk,
    output: Output,
    cancel: &CancellationToken,
) -> Result<Exit> {
    let Some(conversation) = open(skills, talk, !output.json, output)? else {
        return Ok(Exit::Met);
    };
    let mut input = Input::new(&conversation)?;
    let (id, provider) = (conversation.id(), conversation.provider());
    let aside = |text: String| eprint(&format!("{}\n", paint(text).dim()));
    aside(format!("{provider}; session {id}; /help lists commands"));
    let mut has_log = sessions::recall(&conversation)?;
    let (mut turns, mut exit) = (Vec::new(), Exit::Met);
    while let Some(line) = input.next(cancel).await? {
        let words: Vec<_> = line.split_whitespace().collect();
        let ended = match words[..] {
            [] => continue,
            ["/exit" | "/quit" | "exit" | "quit"] => break,
            [first, ..] if is_command(first) => command(&conversation, &words).map(|()| Exit::Met),
            _ => send(&conversation, &line, cancel).await.map(|turn| {
                has_log = conversation.can_be_resumed();
                let ended = conclude(&turn);
                if output.json {
                    eprint(&format!("{}\n", plain(turn.answer.trim())));
                    turns.push(turn);
                }
                ended
            }),
        };
        let ended = ended.unwrap_or_else(|fault| {
            output::explain(&*fault);
            Exit::CouldNotWork
        });
        // A person has seen what went wrong. A script learns of it from the exit status.
        if !input.is_typed && ended != Exit::Met {
            exit = ended;
            if ended == Exit::Interrupted {
                break;
            }
        }
    }
    if has_log {
        aside(format!("to go on: chat --session {id}"));
    }
    let usage = conversation.usage();
    let report = InSession::of(&conversation, Turns { turns, usage });
    output.report(&report, |_| String::new());
    Ok(if cancel.is_cancelled() {
        Exit::Interrupted
    } else {
        exit
    })
}

/// Whether a word is a chat command such as `/help`, and not a path that begins a message.
fn is_command(word: &str) -> bool {
    (word.strip_prefix('/')).is_some_and(|name| name.chars().all(|c| c.is_ascii_alphabetic()))
}

fn command(conversation: &Conversation, words: &[&str]) -> Result<()> {
    match words {
        ["/help"] => eprint(HELP),
        ["/usage"] => {
            let usage = conversation.usage();
            let requests = usize::try_from(usage.requests).unwrap_or(usize::MAX);
            eprint(&format!(
                "{}; {} tokens in ({} cached), {} out\n",
                count(requests, "model request"),
                usage.input_tokens,
                usage.cached_tokens,
                usage.output_tokens
            ));
        }
        ["/plugins"] => {
            let rows = conversation.plugins().into_iter().map(|(name, state)| {
                let state = match state {
                    State::Running => "on",
                    State::Suspended => "suspended",
                    State::Off => "off",
                };
                vec![name.to_owned(), state.to_owned()]
            });
            eprint(&table(0, &rows.collect::<Vec<_>>()));
        }
        ["/plugin", name, state @ ("on" | "off")] => conversation.switch(name, *state == "on")?,
        _ => {
            let reason = format!("there is no command {}", words.join(" "));
            return Err(refusal(reason, "/help lists them"));
        }
    }
    Ok(())
}

/// Runs one turn. The first Ctrl+C cancels it, and if that hangs, a later one ends the process.
async fn send(
    conversation: &Conversation,
    text: &str,
    program: &CancellationToken,
) -> Result<Turn> {
    let interrupts = signal(SignalKind::interrupt()).map_err(cannot_read)?;
    let cancel = program.child_token();
    let watcher = tokio::spawn(cancel_on(vec![interrupts], cancel.clone()));
    let turn = conversation.send(text, &cancel).await;
    watcher.abort();
    Ok(turn?)
}

struct Input {
    /// `None` while a thread has it, to wait for a line.
    editor: Option<DefaultEditor>,
    is_typed: bool,
}

impl Input {
    /// Opens the line editor. Its history comes from the session log, which holds no key.
    fn new(conversation: &Conversation) -> Result<Self> {
        let config = Config::builder()
            .max_history_size(HISTORY.into())
            .map_err(cannot_read)?;
        let is_typed = io::stdin().is_terminal();
        // Output that goes to a pipe gets none of the editor's control codes.
        let behavior = if is_typed && !io::stdout().is_terminal() {
            Behavior::PreferTerm
        } else {
            Behavior::Stdio
        };
        let config = config.auto_add_history(true).behavior(behavior).build();
        let mut editor = DefaultEditor::with_config(config).map_err(cannot_read)?;
        for message in conversation.earlier_messages(HISTORY)? {
            editor
                .add_history_entry(plain(&message))
                .map_err(cannot_read)?;
        }
        Ok(Self {
            editor: Some(editor),
            is_typed,
        })
    }

    /// Reads a line. `None` at the end of the input, or once the program is to stop.
    async fn next(&mut self, program: &CancellationToken) -> Result<Option<String>> {
        let Some(mut editor) = self.editor.take().filter(|_| !program.is_cancelled()) else {
            return Ok(None);
        };
        let mut interrupts = signal(SignalKind::interrupt()).map_err(cannot_read)?;
        let modes = termios::tcgetattr(io::stdin());
        let prompt = if self.is_typed { "> " } else { "" };
        let reading = tokio::task::spawn_blocking(move || (editor.readline(prompt), editor));
        let read = tokio::select! {
            read = reading => Some(read.map_err(cannot_read)?),
            _ = interrupts.recv() => None,
            () = program.cancelled() => None,
        };
        let Some((line, editor)) = read else {
            program.cancel();
            // The editor is left waiting, and cannot put the terminal back itself.
            let _ = modes.and_then(|it| termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &it));
            if self.is_typed && io::stderr().is_terminal() {
                output::command(END_BRACKETED_PASTE);
            }
            return Ok(None);
        };
        self.editor = Some(editor);
        match line {
            Ok(line) => Ok(Some(line)),
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(cannot_read(error)),
        }
    }
}

fn cannot_read(error: impl std::fmt::Display) -> Error {
    format!("cannot read a message: {error}").into()
}
