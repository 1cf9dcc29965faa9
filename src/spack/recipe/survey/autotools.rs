//! Reads `configure.ac` and the Automake files. A script that was written by hand tells less.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::tree::{Tree, base_name, depth, join};
use super::{Bounds, Form, Gate, Need, Survey, Switch, capture, pkg_config_needs};
use crate::diagnosis::Missing;
use crate::text::built_in;

const MAX_DEPTH: usize = 4;

static COMMENT: LazyLock<Regex> = LazyLock::new(|| built_in(r"(?m)^\s*#.*|\bdnl\b.*"));
/// The shell's word that opens or closes a block.
static BLOCK: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?:^|;|\b(?:then|else|do) )\s*(if|case|for|while|fi|esac|done)\b"));
static MACRO: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?m)(^|[^\w\n])((?:AC|AM|AX|ACX|PKG|LT)_[A-Z0-9_]+)\b"));
static FLAG: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"--((?:enable|disable|with|without)-[\w-]+[^\s\],)]*)[\s\],\[]*([^\])]*)")
});
static SAYS_ON: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"(?i)default\W+(?:is )?(?:yes|on|enabled?)|(?:on|enabled) by default|[(\[]default")
});
static SAYS_OFF: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"(?i)default\W+(?:is )?(?:no|off|disabled?)|(?:off|disabled) by default")
});
static ASSIGNED: LazyLock<Regex> = LazyLock::new(|| built_in(r#"^\w+=["']?(\w+)["']?;?$"#));
static SET: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"^AS_VAR_SET\(\[?(\w+)\]?, *\[?(\w+)\]?\)$"));
static LIST: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"^(SUBDIRS|bin_PROGRAMS|include_HEADERS)\s*\+?=(.*)"));
static CONSTANT: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r#"(?m)^(?:m4_define\(\[?)?(\w+)(?:=["']?|\]?, *\[?)([0-9][0-9.]{0,30})["'\])]*\s*$"#)
});
static COMPARED: LazyLock<Regex> = LazyLock::new(|| built_in(r">= *(?:\$\{?)?([A-Za-z_]\w*)\}?"));
static PACKAGE_NAME: LazyLock<Regex> = LazyLock::new(|| built_in(r"(?m)^PACKAGE_NAME='([^']+)'"));
static PACKAGE_VERSION: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?m)^PACKAGE_VERSION='([^']+)'"));

/// The arguments of the macro whose name `text` follows, without their quotes.
fn arguments(text: &str) -> Vec<&str> {
    let Some(text) = text.strip_prefix('(') else {
        return Vec::new();
    };
    let (mut found, mut start, mut quotes, mut brackets) = (Vec::new(), 0, 0, 0);
    for (at, c) in text.char_indices() {
        match (c, quotes, brackets) {
            ('[', ..) => quotes += 1,
            (']', ..) => quotes -= 1,
            (',' | ')', 0, 0) => {
                found.push(text[start..at].trim().trim_matches(['[', ']']).trim());
                start = at + 1;
                if c == ')' {
                    break;
                }
            }
            ('(', 0, _) => brackets += 1,
            (')', 0, _) => brackets -= 1,
            _ => {}
        }
    }
    found
}

/// The text with the value of each variable or macro that is a version and is compared with.
fn with_versions_known(text: &str) -> String {
    let mut constants = BTreeMap::new();
    for found in CONSTANT.captures_iter(text) {
        let (_, [name, value]) = found.extract();
        constants.entry(name).or_insert(value);
    }
    let known = COMPARED.replace_all(text, |found: &Captures| {
        let value = constants.get(&found[1]);
        value.map_or(found[0].to_owned(), |value| format!(">= {value}"))
    });
    known.into_owned()
}

/// The text with each line indented that starts inside a macro's quotes or a block of the shell.
fn indented(text: &str) -> String {
    let (mut result, mut quotes, mut blocks) = (String::new(), 0_usize, 0_usize);
    for line in text.lines() {
        let margin = if quotes + blocks > 0 { " " } else { "" };
        result.extend([margin, line, "\n"]);
        let mut unquoted = String::new();
        for (at, c) in line.char_indices() {
            match c {
                '[' => quotes += 1,
                ']' => quotes = quotes.saturating_sub(1),
                _ if quotes > 0 => {}
                _ if c == '#' || line[at..].starts_with("dnl") => break,
                _ => unquoted.push(c),
            }
        }
        for word in BLOCK.captures_iter(&unquoted) {
            let closes = matches!(&word[1], "fi" | "esac" | "done");
            blocks = blocks.saturating_add_signed(if closes { -1 } else { 1 });
        }
    }
    result
}

