//! A PMU's format fields: which bits of which config word a term sets.

/// The config words, as terms and format files name them.
pub(crate) const WORDS: [&str; 5] = ["config", "config1", "config2", "config3", "config4"];

/// The bits of one field. A value fills them from the lowest up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bits {
    pub word: usize,
    /// Never zero.
    pub mask: u64,
}

impl Bits {
    /// The whole of the config word called `name`.
    pub(crate) fn word(name: &str) -> Option<Bits> {
        WORDS.iter().position(|word| *word == name).map(|word| Bits { word, mask: u64::MAX })
    }

    /// Reads a file of `format/`, such as `config:0-7,32-35`.
    pub(crate) fn parse(text: &str) -> Option<Bits> {
        let (word, ranges) = text.split_once(':')?;
        let mut mask = 0;
        for range in ranges.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let [first, last] =
                [first, last].map(|bit| bit.trim().parse::<u32>().ok().filter(|&bit| bit < 64));
            let width = last?.checked_sub(first?)? + 1;
            mask |= u64::MAX >> (64 - width) << first?;
        }
        Some(Bits { mask, ..Bits::word(word.trim())? })
    }

    pub(crate) fn max(self) -> u64 {
        u64::MAX >> self.mask.count_zeros()
    }

    /// The start and the width of each run of adjacent bits, lowest first.
    fn runs(self) -> impl Iterator<Item = (u32, u32)> {
        let mut left = self.mask;
        std::iter::from_fn(move || {
            if left == 0 {
                return None;
            }
            let start = left.trailing_zeros();
            let width = (left >> start).trailing_ones();
            left &= !(u64::MAX >> (64 - width) << start);
            Some((start, width))
        })
    }

    /// Spreads `value` over the field's bits. Returns `None` if it does not fit.
    pub(crate) fn place(self, mut value: u64) -> Option<u64> {
        let mut placed = 0;
        for (start, width) in self.runs() {
            placed |= (value & u64::MAX >> (64 - width)) << start;
            value = value.unbounded_shr(width);
        }
        (value == 0).then_some(placed)
    }

    /// The field's value in `words`.
    pub(crate) fn extract(self, words: &[u64; 5]) -> u64 {
        let (mut value, mut filled) = (0, 0);
        for (start, width) in self.runs() {
            value |= (words[self.word] >> start & u64::MAX >> (64 - width)) << filled;
            filled += width;
        }
        value
    }
}

impl std::fmt::Display for Bits {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let runs = self.runs().map(|(start, width)| match width {
            1 => start.to_string(),
            _ => format!("{start}-{}", start + width - 1),
        });
        write!(f, "{}:{}", WORDS[self.word], runs.collect::<Vec<_>>().join(","))
    }
}
