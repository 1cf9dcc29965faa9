//! Files as people save them give the same result as a clean one.

use super::*;

#[test]
fn encodings_and_line_endings_make_no_difference() {
    let project = Project::new();
    let clean = format!("{MINIMAL}context = '''\nnaïve\n日本語 🙂\n'''\n");
    let expected = json!(project.load(&clean).unwrap());
    assert_eq!(expected["goal"]["context"], "naïve\n日本語 🙂");
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    for bytes in [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        clean.replace(" = ", "\t=\t").into_bytes(),
    ] {
        assert_eq!(json!(project.load(bytes).unwrap()), expected);
    }
    let latin1 = [MINIMAL.as_bytes(), b"context = 'na\xefve'"].concat();
    let shown = project.shown(project.load(latin1));
    assert!(
        shown.contains("not UTF-8 text\n  ┌─ spack-agent.toml:6:14"),
        "{shown}"
    );
}

#[test]
fn a_value_with_one_possible_meaning_is_accepted() {
    let project = Project::new();
    let cases = r"
runner.memory = '32g'                -> '32G' | '32 GiB' | 34_359_738_368
runner.cpus = 12                     -> '12' | 12.0 | +12 | 0xc | ' 12 '
runner.max_iterations = 3            -> '3' | 3.0
runner.toolchain = ['gcc', 'oneapi'] -> 'GCC, oneAPI' | ['gcc', 'oneapi', 'gcc']
runner.toolchain = ['gcc@12', 'gcc'] -> 'GCC@12, gcc' | [' gcc@12 ', 'gcc']
runner.system_packages = ['a', 'b']  -> 'a,b' | 'a b' | ['a, b']
runner.network = 'none'              -> 'None' | ' none '
runner.gpus = 'none'                 -> 'NONE' | '' | []
runner.gpus = '0,1'                  -> [0, 1] | ['0', '1'] | '0, 1'
agent.kind = 'rules'                 -> 'Rules'
agent.allow_weakening = true         -> 'True'
goal.expect_files = ['bin/a']        -> 'bin/a'
";
    for (clean, others) in rows(cases) {
        let load = |line: &str| json!(project.with(line).unwrap());
        let (key, _) = clean.split_once(" = ").unwrap();
        for line in others.split(" | ").map(|value| format!("{key} = {value}")) {
            assert_eq!(load(&line), load(&clean), "{line}");
        }
    }
}

#[test]
fn blank_text_is_the_default() {
    let project = Project::new();
    let config = project
        .with("agent.model = ' '\nrunner.poll_seconds = ''")
        .unwrap();
    assert_eq!(
        (config.agent.model, config.runner.heartbeat),
        (None, Duration::from_secs(10))
    );
}

#[test]
fn size_and_nesting_are_limited() {
    let project = Project::new();
    let padded = |length: usize| format!("{MINIMAL}{}", "#".repeat(length - MINIMAL.len()));
    project.load(padded(source::MAX_BYTES)).unwrap();
    let shown = project.shown(project.load(padded(source::MAX_BYTES + 1)));
    assert!(shown.contains("larger than 1 MiB"), "{shown}");
    for deep in [
        format!("a = {}", "[".repeat(200_000)),
        format!("a = {}", "{a=".repeat(200_000)),
        format!("{}a = 1", "a.".repeat(200_000)),
    ] {
        let shown = project.shown(project.load(deep));
        assert!(
            shown.contains("not valid TOML") && shown.len() < 500,
            "{shown}"
        );
    }
}
