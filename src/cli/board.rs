//! Shows work that runs side by side: a line for each lane on a terminal, and named lines
//! elsewhere.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::output::eprint;
use super::terminal::{Verbosity, duration, ending, paint};
use crate::progress::Event;

const TICK: Duration = Duration::from_millis(125);

pub struct Board {
    is_live: bool,
    verbosity: Verbosity,
    bars: MultiProgress,
    total: ProgressBar,
    lanes: BTreeMap<String, Lane>,
}

struct Lane {
    bar: ProgressBar,
    began: Instant,
    /// What its ending says: the failure, or else what was built.
    summary: String,
}

impl Board {
    pub fn new(lanes: usize, is_live: bool, verbosity: Verbosity) -> Self {
        let bars = MultiProgress::with_draw_target(if is_live {
            ProgressDrawTarget::stderr()
        } else {
            ProgressDrawTarget::hidden()
        });
        let style = look("  {bar:24.cyan/dim} {pos}/{len} {elapsed:.dim}").progress_chars("━╸─");
        let total = bars.add(ProgressBar::new(lanes as u64).with_style(style));
        total.enable_steady_tick(TICK);
        Self {
            is_live,
            verbosity,
            bars,
            total,
            lanes: BTreeMap::new(),
        }
    }

    pub fn show(&mut self, name: &str, event: Event) {
        let row = self.lanes.entry(name.to_owned()).or_insert_with(|| {
            let style = look("  {spinner:.cyan} {prefix} {elapsed:.dim} {wide_msg:.dim}");
            let bar = ProgressBar::new_spinner().with_style(style);
            let bar = self
                .bars
                .insert_before(&self.total, bar.with_prefix(name.to_owned()));
            bar.enable_steady_tick(TICK);
            Lane {
                bar,
                began: Instant::now(),
                summary: String::new(),
            }
        });
        let is_live = self.is_live;
        let line = match event {
            Event::Started { activity } => {
                row.bar.set_prefix(format!("{name}: {activity}"));
                row.bar.set_message("");
                (!is_live).then(|| format!("  {name}: {activity} ..."))
            }
            Event::Output { line, .. } => {
                if self.verbosity != Verbosity::Quiet && !line.trim().is_empty() {
                    row.bar.set_message(line.replace('\t', " "));
                }
                let line = paint(format!("    {name} | {line}")).dim();
                (self.verbosity == Verbosity::Verbose).then(|| line.to_string())
            }
            Event::Heartbeat { activity, elapsed } => {
                (!is_live).then(|| format!("  {name}: {activity} ... {}", duration(elapsed)))
            }
            Event::Finished {
                activity,
                ok,
                detail,
                ..
            } => {
                if !ok || activity == "build" {
                    row.summary = detail;
                }
                None
            }
            Event::Note(text) if is_live => {
                row.bar.set_prefix(name.to_owned());
                row.bar.set_message(crate::text::plain(&text));
                None
            }
            Event::Note(text) => Some(format!("  {name}: {text}")),
            Event::Warning(text) => Some(format!(
                "{} {name}: {text}",
                paint("warning:").yellow().bold()
            )),
            _ => None,
        };
        if let Some(line) = line {
            self.line(&line);
        }
    }

    /// Says whether this lane was the last.
    pub fn end(&mut self, name: &str, ok: Option<bool>) -> bool {
        // A lane that was interrupted before its turn has shown nothing.
        if let Some(row) = self.lanes.remove(name) {
            row.bar.finish_and_clear();
            self.bars.remove(&row.bar);
            self.line(&ending(name, ok, row.began.elapsed(), &row.summary));
        }
        self.total.inc(1);
        let is_over = Some(self.total.position()) == self.total.length();
        if is_over {
            self.total.finish_and_clear();
        }
        is_over
    }

    pub fn line(&self, text: &str) {
        self.bars.suspend(|| eprint(&format!("{text}\n")));
    }
}

fn look(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_spinner())
}
