//! Replacing a running operator by its next release.

use super::{Error, Plan, Running, Sink};
use crate::cluster::Cluster;
use crate::input::Vars;

impl Running {
    /// Takes the place of this operator, which has been killed. The exits of the new one are reported as its own.
    pub async fn upgrade(&self, to: &Plan, cluster: &Cluster, vars: &Vars, log: Sink) -> Result<Self, Error> {
        self.log_followers.iter().for_each(|follower| follower.abort());
        // They have no pods left, and the new release may give its own another name or selector.
        let is_server =
            |name: &str, kind: &str| self.servers.iter().any(|(it, _)| it.name == name && it.resource.kind == kind);
        let servers: Vec<_> = self.made.iter().filter(|it| is_server(&it.name, &it.resource.kind)).cloned().collect();
        cluster.delete_and_wait(&servers).await?;
        let mut next = to.start(self.proxy.clone(), cluster, vars, &self.namespace, log).await?;
        let (mut exits, report) = (next.exits(), self.report.clone());
        tokio::spawn(async move {
            while let Some(exit) = exits.recv().await {
                let _ = report.send(exit);
            }
        });
        Ok(next)
    }
}
