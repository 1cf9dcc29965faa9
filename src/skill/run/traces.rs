//! Finds the parts that a merger dropped, for a skill that has no completion extractor.
//!
//! The engine knows no format, so this can refute a merge and never confirm one. If the merged file
//! has all the lines that only one part has, the merger copies lines. A part that left none is
//! lost.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;

use crate::files::{At, Digest, Result};

/// How many of a part's first lines are looked for.
const SAMPLE: usize = 200;
/// The longest line that is read whole. A longer one is read in pieces.
const LONGEST_LINE: u64 = 1 << 20;

/// The positions of the parts that are shown to be missing from `whole`.
pub(super) fn dropped<'a>(
    parts: impl IntoIterator<Item = &'a Path>,
    whole: &Path,
) -> Result<Vec<usize>> {
    // Line → the part that has it, or `None` if several do, as they do a header.
    let mut owners = HashMap::new();
    for (index, part) in parts.into_iter().enumerate() {
        let mut count = 0;
        let read = each_line(part, |line| {
            let owner = owners.entry(line).or_insert(Some(index));
            *owner = owner.filter(|owner| *owner == index);
            count += 1;
            if count < SAMPLE {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        read.at("read", part)?;
    }
    let mut present = HashSet::new();
    let read = each_line(whole, |line| {
        present.extend(owners.remove(&line).flatten());
        ControlFlow::Continue(())
    });
    read.at("read", whole)?;
    let lacking: HashSet<_> = owners.into_values().flatten().collect();
    if present.is_subset(&lacking) {
        return Ok(Vec::new());
    }
    Ok(Vec::from_iter(&lacking - &present))
}

/// Passes over comments and a list's commas, which a merger may well change.
fn each_line(path: &Path, mut visit: impl FnMut(Digest) -> ControlFlow<()>) -> io::Result<()> {
    let (mut reader, mut line) = (BufReader::new(File::open(path)?), Vec::new());
    while (&mut reader)
        .take(LONGEST_LINE)
        .read_until(b'\n', &mut line)?
        > 0
    {
        let text = line.trim_ascii();
        let text = text.strip_suffix(b",").unwrap_or(text);
        if !text.is_empty() && !text.starts_with(b"#") && visit(Digest::of_bytes(text)).is_break() {
            break;
        }
        line.clear();
    }
    Ok(())
}
