//! Headless Chromium, driven by the DevTools protocol over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(120);
const FLAGS: [&str; 9] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];

/// One tab, and all that it has told of.
pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    calls: u64,
    session: Option<Value>,
    events: Vec<Value>,
    home: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let program =
            ["chromium", "chromium-browser", "google-chrome"].into_iter().find_map(|name| which::which(name).ok());
        let home = TempDir::new().unwrap();
        // Chromium wants the pipe on descriptors 3 and 4.
        let mut child = Command::new("sh")
            .args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >"$HOME/log" 2>&1"#, "sh"])
            .arg(program.expect("this test needs chromium on PATH"))
            .args(FLAGS)
            .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", home.path().join("profile").display()))
            .envs([("HOME", home.path()), ("TMPDIR", home.path())])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, messages) = channel();
        let mut output = BufReader::new(child.stdout.take().unwrap()).split(0).map_while(Result::ok);
        std::thread::spawn(move || output.try_for_each(|bytes| sender.send(serde_json::from_slice(&bytes).unwrap())));
        let mut browser = Self { child, messages, calls: 0, session: None, events: vec![], home };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.resize(1440);
        browser
    }

    #[track_caller]
    fn receive(&mut self) -> Value {
        let message = self.messages.recv_timeout(PATIENCE);
        let log = || std::fs::read_to_string(self.home.path().join("log")).unwrap_or_default();
        let message = message.unwrap_or_else(|error| panic!("Chromium does not answer: {error}\n{}", log()));
        self.events.extend(message.get("method").map(|_| message.clone()));
        message
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        self.child.stdin.as_mut().unwrap().write_all(format!("{call}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.receive();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{call}: {message}");
                return message["result"].take();
            }
        }
    }

    /// Loads a file, and forgets what earlier pages did.
    pub fn open(&mut self, file: &Path) {
        self.events.clear();
        self.call("Page.navigate", json!({"url": format!("file://{}", file.display())}));
        while self.told("Page.loadEventFired").next().is_none() {
            self.receive();
        }
    }

    pub fn resize(&mut self, width: u32) {
        let screen = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    /// The value of an expression, once the page has handled all input so far.
    #[track_caller]
    pub fn value(&mut self, expression: &str) -> Value {
        let later = format!("new Promise(go => requestAnimationFrame(() => setTimeout(go))).then(() => {expression})");
        let mut answer =
            self.call("Runtime.evaluate", json!({"expression": later, "awaitPromise": true, "returnByValue": true}));
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        answer["result"]["value"].take()
    }

    /// What a reader sees of the first element that matches.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        self.value(&format!("document.querySelector({}).innerText", json!(selector))).as_str().unwrap().into()
    }

    /// With the mouse, so whatever covers the element gets the click.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        let element = format!("document.querySelector({})", json!(selector));
        self.value(&format!("{element}.scrollIntoView({{block: 'center'}})"));
        let at = self
            .value(&format!("(it => [it.x + it.width / 2, it.y + it.height / 2])({element}.getBoundingClientRect())"));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (0, ""),
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    fn told<'a>(&'a self, method: &'a str) -> impl Iterator<Item = &'a Value> {
        self.events.iter().filter(move |event| event["method"] == method).map(|event| &event["params"])
    }

    /// All that is on the console, and every request but the one for the page.
    pub fn noise(&mut self) -> Vec<String> {
        self.value("0");
        let console = ["Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"];
        let console = console.into_iter().flat_map(|method| self.told(method)).map(|event| format!("console: {event}"));
        let requests = self.told("Network.requestWillBeSent").skip(1).map(|event| &event["request"]["url"]);
        console.chain(requests.map(|url| format!("request: {url}"))).collect()
    }
}

impl Drop for Browser {
    /// The end of its pipe makes Chromium quit, with all its processes.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
