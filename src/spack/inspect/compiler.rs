//! Whether the toolchain's compiler built the binaries, going by the marks that compilers leave.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Objection, Promise};
use crate::diagnosis::Missing;
use crate::runner::Toolchain;
use crate::spack::spec::is_in;

/// What the binaries of a prefix say of their compilers.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Marks {
    /// The names in the binaries' `.comment` sections.
    pub producers: Vec<String>,
    /// The C and C++ files that the symbol tables name, if they were asked for.
    c_sources: Vec<String>,
    /// How the system's gcc calls itself there. Its start-up files are in whatever is linked here.
    system_gcc: String,
}

impl Marks {
    fn has_mark(&self, mark: &str) -> bool {
        self.producers.iter().any(|name| name.contains(mark))
    }

    /// Whether anything was linked here, and not just copied. Another version of gcc has start-up
    /// files of its own.
    pub(super) fn was_linked_here(&self, promise: &Promise) -> bool {
        self.ran_system_gcc() || (promise.compiler_version.is_some() && self.is_by(promise))
    }

    /// Whether some binary bears the mark of the toolchain's compiler.
    fn is_by(&self, promise: &Promise) -> bool {
        let version = promise.compiler_version.unwrap_or_default();
        let mut names = self.producers.iter();
        names.any(|name| name.contains(promise.toolchain.mark()) && name.contains(version))
    }

    fn ran_system_gcc(&self) -> bool {
        !self.system_gcc.is_empty() && self.has_mark(&self.system_gcc)
    }

    /// Whether the system's gcc is the toolchain's compiler, as it is that of `gcc@14` on Debian 13.
    fn is_system_gcc(&self, toolchain: Toolchain) -> bool {
        let after_vendor = self.system_gcc.rsplit(')').next().unwrap_or_default();
        let own = after_vendor.split_whitespace().next();
        let both = own.zip(gcc_versions(toolchain));
        toolchain.is_system() || both.is_some_and(|(own, wanted)| is_in(own, wanted))
    }

    /// Whether the binaries leave room for a compiler, given as `name@version`, to have built them.
    pub fn bears_out(&self, compiler: &str) -> bool {
        let mark = compiler.split('@').next().and_then(Toolchain::mark_of);
        !self.ran_system_gcc() || mark.is_none_or(|mark| self.has_mark(mark))
    }

    pub fn is_by_another_compiler(&self, promise: &Promise) -> bool {
        judge(self, promise).is_err()
    }
}

/// The versions of gcc that a toolchain compiles C with, if it names any.
fn gcc_versions(toolchain: Toolchain) -> Option<&'static str> {
    let compiler = toolchain.compiler("c", |_| false);
    compiler.versions().filter(|_| compiler.package() == "gcc")
}

