//! Ready-made externals: libraries that take an hour to build, as a layer on a toolchain's image.
//!
//! Each is a TOML file in `containers/externals/`, and `openmpi.toml` explains the keys.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Deserialize, Deserializer, Serialize, de};

use super::addition::Addition;
use super::build_scripts::{CONTAINERS, without_comments};
use crate::text;

/// Where an image has their prefixes, and the Spack scopes that declare them.
const ROOT: &str = "/opt/spack-agent-externals";

static DEFINITIONS: LazyLock<BTreeMap<&str, Definition>> = LazyLock::new(|| {
    let dir = CONTAINERS.get_dir("externals");
    let files = dir.into_iter().flat_map(include_dir::Dir::files);
    let definition = |file: &'static include_dir::File| {
        let name = file.path().file_name()?.to_str()?.strip_suffix(".toml")?;
        Some((name, toml::from_str(file.contents_utf8()?).ok()?))
    };
    files.filter_map(definition).collect()
});

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Definition {
    package: String,
    script: String,
    #[serde(default)]
    provides: Vec<String>,
    image: Addition,
}

/// One of the ready-made externals, by its name.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(into = "String")]
pub struct ReadyMade(&'static str, &'static Definition);

impl ReadyMade {
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<ReadyMade>> =
            LazyLock::new(|| (DEFINITIONS.iter().map(|(name, it)| ReadyMade(name, it))).collect());
        &ALL
    }

    /// These, in one order and each once, so that their image is the same however they were listed.
    /// The error names two that stand for the same package.
    pub fn together(mut chosen: Vec<Self>) -> Result<Vec<Self>, String> {
        chosen.sort_by_key(|it| it.0);
        chosen.dedup_by_key(|it| it.0);
        let mut givers = BTreeMap::new();
        for external in &chosen {
            for package in external.stands_for() {
                if let Some(other) = givers.insert(package, external) {
                    return Err(format!("{other} and {external} both give {package}"));
                }
            }
        }
        Ok(chosen)
    }

    pub fn name(self) -> &'static str {
        self.0
    }

    pub fn package(self) -> &'static str {
        &self.1.package
    }

    /// Its package, and the virtual ones that it provides.
    pub fn stands_for(self) -> impl Iterator<Item = &'static str> {
        let provided = self.1.provides.iter().map(String::as_str);
        [self.package()].into_iter().chain(provided)
    }

    /// The directory, in an image, of the Spack scope that requires it.
    pub fn scope(self) -> String {
        format!("{ROOT}/scopes/{}", self.package())
    }

    pub fn addition(self) -> Addition {
        let (package, provides, scope) = (self.package(), self.1.provides.join(" "), self.scope());
        let variables = format!(
            "PACKAGE={package} PROVIDES='{provides}' PREFIX={ROOT}/{package} SCOPE={scope}"
        );
        let scripts = ["common.sh", &self.1.script].map(|name| {
            let file = CONTAINERS.get_file(format!("externals/{name}"));
            without_comments(file.and_then(|it| it.contents_utf8()).unwrap_or_default())
        });
        Addition {
            name: format!("the external {self}"),
            run: format!("{variables}\n{}", scripts.join("\n")),
            ..self.1.image.clone()
        }
    }
}

impl FromStr for ReadyMade {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let mut all = Self::all().iter().copied();
        let found = all.find(|it| it.0.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| format!("no external is called {:?}", text::clip(name, 80)))
    }
}

impl<'de> Deserialize<'de> for ReadyMade {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let name = String::deserialize(from)?;
        name.parse().map_err(de::Error::custom)
    }
}

impl From<ReadyMade> for String {
    fn from(external: ReadyMade) -> Self {
        external.0.to_owned()
    }
}

impl fmt::Display for ReadyMade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn together(names: &[&str]) -> Result<Vec<String>, String> {
        let chosen = names.iter().map(|it| it.parse().unwrap()).collect();
        Ok((ReadyMade::together(chosen)?.into_iter().map(Into::into)).collect())
    }

    #[test]
    fn every_file_is_an_external_whose_script_declares_it() {
        let files = CONTAINERS.get_dir("externals").unwrap().files();
        let count = files.filter(|it| it.path().extension().unwrap() == "toml");
        assert_eq!(ReadyMade::all().len(), count.count());
        for external in ReadyMade::all() {
            let declaration = format!("declare_external \"{}@", external.package());
            assert!(external.addition().run.contains(&declaration), "{external}");
        }
    }

    #[test]
    fn their_order_does_not_count_and_no_two_give_one_package() {
        let both = together(&["openmpi", "OpenBLAS", "openmpi"]);
        assert_eq!(both.unwrap(), ["openblas", "openmpi"]);
        let rivals = together(&["openmpi", "mpich"]);
        assert_eq!(rivals.unwrap_err(), "mpich and openmpi both give mpi");
    }
}
