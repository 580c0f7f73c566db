//! Names a socket's peer from the kernel's tables. Taking a copy of the descriptor would delay its closing.

use std::ffi::CString;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;

use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};

use super::ids::ThreadId;

pub fn peer(thread: ThreadId, descriptor: i32, inode: u64) -> Option<String> {
    match protocol(thread, descriptor)?.as_str() {
        "TCP" => internet_peer(thread, "tcp", inode),
        "TCPv6" => internet_peer(thread, "tcp6", inode),
        "UDP" => internet_peer(thread, "udp", inode),
        "UDPv6" => internet_peer(thread, "udp6", inode),
        name if name.starts_with("UNIX") => Some(unix_path(inode).unwrap_or_else(|| "a Unix socket".to_owned())),
        _ => None,
    }
}

fn protocol(thread: ThreadId, descriptor: i32) -> Option<String> {
    let path = CString::new(thread.path(&format!("fd/{descriptor}")).into_os_string().into_vec()).ok()?;
    let mut name = [0u8; 32];
    let key = c"system.sockprotoname";
    // SAFETY: both texts end with a NUL, and it writes at most `name`.
    unsafe { libc::getxattr(path.as_ptr(), key.as_ptr(), name.as_mut_ptr().cast(), name.len()) };
    Some(std::ffi::CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?.to_owned())
}

fn internet_peer(thread: ThreadId, table: &str, inode: u64) -> Option<String> {
    let lines = BufReader::new(File::open(thread.path(&format!("net/{table}"))).ok()?).lines();
    lines.map_while(Result::ok).find_map(|line| peer_in_row(&line, inode))
}

fn peer_in_row(row: &str, inode: u64) -> Option<String> {
    let fields: Vec<_> = row.split_whitespace().collect();
    let &[_, local, remote, _, _, _, _, _, _, its_inode, ..] = &fields[..] else { return None };
    if its_inode.parse() != Ok(inode) {
        return None;
    }
    let remote = parse_address(remote)?;
    Some(if remote.port() == 0 { format!("port {}", parse_address(local)?.port()) } else { remote.to_string() })
}

/// The kernel prints an address as 32-bit words in its own byte order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let words = address.as_bytes().chunks(8).map(|word| u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok());
    let bytes = words.map(|word| word.map(u32::to_ne_bytes)).collect::<Option<Vec<_>>>()?.concat();
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(bytes) => IpAddr::from(bytes),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
}

/// The path that a socket is connected to, or else bound to. Only those of our own network namespace are found.
fn unix_path(inode: u64) -> Option<String> {
    let own = unix_diagnosis(u32::try_from(inode).ok()?)?;
    let peer =
        attribute(&own, UNIX_DIAG_PEER).and_then(|peer| unix_diagnosis(u32::from_ne_bytes(*peer.first_chunk()?)));
    let name = peer.as_deref().and_then(|peer| attribute(peer, UNIX_DIAG_NAME)).or(attribute(&own, UNIX_DIAG_NAME))?;
    Some(String::from_utf8_lossy(name).trim_end_matches('\0').replace('\0', "@"))
}

const UNIX_DIAG_NAME: u16 = 0;
const UNIX_DIAG_PEER: u16 = 2;

/// The attributes of a Unix socket, as sock_diag(7) gives them.
fn unix_diagnosis(inode: u32) -> Option<Vec<u8>> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const SHOW_NAME_AND_PEER: u32 = 0b101;
    const REQUEST_LEN: u32 = 40;
    const ATTRIBUTES_AT: usize = 32;
    let mut request = REQUEST_LEN.to_ne_bytes().to_vec();
    request.extend([SOCK_DIAG_BY_FAMILY, libc::NLM_F_REQUEST as u16].map(u16::to_ne_bytes).concat());
    // The sequence number and the port, and then the family.
    request.extend([0; 8].into_iter().chain([libc::AF_UNIX as u8, 0, 0, 0]));
    // Any state, this inode, what to show, and any cookie.
    request.extend([u32::MAX, inode, SHOW_NAME_AND_PEER, u32::MAX, u32::MAX].map(u32::to_ne_bytes).concat());

    let protocol = SockProtocol::NetlinkSockDiag;
    let kernel = socket::socket(AddressFamily::Netlink, SockType::Datagram, SockFlag::SOCK_CLOEXEC, protocol).ok()?;
    socket::send(kernel.as_raw_fd(), &request, MsgFlags::empty()).ok()?;
    let mut reply = [0; 512];
    let len = socket::recv(kernel.as_raw_fd(), &mut reply, MsgFlags::MSG_DONTWAIT).ok()?;
    let is_answer = reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes();
    reply.get(ATTRIBUTES_AT..len).filter(|_| is_answer).map(<[u8]>::to_vec)
}

fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    const HEAD: usize = 4;
    loop {
        let &[a, b, c, d] = attributes.first_chunk()?;
        let len = usize::from(u16::from_ne_bytes([a, b])).max(HEAD);
        if u16::from_ne_bytes([c, d]) == wanted {
            return attributes.get(HEAD..len);
        }
        attributes = attributes.get(len.next_multiple_of(HEAD)..)?;
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::fs::MetadataExt;
    use std::os::unix::net::{self, UnixListener, UnixStream};

    use super::*;

    fn own_peer(socket: &impl AsRawFd) -> Option<String> {
        let thread = ThreadId { pid: std::process::id(), tid: std::process::id() };
        let inode = std::fs::metadata(thread.path(&format!("fd/{}", socket.as_raw_fd()))).unwrap().ino();
        peer(thread, socket.as_raw_fd(), inode)
    }

    #[test]
    fn a_connection_is_named_by_its_peer() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(server.local_addr().unwrap()).unwrap();
        assert_eq!(own_peer(&client), Some(server.local_addr().unwrap().to_string()));
    }

    #[test]
    fn a_listener_is_named_by_its_port() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        assert_eq!(own_peer(&server), Some(format!("port {}", server.local_addr().unwrap().port())));
    }

    #[test]
    fn a_unix_client_is_named_by_its_servers_address() {
        let name = format!("slowcall-test-{}", std::process::id());
        let address = net::SocketAddr::from_abstract_name(&name).unwrap();
        let server = UnixListener::bind_addr(&address).unwrap();
        let client = UnixStream::connect_addr(&address).unwrap();
        let _accepted = server.accept().unwrap();
        assert_eq!(own_peer(&client), Some(format!("@{name}")));
    }
}
