//! Steps that delete things, inject faults, or wait for what follows from those.

use super::{Planner, Stop};
use crate::case::syntax::{Moment, Neighbour, OnPods, Propagation, Share, Victim, Which};
use crate::case::{Action, Ailment, Control, Hitch, OnWatch, Patients, Seat, Target};
use crate::input::Error;

impl Planner<'_> {
    pub(super) fn delete(&self, victim: &Victim) -> Result<(String, Action), Stop> {
        let of = |word: &str, doing: &str, action: fn(usize) -> Action| {
            self.one(word).map(|(group, name)| (doing.replace("GROUP", name), action(group)))
        };
        match victim {
            Victim::Workload(word) => {
                of(word, "delete the workload of group GROUP", |group| Action::DeleteWorkload { group })
            }
            Victim::Pod(word) => of(word, "delete the first pod of group GROUP", |group| Action::DeletePod { group }),
            Victim::Orphan(word) => {
                of(word, "delete the workload of group GROUP, and leave its pods", |group| Action::Orphan { group })
            }
            Victim::Pods(Share::Most) => Ok(("delete most pods".into(), Action::DeletePods { all: false })),
            Victim::Pods(Share::All) => Ok(("delete all pods".into(), Action::DeletePods { all: true })),
            Victim::Volume(word) => {
                let (seat, pod) = self.seat(word, word == "last")?;
                Ok((format!("delete {pod}, with its claims"), Action::DeleteVolume(seat)))
            }
            Victim::Children => Ok(("delete the resource's children".into(), Action::DeleteChildren)),
            Victim::Resource(propagation) => {
                let foreground = *propagation == Propagation::Foreground;
                let title =
                    format!("delete the resource in the {}", if foreground { "foreground" } else { "background" });
                Ok((title, Action::DeleteResource { foreground }))
            }
        }
    }

    fn seat(&self, word: &str, last: bool) -> Result<(Seat, String), Stop> {
        let (group, name) = self.one(word)?;
        Ok((Seat { group, last }, format!("{} pod of group {name}", if last { "the last" } else { "a" })))
    }

    pub(super) fn on_pods(&self, OnPods { of, which, ailment }: &OnPods) -> Result<(String, Action), Stop> {
        let (patients, pods) = match of.as_str() {
            "all" => (Patients::All, "every pod".into()),
            "new" => (Patients::New, "every new member".into()),
            word => self.seat(word, *which == Which::Last).map(|(seat, pod)| (Patients::One(seat), pod))?,
        };
        let title = match ailment {
            Ailment::Unready => format!("keep {pods} unready"),
            Ailment::Crash => format!("crash {pods}, and keep it down"),
            Ailment::StopSlowly => format!("make {pods} slow to stop"),
            Ailment::Vanish => format!("kill {pods}, and let its object linger"),
        };
        Ok((title, Action::OnPods { patients, ailment: *ailment }))
    }

    pub(super) fn hold(&self, resyncs: u8) -> (String, Action) {
        let resync = self.profile.spec.resync();
        (format!("wait for {resyncs} × {resync}"), Action::Hold { resyncs, resync })
    }

    pub(super) fn wait_for(&self, moment: Moment) -> (String, Action) {
        let (until, action) = match moment {
            Moment::RemovedPodsGone => ("the removed pods are gone, and no longer", Action::WaitForRemovedPods),
            Moment::NewPod => ("there is a new pod, and no longer", Action::WaitForNewPods),
            Moment::Fault => ("the fault has fired", Action::WaitForFault),
            Moment::VolumesGrown => ("every volume has grown", Action::WaitForVolumes),
            Moment::Failover if !self.promises.fails_over => return self.hold(1),
            Moment::Failover => ("every shard has a leader again", Action::WaitForFailover),
        };
        (format!("wait until {until}"), action)
    }

    pub(super) fn neighbour(&self, neighbour: Neighbour) -> Result<(String, Action), Stop> {
        let mut objects = self.objects.clone();
        let name = Target::of(&objects[0]).name;
        let created = self.steps.iter().any(|step| matches!(step.action, Action::CreateNeighbour { .. }));
        Ok(match neighbour {
            Neighbour::Create if created => Err(Error::new("there is a neighbour already").cure("create only one"))?,
            Neighbour::Create if self.profile.spec.operator.watches_everything() => (
                format!("create another {name} in a second namespace"),
                Action::CreateNeighbour { objects, apart: true },
            ),
            Neighbour::Create => {
                let name = format!("{name}2");
                for group in &self.profile.spec.groups {
                    let [ours, theirs] =
                        [&self.vars, &self.vars.with("name", &name)].map(|vars| group.pods.render(vars));
                    if ours? == theirs? || group.resource.is_some() {
                        let cure = "`${{ name }}` in its `pods`, and its size in the resource itself, would enable it";
                        return Err(Stop::Skip(format!("group {} must tell two resources apart; {cure}", group.name)));
                    }
                }
                objects.truncate(1);
                objects[0]["metadata"]["name"] = name.as_str().into();
                (format!("create {name} beside it"), Action::CreateNeighbour { objects, apart: false })
            }
            _ if !created => Err(Error::new("there is no neighbour").cure("put `neighbour: create` before it"))?,
            Neighbour::Break => ("crash the neighbour's pods, and keep them down".into(), Action::BreakNeighbour),
            Neighbour::Delete => ("delete the neighbour".into(), Action::DeleteNeighbour),
        })
    }
}

pub(super) fn control(control: Control) -> (String, Action) {
    let title = match control {
        Control::Stop => "stop the operator",
        Control::Start => "start the operator",
        Control::Restart => "restart the operator",
        Control::RestartStale => "restart the operator onto the resource as it was before the last change",
    };
    (title.into(), Action::Operator(control))
}

pub(super) fn on_watch(fault: &OnWatch) -> (String, Action) {
    let title = match fault.hitch {
        Hitch::Delay => format!("delay the operator's watch of {} by {}", fault.of, fault.by),
        Hitch::Cut => format!("cut the operator's watch of {}", fault.of),
        Hitch::Expire => format!("expire the operator's watch of {}", fault.of),
    };
    (title, Action::OnWatch(fault.clone()))
}
