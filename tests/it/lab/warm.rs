//! A head start for the labs with the real Spack: what one build of `hello` leaves behind.
//!
//! The first such lab has the program build the dependencies. Each lab then gets a copy of the
//! store with its ledger, of the download volume, and of Spack's caches, and so none can spoil
//! another's.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

use super::{Lab, shared_cache};

const ARCHIVE: &str = "hello-1.0.tar.gz";
const REPOSITORY: &str = "packages/spack_repo/lab";

static TEMPLATE: LazyLock<Template> = LazyLock::new(Template::build);

/// It is held in memory, since nothing would remove the files of a static.
struct Template {
    archive: Vec<u8>,
    recipe: String,
    downloads: Tree,
    store: Tree,
    ledger: Tree,
    index: Tree,
    /// The directory that has an index for each repository.
    indexes: PathBuf,
}

impl Template {
    fn build() -> Self {
        let lab = Lab::cold();
        let downloads = Tree::of(&lab.volume_dir("downloads"));
        // `hello` itself must stay out of the store.
        lab.flags("-DBROKEN");
        lab.run().fails("build", "compile", "undeclared");
        let store = lab.store();

        let families = fs::read_dir(shared_cache().join("spack-agent/metadata")).unwrap();
        let mut indexes = families.map(|family| family.unwrap().path().join("index"));
        let indexes = indexes.find(|it| index(&lab, it).exists()).unwrap();
        let own = index(&lab, &indexes);
        for entry in walkdir::WalkDir::new(&own).into_iter().map(Result::unwrap) {
            if entry.file_name().as_bytes().starts_with(b"lab-") {
                fs::remove_file(entry.path()).unwrap();
            }
        }
        Self {
            archive: fs::read(lab.path(ARCHIVE)).unwrap(),
            recipe: lab.read(lab.recipe()),
            downloads,
            store: Tree::of(&store),
            ledger: Tree::of(&ledger(&lab, &store)),
            index: Tree::of(&own),
            indexes,
        }
    }
}

impl Lab {
    pub(super) fn warm_up(&self) {
        let template = &*TEMPLATE;
        fs::write(self.path(ARCHIVE), &template.archive).unwrap();
        self.write(self.recipe(), &template.recipe);
        template.downloads.put(&self.create_volume("downloads"));
        let store = self.create_volume("store-gcc");
        template.store.put(&store);
        template.ledger.put(&ledger(self, &store));
        template.index.put(&index(self, &template.indexes));
    }
}

fn ledger(lab: &Lab, store: &Path) -> PathBuf {
    let name = format!("{}-{}", lab.volume("store-gcc"), key(store));
    shared_cache().join("spack-agent/records").join(name)
}

fn index(lab: &Lab, indexes: &Path) -> PathBuf {
    indexes.join(key(&lab.path(REPOSITORY).canonicalize().unwrap()))
}

/// The name under which the program's cache files what belongs to `path`.
fn key(path: &Path) -> String {
    let bytes = path.as_os_str().as_bytes();
    let length = (bytes.len() as u64).to_le_bytes();
    hex::encode(&Sha256::digest([&length, bytes].concat())[..6])
}

/// A directory as a tar archive.
struct Tree(Vec<u8>);

impl Tree {
    fn of(dir: &Path) -> Self {
        let mut archive = tar::Builder::new(Vec::new());
        archive.follow_symlinks(false);
        archive.append_dir_all(".", dir).unwrap();
        Self(archive.into_inner().unwrap())
    }

    fn put(&self, dir: &Path) {
        tar::Archive::new(&self.0[..]).unpack(dir).unwrap();
    }
}
