use std::fs;
use std::io::{BufRead, BufReader, Cursor, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use indicatif::ProgressDrawTarget;
use rstest::rstest;
use sha2::{Digest, Sha256};

use super::*;
use crate::fuzz::{damage, runs};

/// A channel on loopback that gives one answer to every request, and an empty cache that uses it.
struct Mirror {
    cache: Cache,
    requests: Arc<AtomicUsize>,
    folder: tempfile::TempDir,
}

impl Mirror {
    fn answering(status: u16, length: usize, body: Vec<u8>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let channel = Some(format!("http://user:hunter2@{}/mirror/", listener.local_addr().unwrap()));
        let requests = Arc::new(AtomicUsize::new(0));
        let count = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
                count.fetch_add(1, Ordering::SeqCst);
                write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: {length}\r\n\r\n").unwrap();
                stream.write_all(&body).unwrap();
            }
        });
        let folder = tempfile::tempdir().unwrap();
        Self { cache: Cache { folder: folder.path().to_owned(), channel }, requests, folder }
    }

    async fn fetch(&self, file: &str, pinned: &[u8]) -> Result<PathBuf, Error> {
        let files = [(file.to_owned(), hex::encode(Sha256::digest(pinned)))].into();
        self.cache.prefix(&files, &MultiProgress::with_draw_target(ProgressDrawTarget::hidden())).await
    }

    fn kept(&self) -> Vec<PathBuf> {
        let paths = fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension().is_none_or(|extension| extension != "lock")).collect()
    }
}

fn package(file: &str) -> Vec<u8> {
    let listing = r#"{"paths": [{"_path": "bin/hello", "prefix_placeholder": "/built/here", "file_mode": "text"}]}"#;
    let mut tar = tar::Builder::new(Vec::new());
    for (path, content) in [("bin/hello", "#!/built/here/bin/sh"), ("info/paths.json", listing)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o555);
        tar.append_data(&mut header, path, content.as_bytes()).unwrap();
    }
    let tar = tar.into_inner().unwrap();
    if file.ends_with(".conda") {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        zip.start_file("pkg-hello.tar.zst", zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(&zstd::encode_all(&tar[..], 1).unwrap()).unwrap();
        zip.finish().unwrap().into_inner()
    } else {
        let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
        encoder.write_all(&tar).unwrap();
        encoder.finish().unwrap()
    }
}

#[rstest]
#[tokio::test]
async fn two_runs_at_once_fetch_once(#[values("hello-1-0.conda", "hello-1-0.tar.bz2")] file: &str) {
    let archive = package(file);
    let mut mirror = Mirror::answering(200, archive.len(), archive.clone());
    let (first, second) = tokio::try_join!(mirror.fetch(file, &archive), mirror.fetch(file, &archive)).unwrap();
    assert_eq!(first, second);
    assert_eq!(fs::read_to_string(first.join("bin/hello")).unwrap(), format!("#!{}/bin/sh", first.display()));
    assert_eq!(mirror.requests.load(Ordering::SeqCst), 1);

    mirror.cache.channel = None;
    assert_eq!(mirror.kept(), [mirror.fetch(file, &archive).await.unwrap()]);
}

/// Puts another file in the place of a read-only program, with a time that it cannot have had.
fn replace(program: &Path, change: fn(&mut Vec<u8>)) {
    let mut content = fs::read(program).unwrap();
    change(&mut content);
    fs::remove_file(program).unwrap();
    let mut file = fs::File::create(program).unwrap();
    file.write_all(&content).unwrap();
    file.set_permissions(fs::Permissions::from_mode(0o555)).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
}

#[rstest]
#[case::cut_short(|program: &Path| replace(program, |content| content.truncate(3)))]
#[case::altered(|program: &Path| replace(program, |content| content[0] = 0))]
#[case::deleted(|program: &Path| fs::remove_dir_all(program.parent().unwrap()).unwrap())]
#[case::not_executable(|program: &Path| fs::set_permissions(program, fs::Permissions::from_mode(0o444)).unwrap())]
#[case::list(|program: &Path| fs::write(program.with_file_name("..").join(contents::LIST), "{").unwrap())]
#[case::no_list(|program: &Path| fs::remove_file(program.with_file_name("..").join(contents::LIST)).unwrap())]
#[tokio::test]
async fn a_damaged_cache_is_fetched_again(#[case] damage: fn(&Path)) {
    let (file, archive) = ("hello-1-0.conda", package("hello-1-0.conda"));
    let mut mirror = Mirror::answering(200, archive.len(), archive.clone());
    let prefix = mirror.fetch(file, &archive).await.unwrap();
    let (program, channel) = (prefix.join("bin/hello"), mirror.cache.channel.take());
    let content = fs::read(&program).unwrap();
    damage(&program);
    assert!(matches!(mirror.fetch(file, &archive).await, Err(Error::Damaged { path }) if path.starts_with(&prefix)));

    mirror.cache.channel = channel;
    tokio::try_join!(mirror.fetch(file, &archive), mirror.fetch(file, &archive)).unwrap();
    assert_eq!((fs::read(&program).unwrap(), mirror.requests.load(Ordering::SeqCst)), (content, 2));
    assert_eq!((mirror.kept(), contents::condition(&prefix)), (vec![prefix], contents::Condition::Intact));
}

