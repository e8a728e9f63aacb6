//! What a connection string and the builder say.

use std::{path::PathBuf, pin::Pin, sync::Arc, time::Duration};

use buffaly_core::{Result, Secret};

use crate::{
    schema,
    syntax::{self, invalid},
};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
    pub(crate) instance: Option<String>,
    pub(crate) database: Option<String>,
    pub(crate) application: String,
    pub(crate) user: String,
    pub(crate) password: Secret,
    pub(crate) integrated: bool,
    pub(crate) tokens: Option<Tokens>,
    pub(crate) encrypt: Encrypt,
    pub(crate) trust_any: bool,
    pub(crate) issuers: Option<PathBuf>,
    pub(crate) certificate_name: Option<String>,
    pub(crate) schema: String,
    pub(crate) pool_size: usize,
    pub(crate) connect_timeout: Duration,
    pub(crate) command_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encrypt {
    /// If the server can, whatever its certificate.
    Optional,
    Mandatory,
    /// From the first byte, as TDS 8 does.
    Strict,
}

type TokenFuture = Pin<Box<dyn Future<Output = Result<Secret>> + Send>>;

/// The host's source of access tokens.
#[derive(Clone, derive_more::Debug)]
#[debug("Tokens(..)")]
pub(crate) struct Tokens(pub(crate) Arc<dyn Fn() -> TokenFuture + Send + Sync>);

/// Common in strings copied from .NET applications, and of no consequence here.
const IGNORED: [&str; 8] = [
    "connectretrycount",
    "connectretryinterval",
    "minpoolsize",
    "multipleactiveresultsets",
    "multisubnetfailover",
    "persistsecurityinfo",
    "pooling",
    "workstationid",
];

impl Settings {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut settings = Self {
            host: String::new(),
            port: None,
            instance: None,
            database: None,
            application: "Buffaly".into(),
            user: String::new(),
            password: "".into(),
            integrated: false,
            tokens: None,
            encrypt: Encrypt::Mandatory,
            trust_any: false,
            issuers: None,
            certificate_name: None,
            schema: schema::DEFAULT.into(),
            pool_size: 10,
            connect_timeout: Duration::from_secs(15),
            command_timeout: Duration::from_secs(30),
        };
        for (key, value) in syntax::pairs(text)? {
            settings.set(&key, value)?;
        }
        if settings.host.is_empty() {
            return Err(invalid("it names no server; add `Server=host`"));
        }
        if settings.trust_any && (settings.issuers.is_some() || settings.encrypt == Encrypt::Strict) {
            return Err(invalid("`TrustServerCertificate` would turn off a check that it also asks for; remove one"));
        }
        Ok(settings)
    }

    fn set(&mut self, key: &str, value: String) -> Result<()> {
        if !matches!(key, "password" | "pwd") && holds_password(&value) {
            return Err(invalid("its password is inside another value; put `;` before it, or in a URL `?` or `&`"));
        }
        match key {
            "server" | "datasource" | "address" | "addr" => self.set_server(&value)?,
            "instance" => self.instance = Some(value),
            "database" | "initialcatalog" => self.database = Some(value),
            "applicationname" | "app" => self.application = value,
            "userid" | "user" | "uid" => self.user = value,
            "password" | "pwd" => self.password = value.into(),
            "integratedsecurity" | "trustedconnection" => {
                self.integrated = value.eq_ignore_ascii_case("sspi") || flag("Integrated Security", &value)?;
            }
            "encrypt" => {
                self.encrypt = match &*value.to_lowercase() {
                    "true" | "yes" | "mandatory" => Encrypt::Mandatory,
                    "false" | "no" | "optional" => Encrypt::Optional,
                    "strict" => Encrypt::Strict,
                    _ => return Err(invalid("`Encrypt` must be true, false or strict")),
                }
            }
            "trustservercertificate" => self.trust_any = flag("TrustServerCertificate", &value)?,
            "trustservercertificateca" => self.issuers = Some(value.into()),
            "hostnameincertificate" => self.certificate_name = Some(value),
            "schema" => self.schema = value,
            "maxpoolsize" => self.pool_size = positive("Max Pool Size", &value)?.into(),
            "connecttimeout" | "connectiontimeout" | "timeout" => {
                self.connect_timeout = Duration::from_secs(positive("Connect Timeout", &value)?.into());
            }
            "commandtimeout" => self.command_timeout = Duration::from_secs(positive("Command Timeout", &value)?.into()),
            "applicationintent" if value.eq_ignore_ascii_case("readwrite") => {}
            _ if IGNORED.contains(&key) => {}
            _ => {
                return Err(invalid(
                    "it has an unknown keyword, or a value with `;` that needs quotes; the keywords are Server, \
                     Instance, Database, User ID, Password, Integrated Security, Encrypt, TrustServerCertificate, \
                     TrustServerCertificateCA, HostNameInCertificate, Schema, Max Pool Size, Connect Timeout, \
                     Command Timeout and Application Name",
                ));
            }
        }
        Ok(())
    }

    /// `tcp:host\instance,port`, of which only the host is needed.
    fn set_server(&mut self, value: &str) -> Result<()> {
        let value = value.strip_prefix("tcp:").unwrap_or(value);
        let (name, port) = value.split_once(',').map_or((value, None), |(name, port)| (name, Some(port)));
        let (host, instance) = name.split_once('\\').map_or((name, None), |(host, instance)| (host, Some(instance)));
        self.port = port.map(|port| positive("port", port)).transpose()?;
        self.instance = instance.map(String::from);
        self.host = match host.trim().trim_matches(['[', ']']) {
            "." | "(local)" => "localhost".into(),
            host if host.chars().all(|letter| letter.is_alphanumeric() || ".-_:%".contains(letter)) => host.into(),
            _ => return Err(invalid("`Server` must be `host`, `host,port` or `host\\instance`")),
        };
        Ok(())
    }

    /// For messages.
    pub(crate) fn place(&self) -> String {
        let instance = self.instance.as_ref().map(|name| format!("\\{name}")).unwrap_or_default();
        let port = self.port.map(|port| format!(",{port}")).unwrap_or_default();
        let database = self.database.as_ref().map(|name| format!("database {name}, ")).unwrap_or_default();
        format!("{}{instance}{port} ({database}schema {})", self.host, self.schema)
    }
}

/// After a wrong or missing separator, the password is part of a value that errors show.
fn holds_password(value: &str) -> bool {
    let value = value.to_lowercase().replace(' ', "");
    value.contains("password=") || value.contains("pwd=")
}

fn flag(keyword: &str, value: &str) -> Result<bool> {
    match &*value.to_lowercase() {
        "true" | "yes" => Ok(true),
        "false" | "no" => Ok(false),
        _ => Err(invalid(&format!("`{keyword}` must be true or false"))),
    }
}

fn positive(keyword: &str, value: &str) -> Result<u16> {
    let number = value.trim().parse().ok().filter(|number| *number > 0);
    number.ok_or_else(|| invalid(&format!("`{keyword}` must be a number from 1 to 65535")))
}
