//! The specs that an edit to one recipe selects.

use super::reach::Edit;
use super::{Affected, SkipIf};
use crate::runner::Toolchain;
use crate::spack::recipe::Recipe;

const BEFORE: &str = "class A(Package):
    version('3.0', sha256='d')
    version('2.0', sha256='c')
    version('1.5', sha256='b')
    version('1.0.1', sha256='a')
    version('0.9', sha256='0', deprecated=True)
    variant('mpi', default=False)
    variant('old', default=False, when='@:2')
    variant('shared', default=True)
    variant('real', default='8', values=('4', '8'))
    build_system('autotools', conditional('cmake', when='@2'), default='autotools')
    patch('fix.patch', when='@1.5')
    conflicts('+mpi', when='@2')
    # END

    def args(self):
        if self.spec.satisfies('+old'):
            self.helper()
        return [self.define_from_variant('MPI'), 'LAST']

    def helper(self):
        if not self.spec.satisfies('@1.5'):
            return
        make('HELP')

class CMakeBuilder(cmake.CMakeBuilder):
    targets = 'ALL'
";

fn affected(old: &str, new: &str, files: &[&str]) -> Affected {
    let now = Recipe::parse(&BEFORE.replacen(old, new, 1));
    let files: Vec<_> = files.iter().map(|it| (*it).to_owned()).collect();
    let mut affected = Affected::default();
    let edit = Edit::new(BEFORE, &now, &files);
    affected.add_package("a", &Recipe::parse(BEFORE), &edit, &[Toolchain::default()]);
    affected
}

fn specs(affected: &Affected) -> String {
    affected
        .specs
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn an_edit_builds_the_versions_and_variants_that_it_reaches() {
    for (old, new, expected) in [
        ("# END", "version('3.1', sha256='e')", "a@3.1"),
        ("# END", "version('1.0', sha256='e')", "a@=1.0"),
        ("sha256='a'", "sha256='z'", "a@1.0.1"),
        ("# END", "version('main', branch='main')", "a"),
        ("# END", "# A comment.\n    maintainers('me')", "a"),
        ("# END", "patch('new.patch', when='@1.0')", "a, a@1.0.1"),
        ("# END", "patch('new.patch', when='@0.9')", "a, a@0.9"),
        ("# END", "patch('new.patch')", "a, a@1.0.1, a@1.5, a@2.0"),
        ("when='@1.5'", "when='@1.5:2'", "a, a@1.5, a@2.0"),
        ("# END", "depends_on('zlib')", "a, a@1.0.1, a@2.0"),
        ("# END", "depends_on('mpi', '+mpi')", "a, a +mpi"),
        (
            "# END",
            "with when('@2'):\n        depends_on('x', when='~shared')",
            "a, a@2.0 ~shared",
        ),
        (
            "# END",
            "variant('new', default=True)",
            "a, a ~new, a@1.0.1, a@2.0",
        ),
        ("# END", "conflicts('+mpi', when='@1')", "a"),
        ("conflicts('+mpi', when='@2')", "", "a, a@2.0 +mpi"),
        (
            "'LAST'",
            "'LAST', self.define_from_variant('R', 'real')",
            "a, a real=4, a@1.0.1, a@2.0",
        ),
        ("'HELP'", "'OTHER'", "a, a@1.5, a@1.5 +old"),
        ("'ALL'", "'OTHER'", "a, a@2.0 build_system=cmake"),
        (
            "self.helper()",
            "self.helper()\n        elif '+shared' not in spec or self.version < Version('1.5'):\n            make()",
            "a, a@2.0 ~shared, a@1.0.1, a@1.0.1 ~shared, a@1.5 ~shared",
        ),
    ] {
        assert_eq!(specs(&affected(old, new, &[])), expected, "{new}");
    }
    assert_eq!(specs(&affected("", "", &["fix.patch"])), "a, a@1.5");
}

#[test]
fn what_is_left_out_is_said_and_only_a_guess_may_be_skipped() {
    let sampled = affected("# END", "depends_on('zlib')", &[]);
    let omitted = "the change also reaches `a` at `1.5`, which is not built";
    assert_eq!(sampled.warnings, [omitted]);
    let skipped = |of: &Affected| {
        of.specs
            .iter()
            .map(|it| of.skip_if.get(it).copied())
            .collect::<Vec<_>>()
    };
    let unsatisfiable = Some(SkipIf::Unsatisfiable);
    assert_eq!(skipped(&sampled), [None, unsatisfiable, unsatisfiable]);
    let named = affected("# END", "depends_on('zlib', when='@1.5')", &[]);
    assert_eq!(skipped(&named), [None, Some(SkipIf::Conflict)]);

    let beyond = affected("# END", "patch('x', when='@:1.0 %clang')", &[]);
    let [version, compiler] = &beyond.warnings[..] else {
        panic!("{:?}", beyond.warnings);
    };
    assert!(version.contains("`0.9`") && compiler.contains("`%clang`"));
}
