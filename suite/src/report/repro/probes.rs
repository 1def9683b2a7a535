//! The profile's probes as shell functions.

use serde_json::json;

use super::pattern::extended;
use super::quote::{hole, literal};
use super::{Writer, function, seconds};
use crate::case::Action;
use crate::checks::Symptom;
use crate::input::Text;
use crate::profile::{Ask, Find, Probe, Role, choose};

/// For each hole: its variable, and a value such as it will have.
const SAMPLES: [(&str, &str); 4] = [
    ("pod", "demo-db-10"),
    ("pod_ip", "192.0.2.1"),
    ("pod_uid", "0a1b2c3d-0000-4000-8000-0a1b2c3d4e5f"),
    ("key", "s3k1"),
];

impl Writer<'_> {
    /// The commands of a `write` step. Only a lost key depends on them for certain.
    pub fn write(&mut self, keys: &[String]) -> Option<Vec<String>> {
        let profile = &self.input.profile.spec;
        let Some(probe) = profile.probes.write.as_ref().filter(|_| !keys.is_empty()) else { return Some(vec![]) };
        let (is_needed, pods) =
            (matches!(self.recording.symptom, Symptom::LostKey(_)), self.pods(&probe.on, Ask::Each));
        let Some(command) = self.ask(probe) else {
            return (!is_needed).then(|| vec!["say 'Left out, as kubectl cannot send this request.'".into()]);
        };
        let lines = [
            format!(
                "read -ra turns <<<\"$({pods} | xargs)\" # The pods take turns, and only what one acknowledges counts."
            ),
            "for key; do pod=${turns[turn++ % ${#turns[@]}]}".into(),
            format!("  if {command} >/dev/null; then keys+=\" $key\"; fi; done; [ -n \"$keys\" ]"),
        ];
        self.functions.extend(["turn=0 keys=''\n".into(), function("write", &lines)]);
        let stem = keys[0].strip_suffix('1').filter(|stem| stem.chars().all(|c| c.is_ascii_alphanumeric()));
        let counted =
            stem.filter(|stem| keys.len() > 1 && keys.iter().zip(1..).all(|(key, n)| *key == format!("{stem}{n}")));
        let words = counted.map_or_else(|| self.quoter.words(keys), |stem| format!("{stem}{{1..{}}}", keys.len()));
        let grace =
            self.script.promises.loses_last_writes.filter(|_| is_needed).map(|it| format!("sleep {}", seconds(it)));
        Some([format!("write {words}")].into_iter().chain(grace).collect())
    }

    pub fn look_for_keys(&mut self) -> Option<Vec<String>> {
        // These steps let some operators off earlier writes.
        let forgives = |it: &Action| match it {
            Action::Recreate { keep_volumes, .. } => !keep_volumes,
            _ => matches!(it, Action::DeleteVolume(_)) && !self.script.promises.survives_volume_loss,
        };
        let mut since_writing =
            self.script.actions().take(self.recording.step).skip_while(|it| !matches!(it, Action::Write { .. }));
        let probe = self.input.profile.spec.probes.read.as_ref().filter(|_| !since_writing.any(forgives))?;
        let lost = "for key in $keys; do grep -qw -- \"$key\" <<<\"$found\" || return 0; done; return 1";
        Some(vec![self.answers(probe, &probe.on, probe.ask)?, lost.into()])
    }

    /// Counts the matches of the `find` patterns. That is the number of members only if no two pods name the same one.
    pub fn count_members(&mut self, role: Option<Role>) -> Option<Vec<String>> {
        let probe = self.input.profile.spec.probes.members.as_ref()?;
        let (on, ask) =
            if probe.lists_only_the_pod_asked() { ("all", Ask::Each) } else { (probe.on.as_str(), probe.ask) };
        let pattern = |find: &Find| Some(format!("-e {}", self.quoter.word(&extended(find.pattern.as_str())?)));
        let patterns = probe.find.iter().filter(|find| role.is_none() || find.role == role).map(pattern);
        let patterns = patterns.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())?;
        // Pods that do not speak for themselves each list everybody, as a rule.
        (ask == Ask::One || probe.find.iter().any(|find| find.pattern.captures_len() == 1)).then_some(())?;
        let groups = self.script.groups.iter().enumerate().filter(|(_, group)| role.is_none() || group.role == role);
        let wanted = groups.map(|(index, _)| format!("want[{index}]")).reduce(|all, one| format!("{all} + {one}"))?;
        let answers = self.answers(probe, on, ask);
        Some(vec![answers?, format!("(($(grep -Eo {} <<<\"$found\" | grep -c .) != {wanted}))", patterns.join(" "))])
    }

    fn answers(&mut self, probe: &Probe, on: &str, ask: Ask) -> Option<String> {
        let (pods, command) = (self.pods(on, ask), self.ask(probe)?);
        Some(format!("found=$(for pod in $({pods}); do\n    {command} || exit; done) || return 2"))
    }

    /// The command that lists the ready pods of the groups that `on` means.
    fn pods(&self, on: &str, ask: Ask) -> String {
        let sizes = self.script.steps.iter().take(1).flat_map(|step| &step.sizes);
        let groups: Vec<_> =
            self.script.groups.iter().zip(sizes).map(|(it, size)| (&*it.name, it.role, *size)).collect();
        let pods = choose(on, &groups).into_iter().fold("pods".to_owned(), |all, group| format!("{all} {group}"));
        format!("{pods} | old='' serving{}", if ask == Ask::One { " | sed -n 1p" } else { "" })
    }

    /// The command that asks `$pod`. Of HTTP, kubectl can send only a plain GET.
    fn ask(&mut self, probe: &Probe) -> Option<String> {
        let words = probe.question().ok()?.into_iter().map(|text| self.render(text)).collect::<Option<Vec<_>>>()?;
        let timeout = format!("--request-timeout={}s", seconds(probe.timeout));
        let command = match (&probe.exec, &probe.http) {
            (Some(_), _) => {
                let container = probe.container.as_ref().map(|it| format!(" -c {}", literal(it))).unwrap_or_default();
                format!("kubectl exec -q \"$pod\"{container} -- {}", self.quoter.words(words))
            }
            (_, Some(http)) => {
                (http.body.is_none() && http.headers.is_empty() && http.method.as_ref().is_none_or(|it| it == "GET"))
                    .then_some(())?;
                let path = format!(
                    "/api/v1/namespaces/{}/pods/{}:{}/proxy{}",
                    hole("namespace"),
                    hole("pod"),
                    http.port,
                    words[0]
                );
                format!("kubectl get {timeout} --raw {}", self.quoter.word(&path))
            }
            _ => format!("(cd \"$workdir\" && {})", self.quoter.words(words)),
        };
        let expect = probe.expect.as_ref().map_or(Some(String::new()), |it| extended(it.as_str()))?;
        self.needs.insert("answer");
        Some(format!("{command} | answer {}", self.quoter.word(&expect)))
    }

    /// The text with holes for the pod and the key, provided that it does nothing with them but insert them.
    fn render(&self, text: &Text) -> Option<String> {
        let keys =
            self.script.actions().flat_map(|it| if let Action::Write { keys } = it { keys.as_slice() } else { &[] });
        let vars = self.input.profile.vars_in(&self.script.namespace).with("keys", keys.collect::<Vec<_>>());
        let with = |[name, ip, uid, key]: [String; 4]| {
            text.render(&vars.with("pod", json!({"name": name, "ip": ip, "uid": uid})).with("key", key)).ok()
        };
        let sample = with(SAMPLES.map(|(_, sample)| sample.to_owned()));
        let fill =
            |holed: &String| SAMPLES.iter().fold(holed.clone(), |it, (name, value)| it.replace(&hole(name), value));
        with(SAMPLES.map(|(name, _)| hole(name))).filter(|holed| Some(fill(holed)) == sample)
    }
}
