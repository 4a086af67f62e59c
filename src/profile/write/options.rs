//! How a recording is written.

use std::path::PathBuf;

use crate::backend::plan::Plan;
use crate::base::diagnostic::Notes;
use crate::metric::sampled::SampledMetrics;

/// How a [`Recorder`](crate::Recorder) writes its file.
#[derive(Clone, Debug, Default)]
pub struct RecordOptions {
    /// The zstd level, or 0 for none.
    #[cfg(feature = "compression")]
    pub(super) compression: u8,
    #[doc(hidden)]
    pub extras: RecordExtras,
}

/// The options of `evc record` that the library does not promise.
#[derive(Clone, Debug, Default)]
pub struct RecordExtras {
    /// Whether the recording goes to standard output in perf's pipe format, whatever its path.
    pub is_piped: bool,
    /// The most bytes of records to write.
    pub max_size: Option<u64>,
    /// Whether mappings go without the build ids that the kernel did not give them.
    pub skips_build_ids: bool,
    /// The folder of perf's build-id cache, if the sampled programs are to be kept there.
    pub build_id_cache: Option<PathBuf>,
    /// Whether programs without samples are kept there too.
    pub caches_all: bool,
    /// The metrics whose events are sampled, for the file to describe.
    pub metrics: Option<SampledMetrics>,
}

impl RecordOptions {
    /// A file that is not compressed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Compresses the records with zstd, as perf's `-z` does: at a level from 1, the fastest, to 22, or with 0 not at
    /// all. It needs the feature `compression`.
    #[cfg(feature = "compression")]
    #[must_use]
    pub fn compression(self, level: u8) -> Self {
        RecordOptions { compression: level.min(22), ..self }
    }

    /// These options, less what would keep perf from reading the samples of `plan`.
    #[cfg_attr(not(feature = "compression"), expect(unused_variables))]
    pub(super) fn suited_to(&self, plan: &Plan, notes: &mut Notes) -> Self {
        #[cfg(feature = "compression")]
        {
            use crate::backend::plan::sampling::aux_area::Reading;
            use crate::base::diagnostic::{Diagnostic, Kind};
            if self.compression > 0 && plan.aux_area.reading == Reading::InSamples {
                let message = "the file is not compressed, because perf finds no trace in compressed samples";
                notes.add(|| Diagnostic::warning(Kind::Unsupported, message));
                return self.clone().compression(0);
            }
        }
        self.clone()
    }
}
