//! Random and damaged input.

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::fuzz::{damage, hostile, runs};

const MANIFEST: &str = "---\n# one\napiVersion: v1\nkind: List\nitems:\n- &a {apiVersion: v1, kind: A, mode: 0644}\n\
    - <<: *a\n  text: |\n    two\n  on: [yes, \"no\", 1_000]\n";

proptest! {
    #![proptest_config(runs(256))]

    #[test]
    fn fuzz_a_manifest_gives_objects_or_its_line(damage in damage()) {
        match parse_manifests("f", &damage.text(MANIFEST)).map_err(|error| error.to_string()) {
            Ok(objects) => prop_assert!(objects.iter().all(|object| object["kind"].is_string())),
            Err(error) => prop_assert!(error.starts_with("f:") && error.contains("cure: "), "{error}"),
        }
    }

    #[test]
    fn fuzz_a_text_is_rendered_or_has_a_cure(damage in damage()) {
        let text = damage.text("a ${{ lists.range(n).map(it, {'}}': namespace}['}}'] + \"b\").join('-') }} c");
        let rendered = render(&json!(text), &Vars::default().with("n", 2).with("namespace", "a"));
        prop_assert!(rendered.map_err(|error| error.to_string()).err().is_none_or(|error| error.contains("cure: ")));
    }

    #[test]
    fn fuzz_a_duration_is_written_as_it_is_read(damage in damage()) {
        if let Ok(duration) = damage.text("1h1m30s").parse::<Duration>() {
            prop_assert_eq!(duration.to_string().parse::<Duration>().ok(), Some(duration));
        }
    }

    #[test]
    fn any_text_survives_being_written_as_yaml(key in hostile(), text in hostile()) {
        let object = json!({"apiVersion": "v1", "kind": "A", "data": {key: [text]}});
        prop_assert_eq!(parse_manifests("f", &to_yaml(&object)).map_err(|error| error.to_string()), Ok(vec![object]));
    }
}
