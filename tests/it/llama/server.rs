//! llama.cpp's own server, with the model that `scripts/test` has converted.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::lab::{users_cache, wait_until};

/// The tokens that the model holds.
pub const CONTEXT: usize = 8192;
const TEMPLATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/llama/tools.jinja");
const MISSING: &str = "`scripts/test llama` installs llama.cpp and its model";

pub struct Llama {
    child: Child,
    log: NamedTempFile,
    /// The value for `--base-url`.
    pub url: String,
}

impl Llama {
    pub fn start() -> Self {
        let model = users_cache().join("llama/model.gguf");
        assert!(model.is_file(), "no {}; {MISSING}", model.display());
        let log = NamedTempFile::new().unwrap();
        let output = || File::options().append(true).open(log.path()).unwrap();
        let mut command = Command::new("llama-server");
        command.arg("--model").arg(model);
        command.args(["--chat-template-file", TEMPLATE]);
        command.args(["--ctx-size", &CONTEXT.to_string()]);
        // Short replies that are the same each time, and arithmetic that goes to the BLAS.
        let options = "--port 0 --parallel 1 --threads 1 --no-warmup --temp 0 --predict 32 \
                       --flash-attn off --cache-type-k f32 --cache-type-v f32";
        command.args(options.split(' ')).env("MKL_NUM_THREADS", "1");
        command
            .stdin(Stdio::null())
            .stdout(output())
            .stderr(output());
        let child = command.spawn().expect(MISSING);
        let url = String::new();
        let mut llama = Self { child, log, url };
        wait_until("llama-server", || {
            let log = llama.log();
            assert!(llama.child.try_wait().unwrap().is_none(), "{log}");
            let rest = log.split_once("server is listening on ");
            let address = rest.and_then(|(_, rest)| rest.split_once('\n'));
            llama.url = address.map_or(String::new(), |(it, _)| format!("{it}/v1"));
            address.is_some()
        });
        llama
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    /// Sends a request for a chat completion, and gives the answer's status and body.
    pub fn complete(&self, request: &Value) -> (u16, String) {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let request =
            (client.post(format!("{}/chat/completions", self.url))).body(request.to_string());
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let answer = request.send().await.unwrap();
            (answer.status().as_u16(), answer.text().await.unwrap())
        })
    }
}

impl Drop for Llama {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
