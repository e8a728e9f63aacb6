//! Calls that a tool makes. Each gets a slot beside the model's own, and so the same life.

use serde_json::Value;

use super::fingerprint;
use crate::base::{CallId, Limits, json, text};
use crate::machine::Machine;
use crate::model::CallBlock;
use crate::record::Effect;
use crate::record::entry::{Body, CallNested, CallStatus};

/// How many calls may be open one inside another.
const MAX_DEPTH: usize = 8;

impl Machine {
    pub(super) fn nest(&mut self, outer: CallId, tool: String, arguments: Value) {
        if let Some(fault) = self.why_not_nest(outer, &tool, &arguments) {
            let name = text::shorten(&tool, 100);
            return self.finish(outer, CallStatus::Failed, &format!("its call of {name} was not made: {fault}"));
        }
        let fingerprint = fingerprint(&CallBlock::new("", &tool, arguments.clone()));
        let digest = json::digest(&[&self.incarnation.to_string(), &fingerprint.to_string()]);
        let call = CallId { reply: self.state.head.next(), index: 0, digest };
        self.record(Body::CallNested(CallNested { outer, call, tool, arguments }));
    }

    fn why_not_nest(&self, outer: CallId, tool: &str, arguments: &Value) -> Option<String> {
        let (slot, limit) = (self.state.slot(outer)?, self.profile.limits.nested_calls);
        let depth = std::iter::successors(Some(slot), |slot| self.state.slot(slot.outer?)).count();
        let is_resumable = self.profile.offered(&slot.tool).is_some_and(|offered| offered.spec.resumable);
        Some(if !slot.effect.is_some_and(Effect::is_repeatable) && !is_resumable {
            "only a tool that is safe to repeat can make calls".to_owned()
        } else if self.profile.offered(tool).is_none() {
            "there is no such tool".to_owned()
        } else if !arguments.is_object()
            || json::is_unstorable(arguments)
            || json::size(arguments) > Limits::MAX_OUTPUT_BYTES
        {
            format!(
                "the arguments must be a JSON object of at most {} bytes, and not one that {}",
                Limits::MAX_OUTPUT_BYTES,
                json::UNSTORABLE
            )
        } else if depth >= MAX_DEPTH {
            format!("calls nest at most {MAX_DEPTH} deep")
        } else if self.state.turn.as_ref()?.nested >= limit {
            format!("the calls of one reply can make at most {limit} others")
        } else {
            return None;
        })
    }
}
