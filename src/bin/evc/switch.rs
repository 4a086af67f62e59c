//! `-D` and `--control`, which say when the events of `stat` and `record` are on.

use std::time::Duration;

use clap::Args;
use evc::EventList;
use evc::for_command::{Start, Switch};

use crate::output::Outcome;

#[derive(Args)]
#[command(next_help_heading = "Control")]
pub struct SwitchChoice {
    /// Start the events this long after the command; with -1, leave that to --control
    #[arg(
        short = 'D',
        long,
        value_name = "MILLISECONDS",
        default_value = "0",
        hide_default_value = true,
        allow_negative_numbers = true
    )]
    delay: i64,
    /// Take `enable` and `disable` from fd:COMMANDS[,ACKS] or fifo:COMMANDS[,ACKS]
    #[arg(long, value_name = "CHANNELS")]
    control: Option<String>,
}

impl SwitchChoice {
    pub fn is_delayed(&self) -> bool {
        self.delay != 0
    }

    pub fn open(&self, events: &EventList) -> Outcome<Switch> {
        let start = match u64::try_from(self.delay) {
            Ok(0) => Start::AtOnce,
            Ok(milliseconds) => Start::After(Duration::from_millis(milliseconds)),
            Err(_) => Start::OnRequest,
        };
        Ok(Switch::open(start, self.control.as_deref(), events)?)
    }
}
