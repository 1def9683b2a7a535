use clap::{Args, ValueEnum};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

use super::print;
use crate::input::Error;
use crate::{case, profile};

#[derive(Args)]
pub struct Arguments {
    /// The kind of file [default: one schema that takes both]
    kind: Option<Kind>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Profile,
    Case,
}

/// A Shakedown profile or case.
#[derive(JsonSchema)]
#[schemars(untagged, rename = "Shakedown")]
#[expect(dead_code, reason = "only its schema is used")]
enum Either {
    Profile(Box<profile::Profile>),
    Case(Box<case::Spec>),
}

pub fn main(arguments: &Arguments) -> Result<u8, Error> {
    // Editors know this draft best.
    let generator = SchemaSettings::draft07().into_generator();
    let schema = match arguments.kind {
        Some(Kind::Profile) => generator.into_root_schema_for::<profile::Profile>(),
        Some(Kind::Case) => generator.into_root_schema_for::<case::Spec>(),
        None => generator.into_root_schema_for::<Either>(),
    };
    print(&format!("{:#}", schema.as_value()))
}
