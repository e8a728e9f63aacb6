//! The table `oauth` of an entry.

use serde_json::Value;

use super::{Source, expand::Expander};
use crate::mcp::OAuthClient;

/// Applications spell these keys in every case, and with or without a separator.
pub(super) fn client(table: &Value, source: &Source, variables: &mut Expander) -> Result<OAuthClient, String> {
    let mut client = OAuthClient::new();
    for (key, value) in table.as_object().into_iter().flatten() {
        client = match (key.to_ascii_lowercase().replace(['-', '_'], "").as_str(), value) {
            (_, Value::Null) | ("privatenetwork", Value::Bool(false)) => client,
            ("clientid", Value::String(id)) => client.id(variables.expand(id)?),
            ("clientsecret", Value::String(secret)) => client.secret(variables.expand(secret)?),
            ("scopes", Value::String(scopes)) => client.scopes(scopes.split_whitespace()),
            ("scopes", Value::Array(scopes)) if scopes.iter().all(Value::is_string) => {
                client.scopes(scopes.iter().filter_map(Value::as_str))
            }
            ("privatenetwork", Value::Bool(true)) => client.in_private_network(),
            ("clientid" | "clientsecret" | "scopes", _) => return Err(format!("needs strings in `oauth.{key}`")),
            ("privatenetwork", _) => return Err(format!("needs `oauth.{key}` to be true or false, without quotes")),
            _ if matches!(source, Source::Host) => {
                let keys = "client-id, client-secret, scopes, private-network";
                return Err(format!("has the unknown key {key:?} in `oauth`; the keys are {keys}"));
            }
            _ => client,
        };
    }
    Ok(client)
}
