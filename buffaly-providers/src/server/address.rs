//! A server's address, which may hold a password or a key and so is never shown whole.

use url::Url;

/// An `http` or `https` URL that routes are appended to.
#[derive(Clone, derive_more::Display, derive_more::Debug)]
#[display("{}{}", self.0.origin().ascii_serialization(), self.0.path())]
#[debug("{}", self)]
pub(crate) struct Address(Url);

impl Address {
    /// Parses an address, or says what is wrong with it.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let problem = match Url::parse(text.trim()) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(Self(url)),
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => "it must start with http:// or https://".into(),
            Err(error) => error.to_string(),
        };
        if text.contains(['@', '?']) {
            Err(format!("its address is not usable: {problem}"))
        } else {
            Err(format!("its address {text:?} is not usable: {problem}"))
        }
    }

    /// The address of a route such as `api/chat`. The query is kept: some gateways need one.
    pub(super) fn route(&self, route: &str, query: &[(&str, &str)]) -> Self {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{route}", self.0.path().trim_end_matches('/')));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Self(url)
    }

    /// Where a `Location` header points.
    pub(super) fn redirected(&self, location: &str) -> Option<Self> {
        self.0.join(location).ok().map(Self)
    }

    pub(crate) fn url(&self) -> &Url {
        &self.0
    }

    /// The parts that may be secret, in case a server repeats them.
    pub(super) fn private_parts(&self) -> impl Iterator<Item = String> {
        let user = [self.0.username(), self.0.password().unwrap_or_default(), self.0.query().unwrap_or_default()];
        user.into_iter().map(str::to_owned).chain(self.0.query_pairs().map(|(_, value)| value.into_owned()))
    }
}

/// A model's name as one segment of a route, which it cannot leave.
pub(crate) fn segment(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect()
}
