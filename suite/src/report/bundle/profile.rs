//! The profile that a bundle carries: the user's, with the files that it names, made to run on another machine.
//!
//! What cannot travel becomes a value with no default, which the recipient gives with `--set`: a program, a folder of
//! this machine, and whatever may be a secret.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use indexmap::IndexMap;
use regex::Regex;
use serde_json::{Map, Value, json};

use crate::input::{self, Text, Vars, plain, to_yaml};
use crate::operator::Files;
use crate::profile::LoadedProfile;
use crate::report::folder::stays_inside;
use crate::report::redact::{MARK, Redactor, leaves};
use crate::runner::images;

pub const FOLDER: &str = "profile";
pub const PROFILE: &str = "profile.yaml";
/// The value that replaces the operator's image, where the profile has none for it.
const OPERATOR_IMAGE: &str = "operatorImage";
const LARGEST_SCRIPT: u64 = 1 << 20;
const MOST_SCRIPTS: usize = 100;
const RELEASES: [&str; 2] = ["/operator", "/operator/upgradeFrom"];

/// All but the secrets has been dealt with.
#[derive(Clone)]
pub struct CarriedProfile {
    profile: Value,
    manifests: IndexMap<String, Vec<Value>>,
    scripts: IndexMap<String, String>,
    base: std::path::PathBuf,
    vars: Vars,
}

/// What a case's run adds to it.
pub struct FromRun<'a> {
    pub namespace: &'a str,
    /// The output of Helm or Kustomize, whose sources stay behind.
    pub rendered: &'a [Value],
    pub crds: &'a [Value],
    pub has_containers: bool,
}

fn items(value: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    value.and_then(Value::as_array_mut).into_iter().flatten()
}

fn is_crd(object: &Value) -> bool {
    object["kind"] == "CustomResourceDefinition"
}

impl CarriedProfile {
    pub fn new(loaded: &LoadedProfile) -> Self {
        let (base, vars) = (loaded.base.clone(), loaded.vars_in(LoadedProfile::ANY_NAMESPACE));
        let mut it = Self { profile: json!({"values": {}}), manifests: [].into(), scripts: [].into(), base, vars };
        let mut profile = loaded.document.value.clone();
        for (key, value) in loaded.values().as_object().into_iter().flatten() {
            let mut rules = Some(profile["values"][key].clone()).filter(Value::is_object).unwrap_or(json!({}));
            let is_ours = value.as_str().is_some_and(|it| it.starts_with('/') && Path::new(it).exists());
            let is_path = rules["path"] == true && value != "";
            json_patch::merge(
                &mut rules,
                &if is_ours || is_path { json!({"default": null}) } else { json!({"default": value}) },
            );
            it.profile["values"][key] = rules;
        }
        let lists = ["/crds", "/setup", "/run/rbac", "/run/webhooks/manifests", "/deploy/manifests"];
        let lists = RELEASES.iter().flat_map(|release| lists.map(|list| format!("{release}{list}")));
        for list in lists.chain(["/resources".to_owned()]) {
            if let Some(Value::Array(paths)) = profile.pointer_mut(&list) {
                *paths = paths.iter().filter_map(|path| it.take_manifests(path)).map(Value::from).collect();
            }
        }
        let probes =
            ["members", "leaders", "write", "read", "settings"].map(|probe| format!("/probes/{probe}/command"));
        for command in RELEASES.map(|release| format!("{release}/run/command")).into_iter().chain(probes) {
            items(profile.pointer_mut(&command)).for_each(|word| it.take_word(word));
        }
        for image in items(profile.pointer_mut("/local/images")) {
            for words in ["/command", "/args", "/probe/exec"] {
                items(image.pointer_mut(words)).for_each(|word| it.take_word(word));
            }
        }
        items(profile.pointer_mut("/local/path")).for_each(|folder| it.take_folder(folder));
        let build = json!({"dockerfile": null, "context": null, "files": null, "args": null});
        for release in RELEASES {
            items(profile.pointer_mut(&format!("{release}/deploy/images")))
                .for_each(|it| json_patch::merge(it, &build));
        }
        json_patch::merge(&mut profile, &json!({"operator": {"installed": null}, "local": {"unconfined": null}}));
        profile["values"] = it.profile["values"].take();
        Self { profile, ..it }
    }

