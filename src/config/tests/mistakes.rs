//! Each mistake names its cause, its line and the way out.

use super::*;

#[test]
fn a_mistake_shows_its_line() {
    let project = Project::new();
    assert_eq!(
        project.shown(project.load(format!("{MINIMAL}\n\n\n[runner]\n  max_iteration = 3\n"))),
        "unknown key max_iteration in [runner]\n   \
         ┌─ spack-agent.toml:10:3\n\
         10 │   max_iteration = 3\n\
         hint: did you mean max_iterations?"
    );
    assert_eq!(
        project.shown(project.load(format!("{MINIMAL}expect_files = [\n'bin/é', '../x',\n]"))),
        "goal.expect_files leaves the install prefix\n  \
         ┌─ spack-agent.toml:7:10\n\
         7 │ 'bin/é', '../x',\n\
         hint: give a path under the install prefix, such as bin/foo"
    );
}

#[test]
fn the_nearest_key_or_value_is_offered() {
    Project::new().refuses_each(
        r#"
agent.timeout = 1                   -> did you mean agent_timeout_seconds?
runner.Poll-Seconds = 1             -> did you mean poll_seconds?
runner.toolchains = []              -> did you mean toolchain?
agent.max_iterations = 1            -> max_iterations belongs under [runner]
goal.modle = 'm'                    -> model belongs under [agent]
spec = 'a'                          -> spec belongs under [goal]
goal.zzz = 1                        -> the keys of [goal] are spec, context,
runers.cpus = 1                     -> did you mean [runner]?
runner = 'podman'                   -> runner must be a table
runner.toolchain = ['gcc', 'clnag'] -> did you mean "clang"?
runner.backend = 'lxc'              -> hint: the choices are podman, apptainer, host
runner.network = 'nnoe'             -> did you mean "none"?
agent.wire_api = 'chat/completions' -> did you mean "completions"?
goal.spec = 'Py_Foo'                -> did you mean py-foo?
"#,
    );
}

