//! Bugs that can be switched on. To copy this operator, delete this file, `controller/defects.rs`, and each
//! branch that names a defect.

/// The mechanism of a bug that was reported against a real operator. Each changes one decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Defect {
    /// Behave correctly
    None,
    /// Create the leader set whose index is the number of leader sets that exist
    CountAsIndex,
    /// Have follower i join leader i, whether or not there is one
    PairByOrdinal,
    /// Size a superseded set from a member count that matches names by prefix
    DrainByStatus,
    /// Delete leftover claims on a much later pass, judged by the spec of that time
    LateVolumeCleanup,
    /// Overlook a set that has no owner, and take AlreadyExists for success
    ExistsMeansDone,
    /// Act on the caches, with no second look at the API server
    TrustsCache,
    /// Act on the caches, and give up for good at a repeated AlreadyExists
    ExistsIsFatal,
    /// In a finalizer, delete the claims that bear the resource's name
    FinalizesByName,
    /// Go on making objects for a resource that is being deleted
    IgnoresDeletion,
    /// Give the Service no owner, and delete it on hearing that the resource has gone
    DeletesOnEvent,
    /// Take it for granted that a read succeeds
    ExitsOnError,
    /// Put the time of each pass into the status
    RewritesStatus,
    /// Serve one resource at a time, and stay with it until it is ready
    OneWorker,
    /// Leave a resource alone once its generation has been ready
    RepairsOnEdit,
    /// Build a pod template that differs with each start of the operator
    UnstableTemplate,
    /// Build the pod template from the resource's labels and annotations too
    LabelsInTemplate,
    /// Report Ready whenever all pods are, whatever their template
    ReadyBetweenRestarts,
    /// Update every StatefulSet in one pass
    RollsAllAtOnce,
    /// Go on to the next StatefulSet while a ready pod is still terminating
    TerminatingIsUp,
    /// Go on to the next StatefulSet once an updated pod is stuck
    RollsPastStuck,
    /// Resize only once the template is current, though the template waits for the size
    SizeWaitsForTemplate,
    /// Remove a leader without handing its keys over
    ShrinksBeforeDrain,
    /// Remove a leader that does not answer
    SilentMeansEmpty,
    /// Wait for a leaving member to answer, even if it never joined
    WaitsForEveryLeaver,
    /// Delete the claims of leaving members at the start of a scale-down
    ClaimsFirst,
    /// Shrink the StatefulSet first, and note afterwards that its claims are to go
    RetiresAfterShrink,
    /// Delete the claims of removed members under any policy
    IgnoresRetain,
    /// Expand claims only when every member is up
    PodsBeforeVolumes,
    /// Take a member that goes down during a scale-up for a failed newcomer, and wipe it
    RestartMeansJoiner,
    /// Leave a leader fenced when its departure is called off
    NeverUnfences,
    /// Let a leader that has keys take writes only while another leader does
    NeedsAPeer,
    /// Fail over only once the old leader's pod is gone
    WaitsForOldLeader,
    /// Leave a deputy in office when its leader returns
    NeverDemotes,
    /// Have a deputy follow the returning leader, and drop the keys that only it holds
    ReturningLeaderWins,
    /// Do not take an edit of the environment for a new template
    IgnoresEnv,
    /// Write a setting into the ConfigMap, and restart no member
    ConfigWithoutRestart,
    /// Fail over from a leader that is cut off, though nothing stops it from taking writes
    NeverStepsDown,
    /// Take a ready member that does not answer for a broken one, and wipe it
    WipesUnreachable,
    /// Have the disruption budget let two members go at once
    BudgetAllowsTwo,
    /// Have the disruption budget let no member go
    BudgetAllowsNone,
    /// Do not take an edit of the image for a new template
    IgnoresImage,
    /// Leave the resource's name out of the Service's selector
    SelectsEveryInstance,
    /// Make a new password with each start of the operator
    NewPasswordOnStart,
}
