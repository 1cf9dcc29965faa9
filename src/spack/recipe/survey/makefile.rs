//! Reads plain Makefiles: how they install, and whether they insist on a compiler.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::tree::{Tree, base_name, depth, join};
use super::{Gate, Need, Survey, System};
use crate::diagnosis::Missing;
use crate::spack::recipe::layout::{bracketed, quoted};
use crate::text::built_in;

const MAX_FILES: usize = 200;
const MAX_VALUE_BYTES: usize = 4096;
/// What Makefiles call the prefix. `DESTDIR` is not among them: it goes in front of one.
const PREFIXES: [&str; 6] = [
    "PREFIX",
    "prefix",
    "INSTALL_PREFIX",
    "INSTALL_DIR",
    "INSTALLDIR",
    "INSTALL_TOP",
];
/// A compiler's name as a pattern, and Spack's name for its wrapper.
const COMPILERS: [(&str, &str); 3] = [
    ("gcc", "spack_cc"),
    (r"g\+\+", "spack_cxx"),
    ("gfortran", "spack_fc"),
];
/// What stands before a compiler's name: an assignment that the environment cannot override, or a
/// command.
const BEFORE_COMPILER: &str = r"^(\s*\w+\s*:?=\s*|\t@?)";

static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"^ *(?:export |override )?(\w+)\s*([:?+]*)=\s*([^#]*)"));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| built_in(r"\$[({](\w+)[)}]"));
static LIBRARY: LazyLock<Regex> = LazyLock::new(|| built_in(r"(?:^|\s)-l([\w+-]+)"));
static PLAIN_PATH: LazyLock<Regex> = LazyLock::new(|| built_in(r"^\w[\w./+-]{0,50}$"));
static DESTINATION: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"^(?:/usr/local|/usr|~|\$[({]HOME[)}])?/(s?bin|lib|include|(?:share/)?man/man\d)(?:/(\w[\w.+-]*/?)?)?$",
    )
});

#[derive(Default)]
struct Makefile {
    variables: BTreeMap<String, String>,
    rules: Vec<Rule>,
}

#[derive(Default)]
struct Rule {
    targets: String,
    prerequisites: String,
    commands: Vec<String>,
    is_conditional: bool,
}

impl Makefile {
    fn parse(text: &str) -> Self {
        let (mut makefile, mut conditions) = (Self::default(), 0);
        for line in text.replace("\\\n", " ").lines() {
            let word = line.split_whitespace().next().unwrap_or("#");
            if let (true, Some(rule)) = (line.starts_with('\t'), makefile.rules.last_mut()) {
                rule.commands
                    .push(line.trim().trim_start_matches(['@', '-']).to_owned());
            } else if let Some(found) = ASSIGNMENT.captures(line) {
                if conditions == 0 {
                    let value = makefile.variables.entry(found[1].to_owned()).or_default();
                    let kept = if &found[2] == "+" { value.as_str() } else { "" };
                    *value = format!("{kept} {}", &found[3]).trim().into();
                }
            } else if ["ifeq", "ifneq", "ifdef", "ifndef", "endif"].contains(&word) {
                conditions += if word == "endif" { -1 } else { 1 };
            } else if let (false, Some((targets, rest))) =
                (word.starts_with('#'), line.split_once(':'))
            {
                makefile.rules.push(Rule {
                    targets: targets.to_owned(),
                    prerequisites: rest.to_owned(),
                    is_conditional: conditions != 0,
                    commands: Vec::new(),
                });
            }
        }
        makefile
    }

    fn main(tree: &Tree, survey: &Survey) -> Self {
        let mut files = System::Makefile
            .files()
            .iter()
            .map(|file| survey.path(file));
        Self::parse(&tree.text(&files.find(|file| tree.has(file)).unwrap_or_default()))
    }

    fn expanded(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for _ in 0..6 {
            if text.len() > MAX_VALUE_BYTES {
                break;
            }
            let value = |found: &Captures| match (self.variables.get(&found[1]), &found[1]) {
                (Some(value), _) => value.clone(),
                (None, "INSTALL") => "install".into(),
                (None, "DESTDIR" | "EXE" | "EXEEXT") => String::new(),
                (None, _) => found[0].to_owned(),
            };
            text = VARIABLE.replace_all(&text, value).into_owned();
        }
        text
    }

    fn words(&self, text: &str) -> Vec<String> {
        self.expanded(text)
            .split_whitespace()
            .map(str::to_owned)
            .collect()
    }

    /// The rules that making `goal` runs, each with the target that it makes.
    fn reached_from(&self, goal: &str) -> Vec<(String, &Rule)> {
        let rules: Vec<_> = self
            .rules
            .iter()
            .map(|rule| (self.words(&rule.targets), rule))
            .collect();
        let (mut pending, mut seen, mut reached) =
            (vec![goal.to_owned()], BTreeSet::new(), Vec::new());
        while let Some(target) = pending.pop() {
            if seen.insert(target.clone()) {
                for (_, rule) in rules
                    .iter()
                    .filter(|(targets, _)| targets.contains(&target))
                {
                    pending.extend(self.words(&rule.prerequisites).into_iter().rev());
                    reached.push((target.clone(), *rule));
                }
            }
        }
        reached
    }

