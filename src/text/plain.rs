//! Removes whatever a terminal would obey instead of showing.

use std::sync::LazyLock;

use regex::Regex;

use super::built_in;

// No sequence may run past its line, or one stray byte would hide the rest of a log.
static CONTROL: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"(?x)
          (?: \x1b\[ | \x9b ) [0-?]* [\x20-/]* [@-~]             # colours and cursor movement
        | \x1b [\]PX^_] [^\x07\x1b\n]* (?: \x07 | \x1b\\ )       # titles, links, clipboard
        | \x1b [\x20-/]* [0-~]                                   # character sets, resets
        | [\x00-\x08\x0b-\x1f\x7f-\x9f]
        | [\u{202a}-\u{202e}\u{2066}-\u{2069}\u{feff}]           # text direction, byte order
        ",
    )
});

/// Strips terminal escape sequences and control codes, keeping newlines and tabs.
pub fn plain(text: &str) -> String {
    CONTROL.replace_all(text, "").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_go_and_text_stays() {
        for (text, expected) in [
            ("\x1b[01;31m\x1b[Kerror:\x1b[m\x1b[K ‘x’", "error: ‘x’"),
            ("a\tb\r\nc\x07\x08\0", "a\tb\nc"),
            ("\x1b]8;;http://x\x1b\\link\x1b]8;;\x07", "link"),
            ("\x1b(B\x1bc\u{9b}2Ja\u{202e}b", "ab"),
            ("\x1b]0;never ended\nnext\x07", "0;never ended\nnext"),
        ] {
            assert_eq!(plain(text), expected);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn no_control_code_survives(text in r"[\x00-\x1f\x7f-\x9f\x1b\[\]0-9;a-m]*") {
            let shown = plain(&text);
            assert!(shown.chars().all(|c| !c.is_control() || c == '\n' || c == '\t'));
        }
    }
}
