//! A draft as the YAML that a person would have written.

use std::fmt::{self, Display, Formatter};

use serde_json::{Value, json};

use super::draft::{Basis, Draft, Group};
use crate::input::{API_VERSION, flow, flow_text};

impl Display for Draft {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "# A draft by `shakedown init`. Test it with `shakedown doctor`. `shakedown schema` has all keys."
        )?;
        writeln!(f, "apiVersion: {API_VERSION}\nkind: Profile\nname: {}", flow_text(&self.name))?;
        if !self.values.is_empty() {
            writeln!(f, "values:")?;
        }
        for (key, default) in &self.values {
            writeln!(f, "  {}: {}{}", flow_text(key), flow_text(&default.value), default.basis)?;
        }
        self.operator(f)?;
        self.local(f)?;
        writeln!(f, "resources: [{}]", flow_text(&self.sample))?;
        writeln!(f, "groups:  # cases start from `min`, which is the sample's size")?;
        self.groups.iter().try_for_each(|group| writeln!(f, "{group}"))?;
        if self.groups.is_empty() {
            let todo = Basis::todo("no field looks like a number of pods; name it, and select the pods");
            writeln!(f, "  - {{name: members, size: spec.replicas, pods: \"app=${{{{ name }}}}\"}}{todo}")?;
        }
        match self.templates.first() {
            Some(template) => writeln!(f, "changes:\n  template: {}{}", flow(&template.value), template.basis)?,
            None => writeln!(
                f,
                "# Rollouts are skipped without an edit that replaces the pods:\n\
                 # changes: {{template: {{spec: {{FIELD: \"${{{{ revision }}}}\"}}}}}}"
            )?,
        }
        self.policies(f)?;
        match &self.ready {
            Some(ready) => writeln!(f, "ready: >{}\n  {}", ready.basis, ready.value.replace('\n', "\n  "))?,
            None => writeln!(f, "# Without this, only the pods count:\n# ready: resource.status.phase == \"Ready\"")?,
        }
        writeln!(
            f,
            "# `membership` and `data` are checked only with real pods, and `members`, `write` and `read` probes:\n\
             # probes: {{members: {{exec: [PROGRAM, ARGUMENT], find: [{{match: \"^member (\\\\S+)\"}}]}}}}"
        )?;
        let timing = &self.timing.value;
        writeln!(f, "timing: {{resync: {}, deadline: {}}}{}", timing.resync, timing.deadline, self.timing.basis)
    }
}

impl Draft {
    fn operator(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "operator:")?;
        for (key, value) in entries(&self.operator) {
            match key.as_str() {
                "scope" => writeln!(f, "  scope: namespace{}", Basis::guess("it must watch no other namespace"))?,
                "run" | "deploy" => {
                    writeln!(f, "  {key}:")?;
                    entries(value).try_for_each(|(key, value)| writeln!(f, "    {key}: {}", flow(value)))?;
                }
                _ => writeln!(f, "  {key}: {}", flow(value))?,
            }
        }
        if self.starts {
            return Ok(());
        }
        writeln!(f, "  run: {{command: [bin/manager]}}{}", Basis::todo("the operator's command, or `deploy` instead"))
    }

    fn local(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "local:  # a container is simulated unless `images` gives a command for its image")?;
        writeln!(f, "  isolated: {}  # true gives Services and cluster DNS", self.local["isolated"])?;
        let mapped = self.local["images"].as_array();
        if let ([only], None) = (&self.unmapped[..], mapped) {
            writeln!(f, "  # images: [{}]{}", flow(&only.value), only.basis)?;
        } else if mapped.is_some() || !self.unmapped.is_empty() {
            writeln!(f, "  {}images:", if mapped.is_some() { "" } else { "# " })?;
            mapped.into_iter().flatten().try_for_each(|image| writeln!(f, "    - {}", flow(image)))?;
            self.unmapped.iter().try_for_each(|it| writeln!(f, "  #   - {}{}", flow(&it.value), it.basis))?;
        }
        if self.unmapped.is_empty() {
            return Ok(());
        }
        writeln!(f, "  # packages: {{linux-64: {{FILE.conda: SHA256}}}}  # from conda-forge, for programs not on PATH")
    }

    fn policies(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let policies = &self.policies;
        if policies.promises.is_empty() {
            writeln!(f, "# Volumes are checked only against a promise:\n# promises: {{volumesOnScaleDown: retain}}")?;
        } else {
            let basis = Basis::guess(format!("from {}", policies.sources.join(", ")));
            writeln!(f, "promises: {}{basis}", flow(&policies.promises.clone().into()))?;
        }
        if !policies.options.is_empty() {
            writeln!(f, "options:")?;
        }
        policies.options.iter().try_for_each(|(key, patches)| writeln!(f, "  {key}: {}", flow(patches)))?;
        policies.hints.iter().take(3).try_for_each(|hint| writeln!(f, "# Hint: {hint}."))
    }
}

impl Display for Group {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let all = json!({
            "name": self.name,
            "role": self.role,
            "resource": self.resource,
            "size": self.size,
            "min": Some(self.min).filter(|min| *min != 1),
            "max": self.max,
            "step": Some(self.step).filter(|step| *step != 1),
            "pods": self.pods.value,
        });
        let given = entries(&all).filter(|(_, value)| !value.is_null());
        let line = flow(&given.map(|(key, value)| (key.clone(), value.clone())).collect());
        match &self.left_out {
            Some(why) => write!(f, "  # - {line}  # left out: {}", one_line(why)),
            None => write!(f, "  - {line}{}", self.pods.basis),
        }
    }
}

/// The comment at the end of a line.
impl Display for Basis {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Given => Ok(()),
            Self::Seen(what) => write!(f, "  # seen: {}", one_line(what)),
            Self::Guess(why) => write!(f, "  # GUESS: {}", one_line(why)),
            Self::Todo(what) => write!(f, "  # TODO: {}", one_line(what)),
        }
    }
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
