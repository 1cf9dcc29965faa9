//! The flags that `update` and `repair` have for a campaign.

use std::num::NonZero;
use std::time::Duration;

use jiff::SignedDuration;

use crate::campaign::{Budgets, Pace};
use crate::commands::parsers::memory;
use crate::github::Slug;
use crate::hardware::Bytes;

const PAUSE: Duration = Duration::from_mins(1);

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "In a campaign")]
#[group(id = "campaign-options")]
pub struct Options {
    /// Leave a branch, and your files alone, also when updating a single package
    #[arg(long)]
    pub campaign: bool,

    /// Start anew, where the same command would go on with its campaign
    #[arg(long)]
    pub fresh: bool,

    /// Stop after this long, such as 8h or 90m. The same command goes on from there
    #[arg(long, value_name = "DURATION", value_parser = budget)]
    max_time: Option<Duration>,

    /// Stop once its builds, downloads and logs take this much, such as 200g
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    max_disk: Option<Bytes>,

    /// The tokens that the agent may use for all packages, such as 2m. The rules need none
    #[arg(long, value_name = "N", value_parser = tokens)]
    max_tokens: Option<u64>,

    /// Open a draft pull request for each branch, and at most N [default: 10]
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "10")]
    open_prs: Option<NonZero<usize>>,

    /// The pause between two pull requests [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "open_prs")]
    pr_interval: Option<Duration>,

    /// Where they go [default: the remote upstream, or origin, or what that is a fork of]
    #[arg(long, value_name = "OWNER/NAME", requires = "open_prs")]
    repo: Option<Slug>,
}

impl Options {
    /// Whether any of them is given, which makes a campaign of a single package.
    pub fn is_given(&self) -> bool {
        let Budgets {
            seconds,
            disk,
            tokens,
        } = self.budgets();
        let has_budget = seconds.is_some() || disk.is_some() || tokens.is_some();
        self.campaign || self.fresh || has_budget || self.open_prs.is_some()
    }

    pub(super) fn budgets(&self) -> Budgets {
        Budgets {
            seconds: self.max_time.map(|it| it.as_secs()),
            disk: self.max_disk,
            tokens: self.max_tokens,
        }
    }

    pub(super) fn pull_requests(&self) -> Option<(Pace, Option<Slug>)> {
        let pace = Pace {
            most: self.open_prs?.get(),
            pause: self.pr_interval.unwrap_or(PAUSE),
        };
        Some((pace, self.repo.clone()))
    }
}

/// Reads `8h`, `1h30m`, `1.5 hours`, `2d` or `08:00:00`.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim().to_lowercase();
    let days = || {
        let span: jiff::Span = text.parse().ok()?;
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())
            .ok()
    };
    let read = text.parse::<SignedDuration>().ok().or_else(days);
    let read = read.and_then(|it| it.try_into().ok());
    read.ok_or("give a number with its unit, such as 8h, 90m or 1h30m")
}

fn budget(text: &str) -> Result<Duration, &'static str> {
    let read = Some(duration(text)?).filter(|it| it.as_secs() > 0);
    read.ok_or("nothing can be done in less than a second")
}

/// Reads `500000`, `500,000`, `500k` or `2m`.
fn tokens(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_lowercase().replace([',', '_'], "");
    let (number, zeros) = match (text.strip_suffix('k'), text.strip_suffix('m')) {
        (Some(number), _) => (number, 3),
        (_, Some(number)) => (number, 6),
        _ => (&*text, 0),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let read = format!("{whole}{fraction:0<zeros$}").parse().ok();
    let read = read.filter(|_| !whole.is_empty() && fraction.len() <= zeros);
    read.ok_or("give a whole number, such as 500000, 500k or 2m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn budgets_are_read_as_people_write_them() {
        for text in ["90m", "1h30m", "1.5h", "1H 30M", " 90 minutes", "01:30:00"] {
            assert_eq!(budget(text), Ok(Duration::from_mins(90)), "{text}");
        }
        assert_eq!(budget("2d"), Ok(Duration::from_hours(48)));
        for text in ["90", "", "-1h", "0s", "soon"] {
            assert!(budget(text).is_err(), "{text}");
        }
        for text in ["1500000", "1,500,000", "1500k", "1.5M"] {
            assert_eq!(tokens(text), Ok(1_500_000), "{text}");
        }
        for text in ["", "k", "1.5", "-1", "1g"] {
            assert!(tokens(text).is_err(), "{text}");
        }
    }
}
