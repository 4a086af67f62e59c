//! The arguments of `evc record` that say how its file is written.

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use evc::RecordOptions;

use crate::sampling::byte_size;

#[derive(Args)]
#[command(next_help_heading = "File")]
pub struct FileChoice {
    /// The file to write; one that exists is kept as FILE.old. With -, perf's pipe format goes to standard output
    #[arg(short, long, value_name = "FILE", default_value = "perf.data", value_hint = ValueHint::FilePath)]
    pub output: PathBuf,
    /// Compress the records with zstd, at a level from 1 (the default) to 22
    #[arg(short = 'z', long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "1",
          value_parser = clap::value_parser!(u8).range(..=22))]
    compression_level: Option<u8>,
    /// End the recording when its records have this size: bytes, or with K, M or G
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| byte_size(text, 1).ok_or("write a size such as 100M"))]
    max_size: Option<usize>,
    /// Keep no copies of the sampled programs in ~/.debug
    #[arg(short = 'N', long)]
    no_buildid_cache: bool,
    /// Record no build ids, and keep no copies
    #[arg(short = 'B', long)]
    pub no_buildid: bool,
    /// Keep copies of programs without samples too
    #[arg(long)]
    buildid_all: bool,
    /// Accepted for perf's callers; it changes nothing
    #[arg(long, value_name = "BLOCKS", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    aio: Option<u32>,
}

impl FileChoice {
    pub fn is_piped(&self) -> bool {
        self.output == Path::new("-")
    }

    pub fn options(&self) -> RecordOptions {
        let mut options = RecordOptions::new().compression(self.compression_level.unwrap_or(0));
        options.extras.is_piped = self.is_piped();
        // As in perf, 0 is no limit.
        options.extras.max_size = self.max_size.filter(|&bytes| bytes > 0).map(|bytes| bytes as u64);
        options.extras.skips_build_ids = self.no_buildid;
        options.extras.caches_all = self.buildid_all;
        if !self.no_buildid && !self.no_buildid_cache {
            options.extras.build_id_cache = build_id_cache();
        }
        options
    }
}

/// The folder of perf's build-id cache.
pub fn build_id_cache() -> Option<PathBuf> {
    std::env::var_os("HOME").map(PathBuf::from).filter(|home| home.is_dir()).map(|home| home.join(".debug"))
}