#[test]
fn bad_syntax_is_explained() {
    Project::new().refuses("agent.model\u{a0}= 'm'", "U+00A0");
    Project::new().refuses_each(
        r#"
```toml                          -> Markdown fence
agent.model = “m”                -> straight quotes
runner.memory = 32g              -> text in "quotes"
agent.allow_weakening = True     -> in lower case
runner.spack_config = "C:\site"  -> 'single quotes'
runner.spack_config = "C:\Users" -> 'single quotes'
runner.cpus = 1; runner.cpus = 2 -> only once
"#,
    );
}

#[test]
fn a_value_that_cannot_work_is_refused() {
    let project = Project::new();
    project.refuses_each(
        r#"
goal.spec = ' '                                  -> goal.spec is blank
goal.spec = 'a b'                                -> names two packages
goal.spec = 7                                    -> must be text
goal.url = 'a.test/f.tgz'                        -> is not a URL
goal.expect_files = ['/usr/bin/cc']              -> leaves the install prefix
goal.expect_files = ['./']                       -> the prefix itself
goal.expect_commands = ['']                      -> could never fail
goal.context = "a\u0000"                         -> NUL
workspace.source_repository = 'bar'              -> names bar, which does not exist
workspace.source_repository = '$HOME/foo'        -> variables are not expanded
workspace.source_repository = 'foo/main.c'       -> not a directory
workspace.host_spack_executable = 'foo/main.c'   -> not a program
agent.model = '--yolo'                           -> starts with `-`
agent.agent_timeout_seconds = 0                  -> must be a number from
agent.allow_weakening = 1                        -> must be true or false
agent.allow_hosts = ['https://a.test']           -> not a host
agent.allow_hosts = ['*']                        -> not a host
agent.base_url = 'localhost:8000/v1'             -> not an HTTP or HTTPS URL
agent.base_url = 'http://a.test/v1/responses'    -> remove /responses
agent.command = 'my-agent --go'                  -> not split by a shell
runner.max_iterations = 0                        -> a whole number from 1
runner.max_iterations = 2.5                      -> must be a whole number
runner.poll_seconds = nan                        -> must be a number
runner.cpus = -1                                 -> must be a number from
runner.memory = 32                               -> is 32 B, less than
runner.memory = '1,5g'                           -> is not a size
runner.toolchain = []                            -> empty list
runner.download_volume = '/var/cache'            -> not the name of a volume
runner.download_volume = 'spack-agent-store-gcc' -> a store volume
runner.system_packages = ['bc', '-y']            -> is no package's name
runner.toolchain = 'gcc@12:'                     -> give one version
runner.externals = 'openmp'                      -> did you mean
runner.externals = ['cuda', 'cuda-math']         -> both give cuda
runner.mounts = ['/usr']                         -> would hide the container's own files
runner.mounts = ['absent']                       -> does not exist
runner.base_image = 'debian AS x'                -> not the name of an image
runner.spack_ref = 1.10                          -> must be text
runner.spack_ref = '--all'                       -> cannot be the name of a branch
runner.spack_checkout = 'foo'                    -> has no bin/spack
runner.packages_checkout = 'foo'                 -> has no builtin repository
agent.profile = 'absent.toml'                    -> does not exist
runner.gpus = 'both'                             -> is not a choice of GPUs
runner.gpus = [0, -1]                            -> is not a choice of GPUs
"#,
    );
    let shown = project.shown(project.load(""));
    assert!(shown.starts_with("goal.spec is missing"), "{shown}");
    let shown = project.shown(Config::load(&project.root));
    assert!(shown.contains("is not a file"), "{shown}");
    let absent = Config::load(&project.root.join("x"));
    assert!(matches!(absent, Err(Error::NotFound(_))));
}

#[test]
fn keys_that_contradict_one_another_are_refused() {
    let cases = r#"
agent.kind = 'command'                     -> there is no agent.command
agent.kind = 'command'; agent.command = [] -> there is no agent.command
agent.command = ['a']                      -> add kind = "command"
agent.base_url = 'http://a.test/v1'        -> needs a model
agent.api_key_env = 'MY_KEY'               -> no endpoint
runner.backend = 'host'                    -> there is no workspace.host_spack_executable
HOST; runner.network = 'none'              -> cannot cut off the network
HOST; runner.spack_checkout = 'spack'      -> chooses a Spack
"#;
    let host = "workspace.host_spack_executable = 'spack/bin/spack'";
    Project::new().refuses_each(&cases.replace("HOST", host));
}

#[test]
fn a_pasted_key_is_never_repeated() {
    let project = Project::new();
    let key = "MadeUp0123456789MadeUp";
    let cases = r"
agent.api_key_env = 'sk-KEY'                -> not the key itself
agent.api_key_env = 'x_KEY'                 -> not the key itself
agent.api_key_env = '''; KEY'''             -> not the key itself
agent.api_key_env = [; 'KEY']               -> must be text
agent.api_key_env = KEY                     -> not valid TOML
agent.api_key_env: KEY                      -> not valid TOML
agent.api_key = 'KEY'                       -> did you mean api_key_env?
agent = { api_key_env = 'KEY', kind = 'x' } -> agent.kind cannot be
agent.base_url = 'https://KEY@a.test/v1'    -> holds credentials
agent.base_url = 'https://me:KEY@a.test/v1  -> not valid TOML
agent.base_url = 'https://a.test/v1?k=KEY'  -> cannot have a `?`
goal.url = 'https://me:KEY@a.test/f.tgz'    -> holds credentials
";
    for (line, expected) in rows(cases) {
        let shown = project.shown(project.with(&line.replace("KEY", key)));
        assert!(
            shown.contains(expected) && !shown.contains("MadeUp"),
            "{shown}"
        );
    }
}

#[test]
fn a_line_with_no_secret_is_shown_whole() {
    let project = Project::new();
    for line in [
        "agent.allow_all_urls = 3",
        "goal.context = 'the url is' wrong",
    ] {
        project.refuses(line, line);
    }
}
