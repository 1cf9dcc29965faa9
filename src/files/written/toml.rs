//! What to do about TOML that does not parse.

pub fn advice(text: &str, error: &toml::de::Error) -> String {
    let (before, after) = (error.span())
        .and_then(|span| text.split_at_checked(span.start))
        .unwrap_or_default();
    let start = before.rsplit('\n').next().unwrap_or_default();
    let end = after.split('\n').next().unwrap_or_default();
    let word = end.split_whitespace().next().unwrap_or_default();
    let is_switch = ["true", "false", "yes", "no", "on", "off"]
        .iter()
        .any(|switch| switch.eq_ignore_ascii_case(word));
    super::pasted(&format!("{start}{end}")).unwrap_or_else(|| {
        if error.message().contains("duplicate") {
            "each key and each [table] may appear only once"
        } else if start.contains('\\') {
            "write text that has backslashes in 'single quotes'"
        } else if is_switch {
            "write true or false, in lower case"
        } else {
            "write key = value, with text in \"quotes\", lists in [brackets] and comments after #"
        }
        .into()
    })
}
