//! A command inside a pod.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::AttachParams;

use super::{LONGEST_ANSWER, Prober, collect, excerpt};
use crate::cluster::explain;
use crate::cluster::local::{Errand, Outcome};
use crate::history::Object;

pub async fn ask(
    prober: &Prober<'_>,
    pod: &Object,
    container: Option<&str>,
    command: Vec<String>,
) -> Result<String, String> {
    let first = || pod.value()["spec"]["containers"][0]["name"].as_str().unwrap_or_default().to_owned();
    let (container, program) = (container.map_or_else(first, str::to_owned), command[0].clone());
    let Some(local) = prober.cluster.local() else {
        return through_api(&Api::namespaced(prober.cluster.client(), prober.namespace), pod, container, command).await;
    };
    let errand = Errand {
        namespace: prober.namespace.to_owned(),
        pod: pod.name.clone(),
        container,
        command,
        most: LONGEST_ANSWER,
    };
    match local.run(errand).await.map_err(|error| format!("`{program}`: {error}"))? {
        Outcome { code: 0, output, .. } => Ok(output),
        Outcome { code, output, errors } => {
            Err(format!("`{program}`: exit code {code}: {}", excerpt(&format!("{errors}\n{output}"))))
        }
    }
}

async fn through_api(api: &Api<Pod>, pod: &Object, container: String, command: Vec<String>) -> Result<String, String> {
    let parameters = AttachParams::default().container(container);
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
