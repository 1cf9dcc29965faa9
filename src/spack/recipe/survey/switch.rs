//! A project's on/off options: which are worth a variant, and how a recipe sets them.

use super::{Gate, Need, Survey, System};
use crate::diagnosis::Missing;
use crate::spack::recipe::layout::quoted;
use crate::spack::spec::naming::letters;

const TESTS: &str = "test tests testing unittest unittests testsuite";
const EXTRAS: &str = "example examples demo demos sample samples doc docs documentation doxygen \
    benchmark benchmarks benchmarking bench tutorial tutorials werror";
/// Words that mark an option for the project's developers, or for another platform.
const INTERNAL: &str = "coverage gcov lcov asan ubsan tsan msan sanitize sanitizer sanitizers fuzz \
    fuzzer fuzzing valgrind warning warnings pedantic tidy format lint ccache maintainer developer \
    dev devel install rpath msvc win32 windows mingw crt macos osx framework android ios package \
    deb rpm cpack dependency silent libtool largefile relocatable cygwin release";
const NEGATIONS: &str = "no without disable skip";
const VERBS: &str = "with enable use build have support";
/// Spack's own variants and keywords.
const RESERVED: &str = "arch architecture branch build_system build_type buildtype cflags commit \
    cppflags cxxflags default_library dev_path fflags generator ipo ldflags ldlibs namespace \
    operating_system os patches platform ref strip tag target";

#[derive(Clone, Debug)]
pub struct Switch {
    /// The option's name, as the build system spells it.
    pub option: String,
    pub description: String,
    /// `None` if the build works it out.
    pub default: Option<bool>,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    CmakeOption,
    MesonBoolean,
    MesonFeature,
    Enable,
    With,
    PythonExtra,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Feature,
    Tests,
    /// Examples, documentation, benchmarks, or warnings as errors.
    Extras,
    Internal,
}

