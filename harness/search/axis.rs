//! What the search can vary about a call, each as one number.

use crate::cases::rows::Dice;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Axis {
    TopK,
    TopP,
    Temperature,
    MinP,
    Rows,
    Padding,
    Multiprocessors,
    Draws,
    Seed,
    /// The largest logit.
    Best,
    /// From the largest logit to the next.
    Lead,
    /// The smallest finite logit.
    Worst,
    /// What the logits are multiplied by.
    Scale,
    /// How many tokens are not masked.
    Finite,
    /// How many tokens lie close under the best, with the rest far below.
    Head,
    /// How many tokens share the largest logit.
    TiesAtTop,
    /// How many tokens share the k-th logit.
    TiesAtK,
    BestId,
    /// Only this row of the batch has the settings, and the others are ordinary.
    Slot,
    /// 1 for a NaN, 2 for +inf and 3 for a row that is wholly masked.
    Undefined,
    Repetition,
    Frequency,
    Presence,
    /// The lengths of the history.
    Prompt,
    Output,
    /// How many ids have a bias, and how many are allowed.
    Biases,
    Allowed,
    BadWords,
    MinTokens,
    Position,
    /// 1 for bfloat16 logits and 2 for float16.
    Half,
    /// How many of the likeliest tokens' logprobs are asked for.
    Logprobs,
    /// Last, since a new size may have to be compiled.
    Vocab,
}

use Axis::*;

impl Axis {
    /// Those of every sampler.
    #[rustfmt::skip]
    pub const COMMON: [Self; 21] = [
        TopK, TopP, Temperature, MinP, Rows, Padding, Multiprocessors, Draws, Seed, Best, Lead, Worst, Scale, Finite, Head,
        TiesAtTop, TiesAtK, BestId, Slot, Undefined, Vocab,
    ];
    pub const FILTERS: [Self; 4] = [TopK, TopP, Temperature, MinP];
    /// Those that `rows::bend` sets, and that each row of a batch may have for itself.
    pub const OF_ROW: [Self; 9] = [Best, Lead, Worst, Scale, Finite, Head, TiesAtTop, TiesAtK, BestId];
    pub const SIZES: [Self; 5] = [Rows, Vocab, Padding, Multiprocessors, Draws];
    /// Those of the optional parts of the contract.
    #[rustfmt::skip]
    pub const OPTIONAL: [Self; 12] = [
        Repetition, Frequency, Presence, Prompt, Output, Biases, Allowed, BadWords, MinTokens, Position, Half, Logprobs,
    ];

    /// Whether `requests::state` reads it.
    pub fn is_of_request(self) -> bool {
        Self::OPTIONAL.contains(&self) && !matches!(self, Half | Logprobs)
    }

    /// Whether each row may have its own value, besides its filters.
    pub fn is_per_row(self) -> bool {
        Self::OF_ROW.contains(&self) || self.is_of_request()
    }

