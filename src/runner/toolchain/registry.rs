//! Reads the shipped toolchains and the user's, and checks that they fit together.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::json;

use super::definition::{Definition, takes_base};
use super::{ToolchainError, split, versions};
use crate::files::written::forms::{self, Fault, Problem};
use crate::files::written::toml::Document;
use crate::files::{self, At, written};
use crate::runner::build_scripts::CONTAINERS;
use crate::text;

const LARGEST_FILE: u64 = 256 << 10;
const KEYS: &str = "a toolchain needs an image, as in image = \"rockylinux:9\", and may have name, \
                    mark and [compilers] with c, cxx and fortran";

#[derive(Default)]
pub struct Registry {
    /// In order, with the default first.
    pub definitions: Vec<Definition>,
    /// Why a file was left out.
    pub errors: Vec<ToolchainError>,
    /// The text of each file that was read from the user's directory, by its name.
    pub user_files: BTreeMap<String, String>,
}

impl Registry {
    pub fn load() -> Self {
        Self::with(user_dir().filter(|_| !cfg!(test)).as_deref())
    }

    fn with(user_dir: Option<&Path>) -> Self {
        let mut registry = Self::default();
        let shipped = CONTAINERS.files().map(|file| file.path().to_owned());
        registry.add(shipped.collect(), |path| {
            let text = CONTAINERS.get_file(path).and_then(|it| it.contents_utf8());
            let text = text.ok_or(std::io::ErrorKind::NotFound).at("read", path)?;
            Ok(text.to_owned())
        });
        for definition in &mut registry.definitions {
            definition.is_shipped = true;
        }
        let mut user_files = BTreeMap::new();
        match user_dir.map_or(Ok(Vec::new()), paths_in) {
            Ok(paths) => registry.add(paths, |path| {
                let text = written::unix(&written::read(path, LARGEST_FILE)?);
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                user_files.insert(name.into_owned(), text.clone());
                Ok(text)
            }),
            Err(error) => registry.errors.push(unreadable(&error)),
        }
        registry.user_files = user_files;
        (registry.definitions).sort_by_key(|it| (!it.default, it.order, it.name.clone()));
        registry
    }

    /// Adds the toolchains among `paths`, each after its parent, so that none is its own ancestor.
    fn add(&mut self, paths: Vec<PathBuf>, mut read: impl FnMut(&Path) -> files::Result<String>) {
        let mut waiting = Vec::new();
        for path in paths.into_iter().filter(|path| is_definition(path)) {
            match parse(&path, &mut read) {
                Ok(definition) => waiting.push((path, definition)),
                Err(error) => self.errors.push(error),
            }
        }
        while !waiting.is_empty() {
            let ready = waiting.iter().position(|(_, it)| self.has_parent_of(it));
            let (path, mut definition) = waiting.remove(ready.unwrap_or(0));
            definition.mark = definition
                .mark
                .clone()
                .or_else(|| self.mark_for(&definition));
            if let Some((reason, hint)) = self.objection(&definition) {
                let message = format!("{}: {reason}", path.display());
                self.errors.push(ToolchainError { message, hint });
            } else {
                tracing::debug!(name = definition.name, file = %path.display(), "found a toolchain");
                self.definitions.push(definition);
            }
        }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.definitions.iter().map(|it| it.name.as_str())
    }

    fn has_parent_of(&self, new: &Definition) -> bool {
        self.unknown_parent_of(new).is_none()
    }

    fn unknown_parent_of<'a>(&self, new: &'a Definition) -> Option<&'a str> {
        let is_known = |parent: &str| {
            let (name, version) = split(parent);
            let family = self.definitions.iter().find(|it| it.name == name);
            family.is_some_and(|it| version.is_none_or(|at| versions::define(it, at).is_some()))
        };
        let of_versions = new.versions.iter().flat_map(|it| &it.parent);
        let parents = new.image.parent.iter().chain(of_versions);
        parents.map(String::as_str).find(|it| !is_known(it))
    }

    /// The mark of a toolchain that has the same C compiler.
    fn mark_for(&self, new: &Definition) -> Option<String> {
        let mut known = self.definitions.iter();
        (known.find(|it| it.c_package() == new.c_package())?.mark).clone()
    }

    /// Why a toolchain cannot join those that are here, and what to do about it.
    fn objection(&self, new: &Definition) -> Option<(String, String)> {
        let (name, parent) = (&new.name, new.image.parent.as_deref().unwrap_or_default());
        let default = self.definitions.iter().find(|it| it.default && new.default);
        Some(if self.names().any(|it| it == name) {
            let reason = format!("there is already a toolchain called {name}");
            (reason, "give this one another name".into())
        } else if let Some(default) = default {
            let hint = "leave the key out, and choose with runner.toolchain or --toolchain";
            (format!("{} is the default", default.name), hint.into())
        } else if new.mark.is_none() {
            let hint = "add it: see what `readelf -p .comment` shows of a program that it compiled";
            let reason = format!("the mark of {} is not known", new.c_package());
            (reason, hint.into())
        } else if let Some(parent) = self.unknown_parent_of(new) {
            let reason = format!("its parent {parent:?} is no toolchain, or is built on {name}");
            (reason, text::suggest(parent, self.names()))
        } else if !parent.is_empty() && !takes_base(&new.image.text) {
            let file = new.image.containerfile.as_deref().unwrap_or_default();
            let reason = format!("{file} does not build on {parent}");
            (reason, "begin it with `ARG BASE` and `FROM ${BASE}`".into())
        } else {
            return None;
        })
    }
}

