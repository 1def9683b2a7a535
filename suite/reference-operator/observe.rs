//! Turns Kubernetes objects and Valkey's answers into a [`World`].

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, Client, ResourceExt};

use crate::objects::{
    self, COPIES, DEPUTY, GROUP, INSTANCE, MANAGED_BY, OPERATOR, PASSWORD, RETIRED, SERVED, SET, TEMPLATE, UNUSED,
};
use crate::resource::ValkeyCluster;
use crate::valkey::{self, Member};
use crate::world::{self, Address, Id, Owner, Server, World};

/// A pod that shows no error counts as stuck after being unready for this long.
const START: SignedDuration = SignedDuration::from_secs(10);

/// One cluster's objects, from the caches or from the API server.
pub struct Snapshot {
    pub cluster: Arc<ValkeyCluster>,
    pub secret: Option<Arc<Secret>>,
    pub sets: Vec<Arc<StatefulSet>>,
    pub pods: Vec<Arc<Pod>>,
    pub claims: Vec<Arc<PersistentVolumeClaim>>,
    /// These are only ever read from the caches, since making them twice does no harm.
    pub lacks_service: bool,
    pub selector: Option<BTreeMap<String, String>>,
    pub min_available: Option<u32>,
    pub lacks_config_map: bool,
    pub max_clients: Option<u16>,
}

impl Snapshot {
    /// Reads it again from the API server. `None` if the resource is gone.
    pub async fn live(&self, client: &Client) -> kube::Result<Option<Self>> {
        let cluster = &self.cluster;
        let (name, namespace) = (cluster.name_any(), cluster.namespace().unwrap_or_default());
        let ours = ListParams::default().labels(&format!("{MANAGED_BY}={OPERATOR},{INSTANCE}={name}"));
        let (secret, sets, pods, claims) = futures::try_join!(
            async { Api::namespaced(client.clone(), &namespace).get_opt(&objects::secret_name(cluster)).await },
            async { Api::namespaced(client.clone(), &namespace).list(&ours).await },
            async { Api::namespaced(client.clone(), &namespace).list(&ours).await },
            async { Api::namespaced(client.clone(), &namespace).list(&ours).await },
        )?;
        // Read last, so that objects which are going because the resource went are never made again.
        let cluster = Api::<ValkeyCluster>::namespaced(client.clone(), &namespace).get_opt(&name).await?;
        Ok(cluster.map(|cluster| Self {
            cluster: Arc::new(cluster),
            secret: secret.map(Arc::new),
            sets: sets.into_iter().map(Arc::new).collect(),
            pods: pods.into_iter().map(Arc::new).collect(),
            claims: claims.into_iter().map(Arc::new).collect(),
            selector: self.selector.clone(),
            ..*self
        }))
    }

    pub fn password(&self) -> Option<&str> {
        str::from_utf8(&self.secret.as_ref()?.data.as_ref()?.get(PASSWORD)?.0).ok()
    }

    /// Asks every running member for its state, and leaves out objects whose labels are not ours.
    pub async fn world(&self, template: String) -> World {
        let now = Timestamp::now();
        let pods = join_all(self.pods.iter().map(|pod| self.pod(pod, now))).await;
        let mut world = World {
            name: self.cluster.name_any(),
            spec: self.cluster.spec.clone(),
            template,
            lacks_service: self.lacks_service,
            selector: self.selector.clone(),
            min_available: self.min_available,
            lacks_config_map: self.lacks_config_map,
            max_clients: self.max_clients,
            now,
            secret: self.secret.as_ref().map(|secret| self.owner(&secret.metadata)),
            sets: self.sets.iter().filter_map(|set| self.set(set)).collect(),
            pods: pods.into_iter().flatten().collect(),
            claims: self.claims.iter().filter_map(|claim| self.claim(claim)).collect(),
        };
        // Caches have no order, and the same objects must give the same status.
        world.pods.sort_by(|a, b| (&a.set, a.ordinal).cmp(&(&b.set, b.ordinal)));
        world.claims.sort_by(|a, b| (&a.set, a.ordinal).cmp(&(&b.set, b.ordinal)));
        world
    }

    fn set(&self, set: &StatefulSet) -> Option<world::Set> {
        let spec = &set.spec;
        Some(world::Set {
            id: id(set)?,
            group: set.labels().get(GROUP)?.parse().ok()?,
            replicas: spec.replicas?.try_into().ok()?,
            template: spec.template.metadata.as_ref().and_then(|meta| annotation(meta, TEMPLATE)).unwrap_or("").into(),
            has_other_image: spec.template.spec.as_ref()?.containers.first()?.image.as_ref()
                != Some(&self.cluster.spec.image),
            owner: self.owner(&set.metadata),
            terminating: set.metadata.deletion_timestamp.is_some(),
            observed: set.status.as_ref().and_then(|status| status.observed_generation) >= set.metadata.generation,
        })
    }