fn words(name: &str) -> Vec<String> {
    let words = name.split(['_', '-']).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

/// Puts what a build looks for under the option that is named after it, as MPI under `USE_MPI`.
///
/// The condition in between is often beyond reading, and a variant must bring what it turns on.
pub(super) fn tie_needs(survey: &mut Survey) {
    if ![System::Cmake, System::Meson, System::Autotools].contains(&survey.system) {
        return;
    }
    let (project, mut tied) = (survey.name.as_deref().unwrap_or_default(), Vec::new());
    for switch in &survey.switches {
        let mut words = switch.words(project);
        words.retain(|word| !is_in(VERBS, word) && !is_in(NEGATIONS, word));
        let (subject, on) = (words.concat(), !switch.off(project));
        let gate = Gate::Option(switch.option.clone(), on);
        let is_subject = |need: &&Need| match &need.thing {
            Missing::CmakePackage(name) | Missing::PkgConfig(name) | Missing::Library(name) => {
                let name = letters(name);
                let names = [name.as_str(), name.trim_end_matches(char::is_numeric)];
                let is_it =
                    |it: &&str| it.trim_start_matches("lib") == subject.trim_start_matches("lib");
                names.iter().any(is_it)
            }
            _ => false,
        };
        let mut own = survey.needs.iter().filter(is_subject);
        if switch.purpose(project) != Purpose::Feature
            || (own.clone()).any(|it| it.gate == gate || it.gate == Gate::Always)
        {
            continue;
        }
        match own.find(|it| it.gate == Gate::Maybe) {
            Some(need) => tied.push(Need {
                gate,
                ..need.clone()
            }),
            // A project may only expect to be given MPI's compilers.
            None if subject == "mpi" => tied.push(Need {
                file: survey.file.clone(),
                ..Need::new(Missing::Library(subject), gate)
            }),
            None => {}
        }
    }
    survey.needs.extend(tied);
}

impl Switch {
    /// The option's words, less the project's name in front.
    fn words(&self, project: &str) -> Vec<String> {
        let all = words(&self.option);
        let project = words(project).concat();
        let is_name = |count: &usize| {
            let start = all[..*count].concat();
            [project.as_str(), project.trim_start_matches("lib")].contains(&start.as_str())
        };
        all[(1..all.len()).find(is_name).unwrap_or(0)..].to_vec()
    }

    fn says(&self, project: &str, list: &str) -> bool {
        self.words(project).iter().any(|word| is_in(list, word))
    }

    pub fn purpose(&self, project: &str) -> Purpose {
        let lists = [
            (INTERNAL, Purpose::Internal),
            (TESTS, Purpose::Tests),
            (EXTRAS, Purpose::Extras),
        ];
        let found = lists.into_iter().find(|(list, _)| self.says(project, list));
        found.map_or(Purpose::Feature, |(_, purpose)| purpose)
    }

    /// The value that leaves its part out: true for an option such as `WITHOUT_TESTS`.
    pub fn off(&self, project: &str) -> bool {
        self.says(project, NEGATIONS)
    }

    /// Whether it is about tests or extras that the project builds unless it is told not to.
    pub fn builds_more_than_needed(&self, project: &str) -> bool {
        matches!(self.purpose(project), Purpose::Tests | Purpose::Extras)
            && self.default != Some(self.off(project))
            && self.form != Form::PythonExtra
    }

    pub fn makes_warnings_errors(&self, project: &str) -> bool {
        self.says(project, "werror")
    }

    /// The name of its variant, if it can have one.
    pub fn variant(&self, project: &str) -> Option<String> {
        let name = if matches!(self.form, Form::Enable | Form::With) {
            self.option.clone()
        } else {
            let mut words = self.words(project);
            words.retain(|word| !is_in(VERBS, word));
            if words.len() == 2 && is_in("lib libs library libraries", &words[1]) {
                words.pop();
            }
            words.join("_")
        };
        let is_usable = name.starts_with(|c: char| c.is_ascii_alphabetic());
        (is_usable && !is_in(RESERVED, &name)).then_some(name)
    }

    /// Python for the argument that turns its part off. Tests still run when Spack is asked to.
    pub fn leaving_out(&self, project: &str, package: &str) -> String {
        let (option, off) = (&self.option, self.off(project));
        let follows_spack = self.purpose(project) == Purpose::Tests;
        let value = match (follows_spack, off) {
            (true, false) => format!("{package}.run_tests"),
            (true, true) => format!("not {package}.run_tests"),
            (false, false) => "False".into(),
            (false, true) => "True".into(),
        };
        // The arguments that give it the values false and true.
        let arguments = match self.form {
            Form::CmakeOption => return format!("self.define(\"{option}\", {value})"),
            Form::MesonBoolean if follows_spack => return format!("f\"-D{option}={{{value}}}\""),
            Form::MesonBoolean => ["false", "true"].map(|it| format!("-D{option}={it}")),
            Form::MesonFeature => ["disabled", "enabled"].map(|it| format!("-D{option}={it}")),
            Form::With => ["without", "with"].map(|it| format!("--{it}-{option}")),
            _ => ["disable", "enable"].map(|it| format!("--{it}-{option}")),
        };
        let [kept, left_out] = [!off, off].map(|value| quoted(&arguments[usize::from(value)]));
        if follows_spack {
            return format!("{kept} if {package}.run_tests else {left_out}");
        }
        left_out
    }

    /// Python for the argument that follows `variant`. A Python extra only brings dependencies.
    pub fn following(&self, variant: &str) -> Option<String> {
        let option = &self.option;
        Some(match self.form {
            Form::CmakeOption => format!("self.define_from_variant(\"{option}\", \"{variant}\")"),
            Form::MesonBoolean => format!("f\"-D{option}={{'+{variant}' in self.spec}}\""),
            Form::MesonFeature => {
                format!(
                    "f\"-D{option}={{'enabled' if '+{variant}' in self.spec else 'disabled'}}\""
                )
            }
            Form::Enable => format!("*self.enable_or_disable(\"{option}\")"),
            Form::With => format!("*self.with_or_without(\"{option}\")"),
            Form::PythonExtra => return None,
        })
    }
}