/// Where the user's toolchains are. A Slurm task is given a copy of its submitter's.
fn user_dir() -> Option<PathBuf> {
    let chosen = env::var_os("SPACK_AGENT_TOOLCHAINS").filter(|it| !it.is_empty());
    chosen
        .map(PathBuf::from)
        .or_else(|| files::user_config("toolchains"))
}

fn paths_in(dir: &Path) -> files::Result<Vec<PathBuf>> {
    // A batch job may have a home that it cannot enter, and that is no mistake in a toolchain.
    if !dir.is_dir() {
        return Ok(Vec::new());
    }
    let entries = fs::read_dir(dir).at("list", dir)?.flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

/// Whether a file is named like a toolchain's. Editors and macOS leave hidden files beside it.
fn is_definition(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !name.starts_with('.')
        && path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("toml"))
}

/// Reads a definition and its Containerfile.
fn parse(
    path: &Path,
    read: &mut impl FnMut(&Path) -> files::Result<String>,
) -> Result<Definition, ToolchainError> {
    let text = read(path).map_err(|error| unreadable(&error))?;
    let mistake = |offset: Option<usize>, what: String, hint: String| {
        let before = text.bytes().take(offset.unwrap_or_default());
        let line = before.filter(|byte| *byte == b'\n').count() + 1;
        let message = format!("{}:{line}: {what}", path.display());
        ToolchainError { message, hint }
    };
    let document = Document::parse(&text).map_err(|error| {
        let advice = written::toml::advice(&text, &error);
        mistake(
            error.span().map(|it| it.start),
            error.message().into(),
            advice,
        )
    })?;
    let mut value = document.value.clone();
    if let Some(table) = value.as_object_mut() {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        table.entry("name").or_insert(stem.into());
        if let Some(image) = table.get_mut("image").filter(|it| it.is_string()) {
            *image = json!({"from": image});
        }
    }
    let checked = forms::read(value)
        .and_then(|definition: Definition| definition.check().map(|()| definition));
    let mut definition = checked.map_err(|Fault { key, problem }| {
        let (offset, hint) = match &problem {
            Problem::UnknownKey(name, known) => {
                let hint = text::suggest(name, known.iter().copied());
                (document.name_at(&key, name), hint)
            }
            Problem::Value { hint, .. } => (document.value_at(&key), hint.clone()),
            _ => (document.value_at(&key), KEYS.into()),
        };
        let subject = Some(key.join(".")).filter(|it| !it.is_empty());
        let subject = subject.as_deref().unwrap_or("the file");
        mistake(offset, format!("{subject} {problem}"), hint)
    })?;
    let named = definition.image.containerfile.as_ref();
    let containerfile = named.map(|name| read(&path.with_file_name(name)));
    definition.complete(containerfile.transpose().map_err(|error| ToolchainError {
        hint: format!("{} names it as image.containerfile", path.display()),
        ..unreadable(&error)
    })?);
    Ok(definition)
}

