//! A budget, which the settings file spells as the flags do.

use buffaly_core::{Budget, Period};
use serde::Deserialize;

/// A budget, as a `budget` table or as flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Allowance {
    /// The most tokens, read and written
    #[arg(long)]
    tokens: Option<u64>,
    /// The most US dollars. The models' prices must be known
    #[arg(long, allow_negative_numbers = true)]
    dollars: Option<Dollars>,
    /// The most turns
    #[arg(long)]
    turns: Option<u64>,
    /// Begins anew with each day or month, in UTC
    #[arg(long)]
    per: Option<Per>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Per {
    Day,
    Month,
}

impl From<Allowance> for Budget {
    fn from(Allowance { tokens, dollars, turns, per }: Allowance) -> Self {
        let budget = turns.into_iter().fold(tokens.into_iter().fold(Self::new(), Self::tokens), Self::turns);
        let budget = match per {
            Some(Per::Day) => budget.per(Period::Day),
            Some(Per::Month) => budget.per(Period::Month),
            None => budget,
        };
        dollars.map_or(budget, |dollars| budget.dollars(dollars.0))
    }
}

/// An amount that is neither negative nor endless.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Dollars(pub(crate) f64);

const DOLLARS: &str = "an amount of dollars is a number from 0 up, such as 2.50";

impl TryFrom<f64> for Dollars {
    type Error = &'static str;
    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        (amount.is_finite() && amount >= 0.0).then_some(Self(amount)).ok_or(DOLLARS)
    }
}

impl std::str::FromStr for Dollars {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().parse::<f64>().map_err(|_| DOLLARS)?.try_into()
    }
}
