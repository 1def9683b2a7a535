//! Refuses a profile that would fail later, in the middle of a case.

use serde_json::json;

use super::{Group, LoadedProfile, Probe, Role, choose};
use crate::input::{self, Error, Vars, nearest};

fn exactly_one(given: [bool; 3]) -> bool {
    given.into_iter().filter(|given| *given).count() == 1
}

impl LoadedProfile {
    pub(super) fn validate(&self) -> Result<(), Error> {
        let vars = self.vars_in(Self::ANY_NAMESPACE);
        self.validate_groups()?;
        self.validate_patches(&vars)?;
        self.validate_refusals()?;
        self.validate_fields(&vars)?;
        self.validate_probes(&vars.with("pod", json!({"name": "pod", "ip": "192.0.2.1", "uid": "uid"})))
    }

    fn validate_groups(&self) -> Result<(), Error> {
        let groups = &self.spec.groups;
        if groups.is_empty() {
            let cure = "add one, like `- {name: db, size: spec.replicas, pods: app=demo}`";
            return Err(self.refuse("groups", "there is no group", cure));
        }
        let mut objects = self.objects(Self::ANY_NAMESPACE)?;
        for (index, group @ Group { name, size, .. }) in groups.iter().enumerate() {
            let holder = self.holder(index, &objects)?;
            self.selector(index, Self::ANY_NAMESPACE)?;
            let is_own_role = group.role.is_some_and(|role| role.to_string() == *name);
            let is_reserved = Group::WORDS.contains(&name.as_str()) && !is_own_role;
            let (key, message, cure) = if is_reserved || groups[..index].iter().any(|other| other.name == *name) {
                let cure = "choose another name, or set the `role` that it names";
                ("name", format!("`{name}` already means another group"), cure)
            } else if group.step == 0 || group.max.is_some_and(|max| max < group.min) {
                let cure = "make `step` 1 or more, and `max` at least `min`";
                ("step", format!("the group `{name}` has no valid size"), cure)
            } else if !group.allows(group.starting_size()) {
                let cure = "make it `min`, or more by whole steps, and at most `max`";
                ("start", format!("the group `{name}` cannot have the size {}", group.starting_size()), cure)
            } else if size.set(&mut objects[holder], group.min).is_none() {
                let cure = "correct the path, or give the sample a number there, without quotes";
                ("size", format!("`{size}` cannot be set to a number in {}", self.file_of(holder).display()), cure)
            } else {
                continue;
            };
            return Err(self.refuse(&format!("groups/{index}/{key}"), message, cure));
        }
        Ok(())
    }

    fn validate_patches(&self, vars: &Vars) -> Result<(), Error> {
        let (options, changes) = (&self.spec.options, &self.spec.changes);
        let volumes = options.volumes_on_scale_down.values().chain(options.volumes_on_delete.values());
        for patch in options.rollout.values().chain(volumes) {
            input::render(patch, vars)?;
        }
        let nudge = changes.nudge.as_ref().map(|nudge| &nudge.patch);
        for (path, patch) in [("changes/template", changes.template.as_ref()), ("changes/nudge", nudge)] {
            let Some(patch) = patch else { continue };
            let [one, other] = ["a", "b"].map(|revision| input::render(patch, &vars.with("revision", revision)));
            if !patch.is_object() || one? == other? {
                let cure = "write a merge patch with `${{ revision }}` in it";
                return Err(self.refuse(path, "this patch would change nothing the second time", cure));
            }
        }
        changes.image.iter().try_for_each(|image| image.to.render(vars).map(drop))?;
        if let Some(stop) = &changes.stop {
            input::render(&stop.patch, vars)?;
            input::render(&stop.resume, &vars.with("sizes", vec![1; self.spec.groups.len()]))?;
        }
        Ok(())
    }

    fn validate_fields(&self, vars: &Vars) -> Result<(), Error> {
        for (field, values) in &self.spec.fields.values {
            if !(1..=2).contains(&values.len()) || values.iter().any(|value| value.is_null()) {
                let message = format!("`{field}` needs one or two values");
                return Err(self.refuse(
                    &format!("fields/values/{field}"),
                    message,
                    "write `[FIRST]` or `[FIRST, SECOND]`",
                ));
            }
            input::render(&json!(values), vars)?;
        }
        Ok(())
    }

    fn validate_refusals(&self) -> Result<(), Error> {
        let spec = &self.spec;
        for expression in spec.ready.iter().chain(spec.refusals.iter().flat_map(|refusal| &refusal.status)) {
            expression.check(&Vars::default().with("resource", ()))?;
        }
        for (index, refusal) in spec.refusals.iter().enumerate() {
            if !exactly_one([refusal.denial.is_some(), refusal.event.is_some(), refusal.status.is_some()]) {
                let cure = "give exactly one of `denial`, `event` and `status`";
                let path = format!("refusals/{index}");
                return Err(self.refuse(&path, "it is unclear how to detect this refusal", cure));
            }
        }
        Ok(())
    }

    fn validate_probes(&self, vars: &Vars) -> Result<(), Error> {
        let probes = &self.spec.probes;
        if self.spec.promises.fails_over && probes.leaders.is_none() {
            return Err(self.refuse("promises/failsOver", "no probe finds the leader", "add `probes.leaders`"));
        }
        if probes.write.is_some() != probes.read.is_some() {
            return Err(self.refuse("probes", "`write` and `read` work only together", "give both, or neither"));
        }
        for (name, probe, vars) in [
            ("members", &probes.members, vars),
            ("leaders", &probes.leaders, vars),
            ("settings", &probes.settings, vars),
            ("write", &probes.write, &vars.with("key", "key")),
            ("read", &probes.read, &vars.with("keys", ["key"])),
        ] {
            probe.iter().try_for_each(|probe| self.validate_probe(name, probe, vars))?;
        }
        Ok(())
    }

    fn validate_probe(&self, name: &str, probe: &Probe, vars: &Vars) -> Result<(), Error> {
        let refuse =
            |key: &str, message: &str, cure: &str| Err(self.refuse(&format!("probes/{name}/{key}"), message, cure));
        let argv = match probe.question() {
            Ok(words) => words,
            Err(problem) => return refuse("", &problem.message, problem.cure.as_deref().unwrap_or_default()),
        };
        if probe.find.is_empty() == ["members", "leaders"].contains(&name) {
            let cure = "write `find: [{match: PATTERN}]` under those two";
            return refuse("find", "`members` and `leaders` need `find`, and no other probe takes it", cure);
        }
        if name == "leaders" && probe.find.iter().all(|find| find.role != Some(Role::Leader)) {
            return refuse("find", "no pattern matches a leader", "add `{role: leader, match: PATTERN}`");
        }
        if probe.progress.is_some() && name != "members" {
            return refuse("progress", "only `members` takes `progress`", "move it there");
        }
        let groups: Vec<_> =
            self.spec.groups.iter().map(|it| (it.name.as_str(), it.role, it.starting_size())).collect();
        if choose(&probe.on, &groups).is_empty() {
            let cure = nearest(&probe.on, groups.iter().map(|group| group.0));
            return refuse("on", &format!("`{}` matches no group", probe.on), &cure);
        }
        let http = probe.http.iter().flat_map(|http| http.headers.values().chain(&http.body));
        argv.into_iter().chain(http).try_for_each(|text| text.render(vars).map(drop))
    }
}
