//! What a toolchain's TOML file holds. The files in `containers/` explain each key.

use std::env;

use serde::{Deserialize, Serialize};

use crate::files::written::forms::Fault;
use crate::runner::addition::Addition;

const LONGEST_NAME: usize = 32;
const NAME_RULE: &str = "use up to 32 small letters, digits and hyphens, such as gcc-12";
const COMPILER_RULE: &str = "name a Spack package, perhaps with versions: \"llvm\" or \"gcc@12\"";
/// The package of the compiler that an image calls plain `gcc`.
const GCC: &str = "gcc";

/// As JSON, it is what judging a build takes, without how the image is made.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    /// The file's name, unless it gives another.
    pub name: String,
    #[serde(default, skip_serializing)]
    pub default: bool,
    #[serde(default = "late", skip_serializing)]
    pub order: u32,
    #[serde(default)]
    pub aliases: Vec<String>,
    pub mark: Option<String>,
    pub package_mark: Option<String>,
    pub system: Option<bool>,
    #[serde(default)]
    pub compilers: Compilers,
    #[serde(default, skip_serializing)]
    pub image: Image,
    #[serde(default, skip_serializing)]
    pub versions: Option<Versions>,
    /// It is one of `containers/`, and not the user's.
    #[serde(skip)]
    pub is_shipped: bool,
}

/// For each language, what may compile it, best first: a Spack package, or `package@versions`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Compilers {
    c: Vec<String>,
    cxx: Option<Vec<String>>,
    fortran: Option<Vec<String>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Image {
    /// Any image, to which is added what Spack needs.
    pub from: Option<String>,
    pub containerfile: Option<String>,
    pub parent: Option<String>,
    pub base_variable: Option<String>,
    system_packages: Vec<String>,
    /// The Containerfile that follows from all these.
    #[serde(skip)]
    pub text: String,
}

/// How a version of a toolchain's compiler is had.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Versions {
    /// The toolchain on whose image it is put, if not this one.
    pub parent: Option<String>,
    /// The first that has the version is used. They may hold `{version}`, `{major}` and `{platform}`.
    pub sources: Vec<Addition>,
}

impl Definition {
    /// Refuses a value that has the right type, and cannot work.
    pub fn check(&self) -> Result<(), Fault> {
        require(is_name(&self.name), "name", "is no name", NAME_RULE)?;
        self.check_compilers()?;
        self.image.check()
    }

    pub fn check_compilers(&self) -> Result<(), Fault> {
        // An empty mark would be found in every binary.
        let hint = "see what `readelf -p .comment` shows of a program that it compiled";
        let has_text = self.mark.as_ref().is_none_or(|it| !it.trim().is_empty());
        require(has_text, "mark", "is empty", hint)?;
        for language in ["c", "cxx", "fortran"] {
            let (key, list) = (format!("compilers.{language}"), self.compilers.of(language));
            let holds = !list.is_empty() && list.iter().all(|it| is_compiler(it));
            require(holds, &key, "is no compiler", COMPILER_RULE)?;
        }
        Ok(())
    }

    /// Gives the keys that were left out the values that follow from the others.
    pub fn complete(&mut self, containerfile: Option<String>) {
        let is_plain_gcc = containerfile.is_none() && self.compilers.c == [GCC];
        self.system.get_or_insert(is_plain_gcc);
        let image = &mut self.image;
        image.text = match containerfile {
            Some(text) => text,
            None if image.from.is_some() => {
                include_str!("../../../containers/Containerfile.adopted").into()
            }
            None => on_base(""),
        };
        let packages = Addition::system_packages(&image.system_packages.join(","));
        if let Some(addition) = Addition::of_system_packages(&packages.unwrap_or_default()) {
            image.text = format!("{}\n{}", image.text, addition.layer());
        }
    }

    pub fn c_package(&self) -> &str {
        self.compilers.c.last().map_or("", |it| package_of(it))
    }
}

impl Default for Compilers {
    fn default() -> Self {
        Self {
            c: vec![GCC.into()],
            cxx: None,
            fortran: None,
        }
    }
}

