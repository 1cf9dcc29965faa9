//! Asks the person at the terminal, who has seen the whole diff by then.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use futures_util::future::BoxFuture;
use nix::fcntl::OFlag;
use nix::sys::termios::{self, FlushArg};

use crate::cli::output::eprint;
use crate::cli::style::{diff_line, paint};
use crate::harness::capability::{Answer, Approver};
use crate::harness::tool::Preview;
use crate::text;

const POLL: Duration = Duration::from_millis(30);

/// Whether a person can be asked: the diff goes to a terminal, and the answer comes from one.
pub fn has_person() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub struct Person;

impl Approver for Person {
    fn approve<'a>(&'a self, preview: &'a Preview) -> BoxFuture<'a, Answer> {
        Box::pin(async move {
            // What was typed ahead was no answer to this.
            if termios::tcflush(io::stdin(), FlushArg::TCIFLUSH).is_err() {
                return Answer::NobodyToAsk;
            }
            eprint(&describe(preview));
            loop {
                eprint(&format!("  {} [y/N] ", paint("Approve?").bold()));
                let answer = line().await.unwrap_or_default().to_lowercase();
                match answer.trim() {
                    "y" | "yes" => return Answer::Approved,
                    "" | "n" | "no" => return Answer::Declined,
                    _ => {}
                }
            }
        })
    }
}

pub fn describe(preview: &Preview) -> String {
    let mut text = format!("  {}\n", paint(text::plain(&preview.title)).bold());
    for line in text::plain(&preview.diff).lines() {
        let _ = writeln!(text, "    {}", diff_line(line));
    }
    text
}

/// Reads a line by polling. A blocked thread would swallow the line after a cancelled question.
async fn line() -> io::Result<String> {
    // Opened anew, since the shell shares the flags of standard input. `su` leaves only /dev/tty.
    let flags = (OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits();
    let open = |path| File::options().read(true).custom_flags(flags).open(path);
    let mut terminal = open("/dev/stdin").or_else(|_| open("/dev/tty"))?;
    let mut bytes = [0; 4096];
    loop {
        match terminal.read(&mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                tokio::time::sleep(POLL).await;
            }
            read => return Ok(String::from_utf8_lossy(&bytes[..read?]).into_owned()),
        }
    }
}
