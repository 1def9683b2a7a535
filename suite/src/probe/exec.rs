//! A command inside a pod.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::AttachParams;

use super::{ContainerRef, Error, LONGEST_ANSWER, Prober, collect, excerpt};
use crate::cluster::explain;
use crate::history::Object;
use crate::node::{ExecOutput, ExecRequest};
use crate::profile::Probe;

pub async fn ask(prober: &Prober<'_>, probe: &Probe, pod: &Object, command: Vec<String>) -> Result<String, Error> {
    let first = || pod.value()["spec"]["containers"][0]["name"].as_str().unwrap_or_default().to_owned();
    let (container, program) = (probe.container.clone().unwrap_or_else(first), command[0].clone());
    let outcome = if let Some(local) = prober.cluster.local() {
        let (namespace, pod) = (prober.namespace.to_owned(), pod.name.clone());
        let request = ExecRequest { namespace, pod, container, command, max_bytes: LONGEST_ANSWER };
        local.exec(request).await.map_err(|error| Error::NoAnswer(format!("`{program}`: {error}")))?
    } else {
        let api = Api::namespaced(prober.cluster.client(), prober.namespace);
        let place = ContainerRef { pod: pod.name.clone(), uid: pod.uid.clone(), container };
        match prober.shells.run(&api, &place, &command).await {
            Some(outcome) => outcome,
            None => return own_exec(&api, place, command).await,
        }
    };
    match outcome {
        ExecOutput { code: 0, output, .. } => Ok(output),
        ExecOutput { code, output, errors } => {
            let why = format!("`{program}`: exit code {code}: {}", excerpt(&format!("{errors}\n{output}")));
            Err(Error::exited(Some(code), why))
        }
    }
}

async fn own_exec(api: &Api<Pod>, place: ContainerRef, command: Vec<String>) -> Result<String, Error> {
    let parameters = AttachParams::default().container(place.container);
    let mut process = api
        .exec(&place.pod, &command, &parameters)
        .await
        .map_err(|error| Error::NoAnswer(format!("exec failed: {}", explain(&error))))?;
    let status = process.take_status();
    let (out, err) = tokio::try_join!(collect(process.stdout()), collect(process.stderr()))?;
    let status = if let Some(status) = status { status.await } else { None };
    match status {
        Some(status) if status.status.as_deref() == Some("Success") => Ok(out),
        Some(status) => {
            let mut causes = status.details.into_iter().flat_map(|details| details.causes).flatten();
            let code = causes.find(|cause| cause.reason.as_deref() == Some("ExitCode"));
            let (message, printed) = (status.message.unwrap_or_default(), excerpt(&format!("{err}\n{out}")));
            let why = format!("`{}`: {message}: {printed}", command[0]);
            Err(Error::exited(code.and_then(|cause| cause.message?.parse().ok()), why))
        }
        // What arrived may be only a part of the answer.
        None => Err(Error::NoAnswer(format!("the connection closed before `{}` had ended", command[0]))),
    }
}
