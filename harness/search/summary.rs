//! A searched input in words, for the report.

use super::axis::Axis::{self, Rows, Vocab};
use super::input::{Input, Variety};
use super::rows;
use super::way::Way;
use crate::text::thousands;

impl Input {
    pub fn summary(&self, way: &Way) -> String {
        let shown = |axis: Axis, value: f64| {
            if axis.is_whole() { value.to_string() } else { format!("{:?}", value as f32) }
        };
        let values = self
            .values
            .iter()
            .filter(|(axis, _)| !matches!(axis, Rows | Vocab) && !self.ranges.contains_key(axis));
        let mut parts = vec![format!("{} × {}", self.rows(), thousands(self.vocab()))];
        parts.extend(values.map(|(&axis, &value)| format!("{} = {}", axis.name(), shown(axis, value))));
        parts.extend(self.ranges.iter().map(|(&axis, &(low, high))| {
            let or_off = if self.optional.contains(&axis) { " or off" } else { "" };
            format!("{} from {} to {}{or_off}", axis.name(), shown(axis, low), shown(axis, high))
        }));
        let odd_rows = if self.is_last_odd { "the last row" } else { "some rows" };
        parts.extend(
            self.odd
                .iter()
                .map(|(&axis, &value)| format!("{} = {} in {odd_rows}", axis.name(), shown(axis, value))),
        );
        let shape = match (&self.pinned, self.variety) {
            (Some(pinned), _) => format!("copies of row {} of {}", pinned.row, pinned.case),
            (_, Variety::EveryShape) => "of many shapes".into(),
            (_, Variety::SameLogits) => format!("copies of {}", rows::name(self.shape)),
            (_, Variety::NearCopies) => format!("near copies of {}", rows::name(self.shape)),
            _ => rows::name(self.shape).into(),
        };
        let route = way.routes.first().map_or(String::new(), |route| format!("; route {}", route.name()));
        format!("{}; rows: {shape}{route}", parts.join(", "))
    }
}