    async fn pod(&self, pod: &Pod, now: Timestamp) -> Option<world::Pod> {
        let status = pod.status.as_ref()?;
        let condition = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
        let ready = condition.is_some_and(|condition| condition.status == "True");
        let since = condition.and_then(|condition| condition.last_transition_time.as_ref());
        let overdue = now.duration_since(since.or(pod.metadata.creation_timestamp.as_ref())?.0) >= START;
        let failing = status.container_statuses.iter().flatten().any(|container| {
            let reason = container.state.as_ref().and_then(|state| state.waiting.as_ref()?.reason.as_deref());
            matches!(reason, Some("CrashLoopBackOff" | "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName"))
        });
        let terminating = pod.metadata.deletion_timestamp.is_some();
        let running = status.phase.as_deref() == Some("Running") && !failing;
        // Only the node controller makes these two disagree. To ask would hold up the pass until a timeout.
        let unreachable =
            !ready && status.conditions.iter().flatten().any(|it| it.type_ == "ContainersReady" && it.status == "True");
        let answer = if running && !terminating && !unreachable { self.server(pod).await } else { None };
        Some(world::Pod {
            id: id(pod)?,
            group: pod.labels().get(GROUP)?.parse().ok()?,
            set: pod.labels().get(SET)?.clone(),
            ordinal: ordinal(pod)?,
            template: annotation(&pod.metadata, TEMPLATE).unwrap_or("").into(),
            controlled: self.owner(&pod.metadata) != Owner::Nobody,
            ready,
            stuck: !ready && !terminating && (failing || overdue),
            terminating,
            dead: !running
                || answer.as_ref().is_some_and(|answer| answer.as_ref().is_err_and(valkey::Error::proves_down)),
            unreachable,
            server: answer.and_then(Result::ok),
        })
    }

    async fn server(&self, pod: &Pod) -> Option<Result<Server, valkey::Error>> {
        let address = Address { pod: id(pod)?, ip: pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()? };
        let password = self.password()?;
        let server = async { Member::connect(&address, password).await?.read().await }.await;
        Some(server.inspect_err(|error| tracing::debug!("{address} does not answer: {error}")))
    }

    fn claim(&self, claim: &PersistentVolumeClaim) -> Option<world::Claim> {
        let asked = claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage")?;
        let bound = claim.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Bound"));
        let copies = annotation(&claim.metadata, COPIES).and_then(|text| text.split_once(' '));
        Some(world::Claim {
            id: id(claim)?,
            group: claim.labels().get(GROUP)?.parse().ok()?,
            set: claim.labels().get(SET)?.clone(),
            ordinal: ordinal(claim)?,
            owner: self.owner(&claim.metadata),
            undersized: bound
                && bytes(&asked.0).zip(bytes(&self.cluster.spec.volumes.size)).is_some_and(|(has, wants)| has < wants),
            served: annotation(&claim.metadata, SERVED).is_some(),
            copies: copies.map(|(name, uid)| Id { name: name.into(), uid: uid.into() }),
            deputy_of: annotation(&claim.metadata, DEPUTY).map(str::to_owned),
            terminating: claim.metadata.deletion_timestamp.is_some(),
            retired: annotation(&claim.metadata, RETIRED).and_then(|time| time.parse().ok()),
            unused: annotation(&claim.metadata, UNUSED).and_then(|time| time.parse().ok()),
        })
    }

    fn owner(&self, meta: &ObjectMeta) -> Owner {
        match meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true)) {
            None => Owner::Nobody,
            Some(owner) if Some(&owner.uid) == self.cluster.metadata.uid.as_ref() => Owner::Us,
            Some(_) => Owner::Other,
        }
    }
}

fn id(object: &impl ResourceExt) -> Option<Id> {
    Some(Id { name: object.name_any(), uid: object.uid()? })
}

/// A quantity of the kind that the resource's schema allows.
fn bytes(quantity: &str) -> Option<f64> {
    let (digits, base) = quantity.strip_suffix('i').map_or((quantity, 1000_f64), |digits| (digits, 1024.0));
    let number = digits.trim_end_matches(char::is_alphabetic);
    let power =
        ["", "K", "M", "G", "T", "P", "E"].iter().position(|unit| unit.eq_ignore_ascii_case(&digits[number.len()..]));
    Some(number.parse::<f64>().ok()? * base.powi(power? as i32)).filter(|_| !quantity.ends_with('m'))
}

fn ordinal(object: &impl ResourceExt) -> Option<u32> {
    object.name_any().rsplit_once('-')?.1.parse().ok()
}

fn annotation<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}
