//! Reads libpq's two forms of connection string, and its environment variables.
//!
//! The driver's own parser knows neither `sslrootcert` nor the verifying modes. No error here quotes the
//! string: a password with a stray delimiter can end up in any part of it.

use std::{collections::BTreeMap, env};

use buffaly_core::{Error, ErrorKind, Result};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;

use crate::hosts::{Host, Hosts};

const DEFAULT_PORT: u16 = 5432;

/// Each setting, and the variable that gives its default.
const KNOWN: &[(&str, Option<&str>)] = &[
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("port", Some("PGPORT")),
    ("dbname", Some("PGDATABASE")),
    ("user", Some("PGUSER")),
    ("password", Some("PGPASSWORD")),
    ("schema", None),
    ("listen_host", None),
    ("listen_port", None),
    ("options", Some("PGOPTIONS")),
    ("application_name", Some("PGAPPNAME")),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("sslmode", Some("PGSSLMODE")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcrl", Some("PGSSLCRL")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS")),
    ("keepalives", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("keepalives_count", None),
];

pub(crate) struct Settings(BTreeMap<&'static str, String>);

/// Where the settings lead.
pub(crate) struct Destination {
    /// Everything but the host.
    pub(crate) config: Config,
    pub(crate) hosts: Hosts,
    pub(crate) listen_hosts: Option<Hosts>,
    /// For messages.
    pub(crate) place: String,
}

pub(crate) fn invalid(problem: impl AsRef<str>) -> Error {
    Error::new(ErrorKind::Invalid, format!("cannot use the PostgreSQL connection string: {}", problem.as_ref()))
}

impl Settings {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let (mut settings, text) = (Self(BTreeMap::new()), text.trim());
        match text.strip_prefix("postgres://").or_else(|| text.strip_prefix("postgresql://")) {
            Some(url) => settings.read_url(url)?,
            None if text.is_empty() => return Err(invalid("it is empty; give one such as postgres://user@host/name")),
            None => settings.read_pairs(text)?,
        }
        for (key, variable) in KNOWN {
            if let Some(value) = variable.and_then(|name| env::var(name).ok()).filter(|value| !value.is_empty()) {
                settings.0.entry(key).or_insert(value);
            }
        }
        Ok(settings)
    }

    pub(crate) fn take(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    /// Whether every server is reached through a socket or loopback, by its name and by its address.
    pub(crate) fn is_local(&self) -> bool {
        let is_local = |host: &str| {
            host.is_empty()
                || host.starts_with('/')
                || host.eq_ignore_ascii_case("localhost")
                || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
        };
        ["host", "hostaddr", "listen_host"]
            .iter()
            .filter_map(|key| self.0.get(key))
            .flat_map(|hosts| hosts.split(','))
            .all(is_local)
    }

    /// Gives the driver the settings that nobody has taken, and says where they lead.
    pub(crate) fn finish(mut self) -> Result<Destination> {
        let (addresses, ports) = (self.take("hostaddr"), self.take("port").unwrap_or_else(|| DEFAULT_PORT.to_string()));
        let names = self.take("host").or(addresses.clone()).unwrap_or_else(|| "localhost".into());
        let hosts = list_hosts(&names, addresses.as_deref(), &ports)?;
        let listen_hosts = match (self.take("listen_host"), self.take("listen_port")) {
            (None, None) => None,
            (None, Some(ports)) => Some(list_hosts(&names, addresses.as_deref(), &ports)?),
            (Some(names), other_ports) => Some(list_hosts(&names, None, other_ports.as_ref().unwrap_or(&ports))?),
        };
        if let Some(count) = self.take("keepalives_count") {
            self.0.insert("keepalives_retries", count);
        }
        self.0.entry("keepalives_idle").or_insert_with(|| "30".into());
        let quoted =
            |(key, value): (&&str, &String)| format!("{key}='{}' ", value.replace('\\', "\\\\").replace('\'', "\\'"));
        let pairs: String = self.0.iter().map(quoted).collect();
        let config: Config = pairs.parse().map_err(|cause| invalid(crate::error::describe_error(&cause)))?;
        let place = format!("{names}:{ports}/{}", config.get_dbname().or(config.get_user()).unwrap_or_default());
        let ordered = |hosts| Hosts::new(hosts, config.get_load_balance_hosts());
        Ok(Destination { hosts: ordered(hosts), listen_hosts: listen_hosts.map(ordered), config, place })
    }

    fn set(&mut self, key: &str, value: String) -> Result<()> {
        let Some((key, _)) = KNOWN.iter().find(|(known, _)| *known == key) else {
            let known: Vec<_> = KNOWN.iter().map(|(key, _)| *key).collect();
            return Err(invalid(format!("it has a setting that is none of {}", known.join(", "))));
        };
        if value.contains('\0') {
            return Err(invalid(format!("its {key} contains a NUL")));
        }
        // After a wrong separator, the password is part of a value that errors show or that is looked up as a host.
        if !["password", "options"].contains(key) && value.to_lowercase().contains("password=") {
            return Err(invalid(format!(
                "its password is inside its {key}; put a space before it, or in a URL ? or &"
            )));
        }
        if value.is_empty() && ["sslmode", "schema"].contains(key) {
            return Err(invalid(format!("its {key} is empty")));
        }
        if !value.is_empty() {
            self.0.insert(key, value);
        }
        Ok(())
    }

    fn read_url(&mut self, url: &str) -> Result<()> {
        let malformed = || invalid("it is not a valid URL; percent-encode any @ / ? & or % in its password");
        let decode = |text| percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| malformed());
        let (url, query) = url.split_once('?').unwrap_or((url, ""));
        let (authority, name) = url.split_once('/').unwrap_or((url, ""));
        let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        if name.contains('@') {
            return Err(malformed());
        }
        let (mut hosts, mut ports) = (Vec::new(), Vec::new());
        for server in servers.split(',') {
            let split = server.rsplit_once(':').filter(|_| !server.ends_with(']'));
            let (host, port) = split.unwrap_or((server, ""));
            if !port.bytes().all(|byte| byte.is_ascii_digit()) {
                return Err(malformed());
            }
            hosts.push(decode(host.trim_start_matches('[').trim_end_matches(']'))?);
            ports.push(port);
        }
        self.set("host", hosts.join(","))?;
        self.set("port", ports.join(","))?;
        for (key, value) in [("user", user), ("password", password), ("dbname", name)] {
            self.set(key, decode(value)?)?;
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').ok_or_else(malformed)?;
            self.set(&decode(key)?, decode(value)?)?;
        }
        Ok(())
    }

    fn read_pairs(&mut self, mut rest: &str) -> Result<()> {
        let malformed = || invalid("write postgres://user:password@host/name, or pairs such as host=db password='a b'");
        while !rest.is_empty() {
            let (key, after) = rest.split_once('=').ok_or_else(malformed)?;
            let (after, mut value) = (after.trim_start(), String::new());
            let quoted = after.strip_prefix('\'');
            let mut characters = quoted.unwrap_or(after).chars();
            loop {
                match (characters.next(), quoted) {
                    (None, Some(_)) => return Err(malformed()),
                    (None, None) | (Some('\''), Some(_)) => break,
                    (Some(character), None) if character.is_ascii_whitespace() => break,
                    (Some('\\'), _) => value.extend(characters.next()),
                    (Some(character), _) => value.push(character),
                }
            }
            self.set(key.trim_end(), value)?;
            rest = characters.as_str().trim_start();
        }
        Ok(())
    }
}

/// Joins three lists with commas. One port serves all hosts, and an empty item stands for the default.
fn list_hosts(names: &str, addresses: Option<&str>, ports: &str) -> Result<Vec<Host>> {
    let [names, ports] = [names, ports].map(|list| Vec::from_iter(list.split(',')));
    let addresses = addresses.map_or_else(|| vec![""; names.len()], |list| list.split(',').collect());
    if ![1, names.len()].contains(&ports.len()) || addresses.len() != names.len() {
        return Err(invalid("its numbers of hosts, addresses and ports do not match"));
    }
    let host = |((name, address), port): ((&str, &str), &&str)| {
        let address = Some(address).filter(|address| !address.is_empty()).map(str::parse).transpose();
        let port = if port.is_empty() { Ok(DEFAULT_PORT) } else { port.parse() };
        Ok(Host {
            name: if name.is_empty() { "localhost" } else { name }.into(),
            address: address.map_err(|_| invalid("its hostaddr is not an IP address"))?,
            port: port.map_err(|_| invalid("a port in it is not a number up to 65535"))?,
        })
    };
    names.into_iter().zip(addresses).zip(ports.iter().cycle()).map(host).collect()
}
