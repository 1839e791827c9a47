//! A case on one route of an engine.

use super::{Case, Size};
use crate::route::{Route, Scale};

impl Size {
    pub fn scaled(self, scale: Scale) -> Self {
        match scale {
            Scale::Whole => self,
            Scale::Reduced => self.smaller(),
            Scale::Minimal => self.smaller().smaller(),
        }
    }

    fn smaller(self) -> Self {
        match self {
            Self::Full => Self::Standard,
            Self::Standard => Self::Quick,
            // The interpreter's standard size has more cases than the quick one.
            Self::Quick | Self::Interpreted | Self::InterpretedQuick => Self::InterpretedQuick,
        }
    }
}

impl Case {
    /// The same rows, with the parameters that make an engine take this route.
    pub fn steered(self, route: &Route) -> Self {
        let (build, route) = (self.build, route.clone());
        let steered = move |case: &Case, seed| {
            let mut batch = build(case, seed)?;
            route.steer(&mut batch);
            Ok(batch)
        };
        Self { build: Box::new(steered), ..self }
    }
}
