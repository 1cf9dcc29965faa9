//! Verifications and campaigns of 2,000 cells: what a poll costs, and what the page does with them.

use serde_json::{Value, json};

use super::browser::{Browser, DOWN, ENTER, ESCAPE};
use super::stored::{Campaign, ROWS, Verification};
use super::{Dashboard, MARKUP, replayed};

/// Whether any edge of the graph, shown or not, has a point inside a box.
const AN_EDGE_IS_HIDDEN: &str = "[...document.querySelectorAll('.graph path')].some(path =>
    Array.from({length: 200}, (_, at) => path.getPointAtLength(path.getTotalLength() * at / 199))
        .some(({x, y}) => [...document.querySelectorAll('.graph rect')].map(it => it.getBBox())
            .some(box => x > box.x && x < box.x + box.width && y > box.y + 1 && y < box.y + box.height - 1)))";

#[test]
fn a_poll_reads_and_sends_only_what_has_changed() {
    let lab = replayed("pass");
    let (verification, campaign) = (Verification::start(&lab), Campaign::start(&lab));
    for row in 10..110 {
        verification.end(row, None);
        campaign.verify(row);
    }
    let dashboard = Dashboard::of(lab.start(&Dashboard::ARGS));
    let changes: [(_, _, &dyn Fn()); 2] = [
        (Verification::PATH, 1000, &|| verification.end(500, None)),
        (Campaign::PATH, 500, &|| campaign.verify(500)),
    ];
    for (path, index, change) in changes {
        let since = |known: &Value| dashboard.get(&format!("{path}?since={known}"));
        let all = since(&json!(0));
        let edition = &all["edition"];
        let length = all["list"]["changed"].as_array().unwrap().len();
        assert!(length >= ROWS && all["list"]["length"] == length);
        assert_eq!(since(edition), json!({"edition": edition}));

        dashboard.get("overview");
        let before = dashboard.bytes_read();
        change();
        dashboard.get("overview");
        let news = since(edition);
        assert_eq!(news["fields"], json!({}));
        let rows = news["list"]["changed"].as_array().unwrap();
        assert_eq!((rows.len(), &rows[0]["index"]), (1, &json!(index)));
        assert!(dashboard.bytes_read() - before < 8000);
    }

    let cells = &dashboard.get(Verification::PATH)["results"];
    assert_eq!(cells[2]["dependent_of"], "lib0");
    assert_eq!(cells[2 * 109]["outcome"], "passed");
    lab.write(Campaign::file(5, "package.json"), "{");
    let states = || {
        let whole = dashboard.get(Campaign::PATH);
        json!([
            whole["state"],
            whole["packages"][3]["state"],
            whole["packages"][5]["state"]
        ])
    };
    assert_eq!(states(), json!(["running", "running", "unreadable"]));
    drop(campaign);
    assert_eq!(states(), json!(["interrupted", "waiting", "unreadable"]));
    for unlisted in [
        "packages/lib1000",
        "packages/..%2flib0",
        "packages/lib0/logs/package.json",
    ] {
        let answer = dashboard.api(&format!("{}/{unlisted}", Campaign::PATH));
        assert_eq!(answer.status, 404, "{unlisted}");
    }
}

/// Tries both pages, in a browser that another test has started.
pub fn use_long_lists(browser: &Browser) {
    let lab = replayed("pass");
    let (verification, campaign) = (Verification::start(&lab), Campaign::start(&lab));
    let dashboard = Dashboard::of(lab.start(&Dashboard::ARGS));
    browser.open(&format!("{}&/{}", dashboard.url, Verification::PATH));
    use_a_verification(browser, &verification);
    browser.open(&format!("{}/#/{}", dashboard.origin, Campaign::PATH));
    use_a_campaign(browser, &campaign);

    lab.exec(&["serve", "--html=all.html"]).exits(0);
    let report = format!("file://{}", lab.path("all.html").display());
    browser.open(&format!("{report}#/{}?package=lib0", Campaign::PATH));
    browser.shows(".detail .diff .good", MARKUP);
    browser.shows(".groups", "1 blocked by them:lib900");
    assert_eq!(browser.errors(), json!([]));
}

