//! Compares a container that waits for its job, as the kernel shows it, with what the job asks.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::layers::resolve_in;
use super::mounts::{Kind, Wanted};
use super::setup::{DRIVER, STAGING};
use crate::hardware;
use crate::runner::process::Process;
use crate::runner::{Backend, Job, Network, NetworkRecord};

/// The mask of `DAC_OVERRIDE` and `FOWNER`.
const CAPABILITIES: u64 = 0b1010;
/// What Apptainer mounts in every container, with all that is below it.
const USUAL: [&str; 7] = [
    "/dev",
    "/proc",
    "/sys",
    "/etc/resolv.conf",
    "/etc/passwd",
    "/etc/group",
    "/etc/localtime",
];

/// A line of `mountinfo`.
#[derive(Debug)]
struct Mounted {
    id: u64,
    parent: u64,
    point: PathBuf,
    is_read_only: bool,
    file_system: String,
}

/// A container's mounts, those that others cover included.
struct Table(Vec<Mounted>);

/// The container's directory in `/proc`.
pub(super) struct Seen(PathBuf);

impl Seen {
    pub fn of(wrapper: Process) -> Self {
        Self(format!("/proc/{}", wrapper.id()).into())
    }

    pub fn network(&self) -> io::Result<NetworkRecord> {
        let read = |name| fs::read_to_string(self.0.join("net").join(name)).unwrap_or_default();
        let mode = if self.shares("net")? { "host" } else { "none" };
        Ok(NetworkRecord {
            backend: Backend::Apptainer,
            mode: mode.into(),
            addresses: addresses(&read("fib_trie"), &read("if_inet6")),
        })
    }

    /// The first way in which the container is less isolated than the job asks.
    pub fn breach(&self, job: &Job, mounts: &[Wanted]) -> io::Result<Option<String>> {
        for (namespace, what) in [
            ("user", "users"),
            ("mnt", "mounts"),
            ("pid", "processes"),
            ("ipc", "shared memory"),
        ] {
            if self.shares(namespace)? {
                return Ok(Some(format!("it sees the host's {what}")));
            }
        }
        let network = self.network()?;
        if job.network == Network::None && network.mode != "none" {
            return Ok(Some("it has the host's network".into()));
        }
        if let (Network::None, Some(address)) = (&job.network, network.addresses.first()) {
            return Ok(Some(format!("it has the address {address}")));
        }
        let status = fs::read_to_string(self.0.join("status"))?;
        let field = |name| {
            let value = status.lines().find_map(|line| line.strip_prefix(name))?;
            u64::from_str_radix(value.trim(), 16).ok()
        };
        let has_few = |name| field(name).is_some_and(|mask| mask & !CAPABILITIES == 0);
        if !(has_few("CapBnd:") && has_few("CapPrm:") && field("NoNewPrivs:") == Some(1)) {
            return Ok(Some("it is privileged".into()));
        }
        let table = fs::read(self.0.join("mountinfo"))?;
        self.breach_of_mounts(&Table::parse(&String::from_utf8_lossy(&table)), job, mounts)
    }

    fn breach_of_mounts(
        &self,
        table: &Table,
        job: &Job,
        mounts: &[Wanted],
    ) -> io::Result<Option<String>> {
        let root = self.0.join("root");
        let at = |path: &str| table.at(Path::new(path));
        let is_thrown_away = |it: &Mounted| !job.read_only_root && it.is_overlay();
        if !at("/").is_some_and(|it| it.is_read_only || is_thrown_away(it)) {
            return Ok(Some("its root is writable".into()));
        }
        if at("/dev").is_some_and(|it| it.file_system != "tmpfs") {
            return Ok(Some("it has the host's devices".into()));
        }
        let mut asked = Vec::new();
        for mount in mounts {
            let inside = resolve_in(&root, &mount.target)?;
            let (point, seen) = (Path::new("/").join(&inside), root.join(inside));
            // Perhaps only the container itself may look into one of its FUSE mounts.
            let is = |source: &Path| identity(&seen).map(|it| Some(it) == identity(source));
            let holds = match (&mount.kind, table.at(&point)) {
                (Kind::Hidden, None) => seen.try_exists().is_ok_and(|exists| !exists),
                (_, None) => false,
                (Kind::Hidden, Some(_)) => true,
                (Kind::Empty, Some(found)) => found.file_system == "tmpfs",
                (Kind::ReadOnly(source), Some(found)) => {
                    found.is_read_only && is(source) != Some(false)
                }
                (Kind::ReadWrite(source), Some(_)) => is(source) != Some(false),
                (Kind::Overlay(source), Some(_)) => is(source) != Some(true),
            };
            if !holds {
                return Ok(Some(format!("{} is not protected", mount.target.display())));
            }
            asked.push((point, mount));
        }
        Ok(table.visible().find_map(|found| {
            let point = &found.point;
            if point.starts_with(STAGING) || point.starts_with("/sys") && !found.is_read_only {
                return Some(format!("{} is not protected", point.display()));
            }
            let seen = root.join(point.strip_prefix("/").ok()?);
            // A bind brings along what is mounted in its source.
            let is_closed = || found.is_read_only || !seen.exists();
            let is_asked = |(target, mount): &(PathBuf, &Wanted)| {
                let below = point.strip_prefix(target).ok().zip(mount.source());
                let is_brought = |(path, source): (&Path, &Path)| {
                    identity(&source.join(path)) == identity(&seen)
                        && (!matches!(mount.kind, Kind::ReadOnly(_)) || is_closed())
                };
                point == target || below.is_some_and(is_brought)
            };
            let is_drivers = || point.starts_with(DRIVER) || !seen.is_dir();
            let is_known = point == Path::new("/")
                || USUAL.iter().any(|usual| point.starts_with(usual))
                || asked.iter().any(is_asked)
                || !job.gpus.is_empty() && is_drivers();
            (!is_known).then(|| format!("it has {} of the host's", point.display()))
        }))
    }

