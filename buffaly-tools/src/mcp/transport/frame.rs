//! Gathers one message's bytes, in bounded memory.

pub(super) const MOST_BYTES: usize = 16 << 20;
/// Of each end of a message that is too long, enough to find whose answer it is.
const END_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct Frame {
    /// If it is cut, only its two ends.
    pub(super) bytes: Vec<u8>,
    pub(super) is_cut: bool,
}

impl Frame {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.is_cut |= self.bytes.len() > MOST_BYTES;
        if self.is_cut && self.bytes.len() > 2 * END_BYTES {
            self.bytes.drain(END_BYTES..self.bytes.len() - END_BYTES);
        }
    }
}
