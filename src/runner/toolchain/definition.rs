//! What a toolchain's TOML file holds. The files in `containers/` explain each key.

use serde::Deserialize;

use crate::files::written::forms::Fault;

const LONGEST_NAME: usize = 32;
const NAME_RULE: &str = "use up to 32 small letters, digits and hyphens, such as gcc-12";
const COMPILER_RULE: &str = "name a Spack package, perhaps with versions: \"llvm\" or \"gcc@12\"";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub name: String,
    #[serde(default)]
    pub default: bool,
    #[serde(default = "late")]
    pub order: u32,
    #[serde(default)]
    pub aliases: Vec<String>,
    pub mark: String,
    pub package_mark: Option<String>,
    #[serde(default)]
    pub system: bool,
    pub compilers: Compilers,
    pub image: Image,
    /// It is one of `containers/`, and not the user's.
    #[serde(skip)]
    pub is_shipped: bool,
}

/// For each language, what may compile it, best first: a Spack package, or `package@versions`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compilers {
    c: Vec<String>,
    cxx: Vec<String>,
    fortran: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    pub containerfile: String,
    pub parent: Option<String>,
    pub base_variable: Option<String>,
    /// What the Containerfile holds.
    #[serde(skip)]
    pub text: String,
}

impl Definition {
    /// Refuses a value that has the right type, and cannot work.
    pub fn check(&self) -> Result<(), Fault> {
        let require = |holds: bool, key: &str, fault: &str, hint: &str| {
            let key = key.split('.').map(Into::into).collect();
            holds.then_some(()).ok_or(Fault::new(fault, hint).at(key))
        };
        require(is_name(&self.name), "name", "is no name", NAME_RULE)?;
        // An empty mark would be found in every binary.
        let hint = "see what `readelf -p .comment` shows of a program that it compiled";
        require(!self.mark.trim().is_empty(), "mark", "is empty", hint)?;
        for language in ["c", "cxx", "fortran"] {
            let (key, list) = (format!("compilers.{language}"), self.compilers.of(language));
            let holds = !list.is_empty() && list.iter().all(|it| is_compiler(it));
            require(holds, &key, "is no compiler", COMPILER_RULE)?;
        }
        let file = &self.image.containerfile;
        let is_beside = !file.is_empty() && !file.contains('/');
        let hint = "name a file beside this one, with no directory";
        require(is_beside, "image.containerfile", "is no file name", hint)
    }
}

impl Compilers {
    pub fn of(&self, language: &str) -> &[String] {
        match language {
            "fortran" => &self.fortran,
            "cxx" => &self.cxx,
            _ => &self.c,
        }
    }

    pub fn lists(&self) -> [&Vec<String>; 3] {
        [&self.c, &self.cxx, &self.fortran]
    }
}

/// Whether a Containerfile uses the argument `BASE`, and does not name its own image.
pub fn takes_base(containerfile: &str) -> bool {
    containerfile.contains("${BASE}") || containerfile.contains("$BASE")
}

/// The order of a toolchain that gives none: after the shipped ones.
fn late() -> u32 {
    100
}

/// Whether text can be a toolchain's name, which becomes part of a tag, a volume's name and paths.
pub fn is_name(text: &str) -> bool {
    text.len() <= LONGEST_NAME && is_word(text)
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
