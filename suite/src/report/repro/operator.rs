//! The functions that start, stop and nudge the operator.

use super::quote::hole;
use super::{Writer, function};
use crate::case::Action;
use crate::checks::Symptom;
use crate::history::Event;
use crate::input::{self, Duration, Text};

const WORKLOADS: &str = r#"grep -E '^(Deployment|StatefulSet)' "$work/operator" | while read -r object home; do"#;
const LABELS: &str = "{{range $key, $value := .spec.selector.matchLabels}},{{$key}}={{$value}}{{end}}";

impl Writer<'_> {
    /// Adds a harmless edit that stands in for waiting out the operator's resync, if the run used one throughout.
    pub fn nudge(&mut self) -> Option<Duration> {
        let profile = self.input.profile;
        let is_unwanted = self.script.actions().any(|it| matches!(it, Action::Settle { nudge: false }))
            || matches!(self.recording.symptom, Symptom::Loop { .. })
            || !self.recording.events().any(|it| matches!(it, Event::Nudged));
        let nudge = profile.spec.changes.nudge.as_ref().filter(|_| !is_unwanted)?;
        let vars = profile.vars_in(&self.script.namespace).with("revision", hole("SECONDS"));
        let patch = self.quoter.word(&input::render(&nudge.patch, &vars).ok()?.to_string());
        self.functions.insert(function("nudge", &[format!("kubectl patch \"$resource\" --type merge -p {patch}")]));
        self.needs.insert("nudge");
        Some(nudge.every)
    }

    /// Adds a function that is `kubectl get` for the operator's pods. It ends the script if that did not deploy any.
    pub fn operator_pods(&mut self) {
        let labels = format!("$(get -n \"$home\" \"$object\" -o go-template='{LABELS}')");
        let lines =
            [WORKLOADS.into(), format!("  get -n \"$home\" pods -l \"!job-name{labels}\" \"$@\"; done || kill $$")];
        self.functions.insert(function("operator_pods", &lines));
    }

    /// The command that stops the operator, or starts it.
    pub fn scale_operator(&mut self, replicas: u8) -> String {
        self.operator_pods();
        let lines = [
            r#"if [ -n "$program" ]; then if (($1)); then start_program; else kill "$pid"; wait "$pid" || true; pid=''; fi; return; fi"#.into(),
            WORKLOADS.into(),
            r#"  kubectl -n "$home" scale "$object" --replicas="$1"; kubectl -n "$home" rollout status "$object" --timeout="${deadline}s"; done"#.into(),
            r#"until (($1)) || [ -z "$(operator_pods -o name)" ]; do sleep 0.5; done"#.into(),
        ];
        self.functions.insert(function("scale_operator", &lines));
        format!("scale_operator {replicas}")
    }

    /// Adds the function for `--operator-program`. Only a run can give a program the certificates for its webhooks.
    pub fn start_program(&mut self) -> Option<()> {
        let (profile, namespace) = (self.input.profile, &self.script.namespace);
        let run = profile.spec.operator.run.as_ref().filter(|run| run.webhooks.is_none())?;
        let vars = profile.vars_in(namespace).with("port", hole("port")).with("kubeconfig", hole("KUBECONFIG"));
        let vars = vars.with("webhookPort", 9443).with("certDir", hole("work"));
        let word = |prefix: &str, text: &Text| Some(self.quoter.word(&format!("{prefix}{}", text.render(&vars).ok()?)));
        let (mut words, mut asked) = (Vec::new(), String::new());
        for (name, value) in &run.env {
            let is_name =
                !name.starts_with(char::is_numeric) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            match value.render(&vars).is_ok_and(|value| tells_nothing(&value, namespace)) {
                true => words.push(word(&format!("{name}="), value)?),
                false => asked += &is_name.then(|| format!(" \"${{{name}:?the operator needs it, so export it}}\""))?,
            }
        }
        words.push("\"$program\"".into());
        words.extend(run.command.iter().skip(1).map(|text| word("", text)).collect::<Option<Vec<_>>>()?);
        let command = words.join(" ");
        let port = if command.contains("\"$port\"") { "port=$((20000 + RANDOM % 10000)); " } else { "" };
        let asked = if asked.is_empty() { asked } else { format!(":{asked}; ") };
        let start =
            format!("{asked}{port}(cd \"$workdir\" && exec env {command}) >>\"$work/log\" 2>&1 </dev/null & pid=$!");
        self.functions.insert(format!("start_program() {{ {start}; }}\n"));
        self.needs.insert("program").then_some(())
    }
}

/// Whether a variable's value is a switch, or holds no word but those that the script fills in. Any other may be secret.
fn tells_nothing(value: &str, namespace: &str) -> bool {
    let filled = [hole("port"), hole("KUBECONFIG"), hole("work"), namespace.to_owned()];
    let rest = filled.iter().fold(value.to_owned(), |rest, word| rest.replace(word, ""));
    ["", ":", "true", "false"].contains(&rest.to_lowercase().as_str())
}
