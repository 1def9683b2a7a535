//! The `shakedown` command, used as its users would. It is one crate, since each would have to be linked apart.

mod bad_input;
mod declared;
mod defects;
mod junit;
mod mishaps;
mod shakedown;
mod starts;
