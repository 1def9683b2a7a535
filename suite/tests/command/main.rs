//! The `shakedown` command, used as its users would. It is one crate, since each would have to be linked apart.

mod bad_input;
mod browser;
mod containers;
mod crashes;
mod day_two;
mod declared;
mod defects;
mod evidence;
mod explore;
mod faults;
mod fields;
mod files;
mod junit;
mod kept;
mod mishaps;
mod onboarding;
mod page;
mod probes;
mod replay;
mod scope;
mod script;
mod second_operator;
mod settings;
mod shakedown;
mod shards;
mod starts;
