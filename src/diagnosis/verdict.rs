//! Reads the block with which a script states its result.

use std::fmt;
use std::path::Path;

use super::table::TABLE;
use crate::files;
use crate::text::one_line;

const HEADING: &str = "=== VERDICT ===";

/// Each key, with the one value that passes.
const KEYS: [(&str, &str); 2] = [("exit_code", "0"), ("goal_met", "yes")];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    /// A value is wrong, repeated or lacking.
    Failed {
        reason: String,
    },
    Absent,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed => f.write_str("the verdict is a pass"),
            Self::Failed { reason } => f.write_str(reason),
            Self::Absent => f.write_str("there is no verdict"),
        }
    }
}

/// Judges the last verdict block of a log.
pub fn verdict(path: &Path) -> files::Result<Verdict> {
    let mut block = Block::default();
    TABLE.scanner.scan(path, |hit| block.read(hit.as_printed))?;
    Ok(block.judge())
}

/// The values that the latest block gives for each of `KEYS`.
#[derive(Default)]
pub(super) struct Block(Option<[Vec<String>; 2]>);

impl Block {
    pub fn read(&mut self, line: &str) {
        // An indented or quoted heading is some other log's, shown as evidence.
        if line.trim_end() == HEADING {
            self.0 = Some(Default::default());
        } else if let Some(block) = &mut self.0
            && let Some((key, value)) = line.split_once('=')
            && let Some(index) = KEYS.iter().position(|(known, _)| *known == key.trim())
            && block[index].len() < 2
        {
            block[index].push(one_line(value, 80));
        }
    }

    pub fn judge(&self) -> Verdict {
        let Some(block) = &self.0 else {
            return Verdict::Absent;
        };
        let (mut wrong, mut lacking) = (Vec::new(), Vec::new());
        for ((key, good), values) in KEYS.iter().zip(block) {
            match &values[..] {
                [] => lacking.push(*key),
                [value] if value == good => {}
                [value] if value.is_empty() => lacking.push(*key),
                [value] => wrong.push(format!("{key}={value}")),
                [first, second, ..] => wrong.push(format!("{key} twice ({first}, then {second})")),
            }
        }
        if !wrong.is_empty() {
            let reason = format!("the verdict says {}", wrong.join(" and "));
            Verdict::Failed { reason }
        } else if !lacking.is_empty() {
            let reason = format!("the verdict lacks {}", lacking.join(" and "));
            Verdict::Failed { reason }
        } else {
            Verdict::Passed
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::tests::file;

    const GOOD: &str = "=== VERDICT ===\nexit_code=0\ngoal_met=yes\n";

    fn judged(text: &str) -> Verdict {
        verdict(file(text).path()).unwrap()
    }

    #[test]
    fn a_last_block_with_both_values_passes() {
        for text in [
            GOOD.trim_end(),
            &GOOD.replace('\n', "\r\n"),
            &format!("{GOOD}prefix=/opt/x\nerror: an evidence line\n"),
            &format!("=== VERDICT ===\nexit_code=1\ngoal_met=no\n{GOOD}"),
            "\x1b[1m=== VERDICT ===\x1b(B\x1b[m\ngoal_met=\x1b[32myes\x1b[0m\nexit_code=0 \n",
            "=== VERDICT ===\n+ echo exit_code=0\nexit_code=0\n+ echo goal_met=yes\ngoal_met=yes\n",
        ] {
            assert_eq!(judged(text), Verdict::Passed, "{text}");
        }
    }

    #[test]
    fn a_wrong_or_repeated_value_fails() {
        let filler = "evidence\n".repeat(200_000);
        let quoted = GOOD.replace("=== V", "  === V");
        for (text, said) in [
            (GOOD.replace('0', "2"), "exit_code=2"),
            (GOOD.replace("yes", "yes, mostly"), "goal_met=yes, mostly"),
            (format!("{GOOD}=== VERDICT ===\ngoal_met=no"), "goal_met=no"),
            (format!("{GOOD}exit_code=0"), "exit_code twice (0, then 0)"),
            (
                format!("{GOOD}{filler} goal_met = no"),
                "goal_met twice (yes, then no)",
            ),
            (
                format!("=== VERDICT ===\nexit_code=1\n{quoted}"),
                "exit_code twice (1, then 0)",
            ),
        ] {
            let reason = format!("the verdict says {said}");
            assert_eq!(judged(&text), Verdict::Failed { reason });
        }
    }

    #[test]
    fn an_unfinished_block_borrows_nothing_from_an_earlier_one() {
        for last in ["exit_code=0", "exit_code=0\ngoal_met="] {
            let reason = "the verdict lacks goal_met".into();
            let text = format!("{GOOD}=== VERDICT ===\n{last}");
            assert_eq!(judged(&text), Verdict::Failed { reason });
        }
    }

    #[test]
    fn values_without_a_heading_of_their_own_are_no_verdict() {
        for text in [
            "",
            "exit_code=0\ngoal_met=yes",
            &format!("echo {GOOD}"),
            &format!("> {GOOD}"),
        ] {
            assert_eq!(judged(text), Verdict::Absent, "{text}");
        }
    }
}
