//! Ending, adopting and removing jobs, and the volumes that they hold.

use super::*;
use crate::files::Digest;

on_every_backend!(
    cancelling_ends_every_process_and_keeps_the_log,
    a_timeout_removes_the_job_after_heartbeats,
    a_running_job_is_adopted_and_not_started_again,
    a_finished_job_is_adopted_until_it_is_removed,
    other_inputs_replace_a_running_job,
    a_job_whose_log_has_gone_starts_afresh,
    a_job_removed_by_another_process_is_an_error,
    a_volume_lasts_and_cannot_be_removed_in_use,
    a_removed_volume_is_not_made_again,
);

/// Children in a group and a session of their own, and an orphan with an empty environment.
const SPRAWLING: &str = "
    setsid sleep 600 &
    (setsid sleep 600 &)
    (env -i MARK=$MARK sleep 600 &)
    set -m
    sleep 600 &
    echo ready
    wait";

const GATED: &str = "
    echo started >>starts
    echo ready
    until [ -e gate ]; do sleep 0.02; done
    echo done
    exit 3";

async fn cancelling_ends_every_process_and_keeps_the_log(bench: Bench) {
    let mut bystander = tokio::process::Command::new("sleep");
    let mut bystander = bystander.arg("600").kill_on_drop(true).spawn().unwrap();
    let job = bench.marked(bench.job(SPRAWLING));
    let (end, ()) = tokio::join!(bench.end(&job), async {
        bench.ready().await;
        assert!(bench.processes() >= 5);
        bench.cancel.cancel();
    });
    assert_eq!(end, End::Cancelled);
    assert_eq!(bench.processes(), 0);
    assert_eq!(bench.log(), "ready\n");
    assert_eq!(bench.runner.own_jobs().await.unwrap(), []);
    assert!(bystander.try_wait().unwrap().is_none());
    assert_eq!(bench.end(&job).await, End::Cancelled, "nothing starts now");
}

async fn a_timeout_removes_the_job_after_heartbeats(bench: Bench) {
    let mut job = bench.marked(bench.job("sleep 600"));
    job.timeout = Some(Duration::from_secs(1));
    assert_eq!(bench.end(&job).await, End::TimedOut);
    assert_eq!(bench.processes(), 0);
    assert_eq!(bench.runner.own_jobs().await.unwrap(), []);
    let events = bench.events.lock().unwrap();
    assert!(events.iter().any(|e| matches!(e, Event::Heartbeat { .. })));
}

async fn a_running_job_is_adopted_and_not_started_again(mut bench: Bench) {
    let mut job = bench.job(GATED);
    job.labels.insert("store".into(), "a b,c".into());
    assert!(!bench.runner.can_adopt(&job).await.unwrap());
    bench.abandon(&job).await;
    bench.restart().await;

    let found = bench.runner.own_jobs().await.unwrap().remove(0);
    assert!(found.running && found.name == job.name && found.labels == job.labels);
    assert!(bench.runner.can_adopt(&job).await.unwrap());
    let (end, ()) = tokio::join!(bench.end(&job), async {
        bench.ready().await;
        fs::write(bench.path("work/gate"), "").unwrap();
    });
    assert_eq!(end, End::Exited(3));
    assert_eq!(bench.lines(), ["ready", "done"]);
    assert_eq!(starts(&bench), 1);
}

async fn a_finished_job_is_adopted_until_it_is_removed(mut bench: Bench) {
    let job = bench.job("echo started | tee -a starts; exit 3");
    let first = bench.runner.run(&job).await.unwrap();
    bench.restart().await;
    assert_eq!(bench.runner.run(&job).await.unwrap(), first);
    assert_eq!((bench.lines().len(), starts(&bench)), (1, 1));

    let found = bench.runner.own_jobs().await.unwrap().remove(0);
    assert_eq!(bench.runner.remove_own().await.unwrap(), 1);
    bench.runner.remove(&found).await.unwrap();
    assert!(!found.running && !found.dir.path.exists());
    assert_eq!(bench.end(&job).await, End::Exited(3));
    assert_eq!((bench.log().as_str(), starts(&bench)), ("started\n", 2));
}

