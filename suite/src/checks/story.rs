//! Small histories for tests, told one event at a time. There is one group, `db`, and every pod has a claim.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Judge, Judgement, Status, Verdict, judge};
use crate::case::{Action, Edit, GroupPod, PlannedStep, PodFault, PodTargets};
use crate::cluster::{Actor, ClusterInfo, Deletion, Kind};
use crate::history::{Entry, Event, History, ListedMember, Object, State};
use crate::input::{Document, Source};
use crate::profile::{Change, Role};

#[derive(Clone)]
pub struct Story {
    pub history: History,
    live: HashMap<String, Value>,
    size: u32,
    now: u64,
}

impl Story {
    pub const REVISION: &str = "revision-two";

    /// The resource exists and waits to settle. `script` is YAML that overrides parts of the script.
    pub fn created(size: u32, script: &str) -> Self {
        let mut base = json!({
            "case": "story", "description": "A story.", "namespace": "story", "promises": {}, "asksMembers": false,
            "resource": {"apiVersion": "example.org/v1", "kind": "Database", "name": "demo"},
            "groups": [{"name": "db", "role": "leader", "pods": "app=db", "rolls": true}],
            "refusals": [], "knownFailures": [], "steps": [],
        });
        if !script.is_empty() {
            json_patch::merge(&mut base, &Document::parse(Source::new("story", script)).unwrap().value);
        }
        let cluster = ClusterInfo {
            kind: Kind::Local,
            kubernetes_version: "v1.34.0".into(),
            pods: "simulated".into(),
            one_etcd: true,
            audited: true,
        };
        let history = History { script: serde_json::from_value(base).unwrap(), cluster, entries: vec![] };
        let mut story = Self { history, live: HashMap::new(), size, now: 0 };
        let resource = json!({"apiVersion": "example.org/v1", "kind": "Database", "metadata": {"name": "demo"}, "status": {"up": true}});
        story.step(Action::Create { objects: vec![resource.clone()] }, &[]).edit("demo", resource);
        story
    }

    /// The StatefulSet `db` and its pods have settled.
    pub fn settled(size: u32, script: &str) -> Self {
        let mut story = Self::created(size, script);
        story.set("db", size);
        for ordinal in 0..size {
            story.pod(&format!("db-{ordinal}"));
        }
        story.settle();
        story
    }

    pub fn len(&self) -> usize {
        self.history.entries.len()
    }

    pub fn add(&mut self, event: Event) -> &mut Self {
        self.history.entries.push(Entry { at: self.now, event });
        self.wait(10)
    }

    pub fn wait(&mut self, millis: u64) -> &mut Self {
        self.now += millis;
        self
    }

    pub fn drain(&mut self) -> &mut Self {
        self.add(Event::WatchesSynced { since: self.len() })
    }

    pub fn step(&mut self, action: Action, targets: &[&str]) -> &mut Self {
        let targets = targets.iter().map(|name| self.uid(name)).collect();
        let steps = &mut Arc::make_mut(&mut self.history.script).steps;
        steps.push(PlannedStep { title: action.word().into(), action, sizes: vec![self.size] });
        let index = steps.len() - 1;
        self.drain().add(Event::Step { index, targets })
    }

    /// Starts a `settle` step, unless that is the present one.
    pub fn settling(&mut self) -> &mut Self {
        let settling = matches!(self.history.script.steps.last().unwrap().action, Action::Settle { .. });
        if settling { self } else { self.step(Action::Settle { nudge: true }, &[]) }
    }

    pub fn settle(&mut self) -> &mut Self {
        self.settling().drain().add(Event::Settled)
    }

    pub fn stall(&mut self) -> &mut Self {
        self.settling().drain().add(Event::Stalled { millis: 5000, timing: None })
    }

    pub fn finish(&mut self) -> &mut Self {
        self.add(Event::Finished)
    }

    pub fn scale(&mut self, size: u32) -> &mut Self {
        let change = if size < self.size { Change::ScaleDown } else { Change::ScaleUp };
        self.size = size;
        self.change(change)
    }

    pub fn change(&mut self, change: Change) -> &mut Self {
        self.step(Action::Edit(Edit::new(change, vec![])), &[])
    }

    /// A command of the case's own, which may mean anything.
    pub fn run(&mut self) -> &mut Self {
        self.step(Action::Run { command: vec![] }, &[])
    }

    /// For a moment no member is wanted.
    pub fn lapse(&mut self) -> &mut Self {
        self.change(Change::Stop).change(Change::Resume)
    }

    /// A fault at the node is about to keep this pod down.
    pub fn strike(&mut self, pod: &str) -> &mut Self {
        let pod_targets = PodTargets::One(GroupPod { group: 0, last: false });
        self.step(Action::OnPods { pod_targets, fault: PodFault::Crash }, &[pod])
    }