pub fn read(tree: &Tree, survey: &mut Survey) {
    if !tree.has(&survey.path("configure")) {
        let tools = ["autoconf", "automake", "libtool", "m4"];
        survey
            .tools
            .extend(tools.map(|tool| (tool, Bounds::default())));
    }
    let text = ["configure.ac", "configure.in"].map(|file| tree.text(&survey.path(file)));
    let text = with_versions_known(&COMMENT.replace_all(&indented(&text.concat()), ""));
    for found in MACRO.captures_iter(&text) {
        // A macro under a condition is indented, by custom or by now.
        let gate = if found[1].is_empty() {
            Gate::Always
        } else {
            Gate::Maybe
        };
        let rest = &text[found.get(2).map_or(0, |name| name.end())..];
        read_macro(survey, &found[2], &arguments(rest), gate);
    }
    // The generated script has the values that `AC_INIT` computes.
    let script = tree.text(&survey.path("configure"));
    if let Some(version) = capture(&PACKAGE_VERSION, &script) {
        survey.version = Some(version.to_owned());
        survey.version_file = Some(survey.path("configure"));
        let name = capture(&PACKAGE_NAME, &script).map(str::to_owned);
        survey.name = survey.name.take().or(name);
    }
    // The macros may be in other files, or there may be none.
    if survey.languages.is_empty() {
        survey.languages.extend(tree.languages());
    }
    if !survey.languages.is_empty() {
        survey.languages.insert("c");
    }
    let dir = survey.dir.clone();
    read_automake(tree, survey, &dir);
}

fn read_macro(survey: &mut Survey, name: &str, arguments: &[&str], gate: Gate) {
    let literal = |index: usize| {
        let text = arguments
            .get(index)
            .filter(|it| !it.contains(['$', '(']) && !it.is_empty());
        text.map(|text| (*text).to_owned())
    };
    let stops = |from: usize| {
        let mut actions = arguments.iter().skip(from);
        actions.any(|it| it.starts_with("AC_MSG_ERROR") || it.starts_with("AC_MSG_FAILURE"))
    };
    let is_blank = |index: usize| arguments.get(index).is_none_or(|it| it.is_empty());
    let gate_if = |is_required: bool| {
        if is_required {
            gate.clone()
        } else {
            Gate::Maybe
        }
    };
    let (thing, gate) = match name {
        "AC_INIT" => {
            (survey.name, survey.version, survey.homepage) = (literal(0), literal(1), literal(4));
            return;
        }
        "AC_PROG_CC" | "AC_PROG_CXX" | "AC_PROG_FC" | "AC_PROG_F77" => {
            let language = match name {
                "AC_PROG_CC" => "c",
                "AC_PROG_CXX" => "cxx",
                _ => "fortran",
            };
            return survey.add_language(language, &gate);
        }
        "AC_PREREQ" | "LT_PREREQ" => {
            let tool = if name == "AC_PREREQ" {
                "autoconf"
            } else {
                "libtool"
            };
            if let Some((_, versions)) = survey.tools.iter_mut().find(|it| it.0 == tool) {
                *versions = Bounds::at_least(arguments.first().unwrap_or(&""));
            }
            return;
        }
        "AC_ARG_ENABLE" | "AC_ARG_WITH" => return read_option(survey, name, arguments),
        "PKG_CHECK_MODULES" => {
            let gate = gate_if(arguments.len() < 4 || stops(3));
            let modules = arguments.get(1).unwrap_or(&"");
            return survey.needs.extend(pkg_config_needs(modules, &gate));
        }
        "AC_CHECK_LIB" => (literal(0).map(Missing::Library), gate_if(stops(3))),
        "AC_SEARCH_LIBS" => {
            let first = literal(1).and_then(|it| Some(it.split_whitespace().next()?.to_owned()));
            (first.map(Missing::Library), gate_if(stops(3)))
        }
        "AC_CHECK_HEADER" | "AC_CHECK_HEADERS" if stops(2) => {
            let header = literal(0).filter(|it| !it.contains(char::is_whitespace));
            (header.map(Missing::Header), gate)
        }
        // With no action for its absence, the script tests for that later, or fails to link.
        "AX_MPI" | "ACX_MPI" | "AX_BLAS" | "ACX_BLAS" | "AX_LAPACK" | "ACX_LAPACK" => {
            let library = name.rsplit('_').next().map(str::to_lowercase);
            let is_required = stops(1) || is_blank(1) && !name.ends_with("MPI");
            (library.map(Missing::Library), gate_if(is_required))
        }
        "AX_PROG_CC_MPI" | "AX_PROG_CXX_MPI" | "AX_PROG_FC_MPI" | "AX_PROG_F77_MPI" => {
            let compiler = name.replacen("AX", "AC", 1);
            read_macro(survey, compiler.trim_end_matches("_MPI"), &[], gate.clone());
            (Some(Missing::Library("mpi".into())), gate_if(is_blank(0)))
        }
        _ => return,
    };
    survey
        .needs
        .extend(thing.map(|thing| Need::new(thing, gate)));
}