fn unreadable(error: &files::Error) -> ToolchainError {
    ToolchainError {
        message: text::sentence(error),
        hint: "each .toml file in that directory has to define a toolchain".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINE: &str = "name = 'mine'\nmark = 'GCC:'\n[compilers]\nc = 'gcc'\ncxx = 'gcc'\n\
                        fortran = 'gcc'\n[image]\ncontainerfile = 'layer'\nparent = 'gcc'\n";

    fn with(definitions: &[&str]) -> Registry {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("layer"), "FROM ${BASE}").unwrap();
        fs::write(dir.path().join("alone"), "FROM scratch").unwrap();
        for (number, text) in definitions.iter().enumerate() {
            fs::write(dir.path().join(format!("{number}.toml")), text).unwrap();
        }
        Registry::with(Some(dir.path()))
    }

    #[test]
    fn a_users_toolchains_may_build_on_one_another_and_come_last() {
        let child = MINE.replace("mine", "a").replace("t = 'gcc'", "t = 'mine'");
        let registry = with(&[&child, MINE]);
        assert!(registry.errors.is_empty(), "{:?}", registry.errors);
        assert!(
            registry
                .names()
                .collect::<Vec<_>>()
                .ends_with(&["a", "mine"])
        );
        let copied = registry.user_files.into_keys().collect::<Vec<_>>();
        assert_eq!(copied, ["0.toml", "1.toml", "layer"]);
    }

    #[test]
    fn the_samples_open_and_define_what_a_bundle_has_stored() {
        use crate::files::samples;

        let dir = samples::path(1, "toolchains");
        let registry = Registry::with(Some(&dir));
        assert!(registry.errors.is_empty(), "{:?}", registry.errors);
        let [.., site, jammy] = &registry.definitions[..] else {
            panic!("they were left out");
        };
        assert_eq!(jammy.image.from.as_deref(), Some("ubuntu:22.04"));
        let stored = samples::stored(&dir.join("toolchain.json"));
        let bundled: Definition = serde_json::from_value(stored.clone()).unwrap();
        for opened in [site, &bundled] {
            assert_eq!(samples::lost(&stored, opened), [""; 0]);
        }
        assert_eq!(bundled.name, "site");
    }

    #[test]
    fn an_image_is_all_that_a_file_needs() {
        let llvm = "compilers.c = 'llvm'\n[image]\nfrom = 'a/b:1'\nsystem_packages = 'clang'";
        let registry = with(&["image = 'rockylinux:8'", llvm, "image.parent = 'gcc@12'"]);
        assert!(registry.errors.is_empty(), "{:?}", registry.errors);
        let [.., rocky, llvm, _] = &registry.definitions[..] else {
            panic!("they were left out");
        };
        let facts = |it: &Definition| {
            let compilers = ["cxx", "fortran"].map(|language| it.compilers.of(language).concat());
            format!("{} {:?} {:?} {compilers:?}", it.name, it.mark, it.system)
        };
        assert_eq!(facts(rocky), r#"0 Some("GCC:") Some(true) ["gcc", "gcc"]"#);
        let expected = r#"1 Some("clang version") Some(false) ["llvm", "gcc"]"#;
        assert_eq!(facts(llvm), expected);
        for wrong in ["", "image = '--help'", "image = 'a b'"] {
            assert_eq!(with(&[wrong]).errors.len(), 1, "{wrong}");
        }
    }

    #[test]
    fn a_wrong_file_is_named_and_left_out() {
        for (right, wrong, reason) in [
            ("'mine'", "mine", "0.toml:1: "),
            ("'mine'", "'My gcc'", "0.toml:1: name is no name"),
            ("'mine'", "'clang'", "already a toolchain called clang"),
            ("mark", "default = true\nmark", "gcc is the default"),
            ("mark", "marc", "0.toml:2: the file has no key marc"),
            (
                "mark = 'GCC:'\n[compilers]\nc = 'gcc'",
                "[compilers]\nc = 'aocc'",
                "the mark of aocc is not known",
            ),
            ("parent", "from", "image.from cannot go with"),
            ("t = 'gcc'", "t = 'gcc@x'", "is no toolchain"),
            ("'GCC:'", "''", "0.toml:2: mark is empty"),
            (
                "c = 'gcc'",
                "c = 'gcc@12 +x'",
                "0.toml:4: compilers.c is no",
            ),
            ("c = 'gcc'", "c = []", "0.toml:4: compilers.c is no"),
            ("'layer'", "'../layer'", "0.toml:8: image.containerfile is"),
            ("'layer'", "'absent'", "cannot read"),
            ("'layer'", "'alone'", "alone does not build on gcc"),
            ("t = 'gcc'", "t = 'mine'", "or is built on mine"),
        ] {
            let registry = with(&[&MINE.replace(right, wrong)]);
            let said: Vec<_> = registry.errors.iter().map(|it| &it.message).collect();
            assert!(said.len() == 1 && said[0].contains(reason), "{said:?}");
            assert_eq!(registry.names().count(), with(&[]).names().count());
        }
    }
}
