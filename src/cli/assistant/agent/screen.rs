//! Shows a conversation: the agent's words on standard output, and what it does on standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;

use indicatif::ProgressBar;

use super::approval;
use crate::cli::output::{Verbosity, eprint, print};
use crate::cli::style::{TICK, diff_line, duration, look, paint};
use crate::cli::{inert, terminal};
use crate::debug_log;
use crate::harness::capability::Answer;
use crate::harness::event::{Event, Record, Status, Update};
use crate::harness::kernel::locked;
use crate::progress::Progress;
use crate::text::{clip, plain};

const LINE: usize = 200;

pub struct Screen(Mutex<State>);

struct State {
    verbosity: Verbosity,
    streams: bool,
    is_mid_line: bool,
    /// The start of a line that may yet turn out to be a workflow command.
    held: String,
    waiting: Option<ProgressBar>,
    /// The running tool's progress. It is dropped with the call, so that no spinner outlives one.
    job: Option<Progress>,
}

impl Screen {
    /// A screen for one conversation. With `streams` it prints answers as they arrive. Without, the
    /// caller prints them.
    pub fn new(verbosity: Verbosity, streams: bool) -> Self {
        Self(Mutex::new(State {
            verbosity,
            streams,
            is_mid_line: false,
            held: String::new(),
            waiting: None,
            job: None,
        }))
    }

    pub fn show(&self, update: &Update) {
        let mut state = locked(&self.0);
        match update {
            Update::Text { agent, text } if state.streams && agent.depth() == 0 => state.say(text),
            Update::Text { .. } => {}
            Update::Retry { reason, wait } => {
                state.settle();
                let (label, reason) = (paint("warning:").yellow().bold(), plain(reason));
                eprint(&format!(
                    "{label} {reason}; trying again in {}\n",
                    duration(*wait)
                ));
                state.wait();
            }
            Update::Progress(event) => {
                let verbosity = state.verbosity;
                let job = state
                    .job
                    .get_or_insert_with(|| terminal::progress(verbosity));
                job.emit(event.clone());
            }
            Update::Logged(record) => {
                state.settle();
                eprint(&activity(record));
                if let Event::Request { .. } = record.event {
                    state.wait();
                }
            }
        }
    }
}

impl State {
    fn say(&mut self, text: &str) {
        self.stop_waiting();
        self.held.push_str(text);
        let unfinished = if inert::in_github_actions() {
            text.rfind('\n').map(|end| text.len() - end - 1)
        } else {
            Some(0)
        };
        if let Some(kept) = unfinished {
            self.release(kept);
        }
    }

    /// Prints what is held, but for its last `kept` bytes.
    fn release(&mut self, kept: usize) {
        let text: String = self.held.drain(..self.held.len() - kept).collect();
        let text = inert::text(&text, false);
        if !text.is_empty() {
            self.is_mid_line = !text.ends_with('\n');
            print(&text);
            let _ = io::stdout().flush();
        }
    }

    fn wait(&mut self) {
        if io::stderr().is_terminal() && !debug_log::is_on() {
            let spinner = ProgressBar::new_spinner();
            spinner.set_style(look("{spinner:.cyan} {elapsed:.dim}"));
            spinner.enable_steady_tick(TICK);
            self.waiting = Some(spinner);
        }
    }

    fn stop_waiting(&mut self) {
        if let Some(spinner) = self.waiting.take() {
            spinner.finish_and_clear();
        }
    }

    /// Leaves the cursor at the start of an empty line.
    fn settle(&mut self) {
        self.stop_waiting();
        self.job = None;
        self.release(0);
        if std::mem::take(&mut self.is_mid_line) {
            print("\n");
        }
    }
}

/// The lines for what an agent did. Most events have none.
pub fn activity(record: &Record) -> String {
    let short = |text: &str| clip(&plain(text), LINE);
    let depth = record.agent.depth();
    let indent = "  ".repeat(depth);
    match &record.event {
        Event::Call(call) => {
            let worker = (depth > 0).then(|| format!("{}: ", record.agent.name()));
            let arguments = Some(short(&call.arguments)).filter(|it| it != "{}");
            let line = format!(
                "{indent}{} {}{} {}",
                paint("→").cyan(),
                worker.unwrap_or_default(),
                paint(short(&call.name)).bold(),
                paint(arguments.unwrap_or_default()).dim()
            );
            format!("{}\n", line.trim_end())
        }
        Event::Result(result) => {
            let mark = match result.status {
                Status::Ok => paint("✓").green(),
                Status::NotMet | Status::Error => paint("✗").red(),
                Status::Refused | Status::Cancelled => paint("-").yellow(),
            };
            let summary = plain(result.summary.trim_start_matches("error: "));
            let mut lines = summary.lines();
            let first = format!(
                "{indent}  {mark} {}\n",
                short(lines.next().unwrap_or_default())
            );
            // An edit that was only shown is of no use without its diff and its command.
            let is_preview = result.name == "apply_suggestion" && result.status == Status::Ok;
            let rest = lines.filter(|_| is_preview);
            rest.fold(first, |text, line| {
                format!("{text}    {}\n", diff_line(line))
            })
        }
        Event::Approval {
            preview,
            answer: Answer::NobodyToAsk,
            ..
        } => {
            let command = preview.command.as_deref().map(plain);
            let command = command.map(|it| format!("  only a preview; to apply it: {it}\n"));
            approval::describe(preview) + &command.unwrap_or_default()
        }
        _ => String::new(),
    }
}
