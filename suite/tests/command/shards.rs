//! `--shard` and `merge`.

use std::fs;

use crate::shakedown::Place;

#[test]
fn merged_shards_are_one_run_and_an_incomplete_set_is_refused() {
    let place = Place::new();
    place.case("one", &[]).case("two", &["assert: {always: size(pods) == 0}"]).case("three", &[]);
    for (part, code) in [(1, 0), (2, 1)] {
        let (shard, folder) = (format!("--shard={part}/2"), format!("--report-dir=shards/{part}"));
        place.run(&["run", "one.yaml", "two.yaml", "three.yaml", &shard, &folder]).exits(code);
    }
    let refused = |folders: &[&str], why: &str| {
        place.run(&[&["merge"], folders].concat()).exits(2).says(&[why, "cure:"]);
        assert!(!place.path("reports").exists());
    };
    refused(&["shards/1"], "shard 2/2 is missing");
    refused(&["shards", "shards/2"], "shard 2/2 is in both");
    refused(&["tmp"], "has a summary.json");
    refused(&["shards/1", "shards/2", "--report-dir=shards/1"], "into itself");
    let summary = place.read("shards/2/summary.json");
    place.edit("shards/2/summary.json", "\"version\": \"0.1.0", "\"version\": \"9");
    refused(&["shards"], "the operator's version is 0.1.0 in shards/1, but 9 in shards/2");
    place.write("shards/2/summary.json", summary);
    for (file, why) in
        [("details.json", "repeat the run if it did not finish"), ("two/issue.md", "copy the whole report folder")]
    {
        let (path, aside) = (place.path("shards/2").join(file), place.path("aside"));
        fs::rename(&path, &aside).unwrap();
        refused(&["shards"], why);
        fs::rename(&aside, &path).unwrap();
    }

    place.run(&["merge", "shards"]).exits(1).says(&["FAIL two", "2 passed, 1 failed"]);
    assert_eq!(place.verdicts(), ["pass", "fail", "pass"]);
    assert!(place.read("reports/junit.xml").contains("tests=\"3\""));
    assert_eq!(place.read("reports/index.html").matches("class=\"card timeline\"").count(), 3);
    assert!(place.read("reports/conformance.yaml").contains("\nresult: fail\n"));
    place.run(&["replay", "reports/two"]).exits(1);
}
