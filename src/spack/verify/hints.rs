//! Fits a failure's hint to the recipe, which a log alone does not show.
//!
//! Advice to add a dependency that is already there sends a packager, or a model, the wrong way.

use crate::diagnosis::{Category, Diagnosis, Mismatch, Missing, UNLESS};
use crate::spack::concretize::graph::{Graph, Node};
use crate::spack::phase::Halt;
use crate::spack::recipe::catalog::{self, Dependency, describe};
use crate::spack::recipe::survey::Bounds;
use crate::spack::recipe::{LANGUAGES, Recipe, text_of};
use crate::spack::spec::Version;
use crate::spack::{Failure, Layout, Phase};

/// How the hints begin that advise a new dependency.
const ADDING: [&str; 3] = ["depend on ", "declare what provides ", "add `depends_on("];

/// Rewrites the hint of a failure in this graph, where the graph or the recipe says better.
pub fn fit(mut halt: Halt, graph: &Graph, layout: &Layout) -> Halt {
    if let Halt::Failed(failure) = &mut halt {
        let is_named = |node: &&Node| failure.diagnosis.package.as_ref() == Some(&node.name);
        let node = graph.installable().find(is_named).unwrap_or(graph.root());
        // A recipe inherits the directives of those that it derives from.
        let read = |dir: &_| text_of(&layout.recipe_on_host(dir)?.join("package.py"));
        let texts = node
            .recipe_files
            .iter()
            .filter_map(|dir| read(dir.as_path()));
        let recipes: Vec<_> = texts.map(|text| Recipe::parse(&text)).collect();
        failure.diagnosis.hint = Case::new(failure, graph, node, &recipes).hint();
    }
    halt
}

struct Case<'a> {
    diagnosis: &'a Diagnosis,
    /// The package was installed, and failed in use.
    is_at_run_time: bool,
    graph: &'a Graph,
    /// The package that failed.
    node: &'a Node,
    recipes: &'a [Recipe],
}

impl<'a> Case<'a> {
    fn new(failure: &'a Failure, graph: &'a Graph, node: &'a Node, recipes: &'a [Recipe]) -> Self {
        Self {
            diagnosis: &failure.diagnosis,
            is_at_run_time: failure.phase > Phase::Build,
            graph,
            node,
            recipes,
        }
    }

    fn hint(&self) -> Option<String> {
        let Diagnosis { hint, missing, .. } = self.diagnosis;
        let hint = match self.diagnosis.mismatch() {
            Some(mismatch) if self.rules_out(&mismatch) => match missing {
                Some(missing) => missing.hint(),
                None => self.diagnosis.category.hint().to_owned(),
            },
            Some(mismatch) => return self.for_met_floor(&mismatch).or(Some(mismatch.hint())),
            None => hint.clone()?,
        };
        if !ADDING.iter().any(|start| hint.starts_with(start)) {
            return Some(hint);
        }
        Some(match missing {
            Some(missing) => self.for_missing(missing, &hint),
            None => self.for_named().unwrap_or(hint),
        })
    }

    /// Whether the graph has a version from before a removal, which then explains nothing.
    fn rules_out(&self, mismatch: &Mismatch) -> bool {
        let Mismatch::Removed { package, since, .. } = mismatch else {
            return false;
        };
        let versions = |node: &Node| Version::parse(&node.version).zip(Version::parse(since));
        (self.dependencies().filter(|it| it.name == *package))
            .any(|node| versions(node).is_some_and(|(used, since)| used < since))
    }

    /// Advice for a floor that the graph meets, so that a range would change nothing.
    fn for_met_floor(&self, mismatch: &Mismatch) -> Option<String> {
        let Mismatch::TooOld { thing, floor } = mismatch else {
            return None;
        };
        // A Perl module's version is a decimal, and need not be its distribution's.
        if matches!(thing, Missing::PerlModule(_)) {
            return None;
        }
        let names = catalog::namesakes(thing);
        let provider = self.dependencies().find(|it| names.contains(&it.name))?;
        Bounds::at_least(floor).holds(&provider.version).then(|| {
            format!(
                "{} already depends on {provider}, which is new enough: the build has found \
                 another {}, so tell it this one's prefix",
                self.node.name,
                thing.name()
            )
        })
    }

