//! Who makes a request, and what they may touch.

use buffaly_core::{SessionId, Tenant};

use crate::error::{ApiError, Result};

/// What the host's function says about one request.
///
/// ```
/// use buffaly_http::{Access, Permission};
///
/// # fn main() -> Result<(), buffaly_http::ApiError> {
/// let customer = Access::user("acme", "u-19")?;
/// let owner = Access::user("acme", "u-20")?.allow(Permission::Approve);
/// let auditor = Access::user("acme", "u-21")?.within("team/support/").deny(Permission::Send);
/// let staff = Access::operator("acme", "dana")?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Access {
    pub(crate) tenant: Tenant,
    pub(crate) user: String,
    /// What every key that it reaches begins with.
    pub(crate) prefix: String,
    pub(crate) profile: Option<String>,
    permissions: Vec<Permission>,
}

/// Something that a caller may do, beyond reading the conversations within reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[non_exhaustive]
pub enum Permission {
    /// Create sessions, send, regenerate and edit messages, give the results of the page's own tools, and Stop.
    #[display("send messages")]
    Send,
    /// Approve calls, also with edited arguments or for always, deny them, see their previews, and revoke approvals.
    #[display("decide approvals")]
    Approve,
    /// Kill sessions, and resume them.
    #[display("kill or resume sessions")]
    Kill,
    /// Reach children and companions, read whole entries, statuses and errors, and complete any parked call.
    #[display("use the operator's routes")]
    Operate,
}

impl Access {
    /// An end user, who may [send](Permission::Send) to sessions of their own.
    ///
    /// Their chat `c1` is the session `user:NAME:c1`, so two users who choose the same id never meet, and no id names
    /// another user's session. They cannot approve calls until you [allow](Self::allow) that: the reason for an approval
    /// is often that the customer should not be the one to give it.
    pub fn user(tenant: impl AsRef<str>, user: impl Into<String>) -> Result<Self> {
        let access = Self::operator(tenant, user)?;
        let prefix = format!("user:{}:", access.user.replace('%', "%25").replace(':', "%3A").replace('/', "%2F"));
        Ok(Self { prefix, permissions: vec![Permission::Send], ..access })
    }

    /// A member of staff, who has every permission, and names each session of the tenant by its whole key.
    pub fn operator(tenant: impl AsRef<str>, user: impl Into<String>) -> Result<Self> {
        let (tenant, user) = (Tenant::new(tenant)?, user.into());
        // All whose name a faulty sign-in has lost would share their sessions.
        if user.trim().is_empty() {
            return Err(ApiError::unauthorized("the request names no user"));
        }
        let permissions = vec![Permission::Send, Permission::Approve, Permission::Kill, Permission::Operate];
        Ok(Self { tenant, user, prefix: String::new(), profile: None, permissions })
    }

    /// Reaches the sessions whose keys begin with this text instead, such as those that a team shares. Requests name
    /// them by the rest of the key. End it with a separator, since `team-1` is also the start of `team-12`.
    #[must_use]
    pub fn within(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Gives the sessions that this caller creates another profile than the router's.
    #[must_use]
    pub fn profile(self, profile: impl Into<String>) -> Self {
        Self { profile: Some(profile.into()), ..self }
    }

    /// Adds a permission.
    #[must_use]
    pub fn allow(mut self, permission: Permission) -> Self {
        self.permissions.push(permission);
        self
    }

    /// Takes a permission away.
    #[must_use]
    pub fn deny(mut self, permission: Permission) -> Self {
        self.permissions.retain(|held| *held != permission);
        self
    }

    /// The session that this caller means by a chat's id, for the host's own code to open.
    pub fn session(&self, chat: &str) -> Result<SessionId> {
        if chat.trim().is_empty() {
            return Err(ApiError::invalid("the session's name is empty"));
        }
        Ok(SessionId::new(&self.tenant, format!("{}{chat}", self.prefix))?)
    }

    pub(crate) fn may(&self, permission: Permission) -> bool {
        self.permissions.contains(&permission)
    }

    pub(crate) fn require(&self, permission: Permission) -> Result<()> {
        match self.may(permission) {
            true => Ok(()),
            false => Err(ApiError::forbidden(format!("you may not {permission}"))),
        }
    }
}
