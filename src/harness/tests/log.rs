//! The session log.

use super::*;

fn database(desk: &Desk) -> rusqlite::Connection {
    rusqlite::Connection::open(desk.dir.path().join(SessionLog::FILE)).unwrap()
}

#[tokio::test]
async fn workers_are_logged_below_their_callers_and_numbered_on_after_a_resume() {
    let (desk, chat) = Desk::start("");
    desk.turn(&chat, "go", vec![calling(&["code"]), calling(&["web"])])
        .await;
    drop(chat);
    let chat = desk.open("", Session::Latest).unwrap();
    desk.turn(&chat, "more", vec![calling(&["code"])]).await;
    let events = events(&chat);
    let ends = events
        .windows(2)
        .filter(|pair| pair[1]["type"] == "turn/end");
    let ends: Vec<_> = ends
        .map(|pair| format!("{} {}", pair[1]["agent"], pair[0]["type"]))
        .collect();
    assert_eq!(
        ends.join(", ").replace('"', ""),
        "main/code-1/web-2 code/manifest, main/code-1 code/manifest, main model/reply, \
         main/code-3 code/manifest, main model/reply"
    );
    assert!(
        (1..)
            .zip(&events)
            .all(|(number, event)| event["sequence"] == number)
    );
}

#[tokio::test]
async fn the_log_is_append_only_and_what_cannot_be_logged_is_not_run() {
    let (desk, chat) = Desk::start("");
    desk.turn(&chat, "go", Vec::new()).await;
    let database = database(&desk);
    for change in ["DELETE FROM events", "UPDATE events SET agent = ''"] {
        let error = database.execute(change, []).unwrap_err();
        assert!(error.to_string().contains("append-only"), "{error}");
    }
    let full = "CREATE TRIGGER disk BEFORE INSERT ON events WHEN NEW.type = 'tool/call' \
                BEGIN SELECT RAISE(ABORT, 'disk full'); END";
    database.execute(full, []).unwrap();
    let turn = desk.turn(&chat, "go", vec![calling(&["read"])]).await;
    assert!(turn.failure.unwrap().message.ends_with("disk full"));
    assert_eq!(desk.runs(), "");
}

#[test]
fn a_newer_or_foreign_database_is_refused_and_left_alone() {
    for (change, complaint) in [
        ("PRAGMA user_version = 2", "has format version 2"),
        ("PRAGMA application_id = 0", "some other database"),
    ] {
        let (desk, chat) = Desk::start("");
        drop(chat);
        database(&desk).execute_batch(change).unwrap();
        let read = || std::fs::read(desk.dir.path().join(SessionLog::FILE)).unwrap();
        let before = read();
        let error = desk.open("", Session::New).err().unwrap();
        assert!(error.to_string().contains(complaint), "{error}");
        assert!(read() == before);
    }
}

#[tokio::test]
async fn an_unfinished_turn_and_its_malformed_names_are_replayed_as_any_server_takes_them() {
    let (desk, chat) = Desk::start("plugins.loop.max_steps = 1");
    let calls = calling(&["", "functions.read", &"x".repeat(65), "lés", "un-known_1"]);
    let turn = desk.turn(&chat, "go", vec![calls]).await;
    assert_eq!(turn.ending, Ending::StepLimit);
    desk.turn(&chat, "go on", Vec::new()).await;
    let messages = json!(desk.views()[1].messages());
    let each = |list: &Value, pointer: &str| {
        let items = list.as_array().unwrap().iter();
        let texts = items.map(|it| it.pointer(pointer).unwrap().as_str().unwrap());
        texts.collect::<Vec<_>>().join(" ")
    };
    let roles = each(&messages, "/role");
    assert!(roles.ends_with("tool tool assistant user"), "{roles}");
    assert_eq!(
        each(&messages[2]["tool_calls"], "/function/name"),
        "invalid_tool_name ".repeat(4) + "un-known_1"
    );
    assert!(each(&messages, "/content").contains("has no tool functions.read"));
}
