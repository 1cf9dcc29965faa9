//! Toolchains: sets of compilers, each with its own image and its own store.
//!
//! A toolchain is a TOML file, in `containers/` or in the user's `spack-agent/toolchains/`, or a
//! version of one. `containers/gcc.toml` explains the keys.

mod definition;
mod registry;
mod versions;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::{LazyLock, Mutex, PoisonError};

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{files, text};
use definition::Definition;
pub use definition::is_image_name;
pub(super) use definition::{on_base, takes_base};
use registry::Registry;

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::load);

/// The definitions that have no file here: versions of toolchains, and what bundles have brought.
static FILELESS: Mutex<BTreeMap<&str, &Definition>> = Mutex::new(BTreeMap::new());

/// What stands for the `@` in a tag and in a volume's name. No toolchain's own name has it.
const AT_IN_TAGS: &str = "_";

/// A toolchain's name. One that was read from a stored file may no longer be defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct Toolchain(&'static str);

#[derive(Clone, Debug, thiserror::Error, miette::Diagnostic)]
#[error("{message}")]
pub struct ToolchainError {
    message: String,
    #[help]
    pub hint: String,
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
    /// Every toolchain that has a file, in order. The default is the first.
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

    /// `gcc`, for `gcc@12` as for itself.
    pub fn family(self) -> Self {
        Self(self.0.split_once('@').map_or(self.0, |it| it.0))
    }

    /// The `12` of `gcc@12`.
    pub fn version(self) -> Option<&'static str> {
        self.0.split_once('@').map(|it| it.1)
    }

    /// Its name as tags and volumes can have it.
    pub fn tag(self) -> String {
        self.0.replace('@', AT_IN_TAGS)
    }

    /// The defined toolchain with this [`tag`](Self::tag).
    pub(super) fn tagged(tag: &str) -> Option<Self> {
        tag.replace(AT_IN_TAGS, "@").parse().ok()
    }

    /// Whether builds with it can be judged here.
    pub fn is_defined(self) -> bool {
        !self.definition().name.is_empty()
    }

    /// What another host needs to judge a build with it, unless it comes with this program.
    pub fn export(self) -> Option<String> {
        let json = || serde_json::to_string_pretty(self.definition()).ok();
        (!self.is_shipped()).then(json).flatten()
    }

    /// Takes what [`export`](Self::export) gave, unless it is defined here. It gets no image that
    /// way, and cannot be chosen.
    pub fn import(self, json: &[u8]) -> Result<(), String> {
        let definition: Definition = serde_json::from_slice(json).map_err(|it| it.to_string())?;
        definition.check_compilers().map_err(|it| it.to_string())?;
        if definition.name != self.0 || definition.mark.is_none() {
            return Err(format!("it does not define {self}"));
        }
        if !self.is_defined() {
            let mut known = FILELESS.lock().unwrap_or_else(PoisonError::into_inner);
            known.insert(self.0, Box::leak(definition.into()));
        }
        Ok(())
    }

    /// All that a user's files say of it, so that a change to them can be noticed.
    pub fn users_text(self) -> Option<String> {
        let image = self.image();
        let own = [self.export()?, image.text.clone()].into_iter();
        let beneath = self.parent().and_then(Self::users_text);
        let names = [&image.from, &image.parent].into_iter().flatten().cloned();
        Some(own.chain(names).chain(beneath).collect())
    }

    /// What compiles `language`.
    ///
    /// Where there is a choice, `offers` says whether the image has one for that language.
    pub fn compiler(self, language: &str, offers: impl Fn(Compiler) -> bool) -> Compiler {
        let choices = self.definition().compilers.of(language);
        let mut choices = choices.into_iter().map(Compiler);
        let last = choices.clone().next_back().unwrap_or(Compiler(""));
        choices.find(|it| offers(*it)).unwrap_or(last)
    }

    /// Every package that [`compiler`](Self::compiler) can give, each once.
    pub fn packages(self) -> Vec<&'static str> {
        let mut seen = BTreeSet::new();
        let lists = ["c", "cxx", "fortran"].map(|it| self.definition().compilers.of(it));
        let packages = lists.into_iter().flatten().map(|it| Compiler(it).package());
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
        self.definition().mark.as_deref().unwrap_or_default()
    }

    /// Whether its compiler is the image's plain `gcc`, which a build gets without asking.
    pub fn is_system(self) -> bool {
        self.definition().system.unwrap_or_default()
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
        self.definition().c_package()
    }

    /// An empty one for a toolchain that is no longer defined.
    fn definition(self) -> &'static Definition {
        static EMPTY: LazyLock<Definition> = LazyLock::new(Definition::default);
        let family = REGISTRY.definitions.get(self.rank());
        if let (Some(definition), None) = (family, self.version()) {
            return definition;
        }
        let mut known = FILELESS.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(self.0)
            && let Some((family, version)) = family.zip(self.version())
            && let Some(definition) = versions::define(family, version)
        {
            known.insert(self.0, Box::leak(definition.into()));
        }
        known.get(self.0).copied().unwrap_or(&EMPTY)
    }

    /// The one copy of a name, which lives as long as the program.
    fn intern(name: String) -> Self {
        static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = names.get(&*name).copied().unwrap_or_else(|| name.leak());
        names.insert(kept);
        Self(kept)
    }

    /// Its family's place in [`Toolchain::all`], or else a place after them all.
    fn rank(self) -> usize {
        let position = Self::all().iter().position(|it| *it == self.family());
        position.unwrap_or(usize::MAX)
    }
}

