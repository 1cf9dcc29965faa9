//! Writes Python in the form that upstream's Ruff leaves alone.

/// The longest line that upstream's Ruff allows.
pub const LINE_LENGTH: usize = 99;

/// A string literal. What would need an escape is percent-encoded, as in a URL.
pub fn quoted(text: &str) -> String {
    let text = text.replace('\\', "%5C").replace('"', "%22");
    format!("\"{}\"", text.replace(char::is_control, " "))
}

/// The `type=` argument of `depends_on`. `kinds` has a space between several.
pub fn dependency_type(kinds: &str) -> String {
    match &kinds.split(' ').map(quoted).collect::<Vec<_>>()[..] {
        [one] => format!("type={one}"),
        several => format!("type=({})", several.join(", ")),
    }
}

/// `opening`, which ends in a bracket, then the items: on one line if they fit, or one to a line.
pub fn bracketed(indent: usize, opening: &str, items: &[String]) -> String {
    let line = format!("{opening}{}{}", items.join(", "), closing(opening));
    if indent + line.len() <= LINE_LENGTH {
        format!("{}{line}\n", " ".repeat(indent))
    } else {
        exploded(indent, opening, items)
    }
}

/// A call in a method, for the specs that satisfy `when`.
pub fn statement(when: Option<&str>, opening: &str, items: &[String]) -> String {
    when.map_or_else(
        || bracketed(8, opening, items),
        |when| {
            let call = bracketed(12, opening, items);
            format!("        if self.spec.satisfies(\"{when}\"):\n{call}")
        },
    )
}

/// One item to a line. The last comma tells Ruff to keep it so.
pub fn exploded(indent: usize, opening: &str, items: &[String]) -> String {
    let margin = " ".repeat(indent);
    let lines = items.iter().map(|item| format!("{margin}    {item},\n"));
    let lines: Vec<_> = lines.collect();
    format!(
        "{margin}{opening}\n{}{margin}{}\n",
        lines.concat(),
        closing(opening)
    )
}

fn closing(opening: &str) -> char {
    if opening.ends_with('[') { ']' } else { ')' }
}

/// A class attribute. Ruff gives a long string a line of its own only if that makes it fit.
pub fn attribute(name: &str, value: &str) -> String {
    let line = format!("    {name} = {value}");
    if line.len() > LINE_LENGTH && value.len() + 8 <= LINE_LENGTH {
        format!("    {name} = (\n        {value}\n    )\n")
    } else {
        line + "\n"
    }
}
