//! Joins the fragments of streamed tool calls.
//!
//! The protocol says that an index names a call. Servers also omit the index, give every call the
//! same one, change the id on every fragment, or repeat the name, so no one field can be trusted.

use buffaly_core::model::{Block, CallBlock, Deltas, Finish};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::server::{Fault, Joined, MAX_CALLS};

/// An element of `tool_calls`.
#[derive(Deserialize)]
pub(super) struct Fragment {
    pub(super) index: Option<i64>,
    id: Option<String>,
    function: Option<Function>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    arguments: Option<Value>,
}

/// A call, or a piece of one. What is missing is empty.
struct Call {
    index: Option<i64>,
    id: String,
    name: String,
    arguments: String,
    nesting: Nesting,
    /// How much of the arguments has been sent as deltas.
    shown: usize,
    /// Gemini's signature, which must go back on the same call.
    extra_content: Option<Value>,
}

/// How deep in braces some JSON text stands. Parsing it all again at each piece would be quadratic.
#[derive(Default)]
struct Nesting {
    open: isize,
    in_string: bool,
    escaped: bool,
    /// How much of the text has been read.
    read: usize,
}

impl Nesting {
    fn follow(&mut self, text: &str) {
        for byte in &text.as_bytes()[self.read..] {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => self.open += 1,
                b'}' if !self.in_string => self.open -= 1,
                _ => {}
            }
        }
        self.read = text.len();
    }
}

/// The calls of one reply, in the order in which they began.
#[derive(Default)]
pub(super) struct Calls(Vec<Call>);

impl Calls {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, fragment: Fragment, joined: &mut Joined, deltas: &Deltas) -> Result<(), Fault> {
        let piece = Call::from(fragment);
        joined.add(&piece.arguments)?;
        let (mut place, count) = (self.nearest(&piece), self.0.len());
        let mut nearest = place.map(|at| &mut self.0[at]);
        nearest.iter_mut().for_each(|call| call.nesting.follow(&call.arguments));
        match nearest {
            Some(call) if call.is_restated_by(&piece) => {
                call.extra_content = piece.extra_content.or(call.extra_content.take())
            }
            Some(call) if !call.is_followed_by(&piece) => call.extend(piece),
            _ => {
                place = Some(count);
                self.0.push(piece);
            }
        }
        if let Some(place) = place {
            self.0[place].show(place, deltas);
        }
        if self.0.len() > MAX_CALLS { Err(Fault::Violation("sent too many tool calls in one reply")) } else { Ok(()) }
    }

    /// The call that a piece continues, if it continues any.
    fn nearest(&self, piece: &Call) -> Option<usize> {
        let last = |test: &dyn Fn(&Call) -> bool| self.0.iter().rposition(test);
        let same_id = |call: &Call| !piece.id.is_empty() && call.id == piece.id;
        let same_index = |call: &Call| piece.index.is_none() || call.index == piece.index;
        last(&|call| same_id(call) && same_index(call))
            .or_else(|| last(&same_index))
            .or_else(|| last(&|call| piece.name.is_empty() && (same_id(call) || call.index.is_none())))
    }

    pub(super) fn into_blocks(self, finish: Finish) -> Result<Vec<Block>, Fault> {
        let mut blocks = Vec::with_capacity(self.0.len());
        for call in self.0 {
            if !call.name.is_empty() {
                let mut block = CallBlock::new(call.id, call.name, call.arguments.into());
                block.opaque = call.extra_content.map(|content| json!({"extra_content": content}));
                blocks.push(Block::Call(block));
            } else if !call.arguments.is_empty() && finish == Finish::Complete {
                return Err(Fault::Violation("sent a tool call without a name"));
            }
        }
        Ok(blocks)
    }
}

impl Call {
    /// Whether the piece is this whole call again, as some gateways end a stream.
    fn is_restated_by(&self, piece: &Self) -> bool {
        !self.id.is_empty()
            && (&self.id, &self.name, &self.arguments) == (&piece.id, &piece.name, &piece.arguments)
            && self.has_all_arguments()
    }

    /// Whether the piece opens another call. Only a name can do that.
    fn is_followed_by(&self, piece: &Self) -> bool {
        if piece.name.is_empty() || self.name.is_empty() {
            false
        } else if !piece.id.is_empty() && piece.id != self.id {
            true
        } else if piece.name == self.name {
            (piece.arguments.trim_start().starts_with('{') || self.id.is_empty()) && self.has_all_arguments()
        } else {
            // A call with an id and no arguments yet may still be spelling its name.
            self.id.is_empty() || !self.arguments.is_empty()
        }
    }

    /// An empty object is kept back, since the real arguments may yet replace it.
    fn show(&mut self, place: usize, deltas: &Deltas) {
        if !self.name.is_empty() && self.arguments != "{}" {
            deltas.call(place, &self.name, self.arguments.get(self.shown..).unwrap_or_default());
            self.shown = self.arguments.len();
        }
    }

    fn has_all_arguments(&self) -> bool {
        self.nesting.open == 0
            && self.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }

    fn extend(&mut self, piece: Self) {
        if self.id.is_empty() {
            self.id = piece.id;
        }
        if self.name != piece.name {
            self.name.push_str(&piece.name);
        }
        // Gateways to Anthropic open a call with an empty object, and then stream the real one.
        if self.arguments == "{}" && !piece.arguments.trim().is_empty() {
            (self.arguments, self.nesting, self.shown) = Default::default();
        }
        self.arguments.push_str(&piece.arguments);
        self.extra_content = piece.extra_content.or(self.extra_content.take());
    }
}

impl From<Fragment> for Call {
    fn from(fragment: Fragment) -> Self {
        let function = fragment.function.unwrap_or_default();
        Self {
            index: fragment.index,
            id: fragment.id.unwrap_or_default(),
            name: function.name.unwrap_or_default(),
            arguments: match function.arguments {
                None => String::new(),
                Some(Value::String(text)) => text,
                Some(value) => value.to_string(),
            },
            nesting: Nesting::default(),
            shown: 0,
            extra_content: fragment.extra_content,
        }
    }
}
