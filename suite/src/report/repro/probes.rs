//! The profile's probes as shell functions.

use serde_json::json;

use super::library::Parts;
use super::pattern::extended;
use super::quote::{Quoter, hole, literal};
use super::{Input, settings};
use crate::case::{Action, Script};
use crate::input::{Text, Vars};
use crate::problem::Problem;
use crate::profile::{Ask, Pattern, Probe, choose};

/// For each hole: its variable, and a value such as it will have.
const SAMPLES: [(&str, &str); 4] = [
    ("pod", "demo-db-10"),
    ("pod_ip", "192.0.2.1"),
    ("pod_uid", "0a1b2c3d-0000-4000-8000-0a1b2c3d4e5f"),
    ("key", "s3k1"),
];

/// A probe that the shell can ask.
pub struct Shell {
    text: String,
    parts: Vec<&'static str>,
}

/// Each probe that the profile has, or why the shell cannot ask it.
pub struct Probes {
    pub members: Option<Result<Shell, Problem>>,
    pub write: Option<Result<Shell, Problem>>,
    pub read: Option<Result<Shell, Problem>>,
}

impl Probes {
    pub fn new(input: &Input<'_>, quoter: &Quoter<'_>) -> Self {
        let (script, probes) = (&*input.history.script, &input.profile.spec.probes);
        let keys = script.steps.iter().flat_map(|step| match &step.action {
            Action::Write { keys } => keys.as_slice(),
            _ => &[],
        });
        let vars = input.profile.vars_in(&script.namespace).with("keys", keys.collect::<Vec<_>>());
        let translator = Translator { script, quoter, vars };
        let shell = |name: &str, probe: &Option<Probe>| {
            let refuse =
                |why: Problem| Problem::new(format!("the profile's `{name}` probe cannot be put in shell: {why}"));
            Some(translator.probe(name, probe.as_ref()?).map_err(refuse))
        };
        Self {
            members: shell("members", &probes.members),
            write: shell("write", &probes.write),
            read: shell("read", &probes.read),
        }
    }

    /// The functions of those that the script asks.
    pub fn functions(&self, parts: &mut Parts) -> String {
        parts.add_if(matches!(self.members, Some(Ok(_))), "members");
        let mut text = String::new();
        for (part, probe) in [("members", &self.members), ("write", &self.write), ("data", &self.read)] {
            if let Some(Ok(shell)) = probe.as_ref().filter(|_| parts.has(part)) {
                shell.parts.iter().for_each(|part| parts.add(part));
                text += &shell.text;
            }
        }
        parts.add_if(text.contains("\"$edge\""), "edge");
        text
    }
}

struct Translator<'a> {
    script: &'a Script,
    quoter: &'a Quoter<'a>,
    vars: Vars,
}

impl Translator<'_> {
    fn probe(&self, name: &str, probe: &Probe) -> Result<Shell, Problem> {
        let (command, part) = self.command(probe)?;
        let asks_everyone = name == "members" && probe.lists_only_the_pod_asked();
        let (on, ask) = if asks_everyone { ("all", Ask::Each) } else { (probe.on.as_str(), probe.ask) };
        let mut text = format!("\n{name}_on=({})\n", self.groups(on));
        if name != "write" {
            let (lines, who) = if ask == Ask::One { ("1p", "the first pod") } else { ("p", "every pod") };
            text += &format!("{name}_asked={lines} # {who} of those groups\n");
        }
        text += &format!("{name}_probe() {{\n");
        if let Some(expect) = &probe.expect {
            text += &format!("  expect={}\n", self.pattern(expect)?.1);
        }
        text += &format!("  {command}\n}}\n");
        if name == "members" {
            text += "members_in_answer() {\n";
            for find in &probe.find {
                let (capture, pattern) = self.pattern(&find.pattern)?;
                let role = find.role.map_or("any".into(), |role| role.to_string());
                text += &format!("  found {role} {capture} {pattern}\n");
            }
            text += "}\n";
        }
        let progress = probe.progress.as_ref().and_then(|progress| self.pattern(progress).ok()).map(|(_, pattern)| {
            text += &format!("progress_in_answer() {{ grep -Eo -- {pattern} \"$work/answer\"; }}\n");
            "progress"
        });
        Ok(Shell { text, parts: ["within"].into_iter().chain(part).chain(progress).collect() })
    }

    fn command(&self, probe: &Probe) -> Result<(String, Option<&'static str>), Problem> {
        let seconds = settings::seconds(probe.timeout);
        let words = |texts: &[Text]| {
            let rendered = texts.iter().map(|text| self.render(text)).collect::<Result<Vec<_>, _>>();
            rendered.map(|words| self.quoter.words(words))
        };
        Ok(match (&probe.exec, &probe.http) {
            (Some(command), _) => {
                let container = probe.container.as_deref().map_or("\"$container\"".into(), literal);
                (format!("within {seconds} kubectl exec \"$pod\" -c {container} -- {}", words(command)?), None)
            }
            (_, Some(http)) => {
                let method = http.method.as_deref().unwrap_or(if http.body.is_some() { "POST" } else { "GET" });
                let body = http.body.as_ref().map(|body| self.render(body)).transpose()?.unwrap_or_default();
                let mut words = vec![method.to_owned(), self.render(&http.path)?, body];
                if !http.headers.keys().any(|name| name.eq_ignore_ascii_case("host")) {
                    words.push(format!("Host: localhost:{}", http.port));
                }
                for (name, value) in &http.headers {
                    words.push(format!("{name}: {}", self.render(value)?));
                }
                (format!("http {seconds} {} {}", http.port, self.quoter.words(words)), Some("http"))
            }
            _ => {
                (format!("within {seconds} {}", words(probe.command.as_deref().unwrap_or_default())?), Some("workdir"))
            }
        })
    }

    /// The text with holes for the pod and the key, provided that it does nothing with them but insert them.
    fn render(&self, text: &Text) -> Result<String, Problem> {
        let with = |[name, ip, uid, key]: [String; 4]| {
            text.render(&self.vars.with("pod", json!({"name": name, "ip": ip, "uid": uid})).with("key", key)).ok()
        };
        let sample = with(SAMPLES.map(|(_, sample)| sample.to_owned()));
        let fill =
            |holed: &String| SAMPLES.iter().fold(holed.clone(), |it, (name, value)| it.replace(&hole(name), value));
        let holed = with(SAMPLES.map(|(name, _)| hole(name))).filter(|holed| Some(fill(holed)) == sample);
        holed.ok_or_else(|| Problem::new(format!("`{text}` computes with the pod or the key")))
    }

    fn pattern(&self, pattern: &Pattern) -> Result<(usize, String), Problem> {
        let found = extended(pattern.as_str());
        let found = found.ok_or_else(|| Problem::new(format!("POSIX has no pattern like `{}`", pattern.as_str())))?;
        Ok((found.capture, self.quoter.word(&found.text)))
    }

    fn groups(&self, word: &str) -> String {
        let sizes = self.script.steps.iter().take(1).flat_map(|step| &step.sizes);
        let groups: Vec<_> =
            self.script.groups.iter().zip(sizes).map(|(it, size)| (&*it.name, it.role, *size)).collect();
        let chosen = choose(word, &groups).into_iter().map(|group| literal(&settings::group_name(self.script, group)));
        chosen.collect::<Vec<_>>().join(" ")
    }
}
