//! The Linux namespaces of an isolated cluster. None of this needs root or another program.
//!
//! The cluster has a user, a process, a mount and a network namespace. In the last is a bridge, which leads nowhere
//! else. Each pod adds a network namespace on that bridge, and each container a mount namespace.

mod confine;
mod namespace;
mod netlink;
mod root;

use std::fs;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{chdir, getegid, geteuid, sethostname};
use tokio::process::Command;

pub use confine::{confine_command, machine_sockets};
use netlink::Netlink;
pub use {namespace::Namespace, root::Mount};

/// The cluster IP of the Service `kubernetes`.
pub const KUBERNETES_SERVICE: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);
/// The host that has all cluster IPs and serves DNS.
pub const SERVICE_HOST: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 2);
/// Where a pod finds its service account.
const IDENTITY: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const BRIDGE: &str = "cluster";
/// A gateway that does not exist.
const DEAD_END: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 254);

/// Whether this user may make the namespaces of an isolated cluster.
#[allow(unsafe_code)]
pub fn is_allowed() -> bool {
    let mut shell = std::process::Command::new("/bin/sh");
    // SAFETY: the closure only makes system calls.
    unsafe {
        shell.pre_exec(|| Ok(unshare(CloneFlags::CLONE_NEWUSER).and_then(|()| unshare(CloneFlags::CLONE_NEWNET))?))
    };
    shell.args(["-c", ":"]).status().is_ok()
}

/// Makes the calling process root of a new user and network namespace. Its next child is a new process 1.
pub fn unshare_cluster() -> io::Result<()> {
    become_user(0, 0)?;
    Ok(unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWPID)?)
}

/// Moves the calling process into a new user namespace, in which it has these IDs.
pub fn become_user(user: u32, group: u32) -> io::Result<()> {
    let outside = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {} 1", outside.0))?;
    fs::write("/proc/self/gid_map", format!("{group} {} 1", outside.1))
}

/// Sets up the bridge and the cluster's own view of files, in which names resolve through the cluster.
///
/// Returns the namespaces that a process must join, in order. The caller must have only one thread.
pub fn set_up_cluster(folder: &Path, node: Ipv4Addr, hidden: &[PathBuf]) -> io::Result<Vec<Namespace>> {
    let mut netlink = Netlink::open()?;
    netlink.add_bridge(BRIDGE)?;
    configure(&mut netlink, BRIDGE, node)?;

    let (etc, empty) = (folder.join("etc"), folder.join("empty"));
    let mut mounts = name_files(&etc, "", "")?;
    // Other sources of names would ask a daemon of the host.
    let sources = fs::read_to_string("/etc/nsswitch.conf").unwrap_or_default();
    let sources = sources.lines().filter(|line| !line.starts_with("hosts")).chain(["hosts: files dns\n"]);
    fs::write(etc.join("nsswitch.conf"), sources.collect::<Vec<_>>().join("\n"))?;
    mounts.push(Mount::read_only(etc.join("nsswitch.conf"), "/etc/nsswitch.conf"));
    fs::create_dir(&empty)?;
    mounts.extend([IDENTITY, "/var/run/nscd"].map(|target| Mount::read_only(empty.clone(), target)));
    fs::write(etc.join("nothing"), "")?;
    let hidden = hidden.iter().filter(|file| file.exists() && !file.starts_with("/run/nscd"));
    mounts.extend(hidden.map(|file| Mount::read_only(etc.join("nothing"), file.to_string_lossy())));
    let files = root::enter(folder, &mounts)?;
    Ok(vec![Namespace::current("user")?, Namespace::current("net")?, files])
}

/// Writes `hosts`, with more lines, and `resolv.conf`, with one more domain to search.
pub fn name_files(folder: &Path, host: &str, domain: &str) -> io::Result<Vec<Mount>> {
    let hosts = format!("127.0.0.1 localhost\n::1 localhost\n{host}\n");
    let resolver =
        format!("nameserver {SERVICE_HOST}\nsearch {domain} svc.cluster.local cluster.local\noptions ndots:5\n");
    fs::create_dir_all(folder)?;
    let write = |(name, text): (&str, String)| {
        fs::write(folder.join(name), text).map(|()| Mount::writable(folder.join(name), format!("/etc/{name}")))
    };
    [("hosts", hosts), ("resolv.conf", resolver)].into_iter().map(write).collect()
}

