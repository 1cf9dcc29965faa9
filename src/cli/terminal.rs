//! Shows progress on standard error: a live window on a terminal, and plain lines elsewhere.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::sync::{Mutex, PoisonError};

use console::Term;
use indicatif::ProgressBar;
use nix::sys::termios::{self, LocalFlags, SetArg, Termios};
use nix::unistd;

use super::output::{Verbosity, eprint};
use super::parallel::Parts;
use super::style::{TICK, diff_line, duration, ending, look, paint};
use crate::debug_log;
use crate::progress::{Event, Progress};

/// How many of a job's last lines a terminal shows.
const WINDOW: usize = 5;
const DIFF_LINES: usize = 60;

pub fn progress(verbosity: Verbosity) -> Progress {
    let is_dumb = std::env::var("TERM").is_ok_and(|term| term == "dumb");
    let wants_lines = verbosity == Verbosity::Verbose || debug_log::is_on();
    let screen = Mutex::new(Screen {
        verbosity,
        is_live: io::stderr().is_terminal() && !is_dumb && !wants_lines,
        spinner: None,
        no_echo: None,
        window: VecDeque::new(),
        parts: None,
    });
    Progress::new(move |event| {
        let mut screen = screen.lock().unwrap_or_else(PoisonError::into_inner);
        screen.show(event);
    })
}

struct Screen {
    verbosity: Verbosity,
    is_live: bool,
    spinner: Option<ProgressBar>,
    no_echo: Option<NoEcho>,
    window: VecDeque<String>,
    parts: Option<Parts>,
}

/// Keeps the terminal from echoing `^C`, which would push the live lines out of place.
struct NoEcho(Termios);

impl NoEcho {
    fn begin() -> Option<Self> {
        // A job in the background that changed these settings would be suspended.
        if unistd::tcgetpgrp(io::stderr()).ok()? != unistd::getpgrp() {
            return None;
        }
        let before = termios::tcgetattr(io::stderr()).ok()?;
        let mut quiet = before.clone();
        quiet.local_flags.remove(LocalFlags::ECHOCTL);
        termios::tcsetattr(io::stderr(), SetArg::TCSANOW, &quiet).ok()?;
        Some(Self(before))
    }
}

impl Drop for NoEcho {
    fn drop(&mut self) {
        if unistd::tcgetpgrp(io::stderr()) == Ok(unistd::getpgrp()) {
            let _ = termios::tcsetattr(io::stderr(), SetArg::TCSANOW, &self.0);
        }
    }
}

impl Screen {
    fn show(&mut self, event: Event) {
        match event {
            Event::Section(heading) => self.line(&format!("\n{}", paint(heading).bold())),
            Event::Started { activity } if self.is_live => self.spin(activity),
            Event::Started { activity } => self.line(&format!("  {activity} ...")),
            Event::Output { .. } if self.verbosity == Verbosity::Quiet => {}
            Event::Output { line, .. } if self.is_live => self.scroll(&line),
            Event::Output { line, .. } => {
                self.line(&paint(format!("    | {line}")).dim().to_string());
            }
            Event::Heartbeat { .. } if self.is_live => {}
            Event::Heartbeat { activity, elapsed } => {
                self.line(&format!("  {activity} ... {}", duration(elapsed)));
            }
            Event::Advanced {
                activity,
                done,
                total,
                remaining,
            } => {
                let text = format!(
                    "{activity}: {done} of {total}, about {} left",
                    duration(remaining)
                );
                match &self.spinner {
                    Some(spinner) => spinner.set_prefix(text),
                    None => self.line(&format!("  {text}")),
                }
            }
            Event::Step { activity, begun } => match (&self.spinner, begun) {
                (Some(spinner), _) => spinner.set_prefix(activity),
                (None, Some(step)) => self.line(&format!("  {step}")),
                (None, None) => {}
            },
            Event::Finished {
                activity,
                ok,
                elapsed,
                detail,
            } => {
                self.stop_spinning();
                self.line(&ending(&activity, Some(ok), elapsed, &detail));
            }
            Event::Parallel(count) => {
                self.parts = Some(Parts::new(count, self.is_live, self.verbosity));
            }
            Event::Part { name, event } => {
                if let Some(parts) = &mut self.parts {
                    parts.show(&name, *event);
                }
            }
            Event::PartEnded { name, ok } => {
                self.parts.take_if(|parts| parts.end(&name, ok));
            }
            Event::Diff(diff) => self.diff(&diff),
            Event::Note(text) => self.line(&format!("  {text}")),
            Event::Warning(text) => {
                self.line(&format!("{} {text}", paint("warning:").yellow().bold()));
            }
        }
    }

    fn line(&self, text: &str) {
        let print = || eprint(&format!("{text}\n"));
        match (&self.parts, &self.spinner) {
            (Some(parts), _) => parts.line(text),
            (_, Some(spinner)) => spinner.suspend(print),
            _ => print(),
        }
    }

    fn diff(&self, diff: &str) {
        for line in diff.lines().take(DIFF_LINES) {
            self.line(&format!("    {}", diff_line(line)));
        }
        if let more @ 1.. = diff.lines().count().saturating_sub(DIFF_LINES) {
            self.line(&format!("    and {more} more lines"));
        }
    }

    fn spin(&mut self, activity: String) {
        self.stop_spinning();
        let template = "  {spinner:.cyan} {prefix} {elapsed:.dim}{msg}";
        let spinner = ProgressBar::new_spinner().with_style(look(template));
        spinner.set_prefix(activity);
        self.no_echo = NoEcho::begin();
        spinner.enable_steady_tick(TICK);
        self.spinner = Some(spinner);
    }

    fn scroll(&mut self, line: &str) {
        let Some(spinner) = &self.spinner else { return };
        if self.window.len() == WINDOW {
            self.window.pop_front();
        }
        let width = usize::from(Term::stderr().size().1).saturating_sub(5);
        let line = console::truncate_str(&line.replace('\t', " "), width, "…").into_owned();
        self.window
            .push_back(format!("\n    {}", paint(line).dim()));
        spinner.set_message(self.window.iter().map(String::as_str).collect::<String>());
    }

    fn stop_spinning(&mut self) {
        self.window.clear();
        self.no_echo = None;
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }
}
