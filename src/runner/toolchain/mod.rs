//! Toolchains: sets of compilers, each with its own image and its own store.
//!
//! A toolchain is a TOML file and a Containerfile, in `containers/` or in the user's
//! `spack-agent/toolchains/`. `containers/gcc.toml` explains the keys.

mod definition;
mod registry;

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::{LazyLock, Mutex, PoisonError};

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{files, text};
use definition::Definition;
pub(super) use definition::takes_base;
use registry::Registry;

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::load);

/// A toolchain's name. One that was read from a stored file may no longer be defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct Toolchain(&'static str);

#[derive(Clone, Debug, thiserror::Error, miette::Diagnostic)]
#[error("{message}")]
pub struct ToolchainError {
    message: String,
    #[help]
    hint: String,
}

/// A toolchain's compiler as a spec, such as `llvm` or `gcc@12`.
#[derive(Clone, Copy, Debug)]
pub struct Compiler(pub &'static str);

impl Compiler {
    pub fn package(self) -> &'static str {
        self.0.split_once('@').map_or(self.0, |it| it.0)
    }

    /// What follows the `@`.
    pub fn versions(self) -> Option<&'static str> {
        self.0.split_once('@').map(|it| it.1)
    }
}

impl Toolchain {
    /// Every defined toolchain, in order. The default is the first.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Toolchain>> = LazyLock::new(|| {
            let definitions = REGISTRY.definitions.iter();
            definitions.map(|it| Toolchain(&it.name)).collect()
        });
        &ALL
    }

    /// Fails if one of the user's files is wrong. [`Toolchain::all`] leaves such a file out.
    pub fn check_files() -> Result<(), ToolchainError> {
        REGISTRY.errors.first().cloned().map_or(Ok(()), Err)
    }

    /// Writes the user's files, as this process read them, into `dir`.
    pub(super) fn copy_user_files(dir: &Path) -> files::Result<()> {
        (REGISTRY.user_files.iter())
            .try_for_each(|(name, text)| files::write(&dir.join(name), text))
    }

    #[cfg(test)]
    pub fn named(name: &str) -> Self {
        name.parse().unwrap()
    }

    /// The first toolchain that a spec asks for by writing `%compiler`.
    pub fn asked_for_by(compiler: &str) -> Option<Self> {
        Self::all().iter().copied().find(|it| {
            it.c_package() == compiler || it.definition().aliases.iter().any(|a| a == compiler)
        })
    }

    /// What the compilers of a Spack package write into `.comment`, if a toolchain uses it for C.
    pub fn mark_of(package: &str) -> Option<&'static str> {
        let user = Self::all().iter().find(|it| it.c_package() == package)?;
        let shared = user.definition().package_mark.as_deref();
        Some(shared.unwrap_or(user.mark()))
    }

    pub fn name(self) -> &'static str {
        self.0
    }

    /// What compiles `language`.
    ///
    /// Where there is a choice, `offers` says whether the image has one for that language.
    pub fn compiler(self, language: &str, offers: impl Fn(Compiler) -> bool) -> Compiler {
        let choices = self.definition().compilers.of(language).iter();
        let mut choices = choices.map(|it| Compiler(it));
        let last = choices.clone().next_back().unwrap_or(Compiler(""));
        choices.find(|it| offers(*it)).unwrap_or(last)
    }

    /// Every package that [`compiler`](Self::compiler) can give, each once.
    pub fn packages(self) -> Vec<&'static str> {
        let mut seen = BTreeSet::new();
        let all = self.definition().compilers.lists().into_iter().flatten();
        let packages = all.map(|it| Compiler(it).package());
        packages.filter(|it| seen.insert(*it)).collect()
    }

    /// Whether it comes with this program, and is not one of the user's.
    pub fn is_shipped(self) -> bool {
        self.definition().is_shipped
    }

    /// Whether both compile C with the same Spack package, as two versions of gcc would.
    pub fn has_compiler_of(self, other: Self) -> bool {
        self.c_package() == other.c_package()
    }

    /// What its C and C++ compilers write into a binary's `.comment` section.
    pub fn mark(self) -> &'static str {
        &self.definition().mark
    }

    /// Whether its compiler is the image's plain `gcc`, which a build gets without asking.
    pub fn is_system(self) -> bool {
        self.definition().system
    }

    /// How its image is built.
    pub(super) fn image(self) -> &'static definition::Image {
        &self.definition().image
    }

    /// The toolchain on whose image this one's is built.
    pub(super) fn parent(self) -> Option<Self> {
        self.image().parent.as_deref().map(Self)
    }

    fn c_package(self) -> &'static str {
        self.compiler("c", |_| false).package()
    }

    /// An empty one for a toolchain that is no longer defined.
    fn definition(self) -> &'static Definition {
        static EMPTY: LazyLock<Definition> = LazyLock::new(Definition::default);
        REGISTRY.definitions.get(self.rank()).unwrap_or(&EMPTY)
    }

    /// Its place in [`Toolchain::all`], or else a place after them all.
    fn rank(self) -> usize {
        let position = Self::all().iter().position(|it| *it == self);
        position.unwrap_or(usize::MAX)
    }
}

impl Default for Toolchain {
    fn default() -> Self {
        Self::all()[0]
    }
}

/// Takes only the name of a defined toolchain.
impl FromStr for Toolchain {
    type Err = ToolchainError;

    fn from_str(name: &str) -> Result<Self, ToolchainError> {
        let mut all = Self::all().iter().copied();
        let found = all.find(|it| it.0.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| ToolchainError {
            message: format!("there is no toolchain called {:?}", text::clip(name, 80)),
            hint: text::suggest(name, Self::all().iter().map(|it| it.0)),
        })
    }
}

/// Takes any valid name, so that a session or a report outlives its toolchain's file.
impl<'de> Deserialize<'de> for Toolchain {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let name = Some(String::deserialize(from)?).filter(|it| definition::is_name(it));
        let name = name.ok_or_else(|| de::Error::custom("not the name of a toolchain"))?;
        let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = names.get(&*name).copied().unwrap_or_else(|| name.leak());
        names.insert(kept);
        Ok(Self(kept))
    }
}

impl Ord for Toolchain {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.rank(), self.0).cmp(&(other.rank(), other.0))
    }
}

impl PartialOrd for Toolchain {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Toolchain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shipped_files_have_no_error_and_one_default() {
        Toolchain::check_files().unwrap();
        let defaults = Toolchain::all().iter().filter(|it| it.definition().default);
        assert_eq!(defaults.collect::<Vec<_>>(), [&Toolchain::default()]);
    }

    #[test]
    fn a_stored_name_need_not_be_defined_but_cannot_be_a_path() {
        let stored = |name: &str| serde_json::from_value::<Toolchain>(name.into());
        assert_eq!(stored("clang").unwrap(), Toolchain::named(" Clang"));
        let gone = stored("gone").unwrap();
        assert_eq!(serde_json::json!(gone), "gone");
        assert!(Toolchain::all().iter().all(|it| *it < gone));
        assert!("gone".parse::<Toolchain>().is_err() && stored("../gcc").is_err());
    }
}
