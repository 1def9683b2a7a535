//! Drops the packets that the active cuts forbid.
//!
//! A host is given a wrong hardware address for the other side. What it sends there reaches nobody and gets no error,
//! as in a real partition. That needs no firewall in the kernel.

use std::collections::HashSet;
use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;

use super::isolation::{self, KUBERNETES_SERVICE, SERVICE_HOST};
use super::pod::PodWorkers;
use super::register::NAME;
use super::requests::Cut;
use super::state::{Error, Node};

/// The sender and the destination of the packets that are dropped.
type Path = (Ipv4Addr, Ipv4Addr);

#[derive(Default)]
pub struct Partitions(Mutex<HashSet<Path>>);

/// Follows the cuts for ever.
pub async fn run(node: &Node, workers: &PodWorkers) {
    let mut changes = node.faults.changes();
    while changes.changed().await.is_ok() {
        enforce(node, workers);
    }
}

/// Brings the network in line with the cuts. A new pod calls this before it starts a container.
pub fn enforce(node: &Node, workers: &PodWorkers) {
    let (cuts, mut applied) = (node.faults.cuts(), node.partitions.0.lock());
    if cuts.is_empty() && applied.is_empty() {
        return;
    }
    let workers = workers.all();
    let pods: Vec<_> = workers.iter().map(|it| (it.network.address, it.spec.node_name.as_deref())).collect();
    let wanted: HashSet<_> = cuts.iter().flat_map(|cut| paths(cut, &pods, node.network.node)).collect();
    for worker in &workers {
        let (pod, host) = (worker.network.address, node.network.node);
        worker
            .network
            .is_cut_off
            .store(wanted.contains(&(pod, host)) || wanted.contains(&(host, pod)), Ordering::Relaxed);
    }
    let change = |&(from, to): &Path| -> io::Result<()> {
        let set = || isolation::set_dropping(to, wanted.contains(&(from, to)), from == node.network.node);
        match workers.iter().find(|it| it.network.address == from).and_then(|it| it.network.sandbox.as_ref()) {
            Some(sandbox) => sandbox.network.socket(set),
            None if from == node.network.node => set(),
            // The pod has gone, and its network with it.
            None => Ok(()),
        }
    };
    if let Err(cause) = applied.symmetric_difference(&wanted).try_for_each(change) {
        (node.abort)(Error::Partition(cause));
    }
    *applied = wanted;
}

/// `pods` has the address and the Node of every pod. An operator that is a command has the address `host`.
fn paths(cut: &Cut, pods: &[(Ipv4Addr, Option<&str>)], host: Ipv4Addr) -> Vec<Path> {
    let is_inside = |(address, node): &&(Ipv4Addr, Option<&str>)| match cut.pod {
        Some(pod) => pod == *address,
        None => *node == Some(&cut.node),
    };
    let is_far = |(_, node): &&(Ipv4Addr, Option<&str>)| if *node == Some(NAME) { cut.operator } else { cut.peers };
    let far = pods.iter().filter(|pod| !is_inside(pod)).filter(is_far).map(|(address, _)| *address);
    let far: Vec<_> = far.chain(cut.operator.then_some(host)).collect();
    let mut paths = Vec::new();
    for &(inside, _) in pods.iter().filter(is_inside) {
        paths.extend(far.iter().filter(|_| cut.outbound).map(|&far| (inside, far)));
        paths.extend(far.iter().filter(|_| cut.inbound).map(|&far| (far, inside)));
        paths.extend(cut.api_server.then_some((inside, KUBERNETES_SERVICE)));
        paths.extend(cut.is_total().then_some((inside, SERVICE_HOST)));
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(last: u8) -> Ipv4Addr {
        Ipv4Addr::new(10, 244, 1, last)
    }

    /// The member is 1, with 2 on its Node and 3 on another. The operator's pod is 4, and the host is 5.
    fn dropped(cut: &Cut) -> Vec<(u8, u8)> {
        let pods = [(1, "a"), (2, "a"), (3, "b"), (4, NAME)].map(|(last, node)| (address(last), Some(node)));
        let among_pods = paths(cut, &pods, address(5)).into_iter().filter(|(_, to)| to.octets()[2] == 1);
        let mut paths: Vec<_> = among_pods.map(|(from, to)| (from.octets()[3], to.octets()[3])).collect();
        paths.sort_unstable();
        paths
    }

    #[test]
    fn only_the_named_parties_and_directions_are_cut() {
        let pod = Cut { pod: Some(address(1)), api_server: false, ..Cut::of_node("a") };
        assert_eq!(dropped(&Cut { operator: false, ..pod.clone() }), [(1, 2), (1, 3), (2, 1), (3, 1)]);
        assert_eq!(dropped(&Cut { peers: false, outbound: false, ..pod }), [(4, 1), (5, 1)]);
    }

    #[test]
    fn the_pods_of_a_node_that_is_cut_off_still_reach_each_other() {
        let cut = Cut { inbound: false, operator: false, ..Cut::of_node("a") };
        assert_eq!(dropped(&cut), [(1, 3), (2, 3)]);
    }
}
