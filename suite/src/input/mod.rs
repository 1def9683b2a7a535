//! Files as people write them: YAML, CEL expressions and durations, with errors that name the file, the line and the cure.

mod cost;
mod duration;
mod error;
mod expression;
mod field_check;
mod manifests;
mod schemas;
mod selector;
mod source;
#[cfg(test)]
mod tests;
mod text;
mod typed;
mod yaml;

pub use duration::Duration;
pub use error::{Error, Place, nearest};
pub use expression::{Expression, Vars};
pub use manifests::{manifests, parse_manifests};
pub use schemas::Schemas;
pub use selector::Selector;
pub use source::{Source, yaml_files};
pub use text::{Text, plain, render};
pub use typed::{API_VERSION, Document};
pub use yaml::{flow, flow_text, to_yaml};
