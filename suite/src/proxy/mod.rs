//! The API proxy: it stands between one operator and the API server, records requests, and injects faults.
//!
//! It adds no credentials, so the operator keeps its own rights.

mod faults;
mod narrow;
mod relay;
mod request;
#[cfg(test)]
mod tests;
mod watches;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::case::{OnRequest, OnWatch};
use crate::cluster::Write;
use crate::history::Event;
use crate::pki;
use crate::problem::Problem;
use faults::{ActiveWatchFault, Armed, Faults, StaleView};
use narrow::View;
use relay::Upstream;

/// Receives the proxy's events.
type Listener = Box<dyn Fn(Event) + Send + Sync>;

/// The proxy of one case. Dropping it ends its connections.
pub struct Proxy {
    pub address: SocketAddr,
    /// The certificate to trust, as PEM.
    pub authority: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

struct Shared {
    upstream: Upstream,
    faults: watch::Sender<Faults>,
    operator: watch::Sender<OperatorState>,
    listener: OnceLock<Listener>,
    writes: OnceLock<UnboundedSender<Write>>,
    view: OnceLock<View>,
}

/// What the proxy knows of the operator.
#[derive(Default)]
struct OperatorState {
    /// The `Authorization` headers that it may send.
    credentials: HashSet<String>,
    /// Ends the connections of its current process.
    connections: CancellationToken,
    /// Since it last started: the plurals that it has listed or watched, and whether it has won an election.
    read: HashSet<String>,
    elected: bool,
    /// The paths of the objects by which it is elected.
    locks: HashSet<String>,
    /// The plurals that it has listed at any resource version, and not since by a streaming list.
    takes_any_version: HashSet<String>,
    /// The plurals that it has asked to watch, and those of which it has created an object.
    watched: HashSet<String>,
    created: BTreeSet<String>,
    /// When each command that it runs in a pod began. The exec's connection keeps that alive.
    execs: Vec<Weak<Instant>>,
    /// How often each request has been recorded since the last step.
    recorded: HashMap<String, u8>,
}

impl Shared {
    fn emit(&self, event: Event) {
        if let Some(listener) = self.listener.get() {
            listener(event);
        }
    }
}

impl Proxy {
    /// Serves on `listener`. `cluster` says where the API server is, and `client` may write any object there.
    pub fn start(
        listener: std::net::TcpListener,
        cluster: &kube::Config,
        client: kube::Client,
    ) -> Result<Self, Problem> {
        let start = || -> Result<Self, pki::Error> {
            listener.set_nonblocking(true)?;
            let (address, listener) = (listener.local_addr()?, TcpListener::from_std(listener)?);
            // Without TLS, client-go sends no token.
            let authority = pki::Authority::new("shakedown-proxy")?;
            let tls = authority.tls_server(address.ip(), Arc::new(rustls::server::NoClientAuth))?.into();
            let shared = Arc::new(Shared {
                upstream: Upstream::new(cluster, client)?,
                faults: watch::Sender::default(),
                operator: watch::Sender::default(),
                listener: OnceLock::new(),
                writes: OnceLock::new(),
                view: OnceLock::new(),
            });
            let server = AbortOnDropHandle::new(tokio::spawn(serve(listener, tls, shared.clone())));
            Ok(Self { address, authority: authority.certificate().pem(), shared, _server: server })
        };
        start().map_err(|cause| Problem::new(format!("the API proxy did not start: {cause}")))
    }

    /// Lets in requests that bear this token. All others are refused.
    pub fn admit(&self, token: &str) {
        self.shared.operator.send_modify(|operator| _ = operator.credentials.insert(format!("Bearer {token}")));
    }

    /// Shows the operator no namespace but this one.
    pub fn narrow_to(&self, namespace: &str) {
        self.shared.view.get_or_init(|| View::new(namespace));
    }

    pub fn is_narrowed(&self) -> bool {
        self.shared.view.get().is_some()
    }

    /// Resolves with the first request that cannot be served within that namespace.
    pub async fn left_view(&self) -> String {
        let Some(view) = self.shared.view.get() else { return std::future::pending().await };
        let request = view.left_by.subscribe().wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        request.unwrap_or_default()
    }

    pub fn on_event(&self, listener: impl Fn(Event) + Send + Sync + 'static) {
        self.shared.listener.get_or_init(|| Box::new(listener));
    }

    /// Every write of the operator's from now on, for a cluster that has no audit log to tell them.
    pub fn writes(&self) -> UnboundedReceiver<Write> {
        let (sender, receiver) = unbounded_channel();
        self.shared.writes.get_or_init(|| sender);
        receiver
    }

    /// Records repeated requests afresh.
    pub fn next_step(&self) {
        self.shared.operator.send_modify(|operator| operator.recorded.clear());
    }

    /// `step` is the one that asks for the fault.
    pub fn arm(&self, fault: &OnRequest, step: usize) {
        self.shared.faults.send_modify(|faults| faults.armed = Some(Armed { fault: fault.clone(), step, seen: 0 }));
    }

