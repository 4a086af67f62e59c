//! The records of the packed tables. The build script compiles this file too, so the packer and the readers agree on
//! every field, and the file uses nothing else of the crate.

/// The position of an item in its file.
pub(crate) type Index = u16;

/// The index that stands for no item.
pub(crate) const NONE: Index = Index::MAX;

/// The first byte of a list of terms that is stored as text. The indexes of format fields are lower.
pub(crate) const TERMS_AS_TEXT: u8 = 0x7f;

/// The bit that marks the last field in a list of terms.
pub(crate) const LAST_TERM: u8 = 0x80;

/// Defines structs of integers that are stored field by field, in little-endian order and without padding.
macro_rules! records {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        #[allow(dead_code, reason = "only the build script writes, and only the library reads")]
        impl $name {
            pub(crate) const SIZE: usize = 0 $(+ size_of::<$type>())*;

            pub(crate) fn to_bytes(self) -> Vec<u8> {
                [$(&self.$field.to_le_bytes()[..]),*].concat()
            }

            /// Reads the record at `index` of a file of such records.
            pub(crate) fn read(file: &[u8], index: usize) -> Self {
                let mut bytes = &file[index * Self::SIZE..][..Self::SIZE];
                $name { $($field: <$type>::from_le_bytes(take(&mut bytes)),)* }
            }
        }
    )*};
}

fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (first, rest) = bytes.split_first_chunk().expect("a record's size is the sum of its fields' sizes");
    *bytes = rest;
    *first
}

records! {
    /// An event, however many tables have it.
    struct EventRecord {
        /// The two halves of a [`NameRecord`].
        prefix: Index,
        suffix: Index,
        /// Half of the offset of its terms in the file `terms`.
        terms: Index,
        /// Its [`KindRecord`].
        kind: Index,
    }

    /// An event's name, or a prefix that several names share.
    struct NameRecord {
        /// The record of its own prefix, or [`NONE`].
        prefix: Index,
        /// The word that follows the prefix.
        suffix: Index,
    }

    /// What many events have in common.
    struct KindRecord {
        /// Their [`DetailsRecord`].
        details: Index,
        /// The set of the tables that have them.
        tables: Index,
    }

    /// An event's columns besides its name and terms. Each index is that of a word, and each flag is 0 or 1.
    struct DetailsRecord {
        period: u32,
        per_package: u8,
        deprecated: u8,
        pmu: Index,
        compat: Index,
        counters: Index,
        scale: Index,
        unit: Index,
        topic: Index,
    }

    /// A line of a `.metrics` file, as three pieces of text.
    struct MetricRecord {
        name: Index,
        formula: Index,
        other_columns: Index,
    }
}

impl EventRecord {
    pub(crate) fn name(self) -> NameRecord {
        NameRecord { prefix: self.prefix, suffix: self.suffix }
    }
}

/// The slots of a hash table of `count` slots, in the order in which they are searched for `name`.
pub(crate) fn slots(name: &str, count: usize) -> impl Iterator<Item = usize> + use<> {
    let first = ((u64::from(hash(name)) * count as u64) >> 32) as usize;
    (first..count).chain(0..first)
}

/// Hashes `name` eight bytes at a time. The result is the same on the build machine and on the target.
fn hash(name: &str) -> u32 {
    let mix = |state: u64, word: u64| (state.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let (words, rest) = name.as_bytes().as_chunks::<8>();
    let short = || rest.iter().fold(0, |tail, &byte| tail << 8 | u64::from(byte));
    let tail = name.as_bytes().last_chunk().map_or_else(short, |&last| u64::from_le_bytes(last));
    (mix(words.iter().fold(0, |state, &word| mix(state, u64::from_le_bytes(word))), tail) >> 32) as u32
}
