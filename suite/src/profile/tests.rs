//! Variations of the reference profile.

use proptest::prelude::*;

use super::{Field, LoadedProfile, REFERENCE};
use crate::fuzz::{damage, runs};
use crate::input::Selector;
use crate::input::{Document, Error, Source};

fn edited(edit: impl FnOnce(Source) -> String) -> Result<LoadedProfile, Error> {
    let folder = tempfile::tempdir().unwrap();
    REFERENCE.extract(folder.path()).unwrap();
    let file = folder.path().join("profile.yaml");
    std::fs::write(&file, edit(Source::read(&file).unwrap())).unwrap();
    LoadedProfile::read(&file, &[])
}

/// The reference profile, with the YAML `patch` merged into it.
pub fn profile(patch: &str) -> LoadedProfile {
    let merged = |source: Source| {
        let mut profile = Document::parse(source).unwrap().value;
        json_patch::merge(&mut profile, &Document::parse(Source::new("patch", patch)).unwrap().value);
        profile.to_string()
    };
    edited(merged).unwrap()
}

proptest! {
    #![proptest_config(runs(64))]

    #[test]
    fn fuzz_a_profile_loads_or_names_its_file_and_a_cure(damage in damage()) {
        if let Err(error) = edited(|source| damage.text(&source.text)).map_err(|error| error.to_string()) {
            prop_assert!(error.contains(".yaml") && error.contains("cure: "), "{error}");
        }
    }

    #[test]
    fn fuzz_a_field_gives_what_was_set(damage in damage()) {
        let mut object = serde_json::json!({"spec": {"pools": [{}, {}]}});
        let field = Field::try_from(damage.text("spec.pools[1].size")).ok();
        if let Some(field) = field.filter(|field| field.set(&mut object, 7).is_some()) {
            prop_assert_eq!(field.get(&object), Some(7));
        }
    }

    #[test]
    fn fuzz_a_selector_never_loses_a_requirement(damage in damage()) {
        let selector = Selector::try_from(damage.text("!a,b notin (c, d),e!=f") + ",last");
        prop_assert!(selector.ok().is_none_or(|selector| !selector.matches(&Default::default())));
    }
}
