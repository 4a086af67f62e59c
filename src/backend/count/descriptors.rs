//! The descriptors of open events.

use std::fs::File;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use crate::sys::parallel;

/// So many are worth the start of another thread.
const MANY: usize = 512;
const CLOSED_AT_A_TIME: usize = 64;

/// To close an event waits for its CPU, and a server may have thousands. So several threads close them.
pub(super) struct Descriptors(pub Vec<File>);

impl Deref for Descriptors {
    type Target = Vec<File>;

    fn deref(&self) -> &Vec<File> {
        &self.0
    }
}

impl DerefMut for Descriptors {
    fn deref_mut(&mut self) -> &mut Vec<File> {
        &mut self.0
    }
}

impl Drop for Descriptors {
    fn drop(&mut self) {
        let (helpers, mut shares) = (self.len() / MANY, Vec::new());
        while helpers > 0 && !self.is_empty() {
            let rest = self.len().saturating_sub(CLOSED_AT_A_TIME);
            shares.push(Mutex::new(self.split_off(rest)));
        }
        parallel::map(&shares, helpers, |share| drop(share.lock().map(|mut files| files.clear())));
    }
}
