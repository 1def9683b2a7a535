//! One download, checked against its SHA-256.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tokio_util::sync::CancellationToken;
use ureq::tls::{RootCerts, TlsConfig};

use super::cache::Filling;
use super::{Error, sha256_of};
use crate::pki::cryptography;

/// How long a server may say nothing.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// More than any list of versions or checksums takes.
const LONGEST_TEXT: u64 = 1 << 20;

/// Where files come from.
#[derive(Clone)]
pub struct Host {
    pub url: String,
    /// The one that names a mirror.
    pub variable: &'static str,
}

/// Runs `work`, which is told when its result is no longer wanted.
///
/// A plain thread, since a runtime that shuts down would wait for a blocking task and so for the network.
pub async fn on_a_thread<T: Send + 'static>(work: impl FnOnce(CancellationToken) -> T + Send + 'static) -> T {
    let (cancel, (done, outcome)) = (CancellationToken::new(), tokio::sync::oneshot::channel());
    let _cancel_on_drop = cancel.clone().drop_guard();
    std::thread::spawn(move || done.send(work(cancel)));
    outcome.await.expect("the thread that downloads answers")
}

impl Host {
    fn url_of(&self, path: &str) -> String {
        format!("{}/{path}", self.url.trim_end_matches('/'))
    }

    fn failed(&self, path: &str, cause: impl Into<ureq::Error>) -> Error {
        let (cause, variable) = (cause.into(), self.variable);
        let check =
            if matches!(cause, ureq::Error::StatusCode(404)) { "that this version exists" } else { "the network" };
        Error::Download { url: without_credentials(&self.url_of(path)), cause: cause.into_io(), check, variable }
    }

    /// For a file that was read in vain.
    pub fn lacks(&self, path: &str, what: &str) -> Error {
        self.failed(path, io::Error::other(format!("the answer does not have {what}")))
    }

    pub fn text(&self, path: &str) -> Result<String, Error> {
        let read = |body: ureq::Body| body.into_with_config().limit(LONGEST_TEXT).read_to_string();
        let text = agent().get(self.url_of(path)).call().and_then(|response| read(response.into_body()));
        text.map_err(|cause| self.failed(path, cause))
    }
}

impl Filling<'_> {
    /// Downloads the first of `paths` that exists, into a file with no name, so that no way of dying leaves it behind.
    pub fn download(&self, host: &Host, paths: &[String], sha256: &str) -> Result<File, Error> {
        let mut answers = paths.iter().map(|path| (path, agent().get(host.url_of(path)).call()));
        let (path, response) = match answers.next().expect("there is a path") {
            missing @ (_, Err(ureq::Error::StatusCode(404))) => answers.find(|it| it.1.is_ok()).unwrap_or(missing),
            answer => answer,
        };
        let unwritable = |cause| Error::Cache { path: self.cache.folder.clone(), cause };
        let body = response.map_err(|cause| host.failed(path, cause))?.into_body();
        let bar = progress_bar(self.progress, path.rsplit('/').next().unwrap_or(path), body.content_length());

        let mut body = body.into_reader();
        let mut archive = tempfile::tempfile_in(&self.cache.folder).map_err(unwritable)?;
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = body.read(&mut buffer).map_err(|cause| host.failed(path, cause))? {
            if self.cancel.is_cancelled() {
                return Err(host.failed(path, io::Error::from(io::ErrorKind::Interrupted)));
            }
            archive.write_all(&buffer[..count]).map_err(unwritable)?;
            bar.inc(count as u64);
        }
        let seen = archive.rewind().and_then(|()| sha256_of(&archive)).map_err(unwritable)?;
        if !seen.eq_ignore_ascii_case(sha256) {
            let url = without_credentials(&host.url_of(path));
            return Err(Error::Checksum { url, seen, expected: sha256.to_owned(), variable: host.variable });
        }
        archive.rewind().map_err(unwritable)?;
        Ok(archive)
    }
}

/// Shows a download. With no terminal it prints one line.
pub fn progress_bar(progress: &MultiProgress, what: &str, length: Option<u64>) -> ProgressBar {
    if progress.is_hidden() {
        let size = length.map(|bytes| format!(" ({})", indicatif::DecimalBytes(bytes))).unwrap_or_default();
        // Not `eprintln!`, which panics when standard error is closed.
        let _ = writeln!(io::stderr(), "fetching {what}{size}");
    }
    let style = ProgressStyle::with_template("fetching {msg:48} {bar:20} {decimal_bytes}/{decimal_total_bytes}");
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = progress.add(bar.with_style(style.expect("the template is valid")).with_finish(ProgressFinish::AndClear));
    bar.set_message(what.to_owned());
    bar
}

fn agent() -> ureq::Agent {
    let tls =
        TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(cryptography());
    let config = ureq::Agent::config_builder().tls_config(tls.build());
    config.timeout_connect(Some(READ_TIMEOUT)).timeout_per_read(Some(READ_TIMEOUT)).build().new_agent()
}

/// A mirror's URL may hold a password, and errors end up in reports.
fn without_credentials(url: &str) -> String {
    let userinfo = regex::Regex::new("://[^/]*@").expect("the pattern is valid");
    userinfo.replace(url, "://").into_owned()
}
