//! What each kind of row and its calls are called.

use slowcall_profile::Kind;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Words {
    pub row: &'static str,
    /// The heading over the number of its calls.
    pub count: &'static str,
    /// The heading over the number of its late ones.
    pub late: &'static str,
    pub late_call: &'static str,
    pub worst: &'static str,
    /// Whether it has callees, and so a self time that is not its total.
    pub has_callees: bool,
}

impl Words {
    const FUNCTION: Self = Self {
        row: "function",
        count: "calls",
        late: "late",
        late_call: "late call",
        worst: "Worst calls",
        has_callees: true,
    };
    const LOOP: Self = Self {
        row: "loop",
        count: "stretches",
        late: "stalls",
        late_call: "stall",
        worst: "Worst stretches",
        has_callees: false,
    };
    const SPAN: Self = Self {
        row: "span",
        count: "count",
        late: "late",
        late_call: "late span",
        worst: "Worst spans",
        has_callees: false,
    };
    const MIXED: Self = Self { row: "name", count: "count", ..Self::FUNCTION };

    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Stall => Self::LOOP,
            Kind::Span => Self::SPAN,
            _ => Self::FUNCTION,
        }
    }

    /// Those that suit all of these kinds.
    pub fn shared(kinds: impl IntoIterator<Item = Kind>) -> Self {
        let all = kinds.into_iter().map(Self::of);
        all.reduce(|one, other| if one == other { one } else { Self::MIXED }).unwrap_or(Self::MIXED)
    }
}
