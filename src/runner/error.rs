//! Faults of the host. How a job itself ended is an [`Outcome`](super::Outcome), not an error.

use std::path::PathBuf;

use super::toolchain::ToolchainError;
use crate::files;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Slurm(#[from] SlurmError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Apptainer(#[from] ApptainerError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Toolchain(#[from] ToolchainError),
    #[error("interrupted")]
    Cancelled,
    #[error("cannot find podman")]
    #[diagnostic(help(
        "install Podman 4.3 or later (on Debian: apt install podman runc slirp4netns uidmap \
         catatonit), or give `--backend apptainer` where a cluster has that"
    ))]
    NoPodman,
    #[error("the host backend has no images and no containers")]
    #[diagnostic(help("use --backend podman or apptainer"))]
    NeedsPodman,
    #[error("refusing to load the image: {0}")]
    #[diagnostic(help("get the file again from where it was made"))]
    ImageRefused(String),
    #[error("{} is not a plain tar, as `image export` writes one", .0.display())]
    #[diagnostic(help(
        "if it has been compressed, undo that first; a SIF file cannot be imported"
    ))]
    NoExport(PathBuf),
    #[error("Podman does not start: {reason}")]
    #[diagnostic(help("{remedy}; or give `--backend apptainer` where a cluster has that"))]
    ServiceStart {
        reason: String,
        remedy: &'static str,
    },
    #[error("the Podman service has stopped")]
    #[diagnostic(help(
        "containers keep running without it; run the command again, with --resume if it has one"
    ))]
    ServiceGone,
    #[error("Podman cannot {action}: {reason}")]
    #[diagnostic(help("`spack-agent doctor` checks this host"))]
    Podman {
        action: &'static str,
        reason: String,
    },
    /// A job that could not be started. [`Runner::run`](super::Runner::run) makes it an outcome.
    #[error("cannot start the job: {0}")]
    Start(String),
    #[error("Podman did not isolate the job as asked: {0}")]
    #[diagnostic(help("look for a setting in containers.conf that overrides it"))]
    Isolation(String),
    #[error("Podman cannot give the job a network: {0}")]
    #[diagnostic(help(
        "install passt, or before Podman 6 slirp4netns; both need access to /dev/net/tun. Or \
         choose the network \"host\" or \"none\""
    ))]
    NoNetwork(String),
    #[error("cannot use {what}: {why}")]
    #[diagnostic(help(
        "`nvidia-smi` has to list the GPU, and CUDA_VISIBLE_DEVICES must not hide it; to use the \
         CPU, give `--gpus none` (in spack-agent.toml, gpus = \"none\")"
    ))]
    NoGpu { what: String, why: String },
    #[error("GPU {index} does not work in a container: {reason}")]
    #[diagnostic(help(
        "{remedy}; to use the CPU, give `--gpus none` (in spack-agent.toml, gpus = \"none\")"
    ))]
    GpuUnusable {
        index: u32,
        reason: String,
        remedy: &'static str,
    },
    #[error("job {0} was removed while it ran")]
    #[diagnostic(help(
        "removing an image or a volume by force does that too; run the command again, with \
         --resume if it has one"
    ))]
    JobGone(String),
    #[error("cannot end {count} processes of job {name}")]
    #[diagnostic(help("they may be waiting for a file system that does not answer"))]
    Unkillable { name: String, count: usize },
    #[error("the job's output could not be written to {}", .0.display())]
    #[diagnostic(help("if the disk is full, {}", files::MAKE_ROOM))]
    Log(PathBuf),
    #[error("job {job} failed, and the disk that holds {} is full", dir.display())]
    #[diagnostic(help("{}", files::MAKE_ROOM))]
    DiskFull { job: String, dir: PathBuf },
    #[error("image {0} was removed while it was in use")]
    #[diagnostic(help(
        "run the command again, with --resume if it has one; it rebuilds the image"
    ))]
    ImageGone(String),
    #[error("image {image} is in use by container {container}")]
    #[diagnostic(help("wait for that job, or remove it with `podman rm --force {container}`"))]
    ImageInUse { image: String, container: String },
    #[error("image {image} is in use by job {job}")]
    #[diagnostic(help(
        "wait for that job to end, or run `spack-agent reset` in the session that left it"
    ))]
    ImageInJob { image: String, job: String },
    #[error("cannot {action}: {reason}")]
    #[diagnostic(help("the whole output is in {}", log.display()))]
    Tool {
        action: String,
        reason: String,
        log: PathBuf,
    },
    #[error("base image {image} is not on this host, and {reason}")]
    #[diagnostic(help("bring it with `podman pull` or `podman load`, or name another base image"))]
    BaseMissing { image: String, reason: &'static str },
    #[error("there is no base image: {0}, and mmdebstrap is not installed")]
    #[diagnostic(help(
        "install mmdebstrap to have one made from Debian's packages, or load a Debian trixie \
         image and name it in SPACK_AGENT_BASE_IMAGE"
    ))]
    NoBase(String),
    #[error("{0:?} is not a valid volume name")]
    #[diagnostic(help(
        "use letters, digits, `_`, `.` and `-`, and begin with a letter or a digit; \
         SPACK_AGENT_VOLUME_PREFIX counts as part of the name"
    ))]
    VolumeName(String),
    #[error("volume {0} was removed while it was in use")]
    #[diagnostic(help(
        "run the command again, with --resume if it has one; it starts from an empty volume"
    ))]
    VolumeGone(String),
    #[error("volume {volume} is in use by {user}")]
    #[diagnostic(help(
        "wait for that job to end, or run `spack-agent reset` in the session that left it"
    ))]
    VolumeInUse { volume: String, user: String },
}

