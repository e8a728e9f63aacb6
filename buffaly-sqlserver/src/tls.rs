//! Encryption beneath the driver, whose own TLS would bring aws-lc or OpenSSL into every build.
//!
//! TDS 7 agrees on encryption in a PRELOGIN exchange, and carries the TLS handshake in PRELOGIN packets. Both are
//! done here. The driver's own PRELOGIN is then dropped and answered with the server's earlier reply, so that it
//! signs in over what it takes for a plain socket.

mod advice;
mod trust;

use std::{
    io::{self, Cursor},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

pub(crate) use advice::advice;
use rustls::{ClientConfig, ClientConnection, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;
pub(crate) use trust::config;

use crate::{
    error::{Fault, Outcome},
    settings::{Encrypt, Settings},
    syntax::invalid,
};

pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}

const HEADER: usize = 8;
const PACKET: usize = 4096;
const REPLY: u8 = 0x04;
const PRELOGIN: u8 = 0x12;
const LAST_PACKET: u8 = 1;

const OPTION_VERSION: u8 = 0;
const OPTION_ENCRYPTION: u8 = 1;
const OPTION_INSTANCE: u8 = 2;
const OPTION_THREAD: u8 = 3;
const OPTION_MARS: u8 = 4;
const OPTION_TOKEN: u8 = 6;
const OPTIONS_END: u8 = 0xff;

const ENCRYPT_ON: u8 = 1;
const ENCRYPT_NOT_SUPPORTED: u8 = 2;
const ENCRYPT_REQUIRED: u8 = 3;

/// An encrypted socket for the driver. Fails with [`Fault::Unencrypted`] if the server cannot encrypt.
pub(crate) async fn secure(
    mut tcp: TcpStream,
    host: &str,
    settings: &Settings,
    config: &Arc<ClientConfig>,
) -> Outcome<Box<dyn Socket>> {
    let name = ServerName::try_from(settings.certificate_name.as_deref().unwrap_or(host).to_owned()).map_err(|_| {
        Fault::Refused(invalid("no certificate can have this server's name; set `HostNameInCertificate`"))
    })?;
    let connector = TlsConnector::from(config.clone());
    let (stream, mut reply, choice);
    if settings.encrypt == Encrypt::Strict {
        let mut tls = connector.connect(name, tcp).await?;
        (reply, choice) = prelogin(&mut tls, settings).await?;
        stream = tls;
    } else {
        (reply, choice) = prelogin(&mut tcp, settings).await?;
        if !matches!(reply[choice], ENCRYPT_ON | ENCRYPT_REQUIRED) {
            return Err(Fault::Unencrypted);
        }
        let session = handshake(&mut tcp, ClientConnection::new(config.clone(), name.clone())?).await?;
        stream = connector.connect_with(name, tcp, |fresh| *fresh = session).await?;
    }
    reply[choice] = ENCRYPT_NOT_SUPPORTED;
    let (reader, writer) = tokio::io::split(stream);
    let reader = Cursor::new(packets(REPLY, &reply)).chain(reader);
    Ok(Box::new(tokio::io::join(reader, WithoutFirstPacket { writer, left: None })))
}

/// The server's reply, and where in it the choice of encryption lies.
async fn prelogin(socket: &mut impl Socket, settings: &Settings) -> io::Result<(Vec<u8>, usize)> {
    let mut options: Vec<(u8, &[u8])> = vec![
        (OPTION_VERSION, &[0, 1, 0, 0, 0, 0]),
        (OPTION_ENCRYPTION, &[ENCRYPT_ON]),
        (OPTION_INSTANCE, &[0]),
        (OPTION_THREAD, &[0; 4]),
        (OPTION_MARS, &[0]),
    ];
    if settings.tokens.is_some() {
        options.push((OPTION_TOKEN, &[1]));
    }
    let (mut table, mut data) = (Vec::new(), Vec::new());
    for (option, value) in &options {
        table.push(*option);
        table.extend(((options.len() * 5 + 1 + data.len()) as u16).to_be_bytes());
        table.extend((value.len() as u16).to_be_bytes());
        data.extend_from_slice(value);
    }
    socket.write_all(&packets(PRELOGIN, &[table, vec![OPTIONS_END], data].concat())).await?;
    socket.flush().await?;

    let reply = receive(socket).await?;
    let mut table = reply.chunks_exact(5).take_while(|row| row[0] != OPTIONS_END);
    let choice = table.find(|row| row[0] == OPTION_ENCRYPTION).map(|row| u16::from_be_bytes([row[1], row[2]]).into());
    let choice = choice.filter(|choice| *choice < reply.len()).ok_or_else(not_tds)?;
    Ok((reply, choice))
}

async fn handshake(tcp: &mut TcpStream, mut session: ClientConnection) -> Outcome<ClientConnection> {
    loop {
        let mut flight = Vec::new();
        while session.wants_write() {
            session.write_tls(&mut flight)?;
        }
        tcp.write_all(&packets(PRELOGIN, &flight)).await?;
        if !session.is_handshaking() {
            return Ok(session);
        }
        let received = receive(tcp).await.map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => Fault::HungUp(cause),
            _ => cause.into(),
        })?;
        let mut rest = received.as_slice();
        while !rest.is_empty() && session.read_tls(&mut rest)? > 0 {
            session.process_new_packets()?;
        }
    }
}

fn packets(kind: u8, message: &[u8]) -> Vec<u8> {
    let (mut bytes, mut pieces) = (Vec::new(), message.chunks(PACKET - HEADER).peekable());
    while let Some(piece) = pieces.next() {
        let [high, low] = ((HEADER + piece.len()) as u16).to_be_bytes();
        bytes.extend([kind, if pieces.peek().is_none() { LAST_PACKET } else { 0 }, high, low, 0, 0, 0, 0]);
        bytes.extend_from_slice(piece);
    }
    bytes
}

/// The content of one packet.
async fn receive(socket: &mut impl Socket) -> io::Result<Vec<u8>> {
    let mut header = [0; HEADER];
    socket.read_exact(&mut header).await?;
    let length = packet_length(&header).and_then(|length| length.checked_sub(HEADER));
    let mut content = vec![0; length.filter(|_| matches!(header[0], REPLY | PRELOGIN)).ok_or_else(not_tds)?];
    socket.read_exact(&mut content).await?;
    Ok(content)
}

fn packet_length(packet: &[u8]) -> Option<usize> {
    Some(u16::from_be_bytes([*packet.get(2)?, *packet.get(3)?]).into())
}

fn not_tds() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "its reply is not in SQL Server's protocol")
}

struct WithoutFirstPacket<W> {
    writer: W,
    /// How much of that packet is still to come, once its header has been seen.
    left: Option<usize>,
}

impl<W: AsyncWrite + Unpin> AsyncWrite for WithoutFirstPacket<W> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let left = self.left.or_else(|| packet_length(bytes)).ok_or_else(not_tds)?;
        if left == 0 {
            return Pin::new(&mut self.writer).poll_write(context, bytes);
        }
        let dropped = left.min(bytes.len());
        self.left = Some(left - dropped);
        Poll::Ready(Ok(dropped))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}
