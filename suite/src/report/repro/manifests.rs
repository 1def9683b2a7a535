//! The manifests beside the script.

use indexmap::IndexSet;
use serde_json::Value;

use super::Input;
use crate::input::to_yaml;
use crate::runner::images;

#[derive(Default)]
pub struct Manifests {
    /// Each path with its text.
    pub files: Vec<(String, String)>,
    pub has_setup: bool,
    /// The image that `--image` replaces, if the operator is among the manifests.
    pub image: Option<String>,
    /// Every image that the manifests name, and whether the profile builds it.
    pub images: IndexSet<(String, bool)>,
}

impl Manifests {
    pub fn new(input: &Input<'_>) -> Self {
        let (profile, script) = (input.profile, &input.history.script);
        let (setup, deployed) = input.install.split_at(profile.setup_length(input.install));
        let listed = profile.spec.operator.deploy.iter().flat_map(|deploy| &deploy.images);
        let listed: Vec<_> = listed
            .filter_map(|image| {
                Some((image.name.render(&profile.vars_in(&script.namespace)).ok()?, image.dockerfile.is_some()))
            })
            .collect();
        let mut deployed = deployed.to_vec();
        for object in &mut deployed {
            for list in ["containers", "initContainers"] {
                let containers =
                    object.pointer_mut(&format!("/spec/template/spec/{list}")).and_then(Value::as_array_mut);
                // As in the run: a listed image is loaded into the cluster, and a registry's may be another build.
                for container in containers.into_iter().flatten() {
                    if listed.iter().any(|(name, _)| container["image"] == *name) {
                        container["imagePullPolicy"] = "IfNotPresent".into();
                    }
                }
            }
        }
        let created = script.created();

        let mut manifests = Self::default();
        manifests.add("crds", input.crds);
        manifests.has_setup = !setup.is_empty();
        manifests.add_stages("setup", setup);
        manifests.add_stages("operator", &deployed);
        manifests.add("resource", created);
        // The name goes into a command of sed.
        let plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "._:/@-".contains(c));
        let names = listed.iter().map(|(name, _)| name.as_str()).chain(deployed.iter().flat_map(images));
        manifests.image = names.take(1).find(plain).filter(|_| !deployed.is_empty()).map(str::to_owned);
        for name in deployed.iter().chain(setup).chain(created).flat_map(images) {
            manifests.images.insert((name.to_owned(), listed.contains(&(name.to_owned(), true))));
        }
        manifests
    }

    pub fn add(&mut self, name: &str, objects: &[Value]) -> String {
        let path = format!("manifests/{name}.yaml");
        let text = objects.iter().map(to_yaml).collect::<Vec<_>>().join("---\n");
        self.files.extend((!objects.is_empty()).then(|| (path.clone(), text)));
        path
    }

    /// What follows a workload may need it to be ready, so it goes in a file of its own. The names sort in that order.
    fn add_stages(&mut self, name: &str, objects: &[Value]) {
        let runs = |object: &Value| object["spec"]["template"]["spec"]["containers"].is_array();
        let stages = objects.chunk_by(|first, second| !runs(first) || runs(second)).enumerate();
        let numbered = |index: usize| if index == 0 { name.to_owned() } else { format!("{name}_{:02}", index + 1) };
        stages.for_each(|(index, stage)| _ = self.add(&numbered(index), stage));
    }
}
