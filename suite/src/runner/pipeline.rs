//! One run of one case, from its set-up to its record.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kube::Api;
use kube::config::Kubeconfig;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::case_run::CaseRun;
use super::context::Context;
use super::env::CaseEnv;
use super::neighbour::Neighbour;
use super::nudge::Nudger;
use super::pod_logs::PodLogs;
use super::readings::Application;
use super::recorder::Recorder;
use super::requests::{Follower, Requests};
use super::supervisor::Supervisor;
use super::watches::Watches;
use super::{Error, Record, Runner, Say, faults, pod_kinds, schemas};
use crate::case::{Case, Planned, Script};
use crate::checks::{Judgement, Verdict};
use crate::history::Event;
use crate::input::to_yaml;
use crate::node::PodMatcher;
use crate::operator::Running;
use crate::probe::Prober;
use crate::problem::Problem;
use crate::process::Scratch;

/// How long an operator that was stopped when its case ended may take to come back for the clean-up.
const REVIVAL: Duration = Duration::from_secs(30);

/// All evidence is in the record before anything is cleaned up.
pub async fn run_case(
    runner: &Runner,
    env: &mut CaseEnv,
    case: &Case,
    unwanted: &CancellationToken,
    say: Say<'_>,
) -> Record {
    let (cluster, mut record) = (env.cluster.clone(), Record::unjudged(case, Verdict::Inconclusive, ""));
    let planned = tokio::select! {
        planned = env.set_up(runner, case, say) => planned.map_err(|error| Judgement::unjudged(Verdict::Inconclusive, error)),
        cause = cluster.died() => Err(Judgement::unjudged(Verdict::Inconclusive, cause)),
        stop = runner.stopped(unwanted) => Err(stop.judgement()),
    };
    match planned {
        Err(judgement) => record.judgement = judgement,
        Ok(Planned::Skipped(why)) => record.judgement = Judgement::unjudged(Verdict::Skipped, why),
        Ok(Planned::Ready(script)) => {
            let script = Arc::<Script>::from(script);
            let recorder = Arc::new(Recorder::new(script.clone(), cluster.facts.clone(), env.began));
            let pod_logs = PodLogs::follow(Api::namespaced(cluster.client(), &script.namespace), recorder.clone());
            if let Err(error) = take_steps(runner, env, case, &script, &recorder, unwanted, say).await {
                record.exited_early = matches!(error, Error::EarlyExit(_));
                // A lost control plane shows first as a failed request, which says less.
                recorder.record(match (timeout(Duration::from_millis(100), cluster.died()).await, error) {
                    (Ok(why), _) => Event::Trouble { why },
                    (_, Error::InStep(error)) => Event::StepFailed { why: error.to_string() },
                    (_, error) => Event::Trouble { why: error.to_string() },
                });
            }
            record.pod_logs = pod_logs.finish();
            {
                let recording = recorder.recording();
                (record.judgement, record.history) = (recording.judge.judgement(), Some(recording.history.clone()));
                record.secrets = recording.secrets.iter().cloned().collect();
            }
            // However the case has ended. If we are killed, the whole cluster is removed.
            if script.touches_nodes()
                && let Err(error) = cluster.undo_faults(&script.namespace).await
            {
                tracing::warn!("undoing the faults: {error}");
            }
            if let Err(error) = cluster.objects.end_holds(&script.namespace).await {
                tracing::warn!("letting the deletion end: {error}");
            }
        }
    }
    add_evidence(runner, env, &mut record).await;
    record
}

async fn take_steps(
    runner: &Runner,
    env: &mut CaseEnv,
    case: &Case,
    script: &Script,
    recorder: &Arc<Recorder>,
    unwanted: &CancellationToken,
    say: Say<'_>,
) -> Result<(), Error> {
    let not_running = || Problem::new("the operator is not running");
    let exits = env.operator.as_mut().ok_or_else(not_running)?.exits();
    let trial = env.trial.take();
    let env = &*env;
    let context = &observe(runner, env, case, script, recorder).await?;
    if let Some(trial) = trial {
        let sharing = runner.sharing();
        tokio::select! {
            () = sharing.conclude(trial, context.proxy()?, &context.plural) => {}
            _ = runner.stopped(unwanted) => {}
        }
        if !sharing.is_possible() {
            Err(Problem::new("the operator needs a cluster to itself"))?;
        }
    }
    let (cluster, namespace, plan) = (context.cluster, context.namespace(), &runner.operator);
    let scratch = Scratch::new().map_err(|error| Problem::new(format!("cannot make a temporary folder: {error}")))?;
    let (kubeconfig, vars) =
        (&kubeconfig_in(cluster.kubeconfig(), namespace, scratch.path())?, &runner.profile.vars_in(namespace));
    let (shells, observed, written, resource) = Default::default();
    let prober = Prober { cluster, namespace, kubeconfig, base: &runner.profile.base, vars, shells, observed };
    let first = (runner.first_release(script)?, env.operator.as_ref().ok_or_else(not_running)?);
    let run = CaseRun {
        context,
        application: Application { context, prober, written },
        operator: Supervisor { context, first, upgraded: (plan, &env.upgraded), log: env.log_sink() },
        nudger: Nudger { context, monitor: &env.nudges, proven: &runner.nudge_works },
        neighbour: Neighbour { context, plan, resource },
        case_folder: case.folder(),
        takes_back: env.takes_back,
    };
    let selectors = script.groups.iter().map(|group| group.pods.clone()).collect();
    faults::declare_members(context, namespace, PodMatcher::NewMembers { names: Vec::new(), selectors })?;
    let result = tokio::select! {
        biased;
        cause = cluster.died() => Err(Problem::new(cause).into()),
        stop = runner.stopped(unwanted) => { recorder.record(stop.event()); Ok(()) }
        request = env.left_view() => Err(Problem::new(format!("the operator sent {request}")).into()),
        result = run.run(exits, say) => result,
    };
    // The operator may yet have to finalize its resources.
    context.proxy.inspect(|proxy| _ = proxy.heal());
    if cluster.local().is_none() && context.state(|state| state.observed.operator_stopped) {
        let _ = timeout(REVIVAL, run.operator.revive()).await;
    }
    run.neighbour.collect_secrets().await;
    context.watches.collect_secrets(namespace).await;
    result
}

