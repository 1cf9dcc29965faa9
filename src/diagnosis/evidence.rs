//! Gathers what one log says about a failure, leaving out what the build survived.

use std::path::{Path, PathBuf};

use super::Category;
use super::lines::{self, TAIL_LINES};
use super::scanner::Hit;
use super::step::Step;
use super::stream::MARGIN;
use super::table::{Landmark, TABLE, capture};
use super::verdict::{Block, Verdict};
use super::wrapping::Mends;
use crate::files;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    #[default]
    Build,
    Installer,
    Probes,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Building,
    /// The step holds a failure, so a later step must not displace it.
    Failed,
    /// What follows is a quotation of the failure, or another package's build.
    Past,
}

#[derive(Default)]
pub struct Evidence {
    pub path: PathBuf,
    pub source: Source,
    pub step: Step,
    pub phase: Option<String>,
    /// The package that was being built, and the first that the log says has failed.
    pub building: Option<String>,
    pub failed: Option<String>,
    pub tail: Vec<String>,
    /// How many lines it has. Like every line number here, it counts a wrapped line once.
    pub lines: u64,
    pub mends: Mends,
    verdict: Block,
    progress: Progress,
}

impl Evidence {
    pub fn gather(path: &Path) -> files::Result<Self> {
        let mut evidence = Self {
            path: path.to_owned(),
            ..Self::default()
        };
        let end = TABLE.scanner.scan_mended(path, |hit| evidence.visit(hit))?;
        evidence.lines = end.lines;
        evidence.tail = lines::last(&end.bytes, TAIL_LINES, MARGIN);
        evidence.mends = end.mends;
        evidence.step.end(end.lines);
        Ok(evidence)
    }

    pub fn verdict(&self) -> Verdict {
        self.verdict.judge()
    }

    /// What is wrong with the verdict, if there is one that does not pass.
    pub fn bad_verdict(&self) -> Option<String> {
        match self.verdict() {
            Verdict::Failed { reason } => Some(reason),
            Verdict::Passed | Verdict::Absent => None,
        }
    }

    /// What the last phase was for, if its name tells.
    pub fn category_of_phase(&self) -> Option<Category> {
        match self.phase.as_deref()? {
            "autoreconf" | "bootstrap" | "cmake" | "configure" | "meson" | "qmake" => {
                Some(Category::Configuration)
            }
            "check" | "test" | "Testing" => Some(Category::Test),
            _ => None,
        }
    }

    fn visit(&mut self, hit: &Hit) {
        if self.progress != Progress::Past {
            self.step.consider(hit);
        }
        let Some((landmark, captures)) = TABLE.landmark(hit) else {
            return;
        };
        let package = capture(&captures, "package");
        match landmark {
            Landmark::Step => self.begin_step(package, capture(&captures, "phase")),
            // Packages are built side by side, so another's success says nothing about this one.
            Landmark::Installed if package == self.building => self.begin_step(None, None),
            Landmark::Failed => self.fail(Some(hit), package),
            Landmark::Reported => {
                self.source = Source::Installer;
                // The installer announces a failure first and quotes the log after it.
                self.fail(self.step.cause().map(|_| hit), package);
            }
            Landmark::Probes => self.source = Source::Probes,
            Landmark::Verdict => self.verdict.read(lines::unstamped(hit.as_printed)),
            _ if self.progress == Progress::Past => {}
            Landmark::Stopped => self.step.stop_at(hit),
            _ if self.progress == Progress::Failed => {}
            Landmark::Ignored => self.step.forgive(hit),
            Landmark::Announced => self.step.announce(hit),
            Landmark::Quoted => self.step.resume(),
            Landmark::Concluded => self.step.conclude(hit),
            Landmark::Installed => {}
        }
    }

    fn begin_step(&mut self, package: Option<String>, phase: Option<String>) {
        if self.progress != Progress::Building {
            self.progress = Progress::Past;
            return;
        }
        self.step = Step::default();
        if package.is_some() || phase.is_some() {
            self.phase = phase;
        }
        self.building = package.or(self.building.take());
    }

    fn fail(&mut self, stop: Option<&Hit>, package: Option<String>) {
        self.failed = self.failed.take().or(package);
        if self.progress == Progress::Building {
            if let Some(hit) = stop {
                self.step.stop_at(hit);
            }
            if self.step.cause().is_some() || self.step.stop.is_some() {
                self.progress = Progress::Failed;
            }
        }
    }
}
