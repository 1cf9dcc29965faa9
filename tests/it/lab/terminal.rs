//! A program on a real pseudo-terminal, and a person who reads it and types.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Only ends a test that hangs.
const PATIENCE: Duration = Duration::from_mins(2);

pub struct Terminal {
    child: Child,
    keyboard: File,
    output: Receiver<Vec<u8>>,
    unread: String,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let size = Winsize {
            ws_row: 50,
            ws_col: 200,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let pty = openpty(&size, None).unwrap();
        // Unlike the originals, copies are not inherited by what other tests start.
        let [slave, master] = [pty.slave, pty.master].map(|it| File::from(it).try_clone().unwrap());
        let end = || slave.try_clone().unwrap();
        command.stdin(end()).stdout(end()).stderr(end());
        let child = command
            .env("TERM", "xterm")
            .env("NO_COLOR", "1")
            .spawn()
            .unwrap();
        let (sender, output) = mpsc::channel();
        let mut screen = master.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut bytes) {
                drop(sender.send(bytes[..length].to_vec()));
            }
        });
        Self {
            child,
            keyboard: master,
            output,
            unread: String::new(),
        }
    }

    /// Waits for `text`, and returns what came before it.
    #[track_caller]
    pub fn sees(&mut self, text: &str) -> String {
        loop {
            if let Some((before, after)) = self.unread.split_once(text) {
                let before = before.to_owned();
                self.unread = after.to_owned();
                return before;
            }
            let Ok(more) = self.output.recv_timeout(PATIENCE) else {
                panic!("no {text:?} in:\n{}", self.unread);
            };
            self.unread += &String::from_utf8_lossy(&more);
        }
    }

    /// Waits until the line editor listens, which it shows by turning on bracketed paste.
    #[track_caller]
    pub fn at_prompt(&mut self, keys: &str) -> String {
        let before = self.sees("\x1b[?2004h");
        self.types(keys);
        before
    }

    pub fn types(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Stops the program as Ctrl+C would, and waits for its end.
    pub fn interrupt(self) {
        kill(Pid::from_raw(self.child.id().cast_signed()), Signal::SIGINT).unwrap();
        assert_eq!(self.exit_code(), Some(130));
    }

    pub fn exit_code(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