async fn other_inputs_replace_a_running_job(bench: Bench) {
    let mut job = bench.marked(bench.job("[ -e gate ] && exit; echo ready; sleep 600"));
    bench.abandon(&job).await;
    job.inputs = Some(Digest::of(["an edited recipe"]));
    fs::write(bench.path("work/gate"), "").unwrap();
    assert!(!bench.runner.can_adopt(&job).await.unwrap());
    assert_eq!(bench.output(&job).await, "");
    assert_eq!(bench.processes(), 0);
}

async fn a_job_whose_log_has_gone_starts_afresh(bench: Bench) {
    let job = bench.job("echo started | tee -a starts");
    bench.output(&job).await;
    fs::remove_file(&job.log).unwrap();
    assert_eq!(bench.output(&job).await, "started\n");
    assert_eq!(starts(&bench), 2);
}

async fn a_job_removed_by_another_process_is_an_error(bench: Bench) {
    let job = bench.job(GATED);
    let (outcome, ()) = tokio::join!(bench.runner.run(&job), async {
        bench.ready().await;
        bench.runner.remove_own().await.unwrap();
    });
    assert!(matches!(outcome, Err(Error::JobGone(_))), "{outcome:?}");
}

async fn a_volume_lasts_and_cannot_be_removed_in_use(bench: Bench) {
    let (volume, job) = with_volume(&bench, "echo kept >file; echo ready; sleep 600").await;
    bench.abandon(&job).await;
    let refused = bench.runner.remove_volume(&volume).await;
    assert!(matches!(refused, Err(Error::VolumeInUse { .. })));

    bench.runner.remove_own().await.unwrap();
    assert_eq!(bench.runner.volume(bench.unique()).await.unwrap(), volume);
    assert_eq!(fs::read(volume.dir.join("file")).unwrap(), b"kept\n");
    assert!(bench.runner.volumes().await.unwrap().contains(&volume));
    let refused = bench.runner.volume("a/../b").await;
    assert!(matches!(refused, Err(Error::VolumeName(_))));

    let scratch = bench.runner.scratch_volume().await.unwrap();
    let owned = (bench.unique().to_owned(), scratch.clone());
    assert!(
        bench
            .runner
            .scratch_volumes()
            .await
            .unwrap()
            .contains(&owned)
    );
    bench.runner.remove_volume(&scratch).await.unwrap();
    assert!(
        !bench
            .runner
            .scratch_volumes()
            .await
            .unwrap()
            .contains(&owned)
    );
}

async fn a_removed_volume_is_not_made_again(bench: Bench) {
    let longer = format!("{}-longer", bench.unique());
    let longer = bench.runner.volume(&longer).await.unwrap();
    let (volume, job) = with_volume(&bench, "true").await;
    for _ in 0..2 {
        bench.runner.remove_volume(&volume).await.unwrap();
    }
    let outcome = bench.runner.run(&job).await;
    assert!(matches!(outcome, Err(Error::VolumeGone(_))), "{outcome:?}");
    let volumes = bench.runner.volumes().await.unwrap();
    assert!(volumes.contains(&longer) && !volumes.contains(&volume));
}

async fn with_volume(bench: &Bench, script: &str) -> (Volume, Job) {
    let volume = bench.runner.volume(bench.unique()).await.unwrap();
    let mount = Mount::new(Source::Volume(volume.clone()), "/store", Access::ReadWrite);
    let mut job = bench.job(&format!("cd \"$0\"; {script}"));
    let dir = mount.path_in(bench.runner.backend());
    job.argv.push(dir.display().to_string());
    job.mounts.push(mount);
    (volume, job)
}

fn starts(bench: &Bench) -> usize {
    let starts = fs::read_to_string(bench.path("work/starts"));
    starts.unwrap().lines().count()
}
