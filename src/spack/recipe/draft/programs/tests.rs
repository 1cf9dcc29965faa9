//! Drafts of small made-up Cargo and Go projects.

use crate::files;
use crate::spack::recipe::draft::tests::Site;

/// The draft from its first dependency on, with no blank line; or why there is none.
fn drafted(name: &str, texts: &[(&str, &str)]) -> String {
    let site = Site::new();
    let recipe = "class A(Package):\n    version(\"3\")\n";
    files::write(&site.repository.recipe("openssl"), recipe).unwrap();
    let url = "https://made.invalid/up-1.0.tar.gz";
    match site.draft(&site.source(texts), &format!("{name}@1.0"), url) {
        Err(reason) => reason,
        Ok(draft) => {
            let lines = draft.text.lines().map(str::trim);
            let lines = lines.skip_while(|it| !it.starts_with("version(")).skip(1);
            let lines: Vec<_> = lines.filter(|it| !it.is_empty()).collect();
            format!("{}: {}", draft.system.class(), lines.join("; ")).replace('"', "'")
        }
    }
}

const MAKEFILE: (&str, &str) = (
    "Makefile",
    "all:\n\tgo build -ldflags '-X main.version=$(V)'\n",
);
const MAIN: &str = "// A program.\npackage main\n";

#[test]
fn a_workspace_installs_its_program_with_what_a_default_build_links_to() {
    let workspace = "[workspace]\nmembers = ['crates/*', 'xtask']\n\
        [workspace.package]\nrust-version = '1.80'\nrepository = 'https://made.invalid/wave'";
    let cli = "[package]\nname = 'wave-cli'\nrust-version.workspace = true\n\
        [[bin]]\nname = 'wave'\npath = 'src/main.rs'\n\
        [[bin]]\nname = 'wave-gui'\nrequired-features = ['gui']\n\
        [dependencies]\nwave-core = { path = '../core' }\nGSL-sys = { version = '3', optional = true }\n\
        [dev-dependencies]\nhdf5-sys = '1'\n[target.'cfg(windows)'.dependencies]\nmpi-sys = '1'";
    let core = "[package]\nname = 'wave-core'\n[features]\ndefault = ['dep:tls']\n\
        [dependencies]\ntls = { version = '1', optional = true }";
    let lock = |openssl: &str| {
        format!(
            "[[package]]\nname = 'wave-cli'\ndependencies = ['GSL-sys', 'hdf5-sys']\n\
             [[package]]\nname = 'tls'\ndependencies = ['openssl-sys 0.9.1']\n\
             [[package]]\nname = 'openssl-sys'\ndependencies = [{openssl}]"
        )
    };
    let draft = |lock: &str| {
        let texts = [
            ("Cargo.toml", workspace),
            ("Cargo.lock", lock),
            ("crates/a-tool/Cargo.toml", "[package]\nname = 'a-tool'"),
            ("crates/a-tool/src/main.rs", ""),
            ("crates/cli/Cargo.toml", cli),
            ("crates/cli/src/main.rs", ""),
            ("crates/core/Cargo.toml", core),
            MAKEFILE,
        ];
        drafted("wave", &texts)
    };
    assert_eq!(
        draft(&lock("")),
        "Cargo: depends_on('c', type='build'); depends_on('rust@1.80:', type='build'); \
         depends_on('pkgconfig', type='build'); depends_on('openssl'); \
         build_directory = 'crates/cli'; sanity_check_is_file = ['bin/wave']; \
         @property; def build_args(self):; return ['--locked']"
    );
    assert!(!draft(&lock("'openssl-src'")).contains("openssl"));
}

#[test]
fn a_crate_gets_the_features_that_its_only_program_needs_and_a_library_no_draft() {
    let library = "[package]\nname = 'knot'\nedition = '2021'\n";
    let reason = drafted("knot", &[("Cargo.toml", library), MAKEFILE]);
    assert!(reason.contains("a library and no program"), "{reason}");
    for nameless in ["[package]\n", "[package]\nname = 'a \"b'\n"] {
        let reason = drafted("knot", &[("Cargo.toml", nameless), ("src/main.rs", "")]);
        assert!(reason.contains("gives its program no name"), "{reason}");
    }
    let program = format!("{library}[[bin]]\nname = 'tie'\nrequired-features = ['cli']");
    let draft = drafted("knot", &[("Cargo.toml", &program)]);
    for expected in ["rust@1.56:", "['bin/tie']", "['--features=cli']"] {
        assert!(draft.contains(expected), "{draft}");
    }
    let maturin = "[build-system]\nrequires = ['maturin']\nbuild-backend = 'maturin'";
    let both = [("Cargo.toml", &*program), ("pyproject.toml", maturin)];
    assert!(drafted("knot", &both).starts_with("Python"));
}

