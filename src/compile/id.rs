//! Positions in the lists of the IR, each with a type of its own so that they cannot be mixed up.

macro_rules! position {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(u32);

        impl $name {
            /// `index` fits in 32 bits, because longer lists are refused.
            pub(crate) fn at(index: usize) -> Self {
                $name(index as u32)
            }

            pub(crate) fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

position! {
    /// An event on one PMU. Regrouping puts events in a new order, and so gives them new ids.
    EventId
}

position! {
    /// An event as it was written.
    MentionId
}

position! {
    /// A group as it was written.
    GroupId
}
