//! A command inside a pod.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::AttachParams;

use super::{collect, excerpt};
use crate::cluster::explain;
use crate::history::Object;

pub async fn ask(
    api: &Api<Pod>,
    pod: &Object,
    container: Option<&str>,
    command: Vec<String>,
) -> Result<String, String> {
    let first = || pod.value()["spec"]["containers"][0]["name"].as_str().unwrap_or_default().to_owned();
    let parameters = AttachParams::default().container(container.map_or_else(first, str::to_owned));
    let mut process = api
        .exec(&pod.name, &command, &parameters)
        .await
        .map_err(|error| format!("exec failed: {}", explain(&error)))?;
    let status = process.take_status();
    let (out, err) = tokio::try_join!(collect(process.stdout()), collect(process.stderr()))?;
    let status = if let Some(status) = status { status.await } else { None };
    match status {
        Some(status) if status.status.as_deref() == Some("Success") => Ok(out),
        Some(status) => Err(format!(
            "`{}`: {}: {}",
            command[0],
            status.message.unwrap_or_default(),
            excerpt(&format!("{err}\n{out}"))
        )),
        // What arrived may be only a part of the answer.
        None => Err(format!("the connection closed before `{}` had ended", command[0])),
    }
}