/// Objects if the binaries are by another compiler, and else may give a warning.
pub(super) fn judge(survey: &Marks, promise: &Promise) -> Result<Option<String>, Objection> {
    let (toolchain, by_toolchain) = (promise.toolchain, survey.is_by(promise));
    if !survey.ran_system_gcc() {
        // Headers, scripts, a vendor's binaries, or a static library of the right compiler.
        return Ok(None);
    }
    if promise.languages.is_empty() {
        let cause = "the recipe declares no language, yet its build ran the system's compiler";
        if survey.is_system_gcc(toolchain) {
            return Ok(Some(cause.into()));
        }
        return Err(Objection {
            missing: Some(Missing::Language("c".into())),
            ..format!("{cause}, and not the {toolchain} toolchain's").into()
        });
    }
    // Another gcc brings start-up files of its own, and those of Debian's C library have no mark.
    let is_another_gcc = gcc_versions(toolchain).is_some() && !survey.is_system_gcc(toolchain);
    if is_another_gcc && (survey.system_gcc.contains("Debian") || !by_toolchain) {
        let system = &survey.system_gcc;
        Err(
            format!("the system's gcc {system} compiled some or all of it, and not {toolchain}")
                .into(),
        )
    } else if by_toolchain || promise.languages == ["fortran"] {
        Ok(None)
    } else if promise.languages.contains(&"fortran") {
        match survey.c_sources.first() {
            Some(file) => Err(format!("{file} was compiled by gcc, and not by {toolchain}").into()),
            None => Ok(Some(format!(
                "no binary was compiled by {toolchain}; they may all be Fortran"
            ))),
        }
    } else {
        let by = survey.producers.join(", ");
        Err(format!("the binaries were compiled by {by}, and none by {toolchain}").into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GCC: &str = "GCC: (Debian 14.2.0-19) 14.2.0";
    const CLANG: &str = "Debian clang version 19.1.7 (3)";

    fn survey(producers: &[&str]) -> Marks {
        Marks {
            producers: producers.iter().map(ToString::to_string).collect(),
            system_gcc: "(Debian 14.2.0-19) 14.2.0".into(),
            c_sources: Vec::new(),
        }
    }

    fn promise(toolchain: &str, languages: &[&'static str]) -> Promise<'static> {
        Promise {
            toolchain: Toolchain::named(toolchain),
            languages: languages.to_vec(),
            ..crate::spack::inspect::tests::promise()
        }
    }

    #[test]
    fn the_binaries_must_bear_the_toolchains_mark() {
        let clang = promise("clang", &["c"]);
        assert_eq!(judge(&survey(&[GCC, CLANG]), &clang), Ok(None));
        assert_eq!(judge(&survey(&[]), &clang), Ok(None));
        let objection = judge(&survey(&[GCC]), &clang).unwrap_err();
        assert!(objection.cause.ends_with("none by clang"), "{objection:?}");
    }

    #[test]
    fn a_toolchain_that_names_a_version_is_not_borne_out_by_another() {
        let older = Promise {
            compiler_version: Some("12.4.0"),
            ..promise("gcc", &["c"])
        };
        let both = survey(&[GCC, "GCC: (Debian 12.4.0-5) 12.4.0"]);
        assert_eq!(judge(&both, &older), Ok(None));
        assert!(judge(&survey(&[GCC]), &older).is_err());
    }

    #[test]
    fn the_systems_gcc_may_compile_nothing_for_another_version() {
        let own = "GCC: (Debian 12.4.0-5) 12.4.0";
        for languages in [&[][..], &["fortran"], &["c", "fortran"]] {
            let older = promise("gcc@12", languages);
            assert_eq!(judge(&survey(&[own]), &older), Ok(None));
            assert!(judge(&survey(&[GCC]), &older).is_err());
            assert!(judge(&survey(&[GCC, own]), &older).is_err());
            assert!(judge(&survey(&[GCC]), &promise("gcc@14", languages)).is_ok());
        }
    }

    #[test]
    fn a_users_toolchain_is_held_to_its_gcc_whatever_its_name() {
        let toolchain: Toolchain = serde_json::from_value("site-gcc".into()).unwrap();
        let definition = r#"{"name": "site-gcc", "mark": "GCC:", "compilers": {"c": ["gcc@12"]}}"#;
        toolchain.import(definition.as_bytes()).unwrap();
        let of = |languages| Promise {
            toolchain,
            ..promise("gcc", languages)
        };
        let own = "GCC: (Debian 12.4.0-5) 12.4.0";
        assert!(judge(&survey(&[GCC, own]), &of(&["c"])).is_err());
        assert!(judge(&survey(&[GCC]), &of(&["fortran"])).is_err());
        let mut its_own_image = survey(&[own]);
        its_own_image.system_gcc = "(Debian 12.4.0-5) 12.4.0".into();
        assert!(judge(&its_own_image, &of(&[])).is_ok());
    }

    #[test]
    fn c_that_gcc_compiled_is_a_fault_beside_fortran_too() {
        let mixed = promise("clang", &["c", "fortran"]);
        let mut by_gcc = survey(&[GCC]);
        assert!(judge(&by_gcc, &mixed).unwrap().is_some());
        assert!(by_gcc.bears_out("gcc@14.2.0"));
        for other in ["llvm@19.1.7", "intel-oneapi-compilers@2025.3.2"] {
            assert!(!by_gcc.bears_out(other), "{other}");
        }
        assert!(survey(&[GCC, CLANG]).bears_out("llvm@19.1.7"));
        by_gcc.c_sources = vec!["main.c".into()];
        assert_eq!(
            judge(&by_gcc, &mixed).unwrap_err().cause,
            "main.c was compiled by gcc, and not by clang"
        );
    }

    #[test]
    fn icx_has_a_mark_of_its_own() {
        let icx = "Intel(R) oneAPI DPC++/C++ Compiler 2025.3.2 (2025.3.2.20260112)";
        let passes =
            |by, toolchain| judge(&survey(&[GCC, by]), &promise(toolchain, &["c"])).is_ok();
        assert!(passes(icx, "oneapi"));
        assert!(!passes(icx, "clang") && !passes(CLANG, "oneapi"));
    }

    #[test]
    fn an_undeclared_language_passes_only_where_the_systems_compiler_is_the_toolchains() {
        let warning = judge(&survey(&[GCC]), &promise("gcc", &[])).unwrap();
        assert!(warning.is_some());
        let objection = judge(&survey(&[GCC]), &promise("clang", &[])).unwrap_err();
        assert_eq!(objection.missing, Some(Missing::Language("c".into())));
        let vendor = survey(&["GCC: (GNU) 4.8.5"]);
        assert_eq!(judge(&vendor, &promise("clang", &[])), Ok(None));
    }
}
