//! Works out which module of the crate uses which, following `use` and re-exports.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// A path such as `spack::install`, as its names. The crate's root has none.
pub type Names = Vec<String>;

/// More re-exports in a row than any item has.
const LONGEST_CHAIN: usize = 8;

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

static NOT_CODE: LazyLock<Regex> = LazyLock::new(|| {
    let raw = r###"\br##".*?"##|\br#".*?"#|\br".*?""###;
    pattern(&format!(r#"(?s)//[^\n]*|{raw}|"(?:\\.|[^"\\])*"|'\\?"'"#))
});
static INLINE_TESTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bmod tests \{"));
static USE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\buse ([^;]+);"));
static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u:\w)+(?:::(?-u:\w)+)+"));
static ITEM: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^pub\S* (?:async )?[a-z]+ ((?-u:\w)+)"));

#[derive(Default)]
pub struct Module {
    /// Its text, without comments and strings.
    pub code: String,
    /// Every path that it imports or spells out.
    paths: Vec<Names>,
    /// What each imported name stands for.
    imported: BTreeMap<String, Names>,
    /// The modules that it imports with `*`.
    globs: Vec<Names>,
    /// The public items that it defines.
    items: BTreeSet<String>,
}

impl Module {
    fn of(code: &str) -> Self {
        let items = ITEM.captures_iter(code).map(|it| it[1].to_owned());
        let mut module = Self {
            code: code.to_owned(),
            items: items.collect(),
            ..Self::default()
        };
        for found in USE.captures_iter(code) {
            for leaf in leaves(&found[1]) {
                module.import(&leaf);
            }
        }
        let rest = USE.replace_all(code, "");
        let spelt_out = PATH.find_iter(&rest).map(|it| names(it.as_str()));
        module.paths.extend(spelt_out);
        module
    }

    fn import(&mut self, leaf: &str) {
        let (path, alias) = leaf.split_once(" as ").unwrap_or((leaf, ""));
        let path = names(path);
        match (path.split_last().unwrap(), alias) {
            ((last, parent), _) if last == "*" => self.globs.push(parent.to_vec()),
            ((last, _), "") => drop(self.imported.insert(last.clone(), path.clone())),
            _ => drop(self.imported.insert(alias.to_owned(), path.clone())),
        }
        self.paths.push(path);
    }
}

fn names(path: &str) -> Names {
    let names = path.split("::").map(str::trim);
    names.filter(|it| *it != "self").map(Into::into).collect()
}

/// Expands `a::{b, c::{d, e}}` to `a::b`, `a::c::d` and `a::c::e`.
fn leaves(tree: &str) -> Vec<String> {
    let Some((head, rest)) = tree.split_once('{') else {
        return vec![tree.trim().to_owned()];
    };
    let mut depth = 0;
    let branches = rest[..rest.rfind('}').unwrap()].split(|character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ',' && depth == 0
    });
    let found = branches.flat_map(leaves).filter(|it| !it.is_empty());
    found.map(|leaf| format!("{}{leaf}", head.trim())).collect()
}

pub struct Crate {
    pub modules: BTreeMap<Names, Module>,
}

impl Crate {
    /// Reads files, each with its path below `src/`. A file's `mod tests` is a module of its own.
    pub fn of<'a>(files: impl IntoIterator<Item = (&'a Path, &'a str)>) -> Self {
        let mut modules = BTreeMap::from([(Names::new(), Module::default())]);
        for (file, text) in files {
            let path = file.with_extension("");
            let parts = path.iter().map(|it| it.to_str().unwrap().to_owned());
            let mut name: Names = parts.filter(|it| it != "mod" && it != "lib").collect();
            let code = NOT_CODE.replace_all(text, "");
            for part in INLINE_TESTS.splitn(&code, 2) {
                modules.insert(name.clone(), Module::of(part));
                name.push("tests".into());
            }
        }
        Self { modules }
    }

    /// Each pair of a module and another that it uses, directly or through a re-export.
    pub fn uses(&self) -> BTreeSet<(&Names, Names)> {
        let mut pairs = BTreeSet::new();
        for (user, module) in &self.modules {
            let mut used = BTreeSet::new();
            for path in &module.paths {
                self.follow(user, path, LONGEST_CHAIN, &mut used);
            }
            pairs.extend(used.into_iter().map(|it| (user, it)));
        }
        pairs
    }

    /// Walks `path` from the module `start`, notes each module on the way, and returns the last.
    fn follow(
        &self,
        start: &Names,
        path: &[String],
        hops: usize,
        seen: &mut BTreeSet<Names>,
    ) -> Names {
        let mut at = start.clone();
        for name in path {
            let here = &self.modules[&at];
            let child = [&at[..], std::slice::from_ref(name)].concat();
            at = match name.as_str() {
                "crate" => Names::new(),
                "super" => at[..at.len() - 1].to_vec(),
                "*" if at.is_empty() => {
                    seen.extend(self.modules.keys().filter(|it| it.len() == 1).cloned());
                    break;
                }
                _ if self.modules.contains_key(&child) => child,
                _ if hops == 0 => break,
                _ if here.imported.contains_key(name) => {
                    self.follow(&at, &here.imported[name], hops - 1, seen)
                }
                _ => {
                    let source = |glob: &Names| self.follow(&at, glob, 0, &mut BTreeSet::new());
                    let sources = here.globs.iter().map(source);
                    seen.extend(sources.filter(|it| self.modules[it].items.contains(name)));
                    break;
                }
            };
            seen.insert(at.clone());
        }
        at
    }
}