/// Reads an on/off option. Its help tells whether it takes a value, and that or its last action its
/// default.
fn read_option(survey: &mut Survey, name: &str, arguments: &[&str]) {
    let [_, help, ..] = arguments else { return };
    let Some(found) = FLAG.captures(help) else {
        return;
    };
    let Some((verb, option)) = found[1].split_once('-') else {
        return;
    };
    let said = match verb {
        _ if help.contains("auto") || help.contains("check") => None,
        "disable" | "without" => Some(true),
        _ if SAYS_OFF.is_match(help) => Some(false),
        _ => Some(SAYS_ON.is_match(help)),
    };
    let assigned = |action: &str| match capture(&ASSIGNED, action) {
        Some("yes" | "true" | "1") => Some(true),
        Some("no" | "false" | "0") => Some(false),
        _ => None,
    };
    let action = arguments.get(3).map(|it| SET.replace(it, "$1=$2"));
    let action = action.as_deref().filter(|it| !it.is_empty());
    let own = ["enable", "with"].map(|verb| format!("{verb}_{}=", option.replace('-', "_")));
    let default = match action {
        None => said,
        Some(action) if own.iter().any(|it| action.starts_with(it)) => assigned(action),
        // Another variable may stand for the opposite, as `no_threads` does.
        Some(action) => said.filter(|said| assigned(action) == Some(*said)),
    };
    let form = if name == "AC_ARG_WITH" {
        Form::With
    } else {
        Form::Enable
    };
    survey.add_switch(Switch {
        option: option.to_owned(),
        // The help of `--disable-x` describes the absence of x.
        description: match verb {
            "disable" | "without" => String::new(),
            _ => found[2].split('(').next().unwrap_or_default().to_owned(),
        },
        // What is on by default is often on only if it is found, and asking for it would insist.
        default: default.filter(|on| !on || form == Form::Enable),
        form,
    });
    if form == Form::With && survey.switch(option).is_some() {
        let gate = Gate::Option(option.to_owned(), true);
        survey
            .needs
            .push(Need::new(Missing::CmakePackage(option.to_owned()), gate));
    }
}

fn read_automake(tree: &Tree, survey: &mut Survey, dir: &str) {
    let text = tree.text(&join(dir, "Makefile.am")).replace("\\\n", " ");
    let mut conditions = 0;
    for line in text.lines() {
        conditions += i32::from(line.starts_with("if ")) - i32::from(line.starts_with("endif"));
        let Some(list) = capture(&LIST, line).filter(|_| conditions == 0) else {
            continue;
        };
        let items = line.split(['=', '#']).nth(1).unwrap_or_default();
        for item in items
            .split_whitespace()
            .filter(|it| !it.contains(['$', '@']))
        {
            let inner = join(dir, item);
            match list {
                "bin_PROGRAMS" => survey.installs.push(format!("bin/{}", base_name(item))),
                "include_HEADERS" => survey.installs.push(format!("include/{}", base_name(item))),
                _ if inner.len() > dir.len() && depth(&inner) < MAX_DEPTH => {
                    read_automake(tree, survey, &inner);
                }
                _ => {}
            }
        }
    }
}
