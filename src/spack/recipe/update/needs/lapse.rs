//! Keeps from the new version the lines that no longer hold: a dependency that it has dropped, and
//! a ceiling or a pin that it has lifted.

use regex::RegexBuilder;

use super::line::{Line, is_among};
use super::want::{Declared, Role, Want, is_below_python_4};
use super::{Comparison, Needs, Reason};
use crate::diagnosis::Missing;
use crate::spack::recipe::catalog;
use crate::spack::recipe::survey::{Bounds, Survey, System, base_name};
use crate::spack::recipe::update::revision::Kind;
use crate::spack::recipe::update::when::When;
use crate::spack::recipe::{Directive, Recipe};

/// The most source files that are searched for an import.
const MAX_SEARCHED: usize = 20_000;

enum Verdict {
    Holds,
    /// It stays, with an open point.
    Unsure(String),
    Lapses(Reason),
}

/// What a release wants wherever a line holds, on one Python.
fn wanted<'a>(release: &'a Declared, line: &'a Line, python: &str) -> Vec<&'a Want> {
    let applies = |it: &&Want| it.pythons.holds(python) && is_among(&it.terms, &line.when.terms);
    release.of(&line.name).filter(applies).collect()
}

/// The versions that suit all these wants, or else the first of them.
fn allowed(wants: &[&Want]) -> Bounds {
    (wants.iter()).fold(Bounds::default(), |all, it| {
        all.and(&it.asks.versions).unwrap_or(all)
    })
}

/// Whether `now` allows a later version than `then` did.
fn is_raised(then: &Bounds, now: &Bounds) -> bool {
    !now.ceiling().is_within(&then.ceiling())
}

