//! Shortens and recognises text, for a model or a message.

/// The words of `text` on one line of at most `bytes`, with a mark if some are left out.
pub fn clip(text: &str, bytes: usize) -> String {
    let mut line = String::new();
    for word in text.split_whitespace() {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
        if line.len() > bytes {
            line.truncate(line.floor_char_boundary(bytes.saturating_sub('…'.len_utf8())));
            return line + "…";
        }
    }
    line
}

/// The start and the end of `text`, in at most `bytes`, which must leave room for the mark.
pub fn head_and_tail(text: &str, bytes: usize) -> String {
    const MARK: usize = 48;
    if text.len() <= bytes {
        return text.to_owned();
    }
    let half = bytes.saturating_sub(MARK) / 2;
    let head = text.floor_char_boundary(half);
    let tail = text.ceil_char_boundary(text.len() - half);
    let left_out = tail - head;
    format!(
        "{}\n[… {left_out} bytes left out …]\n{}",
        &text[..head],
        &text[tail..]
    )
}

/// `did you mean …?` for a slip of the pen, or else the list.
pub fn suggest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match misspelt(written, known.iter().copied()) {
        Some(name) => format!("did you mean {name}?"),
        None => format!("choose from {}", known.join(", ")),
    }
}

/// The name that `written` was probably meant to be.
pub fn misspelt<'a>(written: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let written = clip(written, 64).to_lowercase();
    let distances = known.map(|name| (strsim::osa_distance(&written, name), name));
    distances
        .min()
        .filter(|(slips, _)| *slips <= 2)
        .map(|(_, name)| name)
}

/// By its looks alone.
pub fn is_path(text: &str) -> bool {
    let has_extension = (text.rsplit_once('.')).is_some_and(|(stem, end)| {
        !stem.is_empty() && end.len() <= 5 && end.starts_with(|c: char| c.is_ascii_alphabetic())
    });
    !text.contains(char::is_whitespace) && (text.contains('/') || has_extension)
}
