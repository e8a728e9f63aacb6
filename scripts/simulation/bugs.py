"""Bugs to plant in a copy of buffaly-core. In each, `BUG` stands for whether it is the one that is switched on."""

from typing import NamedTuple


class Bug(NamedTuple):
    name: str
    file: str
    correct: str
    planted: str


BUGS = [
    Bug(
        "effect-before-commit",
        "runtime/worker/runner.rs",
        "let actions = self.machine.decide();",
        """let mut actions = self.machine.decide();
        for action in actions.extract_if(.., |action| BUG && matches!(action, crate::machine::Action::Run(_))) {
            self.tasks.start(action, &self.machine).await?;
        }""",
    ),
    Bug(
        "unsafe-call-run-again",
        "machine/turn/calls.rs",
        "Stage::Started if !(",
        "Stage::Started if !BUG && !(",
    ),
    Bug(
        "unknown-call-repeated-unasked",
        "machine/turn/approval.rs",
        "_ if self.state.uncertain_twin(",
        "_ if !BUG && self.state.uncertain_twin(",
    ),
    Bug(
        "commit-retried-under-a-new-id",
        "runtime/worker/runner.rs",
        "guard.retry(|| guard.shared.store.commit(commit.clone()))",
        """guard.retry(|| {
            let id = if BUG { crate::store::CommitId::random() } else { commit.id };
            guard.shared.store.commit(Commit { id, ..commit.clone() })
        })""",
    ),
    Bug(
        "mail-key-differs-each-time",
        "runtime/worker/outbox.rs",
        "let key = match request {",
        "let key = match request { _ if BUG => crate::InputId::random().to_string(),",
    ),
    Bug(
        "outbox-cleared-early",
        "machine/team/outbox.rs",
        "self.team.outbox.retain(|mail| mail.from > *through);",
        "self.team.outbox.retain(|mail| !BUG && mail.from > *through);",
    ),
    Bug(
        "inbox-run-wakes-no-worker",
        "runtime/worker/runner.rs",
        "if self.machine.has_business() {",
        "if !BUG && self.machine.has_business() {",
    ),
    Bug(
        "lease-kept-while-waiting",
        "runtime/worker/runner.rs",
        "SessionState::Idle => !is_crowded",
        "SessionState::Waiting if BUG => true, SessionState::Idle => !is_crowded",
    ),
    Bug(
        "prefix-rewritten-by-a-note",
        "machine/state.rs",
        "self.contents.apply(entry);",
        """self.contents.apply(entry);
        if let Some(epoch) = self.context.epoch.as_mut().filter(|_| BUG && entry.kind() == "scratch.written") {
            epoch.brief = self.contents.brief(epoch.start.scratch_tokens as usize);
        }""",
    ),
    Bug(
        "checkpoint-lacks-the-schedules",
        "runtime/load.rs",
        "let taken = state.head;",
        "let taken = state.head; if BUG { state.schedules.clear(); }",
    ),
    Bug(
        "event-given-twice",
        "runtime/event/reader.rs",
        "if entry.seq < cursor.next {",
        "if !BUG && entry.seq < cursor.next {",
    ),
    Bug(
        "policy-not-inherited",
        "runtime/roster/team.rs",
        "for policy in &above.policies {",
        "for policy in above.policies.iter().filter(|_| !BUG) {",
    ),
]
