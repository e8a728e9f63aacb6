//! One connection: signing in, and requests with a deadline.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use buffaly_core::Result;
use rustls::ClientConfig;
use tiberius::{AuthMethod, Client, Config, EncryptionLevel, Row, SqlBrowser, error::Error::Routing};
use tokio::net::{TcpStream, lookup_host};
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};

use crate::{
    batch::{self, Statement, statement},
    error::{Fault, Outcome},
    race::first_to_answer,
    schema::{Schema, stop_if_newer},
    settings::{Encrypt, Settings},
    syntax::invalid,
    tls::{self, Socket},
};

const DEFAULT_PORT: u16 = 1433;

type Driver = Client<Compat<Box<dyn Socket>>>;

/// Opens connections.
pub(crate) struct Connector {
    pub(crate) settings: Settings,
    schema: Schema,
    tls: Arc<ClientConfig>,
}

impl Connector {
    pub(crate) fn new(settings: Settings) -> Result<Self> {
        Ok(Self { schema: Schema::new(&settings.schema)?, tls: tls::config(&settings)?, settings })
    }

    pub(crate) async fn open(&self) -> Outcome<Connection> {
        let Settings { host, port, connect_timeout, command_timeout, .. } = &self.settings;
        let client = within(*connect_timeout, async {
            match self.sign_in(host, *port).await {
                // Azure's gateway names the node that holds the database.
                Err(Fault::Driver(Routing { host, port })) => self.sign_in(&host, Some(port)).await,
                other => other,
            }
        });
        let client = Box::pin(client).await?;
        let mut connection = Connection { client, schema: self.schema.clone(), limit: *command_timeout };
        connection.script(statement!("settings")).await?;
        Ok(connection)
    }

    async fn sign_in(&self, server: &str, port: Option<u16>) -> Outcome<Driver> {
        let (settings, mut config) = (&self.settings, Config::new());
        config.host(server);
        config.authentication(self.authentication().await?);
        config.application_name(&settings.application);
        config.encryption(EncryptionLevel::NotSupported);
        config.handshake_timeout(None);
        config.command_timeout(None);
        if let Some(database) = &settings.database {
            config.database(database);
        }
        // A redirection may name an instance too.
        let host = server.split('\\').next().unwrap_or(server);
        let addresses = lookup_host((host, port.unwrap_or(DEFAULT_PORT))).await?.collect();
        let instance = settings.instance.as_deref().filter(|_| port.is_none());
        let (socket, port) = self.reach(host, addresses, instance).await?;
        config.port(port);
        Ok(Client::connect(config, socket.compat()).await?)
    }

    /// A socket that is ready for the login, and its port. So only one address is ever sent the password.
    async fn reach(
        &self,
        host: &str,
        addresses: Vec<SocketAddr>,
        instance: Option<&str>,
    ) -> Outcome<(Box<dyn Socket>, u16)> {
        let attempts: Vec<_> = addresses.into_iter().map(|address| self.greet(host, address, instance)).collect();
        first_to_answer(attempts.into_iter()).await
    }

    async fn greet(&self, host: &str, address: SocketAddr, instance: Option<&str>) -> Outcome<(Box<dyn Socket>, u16)> {
        let (settings, tcp) = (&self.settings, dial(address, instance).await?);
        let address = tcp.peer_addr()?;
        let socket = match tls::secure(tcp, host, settings, &self.tls).await {
            Err(Fault::Unencrypted) if settings.encrypt == Encrypt::Optional && settings.issuers.is_none() => {
                Box::new(dial(address, None).await?)
            }
            Err(Fault::Tls(rustls::Error::InvalidCertificate(refusal))) => {
                return Err(Fault::Untrusted { advice: tls::advice(&refusal, settings), refusal });
            }
            other => other?,
        };
        Ok((socket, address.port()))
    }

    async fn authentication(&self) -> Outcome<AuthMethod> {
        let Settings { user, password, integrated, tokens, .. } = &self.settings;
        match tokens {
            Some(fetch) => Ok(AuthMethod::aad_token(fetch.0().await.map_err(Fault::Refused)?.expose())),
            #[cfg(any(windows, all(unix, feature = "kerberos")))]
            None if *integrated => Ok(AuthMethod::Integrated),
            #[cfg(not(any(windows, all(unix, feature = "kerberos"))))]
            None if *integrated => {
                Err(Fault::Refused(invalid("`Integrated Security` needs the `kerberos` feature of buffaly-sqlserver")))
            }
            None if user.is_empty() => Err(Fault::Refused(invalid("it names no user; add `User ID` and `Password`"))),
            None => Ok(AuthMethod::sql_server(user, password.expose())),
        }
    }
}

/// For an instance, the browser service at that address gives the port.
async fn dial(address: SocketAddr, instance: Option<&str>) -> Outcome<TcpStream> {
    let tcp = match instance {
        Some(name) => {
            TcpStream::connect_named(&Config::builder().host(address.ip()).instance_name(name).build()).await?
        }
        None => TcpStream::connect(address).await?,
    };
    tcp.set_nodelay(true)?;
    Ok(tcp)
}

/// After an error or a dropped call it may be mid-packet or in a transaction, and must not be used again.
pub(crate) struct Connection {
    client: Driver,
    schema: Schema,
    limit: Duration,
}

impl Connection {
    /// Runs a statement without parameters. Unlike those of a request, its settings and transaction outlast it.
    pub(crate) async fn script(&mut self, statement: Statement<'_>) -> Outcome<Vec<Row>> {
        let sql = self.schema.apply(statement.text);
        let results = within(self.limit, async { Ok(self.client.simple_query(sql).await?.into_results().await?) });
        Ok(results.await?.into_iter().flatten().collect())
    }

    /// Runs statements in one round trip, and gives the rows of all.
    pub(crate) async fn request(&mut self, statements: Vec<Statement<'_>>) -> Outcome<Vec<Row>> {
        let timed = statements.iter().any(|statement| statement.text.contains("@now"));
        let statements: Vec<_> = timed.then(|| statement!("clock")).into_iter().chain(statements).collect();
        let (sql, parameters) = batch::join(&self.schema, &statements);
        let results = async { Ok(self.client.query(sql, &parameters).await?.into_results().await?) };
        Ok(within(self.limit, results).await?.into_iter().flatten().collect())
    }

    /// Runs any number of statements that share no variable.
    pub(crate) async fn each(&mut self, statements: Vec<Statement<'_>>) -> Outcome<Vec<Row>> {
        let mut rows = Vec::new();
        for group in batch::split(statements).into_iter().filter(|group| !group.is_empty()) {
            rows.extend(self.request(group).await?);
        }
        Ok(rows)
    }

    /// Runs statements atomically. If they fit in one request, no lock ever waits on this process.
    pub(crate) async fn transaction(&mut self, mut statements: Vec<Statement<'_>>) -> Outcome<Vec<Row>> {
        if batch::fits(&statements) {
            statements.insert(0, statement!("begin"));
            statements.extend([stop_if_newer(), statement!("commit")]);
            return self.request(statements).await;
        }
        self.script(statement!("begin")).await?;
        let rows = self.each(statements).await?;
        self.commit().await?;
        Ok(rows)
    }

    /// Ends a write that took several requests.
    pub(crate) async fn commit(&mut self) -> Outcome<()> {
        self.request(vec![stop_if_newer()]).await?;
        self.script(statement!("commit")).await.map(drop)
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    tokio::time::timeout(limit, work).await.unwrap_or(Err(Fault::Silent(limit)))
}

#[cfg(test)]
mod tests;
