//! Kubernetes objects in files.

use std::path::Path;

use serde_json::Value;

use super::{Error, Source, yaml, yaml_files};

/// The objects in a file, or in the files of a folder, as kubectl would read them.
pub fn manifests(path: &Path) -> Result<Vec<Value>, Error> {
    let mut all = Vec::new();
    for file in yaml_files(path)? {
        all.extend(objects(&Source::read(&file)?)?);
    }
    Ok(all)
}

/// The objects in `text`, which errors call `name`.
pub fn parse_manifests(name: &str, text: &str) -> Result<Vec<Value>, Error> {
    objects(&Source::new(name, text))
}

fn objects(source: &Source) -> Result<Vec<Value>, Error> {
    let mut objects = Vec::new();
    for mut document in yaml::parse(source, yaml::Dialect::Kubectl)? {
        let list = document.value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        let items = match document.value.get_mut("items") {
            Some(Value::Array(items)) if list => std::mem::take(items),
            _ => vec![document.value],
        };
        if let Some(key) =
            ["apiVersion", "kind"].into_iter().find(|key| items.iter().any(|item| !item[key].is_string()))
        {
            return Err(Error::new(format!("this object has no `{key}`"))
                .at(&source.place(document.line, 1))
                .cure("add it, or leave out files that hold no Kubernetes objects"));
        }
        objects.extend(items);
    }
    Ok(objects)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_unwrapped_and_strays_refused() {
        let list = r#"{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Secret"}]}"#;
        assert_eq!(parse_manifests("f", list).unwrap()[0]["kind"], "Secret");
        let stray = parse_manifests("f", "---\n---\napiVersion: v1\n").unwrap_err().to_string();
        assert!(stray.starts_with("f:3:1: this object has no `kind`"), "{stray}");
    }
}
