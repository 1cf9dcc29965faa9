//! Finds the fixed words that patterns need, so that most lines never meet a pattern.

use aho_corasick::automaton::Automaton;
use aho_corasick::dfa::DFA;
use aho_corasick::{Anchored, BuildError, Input};
use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Hir, HirKind};

/// A word that every line has, for patterns that need no other.
const ANY_LINE: &[u8] = b"\n";

/// What healthy builds print all the time. A pattern is searched for by another word, if it has one.
const COMMON: &str = r#"warning: note: File "a", line checking for autoreconf: config.status: libtool: meson.build
 failed not found install- Could NOT find No such file or directory"#;

pub struct Words {
    automaton: DFA,
    /// For each word, the pattern that needs it.
    owners: Vec<usize>,
    /// The patterns that need no word.
    wordless: Vec<usize>,
}

impl Words {
    pub fn of<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<Self, BuildError> {
        let (mut owners, mut words, mut wordless) = (Vec::new(), Vec::new(), Vec::new());
        for (index, pattern) in patterns.enumerate() {
            let hir = regex_syntax::parse(pattern).ok();
            let needed = hir.as_ref().and_then(needed_words).unwrap_or_else(|| {
                wordless.push(index);
                vec![ANY_LINE.to_vec()]
            });
            words.extend(needed);
            owners.resize(words.len(), index);
        }
        Ok(Self {
            automaton: DFA::builder().prefilter(false).build(words)?,
            owners,
            wordless,
        })
    }

    /// The patterns that have their word in this line, in order.
    pub fn candidates(&self, line: &str) -> Vec<usize> {
        let mut patterns = self.wordless.clone();
        let words = self.automaton.try_find_overlapping_iter(Input::new(line));
        patterns.extend((words.into_iter().flatten()).map(|word| self.owners[word.pattern()]));
        patterns.sort_unstable();
        patterns.dedup();
        patterns
    }

    /// The offsets, from `from` on and in order, of the last bytes of the words in a text.
    ///
    /// Each step of the automaton waits for the memory that the one before has named. So the text's
    /// quarters are searched side by side, which takes little longer than one of them.
    pub fn ends(&self, text: &[u8], from: usize) -> Vec<usize> {
        let automaton = &self.automaton;
        let Ok(start) = automaton.start_state(Anchored::No) else {
            return Vec::new();
        };
        // A quarter is entered early enough to see the whole of a word that ends in it.
        let lead = automaton.max_pattern_len();
        let quarter = text.len().saturating_sub(from).div_ceil(4);
        let length = text.len().min(lead + quarter);
        let begin = |lane: usize| (from + lane * quarter).saturating_sub(lead);
        let begins = [0, 1, 2, 3].map(|lane| begin(lane).min(text.len() - length));
        let [a, b, c, d] = begins.map(|begin| &text[begin..][..length]);

        let mut ends = Vec::new();
        let mut states = [start; 4];
        let step = |state, byte| automaton.next_state(Anchored::No, state, byte);
        for at in 0..length {
            states = [
                step(states[0], a[at]),
                step(states[1], b[at]),
                step(states[2], c[at]),
                step(states[3], d[at]),
            ];
            let ended = |lane: usize| automaton.is_special(states[lane]);
            if ended(0) || ended(1) || ended(2) || ended(3) {
                let lanes = (0..4).filter(|&lane| automaton.is_match(states[lane]));
                ends.extend(lanes.map(|lane| begins[lane] + at));
            }
        }
        ends.retain(|&end| end >= from);
        ends.sort_unstable();
        ends
    }
}

/// Words of which every match holds one, as rare as they can be had. `None` if there are none.
fn needed_words(hir: &Hir) -> Option<Vec<Vec<u8>>> {
    let leading = |hir: &Hir| {
        let sequence = Extractor::new()
            .limit_class(10)
            .limit_total(32)
            .extract(hir);
        let words = sequence
            .literals()?
            .iter()
            .map(|word| word.as_bytes().to_vec());
        Some(words.collect::<Vec<_>>())
    };
    let choices = match hir.kind() {
        HirKind::Capture(group) => return needed_words(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => return needed_words(&repeated.sub),
        HirKind::Alternation(branches) => {
            let each: Option<Vec<_>> = branches.iter().map(needed_words).collect();
            return each.map(|words| words.concat());
        }
        HirKind::Concat(parts) => (0..parts.len())
            .flat_map(|index| {
                let rest = Hir::concat(parts[index..].to_vec());
                [leading(&rest), needed_words(&parts[index])]
            })
            .collect(),
        _ => vec![leading(hir)],
    };
    let weakest = |words: &Vec<Vec<u8>>| words.iter().map(|it| rarity(it)).min().unwrap_or(0);
    let best = choices.into_iter().flatten().max_by_key(weakest)?;
    (weakest(&best) > 0).then_some(best)
}

/// How seldom a word is likely to occur: its length, unless it is a common one.
fn rarity(word: &[u8]) -> usize {
    let text = String::from_utf8_lossy(word);
    if COMMON.contains(text.trim_end_matches(|c: char| c.is_ascii_digit())) {
        word.len().min(2)
    } else {
        word.len()
    }
}
