//! `serve` and `--html`: the API over HTTP, and the page in headless Chromium.

mod api;
mod browser;
mod building;
mod chat;
mod lists;
mod pages;
mod reports;
mod states;
mod stored;

use serde_json::Value;

use crate::lab::{Lab, Running, wait_until};

/// Markup that would run, or end the element that holds it, if it were ever taken for markup.
const MARKUP: &str = "</script><script>document.title='ran'</script><img src=x onerror=alert(1)>";
const SECRET: &str = "ghp_Zq7made0up1value2for3tests4only5Zq7x";

struct Dashboard {
    process: Running,
    /// The page's address, with the token.
    url: String,
    origin: String,
    bearer: String,
}

struct Answer {
    status: u16,
    headers: reqwest::header::HeaderMap,
    text: String,
}

impl Dashboard {
    const ARGS: [&str; 3] = ["serve", "--port=0", "--json"];

    fn of(process: Running) -> Self {
        wait_until("the dashboard", || {
            assert!(!process.has_said("error:"), "{}", process.printed());
            process.has_said("Ctrl+C")
        });
        let started: Value = serde_json::from_str(&process.printed()).unwrap();
        Self {
            url: started["url"].as_str().unwrap().to_owned(),
            origin: format!("http://127.0.0.1:{}", started["port"]),
            bearer: format!("Bearer {}", started["token"].as_str().unwrap()),
            process,
        }
    }

    fn bytes_read(&self) -> u64 {
        let counters = std::fs::read_to_string(format!("/proc/{}/io", self.process.pid())).unwrap();
        counters.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    fn ask(&self, path: &str, headers: &[(&str, &str)]) -> Answer {
        request("GET", &format!("{}/{path}", self.origin), headers, None)
    }

    fn api(&self, path: &str) -> Answer {
        self.ask(
            &format!("api/v1/{path}"),
            &[("authorization", &self.bearer)],
        )
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        let answer = self.api(path);
        assert_eq!(answer.status, 200, "{}", answer.text);
        serde_json::from_str(&answer.text).unwrap()
    }
}

fn request(method: &str, url: &str, headers: &[(&str, &str)], body: Option<&Value>) -> Answer {
    let client = reqwest::Client::builder().no_proxy();
    let client = client.tls_built_in_root_certs(false).build().unwrap();
    let mut request = client.request(method.parse().unwrap(), url);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    if let Some(body) = body {
        let kind = "application/json";
        request = request.header("content-type", kind).body(body.to_string());
    }
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(async {
        let response = request.send().await.unwrap();
        Answer {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await.unwrap(),
        }
    })
}

/// The API's answers, by their paths, as a report carries them.
pub fn reported(lab: &Lab) -> Value {
    lab.exec(&["serve", "--html=report.html"]).exits(0);
    let report = lab.read("report.html");
    let (_, answers) = report.split_once(r#"id="answers">"#).unwrap();
    serde_json::from_str(answers.split_once("</script>").unwrap().0).unwrap()
}

/// The replayed Spack, with a cache whose runs are this test's alone.
fn replayed(case: &str) -> Lab {
    let mut lab = Lab::replayed(case);
    let cache = lab.path("cache").display().to_string();
    lab.env.insert("XDG_CACHE_HOME".into(), cache);
    let log = "spack/failure-logs/compile-gcc/stage.log";
    let error = "'count' undeclared";
    lab.edit(log, error, &format!("{error} {MARKUP} {SECRET}"));
    lab
}
