//! What the user and the plan ask of Slurm, as arguments of `sbatch`.

use std::str::FromStr;

use super::Error;
use crate::hardware::Bytes;
use crate::runner::Gpus;

/// The options that a user may not give. They would put a task where its submitter does not look
/// for it, or start none.
const RESERVED: [(&str, Option<char>); 15] = [
    ("--array", Some('a')),
    ("--job-name", Some('J')),
    ("--output", Some('o')),
    ("--error", Some('e')),
    ("--chdir", Some('D')),
    ("--clusters", Some('M')),
    ("--wait", Some('W')),
    ("--wrap", None),
    ("--requeue", None),
    ("--test-only", None),
    ("--uid", None),
    ("--quiet", Some('Q')),
    ("--help", Some('h')),
    ("--usage", None),
    ("--version", Some('V')),
];

/// The short options that take no value, so that another may follow in the same word.
const SWITCHES: [char; 4] = ['H', 'O', 's', 'v'];

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub partition: Option<String>,
    pub account: Option<String>,
    /// The time limit of each task, as `sbatch` writes it.
    pub time: Option<String>,
    pub arguments: Vec<Argument>,
    /// How often a task that was lost is submitted again.
    pub resubmissions: usize,
}

/// One of the user's own options for `sbatch`, with its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument(Vec<String>);

/// What each task of an array is granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub cpus: usize,
    /// `None` on a cluster that does not count memory.
    pub memory: Option<Bytes>,
    pub has_gpu: bool,
}

impl Size {
    /// What a task needs beside its container, for this program and Podman.
    pub const OVERHEAD: Bytes = Bytes(256 << 20);

    /// Refuses more CPUs than this node has. Slurm would take such a task, and keep it waiting for
    /// ever.
    pub fn holds(self, cpus: usize) -> Result<(), Error> {
        if cpus > self.cpus {
            return Err(Error::TooManyCpus(cpus, self.cpus));
        }
        Ok(())
    }
}

impl FromStr for Argument {
    type Err = String;

    /// Takes `--qos=high`, and also `--qos high` in one piece.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (name, rest) = text.split_at(text.find(['=', ' ']).unwrap_or(text.len()));
        if !name.starts_with('-') || name.trim_start_matches('-').is_empty() {
            return Err("give an option together with its value, as in --qos=high".into());
        }
        let is_long = name.starts_with("--");
        let letter = name[1..].trim_start_matches(SWITCHES).chars().next();
        if letter.is_none() && !rest.is_empty() {
            return Err(format!("{name} takes no value"));
        }
        // `sbatch` takes any abbreviation that fits only one option.
        let is_it = |(long, short): &&(&str, Option<char>)| {
            long.starts_with(name) || (short.is_some() && *short == letter)
        };
        if let Some((long, _)) = RESERVED.iter().find(is_it) {
            return Err(format!("with {long}, the tasks could not be followed"));
        }
        Ok(Self(match rest.strip_prefix(' ').map(str::trim_start) {
            Some(value) if is_long => vec![format!("{name}={value}")],
            Some(value) => vec![name.into(), value.into()],
            None => vec![text.into()],
        }))
    }
}

impl Options {
    /// Whether a task uses a GPU. The submitter's own say nothing of a node's, so `auto` means one
    /// that the user's own options ask for.
    pub fn wants_gpu(&self, gpus: &Gpus) -> Result<bool, Error> {
        let asks = |argument: &Argument| {
            let word = argument.0.concat();
            let is_resource = word.starts_with("--gres=") && word.contains("gpu");
            let is_count = word.starts_with("--gpus") || word.starts_with("-G");
            let is_zero = [":0", "=0", "-G0"].iter().any(|it| word.ends_with(it));
            (is_resource || is_count) && !is_zero
        };
        match gpus {
            Gpus::None => Ok(false),
            Gpus::Auto => Ok(self.arguments.iter().any(asks)),
            Gpus::All => Ok(true),
            Gpus::Numbered(_) => Err(Error::NumberedGpus),
        }
    }

    /// The arguments of `sbatch`. The user's own come last, and so replace ours.
    pub(super) fn for_sbatch(&self, size: Size) -> Vec<String> {
        let own = self.arguments.iter().flat_map(|argument| &argument.0);
        let own: Vec<_> = own.cloned().collect();
        // `sbatch` refuses two ways of asking for the same thing.
        let lacks = |starts: &[&str]| {
            !(own.iter()).any(|word| starts.iter().any(|start| word.starts_with(start)))
        };
        let memory = size.memory.filter(|_| lacks(&["--mem-per-"]));
        let has_gpu = size.has_gpu && lacks(&["--gpus", "-G"]);
        let ours = [
            ("nodes", Some("1".to_owned())),
            ("ntasks", Some("1".into())),
            ("export", Some("ALL".into())),
            ("cpus-per-task", Some(size.cpus.to_string())),
            (
                "mem",
                memory.map(|it| format!("{}M", it.0.div_ceil(1 << 20))),
            ),
            ("gres", has_gpu.then(|| "gpu:1".into())),
            ("partition", self.partition.clone()),
            ("account", self.account.clone()),
            ("time", self.time.clone()),
        ];
        let written = |(name, value): (_, Option<_>)| Some(format!("--{name}={}", value?));
        ours.into_iter().filter_map(written).chain(own).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(own: &[&str]) -> String {
        let options = Options {
            account: Some("dune".into()),
            arguments: own.iter().map(|text| text.parse().unwrap()).collect(),
            ..Options::default()
        };
        let size = Size {
            cpus: 4,
            memory: Some(Bytes((1 << 30) + 1)),
            has_gpu: true,
        };
        options.for_sbatch(size)[3..].join("|")
    }

    #[test]
    fn the_users_arguments_come_last_and_never_clash_with_the_size() {
        assert_eq!(
            words(&["--comment a b", "-C gpu"]),
            "--cpus-per-task=4|--mem=1025M|--gres=gpu:1|--account=dune|--comment=a b|-C|gpu"
        );
        assert_eq!(
            words(&["--mem-per-cpu=2G", "--gpus=a100:1"]),
            "--cpus-per-task=4|--account=dune|--mem-per-cpu=2G|--gpus=a100:1"
        );
    }

    #[test]
    fn what_would_hide_a_task_is_refused() {
        for text in [
            "--array=1-3",
            "-Jname",
            "-M other",
            "--wait",
            "--cluster=x",
            "--job x",
            "--test",
            "-vMother",
            "-v -Mother",
            "--uid=other",
            "high",
            "--",
            "",
        ] {
            assert!(text.parse::<Argument>().is_err(), "{text}");
        }
        for text in [
            "--wait-all-nodes=1",
            "--cluster-constraint=a",
            "-A dune",
            "-vAdune",
            "-H",
            "--time=1",
        ] {
            assert!(text.parse::<Argument>().is_ok(), "{text}");
        }
    }

    #[test]
    fn auto_uses_a_gpu_that_the_users_own_option_asks_for() {
        for (argument, expected) in [
            ("--gres=gpu:a100:1", true),
            ("--gres tmp:10,gpu", true),
            ("--gpus-per-task=1", true),
            ("-G 1", true),
            ("-G 10", true),
            ("-G 0", false),
            ("--gres=gpu:0", false),
            ("--gres=tmp:10", false),
            ("--constraint=nogpu", false),
        ] {
            let options = Options {
                arguments: vec![argument.parse().unwrap()],
                ..Options::default()
            };
            let wants = |gpus| options.wants_gpu(&gpus).unwrap();
            assert_eq!([wants(Gpus::Auto), wants(Gpus::None)], [expected, false]);
        }
    }
}
