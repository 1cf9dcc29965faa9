//! Reads a CMake project, following its subdirectories and includes, without running it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::tree::{Tree, base_name, join};
use super::{Bounds, Branches, Form, Gate, Need, Survey, Switch, pkg_config_needs};
use crate::diagnosis::Missing;
use crate::text::built_in;

const MAX_FILES: usize = 500;
const MAX_VALUE_BYTES: usize = 4096;
const ELSEWHERE: &str = "WIN32 MSVC MINGW CYGWIN APPLE IOS ANDROID EMSCRIPTEN CMAKE_CROSSCOMPILING";

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r#"(?s)#\[=*\[.*?\]=*\]|#[^\n]*|\[=*\[.*?\]=*\]|"(?:\\.|[^"\\])*"|[()]|(?:\\.|[^\s()"\#\\])+"#,
    )
});
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| built_in(r"\$\{(\w+)\}"));

/// Each command's name in lower case, and its arguments.
fn commands(text: &str) -> Vec<(String, Vec<&str>)> {
    let (mut commands, mut depth, mut word) = (Vec::<(String, Vec<&str>)>::new(), 0_usize, "");
    for token in TOKEN.find_iter(text).map(|found| found.as_str()) {
        match (token, depth) {
            _ if token.starts_with('#') => continue,
            ("(", 0) => commands.push((word.to_lowercase(), Vec::new())),
            (_, 0) => word = token,
            (")", 1) => {}
            _ => {
                if let Some((_, arguments)) = commands.last_mut() {
                    arguments.push(token.trim_matches('"'));
                }
            }
        }
        depth = (depth + usize::from(token == "(")).saturating_sub(usize::from(token == ")"));
    }
    commands
}

pub fn read(tree: &Tree, survey: &mut Survey) {
    let dir = survey.dir.clone();
    let mut reader = Reader {
        tree,
        survey,
        variables: BTreeMap::new(),
        seen: BTreeSet::new(),
        programs: BTreeSet::new(),
        renames_files: false,
        named: BTreeSet::new(),
        sought: BTreeMap::new(),
    };
    reader.file(&join(&dir, "CMakeLists.txt"), &dir, &Gate::Always);
    if reader.renames_files {
        survey.installs.clear();
    }
    // Many of CMake's own modules probe with C, whatever the project is written in.
    if !survey.languages.is_empty() {
        let is_sure = survey.languages != survey.optional_languages;
        survey.add_language("c", if is_sure { &Gate::Always } else { &Gate::Maybe });
    }
}

struct Reader<'a> {
    tree: &'a Tree,
    survey: &'a mut Survey,
    /// The variables that are set unconditionally.
    variables: BTreeMap<String, String>,
    seen: BTreeSet<String>,
    programs: BTreeSet<String>,
    renames_files: bool,
    /// The [`stem`] of whatever has been looked for, set or defined so far.
    named: BTreeSet<String>,
    /// By their stems, the needs that are looked for without `REQUIRED`, and when they are.
    sought: BTreeMap<String, (Range<usize>, Gate)>,
}

/// The package that a name such as `BLAS::BLAS` or `BLAS_FOUND` is about.
fn stem(name: &str) -> String {
    let name = name.trim_start_matches("${").trim_end_matches('}');
    let first = name.split([':', '_']).next();
    first.unwrap_or(name).to_lowercase()
}

/// Whether a word is a target or a variable that looking for a package would define.
fn is_result(word: &str) -> bool {
    let endings = "_FOUND _LIBRARY _LIBRARIES _INCLUDE_DIR _INCLUDE_DIRS";
    let word = word.trim_end_matches('}');
    word.contains("::") || endings.split(' ').any(|it| word.ends_with(it))
}