/// Why Apptainer cannot run a job.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ApptainerError {
    #[error("cannot find apptainer")]
    #[diagnostic(help(
        "put it on PATH, as `module load apptainer` does on many clusters, or ask an \
         administrator to install Apptainer"
    ))]
    NoProgram,
    #[error("Apptainer cannot start a container: {reason}")]
    #[diagnostic(help("{remedy}"))]
    Refused {
        reason: String,
        remedy: &'static str,
    },
    #[error("Apptainer did not isolate the job as asked: {0}")]
    #[diagnostic(help(
        "ask an administrator which setting of apptainer.conf, or which script around \
         `apptainer`, overrides its options"
    ))]
    Isolation(String),
    #[error("Apptainer has no network {0:?}")]
    #[diagnostic(help("choose the network \"host\" or \"none\""))]
    Network(String),
    #[error("Apptainer lacks the image {image}, and {why}")]
    #[diagnostic(help(
        "on a machine with Podman and this version of spack-agent, run {export}; then run \
         `spack-agent image import images.tar --backend apptainer` here"
    ))]
    NoImage {
        image: String,
        why: String,
        export: String,
    },
}

/// Why work cannot go to Slurm, or why a task cannot start.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SlurmError {
    #[error("cannot find {0}")]
    #[diagnostic(help("run this on a cluster's login node, or leave out `--executor slurm`"))]
    NoCommand(&'static str),
    #[error("{program} failed: {reason}")]
    #[diagnostic(help(
        "`sinfo` shows the partitions; --partition, --account, --time, --cpus and --memory say \
         what each task asks for"
    ))]
    Refused {
        program: &'static str,
        reason: String,
    },
    #[error("Slurm chooses the GPUs, so they cannot be named by number")]
    #[diagnostic(help(
        "`--gpus all` gives each task one; --sbatch-arg=--gres=... asks for others"
    ))]
    NumberedGpus,
    #[error("each task would need {0} CPUs, and the largest node has {1}")]
    #[diagnostic(help("with Slurm, --cpus is for one task"))]
    TooManyCpus(usize, usize),
    #[error("another command is watching these Slurm tasks, in {}", .0.display())]
    #[diagnostic(help("wait for it, or stop it with Ctrl+C"))]
    Busy(PathBuf),
    #[error("Slurm cannot write its logs in {}, which has a backslash", .0.display())]
    #[diagnostic(help("rename that directory, or leave out `--executor slurm`"))]
    Backslash(PathBuf),
    #[error("{} describes no such task", .0.display())]
    #[diagnostic(help("only `--executor slurm` starts tasks, and each in its own program"))]
    NoTask(PathBuf),
    #[error("a later task has taken this one's place")]
    Superseded,
}

impl Error {
    pub fn is_cancelled(&self) -> bool {
        matches!(self, Self::Cancelled)
    }
}

pub(super) type Result<T> = std::result::Result<T, Error>;