/// A network of its own for a pod, on the bridge, and a name of its own.
pub struct Sandbox {
    pub network: Namespace,
    pub name: Namespace,
}

pub async fn create_sandbox(address: Ipv4Addr, hostname: String) -> io::Result<Sandbox> {
    on_own_thread(move || {
        let (mut outer, bridge) = (Netlink::open()?, netlink::index(BRIDGE)?);
        unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWUTS)?;
        sethostname(hostname)?;
        // Each interface would announce itself to all others. The file is missing where there is no IPv6.
        let _ = fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
        // As under containerd. A container has no rights over its pod's network, even as root.
        let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
        let sandbox = Sandbox { network: Namespace::current("net")?, name: Namespace::current("uts")? };
        outer.add_veth_pair(&format!("pod{:08x}", address.to_bits()), bridge, "eth0", sandbox.network.0.as_raw_fd())?;
        configure(&mut Netlink::open()?, "eth0", address).map(|()| sandbox)
    })
    .await
}

/// There is no default route, so a connection to the world fails at once.
fn configure(netlink: &mut Netlink, interface: &str, address: Ipv4Addr) -> io::Result<()> {
    // By default a removed pod is remembered for most of a minute, and a dial to it hangs for longer than that.
    for (setting, value) in [("base_reachable_time_ms", "1000"), ("delay_first_probe_time", "1")] {
        let _ = fs::write(format!("/proc/sys/net/ipv4/neigh/{interface}/{setting}"), value);
    }
    let (loopback, interface) = (netlink::index("lo")?, netlink::index(interface)?);
    netlink.bring_up(loopback)?;
    netlink.bring_up(interface)?;
    netlink.add_address(interface, address)?;
    match address {
        // On the loopback interface, one address stands for its whole range.
        SERVICE_HOST => netlink.add_address(loopback, KUBERNETES_SERVICE),
        _ => netlink.add_route(KUBERNETES_SERVICE, SERVICE_HOST),
    }
}

/// Makes the calling thread's network, which is the node's or a pod's, drop its packets for `address`, or ends that.
pub fn set_dropping(address: Ipv4Addr, drops: bool, is_node: bool) -> io::Result<()> {
    let (mut netlink, interface) = (Netlink::open()?, netlink::index(if is_node { BRIDGE } else { "eth0" })?);
    if address != KUBERNETES_SERVICE {
        return netlink.set_misaddressed(interface, address, drops);
    }
    netlink.set_misaddressed(interface, DEAD_END, true)?;
    netlink.set_host_route(address, DEAD_END, drops)
}

/// A container's view of files: the machine's, with `mounts` on top.
pub async fn files(folder: PathBuf, mounts: Vec<Mount>) -> io::Result<Namespace> {
    on_own_thread(move || root::enter(&folder, &mounts)).await
}

/// Runs `work` on a thread that ends with it, since it moves that thread into other namespaces.
async fn on_own_thread<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    let (done, outcome) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || drop(done.send(work())))?;
    outcome.await.map_err(io::Error::other)?
}

/// Makes the command's process join `namespaces`.
///
/// It starts in `directory` as seen from there, or else in the one that it would have had outside. The folder
/// `identity` appears where a pod has its service account.
#[allow(unsafe_code)]
pub fn enter(command: &mut Command, namespaces: Vec<Namespace>, directory: Option<PathBuf>, identity: Option<PathBuf>) {
    let join = move || {
        let mut outside = [0u8; 1024];
        // SAFETY: the buffer has the length that is passed.
        unsafe { nix::libc::getcwd(outside.as_mut_ptr().cast(), outside.len()) };
        namespaces.iter().try_for_each(Namespace::join)?;
        if let Some(identity) = &identity {
            unshare(CloneFlags::CLONE_NEWNS)?;
            mount(Some(identity), IDENTITY, None::<&str>, MsFlags::MS_BIND, None::<&str>)?;
        }
        Ok(match &directory {
            Some(directory) => chdir(directory),
            None => chdir(std::ffi::CStr::from_bytes_until_nul(&outside).unwrap_or(c"/")),
        }?)
    };
    // SAFETY: the closure only makes system calls. nix copies paths of under 1024 bytes to the stack.
    unsafe { command.pre_exec(join) };
}
