//! The settings that every provider of a server has.

use super::Server;

/// Gives a type with a `server` field its builder methods. Any other fields that are named outlast a change of address.
macro_rules! settings {
    ($provider:ty $(, $kept:ident)*) => {
        impl $provider {
            /// Replaces the address, in the form that its constructors describe. Every other setting stays, so the key goes there too.
            #[must_use]
            pub fn base_url(self, base_url: impl AsRef<str>) -> Self {
                let mut moved = Self::new(base_url);
                moved.server = moved.server.set_like(self.server);
                $(moved.$kept = self.$kept;)*
                moved
            }

            /// Sets the key for requests that carry no [credential](buffaly_core::model::ModelRequest::credential).
            #[must_use]
            pub fn api_key(mut self, key: impl Into<buffaly_core::Secret>) -> Self {
                self.server.key = Some(key.into());
                self
            }

            /// Renames the provider, so that a runtime can have several.
            #[must_use]
            pub fn name(mut self, name: impl Into<String>) -> Self {
                let name = name.into();
                self.server.key_variable.take_if(|_| name != self.server.name);
                self.server.name = name;
                self
            }

            /// Sets a header of every request. It replaces any other of that name but the key's, and
            /// its value is never shown.
            #[must_use]
            pub fn header(mut self, name: impl Into<String>, value: impl Into<buffaly_core::Secret>) -> Self {
                self.server.headers.push((name.into(), value.into()));
                self
            }

            /// Sets how long the server may go without adding to its reply. The default is ten minutes.
            #[must_use]
            pub fn idle_timeout(mut self, timeout: std::time::Duration) -> Self {
                self.server.idle_timeout = timeout;
                self
            }

            /// Sets how requests are sent: by an [`Http`](crate::transport::Http) with a proxy or
            /// extra root certificates, or by the host's own client.
            #[must_use]
            pub fn transport(mut self, transport: impl crate::transport::Transport) -> Self {
                self.server.transport = std::sync::Arc::new(transport);
                self
            }

            /// Replaces the settings that the options have.
            #[must_use]
            pub fn with_options(mut self, options: crate::ProviderOptions) -> Self {
                if let Some(name) = options.name.filter(|name| *name != self.server.name) {
                    (self.server.key, self.server.token, self.server.identity) = (None, None, None);
                    self = self.name(name);
                }
                if let Some(address) = options.base_url {
                    self = self.base_url(address.expose());
                }
                if let Some(http) = options.transport {
                    self = self.transport(http);
                }
                self.server.key = options.api_key.or(self.server.key);
                self.server.headers.extend(options.headers);
                self
            }
        }
    };
}
pub(crate) use settings;

impl Server {
    /// This server's address with another's settings.
    pub(crate) fn set_like(self, other: Self) -> Self {
        let Self { name, key, token, identity, key_variable, headers, idle_timeout, transport, .. } = other;
        Self { name, key, token, identity, key_variable, headers, idle_timeout, transport, ..self }
    }
}