#[tokio::test]
async fn a_copied_cache_is_read_once() {
    let (file, archive) = ("hello-1-0.conda", package("hello-1-0.conda"));
    let mirror = Mirror::answering(200, archive.len(), archive.clone());
    let prefix = mirror.fetch(file, &archive).await.unwrap();
    let list = prefix.join(contents::LIST);
    replace(&prefix.join("bin/hello"), |_| {});
    mirror.fetch(file, &archive).await.unwrap();
    // With a wrong checksum in the list, a second reading would show.
    let mut listed: serde_json::Value = serde_json::from_slice(&fs::read(&list).unwrap()).unwrap();
    listed["bin/hello"]["sha256"] = "wrong".into();
    fs::write(&list, listed.to_string()).unwrap();
    mirror.fetch(file, &archive).await.unwrap();
    assert_eq!(mirror.requests.load(Ordering::SeqCst), 1);
}

#[rstest]
#[case::corrupt(200, 5, "wrong", "is corrupt: its SHA-256 is")]
#[case::cut_short(200, 5, "ri", "cannot download http://127.0.0.1")]
#[case::missing(404, 0, "", "404")]
#[case::no_archive(200, 5, "right", "cannot unpack hello-1-0.conda")]
#[tokio::test]
async fn a_bad_download_says_why_and_leaves_nothing(
    #[case] status: u16,
    #[case] length: usize,
    #[case] body: &str,
    #[case] expected: &str,
) {
    let mirror = Mirror::answering(status, length, body.into());
    let error = mirror.fetch("hello-1-0.conda", b"right").await.unwrap_err().to_string();
    assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    assert_eq!(mirror.kept(), [] as [PathBuf; 0]);
}

#[tokio::test]
async fn offline_and_bad_pins_ask_for_nothing() {
    let mut mirror = Mirror::answering(200, 0, Vec::new());
    assert!(matches!(mirror.fetch("../hello-1-0.conda", b"").await, Err(Error::Pin(_))));
    mirror.cache.channel = None;
    assert!(matches!(mirror.fetch("hello-1-0.conda", b"").await, Err(Error::Offline { .. })));
    assert_eq!(mirror.requests.load(Ordering::SeqCst), 0);
}

#[test]
fn binaries_keep_their_offsets() {
    let moved = unpack::relocate(b"a\0/built/lib:/built/x\xff\0b", "/built", b"/new", true).unwrap();
    assert_eq!(moved, b"a\0/new/lib:/new/x\xff\0\0\0\0\0b");
    assert!(unpack::relocate(b"/built\0", "/built", b"/too/long", true).is_err());
}

#[test]
fn versions_are_chosen_by_minor_or_in_full() {
    let file = |version| pins::kubernetes(version, "linux-64").unwrap()["linux-64"].keys().next().unwrap().as_str();
    assert!(file("1.21").starts_with("kubernetes-server-1.21.2-"));
    assert!(file("v1.30.3").starts_with("kubernetes-server-1.30.3-"));
    assert!(file(pins::default_version()).starts_with("kubernetes-server-1.34."));
    for (version, platform) in [("1.35", "linux-64"), ("1.21.9", "linux-64"), ("1.34", "linux-aarch64")] {
        assert_eq!(pins::kubernetes(version, platform), None);
    }
}

proptest::proptest! {
    #![proptest_config(runs(256))]

    #[test]
    fn fuzz_a_binary_keeps_its_length(damage in damage()) {
        let binary = damage.bytes(b"a\0/built/lib:/built/x\xff\0b/built");
        assert_eq!(unpack::relocate(&binary, "/built", b"/new", true).unwrap().len(), binary.len());
    }
}
