//! Reads a Meson project and its options, without running it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::tree::{Tree, depth, join};
use super::{Bounds, Branches, Form, Gate, Need, Survey, Switch, capture};
use crate::diagnosis::Missing;
use crate::text::built_in;

const MAX_DEPTH: usize = 8;
const MAX_CALLS: usize = 100;

static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?s)'''.*?'''|'(?:\\.|[^'\\\n])*'|#[^\n]*|\\\n|[(\[{}\])\n]"));
static CALL: LazyLock<Regex> = LazyLock::new(|| built_in(r"\b(\w+) *\( *'([^']*)'"));
static KEYWORD: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(\w+) *: *('[^']*'|\[[^\]]*\]|\w+(?:\([^)]*\))?)"));
static OPTION: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"^get_option\( *'([^']+)' *\)(?:\.(?:enabled|allowed)\(\))?$"));
static STRING: LazyLock<Regex> = LazyLock::new(|| built_in(r"'([^']*)'"));
static CONSTANT: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"^\s*(\w+) *= *'([<>= ]*[0-9.]{1,30})'\s*$"));
static ASSIGNED: LazyLock<Regex> = LazyLock::new(|| built_in(r"^\s*(\w+) *=[^=]"));
static NOT_FOUND: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"^\s*if +not +(\w+)\.found\(\)\s*$"));
/// `version: floor`, `version: '>=' + floor` or `version: '>=@0@'.format(floor)`.
static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"\bversion *: *(?:'([<>= ]*(?:@0@)?)'(?: *\+ *|\.format\())?([A-Za-z_]\w*)")
});

/// The variables that hold a version, or a comparison with one.
type Constants = BTreeMap<String, String>;

/// The text with one statement to a line, and no comment.
fn statements(text: &str) -> String {
    let mut depth = 0_usize;
    let joined = TOKEN.replace_all(text, |found: &Captures| {
        match &found[0] {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            "\n" if depth == 0 => return "\n".to_owned(),
            token if token.starts_with(['#', '\\']) => return String::new(),
            _ => {}
        }
        found[0].replace('\n', " ")
    });
    joined.into_owned()
}

/// A call whose first argument is a string.
struct Call<'a> {
    name: &'a str,
    first: &'a str,
    /// What follows, with nothing in the brackets of the calls among it but an option's name.
    arguments: String,
}

/// Every such call in a statement, also those inside another.
fn calls(statement: &str) -> impl Iterator<Item = Call<'_>> {
    let found = CALL.captures_iter(statement).take(MAX_CALLS);
    found.filter_map(|found| {
        let rest = &statement[found.get(0)?.end()..];
        let (mut arguments, mut depth, mut from) = (String::new(), 0_usize, 0);
        for token in TOKEN.find_iter(rest) {
            let piece = &rest[from..token.end()];
            from = token.end();
            if depth == 0 || arguments.ends_with("get_option(") {
                arguments += piece;
            } else if depth == 1 && token.as_str() == ")" {
                arguments.push(')');
            }
            match token.as_str() {
                "(" => depth += 1,
                ")" if depth == 0 => break,
                ")" => depth -= 1,
                _ => {}
            }
        }
        let (name, first) = (found.get(1)?.as_str(), found.get(2)?.as_str());
        Some(Call {
            name,
            first,
            arguments,
        })
    })
}

fn keyword<'a>(arguments: &'a str, name: &str) -> Option<&'a str> {
    let found = KEYWORD.captures_iter(arguments).find(|it| &it[1] == name)?;
    Some(found.get(2)?.as_str())
}

/// A keyword's value, if that is one string.
fn string(arguments: &str, name: &str) -> Option<String> {
    let value = keyword(arguments, name).filter(|it| it.starts_with(['\'', '[']))?;
    let strings: Vec<_> = STRING.captures_iter(value).collect();
    (strings.len() == 1).then(|| strings[0][1].to_owned())
}

pub fn read(tree: &Tree, survey: &mut Survey) {
    let options = ["meson.options", "meson_options.txt"].map(|it| tree.text(&survey.path(it)));
    let options = statements(&options.join("\n"));
    for call in options.lines().filter_map(|line| calls(line).next()) {
        let value = keyword(&call.arguments, "value").map(|it| it.trim_matches('\''));
        let (form, default) = match (string(&call.arguments, "type").as_deref(), value) {
            (Some("boolean"), _) => (Form::MesonBoolean, Some(value != Some("false"))),
            (Some("feature"), Some("enabled")) => (Form::MesonFeature, Some(true)),
            (Some("feature"), Some("disabled")) => (Form::MesonFeature, Some(false)),
            (Some("feature"), _) => (Form::MesonFeature, None),
            _ => continue,
        };
        survey.add_switch(Switch {
            option: call.first.to_owned(),
            description: string(&call.arguments, "description").unwrap_or_default(),
            default,
            form,
        });
    }
    let dir = survey.dir.clone();
    read_dir(tree, survey, &dir, &Gate::Always, &mut Constants::new());
}

fn condition(survey: &Survey, code: &str) -> Gate {
    if let Some(rest) = code.trim().strip_prefix("not ") {
        return condition(survey, rest.trim_start_matches("not ")).negated();
    }
    match capture(&OPTION, code.trim()) {
        Some(option) if survey.switch(option).is_some() => Gate::Option(option.into(), true),
        _ if code.trim() == "true" => Gate::Always,
        _ => Gate::Maybe,
    }
}

