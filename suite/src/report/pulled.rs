//! Which images a recorded run had, as far as its pods tell.

use oci_client::Reference;
use serde_json::Value;

use crate::cluster::Kind;
use crate::history::{Event, History};
use crate::images::{RecordedImage, RecordedImages};

/// The images that a real kubelet got from a registry. One that was loaded has an ID of another repository.
pub fn by_kubelet(history: &History) -> RecordedImages {
    let pods =
        history.entries.iter().filter(|_| history.cluster.kind != Kind::Local).filter_map(|entry| match &entry.event {
            Event::Changed(pod) if pod.serves() => Some(pod.value()),
            _ => None,
        });
    let of_pod = |pod: Value| {
        let record = |container: &Value| {
            let status =
                pod["status"]["containerStatuses"].as_array()?.iter().find(|it| it["name"] == container["name"])?;
            let (name, id) = (container["image"].as_str()?, status["imageID"].as_str()?.parse::<Reference>().ok()?);
            let is_pulled = name.parse::<Reference>().ok()?.repository() == id.repository();
            Some((
                name.to_owned(),
                RecordedImage { id: None, digest: id.digest().filter(|_| is_pulled).map(str::to_owned) },
            ))
        };
        pod["spec"]["containers"].as_array().into_iter().flatten().filter_map(record).collect::<Vec<_>>()
    };
    pods.flat_map(of_pod).collect()
}
