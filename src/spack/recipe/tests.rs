//! Reading and editing recipes, whole and broken.

use proptest::prelude::*;

use super::*;

const RECIPE: &str = r#"class Wave(cmake.CMakePackage, CudaPackage):
    """Waves,
    with ripples."""

    url = "https://example.org/wave-1.0.tar.gz"
    _sum = "00112233445566778899aabbccddeeff"

    version("1.0", md5=_sum)
    variant('mpi', default=True, description="Use " "MPI")

    with when("+mpi"), default_args(type="run"):
        for name in ("a", "b"):
            depends_on(f"mpi@{name}", when="@1:")
    if sys.platform == "linux":
        pass
    else:
        conflicts("%gcc")

    @run_after("install")
    def check_install(self):
        assert which("wave")
"#;

fn calls(recipe: &Recipe) -> Vec<String> {
    let directives = recipe.directives.iter();
    directives.map(|d| d.call.to_string()).collect()
}

#[test]
fn directives_have_their_arguments_lines_and_conditions() {
    let recipe = Recipe::parse(RECIPE);
    assert_eq!(recipe.syntax_error, None);
    assert_eq!(
        recipe.package().unwrap().bases,
        ["CMakePackage", "CudaPackage"]
    );
    assert_eq!(
        calls(&recipe),
        [
            r#"version("1.0", md5="00112233445566778899aabbccddeeff")"#,
            r#"variant("mpi", default=True, description="Use MPI")"#,
            r#"depends_on(f"mpi@{name}", type="run", when="@1:")"#,
            r#"conflicts("%gcc")"#,
        ]
    );
    let text = |text: &str| Value::Text(text.into());
    let mpi = &recipe.directives[2];
    assert_eq!((mpi.dependency(), &mpi.lines), (Some("mpi"), &(13..=13)));
    assert_eq!(
        mpi.conditions(),
        [
            Scope::When(text("+mpi")),
            Scope::For(Value::List(vec![text("a"), text("b")])),
            Scope::When(text("@1:")),
        ]
    );
    let otherwise = Scope::If(r#"not sys.platform=="linux""#.into());
    assert_eq!(recipe.directives[3].scopes, [otherwise]);
    let method = &recipe.methods[0];
    assert_eq!(method.decorators[0].to_string(), r#"run_after("install")"#);
    assert_eq!(method.body.assertions, 1);
}

#[test]
fn a_syntax_error_hides_only_its_own_statement() {
    let whole = calls(&Recipe::parse(RECIPE));
    for (good, bad) in [
        ("1.0.tar.gz\"", "1.0.tar.gz"),
        ("CudaPackage):", "CudaPackage)"),
        ("CudaPackage):", "CudaPackage:"),
        ("ripples.\"\"\"", "ripples."),
        ("(self):", "(self)"),
        ("which(\"wave\")", "which(\"wave\""),
        ("else:", "else"),
    ] {
        let recipe = Recipe::parse(&RECIPE.replace(good, bad));
        assert!(recipe.syntax_error.is_some(), "{bad}");
        assert_eq!(calls(&recipe), whole, "{bad}");
        assert_eq!(recipe.directives[3].lines, 17..=17, "{bad}");
        assert_eq!(recipe.package().unwrap().bases.len(), 2, "{bad}");
        assert_eq!(recipe.methods[0].name, "check_install", "{bad}");
    }
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let nested = format!("version({}{})", "[".repeat(5000), "]".repeat(5000));
    assert_eq!(Recipe::parse(&nested).directives.len(), 1);
}

#[test]
fn a_dependency_goes_where_a_packager_would_put_it() {
    let head = "class A(Package):\n    version(\"1\")\n";
    // The line that starts with `+` is the one to be added, and a bare `+` is a new blank line.
    for (name, body) in [
        (
            "c",
            "+\n+    depends_on(\"c\")\n\n    def f(self):\n        pass\n",
        ),
        (
            "c",
            "\n+    depends_on(\"c\")\n    # C++17\n    depends_on(\"cxx\")\n",
        ),
        (
            "cxx",
            "    depends_on(\"c\")\n+    depends_on(\"cxx\")\n    depends_on(\"fortran\")\n",
        ),
        (
            "c",
            "\n+    depends_on(\"c\")\n+\n    with when(\"+x\"):\n        depends_on(\"x\")\n",
        ),
        (
            "gsl",
            "    depends_on(\"c\")\n+\n+    depends_on(\"gsl\")\n+\n    patch(\"a\")\n",
        ),
        (
            "gsl",
            "    depends_on(\"x\")\n+    depends_on(\"gsl\")\n    depends_on(\"y\", when=\"+y\")\n",
        ),
    ] {
        let lines = || body.split_inclusive('\n');
        let before: String = lines().filter(|line| !line.starts_with('+')).collect();
        let after: String = lines().map(|line| line.trim_start_matches('+')).collect();
        for newline in ["\n", "\r\n"] {
            let text = |body: &str| format!("{head}{body}").replace('\n', newline);
            let edited = Recipe::parse(&text(&before)).with_dependency(name, None, None);
            assert_eq!(edited, Some(text(&after)));
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn damage_keeps_every_line_number(at in 0..RECIPE.len() - 3, junk in "[\"'(\\[)\\\\:#é\n ]{0,3}") {
        let text = format!("{}{junk}{}", &RECIPE[..at], &RECIPE[at + 3..]);
        prop_assert_eq!(mend::mend(&text).0.lines().count(), text.lines().count());
        let edited = Recipe::parse(&text).with_dependency("c", Some("build"), None);
        prop_assert!(edited.is_none_or(|edited| edited.contains("depends_on(\"c\"")));
    }
}
