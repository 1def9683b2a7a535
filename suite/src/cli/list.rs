use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::print;
use super::run::CaseArgs;
use crate::input::Error;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    case_args: CaseArgs,
    /// The output format
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn main(arguments: &Arguments) -> Result<u8, Error> {
    let cases: Vec<_> = arguments.case_args.cases()?.into_iter().map(|(_, case)| case.spec).collect();
    print(&match arguments.format {
        Format::Json => {
            let cases = cases.iter().map(|case| json!({"name": case.name, "description": case.description.trim(), "tags": case.tags, "origin": case.origin}));
            format!("{:#}", cases.collect::<Value>())
        }
        Format::Text => {
            let names = cases.iter().map(|case| case.name.len()).max().unwrap_or_default();
            let tags = cases.iter().map(|case| case.tags.join(",").len()).max().unwrap_or_default();
            let lines = cases.iter().map(|case| {
                format!("{:names$}  {:tags$}  {}", case.name, case.tags.join(","), case.description.trim())
            });
            lines.collect::<Vec<_>>().join("\n")
        }
    })
}
