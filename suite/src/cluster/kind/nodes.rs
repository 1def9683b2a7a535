//! Running commands in kind's nodes, each of which is a container with its Node's name.

use tokio::process::Command;

use super::Engine;
use crate::cluster::Error;
use crate::process::output;

#[derive(Clone)]
pub struct NodeShell {
    pub engine: Engine,
}

impl NodeShell {
    /// `arguments` reach the script as `$1` and so on.
    pub fn command(&self, node: &str, script: &str, arguments: &[&str]) -> Command {
        let mut command = self.engine.command(&["exec", "--interactive", node, "sh", "-c", script, "sh"]);
        command.args(arguments);
        command
    }

    pub async fn run(&self, node: &str, script: &str, arguments: &[&str], input: &str) -> Result<String, Error> {
        Ok(output(self.command(node, script, arguments), Some(input.as_bytes())).await?)
    }

    /// Sends a signal to each container that passes containerd's `filter`.
    pub async fn signal(&self, node: &str, filter: &str, signal: &str) -> Result<(), Error> {
        let script = r#"
            ids=$(ctr --namespace k8s.io containers list --quiet "$1") || exit
            for id in $ids; do ctr --namespace k8s.io tasks kill --signal "$2" "$id" 2>/dev/null || true; done
        "#;
        self.run(node, script, &[filter, signal], "").await.map(drop)
    }
}
