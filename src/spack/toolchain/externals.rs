//! The compilers and build tools that an image, or the host, offers to Spack as externals.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::files::Versioned;
use crate::runner::Toolchain;

pub const LANGUAGES: [&str; 3] = ["c", "cxx", "fortran"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tools {
    /// By package, as `detect.py` reports them.
    pub externals: BTreeMap<String, Vec<External>>,
}

/// One entry of a package's `externals` in `packages.yaml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct External {
    pub spec: String,
    pub prefix: PathBuf,
    /// Whatever the recipe's detection adds, such as a compiler's program for each language.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub extra_attributes: Map<String, Value>,
}

impl Versioned for Tools {
    const VERSION: u64 = 1;
    const IS_CACHE: bool = true;
}

impl Tools {
    /// The Spack package that must compile `language`: the toolchain's first choice that is here.
    pub fn compiler(&self, toolchain: Toolchain, language: &str) -> &'static str {
        toolchain.compiler(language, |package| {
            let externals = self.externals.get(package).into_iter().flatten();
            let mut programs = externals.filter_map(|it| it.extra_attributes.get("compilers"));
            programs.any(|it| it[language].is_string())
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn oneapi_compiles_fortran_only_where_it_has_ifx() {
        let intel = "intel-oneapi-compilers";
        for (compilers, expected) in [
            (json!({"c": "icx"}), "gcc"),
            (json!({"fortran": "ifx"}), intel),
        ] {
            let mut external = External::default();
            (external.extra_attributes).insert("compilers".into(), compilers);
            let externals = [(intel.to_owned(), vec![external])].into();
            let tools = Tools { externals };
            let fortran = |toolchain| tools.compiler(Toolchain::named(toolchain), "fortran");
            assert_eq!([fortran("oneapi"), fortran("clang")], [expected, "gcc"]);
        }
    }
}
