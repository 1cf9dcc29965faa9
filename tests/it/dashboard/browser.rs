//! Headless Chromium, driven through its driver's W3C protocol.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::request;
use crate::lab::{Running, wait_until};

pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
pub const END: &str = "\u{e010}";
pub const DOWN: &str = "\u{e015}";
pub const HOME: &str = "\u{e011}";

/// How long to wait for the page. It serves only to end a test that hangs.
const PATIENCE: Duration = Duration::from_mins(2);

pub struct Browser {
    session: String,
    _driver: Running,
    _home: TempDir,
}

impl Browser {
    pub fn at(url: &str) -> Self {
        let program = which::which("chromedriver").expect("scripts/test installs chromedriver");
        let (mut command, home) = (Command::new(program), tempfile::tempdir().unwrap());
        command.arg("--port=0").env("HOME", home.path());
        let driver = Running::start(command);
        let (pattern, mut port) = (regex::Regex::new(r"successfully on port (\d+)\."), None);
        let pattern = pattern.unwrap();
        wait_until("chromedriver", || {
            port = pattern
                .captures(&driver.printed())
                .map(|it| it[1].to_owned());
            port.is_some()
        });

        let mut arguments: Vec<_> = include_str!("chromium.txt").lines().collect();
        arguments.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({"capabilities": {"alwaysMatch": {
            "goog:chromeOptions": {"args": arguments},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        }}});
        let sessions = format!("http://127.0.0.1:{}/session", port.unwrap());
        let id = &call(&sessions, &wanted)["sessionId"];
        let browser = Self {
            session: format!("{sessions}/{}", id.as_str().unwrap()),
            _driver: driver,
            _home: home,
        };
        browser.open(url);
        browser
    }

    #[track_caller]
    fn call(&self, command: &str, body: &Value) -> Value {
        call(&format!("{}/{command}", self.session), body)
    }

    pub fn open(&self, url: &str) {
        self.call("url", &json!({"url": url}));
    }

    fn devtools(&self, command: &str, parameters: &Value) {
        self.call(
            "goog/cdp/execute",
            &json!({"cmd": command, "params": parameters}),
        );
    }

    pub fn resize(&self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", &size);
    }

    /// Makes the page's requests fail as they do when a tunnel has dropped, or lets them pass again.
    pub fn cut_off(&self, is_cut_off: bool) {
        let urls = Vec::from_iter(is_cut_off.then_some("*/api/*"));
        self.devtools("Network.enable", &json!({}));
        self.devtools("Network.setBlockedURLs", &json!({"urls": urls}));
    }

    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        let script = format!("return {expression}");
        self.call("execute/sync", &json!({"script": script, "args": []}))
    }

    #[track_caller]
    pub fn wait_for(&self, condition: &str) {
        let began = Instant::now();
        while self.eval(condition) != true {
            let text = self.eval("document.body.innerText.slice(0, 3000)");
            let is_patient = began.elapsed() < PATIENCE;
            assert!(is_patient, "{condition}\n{text}\n{}", self.errors());
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// Waits until an element that `selector` matches holds `text`.
    #[track_caller]
    pub fn shows(&self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        self.wait_for(&format!(
            "[...document.querySelectorAll({selector})].some(it => it.textContent.includes({text}))"
        ));
    }

    /// Waits until an element that holds `text` is on the screen.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        self.wait_for(&format!(
            "[...document.querySelectorAll({selector})].filter(it => it.textContent.includes({text}))
                .map(it => it.getBoundingClientRect()).some(it => it.top > 0 && it.bottom < innerHeight && it.right <= innerWidth)"
        ));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.shows(selector, "");
        let found = self.call(
            "element",
            &json!({"using": "css selector", "value": selector}),
        );
        let id = found.as_object().unwrap().values().next().unwrap();
        let id = id.as_str().unwrap();
        self.call(&format!("element/{id}/click"), &json!({}));
    }

    pub fn press(&self, keys: &str) {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let strokes: Vec<_> = keys.chars().flat_map(stroke).collect();
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes});
        self.call("actions", &json!({"actions": [keyboard]}));
    }

    /// Exceptions, failed requests and breaches of the page's policy, since the last call.
    pub fn errors(&self) -> Value {
        self.call("se/log", &json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        request("DELETE", &self.session, &[], None);
    }
}

#[track_caller]
fn call(url: &str, body: &Value) -> Value {
    let answer = request("POST", url, &[], Some(body));
    assert_eq!(answer.status, 200, "{}", answer.text);
    serde_json::from_str::<Value>(&answer.text).unwrap()["value"].take()
}