    fn dependencies(&self) -> impl Iterator<Item = &'a Node> {
        let (nodes, failed) = (self.graph.nodes().iter(), self.node);
        nodes.filter(move |it| failed.dependencies.contains(&it.hash) && !it.is_plumbing())
    }

    fn for_missing(&self, missing: &Missing, hint: &str) -> String {
        let (name, thing) = (&self.node.name, describe(missing));
        if let Missing::Language(language) = missing {
            let mut compilers = self.graph.compilers_of(self.node);
            return match compilers.find(|(own, _)| own == language) {
                Some((_, compiler)) => format!(
                    "{name} already depends on {language}, and has {compiler} for it: \
                     make the build use Spack's compiler, and not one of its own choice"
                ),
                None => (self.left_out(&[language])).unwrap_or_else(|| hint.to_owned()),
            };
        }
        let listed = catalog::listed(missing);
        let is_known = listed.as_ref().is_some_and(|it| !it.is_empty());
        let providers = listed.unwrap_or_else(|| catalog::guesses(missing));
        let names = providers.iter().map(|it| catalog::equivalents(&it.name));
        let names: Vec<&str> = names.flatten().collect();
        if names.contains(&name.as_str()) {
            return format!(
                "the {thing} would come from {name} itself: check the paths that the build \
                 gives for it, and the order in which it is made"
            );
        }
        // netcdf.mod is netcdf-fortran's.
        let is_kin = |node: &&Node| {
            let module = missing.name().strip_suffix(".mod");
            module.is_some_and(|it| node.name.strip_suffix("-fortran") == Some(it))
        };
        let found = (self.dependencies()).find(|it| names.contains(&it.name.as_str()));
        if let Some(provider) = self.dependencies().find(is_kin).or(found) {
            return self.for_provider(provider, missing, &providers);
        }
        // A name that no table knows may still belong to one of the dependencies.
        let has_any = self.dependencies().any(|it| self.is_library(it));
        let is_certain = is_known || !(has_any || self.has_unused_dependency());
        (self.left_out(&names)).unwrap_or_else(|| {
            if is_certain {
                hint.replace(UNLESS, "")
            } else {
                hint.to_owned()
            }
        })
    }

    /// Whether the recipe has a dependency that this spec does not.
    fn has_unused_dependency(&self) -> bool {
        let is_used = |name: &str| {
            let names = catalog::equivalents(name);
            let mut used = self.dependencies();
            LANGUAGES.contains(&name) || used.any(|it| names.contains(&it.name.as_str()))
        };
        let directives = self.recipes.iter().flat_map(|it| &it.directives);
        !directives.filter_map(|it| it.dependency()).all(is_used)
    }

    /// Whether a dependency is more than the C library, a compiler or a build tool of the image.
    fn is_library(&self, node: &Node) -> bool {
        let is_linked = self.node.run_time.contains(&node.hash);
        !["glibc", "musl"].contains(&node.name.as_str()) && (is_linked || node.prefix.is_some())
    }

    fn for_provider(&self, provider: &Node, missing: &Missing, known: &[Dependency]) -> String {
        let already = format!("{} already depends on {provider}", self.node.name);
        let thing = describe(missing);
        let types = self.node.types.get(&provider.hash);
        let types = types.map(Vec::as_slice).unwrap_or_default();
        let is_tool = known.iter().any(|it| it.kind == Some("build"));
        let wanted: &[&str] = match missing {
            Missing::Header(_) | Missing::Library(_) => &["link"],
            _ if self.is_at_run_time => &["run"],
            Missing::CmakePackage(_) | Missing::PkgConfig(_) if !is_tool => &["link", "build"],
            _ if self.diagnosis.category == Category::Test => &["test", "build"],
            _ => &["build"],
        };
        let readers = catalog::equivalents("pkgconfig");
        let has_reader = self.dependencies().any(|it| readers.contains(&&*it.name));
        if !types.iter().any(|it| wanted.contains(&it.as_str())) {
            let (types, wanted) = (types.join(" and "), wanted[0]);
            format!(
                r#"{already}, but only for {types}: add "{wanted}" to that dependency's `type`"#
            )
        } else if matches!(missing, Missing::PkgConfig(_)) && !has_reader {
            format!(
                r#"{already}, but has no pkg-config to find it: add pkgconfig, with `type="build"`"#
            )
        } else if let Some(prefix) = &provider.external_prefix {
            format!(
                "{already}, an external in {}: check that it has the {thing}, or let Spack build it",
                prefix.display()
            )
        } else {
            format!(
                "{already}: check that this version and its variants have the {thing}, \
                 and that the build is told its prefix"
            )
        }
    }

    /// Advice for a dependency that the recipe has for other specs only.
    fn left_out(&self, names: &[&str]) -> Option<String> {
        let directives = self.recipes.iter().flat_map(|it| &it.directives);
        let mut declared = directives.filter_map(|it| it.dependency());
        let declared = declared.find(|it| names.contains(it))?;
        Some(format!(
            "{} has a `depends_on` for {declared}, but its condition leaves out this spec: \
             widen the `when`, or turn off what needs it",
            self.node.name
        ))
    }

    /// Advice for a message in a project's own words, which names one of the dependencies.
    fn for_named(&self) -> Option<String> {
        let cause = self.diagnosis.cause.to_lowercase();
        let words = cause.split_whitespace().filter(|it| !it.contains('/'));
        let words = words.flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '-'));
        let words: Vec<_> = words.map(bare).collect();
        let is_named = |node: &&Node| {
            let mut names = catalog::equivalents(&node.name).into_iter().map(bare);
            // Such a message often begins with the name of the tool that gives it.
            names.any(|it| words.contains(&it) && !["cmake", "meson", "gmake"].contains(&it))
        };
        let provider = self.dependencies().find(is_named)?;
        Some(format!(
            "{} already depends on {provider}: check its version, its variants and the \
             dependency's `type`, and that the build is told its prefix",
            self.node.name
        ))
    }
}

