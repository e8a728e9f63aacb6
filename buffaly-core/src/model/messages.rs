//! A conversation that is cheap to clone and to extend.

use std::any::Any;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use super::ModelMessage;
use crate::base::lock;

/// The messages of a request. It reads as a slice, and cloning it copies nothing.
///
/// Within an epoch a conversation only grows, so a provider need not encode it anew for each request.
/// It can [`remember`](Self::remember) what it made of the messages, and [`recall`](Self::recall) that
/// from a later request.
///
/// ```
/// use buffaly_core::model::{Messages, ModelMessage};
///
/// struct Encoded(usize);
///
/// let mut messages = Messages::from(vec![ModelMessage::user("One.")]);
/// messages.remember(Encoded(messages.len()));
/// messages.push(ModelMessage::user("Two."));
/// assert_eq!(messages.recall::<Encoded>().map(|encoded| encoded.0), Some(1));
///
/// messages.to_mut().remove(0);
/// assert!(messages.recall::<Encoded>().is_none());
/// ```
#[derive(Clone, Default, derive_more::Debug)]
#[debug("{:?}", self.0.list)]
pub struct Messages(Arc<Inner>);

#[derive(Default)]
struct Inner {
    list: Vec<ModelMessage>,
    note: Mutex<Option<Arc<dyn Any + Send + Sync>>>,
}

impl Clone for Inner {
    fn clone(&self) -> Self {
        Self { list: self.list.clone(), note: lock(&self.note).clone().into() }
    }
}

impl Messages {
    /// Adds a message at the end.
    pub fn push(&mut self, message: ModelMessage) {
        Arc::make_mut(&mut self.0).list.push(message);
    }

    /// The messages, to change in any way. What was remembered of them is forgotten.
    pub fn to_mut(&mut self) -> &mut Vec<ModelMessage> {
        let inner = Arc::make_mut(&mut self.0);
        inner.note = Mutex::default();
        &mut inner.list
    }

    /// The last message, to add to before it is first sent. What was remembered of the earlier ones still holds.
    pub(crate) fn unsent_last(&mut self) -> Option<&mut ModelMessage> {
        Arc::make_mut(&mut self.0).list.last_mut()
    }

    /// Keeps a value with these messages, in place of any other. It is never stored.
    pub fn remember<T: Send + Sync + 'static>(&self, note: T) {
        *lock(&self.0.note) = Some(Arc::new(note));
    }

    /// The value that was last remembered, if it is a `T`. It was left on messages that these begin with.
    pub fn recall<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        lock(&self.0.note).clone()?.downcast().ok()
    }
}

impl Deref for Messages {
    type Target = [ModelMessage];

    fn deref(&self) -> &[ModelMessage] {
        &self.0.list
    }
}

impl From<Vec<ModelMessage>> for Messages {
    fn from(list: Vec<ModelMessage>) -> Self {
        Self(Arc::new(Inner { list, note: Mutex::default() }))
    }
}

impl FromIterator<ModelMessage> for Messages {
    fn from_iter<I: IntoIterator<Item = ModelMessage>>(messages: I) -> Self {
        Vec::from_iter(messages).into()
    }
}

impl Extend<ModelMessage> for Messages {
    fn extend<I: IntoIterator<Item = ModelMessage>>(&mut self, messages: I) {
        Arc::make_mut(&mut self.0).list.extend(messages);
    }
}

impl<'a> IntoIterator for &'a Messages {
    type Item = &'a ModelMessage;
    type IntoIter = std::slice::Iter<'a, ModelMessage>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl PartialEq for Messages {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}
