//! Compares expressions with the schemas of the objects that they read. A misspelt field would merely be false, and
//! the operator would get the blame.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::case::{Action, Case, Script, Target};
use crate::input::{Error, Schemas};
use crate::profile::LoadedProfile;

/// `ready` and each refusal's `status`.
pub fn check_profile(profile: &LoadedProfile, crds: &[Value]) -> Result<(), Error> {
    let resource = Target::of(&profile.objects(LoadedProfile::ANY_NAMESPACE)?[0]);
    let schemas = Schemas::of_resource(&resource.api_version, &resource.kind, crds);
    let refusals = profile.spec.refusals.iter().enumerate();
    let refusals = refusals.filter_map(|(index, it)| Some((format!("refusals/{index}/status"), it.status.as_ref()?)));
    for (path, expression) in profile.spec.ready.iter().map(|ready| ("ready".to_owned(), ready)).chain(refusals) {
        expression.check_fields(&schemas).map_err(|error| error.at(&profile.document.place(&path)))?;
    }
    Ok(())
}

/// Each `assert` step. Most cases have none, and need no copy of the CRDs.
pub fn check_case(case: &Case, script: &Script, crds: impl Fn() -> Vec<Value>) -> Result<(), Error> {
    for (index, action) in script.actions().enumerate() {
        let Action::Assert(assertion) = action else { continue };
        let schemas = Schemas::of_resource(&script.resource.api_version, &script.resource.kind, &crds())
            .for_assertions(script.groups.iter().map(|group| group.name.as_str()));
        let checked = assertion.expression().check_fields(&schemas);
        checked.map_err(|error| error.at(&case.place(&format!("steps/{index}"))))?;
    }
    Ok(())
}

/// Both, for a CRD that the profile does not list, if we may read it from the cluster.
pub async fn check_live(
    client: Client,
    plural: &str,
    profile: &LoadedProfile,
    case: &Case,
    script: &Script,
) -> Result<(), Error> {
    let Some((group, _)) = script.resource.api_version.split_once('/') else { return Ok(()) };
    let crd = Api::<CustomResourceDefinition>::all(client).get(&format!("{plural}.{group}")).await;
    let crds = Vec::from_iter(crd.map(|crd| json!(crd)));
    check_profile(profile, &crds)?;
    check_case(case, script, || crds.clone())
}