    /// A step is about to delete this pod.
    pub fn doom(&mut self, pod: &str) -> &mut Self {
        self.step(Action::DeletePod { group: 0 }, &[pod]).blame(pod, Actor::Shakedown)
    }

    pub fn roll(&mut self) -> &mut Self {
        self.step(
            Action::Edit(Edit { revision: Some(Self::REVISION.into()), ..Edit::new(Change::Template, vec![]) }),
            &[],
        )
    }

    pub fn delete_workload(&mut self, name: &str) -> &mut Self {
        self.step(Action::DeleteWorkload { group: 0 }, &[name]).blame(name, Actor::Shakedown).remove(name)
    }

    pub fn disown(&mut self, name: &str) -> &mut Self {
        self.step(Action::Disown { group: 0 }, &[name]).edit(name, json!({"metadata": {"ownerReferences": null}}))
    }

    pub fn write(&mut self, keys: &[&str]) -> &mut Self {
        self.step(Action::Write { keys: keys.iter().map(|key| key.to_string()).collect() }, &[]);
        keys.iter().fold(self, |story, key| story.add(Event::Wrote { key: key.to_string(), unready: None }))
    }

    pub fn read(&mut self, keys: &[&str]) -> &mut Self {
        let since = self.settling().len();
        self.add(Event::Read { since, answer: Ok(keys.iter().map(|key| key.to_string()).collect()) })
    }

    pub fn members(&mut self, ids: &[&str], role: Role) -> &mut Self {
        let since = self.settling().len();
        self.add(Event::Members {
            since,
            answer: Ok(ids.iter().map(|id| ListedMember { id: id.to_string(), role: Some(role) }).collect()),
        })
    }

    /// Creates an object, or merges `patch` into it.
    pub fn edit(&mut self, name: &str, patch: Value) -> &mut Self {
        let revision = self.len();
        let object = self
            .live
            .entry(name.into())
            .or_insert_with(|| json!({"metadata": {"name": name, "uid": format!("{name}#{revision}")}}));
        json_patch::merge(object, &patch);
        object["metadata"]["resourceVersion"] = revision.to_string().into();
        let object = Arc::new(Object::new(object.clone()));
        self.add(Event::Changed(object))
    }

    pub fn uid(&self, name: &str) -> String {
        self.live[name]["metadata"]["uid"].as_str().unwrap().into()
    }

    pub fn owner(&self, name: &str) -> Value {
        json!({"ownerReferences": [{"kind": self.live[name]["kind"], "uid": self.uid(name), "controller": true}]})
    }

    pub fn set(&mut self, name: &str, replicas: u32) -> &mut Self {
        let spec = json!({"replicas": replicas, "template": {"metadata": {"labels": {"app": "db"}}}});
        self.edit(
            name,
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": self.owner("demo"), "spec": spec}),
        )
    }

    /// A ready pod of the StatefulSet that its name tells.
    pub fn pod(&mut self, name: &str) -> &mut Self {
        self.owned_pod(name, self.owner(name.rsplit_once('-').unwrap().0))
    }

    pub fn bare_pod(&mut self, name: &str) -> &mut Self {
        self.owned_pod(name, self.owner("demo"))
    }

    pub fn job_pod(&mut self, name: &str) -> &mut Self {
        self.owned_pod(name, json!({"ownerReferences": [{"kind": "Job", "uid": "job"}]}))
    }

