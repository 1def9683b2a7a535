//! Partitions and lost nodes. Each is verified by a connection that worked before it, and then gets no answer.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Pod, Service};
use kube::Api;
use kube::api::ListParams;
use tokio::time::sleep;

use super::Error;
use super::case_run::CaseRun;
use super::context::Context;
use super::wait::{self, Goal};
use crate::case::{Direction, Party, PlannedPartition};
use crate::cluster;
use crate::history::{Event, Object, State};
use crate::node::Cut;
use crate::operator::POD_LABEL;
use crate::problem::Problem;

/// The least time after which a real cluster misses a node. Ours are quicker.
const REAL_GRACE: Duration = Duration::from_secs(40);
/// How long a cut may take to come into force.
const TAKES_EFFECT: Duration = Duration::from_secs(10);
/// Nothing listens there, so the answer is the kernel's.
const CLOSED_PORT: u16 = 9;

/// The node and the address of a running pod.
fn place(pod: &Object) -> Result<(&str, Ipv4Addr), Problem> {
    let found = pod.pod().and_then(|it| Some((it.node.as_deref()?, it.ip.as_ref()?.parse().ok()?)));
    found.ok_or_else(|| Problem::new(format!("{pod} has no IPv4 address to cut off")))
}

/// `targets` are the members that are cut off, the chosen one first.
pub async fn partition(run: &CaseRun<'_>, partition: &PlannedPartition, targets: &[Arc<Object>]) -> Result<(), Error> {
    let (node, address) = place(&targets[0])?;
    let cut = Cut {
        pod: (!partition.has(Party::ApiServer)).then_some(address),
        peers: partition.has(Party::Peers),
        operator: partition.has(Party::Operator),
        api_server: partition.has(Party::ApiServer),
        inbound: partition.direction != Direction::Outbound,
        outbound: partition.direction != Direction::Inbound,
        ..Cut::of_node(node)
    };
    apply(run.context, cut, targets).await?;
    if partition.has(Party::ApiServer) {
        give_real_grace(run, node, targets).await?;
    }
    if partition.wait.0.is_zero() {
        Ok(())
    } else {
        wait::until(run, Goal::Time { resyncs: 1, resync: partition.wait.0 }).await
    }
}

/// Kills the nodes of these members.
pub async fn lose_nodes(context: &Context<'_>, targets: &[Arc<Object>]) -> Result<(), Error> {
    let mut lost = Vec::new();
    for pod in targets {
        let (node, _) = place(pod)?;
        if !lost.contains(&node) {
            let inside: Vec<_> = [pod].into_iter().chain(targets).cloned().collect();
            apply(context, Cut { kills: true, ..Cut::of_node(node) }, &inside).await?;
            lost.push(node);
        }
    }
    Ok(())
}

async fn apply(context: &Context<'_>, cut: Cut, inside: &[Arc<Object>]) -> Result<(), Error> {
    let (cluster, (node, from), others) = (context.cluster, place(&inside[0])?, far_side(context, &cut, inside).await?);
    if others.is_empty() {
        context.skip("the member has no peer or operator that it could be cut off from");
        return Ok(());
    }
    let unverified = |why: String| Problem::new(format!("the fault never fired: {} {why}", inside[0]));
    for (party, to) in &others {
        if !cluster.reaches(node, from, *to).await? {
            Err(unverified(format!("could not reach {party} at {to} even before it")))?;
        }
    }
    let (kills, step) = (cut.kills, context.state(|state| state.step.unwrap_or_default()));
    let fired = || context.record(Event::Fault { step, what: context.script.steps[step].title.clone() });
    cluster.cut(cut).await?;
    // A promised loss of writes ends with the kill, and the proof takes a second more.
    if kills {
        fired();
    }
    let began = *context.network_changed.lock().insert(Instant::now());
    let verify = async |(party, to): &(Party, SocketAddrV4)| {
        while cluster.reaches(node, from, *to).await? {
            if began.elapsed() > TAKES_EFFECT {
                Err(unverified(format!("still reaches {party} at {to}")))?;
            }
            sleep(Duration::from_millis(50)).await;
        }
        Ok::<_, Error>(())
    };
    futures::future::try_join_all(others.iter().map(verify)).await?;
    if !kills {
        fired();
    }
    Ok(())
}

/// An address of each party that is cut off, if there is one.
async fn far_side(
    context: &Context<'_>,
    cut: &Cut,
    inside: &[Arc<Object>],
) -> Result<Vec<(Party, SocketAddrV4)>, Error> {
    let peer = context.state(|state| {
        let is_outside = |pod: &Object| inside.iter().all(|it| it.uid != pod.uid) && !state.is_cut_off(pod);
        state.member_pods().filter(|pod| pod.serves() && is_outside(pod)).find_map(|pod| pod.pod()?.ip.clone())
    });
    let (client, ours) =
        (context.cluster.client(), ListParams::default().labels(&format!("{POD_LABEL}={}", context.namespace())));
    let deployed =
        Api::<Pod>::all(client.clone()).list(&ours).await.map_err(cluster::Error::api("list the operator's pods"))?;
    // On a local cluster, a command has the node's address. On kind it has no way to the pods.
    let command =
        context.cluster.local().and_then(|_| inside[0].value()["status"]["hostIP"].as_str().map(str::to_owned));
    let operator = deployed.into_iter().find_map(|pod| pod.status?.pod_ip).or(command);
    let service = Api::<Service>::namespaced(client, "default").get("kubernetes").await;
    let api_server =
        service.map_err(cluster::Error::api("read the API server's Service"))?.spec.and_then(|it| it.cluster_ip);
    let parties = [
        (cut.peers, Party::Peers, peer, CLOSED_PORT),
        (cut.operator, Party::Operator, operator, CLOSED_PORT),
        (cut.api_server, Party::ApiServer, api_server, 443),
    ];
    let address = |(is_cut, party, host, port): (bool, Party, Option<String>, u16)| {
        Some((party, SocketAddrV4::new(host.filter(|_| is_cut)?.parse().ok()?, port)))
    };
    Ok(parties.into_iter().filter_map(address).collect())
}

/// A leader may step down just in time for a real cluster's failover, and too late for ours. So for as long as it leads,
/// up to the real time, we keep its Node from being missed.
async fn give_real_grace(run: &CaseRun<'_>, node: &str, targets: &[Arc<Object>]) -> Result<(), Error> {
    let leads = |state: &State| {
        state.readings.shard_roles.iter().any(|it| it.writes && targets.iter().any(|pod| pod.name == it.pod))
    };
    let stepped_down = async {
        while run.context.state(leads) {
            sleep(Duration::from_millis(500)).await;
            run.application.read_leaders().await;
        }
    };
    let heartbeats = async {
        loop {
            run.context.cluster.renew_lease(node).await?;
            sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        biased;
        _ = tokio::time::timeout(REAL_GRACE, stepped_down) => Ok(()),
        failed = heartbeats => failed,
    }
}
