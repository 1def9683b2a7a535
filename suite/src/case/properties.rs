//! Planning, for random cases.

use std::sync::LazyLock;

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::fuzz::{damage, runs};
use crate::profile::LoadedProfile;
use crate::profile::tests::profile;

static REFERENCE: LazyLock<(LoadedProfile, Vec<Case>)> = LazyLock::new(|| (profile("{}"), catalogue()));

proptest! {
    #![proptest_config(runs(64))]

    #[test]
    fn the_wanted_size_is_valid_is_what_the_patches_ask_for_and_moves_as_told(
        min in 0..4_u32,
        step in 1..4_u32,
        moves in prop::collection::vec(prop_oneof![-5..0_i64, 1..6_i64], 1..6),
    ) {
        let profile = profile(&format!("groups: [{{name: db, size: spec.followers, min: {min}, step: {step}, pods: a=b}}]"));
        let scales = moves.iter().flat_map(|by| [json!({"scale": {"group": "db", "by": by}}), json!("settle")]);
        let steps: Vec<_> = [json!({"create": {"sizes": {"db": "min + 40"}}}), json!("settle")].into_iter().chain(scales).collect();
        let case = json!({"apiVersion": "shakedown/v1", "kind": "Case", "name": "a", "description": "", "steps": steps});
        let case = Case::parse(Source::new("case", &case.to_string())).unwrap();
        let Planned::Ready(script) = plan(&case, &profile, "space").unwrap() else { panic!("it is skipped") };
        let Action::Create { objects } = &script.steps[0].action else { panic!("it creates nothing") };
        let (mut resource, mut moves, mut before) = (objects[0].clone(), moves.iter(), script.steps[0].sizes[0]);
        for PlannedStep { action, sizes, .. } in &script.steps {
            if let Action::Edit(edit) = action {
                let patch: json_patch::Patch = serde_json::from_value(edit.patches[0].body.clone()).unwrap();
                json_patch::patch(&mut resource, &patch).unwrap();
                let (by, moved) = (moves.next().unwrap(), i64::from(sizes[0]) - i64::from(before));
                prop_assert!((0..step.into()).contains(&((moved - by) * by.signum())), "{moved} for {by}");
            }
            prop_assert_eq!((&resource["spec"]["followers"], (sizes[0] - min) % step), (&json!(sizes[0]), 0));
            before = sizes[0];
        }
        prop_assert_eq!(moves.next(), None);
    }

    #[test]
    fn fuzz_a_case_is_planned_or_names_its_file_and_a_cure(which: prop::sample::Index, damage in damage()) {
        let (head, steps) = which.get(&REFERENCE.1).source.text.split_once("steps:").unwrap();
        let case = Case::parse(Source::new("f", &format!("{head}steps:{}", damage.text(steps))));
        if let Err(error) = case.and_then(|case| plan(&case, &REFERENCE.0, "space")).map_err(|error| error.to_string()) {
            prop_assert!(error.starts_with("f:") && error.contains("cure: "), "{error}");
        }
    }
}
