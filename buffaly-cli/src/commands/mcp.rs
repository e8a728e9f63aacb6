//! Signing in to MCP servers.

use std::net::Ipv4Addr;

use buffaly_tools::mcp::{Mcp, SignIn};
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::{
    args::McpCommand,
    failure::{Failure, Result},
    host,
    settings::Settings,
    terminal::{self, note},
};

const MOST_REQUEST_BYTES: u64 = 64 << 10;

pub(super) async fn run(settings: &Settings, command: McpCommand) -> Result<()> {
    match command {
        McpCommand::Login { server, port } => {
            let (server, request) = host::mcp::named(settings, &server)?;
            // Its refusal says where to sign in, and for which scopes.
            let _ = server.tools_for(&request).await;
            let done = log_in(settings, &server, port).await;
            server.close().await;
            done
        }
        McpCommand::Logout { server } => Ok(host::mcp::named(settings, &server)?.0.sign_out(&settings.tenant).await?),
    }
}

async fn log_in(settings: &Settings, server: &Mcp, port: Option<u16>) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await;
    let listener = listener.map_err(|error| Failure::Failed(format!("cannot listen for the browser: {error}")))?;
    let origin = format!("http://{}", listener.local_addr()?);
    let sign_in = server.sign_in(&settings.tenant, &format!("{origin}/callback")).await?;
    note(
        "Open this address to sign in. If your browser is on another machine, paste here the address that it ends at.",
    );
    terminal::line(sign_in.address())?;
    let answer = answer(&sign_in, &listener, &origin).await?;
    sign_in.finish(&answer).await?;
    note(&format!("Signed in to {:?}.", server.name()));
    Ok(())
}

/// The address that the browser comes back to, or that the person pastes.
async fn answer(sign_in: &SignIn, listener: &TcpListener, origin: &str) -> Result<String> {
    // Browsers open connections that they never use, so none is waited for alone.
    let (mut pasted, mut visits) = (BufReader::new(tokio::io::stdin()).lines(), FuturesUnordered::new());
    let mut can_paste = true;
    loop {
        tokio::select! {
            accepted = listener.accept() => visits.push(visit(accepted?.0, sign_in, origin)),
            Some(visited) = visits.next() => if let Some(address) = visited { return Ok(address) },
            line = pasted.next_line(), if can_paste => match line {
                Ok(Some(line)) if sign_in.is_answered_by(line.trim()) => return Ok(line.trim().into()),
                Ok(Some(_)) => note("That address is not from this sign-in. Paste all of the one that the browser ends at."),
                _ => can_paste = false,
            },
        }
    }
}

async fn visit(mut socket: TcpStream, sign_in: &SignIn, origin: &str) -> Option<String> {
    let mut lines = BufReader::new((&mut socket).take(MOST_REQUEST_BYTES)).lines();
    let first = lines.next_line().await.ok()??;
    while !lines.next_line().await.ok()??.is_empty() {}
    let address =
        Some(format!("{origin}{}", first.split(' ').nth(1)?)).filter(|address| sign_in.is_answered_by(address));
    let (status, text) =
        if address.is_some() { ("200 OK", "You can go back to the terminal.") } else { ("404 Not Found", "") };
    let head =
        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: text/plain\r\ncontent-length: {}", text.len());
    let _ = socket.write_all(format!("{head}\r\n\r\n{text}").as_bytes()).await;
    address
}
