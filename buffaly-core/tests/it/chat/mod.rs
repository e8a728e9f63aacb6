//! A session as a front end sees it.

mod approvals;
mod following;
mod replacing;
mod senders_tools;
mod transcript;

use std::sync::Arc;

use buffaly_core::{
    Session,
    chat::{Call, CallState, Content, End, Item, Update, Updates},
    model::Delta,
};

/// An item in short, such as `pay: Succeeded`.
fn brief(item: &Item) -> String {
    match &item.content {
        Content::Message { origin, text, .. } => format!("{origin:?}: {text}"),
        Content::Reply { text, .. } => format!("model: {text}"),
        Content::Call(Call { tool, state: CallState::Finished { status, .. }, .. }) => format!("{tool}: {status:?}"),
        Content::Call(Call { tool, state: CallState::NeedsApproval { .. }, .. }) => format!("{tool}: asks"),
        Content::Call(Call { tool, .. }) => format!("{tool}: open"),
        Content::End(End::Failed { failure }) => format!("{:?}", failure.kind),
        Content::End(end) => format!("{end:?}"),
        _ => unreachable!(),
    }
}

/// The whole transcript in short, oldest first.
async fn shown(session: &Arc<dyn Session>) -> Vec<String> {
    session.transcript(None, 1000).await.unwrap().items.iter().rev().map(brief).collect()
}

/// What a page holds that applies each update.
#[derive(Debug, Default)]
struct Screen {
    items: Vec<Item>,
    /// The text that is arriving.
    text: String,
    discards: usize,
    end: Option<End>,
}

impl Screen {
    fn apply(&mut self, update: Update) {
        self.end = None;
        match update {
            Update::SoFar { from, items, .. } => {
                self.items.retain(|item| item.seq < from);
                self.items.extend(items);
            }
            Update::Delta { delta: Delta::Text(more), .. } => self.text += &more,
            Update::Discard => (self.text, self.discards) = (String::new(), self.discards + 1),
            Update::Item(item) => {
                if let Content::Reply { text, .. } = &item.content {
                    assert_eq!(std::mem::take(&mut self.text).trim(), text.trim());
                }
                let id = |item: &Item| if let Content::Call(call) = &item.content { Some(call.id) } else { None };
                match self.items.iter_mut().find(|known| id(known).is_some() && id(known) == id(&item)) {
                    Some(known) => *known = item,
                    None => self.items.push(item),
                }
            }
            Update::Rewound { from, .. } => self.items.retain(|item| item.seq < from),
            Update::End(end) => self.end = Some(end),
            _ => {}
        }
    }

    async fn until(&mut self, updates: &mut Updates, holds: impl Fn(&Self) -> bool) {
        while !holds(self) {
            self.apply(updates.next().await.expect("the stream has ended").unwrap());
        }
    }

    async fn until_an_end(&mut self, updates: &mut Updates) -> End {
        self.end = None;
        self.until(updates, |screen| screen.end.is_some()).await;
        self.end.clone().unwrap()
    }

    fn shown(&self) -> Vec<String> {
        self.items.iter().map(brief).collect()
    }
}

/// Follows a message to its first end.
async fn follow(session: &Arc<dyn Session>, receipt: &buffaly_core::Receipt) -> (Screen, End) {
    let (mut screen, mut updates) = (Screen::default(), session.follow(receipt).await.unwrap());
    let end = screen.until_an_end(&mut updates).await;
    assert!(updates.next().await.is_none());
    (screen, end)
}

#[track_caller]
fn waiting(end: End) -> Vec<Call> {
    let End::Waiting { calls } = end else { panic!("it does not wait: {end:?}") };
    calls
}