    pub fn name(self) -> &'static str {
        match self {
            TopK => "k",
            TopP => "p",
            Temperature => "T",
            MinP => "min-p",
            Rows => "rows",
            Padding => "padding",
            Multiprocessors => "SMs",
            Draws => "draws",
            Seed => "seed",
            Best => "best logit",
            Lead => "lead",
            Worst => "worst logit",
            Scale => "scale",
            Finite => "finite logits",
            Head => "head",
            TiesAtTop => "ties at the top",
            TiesAtK => "ties at k",
            BestId => "best id",
            Slot => "only in slot",
            Undefined => "undefined",
            Repetition => "repetition penalty",
            Frequency => "frequency penalty",
            Presence => "presence penalty",
            Prompt => "prompt tokens",
            Output => "output tokens",
            Biases => "biases",
            Allowed => "allowed ids",
            BadWords => "bad words",
            MinTokens => "minimum length",
            Position => "position",
            Half => "half precision",
            Logprobs => "logprobs",
            Vocab => "vocabulary",
        }
    }

    pub fn is_whole(self) -> bool {
        !matches!(
            self,
            TopP | Temperature | MinP | Best | Lead | Worst | Scale | Repetition | Frequency | Presence
        )
    }

    /// It is a rank or an id, so the row must be longer than that.
    pub fn counts_tokens(self) -> bool {
        matches!(self, TopK | Finite | Head | TiesAtTop | TiesAtK | BestId | Biases | Allowed | Logprobs)
    }

    /// The values that a call may have.
    pub fn limits(self) -> (f64, f64) {
        const TOKENS: f64 = (1 << 21) as f64;
        match self {
            TopK | Finite | Head | TiesAtTop | TiesAtK | Vocab => (1.0, TOKENS),
            BestId => (0.0, TOKENS),
            TopP => (1e-7, 1.0),
            Temperature => (0.0, 1000.0),
            MinP => (0.0, 1.0),
            Rows => (1.0, 16_384.0),
            Slot => (0.0, 16_383.0),
            // What a saved input may have.
            Padding => (0.0, 4096.0),
            Draws => (1.0, 4096.0),
            Multiprocessors => (1.0, 512.0),
            Seed => (0.0, u64::MAX as f64),
            Best | Worst => (-1e37, 1e37),
            Lead => (0.0, 1e37),
            Scale => (1e-20, 1e20),
            Undefined => (0.0, 3.0),
            Prompt | Output | MinTokens => (0.0, (1 << 17) as f64),
            Allowed => (1.0, TOKENS),
            Position => (0.0, (1 << 24) as f64),
            Half => (0.0, 2.0),
            Logprobs => (0.0, 4096.0),
            // What servers accept.
            Repetition => (0.05, 4.0),
            Frequency | Presence => (-2.0, 2.0),
            Biases => (0.0, 1024.0),
            BadWords => (0.0, 128.0),
        }
    }

    /// The values that servers and models mostly have, for a row of `vocab` tokens.
    pub fn usual(self, vocab: usize) -> (f64, f64) {
        let last = (vocab as f64 - 1.0).max(1.0);
        match self {
            TopK | Finite | Head | BestId => (1.0, last),
            TiesAtTop | TiesAtK => (2.0, last.max(2.0)),
            TopP => (0.05, 0.999),
            Temperature => (0.3, 2.0),
            MinP => (0.001, 0.5),
            Rows => (1.0, 80.0),
            Slot => (0.0, 7.0),
            Padding => (1.0, 64.0),
            Draws => (1.0, 512.0),
            Multiprocessors => (1.0, 200.0),
            Seed => (0.0, 4096.0),
            Best => (-60.0, 60.0),
            Worst => (-200.0, -10.0),
            Lead => (0.0, 30.0),
            Scale => (0.01, 10.0),
            Undefined => (1.0, 3.0),
            Repetition => (0.7, 2.0),
            Frequency | Presence => (-1.0, 2.0),
            Prompt | Output | MinTokens => (0.0, 60.0),
            Biases | Allowed => (1.0, last.min(300.0)),
            BadWords => (1.0, 12.0),
            Position => (0.0, 70_000.0),
            Half => (1.0, 2.0),
            Logprobs => (0.0, last.min(20.0)),
            Vocab => (2.0, 6000.0),
        }
    }

    /// The nearest value that a call can hold.
    pub fn fitted(self, value: f64) -> f64 {
        let (least, most) = self.limits();
        let value = value.clamp(least, most);
        if self.is_whole() { value.round() } else { f64::from(value as f32) }
    }

    /// The next value in this direction.
    pub fn beyond(self, value: f64, upward: bool) -> f64 {
        match (self.is_whole(), upward) {
            (true, _) => value + if upward { 1.0 } else { -1.0 },
            (false, true) => (value as f32).next_up().into(),
            (false, false) => (value as f32).next_down().into(),
        }
    }

    /// A value of a filter that is legal and seldom sent.
    pub fn extreme(self, dice: &mut Dice) -> f64 {
        let values = match self {
            TopP => [1e-4, 0.01, 0.9999],
            Temperature => [0.0, 0.02, 8.0],
            MinP => [1e-5, 0.9, 1.0],
            _ => [1.0, 2.0, dice.vocab as f64 - 1.0],
        };
        self.fitted(values[dice.below(values.len())])
    }

    /// A third of the time `anchor`, a third near it, and else anywhere in the range.
    pub fn around(self, anchor: Option<f64>, (low, high): (f64, f64), dice: &mut Dice) -> f64 {
        match (anchor, dice.below(3)) {
            (Some(anchor), 0) => anchor,
            (Some(anchor), 1) => {
                let reach = 0.25 * anchor.abs() + if self.is_whole() { 2.0 } else { 0.0 };
                let near = anchor + reach * f64::from(2.0 * dice.uniform() - 1.0);
                self.fitted(near.clamp(low, high))
            }
            _ => self.within((low, high), dice),
        }
    }

    /// Often an end of the range. Whole numbers are even on a logarithmic scale.
    pub fn within(self, (low, high): (f64, f64), dice: &mut Dice) -> f64 {
        let share = f64::from(dice.uniform());
        self.fitted(match dice.below(8) {
            0 => low,
            1 => high,
            _ if self.is_whole() => libm::pow((high + 1.0) / (low + 1.0), share) * (low + 1.0) - 1.0,
            _ => low + share * (high - low),
        })
    }
}
