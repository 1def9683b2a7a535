//! The addresses of one cluster: a /16, in which `.0.1` is the node and the rest is for pods.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::net::{TcpSocket, TcpStream};

use super::isolation::{self, KUBERNETES_SERVICE, Namespace, Sandbox};

/// The range of cluster IPs.
pub const SERVICES: &str = "10.96.0.0/16";

/// The node's address in an isolated cluster.
const ISOLATED_NODE: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);

#[derive(Clone)]
pub struct Network {
    pub node: Ipv4Addr,
    pub api_server: SocketAddrV4,
    pool: Arc<Mutex<Pool>>,
    /// Our claim to a range of the machine's loopback. An isolated cluster needs none.
    reservation: Option<Arc<UnixListener>>,
}

impl Network {
    /// Reserves a range of loopback addresses that no other cluster on this machine has.
    pub fn loopback() -> io::Result<Self> {
        let mut ranges: Vec<u8> = (16..=254).collect();
        fastrand::shuffle(&mut ranges);
        // An abstract socket's name is exclusive among all users, and is freed however its holder ends.
        let reserve =
            |range| UnixListener::bind_addr(&SocketAddr::from_abstract_name(format!("shakedown/127.{range}"))?);
        let reserved = ranges.into_iter().find_map(|range| Some((range, reserve(range).ok()?)));
        let (range, reservation) = reserved.ok_or_else(|| io::Error::other("every range is taken"))?;
        let node = Ipv4Addr::new(127, range, 0, 1);
        // Nobody else binds this address, so the port stays free until the API server takes it.
        let api_server = SocketAddrV4::new(node, TcpListener::bind((node, 0))?.local_addr()?.port());
        Ok(Self { node, api_server, pool: Arc::default(), reservation: Some(Arc::new(reservation)) })
    }

    /// The network of an isolated cluster. Its API server takes the port of `outer_listener`, so one URL works
    /// inside and outside.
    pub fn behind(outer_listener: &TcpListener) -> io::Result<Self> {
        let api_server = SocketAddrV4::new(Ipv4Addr::LOCALHOST, outer_listener.local_addr()?.port());
        Ok(Self { node: ISOLATED_NODE, api_server, pool: Arc::default(), reservation: None })
    }

    pub fn isolated(&self) -> bool {
        self.reservation.is_none()
    }

    /// Where pods find the API server.
    pub fn api_server_for_pods(&self) -> SocketAddrV4 {
        if self.isolated() { SocketAddrV4::new(KUBERNETES_SERVICE, 443) } else { self.api_server }
    }

    /// Gives a pod its address.
    pub async fn attach(&self, hostname: &str) -> io::Result<PodNetwork> {
        let host = self.pool.lock().take();
        let host = host.ok_or_else(|| io::Error::other("every pod address is taken"))?;
        let address = Ipv4Addr::from_bits(self.node.to_bits() & 0xffff_0000 | u32::from(host));
        let sandbox =
            if self.isolated() { Some(isolation::create_sandbox(address, hostname.to_owned()).await?) } else { None };
        self.pool.lock().taken.insert(host, sandbox.as_ref().map(|sandbox| sandbox.network.clone()));
        Ok(PodNetwork { address, sandbox, is_cut_off: false.into(), pool: self.pool.clone() })
    }

    /// A socket that has the address of the pod at `source`, so that a connection through a Service keeps its source.
    /// For any other source it has the node's, and so it has for a pod that reaches itself, as under kube-proxy. So has one
    /// for the API server, which a pod must keep when it is cut off from an operator at the same address.
    pub fn socket_of(&self, source: IpAddr, target: Ipv4Addr) -> io::Result<TcpSocket> {
        let namespace = match source {
            IpAddr::V4(source) if source != target && target != self.node => {
                self.pool.lock().taken.get(&(source.to_bits() as u16)).cloned()
            }
            _ => None,
        };
        namespace.flatten().map_or_else(TcpSocket::new_v4, |namespace| namespace.socket(TcpSocket::new_v4))
    }
}

/// A pod's place in the network.
pub struct PodNetwork {
    pub address: Ipv4Addr,
    /// Its namespaces, if the cluster is isolated.
    pub sandbox: Option<Sandbox>,
    /// A partition keeps the node's address from it.
    pub is_cut_off: AtomicBool,
    pool: Arc<Mutex<Pool>>,
}

impl PodNetwork {
    /// The pod's own network, if the kubelet must go there to reach the pod.
    pub fn detour(&self) -> Option<Namespace> {
        self.sandbox.as_ref().filter(|_| self.is_cut_off.load(Ordering::Relaxed)).map(|it| it.network.clone())
    }

    /// Connects to a port of the pod as its kubelet does.
    pub async fn dial(&self, port: u16) -> io::Result<TcpStream> {
        let socket = self.detour().map_or_else(TcpSocket::new_v4, |inside| inside.socket(TcpSocket::new_v4))?;
        socket.connect((self.address, port).into()).await
    }

    /// Connects to a port of the pod as `kubectl port-forward` does.
    pub async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        if let Some(sandbox) = &self.sandbox
            && let Ok(inside) =
                sandbox.network.socket(TcpSocket::new_v4)?.connect((Ipv4Addr::LOCALHOST, port).into()).await
        {
            return Ok(inside);
        }
        self.dial(port).await
    }
}

impl Drop for PodNetwork {
    fn drop(&mut self) {
        self.pool.lock().taken.remove(&(self.address.to_bits() as u16));
    }
}

/// Passes each connection from outside an isolated cluster to the same address inside, which is the API server.
pub async fn forward_to_api_server(outer_listener: TcpListener) -> io::Result<Infallible> {
    outer_listener.set_nonblocking(true)?;
    let (address, outer_listener) = (outer_listener.local_addr()?, tokio::net::TcpListener::from_std(outer_listener)?);
    loop {
        let (client, _) = outer_listener.accept().await?;
        tokio::spawn(async move { splice(client, TcpStream::connect(address).await?).await });
    }
}

/// Binds at once, and so in the calling thread's network namespace.
pub fn listener(address: SocketAddrV4) -> io::Result<tokio::net::TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address.into())?;
    socket.listen(1024)
}

pub async fn splice(mut one: TcpStream, mut other: TcpStream) -> io::Result<()> {
    one.set_nodelay(true)?;
    other.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut one, &mut other).await.map(drop)
}

/// The last two bytes of pod addresses, handed out in a circle: a peer that remembers a dead pod must not reach a new one.
#[derive(Default)]
struct Pool {
    last: u16,
    /// Each with its pod's network, if the cluster is isolated.
    taken: HashMap<u16, Option<Namespace>>,
}

impl Pool {
    fn take(&mut self) -> Option<u16> {
        let usable = |host: &u16| matches!(host.to_be_bytes(), [1..=255, 1..=254]) && !self.taken.contains_key(host);
        self.last = (1..=u16::MAX).map(|step| self.last.wrapping_add(step)).find(usable)?;
        self.taken.insert(self.last, None);
        Some(self.last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn addresses_are_not_reused_soon_or_shared_between_clusters() {
        let (one, other) = (Network::loopback().unwrap(), Network::loopback().unwrap());
        let freed = one.attach("pod").await.unwrap().address;
        assert_ne!(one.attach("pod").await.unwrap().address, freed);
        assert_ne!(other.attach("pod").await.unwrap().address, freed);
    }

    #[test]
    fn the_circle_passes_over_addresses_in_use() {
        let mut pool = Pool::default();
        assert_eq!(pool.take(), Some(0x0101));
        pool.last = 0xfffe;
        assert_eq!(pool.take(), Some(0x0102));
    }
}
