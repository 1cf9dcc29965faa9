//! Ending, adopting and removing jobs, and the volumes that they hold.

use super::*;
use crate::files::Digest;

on_both_backends!(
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

async fn cancelling_ends_every_process_and_keeps_the_log(builder: Bench) {
    let mut bystander = tokio::process::Command::new("sleep");
    let mut bystander = bystander.arg("600").kill_on_drop(true).spawn().unwrap();
    let job = builder.marked(builder.job(SPRAWLING));
    let (end, ()) = tokio::join!(builder.end(&job), async {
        builder.ready().await;
        assert!(builder.processes() >= 5);
        builder.cancel.cancel();
    });
    assert_eq!(end, End::Cancelled);
    assert_eq!(builder.processes(), 0);
    assert_eq!(builder.log(), "ready\n");
    assert_eq!(builder.runner.own_jobs().await.unwrap(), []);
    assert!(bystander.try_wait().unwrap().is_none());
    assert_eq!(
        builder.end(&job).await,
        End::Cancelled,
        "nothing starts now"
    );
}

async fn a_timeout_removes_the_job_after_heartbeats(builder: Bench) {
    let mut job = builder.marked(builder.job("sleep 600"));
    job.timeout = Some(Duration::from_secs(1));
    assert_eq!(builder.end(&job).await, End::TimedOut);
    assert_eq!(builder.processes(), 0);
    assert_eq!(builder.runner.own_jobs().await.unwrap(), []);
    let events = builder.events.lock().unwrap();
    assert!(events.iter().any(|e| matches!(e, Event::Heartbeat { .. })));
}

async fn a_running_job_is_adopted_and_not_started_again(mut builder: Bench) {
    let mut job = builder.job(GATED);
    job.labels.insert("store".into(), "a b,c".into());
    assert!(!builder.runner.can_adopt(&job).await.unwrap());
    builder.abandon(&job).await;
    builder.restart().await;

    let found = builder.runner.own_jobs().await.unwrap().remove(0);
    assert!(found.running && found.name == job.name && found.labels == job.labels);
    assert!(builder.runner.can_adopt(&job).await.unwrap());
    let (end, ()) = tokio::join!(builder.end(&job), async {
        builder.ready().await;
        fs::write(builder.path("work/gate"), "").unwrap();
    });
    assert_eq!(end, End::Exited(3));
    assert_eq!(builder.lines(), ["ready", "done"]);
    assert_eq!(starts(&builder), 1);
}

async fn a_finished_job_is_adopted_until_it_is_removed(mut builder: Bench) {
    let job = builder.job("echo started | tee -a starts; exit 3");
    let first = builder.runner.run(&job).await.unwrap();
    builder.restart().await;
    assert_eq!(builder.runner.run(&job).await.unwrap(), first);
    assert_eq!((builder.lines().len(), starts(&builder)), (1, 1));

    let found = builder.runner.own_jobs().await.unwrap().remove(0);
    assert_eq!(builder.runner.remove_own().await.unwrap(), 1);
    builder.runner.remove(&found).await.unwrap();
    assert!(!found.running && !found.dir.path.exists());
    assert_eq!(builder.end(&job).await, End::Exited(3));
    assert_eq!((builder.log().as_str(), starts(&builder)), ("started\n", 2));
}

async fn other_inputs_replace_a_running_job(builder: Bench) {
    let mut job = builder.marked(builder.job("[ -e gate ] && exit; echo ready; sleep 600"));
    builder.abandon(&job).await;
    job.inputs = Some(Digest::of(["an edited recipe"]));
    fs::write(builder.path("work/gate"), "").unwrap();
    assert!(!builder.runner.can_adopt(&job).await.unwrap());
    assert_eq!(builder.output(&job).await, "");
    assert_eq!(builder.processes(), 0);
}

async fn a_job_whose_log_has_gone_starts_afresh(builder: Bench) {
    let job = builder.job("echo started | tee -a starts");
    builder.output(&job).await;
    fs::remove_file(&job.log).unwrap();
    assert_eq!(builder.output(&job).await, "started\n");
    assert_eq!(starts(&builder), 2);
}

async fn a_job_removed_by_another_process_is_an_error(builder: Bench) {
    let job = builder.job(GATED);
    let (outcome, ()) = tokio::join!(builder.runner.run(&job), async {
        builder.ready().await;
        builder.runner.remove_own().await.unwrap();
    });
    assert!(matches!(outcome, Err(Error::JobGone(_))), "{outcome:?}");
}

async fn a_volume_lasts_and_cannot_be_removed_in_use(builder: Bench) {
    let (volume, job) = with_volume(&builder, "echo kept >file; echo ready; sleep 600").await;
    builder.abandon(&job).await;
    let refused = builder.runner.remove_volume(&volume).await;
    assert!(matches!(refused, Err(Error::VolumeInUse { .. })));

    builder.runner.remove_own().await.unwrap();
    assert_eq!(
        builder.runner.volume(builder.unique()).await.unwrap(),
        volume
    );
    assert_eq!(fs::read(volume.dir.join("file")).unwrap(), b"kept\n");
    assert!(builder.runner.volumes().await.unwrap().contains(&volume));
    let refused = builder.runner.volume("a/../b").await;
    assert!(matches!(refused, Err(Error::VolumeName(_))));
}

async fn a_removed_volume_is_not_made_again(builder: Bench) {
    let longer = format!("{}-longer", builder.unique());
    let longer = builder.runner.volume(&longer).await.unwrap();
    let (volume, job) = with_volume(&builder, "true").await;
    for _ in 0..2 {
        builder.runner.remove_volume(&volume).await.unwrap();
    }
    let outcome = builder.runner.run(&job).await;
    assert!(matches!(outcome, Err(Error::VolumeGone(_))), "{outcome:?}");
    let volumes = builder.runner.volumes().await.unwrap();
    assert!(volumes.contains(&longer) && !volumes.contains(&volume));
}

async fn with_volume(builder: &Bench, script: &str) -> (Volume, Job) {
    let volume = builder.runner.volume(builder.unique()).await.unwrap();
    let mount = Mount {
        source: Source::Volume(volume.clone()),
        target: "/store".into(),
        access: Access::ReadWrite,
    };
    let mut job = builder.job(&format!("cd \"$0\"; {script}"));
    let dir = mount.path_in(builder.runner.backend());
    job.argv.push(dir.display().to_string());
    job.mounts.push(mount);
    (volume, job)
}

fn starts(builder: &Bench) -> usize {
    let starts = fs::read_to_string(builder.path("work/starts"));
    starts.unwrap().lines().count()
}