impl Compilers {
    /// C++ goes with C unless the file says otherwise, and so does Fortran where C is gcc's.
    pub fn of(&self, language: &str) -> Vec<&str> {
        let own = match language {
            "fortran" => &self.fortran,
            "cxx" => &self.cxx,
            _ => &None,
        };
        let is_gcc = self.c.iter().all(|it| package_of(it) == GCC);
        if language == "fortran" && own.is_none() && !is_gcc {
            return vec![GCC];
        }
        let list = own.as_ref().unwrap_or(&self.c);
        list.iter().map(String::as_str).collect()
    }

    /// The same, with `package` at `version` wherever it is named.
    pub fn at(&self, package: &str, version: &str) -> Self {
        let pinned = |compiler: &str| match package_of(compiler) {
            it if it == package => format!("{package}@{version}"),
            _ => compiler.to_owned(),
        };
        let of = |language| self.of(language).into_iter().map(pinned).collect();
        Self {
            c: of("c"),
            cxx: Some(of("cxx")),
            fortran: Some(of("fortran")),
        }
    }
}

impl Image {
    /// An image of these instructions on that of the toolchain `parent`.
    pub fn on(parent: &str, instructions: &str) -> Self {
        Self {
            parent: Some(parent.into()),
            text: on_base(instructions),
            ..Self::default()
        }
    }

    /// The image that `base_variable` names, if that is set.
    pub fn base_by_variable(&self) -> Option<String> {
        let name = env::var(self.base_variable.as_ref()?).ok();
        name.filter(|name| !name.is_empty())
    }

    fn check(&self) -> Result<(), Fault> {
        let is_layered = self.containerfile.is_some() || self.parent.is_some();
        let hint = "name any image, as in image = \"rockylinux:9\"";
        let is_given = is_layered || self.from.is_some();
        require(is_given, "image", "is missing", hint)?;
        if let Some(name) = &self.from {
            let fault = "is not the name of an image";
            require(is_image_name(name), "image.from", fault, hint)?;
            let hint = "to build on this toolchain, write another that has it as image.parent";
            let fault = "cannot go with a parent or a containerfile";
            require(!is_layered, "image.from", fault, hint)?;
        }
        let is_beside = |file: &String| !file.is_empty() && !file.contains('/');
        let is_beside = self.containerfile.as_ref().is_none_or(is_beside);
        let hint = "name a file beside this one, with no directory";
        require(is_beside, "image.containerfile", "is no file name", hint)?;
        match Addition::system_packages(&self.system_packages.join(",")) {
            Ok(_) => Ok(()),
            Err(hint) => require(false, "image.system_packages", "cannot be used", &hint),
        }
    }
}

fn require(holds: bool, key: &str, fault: &str, hint: &str) -> Result<(), Fault> {
    let key = key.split('.').map(Into::into).collect();
    holds.then_some(()).ok_or(Fault::new(fault, hint).at(key))
}

/// A Containerfile of these instructions on the image `BASE`.
pub fn on_base(instructions: &str) -> String {
    format!("ARG BASE\nFROM ${{BASE}}\nLABEL spack-agent.image=builder\n{instructions}")
}

/// Whether a Containerfile uses the argument `BASE`, and does not name its own image.
pub fn takes_base(containerfile: &str) -> bool {
    containerfile.contains("${BASE}") || containerfile.contains("$BASE")
}

pub fn is_image_name(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-/:@".contains(c);
    text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_allowed)
}

/// The order of a toolchain that gives none: after the shipped ones.
fn late() -> u32 {
    100
}

/// Whether text can be a toolchain's name, which becomes part of a tag, a volume's name and paths.
pub fn is_name(text: &str) -> bool {
    text.len() <= LONGEST_NAME && is_word(text)
}

fn package_of(compiler: &str) -> &str {
    compiler.split_once('@').map_or(compiler, |it| it.0)
}

fn is_compiler(text: &str) -> bool {
    let (package, versions) = text.split_once('@').unwrap_or((text, ":"));
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".:,=_-".contains(c);
    is_word(package) && !versions.is_empty() && versions.chars().all(is_allowed)
}

fn is_word(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_allowed) && text.chars().all(|c| is_allowed(c) || c == '-')
}
