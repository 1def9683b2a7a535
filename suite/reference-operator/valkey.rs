//! Talking to one member's Valkey.

use std::collections::HashMap;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, InfoDict, IntoConnectionInfo, RedisConnectionInfo, cmd};

use crate::world::{Address, Server};

pub const PORT: u16 = 6379;

/// A setting that is otherwise unused and cannot be changed at run time. It holds the pod's UID.
pub const IDENTITY: &str = "syslog-ident";
/// Another that is otherwise unused, and that INFO shows to clients. It names the leader whose keys the server holds.
pub const SHARD: &str = "availability-zone";

/// The user that brings keys to a recipient, which may be fenced against all others.
const MIGRATION_USER: &str = "courier";
const UNFENCE: [&str; 4] = ["ACL", "SETUSER", "default", "+@all"];
const STOP_FOLLOWING: [&str; 3] = ["REPLICAOF", "NO", "ONE"];

const UNGUARD: [&str; 4] = ["CONFIG", "SET", "min-replicas-to-write", "0"];
/// After this many seconds with no word from its leader, a follower knows that the leader's guard has closed.
const SILENCE: i64 = 7;

const TIMEOUT: Duration = Duration::from_secs(3);
/// Keys in one MIGRATE, during which the leader answers nobody else.
const BATCH: u32 = 200;
/// Batches in one pass, so that a long hand-over can be called off.
const BATCHES: u32 = 50;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Command(#[from] redis::RedisError),
    #[error("another pod now has its address")]
    WrongPod,
}

impl Error {
    /// Whether it proves that the pod's server does not run. A timeout proves nothing.
    pub fn proves_down(&self) -> bool {
        match self {
            Self::Command(error) => error.is_connection_refusal(),
            Self::WrongPod => true,
        }
    }
}

pub struct Member<'a> {
    connection: MultiplexedConnection,
    address: &'a Address,
    password: &'a str,
}

impl<'a> Member<'a> {
    /// Connects, and makes sure that the server is the pod that was meant.
    pub async fn connect(address: &'a Address, password: &'a str) -> Result<Self, Error> {
        let settings = RedisConnectionInfo::default().set_password(password).set_skip_set_lib_name();
        let info = (address.ip.to_string(), PORT).into_connection_info()?.set_redis_settings(settings);
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(Some(TIMEOUT)).set_response_timeout(Some(TIMEOUT));
        let mut connection = redis::Client::open(info)?.get_multiplexed_async_connection_with_config(&config).await?;
        let found: HashMap<String, String> =
            cmd("CONFIG").arg("GET").arg(IDENTITY).query_async(&mut connection).await?;
        if found.get(IDENTITY) != Some(&address.pod.uid) {
            return Err(Error::WrongPod);
        }
        Ok(Self { connection, address, password })
    }

    pub async fn read(&mut self) -> Result<Server, Error> {
        // The fence is read first: "fenced, then empty" proves that it stays empty, and the reverse does not.
        let (may_write, keys, replication): (String, u64, InfoDict) = redis::pipe()
            .add_command(cmd("ACL").arg(&["DRYRUN", "default", "SET", "key", "value"]).clone())
            .cmd("DBSIZE")
            .cmd("INFO")
            .arg("replication")
            .query_async(&mut self.connection)
            .await?;
        let is_long = |key: &str| replication.get::<i64>(key).is_some_and(|seconds| seconds >= SILENCE);
        Ok(Server {
            address: self.address.clone(),
            fenced: may_write != "OK",
            keys,
            follows: replication.get("master_host"),
            in_sync: replication.get::<String>("master_link_status").is_some_and(|link| link == "up"),
            cut_off: replication.get::<i64>("master_link_down_since_seconds").is_some_and(|seconds| seconds >= 1),
            silent: is_long("master_last_io_seconds_ago") || is_long("master_link_down_since_seconds"),
            guarded: replication.contains_key(&"min_slaves_good_slaves"),
        })
    }

    /// Follows nobody, and refuses every write but MIGRATE, on open connections too.
    pub async fn fence(&mut self) -> Result<(), Error> {
        self.run(&[&["ACL", "SETUSER", "default", "-@write", "+migrate"], &STOP_FOLLOWING, &UNGUARD]).await
    }

    /// A guarded leader refuses writes while it hears from no follower.
    pub async fn guard(&mut self, on: bool) -> Result<(), Error> {
        self.run(&[if on { &["CONFIG", "SET", "min-replicas-to-write", "1"] } else { &UNGUARD }]).await
    }

    pub async fn lead(&mut self, shard: &str) -> Result<(), Error> {
        self.run(&[&["CONFIG", "SET", SHARD, shard], &UNFENCE, &STOP_FOLLOWING]).await
    }

    pub async fn follow(&mut self, leader: &Address) -> Result<(), Error> {
        let follow = ["REPLICAOF", &leader.ip.to_string(), &PORT.to_string()];
        self.run(&[&follow, &["CONFIG", "SET", SHARD, &leader.pod.name], &UNFENCE]).await
    }

    /// Moves keys to the recipient. MIGRATE deletes a key only once the recipient has it, so an interruption loses none.
    pub async fn hand_over(&mut self, recipient: &Address) -> Result<(), Error> {
        let user = ["ACL", "SETUSER", MIGRATION_USER, "on", &format!(">{}", self.password), "allkeys", "+@all"];
        Member::connect(recipient, self.password).await?.run(&[&user]).await?;
        let mut cursor = 0_u64;
        for _ in 0..BATCHES {
            let keys: Vec<Vec<u8>>;
            (cursor, keys) = cmd("SCAN").arg(cursor).arg("COUNT").arg(BATCH).query_async(&mut self.connection).await?;
            if !keys.is_empty() {
                let mut migrate = cmd("MIGRATE");
                migrate.arg(recipient.ip.to_string()).arg(PORT).arg("").arg(0).arg(TIMEOUT.as_millis() as u64 / 2);
                migrate.arg(&["REPLACE", "AUTH2", MIGRATION_USER, self.password, "KEYS"]).arg(keys);
                migrate.exec_async(&mut self.connection).await?;
            }
            if cursor == 0 {
                break;
            }
        }
        Ok(())
    }

    async fn run(&mut self, commands: &[&[&str]]) -> Result<(), Error> {
        let mut pipeline = redis::pipe();
        commands.iter().for_each(|words| _ = pipeline.cmd(words[0]).arg(&words[1..]));
        Ok(pipeline.exec_async(&mut self.connection).await?)
    }
}