    fn default_rules(&self) -> Vec<(String, &Rule)> {
        let mut targets = self.rules.iter().flat_map(|rule| self.words(&rule.targets));
        let first = targets.find(|it| !it.starts_with('.') && !it.contains('%'));
        self.reached_from(&first.unwrap_or_default())
    }

    /// What the `install` rule copies into the system's directories, and where that is under a
    /// prefix.
    fn copies(&self) -> Vec<(String, String)> {
        let (mut copies, mut dirs) = (Vec::new(), BTreeSet::new());
        let rules = self.reached_from("install");
        let commands = rules.iter().flat_map(|(_, rule)| &rule.commands);
        let commands: Vec<_> = commands.map(|command| self.words(command)).collect();
        for words in &commands {
            if words.iter().any(|word| word == "mkdir" || word == "-d") {
                dirs.extend(words.iter().map(|word| word.trim_end_matches('/')));
            }
        }
        for words in &commands {
            let [program, arguments @ .., last] = &words[..] else {
                continue;
            };
            let is_copy = ["install", "cp"].contains(&base_name(program));
            let Some(found) = DESTINATION.captures(last).filter(|_| is_copy) else {
                continue;
            };
            let (mut arguments, mut sources) = (arguments.iter(), Vec::new());
            while let Some(word) = arguments.next() {
                if ["-m", "-o", "-g"].contains(&word.as_str()) {
                    arguments.next();
                } else if !word.starts_with('-') {
                    sources.push(word);
                }
            }
            let dir = found[1].replace("share/", "").replace("man/", "share/man/");
            let rest = found.get(2).map_or("", |it| it.as_str());
            let is_dir = rest.is_empty()
                || rest.ends_with('/')
                || sources.len() > 1
                || dirs.contains(last.as_str());
            for source in sources.into_iter().filter(|it| PLAIN_PATH.is_match(it)) {
                let name = if is_dir { base_name(source) } else { "" };
                copies.push((source.clone(), join(&join(&dir, rest), name)));
            }
        }
        copies
    }

    /// The programs and libraries that a plain `make` links, and where they belong.
    fn products(&self) -> Vec<(String, String)> {
        let mut products = Vec::new();
        for (target, rule) in self.default_rules() {
            let words = self.words(&rule.commands.join(" ").replace("$@", &target));
            let output = words
                .windows(2)
                .rfind(|pair| pair[0] == "-o")
                .map(|pair| &pair[1]);
            // Make links a program by itself when a rule lists only its objects.
            let is_implicit = words.is_empty()
                && self
                    .words(&rule.prerequisites)
                    .contains(&format!("{target}.o"));
            let extension = base_name(&target).split('.').nth(1);
            let (file, dir) = match (extension, output) {
                (Some("a" | "so"), _) => (&target, "lib"),
                (None | Some("x" | "exe"), Some(output))
                    if output.rsplit('.').next() != Some("o") =>
                {
                    (output, "bin")
                }
                (None, None) if is_implicit => (&target, "bin"),
                _ => continue,
            };
            if PLAIN_PATH.is_match(file) && !rule.is_conditional && !file.contains("test") {
                products.push((file.clone(), format!("{dir}/{}", base_name(file))));
            }
        }
        products
    }
}

fn makefiles(tree: &Tree) -> impl Iterator<Item = &str> {
    let is_makefile = |file: &&str| {
        let name = base_name(file).to_lowercase();
        let (stem, extension) = name.split_once('.').unwrap_or((&name, ""));
        extension == "mk" || ["makefile", "gnumakefile", "make"].contains(&stem)
    };
    tree.main_files().filter(is_makefile).take(MAX_FILES)
}

pub fn read(tree: &Tree, survey: &mut Survey) {
    survey.languages.extend(tree.languages());
    let makefile = Makefile::main(tree, survey);
    for (_, rule) in makefile.default_rules() {
        let commands = makefile.expanded(&rule.commands.join(" "));
        for found in LIBRARY.captures_iter(&commands) {
            let gate = if rule.is_conditional {
                Gate::Maybe
            } else {
                Gate::Always
            };
            let own = format!("lib{}.", &found[1]);
            if makefile
                .rules
                .iter()
                .all(|it| !makefile.expanded(&it.targets).contains(&own))
            {
                survey
                    .needs
                    .push(Need::new(Missing::Library(found[1].to_owned()), gate));
            }
        }
    }
    if prefix_variables(tree, survey).is_empty() {
        survey
            .installs
            .extend(files_to_copy(tree, survey).into_iter().map(|(_, to)| to));
    }
}