/// The statement with what its `version` stands for, where that is put together from constants.
fn with_version_known(statement: &str, constants: &Constants) -> String {
    let known = VERSION.replace_all(statement, |found: &Captures| {
        let around = found.get(1).map_or("", |it| it.as_str());
        match constants.get(&found[2]) {
            Some(value) => format!("version: '{}{value}'", around.trim_end_matches("@0@")),
            None => found[0].to_owned(),
        }
    });
    known.into_owned()
}

fn read_dir(tree: &Tree, survey: &mut Survey, dir: &str, outer: &Gate, constants: &mut Constants) {
    let (mut branches, mut outer) = (Branches::default(), outer.clone());
    let file = join(dir, "meson.build");
    let mut fallbacks = Fallbacks::default();
    for line in statements(&tree.text(&file)).lines() {
        if let Some(found) = CONSTANT.captures(line) {
            // One that is set twice keeps the first value, which is its default.
            let value = constants.entry(found[1].to_owned());
            value.or_insert_with(|| found[2].to_owned());
        }
        let line = &with_version_known(line, constants);
        let (word, rest) = line
            .trim()
            .split_once([' ', '('])
            .unwrap_or((line.trim(), ""));
        let (first_need, around) = (survey.needs.len(), branches.within(&outer));
        match word {
            "if" => branches.open(condition(survey, rest)),
            "elif" => branches.next(&condition(survey, rest)),
            "else" => branches.next(&Gate::Always),
            "foreach" => branches.open(Gate::Maybe),
            "endif" | "endforeach" => branches.close(),
            "subdir_done" => outer = outer.and(&branches.within(&Gate::Always).negated()),
            _ => {
                let mut gate = branches.within(&outer);
                if STRING.replace_all(line, "").contains('?') {
                    gate = gate.and(&Gate::Maybe);
                }
                for call in calls(line) {
                    let inner = join(dir, call.first);
                    if call.name != "subdir" {
                        read_call(survey, &call, &gate);
                        survey.credit(&file);
                    } else if inner.len() > dir.len() && depth(&inner) < MAX_DEPTH {
                        read_dir(tree, survey, &inner, &gate, constants);
                    }
                }
            }
        }
        fallbacks.follow(survey, (word, line), first_need, &around);
    }
}

/// Finds the dependencies that are not `required`, but whose absence ends the build all the same.
#[derive(Default)]
struct Fallbacks {
    /// The need that each variable was first given, and when it is looked for.
    sought: BTreeMap<String, (usize, Gate)>,
    /// Just inside `if not x.found()`: the variable, and when that is asked.
    absent: Option<(String, Gate)>,
}

impl Fallbacks {
    /// Takes in a statement and its first word. Its needs start at `first`.
    fn follow(&mut self, survey: &mut Survey, statement: (&str, &str), first: usize, gate: &Gate) {
        let (word, line) = statement;
        if ["if", "elif", "else", "endif"].contains(&word) {
            self.absent = capture(&NOT_FOUND, line).map(|it| (it.to_owned(), gate.clone()));
            return;
        }
        let assigned = capture(&ASSIGNED, line).filter(|_| survey.needs.len() > first);
        if let Some((variable, asked)) = &self.absent
            && (word == "error" || assigned == Some(variable) && !line.contains("required"))
            && let Some((need, sought)) = self.sought.get(variable)
            && sought.and(asked) != Gate::Maybe
        {
            survey.needs[*need].gate = sought.and(asked);
        } else if let Some(variable) = assigned {
            (self.sought.entry(variable.to_owned())).or_insert((first, gate.clone()));
        }
    }
}

fn read_call(survey: &mut Survey, call: &Call, gate: &Gate) {
    let (first, arguments) = (call.first.to_owned(), call.arguments.as_str());
    let required = condition(survey, keyword(arguments, "required").unwrap_or("true"));
    let thing = match call.name {
        name @ ("project" | "add_languages") => {
            let rest = arguments.split(':').next().unwrap_or_default();
            let positional = format!("'{first}'{rest}");
            for (word, language) in [("'c'", "c"), ("'cpp'", "cxx"), ("'fortran'", "fortran")] {
                if positional.contains(word) {
                    survey.add_language(language, &gate.and(&required));
                }
            }
            if name == "project" {
                survey.name = Some(first);
                survey.version = string(arguments, "version");
                survey.licence = string(arguments, "license");
                let meson = string(arguments, "meson_version");
                survey
                    .tools
                    .extend(meson.map(|it| ("meson", Bounds::parse(&it))));
            }
            return;
        }
        "executable" => {
            let is_installed = keyword(arguments, "install") == Some("true")
                && keyword(arguments, "install_dir").is_none()
                && arguments.trim_start().starts_with(',');
            let is_certain = is_installed && *gate == Gate::Always;
            survey
                .installs
                .extend(is_certain.then(|| format!("bin/{first}")));
            return;
        }
        "dependency" if !first.is_empty() => Missing::PkgConfig(first),
        "find_library" => Missing::Library(first),
        "find_program" if !first.contains(['.', '/']) => Missing::Tool(first),
        _ => return,
    };
    let comparisons = keyword(arguments, "version").unwrap_or_default();
    survey.needs.push(Need {
        versions: Bounds::parse(&comparisons.replace(['[', ']', '\''], "")),
        ..Need::new(thing, gate.and(&required))
    });
}
