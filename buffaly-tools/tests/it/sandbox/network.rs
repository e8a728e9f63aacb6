use std::{
    net::{TcpListener, UdpSocket},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram, UnixListener},
    },
};

use buffaly_core::tool::{Tool, ToolCall};
use buffaly_tools::Sandbox;
use serde_json::json;

use crate::{
    background::id_in,
    command::run,
    fixture::{Fixture, fails},
};

fn python(code: &str) -> String {
    format!("python3 -c \"from socket import *; {code}\"")
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_hosts_loopback_is_reached_only_with_a_grant() {
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let connect = python(&format!("create_connection(('127.0.0.1', {}))", tcp.local_addr().unwrap().port()));
    let send = |text| {
        python(&format!(
            "socket(type=SOCK_DGRAM).sendto(b'{text}', ('127.0.0.1', {}))",
            udp.local_addr().unwrap().port()
        ))
    };
    let fixture = Fixture::new().confined();
    fails(run(&fixture, &connect).await, "The sandbox may be the cause: it has no network");
    run(&fixture, &send("first")).await.unwrap();
    assert_eq!(run(&fixture, &python("print(if_nameindex()[0][1])")).await.unwrap(), "Exit status 0.\nlo\n");

    let fixture = fixture.confined_by(Sandbox::new().network());
    run(&fixture, &format!("{connect} && {}", send("later"))).await.unwrap();
    let mut received = [0; 5];
    udp.recv(&mut received).unwrap();
    assert_eq!(&received, b"later");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_hosts_unix_sockets_are_reached_only_with_a_grant() {
    let (fixture, name) = (Fixture::new(), format!("buffaly-test-{}", std::process::id()));
    let _streams = ["inside", "../outside"].map(|path| UnixListener::bind(fixture.path(path)).unwrap());
    let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let _datagrams = UnixDatagram::bind(fixture.path("log")).unwrap();
    let connect = |address: &str| python(&format!("socket(AF_UNIX).connect('{address}')"));
    let tries = [
        connect("inside"),
        python("socketpair(type=SOCK_DGRAM)[0].sendto(b'x', 'log')"),
        connect("../outside"),
        connect(&format!("\\0{name}")),
    ];

    let fixture = fixture.confined_by(Sandbox::new().network());
    for script in &tries {
        fails(run(&fixture, script).await, "it allows no Unix sockets");
    }
    let fixture = fixture.confined_by(Sandbox::new().unix_sockets());
    for (number, script) in tries.iter().enumerate() {
        assert_eq!(run(&fixture, script).await.is_ok(), number < 2, "{script}");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_background_server_is_reached_by_its_own_session_alone() {
    let fixture = Fixture::new().confined();
    let serve = "s = create_server(('127.0.0.1', 0)); print('port', s.getsockname()[1], flush=True); [s.accept()[0].send(b'hi') for _ in range(9)]";
    let started = fixture.call("run_command", json!({"command": python(serve), "background": true})).await.unwrap();
    let mut output = started.clone();
    while !output.contains("\nport ") {
        output = fixture.call("read_command", id_in(&started)).await.unwrap();
    }
    let port = output.rsplit(' ').next().unwrap().trim();
    let connect = python(&format!("print(create_connection(('127.0.0.1', {port})).recv(2))"));

    assert_eq!(run(&fixture, &connect).await.unwrap(), "Exit status 0.\nb'hi'\n");
    let stranger = ToolCall::for_test(json!({"command": connect})).in_session("other".try_into().unwrap());
    assert!(fixture.workspace.run_command().call(stranger).await.is_err());
    let host = TcpListener::bind("127.0.0.1:0").unwrap();
    let outwards = python(&format!("create_connection(('127.0.0.1', {}))", host.local_addr().unwrap().port()));
    fails(run(&fixture, &outwards).await, "it has no network");
    fixture.call("end_command", id_in(&started)).await.unwrap();
}
