//! Reads a profile and the files that it names, and refuses whatever would fail later.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use serde_json::{Value, json};

use super::NodePlan;
use super::{Group, Probe, Profile, Promises, Role, choose, values};
use crate::input::Selector;
use crate::input::{self, Document, Error, Source, Text, Vars, nearest};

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
        Self::new(Document::parse(source.clone())?, base, set).map_err(|error| error.within(&source))
    }

    /// The profile of [`REFERENCE`], which has been unpacked into `folder`.
    pub fn bundled(folder: &Path, set: &[(String, String)]) -> Result<Self, Error> {
        let source =
            Source { name: "manifests/reference/profile.yaml".into(), ..Source::read(&folder.join("profile.yaml"))? };
        Self::new(Document::parse(source.clone())?, folder.into(), set).map_err(|error| error.within(&source))
    }

    fn new(document: Document, base: PathBuf, set: &[(String, String)]) -> Result<Self, Error> {
        let mut spec = Profile::read(&document)?;
        let vars = Vars::default().with("values", values::resolve(&spec.values, set, &document)?);
        spec.promises = Promises::read(&document, &vars)?;
        let node = document.section("local", &input::render(spec.local.as_ref().unwrap_or(&json!({})), &vars)?)?;
        let mut resources = Vec::new();
        for (index, name) in spec.resources.iter().enumerate() {
            let path = base.join(name.render(&vars)?);
            if !path.exists() {
                let error = Error::new(format!("{} does not exist", path.display()))
                    .cure("give a path from the profile's folder");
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
        loaded.check()?;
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

    /// The file that holds the object at this position of [`LoadedProfile::objects`].
    pub fn file_of(&self, object: usize) -> &Path {
        &self.resources[object].0
    }

    pub fn selector(&self, group: usize, namespace: &str) -> Result<Selector, Error> {
        let (pods, vars) = (&self.spec.groups[group].pods, self.vars_in(namespace));
        Selector::try_from(pods.render(&vars)?).map_err(|message| {
            if pods.render(&vars.with("name", "name")).is_ok_and(|plain| Selector::try_from(plain).is_ok()) {
                return self.refuse_name();
            }
            let cure = "write it as for `kubectl get -l`, like `app=demo,tier=db`";
            self.refuse(&format!("groups/{group}/pods"), message, cure)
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
        let names: Vec<String> = objects
            .iter()
            .map(|object| {
                format!(
                    "{}/{}",
                    object["kind"].as_str().unwrap_or_default(),
                    object["metadata"]["name"].as_str().unwrap_or_default()
                )
            })
            .collect();
        names.iter().position(|name| *name == wanted || name.split('/').next() == Some(&wanted)).ok_or_else(|| {
            self.refuse(
                &format!("groups/{group}/resource"),
                format!("`resources` holds no `{wanted}`"),
                nearest(&wanted, &names),
            )
        })
    }

    /// An error at this path of the profile.
    pub fn refuse(&self, path: &str, message: impl std::fmt::Display, cure: impl std::fmt::Display) -> Error {
        Error::new(message).at(&self.document.place(path)).cure(cure)
    }

    fn check(&self) -> Result<(), Error> {
        let (spec, vars) = (&self.spec, self.vars_in(Self::ANY_NAMESPACE));
        self.check_groups()?;
        let options = &spec.options;
        let options = options
            .rollout
            .values()
            .chain(options.volumes_on_scale_down.values())
            .chain(options.volumes_on_delete.values());
        for patch in options {
            input::render(patch, &vars)?;
        }
        let changes = [
            ("template", spec.changes.template.as_ref()),
            ("nudge", spec.changes.nudge.as_ref().map(|nudge| &nudge.patch)),
        ];
        for (name, patch) in changes.into_iter().filter_map(|(name, patch)| Some((name, patch?))) {
            let [one, other] = ["a", "b"].map(|revision| input::render(patch, &vars.with("revision", revision)));
            if !patch.is_object() || one? == other? {
                let cure = "write a merge patch with `${{ revision }}` in it";
                return Err(self.refuse(
                    &format!("changes/{name}"),
                    "this patch would change nothing the second time",
                    cure,
                ));
            }
        }
        for expression in spec.ready.iter().chain(spec.refusals.iter().filter_map(|refusal| refusal.status.as_ref())) {
            expression.check(&Vars::default().with("resource", ()))?;
        }
        for (index, refusal) in spec.refusals.iter().enumerate() {
            if [refusal.denial.is_some(), refusal.event.is_some(), refusal.status.is_some()]
                .iter()
                .filter(|given| **given)
                .count()
                != 1
            {
                let cure = "give exactly one of `denial`, `event` and `status`";
                return Err(self.refuse(&format!("refusals/{index}"), "it is unclear how this refusal is seen", cure));
            }
        }
        if spec.promises.fails_over && spec.probes.leaders.is_none() {
            return Err(self.refuse("promises/failsOver", "nothing tells who leads", "add `probes.leaders`"));
        }
        if let Some(stop) = &spec.changes.stop {
            input::render(&stop.patch, &vars)?;
            input::render(&stop.resume, &vars.with("sizes", vec![1; spec.groups.len()]))?;
        }
        if spec.probes.write.is_some() != spec.probes.read.is_some() {
            return Err(self.refuse("probes", "`write` and `read` work only together", "give both, or neither"));
        }
        let vars = vars.with("pod", json!({"name": "pod", "ip": "192.0.2.1", "uid": "uid"}));
        let probes = [
            ("members", &spec.probes.members, vars.clone()),
            ("leaders", &spec.probes.leaders, vars.clone()),
            ("write", &spec.probes.write, vars.with("key", "key")),
            ("read", &spec.probes.read, vars.with("keys", ["key"])),
        ];
        probes
            .iter()
            .try_for_each(|(name, probe, vars)| probe.iter().try_for_each(|probe| self.check_probe(name, probe, vars)))
    }

    fn check_groups(&self) -> Result<(), Error> {
        let groups = &self.spec.groups;
        if groups.is_empty() {
            return Err(self.refuse(
                "groups",
                "there is no group",
                "add one, like `- {name: db, size: spec.replicas, pods: app=demo}`",
            ));
        }
        let mut objects = self.objects(Self::ANY_NAMESPACE)?;
        for (index, group) in groups.iter().enumerate() {
            let refuse = |key: &str, message: String, cure: &str| {
                Err(self.refuse(&format!("groups/{index}/{key}"), message, cure))
            };
            let holder = self.holder(index, &objects)?;
            self.selector(index, Self::ANY_NAMESPACE)?;
            let own_role = group.role.is_some_and(|role| role.to_string() == group.name);
            if groups[..index].iter().any(|other| other.name == group.name)
                || (Group::WORDS.contains(&group.name.as_str()) && !own_role)
            {
                return refuse(
                    "name",
                    format!("`{}` already means another group", group.name),
                    "choose another name, or set the `role` that it names",
                );
            }
            if group.step == 0 || group.max.is_some_and(|max| max < group.min) {
                return refuse(
                    "step",
                    format!("the group `{}` has no valid size", group.name),
                    "make `step` 1 or more, and `max` at least `min`",
                );
            }
            if group.size.set(&mut objects[holder], group.min).is_none() {
                let message =
                    format!("`{}` is no place for a number in {}", group.size, self.file_of(holder).display());
                return refuse("size", message, "correct the path, or give the sample a number there, without quotes");
            }
        }
        Ok(())
    }

    fn check_probe(&self, name: &str, probe: &Probe, vars: &Vars) -> Result<(), Error> {
        let refuse =
            |key: &str, message: &str, cure: &str| Err(self.refuse(&format!("probes/{name}/{key}"), message, cure));
        let argv: Vec<&Text> = probe.exec.iter().chain(&probe.command).flatten().collect();
        let ways = [probe.exec.is_some(), probe.http.is_some(), probe.command.is_some()]
            .iter()
            .filter(|given| **given)
            .count();
        if ways != 1 || (probe.http.is_none() && argv.is_empty()) {
            return refuse("", "it is unclear how this probe asks", "give exactly one of `exec`, `http` and `command`");
        }
        if probe.find.is_empty() == ["members", "leaders"].contains(&name) {
            return refuse(
                "find",
                "`members` and `leaders` need `find`, and no other probe takes it",
                "write `find: [{match: PATTERN}]` under those two",
            );
        }
        if name == "leaders" && probe.find.iter().all(|find| find.role != Some(Role::Leader)) {
            return refuse("find", "nothing tells that a pod takes writes", "add `{role: leader, match: PATTERN}`");
        }
        if probe.progress.is_some() && name != "members" {
            return refuse("progress", "only `members` takes `progress`", "move it there");
        }
        let groups: Vec<_> =
            self.spec.groups.iter().map(|group| (group.name.as_str(), group.role, group.min)).collect();
        if choose(&probe.on, &groups).is_empty() {
            return refuse(
                "on",
                &format!("`{}` means no group", probe.on),
                &nearest(&probe.on, groups.iter().map(|group| group.0)),
            );
        }
        let http = probe.http.iter().flat_map(|http| http.headers.values().chain(&http.body).chain([&http.path]));
        argv.into_iter().chain(http).try_for_each(|text| text.render(vars).map(drop))
    }
}
