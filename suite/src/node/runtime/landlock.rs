//! Confinement of files by Landlock, for machines that forbid user namespaces.

use std::io;
use std::path::PathBuf;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, path_beneath_rules,
};

use super::protocol::DEVICES;

/// Lets the calling thread, and all that it starts, write only in `writable`.
///
/// Before its second version, Landlock forbids moving a file to another folder. The third adds truncation. We ask for
/// nothing newer, so pods behave on any later kernel as they do on Ubuntu 24.04's.
pub fn restrict(writable: &[PathBuf]) -> io::Result<()> {
    let all = AccessFs::from_write(ABI::V3);
    let restricted = || -> Result<_, RulesetError> {
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_write(ABI::V2))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(all)?
            .create()?
            .add_rules(path_beneath_rules(writable, all & !(AccessFs::MakeBlock | AccessFs::MakeChar)))?
            .add_rules(path_beneath_rules(DEVICES, all))?
            .restrict_self()
    };
    restricted().map(drop).map_err(|error| match error {
        RulesetError::HandleAccesses(_) => io::Error::other("the kernel has none, or too old a version"),
        error => io::Error::other(error),
    })
}