    /// The objects whose secrets the redactor must know.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.manifests.values().flatten().filter(|object| !is_crd(object))
    }

    fn take_manifests(&mut self, path: &Value) -> Option<String> {
        let text: Text = serde_json::from_value(path.clone()).ok()?;
        let objects = Files::read(std::slice::from_ref(&text), &self.base, &self.vars).ok()?.into_objects();
        let stem = Path::new(&text.render(&self.vars).ok()?).file_stem()?.to_string_lossy().into_owned();
        let same = self.manifests.iter().find(|(_, known)| **known == objects).map(|(name, _)| name.clone());
        let name = same.unwrap_or_else(|| format!("manifests/{}-{stem:.40}.yaml", self.manifests.len() + 1));
        (!objects.is_empty()).then(|| self.manifests.insert(name.clone(), objects)).map(|_| name)
    }

    /// Takes the script that a command's word names. Any other file may be a secret, or a program for this machine.
    fn take_word(&mut self, word: &mut Value) {
        let Ok(Value::String(path)) = input::render(word, &self.vars) else { return };
        let (file, is_given) = (self.base.join(&path), plain(word).contains("${{"));
        if !file.is_file() || (Path::new(&path).is_absolute() && (is_given || !file.starts_with(&self.base))) {
            return;
        }
        match script(&file) {
            Some(text) => {
                let name = self.place(&path);
                *word = format!("./{name}").into();
                self.scripts.insert(name, text);
            }
            None => {
                *word = self.ask("file", json!({"path": true, "description": format!("your own {}", file_name(&file))}))
            }
        }
    }

    fn take_folder(&mut self, entry: &mut Value) {
        let Ok(Value::String(path)) = input::render(entry, &self.vars) else { return };
        let (folder, name) = (self.base.join(&path), self.place(&path));
        let files = folder.read_dir().into_iter().flatten().flatten().map(|file| file.path());
        let scripts = files.map(|file| Some((format!("{name}/{}", file_name(&file)), script(&file)?)));
        match scripts
            .take(MOST_SCRIPTS + 1)
            .collect::<Option<Vec<_>>>()
            .filter(|all| (1..=MOST_SCRIPTS).contains(&all.len()))
        {
            Some(scripts) if !path.is_empty() => {
                self.scripts.extend(scripts);
                *entry = name.into();
            }
            _ if plain(entry).contains("${{") => {}
            _ => {
                let description = format!("your own {}, a folder of programs for the pods", file_name(&folder));
                *entry = self.ask("folder", json!({"path": true, "description": description}));
            }
        }
    }

    /// The path in the bundle, which is the same as beside the profile where that can be.
    fn place(&self, path: &str) -> String {
        let path = Path::new(path.trim_start_matches("./").trim_end_matches('/'));
        match stays_inside(path) {
            true => path.display().to_string(),
            false => format!("outside-{}/{}", self.scripts.len(), file_name(path)),
        }
    }

    /// Declares a value that the recipient must give, and returns its expression.
    fn ask(&mut self, stem: &str, rules: Value) -> Value {
        let mut keys = (1..).map(|number| format!("{stem}{number}"));
        let key = keys.find(|key| self.profile["values"].get(key).is_none()).unwrap_or_default();
        self.profile["values"][&key] = rules;
        format!("${{{{ values.{key} }}}}").into()
    }

    /// Each file, with its path in the case's folder.
    pub fn files(mut self, run: &FromRun<'_>, redactor: &Redactor) -> Vec<(String, String)> {
        self.take_rendered(run);
        self.offer_operator_image();
        if run.has_containers {
            json_patch::merge(&mut self.profile, &json!({"local": {"pods": "containers"}}));
        }
        self.ask_for_secrets(redactor);
        let documents = |objects: &Vec<Value>| objects.iter().map(to_yaml).collect::<Vec<_>>().join("---\n");
        let manifests = self.manifests.iter().map(|(name, objects)| (name.clone(), redactor.code(&documents(objects))));
        let scripts = self.scripts.iter().map(|(name, text)| (name.clone(), redactor.text(text)));
        let mut files: Vec<_> = manifests.chain(scripts).collect();
        let used = files.iter().fold(self.profile.to_string(), |all, (_, text)| all + text);
        if let Some(values) = self.profile["values"].as_object_mut() {
            values.retain(|key, rules| !rules["default"].is_null() || used.contains(&format!("values.{key}")));
        }
        files.insert(0, (PROFILE.to_owned(), to_yaml(&self.profile)));
        files.into_iter().map(|(name, text)| (format!("{FOLDER}/{name}"), text)).collect()
    }

    fn take_rendered(&mut self, run: &FromRun<'_>) {
        let is_rendered = |release: &Value| ["helm", "kustomize"].iter().any(|tool| !release["deploy"][tool].is_null());
        if is_rendered(&self.profile["operator"]["upgradeFrom"]) {
            json_patch::merge(&mut self.profile, &json!({"operator": {"upgradeFrom": null}}));
        }
        if is_rendered(&self.profile["operator"]) {
            let (name, mut objects) = ("manifests/rendered.yaml", Value::from(run.rendered));
            for leaf in leaves(&mut objects).into_iter().filter(|leaf| leaf.is_string()) {
                *leaf = plain(leaf).replace(run.namespace, "${{ namespace }}").into();
            }
            let objects = run.crds.iter().chain(objects.as_array().into_iter().flatten());
            self.manifests.insert(name.into(), objects.cloned().collect());
            let deploy = json!({"helm": null, "kustomize": null, "manifests": [name]});
            json_patch::merge(&mut self.profile, &json!({"operator": {"deploy": deploy}}));
        }
    }

    fn offer_operator_image(&mut self) {
        let paths: Vec<_> = items(self.profile.pointer_mut("/operator/deploy/manifests")).map(|it| plain(it)).collect();
        let deployed = paths.iter().filter_map(|path| self.manifests.get(path)).flatten();
        let image = deployed.filter(|object| !is_crd(object)).flat_map(images).next().map(str::to_owned);
        let Some(image) =
            image.filter(|it| !it.contains("${{") && self.profile["values"].get(OPERATOR_IMAGE).is_none())
        else {
            return;
        };
        let values = self.profile["values"].take();
        let objects = self.manifests.values_mut().flatten().filter(|object| !is_crd(object));
        let uses = objects.chain([&mut self.profile]).flat_map(leaves).filter(|leaf| **leaf == image);
        uses.for_each(|leaf| *leaf = format!("${{{{ values.{OPERATOR_IMAGE} }}}}").into());
        self.profile["values"] = values;
        self.profile["values"][OPERATOR_IMAGE] = json!({"default": image});
    }

    fn ask_for_secrets(&mut self, redactor: &Redactor) {
        let (mut profile, mut seen) = (self.profile.clone(), HashMap::new());
        let values = profile.as_object_mut().and_then(|profile| profile.shift_remove("values")).unwrap_or_default();
        let mut defaults = Value::from(Map::from_iter(
            values.as_object().into_iter().flatten().map(|(key, rules)| (key.clone(), rules["default"].clone())),
        ));
        redactor.value(&mut defaults, &mut seen);
        for (key, _) in defaults.as_object().into_iter().flatten().filter(|(key, now)| values[key]["default"] != **now)
        {
            self.profile["values"][key] = json!({"description": "a secret, which was removed"});
        }
        // The same secret gets the same value, wherever it stands.
        let mut asked = HashMap::new();
        let mut clean = |it: &mut Self, tree: &mut Value, place: &str| {
            let mut original = tree.clone();
            redactor.value(tree, &mut seen);
            for (before, after) in leaves(&mut original).into_iter().zip(leaves(tree)).filter(|(old, new)| old != new) {
                let (whole, text) = (plain(before), plain(after));
                if without_expressions(&whole).is_empty() {
                    *after = before.take();
                    continue;
                }
                let (start, end) = text
                    .split_once(MARK)
                    .map_or(("", ""), |(start, _)| (start, text.rsplit(MARK).next().unwrap_or_default()));
                let is_apart = |text: &str| text.matches("${{").count() == text.matches("}}").count();
                let inner = whole.strip_prefix(start).and_then(|it| it.strip_suffix(end)).filter(|_| is_apart(start));
                let (secret, start, end) = inner.map_or((&*whole, "", ""), |secret| (secret, start, end));
                let form = if text == STANDARD.encode(MARK) { " in base64," } else { "" };
                let rules = json!({"description": format!("a secret,{form} which was removed from {place}")});
                let value = asked.entry(secret.to_owned()).or_insert_with(|| plain(&it.ask("secret", rules)));
                *after = format!("{start}{value}{end}").into();
            }
        };
        let mut manifests = std::mem::take(&mut self.manifests);
        for (name, objects) in &mut manifests {
            objects.iter_mut().filter(|object| !is_crd(object)).for_each(|object| clean(self, object, name));
        }
        clean(self, &mut profile, PROFILE);
        self.manifests = manifests;
        self.ask_for_variables(&mut profile);
        profile["values"] = self.profile["values"].take();
        self.profile = profile;
    }

    /// An operator's variable may hold a secret in any form, so it stays only if it says nothing new.
    fn ask_for_variables(&mut self, profile: &mut Value) {
        let public = format!(
            "true false : {} {}",
            profile["name"],
            Value::from_iter(self.manifests.values().flatten().cloned())
        );
        let mut asked = HashMap::new();
        for release in RELEASES {
            let variables = profile.pointer_mut(&format!("{release}/run/env")).and_then(Value::as_object_mut);
            for (name, value) in variables.into_iter().flatten() {
                if !public.contains(&without_expressions(&plain(value))) {
                    let rules = json!({"description": format!("the operator's variable {name}")});
                    *value = asked
                        .entry((name.clone(), plain(value)))
                        .or_insert_with(|| self.ask("variable", rules))
                        .clone();
                }
            }
        }
    }
}

/// The text without the expressions that only name a variable.
fn without_expressions(text: &str) -> String {
    static NAMES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{\{\s*[\w.]+\s*\}\}").expect("the pattern is valid"));
    NAMES.replace_all(text, "").into_owned()
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn script(file: &Path) -> Option<String> {
    let is_small = file.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_SCRIPT);
    let is_code = file.extension().is_some_and(|end| ["sh", "py", "js", "rb", "pl"].iter().any(|known| end == *known));
    is_small.then(|| std::fs::read_to_string(file).ok())?.filter(|text| is_code || text.starts_with("#!"))
}