impl Reader<'_> {
    fn file(&mut self, file: &str, dir: &str, outer: &Gate) {
        if self.seen.len() >= MAX_FILES || !self.seen.insert(file.to_owned()) {
            return;
        }
        let (mut branches, mut outer) = (Branches::default(), outer.clone());
        let mut definitions = 0;
        // Just inside `if(NOT X_FOUND)`: the needs that X stands for, and when that is asked.
        let mut absent = None;
        for (name, arguments) in commands(&self.tree.text(file)) {
            let arguments: Vec<_> = arguments.iter().map(|it| self.expanded(it)).collect();
            let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
            match (name.as_str(), &arguments[..]) {
                ("if", _) => absent = self.absent(&arguments, &branches.within(&outer)),
                ("elseif" | "else" | "endif", _) => absent = None,
                ("message", ["FATAL_ERROR" | "SEND_ERROR", ..]) => {
                    if let Some((needs, gate)) = absent.take() {
                        let needs: &mut [Need] = &mut self.survey.needs[needs];
                        for need in needs {
                            need.gate = Gate::clone(&gate);
                        }
                    }
                }
                _ => {}
            }
            match name.as_str() {
                "if" => branches.open(self.condition(&arguments)),
                "elseif" => branches.next(&self.condition(&arguments)),
                "else" => branches.next(&Gate::Always),
                "foreach" | "while" => branches.open(Gate::Maybe),
                "endif" | "endforeach" | "endwhile" => branches.close(),
                "function" | "macro" => {
                    definitions += 1;
                    branches.open(Gate::Maybe);
                }
                "endfunction" | "endmacro" => {
                    definitions -= 1;
                    branches.close();
                }
                "return" if definitions > 0 => {}
                "return" => outer = outer.and(&branches.within(&Gate::Always).negated()),
                _ => match branches.within(&outer) {
                    Gate::Never => {}
                    gate => {
                        let first = self.survey.needs.len();
                        self.command(&name, &arguments, dir, gate.clone());
                        self.remember(&name, &arguments, first, gate);
                        self.survey.credit(file);
                    }
                },
            }
        }
    }

    /// Notes what a command was about. Its needs, if it has any, start at `first`.
    fn remember(&mut self, name: &str, arguments: &[&str], first: usize, gate: Gate) {
        let Some(subject) = arguments.first().map(|it| stem(it)) else {
            return;
        };
        let looks = ["find_package", "pkg_check_modules"].contains(&name);
        if looks && !arguments.contains(&"REQUIRED") {
            let needs = first..self.survey.needs.len();
            self.sought.insert(subject.clone(), (needs, gate));
        }
        let defines = ["set", "list", "add_library"].contains(&name)
            || ["find_", "pkg_", "fetchcontent_"]
                .iter()
                .any(|it| name.starts_with(it));
        if defines && self.survey.switch(arguments[0]).is_none() {
            self.named.insert(subject);
        }
    }

    /// The needs whose absence a condition tests for, and when the build gets to that test.
    fn absent(&self, words: &[&str], outer: &Gate) -> Option<(Range<usize>, Gate)> {
        let is_test = |it: &[&str]| it[0] == "NOT" && is_result(it[1]);
        let at = words.windows(2).position(is_test)?;
        let (needs, gate) = self.sought.get(&stem(words[at + 1]))?;
        let others = [&words[..at], &["UNIX"], &words[at + 2..]].concat();
        let gate = gate.and(outer).and(&self.condition(&others));
        (gate != Gate::Maybe && gate != Gate::Never).then(|| (needs.clone(), gate))
    }

    fn expanded(&self, argument: &str) -> String {
        let text = VARIABLE.replace_all(argument, |found: &Captures| {
            self.variables
                .get(&found[1])
                .map_or(&found[0], String::as_str)
                .to_owned()
        });
        let is_bounded = text.len() <= MAX_VALUE_BYTES;
        if is_bounded { &text } else { argument }.to_owned()
    }

    fn condition(&self, words: &[&str]) -> Gate {
        if words.contains(&"OR") || words.contains(&"(") {
            return Gate::Maybe;
        }
        let terms = words.split(|word| *word == "AND").map(|term| match term {
            // "Unless a project around this one has found it already", and there is none.
            ["NOT", word] | ["NOT", "TARGET" | "DEFINED", word]
                if is_result(word)
                    && !self.named.contains(&stem(word))
                    && self.survey.switch(word).is_none() =>
            {
                Gate::Always
            }
            ["NOT", rest @ ..] => self.term(rest).negated(),
            _ => self.term(term),
        });
        terms.fold(Gate::Always, |all, term| all.and(&term))
    }

    fn term(&self, words: &[&str]) -> Gate {
        match words {
            [option, "STREQUAL" | "MATCHES" | "EQUAL", value] if truth(value).is_some() => {
                match self.term(&[option]) {
                    Gate::Option(name, _) => Gate::Option(name, truth(value) == Some(true)),
                    _ => Gate::Maybe,
                }
            }
            [left, "STREQUAL", right] => {
                let is_top =
                    |it: &str| it.contains("CMAKE_SOURCE_DIR") || it.contains("CMAKE_PROJECT_NAME");
                if is_top(left) || is_top(right) {
                    Gate::Always
                } else {
                    Gate::Maybe
                }
            }
            [word] => match word.trim_start_matches("${").trim_end_matches('}') {
                "UNIX" | "LINUX" | "PROJECT_IS_TOP_LEVEL" => Gate::Always,
                name if ELSEWHERE.split(' ').any(|it| it == name) => Gate::Never,
                name if self.survey.switch(name).is_some() => Gate::Option(name.into(), true),
                _ => Gate::Maybe,
            },
            _ => Gate::Maybe,
        }
    }

    fn command(&mut self, name: &str, arguments: &[&str], dir: &str, gate: Gate) {
        let default = |value: &str| truth(value).filter(|_| gate == Gate::Always);
        let required = |gate: Gate| {
            if arguments.contains(&"REQUIRED") {
                gate
            } else {
                gate.and(&Gate::Maybe)
            }
        };
        self.renames_files |= arguments.iter().any(|it| it.contains("OUTPUT_NAME"));
        match (name, arguments) {
            ("cmake_minimum_required", [_, version, ..]) => self.floor(version, &gate),
            ("project", [project, rest @ ..]) => self.project(project, rest, &gate),
            ("enable_language", _) => {
                let is_optional = arguments.contains(&"OPTIONAL");
                let gate = if is_optional { Gate::Maybe } else { gate };
                languages(arguments).for_each(|it| self.survey.add_language(it, &gate));
            }
            ("option", [option, description, rest @ ..]) => {
                self.option(option, description, default(rest.first().unwrap_or(&"OFF")));
            }
            ("cmake_dependent_option", [option, description, ..]) => {
                self.option(option, description, None);
            }
            ("set", [option, value, "CACHE", "BOOL", description]) => {
                self.option(option, description, default(value));
            }
            ("set", [variable, value]) if gate == Gate::Always => {
                self.variables.insert((*variable).into(), (*value).into());
            }
            ("set", [variable, ..]) => drop(self.variables.remove(*variable)),
            ("include", ["CTest", ..]) => {
                self.option("BUILD_TESTING", "Build the tests", Some(true));
            }
            ("include", [module, ..]) => {
                let file = format!("{}.cmake", base_name(module).trim_end_matches(".cmake"));
                if let Some(file) = self.tree.files().find(|it| base_name(it) == file) {
                    self.file(file, dir, &gate);
                }
            }
            ("add_subdirectory", [inner, ..]) => {
                let inner = join(dir, inner.trim_start_matches("${CMAKE_CURRENT_SOURCE_DIR}"));
                self.file(&join(&inner, "CMakeLists.txt"), &inner, &gate);
            }
            ("find_package", [package, rest @ ..]) if !package.contains('$') => {
                self.survey.needs.push(Need {
                    versions: wanted_versions(rest),
                    ..Need::new(Missing::CmakePackage((*package).into()), required(gate))
                });
            }
            ("pkg_check_modules" | "pkg_search_module", [_, rest @ ..]) => {
                let modules = rest.iter().filter(|word| word.contains(char::is_lowercase));
                let modules: Vec<_> = modules.copied().collect();
                let is_a_choice = name == "pkg_search_module" && modules.len() > 1;
                let gate = if is_a_choice { Gate::Maybe } else { gate };
                let needs = pkg_config_needs(&modules.join(" "), &required(gate));
                self.survey.needs.extend(needs);
            }
            ("fetchcontent_declare" | "externalproject_add" | "cpmaddpackage", _)
            | ("file", ["DOWNLOAD", ..]) => self.survey.downloads.push(gate),
            ("add_executable", [program, ..]) => drop(self.programs.insert((*program).into())),
            ("install", _) if gate == Gate::Always => self.install(arguments),
            _ => {}
        }
    }

    /// The first floor counts, and then any higher one that every build reaches.
    fn floor(&mut self, version: &str, gate: &Gate) {
        let floor = Bounds::at_least(version);
        match self.survey.tools.first_mut() {
            None => self.survey.tools.push(("cmake", floor)),
            Some((_, known)) if *gate == Gate::Always && floor.is_within(known) => *known = floor,
            Some(_) => {}
        }
    }

    fn project(&mut self, name: &str, rest: &[&str], gate: &Gate) {
        let named: Vec<_> = languages(rest).collect();
        let has_default = named.is_empty() && !rest.contains(&"NONE");
        if self.survey.name.is_none() || *gate == Gate::Always {
            let default = ["c", "cxx"].into_iter().filter(|_| has_default);
            for language in named.into_iter().chain(default) {
                self.survey.add_language(language, &Gate::Always);
            }
        }
        self.variables.insert("PROJECT_NAME".into(), name.into());
        if self.survey.name.is_none() {
            let value = |key| {
                after(rest, key)
                    .filter(|it| !it.contains('$'))
                    .map(str::to_owned)
            };
            self.survey.name = Some(name.into());
            self.survey.version = value("VERSION");
            self.survey.description = value("DESCRIPTION");
            self.survey.homepage = value("HOMEPAGE_URL");
        }
    }

    fn option(&mut self, option: &str, description: &str, default: Option<bool>) {
        self.survey.add_switch(Switch {
            option: option.into(),
            description: description.into(),
            default,
            form: Form::CmakeOption,
        });
    }

    fn install(&mut self, arguments: &[&str]) {
        let [kind, rest @ ..] = arguments else { return };
        let items = rest
            .iter()
            .take_while(|word| word.contains(char::is_lowercase));
        let items = items.filter(|item| !item.contains('$'));
        let destinations = rest.windows(2).filter(|pair| pair[0] == "DESTINATION");
        let destinations: Vec<_> = destinations.map(|pair| pair[1]).collect();
        if rest
            .iter()
            .any(|word| ["OPTIONAL", "RENAME", "CONFIGURATIONS", "EXCLUDE_FROM_ALL"].contains(word))
        {
            return;
        }
        match (*kind, &destinations[..]) {
            ("TARGETS", [] | ["bin" | "${CMAKE_INSTALL_BINDIR}"]) => {
                let programs = items.filter(|item| self.programs.contains(**item));
                self.survey
                    .installs
                    .extend(programs.map(|it| format!("bin/{it}")));
            }
            ("FILES", ["include" | "${CMAKE_INSTALL_INCLUDEDIR}"]) => {
                let headers = items.map(|it| format!("include/{}", base_name(it)));
                self.survey.installs.extend(headers);
            }
            _ => {}
        }
    }
}

