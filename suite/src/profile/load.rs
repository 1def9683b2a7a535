//! Reads a profile and the files that it names.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use serde_json::{Value, json};

use super::{NodePlan, Profile, Promises, values};
use crate::input::{self, Document, Error, Selector, Source, Vars, nearest};

/// The profile that runs when the user names none, with its manifests.
pub static REFERENCE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/manifests/reference");

/// A profile whose values are set and whose files are read.
#[derive(Clone)]
pub struct LoadedProfile {
    pub spec: Profile,
    pub document: Document,
    /// The folder that its paths start from.
    pub base: PathBuf,
    /// `values`, and the resource's `name`.
    pub vars: Vars,
    pub node: NodePlan,
    /// Each object of `resources`, not yet rendered, with its file.
    resources: Vec<(PathBuf, Value)>,
}

impl LoadedProfile {
    /// Stands for a case's namespace before there is one.
    pub const ANY_NAMESPACE: &str = "namespace";

    pub fn read(path: &Path, set: &[(String, String)]) -> Result<Self, Error> {
        let base = std::path::absolute(path).ok().and_then(|path| Some(path.parent()?.to_owned())).unwrap_or_default();
        let source = Source::read(path)?;
        Self::new(source.clone(), base, set).map_err(|error| error.within(&source))
    }

    /// The profile of [`REFERENCE`], which has been unpacked into `folder`.
    pub fn bundled(folder: &Path, set: &[(String, String)]) -> Result<Self, Error> {
        let source =
            Source { name: "manifests/reference/profile.yaml".into(), ..Source::read(&folder.join("profile.yaml"))? };
        Self::new(source.clone(), folder.into(), set).map_err(|error| error.within(&source))
    }

    fn new(source: Source, base: PathBuf, set: &[(String, String)]) -> Result<Self, Error> {
        let document = Document::parse(source)?;
        let mut spec = Profile::read(&document)?;
        let vars = Vars::default().with("values", values::resolve(&spec.values, set, &document)?);
        spec.promises = Promises::read(&document, &vars)?;
        let node = document.section("local", &input::render(spec.local.as_ref().unwrap_or(&json!({})), &vars)?)?;
        let mut resources = Vec::new();
        for (index, name) in spec.resources.iter().enumerate() {
            let path = base.join(name.render(&vars)?);
            if !path.exists() {
                let error = Error::new(format!("{} does not exist", path.display()))
                    .cure("give a path relative to the profile's folder");
                return Err(error.at(&document.place(&format!("resources/{index}"))));
            }
            for file in input::yaml_files(&path)? {
                resources.extend(input::manifests(&file)?.into_iter().map(|object| (file.clone(), object)));
            }
        }
        let Some((file, first)) = resources.first() else {
            return Err(Error::new("there is no resource")
                .at(&document.place("resources"))
                .cure("name a file with a sample resource"));
        };
        let name = input::render(&first["metadata"]["name"], &vars).map_err(|error| error.in_file(file))?;
        let loaded = Self { vars: vars.with("name", name), spec, document, base, node, resources };
        loaded.validate()?;
        Ok(loaded)
    }

    /// Each of its values, as set or by default.
    pub fn values(&self) -> Value {
        let values = input::Expression::parse("values").ok().and_then(|values| values.evaluate(&self.vars).ok());
        values.unwrap_or_default()
    }

    /// The variables of a case in this namespace.
    pub fn vars_in(&self, namespace: &str) -> Vars {
        self.vars.with("namespace", namespace)
    }

    /// The objects that a case creates, the resource first.
    pub fn objects(&self, namespace: &str) -> Result<Vec<Value>, Error> {
        let render = |(file, object): &(PathBuf, Value)| {
            let mut object = input::render(object, &self.vars_in(namespace)).map_err(|error| error.in_file(file))?;
            if !object["metadata"]["name"].is_string() {
                let error = Error::new(format!("the {} has no name", object["kind"])).cure("add `metadata.name`");
                return Err(error.about("kind").in_file(file));
            }
            object["metadata"]["namespace"] = namespace.into();
            Ok(object)
        };
        self.resources.iter().map(render).collect()
    }

    /// How many objects of `install`, which installs the operator, come from `setup`.
    pub fn setup_length(&self, install: &[Value]) -> usize {
        let operator = &self.spec.operator;
        if operator.deploy.is_none() {
            return install.len();
        }
        let paths = operator.setup.iter().filter_map(|path| path.render(&self.vars).ok()).filter(|it| !it.is_empty());
        let files = paths.flat_map(|path| input::yaml_files(&self.base.join(path)).unwrap_or_default());
        let objects = files.flat_map(|file| input::manifests(&file).unwrap_or_default());
        objects.filter(|object| object["kind"] != "CustomResourceDefinition").count().min(install.len())
    }

    /// The file that holds the object at this position of [`LoadedProfile::objects`].
    pub fn file_of(&self, object: usize) -> &Path {
        &self.resources[object].0
    }

    pub fn selector(&self, group: usize, namespace: &str) -> Result<Selector, Error> {
        let (pods, vars) = (&self.spec.groups[group].pods, self.vars_in(namespace));
        Selector::try_from(pods.render(&vars)?).map_err(|problem| {
            if pods.render(&vars.with("name", "name")).is_ok_and(|plain| Selector::try_from(plain).is_ok()) {
                return self.refuse_name();
            }
            Error::from(problem).at(&self.document.place(&format!("groups/{group}/pods")))
        })
    }

    /// For a resource whose name makes a selector invalid.
    fn refuse_name(&self) -> Error {
        let (file, sample) = &self.resources[0];
        let name = input::plain(&sample["metadata"]["name"]);
        Error::new(format!("the name `{name}` cannot be the value of a label, so no selector could find its pods"))
            .cure("give it at most 63 letters, digits and dashes, with no dash at either end")
            .about(&name)
            .in_file(file)
    }

    /// The position, among `objects`, of the one that holds this group's size.
    pub fn holder(&self, group: usize, objects: &[Value]) -> Result<usize, Error> {
        let Some(wanted) = &self.spec.groups[group].resource else { return Ok(0) };
        let wanted = wanted.render(&self.vars)?;
        let name = |object: &Value| [&object["kind"], &object["metadata"]["name"]].map(input::plain).join("/");
        let names: Vec<String> = objects.iter().map(name).collect();
        names.iter().position(|name| *name == wanted || name.split('/').next() == Some(&wanted)).ok_or_else(|| {
            let message = format!("`resources` holds no `{wanted}`");
            self.refuse(&format!("groups/{group}/resource"), message, nearest(&wanted, &names))
        })
    }

    /// An error at this path of the profile.
    pub fn refuse(&self, path: &str, message: impl std::fmt::Display, cure: impl std::fmt::Display) -> Error {
        Error::new(message).at(&self.document.place(path)).cure(cure)
    }
}
