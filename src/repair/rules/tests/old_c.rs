//! The rules for C that was written before compilers insisted on declarations.

use super::*;

#[test]
fn a_function_of_the_project_gets_its_header_or_its_prototype() {
    let mut bench = Bench::new();
    bench.attempted.version = Some("1.0".into());
    bench.source(
        "src/a.c",
        "#include <a.h>\n#include \"b.h\"\nint f() { frob(); }\n",
    );
    let log = "src/a.c:3:2: error: implicit declaration of function 'frob'";
    for (file, text, expected) in [
        ("lib/b.c", "static\nint frob(void) {}\n", "it needs a patch"),
        (
            "lib/b.c",
            "int frob(struct own *a) {}\n",
            "it needs a patch",
        ),
        (
            "lib/b.c",
            "/* Frobs. */\nchar *\nfrob (const char *a,\n  int b)\n{\n}\n",
            r#""\\1\nchar * frob (const char *a, int b);""#,
        ),
        (
            "lib/c.h",
            "extern own_t *frob(void);\n",
            r#"'\\1\n#include "../lib/c.h"'"#,
        ),
    ] {
        bench.source(file, text);
        let added = bench.after_log(RECIPE, log);
        assert!(added.contains(expected), "{text}: {added}");
        let is_placed = added.contains(r#"satisfies("@1.0")"#) && added.contains(r#""b\.h")'"#);
        assert_eq!(is_placed, !expected.ends_with("patch"), "{added}");
    }
}

#[test]
fn only_probes_that_a_compiler_now_refuses_are_relaxed() {
    let mut bench = Bench::new();
    let log = "zip.h:7:1: error: conflicting types for 'memset'";
    let old =
        "echo \"int main(){ $func(); return 0; }\" > conftest.c\n$CC -o conftest conftest.c\n";
    let untyped = "cat > conftest.$ac_ext << EOF\n#include \"confdefs.h\"\n\nmain(){return(0);}\nEOF\n\
                   ac_link='${CC-cc} -o conftest conftest.$ac_ext'\n";
    let sound = "cat > conftest.c <<EOF\nint\nmain ()\n{ return 0; }\nEOF\n$CC -c conftest.c\n";
    for (script, compiler, condition) in [
        (old, "gcc@14.2.0", Some("%c=gcc@14:")),
        (untyped, "llvm@19.1.7", Some("%c=llvm@16:")),
        (old, "gcc@12.2.0", None),
        (sound, "gcc@14.2.0", None),
    ] {
        bench.source("unix/configure", script);
        bench.compiler = compiler;
        let added = bench.after_log(RECIPE, log);
        let expected = condition.unwrap_or("none covers this failure");
        assert!(added.contains(expected), "{script}: {added}");
        assert_eq!(added.contains("\"unix/configure\""), condition.is_some());
    }
}
