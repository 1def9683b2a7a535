//! The comment at the top of the script, which is also its `--help`.

use super::Writer;
use super::quote::{comment, one_line};
use crate::report::redact::MARK;
use crate::report::text::clip;

const MORE: &str = "#   > ";

pub fn text(Writer { input, script, recording, manifests, needs, .. }: &Writer<'_>) -> String {
    let (profile, cluster) = (input.profile, &input.history.cluster);
    let version = profile.spec.operator.version.as_ref().and_then(|version| version.render(&profile.vars).ok());
    let operator = format!("{} {}", profile.spec.name, version.unwrap_or_default());
    let seen = format!(
        "Reproduces {} on the operator {}. Seen in step {}, on Kubernetes {}: {}.",
        script.case,
        operator.trim(),
        recording.step + 1,
        cluster.kubernetes_version,
        clip(recording.message, 200)
    );
    let objects = || input.install.iter().chain(script.created());
    let images =
        manifests.images.iter().map(|(name, built)| format!("{name}{}", if *built { " (your build)" } else { "" }));
    let images = images.reduce(|all, one| format!("{all}, {one}")).map(|all| format!(", and in the cluster {all}"));
    let notes = [
        (!cluster.pods.starts_with("real"), format!(" The recorded pods were {}.", cluster.pods)),
        (
            objects().any(|it| it.to_string().contains(MARK) || it["kind"] == "Secret"),
            " Put your own secrets into manifests/.".into(),
        ),
        (objects().any(|it| it["apiVersion"] == "cert-manager.io/v1"), " Install cert-manager first.".into()),
        (needs.contains("evict"), " It cordons the members' nodes, one at a time.".into()),
    ];
    let notes: String = notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect();
    let ways =
        [(manifests.image.is_some(), "--image NAME | "), (needs.contains("program"), "--operator-program FILE | ")];
    let ways: String = ways.into_iter().filter_map(|(applies, way)| applies.then_some(way)).collect();
    [
        "#!/usr/bin/env bash\n".into(),
        comment(MORE, &seen).replacen(MORE, "# ", 1),
        comment(MORE, &one_line(&format!("It needs bash and kubectl{}.{notes}", images.unwrap_or_default())))
            .replacen(MORE, "# ", 1),
        "# Usage: ./repro.sh --context NAME [--namespace NAME] [--keep] [--workdir DIR]\n".into(),
        format!("#   [{ways}--operator FILE... | --operator-running]\n"),
        "# It exits 1 if it sees the bug, 0 if it does not, and 2 if it cannot tell. It removes what it has made.\n\n"
            .into(),
        "# shellcheck disable=SC2016,SC2034,SC2317,SC2329\n".into(),
    ]
    .concat()
}