impl Comparison<'_> {
    /// Ends the lines that have lapsed. Returns what they said besides versions, which still holds.
    pub(super) fn end_lapsed_lines(&self, needs: &mut Needs) -> Vec<Want> {
        let mut remains = Vec::new();
        for line in self.lines.iter().filter(|it| it.applies_to(self.version())) {
            let reason = match self.judge(line) {
                Verdict::Holds => continue,
                Verdict::Unsure(point) => {
                    needs.note(point);
                    continue;
                }
                Verdict::Lapses(reason) => reason,
            };
            // Such an edit moves lines, but no directive changes its place among the others.
            let recipe = Recipe::parse(&needs.text);
            let is_plain = |it: &&Directive| {
                it.call.name == "depends_on" && !it.call.keywords.contains_key("patches")
            };
            let directive = line.directive(&recipe).filter(is_plain);
            let Some(written) = directive.and_then(|it| self.span.excluding(&recipe, it)) else {
                let (why, name, versions) = (reason.why, &line.name, &line.asks.versions);
                needs.note(format!(
                    "{why}, but the line for {name}{versions} is not a plain one, and was left"
                ));
                continue;
            };
            if reason.kind == Kind::Bounds {
                remains.push(Want {
                    name: line.name.clone(),
                    has_recipe: true,
                    asks: When {
                        versions: Bounds::default(),
                        terms: line.asks.terms.clone(),
                    },
                    kinds: line.kinds.clone(),
                    terms: line.when.terms.clone(),
                    pythons: line.pythons.clone(),
                    file: reason.file.clone(),
                    ..Want::default()
                });
            }
            needs.change(written.replace_in(&recipe), written.one_line(), reason);
        }
        remains
    }

    fn judge(&self, line: &Line) -> Verdict {
        let mut verdict = Verdict::Holds;
        let mut seen = Vec::new();
        let pythons = self.pythons.iter().filter(|it| line.pythons.holds(it));
        for python in pythons.filter(|_| line.index.is_some()) {
            let now = wanted(&self.new, line, python);
            let then = self.old.as_ref().map(|old| wanted(old, line, python));
            let case: Vec<_> = (now.iter().chain(then.iter().flatten()))
                .map(|it| std::ptr::from_ref(*it))
                .collect();
            if seen.contains(&case) {
                continue;
            }
            seen.push(case);
            let own = match (&now[..], then) {
                ([], Some(then)) => self.judge_dropped(line, &then),
                ([], None) => self.judge_undeclared(line),
                (_, then) => self.judge_versions(line, &now, then.as_deref()),
            };
            match own {
                Verdict::Holds => {}
                Verdict::Unsure(_) => verdict = own,
                Verdict::Lapses(_) => return own,
            }
        }
        verdict
    }

    /// Judges the versions of a line whose dependency the new release wants.
    fn judge_versions(&self, line: &Line, now: &[&Want], then: Option<&[&Want]>) -> Verdict {
        let (version, name, own) = (self.version(), &line.name, &line.asks.versions);
        let bounded = now.iter().find(|it| !it.asks.versions.is_any());
        let (first, allows) = (bounded.unwrap_or(&now[0]), allowed(now));
        let both = own.and(&allows);
        let clashes =
            both.is_none_or(|it| !first.has_release_in(&it) && first.has_release_in(&allows));
        let is_lower = is_raised(own, &allows);
        let is_explained = line.is_explained(&self.recipe);
        let (is_lifted, is_sure) = if let Some(then) = then.map(allowed) {
            let is_floor_lowered = !allows.floor().is_any()
                && !allows.floor().is_within(&own.floor())
                && then.floor().is_within(&own.floor());
            let is_lifted = is_lower && is_raised(&then, &allows);
            let is_by_hand = is_explained && is_raised(own, &then);
            (is_lifted || is_floor_lowered, !is_by_hand)
        } else {
            // A packager adds a bare ceiling when something breaks, and says so. A range or a pin
            // is the project's, as is a ceiling that the project still has in another place.
            let is_range = !own.floor().is_any() && first.role == Role::Package;
            let is_moved = now.iter().any(|it| !it.meant().ceiling().is_any());
            let is_known = first.role != Role::Library && (is_range || is_moved);
            let is_sure = is_known && (!is_explained || is_range && is_moved);
            (is_lower && !is_below_python_4(name, own), is_sure)
        };
        let any = if allows.is_any() { "any " } else { "" };
        let allowing = format!("{any}{name}{allows}");
        if clashes || is_lifted && is_sure {
            Verdict::Lapses(Reason {
                kind: Kind::Bounds,
                why: format!("{version} is not held to {name}{own}: it takes {allowing}"),
                file: first.file.clone(),
            })
        } else if is_lifted {
            Verdict::Unsure(format!(
                "the recipe holds {version} to {name}{own}, though {} allows {allowing}",
                first.file
            ))
        } else {
            Verdict::Holds
        }
    }

    /// Judges a line whose dependency the new release does not want, given what the old one did.
    fn judge_dropped(&self, line: &Line, then: &[&Want]) -> Verdict {
        let can_go =
            |it: &&&Want| matches!(it.role, Role::Package | Role::Library) && !it.is_optional;
        let Some(want) = then.iter().find(can_go) else {
            return Verdict::Holds;
        };
        let doubt = if want.role == Role::Library {
            // It may only have moved under an option, or to where reading cannot follow.
            if self.new.of(&line.name).next().is_some() {
                return Verdict::Holds;
            }
            (self.build_file_naming(want)).map(|file| format!("{file} still names it"))
        } else {
            let is_by_hand = line.has_kind("run") && then.iter().all(|it| it.is_only_for_build());
            let importer = is_by_hand.then(|| self.importer(line)).flatten();
            importer.map(|file| format!("{file} imports it"))
        };
        let is_backend = then.iter().any(|it| it.is_backend);
        self.dropping(line, doubt, is_backend, &want.file)
    }

    /// Judges a line whose dependency the new release does not want, with no old one to tell whether
    /// a packager added it. Only what the metadata would have had to name can go.
    fn judge_undeclared(&self, line: &Line) -> Verdict {
        let is_own = |survey: &&Survey| match survey.system {
            System::Python => line.name.starts_with("py-"),
            System::R => line.name.starts_with("r-"),
            System::Perl => line.name.starts_with("perl-"),
            _ => false,
        };
        let Some(survey) = self.new.surveys.iter().find(is_own) else {
            return Verdict::Holds;
        };
        let is_listable =
            line.has_kind("run") || survey.system != System::Python || survey.lists_build_needs;
        let is_inherited = (self.lines.iter()).any(|it| it.index.is_none() && it.name == line.name);
        if !is_listable || is_inherited || !line.when.terms.is_empty() {
            return Verdict::Holds;
        }
        // What is wanted on some Pythons only is no less right on the others.
        if self.new.of(&line.name).any(|it| it.terms.is_empty()) {
            return Verdict::Holds;
        }
        // R installs and loads a package without those that it suggests.
        let unneeded = survey
            .unneeded
            .iter()
            .filter(|_| survey.system != System::R);
        let named = (survey.needs.iter().map(|it| &it.thing)).chain(unneeded);
        let mut named = named.flat_map(catalog::guesses);
        // Extras add nothing to a build, so they cannot explain a line that is only for that.
        let may_be_meant = line.has_kind("run") || survey.system != System::Python;
        let doubt = if may_be_meant && named.any(|it| it.name == line.name) {
            Some("it is named as optional, or for tests or another platform".into())
        } else if survey.system == System::Perl {
            Some("one of its modules may be named".into())
        } else if line.is_explained(&self.recipe) {
            Some("a comment in the recipe may say why it is there".into())
        } else {
            self.importer(line).map(|file| format!("{file} uses it"))
        };
        let is_backend = !line.has_kind("run")
            && survey.backend.is_some()
            && (self.new.wants.iter()).any(|want| {
                want.is_backend
                    && !self
                        .lines
                        .iter()
                        .any(|it| it.name == want.name && self.is_recent(it))
            });
        self.dropping(line, doubt, is_backend, &survey.file)
    }

    fn dropping(
        &self,
        line: &Line,
        doubt: Option<String>,
        is_backend: bool,
        old_file: &str,
    ) -> Verdict {
        let (version, name) = (self.version(), &line.name);
        let mut methods = self.recipe.methods.iter();
        let user = methods.find(|it| it.code.contains(&format!("[\"{name}\"]")));
        let is_unread = self.new.surveys.iter().any(|it| !it.unread.is_empty());
        let doubt = doubt
            .or(user.map(|it| format!("the recipe's {}() uses it", it.name)))
            .or(is_unread.then(|| "not all that it requires could be read".to_owned()));
        let Some(survey) = self.new.surveys.first() else {
            return Verdict::Holds;
        };
        if let Some(doubt) = doubt {
            return Verdict::Unsure(format!(
                "{version} does not declare that it needs {name}, which is kept, as {doubt}"
            ));
        }
        let is_there = self.subject.new.tree.has(old_file);
        let (kind, what) = match (is_backend, self.new.of(name).next()) {
            (true, _) => (Kind::Backend, format!("is no longer built with {name}")),
            (_, Some(rest)) => (
                Kind::DroppedDependency,
                format!("needs only {}", rest.described()),
            ),
            _ => (Kind::DroppedDependency, format!("no longer needs {name}")),
        };
        Verdict::Lapses(Reason {
            kind,
            why: format!("{version} {what}"),
            file: if is_there && !is_backend {
                old_file
            } else {
                &survey.file
            }
            .to_owned(),
        })
    }

    /// A file of the new release that imports a Python dependency, or that Cython has to compile.
    fn importer(&self, line: &Line) -> Option<&str> {
        let tree = self.subject.new.tree;
        let name = line.name.strip_prefix("py-")?;
        if name == "cython" {
            let is_bare = |file: &&str| {
                let stem = file.strip_suffix(".pyx");
                stem.is_some_and(|it| {
                    !tree.has(&format!("{it}.c")) && !tree.has(&format!("{it}.cpp"))
                })
            };
            return tree.main_files().find(is_bare);
        }
        let bare = name.trim_start_matches("python-").trim_start_matches("py");
        let mut modules = vec![name, bare];
        modules.extend(catalog::modules_of(&line.name));
        let modules = modules.join("|").replace('-', "[._]");
        let import = RegexBuilder::new(&format!(r"(?m)^\s*(?:import|from)\s+(?:{modules})\b"))
            .case_insensitive(true)
            .build()
            .ok()?;
        // What only builds the package matters only to a line for the build, and the other way round.
        let is_relevant = |file: &&str| {
            file.strip_suffix(".py").is_some() && (*file == "setup.py") != line.has_kind("run")
        };
        let mut sources = tree.main_files().filter(is_relevant).take(MAX_SEARCHED);
        sources.find(|file| import.is_match(&tree.text(file)))
    }

    /// A build file of the new release that has the name of what the old one looked for.
    fn build_file_naming(&self, want: &Want) -> Option<&str> {
        let (Missing::CmakePackage(name)
        | Missing::PkgConfig(name)
        | Missing::Library(name)
        | Missing::Header(name)
        | Missing::Tool(name)) = want.thing.as_ref()?
        else {
            return None;
        };
        let tree = self.subject.new.tree;
        let is_build_file = |file: &&str| {
            let endings = [
                "CMakeLists.txt",
                ".cmake",
                "meson.build",
                "configure.ac",
                "configure.in",
                ".m4",
            ];
            endings.iter().any(|it| base_name(file).ends_with(it))
        };
        let names = [name.to_lowercase(), want.name.clone()];
        let mut files = tree.main_files().filter(is_build_file).take(MAX_SEARCHED);
        files.find(|file| {
            let text = tree.text(file).to_lowercase();
            let is_comment = |line: &str| line.starts_with('#') || line.starts_with("dnl ");
            let mut code = text.lines().filter(|it| !is_comment(it.trim_start()));
            code.any(|line| names.iter().any(|it| line.contains(it)))
        })
    }
}
