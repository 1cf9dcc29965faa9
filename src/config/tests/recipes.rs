//! Where the recipe is, which decides what an agent may write to.

use super::*;

#[test]
fn a_recipe_can_be_named_in_several_ways() {
    let project = Project::new();
    let root = project.root.join(BUILTIN);
    for package in ["zlib", "not_yet"] {
        let recipe = root.join(format!("packages/{package}/package.py"));
        for written in [
            format!("packages/{package}/package.py"),
            format!("packages/{package}"),
            format!("./packages/zlib/../{package}/"),
            recipe.display().to_string(),
        ] {
            let config = project
                .with(&format!("workspace.recipe_path = '{written}'"))
                .unwrap();
            assert_eq!(config.workspace.recipe, recipe);
        }
    }
    assert!(!root.join("packages/not_yet").exists());
}

#[test]
fn a_recipe_is_a_package_py_in_its_own_directory() {
    let project = Project::new();
    let cases = r"
../../zlib/package.py              -> leaves the package repository
packages/new/../../../x/package.py -> leaves the package repository
packages/package.py                -> a package's own directory
packages                           -> a package's own directory
build_systems/package.py           -> a package's own directory
packages/zlib/old/package.py       -> a package's own directory
packages/zlib/recipe.py            -> a package's own directory
packages/py-foo/package.py         -> Spack looks for packages/py_foo/package.py
packages/7zip                      -> Spack looks for packages/_7zip/package.py
";
    for (written, expected) in rows(cases) {
        project.refuses(&format!("workspace.recipe_path = '{written}'"), expected);
    }
}

#[test]
fn no_link_leads_out() {
    let project = Project::new();
    let packages = project.root.join(BUILTIN).join("packages");
    let outside = project.root.join("foo");
    symlink(&outside, packages.join("linked")).unwrap();
    symlink(outside.join("gone"), packages.join("dangling")).unwrap();
    fs::create_dir(packages.join("file")).unwrap();
    symlink(outside.join("main.c"), packages.join("file/package.py")).unwrap();
    symlink(&outside, project.root.join("spack-packages/linked")).unwrap();
    project.write("spack-packages/v1/repo.yaml", "repo: {namespace: old}");
    symlink(&outside, project.root.join("spack-packages/v1/packages")).unwrap();
    project.refuses_each(
        r"
workspace.recipe_path = 'packages/linked'         -> leaves the package repository
workspace.recipe_path = 'packages/linked/../zlib' -> leaves the package repository
goal.spec = 'linked'                              -> leaves the package repository
goal.spec = 'file'                                -> leaves the package repository
goal.spec = 'dangling'                            -> cannot be followed
agent.writable_packages = ['linked']              -> leaves the package repository
agent.writable_packages = ['../x']                -> no package in builtin can be called
workspace.spack_repository = 'linked'             -> outside the writable repository
workspace.spack_repository = '..'                 -> outside the writable repository
workspace.spack_repository = 'v1'                 -> outside the writable repository
",
    );
}

#[test]
fn the_recipes_directory_is_the_first_writable_one() {
    let project = Project::new();
    let config = project
        .with("agent.writable_packages = ['zlib', 'py-foo', '7zip']")
        .unwrap();
    let packages = project.root.join(BUILTIN).join("packages");
    assert_eq!(
        config.agent.writable_dirs,
        ["py_foo", "zlib", "_7zip"].map(|it| packages.join(it))
    );
    let lines =
        format!("goal.spec = 'zlib'\nworkspace.source_repository = '{BUILTIN}/packages/zlib'");
    project.refuses(&lines, "which the agent may write to");
}

#[test]
fn the_repository_is_found_where_there_is_no_doubt() {
    let project = Project::new();
    let lines = |spec| format!("workspace.writable_repository = 'site'\ngoal.spec = '{spec}'");
    let namespace = |spec| {
        project
            .with(&lines(spec))
            .unwrap()
            .workspace
            .repository
            .namespace
    };
    project.repository("site/spack_repo/one", "a");
    assert_eq!(namespace("new"), "one");
    project.refuses(&lines("builtin.a"), "the one to edit is in one");
    for inner in ["site/spack_repo", "site/spack_repo/one"] {
        let result = project.with(&format!("workspace.writable_repository = '{inner}'"));
        assert!(project.shown(result).ends_with("hint: name site"));
    }
    project.repository("site/spack_repo/two", "b");
    assert_eq!(namespace("b"), "two");
    assert_eq!(namespace("two.new"), "two");
    let several = "several package repositories: spack_repo/one, spack_repo/two";
    project.refuses(&lines("new"), several);
    project.refuses_each(
        r"
workspace.writable_repository = 'foo'                -> holds no package repository
workspace.spack_repository = 'repos'                 -> it has no repo.yaml
",
    );
}