    fn shares(&self, namespace: &str) -> io::Result<bool> {
        let of = |process: &Path| fs::read_link(process.join("ns").join(namespace));
        Ok(of(&self.0)? == of(Path::new("/proc/self"))?)
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|it| (it.dev(), it.ino()))
}

/// A network's own addresses, apart from loopback.
fn addresses(fib_trie: &str, if_inet6: &str) -> Vec<String> {
    let lines = || fib_trie.lines().map(str::trim);
    let pairs = lines().zip(lines().skip(1));
    let local = pairs.filter(|(_, kind)| *kind == "/32 host LOCAL");
    let v4 = local.filter_map(|(line, _)| line.strip_prefix("|-- "));
    let v6 = if_inet6.lines().filter(|line| !line.ends_with(" lo"));
    let all = v4.filter(|it| !it.starts_with("127."));
    let all = all.chain(v6.filter_map(|line| line.split(' ').next()));
    let mut all: Vec<_> = all.map(String::from).collect();
    all.sort();
    all.dedup();
    all
}

impl Mounted {
    fn parse(line: &str) -> Option<Self> {
        let (own, of_source) = line.split_once(" - ")?;
        let [id, parent, _, _, point, options, ..] = own.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        // Either the mount or its whole file system may be read-only.
        let is_ro = |options: &&str| options.split(',').next() == Some("ro");
        Some(Self {
            id: id.parse().ok()?,
            parent: parent.parse().ok()?,
            point: hardware::mount_point(point),
            is_read_only: [options, of_source.rsplit(' ').next()?].iter().any(is_ro),
            file_system: of_source.split(' ').next()?.to_owned(),
        })
    }

    fn is_overlay(&self) -> bool {
        self.file_system == "overlay" || self.file_system.starts_with("fuse")
    }
}

impl Table {
    fn parse(text: &str) -> Self {
        Self(text.lines().filter_map(Mounted::parse).collect())
    }

    /// The mount that a process finds at exactly this path.
    fn at(&self, path: &Path) -> Option<&Mounted> {
        let has_parent = |it: &Mounted| self.0.iter().any(|other| other.id == it.parent);
        let mut holder = self
            .0
            .iter()
            .find(|it| it.id == it.parent || !has_parent(it))?;
        loop {
            let inner = self
                .0
                .iter()
                .filter(|it| it.parent == holder.id && it.id != holder.id);
            let on_the_way = inner.filter(|it| path.starts_with(&it.point));
            match on_the_way.min_by_key(|it| it.point.as_os_str().len()) {
                Some(next) => holder = next,
                None => return (holder.point == path).then_some(holder),
            }
        }
    }

    fn visible(&self) -> impl Iterator<Item = &Mounted> {
        let is_on_top = |it: &&Mounted| self.at(&it.point).is_some_and(|top| top.id == it.id);
        self.0.iter().filter(is_on_top)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_is_covered_by_one_on_it_or_above_it() {
        let table = Table::parse(concat!(
            "1 0 0:1 / / rw - overlay overlay rw\n",
            "2 1 0:2 / /sys rw master:5 - sysfs sysfs rw\n",
            "3 2 0:3 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n",
            "4 2 0:4 / /sys ro,nosuid - sysfs sysfs rw\n",
            "5 1 0:5 / /a\\040b/c rw - tmpfs tmpfs rw\n",
            "6 1 0:6 / /a\\040b rw - tmpfs tmpfs rw\n",
        ));
        let visible: Vec<_> = table.visible().map(|it| it.id).collect();
        assert_eq!(visible, [1, 4, 6]);
        assert!(table.at(Path::new("/sys")).unwrap().is_read_only);
        assert_eq!(table.at(Path::new("/a b")).unwrap().id, 6);
    }

    #[test]
    fn loopback_and_routes_are_no_addresses() {
        let trie = "  |-- 127.0.0.1\n   /32 host LOCAL\n  |-- 192.0.2.0\n   /24 link UNICAST\n  \
                    |-- 192.0.2.7\n   /32 host LOCAL\n";
        let six = "0001 01 80 10 80       lo\nfe80 02 40 20 80     eth0\n";
        assert_eq!(addresses(trie, six), ["192.0.2.7", "fe80"]);
    }
}
