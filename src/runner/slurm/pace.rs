//! When, and with how many tasks, a submission that failed is tried again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::Instant;

/// Pauses that double, and add up to about four minutes.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .without_max_delay()
    .with_max_times(9);

/// Why an array was not submitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Setback {
    /// The request may have been granted all the same.
    NoAnswer,
    /// For a limit on queued jobs. A task counts against it for a moment after its reply.
    Full,
    Refused,
}

/// How a submission that failed is tried again.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Retry {
    Smaller,
    After(Duration),
    AfterOthers,
    Never,
}

/// The size and the time of the next submission.
pub(super) struct Pace {
    /// How many tasks the next array may have.
    pub most: usize,
    pauses: ExponentialBackoff,
    not_before: Instant,
    awaits_others: bool,
}

impl Setback {
    /// Reads it from what Slurm's command printed.
    pub fn of(reason: &str) -> Self {
        let says = |words: &[&str]| words.iter().any(|word| reason.contains(word));
        if says(&[
            "timed out",
            "Unable to contact",
            "Zero Bytes",
            "Communication",
            "standby mode",
        ]) {
            Self::NoAnswer
        } else if says(&["SubmitJob", "temporarily"]) {
            Self::Full
        } else {
            Self::Refused
        }
    }
}

impl Pace {
    pub fn new() -> Self {
        Self {
            most: usize::MAX,
            pauses: PAUSES.build(),
            not_before: Instant::now(),
            awaits_others: false,
        }
    }

    pub fn is_ready(&self, has_others: bool) -> bool {
        Instant::now() >= self.not_before && !(self.awaits_others && has_others)
    }

    pub fn granted(&mut self) {
        *self = Self {
            most: self.most.saturating_mul(2),
            ..Self::new()
        };
    }

    /// Decides what follows a failure. Sites word their limits as they like, so any refusal may be
    /// of the array's size.
    pub fn failed(&mut self, setback: Setback, tasks: usize, has_others: bool) -> Retry {
        let is_answer = setback != Setback::NoAnswer;
        if is_answer && tasks > 1 {
            self.most = tasks / 2;
            return Retry::Smaller;
        }
        let may_pass = !is_answer || (setback == Setback::Full && !has_others);
        if may_pass && let Some(pause) = self.pauses.next() {
            self.not_before = Instant::now() + pause;
            self.awaits_others = false;
            return Retry::After(pause);
        }
        if !has_others {
            return Retry::Never;
        }
        self.awaits_others = true;
        Retry::AfterOthers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_controller_is_told_from_a_full_queue_and_a_bad_request() {
        let policy = "Job violates accounting/QOS policy (job submit limit, user's size)";
        for (reason, expected) in [
            ("Socket timed out on send/recv operation", Setback::NoAnswer),
            ("Unable to contact slurm controller", Setback::NoAnswer),
            (&format!("AssocMaxSubmitJobLimit; {policy}"), Setback::Full),
            ("QOSGrpSubmitJobsLimit", Setback::Full),
            (&format!("QOSMaxWallDuration; {policy}"), Setback::Refused),
        ] {
            assert_eq!(Setback::of(reason), expected, "{reason}");
        }
    }

    #[test]
    fn halving_fills_the_room_that_a_limit_leaves() {
        let (mut pace, mut queued) = (Pace::new(), 0);
        while pace.is_ready(queued > 0) {
            let tasks = pace.most.min(1000 - queued);
            if queued + tasks <= 100 {
                queued += tasks;
                pace.granted();
            } else {
                assert_ne!(pace.failed(Setback::Full, tasks, queued > 0), Retry::Never);
            }
        }
        assert_eq!(queued, 100);
        assert!(pace.is_ready(false));
    }

    #[test]
    fn only_what_may_pass_is_waited_for_and_not_for_ever() {
        for (setback, tasks, millis) in [
            (Setback::NoAnswer, 8, 255_500),
            (Setback::Full, 1, 255_500),
            (Setback::Refused, 1, 0),
        ] {
            let (mut pace, mut waited) = (Pace::new(), Duration::ZERO);
            while let Retry::After(pause) = pace.failed(setback, tasks, false) {
                waited += pause;
            }
            assert_eq!(waited.as_millis(), millis);
            assert_eq!(pace.failed(setback, tasks, false), Retry::Never);
            assert_eq!(pace.failed(setback, tasks, true), Retry::AfterOthers);
        }
    }
}
