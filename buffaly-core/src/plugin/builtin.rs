//! The groups of built-in tools that a profile can leave out.

/// A group of built-in tools, with its instructions. A profile has them all, unless it
/// [leaves some out](crate::Profile::without). A profile's own tool replaces a built-in of the same name.
///
/// Requests list few of these tools. The others are [discoverable](crate::Profile::discoverable).
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Builtin {
    /// `read_result`, which pages through a large result. A profile with no other tool lacks it.
    Results,
    /// `write_plan` and `read_state`.
    Plan,
    /// `write_scratch` and `read_state`.
    Scratch,
    /// `write_task` and `read_state`.
    Tasks,
    /// `write_drawer` and `read_state`.
    Files,
    /// `save_artifact` and `read_state`.
    Artifacts,
    /// `recover`, `read_status` and `compact_context`.
    Recovery,
    /// `delegate`, which hands bounded work to a child.
    Delegation,
    /// `sleep`.
    Sleep,
    /// No tools: instructions on how to carry out long work and report on it.
    Practice,
}

impl Builtin {
    /// Every group.
    pub const ALL: &[Self] = &[
        Self::Results,
        Self::Plan,
        Self::Scratch,
        Self::Tasks,
        Self::Files,
        Self::Artifacts,
        Self::Recovery,
        Self::Delegation,
        Self::Sleep,
        Self::Practice,
    ];
}