/// A package's name as its own project would say it.
fn bare(name: &str) -> &str {
    let starts = ["py-", "r-", "perl-", "lib"].into_iter();
    let mut rests = starts.filter_map(|start| name.strip_prefix(start));
    rests.next().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::diagnosis::{diagnose, tests::file};

    /// The hint for a log of `app`, which has these dependencies, each `name@version:types`.
    fn hinted(log: &str, phase: Phase, dependencies: &[&str], directive: &str) -> String {
        let hash = |index: usize| char::from(b"abcdefg"[index]).to_string().repeat(32);
        let report = |index| {
            let prefix = format!("x/p-{}", hash(index));
            json!({"files": [], "prefix": prefix, "unresolved_libraries": []})
        };
        let (mut nodes, mut edges) = (Vec::new(), Vec::new());
        let mut reports = json!({hash(0): report(0)});
        for (index, dependency) in (1..).zip(dependencies) {
            let parts: Vec<_> = dependency.split(['@', ':']).collect();
            let (types, virtuals) = (parts[2].split(',').collect::<Vec<_>>(), &parts[3..]);
            let external = (parts[1] == "0").then(|| json!({"path": "/usr"}));
            nodes.push(json!({"name": parts[0], "version": parts[1], "hash": hash(index), "external": external}));
            edges.push(json!({"hash": hash(index), "parameters": {"deptypes": types, "virtuals": virtuals}}));
            reports[hash(index)] = report(index);
        }
        nodes.insert(
            0,
            json!({"name": "app", "version": "1", "hash": hash(0), "dependencies": edges}),
        );
        let spec = serde_json::from_value(json!({"spec": {"nodes": nodes}})).unwrap();
        let graph = Graph::new(spec, serde_json::from_value(reports).unwrap()).unwrap();
        let diagnosis = diagnose(&[file(log).path().to_owned()]).unwrap();
        let recipes = [Recipe::parse(&format!(
            "class App(Package):\n    {directive}\n"
        ))];
        let failure = Failure { phase, diagnosis };
        Case::new(&failure, &graph, graph.root(), &recipes)
            .hint()
            .unwrap()
    }

    const ZLIB: &str = "a.c:1:10: fatal error: zlib.h: No such file or directory";
    const GRID: &str = "a.c:1:10: fatal error: grid.h: No such file or directory";
    const SIX: &str = "ModuleNotFoundError: No module named 'six'";
    const RESOURCES: &str = "ModuleNotFoundError: No module named 'pkg_resources'";
    const GSL: &str = r#"meson.build:1:0: ERROR: Dependency "gsl" not found"#;
    const FORTRAN: &str = "configure: error: no acceptable Fortran compiler found";

    #[test]
    fn a_dependency_that_is_there_is_never_advised() {
        let cases: [(&str, &[&str], &str); 10] = [
            (
                ZLIB,
                &["zlib-ng@2:build,link"],
                "zlib-ng@2: check that this version",
            ),
            (ZLIB, &["zlib-ng@2:build"], r#"only for build: add "link""#),
            (ZLIB, &["zlib@0:build,link"], "an external in /usr"),
            (SIX, &["py-six@1:run"], r#"only for run: add "build""#),
            (GSL, &["gsl@2:link"], "add pkgconfig"),
            (GSL, &["gsl@2:link", "pkgconf@2:build"], "told its prefix"),
            (FORTRAN, &["gcc@0:build:fortran"], "use Spack's compiler"),
            (
                "configure: error: MPI not found",
                &["openmpi@5:link"],
                "openmpi@5",
            ),
            (
                "Fatal Error: Cannot open module file 'netcdf.mod' for reading at (1)",
                &["netcdf-c@4:link", "netcdf-fortran@4:link"],
                "netcdf-fortran@4",
            ),
            (RESOURCES, &["py-setuptools@79:run"], r#"add "build""#),
        ];
        for (log, dependencies, advice) in cases {
            let hint = hinted(log, Phase::Build, dependencies, "pass");
            assert!(hint.starts_with("app already depends on "), "{log}: {hint}");
            assert!(hint.contains(advice), "{log}: {hint}");
        }
    }

    #[test]
    fn an_installed_package_needs_its_modules_at_run_time() {
        let hint = hinted(SIX, Phase::Script, &["py-six@1:build"], "pass");
        assert!(hint.contains(r#"only for build: add "run""#), "{hint}");
    }

    #[test]
    fn a_dependency_for_other_specs_points_at_its_condition() {
        for (log, directive) in [
            (ZLIB, r#"depends_on("zlib-api", when="+zip")"#),
            (
                FORTRAN,
                r#"depends_on("fortran", type="build", when="@2:")"#,
            ),
        ] {
            let hint = hinted(log, Phase::Build, &[], directive);
            assert!(hint.contains("widen the `when`"), "{hint}");
        }
    }

    #[test]
    fn the_advice_to_add_one_is_firm_only_if_no_dependency_can_be_meant() {
        let hint = |log, dependencies| hinted(log, Phase::Build, dependencies, "pass");
        let advice = "depend on the package that provides";
        assert_eq!(hint(ZLIB, &["gsl@2:link"]), format!("{advice} zlib.h"));
        assert_eq!(hint(GRID, &["glibc@0:link"]), format!("{advice} grid.h"));
        assert_eq!(
            hint(GRID, &["gsl@2:link"]),
            format!("{advice} grid.h{UNLESS}")
        );
        let optional = r#"depends_on("gsl", when="+fit")"#;
        assert!(hinted(GRID, Phase::Build, &[], optional).ends_with(UNLESS));
    }

    #[test]
    fn a_floor_that_the_graph_meets_is_not_advised() {
        let log = "configure: error: GSL version 2.4 or later is required";
        let hint = |dependency| hinted(log, Phase::Build, &[dependency], "pass");
        assert!(hint("gsl@1.16:link").contains("must say `@2.4:`"));
        assert!(hint("gsl@2.8:link").contains("gsl@2.8, which is new enough"));
    }

    #[test]
    fn a_removal_is_blamed_unless_the_version_in_use_is_older() {
        let hint = hinted(RESOURCES, Phase::Build, &["py-setuptools@82:build"], "pass");
        assert!(hint.contains("only before 82"), "{hint}");
    }
}
