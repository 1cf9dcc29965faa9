//! The token budget.

use super::*;

const SMALL: &str = "plugins.budget = {window = 4000, result_bytes = 300}";
const WINDOW_BYTES: usize = 12_000;

fn read(number: usize, bytes: usize) -> String {
    format!(r#"read {{"path":"data/{number}.txt","bytes":{bytes}}}"#)
}

/// The request fits, and each call is followed at once by its result.
fn assert_sound(view: &View) {
    let messages = json!(view.messages());
    assert!(view.bytes() <= WINDOW_BYTES * 9 / 10, "{}", view.bytes());
    let mut open = VecDeque::new();
    for message in messages.as_array().unwrap() {
        assert_eq!(message.get("tool_call_id"), open.pop_front(), "{messages}");
        open.extend(
            message["tool_calls"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|it| &it["id"]),
        );
    }
    assert!(open.is_empty());
}

#[tokio::test]
async fn the_bands_apply_in_order_change_only_the_view_and_replay_exactly() {
    let (desk, chat) = Desk::start(SMALL);
    locked(&desk.stand_in.answers).push_back(Answer::Approved);
    desk.turn(
        &chat,
        "the goal",
        vec![calling(&[r#"edit {"path":"config"}"#])],
    )
    .await;
    for number in 0..60 {
        let calls = calling(&[&read(number, 2000), &read(number, 10)]);
        desk.turn(&chat, &format!("step {number}"), vec![calls])
            .await;
    }
    let (views, events) = (desk.views(), events(&chat));
    views.iter().for_each(assert_sound);

    let (mut replayed, mut first_uses) = (View::default(), Vec::new());
    for event in &events {
        if let Some(band) = event["band"].as_str() {
            let percent = replayed.bytes().div_ceil(3) * 100 / 4000;
            let from = [("trim", 60), ("reduce", 75), ("checkpoint", 90)];
            assert!(
                from.iter().any(|it| it.0 == band && percent >= it.1),
                "{band} at {percent}"
            );
            first_uses.extend((!first_uses.contains(&band)).then_some(band));
        }
        replayed.apply(&serde_json::from_value(event.clone()).unwrap());
    }
    assert_eq!(first_uses, ["trim", "reduce", "checkpoint"]);
    let whole = |event: &&Value| event["content"].as_str().is_some_and(|it| it.len() == 2008);
    assert_eq!(events.iter().filter(whole).count(), 60);

    let last = json!(views.last().unwrap().messages());
    for kept in [
        "Goal: the goal",
        "approved: config new",
        "- data/",
        "[earlier call] read",
        "left out …]",
        "étail",
    ] {
        assert!(last.to_string().contains(kept), "no {kept} in {last}");
    }
    let log = SessionLog::open(&desk.dir.path().join(SessionLog::FILE)).unwrap();
    assert_eq!(
        json!(log.request(chat.id(), views.len()).unwrap().1.messages()),
        last
    );
}

#[tokio::test]
async fn one_long_turn_fits_too_and_keeps_its_request() {
    let (desk, chat) = Desk::start(SMALL);
    let replies = (0..99).map(|number| calling(&[&read(number, 50_000), &read(number, 0)]));
    let turn = desk.turn(&chat, "the task", replies.collect()).await;
    assert_eq!(turn.ending, Ending::Completed);
    for view in desk.views() {
        assert_sound(&view);
        assert_eq!(view.request(), "the task");
    }
}

#[tokio::test]
async fn the_newest_result_arrives_whole_unless_it_is_too_much_by_itself() {
    let (desk, chat) = Desk::start(SMALL);
    let mut replies: Vec<_> = (0..60).map(|it| calling(&[&read(it, 5000)])).collect();
    replies.insert(1, calling(&[&read(99, 11_000)]));
    desk.turn(&chat, "the task", replies).await;
    let views = desk.views();
    assert_eq!(views.len(), 62);
    for (number, view) in views.iter().enumerate().skip(1) {
        assert_sound(view);
        let newest = view.exchanges().next_back().unwrap().result.as_ref();
        let is_cut = newest.unwrap().content.contains("left out");
        assert_eq!(is_cut, number == 2, "request {number}");
    }
    assert_eq!(views[2].exchanges().count(), 2, "the rest is kept");
}

#[tokio::test]
async fn a_message_that_cannot_fit_is_not_sent_and_does_not_spoil_the_session() {
    let (desk, chat) = Desk::start(SMALL);
    let turn = desk
        .turn(&chat, &"word ".repeat(WINDOW_BYTES), Vec::new())
        .await;
    assert!(
        turn.failure
            .unwrap()
            .message
            .ends_with("the window holds 4000")
    );
    assert!(desk.views().is_empty());
    assert_eq!(desk.turn(&chat, "shorter", Vec::new()).await.answer, "done");
}
