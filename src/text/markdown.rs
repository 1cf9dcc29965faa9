//! Puts text into Markdown as code, where it can neither format, link nor mention.

/// The longest row of backticks that is left whole. GitHub takes at most 80 for the start of code.
const LONGEST_ROW: usize = 40;

/// Inline code, redacted.
pub fn code(text: &str) -> String {
    // Two backticks with nothing between them would open code, and end at the next text's.
    if text.is_empty() {
        return String::new();
    }
    let (text, fence) = fenced(&text.replace(['\n', '\r'], " "), 1);
    let pad = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// A fenced block, redacted.
pub fn block(text: &str) -> String {
    let (text, fence) = fenced(text, 3);
    format!("{fence}text\n{text}\n{fence}\n")
}

/// A table's row, from cells that are Markdown. A pipe ends a cell even in code.
pub fn row(cells: impl IntoIterator<Item = String>) -> String {
    let escaped = cells.into_iter().map(|cell| cell.replace('|', "\\|"));
    format!("| {} |\n", escaped.collect::<Vec<_>>().join(" | "))
}

/// The text without its secrets, and more backticks than it has in a row.
fn fenced(text: &str, least: usize) -> (String, String) {
    let row = "`".repeat(LONGEST_ROW);
    let text = super::redact(text).replace(&row, &format!("{row} "));
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    (text, "`".repeat(least.max(longest + 1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_fence_is_empty_or_longer_than_github_takes() {
        assert_eq!(code(""), "");
        let text = format!("{} @team", "`".repeat(300));
        for marked in [code(&text), block(&text)] {
            assert!(!marked.contains(&"`".repeat(LONGEST_ROW + 2)), "{marked}");
            assert_eq!(marked.matches('`').count(), 300 + 2 * (LONGEST_ROW + 1));
        }
    }
}