#[test]
fn a_go_project_with_a_makefile_is_a_go_package() {
    let texts = [
        (
            "go.mod",
            "module made.invalid/up/mesh/v2\r\n\r\ngo 1.22\r\n",
        ),
        ("cmd/mesh/main.go", MAIN),
        ("cmd/other/main.go", MAIN),
        ("gen.go", "//go:build ignore\n\npackage main\n"),
        ("tty_windows.go", "package mesh\nimport \"C\"\n"),
        ("vendor/x/x.go", "package x\nimport \"C\"\n"),
        MAKEFILE,
    ];
    assert_eq!(
        drafted("mesh", &texts),
        "Go: depends_on('go@1.22:', type='build'); build_directory = 'cmd/mesh'; \
         sanity_check_is_file = ['bin/mesh']; \
         @property; def ldflags(self):; return [f'-X main.version={self.spec.version}']"
    );
}

#[test]
fn go_programs_keep_their_names_and_cgo_brings_its_libraries() {
    let cgo = "//go:build !no_gsl && (linux || darwin)\n\npackage fit\n\n\
        // #cgo pkg-config: --static gsl\n// #cgo linux LDFLAGS: -lm -lpng\n\
        // #cgo darwin LDFLAGS: -lhdf5\nimport \"C\"\n";
    let texts = [
        ("go.mod", "module made.invalid/fit/v3\n"),
        ("main.go", MAIN),
        ("cmd/fitd/main.go", MAIN),
        ("tools/gen/main.go", MAIN),
        ("cmd/apart/go.mod", "module made.invalid/apart\n"),
        ("cmd/apart/main.go", MAIN),
        ("fit/gsl.go", cgo),
    ];
    assert_eq!(
        drafted("go-fit", &texts),
        "Go: depends_on('c', type='build'); depends_on('pkgconfig', type='build'); \
         depends_on('gsl'); depends_on('libpng'); sanity_check_is_file = ['bin/fit', 'bin/fitd']; \
         @property; def build_args(self):; return ['-o', 'spack-bin/', '.', './cmd/fitd']; \
         def install(self, spec, prefix):; install_tree('spack-bin', prefix.bin)"
    );
}

#[test]
fn an_old_module_is_told_to_use_what_it_has_vendored() {
    for (floor, is_told) in [("1.11", true), ("1.14", false)] {
        let module = format!("module made.invalid/old\ngo {floor}\n");
        let texts = [
            ("go.mod", &*module),
            ("main.go", MAIN),
            ("vendor/modules.txt", ""),
        ];
        assert_eq!(drafted("old", &texts).contains("['-mod=vendor']"), is_told);
    }
}

#[test]
fn bindings_do_not_make_a_c_library_a_go_package() {
    let texts = [
        ("go.mod", "module made.invalid/sieve\n"),
        ("sieve.go", "package sieve\n"),
        ("sieve.c", ""),
        ("Makefile", "sieve: sieve.c\n\t$(CC) -o sieve sieve.c\n"),
    ];
    assert!(drafted("sieve", &texts).starts_with("Makefile"));
}

#[test]
fn a_go_program_is_found_whatever_it_and_its_files_are_called() {
    for (name, file) in [
        ("demo", "cmd/demo/main.go"),
        ("tool", "cmd/tool/main.go"),
        ("lint", "js_lint.go"),
        ("wave", "wave/main.go"),
    ] {
        let module = format!("module made.invalid/{name}\n");
        let texts = [
            ("go.mod", &*module),
            (file, MAIN),
            ("cmd/gen/main.go", MAIN),
        ];
        let draft = drafted(name, &texts);
        assert!(draft.contains(&format!("['bin/{name}']")), "{draft}");
    }
}

#[test]
fn the_makefile_that_perl_has_generated_is_not_the_build_system() {
    let texts = [
        ("Makefile.PL", "WriteMakefile(NAME => 'Sea');"),
        ("Makefile", "# Generated by MakeMaker.\nall:\n"),
    ];
    assert!(drafted("sea", &texts).starts_with("Perl"));
}