    /// The fault that was armed and has not fired.
    pub fn disarm(&self) -> Option<OnRequest> {
        self.shared.change(|faults| faults.armed.take()).map(|armed| armed.fault)
    }

    pub async fn fired(&self) {
        let _ = self.shared.faults.subscribe().wait_for(|faults| faults.armed.is_none()).await;
    }

    /// Whether the operator has listed or watched this plural through us, since it last started.
    pub fn has_served(&self, plural: &str) -> bool {
        self.shared.operator.borrow().read.contains(plural)
    }

    /// Whether the operator works on this plural through us, and has never been elected.
    pub fn works_without_lease(&self, plural: &str) -> bool {
        self.has_served(plural) && self.shared.operator.borrow().locks.is_empty()
    }

    /// For how long the operator has been running a command in a pod.
    pub fn longest_exec(&self) -> Duration {
        let operator = self.shared.operator.borrow();
        operator.execs.iter().find_map(Weak::upgrade).map(|began| began.elapsed()).unwrap_or_default()
    }

    /// How late the operator now learns of a change, at most, because a watch is delayed.
    pub fn lag(&self) -> Duration {
        self.shared.faults.borrow().lag()
    }

    /// Injects `fault` into the watches it names, where `own` is the resource's plural. `what` is recorded once that has
    /// had an effect. Returns false, and does nothing, if the operator has no such watch.
    pub fn inject_watch_fault(&self, fault: &OnWatch, own: &str, step: usize, what: &str) -> bool {
        let operator = self.shared.operator.borrow();
        let plurals = fault.plurals(own, &operator.created);
        // An operator may watch a kind for the sake of another resource, and then no event of it ever comes.
        let is_used = |plural: &String| !fault.is_of_children() || operator.created.contains(plural);
        let met = plurals.iter().any(|plural| operator.watched.contains(plural) && is_used(plural));
        drop(operator);
        if met {
            let (of, unfired) = (fault.of.clone(), Some((step, what.to_owned())));
            let active = ActiveWatchFault {
                of,
                plurals,
                fault: fault.fault,
                by: fault.by.0,
                slowest_answer: Duration::ZERO,
                expired: HashMap::new(),
                unfired,
            };
            self.shared.change(|faults| faults.add(active));
        }
        met
    }

    /// Whether the operator fills its cache of this plural by a list that a lagging API server may answer.
    pub fn takes_older_view(&self, plural: &str) -> bool {
        self.shared.operator.borrow().takes_any_version.contains(plural)
    }

    /// Answers such a list as of `revision`, and holds back the changes since.
    pub fn show_older(&self, plural: &str, revision: u64, step: usize) {
        self.shared.change(|faults| {
            faults.older = Some(StaleView { plural: plural.to_owned(), revision, step, shown: false })
        });
    }

    /// Ends every fault, and returns those that never had an effect.
    pub fn heal(&self) -> Vec<String> {
        self.shared.change(Faults::heal)
    }

    /// Lets no more requests through.
    pub fn block_requests(&self) {
        self.shared.change(|faults| faults.blocked = true);
    }

    /// Resolves when a fault has blocked all requests, and the operator is to be killed.
    pub async fn killed(&self) {
        let _ = self.shared.faults.subscribe().wait_for(|faults| faults.kills).await;
    }

    /// Prepares for a restart of the operator. Its locks are deleted, which spares it the wait for them to expire.
    pub async fn reopen(&self) -> Result<(), Problem> {
        let mut locks = HashSet::new();
        self.shared.operator.send_modify(|operator| {
            std::mem::take(&mut operator.connections).cancel();
            (operator.read, operator.elected) = Default::default();
            locks.clone_from(&operator.locks);
        });
        for lock in &locks {
            self.shared.upstream.delete(lock).await?;
        }
        self.shared.change(|faults| (faults.blocked, faults.kills) = (false, false));
        Ok(())
    }

    /// Resolves when the operator has read this plural, and has won its election if it holds one.
    pub async fn until_active(&self, plural: &str) {
        let works = |operator: &OperatorState| {
            operator.read.contains(plural) && (operator.elected || operator.locks.is_empty())
        };
        let _ = self.shared.operator.subscribe().wait_for(works).await;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.operator.borrow().connections.cancel();
    }
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, shared: Arc<Shared>) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let _ = socket.set_nodelay(true);
        let (tls, shared) = (tls.clone(), shared.clone());
        let connections = shared.operator.borrow().connections.clone();
        tokio::spawn(connections.run_until_cancelled_owned(async move {
            let Ok(socket) = tls.accept(socket).await else { return };
            let service = service_fn(|request| relay::answer(shared.clone(), request));
            let _ = http1::Builder::new().serve_connection(TokioIo::new(socket), service).with_upgrades().await;
        }));
    }
}
