//! The compiler that a spec names, and the toolchains that have it.

use super::{EDGES, Spec, VersionList};
use crate::runner::Toolchain;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the spec {spec} asks for the {named} toolchain's compiler, and not for {given}")]
#[diagnostic(help(
    "choose {named} with --toolchain or runner.toolchain, or leave the compiler out of the spec"
))]
pub struct OtherToolchain {
    spec: Spec,
    /// A toolchain's name, with the versions that the spec gives.
    named: String,
    given: String,
}

impl Spec {
    /// The toolchain whose C or C++ compiler it names for the root, whichever the version.
    pub fn toolchain(&self) -> Option<Toolchain> {
        self.compiler().map(|(toolchain, _)| toolchain)
    }

    /// [`Self::toolchain`], at the version that the spec gives if there is such a toolchain.
    pub fn exact_toolchain(&self) -> Option<Toolchain> {
        let (family, versions) = self.compiler()?;
        let exact = versions.and_then(|it| name_at(family, it).parse().ok());
        exact.or(Some(family))
    }

    /// Whether it says which versions of the compiler it wants.
    pub fn has_compiler_version(&self) -> bool {
        self.compiler().is_some_and(|(_, it)| it.is_some())
    }

    /// Refuses a toolchain with which the concretization could only fail, whatever the recipe says.
    pub fn allows(&self, given: Toolchain) -> Result<(), OtherToolchain> {
        let Some((named, versions)) = self.compiler() else {
            return Ok(());
        };
        let offered = given.compiler("c", |_| false).versions();
        let lists = [versions, offered].map(|it| it.and_then(VersionList::parse));
        let is_other_version = matches!(&lists, [Some(a), Some(b)] if !a.intersects(b));
        if given.has_compiler_of(named) && !is_other_version {
            return Ok(());
        }
        Err(self.refusal(named, versions, given.to_string()))
    }

    /// [`Self::allows`], once it is known which versions of the C compiler the image has.
    pub fn allows_one_of(&self, given: Toolchain, found: &[&str]) -> Result<(), OtherToolchain> {
        self.allows(given)?;
        let Some((named, Some(versions))) = self.compiler() else {
            return Ok(());
        };
        let is_unknown = found.is_empty() || VersionList::parse(versions).is_none();
        if is_unknown || found.iter().any(|it| super::is_in(it, versions)) {
            return Ok(());
        }
        let given = format!("{given}, which is at {}", found.join(" and "));
        Err(self.refusal(named, Some(versions), given))
    }

    fn refusal(&self, named: Toolchain, versions: Option<&str>, given: String) -> OtherToolchain {
        OtherToolchain {
            spec: self.clone(),
            named: versions.map_or(named.to_string(), |it| name_at(named, it)),
            given,
        }
    }

    /// The toolchain that it names for the root's C or C++, and what follows that name's `@`.
    fn compiler(&self) -> Option<(Toolchain, Option<&str>)> {
        let (parts, _) = self.split_at(&['^']);
        let named = parts.iter().enumerate().filter_map(|(at, part)| {
            let mut own = (parts[at + 1..].iter()).take_while(|it| !it.starts_with(EDGES));
            let versions = own.find_map(|it| it.strip_prefix('@'));
            Some((toolchain_of(part)?, versions.map(str::trim)))
        });
        // Beside another compiler, gcc is there for Fortran.
        named.max()
    }
}

fn name_at(family: Toolchain, versions: &str) -> String {
    format!("{family}@{}", versions.trim_start_matches('='))
}

/// The toolchain that a `%` part names for C or C++. One with brackets may be conditional: `None`.
fn toolchain_of(part: &str) -> Option<Toolchain> {
    let edge = part.strip_prefix('%')?.trim_start_matches(['%', ' ']);
    let (languages, package) = edge.split_once('=').unwrap_or(("c", edge));
    if edge.starts_with('[') || !languages.split(',').any(|it| matches!(it, "c" | "cxx")) {
        return None;
    }
    Toolchain::asked_for_by(package.rsplit('.').next()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_roots_c_or_cxx_compiler_names_a_toolchain() {
        for (text, expected) in [
            ("foo%gcc", Some("gcc")),
            ("foo~x % clang@19 ^bar%gcc", Some("clang")),
            ("foo %cmake@3 %%c,cxx=builtin.llvm", Some("clang")),
            ("foo %gcc %oneapi", Some("oneapi")),
            ("foo %fortran=gcc", None),
            ("foo %[when=+x] gcc", None),
            ("foo ^bar%clang", None),
            ("foo ^llvm", None),
            ("foo cflags='-Dx=%gcc %gcc'", None),
        ] {
            let spec: Spec = text.parse().unwrap();
            assert_eq!(spec.toolchain().map(Toolchain::name), expected, "{text}");
            for given in ["gcc", "clang", "oneapi"] {
                let is_allowed = spec.allows(Toolchain::named(given)).is_ok();
                assert_eq!(is_allowed, expected.is_none_or(|it| it == given), "{text}");
            }
        }
    }

    #[test]
    fn a_version_must_agree_with_the_toolchains() {
        let spec = |text: &str| text.parse::<Spec>().unwrap();
        for (text, given, is_allowed) in [
            ("foo@15 %gcc@12", "gcc@12", true),
            ("foo %gcc@12", "gcc@12.4", true),
            ("foo %gcc@=12.4.0", "gcc@12", true),
            ("foo %gcc@11:13", "gcc@12", true),
            ("foo %gcc %cmake@3", "gcc@12", true),
            ("foo %gcc@12 %clang", "clang@18", true),
            ("foo %gcc@12", "gcc", true),
            ("foo %gcc@12", "gcc@13", false),
            ("foo %gcc+binutils@:11", "gcc@12", false),
            ("foo %llvm@19", "clang@18", false),
        ] {
            let allowed = spec(text).allows(Toolchain::named(given));
            assert_eq!(allowed.is_ok(), is_allowed, "{text} with {given}");
        }
        let on_debian = |text| spec(text).allows_one_of(Toolchain::default(), &["14.2.0"]);
        assert!(on_debian("foo%gcc@14").is_ok() && on_debian("foo%gcc@12").is_err());
        let exact = |text| spec(text).exact_toolchain().unwrap().name();
        assert_eq!(
            ["a%llvm@=18.1", "a%gcc@12:"].map(exact),
            ["clang@18.1", "gcc"]
        );
    }
}