/// Has the watches, the audit log and the proxy feed the history.
async fn observe<'a>(
    runner: &'a Runner,
    env: &'a CaseEnv,
    case: &Case,
    script: &'a Script,
    recorder: &'a Arc<Recorder>,
) -> Result<Context<'a>, Error> {
    let (cluster, profile, namespace, proxy) =
        (&*env.cluster, &runner.profile, &script.namespace, env.proxy.as_deref());
    let mut kinds = Vec::new();
    for (index, object) in profile.objects(namespace)?.iter().enumerate() {
        let found = cluster.objects.locate(object, namespace).await;
        let found = found.map_err(|error| Problem::new(format!("{}: {error}", profile.file_of(index).display())))?;
        kinds.extend(found.namespace.map(|_| found.resource));
    }
    let plural = kinds.first().map(|resource| resource.plural.clone()).unwrap_or_default();
    if runner.operator.crds.is_empty() {
        schemas::check_live(cluster.client(), &plural, profile, case, script).await?;
    }
    let judges_children = script.actions().any(|action| action.effects().judges_children);
    let watches = Arc::new(Watches::start(&cluster.client(), namespace, kinds, judges_children, recorder).await?);
    let requests = Requests::follow(Follower {
        cluster: env.cluster.clone(),
        watches: watches.clone(),
        recorder: recorder.clone(),
        nudges: env.nudges.clone(),
        deletions: cluster.deletions(namespace),
        writes: proxy.filter(|_| !cluster.facts.audited).map_or_else(|| cluster.writes(namespace), |it| it.writes()),
    });
    if let Some(proxy) = proxy {
        let recorder = Arc::downgrade(recorder);
        proxy.on_event(move |event| _ = recorder.upgrade().map(|recorder| recorder.record(event)));
    }
    let (load, created) = (&runner.load, &env.resources);
    Ok(Context {
        cluster,
        profile,
        script,
        plural,
        proxy,
        load,
        recorder,
        watches,
        requests,
        created,
        network_changed: Default::default(),
    })
}

async fn add_evidence(runner: &Runner, env: &CaseEnv, record: &mut Record) {
    let (cluster, operator) = (&env.cluster, env.upgraded.get().or(env.operator.as_ref()));
    record.seconds = env.began.elapsed().as_secs_f64();
    if let Some(history) = &mut record.history {
        let node = cluster.local().map(|_| &cluster.request.node);
        history.cluster.pods = pod_kinds::describe(&history.entries, node).unwrap_or(cluster.facts.pods.clone());
    }
    record.cluster = Some(record.history.as_ref().map_or(&cluster.facts, |history| &history.cluster).clone());
    record.operator_log = env.operator_log.lock().clone();
    record.operator_version = operator.map(|running| running.version.clone());
    record
        .secrets
        .extend(env.operator.iter().chain(env.upgraded.get()).flat_map(Running::secrets).map(String::into_bytes));
    if let Some(namespace) = env.namespace.as_ref().filter(|_| record.judgement.verdict != Verdict::Pass) {
        let manifests = runner.operator.manifests(&cluster.client(), &runner.profile.vars, namespace).await;
        record.install = manifests.unwrap_or_default();
    }
}

/// A copy of the kubeconfig whose context is in `namespace`.
fn kubeconfig_in(original: &Path, namespace: &str, folder: &Path) -> Result<PathBuf, Problem> {
    let mut config = Kubeconfig::read_from(original).map_err(Problem::new)?;
    for context in config.contexts.iter_mut().flat_map(|named| &mut named.context) {
        context.namespace = Some(namespace.into());
    }
    let path = folder.join("kubeconfig");
    std::fs::write(&path, to_yaml(&config))
        .map_err(|error| Problem::new(format!("cannot write {}: {error}", path.display())))?;
    Ok(path)
}