fn use_a_verification(browser: &Browser, verification: &Verification) {
    browser.shows(".grid th small", "depends on lib0");
    browser.eval(
        "(window.touched = new Set(), new MutationObserver(all => all.forEach(it =>
            touched.add((it.target.closest ? it.target : it.target.parentElement).closest('tr')))
        ).observe(document.querySelector('.grid tbody'), {subtree: true, childList: true, characterData: true}))",
    );
    verification.end(60, Some("'sixty' undeclared"));
    browser.shows(".grid .bad .tag", "regressed");
    assert_eq!(browser.eval("touched.size"), 1);
    verification.end(70, Some("'seventy' undeclared"));
    browser.shows(".figures", "Regressed2");

    for (width, height, row, name) in [(1440, 900, 70, "seventy"), (390, 800, 60, "sixty")] {
        browser.resize(width, height);
        browser.wait_for(&format!(
            "!!document.querySelector('.stacked') == {}",
            width < 500
        ));
        browser.click(&format!("tr[data-key^='lib{row}@'] .bad a"));
        browser.sees(".pinned .cause code", name);
        browser.sees(".cell[aria-current]", "failed");
        browser.shows(".baseline", "with gcc: passed");
        assert_eq!(
            browser.eval("document.documentElement.scrollWidth <= innerWidth"),
            true
        );
        assert_eq!(browser.eval(AN_EDGE_IS_HIDDEN), false);

        let place = || browser.eval("[location.hash, scrollY]");
        let before = place();
        assert!(before[1].as_f64().unwrap() > 1000.0);
        let ways: [&dyn Fn(); 2] = [&|| browser.press(ESCAPE), &|| {
            drop(browser.eval("history.back()"));
        }];
        for go_back in ways {
            browser.press("l");
            browser.sees(".line", &format!("the log of row {row}"));
            go_back();
            browser.sees(".pinned .cause code", name);
            assert_eq!(place(), before);
            assert_eq!(
                browser.eval("document.activeElement.matches('.cell[aria-current]')"),
                true
            );
        }
        browser.press(ESCAPE);
        browser.wait_for("!document.querySelector('.pinned')");
    }
    browser.resize(1440, 900);
    browser.eval("location.hash += '&spec=absent&toolchain=gcc'");
    browser.shows(".pinned", "No cell absent with gcc");
}

fn use_a_campaign(browser: &Browser, campaign: &Campaign) {
    let listed = |names: &str| {
        let shown = "[...document.querySelectorAll('.package strong')].map(it => it.textContent)";
        browser.wait_for(&format!("{shown}.join(' ') == '{names}'"));
    };
    browser.shows("main", "4 of 1,000 packages");
    browser.shows(".budgets", "Disk at most 1 GiBTokens 500 of 9,000");
    browser.shows(".groups .cause code", MARKUP);
    browser.shows(".groups", "2 packages failed");
    campaign.verify(3);
    browser.shows("main", "5 of 1,000 packages");

    browser.click(".behind a");
    browser.sees(".package[aria-current]", "blocked by lib1");
    browser.click(".chip[data-key='outcome failed']");
    listed("lib1 lib2");
    browser.click(".chip[data-key='only clang']");
    listed("lib2");
    browser.eval("location.reload()");
    listed("lib2");
    browser.click("[data-key=clear]");
    browser.shows(".pager", "of 1,000");
    browser.press("/update/l");
    listed("lib0 lib3");
    browser.press(&format!("{ESCAPE}{DOWN}{ENTER}"));
    browser.shows(".detail .facts", "update/lib3");
    browser.shows(".detail .changes", MARKUP);
    browser.shows(".detail .diff .good", MARKUP);
    let live = "document.querySelectorAll('body script, body img, a[href^=javascript]').length";
    assert_eq!(browser.eval(live), 0);
    browser.click(".detail a[href*='change.diff']");
    browser.sees(".line", "@@");
    browser.press(ESCAPE);
    listed("lib0 lib3");
}
