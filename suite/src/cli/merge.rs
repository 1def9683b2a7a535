use std::path::PathBuf;

use clap::Args;

use crate::input::Error;
use crate::report::{Terminal, github, merge};

#[derive(Args)]
pub struct Arguments {
    /// Report folders, or folders that hold them
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Where the merged reports go
    #[arg(long, env = "SHAKEDOWN_REPORT_DIR", value_name = "DIR", default_value = "reports")]
    report_dir: PathBuf,
}

pub fn main(Arguments { folders, report_dir }: &Arguments) -> Result<u8, Error> {
    let (mut reports, terminal) = (merge(folders, report_dir)?, Terminal::default());
    reports.moved().iter().for_each(|moved| terminal.warn(&format!("warning: {moved}")));
    let summary = reports.summary();
    summary.cases.iter().for_each(|case| terminal.case(case, report_dir));
    github::publish(summary, &terminal);
    terminal.conclusion(summary, report_dir);
    Ok(summary.exit_code())
}
