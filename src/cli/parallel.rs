//! Shows parts that run in parallel: a live line for each on a terminal, and named lines elsewhere.

use std::collections::BTreeMap;
use std::time::Instant;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget};

use super::output::{Verbosity, eprint};
use super::style::{TICK, duration, ending, look, paint};
use crate::progress::Event;

pub struct Parts {
    is_live: bool,
    verbosity: Verbosity,
    bars: MultiProgress,
    total: ProgressBar,
    rows: BTreeMap<String, Row>,
}

struct Row {
    bar: ProgressBar,
    began: Instant,
    /// The detail for its last line: the failure, or else what was built.
    summary: String,
}

impl Parts {
    pub fn new(count: usize, is_live: bool, verbosity: Verbosity) -> Self {
        let bars = MultiProgress::with_draw_target(if is_live {
            ProgressDrawTarget::stderr()
        } else {
            ProgressDrawTarget::hidden()
        });
        let style = look("  {bar:24.cyan/dim} {pos}/{len} {elapsed:.dim}").progress_chars("━╸─");
        let total = bars.add(ProgressBar::new(count as u64).with_style(style));
        total.enable_steady_tick(TICK);
        Self {
            is_live,
            verbosity,
            bars,
            total,
            rows: BTreeMap::new(),
        }
    }

    pub fn show(&mut self, name: &str, event: Event) {
        let row = self.rows.entry(name.to_owned()).or_insert_with(|| {
            let style = look("  {spinner:.cyan} {prefix} {elapsed:.dim} {wide_msg:.dim}");
            let bar = ProgressBar::new_spinner().with_style(style);
            let bar = self
                .bars
                .insert_before(&self.total, bar.with_prefix(name.to_owned()));
            bar.enable_steady_tick(TICK);
            Row {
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
            Event::Step { activity, begun } => {
                row.bar.set_prefix(format!("{name}: {activity}"));
                (begun.filter(|_| !is_live)).map(|step| format!("  {name}: {step}"))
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

    /// Replaces a part's live line with its ending, and says whether it was the last part.
    pub fn end(&mut self, name: &str, ok: Option<bool>) -> bool {
        // A part that was interrupted before its turn has shown nothing.
        if let Some(row) = self.rows.remove(name) {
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
