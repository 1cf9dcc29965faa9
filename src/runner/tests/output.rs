//! What goes into a job, and what comes out.

use super::*;

on_every_backend!(
    none_of_200_000_lines_is_lost,
    both_streams_and_the_exit_code_arrive,
    a_daemon_neither_hangs_a_job_nor_survives_it,
    a_late_tee_keeps_its_lines,
    a_job_may_signal_its_own_group,
    input_arguments_and_variables_arrive_whole,
    a_secret_reaches_the_job_and_no_file,
    what_cannot_start_says_why,
);

async fn none_of_200_000_lines_is_lost(bench: Bench) {
    let expected: Vec<_> = (1..=200_000).map(|n: u32| n.to_string()).collect();
    let log = bench.output(&bench.job("seq 200000")).await;
    assert!(log.lines().eq(&expected), "{} lines", log.lines().count());
    assert!(bench.lines() == expected, "{} events", bench.lines().len());
}

async fn both_streams_and_the_exit_code_arrive(bench: Bench) {
    let script = r"echo a; echo b >/dev/stderr; echo c >/dev/stdout; printf '\e[1md'; exit 137";
    assert_eq!(bench.end(&bench.job(script)).await, End::Exited(137));
    assert_eq!(bench.log(), "a\nb\nc\n\x1b[1md");
    assert_eq!(bench.lines(), ["a", "b", "c", "d"]);
}

async fn a_daemon_neither_hangs_a_job_nor_survives_it(bench: Bench) {
    let job = bench.marked(bench.job("setsid sleep 600 & echo done"));
    assert_eq!(bench.output(&job).await, "done\n");
    assert_eq!(bench.processes(), 0);
}

async fn a_late_tee_keeps_its_lines(bench: Bench) {
    let job = bench.job("exec > >(sleep 0.1; tee copy); echo verdict");
    assert_eq!(bench.output(&job).await, "verdict\n");
}

async fn a_job_may_signal_its_own_group(bench: Bench) {
    let job = bench.job("trap 'echo caught' USR1; kill -USR1 0; trap '' TERM; kill 0; echo done");
    assert_eq!(bench.output(&job).await, "caught\ndone\n");
}

async fn input_arguments_and_variables_arrive_whole(bench: Bench) {
    let mut job = bench.job(r#"/bin/cat; printf '[%s]' "$0" "$1" "$VALUE" "$PATH""#);
    job.argv[0] = "/bin/bash".into();
    job.argv.extend(["a 'b'".into(), String::new()]);
    job.env.insert("VALUE".into(), "$x\n\"y\"".into());
    job.env.insert("PATH".into(), "/nowhere".into());
    fs::write(bench.path("prompt"), "input").unwrap();
    job.stdin = Some(bench.path("prompt"));
    let expected = "input[a 'b'][][$x\n\"y\"][/nowhere]";
    assert_eq!(bench.output(&job).await, expected);
}

async fn a_secret_reaches_the_job_and_no_file(bench: Bench) {
    let secret = "made-up '$token' value";
    let mut job = bench.job(r#"echo "$TOKEN" | tr a-z A-Z; echo "$TOKEN""#);
    job.secrets.insert("TOKEN".into(), secret.into());
    let expected = [secret.to_uppercase(), "*".repeat(secret.len())];
    assert!(bench.output(&job).await.lines().eq(&expected));
    assert_eq!(bench.lines(), expected);

    let mut dirs = vec![bench.path("")];
    dirs.extend(bench.runner.private_dir().map(Path::to_owned));
    if bench.runner.backend() == Backend::Podman {
        let id = &bench.runner.own_jobs().await.unwrap()[0].id;
        let stored = containers::podman(&["inspect", id]);
        assert!(stored.contains("TOKEN") && !stored.contains("made-up"));
    }
    for entry in dirs.iter().flat_map(walkdir::WalkDir::new).flatten() {
        let path = entry.into_path();
        let text = fs::read_to_string(&path).unwrap_or_default();
        assert!(!text.contains("made-up"), "{}", path.display());
    }
}

async fn what_cannot_start_says_why(bench: Bench) {
    type Change = fn(&mut Job);
    let changes: [(Change, &str); 5] = [
        (|job| job.argv = vec!["no-such".into()], "`no-such` was not"),
        (|job| job.argv = vec!["/etc/passwd".into()], "executable"),
        (|job| job.argv.clear(), "empty"),
        (|job| job.stdin = Some("/no/input".into()), "/no/input"),
        (|job| job.workdir = "/no/dir".into(), "/no/dir"),
    ];
    for (change, expected) in changes {
        let mut job = bench.job("true");
        change(&mut job);
        let end = bench.end(&job).await;
        let says_why = matches!(&end, End::CouldNotStart(why) if why.contains(expected));
        assert!(says_why, "{expected}: {end:?}");
        assert_eq!(bench.runner.own_jobs().await.unwrap(), []);
    }
}

#[tokio::test]
async fn the_host_backend_warns_once_and_records_each_time() {
    let bench = Bench::new(Backend::Host).await;
    for script in ["true", ":"] {
        let outcome = bench.runner.run(&bench.job(script)).await.unwrap();
        assert_eq!(outcome.warnings.len(), 2, "isolation and network");
        assert_eq!(outcome.peak_memory, None);
    }
    let events = bench.events.lock().unwrap();
    let warnings = events.iter().filter(|e| matches!(e, Event::Warning(_)));
    assert_eq!(warnings.count(), 2);
}

#[tokio::test]
async fn the_host_hides_what_a_job_does_not_run_with_or_says_that_it_cannot() {
    let bench = Bench::new(Backend::Host).await;
    let mut job = bench.job("cat private/file tools/file");
    let shown = job.clone();
    for name in ["private", "tools"] {
        let dir = bench.path("work").join(name);
        crate::files::write(&dir.join("file"), format!("in {name}\n")).unwrap();
        let hidden = Source::Hidden(dir.clone());
        job.mounts.push(Mount::new(hidden, dir, Access::ReadOnly));
    }
    let search = format!("/usr/bin:/bin:{}", bench.path("work/tools/bin").display());
    job.env.insert("PATH".into(), search);
    assert_eq!(bench.end(&job).await, End::Exited(1));
    assert!(
        bench
            .log()
            .ends_with("No such file or directory\nin tools\n")
    );
    let env = job.env.clone();
    let can_adopt = bench.runner.can_adopt(&Job { env, ..shown }).await;
    assert!(can_adopt.unwrap(), "ignored files make no other job");

    job.env.insert("SPACK_AGENT_PYTHON".into(), "false".into());
    let warnings = bench.runner.run(&job).await.unwrap().warnings;
    assert!(warnings.last().unwrap().contains("no mount namespace"));
    assert_eq!(bench.log(), "in private\nin tools\n");
}
