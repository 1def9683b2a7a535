//! The operator's images, built with Docker or Podman for kind.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::object::{is_workload, items};
use super::{Error, source};
use crate::cluster;
use crate::input::{self, Vars};
use crate::process::{self, CleanupGuard, Scratch};
use crate::profile::operator as spec;

/// An entry of `deploy.images`, with its files found.
pub struct Image {
    /// As the manifests have it.
    pub name: String,
    /// As the cluster gets it. A built image has a tag that no other run uses, so no run can get another's build.
    pub tag: String,
    recipe: Option<Recipe>,
    /// Removes our tag from the engine.
    built: OnceCell<CleanupGuard>,
}

struct Recipe {
    dockerfile: PathBuf,
    context: PathBuf,
    files: Vec<PathBuf>,
    arguments: Vec<String>,
}

impl Image {
    pub async fn load(spec: &spec::Image, base: &Path, vars: &Vars) -> Result<Self, input::Error> {
        let name = spec.name.render(vars)?;
        let profile_error = |message: &str, cure| Err(input::Error::new(message).about(spec.name.source()).cure(cure));
        let Some(dockerfile) = &spec.dockerfile else {
            if spec.context.is_some() || !spec.files.is_empty() || !spec.args.is_empty() {
                return profile_error("this image has settings for a build, but no `dockerfile`", "add `dockerfile:`");
            }
            return Ok(Self { tag: name.clone(), name, recipe: None, built: OnceCell::new() });
        };
        let dockerfile = source::path(dockerfile, base, vars)?;
        let context = match &spec.context {
            Some(_) if !spec.files.is_empty() => {
                return profile_error("this image has `context` and `files`", "keep one");
            }
            Some(context) => source::path(context, base, vars)?,
            None => dockerfile.parent().unwrap_or(base).to_owned(),
        };
        let mut files = Vec::new();
        for text in &spec.files {
            let file = find_file(text, base, vars).await?;
            if let Some(system) = foreign_system(&file) {
                let problem = format!("{} is a program for {system}, and the image runs Linux", file.display());
                return profile_error(
                    &problem,
                    "list a build for Linux, or compile in the Dockerfile and give a `context`",
                );
            }
            files.push(file);
        }
        let arguments = spec.args.iter().map(|(key, value)| Ok(format!("--build-arg={key}={}", value.render(vars)?)));
        let recipe = Recipe { dockerfile, context, files, arguments: arguments.collect::<Result<_, input::Error>>()? };
        let tag = format!("{}:shakedown-{}", repository(&name), cluster::random_id());
        Ok(Self { name, tag, recipe: Some(recipe), built: OnceCell::new() })
    }

    /// Builds it, unless that has been done or there is no Dockerfile.
    pub async fn build(&self) -> Result<(), Error> {
        let Some(recipe) = &self.recipe else { return Ok(()) };
        let build = async {
            let engine = cluster::Engine::find().await?;
            let scratch = Scratch::new().map_err(Error::Files)?;
            for file in &recipe.files {
                let copy = scratch.path().join(file.file_name().unwrap_or_default());
                tokio::fs::copy(file, copy).await.map_err(Error::Files)?;
            }
            let removal = CleanupGuard::new(r#""$1" rmi -- "$2""#, &[engine.program.as_ref(), self.tag.as_ref()])
                .map_err(Error::Files)?;
            let mut command = engine.command(&["build", "--force-rm", "--tag", &self.tag, "--file"]);
            command.arg(&recipe.dockerfile).args(&recipe.arguments).arg(if recipe.files.is_empty() {
                &recipe.context
            } else {
                scratch.path()
            });
            process::output(command, None).await.map_err(|cause| {
                let cure = "correct the Dockerfile, and check that the engine has or can pull its base image";
                Error::start(format!("the image {} could not be built: {cause}", self.name), cure, "")
            })?;
            Ok(removal)
        };
        self.built.get_or_try_init(|| build).await.map(drop)
    }

    /// Makes a workload use the loaded image, also where it only passes the name on in a variable.
    pub fn substitute(&self, object: &mut Value) {
        if !is_workload(object) {
            return;
        }
        for list in ["/spec/template/spec/containers", "/spec/template/spec/initContainers"] {
            for container in items(object, list) {
                for variable in items(container, "/env").filter(|variable| variable["value"] == self.name) {
                    variable["value"] = json!(self.tag);
                }
                if container["image"] == self.name {
                    json_patch::merge(container, &json!({"image": self.tag, "imagePullPolicy": "IfNotPresent"}));
                }
            }
        }
    }
}

/// An image's name without its tag and digest. A colon before the last slash is a port.
fn repository(name: &str) -> &str {
    let name = name.split('@').next().unwrap_or(name);
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(repository, _)| repository)
}

async fn find_file(text: &input::Text, base: &Path, vars: &Vars) -> Result<PathBuf, input::Error> {
    match source::path(text, base, vars) {
        Ok(file) if file.is_file() => Ok(file),
        _ => super::run::find(text, base, vars).await,
    }
}

/// Whether an image would be built around a program that Linux cannot run, as one that was compiled on macOS is.
pub async fn needs_linux_build(deploy: &spec::Deploy, base: &Path, vars: &Vars) -> bool {
    let files = deploy.images.iter().flat_map(|image| &image.files).map(|text| find_file(text, base, vars));
    futures::future::join_all(files).await.iter().flatten().any(|file| foreign_system(file).is_some())
}

fn foreign_system(file: &Path) -> Option<&'static str> {
    let mut magic = [0; 4];
    std::fs::File::open(file).ok()?.read_exact(&mut magic).ok()?;
    match magic {
        [0xcf, 0xfa, 0xed, 0xfe] => Some("macOS"),
        [b'M', b'Z', _, 0] => Some("Windows"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_no_tag() {
        let names = ["a", "a:1", "host:5000/a", "host:5000/a:1@sha256:0"];
        assert_eq!(names.map(repository), ["a", "a", "host:5000/a", "host:5000/a"]);
    }

    #[test]
    fn only_the_named_image_is_replaced() {
        let image = Image { name: "a:1".into(), tag: "a:built".into(), recipe: None, built: OnceCell::new() };
        let deployment = |first: Value| {
            let containers = json!([first, {"image": "a:10", "imagePullPolicy": "Always"}]);
            let spec = json!({"template": {"spec": {"containers": containers}}});
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec})
        };
        let mut object = deployment(json!({"image": "a:1", "env": [{"value": "a:1"}]}));
        image.substitute(&mut object);
        let wanted = json!({"image": "a:built", "imagePullPolicy": "IfNotPresent", "env": [{"value": "a:built"}]});
        assert_eq!(object, deployment(wanted));
    }
}