    fn owned_pod(&mut self, name: &str, mut metadata: Value) -> &mut Self {
        let claim = format!("data-{name}");
        if !self.live.contains_key(&claim) {
            self.edit(
                &claim,
                json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "status": {"phase": "Bound"}}),
            );
        }
        metadata["labels"] = json!({"app": "db"});
        let status = json!({
            "phase": "Running", "podIP": format!("ip-of-{name}"), "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{"state": {"running": {}}}],
        });
        let spec = json!({"volumes": [{"persistentVolumeClaim": {"claimName": claim}}]});
        self.edit(
            name,
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}),
        )
    }

    pub fn unready(&mut self, pod: &str) -> &mut Self {
        self.edit(pod, json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}))
    }

    /// The operator edits the image of a running pod.
    pub fn image(&mut self, pod: &str, image: &str) -> &mut Self {
        self.edit(pod, json!({"spec": {"containers": [{"image": image}]}}))
    }

    /// The kubelet restarts its container.
    pub fn restart(&mut self, pod: &str) -> &mut Self {
        let count = self.live[pod]["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or_default() + 1;
        self.edit(pod, json!({"status": {"containerStatuses": [{"state": {"running": {}}, "restartCount": count}]}}))
    }

    pub fn written(&mut self, kind: &str, name: &str, deleted: bool) -> &mut Self {
        self.add(Event::Written(crate::history::Written { kind: kind.into(), name: name.into(), deleted }))
    }

    pub fn warn(&mut self, reason: &str, message: &str) -> &mut Self {
        self.notice("Warning", "demo", reason, message)
    }

    pub fn notice(&mut self, kind: &str, about: &str, reason: &str, message: &str) -> &mut Self {
        let about = json!({"uid": self.uid(about)});
        self.edit(reason, json!({"apiVersion": "v1", "kind": "Event", "type": kind, "involvedObject": about, "reason": reason, "message": message}))
    }

    pub fn terminate(&mut self, name: &str) -> &mut Self {
        self.edit(name, json!({"metadata": {"deletionTimestamp": "now"}}))
    }

    /// The object goes, and nothing tells why.
    pub fn remove(&mut self, name: &str) -> &mut Self {
        let mut object = self.live.remove(name).unwrap();
        object["metadata"]["resourceVersion"] = self.len().to_string().into();
        self.add(Event::Gone(Arc::new(Object::new(object))))
    }

    pub fn blame(&mut self, name: &str, actor: Actor) -> &mut Self {
        self.blame_since(name, actor, 0)
    }

    /// The API server received the request `age` milliseconds ago.
    pub fn blame_since(&mut self, name: &str, actor: Actor, age: u64) -> &mut Self {
        self.add(Event::Deleted(Deletion {
            resource: "objects".into(),
            name: name.into(),
            uid: Some(self.uid(name)),
            user: "someone".into(),
            actor,
            received: String::new(),
            age,
        }))
    }

    /// The operator deletes the object, and the audit log tells so a little later.
    pub fn destroy(&mut self, name: &str) -> &mut Self {
        let last = self.blame(name, Actor::Other).remove(name).len() - 1;
        self.history.entries.swap(last - 1, last);
        self
    }

    /// Among the last `count` entries, lets the claims' watch fall behind all others.
    pub fn delay_claims(&mut self, count: usize) -> &mut Self {
        let start = self.len() - count;
        self.history.entries[start..]
            .sort_by_key(|entry| matches!(&entry.event, Event::Changed(it) | Event::Gone(it) if it.is_claim()));
        self
    }

    pub fn state(&self) -> State {
        let mut state = State::new(self.history.script.clone(), self.history.cluster.clone());
        self.history.entries.iter().for_each(|entry| state.apply(entry));
        state
    }

    /// The judge of a live run that has come this far.
    pub fn judge(&self) -> Judge {
        let mut judge = Judge::new(self.history.script.clone(), self.history.cluster.clone());
        self.history.entries.iter().for_each(|entry| judge.observe(entry));
        judge
    }

    pub fn judgement(&self) -> Judgement {
        judge(&self.history)
    }

    #[track_caller]
    pub fn assert_passes(&mut self) {
        let judgement = self.finish().judgement();
        assert_eq!(judgement.verdict, Verdict::Pass, "{judgement:#?}");
    }

    /// Asserts that nothing is broken so far, and that judging has not stopped for another reason.
    #[track_caller]
    pub fn assert_unbroken(&self) {
        let judgement = self.judgement();
        assert_eq!(
            (judgement.violations, judgement.reason.as_deref()),
            (vec![], Some("the history ends before the case does"))
        );
    }

    #[track_caller]
    pub fn assert_inconclusive(&self, reason: &str) {
        let judgement = self.judgement();
        let told = judgement.reason.as_ref().is_some_and(|told| told.contains(reason));
        assert!(told && judgement.verdict == Verdict::Inconclusive, "{judgement:#?}");
    }

    /// Asserts that this check, and no other, is broken.
    #[track_caller]
    pub fn assert_breaks(&self, check: &str, message: &str) -> &Self {
        let judgement = self.judgement();
        let found =
            matches!(&judgement.violations[..], [only] if only.check == check && only.message.contains(message));
        assert!(found && judgement.verdict == Verdict::Fail, "{judgement:#?}");
        self
    }

    /// Asserts the evidence of the first violation. An entry is given by its object, its step or its kind.
    #[track_caller]
    pub fn assert_cites(&self, evidence: &[&str]) {
        let title = |entry: &usize| match &self.history.entries[*entry].event {
            Event::Changed(object) | Event::Gone(object) => object.name.clone(),
            Event::Step { index, .. } => self.history.script.steps[*index].action.word().into(),
            other => format!("{other:?}").chars().take_while(char::is_ascii_alphabetic).collect(),
        };
        assert_eq!(Vec::from_iter(self.judgement().violations[0].evidence.iter().map(title)), evidence);
    }

    #[track_caller]
    pub fn assert_not_checked(&self, check: &str, why: &str) {
        let checks = self.judgement().checks;
        let standing = checks.iter().find(|standing| standing.check == check).unwrap();
        assert!(standing.status == Status::NotChecked && standing.why.as_ref().unwrap().contains(why), "{standing:?}");
    }
}
