//! The page in Chromium, beside the real programs as they work.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use serde_json::json;

use super::browser::{Browser, END, ENTER, ESCAPE, HOME};
use super::{Dashboard, MARKUP, SECRET, replayed};
use crate::lab::Lab;
use crate::skills::Toy;

const GIGABYTE: u64 = 1 << 30;

/// Opens the log by keyboard, and finds its causal line on the screen, as text and redacted.
#[track_caller]
fn assert_opens_at_the_cause(browser: &Browser) {
    browser.shows(".cause", MARKUP);
    browser.eval("document.querySelector('.cause a').focus()");
    browser.press(ENTER);
    browser.sees(".line.bad", &format!("{MARKUP} [redacted]"));
    let elements = browser.eval("document.querySelectorAll('body script, body img').length");
    assert_eq!(elements, 0);
    assert_ne!(browser.eval("document.title"), "ran");
}

#[test]
fn a_session_is_shown_as_it_runs_and_a_huge_log_opens_from_a_few_bytes() {
    let mut lab = replayed("compile-gcc");
    lab.agent("echo wait >flags.txt");
    let dashboard = Dashboard::of(lab.start(&Dashboard::ARGS));
    let browser = Browser::at(&dashboard.url);
    browser.shows("main", "Nothing yet");
    browser.shows("#version", env!("CARGO_PKG_VERSION"));
    assert_eq!(browser.eval("location.hash"), "#/");

    let run = lab.start(&["run", "--json"]);
    lab.wait_for_log(2, "waiting in");
    browser.shows(".diff .good", "+wait");
    browser.shows(".grid .live", "running");
    browser.shows(".graph", "gcc-runtime");
    browser.press("l");
    browser.sees(".line", "waiting in");
    assert_eq!(
        browser.eval("document.body.innerText.includes('--- inspect')"),
        false
    );
    lab.write(".spack-agent/work/02/build/go", "");
    run.finish().verified();
    browser.sees(".line", "--- inspect");

    browser.press(ESCAPE);
    browser.shows("h1 + .badge", "verified");
    assert_opens_at_the_cause(&browser);
    let background = || browser.eval("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.press("t");
    assert_ne!(background(), light);

    browser.press(ESCAPE);
    browser.shows(".cause", MARKUP);
    inflate_causal_log(&lab);
    let read_before = dashboard.bytes_read();
    browser.eval("performance.clearResourceTimings()");
    assert_opens_at_the_cause(&browser);
    browser.shows("header", "1 GiB");
    browser.press(END);
    browser.sees(".line", "the very end");
    browser.press(HOME);
    browser.sees(".line[data-number='1']", "the very start");
    let fetched = browser.eval(
        "performance.getEntriesByType('resource').filter(it => it.name.includes('/logs/'))
            .reduce((sum, it) => sum + it.transferSize, 0)",
    );
    assert!((1..GIGABYTE / 2000).contains(&fetched.as_u64().unwrap()));
    assert!(dashboard.bytes_read() - read_before < GIGABYTE / 100);

    browser.eval("document.querySelector('.log').scrollTop = 1e9");
    browser.shows(".line[data-number='1000']", "filler");

    lab.run().exits(0);
    browser.shows("nav [href$=previous] em", "previous");
    browser.shows("nav [href$=current] em", "current");
    browser.press("j");
    browser.shows(".banner", "This is the previous session");
    for (address, text) in [
        ("#/overview", "Overview"),
        ("#/constructor/x", "there is no page constructor/x"),
        (
            "#/sessions/current/graphs/work/01",
            "there is no page sessions",
        ),
        ("#/chat", "there is no page chat"),
        ("#/100%", "there is no page 100%"),
    ] {
        browser.open(&format!("{}/{address}", dashboard.origin));
        browser.shows("main", text);
        assert_eq!(
            browser.eval("document.querySelector('#notice').textContent"),
            ""
        );
    }
    assert_eq!(browser.errors(), json!([]));
}

/// Moves the first attempt's causal log to the middle of a gigabyte that is mostly holes.
fn inflate_causal_log(lab: &Lab) {
    let log = lab.path(".spack-agent/work/01/logs/hello-build.log");
    let filler = format!("filler {}\n", "-".repeat(50)).repeat(2000);
    let (start, end) = ("the very start\n".to_owned(), "the very end\n");
    let middle = format!("{filler}{}{filler}", lab.read(&log));
    let file = File::create(log).unwrap();
    for (offset, text) in [
        (0, start + &filler),
        (GIGABYTE / 2 - filler.len() as u64, middle),
        (GIGABYTE, filler + end),
    ] {
        file.write_all_at(text.as_bytes(), offset).unwrap();
    }
    let mut session = lab.json(".spack-agent/session.json");
    let offset = &mut session["attempts"][0]["verifications"][0]["failure"]["place"]["offset"];
    *offset = json!(offset.as_u64().unwrap() + GIGABYTE / 2);
    lab.write("session.new", &session.to_string());
    fs::rename(
        lab.path("session.new"),
        lab.path(".spack-agent/session.json"),
    )
    .unwrap();
}

#[test]
fn a_grid_fills_in_its_report_needs_no_server_and_long_lists_can_be_used() {
    let lab = replayed("compile-gcc wait");
    let dashboard = Dashboard::of(lab.start(&Dashboard::ARGS));
    let line =
        "verify hello helo --toolchain=gcc,clang --parallel=2 --html=out/one.html --logs=out/logs";
    let verify = lab.start(&line.split(' ').collect::<Vec<_>>());
    let browser = Browser::at(&dashboard.url);
    browser.shows(".grid .bad", "failed");
    browser.shows(".grid .live", "running");
    browser.click(".grid .live a");
    browser.shows(".card h2", "hello with clang");
    browser.shows(".figures", "Errors2");
    let rows = || browser.eval("[...document.querySelectorAll('.grid .cell')].map(it => it.hash)");
    let while_running = rows();
    browser.press("l");
    browser.sees(".line", "waiting in");
    browser.press(ESCAPE);
    let overview = dashboard.get("overview");
    let path = overview["entries"][0]["path"].as_str().unwrap();
    let work = &dashboard.get(path)["results"][1]["work"];
    lab.write(format!("{}/build/go", work.as_str().unwrap()), "");
    verify.finish().exits(1);
    browser.shows("h1 + .badge", "error");
    browser.shows(".grid .good [aria-current]", "passed");
    assert_eq!(rows(), while_running);
    let chosen = browser.eval("location.hash.split('?')[1]");
    assert_eq!(chosen, "spec=hello&toolchain=clang");
    assert_eq!(browser.errors(), json!([]));

    browser.open("about:blank");
    drop(dashboard);
    lab.exec(&["serve", "--html=out/all.html"]).exits(0);
    fs::remove_dir_all(lab.path("cache/spack-agent/runs")).unwrap();
    for report in ["out/one.html", "out/all.html"] {
        assert!(!lab.read(report).contains(SECRET));
        browser.open(&format!("file://{}", lab.path(report).display()));
        browser.shows(".grid .good", "passed");
        browser.shows(".graph .bad", "hello");
        assert_opens_at_the_cause(&browser);
        assert_eq!(
            browser.eval("performance.getEntriesByType('resource').length"),
            0
        );
    }
    assert_eq!(browser.errors(), json!([]));
    super::lists::use_long_lists(&browser);
}

#[test]
fn events_are_counted_while_shards_run_and_memory_is_plotted() {
    let toy = Toy::on("podman");
    toy.prelude("import os, time\nif 3 in wanted and size == 100: raise MemoryError");
    let done = r#"print(f"event {event} done")"#;
    let wait = "while event == '0' and not os.path.exists(output_path + '.go'): time.sleep(0.05)";
    toy.edit_launcher(done, &format!("{done}\n            {wait}"));
    let dashboard = Dashboard::of(toy.start_assistant(&Dashboard::ARGS));
    toy.call("plan --input in.txt").exits(0);
    let browser = Browser::at(&dashboard.url);
    browser.shows("h1 + .badge", "planned");

    let run = toy.begin("run --input in.txt --config config.yaml --shards 2 --cpus 1");
    browser.shows(".shards > :first-child", "1 of 2 events");
    assert_eq!(dashboard.get("runs/toy")["shards"][0]["state"], "running");
    toy.write(
        "workspaces/runs/toy/tmp/run/shard-001/attempt-1/work/sums.txt.go",
        "",
    );
    run.finish().exits(0);
    browser.shows("h1 + .badge", "complete");
    browser.shows(".figures", "4 of 4");
    browser.shows(".shards", "Retried with batch_size: 100 → 50");
    browser.shows(".figures", "Retries1");
    browser.shows("main", "It did not follow the workspace's last plan");
    browser.shows(".plot circle.live", "Shard 2, attempt 2: estimated");
    browser.click(".cause a");
    browser.sees(".line.bad", "MemoryError");
    browser.press(ESCAPE);
    toy.call("run --input absent.txt").exits(1);
    browser.shows("h1 + .badge", "refused");
    browser.shows(".cause", "absent.txt");
    browser.shows("main", "The run before");
    assert_eq!(browser.errors(), json!([]));

    browser.open(&format!("{}/#token=0123", dashboard.origin));
    browser.shows("main", "needs its token");
    // The token comes in the same page, or in one that is loaded afresh.
    let deep = format!("{}/#/overview?kept=1", dashboard.origin);
    for between in [deep.as_str(), "about:blank"] {
        browser.eval("localStorage.clear()");
        for address in ["about:blank", &deep] {
            browser.open(address);
        }
        browser.shows("main", "needs its token");
        browser.open(between);
        browser.open(&dashboard.url);
        browser.shows("h1", "Overview");
        assert_eq!(browser.eval("location.href"), deep);
    }
}
