//! The kinds of failure, and the things that a build can lack.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Category {
    RecipeSyntax,
    RecipeException,
    Lint,
    Concretization,
    Fetch,
    Checksum,
    Patch,
    MissingDependency,
    Configuration,
    Compile,
    Link,
    Test,
    NetworkInBuild,
    Install,
    OutOfMemory,
    DiskFull,
    Verification,
    Unknown,
}

impl Category {
    /// Whether the machine is at fault, so that no edit to the recipe can help.
    pub fn is_host_fault(self) -> bool {
        matches!(self, Self::OutOfMemory | Self::DiskFull)
    }

    /// Advice for a failure whose pattern has none of its own.
    pub fn hint(self) -> &'static str {
        match self {
            Self::RecipeSyntax => "correct the recipe so that Python can load it",
            Self::RecipeException => "the recipe's own code raised this; see the traceback",
            Self::Concretization => {
                "check the names, versions and variants in `depends_on`, `conflicts` and `requires`"
            }
            Self::Fetch => "check the URL; with no network, use `spack-agent cache add`",
            Self::Checksum => "find out why the archive differs before you trust a new checksum",
            Self::Patch => "limit the patch with `when=`, or refresh it for this version",
            Self::MissingDependency => {
                "depend on the package that provides it, if the recipe does not"
            }
            Self::NetworkInBuild => {
                "turn off the part that downloads, or supply it with `depends_on` or `resource()`"
            }
            Self::OutOfMemory => "build with fewer jobs, or allow more memory",
            Self::DiskFull => "free some disk space, for example with `spack-agent cache prune`",
            Self::Lint => "`ruff format`, `ruff check` and `spack audit packages` must be clean",
            Self::Configuration => "check the options that the recipe passes, and the probe log",
            Self::Compile => "patch the source, or give this compiler a flag in `flag_handler`",
            Self::Link => "a library or a flag is missing from the link line, or is out of order",
            Self::Test => "run the failing test in the stage; it may need a test dependency",
            Self::Install => "check what `install` puts into the prefix, and what built it",
            Self::Verification => "the package installs, but does not do what was expected of it",
            Self::Unknown => "no pattern knows this failure; read the end of the log",
        }
    }
}

impl fmt::Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How a hint to add a dependency ends, where only a log is known.
pub const UNLESS: &str = ", if the recipe does not";

/// What a build looked for and did not find, by the name that the build used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "kind", content = "name")]
pub enum Missing {
    /// `c`, `cxx` or `fortran`.
    Language(String),
    Header(String),
    /// `z` for `-lz` or `libz.so`.
    Library(String),
    CmakePackage(String),
    PkgConfig(String),
    Tool(String),
    PythonModule(String),
    RPackage(String),
    PerlModule(String),
}

impl Missing {
    /// Reads a pattern's capture, whose name says what kind of thing it holds.
    pub(super) fn captured(capture: &str, name: &str) -> Option<Self> {
        let name = name.to_owned();
        Some(match capture {
            "language" => Self::Language(language(&name)?.into()),
            "header" => Self::Header(name),
            "library" => Self::Library(name),
            "cmake_package" => Self::CmakePackage(name),
            "pkg_config" => Self::PkgConfig(name),
            "tool" => match compiler_language(&name) {
                Some(language) => Self::Language(language.into()),
                None => Self::Tool(name),
            },
            "python_module" => Self::PythonModule(name),
            "r_package" => Self::RPackage(name),
            "perl_module" => Self::PerlModule(name.replace('/', "::")),
            "macro" => Self::Tool(definer(&name)?.into()),
            _ => return None,
        })
    }

    pub fn name(&self) -> &str {
        let (Self::Language(name)
        | Self::Header(name)
        | Self::Library(name)
        | Self::CmakePackage(name)
        | Self::PkgConfig(name)
        | Self::Tool(name)
        | Self::PythonModule(name)
        | Self::RPackage(name)
        | Self::PerlModule(name)) = self;
        name
    }

    /// Advice for someone who may not have seen the recipe.
    pub fn hint(&self) -> String {
        let (thing, kind) = match self {
            Self::Language(name) => {
                return format!(r#"add `depends_on("{name}", type="build")` to the recipe"#);
            }
            Self::Header(name) => (name.clone(), ""),
            Self::Library(name) => (format!("lib{name}"), ""),
            Self::CmakePackage(name) => (format!("CMake's {name}"), ""),
            Self::PkgConfig(name) => (format!("{name}.pc"), ", and on pkgconfig"),
            Self::Tool(name) => (format!("`{name}`"), r#", with `type="build"`"#),
            Self::PythonModule(name) => (format!("Python's `{name}`"), ""),
            Self::RPackage(name) => (format!("R's `{name}`"), ""),
            Self::PerlModule(name) => (format!("Perl's `{name}`"), ""),
        };
        format!("depend on the package that provides {thing}{kind}{UNLESS}")
    }
}

fn language(name: &str) -> Option<&'static str> {
    match name.to_ascii_lowercase().as_str() {
        "c" => Some("c"),
        "cxx" | "c++" | "cpp" => Some("cxx"),
        "fortran" | "fc" | "f77" => Some("fortran"),
        _ => None,
    }
}

/// The program, or else the package, that comes with an m4 macro.
fn definer(name: &str) -> Option<&'static str> {
    let definers = [
        ("PKG_", "pkg-config"),
        ("AX_", "autoconf-archive"),
        ("LT_", "libtoolize"),
        ("AC_PROG_LIBTOOL", "libtoolize"),
        ("AM_PROG_LIBTOOL", "libtoolize"),
        ("AM_GNU_GETTEXT", "autopoint"),
        ("AM_ICONV", "autopoint"),
        ("AM_INIT_AUTOMAKE", "aclocal"),
        ("XORG_", "util-macros"),
        ("GTK_DOC_", "gtk-doc"),
    ];
    let found = definers.iter().find(|(start, _)| name.starts_with(start));
    found.map(|(_, definer)| *definer)
}

fn compiler_language(program: &str) -> Option<&'static str> {
    match program {
        "cc" | "gcc" => Some("c"),
        "c++" | "g++" => Some("cxx"),
        "f77" | "f90" | "f95" | "gfortran" => Some("fortran"),
        _ => None,
    }
}
