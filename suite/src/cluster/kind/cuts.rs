//! Partitions and lost nodes on kind, by firewall rules in the node that is cut off.
//!
//! The rules see a packet after a Service's address has become a pod's. The kubelet's probes are not forwarded, and pass.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;

use super::nodes::NodeShell;
use crate::cluster::Error;
use crate::node::{CONTROL_PLANE, Cut};

/// Takes rules for the chains SHAKEDOWN-FORWARD and SHAKEDOWN-OUTPUT, one on each line.
const ADD: &str = r#"
    set -e
    for chain in FORWARD OUTPUT; do
        if iptables -w -t mangle -N "SHAKEDOWN-$chain" 2>/dev/null; then iptables -w -t mangle -I $chain -j "SHAKEDOWN-$chain"; fi
    done
    while read -r rule; do iptables -w -t mangle -A $rule; done
"#;
const CLEAR: &str =
    "iptables -w -t mangle -F SHAKEDOWN-FORWARD && iptables -w -t mangle -F SHAKEDOWN-OUTPUT && pkill -CONT -x kubelet";
/// Prints 124 if the pod with the address $1 gets no answer from $2 at port $3 within $4 seconds.
const CONNECT: &str = r#"
    for network in /var/run/netns/*; do
        nsenter --net="$network" ip -o address 2>/dev/null | grep -qF " $1/" || continue
        nsenter --net="$network" timeout "$4" bash -c ': <"/dev/tcp/$0/$1"' "$2" "$3" 2>/dev/null
        echo $?; exit
    done
    echo "no pod has the address $1" >&2; exit 1
"#;
const WORKLOADS: &str =
    r#"labels."io.cri-containerd.kind"==container,labels."io.kubernetes.pod.namespace"!=kube-system"#;

pub struct Cuts {
    shell: NodeShell,
    /// The nodes that have rules.
    nodes: Mutex<BTreeSet<String>>,
}

impl Cuts {
    pub fn new(shell: NodeShell) -> Self {
        Self { shell, nodes: Mutex::default() }
    }

    pub async fn add(&self, client: &Client, cut: &Cut) -> Result<(), Error> {
        let nodes = Api::<Node>::all(client.clone()).list(&ListParams::default()).await;
        let rules = rules(cut, &nodes.map_err(Error::api("list the Nodes"))?.items);
        self.nodes.lock().insert(cut.node.clone());
        self.shell.run(&cut.node, ADD, &[], &(rules.join("\n") + "\n")).await?;
        if cut.kills {
            self.shell.run(&cut.node, "pkill -STOP -x kubelet", &[], "").await?;
            self.shell.signal(&cut.node, WORKLOADS, "KILL").await?;
        }
        Ok(())
    }

    pub async fn reaches(&self, node: &str, from: Ipv4Addr, to: SocketAddrV4, time: Duration) -> Result<bool, Error> {
        let words = [from.to_string(), to.ip().to_string(), to.port().to_string(), time.as_secs().to_string()];
        Ok(self.shell.run(node, CONNECT, &words.each_ref().map(String::as_str), "").await?.trim() != "124")
    }

    pub async fn clear(&self) -> Result<(), Error> {
        let nodes = self.nodes.lock().clone();
        for node in nodes {
            self.shell.run(&node, CLEAR, &[], "").await?;
            self.nodes.lock().remove(&node);
        }
        Ok(())
    }
}

/// The operator's pods are those of the control plane's node, and the peers are those of the workers.
fn rules(cut: &Cut, nodes: &[Node]) -> Vec<String> {
    let range = |node: &Node| node.spec.as_ref()?.pod_cidr.clone();
    let (control_plane, workers): (Vec<_>, Vec<_>) =
        nodes.iter().partition(|it| it.labels().contains_key(CONTROL_PLANE));
    let addresses =
        control_plane.iter().flat_map(|node| node.status.iter().flat_map(|it| it.addresses.iter().flatten()));
    let api_servers = addresses.filter(|it| it.type_ == "InternalIP" && cut.api_server).map(|it| it.address.clone());
    let own = nodes.iter().find(|node| node.name_any() == cut.node).and_then(range);
    let inside = cut.pod.map(|pod| pod.to_string()).or(own).unwrap_or_default();
    let mut rules: Vec<_> =
        api_servers.clone().map(|server| format!("SHAKEDOWN-OUTPUT -d {server} -p tcp --dport 6443 -j DROP")).collect();
    let mut forward = |rule: String| rules.push(format!("SHAKEDOWN-FORWARD {rule}"));
    forward(format!("-s {inside} -d {inside} -j RETURN"));
    let mut far = vec!["0.0.0.0/0".to_owned()];
    if !cut.is_total() {
        for dns in ["udp --sport", "udp --dport", "tcp --sport", "tcp --dport"] {
            forward(format!("-p {dns} 53 -j RETURN"));
        }
        let others = workers.iter().filter(|_| cut.peers).chain(control_plane.iter().filter(|_| cut.operator));
        far = others.filter_map(|node| range(node)).chain(api_servers).collect();
    }
    for far in far {
        if cut.outbound {
            forward(format!("-s {inside} -d {far} -j DROP"));
        }
        if cut.inbound {
            forward(format!("-s {far} -d {inside} -j DROP"));
        }
    }
    rules
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn drops(cut: &Cut) -> Vec<String> {
        let node = |name: &str, number: u8, labels| {
            let status = json!({"addresses": [{"type": "InternalIP", "address": format!("172.18.0.{number}")}]});
            let spec = json!({"podCIDR": format!("10.244.{number}.0/24")});
            serde_json::from_value(
                json!({"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status}),
            )
        };
        let nodes = [node("main", 2, json!({CONTROL_PLANE: ""})).unwrap(), node("a", 3, json!({})).unwrap()];
        rules(cut, &nodes).iter().filter_map(|rule| Some(rule.strip_suffix(" -j DROP")?[10..].to_owned())).collect()
    }

    #[test]
    fn a_whole_node_loses_its_kubelets_requests_too() {
        let [kubelet, outbound] = ["OUTPUT -d 172.18.0.2 -p tcp --dport 6443", "FORWARD -s 10.244.3.0/24 -d 0.0.0.0/0"];
        assert_eq!(drops(&Cut { inbound: false, ..Cut::of_node("a") }), [kubelet, outbound]);
    }

    #[test]
    fn one_pod_loses_only_the_operator() {
        let cut = Cut { pod: Some([10, 244, 3, 7].into()), peers: false, api_server: false, ..Cut::of_node("a") };
        assert_eq!(drops(&cut), ["FORWARD -s 10.244.3.7 -d 10.244.2.0/24", "FORWARD -s 10.244.2.0/24 -d 10.244.3.7"]);
    }
}