impl Default for Toolchain {
    fn default() -> Self {
        Self::all()[0]
    }
}

/// Takes only the name of a toolchain that has a file, or of a version of one.
impl FromStr for Toolchain {
    type Err = ToolchainError;

    fn from_str(text: &str) -> Result<Self, ToolchainError> {
        let (name, version) = split(text.trim());
        let refusal = |hint| ToolchainError {
            message: format!("there is no toolchain called {:?}", text::clip(text, 80)),
            hint,
        };
        let mut all = Self::all().iter().copied();
        let family = all.find(|it| it.0.eq_ignore_ascii_case(name));
        let known = Self::all().iter().map(|it| it.0);
        let family = family.ok_or_else(|| refusal(text::suggest(name, known)))?;
        match version {
            None => Ok(family),
            Some(_) if family.definition().versions.is_none() => Err(refusal(format!(
                "the file of {family} has no [versions], so write plain {family}"
            ))),
            Some(version) if versions::is_version(version) => {
                Ok(Self::intern(format!("{family}@{version}")))
            }
            Some(_) => Err(refusal("give one version, as in gcc@12 or gcc@12.4".into())),
        }
    }
}

/// Takes any valid name, so that a session or a report outlives its toolchain's file.
impl<'de> Deserialize<'de> for Toolchain {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = String::deserialize(from)?;
        let (name, version) = split(&text);
        if definition::is_name(name) && version.is_none_or(versions::is_version) {
            return Ok(Self::intern(text));
        }
        Err(de::Error::custom("not the name of a toolchain"))
    }
}

/// A name, and the version that follows it.
fn split(text: &str) -> (&str, Option<&str>) {
    text.split_once('@')
        .map_or((text, None), |(name, version)| (name, Some(version)))
}

impl Ord for Toolchain {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |it: &Self| {
            let numbers = it.version().into_iter().flat_map(|it| it.split('.'));
            let numbers: Vec<u16> = numbers.flat_map(str::parse).collect();
            (it.rank(), it.family().0, numbers)
        };
        key(self).cmp(&key(other))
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
    fn a_version_pins_the_familys_own_compilers_only() {
        let compilers = |name| {
            let toolchain = Toolchain::named(name);
            ["c", "cxx", "fortran"].map(|it| toolchain.compiler(it, |_| true).0)
        };
        assert_eq!(compilers("GCC@12.4"), ["gcc@12.4"; 3]);
        assert_eq!(compilers("clang@18"), ["llvm@18", "llvm@18", "gcc"]);
        let sorted = ["gcc", "gcc@9", "gcc@12", "clang"].map(Toolchain::named);
        assert!(sorted.is_sorted() && !sorted[2].is_system());
        for wrong in ["gcc@", "gcc@12:", "gcc@012", "gcc@+1", "gcc@1/..", "gc@12"] {
            assert!(wrong.parse::<Toolchain>().is_err(), "{wrong}");
        }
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