/// The versions that follow a name in `find_package`: `1.2`, `1.2 EXACT`, `1...3` or `1...<4`.
fn wanted_versions(words: &[&str]) -> Bounds {
    let version = words.first().unwrap_or(&"");
    match version.split_once("...") {
        Some((from, to)) if to.starts_with('<') => Bounds::parse(&format!(">={from},{to}")),
        Some((from, to)) => Bounds::parse(&format!(">={from},<={to}")),
        None if words.contains(&"EXACT") => Bounds::parse(&format!("=={version}.*")),
        None => Bounds::at_least(version),
    }
}

fn after<'a>(words: &[&'a str], key: &str) -> Option<&'a str> {
    words
        .windows(2)
        .find(|pair| pair[0] == key)
        .map(|pair| pair[1])
}

fn languages(words: &[&str]) -> impl Iterator<Item = &'static str> {
    words.iter().filter_map(|word| match *word {
        "C" => Some("c"),
        "CXX" => Some("cxx"),
        "Fortran" => Some("fortran"),
        _ => None,
    })
}

fn truth(value: &str) -> Option<bool> {
    match value.to_uppercase().as_str() {
        "ON" | "TRUE" | "YES" | "Y" | "1" | "${PROJECT_IS_TOP_LEVEL}" => Some(true),
        "OFF" | "FALSE" | "NO" | "N" | "0" => Some(false),
        _ => None,
    }
}
