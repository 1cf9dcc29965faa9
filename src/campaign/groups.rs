//! Sorts the packages that were not verified by what stopped them, so that each cause is read once.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

use super::record::{Cause, Member, State};

/// One cause, with the packages that have it, and those that it holds up.
#[derive(Debug, Serialize)]
pub struct Group {
    /// `Failed` or `Error`. `Blocked` if nothing has failed, and a release is lacking.
    pub state: State,
    /// As the first of the packages has it.
    #[serde(flatten)]
    pub cause: Cause,
    /// The packages that have the cause. A dependency need not be one of the campaign's.
    pub packages: Vec<String>,
    /// The packages behind those, also indirectly.
    pub blocked: Vec<String>,
}

/// The groups, by state, and within that the one that stops the most packages first.
pub fn groups<'a>(members: impl IntoIterator<Item = &'a Member>) -> Vec<Group> {
    let members: Vec<_> = members.into_iter().collect();
    let by_name: HashMap<_, _> = members.iter().map(|it| (&*it.package, *it)).collect();
    let (mut groups, mut places) = (Vec::<Group>::new(), HashMap::new());
    let is_stopped =
        |it: &&&Member| matches!(it.state, State::Failed | State::Blocked | State::Error);
    for member in members.iter().filter(is_stopped) {
        let source = source(member, &by_name);
        let Some(cause) = &source.cause else { continue };
        let state = match source.state {
            State::Blocked if source.prerequisites.is_empty() => State::Failed,
            state => state,
        };
        let place = *places.entry((state, &cause.signature)).or_insert_with(|| {
            groups.push(Group {
                state,
                cause: cause.clone(),
                packages: Vec::new(),
                blocked: Vec::new(),
            });
            groups.len() - 1
        });
        let group = &mut groups[place];
        if source.state == State::Blocked {
            group.packages.extend(source.blocked_by.iter().cloned());
        } else {
            group.packages.push(source.package.clone());
        }
        if member.state == State::Blocked {
            group.blocked.push(member.package.clone());
        }
    }
    for group in &mut groups {
        group.packages.sort();
        group.packages.dedup();
    }
    groups.sort_by_key(|it| (it.state, Reverse(it.packages.len() + it.blocked.len())));
    groups
}

/// The last package that has a cause, along the chain of those that block `member`.
fn source<'a>(member: &'a Member, by_name: &HashMap<&str, &'a Member>) -> &'a Member {
    let mut chain = vec![member];
    loop {
        let last = chain[chain.len() - 1];
        let mut blockers = (last.blocked_by.iter()).filter_map(|name| by_name.get(name.as_str()));
        let is_new = |it: &Member| chain.iter().all(|seen| seen.package != it.package);
        let has_cause = |it: &Member| it.cause.is_some() && it.state != State::Unchanged;
        // Why a dependency got no new version does not tell why its present one fails to build.
        let explains = |it: &Member| {
            let has_failed_to_build = it.cause.iter().any(|cause| cause.category.is_some());
            !last.prerequisites.is_empty() || (it.version.is_none() && has_failed_to_build)
        };
        match blockers.find(|it| has_cause(it) && explains(it) && !it.state.is_open() && is_new(it))
        {
            Some(next) if last.state == State::Blocked => chain.push(next),
            _ => return last,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::Category;

    fn member(name: &str, state: State, text: &str, blocked_by: &[&str]) -> Member {
        let mut cause = Cause::stated(blocked_by.first().unwrap_or(&name), text, None);
        cause.category = (state != State::Error).then_some(Category::Compile);
        Member {
            blocked_by: blocked_by.iter().map(ToString::to_string).collect(),
            ..Member::waiting(name.parse().unwrap(), None).ended(state, cause)
        }
    }

    #[test]
    fn a_cause_is_named_once_with_all_that_have_it_and_all_behind_them() {
        let members = [
            member("alone", State::Failed, "no such file", &[]),
            member("top", State::Blocked, "needs middle", &["middle"]),
            member("middle", State::Blocked, "needs py-one", &["py-one"]),
            member("py-one", State::Failed, "one: no module named wheel", &[]),
            member("py-two", State::Failed, "two: no module named wheel", &[]),
            member("left", State::Blocked, "'x' undeclared", &["outsider"]),
            member("right", State::Blocked, "'x' undeclared", &["outsider"]),
            member("far", State::Error, "no such file", &[]),
            member("hen", State::Blocked, "a circle", &["egg"]),
            member("egg", State::Blocked, "a circle", &["hen"]),
        ];
        let line = |it: &Group| {
            let (packages, blocked) = (it.packages.join(" "), it.blocked.join(" "));
            format!("{}: {packages} < {blocked}", it.state)
        };
        assert_eq!(
            groups(&members).iter().map(line).collect::<Vec<_>>(),
            [
                "failed: py-one py-two < top middle",
                "failed: egg hen < hen egg",
                "failed: outsider < left right",
                "failed: alone < ",
                "error: far < ",
            ]
        );
    }

    #[test]
    fn a_broken_dependency_is_not_hidden_by_what_became_of_its_update() {
        for (state, version) in [(State::Error, None), (State::Failed, Some("2.0".into()))] {
            let members = [
                member("top", State::Blocked, "'x' undeclared", &["lib"]),
                Member {
                    version,
                    ..member("lib", state, "something else", &[])
                },
            ];
            let found = groups(&members);
            assert_eq!(found.len(), 2);
            assert_eq!(found[0].cause.text, "'x' undeclared");
            assert_eq!(found[0].blocked, ["top"]);
        }
    }
}
