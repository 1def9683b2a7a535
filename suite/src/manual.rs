//! Tests that hold the manual and the source to their word.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::case::{Case, Planned, catalogue, plan};
use crate::input::{self, Document, Error, Source, Vars};
use crate::profile::NodePlan;
use crate::profile::{LoadedProfile, Profile, Promises};

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    let paths = files(&project("docs")).into_iter().chain([project("README.md")]);
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// An example is a case, a list of steps, a profile or some of a profile's keys. A profile's files are not looked for.
fn load(name: &str, example: &str) -> Result<(), Error> {
    let mut value = Document::parse(Source::new(name, example))?.value;
    if let Value::Array(steps) = &value {
        let creates = steps[0] == "create" || steps[0].get("create").is_some();
        let start = if creates { vec![] } else { vec![json!("create"), json!("settle")] };
        let steps = [start, steps.clone()].concat();
        value = json!({"apiVersion": "shakedown/v1", "kind": "Case", "name": "a", "description": "", "steps": steps});
    }
    if value["kind"] == "Case" {
        let reference = LoadedProfile::read(&project("manifests/reference/profile.yaml"), &[])?;
        return match plan(&Case::parse(Source::new(name, &value.to_string()))?, &reference, "namespace")? {
            Planned::Ready(_) => Ok(()),
            Planned::Skipped(why) => Err(Error::new(why)),
        };
    }
    let mut profile = json!({"apiVersion": "shakedown/v1", "kind": "Profile", "name": "a", "operator": {}, "resources": [], "groups": []});
    json_patch::merge(&mut profile, &value);
    let document = Document::parse(Source::new(name, &profile.to_string()))?;
    let local = Profile::read(&document)?.local.unwrap_or(json!({}));
    let values: Value =
        profile["values"].as_object().into_iter().flatten().map(|(key, _)| (key.clone(), "a")).collect();
    let vars = Vars::default().with("values", values);
    Promises::read(&document, &vars)?;
    document.section::<NodePlan>("local", &input::render(&local, &vars)?).map(drop)
}

#[test]
fn every_yaml_example_loads() {
    let mut loaded = 0;
    for (path, text) in pages() {
        for example in text.split("```yaml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0) {
            load(&path.display().to_string(), example).unwrap_or_else(|error| panic!("{error}\n\n{example}"));
            loaded += 1;
        }
    }
    assert!(loaded > 10, "only {loaded} examples were found");
    for wrong in ["timing: {resink: 1s}", "local: {isolate: true}", "- scale: {group: nobody, by: 1}"] {
        assert!(load("wrong", wrong).is_err(), "{wrong}");
    }
}

#[test]
fn every_link_leads_to_a_file() {
    let link = regex::Regex::new(r"\]\(([^):#]+)[#)]").unwrap();
    for (path, text) in pages() {
        for target in link.captures_iter(&text) {
            assert!(path.with_file_name(&target[1]).exists(), "{} links to {}", path.display(), &target[1]);
        }
    }
}

#[test]
fn the_harness_names_no_operator() {
    let folders = project("manifests").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let operators = folders.filter(|folder| folder.join("profile.yaml").exists() && !folder.ends_with("reference"));
    let mut names: Vec<_> =
        operators.map(|folder| folder.file_name().unwrap().to_string_lossy().into_owned()).collect();
    // The bundled profile is the default, but the harness must not know what its operator runs.
    let reference = LoadedProfile::read(&project("manifests/reference/profile.yaml"), &[]).unwrap();
    let kind = reference.objects("namespace").unwrap()[0]["kind"].as_str().unwrap().to_lowercase();
    names.push(kind.trim_end_matches("cluster").to_owned());
    for file in files(&project("suite/src")) {
        let text = String::from_utf8_lossy(&std::fs::read(&file).unwrap()).to_lowercase();
        // "crate" is a word of Rust too.
        for name in names.iter().filter(|name| *name != "crate") {
            assert!(!text.contains(name), "{} names {name}", file.display());
        }
    }
}

/// The table of cases, from their files and the list of defects.
fn case_table() -> String {
    let defects = Document::parse(Source::read(&project("manifests/reference/defects.yaml")).unwrap()).unwrap().value;
    let row = |case: Case| {
        let own = defects.as_array().unwrap().iter().filter(|defect| defect["case"] == case.name());
        let own: Vec<_> = own.map(|it| format!("`{}` on `{}`", it["defect"], it["check"]).replace('"', "")).collect();
        let spec = case.spec;
        format!("| [`{}`]({}) | {} | {} |\n", spec.name, spec.origin.unwrap(), spec.description.trim(), own.join(", "))
    };
    let rows: String = catalogue().into_iter().map(row).collect();
    format!("| Case and its report | What must hold | Catches the defect |\n|---|---|---|\n{rows}")
}

#[test]
fn the_table_of_cases_is_that_of_the_files() {
    const START: &str = "<!-- cases: written by UPDATE_MANUAL=1 cargo test manual -->\n";
    let (path, table) = (project("docs/cases.md"), case_table());
    let page = std::fs::read_to_string(&path).unwrap();
    let (before, rest) = page.split_once(START).unwrap();
    let (written, after) = rest.split_at(rest.find("<!-- end -->").unwrap());
    match std::env::var_os("UPDATE_MANUAL") {
        Some(_) => std::fs::write(path, [before, START, &table, after].concat()).unwrap(),
        None => assert_eq!(written, table, "run `UPDATE_MANUAL=1 cargo test manual`"),
    }
}

#[test]
fn imports_follow_the_architecture() {
    let page = std::fs::read_to_string(project("docs/architecture.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split_once(" |"));
    let layers: Vec<_> = rows.flat_map(|(names, _)| names.split(", ")).map(|name| name.trim_matches('`')).collect();
    let rank = |name: &str| layers.iter().position(|it| *it == name).unwrap_or_else(|| panic!("{name} is not listed"));
    let (root, import) = (project("suite/src"), regex::Regex::new(r"\bcrate::([a-z]\w*)").unwrap());
    let mut paths = vec![root.clone()];
    while let Some(path) = paths.pop() {
        let name = path.file_stem().unwrap().to_str().unwrap();
        if ["tests", "story", "properties", "fuzz", "manual", "lib", "main"].contains(&name) {
            continue;
        } else if path.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == "rs") {
            let module = path.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap();
            let text = std::fs::read_to_string(&path).unwrap();
            for found in import.captures_iter(text.split("\nmod tests {").next().unwrap()) {
                assert!(
                    rank(&found[1]) >= rank(module.trim_end_matches(".rs")),
                    "{} uses {}",
                    path.display(),
                    &found[1]
                );
            }
        }
    }
}
