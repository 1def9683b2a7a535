use super::*;

fn noise(length: usize) -> Vec<u8> {
    std::iter::repeat_with(|| fastrand::u8(..)).take(length).collect()
}

#[test]
fn an_archive_stays_under_its_limit_and_says_what_it_left_out() {
    let files = [(MANIFEST, 100), ("operator.log", 15_000), (HISTORY, 30_000), ("issue.md", 1000)];
    let archive = pack("case", &files.map(|(name, length)| (name.to_owned(), noise(length))), 40_000).unwrap();
    assert!(archive.len() < 40_000);
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(archive.as_slice()));
    let read = |entry: io::Result<tar::Entry<'_, _>>| {
        let entry = entry.unwrap();
        (entry.path().unwrap().display().to_string(), io::read_to_string(entry).unwrap_or_default())
    };
    let (names, texts): (Vec<_>, Vec<_>) = archive.entries().unwrap().map(read).unzip();
    assert_eq!(names, ["case/bundle.json", "case/history.jsonl", "case/issue.md", "case/left-out.txt"]);
    assert!(texts[3].ends_with(":\noperator.log\n"), "{}", texts[3]);
}