/// The variables that set the prefix, if there is an `install` target that could use them.
fn prefix_variables(tree: &Tree, survey: &Survey) -> Vec<&'static str> {
    let near = makefiles(tree).filter(|file| depth(file) <= depth(&survey.path("a/b")));
    let text = near
        .map(|file| tree.text(file))
        .collect::<Vec<_>>()
        .join("\n");
    let mut used = PREFIXES.to_vec();
    used.retain(|name| {
        VARIABLE
            .captures_iter(&text)
            .any(|found| &found[1] == *name)
    });
    // The later names also stand for commands and for directories below the prefix.
    let usual = used
        .iter()
        .filter(|name| name.eq_ignore_ascii_case("prefix"))
        .count();
    used.truncate(usual.max(1));
    used.retain(|_| !Makefile::parse(&text).reached_from("install").is_empty());
    used
}

fn files_to_copy(tree: &Tree, survey: &Survey) -> Vec<(String, String)> {
    let makefile = Makefile::main(tree, survey);
    let mut copies = makefile.copies();
    if copies.is_empty() {
        copies = makefile.products();
        if copies.iter().any(|(_, to)| to.starts_with("lib/")) {
            let headers = tree.main_files().filter_map(|file| {
                let name = base_name(file);
                let is_header = matches!(name.rsplit('.').next(), Some("h" | "hpp"));
                let mut places = [name.to_owned(), join("include", name)].into_iter();
                let place = places.find(|it| survey.path(it) == file && PLAIN_PATH.is_match(it));
                Some((place.filter(|_| is_header)?, format!("include/{name}")))
            });
            copies.extend(headers);
        }
    }
    copies
}

/// The recipe's member that installs, or `None` if the Makefile does not show what to install.
pub fn installation(tree: &Tree, survey: &Survey) -> Option<String> {
    let variables = prefix_variables(tree, survey);
    if !variables.is_empty() {
        let settings = variables
            .iter()
            .map(|name| format!("f\"{name}={{self.prefix}}\""));
        let mut targets: Vec<_> = settings.collect();
        // A program may have the prefix compiled in.
        let build = bracketed(8, "return [", &targets);
        targets.insert(0, quoted("install"));
        let install = bracketed(8, "return [", &targets);
        return Some(format!(
            "    @property\n    def build_targets(self):\n{build}\n    @property\n    def install_targets(self):\n{install}"
        ));
    }
    let (mut body, mut made) = (String::new(), BTreeSet::new());
    for (from, to) in files_to_copy(tree, survey) {
        let (dir, name) = to.rsplit_once('/')?;
        let mut target = match dir.split_once('/') {
            Some((top, inner)) if top != "share" => format!("prefix.{top}.join({})", quoted(inner)),
            _ => format!("prefix.{}", dir.replace('/', ".")),
        };
        if made.insert(target.clone()) {
            let _ = writeln!(body, "        mkdirp({target})");
        }
        if name != base_name(&from) {
            target = format!("{target}.join({})", quoted(name));
        }
        body += &bracketed(8, "install(", &[quoted(&survey.path(&from)), target]);
    }
    (!body.is_empty()).then(|| format!("    def install(self, spec, prefix):\n{body}"))
}

/// A hook that puts Spack's compilers in place of those that the Makefiles name, if they name any.
pub fn compiler_hook(tree: &Tree, has_language: impl Fn(&str) -> bool) -> Option<String> {
    let mut body = String::new();
    for ((compiler, wrapper), language) in COMPILERS.into_iter().zip(["c", "cxx", "fortran"]) {
        let named = format!(r"{BEFORE_COMPILER}{compiler}(\s|$)");
        let regex = built_in(&named);
        let names_it = |file: &&str| tree.text(file).lines().any(|line| regex.is_match(line));
        let files = makefiles(tree).filter(|file| PLAIN_PATH.is_match(file));
        let files: Vec<_> = files.filter(names_it).map(quoted).collect();
        if has_language(language) && !files.is_empty() {
            let replacement = [
                format!("r\"{named}\""),
                format!("rf\"\\1{{{wrapper}}}\\2\""),
            ];
            body += &bracketed(8, "filter_file(", &[&replacement[..], &files].concat());
        }
    }
    let head = "    @run_before(\"build\")\n    def use_spack_compilers(self):\n";
    (!body.is_empty()).then(|| format!("{head}{body}"))
}

/// Whether some rule makes a file whose name starts with `stem`.
pub fn makes(tree: &Tree, stem: &str) -> bool {
    makefiles(tree).any(|file| {
        let makefile = Makefile::parse(&tree.text(file));
        let mut targets = makefile
            .rules
            .iter()
            .flat_map(|rule| makefile.words(&rule.targets));
        targets.any(|target| base_name(&target).starts_with(stem))
    })
}
