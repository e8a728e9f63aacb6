//! Approvals that hold for the rest of a session.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{CallId, Timestamp, json};

/// A person must be able to read all that they approve for good.
const ARGUMENT_BYTES: usize = 4 << 10;

/// Which later calls of a tool are covered when a person approves one [always](super::Decision::always).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Coverage {
    /// None. Each call is approved by itself.
    Nothing,
    /// Those with exactly the same arguments. Every tool has this unless it declares another.
    SameArguments,
    /// Those that agree in some arguments. A call that sets an argument of neither list is never covered.
    Arguments {
        /// The arguments that must be equal.
        same: Vec<String>,
        /// The arguments that may differ.
        free: Vec<String>,
    },
    /// All, whatever their arguments.
    EveryCall {
        /// The calls for which the tool [asks by itself](crate::tool::ToolError::needs_approval), in words for people.
        except: Option<String>,
    },
}

impl Coverage {
    /// Whether a call with these arguments can be covered at all. `null`, `false` and `[]` do not set an argument.
    pub fn admits(&self, arguments: &Value) -> bool {
        self.key(arguments).is_some()
    }

    /// Equal for the calls that one approval covers.
    pub(crate) fn key(&self, arguments: &Value) -> Option<Value> {
        match self {
            Self::Nothing => None,
            Self::SameArguments => Some(arguments.clone()),
            Self::Arguments { same, free } => {
                let mut set = arguments.as_object()?.clone();
                set.retain(|name, value| {
                    !(free.contains(name) || value.is_null() || *value == false || *value == Value::Array(Vec::new()))
                });
                set.keys().all(|name| same.contains(name)).then(|| set.into())
            }
            Self::EveryCall { .. } => Some(Value::Null),
        }
    }

    /// In words, what approving this call always would cover, if it can be approved so.
    pub(crate) fn describe(&self, tool: &str, arguments: &Value, place: Option<&str>) -> Option<String> {
        let key = self.key(arguments).filter(|key| json::size(key) <= ARGUMENT_BYTES)?;
        let place = place.map(|place| format!(" in {place}")).unwrap_or_default();
        Some(match self {
            Self::EveryCall { except: None } => format!("every call of {tool}{place}"),
            Self::EveryCall { except: Some(except) } => format!("every call of {tool}{place}, except {except}"),
            Self::Arguments { free, .. } if !free.is_empty() => {
                format!("{tool}{place} with exactly {key} and any {}", free.join(" or "))
            }
            _ => format!("{tool}{place} with exactly {key}"),
        })
    }
}

/// An approval that a person has given [for the rest of the session](super::Decision::always).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StandingApproval {
    /// The call that was approved so. [`revoke`](crate::Session::revoke) takes this.
    pub id: CallId,
    /// The tool's name.
    pub tool: String,
    /// The calls that it covers, in words for people.
    pub covers: String,
    /// The arguments that a covered call has, or `null` if it may have any.
    pub arguments: Value,
    /// The only [place](crate::tool::ToolSpec::place) where it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// Who gave it, in the host's terms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// When.
    pub since: Timestamp,
}
