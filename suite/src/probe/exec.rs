//! A command inside a pod.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::AttachParams;

use super::{LONGEST_ANSWER, Place, Prober, collect, excerpt};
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
    let outcome = if let Some(local) = prober.cluster.local() {
        let (namespace, pod) = (prober.namespace.to_owned(), pod.name.clone());
        let errand = Errand { namespace, pod, container, command, most: LONGEST_ANSWER };
        local.run(errand).await.map_err(|error| format!("`{program}`: {error}"))?
    } else {
        let api = Api::namespaced(prober.cluster.client(), prober.namespace);
        let place = Place { pod: pod.name.clone(), uid: pod.uid.clone(), container };
        match prober.shells.run(&api, &place, &command).await {
            Some(outcome) => outcome,
            None => return own_exec(&api, place, command).await,
        }
    };
    match outcome {
        Outcome { code: 0, output, .. } => Ok(output),
        Outcome { code, output, errors } => {
            Err(format!("`{program}`: exit code {code}: {}", excerpt(&format!("{errors}\n{output}"))))
        }
    }
}

async fn own_exec(api: &Api<Pod>, place: Place, command: Vec<String>) -> Result<String, String> {
    let parameters = AttachParams::default().container(place.container);
    let mut process = api
        .exec(&place.pod, &command, &parameters)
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
